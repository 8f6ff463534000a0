//! Applies what a bank's source has received. Doing it twice, or in two processes, has one effect.

use jiff::civil::Date;
use oncebook_core::payment::Bank;
use oncebook_core::posting::AccountState;
use oncebook_core::statement::Format;
use oncebook_store::{Transaction, values};

use super::lines::{apply_lines, retry_open_lines};
use super::statuses::{apply_report, apply_return};
use crate::book::{Actor, Commit, Engine, head_position};
use crate::breaks::Alarm;
use crate::imports::{
    BankAccounts, BankFeed, StoredLine, claims_undermined, files_after, read_again, statements_of,
};
use crate::ledger::find_account;
use crate::rules::Rules;
use crate::{Error, Result};

const LINES_PER_COMMIT: usize = 10_000;

/// The bank whose answers are being applied.
#[derive(Clone, Copy, Debug)]
pub(super) struct Answering<'a> {
    pub name: &'a str,
    pub bank: &'a Bank,
}

impl Answering<'_> {
    pub fn alarm<'a>(&'a self, subject: &'a str) -> Alarm<'a> {
        Alarm { kind: "bank_answer", origin: self.name, subject }
    }

    pub fn raise(
        &self,
        commit: &mut Commit<'_>,
        subject: &str,
        class: &str,
        description: &str,
    ) -> Result<()> {
        self.alarm(subject).raise_once(commit, class, description, self.bank.owner.as_deref())
    }
}

fn last_step(sql: &mut Transaction<'_>) -> Result<i64> {
    Ok(sql.number("SELECT max(position) FROM payment_step", &[])?.unwrap_or(0))
}

/// Returns how many files were new to it.
pub(crate) fn apply_answers(engine: &Engine, rules: &Rules, name: &str) -> Result<u64> {
    let answering = Answering { name, bank: &rules.config.banks[name] };
    let due = engine.read(|sql| {
        let cursor = sql.one(
            "SELECT seen, last_step FROM bank_cursor WHERE bank = ?1",
            &values![name],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )?;
        // Nothing that came before its first file can be an answer.
        let first = || {
            sql.number("SELECT min(position) FROM payment_file WHERE bank = ?1", &values![name])
                .map(|first| first.map(|first| (first, 0)))
        };
        let Some((seen, known_step)): Option<(i64, i64)> =
            cursor.map_or_else(first, |cursor| Ok(Some(cursor)))?
        else {
            return Ok(None);
        };
        let (files, step) = (files_after(sql, name, seen)?, last_step(sql)?);
        Ok((!files.is_empty() || step > known_step).then_some((
            seen,
            files,
            head_position(sql)?,
            step,
        )))
    })?;
    let Some((seen, files, head, step)) = due else { return Ok(0) };

    // Statuses come first, since a lump debit may leave out what was rejected.
    for import in &files {
        let Some(file) = engine.read(|sql| read_again(sql, *import, &rules.config))? else {
            continue;
        };
        let returns = file
            .statements
            .iter()
            .filter(|statement| statement.format == Format::Nacha)
            .flat_map(|statement| &statement.lines);
        let returns: Vec<_> = returns
            .filter(|line| {
                line.details.as_ref().is_some_and(|details| !details.return_reason.is_empty())
            })
            .collect();
        for report in &file.reports {
            engine.write(|commit| apply_report(commit, answering, *import, report))?;
        }
        for some in returns.chunks(LINES_PER_COMMIT / 20) {
            engine.write(|commit| {
                some.iter().try_for_each(|line| apply_return(commit, answering, *import, line))
            })?;
        }
    }
    let (lines, undermined) = engine.read(|sql| {
        Ok((lines_of_bank(sql, name, answering.bank, seen)?.0, claims_undermined(sql, name, seen)?))
    })?;
    for some in lines.chunks(LINES_PER_COMMIT) {
        engine.write(|commit| apply_lines(commit, answering, some))?;
    }
    engine.write(|commit| {
        retry_open_lines(commit, answering)?;
        for (line, entry) in undermined {
            let description = format!("line-{line} was posted as the entry {}, and has since been withdrawn or changed", commit.settings.id_of(entry));
            answering.raise(commit, &format!("line-{line} ended"), "contradiction", &description)?;
        }
        let save = "INSERT INTO bank_cursor VALUES (?1, ?2, ?3) ON CONFLICT (bank) DO UPDATE SET seen = ?2, last_step = ?3";
        Ok(commit.sql.execute(save, &values![name, head, step])?)
    })?;
    Ok(files.len() as u64)
}

/// Its lines on the days that files have touched after a position, and the last day of its statements.
pub(crate) fn lines_of_bank(
    sql: &mut Transaction<'_>,
    name: &str,
    bank: &Bank,
    after: i64,
) -> Result<(Vec<StoredLine>, Option<Date>)> {
    let statements = statements_of(sql, name)?;
    let Ok(AccountState { currency, .. }) =
        Error::split(find_account(sql, &Actor::oncebook(), &bank.account))?
    else {
        return Ok(Default::default());
    };
    let accounts = BankAccounts::of(&statements);
    let known = accounts.known(currency);
    let only = known.first().copied().filter(|only| known.len() == 1 && bank.may_be_named(only));
    let Some(bank_account) = accounts.find(currency, bank.own_account()).or(only) else {
        return Ok(Default::default());
    };
    let feed = BankFeed { source: name, statements: &statements, bank_account, currency };
    Ok((feed.lines_touched(sql, after)?.0, feed.last_on()))
}
