//! Subscribers: webhooks, JetStream subjects and people, each with a cursor of its own in the feed.

mod commands;
mod jetstream;
mod notices;
mod relay;
mod webhook;

use jiff::Timestamp;
use oncebook_core::event_types::EventTypes;
use oncebook_core::lifecycle::Lifecycle;
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::SubscriberState::{Active, Paused, Removed};
pub use self::commands::{
    AddNatsRelay, AddWebhook, PauseSubscriber, RemoveSubscriber, ReplayEvents, ResumeSubscriber,
    RotateWebhookSecret, SkipEvent,
};
pub use self::notices::{AddNotices, Channel};
pub(crate) use self::relay::relay;
use self::webhook::Webhook;
use crate::Result;
use crate::access::Secret;
use crate::book::lifecycle::{Step, Subject};
use crate::book::{
    Actor, Commit, Engine, Page, Permission, Query, Role, Settings, from_json, head_position,
    not_found, to_json,
};
use crate::breaks::Alarm;
use crate::outside::origin_of;

pub static SUBSCRIBER_LIFECYCLE: Lifecycle<SubscriberState> = Lifecycle {
    name: "subscriber",
    initial: Active,
    moves: &[
        (Active, "paused", Paused),
        (Paused, "resumed", Active),
        // It ends the wait after a failure.
        (Active, "resumed", Active),
        (Active, "replayed", Active),
        (Paused, "replayed", Paused),
        (Active, "skipped", Active),
        (Paused, "skipped", Paused),
        (Active, "rotated", Active),
        (Paused, "rotated", Paused),
        (Active, "removed", Removed),
        (Paused, "removed", Removed),
    ],
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubscriberState {
    Active,
    Paused,
    Removed,
}

oncebook_core::display_as_serialized!(SubscriberState);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Subscriber {
    pub name: Text,
    pub state: SubscriberState,
    /// A webhook's host, without the path, which may be a secret; or the NATS server and subject.
    pub target: String,
    pub types: EventTypes,
    /// The cursor up to which it has had its events.
    pub delivered: String,
    /// How many events have come since, of any type.
    pub lag: i64,
    /// How many attempts in a row have failed.
    pub failures: u32,
    pub problem: Option<String>,
    #[serde(with = "Strict::<Option<Timestamp>>")]
    pub retry_at: Option<Timestamp>,
    /// A new webhook secret, which is shown only this once.
    pub secret: Option<Secret>,
    pub history: Vec<Step>,
}

/// List the subscribers, with how far behind each is.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListSubscribers {
    pub after: Option<String>,
    pub limit: Option<u32>,
}

/// Read a subscriber.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSubscriber {
    pub name: String,
}

/// A subscriber as it is stored.
#[derive(Clone, Debug)]
struct Subscription {
    id: i64,
    name: Text,
    state: SubscriberState,
    terms: Terms,
    delivered: i64,
    /// A relay that began before the latest replay may not move the cursor.
    replays: i64,
    failures: u32,
    problem: Option<String>,
    retry_at: Option<Timestamp>,
    batch_end: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Terms {
    target: Target,
    types: EventTypes,
    /// The positions of the events that it is not to get.
    skipped: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Target {
    Webhook(Webhook),
    Nats(jetstream::Destination),
    Notices(AddNotices),
}

/// Why events were not taken.
#[derive(Debug, Default)]
struct Setback {
    cause: String,
    retry_after_seconds: Option<i64>,
    /// The receiver wants no more.
    is_final: bool,
}

impl From<String> for Setback {
    fn from(cause: String) -> Self {
        Self { cause, ..Self::default() }
    }
}

impl Subscription {
    fn load(sql: &mut Transaction<'_>, id: i64) -> Result<Option<Self>> {
        let state = Subject(&SUBSCRIBER_LIFECYCLE, id).state(sql)?;
        let find = "SELECT name, terms, delivered, replays, failures, problem, retry_at, batch_end FROM subscriber WHERE id = ?1";
        Ok(sql.one(find, &values![id], |row| {
            Ok(Self {
                id,
                name: row.text(0)?.into(),
                state,
                terms: from_json(row.text(1)?)?,
                delivered: row.get(2)?,
                replays: row.get(3)?,
                failures: row.get::<i64>(4)? as u32,
                problem: row.get::<Option<&str>>(5)?.map(String::from),
                retry_at: row.get(6)?,
                batch_end: row.get(7)?,
            })
        })?)
    }

    fn named(sql: &mut Transaction<'_>, name: &str) -> Result<Option<Self>> {
        let name = Some(name).filter(|name| !name.contains('\0'));
        let id = sql.number("SELECT id FROM subscriber WHERE name = ?1", &values![name])?;
        Ok(id.map(|id| Self::load(sql, id)).transpose()?.flatten())
    }

    fn find(sql: &mut Transaction<'_>, name: &str) -> Result<Self> {
        Ok(Self::named(sql, name)?.ok_or_else(|| not_found("subscriber", name))?)
    }

    fn save(&self, commit: &mut Commit<'_>) -> Result<()> {
        let Self { id, name, delivered, replays, failures, problem, retry_at, batch_end, .. } =
            self;
        let save = "INSERT INTO subscriber VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (id) DO UPDATE
            SET terms = ?3, delivered = ?4, replays = ?5, failures = ?6, problem = ?7, retry_at = ?8, batch_end = ?9";
        let terms = to_json(&self.terms);
        let row = values![
            *id,
            name.as_str(),
            terms.as_str(),
            *delivered,
            *replays,
            i64::from(*failures),
            problem.as_deref(),
            *retry_at,
            *batch_end
        ];
        Ok(commit.sql.execute(save, &row).map(drop)?)
    }

    fn subject(&self) -> Subject<SubscriberState> {
        Subject(&SUBSCRIBER_LIFECYCLE, self.id)
    }

    fn alarm(&self) -> Alarm<'_> {
        Alarm { kind: "subscriber", origin: &self.name, subject: &self.name }
    }

    fn shown(self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<Subscriber> {
        Ok(Subscriber {
            history: self.subject().history(sql)?,
            name: self.name,
            state: self.state,
            target: self.terms.target.shown(),
            types: self.terms.types,
            delivered: settings.id_of(self.delivered),
            lag: (head_position(sql)? - self.delivered).max(0),
            failures: self.failures,
            problem: self.problem,
            retry_at: self.retry_at,
            secret: None,
        })
    }
}

impl Target {
    fn shown(&self) -> String {
        match self {
            Self::Webhook(webhook) => origin_of(&webhook.url).into(),
            Self::Notices(notices) => notices.shown(),
            Self::Nats(destination) => {
                format!("{} on the NATS server {}", destination.subject, destination.server)
            }
        }
    }
}

fn ids_after(sql: &mut Transaction<'_>, after: i64, limit: i64) -> Result<Vec<i64>> {
    let next = "SELECT id FROM subscriber WHERE id > ?1 ORDER BY id LIMIT ?2";
    Ok(sql.all(next, &values![after, limit], |row| row.get(0))?)
}

/// How many positions each is behind.
pub(crate) fn subscriber_lags(sql: &mut Transaction<'_>) -> Result<Vec<(Text, i64)>> {
    let lags = "SELECT name, (SELECT position FROM head) - delivered FROM subscriber ORDER BY id";
    Ok(sql.all(lags, &[], |row| Ok((row.text(0)?.into(), row.get(1)?)))?)
}

pub(crate) fn has_notices(sql: &mut Transaction<'_>) -> Result<bool> {
    let all: Vec<Terms> =
        sql.all("SELECT terms FROM subscriber", &[], |row| from_json(row.text(0)?))?;
    Ok(all.iter().any(|terms| matches!(terms.target, Target::Notices(_))))
}

impl Query for ListSubscribers {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Page<Subscriber>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Self::Reply> {
        engine.read_page((self.after.as_deref(), self.limit), ids_after, |sql, id| {
            Subscription::load(sql, id)?.map(|found| found.shown(sql, &engine.settings)).transpose()
        })
    }
}

impl Query for GetSubscriber {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Subscriber;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Subscriber> {
        engine.read(|sql| Subscription::find(sql, &self.name)?.shown(sql, &engine.settings))
    }
}
