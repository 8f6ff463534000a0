//! Observations in the order of their keys, in batches that wait in memory or on the disk.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

const MAX_BYTES_IN_MEMORY: usize = 64 << 20;

/// Many short texts in one allocation.
#[derive(Clone, Debug, Default)]
pub(super) struct Texts {
    text: String,
    ends: Vec<u32>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Batch {
    /// For each series, its key and how that was spelled.
    series: Texts,
    /// For each series, its first row.
    starts: Vec<u32>,
    /// For each row, its point, how that was spelled, and its cells.
    rows: Texts,
    lines: Vec<u32>,
}

/// A text in its one spelling, and how the file wrote it, or nothing if it wrote just that.
pub(super) type Spelled<'a> = [&'a str; 2];

#[derive(Clone, Copy, Debug)]
pub(super) struct Row<'a> {
    pub point: Spelled<'a>,
    pub cells: &'a str,
    pub line: u32,
}

/// Where batches wait.
#[derive(Debug, Default)]
pub(super) struct Shelf {
    bytes_in_memory: AtomicUsize,
    file: Mutex<Option<File>>,
}

#[derive(Debug)]
pub(super) enum Shelved {
    InMemory(Batch),
    /// Where it starts, and the lengths of its two texts and its four lists.
    OnDisk(u64, [usize; 6]),
}

impl Texts {
    #[inline]
    pub fn push(&mut self, text: &str) {
        if !text.is_empty() {
            self.text.push_str(text);
        }
        self.ends.push(self.text.len() as u32);
    }

    #[inline]
    pub fn get(&self, at: usize) -> &str {
        let start = if at == 0 { 0 } else { self.ends[at - 1] };
        &self.text[start as usize..self.ends[at] as usize]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 4 * self.ends.len()
    }
}

impl Batch {
    /// With room for as much as `model` holds.
    pub fn like(model: &Self) -> Self {
        let rows = Texts {
            text: String::with_capacity(model.rows.text.len() * 33 / 32),
            ends: Vec::with_capacity(model.rows.len()),
        };
        Self { rows, lines: Vec::with_capacity(model.len()), ..Self::default() }
    }

    pub fn begin_series(&mut self, series: Spelled<'_>) {
        series.iter().for_each(|text| self.series.push(text));
        self.starts.push(self.lines.len() as u32);
    }

    #[inline]
    pub fn push(&mut self, Row { point: [point, spelled], cells, line }: Row<'_>) {
        self.rows.push(point);
        self.rows.push(spelled);
        self.rows.push(cells);
        self.lines.push(line);
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn bytes(&self) -> usize {
        self.series.bytes() + self.rows.bytes() + 4 * (self.starts.len() + self.len())
    }

    pub fn series_count(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    pub fn series(&self, at: usize) -> Spelled<'_> {
        [self.series.get(2 * at), self.series.get(2 * at + 1)]
    }

    #[inline]
    pub fn rows_of(&self, series: usize) -> std::ops::Range<usize> {
        self.starts[series] as usize
            ..self.starts.get(series + 1).map_or(self.len(), |next| *next as usize)
    }

    #[inline]
    pub fn point(&self, at: usize) -> &str {
        self.rows.get(3 * at)
    }

    #[inline]
    pub fn cells(&self, at: usize) -> &str {
        self.rows.get(3 * at + 2)
    }

    #[inline]
    pub fn row(&self, at: usize) -> Row<'_> {
        Row {
            point: [self.point(at), self.rows.get(3 * at + 1)],
            cells: self.cells(at),
            line: self.lines[at],
        }
    }
}

impl Shelf {
    pub fn put(&self, batch: Batch) -> io::Result<Shelved> {
        let in_memory =
            self.bytes_in_memory.fetch_add(batch.bytes(), Ordering::Relaxed) + batch.bytes();
        if in_memory <= MAX_BYTES_IN_MEMORY {
            return Ok(Shelved::InMemory(batch));
        }
        let mut file = self.file.lock();
        let file = match &mut *file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let lists = [&batch.series.ends, &batch.rows.ends, &batch.starts, &batch.lines];
        let [a, b, c, d] = lists
            .map(|list| list.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>());
        let parts = [batch.series.text.as_bytes(), batch.rows.text.as_bytes(), &a, &b, &c, &d];
        let start = file.seek(SeekFrom::End(0))?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        Ok(Shelved::OnDisk(start, parts.map(<[u8]>::len)))
    }

    pub fn get<'a>(&self, shelved: &'a Shelved) -> io::Result<Cow<'a, Batch>> {
        let (start, lengths) = match shelved {
            Shelved::InMemory(batch) => return Ok(Cow::Borrowed(batch)),
            Shelved::OnDisk(start, lengths) => (*start, lengths),
        };
        let file = self.file.lock();
        let (mut file, mut parts) =
            (file.as_ref().expect("it was put there"), lengths.map(|length| vec![0; length]));
        file.seek(SeekFrom::Start(start))?;
        parts.iter_mut().try_for_each(|part| file.read_exact(part))?;
        let [series, rows, lists @ ..] = parts;
        let [series_ends, row_ends, starts, lines] = lists
            .map(|bytes| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect());
        let texts = |bytes, ends| {
            String::from_utf8(bytes).map(|text| Texts { text, ends }).map_err(io::Error::other)
        };
        Ok(Cow::Owned(Batch {
            series: texts(series, series_ends)?,
            starts,
            rows: texts(rows, row_ends)?,
            lines,
        }))
    }
}
