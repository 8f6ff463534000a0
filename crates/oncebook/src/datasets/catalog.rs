//! What a book records of its datasets, their mappings and their editions.

use jiff::Timestamp;
use oncebook_core::controls::ControlTotals;
use oncebook_core::dataset::{Edition, Kind, Mapping, When};
use oncebook_core::refusal::Code;
use oncebook_core::spelling::Hash;
use oncebook_formats::ReadOptions;
use oncebook_formats::observations::PARSER_VERSION;
use oncebook_store::{Cast, Row, Rows, Transaction, Value, ViewColumn, values};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::tables::{DATASET, EDITION_READING, MAPPING};
use super::{DataFile, EDITION_LIFECYCLE};
use crate::Result;
use crate::book::lifecycle::state_named;
use crate::book::{Actor, Commit, Settings, from_json, not_found, to_json};
use crate::error::damaged;
use crate::imports::ImportState;

/// The latest reading of the edition `e` by the position `?2`.
const READING: &str = "edition_reading r ON r.id =
    (SELECT max(id) FROM edition_reading WHERE edition_id = e.position AND position <= ?2)";

#[derive(Clone, Debug)]
pub(super) struct Dataset {
    pub id: i64,
    pub name: String,
    pub version: i64,
    pub mapping: Mapping,
}

/// What a load has said of its file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub options: ReadOptions,
    /// The ways in which it and the files before it write dates and decimals.
    pub usual: Vec<ReadOptions>,
    pub is_snapshot: bool,
    pub max_retracted: u8,
    /// Every set of control totals that has been stated for it.
    pub controls: Vec<ControlTotals>,
    /// Two people have taken it as it is.
    pub is_released: bool,
}

/// With its latest reading.
#[derive(Clone, Debug)]
pub(super) struct StoredEdition {
    pub id: i64,
    pub dataset_id: i64,
    pub file_id: i64,
    pub name: String,
    pub sha256: Hash,
    pub size: i64,
    pub known_at: Timestamp,
    pub stated_at: String,
    pub state: ImportState,
    pub mapping_version: i64,
    pub parser_version: i64,
    pub terms: Terms,
    pub rows: i64,
}

/// What a reading that counts has written.
#[derive(Debug)]
pub(super) struct Statements {
    pub stated: RoaringBitmap,
    pub digest: Hash,
    pub observations: u32,
}

impl Dataset {
    pub fn find(sql: &mut Transaction<'_>, name: &str) -> Result<Option<Self>> {
        let id = sql.number("SELECT position FROM dataset WHERE name = ?1", &values![name])?;
        id.map(|id| Self::at(sql, id, i64::MAX)).transpose()
    }

    pub fn named(sql: &mut Transaction<'_>, name: &str) -> Result<Self> {
        Ok(Self::find(sql, name)?.ok_or_else(|| not_found("dataset", name))?)
    }

    pub fn all(sql: &mut Transaction<'_>) -> Result<Vec<Self>> {
        let ids = sql.all("SELECT position FROM dataset ORDER BY name", &[], |row| row.get(0))?;
        ids.into_iter().map(|id| Self::at(sql, id, i64::MAX)).collect()
    }

    /// With the mapping that it had at a position.
    pub fn at(sql: &mut Transaction<'_>, id: i64, position: i64) -> Result<Self> {
        let latest = "SELECT d.name, m.version, m.mapping FROM dataset d JOIN mapping m ON m.dataset_id = d.position
            WHERE d.position = ?1 AND m.position <= ?2 ORDER BY m.version DESC LIMIT 1";
        let found = sql.one(latest, &values![id, position], |row| {
            Ok(Self {
                id,
                name: row.text(0)?.into(),
                version: row.get(1)?,
                mapping: from_json(row.text(2)?)?,
            })
        })?;
        Ok(found.ok_or_else(|| damaged(format_args!("the dataset {id} has no mapping")))?)
    }

    /// Creates it, or gives it a new version, unless it has this mapping already.
    pub fn with_mapping(
        commit: &mut Commit<'_>,
        actor: &Actor,
        name: &str,
        mapping: &Mapping,
    ) -> Result<Self> {
        let before = Self::find(&mut commit.sql, name)?;
        if let Some(same) = before.as_ref().filter(|before| before.mapping == *mapping) {
            return Ok(same.clone());
        }
        let version = before.as_ref().map_or(1, |before| before.version + 1);
        let position = commit.record(
            actor,
            "dataset.mapped",
            &json!({"name": name, "version": version, "mapping": mapping}),
        )?;
        if before.is_none() {
            check_name_is_free(&mut commit.sql, name)?;
            commit.append(&Rows::one(&DATASET, values![position, name]))?;
        }
        let (id, text) = (before.as_ref().map_or(position, |before| before.id), to_json(mapping));
        commit.append(&Rows::one(&MAPPING, values![position, id, version, text.as_str()]))?;
        let dataset = Self { id, name: name.into(), version, mapping: mapping.clone() };
        if before.is_none_or(|before| before.mapping.typed_names() != mapping.typed_names()) {
            dataset.replace_view(&mut commit.sql)?;
        }
        Ok(dataset)
    }

    pub fn replace_view(&self, sql: &mut Transaction<'_>) -> Result<()> {
        let Self { id, mapping, .. } = self;
        let key = (0..mapping.key.len()).map(|at| match at == mapping.point {
            true => ("o.point", None),
            false => ("s.key", Some(at - usize::from(at > mapping.point))),
        });
        let places =
            key.chain(mapping.slot_places().into_iter().map(|slot| ("o.cells", Some(slot))));
        let columns =
            mapping.typed_names().into_iter().zip(places).map(|((name, kind), (from, element))| {
                // An empty part of a key is a value.
                ViewColumn {
                    name,
                    from,
                    element,
                    cast: cast(kind),
                    is_null_if_empty: kind != Kind::Text || from == "o.cells",
                }
            });
        let sources = ["first_revision", "later_revision"].map(|table| format!(
            "FROM series s JOIN {table} o ON o.series_id = s.id WHERE s.dataset_id = {id}
             AND NOT EXISTS (SELECT 1 FROM superseded WHERE dataset_id = {id} AND observation_id = o.id)"));
        Ok(sql.replace_view(&view_name(&self.name), &columns.collect::<Vec<_>>(), &sources)?)
    }

    /// Refuses a mapping under which stored values would have another type than they were read as.
    pub fn check_types(&self, sql: &mut Transaction<'_>, later: &Mapping) -> Result<()> {
        let in_use = format!(
            "SELECT mapping FROM mapping WHERE dataset_id = ?1 AND version IN
             (SELECT r.mapping_version FROM edition e JOIN {READING} WHERE e.dataset_id = ?1 AND r.stated IS NOT NULL)"
        );
        let in_use: Vec<Mapping> =
            sql.all(&in_use, &values![self.id, i64::MAX], |row| from_json(row.text(0)?))?;
        match in_use.iter().find_map(|mapping| mapping.retyped_in(later)) {
            Some(column) => Err(Code::ReadDifferently
                .because(format!(
                    "the type of {column} has changed; first reparse all of the dataset {}",
                    self.name
                ))
                .into()),
            None => Ok(()),
        }
    }

    /// Those that counted at a position, from the earliest known to the latest.
    pub fn editions(&self, sql: &mut Transaction<'_>, position: i64) -> Result<Vec<Edition>> {
        let counting = format!(
            "SELECT e.position, e.known_at, r.terms, r.stated FROM edition e JOIN {READING} WHERE e.dataset_id = ?1 AND r.stated IS NOT NULL"
        );
        let mut editions = sql.all(&counting, &values![self.id, position], |row| {
            Ok(Edition {
                id: row.get(0)?,
                known_at: row.get(1)?,
                is_snapshot: from_json::<Terms>(row.text(2)?)?.is_snapshot,
                stated: RoaringBitmap::deserialize_from(row.get::<&[u8]>(3)?).map_err(damaged)?,
            })
        })?;
        editions.sort_by_key(Edition::rank);
        Ok(editions)
    }

    /// The ways in which its files write dates and decimals.
    pub fn usual(&self, sql: &mut Transaction<'_>) -> Result<Vec<ReadOptions>> {
        let last = format!(
            "SELECT r.terms FROM edition e JOIN {READING} WHERE e.dataset_id = ?1 AND r.stated IS NOT NULL ORDER BY e.position DESC LIMIT 1"
        );
        let terms =
            sql.one(&last, &values![self.id, i64::MAX], |row| from_json::<Terms>(row.text(0)?))?;
        Ok(terms.unwrap_or_default().usual)
    }

    /// How many it has had, of any revision.
    pub fn observations(&self, sql: &mut Transaction<'_>) -> Result<u32> {
        let last = "SELECT observations FROM edition_reading WHERE dataset_id = ?1 ORDER BY id DESC LIMIT 1";
        Ok(sql.number(last, &values![self.id])?.unwrap_or(0) as u32)
    }
}

impl StoredEdition {
    /// `condition` is on the edition `e`, and has `id` as `?1` and `more` from `?3` on.
    fn select(
        sql: &mut Transaction<'_>,
        condition: &str,
        id: i64,
        more: &[Value<'_>],
    ) -> Result<Vec<Self>> {
        let query = format!(
            "SELECT e.position, e.dataset_id, e.file_id, e.name, e.sha256, e.size, e.known_at, e.stated_at, l.state,
               r.mapping_version, r.parser_version, r.terms, r.row_count
             FROM edition e JOIN {READING} JOIN lifecycle_state l ON l.kind = 'edition' AND l.subject = e.position
             WHERE {condition} ORDER BY e.known_at, e.position"
        );
        Ok(sql.all(&query, &[&values![id, i64::MAX], more].concat(), Self::of)?)
    }

    fn of(row: Row<'_>) -> oncebook_store::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            dataset_id: row.get(1)?,
            file_id: row.get(2)?,
            name: row.text(3)?.into(),
            sha256: row.get(4)?,
            size: row.get(5)?,
            known_at: row.get(6)?,
            stated_at: row.text(7)?.into(),
            state: state_named(&EDITION_LIFECYCLE, row.text(8)?)?,
            mapping_version: row.get(9)?,
            parser_version: row.get(10)?,
            terms: from_json(row.text(11)?)?,
            rows: row.get(12)?,
        })
    }

    pub fn load(sql: &mut Transaction<'_>, id: i64) -> Result<Option<Self>> {
        Ok(Self::select(sql, "e.position = ?1", id, &[])?.pop())
    }

    pub fn find(sql: &mut Transaction<'_>, settings: &Settings, id: &str) -> Result<Self> {
        Ok(Self::load(sql, settings.position_of(id))?.ok_or_else(|| not_found("edition", id))?)
    }

    /// In any state, from the earliest known to the latest.
    pub fn all_of(sql: &mut Transaction<'_>, dataset_id: i64) -> Result<Vec<Self>> {
        Self::select(sql, "e.dataset_id = ?1", dataset_id, &[])
    }

    /// The last to be known, of those that count.
    pub fn latest(sql: &mut Transaction<'_>, dataset_id: i64) -> Result<Option<Self>> {
        let last = "e.position = (SELECT position FROM edition JOIN lifecycle_state ON kind = 'edition' AND subject = position
            WHERE dataset_id = ?1 AND state = 'imported' ORDER BY known_at DESC, position DESC LIMIT 1)";
        Ok(Self::select(sql, last, dataset_id, &[])?.pop())
    }

    /// The file is hashed only if one has its size.
    pub fn of_bytes(
        sql: &mut Transaction<'_>,
        dataset: Option<&Dataset>,
        file: &DataFile,
    ) -> Result<Vec<Self>> {
        let (id, size) = (dataset.map_or(0, |dataset| dataset.id), file.size as i64);
        let alike = "SELECT position FROM edition WHERE dataset_id = ?1 AND size = ?2 LIMIT 1";
        if sql.number(alike, &values![id, size])?.is_none() {
            return Ok(Vec::new());
        }
        Self::select(
            sql,
            "e.dataset_id = ?1 AND e.size = ?3 AND e.sha256 = ?4",
            id,
            &values![size, &file.sha256()?[..]],
        )
    }

    pub fn is_read_by(&self, dataset: &Dataset) -> bool {
        (self.mapping_version, self.parser_version) == (dataset.version, PARSER_VERSION)
    }

    /// Stores it as the edition's latest reading, by the latest event. Without `statements`, it does not count.
    pub fn store(
        &self,
        commit: &mut Commit<'_>,
        dataset: &Dataset,
        statements: Option<Statements>,
    ) -> Result<()> {
        let mut bitmap = Vec::new();
        let (digest, observations) = match statements {
            Some(Statements { mut stated, digest, observations }) => {
                stated.optimize();
                stated.serialize_into(&mut bitmap).expect("memory can be written");
                (Some(digest), observations)
            }
            None => (None, dataset.observations(&mut commit.sql)?),
        };
        let (id, terms) = (commit.next_id(&EDITION_READING)?, to_json(&self.terms));
        let (stated, digest) =
            (digest.map(|_| &bitmap[..]), digest.as_ref().map(|digest| &digest[..]));
        let row = values![
            id,
            commit.position(),
            self.id,
            dataset.id,
            dataset.version,
            PARSER_VERSION,
            terms.as_str(),
            self.rows,
            stated,
            digest,
            i64::from(observations)
        ];
        commit.append(&Rows::one(&EDITION_READING, row))
    }
}

/// The last position at which a dataset or a derived table has changed.
pub(crate) fn version_of(sql: &mut Transaction<'_>, name: &str) -> Result<i64> {
    let last = "SELECT max(position) FROM (
        SELECT (SELECT position FROM edition_reading WHERE dataset_id = d.position ORDER BY id DESC LIMIT 1) AS position FROM dataset d WHERE name = ?1
        UNION ALL SELECT max(m.position) FROM dataset d JOIN mapping m ON m.dataset_id = d.position WHERE d.name = ?1
        UNION ALL SELECT max(position) FROM derivation WHERE name = ?1) AS changes";
    Ok(sql.number(last, &values![name])?.unwrap_or(0))
}

/// SQLite takes two views whose names differ only in case for one.
pub(super) fn check_name_is_free(sql: &mut Transaction<'_>, name: &str) -> Result<()> {
    let same = "SELECT name FROM dataset WHERE lower(name) = ?1 UNION SELECT name FROM derivation WHERE lower(name) = ?1";
    let lower = name.to_lowercase();
    match sql.one(same, &values![lower.as_str()], |row| Ok(row.text(0)?.to_owned()))? {
        Some(other) => Err(Code::RuleConflict
            .because(format!("a dataset or a derived table is named {other}; choose another name"))
            .into()),
        None => Ok(()),
    }
}

pub(super) fn view_name(name: &str) -> String {
    format!("dataset_{name}")
}

pub(super) fn cast(kind: Kind) -> Cast {
    match kind {
        Kind::Text => Cast::Text,
        Kind::Number => Cast::Number,
        Kind::Date => Cast::Date,
        Kind::Instant => Cast::Instant,
        Kind::LocalTime => Cast::LocalTime,
    }
}

/// A day ends in the book's zone.
pub(super) fn last_instant(settings: &Settings, when: When) -> Timestamp {
    match when {
        When::Day(day) => settings.end_of(day).unwrap_or(Timestamp::MAX),
        When::Instant(instant) => instant,
    }
}
