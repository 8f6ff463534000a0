//! Writes rows of typed cells, each in its one spelling, for programs and for spreadsheets.

mod parquet;

use std::io::{self, Write};

use oncebook_core::dataset::Kind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::parquet::ParquetRows;
use crate::spreadsheet::push_text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RowFormat {
    #[default]
    Csv,
    /// An object on each line. A number is a decimal string, and an empty cell is null.
    Jsonl,
    /// One array of such objects.
    Json,
    Parquet,
}

pub type Sink<'a> = &'a mut (dyn Write + Send);

pub struct RowWriter<'a> {
    out: Sink<'a>,
    format: RowFormat,
    /// Each column's name as a JSON key.
    keys: Vec<String>,
    waiting: Vec<u8>,
    rows: u64,
    parquet: Option<ParquetRows>,
}

impl<'a> RowWriter<'a> {
    pub fn new(out: Sink<'a>, format: RowFormat, columns: &[(&str, Kind)]) -> io::Result<Self> {
        let mut writer = Self {
            out,
            format,
            keys: columns.iter().map(|(name, _)| format!("{}:", serde_json::json!(name))).collect(),
            waiting: Vec::new(),
            rows: 0,
            parquet: (format == RowFormat::Parquet)
                .then(|| ParquetRows::new(columns))
                .transpose()?,
        };
        match format {
            RowFormat::Csv => writer.push_csv(columns.iter().map(|(name, _)| *name)),
            RowFormat::Json => writer.waiting.push(b'['),
            _ => {}
        }
        Ok(writer)
    }

    pub fn push(&mut self, cells: &[&str]) -> io::Result<()> {
        match (&mut self.parquet, self.format) {
            (Some(parquet), _) => parquet.push(cells)?,
            (_, RowFormat::Csv) => self.push_csv(cells.iter().copied()),
            _ => self.push_json(cells)?,
        }
        self.rows += 1;
        if self.waiting.len() > 128 << 10 {
            self.out.write_all(&self.waiting)?;
            self.waiting.clear();
        }
        Ok(())
    }

    fn push_csv<'c>(&mut self, cells: impl Iterator<Item = &'c str>) {
        let start = self.waiting.len();
        for cell in cells {
            // A negative number is no formula.
            match cell
                .strip_prefix('-')
                .unwrap_or(cell)
                .bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b'.')
            {
                true => self.waiting.extend_from_slice(cell.as_bytes()),
                false => push_text(&mut self.waiting, cell),
            }
            self.waiting.push(b',');
        }
        self.waiting.pop();
        // An empty line would be no row.
        self.waiting.extend_from_slice(if self.waiting.len() == start { b"\"\"\n" } else { b"\n" });
    }

    fn push_json(&mut self, cells: &[&str]) -> io::Result<()> {
        let is_an_array = self.format == RowFormat::Json;
        self.waiting.extend((is_an_array && self.rows > 0).then_some(b','));
        for (at, (cell, key)) in cells.iter().zip(&self.keys).enumerate() {
            self.waiting.push(if at == 0 { b'{' } else { b',' });
            self.waiting.extend_from_slice(key.as_bytes());
            serde_json::to_writer(&mut self.waiting, &Some(cell).filter(|cell| !cell.is_empty()))?;
        }
        self.waiting.extend_from_slice(if is_an_array { b"}" } else { b"}\n" });
        Ok(())
    }

    /// Returns how many rows it has written.
    pub fn finish(mut self) -> io::Result<u64> {
        self.waiting.extend(b"]\n".iter().filter(|_| self.format == RowFormat::Json));
        match self.parquet {
            Some(parquet) => parquet.write_to(self.out)?,
            None => self.out.write_all(&self.waiting)?,
        }
        self.out.flush().map(|()| self.rows)
    }
}

impl std::fmt::Debug for RowWriter<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RowWriter").field("format", &self.format).finish_non_exhaustive()
    }
}
