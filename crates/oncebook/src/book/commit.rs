//! One turn at the book's lock: what a capability writes through.

use std::any::{Any, TypeId};
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::event_types::all_types;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::spelling::Hash;
use oncebook_core::text::Text;
use oncebook_store::{Error as StoreError, Rows, Table, Transaction, Value, values};
use serde::Serialize;

use super::actor::login;
use super::chain::Link;
use super::keys::Scope;
use super::tables::TOKEN_END;
use super::{ACTOR, Actor, EVENT, Head, SCOPE, Schema, Settings, clock, to_json};
use crate::{Error, Result};

#[derive(Debug)]
pub struct Commit<'c> {
    /// For reading, and for working state. History goes through [`Commit::append`].
    pub(crate) sql: Transaction<'c>,
    pub(crate) settings: &'c Settings,
    /// The time of everything in this commit. It is later than that of every earlier one.
    pub(crate) now: Timestamp,
    pub(crate) today: Date,
    /// The database's clock, which differs from `now` in a sandbox.
    pub(crate) real_now: Timestamp,
    began_at: Head,
    position: i64,
    link: Link,
    events: Vec<Event>,
    memory: Memory,
}

#[derive(Debug)]
struct Event {
    position: i64,
    kind: Text,
    actor_id: i64,
    data: String,
}

/// What a writer knows without asking. It holds only while the head is where that writer left it.
#[derive(Debug, Default)]
pub(super) struct Memory {
    head: Hash,
    next_ids: HashMap<&'static str, i64>,
    actors: HashMap<(Text, bool), i64>,
    token_ends: HashMap<i64, Option<Timestamp>>,
    scopes: HashMap<Scope, i64>,
    caches: HashMap<TypeId, Box<dyn Any + Send>>,
}

impl<'c> Commit<'c> {
    pub(super) fn begin(
        mut sql: Transaction<'c>,
        settings: &'c Settings,
        schema: &Schema,
        memory: Memory,
    ) -> Result<Self> {
        let lock = "SELECT position, hash, recorded_at, format, clock_offset FROM head";
        let ((head, last_at, format, offset), real_now) = sql.lock_row(lock, |row| {
            Ok((
                Head { position: row.get(0)?, hash: row.get(1)? },
                row.get::<Timestamp>(2)?,
                row.get(3)?,
                row.get(4)?,
            ))
        })?;
        if format > schema.format() {
            return Err(StoreError::NewerBook { found: format, known: schema.format() }.into());
        }
        let now = clock::after(last_at, real_now, offset);
        Ok(Self {
            sql,
            settings,
            now,
            today: settings.date_at(now),
            real_now,
            began_at: head,
            position: head.position,
            link: Link::default(),
            events: Vec::new(),
            memory: if memory.head == head.hash { memory } else { Memory::default() },
        })
    }

    pub(super) fn finish(mut self) -> Result<Memory> {
        self.write_events()?;
        let mut hash = self.began_at.hash;
        if self.position > self.began_at.position {
            if self.settings.draft_rules.get().is_some() {
                return Err(Code::WrongState
                    .because("with draft rules, only dry runs are made; open the book again")
                    .into());
            }
            hash = self.link.seal(self.began_at, self.position, self.now);
            let head = values![self.position, self.now, &hash[..]];
            self.sql.execute("INSERT INTO chain VALUES (?1, ?2, ?3)", &head)?;
            self.sql
                .execute("UPDATE head SET position = ?1, recorded_at = ?2, hash = ?3", &head)?;
        } else {
            assert!(self.link.is_empty(), "history needs a place in the feed");
        }
        self.sql.commit()?;
        Ok(Memory { head: hash, ..self.memory })
    }

    /// Events wait to be written together. This makes them visible to this commit's own reads.
    pub(crate) fn write_events(&mut self) -> Result<()> {
        let events = std::mem::take(&mut self.events);
        let mut rows = Rows::with_capacity(&EVENT, events.len());
        for Event { position, kind, actor_id, data } in &events {
            rows.push(values![*position, kind.as_str(), *actor_id, self.now, data.as_str()]);
        }
        self.append(&rows)
    }

    /// Runs `work`, and undoes all of it if it is refused.
    pub(crate) fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Result<T, Refusal>> {
        Error::split(self.undo_if(work, |_| false))
    }

    /// Runs `work`, and undoes all of it.
    pub(crate) fn rehearse<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.undo_if(work, |_| true)
    }

    /// Runs `work`, and undoes all of it if it is refused or its result says so.
    pub(crate) fn undo_if<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
        must_undo: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        self.write_events()?;
        let (position, link) = (self.position, self.link.clone());
        self.sql.execute("SAVEPOINT attempt", &[])?;
        let result = Error::split(work(self))?;
        if result.as_ref().map_or(true, must_undo) {
            self.sql.execute("ROLLBACK TO SAVEPOINT attempt", &[])?;
            (self.position, self.link, self.events, self.memory) =
                (position, link, Vec::new(), Memory::default());
        }
        self.sql.execute("RELEASE SAVEPOINT attempt", &[])?;
        Ok(result?)
    }

    /// A server may remember a token. This makes its end take effect at once on every server.
    pub(crate) fn check_token(&mut self, actor: &Actor) -> Result<()> {
        let Some(token) = actor.identity().token else { return Ok(()) };
        let ends_at = match self.memory.token_ends.entry(token) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                let end = "SELECT min(ends_at) FROM token_end WHERE token = ?1";
                *unknown.insert(self.sql.one(end, &values![token], |row| row.get(0))?.flatten())
            }
        };
        match ends_at {
            Some(end) if end <= self.now => {
                Err(Code::Unauthorized.because("the token has ended; use its successor").into())
            }
            _ => Ok(()),
        }
    }

    /// Makes the token at the position `token` void from `ends_at`, by the latest event.
    pub(crate) fn end_token(&mut self, token: i64, ends_at: Timestamp) -> Result<()> {
        self.memory.token_ends.remove(&token);
        self.append(&Rows::one(&TOKEN_END, values![self.position, token, ends_at]))
    }

    /// The last position taken so far.
    pub(crate) fn position(&self) -> i64 {
        self.position
    }

    /// Takes the next position of the feed. The caller must append the row that stands there.
    pub(crate) fn take_position(&mut self) -> i64 {
        self.position += 1;
        self.position
    }

    /// Adds an event to the feed, and returns its position.
    pub(crate) fn record(
        &mut self,
        actor: &Actor,
        kind: &str,
        data: &impl Serialize,
    ) -> Result<i64> {
        debug_assert!(
            all_types().any(|known| known == kind),
            "{kind} is not among the types of event"
        );
        let position = self.take_position();
        let actor_id = self.actor_id(actor)?;
        self.events.push(Event { position, kind: kind.into(), actor_id, data: to_json(data) });
        Ok(position)
    }

    /// Writes history, and puts it under the chain. Rows come in the order of their keys.
    pub(crate) fn append(&mut self, rows: &Rows<'_>) -> Result<()> {
        let Some([Value::Int(last_id), ..]) = rows.iter().last() else { return Ok(()) };
        self.memory.next_ids.insert(rows.table.name, last_id + 1);
        self.link.add(rows.table, rows.iter());
        Ok(self.sql.insert(rows)?)
    }

    /// The id for the next row that is appended to `table`.
    pub(crate) fn next_id(&mut self, table: &'static Table) -> Result<i64> {
        if let Some(id) = self.memory.next_ids.get(table.name) {
            return Ok(*id);
        }
        let id =
            self.sql.number(&format!("SELECT max(id) FROM {}", table.name), &[])?.unwrap_or(0) + 1;
        self.memory.next_ids.insert(table.name, id);
        Ok(id)
    }

    /// Records the actor if it is new. A position must have been taken.
    pub(crate) fn actor_id(&mut self, actor: &Actor) -> Result<i64> {
        let claim = (actor.identity().name.clone(), actor.identity().is_authenticated);
        if let Some(id) = self.memory.actors.get(&claim) {
            return Ok(*id);
        }
        let [name, login, authenticated] = values![actor.name(), login(), claim.1];
        let find = "SELECT id FROM actor WHERE name = ?1 AND login = ?2 AND authenticated = ?3";
        let id = match self.sql.number(find, &[name, login, authenticated])? {
            Some(id) => id,
            None => {
                let id = self.next_id(&ACTOR)?;
                self.append(&Rows::one(
                    &ACTOR,
                    values![id, self.position, name, login, authenticated],
                ))?;
                id
            }
        };
        self.memory.actors.insert(claim, id);
        Ok(id)
    }

    /// `None` if no key of the scope has had an effect.
    pub(crate) fn find_scope(&mut self, scope: &Scope) -> Result<Option<i64>> {
        if let Some(id) = self.memory.scopes.get(scope) {
            return Ok(Some(*id));
        }
        let id = scope.find(&mut self.sql)?;
        self.memory.scopes.extend(id.map(|id| (scope.clone(), id)));
        Ok(id)
    }

    /// Records the scope if it is new. A position must have been taken.
    pub(crate) fn scope_id(&mut self, scope: &Scope) -> Result<i64> {
        if let Some(id) = self.find_scope(scope)? {
            return Ok(id);
        }
        let id = self.next_id(&SCOPE)?;
        self.append(&Rows::one(
            &SCOPE,
            values![id, self.position, scope.caller.as_str(), scope.operation.as_str()],
        ))?;
        Ok(id)
    }

    /// What `read` gives, read once until it is forgotten or another process has written.
    pub(crate) fn remembered<T: Any + Send + Clone>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if let Some(known) =
            self.memory.caches.get(&TypeId::of::<T>()).and_then(|known| known.downcast_ref::<T>())
        {
            return Ok(known.clone());
        }
        let value = read(self)?;
        self.memory.caches.insert(TypeId::of::<T>(), Box::new(value.clone()));
        Ok(value)
    }

    pub(crate) fn forget<T: Any>(&mut self) {
        self.memory.caches.remove(&TypeId::of::<T>());
    }

    /// Lends a capability its own part of the writer's memory, which starts empty whenever another
    /// process has written.
    pub(crate) fn with_cache<C: Any + Send + Default, T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut C) -> Result<T>,
    ) -> Result<T> {
        let kept =
            self.memory.caches.remove(&TypeId::of::<C>()).and_then(|cache| cache.downcast().ok());
        let mut cache: Box<C> = kept.unwrap_or_default();
        let result = work(self, &mut cache)?;
        self.memory.caches.insert(TypeId::of::<C>(), cache);
        Ok(result)
    }
}
