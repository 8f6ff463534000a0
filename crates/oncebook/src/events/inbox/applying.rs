//! Decides what becomes of each message, and of those that waited for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use oncebook_core::entry::NewEntry;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Value, values};

use super::MessageState::{Applied, Discarded, Parked, Stale, Waiting};
use super::message::{FollowUp, Request};
use super::records::{Fate, GAP_MAY_LAST, Stored, record_steps};
use super::{Message, Receipt};
use crate::book::keys::Scope;
use crate::book::{Actor, Answer, Authority, Command, Commit, Permission, Role};
use crate::ledger::{PostEntry, post_each};
use crate::{Error, Result};

type Identity = (Text, Text);

/// The messages of one commit.
struct Intake {
    /// Those that are in `run`.
    in_run: HashSet<Identity>,
    /// Those that are stored, as they now stand.
    stored: HashMap<Identity, Stored>,
    /// Plain entries in a row, which are posted together.
    run: Vec<(Stored, NewEntry)>,
    refused: HashMap<Identity, Refusal>,
}

impl Command for Message {
    const OPERATION: &'static str = "message.receive";
    const NEEDS: Permission = Role::Poster.on_its_accounts();
    type Reply = Receipt;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Receipt> {
        Ok(receive(commit, &[(by.actor.clone(), self.clone())])?.remove(0).result?)
    }
}

/// Takes the messages in order. Of one that is refused, nothing is kept.
pub(crate) fn receive(
    commit: &mut Commit<'_>,
    messages: &[(Actor, Message)],
) -> Result<Vec<Answer<Receipt>>> {
    let mut intake = Intake::of(commit, messages)?;
    let mut admissions = Vec::with_capacity(messages.len());
    for (sender, message) in messages {
        let is_allowed =
            Error::split(commit.check_token(sender))?.and_then(|()| sender.require(Message::NEEDS));
        admissions.push(match is_allowed.and_then(|()| message.check_envelope()) {
            Ok(()) => intake.admit(commit, sender, message)?,
            Err(refusal) => Err(refusal),
        });
    }
    intake.post_run(commit)?;
    commit.count_repeats(admissions.iter().filter(|is_new| **is_new == Ok(false)).count() as u64)?;
    let answer = |((_, message), admission): (&(Actor, Message), Result<bool, Refusal>)| {
        let identity = identity_of(message);
        let receipt = || intake.stored.get(&identity).map(|stored| stored.receipt(commit.settings));
        let replayed = admission == Ok(false);
        Answer {
            result: admission
                .and_then(|_| receipt().ok_or_else(|| intake.refused[&identity].clone())),
            replayed,
        }
    };
    Ok(messages.iter().zip(admissions).map(answer).collect())
}

fn identity_of(message: &Message) -> Identity {
    (message.source.clone(), message.id.clone())
}

impl Intake {
    fn of(commit: &mut Commit<'_>, messages: &[(Actor, Message)]) -> Result<Self> {
        let mut by_source = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (_, message) in messages.iter().filter(|(_, message)| message.check_envelope().is_ok())
        {
            by_source.entry(&message.source).or_default().insert(&message.id);
        }
        let mut stored = HashMap::default();
        for (source, ids) in by_source {
            let found = Stored::under(
                &mut commit.sql,
                source,
                &ids.into_iter().map(Value::Text).collect::<Vec<_>>(),
            )?;
            stored.extend(found.into_iter().map(|found| (identity_of(&found.message), found)));
        }
        Ok(Self {
            in_run: HashSet::default(),
            stored,
            run: Vec::new(),
            refused: HashMap::default(),
        })
    }

    /// Whether it is new.
    fn admit(
        &mut self,
        commit: &mut Commit<'_>,
        sender: &Actor,
        message: &Message,
    ) -> Result<Result<bool, Refusal>> {
        let (identity, request) = (identity_of(message), message.request());
        let fingerprint = message.fingerprint(&request);
        if self.in_run.contains(&identity) {
            self.post_run(commit)?;
        }
        if let Some(first) = self.stored.get(&identity) {
            return Ok(match (first.is_visible_to(sender), first.fingerprint == fingerprint) {
                (true, true) => Ok(false),
                (false, _) => Err(Code::Forbidden.because("a token that reaches other accounts has used the source and id")),
                (_, false) => Err(Code::KeyReused.because(format!(
                    "the id {} first came from {} with other content; use a new id for a new message",
                    quoted(&message.id),
                    quoted(&message.source)
                ))),
            });
        }
        if let Some(refusal) = self.refused.get(&identity) {
            return Ok(Err(refusal.clone()));
        }
        let mut new = Stored {
            position: 0,
            message: message.clone(),
            fingerprint,
            sender: sender.clone(),
            fate: Fate::new(Applied, None),
        };
        match request {
            Ok(Request::Post(entry)) if message.version.is_none() && entry.check_form().is_ok() => {
                self.in_run.insert(identity);
                self.run.push((new, entry));
            }
            _ => {
                self.post_run(commit)?;
                new.fate = decide(commit, &new, false)?;
                self.keep(commit, vec![new])?;
            }
        }
        Ok(Ok(true))
    }

    fn post_run(&mut self, commit: &mut Commit<'_>) -> Result<()> {
        if self.run.is_empty() {
            return Ok(());
        }
        self.in_run.clear();
        let (mut run, entries): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.run).into_iter().unzip();
        let posted = post_each(
            commit,
            run.iter().zip(entries).map(|(new, entry)| keyed(new, entry)).collect(),
        )?;
        for (new, outcome) in run.iter_mut().zip(posted) {
            new.fate = Fate::of(outcome.map(|entry| entry.id));
        }
        self.keep(commit, run)
    }

    fn keep(&mut self, commit: &mut Commit<'_>, mut all: Vec<Stored>) -> Result<()> {
        // A caller who lacks a right is told so, and can send the same id again once it has the right.
        all.retain(|new| match &new.fate.problem {
            Some(refusal @ Refusal { code: Code::Forbidden | Code::ApprovalRequired, .. })
                if new.sender.identity().token.is_some() =>
            {
                self.refused.insert(identity_of(&new.message), refusal.clone());
                false
            }
            _ => true,
        });
        record_steps(commit, &mut all, None)?;
        let released = release(commit, &all)?;
        self.stored.extend(
            all.into_iter().chain(released).map(|stored| (identity_of(&stored.message), stored)),
        );
        Ok(())
    }
}

/// An entry that has a key of its own shares it with its sender's other requests.
fn keyed(stored: &Stored, entry: NewEntry) -> (&Actor, Scope, NewEntry) {
    let Stored { sender, message, .. } = stored;
    match entry.key.is_empty() {
        true => (
            sender,
            Scope::of_source(&message.source, "message"),
            NewEntry { key: message.id.clone(), ..entry },
        ),
        false => (sender, Scope::of_source(sender.name(), PostEntry::OPERATION), entry),
    }
}

fn version_reached(commit: &mut Commit<'_>, source: &str, subject: &str) -> Result<i64> {
    let reached = "SELECT version FROM subject_version WHERE source = ?1 AND subject = ?2";
    Ok(commit.sql.number(reached, &values![source, subject])?.unwrap_or(0))
}

/// Applies it if its turn has come.
pub(super) fn decide(commit: &mut Commit<'_>, stored: &Stored, skips_gap: bool) -> Result<Fate> {
    let Stored { message, sender, fingerprint, position, .. } = stored;
    let not_now = |state, detail: String| Fate::new(state, Some(Code::WrongState.because(detail)));
    if let Some((subject, version)) = message.place() {
        let reached = version_reached(commit, &message.source, subject)?;
        if version <= reached {
            let twin = "SELECT 1 FROM message m WHERE source = ?1 AND subject = ?2 AND version = ?3 AND fingerprint = ?4 AND position <> ?5
                AND EXISTS (SELECT 1 FROM message_step WHERE message = m.position AND state = 'applied') LIMIT 1";
            let terms =
                values![message.source.as_str(), subject, version, &fingerprint[..], *position];
            return Ok(match commit.sql.number(twin, &terms)? {
                Some(_) => Fate::new(Stale, None),
                None => not_now(
                    Stale,
                    format!(
                        "its subject is at version {reached}, and no message with this content was applied"
                    ),
                ),
            });
        }
        if version > reached + 1 && !skips_gap {
            return Ok(not_now(
                Waiting,
                format!("an earlier version of {} has not been applied", quoted(subject)),
            ));
        }
    }
    let mut request = match message.request() {
        Ok(request) => request,
        Err(refusal) => return Ok(Fate::of(Err(refusal))),
    };
    if let Request::FollowUp(follow_up, Some(id)) = &mut request {
        let original =
            Stored::under(&mut commit.sql, &message.source, &values![id.as_str()])?.pop();
        match original.map(|original| (original.fate.state, original.fate.result)) {
            Some((_, Some(result))) => *follow_up.id() = result,
            Some((Stale | Discarded, _)) => {
                return Ok(not_now(Parked, format!("the message {} had no effect", quoted(id))));
            }
            _ => {
                return Ok(Fate {
                    awaits: Some(id.clone()),
                    ..not_now(Waiting, format!("the message {} has not been applied", quoted(id)))
                });
            }
        }
    }
    let outcome = commit.attempt(|commit| match request {
        Request::Post(entry) => {
            entry.check_form()?;
            Ok(post_each(commit, vec![keyed(stored, entry)])?.remove(0)?.id)
        }
        Request::Hold(hold) => Ok(run(commit, sender, &hold)?.id),
        Request::Open(account) => run(commit, sender, &account).map(|_| account.name.to_string()),
        Request::Start(saga) => Ok(run(commit, sender, &saga)?.id),
        // Only a parked message would show a person a receipt that was refused.
        Request::Record(list) => match run(commit, sender, &list)?.refusals.into_iter().next() {
            Some(item) => Err(item.refusal.into()),
            None => {
                Ok(list.receipts.first().map(|first| first.key.to_string()).unwrap_or_default())
            }
        },
        Request::Return(returned) => Ok(run(commit, sender, &returned)?.key.into()),
        Request::FollowUp(FollowUp::Reverse(reversal), _) => Ok(run(commit, sender, &reversal)?.id),
        Request::FollowUp(FollowUp::Capture(capture), _) => {
            Ok(run(commit, sender, &capture)?.entries.pop().unwrap_or_default())
        }
        Request::FollowUp(FollowUp::Void(void), _) => Ok(run(commit, sender, &void)?.id),
    });
    outcome.map(Fate::of)
}

fn run<C: Command>(commit: &mut Commit<'_>, sender: &Actor, command: &C) -> Result<C::Reply> {
    sender.require(C::NEEDS).and_then(|()| command.check_form())?;
    command.apply(commit, Authority::of(sender))
}

/// Goes on with all that waited for these, which have just taken a step, and returns those.
pub(super) fn release(commit: &mut Commit<'_>, stepped: &[Stored]) -> Result<Vec<Stored>> {
    let mut waiting = VecDeque::from(next_after(commit, stepped)?);
    let mut released = Vec::new();
    while let Some(position) = waiting.pop_front() {
        let Some(mut next) =
            Stored::at(&mut commit.sql, position)?.filter(|next| next.fate.state == Waiting)
        else {
            continue;
        };
        let fate = decide(commit, &next, false)?;
        if fate.problem != next.fate.problem {
            next.take_step(commit, &next.sender.clone(), fate, None)?;
            waiting.extend(next_after(commit, std::slice::from_ref(&next))?);
            released.push(next);
        }
    }
    Ok(released)
}

/// Moves their subjects on, and gives the positions of the messages whose turn may have come.
fn next_after(commit: &mut Commit<'_>, stepped: &[Stored]) -> Result<Vec<i64>> {
    let (mut next, mut by_source) = (Vec::new(), BTreeMap::<&str, Vec<Value<'_>>>::new());
    for Stored { message, fate, .. } in stepped.iter().filter(|stored| stored.fate.state != Waiting)
    {
        by_source.entry(&message.source).or_default().push(message.id.as_str().into());
        let Some((subject, version)) = message.place() else { continue };
        let mut reached = if fate.state == Applied {
            version
        } else {
            version_reached(commit, &message.source, subject)?
        };
        let is_given_up = "SELECT 1 FROM message m WHERE source = ?1 AND subject = ?2 AND version = ?3
            AND EXISTS (SELECT 1 FROM message_step WHERE message = m.position AND state = 'discarded')
            AND NOT EXISTS (SELECT 1 FROM open_message WHERE source = ?1 AND subject = ?2 AND state IN ('parked', 'waiting') AND version = ?3) LIMIT 1";
        while commit
            .sql
            .number(is_given_up, &values![message.source.as_str(), subject, reached + 1])?
            .is_some()
        {
            reached += 1;
        }
        let terms = values![message.source.as_str(), subject, reached];
        let reach = "INSERT INTO subject_version VALUES (?1, ?2, ?3) ON CONFLICT (source, subject) DO UPDATE SET version = ?3";
        commit.sql.execute(reach, &terms)?;
        let first = "SELECT message, version FROM open_message WHERE source = ?1 AND subject = ?2 AND state = 'waiting'
            AND version IS NOT NULL ORDER BY version, message LIMIT 1";
        match commit.sql.one(first, &terms[..2], |row| Ok((row.get(0)?, row.get::<i64>(1)?)))? {
            Some((position, version)) if version <= reached + 1 => next.push(position),
            // It is now the first behind a gap, and so the one to be reported.
            Some((position, _)) => {
                let watch = "UPDATE open_message SET overdue_at = ?2 WHERE message = ?1 AND overdue_at IS NULL";
                commit.sql.execute(watch, &values![position, commit.now + GAP_MAY_LAST])?;
            }
            None => {}
        }
    }
    for (source, ids) in by_source {
        let awaiting = "SELECT message FROM open_message WHERE source = ?1 AND awaits = ANY(?2)";
        commit.sql.for_each_of(awaiting, &values![source], &ids, |row| {
            row.get(0).map(|position| next.push(position))
        })?;
    }
    next.sort_unstable();
    Ok(next)
}
