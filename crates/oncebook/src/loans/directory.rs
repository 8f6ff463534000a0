//! Finds whose a receipt is.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;
use oncebook_core::money::Currency;
use oncebook_core::reference::letters_and_digits;
use oncebook_core::text::Text;
use oncebook_store::{Transaction, Value};

use super::receipts::Payer;
use crate::Result;
use crate::book::currency_at;

#[derive(Clone, Debug)]
pub(super) struct Listed {
    pub id: i64,
    pub name: Text,
    pub borrower: Text,
    pub debtor_id: i64,
    pub currency: Currency,
    pub takes_receipts_from: Date,
}

/// Some loans, under the letters and digits of their own names and of their borrowers'.
#[derive(Debug, Default)]
pub(super) struct Directory {
    by_name: HashMap<Text, Vec<Listed>>,
    by_borrower: HashMap<Text, Vec<Listed>>,
}

impl Directory {
    pub fn read<'a>(
        sql: &mut Transaction<'_>,
        names: impl IntoIterator<Item = &'a Text>,
        borrowers: impl IntoIterator<Item = &'a Text>,
    ) -> Result<Self> {
        let mut read = |column: &str, names: HashSet<&Text>| {
            let keys: BTreeSet<Text> = names
                .into_iter()
                .filter(|name| !name.is_empty())
                .map(|name| letters_and_digits(name))
                .collect();
            let keys: Vec<Value<'_>> = keys.iter().map(|key| key.as_str().into()).collect();
            let mut found = HashMap::<Text, Vec<Listed>>::default();
            let query = format!(
                "SELECT {column}, id, name, borrower, debtor_id, currency, decimals, takes_receipts_from FROM loan WHERE {column} = ANY(?1)"
            );
            sql.for_each_of(&query, &[], &keys, |row| {
                found.entry(row.text(0)?.into()).or_default().push(Listed {
                    id: row.get(1)?,
                    name: row.text(2)?.into(),
                    borrower: row.text(3)?.into(),
                    debtor_id: row.get(4)?,
                    currency: currency_at(row, 5)?,
                    takes_receipts_from: row.get(7)?,
                });
                Ok(())
            })
            .map(|()| found)
        };
        Ok(Self {
            by_name: read("name_key", names.into_iter().collect())?,
            by_borrower: read("borrower_key", borrowers.into_iter().collect())?,
        })
    }

    pub fn add(&mut self, loan: Listed) {
        if !loan.borrower.is_empty() {
            self.by_borrower
                .entry(letters_and_digits(&loan.borrower))
                .or_default()
                .push(loan.clone());
        }
        self.by_name.entry(letters_and_digits(&loan.name)).or_default().push(loan);
    }

    pub fn named_like(&self, name: &str) -> &[Listed] {
        self.by_name.get(&letters_and_digits(name)).map_or(&[], Vec::as_slice)
    }

    pub fn of_borrowers_like(&self, name: &str) -> &[Listed] {
        self.by_borrower.get(&letters_and_digits(name)).map_or(&[], Vec::as_slice)
    }

    pub fn debtor_of(&self, borrower: &str, currency: Currency) -> Option<i64> {
        let mut loans = self.of_borrowers_like(borrower).iter();
        loans
            .find(|loan| loan.borrower == borrower && loan.currency == currency)
            .map(|loan| loan.debtor_id)
    }

    /// By exact names. Otherwise it says why the money fits no loan.
    pub fn payer(
        &self,
        (loan, borrower): (&str, &str),
        currency: Currency,
        day: Date,
    ) -> Result<Payer, &'static str> {
        let is_for_a_loan = !loan.is_empty();
        let (alike, unknown) = match (is_for_a_loan, borrower.is_empty()) {
            (true, _) => (self.named_like(loan), "there is no such loan"),
            (false, false) => (self.of_borrowers_like(borrower), "there is no such borrower"),
            (false, true) => return Err("it names none"),
        };
        let named = || {
            alike.iter().filter(|listed| {
                if is_for_a_loan { listed.name == loan } else { listed.borrower == borrower }
            })
        };
        let in_currency = || named().filter(|listed| listed.currency == currency);
        match in_currency().find(|listed| listed.takes_receipts_from <= day) {
            Some(listed)
                if ![&*listed.borrower, ""].contains(&borrower) && !listed.borrower.is_empty() =>
            {
                Err("the loan is another borrower's")
            }
            Some(listed) => Ok(Payer {
                debtor_id: listed.debtor_id,
                loan_id: is_for_a_loan.then_some(listed.id),
            }),
            None if in_currency().next().is_some() => {
                Err("it is from before the loan was opened or brought in")
            }
            None if named().next().is_some() => Err("the loan is in another currency"),
            None => Err(unknown),
        }
    }
}
