//! Messages as they are stored, and each step that one takes.

use jiff::SignedDuration;
use oncebook_core::entry::Fingerprint;
use oncebook_core::refusal::Refusal;
use oncebook_core::text::{Text, check_line, quoted};
use oncebook_store::{Row, Rows, Transaction, Value, values};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Message, MessageState, Receipt};
use crate::Result;
use crate::book::{Actor, Commit, Identity, Settings, from_json, not_found, to_json};
use crate::breaks::Alarm;
use crate::error::damaged;
use crate::events::tables::{MESSAGE, MESSAGE_STEP};

/// How long a message may wait for another before a break is opened.
pub(super) const GAP_MAY_LAST: SignedDuration = SignedDuration::from_mins(5);

const SELECT: &str = "SELECT m.position, m.source, m.message_id, m.fingerprint, m.kind, m.subject, m.version, m.sender, m.data,
    s.state, s.result, s.problem
    FROM message m JOIN message_step s ON s.position = (SELECT max(position) FROM message_step WHERE message = m.position)";

#[derive(Clone, Debug)]
pub(super) struct Stored {
    /// 0 until its first step is recorded.
    pub position: i64,
    pub message: Message,
    pub fingerprint: Fingerprint,
    /// Whenever it is applied, it is with this one's rights.
    pub sender: Actor,
    pub fate: Fate,
}

#[derive(Clone, Debug)]
pub(super) struct Fate {
    pub state: MessageState,
    pub result: Option<String>,
    pub problem: Option<Refusal>,
    /// The id of the message that it names and waits for.
    pub awaits: Option<Text>,
}

#[derive(Serialize)]
struct StepEvent<'a> {
    #[serde(flatten)]
    receipt: Receipt,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

impl Fate {
    pub fn new(state: MessageState, problem: Option<Refusal>) -> Self {
        Self { state, result: None, problem, awaits: None }
    }

    pub fn of(outcome: Result<String, Refusal>) -> Self {
        match outcome {
            Ok(result) => Self { result: Some(result), ..Self::new(MessageState::Applied, None) },
            Err(refusal) => Self::new(MessageState::Parked, Some(refusal)),
        }
    }

    /// Whether another message or a person has yet to settle it.
    pub fn is_open(&self) -> bool {
        self.problem.is_some()
    }
}

impl Stored {
    fn read(row: Row<'_>) -> oncebook_store::Result<Self> {
        let message = Message {
            specversion: "1.0".into(),
            source: row.text(1)?.into(),
            id: row.text(2)?.into(),
            kind: row.text(4)?.into(),
            subject: row.get::<Option<&str>>(5)?.map(Text::from),
            version: row.get(6)?,
            data: RawValue::from_string(row.text(8)?.into()).map_err(damaged)?,
        };
        let fate = Fate {
            result: row.get::<Option<&str>>(10)?.map(String::from),
            ..Fate::new(
                from_json(&to_json(&row.text(9)?))?,
                row.get::<Option<&str>>(11)?.map(from_json).transpose()?,
            )
        };
        let sender = from_json::<Identity>(row.text(7)?)?.into();
        Ok(Self { position: row.get(0)?, message, fingerprint: row.get(3)?, sender, fate })
    }

    pub fn at(sql: &mut Transaction<'_>, position: i64) -> Result<Option<Self>> {
        Ok(sql.one(&format!("{SELECT} WHERE m.position = ?1"), &values![position], Self::read)?)
    }

    /// Those of the distinct `ids` that have come from `source`.
    pub fn under(sql: &mut Transaction<'_>, source: &str, ids: &[Value<'_>]) -> Result<Vec<Self>> {
        let (find, mut found) =
            (format!("{SELECT} WHERE m.source = ?1 AND m.message_id = ANY(?2)"), Vec::new());
        sql.for_each_of(&find, &values![source], ids, |row| {
            Self::read(row).map(|stored| found.push(stored))
        })?;
        Ok(found)
    }

    pub fn find(
        sql: &mut Transaction<'_>,
        settings: &Settings,
        actor: &Actor,
        (source, id): (Option<&str>, &str),
    ) -> Result<Self> {
        let found = match source {
            Some(source) => {
                check_line("the source", source).and_then(|()| check_line("the id", id))?;
                Self::under(sql, source, &values![id])?.pop()
            }
            None => Self::at(sql, settings.position_of(id))?,
        };
        Ok(found
            .filter(|found| found.is_visible_to(actor))
            .ok_or_else(|| not_found("message", id))?)
    }

    pub fn is_visible_to(&self, actor: &Actor) -> bool {
        actor.reaches_all_of(&self.sender.identity().accounts)
    }

    pub fn receipt(&self, settings: &Settings) -> Receipt {
        let Self { message, fate, .. } = self;
        Receipt {
            id: settings.id_of(self.position),
            source: message.source.clone(),
            message_id: message.id.clone(),
            kind: message.kind.clone(),
            subject: message.subject.clone(),
            version: message.version,
            state: fate.state,
            result: fate.result.clone(),
            problem: fate.problem.clone(),
        }
    }

    pub fn raise_alarm(&self, commit: &mut Commit<'_>) -> Result<()> {
        let Self { message: Message { id, source, .. }, fate: Fate { state, problem, .. }, .. } =
            self;
        let cause = problem.as_ref().map_or("", |problem| &problem.detail);
        let description =
            format!("the message {} from {} is {state}: {cause}", quoted(id), quoted(source));
        self.with_alarm(commit, *state, |alarm, commit| {
            alarm.raise(commit, &format!("{state}_message"), &description, None)
        })
    }

    /// Each state has a break of its own, which says what is wrong in that state.
    fn with_alarm(
        &self,
        commit: &mut Commit<'_>,
        state: MessageState,
        work: impl FnOnce(Alarm<'_>, &mut Commit<'_>) -> Result<()>,
    ) -> Result<()> {
        let subject = commit.settings.id_of(self.position);
        work(Alarm { kind: "message", origin: &state.to_string(), subject: &subject }, commit)
    }

    /// A later step. It returns the position of its event.
    pub fn take_step(
        &mut self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        fate: Fate,
        reason: Option<&str>,
    ) -> Result<i64> {
        if fate.state != self.fate.state {
            self.with_alarm(commit, self.fate.state, |alarm, commit| {
                alarm.clear(commit, actor, &fate.state.to_string())
            })?;
        }
        commit
            .sql
            .execute("DELETE FROM open_message WHERE message = ?1", &values![self.position])?;
        self.fate = fate;
        let position = commit.position() + 1;
        record_steps(commit, std::slice::from_mut(self), Some((actor, reason))).map(|()| position)
    }
}

/// Records each one's fate, and those that are new themselves. Without an actor, it is each one's sender.
pub(super) fn record_steps(
    commit: &mut Commit<'_>,
    all: &mut [Stored],
    by: Option<(&Actor, Option<&str>)>,
) -> Result<()> {
    let mut texts = Vec::with_capacity(all.len());
    for stored in &mut *all {
        let (position, sender) = (
            commit.position() + 1,
            (stored.position == 0).then(|| to_json(stored.sender.identity())),
        );
        stored.position = if sender.is_some() { position } else { stored.position };
        let (state, (actor, reason)) =
            (stored.fate.state.to_string(), by.unwrap_or((&stored.sender, None)));
        commit.record(
            actor,
            &format!("message.{state}"),
            &StepEvent { receipt: stored.receipt(commit.settings), reason },
        )?;
        texts.push((position, sender, state, stored.fate.problem.as_ref().map(to_json)));
    }
    let (mut messages, mut steps) = (Rows::new(&MESSAGE), Rows::new(&MESSAGE_STEP));
    for (Stored { position, message, fingerprint, fate, .. }, (step, sender, state, problem)) in
        all.iter().zip(&texts)
    {
        let Message { id, source, kind, subject, version, data, .. } = message;
        if let Some(sender) = sender {
            messages.push(values![
                *position,
                source.as_str(),
                id.as_str(),
                &fingerprint[..],
                kind.as_str(),
                subject.as_deref(),
                *version,
                sender.as_str(),
                data.get()
            ]);
        }
        steps.push(values![
            *step,
            *position,
            state.as_str(),
            fate.result.as_deref(),
            problem.as_deref()
        ]);
    }
    commit.append(&messages)?;
    commit.append(&steps)?;
    for (stored, (_, _, state, _)) in
        all.iter().zip(&texts).filter(|(stored, _)| stored.fate.is_open())
    {
        let (Message { source, subject, version, .. }, awaits) =
            (&stored.message, stored.fate.awaits.as_deref());
        let overdue_at =
            (stored.fate.state == MessageState::Waiting).then(|| commit.now + GAP_MAY_LAST);
        let row = values![
            stored.position,
            state.as_str(),
            source.as_str(),
            subject.as_deref(),
            *version,
            awaits,
            overdue_at
        ];
        commit.sql.execute("INSERT INTO open_message VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)", &row)?;
        if overdue_at.is_none() {
            stored.raise_alarm(commit)?;
        }
    }
    Ok(())
}
