//! Options that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;
use jiff::civil::Date;
use oncebook::{
    Actor, Columns, Config, ControlTotals, CurrencyCode, DateOrder, DebitSign, Decimal,
    DecimalMark, Encoding, Location, ReadOptions, Rounding, parse_date, parse_instant,
};
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::failure::{Outcome, invalid};

#[derive(Debug, Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Global {
    /// The store: a SQLite file, or a postgres:// URL
    #[arg(
        long,
        global = true,
        value_name = "PATH|URL",
        env = "ONCEBOOK_DB",
        hide_env_values = true,
        default_value = "oncebook.db"
    )]
    pub db: String,
    /// The book's schema in PostgreSQL [env: ONCEBOOK_BOOK] [default: oncebook]
    #[arg(long, global = true, value_name = "NAME")]
    book: Option<String>,
    /// Units, templates, the calendar, approvals and profiles [default: oncebook.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The person who is acting, unless ONCEBOOK_TOKEN says who [default: the system user]
    #[arg(long = "as", global = true, value_name = "NAME")]
    pub actor: Option<String>,
    /// Print one JSON value instead of text for people
    #[arg(long, global = true)]
    pub json: bool,
    /// Whether the command, whichever it is, has `--dry-run`.
    #[arg(skip)]
    pub is_dry_run: bool,
}

impl Global {
    pub fn location(&self) -> Outcome<Location> {
        let schema = self.book.clone().or_else(|| std::env::var("ONCEBOOK_BOOK").ok());
        let location = Location::parse(&self.db, schema.as_deref().unwrap_or("oncebook"))?;
        if self.book.is_some() && location.is_a_file() {
            return Err(invalid(
                "a SQLite file holds one book; name another file with --db instead of --book",
            ));
        }
        Ok(location)
    }

    pub fn claimed_actor(&self) -> Outcome<Actor> {
        Ok(self.actor.as_deref().map_or_else(Actor::system_user, Actor::person)?)
    }

    pub fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new("oncebook.toml"))
    }

    pub fn config(&self) -> Outcome<Option<Config>> {
        let path = Some(self.config_path()).filter(|path| self.config.is_some() || path.exists());
        Ok(path.map(oncebook::read_config).transpose()?)
    }
}

#[derive(Debug, Default, Args)]
pub struct Once {
    /// An idempotency key: a repeat under it gets the first outcome
    #[arg(long)]
    pub key: Option<String>,
    /// Show what would happen, and keep nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct Paging {
    /// The most to show
    #[arg(long, value_name = "N", default_value = "1000", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Go on from where an earlier list stopped
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<String>,
}

#[derive(Debug, Args)]
pub struct Span {
    /// The first effective date
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    pub from: Option<Date>,
    /// The last effective date
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    pub to: Option<Date>,
    /// Only what had been recorded at this instant, such as 2027-01-04T09:00:00Z
    #[arg(long, value_name = "INSTANT", value_parser = parse_instant)]
    pub known_at: Option<Timestamp>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reading the file")]
pub struct Reading {
    /// A profile of the config, or stripe, paypal, adyen or revolut
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Where a table has what, by header or number, as in date=Posted,amount=4
    #[arg(long, value_name = "NAME=COLUMN,…")]
    columns: Option<Columns>,
    /// The currency of amounts whose row names none
    #[arg(long, value_name = "CODE")]
    currency: Option<CurrencyCode>,
    /// How a statement writes money out, if its debit column has both signs or it is a card's
    #[arg(long, value_name = "positive|negative", value_parser = named::<DebitSign>)]
    debit_sign: Option<DebitSign>,
    /// Round amounts that have more decimals than their currency
    #[arg(long, value_name = "half-up|half-even", value_parser = named::<Rounding>)]
    round: Option<Rounding>,
    #[command(flatten)]
    table: TableReading,
}

/// The options that any table has, whether or not it holds money.
#[derive(Debug, Args)]
#[command(next_help_heading = "Reading the file")]
pub struct TableReading {
    /// The sheet of a workbook, if several hold a table
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// How to read 03/04/2027, if no other date in the file shows it
    #[arg(long, value_name = "dmy|mdy|ymd", value_parser = named::<DateOrder>)]
    date_order: Option<DateOrder>,
    /// How to read 1,234 and 1.234, if no other amount in the file shows it
    #[arg(long, value_name = "point|comma", value_parser = named::<DecimalMark>)]
    decimal_mark: Option<DecimalMark>,
    /// The file's encoding, such as windows-1252 [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
}

impl From<Reading> for ReadOptions {
    fn from(Reading { profile, columns, currency, debit_sign, round, table }: Reading) -> Self {
        Self { profile, columns, currency, debit_sign, round, ..table.into() }
    }
}

impl From<TableReading> for ReadOptions {
    fn from(TableReading { sheet, date_order, decimal_mark, encoding }: TableReading) -> Self {
        Self { sheet, date_order, decimal_mark, encoding, ..Self::default() }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Control totals")]
pub struct Expecting {
    /// How many entries or booked lines the file must have
    #[arg(long, value_name = "N")]
    expect_count: Option<u64>,
    /// What its debits must add up to; in a statement, money in less money out
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    expect_sum: Option<Decimal>,
    /// What the digits of its references must add up to, in the last ten places
    #[arg(long, value_name = "N")]
    expect_hash: Option<u64>,
}

impl From<Expecting> for ControlTotals {
    fn from(Expecting { expect_count, expect_sum, expect_hash }: Expecting) -> Self {
        Self { count: expect_count, sum: expect_sum, hash: expect_hash }
    }
}

/// One of the library's choices, by the name that it has in JSON.
pub fn named<T: DeserializeOwned>(name: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(name.into_deserializer())
}

/// `assets:` is as good a prefix as `assets`.
pub fn prefix(text: &str) -> Result<oncebook::AccountName, oncebook::Refusal> {
    text.trim_end_matches(':').parse()
}
