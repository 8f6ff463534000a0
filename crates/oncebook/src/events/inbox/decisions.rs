//! Brings messages that cannot go on to a person, and carries out what the person decides.

use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::check_reason;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::applying::{decide, release};
use super::records::{Fate, Stored};
use super::{MessageState, Receipt};
use crate::Result;
use crate::book::jobs::Job;
use crate::book::{Authority, Command, Commit, Permission, Role};

/// Apply a parked message now, or a waiting one without the versions that are missing before it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryMessage {
    pub id: String,
    #[schemars(length(min = 1))]
    pub reason: String,
}

/// Give a message up for good. The versions after it go on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscardMessage {
    pub id: String,
    #[schemars(length(min = 1))]
    pub reason: String,
}

/// One gap is one break, however many messages wait behind it.
pub(crate) static REPORT_GAPS: Job = Job {
    name: "report_gaps",
    is_due: |sql, _, now| {
        Ok(sql
            .number("SELECT 1 FROM open_message WHERE overdue_at <= ?1 LIMIT 1", &values![now])?
            .is_some())
    },
    step: |commit, _| {
        let due =
            "SELECT message FROM open_message WHERE overdue_at <= ?1 ORDER BY overdue_at LIMIT 200";
        let due: Vec<i64> = commit.sql.all(due, &values![commit.now], |row| row.get(0))?;
        for position in &due {
            commit.sql.execute(
                "UPDATE open_message SET overdue_at = NULL WHERE message = ?1",
                &values![*position],
            )?;
            if let Some(stored) = Stored::at(&mut commit.sql, *position)?
                && open_before(&mut commit.sql, &stored)?.is_none()
            {
                stored.raise_alarm(commit)?;
            }
        }
        Ok(due.len() as u64)
    },
};

/// An earlier version of its subject that waits or is parked.
fn open_before(sql: &mut Transaction<'_>, Stored { message, .. }: &Stored) -> Result<Option<i64>> {
    let earlier = "SELECT message FROM open_message WHERE source = ?1 AND subject = ?2 AND state IN ('parked', 'waiting')
        AND version < ?3 AND version > coalesce((SELECT version FROM subject_version WHERE source = ?1 AND subject = ?2), 0) LIMIT 1";
    Ok(sql.number(
        earlier,
        &values![message.source.as_str(), message.subject.as_deref(), message.version],
    )?)
}

impl Command for RetryMessage {
    const OPERATION: &'static str = "message.retry";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Receipt;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Receipt> {
        settle(commit, by, (&self.id, &self.reason), |commit, stored| {
            if let Some(earlier) = open_before(&mut commit.sql, stored)? {
                let earlier = commit.settings.id_of(earlier);
                return Err(Code::WrongState
                    .because(format!(
                        "the message {earlier} comes before it; retry or discard that first"
                    ))
                    .into());
            }
            let fate = decide(commit, stored, true)?;
            fate.problem.clone().map_or(Ok(fate), |refusal| Err(refusal.into()))
        })
    }
}

impl Command for DiscardMessage {
    const OPERATION: &'static str = "message.discard";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Receipt;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Receipt> {
        settle(commit, by, (&self.id, &self.reason), |_, _| {
            Ok(Fate::new(MessageState::Discarded, None))
        })
    }
}

fn settle(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    (id, reason): (&str, &str),
    decide: impl FnOnce(&mut Commit<'_>, &Stored) -> Result<Fate>,
) -> Result<Receipt> {
    let mut stored = Stored::find(&mut commit.sql, commit.settings, by.actor, (None, id))?;
    if !stored.fate.is_open() {
        return Err(Code::WrongState
            .because(format!("the message is {}", stored.fate.state))
            .into());
    }
    let fate = decide(commit, &stored)?;
    let position = stored.take_step(commit, by.actor, fate, Some(reason))?;
    commit.enter_in_audit_log(by, position)?;
    release(commit, std::slice::from_ref(&stored))?;
    Ok(stored.receipt(commit.settings))
}
