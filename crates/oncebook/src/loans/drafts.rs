//! Turns the difference between two replays into entries.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::entry::{NewEntry, NewPosting};
use oncebook_core::loan::{Balances, Cause, EventKind, Part, Step};
use oncebook_core::money::Currency;
use oncebook_core::text::Text;
use oncebook_store::{Rows, values};

use super::OWNER;
use super::accounts::{Shared, account_of, is_payable};
use super::debtors::{History, StoredLoan};
use super::receipts::{Standing, StoredReceipt};
use super::tables::LOAN_ADJUSTMENT;
use crate::Result;
use crate::book::{Authority, Commit};
use crate::ledger::{Origination, open_without_overdraft, post_bound};

/// It keeps an entry's event small.
const LOANS_PER_ACCRUAL: usize = 200;

/// The entries of one commit.
#[derive(Debug, Default)]
pub(super) struct Drafts<'a> {
    openings: Vec<Draft<'a>>,
    others: Vec<Draft<'a>>,
    /// The places among `others` of each receipt's entry for a day.
    of_receipts: HashMap<(i64, Date), usize>,
    /// And of the accrual that still has room.
    accruals: BTreeMap<(Date, Currency), usize>,
}

#[derive(Debug)]
struct Draft<'a> {
    entry: NewEntry,
    currency: Currency,
    /// What the postings so far add up to.
    sum: i128,
    /// It takes what is left.
    counter: Result<&'a AccountName, Shared>,
    /// The receipt whose cash it brings in.
    cash_of: Option<i64>,
    adjustments: Vec<Adjustment<'a>>,
    payable: Vec<AccountName>,
}

#[derive(Debug)]
struct Adjustment<'a> {
    loan_id: i64,
    step: Step,
    because: &'a str,
}

/// A debtor before a change and after it.
pub(super) struct Revision<'a, 'h> {
    pub before: &'h History<'a>,
    pub posted_through: Option<Date>,
    pub after: &'h History<'a>,
    pub through: Date,
    /// The first day that may differ.
    pub from: Date,
    pub because: &'a str,
}

impl<'a> Draft<'a> {
    fn new(
        on: Date,
        currency: Currency,
        counter: Result<&'a AccountName, Shared>,
        [reference, description]: [Text; 2],
    ) -> Self {
        let entry =
            NewEntry { effective_on: Some(on), reference, description, ..NewEntry::default() };
        Self {
            entry,
            currency,
            sum: 0,
            counter,
            cash_of: None,
            adjustments: Vec::new(),
            payable: Vec::new(),
        }
    }

    fn post(&mut self, account: AccountName, minor: impl Into<i128>) {
        let (minor, currency) = (minor.into(), Some(self.currency.code));
        self.sum += minor;
        self.entry
            .postings
            .push(NewPosting { currency, ..NewPosting::new(account, self.currency.amount(minor)) });
    }

    fn take_entry(&mut self) -> NewEntry {
        if self.sum != 0 {
            self.post(
                self.counter.map_or_else(|shared| shared.account(self.currency), Clone::clone),
                -self.sum,
            );
        }
        std::mem::take(&mut self.entry)
    }
}

impl Revision<'_, '_> {
    /// Interest is posted at each month's end, so that it falls into its own period, and before each receipt.
    fn stops(&self) -> Vec<Date> {
        let first = self.posted_through.map_or(self.from, |day| day.min(self.from));
        let month_ends = std::iter::successors(Some(first.last_of_month()), |end| {
            Some(end.tomorrow().ok()?.last_of_month())
        });
        let events = self.after.events.iter().map(|event| event.on).filter(|day| *day >= first);
        let mut stops: Vec<Date> =
            month_ends.take_while(|end| *end < self.through).chain(events).collect();
        stops.extend(self.posted_through.into_iter().chain([self.through]));
        stops.sort_unstable();
        stops.dedup();
        stops
    }

    /// Each step that differs, with the loan's place in `after`, and whether the debtor still accrues.
    fn differences(&self) -> (Vec<Step>, bool) {
        let (stops, mut steps) = (self.stops(), Vec::new());
        let is_open_to_change =
            |step: &Step| step.on >= self.from || Some(step.on) >= self.posted_through;
        let positions =
            self.after.replay(&stops, |step| steps.extend(Some(step).filter(is_open_to_change)));
        self.before.replay(
            &stops[..stops.partition_point(|stop| Some(*stop) <= self.posted_through)],
            |step| {
                if is_open_to_change(&step) {
                    let loan = self
                        .after
                        .loans
                        .iter()
                        .position(|loan| loan.id == self.before.loans[step.loan].id);
                    steps.push(Step {
                        loan: loan.expect("a loan stays"),
                        change: -step.change,
                        ..step
                    });
                }
            },
        );
        let place = |step: &Step| (step.on, step.cause, step.loan);
        steps.sort_unstable_by_key(place);
        steps.dedup_by(|later, kept| {
            if place(later) == place(kept) {
                kept.change += later.change;
            }
            place(later) == place(kept)
        });
        steps.retain(|step| step.change != Balances::default());
        (steps, positions.iter().any(|position| position.accrues()))
    }

    /// Whether the step changes something that has been posted.
    fn corrects(&self, step: &Step, known: &BTreeSet<(EventKind, i64)>) -> bool {
        match step.cause {
            Cause::Opened => false,
            Cause::Receipt(id) => known.contains(&(EventKind::Receipt, id)),
            Cause::ReturnFee(id) => known.contains(&(EventKind::ReturnFee, id)),
            Cause::Accrual | Cause::LateFee(_) => {
                Some(step.on) <= self.posted_through
                    && self
                        .before
                        .loans
                        .iter()
                        .any(|loan| loan.id == self.after.loans[step.loan].id)
            }
        }
    }
}

/// What a statement calls it.
pub(super) fn kind_of(cause: Cause) -> &'static str {
    match cause {
        Cause::Opened => "opened",
        Cause::Accrual => "interest",
        Cause::LateFee(_) => "late_fee",
        Cause::ReturnFee(_) => "return_fee",
        Cause::Receipt(_) => "receipt",
    }
}

impl<'a> Drafts<'a> {
    /// The cash of a receipt, and its way to an account that is no loan's.
    pub fn follow_receipt(&mut self, before: Option<&Standing>, receipt: &StoredReceipt) {
        let (now, before) = (&receipt.standing, before.filter(|before| before.is_counted()));
        if !now.is_counted() {
            return;
        }
        if before.is_none() {
            let draft = self.of_receipt(receipt, receipt.received_on, "Receipt");
            draft.post(receipt.account.clone(), receipt.amount_minor);
            draft.cash_of = Some(receipt.id);
        }
        let booking = |standing: &Standing| {
            standing
                .booked_to
                .clone()
                .filter(|_| standing.returned.is_none())
                .zip(Some(standing.effective_on))
        };
        let [was, is] = [before.and_then(booking), booking(now)];
        for (booked, sign) in [(was.clone(), 1), (is.clone(), -1)].into_iter().filter(|_| was != is)
        {
            if let Some((account, on)) = booked {
                self.of_receipt(receipt, on, "Booking of the receipt")
                    .post(account, sign * receipt.amount_minor);
            }
        }
        if let Some(returned) =
            now.returned.filter(|_| before.is_none_or(|before| before.returned.is_none()))
        {
            let texts = receipt.texts("Return of the receipt");
            let mut draft = Draft::new(
                returned.on.max(receipt.received_on),
                receipt.currency,
                Err(Shared::Suspense),
                texts,
            );
            draft.post(receipt.account.clone(), -receipt.amount_minor);
            draft.cash_of = Some(-receipt.id);
            self.others.push(draft);
        }
    }

    fn of_receipt(&mut self, receipt: &StoredReceipt, on: Date, what: &str) -> &mut Draft<'a> {
        let at = *self.of_receipts.entry((receipt.id, on)).or_insert(self.others.len());
        if at == self.others.len() {
            self.others.push(Draft::new(
                on,
                receipt.currency,
                Err(Shared::Suspense),
                receipt.texts(what),
            ));
        }
        &mut self.others[at]
    }

    /// Returns whether the debtor still accrues.
    pub fn follow_debtor(
        &mut self,
        revision: &Revision<'a, '_>,
        receipts: &HashMap<i64, &StoredReceipt>,
    ) -> Result<bool> {
        let (steps, accrues) = revision.differences();
        let known = revision
            .before
            .events
            .iter()
            .filter(|event| event.on >= revision.from)
            .map(|event| (event.kind, event.id))
            .collect();
        for step in steps {
            let (loan, corrects) =
                (revision.after.loans[step.loan], revision.corrects(&step, &known));
            let draft = self.draft_for(&step, loan, corrects, receipts);
            for part in Part::ALL.into_iter().filter(|part| step.change[*part] != 0) {
                let account = account_of(part, &loan.name)?;
                draft.payable.extend(is_payable(part).then(|| account.clone()));
                draft.post(account, step.change[part]);
            }
            if corrects {
                draft.entry.metadata.insert("because".into(), revision.because.into());
                draft.adjustments.push(Adjustment {
                    loan_id: loan.id,
                    step,
                    because: revision.because,
                });
            }
        }
        Ok(accrues)
    }

    fn draft_for(
        &mut self,
        step: &Step,
        loan: &'a StoredLoan,
        corrects: bool,
        receipts: &HashMap<i64, &StoredReceipt>,
    ) -> &mut Draft<'a> {
        let (on, currency) = (step.on, loan.currency);
        let new = |counter, what: &str| {
            let description = if corrects {
                format!("Adjustment: {what} {}", loan.name)
            } else {
                format!("{what} {}", loan.name)
            };
            Draft::new(on, currency, counter, [loan.name.clone(), description.into()])
        };
        let (list, draft) = match step.cause {
            Cause::Receipt(id) => {
                let (receipt, what) = (
                    receipts[&id],
                    if corrects { "Adjustment: Receipt" } else { "Assignment of the receipt" },
                );
                let draft = self.of_receipt(receipt, on, what);
                draft
                    .entry
                    .metadata
                    .extend(corrects.then(|| ("adjusts".into(), receipt.key.to_string())));
                return draft;
            }
            Cause::Accrual if !corrects => return self.accrual(on, currency),
            Cause::Accrual => (&mut self.others, new(Err(Shared::Interest), "Interest on")),
            Cause::LateFee(number) => (
                &mut self.others,
                new(Err(Shared::Fees), &format!("Late fee for instalment {number} of")),
            ),
            Cause::ReturnFee(id) => (
                &mut self.others,
                new(Err(Shared::Fees), &format!("Fee for the return of {} on", receipts[&id].key)),
            ),
            Cause::Opened if loan.terms.brought_in.is_some() => {
                (&mut self.openings, new(Ok(&loan.account), "Opening balances of"))
            }
            Cause::Opened => (&mut self.openings, new(Ok(&loan.account), "Disbursement of")),
        };
        list.push_mut(draft)
    }

    fn accrual(&mut self, on: Date, currency: Currency) -> &mut Draft<'a> {
        let next = self.others.len();
        let at = self.accruals.entry((on, currency)).or_insert(next);
        if self.others.get(*at).is_none_or(|draft| draft.entry.postings.len() >= LOANS_PER_ACCRUAL)
        {
            let texts = [Text::default(), format!("Interest on loans through {on}").into()];
            self.others.push(Draft::new(on, currency, Err(Shared::Interest), texts));
            *at = next;
        }
        &mut self.others[*at]
    }

    /// Gives the entry of each receipt's cash under its id, and that of its return under the negative.
    pub fn post(
        mut self,
        commit: &mut Commit<'_>,
        by: Option<Authority<'_>>,
    ) -> Result<(HashMap<i64, i64>, u64)> {
        let drafts = self.openings.iter().chain(&self.others);
        open_without_overdraft(
            commit,
            drafts.flat_map(|draft| draft.payable.iter().map(|account| (account, draft.currency))),
        )?;
        let openings = self.openings.iter_mut().map(Draft::take_entry).collect();
        post_bound(commit, by.map_or(Origination::Fact, Origination::Asked), OWNER, openings)?;
        let entries = self.others.iter_mut().map(Draft::take_entry).collect();
        let positions = post_bound(
            commit,
            by.map_or(Origination::Fact, Origination::Reported),
            OWNER,
            entries,
        )?;

        let (mut rows, mut ids) =
            (Rows::new(&LOAN_ADJUSTMENT), commit.next_id(&LOAN_ADJUSTMENT)?..);
        for (draft, entry) in self.others.iter().zip(&positions) {
            for (Adjustment { loan_id, step, because }, id) in
                draft.adjustments.iter().zip(&mut ids)
            {
                let receipt_id = if let Cause::Receipt(id) | Cause::ReturnFee(id) = step.cause {
                    Some(id)
                } else {
                    None
                };
                let ([principal, interest, fees, escrow, held, credit], position) =
                    (step.change.0, commit.position());
                rows.push(values![
                    id,
                    position,
                    *loan_id,
                    *entry,
                    step.on,
                    kind_of(step.cause),
                    receipt_id,
                    *because,
                    principal,
                    interest,
                    fees,
                    escrow,
                    held,
                    credit
                ]);
            }
        }
        commit.append(&rows)?;
        let cash = self
            .others
            .iter()
            .zip(positions)
            .filter_map(|(draft, position)| Some((draft.cash_of?, position)));
        Ok((
            cash.collect(),
            self.others.iter().filter(|draft| !draft.adjustments.is_empty()).count() as u64,
        ))
    }
}

impl StoredReceipt {
    /// The reference and the description of an entry.
    fn texts(&self, what: &str) -> [Text; 2] {
        [
            if self.reference.is_empty() { &self.key } else { &self.reference }.clone(),
            Text::from_iter([what, " ", &self.key]),
        ]
    }
}
