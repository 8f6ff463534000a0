//! Joins the close of a period with the loans, the reconciliations and the breaks that can block it.

use serde_json::{Value as Json, json};

use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::ledger::{ClosePeriod, Period};
use crate::{Result, breaks, loans, reconcile};

impl Command for ClosePeriod {
    const OPERATION: &'static str = "period.close";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Period;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Period> {
        self.close(commit, by, |commit| {
            loans::check_accrued(&mut commit.sql, self.ends_on)?;
            reconcile::check_all_is_seen(commit, self.ends_on)?;
            breaks::check_none_blocks(&mut commit.sql, self.ends_on)
        })
    }

    fn effect(period: &Period) -> Json {
        json!({"ends_on": period.ends_on, "digest": period.digest})
    }
}
