//! Undoing an entry: by a linked opposite entry, at most once. Nothing is edited or deleted.

use jiff::civil::Date;
use oncebook_core::entry::{NewEntry, NewPosting};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::rules::Control;
use oncebook_core::text::check_reason;
use oncebook_core::wire::Strict;
use oncebook_store::Transaction;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::batch::post_one;
use super::entries::{self, Details, Entry, position_under};
use super::opening::{Openings, is_opening};
use super::posting::{Sender, Submission};
use crate::Result;
use crate::book::keys::Scope;
use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::rules::Rules;

/// Post the opposite of an entry. By default a person needs a second person's approval for this.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReverseEntry {
    pub id: String,
    #[schemars(length(min = 1))]
    pub reason: String,
    /// By default the book's business date, or the entry's own date if that is later. Opening
    /// balances are reversed on their own date.
    #[serde(default, with = "Strict::<Option<Date>>", skip_serializing_if = "Option::is_none")]
    pub effective_on: Option<Date>,
}

/// A reversal's key is the position of its original, so the database itself allows only one.
fn scope() -> Scope {
    Scope::of_source("", "reversal")
}

pub(super) fn reversal_of(sql: &mut Transaction<'_>, position: i64) -> Result<Option<i64>> {
    position_under(sql, &scope(), &position.to_string())
}

pub(crate) fn is_reversed(sql: &mut Transaction<'_>, position: i64) -> Result<bool> {
    Ok(reversal_of(sql, position)?.is_some())
}

impl Command for ReverseEntry {
    const OPERATION: &'static str = "entry.reverse";
    const NEEDS: Permission = Role::Operator.on_its_accounts();
    type Reply = Entry;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Entry> {
        let original = entries::find(&mut commit.sql, commit.settings, by.actor, &self.id)?;
        if let Some(position) = reversal_of(&mut commit.sql, original.position)? {
            return Err(Code::AlreadyReversed
                .because(format!("the entry was reversed by {}", commit.settings.id_of(position)))
                .into());
        }
        super::bound::check_unpledged(commit, &original.id)?;
        if let Some(owner) = &original.details.bound_to {
            return Err(Code::WrongState
                .because(format!("the entry follows a {owner}, and is undone only through that"))
                .into());
        }
        if original.details.reverses.is_some() {
            return Err(Code::WrongState
                .because("a reversal cannot be reversed; post the entry anew")
                .into());
        }
        let today = Rules::of(commit)?.business_date(commit.settings, commit.now);
        let is_opening = is_opening(commit, &original)?;
        let by_default =
            if is_opening { original.effective_on } else { today.max(original.effective_on) };
        let effective_on = self.effective_on.unwrap_or(by_default);
        if is_opening && effective_on != by_default {
            return Err(Code::WrongState
                .because(format!("opening balances are reversed on their own date, {by_default}"))
                .into());
        }
        if effective_on < original.effective_on {
            return Err(Code::WrongState
                .because(format!(
                    "the entry is effective on {}, and cannot be reversed before that",
                    original.effective_on
                ))
                .into());
        }

        let opposite = NewEntry {
            key: original.position.to_string().into(),
            effective_on: Some(effective_on),
            reference: original.reference,
            description: self.reason.as_str().into(),
            metadata: original.metadata,
            postings: original
                .postings
                .iter()
                .map(|posting| NewPosting::new(posting.account.clone(), -posting.amount()))
                .collect(),
            ..NewEntry::default()
        };
        let details = Details {
            reverses: Some(original.id),
            exchange: original.details.exchange,
            ..Details::default()
        };
        let sender = Sender {
            control: Control::Reversals,
            may_precede_opening: true,
            ..Sender::new(by, scope())
        };
        let reversal = post_one(
            commit,
            &sender,
            &Submission { details: Some(details.into()), ..Submission::new(opposite) },
        )?;
        if is_opening {
            Openings::forget(commit);
        }
        Ok(reversal)
    }

    fn effect(entry: &Entry) -> Json {
        entry.effect()
    }
}
