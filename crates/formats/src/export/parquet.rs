//! Parquet. A column's scale stands before its rows, so they wait in a temporary file. A column
//! with a value that its Parquet type could not hold exactly is written as text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::sync::Arc;

use jiff::civil::DateTime;
use oncebook_core::dataset::{Kind, cells};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result as Written;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::Sink;

const GROUP_BYTES: usize = 16 << 20;
const MAX_DIGITS: usize = 38;
/// So many always fit in 64 bits.
const SHORT_DIGITS: usize = 18;
const MICROS_PER_DAY: i128 = 86_400_000_000;

pub(super) struct ParquetRows {
    columns: Vec<Column>,
    spool: BufWriter<File>,
    line: String,
}

struct Column {
    name: String,
    kind: Kind,
    /// The most digits before and after the point.
    digits: [usize; 2],
}

/// One column of one row group.
#[derive(Default)]
struct Chunk {
    is_present: Vec<i16>,
    numbers: Vec<i128>,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl ParquetRows {
    pub fn new(columns: &[(&str, Kind)]) -> io::Result<Self> {
        let columns = columns.iter().map(|(name, kind)| Column {
            name: (*name).into(),
            kind: *kind,
            digits: [1, 0],
        });
        Ok(Self {
            columns: columns.collect(),
            spool: BufWriter::new(tempfile::tempfile()?),
            line: String::new(),
        })
    }

    pub fn push(&mut self, row: &[&str]) -> io::Result<()> {
        for (column, cell) in self.columns.iter_mut().zip(row).filter(|(_, cell)| !cell.is_empty())
        {
            column.measure(cell);
        }
        self.line.clear();
        cells::join(&mut self.line, row.iter().copied());
        writeln!(self.spool, "{}", self.line)
    }

    pub fn write_to(self, out: Sink<'_>) -> io::Result<()> {
        let mut spool = self.spool.into_inner()?;
        spool.rewind()?;
        let fields = self
            .columns
            .iter()
            .map(|column| column.field().map(Arc::new))
            .collect::<Written<_>>()?;
        let schema = Type::group_type_builder("rows").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut file = SerializedFileWriter::new(out, schema.into(), properties.into())?;
        let (mut spool, mut line) = (BufReader::new(spool), String::new());
        while !spool.fill_buf()?.is_empty() {
            let (mut chunks, mut bytes): (Vec<Chunk>, _) =
                (self.columns.iter().map(|_| Chunk::default()).collect(), 0);
            while bytes < GROUP_BYTES && spool.read_line(&mut line)? > 0 {
                for ((chunk, column), cell) in
                    chunks.iter_mut().zip(&self.columns).zip(cells::split(&line))
                {
                    chunk.push(column, &cell);
                }
                bytes += line.len();
                line.clear();
            }
            let mut group = file.next_row_group()?;
            for chunk in chunks {
                let mut writer = group.next_column()?.expect("the schema has each column");
                chunk.write(writer.untyped())?;
                writer.close()?;
            }
            group.close()?;
        }
        Ok(file.close().map(drop)?)
    }
}

impl Column {
    fn measure(&mut self, cell: &str) {
        if self.kind == Kind::Number {
            let (whole, fraction) = cell.split_once('.').unwrap_or((cell, ""));
            let whole = whole.trim_start_matches('-');
            self.digits = [self.digits[0].max(whole.len()), self.digits[1].max(fraction.len())];
        }
        if self.kind != Kind::Text && (self.precision() > MAX_DIGITS || self.number(cell).is_none())
        {
            self.kind = Kind::Text;
        }
    }

    fn precision(&self) -> usize {
        self.digits[0] + self.digits[1]
    }

    /// In units of the last decimal, in days, or in microseconds.
    fn number(&self, cell: &str) -> Option<i128> {
        let time: DateTime = match self.kind {
            Kind::Text => return None,
            Kind::Number => {
                let (whole, fraction) = cell.split_once('.').unwrap_or((cell, ""));
                let mut digits = whole.trim_start_matches('-').chars().chain(fraction.chars());
                let units = digits.try_fold(0, |units: i128, digit| {
                    Some(units * 10 + i128::from(digit.to_digit(10)?))
                })?;
                let sign = if whole.starts_with('-') { -1 } else { 1 };
                return Some(sign * units * 10_i128.pow((self.digits[1] - fraction.len()) as u32));
            }
            Kind::Instant | Kind::Date | Kind::LocalTime => {
                cell.trim_end_matches('Z').parse().ok()?
            }
        };
        let micros = time.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_micros();
        let unit = if self.kind == Kind::Date { MICROS_PER_DAY } else { 1 };
        (time.subsec_nanosecond() % 1000 == 0).then_some(micros / unit)
    }

    fn field(&self) -> Written<Type> {
        let of = |physical, logical| {
            Type::primitive_type_builder(&self.name, physical)
                .with_repetition(Repetition::OPTIONAL)
                .with_logical_type(Some(logical))
        };
        match self.kind {
            Kind::Text => of(Physical::BYTE_ARRAY, LogicalType::String),
            Kind::Date => of(Physical::INT32, LogicalType::Date),
            Kind::Instant | Kind::LocalTime => of(
                Physical::INT64,
                LogicalType::timestamp(self.kind == Kind::Instant, TimeUnit::MICROS),
            ),
            Kind::Number => {
                let (physical, length, precision) = match self.precision() {
                    ..=SHORT_DIGITS => (Physical::INT64, -1, SHORT_DIGITS as i32),
                    _ => (Physical::FIXED_LEN_BYTE_ARRAY, 16, MAX_DIGITS as i32),
                };
                let scale = self.digits[1] as i32;
                of(physical, LogicalType::decimal(scale, precision))
                    .with_length(length)
                    .with_precision(precision)
                    .with_scale(scale)
            }
        }
        .build()
    }
}

impl Chunk {
    fn push(&mut self, column: &Column, cell: &str) {
        self.is_present.push((!cell.is_empty()).into());
        match column.kind {
            _ if cell.is_empty() => {}
            Kind::Text => {
                self.text.extend_from_slice(cell.as_bytes());
                self.ends.push(self.text.len());
            }
            _ => self.numbers.extend(column.number(cell)),
        }
    }

    fn write(self, writer: &mut ColumnWriter<'_>) -> Written<usize> {
        let (levels, numbers) = (Some(&self.is_present[..]), self.numbers.iter());
        match writer {
            ColumnWriter::Int32ColumnWriter(writer) => writer.write_batch(
                &numbers.map(|number| *number as i32).collect::<Vec<_>>(),
                levels,
                None,
            ),
            ColumnWriter::Int64ColumnWriter(writer) => writer.write_batch(
                &numbers.map(|number| *number as i64).collect::<Vec<_>>(),
                levels,
                None,
            ),
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                let values = numbers.map(|number| number.to_be_bytes().to_vec().into());
                writer.write_batch(&values.collect::<Vec<_>>(), levels, None)
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                let (text, mut start) = (bytes::Bytes::from(self.text), 0);
                let values = self.ends.iter().map(|end| {
                    ByteArray::from(text.slice(std::mem::replace(&mut start, *end)..*end))
                });
                writer.write_batch(&values.collect::<Vec<_>>(), levels, None)
            }
            _ => unreachable!("no field has another type"),
        }
    }
}
