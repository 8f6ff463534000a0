//! The one way in which a payment changes: a fact is noted, and the ledger follows its footprint.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::decimal::Decimal;
use oncebook_core::entry::NewEntry;
use oncebook_core::payment::{Fact, Footprint, IdKind, PaymentState, Standing};
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Rows, Transaction, Value, values};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::RunState;
use super::stored::{Runs, StoredPayment, StoredRun};
use super::tables::PAYMENT_STEP;
use crate::Result;
use crate::book::{Actor, Commit};
use crate::imports::claim_lines;
use crate::ledger::{Origination, post_bound};

/// The facts of one commit.
#[derive(Debug, Default)]
pub(super) struct Recorder {
    pub runs: Runs,
    /// As they stand after all that has been noted.
    pub payments: HashMap<i64, StoredPayment>,
    members: HashMap<i64, Vec<i64>>,
    groups: Vec<Group>,
    /// The runs that the bank has acted on.
    answered: BTreeSet<i64>,
}

/// What some facts come from.
#[derive(Debug)]
pub(super) struct Cause {
    pub evidence: Json,
    /// The statement line that their entry claims, and its day.
    pub line: Option<(i64, Date)>,
}

/// Facts that share one entry.
#[derive(Debug)]
struct Group {
    cause: Cause,
    steps: Vec<Step>,
    entry: Option<NewEntry>,
}

#[derive(Debug)]
struct Step {
    payment_id: i64,
    fact: Fact,
    codes: Text,
    before: Standing,
    after: Standing,
}

/// It has no account number.
#[derive(Serialize)]
struct StepEvent<'a> {
    run: &'a str,
    reference: &'a str,
    end_to_end_id: String,
    amount: Decimal,
    currency: &'a str,
    state: PaymentState,
    #[serde(skip_serializing_if = "str::is_empty")]
    codes: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    entry: Option<String>,
    #[serde(flatten)]
    evidence: &'a Json,
}

impl Cause {
    pub fn new(evidence: Json) -> Self {
        Self { evidence, line: None }
    }
}

impl Recorder {
    /// An id that no payment has is passed over.
    pub fn read_payments(
        &mut self,
        sql: &mut Transaction<'_>,
        ids: impl IntoIterator<Item = i64>,
    ) -> Result<()> {
        let unread: BTreeSet<i64> =
            ids.into_iter().filter(|id| !self.payments.contains_key(id)).collect();
        for payment in StoredPayment::each_of(
            sql,
            "p.id = ANY(?1)",
            &unread.into_iter().map(Value::Int).collect::<Vec<_>>(),
        )? {
            self.runs.known(sql, payment.run_id)?;
            self.payments.insert(payment.id, payment);
        }
        Ok(())
    }

    /// The ids of a run's payments, in order.
    pub fn members_of(&mut self, sql: &mut Transaction<'_>, run_id: i64) -> Result<Vec<i64>> {
        if !self.members.contains_key(&run_id) {
            let all = self.runs.known(sql, run_id)?.payments(sql)?;
            self.members.insert(run_id, all.iter().map(|payment| payment.id).collect());
            all.into_iter()
                .for_each(|payment| _ = self.payments.entry(payment.id).or_insert(payment));
        }
        Ok(self.members[&run_id].clone())
    }

    pub fn run_of(&self, payment_id: i64) -> &StoredRun {
        &self.runs.0[&self.payments[&payment_id].run_id]
    }

    pub fn note_answer(&mut self, run_id: i64) {
        self.answered.insert(run_id);
    }

    /// Each fact is of a payment that has been read, and has the bank's codes. One that is known already changes nothing.
    pub fn note(&mut self, cause: Cause, facts: impl IntoIterator<Item = (i64, Fact, Text)>) {
        let (mut steps, mut moved) = (Vec::new(), BTreeMap::<i64, Footprint>::new());
        for (payment_id, fact, codes) in facts {
            let payment = self.payments.get_mut(&payment_id).expect("it has been read");
            let (before, is_reserved) =
                (payment.standing, self.runs.0[&payment.run_id].is_reserved());
            payment.standing = before.with(fact);
            if payment.standing != before {
                let sum = moved.entry(payment.run_id).or_default();
                sum.add(payment.standing.footprint(is_reserved), payment.amount_minor);
                sum.add(before.footprint(is_reserved), -payment.amount_minor);
                steps.push(Step { payment_id, fact, codes, before, after: payment.standing });
                self.answered.extend(
                    (!matches!(fact, Fact::Recalled | Fact::Kept | Fact::Reissued))
                        .then_some(payment.run_id),
                );
            }
        }
        let Some(first) = steps.first() else { return };
        let mut postings = BTreeMap::<AccountName, i64>::new();
        for (account, minor) in
            moved.iter().flat_map(|(run_id, sum)| self.runs.0[run_id].postings_of(*sum))
        {
            *postings.entry(account).or_default() += minor;
        }
        let run = self.run_of(first.payment_id);
        let (reference, what) = match steps.len() {
            1 => (
                run.id_of(IdKind::EndToEnd, first.payment_id),
                self.payments[&first.payment_id].reference.to_string(),
            ),
            count => (run.id_of(IdKind::Batch, run.id), format!("{count} payments")),
        };
        let mut entry = run.entry(
            postings,
            &reference.to_string(),
            format!("{what} of the run {}: {}", run.name, first.fact),
        );
        entry.effective_on = cause.line.map(|(_, booked_on)| booked_on);
        self.groups.push(Group {
            cause,
            steps,
            entry: Some(entry).filter(|entry| !entry.postings.is_empty()),
        });
    }

    pub fn write(mut self, commit: &mut Commit<'_>, actor: &Actor) -> Result<()> {
        let has_entry: Vec<bool> = self.groups.iter().map(|group| group.entry.is_some()).collect();
        let entries = self.groups.iter_mut().filter_map(|group| group.entry.take()).collect();
        let mut posted = post_bound(commit, Origination::Fact, "payment", entries)?.into_iter();
        let (mut claims, mut rows, mut troubled) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (Group { cause, steps, .. }, has_entry) in self.groups.iter().zip(has_entry) {
            let entry = if has_entry { posted.next() } else { None };
            claims.extend(cause.line.map(|(line, _)| line).zip(entry));
            for Step { payment_id, fact, codes, before, after } in steps {
                let payment = &self.payments[payment_id];
                let run = self.runs.0.get_mut(&payment.run_id).expect("it has been read");
                let event = StepEvent {
                    run: &run.name,
                    reference: &payment.reference,
                    end_to_end_id: run.id_of(IdKind::EndToEnd, *payment_id).to_string(),
                    amount: run.currency.amount(payment.amount_minor),
                    currency: run.currency.code(),
                    state: run.state_of(*after),
                    codes,
                    entry: entry.map(|position| commit.settings.id_of(position)),
                    evidence: &cause.evidence,
                };
                // An event is named for the state that it leads to, if it leads to another.
                let word = after
                    .state()
                    .filter(|state| Some(*state) != before.state())
                    .map_or(fact.to_string(), |state| state.to_string());
                rows.push((
                    commit.record(actor, &format!("payment.{word}"), &event)?,
                    *payment_id,
                    fact.to_string(),
                    after.to_number(),
                ));
                run.dispatch.in_flight +=
                    i64::from(after.is_in_flight()) - i64::from(before.is_in_flight());
                troubled.extend(
                    (before.trouble(run.is_reserved()) != after.trouble(run.is_reserved()))
                        .then_some(run.id),
                );
                match (before.awaits_credit(), after.awaits_credit()) {
                    (false, true) => commit.sql.execute(
                        "INSERT INTO awaited_credit VALUES (?1, ?2)",
                        &values![*payment_id, run.bank_name.as_str()],
                    )?,
                    (true, false) => commit.sql.execute(
                        "DELETE FROM awaited_credit WHERE payment_id = ?1",
                        &values![*payment_id],
                    )?,
                    _ => 0,
                };
            }
        }
        let mut steps = Rows::with_capacity(&PAYMENT_STEP, rows.len());
        rows.iter().for_each(|(position, id, fact, standing)| {
            steps.push(values![*position, *id, fact.as_str(), *standing])
        });
        commit.append(&steps)?;
        claim_lines(commit, &claims, false)?;
        self.follow_with_runs(commit, actor)?;
        troubled.into_iter().try_for_each(|run_id| self.follow_with_breaks(commit, actor, run_id))
    }

    fn follow_with_runs(&mut self, commit: &mut Commit<'_>, actor: &Actor) -> Result<()> {
        let steps = self.groups.iter().flat_map(|group| &group.steps);
        for step in
            steps.filter(|step| step.fact == Fact::Credited && step.after.has(Fact::Recalled))
        {
            for reversal in commit.sql.all(
                "SELECT id FROM payment_run WHERE reverses = ?1",
                &values![step.payment_id],
                |row| row.get(0),
            )? {
                self.runs.known(&mut commit.sql, reversal)?;
                self.answered.insert(reversal);
            }
        }
        for run in self
            .runs
            .0
            .values_mut()
            .filter(|run| self.answered.contains(&run.id) && run.is_reserved())
        {
            let before = run.state;
            if !matches!(run.state, RunState::Accepted | RunState::Completed) {
                run.advance(commit, actor, "answered", json!({}))?;
            }
            if run.state == RunState::Accepted && run.dispatch.in_flight == 0 {
                run.advance(commit, actor, "completed", json!({}))?;
            }
            if run.state != before {
                run.rest(commit, actor)?;
            }
            run.save_dispatch(commit)?;
        }
        Ok(())
    }

    /// One break for each class of trouble in a run, however many payments have it.
    fn follow_with_breaks(
        &mut self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        run_id: i64,
    ) -> Result<()> {
        let members = self.members_of(&mut commit.sql, run_id)?;
        let run = &self.runs.0[&run_id];
        for class in Standing::TROUBLES {
            let trouble = |payment: &'_ StoredPayment| {
                payment
                    .standing
                    .trouble(run.is_reserved())
                    .filter(|(own, _)| *own == class)
                    .map(|(_, what)| what)
            };
            let mut troubled = members
                .iter()
                .map(|id| &self.payments[id])
                .filter_map(|payment| Some((&payment.reference, trouble(payment)?)));
            match troubled.next() {
                Some((reference, what)) => {
                    let description = format!(
                        "{} of the run {} {what}; `run show` lists all such payments",
                        quoted(reference),
                        run.name
                    );
                    run.alarm("payment", class).raise(
                        commit,
                        class,
                        &description,
                        run.terms.bank.owner.as_deref(),
                    )?;
                }
                None => run.alarm("payment", class).clear(commit, actor, "cause_gone")?,
            }
        }
        Ok(())
    }
}
