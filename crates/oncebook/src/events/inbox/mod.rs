//! The inbox: a message's source and id are recorded in the commit of its effect, and only then is
//! it acknowledged. One that cannot be applied waits or is parked; none is dropped.

mod applying;
mod decisions;
mod inlets;
mod jetstream;
mod message;
mod outbox_table;
mod records;

use jiff::Timestamp;
use oncebook_core::refusal::Refusal;
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::values;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::applying::receive;
pub(crate) use self::decisions::REPORT_GAPS;
pub use self::decisions::{DiscardMessage, RetryMessage};
pub(crate) use self::inlets::drain_inlets;
pub use self::message::Message;
use self::records::Stored;
use super::tables::MESSAGE;
use crate::Result;
use crate::book::lifecycle::Step;
use crate::book::{Actor, Engine, Page, Permission, Query, Role, from_json, positions_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageState {
    Applied,
    /// For an earlier version, or for the message that it names.
    Waiting,
    /// It was refused, and a person must retry or discard it.
    Parked,
    /// Its version had been passed, so it has no effect.
    Stale,
    Discarded,
}

oncebook_core::display_as_serialized!(MessageState);

/// What has become of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// The book's own id for it.
    pub id: String,
    pub source: Text,
    pub message_id: Text,
    #[serde(rename = "type")]
    pub kind: Text,
    pub subject: Option<Text>,
    pub version: Option<i64>,
    pub state: MessageState,
    /// The id of the entry, the hold or the saga, or the name of the account.
    pub result: Option<String>,
    pub problem: Option<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct MessageDetail {
    #[serde(flatten)]
    pub receipt: Receipt,
    #[serde(with = "Strict::<Timestamp>")]
    pub received_at: Timestamp,
    pub data: serde_json::Value,
    pub history: Vec<Step>,
}

/// List the messages that wait for another or for a person, oldest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListMessages {
    /// Also those that are settled.
    pub all: bool,
    pub after: Option<String>,
    pub limit: Option<u32>,
}

/// Read a message with its history.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetMessage {
    /// The book's id for it, or with `source` the sender's.
    pub id: String,
    pub source: Option<String>,
}

impl Query for ListMessages {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Page<Receipt>;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Page<Receipt>> {
        let open = "SELECT message FROM open_message WHERE message > ?1 ORDER BY message LIMIT ?2";
        engine.read_page(
            (self.after.as_deref(), self.limit),
            |sql, after, limit| match self.all {
                true => positions_in(&MESSAGE)(sql, after, limit),
                false => Ok(sql.all(open, &values![after, limit], |row| row.get(0))?),
            },
            |sql, position| {
                let stored =
                    Stored::at(sql, position)?.filter(|stored| stored.is_visible_to(actor));
                Ok(stored.map(|stored| stored.receipt(&engine.settings)))
            },
        )
    }
}

impl Query for GetMessage {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = MessageDetail;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<MessageDetail> {
        engine.read(|sql| {
            let stored = Stored::find(sql, &engine.settings, actor, (self.source.as_deref(), &self.id))?;
            let steps = "SELECT s.state, e.recorded_at, (SELECT name FROM actor WHERE id = e.actor_id), e.data
                FROM message_step s JOIN event e ON e.position = s.position WHERE s.message = ?1 ORDER BY s.position";
            let history = sql.all(steps, &values![stored.position], |row| {
                let state = Text::from(row.text(0)?);
                Ok(Step { transition: state.clone(), state, at: row.get(1)?, by: row.text(2)?.into(), detail: from_json(row.text(3)?)? })
            })?;
            let data = stored.message.data.get();
            Ok(MessageDetail {
                receipt: stored.receipt(&engine.settings),
                received_at: history.first().map(|first| first.at).unwrap_or_default(),
                data: serde_json::from_str(data).unwrap_or(data.into()),
                history,
            })
        })
    }
}
