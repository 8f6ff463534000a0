//! Receipts arrive, by whatever route.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::decimal::Amount;
use oncebook_core::loan::{NewReceipt, within_bounds};
use oncebook_core::posting::AccountState;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_store::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::batch::{BREAK_KIND, Batch, Change, check_not_far_ahead};
use super::directory::Directory;
use super::receipts::{Counting, ReceiptState, Return, Standing, StoredReceipt};
use super::rows::{LoanReport, MAX_ITEMS, all_but_the_refused, check_list, outside_account};
use super::tables::RECEIPT;
use super::twins;
use crate::Result;
use crate::book::{Actor, Authority, Command, Commit, Permission, Role};
use crate::breaks::Alarm;

/// Apply receipts to their loans, each once for its key, as of its effective date.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordReceipts {
    /// Where the money has come in.
    pub account: AccountName,
    #[schemars(length(max = MAX_ITEMS))]
    pub receipts: Vec<NewReceipt>,
}

impl Command for RecordReceipts {
    const OPERATION: &'static str = "receipts.record";
    const NEEDS: Permission = Role::Poster.on_the_whole_book();
    type Reply = LoanReport;

    fn repeats(report: &LoanReport) -> u64 {
        report.repeats + report.matched
    }

    fn check_form(&self) -> Result<(), Refusal> {
        check_list(&self.receipts, NewReceipt::check_form)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LoanReport> {
        let account = outside_account(commit, by, &self.account)?;
        let items: Vec<_> = (1..).zip(&self.receipts).collect();
        all_but_the_refused(commit, &items, |new| &new.key, &|commit, items| {
            record(commit, by, &account, items)
        })
    }

    fn effect(report: &LoanReport) -> Json {
        json!(report)
    }
}

fn record(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    account: &AccountState,
    items: &[(u64, &NewReceipt)],
) -> Result<LoanReport> {
    let (mut report, mut batch) = (LoanReport::default(), Batch::default());
    take_in(
        commit,
        account,
        items.iter().map(|(line, new)| (*line, *new, None)),
        &mut batch,
        &mut report,
    )?;
    twins::pair(&mut commit.sql, &mut batch, Vec::new())?;
    conclude(commit, by, batch, report)
}

/// Adds those that are new to the batch. Each comes with its line in the list, and its statement line if it is one.
pub(super) fn take_in<'a>(
    commit: &mut Commit<'_>,
    account: &AccountState,
    items: impl Iterator<Item = (u64, &'a NewReceipt, Option<i64>)> + Clone,
    batch: &mut Batch,
    report: &mut LoanReport,
) -> Result<()> {
    let news = items.clone().map(|(_, new, _)| new);
    let keys: Vec<Value<'_>> = news
        .clone()
        .map(|new| new.key.as_str())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(Value::Text)
        .collect();
    let mut stored = HashMap::<Text, StoredReceipt>::default();
    StoredReceipt::each_of(&mut commit.sql, "r.key = ANY(?1)", &keys, |first| {
        _ = stored.insert(first.key.clone(), first)
    })?;
    let unknown = news.filter(|new| !stored.contains_key(&new.key));
    let directory = Directory::read(
        &mut commit.sql,
        unknown.clone().map(|new| &new.loan),
        unknown.map(|new| &new.borrower),
    )?;
    let (first_id, mut ids) = (commit.next_id(&RECEIPT)?, HashMap::<&str, i64>::default());
    for (line, new, line_id) in items {
        let first = stored
            .get(&new.key)
            .or_else(|| Some(&batch.receipts[ids.get(new.key.as_str())?].receipt));
        let amount_minor =
            new.amount_minor(account.currency).and_then(|amount_minor| match first {
                Some(first) => first.check_is_like(new, account, amount_minor).map(|()| None),
                None => {
                    check_not_far_ahead(new.effective_on, commit.today).map(|()| Some(amount_minor))
                }
            });
        match amount_minor {
            Err(refusal) => report.refuse(line, &new.key, refusal),
            Ok(None) => report.repeats += 1,
            Ok(Some(amount_minor)) => {
                let id = first_id + ids.len() as i64;
                ids.insert(&new.key, id);
                let payer =
                    directory.payer((&new.loan, &new.borrower), account.currency, new.effective_on);
                let receipt = StoredReceipt {
                    id,
                    key: new.key.clone(),
                    account_id: account.id,
                    account: account.name.clone(),
                    currency: account.currency,
                    received_on: new.effective_on,
                    amount_minor,
                    loan: new.loan.clone(),
                    borrower: new.borrower.clone(),
                    reference: new.reference.clone(),
                    line_id,
                    first_payer: payer.ok(),
                    standing: Standing::plain(new.effective_on, payer.ok()),
                };
                let note = payer.err().map(|cause| receipt.misfit(cause)).unwrap_or_default();
                batch.receipts.insert(
                    id,
                    Change {
                        before: None,
                        receipt,
                        word: payer.is_err().then_some("suspended"),
                        note,
                    },
                );
            }
        }
    }
    Ok(())
}

/// Applies the returns that have waited for the new receipts, and writes the batch.
pub(super) fn conclude(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    mut batch: Batch,
    mut report: LoanReport,
) -> Result<LoanReport> {
    report.returned += apply_early_returns(commit, by.actor, &mut batch)?;
    for Change { receipt, .. } in batch.receipts.values().filter(|change| {
        change.before.as_ref().is_none_or(|before| before.counting == Counting::Doubted)
    }) {
        let (state, is_counted) = (receipt.standing.state(), receipt.standing.is_counted());
        report.posted += u64::from(is_counted);
        report.suspense += u64::from(state == ReceiptState::Suspense);
        report.matched += u64::from(state == ReceiptState::Matched);
        report.doubted += u64::from(state == ReceiptState::Doubted);
        batch.claims.extend(receipt.line_id.zip(batch.owner_of(receipt)));
    }
    report.adjustments += batch.write(commit, Some(by))?;
    Ok(report)
}

pub(super) fn early_return_alarm(key: &str) -> Alarm<'_> {
    Alarm { kind: BREAK_KIND, origin: "early_return", subject: key }
}

fn apply_early_returns(commit: &mut Commit<'_>, actor: &Actor, batch: &mut Batch) -> Result<u64> {
    if commit.sql.number("SELECT max(position) FROM early_return", &[])?.is_none() {
        return Ok(0);
    }
    let owners: HashMap<&str, i64> = batch
        .receipts
        .values()
        .filter_map(|change| Some((change.receipt.key.as_str(), batch.owner_of(&change.receipt)?)))
        .collect();
    let (mut returns, keys) = (
        Vec::<(Text, i64, Date, Option<Amount>)>::new(),
        owners.keys().map(|key| Value::Text(key)),
    );
    commit.sql.for_each_of(
        "SELECT key, returned_on, fee FROM early_return WHERE key = ANY(?1)",
        &[],
        &keys.collect::<Vec<_>>(),
        |row| {
            returns.push((
                row.text(0)?.into(),
                owners[row.text(0)?],
                row.get(1)?,
                row.text(2)?.parse().ok(),
            ));
            Ok(())
        },
    )?;
    returns.sort_unstable_by_key(|(_, id, ..)| *id);
    let mut count = 0;
    for (key, id, on, fee) in returns {
        early_return_alarm(&key).clear(commit, actor, "cause_gone")?;
        let Some(change) =
            batch.receipts.get_mut(&id).filter(|change| change.receipt.standing.returned.is_none())
        else {
            continue;
        };
        // Nobody could be told then that the fee does not fit the currency, and the return must not fail now.
        let fee_minor =
            fee.and_then(|fee| within_bounds(change.receipt.currency, fee).ok()).unwrap_or(0);
        (change.receipt.standing.returned, change.word, count) =
            (Some(Return { on, fee_minor, line: None }), Some("returned"), count + 1);
    }
    Ok(count)
}

impl Batch {
    /// The receipt under which just this money counts: no more and no less.
    fn owner_of(&self, receipt: &StoredReceipt) -> Option<i64> {
        let is_equal = |id: &i64| {
            self.receipts
                .get(id)
                .is_some_and(|twin| twin.receipt.amount_minor == receipt.amount_minor)
        };
        match receipt.standing.counting {
            Counting::Counted => Some(receipt.id),
            Counting::Twin => receipt.standing.twin_id.filter(is_equal),
            Counting::Doubted => None,
        }
    }
}

impl StoredReceipt {
    /// For its break.
    pub fn misfit(&self, cause: &str) -> Text {
        match [&self.loan, &self.borrower].into_iter().find(|name| !name.is_empty()) {
            Some(name) => format!("for {} fits no loan: {cause}", quoted(name)),
            None => format!("fits no loan: {cause}"),
        }
        .into()
    }

    fn check_is_like(
        &self,
        new: &NewReceipt,
        account: &AccountState,
        amount_minor: i64,
    ) -> Result<(), Refusal> {
        let fields = [
            ("amount", self.amount_minor == amount_minor),
            ("effective date", self.received_on == new.effective_on),
            ("loan", self.loan == new.loan),
            (
                "borrower",
                self.borrower == new.borrower
                    || !new.loan.is_empty()
                        && [&self.borrower, &new.borrower].contains(&&Text::default()),
            ),
            ("account", self.account_id == account.id),
            (
                "reference",
                self.reference == new.reference
                    || self.reference.is_empty()
                    || new.reference.is_empty(),
            ),
        ];
        fields.iter().find(|(_, is_same)| !is_same).map_or(Ok(()), |(field, _)| {
            Err(Code::KeyReused.because(format!(
                "the receipt {} first came with another {field}; use a new key for new money",
                quoted(&self.key)
            )))
        })
    }
}
