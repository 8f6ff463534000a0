//! Fetches messages from the streams and tables that the book's rules name.
//!
//! It needs no lease: a message that two processes fetch has one effect.

use std::time::{Duration, Instant};

use oncebook_core::inlet::Inlet;
use oncebook_core::refusal::Refusal;

use super::jetstream::Consumer;
use super::outbox_table::OutboxTable;
use super::{Message, Receipt, receive};
use crate::book::crew::each_on_a_thread;
use crate::book::pause::Pause;
use crate::book::{Actor, Engine, Identity, Role, Shift, crash_point, to_json};
use crate::breaks::Alarm;
use crate::rules::Rules;
use crate::{Error, Result};

pub(super) const MAX_PER_COMMIT: usize = 500;
const RETRY_EVERY: Duration = Duration::from_secs(2);
const OUTAGE_MAY_LAST: Duration = Duration::from_secs(60);

/// One inlet's way into the book.
pub(super) struct Door<'a> {
    pub engine: &'a Engine,
    pub name: &'a str,
    pub shift: Shift<'a>,
    sender: Actor,
}

/// What was fetched, and if it is no message, its content and why not.
pub(super) type Fetched = Result<Message, (Vec<u8>, Refusal)>;

enum Source {
    Stream(Box<Consumer>),
    Table(OutboxTable),
}

/// Returns how many messages were fetched.
pub(crate) fn drain_inlets(engine: &Engine, shift: Shift<'_>) -> Result<u64> {
    let known = parking_lot::Mutex::new(Rules::default());
    let wanted = || {
        let mut rules = known.lock();
        rules.refresh(engine)?;
        let is_paused = engine.read(Pause::is_on)?;
        Ok(rules
            .config
            .inboxes
            .clone()
            .into_iter()
            .filter(|(_, inlet)| !inlet.paused && !is_paused)
            .collect::<Vec<_>>())
    };
    each_on_a_thread(shift, wanted, |(name, inlet)| {
        let is_wanted = || known.lock().config.inboxes.get(&name) == Some(&inlet);
        let identity = Actor::service(&name)?.identity().clone();
        let sender = Identity {
            roles: [Role::Operator].into(),
            accounts: inlet.accounts.clone(),
            ..identity
        }
        .into();
        Door { engine, name: &name, shift, sender }.drain(&inlet, is_wanted)
    })
}

impl Door<'_> {
    fn drain(&self, inlet: &Inlet, is_wanted: impl Fn() -> bool) -> Result<u64> {
        let alarm = Alarm { kind: "inbox", origin: self.name, subject: self.name };
        let (mut source, mut fetched, mut worked_at, mut may_be_alarmed) =
            (None, 0, Instant::now(), true);
        while !self.shift.is_over() && is_wanted() {
            match self.fetch(inlet, &mut source) {
                Ok(count) => {
                    (fetched, worked_at) = (fetched + count as u64, Instant::now());
                    if std::mem::take(&mut may_be_alarmed) {
                        self.engine.write(|commit| {
                            alarm.clear(commit, &Actor::oncebook(), "messages are fetched again")
                        })?;
                    }
                    if count == 0 && self.shift.is_once() {
                        break;
                    }
                }
                Err(error) => {
                    let problem =
                        format!("the inbox {} cannot fetch its messages: {error}", self.name);
                    if self.shift.is_once() {
                        return Err(Error::outside(problem));
                    }
                    tracing::warn!(problem, "background work failed");
                    (source, may_be_alarmed) = (None, true);
                    if worked_at.elapsed() > OUTAGE_MAY_LAST {
                        self.engine
                            .write(|commit| alarm.raise(commit, "failing_inbox", &problem, None))?;
                    }
                    self.shift.rest(RETRY_EVERY);
                }
            }
        }
        Ok(fetched)
    }

    fn fetch(&self, inlet: &Inlet, source: &mut Option<Source>) -> Result<usize> {
        let source = match (source.take(), &inlet.database) {
            (Some(open), _) => source.insert(open),
            (None, Some(database)) => {
                source.insert(Source::Table(OutboxTable::open(self, database, inlet.table())?))
            }
            (None, None) => source.insert(Source::Stream(
                Consumer::open(self, inlet).map_err(Error::outside)?.into(),
            )),
        };
        match source {
            Source::Stream(consumer) => consumer.fetch(self),
            Source::Table(table) => table.fetch(self),
        }
    }

    /// Nobody is there to be told of a refusal, so what is refused is parked under an id of its own.
    pub fn take(&self, fetched: Vec<Fetched>) -> Result<Vec<Receipt>> {
        let source = format!("unreadable:{}", self.name);
        let stand_in =
            |content: &[u8], refusal: &Refusal| Message::unreadable(&source, content, refusal);
        let messages = fetched
            .into_iter()
            .map(|item| item.unwrap_or_else(|(content, refusal)| stand_in(&content, &refusal)));
        let messages: Vec<_> = messages.map(|message| (self.sender.clone(), message)).collect();
        let receipts = self.engine.write(|commit| {
            let mut receipts = Vec::new();
            for (answer, (sender, message)) in
                receive(commit, &messages)?.into_iter().zip(&messages)
            {
                receipts.push(match answer.result {
                    Ok(receipt) => receipt,
                    Err(refusal) => {
                        let parked =
                            (sender.clone(), stand_in(to_json(message).as_bytes(), &refusal));
                        receive(commit, &[parked])?.remove(0).result?
                    }
                });
            }
            crash_point(format_args!("inbox.uncommitted"));
            Ok(receipts)
        })?;
        crash_point(format_args!("inbox.unacknowledged"));
        Ok(receipts)
    }
}
