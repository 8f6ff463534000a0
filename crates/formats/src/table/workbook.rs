//! The sheets of an xlsx workbook, as rows. A formula gives the value that was last saved for it.

use std::cell::RefCell;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::records::{Cells, MAX_CELLS, too_long};
use super::source::{OnRecord, damaged};
use crate::Malformed;
use crate::input::{Input, Seekable};

/// A full sheet of 1,048,576 rows and twenty columns takes about half of this.
const MAX_UNPACKED_BYTES: u64 = 2 << 30;

pub(crate) struct Workbook<'a>(RefCell<Xlsx<Box<dyn Seekable + 'a>>>);

impl<'a> Workbook<'a> {
    pub(super) fn open(input: &Input<'a>) -> Result<Self, Malformed> {
        input.check_unpacked_size(MAX_UNPACKED_BYTES)?;
        Ok(Self(Xlsx::new(input.reader()?).map_err(damaged)?.into()))
    }

    pub(super) fn visible_sheets(&self) -> impl Iterator<Item = String> + use<> {
        let mut sheets = self.0.borrow().sheets_metadata().to_vec();
        sheets.retain(|sheet| {
            (sheet.typ, sheet.visible) == (SheetType::WorkSheet, SheetVisible::Visible)
        });
        sheets.into_iter().map(|sheet| sheet.name)
    }

    pub(super) fn sheet_named(&self, wanted: &str) -> Option<String> {
        self.0
            .borrow()
            .sheet_names()
            .into_iter()
            .find(|name| name.to_lowercase() == wanted.to_lowercase())
    }

    pub(super) fn scan(&self, sheet: &str, on_record: &mut OnRecord<'_>) -> Result<(), Malformed> {
        let mut book = self.0.borrow_mut();
        let mut reader = book.worksheet_cells_reader(sheet).map_err(damaged)?;
        // A format such as 000000 is how a spreadsheet keeps the zeros before a reference.
        let widths: Vec<usize> = (reader.styles().iter())
            .map(|style| style.number_format.as_ref().map_or("", |format| &format.format_code))
            .map(|code| if code.bytes().all(|byte| byte == b'0') { code.len().min(64) } else { 0 })
            .collect();
        let (mut cells, mut line) = (Cells::default(), 0);
        loop {
            let next = reader.next_cell_with_style_id().map_err(damaged)?;
            let place = next.as_ref().map(|(cell, _)| cell.get_position());
            let next_line = place.map(|(row, _)| u64::from(row) + 1);
            if next_line != Some(line) && cells.len() > 0 {
                if cells.give(line, on_record).is_break() {
                    return Ok(());
                }
                cells.clear();
            }
            let (Some((cell, style)), Some((_, column))) = (next, place) else { return Ok(()) };
            if *cell.get_value() == DataRef::Empty {
                continue;
            }
            if next_line < Some(line) || (column as usize) < cells.len() {
                return Err(damaged("its cells are out of order"));
            }
            line = next_line.unwrap_or(line);
            if column as usize >= MAX_CELLS {
                return Err(too_long(line, "shorten it"));
            }
            (cells.len()..column as usize).for_each(|_| cells.push(""));
            push(&mut cells, cell.get_value(), widths.get(style).copied().unwrap_or(0));
            cells.within_limits(line)?;
        }
    }
}

fn push(cells: &mut Cells, value: &DataRef<'_>, width: usize) {
    match value {
        DataRef::Int(number) => cells.push_value(format_args!("{number:0width$}")),
        DataRef::Float(number) if width > 1 && number.fract() == 0.0 => {
            cells.push_value(format_args!("{number:0width$}"))
        }
        DataRef::Float(number) => cells.push_float(*number),
        DataRef::DateTime(moment) if moment.is_datetime() => {
            let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
            let day = format_args!("{year:04}-{month:02}-{day:02}");
            match (hour, minute, second, milli) {
                (0, 0, 0, 0) => cells.push_value(day),
                (.., 0) => {
                    cells.push_value(format_args!("{day}T{hour:02}:{minute:02}:{second:02}"))
                }
                _ => cells
                    .push_value(format_args!("{day}T{hour:02}:{minute:02}:{second:02}.{milli:03}")),
            }
        }
        DataRef::DateTime(duration) => cells.push_float(duration.as_f64()),
        DataRef::SharedString(text) => cells.push(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            cells.push(text)
        }
        DataRef::Bool(flag) => cells.push(&flag.to_string()),
        DataRef::Error(error) => cells.push(&error.to_string()),
        DataRef::Empty => cells.push(""),
    }
}

impl std::fmt::Debug for Workbook<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Workbook")
    }
}
