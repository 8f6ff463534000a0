//! Changing which editions count, or how they are read.

use std::path::Path;

use oncebook_core::dataset::{Mapping, Precedence, Types, check_options, check_table_name};
use oncebook_core::quality::Quality;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::check_reason;
use oncebook_core::wire::only_object;
use oncebook_formats::ReadOptions;
use oncebook_store::Transaction;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::admission::{add, conclude};
use super::batch::Shelf;
use super::catalog::{Dataset, StoredEdition, Terms};
use super::merge::{Helpers, RowCounts, merge};
use super::parse::{Parsed, Parser};
use super::scan::Depth;
use super::{EDITION_LIFECYCLE, version_of};
use crate::book::lifecycle::Subject;
use crate::book::{
    Answer, Authority, Command, Commit, Permission, Role, Settings, Turn, not_found,
};
use crate::imports::{ImportState, content_on_disk};
use crate::rules::Rules;
use crate::{Error, Result};

/// Take a quarantined edition's rows as they are.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseEdition {
    pub id: String,
    pub reason: String,
}

/// Leave a dataset as if an edition had never been loaded. A quarantined one is only discarded,
/// which needs no approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WithdrawEdition {
    pub id: String,
    pub reason: String,
}

/// Read a dataset's stored files again, with today's mapping. Values that come out differently get
/// revisions, and each edition keeps its place in time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReparseDataset {
    pub dataset: String,
    /// Only this one of its editions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<String>,
    /// These overrule the options that each file was loaded with.
    #[serde(default, deserialize_with = "only_object")]
    pub options: ReadOptions,
}

struct Rereading {
    mapping: Mapping,
    /// From the earliest known to the latest.
    editions: Vec<(StoredEdition, Parsed)>,
    shelf: Shelf,
}

fn todays_mapping(dataset: &Dataset, rules: &Rules) -> Result<Mapping, Refusal> {
    Mapping::of(
        rules.config.datasets.get(&dataset.name),
        Some(&dataset.mapping),
        (&[], &[]),
        &Types::default(),
    )
}

fn reread(
    sql: &mut Transaction<'_>,
    edition: &StoredEdition,
    (mapping, quality): (&Mapping, &Quality),
    shelf: &Shelf,
) -> Result<Parsed> {
    let parser = Parser {
        mapping,
        options: &edition.terms.options,
        usual: &edition.terms.usual,
        quality,
        controls: &[],
        shelf,
    };
    parser.parse(&edition.name, content_on_disk(sql, edition.file_id)?)
}

/// Records the step in the edition's history and in the audit log.
fn advance(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    (edition, transition): (&StoredEdition, &str),
    mut event: Json,
) -> Result<()> {
    event["id"] = commit.settings.id_of(edition.id).into();
    event["approved_by"] = by.approver.map(|approver| approver.name()).into();
    let position =
        Subject(&EDITION_LIFECYCLE, edition.id).advance(commit, by.actor, transition, &event)?;
    commit.enter_in_audit_log(by, position)
}

fn with_dataset(commit: &mut Commit<'_>, id: &str) -> Result<(StoredEdition, Dataset)> {
    let edition = StoredEdition::find(&mut commit.sql, commit.settings, id)?;
    Dataset::at(&mut commit.sql, edition.dataset_id, i64::MAX).map(|dataset| (edition, dataset))
}

impl Command for ReleaseEdition {
    const OPERATION: &'static str = "edition.release";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = RowCounts;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<RowCounts> {
        let ((mut edition, dataset), shelf) = (with_dataset(commit, &self.id)?, Shelf::default());
        EDITION_LIFECYCLE.next(edition.state, "released")?;
        by.check_approved(true, "releasing a file")?;
        edition.terms.is_released = true;
        let mapping = todays_mapping(&dataset, &*Rules::of(commit)?)?;
        dataset.check_types(&mut commit.sql, &mapping)?;
        let parsed = reread(&mut commit.sql, &edition, (&mapping, &Quality::default()), &shelf)?;
        let dataset = Dataset::with_mapping(commit, by.actor, &dataset.name, &parsed.mapping)?;
        let (merged, _) = add(commit, &dataset, &edition, (&parsed, &shelf), Helpers::default())?;
        let counts = merged.counts;
        advance(
            commit,
            by,
            (&edition, "released"),
            json!({"reason": self.reason, "changes": counts}),
        )?;
        conclude(commit, &dataset, &edition, Some(merged)).map(|()| counts)
    }

    fn effect(counts: &RowCounts) -> Json {
        json!(counts)
    }
}

impl Command for WithdrawEdition {
    const OPERATION: &'static str = "edition.withdraw";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    /// How the latest values change.
    type Reply = RowCounts;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<RowCounts> {
        let ((edition, dataset), mut counts) =
            (with_dataset(commit, &self.id)?, RowCounts::default());
        let transition =
            if edition.state == ImportState::Quarantined { "discarded" } else { "withdrawn" };
        EDITION_LIFECYCLE.next(edition.state, transition)?;
        by.check_approved(edition.state == ImportState::Imported, "withdrawing an edition")?;

        let editions = dataset.editions(&mut commit.sql, i64::MAX)?;
        let views = [0, edition.id].map(|without| {
            Precedence::of(editions.iter().rev().filter(|other| other.id != without))
        });
        dataset.scan(&mut commit.sql, &[], Depth::Values, |record| {
            match views.each_ref().map(|view| record.holder(view).map(|revision| &revision.cells)) {
                [None, Some(_)] => counts.new += 1,
                [Some(_), None] => counts.retracted += 1,
                [with, without] => counts.corrections += u64::from(with != without),
            }
            Ok(())
        })?;
        advance(
            commit,
            by,
            (&edition, transition),
            json!({"reason": self.reason, "changes": counts}),
        )?;
        edition.store(commit, &dataset, None)?;
        dataset.review_superseded(&mut commit.sql).map(|_| counts)
    }

    fn effect(counts: &RowCounts) -> Json {
        json!(counts)
    }
}

impl ReparseDataset {
    fn plan(&self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<Rereading> {
        let (dataset, rules) = (Dataset::named(sql, &self.dataset)?, Rules::read(sql, settings)?);
        let defined = rules.config.datasets.get(&self.dataset);
        let mut mapping = todays_mapping(&dataset, &rules)?;
        let mut stored = StoredEdition::all_of(sql, dataset.id)?;
        stored.retain(|edition| edition.state == ImportState::Imported);
        if let Some(id) = &self.import {
            stored.retain(|edition| edition.id == settings.position_of(id));
            stored
                .first()
                .ok_or_else(|| not_found("edition that counts in this dataset named", id))?;
            dataset.check_types(sql, &mapping)?;
        }
        let (shelf, mut editions) = (Shelf::default(), Vec::new());
        for edition in stored {
            let options = self.options.clone().or(&edition.terms.options);
            if mapping == dataset.mapping
                && edition.is_read_by(&dataset)
                && options == edition.terms.options
            {
                continue;
            }
            let edition =
                StoredEdition { terms: Terms { options, ..edition.terms.clone() }, ..edition };
            let quality = defined
                .filter(|_| !edition.terms.is_released)
                .map(|defined| defined.quality.clone());
            let parsed = reread(sql, &edition, (&mapping, &quality.unwrap_or_default()), &shelf)?;
            if !parsed.faults.is_empty() {
                return Err(Error::in_file(Path::new(&edition.name), parsed.faults));
            }
            mapping.clone_from(&parsed.mapping);
            editions.push((StoredEdition { rows: parsed.rows as i64, ..edition }, parsed));
        }
        if editions.is_empty() && mapping != dataset.mapping {
            return Err(Code::WrongState
                .because("no edition of the dataset counts; the next load takes the new mapping")
                .into());
        }
        Ok(Rereading { mapping, editions, shelf })
    }

    fn publish(
        &self,
        commit: &mut Commit<'_>,
        by: Authority<'_>,
        plan: Rereading,
    ) -> Result<RowCounts> {
        let dataset = Dataset::with_mapping(commit, by.actor, &self.dataset, &plan.mapping)?;
        let (mut editions, mut counts) =
            (dataset.editions(&mut commit.sql, i64::MAX)?, RowCounts::default());
        for (edition, parsed) in &plan.editions {
            let merged = merge(
                commit,
                (&dataset, &editions),
                edition,
                (parsed, &plan.shelf),
                Helpers::default(),
            )?;
            advance(
                commit,
                by,
                (edition, "reparsed"),
                json!({"mapping": dataset.version, "changes": merged.counts}),
            )?;
            for same in editions.iter_mut().filter(|other| other.id == edition.id) {
                same.stated.clone_from(&merged.statements.stated);
            }
            counts += merged.counts;
            edition.store(commit, &dataset, Some(merged.statements))?;
        }
        if !plan.editions.is_empty() {
            dataset.review_superseded(&mut commit.sql)?;
        }
        Ok(counts)
    }
}

impl Command for ReparseDataset {
    const OPERATION: &'static str = "dataset.reparse";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    /// Over the rows of all editions that were read again.
    type Reply = RowCounts;

    fn check_form(&self) -> Result<(), Refusal> {
        check_table_name(&self.dataset).and_then(|()| check_options(&self.options))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<RowCounts> {
        let plan = self.plan(&mut commit.sql, commit.settings)?;
        self.publish(commit, by, plan)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<RowCounts>> {
        let settings = &turn.engine().settings;
        turn.plan_and_publish::<Self, _, _>(
            |sql| Ok((version_of(sql, &self.dataset)?, Rules::read(sql, settings)?.version)),
            |sql| self.plan(sql, settings),
            |commit, plan| self.publish(commit, Authority::of(turn.call.actor), plan),
        )
    }
}
