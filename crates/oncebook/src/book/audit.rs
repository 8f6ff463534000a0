//! The audit log: the events that change who may do what, and by which rules.

use jiff::Timestamp;
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::{Rows, Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AUDIT, Actor, Authority, Commit, Engine, Page, Permission, Query, Role, from_json, positions_in,
};
use crate::Result;

/// List the audit log, oldest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListAudit {
    pub after: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct AuditRecord {
    pub id: String,
    #[serde(with = "Strict::<Timestamp>")]
    pub at: Timestamp,
    /// The kind of its event, such as `token.created`.
    pub kind: Text,
    pub by: Text,
    /// Whether a token proved that name.
    pub authenticated: bool,
    /// The operating system's user that the process ran as.
    pub login: Text,
    pub approved_by: Option<Text>,
    pub data: serde_json::Value,
}

impl Commit<'_> {
    /// Records an event, and enters it in the audit log.
    pub(crate) fn audit(
        &mut self,
        by: Authority<'_>,
        kind: &str,
        data: &impl Serialize,
    ) -> Result<i64> {
        let position = self.record(by.actor, kind, data)?;
        self.enter_in_audit_log(by, position).map(|()| position)
    }

    pub(crate) fn enter_in_audit_log(&mut self, by: Authority<'_>, position: i64) -> Result<()> {
        self.append(&Rows::one(&AUDIT, values![position, by.approver.map(Actor::name)]))
    }
}

impl Query for ListAudit {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Page<AuditRecord>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Self::Reply> {
        let record = "SELECT e.recorded_at, e.kind, a.name, a.authenticated, a.login, l.approved_by, e.data
            FROM audit l LEFT JOIN event e ON e.position = l.position LEFT JOIN actor a ON a.id = e.actor_id WHERE l.position = ?1";
        let load = |sql: &mut Transaction<'_>, position: i64| {
            Ok(sql.one(record, &values![position], |row| {
                Ok(AuditRecord {
                    id: engine.settings.id_of(position),
                    at: row.get(0)?,
                    kind: row.text(1)?.into(),
                    by: row.text(2)?.into(),
                    authenticated: row.get(3)?,
                    login: row.text(4)?.into(),
                    approved_by: row.get::<Option<&str>>(5)?.map(Text::from),
                    data: from_json(row.text(6)?)?,
                })
            })?)
        };
        engine.read_page((self.after.as_deref(), self.limit), positions_in(&AUDIT), load)
    }
}
