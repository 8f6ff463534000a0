//! Which bank account a statement is about, and which source that account belongs to.

use std::collections::BTreeSet;

use oncebook_core::money::Currency;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::statement::{Statement, same_bank_account, tidy_bank_account};
use oncebook_core::text::{Text, quoted};
use oncebook_formats::statements::BankFile;
use oncebook_store::{Transaction, values};

use super::stored::{IN_FORCE, StoredStatement};
use crate::Result;

/// A source's bank accounts: each currency, the name that the source knows, and a name that a file
/// has used. A table names no account, which is the empty name.
#[derive(Debug)]
pub(crate) struct BankAccounts(BTreeSet<(Currency, Text, Text)>);

impl BankAccounts {
    pub fn of(stored: &[StoredStatement]) -> Self {
        Self(
            stored
                .iter()
                .filter(|old| !old.is_advice)
                .map(|old| (old.currency, old.bank_account.clone(), old.stated_account.clone()))
                .collect(),
        )
    }

    /// The names that the source knows in a currency.
    pub fn known(&self, currency: Currency) -> BTreeSet<&Text> {
        self.0.iter().filter(|(other, ..)| *other == currency).map(|(_, known, _)| known).collect()
    }

    /// The name that the source knows for an account that a file or a person calls `stated`.
    pub fn find(&self, currency: Currency, stated: &str) -> Option<&Text> {
        let is_same = |used: &Text| !used.is_empty() && same_bank_account(used, stated);
        self.0
            .iter()
            .find(|(other, _, used)| *other == currency && is_same(used))
            .map(|(_, known, _)| known)
    }

    /// The names to show a person, for a currency.
    pub fn listed(&self, currency: Currency) -> String {
        let used = self.0.iter().filter(|(other, _, used)| *other == currency && !used.is_empty());
        used.map(|(.., used)| used.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Also learns the name.
    pub(super) fn resolve(
        &mut self,
        source: &str,
        statement: &Statement,
        file: &BankFile,
    ) -> Result<Text, Refusal> {
        let Statement { currency, bank_account: stated, .. } = statement;
        let known = self.known(*currency);
        let name = if stated.is_empty() {
            if known.len() > 1 {
                let (source, listed) = (quoted(source), self.listed(*currency));
                let detail = format!(
                    "the file names no bank account, and the source {source} has several ({listed}); use a source for each account"
                );
                return Err(Code::AmbiguousBankAccount.because(detail));
            }
            known.first().copied().cloned().unwrap_or_default()
        } else if let Some(name) = self.find(*currency, stated) {
            name.clone()
        } else if !known.is_empty() && self.listed(*currency).is_empty() {
            // So far only tables came, and this is the account that they were about.
            if file.statements.iter().any(|other| {
                !other.is_advice
                    && other.currency == *currency
                    && !same_bank_account(&other.bank_account, stated)
            }) {
                let detail = format!(
                    "the file has several bank accounts, and the source {} has lines that name none; use another source",
                    quoted(source)
                );
                return Err(Code::AmbiguousBankAccount.because(detail));
            }
            Text::default()
        } else {
            stated.clone()
        };
        self.0.insert((*currency, name.clone(), stated.clone()));
        Ok(name)
    }
}

/// Under two sources, an account's lines would count twice.
pub(super) fn check_are_ours<'a>(
    sql: &mut Transaction<'_>,
    source: &str,
    statements: impl Iterator<Item = &'a Statement>,
) -> Result<()> {
    let named =
        statements.filter(|statement| !statement.is_advice && !statement.bank_account.is_empty());
    let accounts: BTreeSet<_> = named
        .map(|statement| (statement.bank_account.as_str(), statement.currency.code()))
        .collect();
    if accounts.is_empty() {
        return Ok(());
    }
    let others = format!(
        "SELECT DISTINCT s.source, s.stated_account, s.currency {IN_FORCE} AND s.source <> ?1 AND s.stated_account <> '' AND s.is_advice = 0"
    );
    let others = sql.all(&others, &values![source], |row| {
        Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned(), row.text(2)?.to_owned()))
    })?;
    // A word, such as "Checking", names an account only within its source.
    for (account, currency) in accounts
        .into_iter()
        .filter(|(account, _)| account.contains(|letter: char| letter.is_ascii_digit()))
    {
        if let Some((owner, ..)) =
            others.iter().find(|other| other.2 == currency && same_bank_account(&other.1, account))
        {
            let detail = format!(
                "the bank account {account} belongs to the source {}; import the file there",
                quoted(owner)
            );
            return Err(Code::BankAccountTaken.because(detail).into());
        }
    }
    Ok(())
}

pub(crate) fn choose_bank_account(
    source: &str,
    stated: Option<&str>,
    currency: Currency,
    accounts: &BankAccounts,
    earlier: &[&str],
) -> Result<Text> {
    let (source, listed) = (quoted(source), accounts.listed(currency));
    let known: Vec<&Text> = accounts.known(currency).into_iter().collect();
    let refusal = match (stated, &known[..], earlier) {
        (Some(stated), ..) if earlier.contains(&stated) => return Ok(stated.into()),
        // All its statements have been withdrawn.
        (None, [], [only]) => return Ok((*only).into()),
        (_, [], _) => Code::NotFound.because(format!("the source {source} has no statement in {currency}; check its name, or import one first")),
        (Some(stated), ..) => match accounts.find(currency, &tidy_bank_account(stated, currency)) {
            Some(name) => return Ok(name.clone()),
            None => Code::NotFound.because(format!("the source {source} has no bank account {}; its statements name: {listed}", quoted(stated))),
        },
        (None, [only], _) => return Ok((*only).clone()),
        (None, _, [only]) => return Ok((*only).into()),
        _ => Code::AmbiguousBankAccount.because(format!("the source {source} has several bank accounts ({listed}); choose one with --bank-account")),
    };
    Err(refusal.into())
}
