//! The rows of a dataset: the latest, as known on a date, as stored at an import, their changes and their history.

use std::path::Path;

use foldhash::HashMap;
use oncebook_core::dataset::cells::{self, Cells};
use oncebook_core::dataset::{
    Condition, Edition, Filter, Kind, Precedence, When, check_table_name,
};
use oncebook_core::number;
use oncebook_core::refusal::Code;
use oncebook_formats::export::{RowFormat, RowWriter, Sink};
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::Deserialize;
use smallvec::SmallVec;

use super::catalog::{Dataset, StoredEdition, last_instant};
use super::derived::Derivation;
use super::scan::{Depth, Record, Revision};
use crate::book::{Engine, Permission, Role, Settings, not_found};
use crate::{Error, Result};

const LINEAGE: [(&str, Kind); 6] = [
    ("_revision", Kind::Number),
    ("_revises", Kind::Number),
    ("_import", Kind::Text),
    ("_file", Kind::Text),
    ("_line", Kind::Number),
    ("_mapping", Kind::Number),
];

/// Read a dataset or a derived table, a row for each key, from one snapshot.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryDataset {
    pub name: String,
    /// Only the editions that were known by the end of this day, or by this instant.
    pub as_of: Option<When>,
    /// As the book had it just after this edition came.
    pub at_import: Option<String>,
    /// Only what differs from how it was known then, with the old values and the new.
    pub since: Option<When>,
    /// A row for each change of each key.
    #[serde(default)]
    pub history: bool,
    /// Add each value's revision, edition, file, line and mapping.
    #[serde(default)]
    pub lineage: bool,
    /// Give each key in the one spelling of its type, and numbers without padding.
    #[serde(default)]
    pub normalized: bool,
    /// All must hold.
    #[serde(default, rename = "where")]
    pub conditions: Vec<Condition>,
    #[serde(default)]
    pub format: RowFormat,
}

impl QueryDataset {
    pub const NEEDS: Permission = Role::Reader.on_the_whole_book();
}

type OnRow<'f> = &'f mut dyn FnMut(&[&str]) -> Result<()>;

/// A query whose columns are known.
#[derive(Debug)]
pub(crate) struct View {
    pub columns: Vec<(String, Kind)>,
    filters: Vec<Filter>,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Dataset(Box<Revisions>),
    Derived(Derivation),
}

#[derive(Debug)]
struct Revisions {
    dataset: Dataset,
    request: QueryDataset,
    /// Those that the query sees, from the earliest known to the latest.
    editions: Vec<Edition>,
    /// How many of them were known at `since`.
    earlier: usize,
    /// Each value column's slot, and the decimals to which it is padded.
    values: Vec<(usize, u8)>,
    /// For each reading, its edition, and its cells for the import, the file and the mapping.
    origins: HashMap<i64, (i64, [String; 3])>,
}

pub(crate) fn write_rows(engine: &Engine, request: &QueryDataset, out: Sink<'_>) -> Result<u64> {
    let unwritable = |error| Error::unwritable(Path::new("the result"), error);
    engine.read(|sql| {
        let view = View::new(sql, &engine.settings, request)?;
        let columns: Vec<_> =
            view.columns.iter().map(|(name, kind)| (name.as_str(), *kind)).collect();
        let mut writer = RowWriter::new(out, request.format, &columns).map_err(unwritable)?;
        view.rows(sql, &mut |cells| writer.push(cells).map_err(unwritable))?;
        writer.finish().map_err(unwritable)
    })
}

impl View {
    /// The latest rows, normalized. A derived table that is out of date is refused.
    pub fn latest(sql: &mut Transaction<'_>, settings: &Settings, name: &str) -> Result<Self> {
        let view = Self::new(
            sql,
            settings,
            &QueryDataset { name: name.into(), normalized: true, ..QueryDataset::default() },
        )?;
        match &view.source {
            Source::Derived(built) if built.is_stale(sql, settings)? => Err(Code::WrongState
                .because(format!("the derived table {name} is out of date; derive it again"))
                .into()),
            _ => Ok(view),
        }
    }

    fn new(sql: &mut Transaction<'_>, settings: &Settings, request: &QueryDataset) -> Result<Self> {
        let QueryDataset { name, as_of, at_import, since, history, lineage, .. } = request;
        check_table_name(name)?;
        let filters = |columns: &[(&str, Kind)]| {
            request
                .conditions
                .iter()
                .map(|condition| condition.on(columns))
                .collect::<Result<_, _>>()
        };
        let Some(dataset) = Dataset::find(sql, name)? else {
            let built = Derivation::latest(sql, name)?.ok_or_else(|| not_found("dataset", name))?;
            if as_of.or(*since).is_some() || at_import.is_some() || *history || *lineage {
                return Err(Code::Invalid
                    .because("a derived table has only its latest rows")
                    .into());
            }
            let columns = built.recipe.columns.clone();
            let filters = filters(
                &columns.iter().map(|(name, kind)| (name.as_str(), *kind)).collect::<Vec<_>>(),
            )?;
            return Ok(Self { columns, filters, source: Source::Derived(built) });
        };
        if *history && since.is_some() {
            return Err(Code::Invalid
                .because("ask for the history, or for what differs since a date")
                .into());
        }
        let revisions = Revisions::new(sql, settings, dataset, request)?;
        let (mapping, named) =
            (&revisions.dataset.mapping, |prefix: &str, (name, kind): &(&str, Kind)| {
                (format!("{prefix}{name}"), *kind)
            });
        let all = mapping.typed_names();
        let (key, value) = all.split_at(mapping.key.len());
        let mut columns: Vec<_> = key.iter().map(|column| named("", column)).collect();
        columns.extend(history.then(|| ("_known_at".into(), Kind::Instant)));
        columns.extend((*history || since.is_some()).then(|| ("_change".into(), Kind::Text)));
        columns
            .extend(value.iter().filter(|_| since.is_some()).map(|column| named("_old_", column)));
        columns.extend(
            value
                .iter()
                .chain(LINEAGE.iter().filter(|_| *history || *lineage))
                .map(|column| named("", column)),
        );
        Ok(Self { columns, filters: filters(&all)?, source: Source::Dataset(revisions.into()) })
    }

    pub fn rows(&self, sql: &mut Transaction<'_>, on_row: OnRow<'_>) -> Result<()> {
        match &self.source {
            Source::Dataset(revisions) => revisions.rows(sql, &self.filters, on_row),
            Source::Derived(built) => built.rows(sql, &mut |cells| match self
                .filters
                .iter()
                .all(|filter| filter.passes(cells[filter.place]))
            {
                true => on_row(cells),
                false => Ok(()),
            }),
        }
    }
}

impl Revisions {
    fn new(
        sql: &mut Transaction<'_>,
        settings: &Settings,
        mut dataset: Dataset,
        request: &QueryDataset,
    ) -> Result<Self> {
        let mut position = i64::MAX;
        if let Some(id) = &request.at_import {
            let edition = Some(StoredEdition::find(sql, settings, id)?)
                .filter(|edition| edition.dataset_id == dataset.id);
            position = edition.ok_or_else(|| not_found("edition of this dataset named", id))?.id;
            dataset = Dataset::at(sql, dataset.id, position)?;
        }
        let mut editions = dataset.editions(sql, position)?;
        let known_by = |editions: &[Edition], when| {
            editions.partition_point(|edition| edition.known_at <= last_instant(settings, when))
        };
        editions.truncate(request.as_of.map_or(editions.len(), |when| known_by(&editions, when)));
        if request.since.zip(request.as_of).is_some_and(|(since, as_of)| {
            last_instant(settings, since) > last_instant(settings, as_of)
        }) {
            return Err(Code::Invalid.because("`since` is after `as_of`").into());
        }
        let mapping = &dataset.mapping;
        let decimals = |name: &String| {
            let column = &mapping.columns[name];
            column
                .decimals
                .filter(|_| !request.normalized && column.kind == Some(Kind::Number))
                .unwrap_or(0)
        };
        let mut origins = HashMap::default();
        if request.history || request.lineage {
            let readings = "SELECT r.id, e.position, e.name, r.mapping_version FROM edition_reading r
                JOIN edition e ON e.position = r.edition_id WHERE r.dataset_id = ?1 AND r.position <= ?2";
            origins.extend(sql.all(readings, &values![dataset.id, position], |row| {
                let cells = [
                    settings.id_of(row.get(1)?),
                    row.text(2)?.into(),
                    row.get::<i64>(3)?.to_string(),
                ];
                Ok((row.get::<i64>(0)?, (row.get::<i64>(1)?, cells)))
            })?);
        }
        Ok(Self {
            values: mapping
                .slot_places()
                .into_iter()
                .zip(mapping.value.iter().map(decimals))
                .collect(),
            earlier: request.since.map_or(0, |since| known_by(&editions, since)),
            request: request.clone(),
            dataset,
            editions,
            origins,
        })
    }

    fn rows(&self, sql: &mut Transaction<'_>, filters: &[Filter], on_row: OnRow<'_>) -> Result<()> {
        let QueryDataset { history, lineage, since, .. } = self.request;
        let [earlier, latest] = [self.earlier, self.editions.len()]
            .map(|count| Precedence::of(self.editions[..count].iter().rev()));
        let on_values: Vec<_> = (filters.iter())
            .filter_map(|filter| {
                Some((
                    self.values[filter.place.checked_sub(self.dataset.mapping.key.len())?].0,
                    filter,
                ))
            })
            .collect();
        let passes = |revision: Option<&Revision>| {
            on_values.is_empty()
                || revision.is_some_and(|revision| {
                    let cells = cells::split(&revision.cells);
                    on_values.iter().all(|(slot, filter)| {
                        filter.passes(cells.get(*slot).map_or("", |cell| cell))
                    })
                })
        };
        let mut emitter =
            Emitter { of: self, on_row, padded: vec![String::new(); 2 * self.values.len()] };
        let depth = if history || lineage { Depth::Lineage } else { Depth::Values };
        self.dataset.scan(sql, filters, depth, |record| {
            if history {
                return self.history_of(record, |edition, change, revision| {
                    let known_at =
                        edition.map(|edition| edition.known_at.to_string()).unwrap_or_default();
                    match passes(revision) {
                        true => emitter.emit(
                            record,
                            &[&known_at, change],
                            &[revision],
                            edition.map(|edition| edition.id),
                        ),
                        false => Ok(()),
                    }
                });
            }
            let new = record.holder(&latest);
            if since.is_none() {
                return if new.is_some() && passes(new) {
                    emitter.emit(record, &[], &[new], None)
                } else {
                    Ok(())
                };
            }
            let old = record.holder(&earlier);
            match change(old, new).filter(|_| passes(old) || passes(new)) {
                Some(change) => emitter.emit(record, &[change], &[old, new], None),
                None => Ok(()),
            }
        })
    }

    /// Each step has the edition that made it, its name, and the revision unless the key was retracted.
    fn history_of<'r>(
        &self,
        record: Record<'r>,
        mut on_step: impl FnMut(Option<&Edition>, &str, Option<&'r Revision>) -> Result<()>,
    ) -> Result<()> {
        let (mut last, mut stated) = (None, SmallVec::<[u32; 8]>::new());
        for edition in &self.editions {
            let own = record.revisions.iter().find(|revision| edition.stated.contains(revision.id));
            if let Some(own) = own.filter(|own| stated.last() != Some(&own.id)) {
                stated.push(own.id);
            }
            let holder = own.or(last.filter(|_| !edition.is_snapshot));
            if let Some(change) = change(last, holder) {
                on_step(Some(edition), change, holder)?;
            }
            last = holder;
        }
        // They came from a withdrawn edition, or from an earlier reading.
        let unstated = record.revisions.iter().filter(|revision| !stated.contains(&revision.id));
        let mut stored = unstated.filter(|revision| {
            self.request.as_of.is_none() && self.origins.contains_key(&revision.reading_id)
        });
        stored.try_for_each(|revision| on_step(None, "superseded", Some(revision)))
    }
}

fn change(old: Option<&Revision>, new: Option<&Revision>) -> Option<&'static str> {
    match (old, new) {
        (None, Some(_)) => Some("new"),
        (Some(_), None) => Some("retracted"),
        (Some(old), Some(new)) if old.cells != new.cells => Some("corrected"),
        _ => None,
    }
}

struct Emitter<'a> {
    of: &'a Revisions,
    on_row: OnRow<'a>,
    padded: Vec<String>,
}

impl Emitter<'_> {
    /// The key, `labels`, the values of each of `revisions`, and the lineage of the last or of a retraction.
    #[inline]
    fn emit(
        &mut self,
        record: Record<'_>,
        labels: &[&str],
        revisions: &[Option<&Revision>],
        retracted_by: Option<i64>,
    ) -> Result<()> {
        let Revisions { dataset, request, values, origins, .. } = self.of;
        let mut padded = self.padded.iter_mut();
        for revision in revisions {
            let cells = revision.map_or(Cells::new(), |revision| cells::split(&revision.cells));
            for ((slot, decimals), text) in values.iter().zip(&mut padded) {
                cells.get(*slot).map_or("", |cell| cell).clone_into(text);
                number::pad(text, *decimals);
            }
        }
        let shown =
            revisions.iter().flatten().last().unwrap_or(&&record.revisions[0]).spelled.as_str();
        let (series, point) = match request.normalized {
            true => (&record.series.parts, record.point),
            false => (&record.series.spelled, if shown.is_empty() { record.point } else { shown }),
        };
        let mut numbers: [String; 3] = Default::default();
        let mut row: SmallVec<[&str; 16]> = series.iter().map(String::as_str).collect();
        row.insert(dataset.mapping.point, point);
        row.extend(
            labels
                .iter()
                .copied()
                .chain(self.padded[..revisions.len() * values.len()].iter().map(String::as_str)),
        );
        if request.history || request.lineage {
            let last = revisions.last().copied().flatten();
            let origin = match last {
                Some(revision) => origins.get(&revision.reading_id),
                None => {
                    origins.values().filter(|(edition, _)| Some(*edition) == retracted_by).min()
                }
            };
            if let Some(Revision { number, revises, line, .. }) = last {
                numbers = [Some(*number), *revises, Some(*line)]
                    .map(|number| number.map(|number| number.to_string()).unwrap_or_default());
            }
            let [import, file, mapping] =
                origin.map_or([""; 3], |(_, cells)| cells.each_ref().map(String::as_str));
            row.extend([&numbers[0], &numbers[1], import, file, &numbers[2], mapping]);
        }
        (self.on_row)(&row)
    }
}
