//! Idempotency keys: their scope, what is stored under them, and what to say when one is reused.
//!
//! A key that had an effect is kept with that effect, for ever. An answer without one, such as a
//! refusal, is kept for a while.

use jiff::{SignedDuration, Timestamp};
use oncebook_core::entry::Fingerprint;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_store::Type::{Bytes, Instant, Text as TextType};
use oncebook_store::{Rows, Table, Transaction, Value, values};
use serde_json::Value as Json;

use super::jobs::Job;
use super::{Actor, Commit, from_json, to_json};
use crate::Result;

const ANSWERS_LAST: SignedDuration = SignedDuration::from_hours(30 * 24);

static ANSWER: Table = Table {
    name: "answer",
    columns: &[
        ("caller", TextType),
        ("operation", TextType),
        ("key", TextType),
        ("fingerprint", Bytes),
        ("request", TextType),
        ("outcome", TextType),
        ("recorded_at", Instant),
    ],
};

pub(crate) static EXPIRE_ANSWERS: Job = Job {
    name: "expire_answers",
    is_due: |sql, now| {
        Ok(sql
            .number(
                "SELECT 1 FROM answer WHERE recorded_at <= ?1 LIMIT 1",
                &values![now - ANSWERS_LAST],
            )?
            .is_some())
    },
    step: |commit, _| {
        let some =
            "DELETE FROM answer WHERE recorded_at <= ?1 AND recorded_at <= (SELECT max(recorded_at)
            FROM (SELECT recorded_at FROM answer ORDER BY recorded_at LIMIT 5000) AS oldest)";
        Ok(commit.sql.execute(some, &values![commit.now - ANSWERS_LAST])?)
    },
};

/// The outcome of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer<T> {
    pub result: Result<T, Refusal>,
    /// Whether this is the stored outcome of an earlier request with the same key.
    pub replayed: bool,
}

/// Keys of different scopes never meet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Scope {
    pub caller: Text,
    pub operation: Text,
    /// A caller's retry must get its first answer. A file's rows are decided afresh on each run.
    pub replays_refusals: bool,
}

#[derive(Debug)]
pub(crate) struct StoredAnswer {
    pub fingerprint: Fingerprint,
    /// As JSON, to name the field that differs if the key comes back with other content.
    pub request: String,
    pub outcome: Result<Json, Refusal>,
}

impl<T> Answer<T> {
    pub(crate) fn fresh(result: Result<T, Refusal>) -> Self {
        Self { result, replayed: false }
    }
}

impl Scope {
    pub fn of_caller(actor: &Actor, operation: &str) -> Self {
        Self { caller: actor.name().into(), operation: operation.into(), replays_refusals: true }
    }

    /// For keys that come from a file or from the book itself.
    pub fn of_source(source: &str, operation: &str) -> Self {
        Self { caller: source.into(), operation: operation.into(), replays_refusals: false }
    }

    pub fn find(&self, sql: &mut Transaction<'_>) -> Result<Option<i64>> {
        let find = "SELECT id FROM scope WHERE caller = ?1 AND operation = ?2";
        Ok(sql.number(find, &values![self.caller.as_str(), self.operation.as_str()])?)
    }

    /// What a command under this key was answered, with or without an effect.
    pub fn answer_to(
        &self,
        sql: &mut Transaction<'_>,
        key: &str,
        now: Timestamp,
    ) -> Result<Option<StoredAnswer>> {
        let find = "SELECT fingerprint, request, reply FROM command
            WHERE scope_id = (SELECT id FROM scope WHERE caller = ?1 AND operation = ?2) AND key = ?3";
        let done =
            sql.one(find, &values![self.caller.as_str(), self.operation.as_str(), key], |row| {
                Ok(StoredAnswer {
                    fingerprint: row.get(0)?,
                    request: row.text(1)?.into(),
                    outcome: Ok(from_json(row.text(2)?)?),
                })
            })?;
        match done {
            Some(done) => Ok(Some(done)),
            None => {
                Ok(self.answers_without_effect(sql, &[key], now)?.pop().map(|(_, answer)| answer))
            }
        }
    }

    /// Those that have not expired under the sorted `keys`, each with the index of its key.
    pub fn answers_without_effect(
        &self,
        sql: &mut Transaction<'_>,
        keys: &[&str],
        now: Timestamp,
    ) -> Result<Vec<(usize, StoredAnswer)>> {
        let mut answers = Vec::new();
        let find = "SELECT key, fingerprint, request, outcome, recorded_at FROM answer
            WHERE caller = ?1 AND operation = ?2 AND key = ANY(?3)";
        let list: Vec<Value<'_>> = keys.iter().copied().map(Value::Text).collect();
        sql.for_each_of(
            find,
            &values![self.caller.as_str(), self.operation.as_str()],
            &list,
            |row| {
                if let (Ok(at), true) = (
                    keys.binary_search(&row.text(0)?),
                    row.get::<Timestamp>(4)? > now - ANSWERS_LAST,
                ) {
                    answers.push((
                        at,
                        StoredAnswer {
                            fingerprint: row.get(1)?,
                            request: row.text(2)?.into(),
                            outcome: from_json(row.text(3)?)?,
                        },
                    ));
                }
                Ok(())
            },
        )?;
        Ok(answers)
    }
}

impl StoredAnswer {
    /// What a later request under the same key is told.
    pub fn replay(
        &self,
        key: &str,
        fingerprint: Fingerprint,
        request: &impl serde::Serialize,
    ) -> Result<Answer<Json>> {
        if fingerprint == self.fingerprint {
            return Ok(Answer { result: self.outcome.clone(), replayed: true });
        }
        Ok(Answer::fresh(Err(key_reused(
            key,
            &from_json(&self.request)?,
            &serde_json::json!(request),
        ))))
    }
}

/// Stores answers that had no effect, in place of any that have expired.
pub(crate) fn store_answers(
    commit: &mut Commit<'_>,
    answers: &[(&Scope, &str, &StoredAnswer)],
) -> Result<()> {
    let outcomes: Vec<String> =
        answers.iter().map(|(.., stored)| to_json(&stored.outcome)).collect();
    let mut rows = Rows::new(&ANSWER);
    for ((scope, key, StoredAnswer { fingerprint, request, .. }), outcome) in
        answers.iter().zip(&outcomes)
    {
        let (caller, operation) = (scope.caller.as_str(), scope.operation.as_str());
        rows.push(values![
            caller,
            operation,
            *key,
            &fingerprint[..],
            request.as_str(),
            outcome.as_str(),
            commit.now
        ]);
    }
    Ok(commit.sql.upsert(&rows, 3)?)
}

/// The refusal for a key that comes back with other content. Both requests are given as JSON.
pub(crate) fn key_reused(key: &str, first: &Json, second: &Json) -> Refusal {
    let field = first_difference(first, second).filter(|path| !path.is_empty());
    let field = field.as_deref().map_or("content", |path| path.trim_start_matches('.'));
    Code::KeyReused.because(format!(
        "the key {} was first used with a different {field}; use a new key for a new request",
        quoted(key)
    ))
}

fn first_difference(a: &Json, b: &Json) -> Option<String> {
    match (a, b) {
        (Json::Object(a), Json::Object(b)) => a.keys().chain(b.keys()).find_map(|name| {
            let [a, b] = [a, b].map(|fields| fields.get(name).unwrap_or(&Json::Null));
            Some(format!(".{name}{}", first_difference(a, b)?))
        }),
        (Json::Array(a), Json::Array(b)) if a.len() == b.len() => a
            .iter()
            .zip(b)
            .enumerate()
            .find_map(|(at, (a, b))| Some(format!("[{at}]{}", first_difference(a, b)?))),
        _ => (a != b).then(String::new),
    }
}
