//! What is stored for the keys of a batch.

use foldhash::HashMap;
use oncebook_core::dataset::Precedence;
use oncebook_store::{Transaction, Value, values};

use super::batch::Batch;
use crate::Result;

#[derive(Debug)]
pub(super) struct Lookup {
    pub dataset_id: i64,
    pub is_empty: bool,
    /// For each of a key's neighbours.
    pub views: [Precedence; 3],
}

pub(super) struct Found {
    /// The id of each series that is stored.
    pub series: Vec<Option<i64>>,
    /// For each row, or for none if the dataset is empty.
    pub standings: Vec<Standing>,
}

/// The stored revision that holds for a row's key from one point of view.
#[derive(Clone, Copy, Default)]
pub(super) struct Neighbour {
    /// Zero if there is none.
    pub rank: u32,
    pub id: u32,
    pub revision: u32,
    pub is_equal: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    /// By the edition's own earlier reading, by the editions before it, and by those after it.
    pub neighbours: [Neighbour; 3],
    pub last_revision: u32,
}

impl Lookup {
    pub fn find(&self, sql: &mut Transaction<'_>, batch: &Batch) -> Result<Found> {
        if self.is_empty {
            return Ok(Found { series: vec![None; batch.series_count()], standings: Vec::new() });
        }
        let series = self.known_series(sql, batch)?;
        Ok(Found { standings: self.standings(sql, batch, &series)?, series })
    }

    fn known_series(&self, sql: &mut Transaction<'_>, batch: &Batch) -> Result<Vec<Option<i64>>> {
        let keys: Vec<&str> = (0..batch.series_count()).map(|at| batch.series(at)[0]).collect();
        let mut ids = vec![None; keys.len()];
        let wanted: Vec<Value<'_>> = keys.iter().map(|key| (*key).into()).collect();
        let find = "SELECT id, key FROM series WHERE dataset_id = ?1 AND key = ANY(?2)";
        sql.for_each_of(find, &values![self.dataset_id], &wanted, |row| {
            if let Ok(at) = keys.binary_search(&row.text(1)?) {
                ids[at] = Some(row.get(0)?);
            }
            Ok(())
        })?;
        Ok(ids)
    }

    fn standings(
        &self,
        sql: &mut Transaction<'_>,
        batch: &Batch,
        known: &[Option<i64>],
    ) -> Result<Vec<Standing>> {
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
        let (mut series_id, mut rows, mut next) = (0, 0..0, 0);
        for (([first, last], ids), is_later) in
            by_span.iter().flat_map(|span| [(span, false), (span, true)])
        {
            let from =
                if is_later { ", revision FROM later_revision" } else { " FROM first_revision" };
            let find = format!(
                "SELECT series_id, point, id, cells{from} WHERE point BETWEEN ?1 AND ?2 AND series_id = ANY(?3)"
            );
            sql.for_each_of(&find, &values![*first, *last], ids, |row| {
                let (of_row, point): (i64, _) = (row.get(0)?, row.text_bytes(1)?);
                if of_row != series_id {
                    (series_id, rows) = (of_row, rows_by_id[&of_row].clone());
                    next = rows.start;
                }
                let found = match rows.contains(&next) && points[next].as_bytes() == point {
                    true => Ok(next - rows.start),
                    false => points[rows.clone()].binary_search_by(|own| own.as_bytes().cmp(point)),
                };
                let Ok(at) = found.map(|at| rows.start + at) else { return Ok(()) };
                next = at + 1;
                let id = row.get::<i64>(2)? as u32;
                let revision = if is_later { row.get::<i64>(4)? as u32 } else { 1 };
                let (standing, is_equal) =
                    (&mut standings[at], row.text_bytes(3)? == batch.cells(at).as_bytes());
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
