//! The hash chain: each commit's hash covers the one before it and every row of history it added.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::spelling::{Hash, Spelling, from_hex, hex};
use oncebook_store::{Table, Transaction, Value, values};
use serde::{Deserialize, Serialize};

use super::Violations;
use crate::Result;

const COMMITS_PER_PASS: i64 = 10_000;

/// The end of the chain at some time, written `POSITION:HASH`. Kept somewhere else, it later
/// proves that nothing up to it was changed or cut off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub position: i64,
    pub hash: [u8; 32],
}

/// How far the chain has been recomputed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ChainMark {
    pub head: Head,
    /// For each table of history, the first key beyond it.
    next_keys: BTreeMap<String, i64>,
}

/// The rows of one commit, hashed table by table.
#[derive(Clone, Debug, Default)]
pub(super) struct Link(BTreeMap<&'static str, Spelling>);

impl Link {
    pub fn add<'a>(
        &mut self,
        table: &'static Table,
        rows: impl IntoIterator<Item = &'a [Value<'a>]>,
    ) {
        let spelling = self.0.entry(table.name).or_default();
        for row in rows {
            // Leaving out NULL lets a later format add a column without changing old hashes.
            for (value, column) in
                row.iter().zip(1..).filter(|(value, _)| !matches!(value, Value::Null))
            {
                spelling.number(column);
                match *value {
                    Value::Int(number) | Value::Instant(number) => spelling.number(number),
                    Value::Text(text) => spelling.text(text),
                    Value::Bytes(bytes) => spelling.bytes(bytes),
                    Value::Date(day) => spelling.date(day),
                    Value::Null => spelling,
                };
            }
            spelling.number(0);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn seal(&mut self, previous: Head, position: i64, recorded_at: Timestamp) -> Hash {
        let mut link = Spelling::new("chain 1");
        link.bytes(&previous.hash).number(position).number(recorded_at.as_microsecond());
        for (table, rows) in &mut self.0 {
            link.text(table).bytes(&rows.finish());
        }
        link.finish()
    }
}

/// Recomputes every link after the mark, and moves it to the head.
pub(crate) fn check_chain(
    sql: &mut Transaction<'_>,
    history: &[&'static Table],
    mark: &mut ChainMark,
    violations: &mut Violations,
) -> Result<()> {
    let mut previous = mark.head;
    let mut next_keys: Vec<i64> = history
        .iter()
        .map(|table| mark.next_keys.get(table.name).copied().unwrap_or(i64::MIN))
        .collect();
    loop {
        let next = "SELECT position, hash, recorded_at FROM chain WHERE position > ?1 ORDER BY position LIMIT ?2";
        let mut commits = sql.all(next, &values![previous.position, COMMITS_PER_PASS], |row| {
            Ok((Head { position: row.get(0)?, hash: row.get(1)? }, row.get(2)?, Link::default()))
        })?;
        if commits.is_empty() {
            break;
        }
        for (table, next_key) in history.iter().zip(&mut next_keys) {
            hash_rows(sql, table, next_key, &mut commits)?;
        }
        for (head, recorded_at, mut link) in commits {
            if link.seal(previous, head.position, recorded_at) != head.hash {
                let (first, last) = (previous.position + 1, head.position);
                violations.add("chain", format_args!("positions {first} to {last}, recorded at {recorded_at}, are not as they were written"));
            }
            previous = head;
        }
    }
    for (Table { name, columns }, next_key) in history.iter().zip(next_keys) {
        mark.next_keys.insert((*name).into(), next_key);
        let unchained = format!("SELECT min({0}) FROM {name} WHERE {0} >= ?1", columns[0].0);
        if let Some(key) = sql.number(&unchained, &values![next_key])? {
            violations.add("chain", format_args!("row {key} of {name} was added by no commit"));
        }
    }
    let stated = sql.one("SELECT position, hash FROM head", &[], |row| {
        Ok(Head { position: row.get(0)?, hash: row.get(1)? })
    })?;
    if stated != Some(previous) {
        violations.add(
            "chain",
            format_args!("the chain ends at {}, which is not the book's head", previous.position),
        );
    }
    mark.head = previous;
    Ok(())
}

/// `kept` is a head from earlier, or from outside the book.
pub(crate) fn check_passes_through(
    sql: &mut Transaction<'_>,
    kept: Head,
    violations: &mut Violations,
) -> Result<()> {
    if sql.one("SELECT hash FROM chain WHERE position = ?1", &values![kept.position], |row| {
        row.get(0)
    })? != Some(kept.hash)
    {
        violations.add(
            "head",
            format_args!(
                "the chain does not pass through {kept}; history was cut off or rewritten"
            ),
        );
    }
    Ok(())
}

/// Adds to each commit's link the rows of `table` that belong to it, and moves `next_key` past them.
fn hash_rows(
    sql: &mut Transaction<'_>,
    table: &'static Table,
    next_key: &mut i64,
    commits: &mut [(Head, Timestamp, Link)],
) -> Result<()> {
    let (name, key, columns) = (table.name, table.key(), table.column_list());
    let last_position = commits.last().map_or(0, |(head, ..)| head.position);
    let first_beyond = format!(
        "SELECT {key} FROM {name} WHERE {key} >= ?1 AND position > ?2 ORDER BY {key} LIMIT 1"
    );
    let end = sql.number(&first_beyond, &values![*next_key, last_position])?.unwrap_or(i64::MAX);
    let position_column = table
        .columns
        .iter()
        .position(|(name, _)| *name == "position")
        .expect("history has positions");
    let mut at = 0;
    let rows =
        format!("SELECT {columns} FROM {name} WHERE {key} >= ?1 AND {key} < ?2 ORDER BY {key}");
    sql.for_each(&rows, &values![*next_key, end], |row| {
        let position: i64 = row.get(position_column)?;
        while commits[at].0.position < position {
            at += 1;
        }
        let mut cells = smallvec::SmallVec::<[Value<'_>; 20]>::new();
        for (column, (_, kind)) in table.columns.iter().enumerate() {
            cells.push(row.value(column, *kind)?);
        }
        commits[at].2.add(table, [&cells[..]]);
        *next_key = row.get::<i64>(0)? + 1;
        Ok(())
    })?;
    Ok(())
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.position, hex(&self.hash))
    }
}

impl FromStr for Head {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let head = text.trim().split_once(':').and_then(|(position, digits)| {
            Some(Self { position: position.parse().ok()?, hash: from_hex(digits)? })
        });
        head.ok_or_else(|| {
            Code::Invalid
                .because("a head is a position, a colon and 64 hex digits, as `verify` prints it")
        })
    }
}

oncebook_core::serde_as_text!(
    Head,
    "a position, a colon and 64 hex digits",
    "^[0-9]+:[0-9a-f]{64}$"
);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::book::SETTING;

    #[test]
    fn stored_links_never_change() {
        let mut link = Link::default();
        link.add(&SETTING, [&values![1_i64, 7_i64, "zone", None::<&str>][..]]);
        let hash =
            link.seal(Head { position: 6, hash: [9; 32] }, 7, Timestamp::from_second(1).unwrap());
        assert_eq!(hex(&hash), "0bf2e1ea95fc91eb9c890bd110270e2ef17ed7f69f8c51a76161995c25fb59a9");
    }
}
