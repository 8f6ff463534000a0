//! What datasets a book has, and what has become of each file.

use jiff::Timestamp;
use oncebook_core::dataset::{Mapping, check_table_name};
use oncebook_core::spelling::hex;
use oncebook_core::wire::Strict;
use oncebook_formats::ReadOptions;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::EDITION_LIFECYCLE;
use super::catalog::{Dataset, StoredEdition};
use super::derived::{Derivation, DerivedTable};
use crate::Result;
use crate::book::lifecycle::{Step, Subject};
use crate::book::{Actor, Engine, Page, Permission, Query, Role, Settings, not_found};
use crate::imports::{ImportState, content_of};

const READER: Permission = Role::Reader.on_the_whole_book();

/// List the datasets and the derived tables.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListDatasets {}

/// Read how a dataset is mapped, or what a derived table was built from.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetDataset {
    pub name: String,
}

/// List a dataset's editions, in the order in which they came.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListEditions {
    pub name: String,
    pub after: Option<String>,
    pub limit: Option<u32>,
}

/// Read an edition, with its history.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetEdition {
    pub id: String,
}

/// Get an edition's file, byte for byte.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetEditionContent {
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct DatasetSummary {
    pub name: String,
    pub derived: bool,
    /// How many keys have a value now.
    pub rows: u64,
    /// How many observations are stored, of any revision.
    pub revisions: u64,
    /// Those that count.
    pub editions: u64,
    pub quarantined: u64,
    /// A derived table is out of date, or an edition was read by an earlier mapping.
    pub stale: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct DatasetDetail {
    #[serde(flatten)]
    pub summary: DatasetSummary,
    /// The version of a dataset's mapping.
    pub version: Option<i64>,
    pub mapping: Option<Mapping>,
    pub derivation: Option<DerivedTable>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct EditionSummary {
    pub id: String,
    pub name: String,
    pub state: ImportState,
    #[serde(with = "Strict::<Timestamp>")]
    pub known_at: Timestamp,
    #[serde(with = "Strict::<Timestamp>")]
    pub loaded_at: Timestamp,
    pub rows: u64,
    pub snapshot: bool,
    /// The version that last read it.
    pub mapping: i64,
    pub parser_version: i64,
    pub sha256: String,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct EditionDetail {
    pub dataset: String,
    #[serde(flatten)]
    pub summary: EditionSummary,
    pub options: ReadOptions,
    pub history: Vec<Step>,
}

fn detail(sql: &mut Transaction<'_>, settings: &Settings, name: &str) -> Result<DatasetDetail> {
    let Some(dataset) = Dataset::find(sql, name)? else {
        let built = Derivation::latest(sql, name)?
            .ok_or_else(|| not_found("dataset", name))?
            .describe(sql, settings)?;
        let editions = built.inputs.iter().map(|input| input.imports.len() as u64).sum();
        let summary = DatasetSummary {
            name: name.into(),
            derived: true,
            rows: built.rows,
            revisions: built.rows,
            editions,
            quarantined: 0,
            stale: built.stale,
        };
        return Ok(DatasetDetail {
            summary,
            version: None,
            mapping: None,
            derivation: Some(built),
        });
    };
    let (editions, revisions) =
        (StoredEdition::all_of(sql, dataset.id)?, u64::from(dataset.observations(sql)?));
    let superseded =
        sql.number("SELECT count(*) FROM superseded WHERE dataset_id = ?1", &values![dataset.id])?;
    let in_state = |state| editions.iter().filter(move |edition| edition.state == state);
    let summary = DatasetSummary {
        name: name.into(),
        derived: false,
        rows: revisions.saturating_sub(superseded.unwrap_or(0) as u64),
        revisions,
        editions: in_state(ImportState::Imported).count() as u64,
        quarantined: in_state(ImportState::Quarantined).count() as u64,
        stale: in_state(ImportState::Imported).any(|edition| !edition.is_read_by(&dataset)),
    };
    Ok(DatasetDetail {
        summary,
        version: Some(dataset.version),
        mapping: Some(dataset.mapping),
        derivation: None,
    })
}

fn summary(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    edition: &StoredEdition,
) -> Result<EditionSummary> {
    let loaded_at = sql.one(
        "SELECT recorded_at FROM event WHERE position = ?1",
        &values![edition.id],
        |row| row.get(0),
    )?;
    Ok(EditionSummary {
        id: settings.id_of(edition.id),
        name: edition.name.clone(),
        state: edition.state,
        known_at: edition.known_at,
        loaded_at: loaded_at.unwrap_or_default(),
        rows: edition.rows as u64,
        snapshot: edition.terms.is_snapshot,
        mapping: edition.mapping_version,
        parser_version: edition.parser_version,
        sha256: hex(&edition.sha256),
        size: edition.size as u64,
    })
}

impl Query for ListDatasets {
    const NEEDS: Permission = READER;
    type Reply = Page<DatasetSummary>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Self::Reply> {
        engine.read(|sql| {
            let names = Dataset::all(sql)?
                .into_iter()
                .map(|dataset| dataset.name)
                .chain(Derivation::names(sql)?);
            let items = names.map(|name| Ok(detail(sql, &engine.settings, &name)?.summary));
            Ok(Page { items: items.collect::<Result<_>>()?, next: None })
        })
    }
}

impl Query for GetDataset {
    const NEEDS: Permission = READER;
    type Reply = DatasetDetail;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<DatasetDetail> {
        check_table_name(&self.name)?;
        engine.read(|sql| detail(sql, &engine.settings, &self.name))
    }
}

impl Query for ListEditions {
    const NEEDS: Permission = READER;
    type Reply = Page<EditionSummary>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Self::Reply> {
        check_table_name(&self.name)?;
        let positions = |sql: &mut Transaction<'_>, after, limit| {
            let next = "SELECT position FROM edition WHERE dataset_id = ?1 AND position > ?2 ORDER BY position LIMIT ?3";
            let id = Dataset::named(sql, &self.name)?.id;
            Ok(sql.all(next, &values![id, after, limit], |row| row.get(0))?)
        };
        engine.read_page((self.after.as_deref(), self.limit), positions, |sql, id| {
            StoredEdition::load(sql, id)?
                .map(|edition| summary(sql, &engine.settings, &edition))
                .transpose()
        })
    }
}

impl Query for GetEdition {
    const NEEDS: Permission = READER;
    type Reply = EditionDetail;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<EditionDetail> {
        engine.read(|sql| {
            let edition = StoredEdition::find(sql, &engine.settings, &self.id)?;
            Ok(EditionDetail {
                dataset: Dataset::at(sql, edition.dataset_id, i64::MAX)?.name,
                summary: summary(sql, &engine.settings, &edition)?,
                history: Subject(&EDITION_LIFECYCLE, edition.id).history(sql)?,
                options: edition.terms.options,
            })
        })
    }
}

impl Query for GetEditionContent {
    const NEEDS: Permission = READER;
    type Reply = Vec<u8>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Vec<u8>> {
        engine.read(|sql| {
            let edition = StoredEdition::find(sql, &engine.settings, &self.id)?;
            content_of(sql, edition.file_id)
        })
    }
}
