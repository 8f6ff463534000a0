//! Walks a dataset in the order of its keys, and gives each key with all its revisions.

use oncebook_core::dataset::{Edition, Filter, Precedence, cells};
use oncebook_core::spelling::Spelling;
use oncebook_store::{Row, Rows, Transaction, values};
use roaring::RoaringBitmap;

use super::catalog::Dataset;
use super::tables::SUPERSEDED;
use crate::Result;
use crate::error::damaged;

const SERIES_PER_PAGE: i64 = 4096;

/// How much of each revision is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    Ids,
    Values,
    Lineage,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Revision<T = String> {
    pub id: u32,
    pub cells: T,
    /// How the file wrote the point, if otherwise.
    pub spelled: T,
    pub number: i64,
    pub revises: Option<i64>,
    pub reading_id: i64,
    pub line: i64,
}

#[derive(Debug)]
pub(super) struct Series {
    pub id: i64,
    key: String,
    pub parts: Vec<String>,
    /// As the file wrote them.
    pub spelled: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Record<'a> {
    pub series: &'a Series,
    pub point: &'a str,
    pub revisions: &'a [Revision],
}

/// Gathers the rows of one key, in buffers that it keeps.
#[derive(Default)]
struct Gathering {
    series: usize,
    point: String,
    revisions: Vec<Revision>,
    count: usize,
}

impl<T: AsRef<str>> Revision<T> {
    /// Adds its row to its reading's digest.
    #[inline]
    pub fn spell(&self, digest: &mut Spelling, series_id: i64, point: &str) {
        digest
            .number(series_id)
            .text(point)
            .number(self.number)
            .number(self.id.into())
            .number(self.line);
        digest
            .text(self.cells.as_ref())
            .number(self.revises.unwrap_or(0))
            .text(self.spelled.as_ref());
    }
}

pub(super) fn new_digest() -> Spelling {
    Spelling::new("observations 1")
}

impl<'a> Record<'a> {
    #[inline]
    pub fn holder(&self, precedence: &Precedence) -> Option<&'a Revision> {
        precedence.holder(self.revisions, |revision| revision.id)
    }
}

impl Dataset {
    /// Gives only the keys that pass those of `filters` that are on the key.
    pub fn scan(
        &self,
        sql: &mut Transaction<'_>,
        filters: &[Filter],
        depth: Depth,
        mut on_record: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let (parts, point) = (self.mapping.key.len(), self.mapping.point);
        let on = |place: usize| filters.iter().filter(move |filter| filter.place == place);
        let only = |place: usize| on(place).find_map(Filter::only_value);
        let places = || (0..parts).filter(|place| *place != point);
        let passes = |series: &Series| {
            places()
                .zip(&series.parts)
                .all(|(place, part)| on(place).all(|filter| filter.passes(part)))
        };
        // Every key starts with a bracket.
        let (mut after, mut last) = (String::new(), "]".to_owned());
        if let Some(parts) = places().map(only).collect::<Option<Vec<_>>>() {
            last.clear();
            cells::join(&mut last, parts);
            after = last[..last.len() - 1].into();
        }
        let columns =
            ["", ", o.cells, o.spelled", ", o.cells, o.spelled, o.reading_id, o.file_line"]
                [depth as usize];
        let at_the_point = if only(point).is_some() { "AND o.point = ?4" } else { "" };
        // Each half comes in order, so the database only merges them.
        let [first, later] = [("first", "1", "CAST(NULL AS BIGINT)"), ("later", "o.revision", "o.revises")].map(|(table, revision, revises)| {
            format!(
                "SELECT o.series_id, o.point, o.id{columns}, {revision} AS revision, {revises}, s.key FROM series s CROSS JOIN {table}_revision o
                 WHERE o.series_id = s.id AND s.dataset_id = ?1 AND s.key >= ?2 AND s.key <= ?3 {at_the_point}"
            )
        });
        let observations = format!("{first} UNION ALL {later} ORDER BY key, point, revision");
        let mut on_record =
            |record: Record<'_>| match on(point).all(|filter| filter.passes(record.point)) {
                true => on_record(record),
                false => Ok(()),
            };
        loop {
            let next = "SELECT id, key, spelled FROM series WHERE dataset_id = ?1 AND key > ?2 AND key <= ?3 ORDER BY key LIMIT ?4";
            let page = sql.all(
                next,
                &values![self.id, after.as_str(), last.as_str(), SERIES_PER_PAGE],
                |row| Series::of(row, parts - 1),
            )?;
            for run in page.split(|series| !passes(series)).filter(|run| !run.is_empty()) {
                let bounds = values![
                    self.id,
                    run[0].key.as_str(),
                    run[run.len() - 1].key.as_str(),
                    only(point)
                ];
                let (mut gathering, mut failure) = (Gathering::default(), None);
                let read = sql.for_each(
                    &observations,
                    &bounds[..3 + usize::from(only(point).is_some())],
                    |row| {
                        let (series_id, point): (i64, &str) = (row.get(0)?, row.get(1)?);
                        if run[gathering.series].id != series_id || gathering.point != point {
                            gathering
                                .give(run, &mut on_record)
                                .map_err(|error| damaged(failure.insert(error)))?;
                            let ahead = run[gathering.series..]
                                .iter()
                                .position(|series| series.id == series_id);
                            gathering.series +=
                                ahead.ok_or_else(|| damaged("the series are out of order"))?;
                            point.clone_into(&mut gathering.point);
                        }
                        gathering.take(row, depth)
                    },
                );
                failure.map_or_else(|| Ok(read?), Err)?;
                gathering.give(run, &mut on_record)?;
            }
            match page.last().filter(|_| page.len() as i64 == SERIES_PER_PAGE) {
                Some(series) => after.clone_from(&series.key),
                None => return Ok(()),
            }
        }
    }

    /// The observations that are not the latest of their keys, by `editions`, and how many are.
    pub fn superseded_by(
        &self,
        sql: &mut Transaction<'_>,
        editions: &[Edition],
    ) -> Result<(RoaringBitmap, u64)> {
        let (latest, mut superseded, mut holding) =
            (Precedence::of(editions.iter().rev()), RoaringBitmap::new(), 0);
        self.scan(sql, &[], Depth::Ids, |record| {
            let holder = record.holder(&latest).map(|revision| revision.id);
            holding += u64::from(holder.is_some());
            superseded.extend(
                record
                    .revisions
                    .iter()
                    .map(|revision| revision.id)
                    .filter(|id| Some(*id) != holder),
            );
            Ok(())
        })?;
        Ok((superseded, holding))
    }

    pub fn stored_superseded(&self, sql: &mut Transaction<'_>) -> Result<RoaringBitmap> {
        let (stored, mut ids) =
            ("SELECT observation_id FROM superseded WHERE dataset_id = ?1", RoaringBitmap::new());
        sql.for_each(stored, &values![self.id], |row| {
            row.get::<i64>(0).map(|id| _ = ids.insert(id as u32))
        })?;
        Ok(ids)
    }

    pub fn supersede(&self, sql: &mut Transaction<'_>, ids: &RoaringBitmap) -> Result<()> {
        let mut ids = ids.iter().peekable();
        while ids.peek().is_some() {
            let mut rows = Rows::new(&SUPERSEDED);
            ids.by_ref().take(1 << 15).for_each(|id| rows.push(values![self.id, i64::from(id)]));
            sql.insert(&rows)?;
        }
        Ok(())
    }

    /// Brings the view up to date after a change that may concern any key. Returns how many keys it has.
    pub fn review_superseded(&self, sql: &mut Transaction<'_>) -> Result<u64> {
        let editions = self.editions(sql, i64::MAX)?;
        let ((wanted, holding), stored) =
            (self.superseded_by(sql, &editions)?, self.stored_superseded(sql)?);
        let revived = &stored - &wanted;
        let Some((first, last)) = revived.min().zip(revived.max()) else {
            return self.supersede(sql, &(wanted - stored)).map(|()| holding);
        };
        let clear =
            "DELETE FROM superseded WHERE dataset_id = ?1 AND observation_id BETWEEN ?2 AND ?3";
        sql.execute(clear, &values![self.id, i64::from(first), i64::from(last)])?;
        let mut kept = stored;
        kept.remove_range(first..=last);
        self.supersede(sql, &(wanted - kept)).map(|()| holding)
    }
}

impl Series {
    fn of(row: Row<'_>, width: usize) -> oncebook_store::Result<Self> {
        let split = |text| cells::split(text).into_iter().map(String::from).collect::<Vec<_>>();
        let key = row.text(1)?;
        let (parts, spelled) = (split(key), split(row.get::<Option<&str>>(2)?.unwrap_or(key)));
        if [parts.len(), spelled.len()] != [width; 2] {
            return Err(damaged(format_args!("{key:?} is no key of its dataset")));
        }
        Ok(Self { id: row.get(0)?, key: key.into(), parts, spelled })
    }
}

impl Gathering {
    #[inline]
    fn take(&mut self, row: Row<'_>, depth: Depth) -> oncebook_store::Result<()> {
        if self.count == self.revisions.len() {
            self.revisions.push(Revision::default());
        }
        let revision = &mut self.revisions[self.count];
        self.count += 1;
        revision.id = row.get::<i64>(2)? as u32;
        if depth >= Depth::Values {
            row.text(3)?.clone_into(&mut revision.cells);
            row.text(4)?.clone_into(&mut revision.spelled);
        }
        if depth == Depth::Lineage {
            (revision.number, revision.revises) = (row.get(7)?, row.get(8)?);
            (revision.reading_id, revision.line) = (row.get(5)?, row.get(6)?);
        }
        Ok(())
    }

    #[inline]
    fn give(
        &mut self,
        run: &[Series],
        on_record: &mut impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        match &self.revisions[..std::mem::take(&mut self.count)] {
            [] => Ok(()),
            revisions => {
                on_record(Record { series: &run[self.series], point: &self.point, revisions })
            }
        }
    }
}
