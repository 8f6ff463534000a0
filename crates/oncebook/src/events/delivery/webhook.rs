//! Sends events to a URL, signed as Standard Webhooks says.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ring::hmac;
use serde::{Deserialize, Serialize};
use ureq::http::Request;

use super::Setback;
use crate::access::Secret;
use crate::book::{random, to_json};
use crate::events::CloudEvent;
use crate::outside::{Failure, HttpClient, Reach};

const REPLY_WAIT: Duration = Duration::from_secs(15);
const PREFIX: &str = "whsec_";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Webhook {
    pub url: String,
    pub allow_private: bool,
    /// With it, a body is a list of up to so many events.
    pub batch: Option<u32>,
    /// The newest first, each with its end.
    pub secrets: Vec<(Secret, Option<Timestamp>)>,
}

pub(super) fn draw_secret() -> Secret {
    Secret::of(format!("{PREFIX}{}", BASE64.encode(random::<32>())))
}

impl Webhook {
    pub fn reach(&self) -> Reach {
        if self.allow_private { Reach::Anywhere } else { Reach::Public }
    }

    pub fn client(&self) -> HttpClient {
        HttpClient::new(self.reach(), REPLY_WAIT)
    }

    /// In one request. `now` is the book's time.
    pub fn send(
        &self,
        client: &HttpClient,
        events: &[CloudEvent],
        now: Timestamp,
    ) -> Result<(), Setback> {
        let (first, last) = (&events[0], &events[events.len() - 1]);
        let (id, media_type, body) = match self.batch {
            None => (first.id.clone(), "application/cloudevents+json", to_json(first)),
            Some(_) => {
                let id = format!("{}-{}-{}", first.id, last.position, events.len());
                (id, "application/cloudevents-batch+json", to_json(&events))
            }
        };
        let sent_at = Timestamp::now();
        let signed = format!("{id}.{}.{body}", sent_at.as_second());
        let in_force = self.secrets.iter().filter(|(_, end)| end.is_none_or(|end| end > now));
        let signatures: Vec<String> = in_force.map(|(secret, _)| sign(secret, &signed)).collect();
        let request = Request::post(&self.url)
            .header("Content-Type", media_type)
            .header("webhook-id", id)
            .header("webhook-timestamp", sent_at.as_second())
            .header("webhook-signature", signatures.join(" "));
        let reply = (client.send(request.body(Some(body.as_bytes()))))
            .map_err(|(Failure::NeverSent(cause) | Failure::NoReply(cause))| cause)?;
        if reply.status().is_success() {
            return Ok(());
        }
        let retry_after = reply.headers().get("Retry-After").and_then(|value| value.to_str().ok());
        let seconds_until = |date| {
            Some(
                DateTimeParser::new().parse_timestamp(date).ok()?.duration_since(sent_at).as_secs(),
            )
        };
        Err(Setback {
            cause: format!("the receiver answered {}", reply.status()),
            retry_after_seconds: retry_after
                .and_then(|text| text.parse().ok().or_else(|| seconds_until(text))),
            is_final: reply.status() == 410,
        })
    }
}

fn sign(secret: &Secret, content: &str) -> String {
    let key =
        BASE64.decode(secret.expose().trim_start_matches(PREFIX)).expect("it was drawn as base64");
    format!(
        "v1,{}",
        BASE64.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), content.as_bytes()))
    )
}
