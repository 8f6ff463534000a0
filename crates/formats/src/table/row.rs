//! The cells of one row, read as text, dates and money.

use jiff::civil::Date;
use oncebook_core::decimal::{Decimal, Rounding};
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::text::quoted;

use super::records::Record;
use super::source::Layout;
use super::{Convention, Header, Manner, Table, amounts, dates};
use crate::DecimalMark;
use crate::fault::Cause;

type Money = (Decimal, Option<Currency>);

pub(crate) type Row<'a> = &'a RowOf<'a>;

pub(crate) struct RowOf<'a> {
    pub line: u64,
    record: &'a Record<'a>,
    header: &'a Header,
    manner: &'a Manner,
}

impl<'a> RowOf<'a> {
    pub(super) fn new(table: &'a Table<'_>, line: u64, record: &'a Record<'a>) -> Self {
        Self { line, record, header: &table.header, manner: &table.manner }
    }

    /// Refuses a row whose cells may have slipped under other headers.
    #[inline]
    pub fn whole(&self) -> Result<&Self, Cause> {
        if let Layout::Separator(separator) = self.header.layout {
            let model = if self.header.is_in_file { "header" } else { "first row" };
            self.record.check_width(self.header.cells.len(), separator, model)?;
        }
        Ok(self)
    }

    /// False for a row that may be one cell only because it has another separator.
    pub fn is_split(&self) -> bool {
        self.record.len() > 1
    }

    /// The column's first cell that is filled. Empty if the table has no such column.
    #[inline(always)]
    pub fn text(&self, column: usize) -> &'a str {
        match self.places(column) {
            [] => "",
            [only] => self.cell(*only),
            _ => self.first_filled(column),
        }
    }

    #[inline(never)]
    fn first_filled(&self, column: usize) -> &'a str {
        self.texts(column).find(|text| !text.is_empty()).unwrap_or_default()
    }

    #[inline]
    pub fn texts(&self, column: usize) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        let record = self.record;
        self.places(column).iter().map(move |place| record.cell(*place))
    }

    #[inline(always)]
    pub fn required(&self, column: usize) -> Result<&'a str, Cause> {
        match self.text(column) {
            "" => {
                let heading = self.places(column).first().map_or("", |at| &self.header.cells[*at]);
                Err(format!("the cell under {} is empty; fill it in", quoted(heading)).into())
            }
            text => Ok(text),
        }
    }

    /// The cell at a place in the row, whether or not its column is known.
    #[inline]
    pub fn cell(&self, place: usize) -> &'a str {
        self.record.cell(place)
    }

    #[inline]
    fn places(&self, column: usize) -> &'a [usize] {
        &self.header.places[column]
    }

    #[inline(always)]
    pub fn date(&self, column: usize) -> Result<Date, Cause> {
        dates::read(self.required(column)?, &self.manner.date_order, &self.manner.short_years)
    }

    /// The hundredths of an amount in the commonest form, `-1234.50`, whatever they are of.
    #[inline(always)]
    pub fn plain_cents(&self, column: usize) -> Option<i64> {
        let [only] = self.places(column) else { return None };
        amounts::plain_cents(self.cell(*only))
    }

    /// The sum of the column's cells. `None` if each is empty or a dash.
    pub fn money_if_any(
        &self,
        column: usize,
        currency_column: usize,
    ) -> Result<Option<Money>, Cause> {
        let mut sum: Option<Money> = None;
        for &place in
            self.places(column).iter().filter(|place| !matches!(self.cell(**place), "" | "-"))
        {
            let (amount, currency) = self.money_at(place, currency_column)?;
            sum = Some(match sum {
                None => (amount, currency),
                Some((_, other)) if other != currency => {
                    return Err(
                        "the amounts that are added differ in currency; choose other columns"
                            .into(),
                    );
                }
                Some((sum, _)) => {
                    (sum.plus(amount).ok_or("the amounts are too large; check them")?, currency)
                }
            });
        }
        Ok(sum)
    }

    #[inline(always)]
    pub fn money(&self, column: usize, currency_column: usize) -> Result<Money, Cause> {
        if let [only] = self.places(column)
            && !matches!(self.cell(*only), "" | "-")
        {
            return self.money_at(*only, currency_column);
        }
        match self.money_if_any(column, currency_column)? {
            Some(money) => Ok(money),
            None => self.required(column).and_then(|dash| Err(amounts::unreadable(dash))),
        }
    }

    /// The currency is the header's, else the row's, else the user's, else that of the amount's sign.
    #[inline(always)]
    fn money_at(&self, place: usize, currency_column: usize) -> Result<Money, Cause> {
        let (manner, cell) = (self.manner, self.cell(place));
        let currency = match (
            manner.header_currencies.get(place).copied().flatten(),
            self.text(currency_column),
        ) {
            (named, "") => named.or(manner.currency),
            (None, code) => Some(self.currency(code)?),
            (Some(named), code) if manner.has_other_amounts || self.currency(code)? == named => {
                Some(named)
            }
            (Some(named), code) => {
                return Err(format!("the header says {named} and the row says {}; pass --columns currency= if the header is right", quoted(code)).into());
            }
        };
        let (amount, sign) = if self.record.is_number(place) {
            amounts::read(cell, &Convention::new(Some(DecimalMark::Point)), true)?
        } else {
            let has_thousandths = !matches!(
                self.header.layout,
                Layout::Separator(b';' | b'\t' | b'|') | Layout::Sheet(_)
            ) && currency.is_some_and(|unit| unit.decimals() >= 3);
            amounts::read(cell, &manner.decimal_mark, has_thousandths)?
        };
        let (amount, sign) = self.unmarked(place, amount, sign)?;
        let currency = match currency.or_else(|| amounts::currency_of_sign(sign)) {
            None if sign.is_empty() || sign == "$" && manner.unknown_currency.is_some() => {
                manner.unknown_currency
            }
            Some(currency) if sign.is_empty() || currency.is_written_as(sign) => Some(currency),
            Some(currency) => {
                return Err(format!(
                    "{} is not an amount of {currency}; correct it or the currency",
                    quoted(cell)
                )
                .into());
            }
            None => {
                return Err(format!(
                    "the currency of {} is unclear; name it with --currency, or if it looks garbled pass --encoding",
                    quoted(cell)
                )
                .into());
            }
        };
        match currency {
            Some(unit) if amount.at_scale(unit.decimals()).is_none() => {
                Ok((self.rounded(amount, place, unit)?, currency))
            }
            None if manner.rounding.is_some() => {
                Err("rounding needs the currency; name it with --currency".into())
            }
            _ => Ok((amount, currency)),
        }
    }

    #[inline(always)]
    fn currency(&self, code: &str) -> Result<Currency, Cause> {
        match self.manner.last_currency.get() {
            Some(last) if last.code.is(code) => Ok(last),
            _ => self.other_currency(code),
        }
    }

    #[cold]
    fn other_currency(&self, code: &str) -> Result<Currency, Cause> {
        let currency = amounts::currency_of_sign(code)
            .map_or_else(|| code.parse::<CurrencyCode>()?.resolve(&self.manner.units), Ok)?;
        self.manner.last_currency.set(Some(currency));
        Ok(currency)
    }

    /// Takes DR after an amount for a minus. A column that marks only some leaves the others in doubt.
    #[inline(always)]
    fn unmarked(
        &self,
        place: usize,
        amount: Decimal,
        sign: &'a str,
    ) -> Result<(Decimal, &'a str), Cause> {
        let is_debit = sign.eq_ignore_ascii_case("dr");
        let is_marked = (is_debit || sign.eq_ignore_ascii_case("cr")) && !amount.is_negative();
        let mut seen = self.manner.marked.get();
        seen[usize::from(is_marked)] |= u64::from(!amount.is_zero()) << (place % 64);
        self.manner.marked.set(seen);
        match (is_marked, (seen[0] & seen[1]) >> (place % 64) & 1) {
            (_, 1) => Err("some amounts of the column have DR or CR and some have not; mark all, or use signs".into()),
            (true, _) => Ok((if is_debit { -amount } else { amount }, "")),
            _ => Ok((amount, sign)),
        }
    }

    #[cold]
    fn rounded(&self, amount: Decimal, place: usize, currency: Currency) -> Result<Decimal, Cause> {
        /// Binary arithmetic leaves dust this far below a minor unit, as in 0.0599999999999454.
        const DUST_DECIMALS: u8 = 6;
        let decimals = currency.decimals();
        let dusted = amount.rounded(decimals + DUST_DECIMALS, Rounding::HalfEven);
        let amount = if self.record.is_number(place) { dusted } else { amount };
        amounts::fit(amount, currency, self.manner.rounding)
    }
}
