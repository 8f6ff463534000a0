//! A double-entry ledger that makes money move once and proves that the books agree.
//!
//! ```
//! use oncebook::{Actor, Book, BookOptions, Location, NewAccount, NewEntry};
//!
//! # let folder = tempfile::tempdir()?;
//! let me = Actor::named("billing")?;
//! let location = Location::sqlite(folder.path().join("book.db"))?;
//! let book = Book::init(&location, &BookOptions::default(), &me)?;
//! let ledger = book.ledger();
//! for name in ["assets:bank", "income:sales"] {
//!     ledger.open_account(&me, &NewAccount::new(name.parse()?, "EUR".parse()?))?;
//! }
//!
//! let (bank, sales) = ("assets:bank".parse()?, "income:sales".parse()?);
//! let sale = NewEntry::transfer("order-7", bank, sales, "10.00".parse()?);
//! let first = ledger.post(&me, sale.clone())?;
//! let retried = ledger.post(&me, sale)?;
//!
//! assert_eq!(retried, first);
//! assert_eq!(ledger.account(&"assets:bank".parse()?)?.balance.to_string(), "10.00");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The library is synchronous, and a [`Book`] can be shared between threads. Inside an async
//! runtime, call it from a blocking thread, or await [`Ledger::submit`].

// A folder per capability. Each uses only those above it.
mod error;

mod book;

mod breaks;

mod ledger;

mod imports;

mod reconcile;

mod monitors;

mod app;

pub use oncebook_core::account::{AccountName, AccountType};
pub use oncebook_core::decimal::Decimal;
pub use oncebook_core::entry::{Metadata, NewEntry, NewPosting};
pub use oncebook_core::money::Currency;
pub use oncebook_core::refusal::{Code, Refusal};
pub use oncebook_formats::statements::Format;
pub use oncebook_formats::{
    DateOrder, DebitSign, DecimalMark, Encoding, Fault, Malformed, ReadOptions,
};
pub use oncebook_store::{Error as StoreError, Location};

pub use crate::app::Book;
pub use crate::book::{Actor, Answer, BookOptions, Head, Pending, Violation};
pub use crate::breaks::{Break, Breaks};
pub use crate::error::{Error, Result};
pub use crate::imports::{ImportReport, Imports, Totals};
pub use crate::ledger::{
    Account, AsOf, Entry, EntryQuery, Ledger, NewAccount, PostOptions, PostReport, Posting,
    RefusedRow,
};
pub use crate::monitors::Verification;
pub use crate::reconcile::{ReconcileReport, ReconcileRequest, Reconciliations, SideCounts};
