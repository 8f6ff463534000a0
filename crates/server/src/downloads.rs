//! The routes whose replies are files.

use std::io::{self, Write};
use std::time::Duration;

use axum::BoxError;
use axum::body::Body;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use oncebook::{
    Code, Export, ExportEvidence, ExportFormat, ListEntries, Query, QueryDataset, RowFormat,
    TakeBackup,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::api::{Api, Reply};
use crate::gate::{Caller, Lane, Ticket};
use crate::problem::Problem;

/// A client that reads nothing for this long loses its export, and frees its place.
pub const READER_WAIT: Duration = Duration::from_secs(30);

pub const ZIP: &str = "application/zip";
const BYTES: &str = "application/octet-stream";
const CSV: &str = "text/csv; charset=utf-8";
const JSON: &str = "application/json";
const JSON_LINES: &str = "application/x-ndjson; charset=utf-8";
const PARQUET: &str = "application/vnd.apache.parquet";
const TEXT: &str = "text/plain; charset=utf-8";

pub fn attachment(media_type: &'static str, content: Vec<u8>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, content).into_response()
}

pub fn add_content<Q>(api: &mut Api, path: &'static str)
where
    Q: Query<Reply = Vec<u8>> + DeserializeOwned + JsonSchema + Send + 'static,
{
    let operation = api.document.operation::<Q>(path, Q::NEEDS).replying_with_text(&[BYTES]);
    api.add(Method::GET, operation, |gate, incoming| async move {
        let Caller { book, actor } = gate.authenticate(incoming.bearer()?, Q::NEEDS).await?;
        let query: Q = incoming.parameters(false)?;
        let ticket = gate.enter(&book, Lane::LongRead)?;
        let content = ticket.run(move || book.query(&actor, &query)).await?;
        Ok(attachment(BYTES, content.map_err(|error| Problem::from(error).of_a_read())?))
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
            let key = gate.equipment.signing_key.as_ref().ok_or_else(|| {
                Code::NotFound.because("this server signs no packs; start it with --signing-key")
            })?;
            book.evidence(&actor, &request, key)
        };
        let pack = ticket.run(write).await?.map_err(|error| Problem::from(error).of_a_read())?;
        Ok(attachment(ZIP, pack))
    });
}

pub fn add_export(api: &mut Api, path: &'static str) {
    let operation = api
        .document
        .operation::<Export>(path, ListEntries::NEEDS)
        .with_query()
        .replying_with_text(&[CSV, JSON_LINES, TEXT]);
    api.add(Method::GET, operation, |gate, incoming| async move {
        let Caller { book, actor } =
            gate.authenticate(incoming.bearer()?, ListEntries::NEEDS).await?;
        let export: Export = incoming.parameters(false)?;
        let media_type = match export.format {
            ExportFormat::Csv => CSV,
            ExportFormat::Jsonl => JSON_LINES,
            ExportFormat::Hledger => TEXT,
        };
        stream(gate.enter(&book, Lane::LongRead)?, media_type, move |client| {
            let gone = |_| Problem::from(Code::Invalid.because("the client has stopped reading"));
            book.export(&actor, export).try_for_each(|piece| client.send(piece?).map_err(gone))
        })
        .await
    });
}

pub fn add_backup(api: &mut Api, path: &'static str) {
    let operation =
        api.document.operation::<TakeBackup>(path, TakeBackup::NEEDS).replying_with_text(&[BYTES]);
    api.add(Method::GET, operation, |gate, incoming| async move {
        let Caller { book, actor } =
            gate.authenticate(incoming.bearer()?, TakeBackup::NEEDS).await?;
        incoming.no_other_parameters()?;
        stream(gate.enter(&book, Lane::LongRead)?, BYTES, move |client| {
            Ok(book.write_backup(&actor, client).map(drop)?)
        })
        .await
    });
}

pub fn add_rows(api: &mut Api, path: &'static str) {
    let operation = api
        .document
        .operation::<QueryDataset>(path, QueryDataset::NEEDS)
        .with_query()
        .replying_with_text(&[CSV, JSON_LINES, JSON, PARQUET]);
    api.add(Method::GET, operation, |gate, mut incoming| async move {
        let Caller { book, actor } =
            gate.authenticate(incoming.bearer()?, QueryDataset::NEEDS).await?;
        let conditions =
            std::iter::from_fn(|| incoming.take_parameter("where")).map(|text| text.parse());
        let query = QueryDataset {
            conditions: conditions.collect::<Result<_, _>>()?,
            ..incoming.parameters(false)?
        };
        let media_type = match query.format {
            RowFormat::Csv => CSV,
            RowFormat::Jsonl => JSON_LINES,
            RowFormat::Json => JSON,
            RowFormat::Parquet => PARQUET,
        };
        stream(gate.enter(&book, Lane::LongRead)?, media_type, move |client| {
            Ok(book.read_dataset(&actor, &query, client).map(drop)?)
        })
        .await
    });
}

/// The other end of a reply that is being streamed.
struct Client {
    pieces: Sender<Vec<u8>>,
    runtime: Handle,
}

impl Client {
    fn send(&self, piece: Vec<u8>) -> io::Result<()> {
        let sent = self.runtime.block_on(self.pieces.send_timeout(piece, READER_WAIT));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes.into()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A failure before the first piece is the reply. One after it cuts the reply off.
async fn stream(
    ticket: Ticket,
    media_type: &'static str,
    write: impl FnOnce(&mut Client) -> Result<(), Problem> + Send + 'static,
) -> Reply {
    let ((sender, mut pieces), runtime) = (tokio::sync::mpsc::channel(2), Handle::current());
    let writer = ticket.start(move || write(&mut Client { pieces: sender, runtime })).await;
    let headers = [(header::CONTENT_TYPE, media_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let Some(first) = pieces.recv().await else {
        writer.await.map_err(Problem::internal)?.map_err(Problem::of_a_read)?;
        return Ok(headers.into_response());
    };
    // One that stopped early must end in an error, or it would pass for a whole one.
    let end = tokio_stream::once(writer).then(async |writer| match writer.await {
        Ok(Ok(())) => Ok(Vec::new()),
        _ => Err(BoxError::from("the export was cut off")),
    });
    let pieces = tokio_stream::once(first).chain(ReceiverStream::new(pieces)).map(Ok);
    Ok((headers, Body::from_stream(pieces.chain(end))).into_response())
}
