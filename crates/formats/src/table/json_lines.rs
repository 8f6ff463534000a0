//! JSON Lines as a table: a row for each object, and a column for each name that any of them has.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::ops::ControlFlow;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::records::{Cells, MAX_CELLS, too_long};
use super::source::{OnRecord, TextFile};
use crate::Malformed;
use crate::fault::Cause;

const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub(crate) struct JsonLines<'a> {
    file: TextFile<'a>,
    places: HashMap<String, usize>,
    header: Cells,
}

/// An object's names, each with its value as it is written, so that no number passes through a float.
struct Fields<'a>(Vec<(Name<'a>, &'a RawValue)>);

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> JsonLines<'a> {
    pub(super) fn open(file: TextFile<'a>) -> Result<Self, Malformed> {
        let (mut places, mut header) = (HashMap::new(), Cells::default());
        for_each_line(&file, |line, json| {
            for (Name(name), _) in
                parse::<Fields<'_>>(json).map(|fields| fields.0).unwrap_or_default()
            {
                if !places.contains_key(&*name) {
                    header.push(&name);
                    places.insert(name.into_owned(), places.len());
                }
            }
            match places.len() {
                ..=MAX_CELLS => Ok(ControlFlow::Continue(())),
                _ => Err(too_long(line, "use the same names on every line")),
            }
        })?;
        if places.is_empty() {
            return Err(Malformed::whole_file(
                "is not JSON Lines; write each row as one JSON object on one line",
            ));
        }
        Ok(Self { file, places, header })
    }

    pub(super) fn scan(&self, on_record: &mut OnRecord<'_>) -> Result<(), Malformed> {
        if self.header.give(0, on_record).is_break() {
            return Ok(());
        }
        let mut cells = Cells::default();
        for_each_line(&self.file, |line, json| {
            let row = self.fill(&mut cells, json);
            cells.within_limits(line)?;
            Ok(match row {
                Ok(()) => cells.give(line, on_record),
                Err(cause) => on_record(line, Err(cause)),
            })
        })
    }

    fn fill(&self, cells: &mut Cells, json: &[u8]) -> Result<(), Cause> {
        cells.clear();
        let Fields(fields) = parse(json)?;
        let place = |name: &str| {
            self.places.get(name).copied().ok_or("the file has changed; read it again")
        };
        let mut placed = fields
            .iter()
            .map(|(name, value)| Ok((place(&name.0)?, value.get())))
            .collect::<Result<Vec<_>, Cause>>()?;
        placed.sort_unstable_by_key(|(place, _)| *place);
        for (place, value) in placed {
            if place < cells.len() {
                return Err("a name stands twice in the object; remove one".into());
            }
            (cells.len()..place).for_each(|_| cells.push(""));
            match value.as_bytes() {
                b"null" => cells.push(""),
                [b'"', ..] => cells.push(&parse::<Name<'_>>(value.as_bytes())?.0),
                // A data frame writes a column of whole numbers so if one is missing.
                [b'-' | b'0'..=b'9', ..] => {
                    cells.push_value(value.strip_suffix(".0").unwrap_or(value))
                }
                _ => cells.push(value),
            }
        }
        Ok(())
    }
}

/// Gives each line that is not blank, with its number.
pub(crate) fn for_each_line(
    file: &TextFile<'_>,
    mut on_line: impl FnMut(u64, &[u8]) -> Result<ControlFlow<()>, Malformed>,
) -> Result<(), Malformed> {
    let (mut text, mut json) = (file.text()?, Vec::new());
    for line in 1.. {
        json.clear();
        match (&mut text).take(MAX_LINE_BYTES).read_until(b'\n', &mut json)? as u64 {
            0 => break,
            MAX_LINE_BYTES => {
                return Err(Malformed::at(
                    line,
                    format!(
                        "the line has {MAX_LINE_BYTES} bytes or more; put each object on its own"
                    ),
                ));
            }
            _ if json.trim_ascii().is_empty() => {}
            _ if on_line(line, json.trim_ascii_end())?.is_break() => break,
            _ => {}
        }
    }
    Ok(())
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Cause> {
    serde_json::from_slice(json).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let remedy =
            if error.is_data() { "" } else { "; write each entry as one JSON object on one line" };
        format!("column {}: {cause}{remedy}", error.column()).into()
    })
}

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(field) = object.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
