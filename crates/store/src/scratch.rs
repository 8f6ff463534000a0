//! A private, temporary SQLite database, in which a user's query can reach only what was put there.

use std::cmp::Ordering;
use std::time::{Duration, Instant};

use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::{Value, ValueRef};

use crate::view::identifier;
use crate::{Cast, Error, Result};

/// Sums are exact to so many decimals.
const SUM_DECIMALS: i32 = 18;

#[derive(Debug)]
pub struct Scratch(rusqlite::Connection);

impl Scratch {
    /// `compare` orders the values of a column that holds no numbers.
    pub fn new(compare: fn(Cast, &str, &str) -> Ordering) -> Result<Self> {
        // With no name, it is a file that goes away by itself.
        let link = rusqlite::Connection::open("")?;
        link.execute_batch("PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536; BEGIN")?;
        link.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        link.create_window_function("sum", 1, FunctionFlags::SQLITE_DETERMINISTIC, ExactSum)?;
        for cast in [Cast::Text, Cast::Instant] {
            link.create_collation(format!("by_{cast:?}").as_str(), move |a, b| {
                compare(cast, a, b)
            })?;
        }
        Ok(Self(link))
    }

    /// Creates a table, and returns what adds a row to it. An empty cell is `NULL`.
    pub fn table<'a>(
        &'a self,
        name: &str,
        columns: &[(&str, Cast)],
    ) -> Result<impl FnMut(&[&str]) -> Result<()> + use<'a>> {
        let declare = |(name, cast): &(&str, Cast)| match cast {
            // NUMERIC would make 5.0 / 2 two.
            Cast::Number => identifier(name) + " REAL",
            Cast::Text | Cast::Instant => format!("{} TEXT COLLATE by_{cast:?}", identifier(name)),
            Cast::Date | Cast::LocalTime => identifier(name) + " TEXT",
        };
        let declared: Vec<_> = columns.iter().map(declare).collect();
        let name = identifier(name);
        self.0.execute_batch(&format!("CREATE TABLE {name} ({})", declared.join(", ")))?;
        let places = vec!["?"; columns.len()].join(",");
        let mut insert = self.0.prepare(&format!("INSERT INTO {name} VALUES ({places})"))?;
        Ok(move |cells: &[&str]| {
            let values = cells.iter().map(|cell| Some(cell).filter(|cell| !cell.is_empty()));
            Ok(insert.execute(rusqlite::params_from_iter(values)).map(drop)?)
        })
    }

    /// Runs one `SELECT`, and gives each row's cells with whether they are numbers. Returns the columns' names.
    pub fn select(
        &mut self,
        query: &str,
        limit: Duration,
        mut on_row: impl FnMut(&[(String, bool)]) -> Result<()>,
    ) -> Result<Vec<String>> {
        let started = Instant::now();
        self.0.progress_handler(10_000, Some(move || started.elapsed() > limit))?;
        self.0.authorizer(Some(|asked: AuthContext<'_>| match asked.action {
            AuthAction::Select
            | AuthAction::Read { .. }
            | AuthAction::Function { .. }
            | AuthAction::Recursive => Authorization::Allow,
            _ => Authorization::Deny,
        }))?;
        let mut statement = self.0.prepare(query)?;
        let names: Vec<String> = statement.column_names().map(String::from).collect();
        if names.is_empty() {
            return Err(Error::Failed("it is no SELECT".into()));
        }
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let cell = |at| match row.get_ref_unwrap(at) {
                ValueRef::Real(number) => (significant(number), number.is_finite()),
                other => (crate::foreign::text_of(other), matches!(other, ValueRef::Integer(_))),
            };
            on_row(&(0..names.len()).map(cell).collect::<Vec<_>>())?;
        }
        Ok(names)
    }
}

/// The 15 digits that a double always holds, so that 0.1 + 0.2 is 0.3.
fn significant(number: f64) -> String {
    format!("{number:.14e}")
}

/// Adds numbers as the decimals that they stand for, so that no binary error builds up.
struct ExactSum;

/// The sum in units of the last decimal, and how many numbers it has.
type Sum = (i128, u64);

impl ExactSum {
    fn add(context: &Context<'_>, sum: &mut Sum, sign: i8) -> rusqlite::Result<()> {
        let fail = |cause: &str| rusqlite::Error::UserFunctionError(cause.into());
        let (digits, exponent) = match context.get_raw(0) {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(whole) => (Some(i128::from(whole)), 0),
            ValueRef::Real(number) => {
                let text = significant(number);
                let (digits, exponent) = text.split_once('e').unwrap_or_default();
                (digits.replace('.', "").parse().ok(), exponent.parse().unwrap_or(0) - 14)
            }
            _ => return Err(fail("sum() was given text")),
        };
        let units = digits.and_then(|digits: i128| match exponent + SUM_DECIMALS {
            shift @ 0.. => digits.checked_mul(10_i128.checked_pow(shift.unsigned_abs())?),
            shift => Some(10_i128.checked_pow(shift.unsigned_abs()).map_or(0, |one| digits / one)),
        });
        let total = units.and_then(|units| sum.0.checked_add(units * i128::from(sign)));
        *sum = (
            total.ok_or_else(|| fail("sum() is too large; use total()"))?,
            sum.1.saturating_add_signed(sign.into()),
        );
        Ok(())
    }

    fn result(sum: Option<Sum>) -> Value {
        let Some((units, 1..)) = sum else { return Value::Null };
        let one = 10_i128.pow(SUM_DECIMALS.unsigned_abs());
        match i64::try_from(units / one) {
            Ok(whole) if units % one == 0 && whole.unsigned_abs() >= 10_u64.pow(15) => {
                Value::Integer(whole)
            }
            _ => format!("{units}e-{SUM_DECIMALS}").parse().map_or(Value::Null, Value::Real),
        }
    }
}

impl Aggregate<Sum, Value> for ExactSum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Sum> {
        Ok((0, 0))
    }

    fn step(&self, context: &mut Context<'_>, sum: &mut Sum) -> rusqlite::Result<()> {
        Self::add(context, sum, 1)
    }

    fn finalize(&self, _: &mut Context<'_>, sum: Option<Sum>) -> rusqlite::Result<Value> {
        Ok(Self::result(sum))
    }
}

impl WindowAggregate<Sum, Value> for ExactSum {
    fn value(&self, sum: Option<&mut Sum>) -> rusqlite::Result<Value> {
        Ok(Self::result(sum.copied()))
    }

    fn inverse(&self, context: &mut Context<'_>, sum: &mut Sum) -> rusqlite::Result<()> {
        Self::add(context, sum, -1)
    }
}
