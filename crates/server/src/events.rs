//! The routes of the feed, which wait without a thread, and that of the inbox.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use oncebook::{
    Call, CloudEvent, Code, Command, EventTypes, Events, Message, MessageState, Query, ReadEvents,
    Receipt,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc::{Sender, channel};
use tokio::time::{Instant, timeout_at};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::api::{Api, answered, json};
use crate::downloads::READER_WAIT;
use crate::gate::{Caller, Gate, Lane};
use crate::problem::Problem;

const EVENT_STREAM: &str = "text/event-stream";
/// Keeps proxies from closing a quiet stream.
const COMMENT_EVERY: Duration = Duration::from_secs(15);

/// Follow the feed as server-sent events. The header `Last-Event-ID` takes the place of `after`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StreamEvents {
    after: Option<String>,
    types: Option<EventTypes>,
}

/// A reader of the feed. Its token is checked for each page, so one that has ended gets no more.
struct Follower {
    gate: Arc<Gate>,
    token: String,
    query: ReadEvents,
}

impl Follower {
    /// The next page that has events, or an empty one when the time is up or the server closes.
    async fn next(&mut self, give_up_at: Instant) -> Result<Events, Problem> {
        loop {
            let Caller { book, actor } =
                self.gate.authenticate(&self.token, ReadEvents::NEEDS).await?;
            let (reader, query) = (book.clone(), self.query.clone());
            let page = self
                .gate
                .enter(&book, Lane::Read)?
                .run(move || reader.query(&actor, &query))
                .await??;
            self.query.after = Some(page.next.clone());
            if !page.events.is_empty() || Instant::now() >= give_up_at {
                return Ok(page);
            }
            tokio::select! {
                grown = timeout_at(give_up_at, book.grown_beyond(&page.next)) => if grown.is_err() { return Ok(page) },
                () = self.gate.closed() => return Ok(page),
            }
        }
    }

    /// On any failure the stream ends, and its client comes back with the last id that it has.
    async fn stream(mut self, mut page: Events, client: Sender<String>) {
        loop {
            let event = |event: &CloudEvent| {
                format!(
                    "id: {}\ndata: {}\n\n",
                    event.id,
                    serde_json::to_string(event).expect("an event has a JSON form")
                )
            };
            let text = if page.events.is_empty() {
                ":\n\n".into()
            } else {
                page.events.iter().map(event).collect()
            };
            if client.send_timeout(text, READER_WAIT).await.is_err() || self.gate.is_closed() {
                return;
            }
            let next = tokio::select! {
                next = self.next(Instant::now() + COMMENT_EVERY) => next,
                () = client.closed() => return,
            };
            let Ok(next) = next else { return };
            page = next;
        }
    }
}

pub fn add_feed(api: &mut Api, path: &'static str) {
    let operation = api.document.operation::<ReadEvents>(path, ReadEvents::NEEDS).with_query();
    let operation = operation.replying(StatusCode::OK, api.document.schema::<Events>());
    api.add(Method::GET, operation, |gate, incoming| async move {
        let token = incoming.bearer()?.to_owned();
        gate.authenticate(&token, ReadEvents::NEEDS).await?;
        let query: ReadEvents = incoming.parameters(true)?;
        let (patience, _place) = (query.patience()?, gate.enter_as_follower()?);
        let mut follower = Follower { gate, token, query: ReadEvents { wait: None, ..query } };
        Ok(json(StatusCode::OK, &follower.next(Instant::now() + patience).await?))
    });
}

pub fn add_stream(api: &mut Api, path: &'static str) {
    let operation = api.document.operation::<StreamEvents>(path, ReadEvents::NEEDS).with_query();
    api.add(
        Method::GET,
        operation.replying_with_text(&[EVENT_STREAM]),
        |gate, incoming| async move {
            let token = incoming.bearer()?.to_owned();
            gate.authenticate(&token, ReadEvents::NEEDS).await?;
            let (StreamEvents { after, types }, place) =
                (incoming.parameters(false)?, gate.enter_as_follower()?);
            let resumed = incoming
                .headers()
                .find(|(name, _)| *name == "last-event-id")
                .map(|(_, id)| id.into());
            let mut follower = Follower {
                gate,
                token,
                query: ReadEvents { after: resumed.or(after), types, ..ReadEvents::default() },
            };
            let (first, (client, pieces)) = (follower.next(Instant::now()).await?, channel(1));
            tokio::spawn(async move {
                follower.stream(first, client).await;
                drop(place);
            });
            let body = Body::from_stream(ReceiverStream::new(pieces).map(Ok::<_, Infallible>));
            Ok(([(header::CONTENT_TYPE, EVENT_STREAM), (header::CACHE_CONTROL, "no-store")], body)
                .into_response())
        },
    );
}

pub fn add_inbox(api: &mut Api, path: &'static str) {
    let (max_bytes, receipt) = (Lane::Write.max_body_bytes(), api.document.schema::<Receipt>());
    let operation = api
        .document
        .operation::<Message>(path, Message::NEEDS)
        .named("ReceiveMessage", "Take a message");
    let operation = (operation.with_dry_run().with_json_body(max_bytes))
        .replying(StatusCode::ACCEPTED, receipt.clone())
        .replying(StatusCode::OK, receipt);
    api.add(Method::POST, operation, move |gate, mut incoming| async move {
        let Caller { book, actor } = gate.recall(incoming.bearer()?, Message::NEEDS).await?;
        let dry_run = incoming.dry_run()?;
        incoming.no_other_parameters()?;
        let body = incoming.bytes(max_bytes).await?;
        let message = Message::read(incoming.headers(), &body).map_err(|refusal| {
            Code::Invalid.because(format!("the body is no CloudEvent: {refusal}"))
        })?;
        let answer = match dry_run {
            true => {
                gate.enter(&book, Lane::Write)?
                    .run(move || book.answer(Call::by(&actor).dry_run(), &message))
                    .await??
            }
            false => book.receive(&actor, message).await?,
        };
        let is_applied =
            answer.result.as_ref().is_ok_and(|receipt| receipt.state == MessageState::Applied);
        answered(answer, if is_applied { StatusCode::OK } else { StatusCode::ACCEPTED }, dry_run)
    });
}
