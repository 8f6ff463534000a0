//! Bytes to records and back: tables, files of entries, and bank statements.
//!
//! A reader gives the result that a clean file would give, or says on which lines it cannot. It
//! never guesses at a figure, never skips a line that could hold one, and never panics on input.

pub mod entries;
pub mod export;
mod fault;
mod input;
pub mod loans;
pub mod observations;
pub mod payments;
pub mod spreadsheet;
pub mod statements;
mod table;
mod text;
pub mod trial_balance;
mod xml;

pub use fault::{Fault, MAX_LISTED_FAULTS, Malformed};
pub use input::MAX_FILE_BYTES;
pub use oncebook_core::reading::{
    Columns, DateOrder, DebitSign, DecimalMark, Encoding, ReadOptions,
};
pub use text::read_text;
