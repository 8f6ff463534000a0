//! The stored format: every capability's tables, in order of format. Only ever add to it.

use oncebook_store::Migration;

use crate::book::{self, Schema};
use crate::imports::{self, stored};
use crate::ledger::tables as ledger;
use crate::{breaks, reconcile};

pub(super) static SCHEMA: Schema = Schema {
    migrations: &[Migration {
        scripts: &[
            book::SCHEMA_1,
            breaks::SCHEMA_1,
            ledger::SCHEMA_1,
            imports::SCHEMA_1,
            reconcile::SCHEMA_1,
        ],
        append_only: &[
            "chain",
            "event",
            "actor",
            "scope",
            "setting",
            "break_case",
            "break_step",
            "account",
            "entry",
            "posting",
            "posted_file",
            "import_file",
            "statement",
            "statement_line",
            "reconciliation",
            "reconciliation_run",
            "match_item",
        ],
    }],
    history: &[
        &book::EVENT,
        &book::ACTOR,
        &book::SCOPE,
        &book::SETTING,
        &breaks::BREAK_CASE,
        &breaks::BREAK_STEP,
        &ledger::ACCOUNT,
        &ledger::ENTRY,
        &ledger::POSTING,
        &ledger::POSTED_FILE,
        &stored::IMPORT_FILE,
        &stored::STATEMENT,
        &stored::STATEMENT_LINE,
        &reconcile::RECONCILIATION,
        &reconcile::RECONCILIATION_RUN,
        &reconcile::MATCH_ITEM,
    ],
};

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn all_history_is_both_guarded_and_chained() {
        let guarded: BTreeSet<&str> =
            SCHEMA.migrations.iter().flat_map(|migration| migration.append_only).copied().collect();
        let chained: BTreeSet<&str> =
            SCHEMA.history.iter().map(|table| table.name).chain(["chain"]).collect();
        assert_eq!(guarded, chained);
    }
}
