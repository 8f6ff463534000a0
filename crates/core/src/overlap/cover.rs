//! What is remembered of a statement, apart from its lines.

use jiff::Timestamp;
use jiff::civil::Date;

use crate::statement::{Format, StatedBalance, Statement};
use crate::text::Text;

#[derive(Clone, Debug)]
pub struct Cover {
    /// The format's [family](Format::family).
    pub format: Format,
    pub number: Text,
    pub issued_at: Option<Timestamp>,
    pub is_correction: bool,
    pub opening: Option<StatedBalance>,
    pub closing: Option<StatedBalance>,
    pub first_on: Date,
    pub last_on: Date,
    /// Of its lines.
    pub digest: [u8; 16],
}

impl Cover {
    /// `None` for a statement with neither lines nor balances.
    pub fn of(statement: &Statement) -> Option<Self> {
        let (first_on, last_on) = statement.days()?;
        let Statement { issued_at, is_correction, opening, closing, .. } = *statement;
        Some(Self {
            format: statement.format.family(),
            number: statement.number.clone(),
            issued_at,
            is_correction,
            opening,
            closing,
            first_on,
            last_on,
            digest: statement.digest(),
        })
    }

    pub fn balances(&self) -> Option<(StatedBalance, StatedBalance)> {
        self.opening.zip(self.closing)
    }

    /// The days of its opening and its closing balance, which all its editions share.
    pub fn period(&self) -> Option<(Date, Date)> {
        self.balances().map(|(opening, closing)| (opening.on, closing.on))
    }

    /// The statement's number without its page, unless it is zero or no number.
    pub fn sequence(&self) -> Option<u64> {
        self.number.split('/').next()?.parse().ok().filter(|number| *number > 0)
    }

    pub(super) fn has_balances(&self) -> bool {
        self.balances().is_some()
    }

    /// The first and the last day may be cut off, so only the days between count.
    pub(super) fn wholly_covers(&self, day: Date) -> bool {
        self.first_on < day && day < self.last_on
    }

    /// Whether a file in another format can have no further line on this day. A closing balance
    /// speaks for the whole of its day, but a table can be exported at noon.
    pub(super) fn has_the_last_word_on(&self, day: Date) -> bool {
        self.wholly_covers(day)
            || self.has_balances() && day == self.last_on && !self.format.is_table()
    }

    /// Whether this starts at the balance with which `earlier` ended.
    pub(super) fn adjoins(&self, earlier: &Self) -> bool {
        let (Some(end), Some(start)) = (earlier.closing, self.opening) else { return false };
        // Two exports may both hold a day that nets to nothing.
        let may_share_a_day = !self.format.is_table() && !earlier.format.is_table();
        end.amount_minor == start.amount_minor
            && (end.on < start.on || end.on == start.on && may_share_a_day)
    }

    /// If one of two adjoining statements nets to nothing, they share an end, and the other may
    /// contain it instead of following it.
    pub(super) fn shares_an_end_with(&self, other: &Self) -> bool {
        self.has_balances() && (self.opening == other.opening || self.closing == other.closing)
    }

    pub(super) fn continues(&self, earlier: &Self) -> bool {
        self.adjoins(earlier) && !self.shares_an_end_with(earlier)
    }
}
