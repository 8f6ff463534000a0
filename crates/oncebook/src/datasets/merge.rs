//! Compares an edition's rows with what is stored, and writes those that say something new.

use std::borrow::Cow;
use std::sync::mpsc::sync_channel;

use oncebook_core::dataset::{Edition, Precedence};
use oncebook_core::refusal::Code;
use oncebook_store::{Rows, Value, values};
use roaring::RoaringBitmap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Shelf};
use super::catalog::{Dataset, Statements, StoredEdition};
use super::lookup::{Found, Lookup, Standing};
use super::parse::Parsed;
use super::scan::{Revision, new_digest};
use super::tables::{EDITION_READING, FIRST_REVISION, LATER_REVISION, SERIES};
use crate::book::{Commit, Engine};
use crate::error::no_room;
use crate::{Error, Result};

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

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Helpers<'a> {
    /// Only if the commit has added no observation yet.
    pub engine: Option<&'a Engine>,
    pub progress: Option<Progress>,
}

#[derive(Debug)]
pub(super) struct Merged {
    pub statements: Statements,
    pub counts: RowCounts,
    /// How many of its keys had a value just before it.
    pub kept: u64,
    /// Those that it puts out of date, or that it adds out of date, unless it is a snapshot or was read before.
    pub superseded: RoaringBitmap,
}

/// A row of a batch that becomes a revision.
#[derive(Clone, Copy)]
struct Added {
    series_id: i64,
    at: usize,
    id: u32,
    number: u32,
    revises: Option<u32>,
}

struct Merge {
    dataset_id: i64,
    position: i64,
    reading_id: i64,
    has_later_snapshot: bool,
    next_id: u32,
    /// The last batch's last series, which the next may go on with.
    last_series: Option<(String, i64)>,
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
    helpers: Helpers<'_>,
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
        has_later_snapshot: after.iter().any(|later| later.is_snapshot),
        next_id: stored,
        last_series: None,
        stated: RoaringBitmap::new(),
        superseded: RoaringBitmap::new(),
        counts: RowCounts { repeats: parsed.rows - parsed.sorted.keys, ..RowCounts::default() },
        kept: 0,
        kept_of_own: 0,
    };
    let views = [Precedence::of(own), Precedence::of(before.iter().rev()), Precedence::of(after)];
    let (lookup, batches) =
        (&Lookup { dataset_id: dataset.id, is_empty: stored == 0, views }, &parsed.sorted.batches);
    let tell = |written| helpers.progress.inspect(|tell| tell(written, parsed.sorted.keys));
    commit.sql.expect_one_pass()?;
    tell(0);
    let reading_id = merge.reading_id;
    let digest = std::thread::scope(|threads| {
        let (written_batches, to_digest) = sync_channel::<(Cow<'_, Batch>, Vec<Added>)>(2);
        let digesting = threads.spawn(move || {
            let mut digest = new_digest();
            for (batch, added) in to_digest {
                for row in added {
                    row.revision(&batch, reading_id).spell(
                        &mut digest,
                        row.series_id,
                        batch.point(row.at),
                    );
                }
            }
            digest.finish()
        });
        // Under the lock, another connection sees what this one does, and looks up every second batch.
        let (sender, helped) = sync_channel(2);
        let engine = helpers.engine.filter(|_| stored > 0 && batches.len() > 1);
        if let Some(engine) = engine {
            threads.spawn(move || {
                let looked_up = engine.read(|sql| {
                    sql.expect_one_pass()?;
                    for batch in batches.iter().skip(1).step_by(2) {
                        if sender
                            .send(Ok(lookup.find(sql, &*shelf.get(batch).map_err(no_room)?)?))
                            .is_err()
                        {
                            break;
                        }
                    }
                    Ok(())
                });
                looked_up.err().map(|error| sender.send(Err(error)))
            });
        }
        let mut written = 0;
        for (at, batch) in batches.iter().enumerate() {
            let batch = shelf.get(batch).map_err(no_room)?;
            let found = match engine.filter(|_| at % 2 == 1) {
                Some(_) => helped.recv().expect("looking up does not panic"),
                None => lookup.find(&mut commit.sql, &batch),
            };
            let added = merge.write(commit, &batch, found?)?;
            written += batch.len() as u64;
            written_batches.send((batch, added)).expect("digesting does not panic");
            tell(written);
        }
        drop(written_batches);
        Ok::<_, Error>(digesting.join().expect("digesting does not panic"))
    })?;
    let Merge { stated, next_id, counts, kept, superseded, .. } = merge;
    Ok(Merged {
        statements: Statements { stated, digest, observations: next_id },
        counts: RowCounts {
            retracted: own.first().map_or(0, |own| own.stated.len() - merge.kept_of_own),
            ..counts
        },
        kept,
        superseded,
    })
}

impl Merge {
    fn write(
        &mut self,
        commit: &mut Commit<'_>,
        batch: &Batch,
        found: Found,
    ) -> Result<Vec<Added>> {
        let Found { series: mut known, standings } = found;
        let continued = self.last_series.as_ref().filter(|(key, _)| key == batch.series(0)[0]);
        known[0] = continued.map(|(_, id)| *id).or(known[0]);
        let (mut series_rows, mut added) = (Rows::new(&SERIES), Vec::new());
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
                    let ([own, before, _], last) = (standing.neighbours, standing.last_revision);
                    let revises = [own.revision, before.revision, last]
                        .into_iter()
                        .find(|number| *number > 0);
                    added.push(Added { series_id, at, id, number: last + 1, revises });
                }
            }
            self.last_series = (at + 1 == batch.series_count()).then(|| (key.into(), series_id));
        }
        stated.sort_unstable();
        self.stated.extend(stated);
        commit.append(&series_rows)?;
        let (mut first, mut later) =
            (Rows::with_capacity(&FIRST_REVISION, added.len()), Rows::new(&LATER_REVISION));
        for row in &added {
            let Revision { id, number, revises, reading_id, line, cells, spelled } =
                row.revision(batch, self.reading_id);
            let (series_id, point, id, spelled) =
                (row.series_id, batch.point(row.at), i64::from(id), Value::unless_empty(spelled));
            match number {
                1 => first.push(values![series_id, point, id, reading_id, line, cells, spelled]),
                _ => later.push(values![
                    series_id, point, number, revises, id, reading_id, line, cells, spelled
                ]),
            }
        }
        commit.sql.insert(&first)?;
        commit.sql.insert(&later)?;
        Ok(added)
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
}

impl Added {
    #[inline]
    fn revision(self, batch: &Batch, reading_id: i64) -> Revision<&str> {
        let row = batch.row(self.at);
        Revision {
            id: self.id,
            cells: row.cells,
            spelled: row.point[1],
            number: self.number.into(),
            revises: self.revises.map(i64::from),
            reading_id,
            line: row.line.into(),
        }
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
