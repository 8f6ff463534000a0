//! Lets a restored book act on other systems again.

use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{MAX_PROSE_BYTES, check_prose, check_reason};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::book::pause::Pause;
use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::monitors::{missing_statements, undecided_debits};
use crate::rules::Rules;

/// End the pause after a restore. It needs a new statement of each bank, through the day of the restore,
/// with every debit since the backup posted, matched or explained.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    /// For a book that was stopped before its backup. It needs a reason and a second person.
    pub without_statements: bool,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resumed {
    pub was_paused: bool,
}

impl Command for Resume {
    const OPERATION: &'static str = "book.resume";
    const NEEDS: Permission = Role::Admin.on_the_whole_book();
    type Reply = Resumed;

    fn check_form(&self) -> Result<(), Refusal> {
        if self.without_statements {
            check_reason(&self.reason)
        } else {
            check_prose("the reason", &self.reason, MAX_PROSE_BYTES)
        }
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Resumed> {
        let Some(pause) = Pause::of(&mut commit.sql)?.filter(|pause| !pause.has_ended) else {
            return Ok(Resumed { was_paused: false });
        };
        let (rules, day) = (Rules::of(commit)?, commit.settings.date_at(pause.restored_at));
        let behind = missing_statements(&mut commit.sql, &rules.config, day, pause.position)?;
        if !behind.is_empty() && !self.without_statements {
            return Err(Code::WrongState
                .because(format!(
                    "import the statements of {} through {day}, as the bank gives them now",
                    behind.join(", ")
                ))
                .into());
        }
        if let Some(debit) =
            undecided_debits(&mut commit.sql, commit.settings, &rules.config)?.first()
        {
            return Err(Code::WrongState
                .because(format!(
                    "{}; post and match it, or run `verify` and explain its break",
                    debit.detail
                ))
                .into());
        }
        by.check_approved(!behind.is_empty(), "resuming without the banks' statements")?;
        commit.audit(by, "book.resumed", self)?;
        Pause { has_ended: true, ..pause }.save(commit).map(|()| Resumed { was_paused: true })
    }
}
