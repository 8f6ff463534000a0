//! Publishes events to NATS JetStream, many at a time and yet in order.

use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream;
use serde::{Deserialize, Serialize};

use crate::book::{Settings, to_json};
use crate::events::CloudEvent;
use crate::outside::Nats;

const MAX_IN_FLIGHT: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Destination {
    pub server: String,
    pub subject: String,
    pub stream: Option<String>,
}

#[derive(Debug)]
pub(super) struct Publisher {
    nats: Nats,
    subject: String,
    /// It shrinks while others publish to the stream, since each of theirs voids the rest of ours.
    window: usize,
}

impl Publisher {
    pub fn connect(
        settings: &Settings,
        Destination { server, subject, stream }: &Destination,
    ) -> Result<Self, String> {
        let nats = Nats::connect(settings, server)?;
        if let Some(name) = stream {
            let stream = stream::Config {
                name: name.clone(),
                subjects: vec![format!("{subject}.>")],
                ..Default::default()
            };
            nats.run(async { Ok(nats.jetstream.get_or_create_stream(stream).await?) })?;
        }
        Ok(Self { nats, subject: subject.clone(), window: MAX_IN_FLIGHT })
    }

    /// Returns how many of the first events the stream has acknowledged, which is at least one.
    pub fn publish(&mut self, events: &[CloudEvent]) -> Result<usize, String> {
        let taken = self.nats.run(async {
            let (mut acknowledgements, mut before) = (Vec::new(), None);
            for event in events.iter().take(self.window) {
                // Two relays may share a stream, which knows a repeat by its id alone.
                let id = format!("{}:{}", self.subject, event.id);
                let mut message = (PublishMessage::build().payload(to_json(event).into()))
                    .header("Content-Type", "application/cloudevents+json")
                    .message_id(&id);
                // Should the one before it be lost or refused, the stream refuses this one too.
                if let Some(before) = before.replace(id) {
                    message = message.expected_last_message_id(before);
                }
                match self
                    .nats
                    .jetstream
                    .send_publish(format!("{}.{}", self.subject, event.kind), message)
                    .await
                {
                    Ok(acknowledgement) => acknowledgements.push(acknowledgement),
                    Err(error) if acknowledgements.is_empty() => return Err(error.into()),
                    Err(_) => break,
                }
            }
            let mut taken = 0;
            for acknowledgement in acknowledgements {
                match acknowledgement.await {
                    Ok(_) => taken += 1,
                    Err(_) if taken > 0 => break,
                    Err(error) if error.kind() == PublishErrorKind::StreamNotFound => {
                        return Err(
                            format!("no stream takes the subjects {}.>", self.subject).into()
                        );
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(taken)
        })?;
        if taken < events.len() {
            self.window = (2 * taken).min(MAX_IN_FLIGHT);
        }
        Ok(taken)
    }
}
