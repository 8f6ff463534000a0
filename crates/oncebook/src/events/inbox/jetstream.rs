//! Takes messages from a JetStream stream, through a durable consumer that all servers of the book share.

use std::time::Duration;

use async_nats::jetstream::Message as NatsMessage;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use oncebook_core::inlet::Inlet;
use tokio_stream::StreamExt;

use super::Message;
use super::inlets::{Door, Fetched, MAX_PER_COMMIT, unreachable};
use crate::Result;
use crate::outside::Nats;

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
        let config = pull::Config {
            // A restored book has another epoch, and so reads again what it has forgotten.
            durable_name: Some(format!("oncebook-{}-{}", settings.epoch, door.name)),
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
        let messages = messages.map_err(unreachable)?;
        let Some((last, others)) = messages.split_last() else { return Ok(0) };
        door.take(messages.iter().map(read).collect())?;
        let acknowledged = nats.run(async {
            for message in others {
                message.ack().await?;
            }
            last.double_ack().await
        });
        acknowledged.map(|()| messages.len()).map_err(unreachable)
    }
}

fn read(message: &NatsMessage) -> Fetched {
    let headers = message.headers.iter().flat_map(|headers| headers.iter());
    let headers =
        headers.filter_map(|(name, values)| Some((name.as_ref(), values.first()?.as_str())));
    Message::read(headers, &message.payload).map_err(|refusal| (message.payload.to_vec(), refusal))
}
