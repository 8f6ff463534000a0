//! Works out, on a snapshot, what a file would add to its source.

use std::collections::BTreeSet;

use foldhash::HashMap;
use oncebook_core::money::Currency;
use oncebook_core::overlap::{Cover, Known};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::statement::{Statement, same_bank_account};
use oncebook_core::text::{Text, quoted};
use oncebook_formats::statements::BankFile;
use oncebook_store::Transaction;

use super::stored::{StoredStatement, statements_of};
use crate::Result;

#[derive(Debug)]
pub(super) struct Addition<'a> {
    /// The name under which the source knows the statement's account.
    pub bank_account: Text,
    pub statement: &'a Statement,
    pub cover: Cover,
    /// The indexes of the lines that the source lacks.
    pub new: Vec<usize>,
}

/// The inner error says how the file contradicts what the source has.
pub(super) fn plan<'a>(
    sql: &mut Transaction<'_>,
    source: &str,
    file: &'a BankFile,
) -> Result<Result<Vec<Addition<'a>>, String>> {
    let stored = statements_of(sql, source)?;
    let mut names = BankAccounts::of(&stored);
    let format = file.format.to_string();
    let mut additions = Vec::new();
    for statement in &file.statements {
        let Some(cover) = Cover::of(statement, &format) else { continue };
        let bank_account = names.resolve(source, statement, file)?;
        additions.push(Addition { bank_account, statement, cover, new: Vec::new() });
    }

    let covers = additions.iter().map(|addition| &addition.cover);
    let days = covers
        .clone()
        .map(|cover| cover.first_on)
        .min()
        .zip(covers.map(|cover| cover.last_on).max());
    let mut stored_lines = Vec::with_capacity(stored.len());
    for old in &stored {
        let shares_a_day = days
            .is_some_and(|(first, last)| old.cover.first_on <= last && old.cover.last_on >= first);
        stored_lines.push(if shares_a_day { old.lines(sql)? } else { Vec::new() });
    }
    let mut known: HashMap<(Text, Currency), Known<'_>> = HashMap::default();
    for (old, lines) in stored.into_iter().zip(&stored_lines) {
        known.entry((old.bank_account, old.currency)).or_default().remember(old.cover, lines);
    }
    for Addition { bank_account, statement, cover, new } in &mut additions {
        match known
            .entry((bank_account.clone(), statement.currency))
            .or_default()
            .add(cover.clone(), &statement.lines)
        {
            Ok(lines) => new
                .extend(lines.into_iter().filter_map(|line| statement.lines.element_offset(line))),
            Err(contradiction) => return Ok(Err(contradiction)),
        }
    }
    Ok(Ok(additions))
}

/// A source's bank accounts: each currency, the name that the source knows, and a name that a file
/// has used. A table names no account, which is the empty name.
#[derive(Debug)]
pub(crate) struct BankAccounts(BTreeSet<(Currency, Text, Text)>);

impl BankAccounts {
    pub fn of(stored: &[StoredStatement]) -> Self {
        Self(
            stored
                .iter()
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

    fn resolve(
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
                other.currency == *currency && !same_bank_account(&other.bank_account, stated)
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
