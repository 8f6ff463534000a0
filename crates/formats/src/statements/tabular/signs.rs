//! Which way the amounts of a table go.

use oncebook_core::reference::letters_and_digits;
use oncebook_core::statement::Line;
use oncebook_core::text::quoted;

use super::columns::DIRECTION;
use super::{Group, Note, has_two_columns};
use crate::table::{Row, Table};
use crate::{DebitSign, Malformed};

const OUT_FLAGS: &str = "d dr db debit dbit débit debet debito débito out outgoing withdrawal s soll belastung \
    ausgang af addebito cargo debe";
const IN_FLAGS: &str = "c cr credit crdt crédit credito crédito kredit in incoming deposit h haben gutschrift \
    eingang bij accredito abono haber";

/// A bit for each of a row's first 64 cells that says "out", and for each that says "in".
#[derive(Clone, Copy)]
pub(super) struct Flags([u64; 2]);

impl Flags {
    pub fn of(row: Row<'_>, places: &[usize]) -> Self {
        let mut flags = [0; 2];
        for &place in places {
            let cell = row.cell(place);
            if cell.len() <= 12 && cell.starts_with(char::is_alphabetic) {
                let word = letters_and_digits(cell);
                let side = [OUT_FLAGS, IN_FLAGS]
                    .iter()
                    .position(|flags| flags.split_ascii_whitespace().any(|flag| flag == word));
                side.into_iter().for_each(|side| flags[side] |= 1 << place);
            }
        }
        Self(flags)
    }

    fn at(self, place: usize) -> [bool; 2] {
        self.0.map(|bits| bits >> place & 1 == 1)
    }
}

/// A direction can stand under any header, so every column that is not read may hold it.
pub(super) fn flag_places(table: &Table<'_>) -> Vec<usize> {
    let header = &table.header;
    let places = 0..header.cells.len().min(64);
    match &header.places[DIRECTION][..] {
        _ if has_two_columns(table) => Vec::new(),
        [] if !header.chosen[DIRECTION] && header.preset.is_none() => {
            // There are debit cards and credit accounts, too.
            let is_of_a_means = |place: &usize| {
                let name = letters_and_digits(&header.cells[*place]);
                ["card", "kart", "cart", "tarjeta", "funding", "account", "konto", "method"]
                    .iter()
                    .any(|word| name.contains(word))
            };
            places
                .filter(|place| {
                    header.places.iter().flatten().all(|taken| taken != place)
                        && !is_of_a_means(place)
                })
                .collect()
        }
        headed => headed.iter().take(1).copied().filter(|place| places.contains(place)).collect(),
    }
}

/// Makes money in positive. Returns how money out was written, where that was stated or shown.
pub(super) fn apply(
    table: &mut Table<'_>,
    flag_places: &[usize],
    groups: &mut [Group],
    stated: Option<DebitSign>,
) -> Result<Option<DebitSign>, Malformed> {
    let mut rows: Vec<(&mut Line, Note)> = (groups.iter_mut())
        .flat_map(|Group { statement, notes }| {
            statement.lines.iter_mut().zip(notes.iter().copied())
        })
        .collect();
    if has_two_columns(table) {
        return by_column(&mut rows, stated);
    }
    if stated == Some(DebitSign::Positive) {
        // A card statement counts what is owed.
        let place = direction_place(table, flag_places, &rows);
        if place.is_none() || rows.iter().any(|(line, _)| line.amount_minor < 0) {
            rows.iter_mut().for_each(|(line, _)| line.amount_minor *= -1);
        }
    }
    if let Some(place) = direction_place(table, flag_places, &rows) {
        table.header.places[DIRECTION] = vec![place];
        by_flag(&mut rows, place, &table.header.cells[place])?;
    }
    Ok(stated)
}

fn by_column(
    rows: &mut [(&mut Line, Note)],
    stated: Option<DebitSign>,
) -> Result<Option<DebitSign>, Malformed> {
    let first_with = |sign| {
        let debit =
            rows.iter().find(|(line, note)| note.is_debit && line.amount_minor.signum() == sign);
        debit.map(|(line, _)| line.file_line)
    };
    let sign = match (stated, first_with(1), first_with(-1)) {
        (Some(stated), ..) => stated,
        (None, Some(positive), Some(negative)) => {
            let remedy = "pass --debit-sign positive or negative to say which is money out";
            return Err(Malformed::at(
                negative,
                format!("this debit is negative and that of line {positive} is positive; {remedy}"),
            ));
        }
        (None, Some(_), None) => DebitSign::Positive,
        (None, None, Some(_)) => DebitSign::Negative,
        (None, None, None) => return Ok(None),
    };
    for (line, _) in
        rows.iter_mut().filter(|(_, note)| note.is_debit && sign == DebitSign::Positive)
    {
        line.amount_minor *= -1;
    }
    Ok(Some(sign))
}

/// The column that is headed as a direction, or else the one in which most rows give one.
fn direction_place(
    table: &Table<'_>,
    places: &[usize],
    rows: &[(&mut Line, Note)],
) -> Option<usize> {
    if table.has(DIRECTION) {
        return places.first().copied();
    }
    let flagged = |place: &usize| {
        rows.iter().filter(|(_, note)| note.flags.at(*place).contains(&true)).count()
    };
    // A stray "C" in a column of categories is no direction.
    let is_one =
        |place: &usize| match letters_and_digits(&table.header.cells[*place]).ends_with("type") {
            true => flagged(place) > 0,
            false => flagged(place) == rows.len().max(1),
        };
    places.iter().copied().filter(is_one).max_by_key(flagged)
}

/// Amounts that carry signs keep them. Otherwise every row must say which way it goes.
fn by_flag(rows: &mut [(&mut Line, Note)], place: usize, heading: &str) -> Result<(), Malformed> {
    let signed = rows.iter().any(|(line, _)| line.amount_minor < 0);
    let (mut faults, heading) = (Malformed::default(), quoted(heading));
    for (line, note) in rows {
        match (signed, note.flags.at(place)) {
            (false, [true, _]) => line.amount_minor *= -1,
            (false, [false, false]) if line.amount_minor > 0 => faults.add(line.file_line, format!("no amount has a sign, and {heading} does not say whether this one goes in or out; write debit or credit there, or pass --columns direction= if all is money in")),
            (true, [true, _]) if line.amount_minor > 0 => faults.add(line.file_line, format!("{heading} says money out, but the amount is positive while others carry a minus; pass --debit-sign positive if money out is positive throughout")),
            _ => {}
        }
    }
    faults.or(())
}
