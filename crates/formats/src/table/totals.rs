//! Rows that add up the others.

use oncebook_core::decimal::Decimal;
use oncebook_core::money::Currency;
use oncebook_core::reference::plain_words;

use super::records::Cells;
use super::{RowOf, Table, dates};

const TOTALS: &str =
    "total totals totale totali totaal totaux sum summe summen somme suma soma gesamt gesamtbetrag";
/// What else the label of a total may say. "Total Wine" is a shop.
const QUALIFIERS: &str = "grand general generale amount amounts betrag montant importe importo bedrag of for the all \
    in out money period month debit debits credit credits soll haben column spalte colonne colonna transactions net";

#[derive(Debug)]
pub(crate) struct TotalsRow {
    pub(super) line: u64,
    pub(super) cells: Cells,
}

/// `Total`, `Summe Januar` and `Umsatztotal`, but not the account `total:cash`.
pub(crate) fn is_a_total(label: &str) -> bool {
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
    let is_one =
        |word: &str| is_in(TOTALS, word) || word.ends_with("total") || word.ends_with("summe");
    let qualifies = |word: &str| {
        is_in(QUALIFIERS, word)
            || word.parse::<u16>().is_ok()
            || dates::month_number(word).is_some()
            || Currency::iso(word).is_some()
    };
    let words = plain_words(label);
    !label.trim_end_matches(':').contains(':')
        && words.iter().any(|word| is_one(word))
        && words.iter().all(|word| is_one(word) || qualifies(word))
}

impl Table<'_> {
    /// Compares the totals rows with what a column may have been meant to add up to: the last must
    /// be one of `sums`, or all together must. `None` if they give no figure in that column.
    pub fn check_totals(
        &self,
        totals: &[TotalsRow],
        (column, currency_column): (usize, usize),
        sums: &[Decimal],
        rows: u64,
    ) -> Option<Result<(), (u64, String)>> {
        let figures = totals.iter().filter_map(|totals| {
            totals.cells.lend(|record| {
                let row = RowOf::new(self, totals.line, &record);
                // A formula that was never calculated is saved as zero, and some totals count the rows.
                let (stated, _) = row
                    .money_if_any(column, currency_column)
                    .ok()?
                    .filter(|(stated, _)| !stated.is_zero())?;
                (row.text(column) != rows.to_string()).then_some((row.line, stated))
            })
        });
        let figures: Vec<(u64, Decimal)> = figures.collect();
        let (line, last) = *figures.last()?;
        let together = figures.iter().try_fold(Decimal::ZERO, |sum, (_, stated)| sum.plus(*stated));
        let holds = sums
            .iter()
            .any(|sum| sum.abs() == last.abs() || Some(sum.abs()) == together.map(Decimal::abs));
        Some(holds.then_some(()).ok_or_else(|| {
            (line, format!("the total is {last}, but the rows add up to {}", sums[0]))
        }))
    }
}
