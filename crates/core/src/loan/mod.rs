//! Loans. What is owed on a day is a function of the terms and of the dated events, whatever the
//! order in which those became known.

mod collection;
mod position;
mod product;
mod rate;
mod replay;
mod requests;
mod terms;

pub use self::collection::Collection;
pub use self::position::{Balances, Overdue, Part, Position};
pub use self::product::{Across, Due, Product, Short, Waterfall};
pub use self::rate::{DayCount, Rate};
pub use self::replay::{Cause, Event, EventKind, Instalment, Step, replay, schedule};
pub use self::requests::{LINE_PREFIX, NewLoan, NewReceipt, within_bounds};
pub use self::terms::{BroughtIn, Terms};
