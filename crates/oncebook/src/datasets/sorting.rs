//! Sorts a file's observations by key in bounded memory: in runs, which are then merged. Equal rows
//! collapse, and two values for one key are a fault.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::io;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use oncebook_core::text::Text;
use oncebook_formats::{Fault, MAX_LISTED_FAULTS};

use super::batch::{Batch, Row, Shelf, Shelved, Spelled, Texts};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 512 << 10;
const RUN_BYTES: usize = 64 << 20;
/// A row's series, its point and its place each have so many bits in the number that is sorted.
const RUN_BITS: usize = 21;

/// The distinct series or points of a run. Each is parsed once, however many rows have it.
#[derive(Debug, Default)]
pub(super) struct Parts {
    /// It holds only places in `written`, and so stays in the processor's cache.
    by_spelling: HashTable<u32>,
    hasher: RandomState,
    written: Texts,
    /// Two for each.
    texts: Texts,
}

/// Rows in the file's order.
#[derive(Debug, Default)]
pub(super) struct Run {
    pub series: Parts,
    pub points: Parts,
    rows: Vec<Unsorted>,
    cell_bytes: usize,
}

/// Short cells stand in the row itself, so that fetching it is one read from memory.
#[derive(Clone, Debug)]
pub(super) struct Unsorted {
    pub series: u32,
    pub point: u32,
    pub line: u32,
    pub cells: Text,
}

#[derive(Debug, Default)]
pub(super) struct Sorted {
    pub batches: Vec<Shelved>,
    pub keys: u64,
    /// The first of them.
    pub conflicts: Vec<Fault>,
}

struct Writer<'a> {
    shelf: &'a Shelf,
    batch: Batch,
    sorted: Sorted,
}

struct Cursor<'a> {
    batch: Cow<'a, Batch>,
    later: std::slice::Iter<'a, Shelved>,
    series: usize,
    row: usize,
}

impl Parts {
    /// `parse` gives its one spelling and the file's own.
    #[inline]
    pub fn id_of<E>(
        &mut self,
        written: &str,
        parse: impl FnOnce() -> Result<[String; 2], E>,
    ) -> Result<u32, E> {
        let hash = self.hasher.hash_one(written);
        if let Some(id) =
            self.by_spelling.find(hash, |id| self.written.get(*id as usize) == written)
        {
            return Ok(*id);
        }
        let ([normal, spelled], id) = (parse()?, self.by_spelling.len() as u32);
        self.texts.push(&normal);
        self.texts.push(if spelled == normal { "" } else { &spelled });
        self.written.push(written);
        self.by_spelling
            .insert_unique(hash, id, |id| self.hasher.hash_one(self.written.get(*id as usize)));
        Ok(id)
    }

    #[inline]
    fn get(&self, id: u32) -> Spelled<'_> {
        [self.texts.get(2 * id as usize), self.texts.get(2 * id as usize + 1)]
    }

    /// Equal ones have one rank, however they were written.
    fn ranks(&self) -> Vec<u64> {
        let mut order: Vec<(&str, u32)> =
            (0..self.texts.len() as u32 / 2).map(|id| (self.get(id)[0], id)).collect();
        order.sort_unstable();
        let mut ranks = vec![0; order.len()];
        for (rank, equal) in (0..).zip(order.chunk_by(|a, b| a.0 == b.0)) {
            equal.iter().for_each(|(_, id)| ranks[*id as usize] = rank);
        }
        ranks
    }

    fn bytes(&self) -> usize {
        2 * (self.texts.bytes() + self.written.bytes()) + 40 * self.by_spelling.len()
    }
}

impl Run {
    #[inline]
    pub fn push(&mut self, row: Unsorted) {
        if self.rows.len() == 4096 {
            // Room that is not used costs nothing, and spares copies.
            self.rows.reserve_exact(RUN_BYTES / size_of::<Unsorted>());
        }
        self.cell_bytes += if row.cells.is_heap_allocated() { row.cells.len() } else { 0 };
        self.rows.push(row);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        let bytes = self.series.bytes()
            + self.points.bytes()
            + self.cell_bytes
            + (size_of::<Unsorted>() + 8) * self.rows.len();
        bytes > RUN_BYTES || self.rows.len() == 1 << RUN_BITS
    }

    pub fn sort(self, shelf: &Shelf) -> io::Result<Sorted> {
        let (series_ranks, point_ranks) = (self.series.ranks(), self.points.ranks());
        let number = |(at, Unsorted { series, point, .. }): (u64, &Unsorted)| {
            (series_ranks[*series as usize] << RUN_BITS | point_ranks[*point as usize]) << RUN_BITS
                | at
        };
        let mut order: Vec<u64> = (0..).zip(&self.rows).map(number).collect();
        // Each thread sorts one half. Rows with one key must stay together.
        let middle = order.len() / 2;
        let key = (middle > 0).then(|| *order.select_nth_unstable(middle).1 >> RUN_BITS);
        let mut cut = middle;
        for at in (0..middle).rev() {
            if Some(order[at] >> RUN_BITS) == key {
                cut -= 1;
                order.swap(at, cut);
            }
        }
        let (first, second) = order.split_at_mut(cut);
        let (mut first, second) = std::thread::scope(|threads| {
            let second = threads.spawn(|| self.gather(second, shelf));
            Ok::<_, io::Error>((
                self.gather(first, shelf)?,
                second.join().expect("sorting does not panic")?,
            ))
        })?;
        first.keys += second.keys;
        first.batches.extend(second.batches);
        first.conflicts.extend(second.conflicts);
        Ok(first)
    }

    fn gather(&self, order: &mut [u64], shelf: &Shelf) -> io::Result<Sorted> {
        order.sort_unstable();
        let mut writer = Writer::new(shelf);
        for numbers in order.chunks(1024) {
            // In a short loop of their own, the reads from memory overlap.
            let rows: Vec<_> = numbers
                .iter()
                .map(|number| self.rows[(number % (1 << RUN_BITS)) as usize].clone())
                .collect();
            for Unsorted { series, point, line, cells } in &rows {
                writer.push(
                    self.series.get(*series),
                    Row { point: self.points.get(*point), cells, line: *line },
                )?;
            }
        }
        writer.finish()
    }
}

/// `runs` are in the file's order.
pub(super) fn merge(mut runs: Vec<Sorted>, shelf: &Shelf) -> io::Result<Sorted> {
    if runs.len() == 1 {
        return Ok(runs.remove(0));
    }
    let mut writer = Writer::new(shelf);
    writer.sorted.conflicts =
        runs.iter().flat_map(|run| run.conflicts.clone()).take(MAX_LISTED_FAULTS).collect();
    let mut cursors = Vec::new();
    for run in &runs {
        let mut later = run.batches.iter();
        if let Some(first) = later.next() {
            cursors.push(Cursor { batch: shelf.get(first)?, later, series: 0, row: 0 });
        }
    }
    // The next row's cursor is the last.
    let mut order: Vec<usize> = (0..cursors.len()).collect();
    order.sort_by(|a, b| cursors[*b].rank().cmp(&cursors[*a].rank()));
    while let Some(at) = order.pop() {
        let cursor = &mut cursors[at];
        writer.push(cursor.batch.series(cursor.series), cursor.batch.row(cursor.row))?;
        if cursor.advance(shelf)? {
            let rank = cursors[at].rank();
            order.insert(order.partition_point(|other| cursors[*other].rank() > rank), at);
        }
    }
    writer.finish()
}

impl Cursor<'_> {
    fn rank(&self) -> (&str, &str, u32) {
        let row = self.batch.row(self.row);
        (self.batch.series(self.series)[0], row.point[0], row.line)
    }

    /// False at the end.
    fn advance(&mut self, shelf: &Shelf) -> io::Result<bool> {
        self.row += 1;
        self.series += usize::from(self.row == self.batch.rows_of(self.series).end);
        if self.row == self.batch.len() {
            let Some(next) = self.later.next() else { return Ok(false) };
            (self.batch, self.series, self.row) = (shelf.get(next)?, 0, 0);
        }
        Ok(true)
    }
}

impl<'a> Writer<'a> {
    fn new(shelf: &'a Shelf) -> Self {
        Self { shelf, batch: Batch::default(), sorted: Sorted::default() }
    }

    #[inline]
    fn push(&mut self, series: Spelled<'_>, row: Row<'_>) -> io::Result<()> {
        let (batch, rows) = (&self.batch, self.batch.len());
        let mut is_same_series = rows > 0 && batch.series(batch.series_count() - 1)[0] == series[0];
        if is_same_series && batch.point(rows - 1) == row.point[0] {
            let first = batch.row(rows - 1);
            if first.cells != row.cells && self.sorted.conflicts.len() < MAX_LISTED_FAULTS {
                let cause = format!(
                    "lines {} and {} give two values for one key; remove one, or add what tells them apart to the key",
                    first.line, row.line
                );
                self.sorted.conflicts.push(Fault::new(Some(row.line.into()), cause));
            }
            return Ok(());
        }
        if rows == BATCH_ROWS || batch.bytes() > BATCH_BYTES {
            self.end_batch()?;
            is_same_series = false;
        }
        if !is_same_series {
            self.batch.begin_series(series);
        }
        self.batch.push(row);
        Ok(())
    }

    fn end_batch(&mut self) -> io::Result<()> {
        self.sorted.keys += self.batch.len() as u64;
        let next = Batch::like(&self.batch);
        self.shelf
            .put(std::mem::replace(&mut self.batch, next))
            .map(|batch| self.sorted.batches.push(batch))
    }

    fn finish(mut self) -> io::Result<Sorted> {
        if self.batch.len() > 0 {
            self.end_batch()?;
        }
        Ok(self.sorted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_of(rows: impl Iterator<Item = (u32, u32)>, value: &str, shelf: &Shelf) -> Sorted {
        let mut run = Run::default();
        for (line, key) in rows {
            let id = |parts: &mut Parts, text: String| {
                parts.id_of(&text, || Ok::<_, ()>([text.clone(), text.clone()])).unwrap()
            };
            let (series, point) = (
                id(&mut run.series, format!("{:04}", key / 7)),
                id(&mut run.points, (key % 7).to_string()),
            );
            run.push(Unsorted { series, point, line, cells: value.into() });
        }
        run.sort(shelf).unwrap()
    }

    #[test]
    fn runs_that_went_to_the_disk_merge_to_each_key_once() {
        let (shelf, value) = (Shelf::default(), "v".repeat(3000));
        let run = |first: u32| {
            run_of((first..first + 9000).map(|line| (line, line * 7919 % 20_000)), &value, &shelf)
        };
        let runs = vec![
            run(0),
            run(9000),
            run(18_000),
            run_of([(30_000, 0)].into_iter(), "other", &shelf),
        ];
        let Sorted { batches, keys, conflicts } = merge(runs, &shelf).unwrap();
        assert!(matches!(batches.last(), Some(Shelved::OnDisk(..))));
        assert_eq!((keys, conflicts.len()), (20_000, 1));
        assert!(conflicts[0].detail.starts_with("lines 0 and 30000"));

        let mut found = Vec::new();
        for batch in batches.iter().map(|batch| shelf.get(batch).unwrap()) {
            for (series, row) in
                (0..batch.series_count()).flat_map(|at| batch.rows_of(at).map(move |row| (at, row)))
            {
                assert!(batch.row(row).line < 20_000 && batch.cells(row) == value);
                found.push(
                    batch.series(series)[0].parse::<u32>().unwrap() * 7
                        + batch.point(row).parse::<u32>().unwrap(),
                );
            }
        }
        assert!(found.into_iter().eq(0..20_000));
    }
}
