//! Takes receipts, and their returns, straight from a source's statement lines.

use foldhash::HashSet;
use oncebook_core::decimal::Amount;
use oncebook_core::loan::{Collection, LINE_PREFIX, NewReceipt};
use oncebook_core::posting::AccountState;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, check_name, quoted};
use oncebook_store::{Transaction, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::{BREAK_KIND, Batch};
use super::debtors::last_loan_id;
use super::lines::{
    could_be_a_receipt, directory_for, is_marked_as_a_return, payer_named, references_of,
};
use super::receipts::{Counting, StoredReceipt};
use super::recording::{conclude, take_in};
use super::returns::{take_back, waiting_since};
use super::rows::{LoanReport, MAX_ITEMS, all_but_the_refused, outside_account};
use super::twins;
use crate::book::{
    Actor, Answer, Authority, Command, Commit, Engine, Permission, Role, Turn, head_position,
    not_found,
};
use crate::breaks::Alarm;
use crate::imports::{
    BankAccounts, BankFeed, StoredLine, choose_bank_account, claims_on, ended_among, files_after,
    lines_changed, statements_of,
};
use crate::ledger::find_account;
use crate::reconcile::matched_lines;
use crate::rules::Rules;
use crate::{Error, Result};

/// Take receipts from a source's statement lines, each once. The background work does so for each
/// source whose rules have `receipts`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectReceipts {
    pub source: String,
    /// By default, as the source's rules say.
    pub receipts: Option<Collection>,
}

struct Collector<'a> {
    source: &'a str,
    terms: Collection,
    /// By date, and each day's credits first.
    lines: Vec<StoredLine>,
}

impl Command for CollectReceipts {
    const OPERATION: &'static str = "receipts.collect";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = LoanReport;

    fn check_form(&self) -> Result<(), Refusal> {
        check_name("the source", &self.source)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LoanReport> {
        let rules = Rules::of(commit)?;
        let collector = self.plan(&mut commit.sql, &rules)?;
        collector.collect(commit, by, &collector.lines)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<LoanReport>> {
        let (engine, by) = (turn.engine(), Authority::of(turn.call.actor));
        if turn.call.dry_run || turn.has_used_key::<Self>()? {
            return engine
                .write(|commit| turn.settle::<Self>(commit, |commit| self.apply(commit, by)));
        }
        let rules = Rules::in_force(engine)?;
        let begun = Error::split(
            engine
                .read(|sql| self.plan(sql, &rules))
                .and_then(|collector| Ok((collector.begin(engine, by)?, collector))),
        )?;
        engine.write(|commit| {
            turn.settle::<Self>(commit, |commit| {
                let (mut report, collector) = begun?;
                report.add(collector.finish(commit, by)?);
                Ok(report)
            })
        })
    }
}

impl CollectReceipts {
    fn plan(&self, sql: &mut Transaction<'_>, rules: &Rules) -> Result<Collector<'_>> {
        let terms = self
            .receipts
            .as_ref()
            .or_else(|| rules.config.sources.get(&self.source)?.receipts.as_ref());
        let terms = terms.ok_or_else(|| {
            Code::Invalid.because("name the account, or give the source `receipts` in the config")
        })?;
        if files_after(sql, &self.source, 0)?.is_empty() {
            return Err(not_found("source", &self.source).into());
        }
        Collector::read(sql, &self.source, terms.clone(), 0)
    }
}

/// Returns how many lines it has dealt with. New rules or loans make it look at all lines again, and
/// any news of receipts at the returns that wait.
pub(crate) fn collect_configured(engine: &Engine) -> Result<u64> {
    let (rules, actor) = (Rules::in_force(engine)?, &Actor::oncebook());
    let collect = |(source, terms): (&String, &Collection)| {
        let due = engine.read(|sql| {
            let (cursor, last_loan) = ("SELECT seen FROM collection_cursor WHERE source = ?1 AND rules_version = ?2 AND last_loan = ?3", last_loan_id(sql)?);
            let seen = sql.number(cursor, &values![source.as_str(), rules.version, last_loan])?.unwrap_or(0);
            let waiting = waiting_since(sql)?;
            let is_due = !files_after(sql, source, seen)?.is_empty() || waiting.is_some() && last_news(sql)? > seen;
            let seen = waiting.map_or(seen, |since| seen.min(since - 1));
            is_due.then(|| Ok((Collector::read(sql, source, terms.clone(), seen)?, head_position(sql)?, last_loan))).transpose()
        })?;
        let Some((collector, head, last_loan)) = due else { return Ok(0) };
        let mut report = collector.begin(engine, Authority::of(actor))?;
        report.add(engine.write(|commit| {
            let save = "INSERT INTO collection_cursor VALUES (?1, ?2, ?3, ?4) ON CONFLICT (source) DO UPDATE SET seen = ?2, rules_version = ?3, last_loan = ?4";
            commit.sql.execute(save, &values![source.as_str(), head, rules.version, last_loan])?;
            collector.finish(commit, Authority::of(actor))
        })?);
        Ok(report.posted + report.matched + report.doubted + report.returned)
    };
    // One source that fails does not keep the others from being collected.
    let done: Vec<Result<u64>> = rules
        .config
        .sources
        .iter()
        .filter_map(|(name, source)| Some((name, source.receipts.as_ref()?)))
        .map(collect)
        .collect();
    done.into_iter().sum()
}

/// The position at which a receipt has last come or changed.
fn last_news(sql: &mut Transaction<'_>) -> Result<i64> {
    let mut last =
        |table| sql.number(&format!("SELECT position FROM {table} ORDER BY id DESC LIMIT 1"), &[]);
    Ok(last("receipt")?.max(last("receipt_step")?).unwrap_or(0))
}

fn key_of(line: &StoredLine) -> Text {
    format!("{LINE_PREFIX}{}", line.first_id).into()
}

impl<'a> Collector<'a> {
    fn read(
        sql: &mut Transaction<'_>,
        source: &'a str,
        terms: Collection,
        after: i64,
    ) -> Result<Self> {
        let (statements, currency) = (
            statements_of(sql, source)?,
            find_account(sql, &Actor::oncebook(), &terms.account)?.currency,
        );
        let accounts = BankAccounts::of(&statements);
        let choose =
            || choose_bank_account(source, terms.bank_account.as_deref(), currency, &accounts, &[]);
        // Its only file may be an advice, or in quarantine.
        let bank_account = (!accounts.known(currency).is_empty()).then(choose).transpose()?;
        let feed = bank_account.as_ref().map(|bank_account| BankFeed {
            source,
            statements: &statements,
            bank_account,
            currency,
        });
        let mut lines =
            feed.map(|feed| feed.lines_touched(sql, after)).transpose()?.unwrap_or_default().0;
        lines.retain(|StoredLine { line, .. }| {
            Some(line.booked_on) >= terms.from
                && (could_be_a_receipt(line)
                    || line.amount_minor < 0 && is_marked_as_a_return(line))
        });
        lines
            .sort_by_key(|stored| (stored.line.booked_on, stored.line.amount_minor < 0, stored.id));
        Ok(Self { source, terms, lines })
    }

    fn last_partition(&self) -> usize {
        self.lines.len().saturating_sub(1) / MAX_ITEMS * MAX_ITEMS
    }

    /// All partitions but the last, each in a commit of its own.
    fn begin(&self, engine: &Engine, by: Authority<'_>) -> Result<LoanReport> {
        let mut report = LoanReport::default();
        for lines in self.lines[..self.last_partition()].chunks(MAX_ITEMS) {
            report.add(engine.write(|commit| {
                commit.check_token(by.actor).and_then(|()| self.collect(commit, by, lines))
            })?);
        }
        Ok(report)
    }

    fn finish(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LoanReport> {
        self.collect(commit, by, &self.lines[self.last_partition()..])
    }

    fn collect(
        &self,
        commit: &mut Commit<'_>,
        by: Authority<'_>,
        lines: &[StoredLine],
    ) -> Result<LoanReport> {
        let account = outside_account(commit, by, &self.terms.account)?;
        let orphans = self.orphans(commit)?;
        let (mut report, mut known) = (LoanReport::default(), HashSet::default());
        let keys: Vec<Text> = lines.iter().map(key_of).collect();
        let values: Vec<Value<'_>> = keys.iter().map(|key| key.as_str().into()).collect();
        StoredReceipt::each_of(&mut commit.sql, "r.key = ANY(?1)", &values, |receipt| {
            _ = known.insert(receipt.key)
        })?;
        report.repeats = known.len() as u64;
        let ids = || lines.iter().map(|stored| stored.id);
        let (claimed, ended) =
            (claims_on(&mut commit.sql, ids())?, ended_among(&mut commit.sql, ids())?);
        let is_free = |(stored, key): &(&StoredLine, Text)| {
            !known.contains(key) && !claimed.contains_key(&stored.id) && !ended.contains(&stored.id)
        };
        let free = lines
            .iter()
            .zip(keys)
            .filter(is_free)
            .map(|(stored, key)| (stored.line.file_line, (key, stored)));
        let (credits, debits): (Vec<_>, Vec<_>) =
            free.partition(|(_, (_, stored))| stored.line.amount_minor > 0);
        let receive = |commit: &mut Commit<'_>, lines: &[_]| {
            self.receive(commit, by, &account, lines, orphans.clone())
        };
        report.add(all_but_the_refused(commit, &credits, |(key, _)| key, &receive)?);
        report.add(all_but_the_refused(commit, &debits, |(key, _)| key, &|commit, lines| {
            take_back(commit, by, &account, lines)
        })?);
        Ok(report)
    }

    /// The receipts whose line has been withdrawn. That raises a break, and so does a change to a line.
    fn orphans(&self, commit: &mut Commit<'_>) -> Result<Vec<StoredReceipt>> {
        let mut orphans = Vec::new();
        let changed = lines_changed(&mut commit.sql, self.source)?;
        let shown_returns = "SELECT key FROM receipt WHERE id IN (SELECT receipt_id FROM receipt_step WHERE return_line = ?1)";
        for (line, row_id, is_withdrawn) in changed {
            let receipt = StoredReceipt::under(&mut commit.sql, &format!("{LINE_PREFIX}{line}"))?;
            let returned = commit
                .sql
                .one(shown_returns, &values![line], |row| Ok(Text::from(row.text(0)?)))?;
            let Some(key) = receipt.as_ref().map(|receipt| &receipt.key).or(returned.as_ref())
            else {
                continue;
            };
            let description = format!(
                "line-{row_id} has been withdrawn or changed since it was taken for the receipt {}; assign, return or record that anew",
                quoted(key)
            );
            Alarm { kind: BREAK_KIND, origin: "contradiction", subject: &format!("line-{row_id}") }
                .raise_once(commit, "contradiction", &description, None)?;
            let counted = receipt
                .filter(|_| is_withdrawn)
                .map(|receipt| receipt.counted(&mut commit.sql))
                .transpose()?;
            orphans.extend(counted.filter(|counted| counted.standing.returned.is_none()));
        }
        Ok(orphans)
    }

    fn receive(
        &self,
        commit: &mut Commit<'_>,
        by: Authority<'_>,
        account: &AccountState,
        lines: &[(u64, (Text, &StoredLine))],
        orphans: Vec<StoredReceipt>,
    ) -> Result<LoanReport> {
        let all = || lines.iter().map(|(_, (_, stored))| *stored);
        let directory = directory_for(&mut commit.sql, all().map(|stored| &stored.line))?;
        let (matched, mut unwanted) = (matched_lines(&mut commit.sql, all())?, HashSet::default());
        let (mut news, mut spoken_for) = (Vec::with_capacity(lines.len()), HashSet::default());
        for (at, (key, stored)) in lines {
            let (line, named) = (&stored.line, payer_named(&directory, &stored.line));
            let is_matched = matched.contains(&stored.content_id);
            unwanted
                .extend((named.is_none() && (is_matched || !self.terms.all)).then_some(stored.id));
            spoken_for.extend(is_matched.then_some(stored.id));
            let ((loan, borrower), reference) = (
                named.unwrap_or_default(),
                references_of(line).next().cloned().unwrap_or_default(),
            );
            let amount = Amount::of(account.currency.amount(line.amount_minor));
            news.push((
                *at,
                NewReceipt {
                    key: key.clone(),
                    loan,
                    borrower,
                    effective_on: line.booked_on,
                    amount,
                    currency: None,
                    reference,
                },
                stored.id,
            ));
        }
        let (mut report, mut batch) = (LoanReport::default(), Batch::default());
        take_in(
            commit,
            account,
            news.iter().map(|(at, new, id)| (*at, new, Some(*id))),
            &mut batch,
            &mut report,
        )?;
        twins::pair(&mut commit.sql, &mut batch, orphans)?;
        // Such a line may prove a recorded receipt, and is otherwise left to the reconciliation.
        batch.receipts.retain(|_, change| {
            change.receipt.standing.counting == Counting::Twin
                || change.before.is_some()
                || change.receipt.line_id.is_none_or(|id| !unwanted.contains(&id))
        });
        for change in batch
            .receipts
            .values_mut()
            .filter(|change| change.before.is_none() && change.receipt.standing.is_counted())
        {
            if change.receipt.line_id.is_some_and(|id| spoken_for.contains(&id)) {
                let note =
                    "is not posted, since a reconciliation has matched its line with another entry";
                (change.receipt.standing.counting, change.word, change.note) =
                    (Counting::Doubted, Some("doubted"), note.into());
            }
        }
        conclude(commit, by, batch, report)
    }
}
