//! The statements and lines that a source has, read from their rows.

use std::collections::BTreeMap;

use foldhash::HashSet;
use jiff::ToSpan;
use jiff::civil::Date;
use oncebook_core::advice::{MAX_DAYS_APART, add_detail};
use oncebook_core::money::Currency;
use oncebook_core::overlap::Cover;
use oncebook_core::statement::{Format, Line, StatedBalance, Status, same_bank_account};
use oncebook_core::text::Text;
use oncebook_store::{Row, Transaction, values};
use serde::de::DeserializeOwned;

use crate::Result;
use crate::book::{currency_at, from_json};

/// The statements `s` that count, with their readings `r`.
pub(super) const IN_FORCE: &str = "FROM statement s JOIN import_reading r ON r.id = s.reading_id
    WHERE r.turn IS NOT NULL AND r.id = (SELECT max(id) FROM import_reading WHERE import_id = r.import_id)";

pub(super) const LINE_COLUMNS: &str = "l.id, l.file_line, l.booked_on, l.value_on, l.amount, l.is_reversal, l.reference,
    l.end_to_end_id, l.bank_reference, l.counterparty, l.counterparty_account, l.description, l.details, l.first_id, l.same_as";

/// The first and the last day.
pub(super) type Days = (Date, Date);

#[derive(Debug)]
pub(crate) struct StoredStatement {
    pub(super) id: i64,
    pub(super) import_id: i64,
    pub(super) turn: i64,
    pub(super) ordinal: usize,
    pub(super) member: Text,
    pub(super) bank_account: Text,
    pub(super) stated_account: Text,
    pub(super) currency: Currency,
    pub(super) format: Format,
    pub(super) status: Status,
    pub(super) is_advice: bool,
    pub(super) cover: Cover,
}

#[derive(Debug)]
pub(crate) struct StoredLine {
    pub id: i64,
    /// The same through all its revisions.
    pub first_id: i64,
    /// The same for as long as it says the same.
    pub content_id: i64,
    pub line: Line,
}

/// Those that count, advices included, in the order in which they are taken.
pub(crate) fn statements_of(
    sql: &mut Transaction<'_>,
    source: &str,
) -> Result<Vec<StoredStatement>> {
    let query = format!(
        "SELECT s.id, r.import_id, r.turn, s.ordinal, s.member, s.bank_account, s.stated_account, s.currency, s.decimals,
            s.format, s.status, s.is_advice, s.is_correction, s.number, s.issued_at, s.opening_on, s.opening_amount,
            s.closing_on, s.closing_amount, s.first_on, s.last_on, s.digest
        {IN_FORCE} AND s.source = ?1 ORDER BY r.turn, s.id"
    );
    Ok(sql.all(&query, &values![source], |row| {
        let balance = |column| {
            let stated = row.get::<Option<_>>(column)?.zip(row.get(column + 1)?);
            Ok::<_, oncebook_store::Error>(
                stated.map(|(on, amount_minor)| StatedBalance { on, amount_minor }),
            )
        };
        let format: Format = named(row.text(9)?)?;
        Ok(StoredStatement {
            id: row.get(0)?,
            import_id: row.get(1)?,
            turn: row.get(2)?,
            ordinal: row.get::<i64>(3)? as usize,
            member: row.text(4)?.into(),
            bank_account: row.text(5)?.into(),
            stated_account: row.text(6)?.into(),
            currency: currency_at(row, 7)?,
            format,
            status: named(row.text(10)?)?,
            is_advice: row.get(11)?,
            cover: Cover {
                format: format.family(),
                is_correction: row.get(12)?,
                number: row.text(13)?.into(),
                issued_at: row.get(14)?,
                opening: balance(15)?,
                closing: balance(17)?,
                first_on: row.get(19)?,
                last_on: row.get(20)?,
                digest: row.get(21)?,
            },
        })
    })?)
}

pub(super) fn named<T: DeserializeOwned>(name: &str) -> oncebook_store::Result<T> {
    from_json(&format!("\"{name}\""))
}

impl StoredStatement {
    pub(super) fn shares_a_day_with(&self, (first_on, last_on): Days) -> bool {
        self.cover.first_on <= last_on && self.cover.last_on >= first_on
    }

    pub(super) fn is_of(&self, bank_account: &str, currency: Currency) -> bool {
        !self.is_advice && self.currency == currency && self.bank_account == bank_account
    }

    /// The lines that it holds and that have not ended.
    pub(super) fn lines(&self, sql: &mut Transaction<'_>) -> Result<Vec<StoredLine>> {
        let runs = "SELECT first_line_id, lines FROM line_run WHERE statement_id = ?1 ORDER BY id";
        let runs: Vec<(i64, i64)> =
            sql.all(runs, &values![self.id], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut lines = Vec::with_capacity(runs.iter().map(|(_, count)| *count as usize).sum());
        for (first, count) in runs {
            let ids = values![first, first + count];
            let ended = sql.all(
                "SELECT line_id FROM line_end WHERE line_id >= ?1 AND line_id < ?2",
                &ids,
                |row| row.get(0),
            )?;
            let ended: HashSet<i64> = ended.into_iter().collect();
            let query = format!(
                "SELECT {LINE_COLUMNS} FROM statement_line l WHERE l.id >= ?1 AND l.id < ?2 ORDER BY l.id"
            );
            sql.for_each(&query, &ids, |row| {
                lines.extend(Some(StoredLine::of(row)?).filter(|line| !ended.contains(&line.id)));
                Ok(())
            })?;
        }
        Ok(lines)
    }
}

impl StoredLine {
    /// From a row that starts with [`LINE_COLUMNS`].
    pub(super) fn of(row: Row<'_>) -> oncebook_store::Result<Self> {
        let id = row.get(0)?;
        Ok(Self {
            id,
            line: Line {
                file_line: row.get::<i64>(1)?.cast_unsigned(),
                booked_on: row.get(2)?,
                value_on: row.get(3)?,
                amount_minor: row.get(4)?,
                is_reversal: row.get(5)?,
                reference: row.text(6)?.into(),
                end_to_end_id: row.text(7)?.into(),
                bank_reference: row.text(8)?.into(),
                counterparty: row.text(9)?.into(),
                counterparty_account: row.text(10)?.into(),
                description: row.text(11)?.into(),
                details: row.get::<Option<&str>>(12)?.map(from_json).transpose()?,
            },
            first_id: row.get::<Option<i64>>(13)?.unwrap_or(id),
            content_id: row.get::<Option<i64>>(14)?.unwrap_or(id),
        })
    }
}

/// The lines that count for one bank account, with the detail that its advices add. With `days`,
/// those of other days may be missing.
pub(super) fn counted_lines(
    sql: &mut Transaction<'_>,
    stored: &[StoredStatement],
    (bank_account, currency): (&str, Currency),
    days: Option<Days>,
) -> Result<Vec<StoredLine>> {
    let reach = (2 * MAX_DAYS_APART).days();
    let days = days.map_or((Date::MIN, Date::MAX), |(first, last)| {
        (first.saturating_sub(reach), last.saturating_add(reach))
    });
    let (mut lines, mut names) = (Vec::new(), HashSet::default());
    for statement in stored.iter().filter(|statement| statement.is_of(bank_account, currency)) {
        names.insert(statement.stated_account.as_str());
        match statement.shares_a_day_with(days).then(|| statement.lines(sql)).transpose()? {
            Some(first) if lines.is_empty() => lines = first,
            further => lines.extend(further.into_iter().flatten()),
        }
    }
    let is_ours = |advice: &&StoredStatement| {
        (advice.is_advice, advice.status, advice.currency) == (true, Status::Booked, currency)
            && advice.shares_a_day_with(days)
            && names
                .iter()
                .any(|name| name.is_empty() || same_bank_account(name, &advice.stated_account))
    };
    let mut advices: BTreeMap<Format, Vec<StoredLine>> = BTreeMap::new();
    for advice in stored.iter().filter(is_ours) {
        advices.entry(advice.format).or_default().extend(advice.lines(sql)?);
    }
    // A notification says more than an interim report.
    for advices in advices.values().rev() {
        let mut lines: Vec<&mut Line> = lines.iter_mut().map(|stored| &mut stored.line).collect();
        add_detail(&mut lines, &advices.iter().map(|advice| &advice.line).collect::<Vec<_>>());
    }
    Ok(lines)
}
