//! Takes messages from a JetStream stream, through a durable consumer that all servers of the book share.

use std::time::Duration;

use async_nats::jetstream::Message as NatsMessage;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use oncebook_core::inlet::Inlet;
use oncebook_core::spelling::{Spelling, hex};
use tokio_stream::StreamExt;

use super::Message;
use super::inlets::{Door, Fetched, MAX_PER_COMMIT};
use crate::events::feed::SOURCE_PREFIX;
use crate::outside::Nats;
use crate::{Error, Result};

/// After this, the broker gives what a dead process had fetched to another.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(10);
const IDLE_WAIT: Duration = Duration::from_millis(500);

pub(super) struct Consumer {
    consumer: PullConsumer,
    nats: Nats,
}

impl Consumer {
    pub fn open(door: &Door<'_>, inlet: &Inlet) -> Result<Self, String> {
        let settings = &door.engine.settings;
        let nats = Nats::connect(settings, inlet.nats.as_deref().unwrap_or_default())?;
        let filter =
            Spelling::new("filter 1").text(inlet.subject.as_deref().unwrap_or_default()).finish();
        let config = pull::Config {
            // A restored book, or one with another filter, reads the stream again.
            durable_name: Some(format!(
                "oncebook-{}-{}-{}",
                settings.epoch,
                door.name,
                hex(&filter[..4])
            )),
            filter_subject: inlet.subject.clone().unwrap_or_default(),
            ack_wait: ACKNOWLEDGE_WITHIN,
            ..pull::Config::default()
        };
        let consumer = nats.run(async {
            let stream =
                nats.jetstream.get_stream(inlet.stream.as_deref().unwrap_or_default()).await?;
            Ok(stream.create_consumer(config).await?)
        })?;
        Ok(Self { consumer, nats })
    }

    pub fn fetch(&mut self, door: &Door<'_>) -> Result<usize> {
        let Self { consumer, nats } = self;
        let messages = nats.run(async {
            loop {
                let ready = consumer.fetch().max_messages(MAX_PER_COMMIT).messages().await?;
                let ready: Vec<NatsMessage> = ready.collect::<Result<_, _>>().await?;
                // Asking also shows a consumer that is gone, or a server that is.
                if !ready.is_empty()
                    || consumer.info().await?.num_ack_pending == 0 && door.shift.is_once()
                {
                    return Ok(ready);
                }
                let next = consumer.batch().max_messages(1).expires(IDLE_WAIT).messages().await?;
                let next: Vec<NatsMessage> = next.collect::<Result<_, _>>().await?;
                if !next.is_empty() || !door.shift.is_once() {
                    return Ok(next);
                }
            }
        });
        let messages = messages.map_err(Error::outside)?;
        let Some((last, others)) = messages.split_last() else { return Ok(0) };
        // A book's events ask for nothing, and parking one would make more of them.
        let is_an_event = |fetched: &Fetched| {
            fetched.as_ref().is_ok_and(|message| message.source.starts_with(SOURCE_PREFIX))
        };
        door.take(messages.iter().map(read).filter(|fetched| !is_an_event(fetched)).collect())?;
        let acknowledged = nats.run(async {
            for message in others {
                message.ack().await?;
            }
            last.double_ack().await
        });
        acknowledged.map(|()| messages.len()).map_err(Error::outside)
    }
}

fn read(message: &NatsMessage) -> Fetched {
    let headers = message.headers.iter().flat_map(|headers| headers.iter());
    let headers =
        headers.filter_map(|(name, values)| Some((name.as_ref(), values.first()?.as_str())));
    Message::read(headers.clone(), &message.payload).map_err(|refusal| {
        let mut lines: Vec<String> =
            headers.map(|(name, value)| format!("{name}: {value}\n")).collect();
        lines.sort_unstable();
        let number = message.info().map_or(0, |info| info.stream_sequence);
        let head = format!("{} #{number}\n{}\n", message.subject, lines.concat());
        ([head.as_bytes(), &message.payload].concat(), refusal)
    })
}
