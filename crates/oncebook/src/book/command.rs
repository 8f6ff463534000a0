//! Commands and queries: the requests that the library, the command line and HTTP all share.
//!
//! Keys, roles and dry runs are dealt with here, once, so that no command can forget them.

use oncebook_core::entry::Fingerprint;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::spelling::Spelling;
use oncebook_core::text::check_line;
use oncebook_store::{Rows, Transaction, values};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::keys::{Scope, StoredAnswer, store_answers};
use super::{Actor, Answer, Authority, COMMAND, Commit, Engine, Permission, from_json, to_json};
use crate::{Error, Result};

/// A request to change a book. Give it to `Book::execute`.
pub trait Command: Serialize {
    /// Its name, which with the caller's is the scope of its key.
    const OPERATION: &'static str;
    const NEEDS: Permission;
    type Reply: Serialize + DeserializeOwned;

    /// Checks all that can be checked without a book.
    fn check_form(&self) -> Result<(), Refusal> {
        Ok(())
    }

    /// Whether doing it twice would have two effects. Then it is refused without a key.
    fn needs_key(&self) -> bool {
        false
    }

    /// Whatever it has written is undone if it returns a refusal.
    #[doc(hidden)]
    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Self::Reply>;

    #[doc(hidden)]
    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<Self::Reply>> {
        turn.engine.write(|commit| turn.apply(commit, self))
    }

    /// What an approver is shown and agrees to. If it has changed by then, the proposal is void.
    #[doc(hidden)]
    fn effect(_reply: &Self::Reply) -> Json {
        Json::Null
    }

    /// How many of its rows had come before.
    #[doc(hidden)]
    fn repeats(_reply: &Self::Reply) -> u64 {
        0
    }

    /// Removes what must never be stored.
    #[doc(hidden)]
    fn redact(_reply: &mut Json) {}
}

/// A request to read a book. Give it to `Book::query`.
pub trait Query {
    const NEEDS: Permission;
    type Reply: Serialize;

    #[doc(hidden)]
    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Self::Reply>;
}

/// How a command is to be run.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub actor: &'a Actor,
    /// A repeat under the same key gets the first outcome, and does nothing.
    pub key: Option<&'a str>,
    /// Give the outcome that it would have now, and keep nothing, not even the key.
    pub dry_run: bool,
}

impl<'a> Call<'a> {
    pub fn by(actor: &'a Actor) -> Self {
        Self { actor, key: None, dry_run: false }
    }

    pub fn key(self, key: &'a str) -> Self {
        Self { key: Some(key), ..self }
    }

    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Checks all that needs no turn at the book.
    pub(super) fn check<C: Command>(self, command: &C) -> Result<(), Refusal> {
        self.actor.require(C::NEEDS)?;
        match self.key {
            Some(key) => check_line("the key", key)?,
            None if command.needs_key() && !self.dry_run => {
                return Err(
                    Code::KeyMissing.because("this request needs a key that a retry would repeat")
                );
            }
            None => {}
        }
        command.check_form()
    }
}

/// One command on its way through the write path.
#[derive(Debug)]
pub struct Turn<'a> {
    engine: &'a Engine,
    pub(crate) call: Call<'a>,
    request: Json,
}

pub(crate) fn execute<C: Command>(
    engine: &Engine,
    call: Call<'_>,
    command: &C,
) -> Result<Answer<C::Reply>> {
    match call.check(command) {
        Ok(()) => command.carry_out(&Turn::new(engine, call, command)),
        Err(refusal) => Ok(Answer::fresh(Err(refusal))),
    }
}

impl<'a> Turn<'a> {
    pub(super) fn new(engine: &'a Engine, call: Call<'a>, command: &impl Command) -> Self {
        // Only a key remembers the request, and spelling it out may mean hashing a file.
        Self { engine, call, request: call.key.map_or(Json::Null, |_| json!(command)) }
    }

    pub(super) fn apply<C: Command + ?Sized>(
        &self,
        commit: &mut Commit<'_>,
        command: &C,
    ) -> Result<Answer<C::Reply>> {
        self.settle::<C>(commit, |commit| command.apply(commit, Authority::of(self.call.actor)))
    }

    /// For long work, which must not hold the lock. It is planned on a snapshot, and published
    /// only if `version` is still what it was then. Otherwise it is planned again.
    pub(crate) fn plan_and_publish<C: Command + ?Sized, V: PartialEq, P>(
        &self,
        version: impl Fn(&mut Transaction<'_>) -> Result<V>,
        plan: impl Fn(&mut Transaction<'_>) -> Result<P>,
        publish: impl Fn(&mut Commit<'_>, P) -> Result<C::Reply>,
    ) -> Result<Answer<C::Reply>> {
        const MAX_PLANS: usize = 100;
        for _ in 0..MAX_PLANS {
            // A refusal goes on to the commit, where a retry gets its first answer instead.
            let (planned_at, plan) =
                self.engine.read(|sql| Ok((version(sql)?, Error::split(plan(sql))?)))?;
            let answer = self.engine.write(|commit| {
                let is_current = version(&mut commit.sql)? == planned_at;
                is_current
                    .then(|| self.settle::<C>(commit, |commit| publish(commit, plan?)))
                    .transpose()
            })?;
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
        Err(Code::Busy
            .because(format!("others changed the same records {MAX_PLANS} times over; try again"))
            .into())
    }

    /// For work that writes before it is settled.
    pub(crate) fn has_used_key<C: Command>(&self) -> Result<bool> {
        let (Some(key), scope) = (self.call.key, Scope::of_caller(self.call.actor, C::OPERATION))
        else {
            return Ok(false);
        };
        self.engine.read(|sql| {
            let now = super::clock::now(sql)?;
            Ok(scope.answer_to(sql, key, now)?.is_some())
        })
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.engine
    }

    pub(crate) fn settle<C: Command + ?Sized>(
        &self,
        commit: &mut Commit<'_>,
        work: impl FnOnce(&mut Commit<'_>) -> Result<C::Reply>,
    ) -> Result<Answer<C::Reply>> {
        commit.check_token(self.call.actor)?;
        let settle = |commit: &mut Commit<'_>| match self.call.key {
            Some(key) => once::<C>(commit, self.call.actor, (key, &self.request), work),
            None => commit.attempt(work).map(Answer::fresh),
        };
        if !self.call.dry_run {
            let answer = settle(commit)?;
            let repeats =
                if answer.replayed { 1 } else { answer.result.as_ref().map_or(0, C::repeats) };
            return commit.count_repeats(repeats).map(|()| answer);
        }
        // A secret that was never stored must not pass for one that works.
        let mut answer = commit.rehearse(settle)?;
        if let Ok(reply) = &mut answer.result {
            let mut shown = json!(reply);
            C::redact(&mut shown);
            *reply = from_json(&shown.to_string())?;
        }
        Ok(answer)
    }
}

/// Runs a command inside another's commit, as if its actor had sent it under `key`.
pub(crate) fn apply_once<C: Command>(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    key: &str,
    command: &C,
) -> Result<C::Reply> {
    Ok(once::<C>(commit, by.actor, (key, &json!(command)), |commit| command.apply(commit, by))?
        .result?)
}

/// The key is stored in the commit of its effect.
fn once<C: Command + ?Sized>(
    commit: &mut Commit<'_>,
    actor: &Actor,
    (key, request): (&str, &Json),
    work: impl FnOnce(&mut Commit<'_>) -> Result<C::Reply>,
) -> Result<Answer<C::Reply>> {
    let scope = Scope::of_caller(actor, C::OPERATION);
    let fingerprint: Fingerprint = Spelling::new("command 1").json(request).finish_short();
    if let Some(first) = scope.answer_to(&mut commit.sql, key, commit.now)? {
        let Answer { result, replayed } = first.replay(actor, key, fingerprint, request)?;
        let result = match result {
            Ok(reply) => Ok(from_json(&reply.to_string())?),
            Err(refusal) => Err(refusal),
        };
        return Ok(Answer { result, replayed });
    }

    let began_at = commit.position();
    let result = commit.attempt(work)?;
    let mut outcome = result.as_ref().map(|reply| json!(reply)).map_err(Refusal::clone);
    outcome.iter_mut().for_each(C::redact);
    let (request, reach) = (to_json(request), actor.identity().accounts.clone());
    match outcome {
        Ok(reply) if commit.position() > began_at => {
            let (id, scope_id, reply) =
                (commit.next_id(&COMMAND)?, commit.scope_id(&scope)?, to_json(&reply));
            let reach = to_json(&reach);
            let row = values![
                id,
                commit.position(),
                scope_id,
                key,
                &fingerprint[..],
                request.as_str(),
                reply.as_str(),
                reach.as_str()
            ];
            commit.append(&Rows::one(&COMMAND, row))?;
        }
        Err(refusal) if !refusal.code.is_decision() => {}
        outcome => store_answers(
            commit,
            &[(&scope, key, &StoredAnswer { fingerprint, request, outcome, reach })],
        )?,
    }
    Ok(Answer::fresh(result))
}
