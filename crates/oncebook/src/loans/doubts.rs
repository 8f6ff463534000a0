//! A person says whether a receipt is new money, or money that the book has under another key.

use std::collections::BTreeMap;

use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, check_line};
use oncebook_store::Transaction;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::batch::Batch;
use super::decisions::wrong_state;
use super::receipts::{Counting, LoanReceipt, StoredReceipt};
use super::recording::conclude;
use super::rows::{LoanReport, check_person};
use super::twins;
use crate::Result;
use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::imports::ended_among;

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
        let mut others = BTreeMap::new();
        for key in &self.same_as {
            let other = StoredReceipt::find(&mut commit.sql, key)?.counted(&mut commit.sql)?;
            others.insert(other.id, other);
        }
        let others: Vec<_> = others.into_values().collect();
        let mut batch = Batch::default();
        match (receipt.standing.counting, self.new) {
            (Counting::Counted, true) => {}
            (_, true) => batch.count_as_new(&mut commit.sql, receipt)?,
            (Counting::Doubted, false) => batch.count_as_known(&mut commit.sql, receipt, others)?,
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

impl Batch {
    fn count_as_new(&mut self, sql: &mut Transaction<'_>, receipt: StoredReceipt) -> Result<()> {
        if !ended_among(sql, receipt.line_id.into_iter())?.is_empty() {
            return Err(wrong_state(
                &receipt,
                "and its line has been withdrawn or changed; explain its break",
            ));
        }
        let change = self.change(receipt.clone());
        (change.receipt.standing.counting, change.receipt.standing.twin_id) =
            (Counting::Counted, None);
        change.word = Some("confirmed");
        if receipt.standing.payer.is_none() {
            change.note = receipt.misfit("none has been found");
        }
        match receipt.standing.counting {
            Counting::Twin => self.undo_match(sql, &receipt),
            _ => twins::pair_doubted(sql, self, receipt.id),
        }
    }

    /// Frees all that it was matched with, and takes back the loan and the date that it gave.
    fn undo_match(&mut self, sql: &mut Transaction<'_>, twin: &StoredReceipt) -> Result<()> {
        let counted = twin.clone().counted(sql)?;
        if counted.amount_minor > twin.amount_minor {
            self.change(counted).receipt.standing.twin_id = None;
            return Ok(());
        }
        if counted.amount_minor == twin.amount_minor && counted.standing.returned.is_some() {
            return Err(wrong_state(
                &counted,
                "under both keys; record the other money under a new one",
            ));
        }
        let place_of =
            |receipt: &StoredReceipt| (receipt.standing.payer, receipt.standing.effective_on);
        for other in StoredReceipt::joined_to(sql, [twin.id])? {
            let before =
                match place_of(&other) == place_of(twin) && other.standing.booked_to.is_none() {
                    true => other.place_before_match(sql)?,
                    false => place_of(&other),
                };
            let change = self.change(other);
            let standing = &mut change.receipt.standing;
            ((standing.payer, standing.effective_on), standing.twin_id) = (before, None);
            change.note = change.receipt.misfit("its match has been undone");
        }
        Ok(())
    }

    fn count_as_known(
        &mut self,
        sql: &mut Transaction<'_>,
        receipt: StoredReceipt,
        mut others: Vec<StoredReceipt>,
    ) -> Result<()> {
        if let Some(other) = others
            .iter()
            .find(|other| !other.standing.is_counted() || other.account_id != receipt.account_id)
        {
            return Err(wrong_state(other, "and is no money that this account has"));
        }
        let total =
            |receipts: &[StoredReceipt]| receipts.iter().map(|one| one.amount_minor).sum::<i64>();
        let (id, amount, mut open) = (receipt.id, receipt.amount_minor, total(&others));
        let (is_one, first_id) = (others.len() == 1, others[0].id);
        if is_one && open == amount {
            self.change(receipt);
            twins::join(self, id, others.remove(0));
            return Ok(());
        }
        if is_one {
            let mut parts = StoredReceipt::joined_to(sql, [first_id])?;
            // A withdrawn line may have come again.
            let ended = ended_among(sql, parts.iter().filter_map(|part| part.line_id))?;
            parts.retain(|part| part.line_id.is_none_or(|line| !ended.contains(&line)));
            open -= total(&parts);
        }
        if open < amount || open > amount && !is_one {
            return Err(Code::WrongState
                .because("the amounts do not add up, with the parts that are matched already")
                .into());
        }
        let change = self.change(receipt);
        (change.receipt.standing.counting, change.receipt.standing.twin_id, change.word) =
            (Counting::Twin, Some(first_id), Some("matched"));
        // One that has more stays open for its other parts.
        for other in others.into_iter().filter(|_| open == amount) {
            self.change(other).receipt.standing.twin_id = Some(id);
        }
        Ok(())
    }
}
