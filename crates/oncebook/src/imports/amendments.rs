//! Changing which files count, or how they are read. A person who would make a line count against
//! a file's controls, or make one vanish, needs a second.

use oncebook_core::overlap::Stance;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::rules::Config;
use oncebook_core::text::{check_name, check_reason, quoted};
use oncebook_core::wire::only_object;
use oncebook_formats::{Malformed, ReadOptions};
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::arrival::replace;
use super::plan::{Change, File, Part, Plan};
use super::publish::LineChanges;
use super::reading::{Record, Terms};
use super::{IMPORT_LIFECYCLE, ImportState, version_of};
use crate::book::lifecycle::Subject;
use crate::book::{Answer, Authority, Command, Commit, Permission, Role, Settings, Turn};
use crate::rules::Rules;
use crate::{Error, Result};

/// Take a quarantined file's lines as they are. Where it contradicts stored lines, its word counts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseImport {
    pub id: String,
    pub reason: String,
    /// Only add its new lines, and let the stored lines that it contradicts stand.
    #[serde(default)]
    pub keep_stored: bool,
}

/// Leave the source's lines as if a file had never been imported. A quarantined file is only
/// discarded, which needs no approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WithdrawImport {
    pub id: String,
    pub reason: String,
}

/// Read a source's stored files again, with today's parser and profiles. Lines that come out
/// differently get revisions. It needs approval if any would be withdrawn, or if the file was released.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reparse {
    pub source: String,
    /// Only this one of its imports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<String>,
    /// These overrule the options that each file was imported with.
    #[serde(default, deserialize_with = "only_object")]
    pub options: ReadOptions,
}

fn plan<'a>(
    sql: &mut Transaction<'_>,
    source: &str,
    change: Change<'a>,
    config: &Config,
) -> Result<Plan<'a>> {
    let refusal =
        |cause| Code::AmbiguousOverlap.because(format!("{cause}; withdraw that one first"));
    Ok(Plan::new(sql, source, change, config)?.map_err(refusal)?)
}

/// Records the step in the import's history and in the audit log.
fn advance(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    (record, transition): (&Record, &str),
    reason: &str,
    changes: &LineChanges,
) -> Result<i64> {
    let event = json!({
        "id": commit.settings.id_of(record.id),
        "reason": reason,
        "approved_by": by.approver.map(|approver| approver.name()),
        "changes": changes,
    });
    let position =
        Subject(&IMPORT_LIFECYCLE, record.id).advance(commit, by.actor, transition, &event)?;
    commit.enter_in_audit_log(by, position).map(|()| position)
}

impl Command for ReleaseImport {
    const OPERATION: &'static str = "import.release";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = LineChanges;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LineChanges> {
        let (record, rules) =
            (Record::find(&mut commit.sql, commit.settings, &self.id)?, Rules::of(commit)?);
        IMPORT_LIFECYCLE.next(record.state, "released")?;
        by.check_approved(true, "releasing a file")?;
        let replaced =
            record.terms.replaces.map(|id| Record::known(&mut commit.sql, id)).transpose()?;
        let replaces = replaced.filter(|old| old.state == ImportState::Imported).map(|old| old.id);
        let stance = if self.keep_stored { Stance::Keep } else { Stance::Overrule };
        let reading = record.read(
            &mut commit.sql,
            Terms { stance, replaces, ..record.terms.clone() },
            &rules.config,
        )?;
        let change = Change { added: Some(&reading), removed: replaces, ..Change::default() };
        let plan = plan(&mut commit.sql, &record.source, change, &rules.config)?;

        let position = advance(commit, by, (&record, "released"), &self.reason, &plan.changes())?;
        let reading_id = record.read_as(&reading, Some(position)).store(commit)?;
        replaces.map(|old| replace(commit, by, old, record.id)).transpose()?;
        plan.publish(commit, by, Some(reading_id))
    }

    fn effect(changes: &LineChanges) -> Json {
        json!(changes)
    }
}

impl Command for WithdrawImport {
    const OPERATION: &'static str = "import.withdraw";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = LineChanges;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LineChanges> {
        let (record, rules) =
            (Record::find(&mut commit.sql, commit.settings, &self.id)?, Rules::of(commit)?);
        if record.state == ImportState::Quarantined {
            advance(commit, by, (&record, "discarded"), &self.reason, &LineChanges::default())?;
            return record.store(commit).map(|_| LineChanges::default());
        }
        IMPORT_LIFECYCLE.next(record.state, "withdrawn")?;
        by.check_approved(true, "withdrawing an import")?;
        let plan = plan(
            &mut commit.sql,
            &record.source,
            Change { removed: Some(record.id), ..Change::default() },
            &rules.config,
        )?;
        advance(commit, by, (&record, "withdrawn"), &self.reason, &plan.changes())?;
        Record { turn: None, ..record }.store(commit)?;
        plan.publish(commit, by, None)
    }

    fn effect(changes: &LineChanges) -> Json {
        json!(changes)
    }
}

impl Reparse {
    fn plan(
        &self,
        sql: &mut Transaction<'_>,
        settings: &Settings,
        config: &Config,
    ) -> Result<Plan<'static>> {
        let ids = "SELECT position FROM import_file WHERE source = ?1 ORDER BY position";
        let mut ids: Vec<i64> = sql.all(ids, &values![self.source.as_str()], |row| row.get(0))?;
        ids.retain(|id| {
            self.import.as_ref().is_none_or(|wanted| settings.position_of(wanted) == *id)
        });
        if ids.is_empty() {
            let what =
                self.import.as_ref().map_or("import".into(), |id| format!("import {}", quoted(id)));
            return Err(Code::NotFound
                .because(format!("the source {} has no {what}", quoted(&self.source)))
                .into());
        }
        let mut change = Change::default();
        for id in ids {
            let record = Record::known(sql, id)?;
            match IMPORT_LIFECYCLE.next(record.state, "reparsed") {
                Err(_) if self.import.is_none() => continue,
                other => other?,
            };
            let given = self.options.clone().or(&record.terms.given);
            let reading = record.read(
                sql,
                record.terms.clone().under(given, &self.source, config),
                config,
            )?;
            if reading.digest == record.digest {
                continue;
            }
            let mut failed = reading.file.failed_controls.clone();
            failed.extend(
                record.terms.controls.iter().flat_map(|stated| reading.file.mismatches(*stated)),
            );
            if !failed.is_empty() && record.terms.stance == Stance::Refuse {
                return Err(Error::in_file(record.name.as_ref(), Malformed::from(failed)));
            }
            change.reread.push((record, reading));
        }
        plan(sql, &self.source, change, config)
    }

    fn publish(commit: &mut Commit<'_>, by: Authority<'_>, plan: &Plan<'_>) -> Result<LineChanges> {
        by.check_approved(plan.vanishing() > 0, "a reparse that withdraws lines")?;
        let was_released = |file: &File<'_>| matches!(&file.part, Part::Reread(record, _) if record.terms.stance != Stance::Refuse);
        by.check_approved(
            plan.files.iter().any(was_released),
            "reading a released file in another way",
        )?;
        plan.publish(commit, by, None)
    }
}

impl Command for Reparse {
    const OPERATION: &'static str = "import.reparse";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = LineChanges;

    fn check_form(&self) -> Result<(), Refusal> {
        check_name("the source", &self.source).and_then(|()| self.options.check_form())
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LineChanges> {
        let rules = Rules::of(commit)?;
        let plan = self.plan(&mut commit.sql, commit.settings, &rules.config)?;
        Self::publish(commit, by, &plan)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<LineChanges>> {
        let rules = Rules::in_force(turn.engine())?;
        turn.plan_and_publish::<Self, _, _>(
            |sql| version_of(sql, &self.source),
            |sql| self.plan(sql, &turn.engine().settings, &rules.config),
            |commit, plan| Self::publish(commit, Authority::of(turn.call.actor), &plan),
        )
    }

    fn effect(changes: &LineChanges) -> Json {
        json!(changes)
    }
}
