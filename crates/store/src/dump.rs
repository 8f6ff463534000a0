//! All rows of a book as one stream, which is the same from either database and for either.
//!
//! Each table is its name and then its rows. A row starts with the byte 1, and the byte 0 ends the
//! table. A cell is the byte 0 for `NULL`, or 1 and its value: a number as 8 bytes, the least
//! first; a date as the number YYYYMMDD; text and bytes after their length.

use std::io::{self, Read, Write};
use std::ops::Range;

use jiff::civil::Date;

use crate::{Error, Migration, Result, Rows, Table, Transaction, Type, Value};

const BYTES_PER_INSERT: usize = 4 << 20;

enum Cell {
    Plain(Value<'static>),
    Stored(Type, Range<usize>),
}

/// The tables that the scripts create, which have a line for each column. They are never freed.
pub fn tables_of(migrations: &[Migration]) -> &'static [Table] {
    let column = |line: &'static str| {
        let (name, rest) = line.trim().split_once(" {")?;
        let kind = match rest.split_once('}')?.0 {
            "key" | "int" => Type::Int,
            "text" => Type::Text,
            "bytes" => Type::Bytes,
            "date" => Type::Date,
            "instant" => Type::Instant,
            _ => return None,
        };
        Some((name, kind))
    };
    let table = |definition: &'static str| {
        let (name, body) = definition.split_once(';')?.0.split_once(" (")?;
        Some(Table { name, columns: body.lines().filter_map(column).collect::<Vec<_>>().leak() })
    };
    let scripts = migrations.iter().flat_map(|migration| migration.scripts);
    scripts
        .flat_map(|script| script.split("CREATE TABLE ").skip(1))
        .filter_map(table)
        .collect::<Vec<_>>()
        .leak()
}

fn unwritable(error: io::Error) -> Error {
    Error::Failed(format!("the backup cannot be written: {error}"))
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Damaged(format!("the backup is unreadable: {error}"))
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u64).to_le_bytes());
    out.extend(bytes);
}

fn take<const N: usize>(input: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes).map_err(unreadable)
}

fn take_bytes(input: &mut impl Read, store: &mut Vec<u8>) -> Result<Range<usize>> {
    let (start, length) = (store.len(), u64::from_le_bytes(take(input)?));
    match input.take(length).read_to_end(store).map_err(unreadable)? as u64 == length {
        true => Ok(start..store.len()),
        false => Err(unreadable("it is cut off")),
    }
}

fn take_cell(input: &mut impl Read, kind: Type, store: &mut Vec<u8>) -> Result<Cell> {
    if take(input)? == [0] {
        return Ok(Cell::Plain(Value::Null));
    }
    if matches!(kind, Type::Text | Type::Bytes) {
        return Ok(Cell::Stored(kind, take_bytes(input, store)?));
    }
    let number = i64::from_le_bytes(take(input)?);
    Ok(Cell::Plain(match kind {
        Type::Instant => Value::Instant(number),
        Type::Date => Value::Date(
            Date::new((number / 10_000) as i16, (number / 100 % 100) as i8, (number % 100) as i8)
                .map_err(unreadable)?,
        ),
        _ => Value::Int(number),
    }))
}

impl Transaction<'_> {
    pub fn dump(&mut self, tables: &[Table], out: &mut impl Write) -> Result<()> {
        let mut bytes = Vec::new();
        for table in tables {
            put_bytes(&mut bytes, table.name.as_bytes());
            self.for_each(
                &format!("SELECT {} FROM {}", table.column_list(), table.name),
                &[],
                |row| {
                    bytes.push(1);
                    for (column, (_, kind)) in table.columns.iter().enumerate() {
                        let value = row.value(column, *kind)?;
                        bytes.push((value != Value::Null).into());
                        match value {
                            Value::Null => {}
                            Value::Int(number) | Value::Instant(number) => {
                                bytes.extend(number.to_le_bytes())
                            }
                            Value::Date(day) => bytes.extend(
                                (i64::from(day.year()) * 10_000
                                    + i64::from(day.month()) * 100
                                    + i64::from(day.day()))
                                .to_le_bytes(),
                            ),
                            Value::Text(text) => put_bytes(&mut bytes, text.as_bytes()),
                            Value::Bytes(own) => put_bytes(&mut bytes, own),
                        }
                    }
                    out.write_all(&bytes).map(|()| bytes.clear()).map_err(unwritable)
                },
            )?;
            bytes.push(0);
        }
        out.write_all(&bytes).map_err(unwritable)
    }

    /// Fills empty tables from what [`Transaction::dump`] wrote of the same.
    pub fn load(&mut self, tables: &'static [Table], input: &mut impl Read) -> Result<()> {
        let (mut store, mut cells) = (Vec::new(), Vec::new());
        for table in tables {
            let name = take_bytes(input, &mut store)?;
            if store[name] != *table.name.as_bytes() {
                return Err(unreadable(format_args!("it lacks the table {}", table.name)));
            }
            let mut has_more = true;
            while has_more {
                has_more = take(input)? == [1];
                for (_, kind) in table.columns.iter().filter(|_| has_more) {
                    cells.push(take_cell(input, *kind, &mut store)?);
                }
                if !has_more || store.len() + cells.len() * size_of::<Cell>() > BYTES_PER_INSERT {
                    let value = |cell| match cell {
                        Cell::Plain(value) => Ok(value),
                        Cell::Stored(Type::Text, place) => {
                            str::from_utf8(&store[place]).map(Value::Text).map_err(unreadable)
                        }
                        Cell::Stored(_, place) => Ok(Value::Bytes(&store[place])),
                    };
                    self.insert(&Rows {
                        table,
                        cells: cells.drain(..).map(value).collect::<Result<_>>()?,
                    })?;
                    store.clear();
                }
            }
        }
        Ok(())
    }
}
