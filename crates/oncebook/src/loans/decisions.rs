//! What is later said of a receipt: it has come back, or it is somebody else's.

use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::calendar::check_date;
use oncebook_core::decimal::Amount;
use oncebook_core::loan::within_bounds;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::rules::Control;
use oncebook_core::text::{MAX_NAME_BYTES, MAX_PROSE_BYTES, Text, check_line, check_prose, quoted};
use oncebook_core::wire::{OrEmpty, Strict};
use oncebook_store::{Rows, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::batch::{Batch, check_not_far_ahead};
use super::directory::Directory;
use super::receipts::{LoanReceipt, ReceiptState, Return, StoredReceipt};
use super::recording::early_return_alarm;
use super::rows::{check_person, outside_account};
use super::tables::EARLY_RETURN;
use crate::Result;
use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::rules::Rules;

/// Take a receipt back, so that its loans are as if it had never come. A repeat does nothing, and a
/// return that comes first waits for its receipt.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReturnReceipt {
    pub key: Text,
    /// The day on which the cash left. By default, the business date.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub returned_on: Option<Date>,
    /// It is charged to the loan on that day.
    pub fee: Option<Amount>,
    #[serde(default)]
    pub reason: String,
}

/// Give a receipt to a loan or a borrower as of its effective date, or book it to another account.
/// Unless it goes from suspense to a loan, a person needs approval as for a reversal.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AssignReceipt {
    pub key: Text,
    #[serde(default, with = "OrEmpty::<Text>")]
    pub loan: Text,
    #[serde(default, with = "OrEmpty::<Text>")]
    pub borrower: Text,
    /// For money that is no loan's.
    pub account: Option<AccountName>,
    #[serde(default)]
    pub reason: String,
}

pub(super) fn wrong_state(receipt: &StoredReceipt, what: &str) -> crate::Error {
    Code::WrongState
        .because(format!(
            "the receipt {} is {}, {what}",
            quoted(&receipt.key),
            receipt.standing.state()
        ))
        .into()
}

/// The receipt under which just this money counts.
fn its_money(commit: &mut Commit<'_>, receipt: StoredReceipt) -> Result<StoredReceipt> {
    let counted = receipt.clone().counted(&mut commit.sql)?;
    match counted.amount_minor == receipt.amount_minor {
        true => Ok(counted),
        false => Err(wrong_state(
            &receipt,
            &format!(
                "but only in part with {}; name that one, and after a return decide that the other parts are new",
                quoted(&counted.key)
            ),
        )),
    }
}

impl Command for ReturnReceipt {
    const OPERATION: &'static str = "receipt.return";
    const NEEDS: Permission = Role::Poster.on_the_whole_book();
    type Reply = LoanReceipt;

    fn check_form(&self) -> Result<(), Refusal> {
        check_line("the key", &self.key)?;
        self.returned_on.map(check_date).transpose()?;
        check_prose("the reason", &self.reason, MAX_PROSE_BYTES)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LoanReceipt> {
        check_person(commit, by)?;
        let on = self
            .returned_on
            .unwrap_or(Rules::of(commit)?.business_date(commit.settings, commit.now));
        check_not_far_ahead(on, commit.today)?;
        let receipt = StoredReceipt::under(&mut commit.sql, &self.key)?
            .map(|receipt| its_money(commit, receipt))
            .transpose()?;
        match receipt.filter(|receipt| receipt.standing.is_counted()) {
            None => self.wait(commit, by, on)?,
            Some(receipt) => {
                let fee_minor =
                    self.fee.map_or(Ok(0), |fee| within_bounds(receipt.currency, fee))?;
                let returned = match receipt.standing.returned {
                    None => Some(Return { on, fee_minor, line: None }),
                    Some(first) if [0, first.fee_minor].contains(&fee_minor) => None,
                    Some(first @ Return { fee_minor: 0, .. }) => {
                        Some(Return { fee_minor, ..first })
                    }
                    Some(_) => return Err(wrong_state(&receipt, "with another fee")),
                };
                let mut batch = Batch::default();
                returned
                    .into_iter()
                    .for_each(|returned| batch.take_back(receipt.clone(), returned, &self.reason));
                batch.write(commit, Some(by))?;
            }
        }
        LoanReceipt::under(&mut commit.sql, commit.settings, &self.key)
    }

    fn effect(receipt: &LoanReceipt) -> Json {
        json!([receipt.state, receipt.amount, receipt.loan])
    }
}

impl Batch {
    pub fn take_back(&mut self, receipt: StoredReceipt, returned: Return, reason: &str) {
        let change = self.change(receipt);
        (change.receipt.standing.returned, change.word, change.note) =
            (Some(returned), Some("returned"), reason.into());
    }
}

impl ReturnReceipt {
    fn wait(&self, commit: &mut Commit<'_>, by: Authority<'_>, on: Date) -> Result<()> {
        let key = self.key.as_str();
        if commit
            .sql
            .number("SELECT position FROM early_return WHERE key = ?1", &values![key])?
            .is_some()
        {
            return Ok(());
        }
        let event = json!({"key": key, "state": ReceiptState::Awaited, "returned_on": on, "note": self.reason});
        let (position, fee) = (
            commit.record(by.actor, "receipt.awaited", &event)?,
            self.fee.map(|fee| fee.to_string()),
        );
        commit.append(&Rows::one(&EARLY_RETURN, values![position, key, on, fee.as_deref()]))?;
        let description = format!("the return of {} waits for its receipt", quoted(key));
        early_return_alarm(key).raise(commit, "early_return", &description, None)
    }
}

impl Command for AssignReceipt {
    const OPERATION: &'static str = "receipt.assign";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = LoanReceipt;

    fn check_form(&self) -> Result<(), Refusal> {
        if [!self.loan.is_empty(), !self.borrower.is_empty(), self.account.is_some()]
            .iter()
            .filter(|is_given| **is_given)
            .count()
            != 1
        {
            return Err(Code::Invalid.because("give a loan, a borrower or an account"));
        }
        check_line("the key", &self.key)?;
        [&self.loan, &self.borrower]
            .iter()
            .try_for_each(|name| check_prose("the name", name, MAX_NAME_BYTES))?;
        check_prose("the reason", &self.reason, MAX_PROSE_BYTES)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LoanReceipt> {
        check_person(commit, by)?;
        let receipt = StoredReceipt::find(&mut commit.sql, &self.key)
            .and_then(|receipt| its_money(commit, receipt))?;
        if matches!(receipt.standing.state(), ReceiptState::Returned | ReceiptState::Doubted) {
            return Err(wrong_state(&receipt, "so there is no money to assign"));
        }
        let payer = match &self.account {
            Some(account) if outside_account(commit, by, account)?.id == receipt.account_id => {
                return Err(Code::Invalid
                    .because("the money has come in there; to take it out again, return it")
                    .into());
            }
            Some(_) => None,
            None => {
                let directory = Directory::read(&mut commit.sql, [&self.loan], [&self.borrower])?;
                let payer = directory.payer(
                    (&self.loan, &self.borrower),
                    receipt.currency,
                    receipt.standing.effective_on,
                );
                Some(payer.map_err(|cause| {
                    Code::WrongState.because(format!("the receipt cannot go there: {cause}"))
                })?)
            }
        };
        if (payer, &self.account) != (receipt.standing.payer, &receipt.standing.booked_to) {
            if payer.is_none() || receipt.standing.state() != ReceiptState::Suspense {
                Rules::of(commit)?.check_person(
                    by,
                    Control::Reversals,
                    "taking a receipt from a loan or to an account",
                )?;
            }
            let mut batch = Batch::default();
            let change = batch.change(receipt);
            (change.receipt.standing.payer, change.receipt.standing.booked_to) =
                (payer, self.account.clone());
            (change.word, change.note) = (Some("assigned"), self.reason.as_str().into());
            batch.write(commit, Some(by))?;
        }
        LoanReceipt::under(&mut commit.sql, commit.settings, &self.key)
    }

    fn effect(receipt: &LoanReceipt) -> Json {
        json!(receipt)
    }
}
