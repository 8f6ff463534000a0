//! Idempotency keys: their scope, what is stored under them, and what to say when one is reused.
//!
//! A key that had an effect is kept with that effect, for ever. So is a success that changed
//! nothing, since a late retry of it might change something. A refusal is kept for a while.

use jiff::{SignedDuration, Timestamp};
use oncebook_core::account::AccountName;
use oncebook_core::entry::Fingerprint;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_store::Type::{Bytes, Instant, Text as TextType};
use oncebook_store::{Rows, Table, Transaction, Value, values};
use serde_json::Value as Json;

use super::jobs::Job;
use super::{Actor, Commit, from_json, to_json};
use crate::Result;

const REFUSALS_LAST: SignedDuration = SignedDuration::from_hours(30 * 24);

static ANSWER: Table = Table {
    name: "answer",
    columns: &[
        ("caller", TextType),
        ("operation", TextType),
        ("key", TextType),
        ("fingerprint", Bytes),
        ("request", TextType),
        ("outcome", TextType),
        ("reach", TextType),
        ("expires_at", Instant),
    ],
};

pub(crate) static EXPIRE_ANSWERS: Job = Job {
    name: "expire_answers",
    is_due: |sql, _, now| {
        Ok(sql
            .number("SELECT 1 FROM answer WHERE expires_at <= ?1 LIMIT 1", &values![now])?
            .is_some())
    },
    step: |commit, _| {
        let some = "DELETE FROM answer WHERE expires_at <= (SELECT max(expires_at)
            FROM (SELECT expires_at FROM answer WHERE expires_at <= ?1 ORDER BY expires_at LIMIT 5000) AS oldest)";
        Ok(commit.sql.execute(some, &values![commit.now])?)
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
    /// The accounts that its caller was limited to. A narrower token of that name is not told it.
    pub reach: Vec<AccountName>,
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
        let find = "SELECT fingerprint, request, reply, reach FROM command
            WHERE scope_id = (SELECT id FROM scope WHERE caller = ?1 AND operation = ?2) AND key = ?3";
        let done =
            sql.one(find, &values![self.caller.as_str(), self.operation.as_str(), key], |row| {
                Ok(StoredAnswer {
                    fingerprint: row.get(0)?,
                    request: row.text(1)?.into(),
                    outcome: Ok(from_json(row.text(2)?)?),
                    reach: from_json(row.text(3)?)?,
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
        let find = "SELECT key, fingerprint, request, outcome, expires_at, reach FROM answer
            WHERE caller = ?1 AND operation = ?2 AND key = ANY(?3)";
        let list: Vec<Value<'_>> = keys.iter().copied().map(Value::Text).collect();
        sql.for_each_of(
            find,
            &values![self.caller.as_str(), self.operation.as_str()],
            &list,
            |row| {
                if let (Ok(at), true) = (
                    keys.binary_search(&row.text(0)?),
                    row.get::<Option<Timestamp>>(4)?.is_none_or(|end| end > now),
                ) {
                    answers.push((
                        at,
                        StoredAnswer {
                            fingerprint: row.get(1)?,
                            request: row.text(2)?.into(),
                            outcome: from_json(row.text(3)?)?,
                            reach: from_json(row.text(5)?)?,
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
        actor: &Actor,
        key: &str,
        fingerprint: Fingerprint,
        request: &impl serde::Serialize,
    ) -> Result<Answer<Json>> {
        if !actor.reaches_all_of(&self.reach) {
            return Ok(Answer::fresh(Err(Code::Forbidden.because(
                "the key was used by a token that reaches other accounts; ask with one that does",
            ))));
        }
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
    let texts: Vec<[String; 2]> = answers
        .iter()
        .map(|(.., stored)| [to_json(&stored.outcome), to_json(&stored.reach)])
        .collect();
    let mut rows = Rows::new(&ANSWER);
    for ((scope, key, stored @ StoredAnswer { fingerprint, request, .. }), [outcome, reach]) in
        answers.iter().zip(&texts)
    {
        let (caller, operation) = (scope.caller.as_str(), scope.operation.as_str());
        rows.push(values![
            caller,
            operation,
            *key,
            &fingerprint[..],
            request.as_str(),
            outcome.as_str(),
            reach.as_str(),
            stored.outcome.is_err().then(|| commit.now + REFUSALS_LAST)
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
