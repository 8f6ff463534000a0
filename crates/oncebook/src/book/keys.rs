//! Idempotency keys: their scope, the refusals stored under them, and what to say when one is reused.
//!
//! A key that had an effect is kept with that effect, for ever. A refusal is kept for a while.

use jiff::{SignedDuration, Timestamp};
use oncebook_core::entry::Fingerprint;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_store::Type::{Bytes, Instant, Text as TextType};
use oncebook_store::{Rows, Table, Transaction, Value, values};
use serde_json::Value as Json;

use super::{Commit, from_json, to_json};
use crate::Result;

const REFUSALS_LAST: SignedDuration = SignedDuration::from_hours(30 * 24);

static REFUSAL: Table = Table {
    name: "refusal",
    columns: &[
        ("caller", TextType),
        ("operation", TextType),
        ("key", TextType),
        ("fingerprint", Bytes),
        ("request", TextType),
        ("refusal", TextType),
        ("recorded_at", Instant),
    ],
};

/// The outcome of a keyed request.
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
    pub operation: &'static str,
    /// A caller's retry must get its first answer. A file's rows are decided afresh on each run.
    pub replays_refusals: bool,
}

#[derive(Debug)]
pub(crate) struct StoredRefusal {
    pub fingerprint: Fingerprint,
    /// As JSON, to name the field that differs if the key comes back with other content.
    pub request: String,
    pub refusal: Refusal,
}

impl Scope {
    pub fn find(&self, sql: &mut Transaction<'_>) -> Result<Option<i64>> {
        let find = "SELECT id FROM scope WHERE caller = ?1 AND operation = ?2";
        Ok(sql.number(find, &values![self.caller.as_str(), self.operation])?)
    }

    /// The refusals that have not expired under the sorted `keys`, each with the index of its key.
    pub fn refusals(
        &self,
        commit: &mut Commit<'_>,
        keys: &[&str],
    ) -> Result<Vec<(usize, StoredRefusal)>> {
        let mut refusals = Vec::new();
        let find = "SELECT key, fingerprint, request, refusal, recorded_at FROM refusal
            WHERE caller = ?1 AND operation = ?2 AND key = ANY(?3)";
        let list: Vec<Value<'_>> = keys.iter().copied().map(Value::Text).collect();
        let oldest = commit.now - REFUSALS_LAST;
        commit.sql.for_each_of(
            find,
            &values![self.caller.as_str(), self.operation],
            &list,
            |row| {
                if let (Ok(at), true) =
                    (keys.binary_search(&row.text(0)?), row.get::<Timestamp>(4)? > oldest)
                {
                    let (request, refusal) = (row.text(2)?.into(), from_json(row.text(3)?)?);
                    refusals
                        .push((at, StoredRefusal { fingerprint: row.get(1)?, request, refusal }));
                }
                Ok(())
            },
        )?;
        Ok(refusals)
    }
}

pub(crate) fn store_refusals(
    commit: &mut Commit<'_>,
    refusals: &[(&Scope, &str, &StoredRefusal)],
) -> Result<()> {
    if refusals.is_empty() {
        return Ok(());
    }
    forget_expired_refusals(commit)?;
    let answers: Vec<String> =
        refusals.iter().map(|(.., stored)| to_json(&stored.refusal)).collect();
    let mut rows = Rows::new(&REFUSAL);
    for ((scope, key, StoredRefusal { fingerprint, request, .. }), answer) in
        refusals.iter().zip(&answers)
    {
        let (caller, request) = (scope.caller.as_str(), request.as_str());
        rows.push(values![
            caller,
            scope.operation,
            *key,
            &fingerprint[..],
            request,
            answer.as_str(),
            commit.now
        ]);
    }
    Ok(commit.sql.insert(&rows)?)
}

fn forget_expired_refusals(commit: &mut Commit<'_>) -> Result<u64> {
    Ok(commit.sql.execute(
        "DELETE FROM refusal WHERE recorded_at <= ?1",
        &values![commit.now - REFUSALS_LAST],
    )?)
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
