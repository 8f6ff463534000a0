//! Takes messages from a table in an application's own database, and writes each outcome there.
//!
//! A row is new until it is marked. No cursor is kept, since rows do not commit in the order of their ids.

use std::time::Duration;

use oncebook_store::{Access, Connection, Location, Row, Value, values};

use super::inlets::{Door, Fetched, MAX_PER_COMMIT};
use super::message::invalid;
use super::records::Stored;
use super::{Message, Receipt};
use crate::{Error, Result};

const IDLE_WAIT: Duration = Duration::from_millis(50);

pub(super) struct OutboxTable {
    connection: Connection,
    table: String,
    /// The last time that a message of the book moved on from its first state, as the table knows it.
    followed_to: i64,
}

impl OutboxTable {
    pub fn open(door: &Door<'_>, database: &str, table: &str) -> Result<Self> {
        let address =
            door.engine.settings.environment.get("SQL", database).map_err(Error::outside)?;
        let connection = Connection::open(&Location::parse(&address, "public")?).map_err(
            |error| match error {
                oncebook_store::Error::NoBook(_) | oncebook_store::Error::NotABook(_) => {
                    Error::outside(format!(
                        "the address of {database} is neither a SQLite file nor a postgres:// URL"
                    ))
                }
                other => other.into(),
            },
        )?;
        Ok(Self {
            connection,
            table: format!("\"{}\"", table.replace('.', "\".\"")),
            followed_to: 0,
        })
    }

    pub fn fetch(&mut self, door: &Door<'_>) -> Result<usize> {
        let columns = ["message_id", "type", "subject", "version", "data"]
            .map(|name| format!("coalesce(CAST({name} AS text), '')"));
        let new = format!(
            "SELECT CAST(id AS bigint), {} FROM {} WHERE state = 'new' ORDER BY id LIMIT {MAX_PER_COMMIT}",
            columns.join(", "),
            self.table
        );
        let rows = self
            .connection
            .begin(Access::Read)?
            .all(&new, &[], |row| Ok((row.get::<i64>(0)?, read(door.name, row)?)))?;
        let (ids, fetched): (Vec<i64>, Vec<Fetched>) = rows.into_iter().unzip();
        if !ids.is_empty() {
            let receipts = door.take(fetched)?;
            self.mark(ids.iter().zip(receipts).map(|(id, receipt)| (*id, "new", receipt)))?;
        }
        self.follow(door)?;
        if ids.is_empty() && !door.shift.is_once() {
            door.shift.rest(IDLE_WAIT);
        }
        Ok(ids.len())
    }

    /// Brings the rows that waited or were parked up to date.
    fn follow(&mut self, door: &Door<'_>) -> Result<()> {
        let moved = "SELECT s.position, m.source, m.message_id FROM message_step s JOIN message m ON m.position = s.message
            WHERE s.position > s.message AND s.position > ?1 ORDER BY s.position";
        let moved: Vec<(i64, bool, String)> = door.engine.read(|sql| {
            Ok(sql.all(moved, &values![self.followed_to], |row| {
                Ok((row.get(0)?, row.text(1)? == door.name, row.text(2)?.into()))
            })?)
        })?;
        let Some((moved_at, ..)) = moved.last() else { return Ok(()) };
        let open = format!(
            "SELECT CAST(id AS bigint), CAST(state AS text), CAST(receipt AS text) FROM {} WHERE state IN ('waiting', 'parked')",
            self.table
        );
        let read = |row: Row<'_>| {
            Ok((row.get::<i64>(0)?, row.text(1)?.to_owned(), row.text(2)?.to_owned()))
        };
        let mut sql = self.connection.begin(Access::Read)?;
        // A message that stands in for an unreadable row does not have that row's id.
        let open = match &moved[..] {
            [(_, true, id)] => sql.all(
                &format!("{open} AND CAST(message_id AS text) = CAST(?1 AS text)"),
                &values![id.as_str()],
                read,
            )?,
            _ => sql.all(&open, &[], read)?,
        };
        drop(sql);
        let (settings, mut changed) = (&door.engine.settings, Vec::new());
        door.engine.read(|sql| {
            for (id, state, receipt) in &open {
                let stored = Stored::at(sql, settings.position_of(receipt))?
                    .filter(|stored| stored.fate.state.to_string() != *state);
                changed
                    .extend(stored.map(|stored| (*id, state.as_str(), stored.receipt(settings))));
            }
            Ok(())
        })?;
        self.mark(changed).map(|()| self.followed_to = *moved_at)
    }

    /// Only rows that are still in the state that was read, so that a slow process undoes nothing.
    fn mark<'a>(
        &mut self,
        outcomes: impl IntoIterator<Item = (i64, &'a str, Receipt)>,
    ) -> Result<()> {
        let mark = format!(
            "UPDATE {} SET state = CAST(?3 AS text), receipt = CAST(?4 AS text), result = CAST(?5 AS text), problem = CAST(?6 AS text)
            WHERE id = CAST(?1 AS bigint) AND state = CAST(?2 AS text)",
            self.table
        );
        let mut sql = self.connection.begin(Access::Write)?;
        for (id, was, Receipt { id: receipt, state, result, problem, .. }) in outcomes {
            let (state, problem) = (
                state.to_string(),
                problem.map(|problem| format!("{}: {}", problem.code, problem.detail)),
            );
            let terms: [Value<'_>; 6] = values![
                id,
                was,
                state.as_str(),
                receipt.as_str(),
                result.as_deref(),
                problem.as_deref()
            ];
            sql.execute(&mark, &terms)?;
        }
        Ok(sql.commit()?)
    }
}

fn read(source: &str, row: Row<'_>) -> oncebook_store::Result<Fetched> {
    let cells = (1..=5).map(|column| row.text_bytes(column)).collect::<Result<Vec<_>, _>>()?;
    let message = || {
        let text = |at: usize| str::from_utf8(cells[at]).map_err(invalid);
        let given = |at| text(at).map(|text| Some(text).filter(|text| !text.is_empty()));
        Ok(Message {
            subject: given(2)?.map(Into::into),
            version: given(3)?
                .map(str::parse)
                .transpose()
                .map_err(|_| invalid("version is a whole number"))?,
            data: serde_json::from_slice(cells[4])
                .map_err(|error| invalid(format!("data is no JSON: {error}")))?,
            ..Message::new(source, text(0)?, text(1)?, &())?
        })
    };
    Ok(message().map_err(|refusal| (cells.join(&b'\t'), refusal)))
}
