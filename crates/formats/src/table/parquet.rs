//! A Parquet file as rows. Lists are left out, and an instant has the date that it has in UTC.

use bytes::Bytes;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use oncebook_core::decimal::{Decimal, MAX_DECIMALS};
use oncebook_core::spelling::hex;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::records::{Cells, MAX_CELLS, too_long};
use super::source::{OnRecord, damaged};
use crate::Malformed;
use crate::input::{Input, too_large};

const ROWS_AT_ONCE: usize = 128;
const MAX_ROW_GROUP_BYTES: u64 = 4 << 30;

pub(crate) struct Parquet(Box<dyn FileReader>);

/// How a column's integers and bytes are meant.
#[derive(Clone, Copy)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal(i32),
    /// In units of so many nanoseconds since 1970.
    Time(i128, Shown),
    Uuid,
}

#[derive(Clone, Copy)]
enum Shown {
    Instant,
    Local,
    Date,
    TimeOfDay,
}

fn since_1970(number: i128, unit: i128) -> Option<DateTime> {
    let span = SignedDuration::try_from_nanos_i128(number.checked_mul(unit)?)?;
    DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(span).ok()
}

impl Parquet {
    pub(super) fn open(input: Input<'_>) -> Result<Self, Malformed> {
        let in_memory =
            |bytes: Bytes| SerializedFileReader::new(bytes).map(|file| Box::new(file) as _);
        let file: Box<dyn FileReader> = match input {
            Input::Borrowed(bytes) => in_memory(Bytes::copy_from_slice(bytes)),
            Input::Unpacked(bytes) => in_memory(bytes),
            Input::File(file, _) => SerializedFileReader::new(file).map(|file| Box::new(file) as _),
        }
        .map_err(damaged)?;
        let sizes = file.metadata().row_groups().iter().map(|group| group.total_byte_size());
        if sizes.max().is_some_and(|size| size.unsigned_abs() > MAX_ROW_GROUP_BYTES) {
            return Err(too_large(MAX_ROW_GROUP_BYTES));
        }
        Ok(Self(file))
    }

    pub(super) fn scan(&self, on_record: &mut OnRecord<'_>) -> Result<(), Malformed> {
        let columns = self.0.metadata().file_metadata().schema_descr().columns().iter().enumerate();
        let columns: Vec<_> = columns.filter(|(_, column)| column.max_rep_level() == 0).collect();
        if columns.len() > MAX_CELLS {
            return Err(too_long(0, "export fewer columns"));
        }
        let mut header = Cells::default();
        columns.iter().for_each(|(_, column)| header.push(&column.path().string()));
        if header.give(0, on_record).is_break() {
            return Ok(());
        }
        let (mut rows, mut line): (Vec<Cells>, _) =
            ((0..ROWS_AT_ONCE).map(|_| Cells::default()).collect(), 0);
        for group in 0..self.0.num_row_groups() {
            let group = self.0.get_row_group(group).map_err(damaged)?;
            let readers = columns.iter().map(|(at, _)| group.get_column_reader(*at));
            let mut readers = readers.collect::<Result<Vec<_>, _>>().map_err(damaged)?;
            let mut left = usize::try_from(group.metadata().num_rows()).map_err(damaged)?;
            while left > 0 {
                let rows = &mut rows[..left.min(ROWS_AT_ONCE)];
                rows.iter_mut().for_each(Cells::clear);
                for (reader, (_, column)) in readers.iter_mut().zip(&columns) {
                    add_column(reader, column, rows, line)?;
                }
                left -= rows.len();
                for row in rows {
                    line += 1;
                    if row.give(line, on_record).is_break() {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}

/// Adds a cell to each of `rows`, which follow the row `after`.
fn add_column(
    reader: &mut ColumnReader,
    column: &ColumnDescriptor,
    rows: &mut [Cells],
    after: u64,
) -> Result<(), Malformed> {
    let meaning = Meaning::of(column);
    let batch = Batch { rows, after, present: column.max_def_level() };
    match reader {
        ColumnReader::BoolColumnReader(reader) => {
            batch.add(reader, |row, flag| row.push(&flag.to_string()))
        }
        ColumnReader::Int32ColumnReader(reader) => batch.add(reader, |row, number| {
            meaning.push(row, (*number).into(), number.cast_unsigned().into())
        }),
        ColumnReader::Int64ColumnReader(reader) => batch
            .add(reader, |row, number| meaning.push(row, (*number).into(), number.cast_unsigned())),
        ColumnReader::Int96ColumnReader(reader) => batch.add(reader, |row, time| {
            Meaning::Time(1000, Shown::Instant).push(row, time.to_micros().into(), 0)
        }),
        ColumnReader::FloatColumnReader(reader) => {
            batch.add(reader, |row, number| row.push_value(number))
        }
        // Data frames write a missing number as NaN.
        ColumnReader::DoubleColumnReader(reader) => {
            batch.add(
                reader,
                |row, number| if number.is_nan() { row.push("") } else { row.push_float(*number) },
            )
        }
        ColumnReader::ByteArrayColumnReader(reader) => {
            batch.add(reader, |row, bytes| meaning.push_bytes(row, bytes.data()))
        }
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            batch.add(reader, |row, bytes| meaning.push_bytes(row, bytes.data()))
        }
    }
}

struct Batch<'r> {
    rows: &'r mut [Cells],
    after: u64,
    /// The definition level of a value that is not null.
    present: i16,
}

impl Batch<'_> {
    fn add<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        push: impl Fn(&mut Cells, &T::T),
    ) -> Result<(), Malformed> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let (read, ..) = reader
            .read_records(self.rows.len(), Some(&mut levels), None, &mut values)
            .map_err(damaged)?;
        if read < self.rows.len() {
            return Err(damaged("a column is cut off"));
        }
        let mut values = values.iter();
        for (at, (row, line)) in self.rows.iter_mut().zip(self.after + 1..).enumerate() {
            let is_present = levels.get(at).is_none_or(|level| *level == self.present);
            match is_present.then(|| values.next()).flatten() {
                Some(value) => push(row, value),
                None => row.push(""),
            }
            row.within_limits(line)?;
        }
        Ok(())
    }
}

impl Meaning {
    fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType::*;
        let nanos = |unit: &TimeUnit| match unit {
            TimeUnit::NANOS => 1,
            TimeUnit::MICROS => 1000,
            TimeUnit::MILLIS => 1_000_000,
        };
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Timestamp(time)), _) => Self::Time(
                nanos(&time.unit),
                if time.is_adjusted_to_u_t_c { Shown::Instant } else { Shown::Local },
            ),
            (Some(LogicalType::Time(time)), _) => Self::Time(nanos(&time.unit), Shown::TimeOfDay),
            (_, TIMESTAMP_MICROS) => Self::Time(1000, Shown::Instant),
            (_, TIMESTAMP_MILLIS) => Self::Time(1_000_000, Shown::Instant),
            (_, DATE) => Self::Time(86_400_000_000_000, Shown::Date),
            (_, DECIMAL) => Self::Decimal(column.type_scale()),
            (_, UINT_32 | UINT_64) => Self::Unsigned,
            _ => Self::Plain,
        }
    }

    fn push(self, row: &mut Cells, number: i128, unsigned: u64) {
        match self {
            Self::Unsigned => row.push_value(unsigned),
            Self::Decimal(scale) => match u8::try_from(scale) {
                Ok(scale @ ..=MAX_DECIMALS) => row.push_value(Decimal::new(number, scale)),
                Ok(_) if number % 10 == 0 => Self::Decimal(scale - 1).push(row, number / 10, 0),
                _ => row.push_value(format_args!("{number}e-{scale}")),
            },
            Self::Time(unit, shown) => match (since_1970(number, unit), shown) {
                (Some(time), Shown::Instant) => row.push_value(format_args!("{time}Z")),
                (Some(time), Shown::Local) => row.push_value(time),
                (Some(time), Shown::Date) => row.push_value(time.date()),
                (Some(time), Shown::TimeOfDay) => row.push_value(time.time()),
                (None, _) => row.push_value(number),
            },
            Self::Plain | Self::Uuid => row.push_value(number),
        }
    }

    fn push_bytes(self, row: &mut Cells, bytes: &[u8]) {
        match self {
            Self::Decimal(_) if bytes.len() <= 16 => {
                let sign = i128::from(bytes.first().map_or(0, |first| first.cast_signed() >> 7));
                self.push(
                    row,
                    bytes.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte)),
                    0,
                );
            }
            Self::Uuid if bytes.len() == 16 => {
                let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
                row.push(&groups.map(|group| hex(&bytes[group])).join("-"));
            }
            _ => match str::from_utf8(bytes) {
                Ok(text) => row.push(text),
                Err(_) => row.push(&hex(bytes)),
            },
        }
    }
}

impl std::fmt::Debug for Parquet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Parquet")
    }
}
