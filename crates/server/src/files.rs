//! The routes whose bodies are files.

use std::time::Duration;

use axum::body::Body;
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use oncebook::{
    Command, Export, ExportFormat, GetImportContent, ImportReport, ImportStatement, ListEntries,
    Query,
};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::api::{Api, execute};
use crate::gate::{Caller, Lane};
use crate::problem::Problem;

const MAX_STATEMENT_BYTES: usize = 64 << 20;
/// A client that reads nothing for this long loses its export, and frees its place.
const READER_WAIT: Duration = Duration::from_secs(30);

pub const EXPORT_TYPES: [&str; 3] = ["text/csv", "application/x-ndjson", "text/plain"];

pub fn add_import(api: &mut Api, path: &'static str) {
    let operation = api
        .document
        .operation::<ImportStatement>(path, ImportStatement::NEEDS)
        .keyed()
        .with_query();
    let operation = operation
        .with_file_body(MAX_STATEMENT_BYTES)
        .replying(StatusCode::OK, api.document.schema::<ImportReport>());
    api.add(Method::POST, operation, |gate, mut incoming| async move {
        let caller = gate.authenticate(incoming.bearer()?, ImportStatement::NEEDS).await?;
        let (once, ticket) = (incoming.once()?, gate.enter(&caller.book, Lane::LongWrite)?);
        let import: ImportStatement = incoming.parameters(false)?;
        let content = incoming.bytes(MAX_STATEMENT_BYTES).await?;
        execute(ticket, caller, once, ImportStatement { content, ..import }, StatusCode::OK).await
    });
}

pub fn add_import_content(api: &mut Api, path: &'static str) {
    const BYTES: &str = "application/octet-stream";
    let operation = api
        .document
        .operation::<GetImportContent>(path, GetImportContent::NEEDS)
        .replying_with_text(&[BYTES]);
    api.add(Method::GET, operation, |gate, incoming| async move {
        let Caller { book, actor } =
            gate.authenticate(incoming.bearer()?, GetImportContent::NEEDS).await?;
        let query: GetImportContent = incoming.parameters(false)?;
        let ticket = gate.enter(&book, Lane::LongRead)?;
        let content = ticket
            .run(move || book.query(&actor, &query))
            .await?
            .map_err(|error| Problem::from(error).of_a_read())?;
        let headers = [
            (header::CONTENT_TYPE, BYTES),
            (header::CONTENT_DISPOSITION, "attachment"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        Ok((headers, content).into_response())
    });
}

pub fn add_export(api: &mut Api, path: &'static str) {
    let operation = api
        .document
        .operation::<Export>(path, ListEntries::NEEDS)
        .with_query()
        .replying_with_text(&EXPORT_TYPES);
    api.add(Method::GET, operation, |gate, incoming| async move {
        let Caller { book, actor } =
            gate.authenticate(incoming.bearer()?, ListEntries::NEEDS).await?;
        let export: Export = incoming.parameters(false)?;
        let ticket = gate.enter(&book, Lane::LongRead)?;
        let [csv, jsonl, text] = EXPORT_TYPES;
        let media_type = match export.format {
            ExportFormat::Csv => csv,
            ExportFormat::Jsonl => jsonl,
            ExportFormat::Hledger => text,
        };
        let ((sender, mut pieces), runtime) =
            (tokio::sync::mpsc::channel(2), tokio::runtime::Handle::current());
        let write = move || {
            book.export(&actor, export)
                .all(|piece| runtime.block_on(sender.send_timeout(piece, READER_WAIT)).is_ok())
        };
        let writer = ticket.start(write).await;
        let first = pieces
            .recv()
            .await
            .ok_or_else(|| Problem::internal("the export did not start"))?
            .map_err(|error| Problem::from(error).of_a_read())?;

        // An export that stopped early must end in an error, or it would pass for a whole one.
        let is_whole =
            tokio_stream::once(writer).then(async |writer| writer.await.unwrap_or(false));
        let end = is_whole.map(|is_whole| {
            if is_whole {
                Ok(Vec::new())
            } else {
                Err(axum::BoxError::from("the export was cut off"))
            }
        });
        let pieces = tokio_stream::once(Ok(first))
            .chain(ReceiverStream::new(pieces))
            .map(|piece| piece.map_err(axum::BoxError::from));
        let headers = [
            (header::CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        ];
        Ok((headers, Body::from_stream(pieces.chain(end))).into_response())
    });
}
