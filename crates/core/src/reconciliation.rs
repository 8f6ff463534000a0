//! What a config says about a reconciliation in a book.

use jiff::civil::{Date, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::account::AccountName;
use crate::calendar::Calendar;
use crate::decimal::{Amount, Decimal};
use crate::matching::{Matching, Side, pattern};
use crate::money::CurrencyCode;
use crate::reading::Columns;
use crate::refusal::{Code, Refusal};
use crate::text::{MAX_PROSE_BYTES, check_line, check_name, check_prose};
use crate::wire::Strict;

const MAX_DAYS: u16 = 250;
/// In a wider window, unrelated items of one amount begin to meet.
pub const MAX_UNAPPROVED_WINDOW: u16 = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Definition")]
pub struct Definition {
    pub compare: Compare,
    /// Needed unless a side is one ledger account, or populations are compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<CurrencyCode>,
    /// Where a difference within the tolerance is posted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences_to: Option<AccountName>,
    /// Where the charges on a matched line of a `gross` side are posted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fees_to: Option<AccountName>,
    /// The times of day at which it runs, in the book's zone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub schedule: Vec<Time>,
    pub left: Feed,
    pub right: Feed,
    #[serde(skip_serializing_if = "is_default")]
    pub matching: Matching,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    #[serde(skip_serializing_if = "is_default")]
    pub service: Service,
    /// The first that fits an open line posts it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bookings: Vec<Booking>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compare {
    /// Item by item.
    #[default]
    Items,
    /// Only the two totals.
    Balances,
    /// Only which references each side has.
    Populations,
}

/// Where a side's items come from: one of `account`, `accounts`, `source`, `query`, `dataset` and `payments`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Feed")]
pub struct Feed {
    /// A debit to it is money in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountName>,
    /// Every account within this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accounts: Option<AccountName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// If the source has several in the currency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bank_account: Option<String>,
    /// One `SELECT` that gives all items so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// What the query runs on. For `hr`, the variable `ONCEBOOK_SQL_HR` holds a path or a URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// Its latest rows are all items so far. It may be a derived table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dataset: Option<String>,
    /// The name of a bank, whose payments are the items.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payments: Option<String>,
    /// How far those must have got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// Which of a query's or a dataset's columns give what, as in `date=day,amount=total`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Columns>,
    /// A regular expression that an item's reference, counterparty or description must fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<String>,
    /// One that none of them may fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub except: Option<String>,
    /// It counts money out as positive.
    #[serde(skip_serializing_if = "is_default")]
    pub reversed: bool,
    /// A processor's lines match by their amounts before charges.
    #[serde(skip_serializing_if = "is_default")]
    pub gross: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Approved,
    /// A status report has accepted them.
    Acknowledged,
    /// A statement has shown them.
    Paid,
}

crate::display_as_serialized!(Stage);

/// The last reconciliation that was done elsewhere. Items up to its day are left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Start")]
pub struct Start {
    #[serde(with = "Strict::<Date>")]
    pub on: Date,
    pub left_balance: Decimal,
    pub right_balance: Decimal,
    /// They explain the whole difference between the balances.
    #[serde(default)]
    pub outstanding: Vec<Outstanding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Outstanding")]
pub struct Outstanding {
    pub side: Side,
    #[serde(with = "Strict::<Date>")]
    pub date: Date,
    pub amount: Decimal,
    #[serde(default)]
    pub reference: String,
    #[serde(default)]
    pub counterparty: String,
    #[serde(default)]
    pub description: String,
}

/// Who owns the breaks, and by when they are due.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Service")]
pub struct Service {
    /// Owns the differences.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finance: Option<String>,
    /// Owns late sources and failed runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engineering: Option<String>,
    /// Business days from the day on which a break is found, unless a level gives fewer.
    pub days: u16,
    /// A month's breaks are due this many business days after its end, at the latest.
    pub close_days: u16,
    pub levels: Vec<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Level")]
pub struct Level {
    /// For a break of at least this value.
    pub from: Amount,
    pub days: u16,
}

/// Posts a recurring line that only the bank has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Booking")]
pub struct Booking {
    pub name: String,
    /// A regular expression that the line's reference, counterparty or description must fit.
    pub text: String,
    pub money: Direction,
    /// A larger line is left to a person.
    pub up_to: Amount,
    pub account: AccountName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    In,
    Out,
}

crate::serde_as_object!(Definition, Feed, Start, Outstanding, Service, Level, Booking);

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn require(holds: bool, detail: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Code::Invalid.because(detail)) }
}

impl Definition {
    pub fn feeds(&self) -> [&Feed; 2] {
        [&self.left, &self.right]
    }

    /// The side to which it posts, and that side's account.
    pub fn ledger(&self) -> Option<(Side, &AccountName)> {
        Side::BOTH.into_iter().zip(self.feeds()).find_map(|(side, feed)| {
            Some((side, feed.account.as_ref().filter(|_| !feed.is_filtered())?))
        })
    }

    pub fn check_form(&self) -> Result<(), Refusal> {
        let Self { left, right, matching, .. } = self;
        left.check_form().and_then(|()| right.check_form())?;
        matching.check_form().and_then(|()| self.service.check_form())?;
        let overlap = self.feeds().map(|feed| feed.account.as_ref().or(feed.accounts.as_ref()));
        let share_postings = overlap[1].is_some_and(|name| left.holds(name))
            || overlap[0].is_some_and(|name| right.holds(name));
        let share_lines = left.source.is_some()
            && left.source == right.source
            && (left.bank_account == right.bank_account
                || left.bank_account.is_none()
                || right.bank_account.is_none());
        require(!share_postings && !share_lines, "the two sides must not share items")?;
        let has_ledger = self.ledger().is_some();
        require(
            left.account.is_some()
                || right.account.is_some()
                || self.currency.is_some()
                || self.compare == Compare::Populations
                    && self.feeds().iter().all(|feed| feed.is_selected()),
            "it needs a `currency`",
        )?;

        let targets: Vec<_> = self
            .differences_to
            .iter()
            .chain(&self.fees_to)
            .chain(self.bookings.iter().map(|booking| &booking.account))
            .collect();
        let is_by_item = self.compare == Compare::Items;
        require(
            targets.is_empty() || has_ledger && is_by_item,
            "`differences_to`, `fees_to` and `bookings` need items to be compared, and a side that is one `account` with no filter",
        )?;
        require(
            targets.iter().all(|name| !left.holds(name) && !right.holds(name)),
            "it cannot post differences, fees or bookings to an account of its own sides",
        )?;
        require(
            self.fees_to.is_none() || left.gross || right.gross,
            "`fees_to` needs a side that is `gross`",
        )?;
        let tolerates =
            !matching.tolerance.get().is_zero() || !matching.tolerance_percent.get().is_zero();
        require(!tolerates || is_by_item, "only items can be compared with a tolerance")?;
        require(
            !tolerates || !has_ledger || self.differences_to.is_some(),
            "a tolerance needs `differences_to`, so that the ledger still ties",
        )?;
        for Booking { name, text, .. } in &self.bookings {
            check_name("a booking's name", name)?;
            require(!pattern(text)?.is_match(""), "a booking's `text` must not fit every line")?;
        }
        require(self.start.is_none() || is_by_item, "only a comparison of items has a `start`")?;
        self.start.iter().try_for_each(Start::check_form)
    }

    /// What decides which items there are, and their amounts.
    pub fn basis(&self) -> impl PartialEq + '_ {
        (self.compare, self.currency, self.feeds(), &self.start, self.fees_to.is_some())
    }

    /// Whether it could hide a difference or post money where `before` could not.
    pub fn needs_approval(&self, before: Option<&Self>) -> bool {
        let plain = |feed: &Feed| Feed { only: None, except: None, ..feed.clone() };
        let plain = Self {
            compare: self.compare,
            currency: self.currency,
            left: plain(&self.left),
            right: plain(&self.right),
            ..Self::default()
        };
        let before = before.unwrap_or(&plain);
        let postings = |of: &'_ Self| {
            (
                of.differences_to.clone(),
                of.fees_to.clone(),
                of.matching.tolerance,
                of.matching.tolerance_percent,
            )
        };
        self.matching.window > before.matching.window.max(MAX_UNAPPROVED_WINDOW)
            || self.matching.rules.iter().any(|rule| !before.matching.rules.contains(rule))
            || self.basis() != before.basis()
            || postings(self) != postings(before)
            || self.bookings.iter().any(|booking| !before.bookings.contains(booking))
    }
}

impl Feed {
    pub fn holds(&self, name: &AccountName) -> bool {
        self.account.as_ref() == Some(name)
            || self.accounts.as_ref().is_some_and(|parent| name.is_within(parent))
    }

    /// Whether each run reads all of it afresh, as rows that have no ids of their own.
    pub fn is_selected(&self) -> bool {
        self.query.is_some() || self.dataset.is_some() || self.payments.is_some()
    }

    pub fn is_filtered(&self) -> bool {
        self.only.is_some() || self.except.is_some()
    }

    fn check_form(&self) -> Result<(), Refusal> {
        let kinds = [
            self.account.is_some(),
            self.accounts.is_some(),
            self.source.is_some(),
            self.query.is_some(),
            self.dataset.is_some(),
            self.payments.is_some(),
        ];
        require(
            kinds.iter().filter(|is| **is).count() == 1,
            "`left` and `right` each need one of `account`, `accounts`, `source`, `query`, `dataset` and `payments`",
        )?;
        require(
            self.payments.is_some() == self.stage.is_some(),
            "`payments` and `stage` go together",
        )?;
        self.payments
            .iter()
            .try_for_each(|bank| crate::text::check_word("the bank's name", bank))?;
        require(
            self.columns.is_none() || self.is_selected(),
            "only a `query` or a `dataset` has `columns`",
        )?;
        self.dataset.iter().try_for_each(|name| crate::dataset::check_table_name(name))?;
        require(
            self.source.is_some() || self.bank_account.is_none() && !self.gross,
            "only a `source` has `bank_account` and `gross`",
        )?;
        require(
            self.query.is_some() == self.database.is_some(),
            "`query` and `database` go together",
        )?;
        let is_plain = |name: &String| {
            !name.is_empty()
                && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        };
        require(
            self.database.iter().all(is_plain),
            "`database` is a name of small letters, digits and underscores, not a URL",
        )?;
        self.source.iter().try_for_each(|source| check_name("the source", source))?;
        self.bank_account.iter().try_for_each(|account| check_line("the bank account", account))?;
        self.only.iter().chain(&self.except).try_for_each(|text| pattern(text).map(drop))
    }
}

impl Start {
    fn check_form(&self) -> Result<(), Refusal> {
        let mut unexplained = self.left_balance.plus(-self.right_balance);
        for item in &self.outstanding {
            require(
                item.date <= self.on && !item.amount.is_zero(),
                "an outstanding item needs an amount, and a date no later than the start",
            )?;
            [&item.reference, &item.counterparty, &item.description].iter().try_for_each(
                |text| check_prose("an outstanding item's text", text, MAX_PROSE_BYTES),
            )?;
            unexplained = unexplained.and_then(|rest| {
                rest.plus(if item.side == Side::Left { -item.amount } else { item.amount })
            });
        }
        let rest = unexplained
            .ok_or_else(|| Code::AmountOverflow.because("the start's amounts are too large"))?;
        require(
            rest.is_zero(),
            &format!(
                "the outstanding items leave {rest} of the difference between the start's balances unexplained"
            ),
        )
    }
}

impl Default for Service {
    fn default() -> Self {
        Self { finance: None, engineering: None, days: 5, close_days: 5, levels: Vec::new() }
    }
}

impl Service {
    fn check_form(&self) -> Result<(), Refusal> {
        self.finance
            .iter()
            .chain(&self.engineering)
            .try_for_each(|owner| check_name("an owner", owner))?;
        let mut days =
            self.levels.iter().map(|level| level.days).chain([self.days, self.close_days]);
        require(
            days.all(|days| days <= MAX_DAYS),
            &format!("a deadline is at most {MAX_DAYS} days"),
        )
    }

    /// For a break that is found `today`.
    pub fn due_on(&self, value: Decimal, arose_on: Date, today: Date, calendar: &Calendar) -> Date {
        let reached = self.levels.iter().filter(|level| {
            value.abs().plus(-level.from.get()).is_none_or(|over| !over.is_negative())
        });
        let days = reached.map(|level| level.days).fold(self.days, u16::min);
        let close = calendar.add(arose_on.last_of_month(), self.close_days.cast_signed());
        calendar.add(today, days.cast_signed()).min(close).max(today)
    }
}
