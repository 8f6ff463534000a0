//! What people decide: matches and unmatches alone, corrections and explanations with a second person.

use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::decimal::Decimal;
use oncebook_core::entry::NewEntry;
use oncebook_core::matching::{Class, Key, Side};
use oncebook_core::reconciliation::Compare;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::check_reason;
use oncebook_core::wire::Strict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::BREAK_KIND;
use super::changes::{Changes, Reference, one_line};
use super::items::{ItemId, Kind, Record, Unmatched};
use super::listing::{Match, describe, records_of};
use super::matches::{self, Member, UNMATCHED, histories};
use super::run::{catch_up, compare};
use super::sides::Reader;
use super::terms::Reconciliation;
use crate::Result;
use crate::book::{Authority, Command, Commit, Permission, Role, not_found};
use crate::breaks::{self, Break, EXPLAINED, Step, check_ids};
use crate::ledger::post_own;

/// Match open items of both sides by hand. Their sums must agree within the tolerance. Money in and
/// money out on one side need a second person's approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchItems {
    /// Of the reconciliation or of its ledger account. A book's only one needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Their ids, or those of their breaks.
    pub items: Vec<String>,
    pub reason: String,
}

/// Take a match apart. No rule makes it again, and what a rule posted for it is reversed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unmatch {
    pub id: String,
    pub reason: String,
}

/// Close breaks of one reconciliation by posting their difference. It needs a second person's approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CorrectBreaks {
    pub ids: Vec<i64>,
    /// The entry is between this and the reconciliation's ledger account.
    pub account: AccountName,
    pub reason: String,
    /// By default, the date of the latest item.
    #[serde(default, with = "Strict::<Option<Date>>", skip_serializing_if = "Option::is_none")]
    pub effective_on: Option<Date>,
}

/// Close breaks in which, taken together, no money differs. It needs a second person's approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainBreaks {
    pub ids: Vec<i64>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resolution {
    pub breaks: Vec<Break>,
    pub entry: Option<CorrectingEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CorrectingEntry {
    pub id: String,
    #[serde(with = "Strict::<Date>")]
    pub effective_on: Date,
    pub debit: AccountName,
    pub credit: AccountName,
    pub amount: Decimal,
}

fn wrong_state(detail: impl Into<String>) -> crate::Error {
    Code::WrongState.because(detail).into()
}

impl Changes {
    /// Takes open items out, for a decision.
    fn take(
        &mut self,
        commit: &mut Commit<'_>,
        ids: &[ItemId],
        because: &'static str,
    ) -> Result<Vec<Record>> {
        self.histories = histories(&mut commit.sql, self.of.id(), ids.iter().copied())?;
        self.closed_because.extend(ids.iter().map(|id| (*id, because)));
        let take = |id: &ItemId| {
            self.open.remove(id).map(|open| open.record).ok_or_else(|| {
                wrong_state(format!(
                    "{id} is not an open item of {}, or is named twice",
                    self.of.terms.name
                ))
            })
        };
        ids.iter().map(take).collect()
    }
}

fn members(records: &[Record]) -> impl Iterator<Item = (Member, Reference)> {
    records
        .iter()
        .map(|record| (Member::of(record), (Key::of(&record.reference), record.matching_minor)))
}

fn shown(commit: &mut Commit<'_>, of: &Reconciliation, id: i64) -> Result<Match> {
    commit.write_events()?;
    let (found, readers) =
        (matches::load(&mut commit.sql, id)?, Reader::both(&mut commit.sql, commit.settings, of)?);
    Ok(describe(&mut commit.sql, &readers, found.into_iter().collect())?.remove(0))
}

impl Command for MatchItems {
    const OPERATION: &'static str = "match.make";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Match;

    fn check_form(&self) -> Result<(), Refusal> {
        check_ids(&self.items).and_then(|()| check_reason(&self.reason))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Match> {
        let (mut ids, mut origin) = (Vec::new(), None);
        for id in &self.items {
            let open = id
                .parse()
                .ok()
                .map(|id| breaks::find_open(&mut commit.sql, id))
                .transpose()?
                .filter(|open| open.kind == BREAK_KIND);
            ids.push(
                ItemId::parse(open.as_ref().map_or(id.as_str(), |open| &open.subject))
                    .ok_or_else(|| not_found("item", id))?,
            );
            origin = origin.or(open.map(|open| open.origin));
        }
        let of = match origin.filter(|_| self.name.is_none()) {
            Some(origin) => Reconciliation::stored(&mut commit.sql, |past| past.origin == origin)?,
            None => Reconciliation::named(&mut commit.sql, self.name.as_deref())?,
        };
        if of.definition().compare != Compare::Items {
            return Err(wrong_state(
                "only items are matched by hand; correct or explain the break",
            ));
        }
        of.check_is_current(commit)?;
        let mut changes = Changes::new(&mut commit.sql, of.clone())?;
        let records = changes.take(commit, &ids, "matched")?;
        let sums = Side::BOTH.map(|side| {
            records
                .iter()
                .filter(|record| record.side == side)
                .map(|record| i128::from(record.matching_minor))
                .reduce(|a, b| a + b)
        });
        let [Some(left), Some(right)] = sums else {
            return Err(wrong_state(
                "a match needs items of both sides; those of one side that cancel out can be explained",
            ));
        };
        // A tolerance that only a request gave has had no second person.
        let tolerance =
            of.definition().matching.tolerance_in(of.currency).filter(|_| of.terms.is_defined);
        if (left - right).abs() > tolerance.map_or(0, |tolerance| tolerance(left)) {
            let [left, right] = [left, right].map(|minor| of.currency.amount(minor));
            return Err(Code::Unbalanced.because(format!("the left items add up to {left} and the right to {right}; a difference needs a correction")).into());
        }
        // Two breaks that cancel out must not ride along with a true match.
        let goes = |side, is_in: bool| {
            records.iter().any(|record| record.side == side && (record.matching_minor > 0) == is_in)
        };
        by.check_approved(
            Side::BOTH.iter().any(|side| goes(*side, true) && goes(*side, false)),
            "a match that nets money in against money out",
        )?;
        changes.add_match("manual", &self.reason, members(&records));
        changes.settle_last(&records[0].reference)?;
        changes.decision = Some((
            "match.made",
            json!({"items": ids.iter().map(ItemId::to_string).collect::<Vec<_>>(), "reason": self.reason}),
        ));
        let (_, id) = changes.publish(commit, by)?;
        shown(commit, &of, id)
    }

    fn effect(made: &Match) -> Json {
        json!(
            made.items
                .iter()
                .map(|item| json!([
                    item.side,
                    item.date,
                    item.amount,
                    item.reference,
                    item.description
                ]))
                .collect::<Vec<_>>()
        )
    }
}

impl Command for Unmatch {
    const OPERATION: &'static str = "match.undo";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Match;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Match> {
        let found = self
            .id
            .parse()
            .ok()
            .map(|id| matches::load(&mut commit.sql, id))
            .transpose()?
            .flatten()
            .ok_or_else(|| not_found("match", &self.id))?;
        if let Some(because) = &found.ended_because {
            return Err(wrong_state(format!("the match has ended: {because}")));
        }
        let (id, of) = (
            found.id,
            Reconciliation::stored(&mut commit.sql, |past| past.id == found.reconciliation_id)?,
        );
        if of.terms.is_retired {
            return Err(wrong_state("its reconciliation is retired; run that first"));
        }
        let (readers, mut changes) = (
            Reader::both(&mut commit.sql, commit.settings, &of)?,
            Changes::new(&mut commit.sql, of.clone())?,
        );
        // A person has doubted them, so they are breaks whatever their age.
        let freed = records_of(&mut commit.sql, &readers, found.members.iter())?.into_iter();
        changes.open.extend(freed.map(|(id, record)| {
            (id, Unmatched { record, class: Class::Missing, nearest: String::new() })
        }));
        changes.ends.push((found, UNMATCHED));
        changes.decision = Some(("match.undone", json!({"match": id, "reason": self.reason})));
        changes.publish(commit, by)?;
        shown(commit, &of, id)
    }
}

/// The open breaks, and their reconciliation brought up to date, unless none is of one.
fn open_breaks(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    ids: &[i64],
) -> Result<(Vec<Break>, Option<Changes>)> {
    let find = |commit: &mut Commit<'_>| {
        ids.iter().map(|id| breaks::find_open(&mut commit.sql, *id)).collect::<Result<Vec<Break>>>()
    };
    let open = find(commit)?;
    if open.iter().all(|open| open.kind != BREAK_KIND) {
        return Ok((open, None));
    }
    if open.iter().any(|other| (&other.kind, &other.origin) != (&open[0].kind, &open[0].origin)) {
        return Err(wrong_state("the breaks are not all of one reconciliation"));
    }
    let of = Reconciliation::stored(&mut commit.sql, |past| past.origin == open[0].origin)?;
    let of = catch_up(commit, by.actor, of)?;
    find(commit).map_err(|error| {
        wrong_state(format!(
            "with what the sides have had since the last run, {error}; reconcile again"
        ))
    })?;
    Ok((open, Some(Changes::new(&mut commit.sql, of)?)))
}

fn subjects(open: &[Break]) -> Vec<ItemId> {
    open.iter().filter_map(|open| ItemId::parse(&open.subject)).collect()
}

impl Resolution {
    fn new(commit: &mut Commit<'_>, ids: &[i64], entry: Option<CorrectingEntry>) -> Result<Self> {
        let breaks =
            ids.iter().map(|id| Ok(breaks::load(&mut commit.sql, *id)?.aged(commit.today)));
        Ok(Self { breaks: breaks.collect::<Result<_>>()?, entry })
    }

    fn effect(&self) -> Json {
        let of_break = |open: &Break| json!({"id": open.id, "origin": open.origin, "side": open.side, "amount": open.amount, "currency": open.currency, "reference": open.reference, "description": open.description});
        let of_entry = |entry: &CorrectingEntry| json!({"effective_on": entry.effective_on, "debit": entry.debit, "credit": entry.credit, "amount": entry.amount});
        json!({"closes": self.breaks.iter().map(of_break).collect::<Vec<_>>(), "posts": self.entry.as_ref().map(of_entry)})
    }
}

impl Command for CorrectBreaks {
    const OPERATION: &'static str = "break.correct";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Resolution;

    fn check_form(&self) -> Result<(), Refusal> {
        check_ids(&self.ids).and_then(|()| check_reason(&self.reason))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Resolution> {
        by.check_approved(true, "a correcting entry")?;
        let (open, changes) = open_breaks(commit, by, &self.ids)?;
        let mut changes = changes.ok_or_else(|| {
            wrong_state("only a reconciliation's break can be corrected by an entry")
        })?;
        let of = changes.of.clone();
        let is_of_balances = of.definition().compare == Compare::Balances;
        if is_of_balances {
            check_difference_stands(commit, &changes, self.effective_on)?;
        }
        let records = changes.take(commit, &subjects(&open), "corrected")?;
        let difference: i128 = records.iter().map(Record::difference).sum();
        if difference == 0 || of.definition().feeds().iter().any(|feed| feed.holds(&self.account)) {
            return Err(wrong_state(
                "a correction needs a difference, and an account outside the two sides; without a difference, explain the breaks",
            ));
        }
        let on = self.effective_on.or(is_of_balances.then_some(changes.as_of));
        let (mut posting, entry) = changes.balancing_entry(
            &records.iter().map(Member::of).collect::<Vec<_>>(),
            self.account.clone(),
            difference,
            on,
        )?;
        let (own, other) = (&entry.postings[0], &entry.postings[1]);
        let (debit, credit) = if own.amount.is_positive() { (own, other) } else { (other, own) };
        let mut correcting = CorrectingEntry {
            id: String::new(),
            effective_on: posting.on,
            debit: debit.account.clone(),
            credit: credit.account.clone(),
            amount: debit.amount,
        };
        let reference =
            records.iter().map(|record| &record.reference).find(|reference| !reference.is_empty());
        let entry = NewEntry {
            reference: one_line(reference.map_or("", |text| text)),
            description: self.reason.as_str().into(),
            ..entry
        };
        posting.id = ItemId::new(
            Kind::Posting,
            post_own(
                commit,
                by,
                &format!("reconciliation {}", of.id().unwrap_or_default()),
                vec![entry],
            )?[0],
        );
        correcting.id = commit.settings.id_of(commit.position());
        if !is_of_balances {
            changes.add_match(
                super::changes::CORRECTED,
                &self.reason,
                members(&records).chain([(posting, (Key::NONE, 0))]),
            );
        }
        changes.decision = Some((
            "breaks.corrected",
            json!({"breaks": self.ids, "entry": correcting.id, "reason": self.reason}),
        ));
        changes.publish(commit, by)?;
        Resolution::new(commit, &self.ids, Some(correcting))
    }

    fn effect(resolution: &Resolution) -> Json {
        resolution.effect()
    }
}

/// Somebody may have mended the difference on a later day than the one that was compared.
fn check_difference_stands(
    commit: &mut Commit<'_>,
    found: &Changes,
    effective_on: Option<Date>,
) -> Result<()> {
    if effective_on.is_some_and(|on| on > found.as_of) {
        return Err(wrong_state(format!(
            "an entry after {} would not mend the balance of that day",
            found.as_of
        )));
    }
    let readers = Reader::both(&mut commit.sql, commit.settings, &found.of)?;
    let mut today = Changes {
        as_of: commit.today.max(found.as_of),
        ..Changes::new(&mut commit.sql, found.of.clone())?
    };
    compare(&mut commit.sql, &mut today, &readers)?;
    match today.open == found.open {
        true => Ok(()),
        false => Err(wrong_state("today the balances differ by another amount; reconcile again")),
    }
}

impl Command for ExplainBreaks {
    const OPERATION: &'static str = "break.explain";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Resolution;

    fn check_form(&self) -> Result<(), Refusal> {
        check_ids(&self.ids).and_then(|()| check_reason(&self.reason))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Resolution> {
        by.check_approved(true, "closing a break by an explanation")?;
        let differs = |amount: Decimal| {
            Code::Unbalanced.because(format!("these breaks differ by {amount}; an explanation closes only those in which no money differs"))
        };
        let decision = ("breaks.explained", json!({"breaks": self.ids, "reason": self.reason}));
        match open_breaks(commit, by, &self.ids)? {
            (open, Some(mut changes)) => {
                let records = changes.take(commit, &subjects(&open), EXPLAINED)?;
                let difference: i128 = records.iter().map(Record::difference).sum();
                if difference != 0 {
                    return Err(differs(changes.of.currency.amount(difference)).into());
                }
                changes.add_match(EXPLAINED, &self.reason, members(&records));
                changes.decision = Some(decision);
                changes.publish(commit, by)?;
            }
            (open, None) => {
                open.iter()
                    .filter_map(|open| open.amount)
                    .try_for_each(|amount| Err(differs(amount)))?;
                commit.audit(by, decision.0, &decision.1)?;
                let steps: Vec<Step> = open
                    .iter()
                    .map(|open| Step::close(open, EXPLAINED).with(json!({"note": self.reason})))
                    .collect();
                breaks::advance(commit, by.actor, &steps)?;
            }
        }
        Resolution::new(commit, &self.ids, None)
    }

    fn effect(resolution: &Resolution) -> Json {
        resolution.effect()
    }
}
