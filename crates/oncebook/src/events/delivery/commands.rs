//! Adding subscribers, and steering them. Each change is in the audit log.

use jiff::SignedDuration;
use oncebook_core::event_types::EventTypes;
use oncebook_core::inlet::{check_stream, check_subject};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{check_name, check_reason, check_word, quoted};
use oncebook_store::values;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::jetstream::Destination;
use super::webhook::{Webhook, draw_secret};
use super::{SUBSCRIBER_LIFECYCLE, Subscriber, SubscriberState, Subscription, Target, Terms};
use crate::Result;
use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::events::feed::{self, MAX_PAGE, position_at};
use crate::outside::check_url;

const MAX_SUBSCRIBERS: i64 = 64;
const MAX_SECRETS: usize = 4;
const A_DAY_IN_SECONDS: u32 = 86_400;

/// Send events to a URL. It gets those from now on. A repeat on the same terms does nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddWebhook {
    pub name: String,
    pub url: String,
    #[serde(default)]
    pub types: EventTypes,
    /// Send lists of up to so many events, in place of one at a time.
    #[serde(default)]
    #[schemars(range(min = 1, max = MAX_PAGE))]
    pub batch: Option<u32>,
    /// Allow plain http, and addresses that are not on the public internet.
    #[serde(default)]
    pub allow_private: bool,
}

/// Publish events to NATS JetStream. It gets those from now on. A repeat on the same terms does nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddNatsRelay {
    pub name: String,
    /// `main` stands for the address in `ONCEBOOK_NATS_MAIN`.
    pub server: String,
    /// An event's subject is this, a dot, and its type.
    pub subject: String,
    /// A stream to create for those subjects, unless it exists.
    #[serde(default)]
    pub stream: Option<String>,
    #[serde(default)]
    pub types: EventTypes,
}

/// Stop sending to a subscriber. Its events wait for it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseSubscriber {
    pub name: String,
}

/// Go on sending to a subscriber, at once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeSubscriber {
    pub name: String,
}

/// Forget a subscriber and its secrets.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSubscriber {
    pub name: String,
}

/// Send a subscriber its events again, under the same ids.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayEvents {
    pub name: String,
    /// The id of the first event, or `start`.
    pub from: String,
}

/// Leave out one event that a subscriber has not taken.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkipEvent {
    pub name: String,
    pub event: String,
    #[schemars(length(min = 1))]
    pub reason: String,
}

/// Give a webhook a new secret. For a while, requests are signed with the old one too.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RotateWebhookSecret {
    pub name: String,
    /// By default a day.
    #[serde(default)]
    pub grace_seconds: Option<u32>,
}

impl AddWebhook {
    fn webhook(&self) -> Webhook {
        Webhook {
            url: self.url.clone(),
            allow_private: self.allow_private,
            batch: self.batch,
            secrets: Vec::new(),
        }
    }
}

impl Command for AddWebhook {
    const OPERATION: &'static str = "webhook.add";
    const NEEDS: Permission = Role::Admin.on_the_whole_book();
    type Reply = Subscriber;

    fn check_form(&self) -> Result<(), Refusal> {
        if self.batch.is_some_and(|size| !(1..=MAX_PAGE).contains(&size)) {
            return Err(Code::Invalid.because(format!("a batch has from 1 to {MAX_PAGE} events")));
        }
        check_name("a subscriber's name", &self.name)
            .and_then(|()| check_url(&self.url, self.webhook().reach()))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Subscriber> {
        add(commit, by, &self.name, Target::Webhook(self.webhook()), &self.types)
    }

    fn redact(reply: &mut Json) {
        reply["secret"] = Json::Null;
    }
}

impl Command for AddNatsRelay {
    const OPERATION: &'static str = "nats_relay.add";
    const NEEDS: Permission = Role::Admin.on_the_whole_book();
    type Reply = Subscriber;

    fn check_form(&self) -> Result<(), Refusal> {
        check_name("a subscriber's name", &self.name)?;
        check_word("the NATS server's name", &self.server)?;
        check_subject(&self.subject, &[])
            .and_then(|()| self.stream.as_deref().map_or(Ok(()), check_stream))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Subscriber> {
        let Self { name, server, subject, stream, types } = self.clone();
        add(commit, by, &name, Target::Nats(Destination { server, subject, stream }), &types)
    }
}

pub(super) fn add(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    name: &str,
    mut target: Target,
    types: &EventTypes,
) -> Result<Subscriber> {
    if let Some(mut first) = Subscription::named(&mut commit.sql, name)? {
        if let Target::Webhook(webhook) = &mut first.terms.target {
            webhook.secrets.clear();
        }
        if first.terms.target != target || first.terms.types != *types {
            let detail = format!(
                "the subscriber {} has other terms; remove it, or choose another name",
                quoted(name)
            );
            return Err(Code::RuleConflict.because(detail).into());
        }
        return first.shown(&mut commit.sql, commit.settings);
    }
    if commit.sql.number("SELECT count(*) FROM subscriber", &[])? >= Some(MAX_SUBSCRIBERS) {
        return Err(Code::TooLarge
            .because(format!("a book has at most {MAX_SUBSCRIBERS} subscribers"))
            .into());
    }
    let mut secret = None;
    if let Target::Webhook(webhook) = &mut target {
        webhook.secrets.push((secret.insert(draw_secret()).clone(), None));
    }
    let (id, event) =
        (commit.position() + 1, json!({"name": name, "target": target.shown(), "types": types}));
    let subscription = Subscription {
        id,
        name: name.into(),
        state: SubscriberState::Active,
        terms: Terms { target, types: types.clone(), skipped: Vec::new() },
        delivered: id,
        replays: 0,
        failures: 0,
        problem: None,
        retry_at: None,
        batch_end: None,
    };
    subscription.subject().begin(commit, by.actor, "added", &event)?;
    commit.enter_in_audit_log(by, id)?;
    subscription.save(commit)?;
    Ok(Subscriber { secret, ..subscription.shown(&mut commit.sql, commit.settings)? })
}

/// `change` gives the data of the event. After it, the subscriber is due at once.
fn steer(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    (name, transition): (&str, &str),
    change: impl FnOnce(&mut Commit<'_>, &mut Subscription) -> Result<Json>,
) -> Result<Subscriber> {
    let mut subscription = Subscription::find(&mut commit.sql, name)?;
    let mut event = change(commit, &mut subscription)?;
    event["name"] = name.into();
    let position = subscription.subject().advance(commit, by.actor, transition, &event)?;
    commit.enter_in_audit_log(by, position)?;
    (subscription.state, subscription.retry_at) =
        (SUBSCRIBER_LIFECYCLE.next(subscription.state, transition)?, None);
    subscription.save(commit)?;
    subscription.shown(&mut commit.sql, commit.settings)
}

impl Command for PauseSubscriber {
    const OPERATION: &'static str = "subscriber.pause";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Subscriber;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Subscriber> {
        steer(commit, by, (&self.name, "paused"), |_, _| Ok(json!({})))
    }
}

impl Command for ResumeSubscriber {
    const OPERATION: &'static str = "subscriber.resume";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Subscriber;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Subscriber> {
        steer(commit, by, (&self.name, "resumed"), |_, _| Ok(json!({})))
    }
}

impl Command for RemoveSubscriber {
    const OPERATION: &'static str = "subscriber.remove";
    const NEEDS: Permission = Role::Admin.on_the_whole_book();
    type Reply = Subscriber;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Subscriber> {
        let removed = steer(commit, by, (&self.name, "removed"), |commit, subscription| {
            subscription.alarm().clear(commit, by.actor, "the subscriber was removed")?;
            Ok(json!({"delivered": commit.settings.id_of(subscription.delivered)}))
        })?;
        commit
            .sql
            .execute("DELETE FROM subscriber WHERE name = ?1", &values![self.name.as_str()])?;
        Ok(removed)
    }
}

impl Command for ReplayEvents {
    const OPERATION: &'static str = "subscriber.replay";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Subscriber;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Subscriber> {
        steer(commit, by, (&self.name, "replayed"), |commit, subscription| {
            let from = match self.from.as_str() {
                "start" => 1,
                id => position_at(&mut commit.sql, commit.settings, id)?.max(1),
            };
            // One that lies ahead of the cursor is sent anyway, and what is before it must not be lost.
            subscription.terms.skipped.retain(|skipped| *skipped < from);
            (subscription.delivered, subscription.batch_end) =
                (subscription.delivered.min(from - 1), None);
            subscription.replays += 1;
            Ok(json!({"from": commit.settings.id_of(from)}))
        })
    }
}

impl Command for SkipEvent {
    const OPERATION: &'static str = "subscriber.skip";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Subscriber;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Subscriber> {
        steer(
            commit,
            by,
            (&self.name, "skipped"),
            |commit, Subscription { terms, delivered, .. }| {
                let position = position_at(&mut commit.sql, commit.settings, &self.event)?;
                let (_, found) =
                    feed::read(&mut commit.sql, commit.settings, position - 1, &terms.types, 1)?;
                if position <= *delivered || found != position || terms.skipped.contains(&position)
                {
                    return Err(Code::WrongState
                        .because("the subscriber is not waiting for that event")
                        .into());
                }
                terms.skipped.retain(|skipped| skipped > delivered);
                terms.skipped.push(position);
                Ok(json!({"event": self.event, "reason": self.reason}))
            },
        )
    }
}

impl Command for RotateWebhookSecret {
    const OPERATION: &'static str = "webhook.rotate";
    const NEEDS: Permission = Role::Admin.on_the_whole_book();
    type Reply = Subscriber;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Subscriber> {
        let secret = draw_secret();
        let rotated = steer(commit, by, (&self.name, "rotated"), |commit, subscription| {
            let Target::Webhook(Webhook { secrets, .. }) = &mut subscription.terms.target else {
                return Err(Code::WrongState.because("only a webhook has a secret").into());
            };
            let grace_ends = commit.now
                + SignedDuration::from_secs(self.grace_seconds.unwrap_or(A_DAY_IN_SECONDS).into());
            secrets.retain_mut(|(_, end)| {
                *end.insert(end.map_or(grace_ends, |end| end.min(grace_ends))) > commit.now
            });
            if secrets.len() == MAX_SECRETS {
                let detail = format!(
                    "{MAX_SECRETS} secrets are in force already; wait, or end them with a grace of 0"
                );
                return Err(Code::WrongState.because(detail).into());
            }
            secrets.insert(0, (secret.clone(), None));
            Ok(json!({"grace_ends_at": grace_ends}))
        })?;
        Ok(Subscriber { secret: Some(secret), ..rotated })
    }

    fn redact(reply: &mut Json) {
        AddWebhook::redact(reply);
    }
}
