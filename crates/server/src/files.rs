//! The routes whose bodies are files.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use oncebook::{
    Code, Command, CompareFiles, Comparison, Export, ExportEvidence, ExportFormat,
    GetImportContent, ImportReport, ImportStatement, ListEntries, Query,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::api::{Api, execute, json};
use crate::gate::{Caller, Lane};
use crate::problem::Problem;

const MAX_FILE_BYTES: usize = 64 << 20;
/// A client that reads nothing for this long loses its export, and frees its place.
const READER_WAIT: Duration = Duration::from_secs(30);

const ZIP: &str = "application/zip";
const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
pub const EXPORT_TYPES: [&str; 3] = ["text/csv", "application/x-ndjson", "text/plain"];

pub fn add_import(api: &mut Api, path: &'static str) {
    let operation = api
        .document
        .operation::<ImportStatement>(path, ImportStatement::NEEDS)
        .keyed()
        .with_query();
    let operation = operation
        .with_file_body(MAX_FILE_BYTES)
        .replying(StatusCode::OK, api.document.schema::<ImportReport>());
    api.add(Method::POST, operation, |gate, mut incoming| async move {
        let caller = gate.authenticate(incoming.bearer()?, ImportStatement::NEEDS).await?;
        let (once, ticket) = (incoming.once()?, gate.enter(&caller.book, Lane::LongWrite)?);
        let import: ImportStatement = incoming.parameters(false)?;
        let content = incoming.bytes(MAX_FILE_BYTES).await?;
        execute(ticket, caller, once, ImportStatement { content, ..import }, StatusCode::OK).await
    });
}

/// A query about the file that is its body. It keeps nothing, so it is a `PUT` and has no key.
pub fn add_examination<Q>(api: &mut Api, path: &'static str, content: fn(&mut Q) -> &mut Vec<u8>)
where
    Q: Query<Reply: JsonSchema> + DeserializeOwned + JsonSchema + Send + 'static,
{
    let operation = api.document.operation::<Q>(path, Q::NEEDS).with_query();
    let operation = operation
        .with_file_body(MAX_FILE_BYTES)
        .replying(StatusCode::OK, api.document.schema::<Q::Reply>());
    api.add(Method::PUT, operation, move |gate, mut incoming| async move {
        let Caller { book, actor } = gate.authenticate(incoming.bearer()?, Q::NEEDS).await?;
        let ticket = gate.enter(&book, Lane::LongRead)?;
        let mut query: Q = incoming.parameters(false)?;
        *content(&mut query) = incoming.bytes(MAX_FILE_BYTES).await?;
        let read = move || book.query(&actor, &query).map(|reply| json(StatusCode::OK, &reply));
        Ok(ticket.run(read).await??)
    });
}

pub fn add_comparison(api: &mut Api, path: &'static str) {
    const PARTS: [&str; 3] = ["left", "right", "rules"];
    const FORMATS: [(&str, &str); 2] = [("zip", ZIP), ("xlsx", XLSX)];
    let operation =
        (api.document.operation::<CompareFiles>(path, CompareFiles::NEEDS).with_query())
            .with_form_body(&PARTS, 2, 2 * MAX_FILE_BYTES)
            .replying(StatusCode::OK, api.document.schema::<Comparison>())
            .or_replying_as(&FORMATS);
    api.add(Method::PUT, operation, |gate, mut incoming| async move {
        let Caller { book, actor } =
            gate.authenticate(incoming.bearer()?, CompareFiles::NEEDS).await?;
        let ticket = gate.enter(&book, Lane::LongRead)?;
        let reply: fn(&Comparison) -> io::Result<Response> =
            match incoming.take_parameter("format").as_deref() {
                None | Some("json") => |found| Ok(json(StatusCode::OK, found)),
                Some("zip") => |found| Ok(attachment(ZIP, found.to_zip()?)),
                Some("xlsx") => |found| Ok(attachment(XLSX, found.to_xlsx()?)),
                Some(_) => return Err(Code::Invalid.because("format is json, zip or xlsx").into()),
            };
        let request: CompareFiles = incoming.parameters(false)?;
        let [Some(left), Some(right), rules] = incoming.parts(PARTS, 2 * MAX_FILE_BYTES).await?
        else {
            return Err(Code::Invalid.because("the form needs the parts left and right").into());
        };
        let compare = move || {
            let rules = rules.map(|file| oncebook::parse_matching(&file.content)).transpose()?;
            let request = CompareFiles { rules: rules.unwrap_or_default(), ..request };
            reply(&book.compare(&actor, &[left, right], &request)?).map_err(Problem::internal)
        };
        ticket.run(compare).await?
    });
}

pub fn add_evidence(api: &mut Api, path: &'static str) {
    let operation = (api.document.operation::<ExportEvidence>(path, ExportEvidence::NEEDS))
        .with_query()
        .replying_with_text(&[ZIP]);
    api.add(Method::GET, operation, |gate, incoming| async move {
        let Caller { book, actor } =
            gate.authenticate(incoming.bearer()?, ExportEvidence::NEEDS).await?;
        let request: ExportEvidence = incoming.parameters(false)?;
        let ticket = gate.enter(&book, Lane::LongRead)?;
        let write = move || {
            let key = gate.signing_key.as_ref().ok_or_else(|| {
                Code::NotFound.because("this server signs no packs; start it with --signing-key")
            })?;
            book.evidence(&actor, &request, key)
        };
        let pack = ticket.run(write).await?.map_err(|error| Problem::from(error).of_a_read())?;
        Ok(attachment(ZIP, pack))
    });
}

fn attachment(media_type: &'static str, content: Vec<u8>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, content).into_response()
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
        Ok(attachment(BYTES, content))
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
