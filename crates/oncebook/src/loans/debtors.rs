//! A debtor: one borrower's loans in one currency, which are always replayed together.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::loan::{Event, EventKind, Position, Step, Terms, replay};
use oncebook_core::money::Currency;
use oncebook_core::text::Text;
use oncebook_store::{Row, Transaction, Value, values};

use super::receipts::StoredReceipt;
use crate::Result;
use crate::book::{currency_at, from_json, not_found};

const SELECT_LOAN: &str =
    "SELECT id, name, borrower, debtor_id, currency, decimals, account, product, terms FROM loan";
/// How many debtors a walk through all of them holds at a time.
const PAGE: i64 = 1000;

#[derive(Clone, Debug)]
pub(super) struct StoredLoan {
    pub id: i64,
    pub name: Text,
    pub borrower: Text,
    pub debtor_id: i64,
    pub currency: Currency,
    /// What funded it.
    pub account: AccountName,
    pub product: Text,
    pub terms: Terms,
}

#[derive(Debug, Default)]
pub(super) struct Debtor {
    pub loans: Vec<StoredLoan>,
    /// Those that count, returned ones included.
    pub receipts: Vec<StoredReceipt>,
    pub posted_through: Option<Date>,
    pub accrues: bool,
}

/// Loans and their events, in the order in which they are replayed.
#[derive(Debug)]
pub(super) struct History<'a> {
    pub loans: Vec<&'a StoredLoan>,
    pub events: Vec<Event>,
}

impl StoredLoan {
    /// `wanted` is a condition with `ANY(?1)`.
    pub fn each_of(
        sql: &mut Transaction<'_>,
        wanted: &str,
        values: &[Value<'_>],
        mut take: impl FnMut(Self),
    ) -> Result<()> {
        Ok(sql.for_each_of(&format!("{SELECT_LOAN} WHERE {wanted}"), &[], values, |row| {
            Self::read(row).map(&mut take)
        })?)
    }

    pub fn find(sql: &mut Transaction<'_>, name: &str) -> Result<Self> {
        let found =
            sql.one(&format!("{SELECT_LOAN} WHERE name = ?1"), &values![name], Self::read)?;
        Ok(found.ok_or_else(|| not_found("loan", name))?)
    }

    fn read(row: Row<'_>) -> oncebook_store::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            name: row.text(1)?.into(),
            borrower: row.text(2)?.into(),
            debtor_id: row.get(3)?,
            currency: currency_at(row, 4)?,
            account: row.parse(6)?,
            product: row.text(7)?.into(),
            terms: from_json(row.text(8)?)?,
        })
    }
}

impl Debtor {
    /// One that has no loan yet is empty.
    pub fn load(sql: &mut Transaction<'_>, ids: &BTreeSet<i64>) -> Result<BTreeMap<i64, Self>> {
        let mut debtors: BTreeMap<i64, Self> =
            ids.iter().map(|id| (*id, Self::default())).collect();
        let ids: Vec<Value<'_>> = ids.iter().copied().map(Value::Int).collect();
        StoredLoan::each_of(sql, "debtor_id = ANY(?1)", &ids, |loan| {
            debtors.entry(loan.debtor_id).or_default().loans.push(loan)
        })?;
        sql.for_each_of(
            "SELECT debtor_id, posted_through, accrues FROM debtor_mark WHERE debtor_id = ANY(?1)",
            &[],
            &ids,
            |row| {
                let debtor = debtors.entry(row.get(0)?).or_default();
                (debtor.posted_through, debtor.accrues) = (row.get(1)?, row.get(2)?);
                Ok(())
            },
        )?;
        let moved_here = "r.id IN (SELECT receipt_id FROM receipt_step WHERE debtor_id = ANY(?1))";
        let mut moved = HashSet::default();
        for (wanted, wants_moved) in [("r.debtor_id = ANY(?1)", false), (moved_here, true)] {
            StoredReceipt::each_of(sql, wanted, &ids, |receipt| {
                let now = receipt.standing.debtor_id().filter(|_| receipt.standing.is_counted());
                let has_moved = now != receipt.first_payer.map(|payer| payer.debtor_id);
                if let Some(debtor) = now.and_then(|id| debtors.get_mut(&id))
                    && has_moved == wants_moved
                    && (!has_moved || moved.insert(receipt.id))
                {
                    debtor.receipts.push(receipt);
                }
            })?;
        }
        Ok(debtors)
    }

    pub fn of(sql: &mut Transaction<'_>, loan: &StoredLoan) -> Result<Self> {
        Ok(Self::load(sql, &[loan.debtor_id].into())?.into_values().next().unwrap_or_default())
    }

    pub fn walk(
        sql: &mut Transaction<'_>,
        mut visit: impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        for first in (1..=last_loan_id(sql)?).step_by(PAGE as usize) {
            let page = Self::load(sql, &(first..first + PAGE).collect())?;
            page.values().filter(|debtor| !debtor.loans.is_empty()).try_for_each(&mut visit)?;
        }
        Ok(())
    }

    pub fn history(&self) -> History<'_> {
        History::of(&self.loans, &self.receipts)
    }
}

pub(super) fn last_loan_id(sql: &mut Transaction<'_>) -> Result<i64> {
    Ok(sql.number("SELECT max(id) FROM loan", &[])?.unwrap_or(0))
}

impl<'a> History<'a> {
    /// Names and keys break ties, so the order of arrival cannot.
    pub fn of(
        loans: impl IntoIterator<Item = &'a StoredLoan>,
        receipts: impl IntoIterator<Item = &'a StoredReceipt>,
    ) -> Self {
        let mut loans: Vec<&StoredLoan> = loans.into_iter().collect();
        loans.sort_unstable_by_key(|loan| (loan.terms.opened_on, &loan.name));
        let event = |receipt: &'a StoredReceipt| {
            let standing = &receipt.standing;
            let (on, kind, amount) = match standing.returned {
                None => (standing.effective_on, EventKind::Receipt, receipt.amount_minor),
                Some(returned) => (
                    returned.on.max(standing.effective_on),
                    EventKind::ReturnFee,
                    returned.fee_minor,
                ),
            };
            let loan =
                standing.payer?.loan_id.and_then(|id| loans.iter().position(|loan| loan.id == id));
            (amount > 0).then_some((Event { on, kind, id: receipt.id, loan, amount }, &receipt.key))
        };
        let mut events: Vec<_> = receipts.into_iter().filter_map(event).collect();
        events.sort_unstable_by_key(|(event, key)| (event.on, event.kind, event.amount, *key));
        Self { events: events.into_iter().map(|(event, _)| event).collect(), loans }
    }

    pub fn replay(&self, stops: &[Date], tell: impl FnMut(Step)) -> Vec<Position<'a>> {
        replay(self.loans.iter().map(|loan| &loan.terms), &self.events, stops, tell)
    }

    /// Each loan at the end of a day.
    pub fn on(&self, day: Date) -> impl Iterator<Item = (&'a StoredLoan, Position<'a>)> {
        self.loans.iter().copied().zip(self.replay(&[day], |_| {}))
    }
}
