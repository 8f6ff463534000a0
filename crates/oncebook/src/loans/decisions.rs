//! What is later said of a receipt: it has come back, it is somebody else's, or it is another's twin.

use std::collections::BTreeSet;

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
use super::receipts::{Counting, LoanReceipt, ReceiptState, Return, StoredReceipt};
use super::recording::{conclude, early_return_alarm};
use super::rows::{LoanReport, check_person, outside_account};
use super::tables::EARLY_RETURN;
use super::twins;
use crate::Result;
use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::imports::ended_among;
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

/// Say whether a doubted receipt is money that the book has already, or new money to be posted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecideReceipt {
    pub key: Text,
    /// The key under which the book has it, or has more; or the keys whose sum it is.
    #[serde(default)]
    pub same_as: Vec<Text>,
    /// It also undoes a match.
    #[serde(default)]
    pub new: bool,
}

const MAX_PARTS: usize = 100;

fn wrong_state(receipt: &StoredReceipt, what: &str) -> crate::Error {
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
            &format!("but only in part with {}; name that one", quoted(&counted.key)),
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
    fn count_as_new(&mut self, commit: &mut Commit<'_>, receipt: StoredReceipt) -> Result<()> {
        if !ended_among(&mut commit.sql, receipt.line_id.into_iter())?.is_empty() {
            return Err(wrong_state(
                &receipt,
                "and its line has been withdrawn or changed; explain its break",
            ));
        }
        let twin =
            Some(receipt.clone().counted(&mut commit.sql)?).filter(|twin| twin.id != receipt.id);
        let note = if receipt.standing.payer.is_none() {
            receipt.misfit("none has been found")
        } else {
            Text::default()
        };
        let (id, change) = (receipt.id, self.change(receipt));
        (change.receipt.standing.counting, change.receipt.standing.twin_id) =
            (Counting::Counted, None);
        (change.word, change.note) = (Some("confirmed"), note);
        let Some(twin) = twin else { return twins::pair(&mut commit.sql, self, Vec::new()) };
        let twin = &mut self.change(twin).receipt;
        if twin.standing.twin_id.take_if(|own| *own == id).is_some()
            && twin.first_payer.is_some()
            && twin.standing.debtor_id() == twin.first_payer.map(|payer| payer.debtor_id)
        {
            (twin.standing.payer, twin.standing.effective_on) =
                (twin.first_payer, twin.received_on);
        }
        Ok(())
    }

    fn count_as_known(
        &mut self,
        receipt: StoredReceipt,
        mut others: Vec<StoredReceipt>,
    ) -> Result<()> {
        if let Some(other) = others
            .iter()
            .find(|other| !other.standing.is_counted() || other.account_id != receipt.account_id)
        {
            return Err(wrong_state(other, "and is no money that this account has"));
        }
        let (id, amount, sum) = (
            receipt.id,
            receipt.amount_minor,
            others.iter().map(|other| other.amount_minor).sum::<i64>(),
        );
        if sum < amount || sum > amount && others.len() > 1 {
            return Err(Code::WrongState
                .because("their amounts do not add up to this one's")
                .into());
        }
        let change = self.change(receipt);
        if others.len() == 1 && sum == amount {
            twins::join(self, id, others.remove(0));
            return Ok(());
        }
        (change.receipt.standing.counting, change.receipt.standing.twin_id, change.word) =
            (Counting::Twin, Some(others[0].id), Some("matched"));
        // One that has more stays open for its other parts.
        others
            .into_iter()
            .filter(|_| sum == amount)
            .for_each(|part| self.change(part).receipt.standing.twin_id = Some(id));
        Ok(())
    }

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

impl Command for DecideReceipt {
    const OPERATION: &'static str = "receipt.decide";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = LoanReceipt;

    fn check_form(&self) -> Result<(), Refusal> {
        if self.new != self.same_as.is_empty() || self.same_as.len() > MAX_PARTS {
            return Err(Code::Invalid
                .because("say either that it is new, or which receipt it is the same as"));
        }
        self.same_as.iter().chain([&self.key]).try_for_each(|key| check_line("the key", key))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LoanReceipt> {
        check_person(commit, by)?;
        let receipt = StoredReceipt::find(&mut commit.sql, &self.key)?;
        let mut others = Vec::new();
        for key in self.same_as.iter().collect::<BTreeSet<_>>() {
            others.push(StoredReceipt::find(&mut commit.sql, key)?.counted(&mut commit.sql)?);
        }
        let mut batch = Batch::default();
        match (receipt.standing.counting, self.new) {
            (Counting::Counted, true) => {}
            (_, true) => batch.count_as_new(commit, receipt)?,
            (Counting::Doubted, false) => batch.count_as_known(receipt, others)?,
            (Counting::Twin, false)
                if others.iter().any(|other| receipt.standing.twin_id == Some(other.id)) => {}
            (_, false) => return Err(wrong_state(&receipt, "and not in doubt")),
        }
        conclude(commit, by, batch, LoanReport::default())?;
        LoanReceipt::under(&mut commit.sql, commit.settings, &self.key)
    }

    fn effect(receipt: &LoanReceipt) -> Json {
        json!([receipt.state, receipt.amount, receipt.loan])
    }
}
