//! A restored book acts on no other system until a person says so: they may remember what it has forgotten.

use jiff::Timestamp;
use oncebook_store::{Rows, Transaction, values};
use serde::{Deserialize, Serialize};

use super::{Commit, SETTING, from_json, to_json};
use crate::Result;

/// The time that the book may have forgotten, by its latest restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub backed_up_at: Timestamp,
    pub restored_at: Timestamp,
    /// The last position of the backup. With `backed_up_at`, it is an earlier one's if that pause had not ended.
    pub kept_to: i64,
    /// That of the restore's own event.
    pub position: i64,
    pub has_ended: bool,
}

impl Pause {
    pub fn of(sql: &mut Transaction<'_>) -> Result<Option<Self>> {
        let latest = "SELECT value FROM setting WHERE name = 'pause' ORDER BY id DESC LIMIT 1";
        Ok(sql.one(latest, &[], |row| from_json(row.text(0)?))?)
    }

    pub fn is_on(sql: &mut Transaction<'_>) -> Result<bool> {
        Ok(Self::of(sql)?.is_some_and(|pause| !pause.has_ended))
    }

    /// By the latest event.
    pub fn save(self, commit: &mut Commit<'_>) -> Result<()> {
        let (id, value) = (commit.next_id(&SETTING)?, to_json(&self));
        commit.append(&Rows::one(&SETTING, values![id, commit.position(), "pause", value.as_str()]))
    }
}
