//! Reads a file into sorted observations, and finds what speaks against it.

use std::fs::File;
use std::path::Path;

use oncebook_core::controls::{ControlTotals, Tally};
use oncebook_core::dataset::{Mapping, cells};
use oncebook_core::quality::{Inspector, Quality};
use oncebook_formats::observations::{Observation, ObservationFile};
use oncebook_formats::{Fault, MAX_LISTED_FAULTS, Malformed, ReadOptions};

use super::batch::Shelf;
use super::sorting::{Run, Sorted, Unsorted, merge};
use crate::error::no_room;
use crate::{Error, Result};

/// PostgreSQL indexes little more than twice this.
const MAX_KEY_BYTES: usize = 1000;

#[derive(Debug)]
pub(super) struct Parsed {
    /// With all that the file has shown.
    pub mapping: Mapping,
    pub sorted: Sorted,
    pub rows: u64,
    /// The quality rules and control totals that it misses.
    pub faults: Vec<Fault>,
    pub unused_columns: Vec<String>,
    /// How it writes dates and decimals, as far as it shows.
    pub shown: ReadOptions,
}

/// All that decides, besides its bytes, what a file gives.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parser<'a> {
    pub mapping: &'a Mapping,
    pub options: &'a ReadOptions,
    pub usual: &'a [ReadOptions],
    pub quality: &'a Quality,
    pub controls: &'a [ControlTotals],
    pub shelf: &'a Shelf,
}

/// Where a mapping puts each column.
struct Layout {
    series: Vec<usize>,
    point: usize,
    /// Each value column with its slot.
    values: Vec<(usize, usize)>,
    inspector: Inspector,
    is_tallied: bool,
}

#[derive(Default)]
struct Pass {
    run: Run,
    runs: Vec<Sorted>,
    failure: Option<std::io::Error>,
    rows: u64,
    tally: Tally,
    faults: Vec<Fault>,
    written: String,
    slots: Vec<String>,
}

impl Parser<'_> {
    pub fn parse(self, name: &str, file: File) -> Result<Parsed> {
        let in_file = |malformed| Error::in_file(Path::new(name), malformed);
        let mut file = ObservationFile::open(file, self.mapping.clone(), self.options, self.usual)
            .map_err(in_file)?;
        let mapping = file.mapping().clone().finish(self.mapping.slots.is_empty())?;
        let layout = Layout {
            series: (0..mapping.key.len()).filter(|at| *at != mapping.point).collect(),
            point: mapping.point,
            values: (mapping.key.len()..).zip(mapping.slot_places()).collect(),
            inspector: self.quality.over(&mapping.typed_names())?,
            is_tallied: !self.controls.is_empty(),
        };
        let start = || Pass { slots: vec![String::new(); mapping.slots.len()], ..Pass::default() };
        let pass = file.read(start, |pass, row| pass.take(row, &layout, self.shelf));
        let Pass { run, mut runs, failure, rows, tally, faults, .. } = pass.map_err(in_file)?;
        runs.push(failure.map_or_else(|| run.sort(self.shelf), Err).map_err(no_room)?);
        let sorted = merge(runs, self.shelf).map_err(no_room)?;
        if !sorted.conflicts.is_empty() {
            return Err(in_file(Malformed::from(sorted.conflicts)));
        }
        let missed = self.controls.iter().flat_map(|stated| stated.mismatches(&tally));
        let of_the_whole = missed
            .chain(layout.inspector.fault_of_count(rows))
            .map(|cause| Fault::new(None, cause));
        let faults = of_the_whole.chain(faults).collect();
        let ReadOptions { date_order, decimal_mark, .. } = file.understood();
        let shown = ReadOptions { date_order, decimal_mark, ..ReadOptions::default() };
        Ok(Parsed { shown, mapping, sorted, rows, faults, unused_columns: file.unused_columns() })
    }
}

impl Pass {
    #[inline]
    fn take(
        &mut self,
        row: &Observation<'_>,
        layout: &Layout,
        shelf: &Shelf,
    ) -> Result<(), String> {
        let line = u32::try_from(row.line).map_err(|_| "the file has too many lines; split it")?;
        let normal = |column: usize| {
            let mut text = String::new();
            row.push(&mut text, column).map(|()| text)
        };
        self.written.clear();
        for column in &layout.series {
            self.written.push_str(row.written(*column));
            self.written.push('\0');
        }
        let series = self.run.series.id_of(&self.written, || {
            let parts = layout
                .series
                .iter()
                .map(|column| normal(*column))
                .collect::<Result<Vec<_>, _>>()?;
            let [mut key, mut spelled] = Default::default();
            cells::join(&mut key, parts.iter().map(String::as_str));
            cells::join(&mut spelled, layout.series.iter().map(|column| row.written(*column)));
            within_limit([key, spelled])
        })?;
        let written = row.written(layout.point);
        let point = self
            .run
            .points
            .id_of(written, || within_limit([normal(layout.point)?, written.into()]))?;
        for (column, slot) in &layout.values {
            self.slots[*slot].clear();
            row.push(&mut self.slots[*slot], *column)?;
        }
        // A column that is added later must leave the rows that lack it as they are.
        let filled =
            self.slots.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        self.written.clear();
        cells::join(&mut self.written, self.slots[..filled].iter().map(String::as_str));
        self.run.push(Unsorted { series, point, line, cells: self.written.as_str().into() });
        self.rows += 1;

        if layout.is_tallied {
            self.tally.add(row.first_number(), row.written(0));
        }
        if layout.inspector.has_rules_for_cells() && self.faults.len() < MAX_LISTED_FAULTS {
            let causes = layout.inspector.faults_of(|column| normal(column).unwrap_or_default());
            self.faults.extend(causes.map(|cause| Fault::new(Some(row.line), cause)));
        }
        if self.run.is_full() {
            match std::mem::take(&mut self.run).sort(shelf) {
                Ok(sorted) => self.runs.push(sorted),
                Err(error) => self.failure = Some(error),
            }
        }
        Ok(())
    }
}

fn within_limit(texts: [String; 2]) -> Result<[String; 2], String> {
    match texts[0].len() {
        ..=MAX_KEY_BYTES => Ok(texts),
        _ => Err(format!("the key has over {MAX_KEY_BYTES} bytes; shorten it")),
    }
}
