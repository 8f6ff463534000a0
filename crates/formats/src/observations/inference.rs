//! What a first file shows of the columns and types that nobody has stated.

use std::ops::ControlFlow;

use oncebook_core::dataset::{Column, Kind, Mapping, is_same_name};
use oncebook_core::text::quoted;

use super::{is_a_total_row, place_in};
use crate::table::named::NamedTable;
use crate::table::typed::{Typed, is_a_code, shown_kind};
use crate::{Malformed, ReadOptions};

/// A type is told from so many filled cells. A later cell that does not fit it is refused.
const CELLS_SAMPLED: usize = 1000;

#[derive(Default)]
struct Sample {
    /// Each cell's line and text, and the type that it shows.
    cells: Vec<(u64, String, Kind)>,
}

pub(super) fn complete(
    mapping: &mut Mapping,
    table: &NamedTable<'_>,
    options: &ReadOptions,
) -> Result<(), Malformed> {
    let key_places = mapping
        .key
        .iter()
        .map(|name| place_in(table, mapping, name))
        .collect::<Result<Vec<_>, _>>()?;
    if mapping.value.is_empty() {
        let others = table
            .header
            .iter()
            .enumerate()
            .filter(|(at, name)| !key_places.contains(at) && !name.is_empty());
        mapping.value = others.map(|(_, name)| name.clone()).collect();
    }
    for name in mapping.key.iter_mut().chain(&mut mapping.value) {
        let stated = mapping.columns.extract_if(.., |other, _| is_same_name(other, name)).next();
        let header = table.header.iter().find(|header| is_same_name(header, name));
        if let Some(header) = header.filter(|_| mapping.takes_names && !table.header.contains(name))
        {
            name.clone_from(header);
        }
        mapping.columns.insert(name.clone(), stated.unwrap_or_default().1);
    }

    let mut unknown = Vec::new();
    for name in mapping.names().filter(|name| mapping.columns[*name].kind.is_none()) {
        let as_number = Typed::new(Kind::Number, &mapping.columns[name], false);
        unknown.push((
            name.to_owned(),
            place_in(table, mapping, name)?,
            as_number,
            Sample::default(),
        ));
    }
    let mut rows = 0;
    table.read(|line, cells| {
        rows += 1;
        if is_a_total_row(cells, key_places.iter().map(|place| cells.cell(*place))) {
            return Ok(ControlFlow::Continue(()));
        }
        let mut wanting =
            unknown.iter_mut().filter(|(.., sample)| sample.cells.len() < CELLS_SAMPLED).peekable();
        let step = if wanting.peek().is_some() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        };
        for (_, place, as_number, sample) in wanting {
            let cell = cells.cell(*place);
            if !cell.is_empty() && !as_number.is_missing(cell) {
                sample.cells.push((
                    line,
                    cell.into(),
                    shown_kind((cell, cells.is_number(*place)), options),
                ));
            }
        }
        Ok(step)
    })?;
    if rows == 0 && !unknown.is_empty() {
        return Err(Malformed::whole_file(
            "has no rows to show the types of its columns; start with a file that has some",
        ));
    }
    for (name, .., sample) in unknown {
        let kind = sample.kind(&name, mapping.key.contains(&name))?;
        mapping.guessed.insert(name.clone());
        let column: &mut Column = mapping.columns.entry(name).or_default();
        column.kind = Some(kind);
        column.decimals = column.decimals.or(sample.decimals().filter(|_| kind == Kind::Number));
    }
    Ok(())
}

impl Sample {
    /// A number in a key is a code, in which `7` is not `007`.
    fn kind(&self, name: &str, is_key: bool) -> Result<Kind, Malformed> {
        let has_codes = self.cells.iter().any(|(_, cell, kind)| {
            *kind == Kind::Text
                && (is_a_code(cell) || cell.bytes().all(|byte| byte.is_ascii_digit()))
        });
        let has_times = self.cells.iter().any(|(.., kind)| *kind == Kind::LocalTime);
        let kind_of = |(.., kind): &(u64, String, Kind)| match kind {
            Kind::Number if is_key || has_codes => Kind::Text,
            // A spreadsheet drops the time at midnight.
            Kind::Date if has_times => Kind::LocalTime,
            other => *other,
        };
        let count = |kind: &Kind| self.cells.iter().filter(|cell| kind_of(cell) == *kind).count();
        let usual = [Kind::Number, Kind::Date, Kind::Instant, Kind::LocalTime]
            .into_iter()
            .max_by_key(count);
        let is_text = count(&Kind::Text) > self.cells.len() / 2;
        let Some(usual) = usual.filter(|kind| !is_text && count(kind) > 0) else {
            return Ok(Kind::Text);
        };
        match self.cells.iter().find(|cell| kind_of(cell) != usual) {
            None => Ok(usual),
            Some((line, cell, _)) => Err(Malformed::at(
                *line,
                format!(
                    "under {}, {} is not {}, as other cells are; correct it, or pass --types {name}=text",
                    quoted(name),
                    quoted(cell),
                    usual.example()
                ),
            )),
        }
    }

    /// If all its numbers have as many, as prices do.
    fn decimals(&self) -> Option<u8> {
        let of = |cell: &str| cell.rsplit_once(['.', ',']).map(|(_, fraction)| fraction.len());
        let first =
            of(&self.cells.first()?.1).filter(|decimals| matches!(decimals, 1 | 2 | 4..=8))?;
        self.cells.iter().all(|(_, cell, _)| of(cell) == Some(first)).then_some(first as u8)
    }
}
