//! The one way in which loans change: a commit notes what is new, and the ledger follows.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::ToSpan;
use jiff::civil::Date;
use oncebook_core::reconciliation::Service;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Rows, values};
use serde_json::json;

use super::debtors::{Debtor, History, StoredLoan};
use super::drafts::{Drafts, Revision};
use super::receipts::{ReceiptState, Standing, StoredReceipt};
use super::tables::{DEBTOR_MARK, RECEIPT, RECEIPT_STEP};
use crate::Result;
use crate::book::{Actor, Authority, Commit, crash_point};
use crate::breaks::{self, Alarm, NewBreak, Raiser};
use crate::imports::claim_lines;
use crate::rules::Rules;

pub(super) const BREAK_KIND: &str = "receipt";
/// The states that need a person, each with the class of its break.
const TROUBLES: [(ReceiptState, &str); 2] =
    [(ReceiptState::Suspense, "suspense"), (ReceiptState::Doubted, "possible_duplicate")];
const MAX_DAYS_AHEAD: i64 = 7;
/// Each change replays them all.
const MAX_RECEIPTS_PER_DEBTOR: usize = 50_000;

#[derive(Debug, Default)]
pub(super) struct Batch {
    /// Not yet stored.
    pub loans: Vec<StoredLoan>,
    pub receipts: BTreeMap<i64, Change>,
    /// The debtors to bring up to a day.
    pub accrual: Option<(Date, Vec<i64>)>,
    /// Each statement line with the receipt whose cash it is, or with the negative of one that it returns.
    pub claims: Vec<(i64, i64)>,
}

#[derive(Debug)]
pub(super) struct Change {
    /// `None` if it is new.
    pub before: Option<Standing>,
    pub receipt: StoredReceipt,
    /// The last word of its event. One that is simply applied has only its entry.
    pub word: Option<&'static str>,
    /// For its break or its event.
    pub note: Text,
}

/// What a batch has for one debtor.
#[derive(Default)]
struct News<'a> {
    loans: Vec<&'a StoredLoan>,
    /// Those that it now has, and those that it has lost.
    receipts: Vec<&'a StoredReceipt>,
    /// The first day that it touches, and what does.
    first: Option<(Date, &'a str)>,
    through: Option<Date>,
}

/// A mistyped year would accrue interest for all the days until then.
pub(super) fn check_not_far_ahead(day: Date, today: Date) -> Result<(), Refusal> {
    match day > today && day > today + MAX_DAYS_AHEAD.days() {
        true => {
            Err(Code::Invalid.because(format!("{day} is more than {MAX_DAYS_AHEAD} days ahead")))
        }
        false => Ok(()),
    }
}

impl<'a> News<'a> {
    fn touch(&mut self, day: Date, cause: &'a str) {
        self.first = Some(self.first.map_or((day, cause), |first| first.min((day, cause))));
    }
}

impl Batch {
    /// The receipt as this batch will leave it.
    pub fn change(&mut self, stored: StoredReceipt) -> &mut Change {
        let before = Some(stored.standing.clone());
        self.receipts.entry(stored.id).or_insert(Change {
            before,
            receipt: stored,
            word: None,
            note: Text::default(),
        })
    }

    /// Returns how many adjustments it has posted. Without `by`, it is the book's own doing.
    pub fn write(mut self, commit: &mut Commit<'_>, by: Option<Authority<'_>>) -> Result<u64> {
        let (entries, adjustments) = self.post(commit, by)?;
        for Change { receipt, .. } in self.receipts.values_mut() {
            receipt.standing.entry = entries.get(&receipt.id).copied().or(receipt.standing.entry);
        }
        let actor = &by.map_or_else(Actor::oncebook, |by| by.actor.clone());
        crash_point(format_args!("loans.posted {}", self.receipts.keys().next().unwrap_or(&0)));
        self.store_receipts(commit, actor)?;
        let entry_of = |id: &i64| {
            entries.get(id).copied().or_else(|| self.receipts.get(id)?.receipt.standing.entry)
        };
        let claims: Vec<_> =
            self.claims.iter().filter_map(|(line, id)| Some((*line, entry_of(id)?))).collect();
        claim_lines(commit, &claims, false)?;
        self.follow_with_breaks(commit, actor).map(|()| adjustments)
    }

    fn news(&self) -> BTreeMap<i64, News<'_>> {
        let mut news = BTreeMap::<i64, News<'_>>::new();
        for loan in &self.loans {
            let news = news.entry(loan.debtor_id).or_default();
            news.loans.push(loan);
            news.touch(loan.terms.starts_on(), &loan.name);
            news.through = news.through.max(Some(loan.terms.starts_on()));
        }
        for Change { before, receipt, .. } in self.receipts.values() {
            let effect = |standing: &Standing| {
                (standing.counting, standing.payer, standing.effective_on, standing.returned)
            };
            let has_changed = before.as_ref().map(effect) != Some(effect(&receipt.standing));
            for standing in before
                .iter()
                .chain([&receipt.standing])
                .filter(|standing| has_changed && standing.is_counted())
            {
                let Some(news) = standing.debtor_id().map(|id| news.entry(id).or_default()) else {
                    continue;
                };
                news.touch(standing.effective_on, &receipt.key);
                if news.receipts.last().is_none_or(|last| last.id != receipt.id) {
                    news.receipts.push(receipt);
                }
            }
        }
        for (day, id) in
            self.accrual.iter().flat_map(|(day, ids)| ids.iter().map(move |id| (day, id)))
        {
            news.entry(*id).or_default().through = Some(*day);
        }
        news
    }

    fn post(
        &self,
        commit: &mut Commit<'_>,
        by: Option<Authority<'_>>,
    ) -> Result<(HashMap<i64, i64>, u64)> {
        let news = self.news();
        let debtors =
            Debtor::load(&mut commit.sql, &news.keys().copied().collect::<BTreeSet<_>>())?;
        let (mut drafts, mut marks) =
            (Drafts::default(), Rows::with_capacity(&DEBTOR_MARK, news.len()));
        self.receipts
            .values()
            .for_each(|change| drafts.follow_receipt(change.before.as_ref(), &change.receipt));
        for ((id, debtor), news) in debtors.iter().zip(news.values()) {
            let receipts: HashMap<i64, &StoredReceipt> = debtor
                .receipts
                .iter()
                .chain(news.receipts.iter().copied())
                .map(|receipt| (receipt.id, receipt))
                .collect();
            let own = receipts
                .values()
                .copied()
                .filter(|receipt| receipt.standing.debtor_id() == Some(*id));
            let after = &History::of(debtor.loans.iter().chain(news.loans.iter().copied()), own);
            if after.events.len() > MAX_RECEIPTS_PER_DEBTOR {
                return Err(Code::TooLarge
                    .because(format!("a borrower has at most {MAX_RECEIPTS_PER_DEBTOR} receipts"))
                    .into());
            }
            let days =
                [debtor.posted_through, news.through, after.events.last().map(|event| event.on)];
            let through =
                days.into_iter().flatten().max().expect("a debtor is new, or has been posted");
            let (from, because) = news.first.unwrap_or((through, ""));
            let revision = Revision {
                before: &debtor.history(),
                posted_through: debtor.posted_through,
                after,
                through,
                from,
                because,
            };
            marks.push(values![*id, through, drafts.follow_debtor(&revision, &receipts)?]);
        }
        commit.sql.upsert(&marks, 1)?;
        drafts.post(commit, by)
    }

    fn store_receipts(&self, commit: &mut Commit<'_>, actor: &Actor) -> Result<()> {
        for Change { receipt, word, note, .. } in self.receipts.values() {
            let Some(word) = word else { continue };
            let StoredReceipt { key, currency, standing, .. } = receipt;
            let event = json!({
                "key": key,
                "state": standing.state(),
                "amount": currency.amount(receipt.amount_minor),
                "currency": currency.code,
                "effective_on": standing.effective_on,
                "note": note,
            });
            commit.record(actor, &format!("receipt.{word}"), &event)?;
        }
        let (mut rows, mut steps) =
            (Rows::with_capacity(&RECEIPT, self.receipts.len()), Rows::new(&RECEIPT_STEP));
        let (first_step, position) = (commit.next_id(&RECEIPT_STEP)?, commit.position());
        for Change { before, receipt, .. } in self.receipts.values() {
            if before.is_none() {
                receipt.push_row(&mut rows, position);
            }
            if before.is_some() || !receipt.is_plain() {
                let id = first_step + steps.iter().len() as i64;
                receipt.push_step(&mut steps, [id, position]);
            }
        }
        commit.append(&rows).and_then(|()| commit.append(&steps))
    }

    fn follow_with_breaks(&self, commit: &mut Commit<'_>, actor: &Actor) -> Result<()> {
        let calendar = &Rules::of(commit)?.config.bank_calendar();
        for (state, class) in TROUBLES {
            let mut new = Vec::new();
            for Change { before, receipt, note, .. } in self.receipts.values() {
                match (
                    before.as_ref().map(Standing::state) == Some(state),
                    receipt.standing.state() == state,
                ) {
                    (true, false) => {
                        Alarm { kind: BREAK_KIND, origin: class, subject: &receipt.key }.clear(
                            commit,
                            actor,
                            "cause_gone",
                        )?
                    }
                    (false, true) => new.push(NewBreak {
                        money: Some((receipt.currency, receipt.amount_minor)),
                        reference: receipt.key.clone(),
                        ..NewBreak::without_money(
                            &receipt.key,
                            class,
                            receipt.received_on,
                            &format!("the receipt {} {note}", quoted(&receipt.key)),
                        )
                    }),
                    _ => {}
                }
            }
            let raiser = Raiser {
                kind: BREAK_KIND,
                origin: class,
                owner: None,
                service: &Service::default(),
                calendar,
            };
            breaks::raise(commit, actor, raiser, &new)?;
        }
        Ok(())
    }
}
