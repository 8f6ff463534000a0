//! Which way the amounts of a table go.

use std::collections::HashMap;
use std::sync::LazyLock;

use oncebook_core::reference::letters_and_digits;
use oncebook_core::text::quoted;

use super::columns::{AMOUNT, DIRECTION};
use super::rows::{Figure, Rows};
use crate::table::{Row, Table};
use crate::{DebitSign, Malformed};

const OUT_FLAGS: &str = "d dr db debit dbit débit debet debito débito out outgoing withdrawal s soll belastung \
    lastschrift ausgang af addebito cargo debe";
const IN_FLAGS: &str = "c cr credit crdt crédit credito crédito kredit in incoming deposit h haben gutschrift \
    eingang bij accredito abono haber";

static SIDES: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| {
    let sides = [OUT_FLAGS, IN_FLAGS].into_iter().zip(0..);
    sides
        .flat_map(|(flags, side)| flags.split_ascii_whitespace().map(move |flag| (flag, side)))
        .collect()
});

/// A bit for each of a row's first 64 cells that says "out", and for each that says "in".
#[derive(Clone, Copy)]
pub(super) struct Flags([u64; 2]);

impl Flags {
    pub fn of(row: Row<'_>, places: &[usize]) -> Self {
        let mut flags = [0; 2];
        for &place in places {
            let side = match row.cell(place) {
                "-" => Some(0),
                "+" => Some(1),
                cell if cell.len() <= 12
                    && cell.starts_with(char::is_alphabetic)
                    && !cell.bytes().any(|byte| byte.is_ascii_digit()) =>
                {
                    SIDES.get(letters_and_digits(cell).as_str()).copied()
                }
                _ => None,
            };
            side.into_iter().for_each(|side| flags[side] |= 1 << place);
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
    // There are debit cards and credit accounts, too.
    let is_of_a_means = |place: &usize| {
        let name = letters_and_digits(&header.cells[*place]);
        ["card", "kart", "cart", "tarjeta", "funding", "accounttype", "kontoart", "method"]
            .iter()
            .any(|word| name.contains(word))
    };
    match &header.places[DIRECTION][..] {
        _ if !table.has(AMOUNT) => Vec::new(),
        [] if !header.chosen[DIRECTION] && header.preset.is_none() => places
            .filter(|place| {
                header.places.iter().flatten().all(|taken| taken != place) && !is_of_a_means(place)
            })
            .collect(),
        headed => headed.iter().take(1).copied().filter(|place| places.contains(place)).collect(),
    }
}

/// Makes money in positive. Returns how money out was written, where that was stated or shown.
pub(super) fn apply(
    table: &mut Table<'_>,
    rows: &mut Rows,
    stated: Option<DebitSign>,
) -> Result<Option<DebitSign>, Malformed> {
    if !table.has(AMOUNT) {
        return by_column(&mut rows.figures, stated);
    }
    let place = direction_place(table, rows);
    // A card statement counts what is owed.
    if stated == Some(DebitSign::Positive) && (place.is_none() || are_signed(&rows.figures)) {
        rows.figures.iter_mut().for_each(|figure| figure.amount_minor *= -1);
    }
    if let Some(place) = place {
        table.header.places[DIRECTION] = vec![place];
        by_flag(rows, place, &table.header.cells[place])?;
    }
    Ok(stated)
}

fn are_signed(figures: &[Figure]) -> bool {
    figures.iter().any(|figure| figure.amount_minor < 0)
}

fn by_column(
    figures: &mut [Figure],
    stated: Option<DebitSign>,
) -> Result<Option<DebitSign>, Malformed> {
    let first_with = |sign| {
        let debit =
            figures.iter().find(|figure| figure.is_debit && figure.amount_minor.signum() == sign);
        debit.map(|figure| u64::from(figure.file_line))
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
    for figure in figures.iter_mut().filter(|figure| figure.is_debit && sign == DebitSign::Positive)
    {
        figure.amount_minor *= -1;
    }
    Ok(Some(sign))
}

/// The column that is headed as a direction, or else the one in which most rows give one.
fn direction_place(table: &Table<'_>, rows: &Rows) -> Option<usize> {
    if table.has(DIRECTION) {
        return rows.flag_places.first().copied();
    }
    let count =
        |place: usize, side: usize| rows.flags.iter().filter(|flags| flags.at(place)[side]).count();
    let flagged = |place: &usize| count(*place, 0) + count(*place, 1);
    // A stray "C" in a column of categories is no direction, and neither is a column of dashes.
    let is_one = |place: &usize| {
        let name = letters_and_digits(&table.header.cells[*place]);
        match (count(*place, 0), count(*place, 1)) {
            (0, 0) => false,
            _ if name.ends_with("type") || name == "art" || name == "typ" => true,
            _ if are_signed(&rows.figures) => false,
            (_, 0) | (0, _) => {
                flagged(place) == rows.figures.len()
                    && (name.len() <= 2
                        || ["sign", "ind", "flag", "dr", "deb"]
                            .iter()
                            .any(|part| name.contains(part)))
            }
            _ => 2 * flagged(place) > rows.figures.len(),
        }
    };
    rows.flag_places.iter().copied().filter(is_one).max_by_key(flagged)
}

/// Amounts that carry signs keep them. Otherwise every row must say which way it goes.
fn by_flag(rows: &mut Rows, place: usize, heading: &str) -> Result<(), Malformed> {
    let (signed, mut faults, heading) =
        (are_signed(&rows.figures), Malformed::default(), quoted(heading));
    for (Figure { amount_minor, file_line, .. }, flags) in rows.figures.iter_mut().zip(&rows.flags)
    {
        match (signed, flags.at(place)) {
            (false, [true, _]) => *amount_minor *= -1,
            (false, [false, false]) if *amount_minor > 0 => faults.add((*file_line).into(), format!("no amount has a sign, and {heading} does not say whether this one goes in or out; write debit or credit there, or pass --columns direction= if all is money in")),
            (true, [true, _]) if *amount_minor > 0 => faults.add((*file_line).into(), format!("{heading} says money out, but the amount is positive while others carry a minus; pass --debit-sign positive if money out is positive throughout")),
            _ => {}
        }
    }
    faults.or(())
}
