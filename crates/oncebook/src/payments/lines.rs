//! Finds the payments that a booked line is for. A line is posted only if its amount is exactly theirs.

use jiff::ToSpan;
use oncebook_core::matching::pattern;
use oncebook_core::payment::{Fact, Id, IdKind};
use oncebook_core::statement::Line;
use oncebook_core::text::quoted;
use oncebook_formats::payments::nacha;
use oncebook_store::{Transaction, Value, values};
use regex::Regex;
use serde_json::json;

use super::RunState;
use super::answers::Answering;
use super::recorder::{Cause, Recorder};
use crate::Result;
use crate::book::{Actor, Commit};
use crate::imports::{StoredLine, claims_on, lines_by_id};

/// Of its execution date, for a debit that names no id.
const BOOKED_WITHIN_DAYS: i64 = 7;
/// No notice of a return comes later than this after its money.
const OPEN_FOR_DAYS: i64 = 70;
const RETURN_WORDS: [&str; 6] = ["RETURN", "RTN", "REVERS", "REJECT", "RETOUR", "RUECK"];

enum Reading {
    Of(Vec<i64>),
    /// It seems to be for payments, and a person must say which.
    Unclear(String),
    /// An answer that has yet to come may show that it is.
    Later,
    Foreign,
}

struct Reader<'a> {
    answering: Answering<'a>,
    recorder: Recorder,
    lump_text: Option<Regex>,
    /// For each run that has been looked at, the amounts that a lump debit could have.
    lumps: foldhash::HashMap<i64, [i64; 2]>,
    awaited: Option<Vec<i64>>,
}

pub(super) fn retry_open_lines(commit: &mut Commit<'_>, answering: Answering<'_>) -> Result<()> {
    let ids = commit.sql.all(
        "SELECT line_id FROM open_line WHERE bank = ?1",
        &values![answering.name],
        |row| row.get(0).map(Value::Int),
    )?;
    let mut lines = Vec::new();
    lines_by_id(&mut commit.sql, &ids, |line| lines.push(line))?;
    // Debits first, since a credit is awaited only after one.
    lines.sort_by_key(|stored| (stored.line.amount_minor > 0, stored.id));
    lines
        .chunk_by(|a, b| (a.line.amount_minor > 0) == (b.line.amount_minor > 0))
        .try_for_each(|some| apply_lines(commit, answering, some))
}

pub(super) fn apply_lines(
    commit: &mut Commit<'_>,
    answering: Answering<'_>,
    lines: &[StoredLine],
) -> Result<()> {
    let bank = answering.bank;
    let of_nacha = bank
        .is_nacha()
        .then(|| format!("{}|{}", bank.company_id, nacha::description(bank.entry_class)));
    let lump_text =
        bank.statement_text.as_ref().or(of_nacha.as_ref()).map(|text| pattern(text)).transpose()?;
    let mut reader = Reader {
        answering,
        recorder: Recorder::default(),
        lump_text,
        lumps: Default::default(),
        awaited: None,
    };
    let claimed = claims_on(&mut commit.sql, lines.iter().map(|stored| stored.id))?;
    let named = lines
        .iter()
        .filter(|stored| !claimed.contains_key(&stored.id))
        .flat_map(|stored| ids_in(&stored.line));
    reader.recorder.read_payments(
        &mut commit.sql,
        named.filter(|id| id.kind == IdKind::EndToEnd).map(|id| id.number),
    )?;
    let open = "SELECT o.line_id, e.id FROM open_line o LEFT JOIN line_end e ON e.line_id = o.line_id WHERE o.bank = ?1";
    let has_ended: foldhash::HashMap<i64, bool> = commit
        .sql
        .all(open, &values![answering.name], |row| {
            Ok((row.get(0)?, row.get::<Option<i64>>(1)?.is_some()))
        })?
        .into_iter()
        .collect();
    for StoredLine { id, line, .. } in lines {
        let is_gone =
            claimed.contains_key(id) || has_ended.get(id) == Some(&true) || line.amount_minor == 0;
        let reading =
            if is_gone { Reading::Foreign } else { reader.read(&mut commit.sql, line)? };
        let stays_open = match &reading {
            Reading::Unclear(_) => true,
            Reading::Later => line.booked_on + OPEN_FOR_DAYS.days() >= commit.today,
            Reading::Of(_) | Reading::Foreign => false,
        };
        match (has_ended.contains_key(id), stays_open) {
            (false, true) => {
                _ = commit.sql.execute(
                    "INSERT INTO open_line VALUES (?1, ?2)",
                    &values![*id, answering.name],
                )?
            }
            (true, false) => {
                commit.sql.execute("DELETE FROM open_line WHERE line_id = ?1", &values![*id])?;
                answering.alarm(&format!("line-{id}")).clear(
                    commit,
                    &Actor::oncebook(),
                    "cause_gone",
                )?;
            }
            _ => {}
        }
        match reading {
            Reading::Of(payments) => reader.recorder.note_line((*id, line), payments),
            Reading::Unclear(cause) => {
                let description =
                    format!("line-{id} of {} has not been posted: {cause}", line.booked_on);
                answering.raise(commit, &format!("line-{id}"), "unmatched_answer", &description)?;
            }
            Reading::Later | Reading::Foreign => {}
        }
    }
    reader.recorder.write(commit, &Actor::oncebook())
}

/// Each payment of a batch, also one that stands twice; or else each id that the line has.
fn ids_in(line: &Line) -> Vec<Id> {
    let details = line.details.as_deref();
    let batch = details.iter().flat_map(|details| &details.batch);
    let mut ids: Vec<Id> = batch
        .filter_map(|item| {
            Id::all_in(&item.end_to_end_id).chain(Id::all_in(&item.description)).next()
        })
        .collect();
    let is_a_batch = !ids.is_empty();
    for id in [&line.end_to_end_id, &line.reference, &line.description]
        .into_iter()
        .chain(details.map(|details| &details.batch_id))
        .flat_map(|text| Id::all_in(text))
    {
        if !(is_a_batch && id.kind == IdKind::EndToEnd
            || ids.iter().rev().take(100).any(|other| *other == id))
        {
            ids.push(id);
        }
    }
    ids
}

impl Recorder {
    pub fn note_line(&mut self, (id, line): (i64, &Line), payments: Vec<i64>) {
        let fact = if line.amount_minor < 0 { Fact::Debited } else { Fact::Credited };
        let codes =
            line.details.as_ref().map(|details| details.return_reason.clone()).unwrap_or_default();
        let cause = Cause {
            evidence: json!({"line": id, "booked_on": line.booked_on}),
            line: Some((id, line.booked_on)),
        };
        self.note(cause, payments.into_iter().map(|payment| (payment, fact, codes.clone())));
    }

    pub fn sum_of(&self, payments: &[i64]) -> i128 {
        payments.iter().map(|id| i128::from(self.payments[id].amount_minor)).sum()
    }
}

impl Reader<'_> {
    fn read(&mut self, sql: &mut Transaction<'_>, line: &Line) -> Result<Reading> {
        let (mut payments, mut run_id, size) =
            (Vec::new(), None, i128::from(line.amount_minor).abs());
        for id in ids_in(line) {
            match (self.recorder.identify(sql, self.answering.name, id)?, id.kind) {
                (Some(payment), IdKind::EndToEnd) => payments.push(payment),
                (Some(run), _) => run_id = Some(run),
                (None, _) => {}
            }
        }
        if !payments.is_empty() && self.recorder.sum_of(&payments) == size {
            return Ok(Reading::Of(payments));
        }
        if let Some(run_id) = run_id {
            let (lump, name) =
                (self.lump_of(sql, run_id, line)?, &self.recorder.runs.0[&run_id].name);
            return Ok(lump.map_or_else(
                || Reading::Unclear(format!("it names the run {name}, and has another amount")),
                Reading::Of,
            ));
        }
        Ok(match payments.first() {
            Some(first) => Reading::Unclear(format!(
                "it names {}, and has another amount",
                quoted(&self.recorder.payments[first].reference)
            )),
            None if line.amount_minor < 0 => self.read_unnamed_debit(sql, line)?,
            None => self.read_unnamed_credit(sql, line)?,
        })
    }

    /// A bank debits a run whole, or less what it has rejected. It credits what is to come back, or all.
    fn lump_of(
        &mut self,
        sql: &mut Transaction<'_>,
        run_id: i64,
        line: &Line,
    ) -> Result<Option<Vec<i64>>> {
        let mut all = self.recorder.members_of(sql, run_id)?;
        if let Some(original) =
            self.recorder.runs.0[&run_id].reverses.filter(|_| line.amount_minor > 0)
        {
            self.recorder.read_payments(sql, [original])?;
            all.push(original);
        }
        let is_due = |id: &i64| match self.recorder.payments[id].standing {
            standing if line.amount_minor < 0 => !standing.has(Fact::Rejected),
            standing => standing.awaits_credit(),
        };
        let due = all.iter().copied().filter(is_due).collect();
        Ok([due, all]
            .into_iter()
            .find(|payments| self.recorder.sum_of(payments) == i128::from(line.amount_minor).abs()))
    }

    fn read_unnamed_debit(&mut self, sql: &mut Transaction<'_>, line: &Line) -> Result<Reading> {
        let texts = [&line.description, &line.counterparty, &line.reference];
        let has_the_text =
            self.lump_text.as_ref().is_some_and(|text| texts.iter().any(|own| text.is_match(own)));
        let near = "SELECT run_id FROM payment_file WHERE bank = ?1 AND execute_on >= ?2 AND created_on <= ?3 AND execute_on <= ?4";
        let terms = values![
            self.answering.name,
            line.booked_on.saturating_sub(BOOKED_WITHIN_DAYS.days()),
            line.booked_on,
            line.booked_on.saturating_add(BOOKED_WITHIN_DAYS.days())
        ];
        let (mut open, mut paid) = (Vec::new(), Vec::new());
        for run_id in sql.all(near, &terms, |row| row.get::<i64>(0))? {
            if !self.lump_amounts(sql, run_id)?.contains(&-line.amount_minor) {
                continue;
            }
            let Some(payments) = self.lump_of(sql, run_id, line)? else { continue };
            let is_debited =
                payments.iter().any(|id| self.recorder.payments[id].standing.has(Fact::Debited));
            if is_debited { &mut paid } else { &mut open }
                .push((self.recorder.runs.0[&run_id].name.clone(), payments));
        }
        Ok(match (open.len(), open.pop(), paid.first()) {
            (1, Some((_, payments)), _) if has_the_text => Reading::Of(payments),
            (_, Some((name, _)), _) => Reading::Unclear(format!(
                "it has the amount of the run {name}, and does not prove that it is that run's"
            )),
            (_, _, Some((name, _))) if has_the_text => {
                Reading::Unclear(format!("it looks like a second debit for the run {name}"))
            }
            _ if has_the_text => Reading::Later,
            _ => Reading::Foreign,
        })
    }

    fn lump_amounts(&mut self, sql: &mut Transaction<'_>, run_id: i64) -> Result<[i64; 2]> {
        if !self.lumps.contains_key(&run_id) {
            let run = self.recorder.runs.known(sql, run_id)?;
            let mut amounts = [if run.is_reserved() && run.state != RunState::Approved {
                run.total_minor
            } else {
                0
            }; 2];
            if run.state == RunState::Accepted {
                let members = self.recorder.members_of(sql, run_id)?;
                let rejected = members
                    .iter()
                    .map(|id| &self.recorder.payments[id])
                    .filter(|payment| payment.standing.has(Fact::Rejected));
                amounts[1] -= rejected.map(|payment| payment.amount_minor).sum::<i64>();
            }
            self.lumps.insert(run_id, amounts);
        }
        Ok(self.lumps[&run_id])
    }

    fn read_unnamed_credit(&mut self, sql: &mut Transaction<'_>, line: &Line) -> Result<Reading> {
        let (text, has_a_reason) = (
            line.description.to_uppercase(),
            line.details.as_ref().is_some_and(|details| !details.return_reason.is_empty()),
        );
        if !(line.is_reversal
            || has_a_reason
            || text
                .split(|letter: char| !letter.is_alphabetic())
                .any(|word| RETURN_WORDS.iter().any(|start| word.starts_with(start))))
        {
            return Ok(Reading::Foreign);
        }
        if self.awaited.is_none() {
            let awaited =
                "SELECT payment_id FROM awaited_credit WHERE bank = ?1 ORDER BY payment_id";
            let awaited =
                self.awaited
                    .insert(sql.all(awaited, &values![self.answering.name], |row| row.get(0))?);
            self.recorder.read_payments(sql, awaited.iter().copied())?;
        }
        let payment = |id: &i64| &self.recorder.payments[id];
        let could_be = |id: &i64| {
            payment(id).standing.awaits_credit()
                && self
                    .recorder
                    .run_of(*id)
                    .file
                    .as_ref()
                    .is_some_and(|file| file.created_on <= line.booked_on)
        };
        let awaited: Vec<i64> = self.awaited.iter().flatten().copied().filter(could_be).collect();
        let equal: Vec<i64> = awaited
            .iter()
            .copied()
            .filter(|id| payment(id).amount_minor == line.amount_minor)
            .collect();
        // Which of several it is makes no difference if each is known to be coming back.
        let are_alike = equal.iter().all(|id| payment(id).standing.has(Fact::Bounced));
        let fitting = match equal[..] {
            [first, ..] if equal.len() == 1 || are_alike => vec![first],
            [_, _, ..] => {
                return Ok(Reading::Unclear(format!(
                    "it fits {} payments that are to come back",
                    equal.len()
                )));
            }
            _ if self.recorder.sum_of(&awaited) == line.amount_minor.into() => awaited,
            _ => return Ok(Reading::Later),
        };
        // That we have asked for money does not show that this is it.
        let reversal = "SELECT f.run_id FROM payment_run r JOIN payment_file f ON f.run_id = r.id JOIN dispatch d ON d.run_id = r.id
            WHERE r.reverses = ?1 AND f.created_on <= ?2 AND d.sends > 0";
        for asked in fitting
            .iter()
            .map(payment)
            .filter(|one| !one.standing.has(Fact::Bounced) && !one.standing.has(Fact::Rejected))
        {
            if sql.number(reversal, &values![asked.id, line.booked_on])?.is_none() {
                return Ok(Reading::Unclear(format!(
                    "it may be {}, which has been recalled",
                    quoted(&asked.reference)
                )));
            }
        }
        Ok(Reading::Of(fitting))
    }
}
