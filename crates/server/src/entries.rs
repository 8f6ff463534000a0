//! The two routes that post entries. They go straight to the ledger's queue, or to one commit.

use axum::http::{Method, StatusCode};
use oncebook::{
    Answer, Batch, Code, Command, ControlTotals, Entry, MAX_BATCH_ENTRIES, NewEntry, PostEntry,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::api::{Api, answered, json};
use crate::gate::{Caller, Lane};
use crate::incoming::{Once, parse_object};
use crate::problem::Problem;

/// Post many entries in one commit. Each has its own key, in the same scope as a single entry's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PostBatch {
    /// An item that is not an entry with a key gets the status 400.
    #[schemars(schema_with = "entries_or_anything")]
    entries: Vec<Box<RawValue>>,
    /// If any item is refused, post none. The others then get the status 424.
    #[serde(default)]
    atomic: bool,
    control: Option<ControlTotals>,
}

#[derive(Serialize, JsonSchema)]
struct BatchResults {
    /// One for each entry, in order.
    results: Vec<BatchResult>,
}

/// What the entry would have been answered alone.
#[derive(Serialize, JsonSchema)]
struct BatchResult {
    replayed: bool,
    #[serde(flatten)]
    outcome: BatchOutcome,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum BatchOutcome {
    Posted {
        status: u16,
        #[serde(flatten)]
        entry: Box<Entry>,
    },
    Refused(Problem),
}

fn entries_or_anything(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "array", "maxItems": MAX_BATCH_ENTRIES, "items": {"anyOf": [generator.subschema_for::<NewEntry>(), {}]}})
}

pub fn add_post(api: &mut Api, path: &'static str) {
    let max_bytes = Lane::Write.max_body_bytes();
    let operation = api
        .document
        .operation::<NewEntry>(path, PostEntry::NEEDS)
        .named("PostEntry", "Post an entry");
    let operation = operation
        .keyed()
        .with_json_body(max_bytes)
        .replying(StatusCode::CREATED, api.document.schema::<Entry>());
    api.add(Method::POST, operation, move |gate, mut incoming| async move {
        let Caller { book, actor } = gate.recall(incoming.bearer()?, PostEntry::NEEDS).await?;
        let Once { key, dry_run } = incoming.once()?;
        incoming.no_other_parameters()?;
        let mut entry: NewEntry = incoming.json(max_bytes).await?;
        if !entry.key.is_empty() && entry.key != key {
            return Err(Code::Invalid
                .because("the entry's key differs from the Idempotency-Key header; leave it out")
                .into());
        }
        entry.key = key.into();
        let answer = if dry_run {
            let alone = Batch { entries: vec![Ok(entry)], dry_run, ..Batch::default() };
            gate.enter(&book, Lane::Write)?
                .run(move || book.post_batch(&actor, alone))
                .await??
                .remove(0)
        } else {
            book.try_submit(&actor, entry).await?
        };
        answered(answer, StatusCode::CREATED, dry_run)
    });
}

pub fn add_batch(api: &mut Api, path: &'static str) {
    let max_bytes = Lane::LongWrite.max_body_bytes();
    let operation = api
        .document
        .operation::<PostBatch>(path, PostEntry::NEEDS)
        .with_dry_run()
        .with_json_body(max_bytes);
    let operation = operation.replying(StatusCode::OK, api.document.schema::<BatchResults>());
    api.add(Method::POST, operation, move |gate, mut incoming| async move {
        let Caller { book, actor } =
            gate.authenticate(incoming.bearer()?, PostEntry::NEEDS).await?;
        let (dry_run, ticket) = (incoming.dry_run()?, gate.enter(&book, Lane::LongWrite)?);
        incoming.no_other_parameters()?;
        let body = incoming.bytes(max_bytes).await?;
        let post = move || {
            let PostBatch { entries, atomic, control } = parse_object(body.trim_ascii_start())?;
            // One more than the limit is enough for the library to refuse it.
            let entries = entries
                .iter()
                .take(MAX_BATCH_ENTRIES + 1)
                .map(|entry| parse_object(entry.get().as_bytes()))
                .collect();
            let status = if dry_run { StatusCode::OK } else { StatusCode::CREATED }.as_u16();
            let result = |Answer { result, replayed }: Answer<Entry>| BatchResult {
                replayed,
                outcome: result.map_or_else(
                    |refusal| BatchOutcome::Refused(refusal.into()),
                    |entry| BatchOutcome::Posted { status, entry: entry.into() },
                ),
            };
            let answers = book.post_batch(
                &actor,
                Batch { entries, atomic, control: control.unwrap_or_default(), dry_run },
            )?;
            Ok(json(
                StatusCode::OK,
                &BatchResults { results: answers.into_iter().map(result).collect() },
            ))
        };
        ticket.run(post).await?
    });
}
