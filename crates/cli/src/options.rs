//! Options that several commands share.

use clap::Args;
use oncebook::{
    Actor, Book, Currency, DateOrder, DebitSign, DecimalMark, Encoding, Location, ReadOptions,
};

use crate::failure::Outcome;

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
    /// The book's schema in PostgreSQL
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        env = "ONCEBOOK_BOOK",
        default_value = "oncebook"
    )]
    pub book: String,
    /// Who is acting, for the record [default: the system user]
    #[arg(long = "as", global = true, value_name = "NAME")]
    pub actor: Option<String>,
    /// Print one JSON value instead of text for people
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    pub fn location(&self) -> Outcome<Location> {
        Ok(Location::parse(&self.db, &self.book)?)
    }

    pub fn open(&self) -> Outcome<Book> {
        Ok(Book::open(&self.location()?)?)
    }

    pub fn actor(&self) -> Outcome<Actor> {
        Ok(self.actor.as_deref().map_or_else(|| Ok(Actor::system_user()), Actor::named)?)
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Reading the file")]
pub struct Reading {
    /// The currency of amounts whose row names none
    #[arg(long, value_name = "CODE")]
    currency: Option<Currency>,
    /// How to read 03/04/2027, if no other date in the file shows it
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// How to read 1,234 and 1.234, if no other amount in the file shows it
    #[arg(long, value_name = "point|comma")]
    decimal_mark: Option<DecimalMark>,
    /// How a statement's debit column writes money out, if it has both signs
    #[arg(long, value_name = "positive|negative")]
    debit_sign: Option<DebitSign>,
    /// The file's encoding, such as windows-1252 [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
}

impl From<Reading> for ReadOptions {
    fn from(Reading { currency, date_order, decimal_mark, debit_sign, encoding }: Reading) -> Self {
        Self { currency, date_order, decimal_mark, debit_sign, encoding }
    }
}
