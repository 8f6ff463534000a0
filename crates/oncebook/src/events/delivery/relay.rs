//! Takes the feed to each subscriber, under a lease. A cursor moves only over what has been taken,
//! and only in a commit that finds the lease still held.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use oncebook_core::backoff::backoff;
use oncebook_store::Transaction;
use serde_json::json;

use super::jetstream::Publisher;
use super::{Setback, SubscriberState, Subscription, Target, ids_after};
use crate::Result;
use crate::book::crew::each_on_a_thread;
use crate::book::lease::{Lease, Patience};
use crate::book::pause::Pause;
use crate::book::{Actor, Commit, Engine, Shift, clock, crash_point, head_position, random};
use crate::events::{CloudEvent, feed};
use crate::outside::HttpClient;

/// Also how soon a pause or a new secret takes effect, and how much a crash repeats.
const SAVE_EVERY: Duration = Duration::from_millis(250);
const RELEASE_AFTER: Duration = Duration::from_secs(3);
const FIRST_WAIT: SignedDuration = SignedDuration::from_secs(5);
const MAX_RETRY_AFTER_SECONDS: i64 = 3600;
const FAILURES_BEFORE_A_BREAK: u32 = 6;

struct Relay<'a> {
    engine: &'a Engine,
    shift: Shift<'a>,
    /// As it was last saved.
    subscription: Subscription,
    cursor: i64,
    /// The book's time, and the process's, at that save.
    saved_at: (Timestamp, Instant),
    client: Option<HttpClient>,
    publisher: Option<Publisher>,
    sent: u64,
}

/// Returns how many events were delivered.
pub(crate) fn relay(engine: &Engine, shift: Shift<'_>) -> Result<u64> {
    each_on_a_thread(
        shift,
        || {
            if engine.read(Pause::is_on)? {
                return Ok(Vec::new());
            }
            let is_active = |sql: &mut Transaction<'_>, id| {
                Ok(Subscription::load(sql, id)?.filter(Subscription::is_active).map(|_| id))
            };
            Ok(engine.read_page((None, None), ids_after, is_active)?.items)
        },
        |id| serve(engine, id, shift),
    )
}

fn serve(engine: &Engine, id: i64, shift: Shift<'_>) -> Result<u64> {
    let read = || {
        engine.read(|sql| Ok((Subscription::load(sql, id)?, head_position(sql)?, clock::now(sql)?)))
    };
    let (Some(subscription), _, now) = read()? else { return Ok(0) };
    let (job, patience) = (format!("relay {id}"), Patience::during(shift));
    let mut relay = Relay {
        engine,
        shift,
        subscription,
        cursor: 0,
        saved_at: (now, Instant::now()),
        client: None,
        publisher: None,
        sent: 0,
    };
    while !shift.is_over() {
        let (subscription, head, now) = read()?;
        let Some(subscription) = subscription.filter(Subscription::is_active) else { break };
        match (subscription.is_due(now), subscription.delivered < head) {
            (true, true) => {
                let lease = Lease::on(&job);
                match patience.retry(|| lease.hold(engine, || relay.drain(&lease)))? {
                    _ if shift.is_once() => break,
                    None => shift.rest(SAVE_EVERY),
                    Some(()) => {}
                }
            }
            _ if shift.is_once() => break,
            (true, false) => _ = engine.wait_beyond(head, SAVE_EVERY)?,
            (false, _) => shift.rest(SAVE_EVERY),
        }
    }
    Ok(relay.sent)
}

impl Subscription {
    fn is_active(&self) -> bool {
        self.state == SubscriberState::Active
    }

    fn is_due(&self, now: Timestamp) -> bool {
        self.retry_at.is_none_or(|then| then <= now)
    }

    fn fail(
        &mut self,
        commit: &mut Commit<'_>,
        event: &CloudEvent,
        setback: &Setback,
    ) -> Result<()> {
        let problem = format!("the event {} was not taken: {}", event.id, setback.cause);
        tracing::warn!(subscriber = %self.name, problem, "delivery failed");
        self.failures += 1;
        let asked = setback.retry_after_seconds.unwrap_or(0).clamp(0, MAX_RETRY_AFTER_SECONDS);
        let wait = backoff(FIRST_WAIT, self.failures, random::<1>()[0])
            .max(SignedDuration::from_secs(asked));
        self.retry_at = Some(commit.now + wait);
        if setback.is_final && self.is_active() {
            self.subject().advance(
                commit,
                &Actor::oncebook(),
                "paused",
                &json!({"name": self.name, "reason": problem}),
            )?;
        }
        if setback.is_final || self.failures >= FAILURES_BEFORE_A_BREAK {
            self.alarm().raise(
                commit,
                "failing_subscriber",
                &format!("{} gets no events; {problem}", self.name),
                None,
            )?;
        }
        self.problem = Some(problem);
        Ok(())
    }
}

impl Relay<'_> {
    /// Until it is idle, fails, or finds its terms changed.
    fn drain(&mut self, lease: &Lease<'_>) -> Result<()> {
        let (engine, id) = (self.engine, self.subscription.id);
        let (subscription, head, now) = engine.read(|sql| {
            Ok((Subscription::load(sql, id)?, head_position(sql)?, clock::now(sql)?))
        })?;
        let Some(subscription) =
            subscription.filter(|found| found.is_active() && found.is_due(now))
        else {
            return Ok(());
        };
        (self.cursor, self.saved_at, self.subscription) =
            (subscription.delivered, (now, Instant::now()), subscription);
        let mut busy_at = Instant::now();
        while !self.shift.is_over()
            && busy_at.elapsed() < RELEASE_AFTER
            && !(self.shift.is_once() && self.cursor >= head)
        {
            if engine.wait_beyond(self.cursor, SAVE_EVERY)? {
                let terms = &self.subscription.terms;
                let (mut events, end) = engine.read(|sql| {
                    feed::read(sql, &engine.settings, self.cursor, &terms.types, feed::MAX_PAGE)
                })?;
                events.retain(|event| !terms.skipped.contains(&event.position));
                if !self.deliver(lease, &events)? {
                    return Ok(());
                }
                (self.cursor, busy_at) = (end, Instant::now());
            }
            if self.cursor > self.subscription.delivered
                && self.saved_at.1.elapsed() > SAVE_EVERY
                && !self.save(lease, None)?
            {
                return Ok(());
            }
        }
        self.save(lease, None).map(drop)
    }

    /// False if it has stopped, with its place saved.
    fn deliver(&mut self, lease: &Lease<'_>, mut events: &[CloudEvent]) -> Result<bool> {
        while !events.is_empty() {
            // A process that was frozen learns here that it has lost the lease.
            let must_save = self.shift.is_over() || self.saved_at.1.elapsed() > SAVE_EVERY;
            if must_save && (!self.save(lease, None)? || self.shift.is_over()) {
                return Ok(false);
            }
            crash_point(format_args!("relay.unsent"));
            let offered = &events[..self.portion(events)];
            match self.send(offered) {
                Ok(taken) => {
                    crash_point(format_args!("relay.sent"));
                    (self.cursor, self.sent, events) =
                        (events[taken - 1].position, self.sent + taken as u64, &events[taken..]);
                }
                Err(setback) => return self.save(lease, Some((offered, &setback))).map(|_| false),
            }
        }
        Ok(true)
    }

    /// A batch that failed is cut the same way again, so that it has the same id.
    fn portion(&self, events: &[CloudEvent]) -> usize {
        let Target::Webhook(webhook) = &self.subscription.terms.target else { return events.len() };
        let end = self
            .subscription
            .batch_end
            .filter(|end| *end >= events[0].position)
            .unwrap_or(i64::MAX);
        events
            .partition_point(|event| event.position <= end)
            .min(webhook.batch.unwrap_or(1) as usize)
    }

    fn send(&mut self, events: &[CloudEvent]) -> Result<usize, Setback> {
        match &self.subscription.terms.target {
            Target::Webhook(webhook) => {
                let client = self.client.get_or_insert_with(|| webhook.client());
                webhook.send(client, events, self.saved_at.0).map(|()| events.len())
            }
            Target::Notices(notices) => notices.send(self.engine, events).map(|()| events.len()),
            Target::Nats(destination) => {
                let mut publisher = self
                    .publisher
                    .take()
                    .map_or_else(|| Publisher::connect(&self.engine.settings, destination), Ok)?;
                let taken = publisher.publish(events)?;
                self.publisher = Some(publisher);
                Ok(taken)
            }
        }
    }

    /// False if the relay may not go on as it was.
    fn save(
        &mut self,
        lease: &Lease<'_>,
        failed: Option<(&[CloudEvent], &Setback)>,
    ) -> Result<bool> {
        let saved = self.engine.write(|commit| {
            let stored = Subscription::load(&mut commit.sql, self.subscription.id)?;
            let stored = stored.filter(|stored| stored.replays == self.subscription.replays);
            let (Some(mut stored), true) = (stored, lease.renew(commit)?) else { return Ok(None) };
            let is_unchanged = stored.terms == self.subscription.terms;
            if stored.failures > 0 && self.cursor > stored.delivered {
                (stored.failures, stored.problem, stored.retry_at, stored.batch_end) =
                    (0, None, None, None);
                stored.alarm().clear(commit, &Actor::oncebook(), "delivery went on")?;
            }
            stored.delivered = self.cursor;
            if let (Some((events, setback)), true) = (failed, is_unchanged) {
                (stored.delivered, stored.batch_end) =
                    (events[0].position - 1, events.last().map(|last| last.position));
                stored.fail(commit, &events[0], setback)?;
            }
            stored.save(commit)?;
            Ok((is_unchanged && stored.is_active()).then_some((stored, commit.now)))
        })?;
        let Some((stored, now)) = saved else { return Ok(false) };
        (self.subscription, self.saved_at) = (stored, (now, Instant::now()));
        Ok(true)
    }
}
