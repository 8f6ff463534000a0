//! The feed as CloudEvents. Its positions have no gaps and follow the order of commits, so a cursor misses nothing.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use oncebook_core::event_types::EventTypes;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::Result;
use crate::book::{Actor, Engine, Permission, Query, Role, Settings, head_position};
use crate::error::damaged;
use crate::ledger::entries_between;

pub const MAX_WAIT_SECONDS: u32 = 60;
pub(super) const MAX_PAGE: u32 = 1000;
pub(super) const SOURCE_PREFIX: &str = "urn:oncebook:";
const ENTRY_POSTED: &str = "entry.posted";

/// One change to a book, in the form of CloudEvents 1.0.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CloudEvent {
    pub specversion: &'static str,
    /// It never changes, and is also the cursor after this event.
    pub id: String,
    /// The book.
    pub source: Text,
    #[serde(rename = "type")]
    pub kind: Text,
    #[serde(with = "Strict::<Timestamp>")]
    pub time: Timestamp,
    /// Its position, padded so that it sorts as text.
    #[serde(rename = "sequence", serialize_with = "padded")]
    #[schemars(with = "String")]
    pub position: i64,
    /// Who caused it.
    pub actor: Text,
    pub datacontenttype: &'static str,
    #[schemars(with = "serde_json::Value")]
    pub data: Box<RawValue>,
}

/// Read the events after a cursor, oldest first. An empty page is the end, for now.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadEvents {
    pub after: Option<String>,
    pub limit: Option<u32>,
    pub types: Option<EventTypes>,
    /// At the end, wait up to so many seconds for an event.
    #[schemars(range(max = MAX_WAIT_SECONDS))]
    pub wait: Option<u32>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Events {
    pub events: Vec<CloudEvent>,
    /// Pass it as `after`, also when the page is empty.
    pub next: String,
}

impl ReadEvents {
    pub fn patience(&self) -> Result<Duration, Refusal> {
        match self.wait.unwrap_or(0) {
            seconds @ ..=MAX_WAIT_SECONDS => Ok(Duration::from_secs(seconds.into())),
            _ => Err(Code::Invalid.because(format!("wait is at most {MAX_WAIT_SECONDS} seconds"))),
        }
    }
}

impl Query for ReadEvents {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Events;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Events> {
        let (settings, give_up_at) = (&engine.settings, Instant::now() + self.patience()?);
        let (types, limit) = (
            self.types.clone().unwrap_or_default(),
            self.limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE),
        );
        let mut after = match &self.after {
            Some(cursor) => engine.read(|sql| position_at(sql, settings, cursor))?,
            None => 0,
        };
        loop {
            let events;
            (events, after) = engine.read(|sql| read(sql, settings, after, &types, limit))?;
            let patience = give_up_at.saturating_duration_since(Instant::now());
            if !events.is_empty() || patience.is_zero() || !engine.wait_beyond(after, patience)? {
                return Ok(Events { events, next: settings.id_of(after) });
            }
        }
    }
}

/// Reads an event's id. One that this book has not given is refused, or its reader would miss events.
pub(super) fn position_at(sql: &mut Transaction<'_>, settings: &Settings, id: &str) -> Result<i64> {
    let position = settings.position_of(id);
    if settings.id_of(position) != id || !(0..=head_position(sql)?).contains(&position) {
        let cause = settings.kept_before(id).map_or("is no event of this book; it may be another book's".into(), |kept| {
            format!("was lost when the book was restored; the events after {kept} may differ from those that you have had")
        });
        return Err(Code::Invalid.because(format!("{} {cause}", quoted(id))).into());
    }
    Ok(position)
}

/// Also gives the position up to which the feed has been looked through.
pub(super) fn read(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    after: i64,
    types: &EventTypes,
    limit: u32,
) -> Result<(Vec<CloudEvent>, i64)> {
    let (source, mut end) =
        (Text::from(format!("{SOURCE_PREFIX}{}", settings.name)), head_position(sql)?);
    let event = |position, kind: &str, time, actor: &str, data| CloudEvent {
        specversion: "1.0",
        id: settings.id_of(position),
        source: source.clone(),
        kind: kind.into(),
        time,
        position,
        actor: actor.into(),
        datacontenttype: "application/json",
        data,
    };
    // Entries come first and bound the search, so that a page never reads beyond itself.
    let has_entries = types.includes(ENTRY_POSTED);
    if has_entries {
        let last =
            "SELECT position FROM entry WHERE position > ?1 ORDER BY position LIMIT 1 OFFSET ?2";
        end = sql.number(last, &values![after, i64::from(limit) - 1])?.unwrap_or(end);
    }
    let others = "SELECT position, kind, recorded_at, (SELECT name FROM actor WHERE id = actor_id), data FROM event
        WHERE position > ?1 AND position <= ?2 AND (?4 = '' OR ?4 LIKE '% ' || kind || ' %') ORDER BY position LIMIT ?3";
    let wanted = types.spelled_out().map(|all| format!(" {} ", all.join(" "))).unwrap_or_default();
    let terms = values![after, end, i64::from(limit), wanted.as_str()];
    let mut events = sql.all(others, &terms, |row| {
        let data = RawValue::from_string(row.text(4)?.into()).map_err(damaged)?;
        Ok(event(row.get(0)?, row.text(1)?, row.get(2)?, row.text(3)?, data))
    })?;
    let mut cut = |events: &mut Vec<CloudEvent>| {
        events.truncate(limit as usize);
        end = events.get(limit as usize - 1).map_or(end, |last| last.position);
        end
    };
    if has_entries {
        for entry in entries_between(sql, settings, after, cut(&mut events))? {
            let data = to_raw_value(&entry).expect("an entry has a JSON form");
            events.push(event(
                entry.position,
                ENTRY_POSTED,
                entry.recorded_at,
                &entry.posted_by,
                data,
            ));
        }
        events.sort_by_key(|event| event.position);
    }
    let end = cut(&mut events).max(after);
    Ok((events, end))
}

fn padded<S: serde::Serializer>(position: &i64, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("{position:020}"))
}
