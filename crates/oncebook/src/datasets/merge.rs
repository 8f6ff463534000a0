//! Compares an edition's rows with what is stored, and writes those that say something new.

use foldhash::HashMap;
use oncebook_core::dataset::{Edition, Precedence};
use oncebook_core::refusal::Code;
use oncebook_core::spelling::Spelling;
use oncebook_store::{Rows, Transaction, Value, values};
use roaring::RoaringBitmap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Shelf};
use super::catalog::{Dataset, Statements, StoredEdition};
use super::parse::Parsed;
use super::scan::{Revision, new_digest};
use super::tables::{EDITION_READING, OBSERVATION, SERIES};
use crate::Result;
use crate::book::Commit;
use crate::error::no_room;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RowCounts {
    /// Keys that had no value.
    pub new: u64,
    /// Rows that say what was known already, and add nothing.
    pub repeats: u64,
    /// Keys that get a new revision.
    pub corrections: u64,
    /// Keys that no longer have a value.
    pub retracted: u64,
}

/// Is told how many of a file's keys have been written, and how many it has.
pub type Progress = fn(u64, u64);

#[derive(Debug)]
pub(super) struct Merged {
    pub statements: Statements,
    pub counts: RowCounts,
    /// How many of its keys had a value just before it.
    pub kept: u64,
    /// Those that it puts out of date, or that it adds out of date, unless it is a snapshot or was read before.
    pub superseded: RoaringBitmap,
}

/// The stored revision that holds for a row's key from one point of view.
#[derive(Clone, Copy, Default)]
struct Neighbour {
    /// Zero if there is none.
    rank: u32,
    id: u32,
    revision: u32,
    is_equal: bool,
}

#[derive(Clone, Copy, Default)]
struct Standing {
    /// By the edition's own earlier reading, by the editions before it, and by those after it.
    neighbours: [Neighbour; 3],
    last_revision: u32,
}

struct Merge {
    dataset_id: i64,
    position: i64,
    reading_id: i64,
    /// For each of the neighbours.
    views: [Precedence; 3],
    has_later_snapshot: bool,
    stored: u32,
    next_id: u32,
    /// The last batch's last series, which the next may go on with.
    last_series: Option<(String, i64)>,
    digest: Spelling,
    stated: RoaringBitmap,
    superseded: RoaringBitmap,
    counts: RowCounts,
    kept: u64,
    kept_of_own: u64,
}

/// `editions` are those that count. The caller must take the next position for its event.
pub(super) fn merge(
    commit: &mut Commit<'_>,
    (dataset, editions): (&Dataset, &[Edition]),
    edition: &StoredEdition,
    (parsed, shelf): (&Parsed, &Shelf),
    progress: Option<Progress>,
) -> Result<Merged> {
    let (before, rest) = editions
        .split_at(editions.partition_point(|other| other.rank() < (edition.known_at, edition.id)));
    let (own, after) =
        rest.split_at(rest.iter().take_while(|other| other.id == edition.id).count());
    let stored = dataset.observations(&mut commit.sql)?;
    if u64::from(stored) + parsed.sorted.keys > u32::MAX.into() {
        return Err(Code::TooLarge
            .because(format!("a dataset holds {} revisions at most", u32::MAX))
            .into());
    }
    let mut merge = Merge {
        dataset_id: dataset.id,
        position: commit.position() + 1,
        reading_id: commit.next_id(&EDITION_READING)?,
        views: [Precedence::of(own), Precedence::of(before.iter().rev()), Precedence::of(after)],
        has_later_snapshot: after.iter().any(|later| later.is_snapshot),
        stored,
        next_id: stored,
        last_series: None,
        digest: new_digest(),
        stated: RoaringBitmap::new(),
        superseded: RoaringBitmap::new(),
        counts: RowCounts { repeats: parsed.rows - parsed.sorted.keys, ..RowCounts::default() },
        kept: 0,
        kept_of_own: 0,
    };
    let mut written = 0;
    progress.inspect(|tell| tell(written, parsed.sorted.keys));
    for batch in &parsed.sorted.batches {
        let batch = shelf.get(batch).map_err(no_room)?;
        merge.write(commit, &batch)?;
        written += batch.len() as u64;
        progress.inspect(|tell| tell(written, parsed.sorted.keys));
    }
    let Merge { mut digest, stated, next_id, counts, kept, superseded, .. } = merge;
    Ok(Merged {
        statements: Statements { stated, digest: digest.finish(), observations: next_id },
        counts: RowCounts {
            retracted: own.first().map_or(0, |own| own.stated.len() - merge.kept_of_own),
            ..counts
        },
        kept,
        superseded,
    })
}

impl Merge {
    fn write(&mut self, commit: &mut Commit<'_>, batch: &Batch) -> Result<()> {
        let known = self.known_series(&mut commit.sql, batch)?;
        let standings = self.standings(&mut commit.sql, batch, &known)?;
        let (mut series_rows, mut rows) =
            (Rows::new(&SERIES), Rows::with_capacity(&OBSERVATION, batch.len()));
        let (mut next_series, mut stated) =
            (commit.next_id(&SERIES)?.., Vec::with_capacity(batch.len()));
        for (at, known) in known.into_iter().enumerate() {
            let [key, spelled] = batch.series(at);
            let series_id = known.unwrap_or_else(|| {
                let id = next_series.next().expect("ids do not run out");
                series_rows.push(values![
                    id,
                    self.position,
                    self.dataset_id,
                    key,
                    Value::unless_empty(spelled)
                ]);
                id
            });
            for at in batch.rows_of(at) {
                let standing = standings.get(at).copied().unwrap_or_default();
                let (id, is_new) = self.decide(&standing);
                stated.push(id);
                if is_new {
                    let (row, [own, before, _]) = (batch.row(at), standing.neighbours);
                    let revised = [own.revision, before.revision, standing.last_revision]
                        .into_iter()
                        .find(|number| *number > 0);
                    let revision = Revision {
                        id,
                        cells: row.cells,
                        spelled: row.point[1],
                        number: i64::from(standing.last_revision) + 1,
                        revises: revised.map(i64::from),
                        reading_id: self.reading_id,
                        line: row.line.into(),
                    };
                    revision.spell(&mut self.digest, series_id, row.point[0]);
                    let Revision { number, reading_id, line, cells, revises, spelled, .. } =
                        revision;
                    rows.push(values![
                        series_id,
                        row.point[0],
                        number,
                        i64::from(id),
                        reading_id,
                        line,
                        cells,
                        revises,
                        Value::unless_empty(spelled)
                    ]);
                }
            }
            self.last_series = (at + 1 == batch.series_count()).then(|| (key.into(), series_id));
        }
        stated.sort_unstable();
        self.stated.extend(stated);
        commit.append(&series_rows)?;
        Ok(commit.sql.insert(&rows)?)
    }

    /// The observation that a row states, and whether that must be added.
    #[inline]
    fn decide(&mut self, Standing { neighbours, .. }: &Standing) -> (u32, bool) {
        let [own, before, after] = neighbours;
        let equal = neighbours.iter().find(|neighbour| neighbour.is_equal);
        let id = equal.map_or(self.next_id, |equal| equal.id);
        self.kept += u64::from(before.rank > 0);
        self.kept_of_own += u64::from(own.rank > 0);
        if equal.is_some() {
            self.counts.repeats += 1;
            return (id, false);
        }
        match neighbours.iter().any(|neighbour| neighbour.rank > 0) {
            true => self.counts.corrections += 1,
            false => self.counts.new += 1,
        }
        if after.rank > 0 || self.has_later_snapshot {
            self.superseded.insert(id);
        } else if before.rank > 0 {
            self.superseded.insert(before.id);
        }
        self.next_id += 1;
        (id, true)
    }

    fn known_series(&self, sql: &mut Transaction<'_>, batch: &Batch) -> Result<Vec<Option<i64>>> {
        let keys: Vec<&str> = (0..batch.series_count()).map(|at| batch.series(at)[0]).collect();
        let mut ids = vec![None; keys.len()];
        ids[0] = self.last_series.as_ref().filter(|(key, _)| key == keys[0]).map(|(_, id)| *id);
        let wanted: Vec<Value<'_>> =
            keys.iter().filter(|_| self.stored > 0).map(|key| (*key).into()).collect();
        let find = "SELECT id, key FROM series WHERE dataset_id = ?1 AND key = ANY(?2)";
        sql.for_each_of(find, &values![self.dataset_id], &wanted, |row| {
            if let Ok(at) = keys.binary_search(&row.text(1)?) {
                ids[at] = Some(row.get(0)?);
            }
            Ok(())
        })?;
        Ok(ids)
    }

    /// For each row, or for none if the dataset is empty.
    fn standings(
        &self,
        sql: &mut Transaction<'_>,
        batch: &Batch,
        known: &[Option<i64>],
    ) -> Result<Vec<Standing>> {
        if self.stored == 0 {
            return Ok(Vec::new());
        }
        let mut standings = vec![Standing::default(); batch.len()];
        let rows_by_id: HashMap<i64, _> = (known.iter().enumerate())
            .filter_map(|(at, id)| Some(((*id)?, batch.rows_of(at))))
            .collect();
        let points: Vec<&str> = (0..batch.len()).map(|at| batch.point(at)).collect();
        // Series whose rows span the same points are read together.
        let mut by_span: HashMap<[&str; 2], Vec<Value<'_>>> = HashMap::default();
        for (id, rows) in known.iter().flatten().map(|id| (id, &rows_by_id[id])) {
            by_span
                .entry([points[rows.start], points[rows.end - 1]])
                .or_default()
                .push((*id).into());
        }
        let find = "SELECT series_id, point, id, revision, cells FROM observation WHERE point BETWEEN ?1 AND ?2 AND series_id = ANY(?3)";
        let (mut series_id, mut rows, mut next) = (0, 0..0, 0);
        for ([first, last], ids) in by_span {
            sql.for_each_of(find, &values![first, last], &ids, |row| {
                let (of_row, point): (i64, &str) = (row.get(0)?, row.get(1)?);
                if of_row != series_id {
                    (series_id, rows) = (of_row, rows_by_id[&of_row].clone());
                    next = rows.start;
                }
                let found = match rows.contains(&next) && points[next] == point {
                    true => Ok(next - rows.start),
                    false => points[rows.clone()].binary_search(&point),
                };
                let Ok(at) = found.map(|at| rows.start + at) else { return Ok(()) };
                next = at + 1;
                let (id, revision) = (row.get::<i64>(2)? as u32, row.get::<i64>(3)? as u32);
                let (standing, is_equal) = (&mut standings[at], row.text(4)? == batch.cells(at));
                standing.last_revision = standing.last_revision.max(revision);
                for (neighbour, view) in standing.neighbours.iter_mut().zip(&self.views) {
                    if view.rank(id) > neighbour.rank {
                        *neighbour = Neighbour { rank: view.rank(id), id, revision, is_equal };
                    }
                }
                Ok(())
            })?;
        }
        Ok(standings)
    }
}

impl std::ops::AddAssign for RowCounts {
    fn add_assign(&mut self, other: Self) {
        self.new += other.new;
        self.repeats += other.repeats;
        self.corrections += other.corrections;
        self.retracted += other.retracted;
    }
}
