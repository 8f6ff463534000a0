//! Results go to standard output, as JSON or for people. Everything else goes to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use comfy_table::{CellAlignment, presets};
use serde::Serialize;

use crate::options::Global;

impl Global {
    pub fn show(
        &self,
        value: &impl Serialize,
        for_people: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        let written = if self.json {
            serde_json::to_writer(&mut out, value)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out))
        } else {
            for_people(&mut out)
        };
        // A reader that has seen enough, as `head` has, changes nothing about how the work went.
        written.and_then(|()| out.flush()).or_else(|error| {
            if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
        })
    }
}

/// Columns whose heading starts with `>` are aligned to the right.
pub fn table<const N: usize>(
    out: &mut dyn Write,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = comfy_table::Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(headings.map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell.replace('\n', " ")))));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 1));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    writeln!(out, "{}", table.trim_fmt())
}

pub fn warn(message: impl Display) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

pub fn note_unused(columns: &[String]) {
    if !columns.is_empty() {
        warn(format_args!("note: these columns were not read: {}", columns.join(", ")));
    }
}

/// Text from a file must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', " ")
}

/// Nothing for `None`.
pub fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// `1 repeat`, `2 repeats`.
pub fn count(number: u64, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ies"),
        (_, None) => format!("{number} {noun}s"),
    }
}
