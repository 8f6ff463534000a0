//! One saga on its way: what comes next, and what each outcome leads to.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use oncebook_core::backoff::backoff;
use oncebook_core::saga::{Call, Definition, Kind, Step, Values};
use oncebook_core::spelling::{Spelling, hex};
use oncebook_core::text::Text;
use oncebook_store::{Transaction, values};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::SagaState::{self, Compensating, Running, UndoUnknown, Unknown};
use super::{SAGA_LIFECYCLE, ledger_steps};
use crate::Result;
use crate::book::lifecycle::Subject;
use crate::book::{
    Actor, Commit, Identity, Settings, crash_point, from_json, not_found, random, to_json,
};
use crate::breaks::Alarm;

const FIRST_WAIT: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Run {
    pub position: i64,
    pub name: Text,
    pub reference: Text,
    pub definition: Definition,
    pub input: BTreeMap<String, String>,
    /// Its steps reach the accounts that this caller does.
    pub starter: Actor,
    pub state: SagaState,
    pub progress: Progress,
    pub due_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// How many steps are done and not undone.
    pub done: usize,
    pub results: BTreeMap<String, String>,
    pub problem: Option<String>,
    /// With one, the saga is undone as soon as no outcome is unknown.
    pub reason: Option<String>,
    /// Counts the requests, so that the answer to an overtaken one is not believed.
    pub turn: u64,
    pub in_flight_until: Option<Timestamp>,
    /// The service does not know the request, and checks keys.
    pub sends_again: bool,
    /// When the present step was reached.
    pub since: Timestamp,
    pub setbacks: u32,
}

impl Run {
    pub fn load(sql: &mut Transaction<'_>, position: i64) -> Result<Option<Self>> {
        let state = Subject(&SAGA_LIFECYCLE, position).state(sql)?;
        let find = "SELECT name, reference, definition, input, starter, progress, due_at
            FROM saga JOIN saga_progress ON saga = position WHERE position = ?1";
        Ok(sql.one(find, &values![position], |row| {
            Ok(Self {
                position,
                name: row.text(0)?.into(),
                reference: row.text(1)?.into(),
                definition: from_json(row.text(2)?)?,
                input: from_json(row.text(3)?)?,
                starter: from_json::<Identity>(row.text(4)?)?.into(),
                state,
                progress: from_json(row.text(5)?)?,
                due_at: row.get(6)?,
            })
        })?)
    }

    pub fn find(
        sql: &mut Transaction<'_>,
        settings: &Settings,
        actor: &Actor,
        id: &str,
    ) -> Result<Self> {
        let run = Self::load(sql, settings.position_of(id))?.filter(|run| run.is_visible_to(actor));
        Ok(run.ok_or_else(|| not_found("saga", id))?)
    }

    pub fn save(&self, commit: &mut Commit<'_>) -> Result<()> {
        let save = "INSERT INTO saga_progress VALUES (?1, ?2, ?3, ?4) ON CONFLICT (saga)
            DO UPDATE SET progress = excluded.progress, due_at = excluded.due_at, service = excluded.service";
        let progress = to_json(&self.progress);
        Ok(commit
            .sql
            .execute(
                save,
                &values![
                    self.position,
                    progress.as_str(),
                    self.due_at,
                    self.call().map_or("", |call| &call.service)
                ],
            )
            .map(drop)?)
    }

    pub fn is_visible_to(&self, actor: &Actor) -> bool {
        actor.reaches_all_of(&self.starter.identity().accounts)
    }

    pub fn subject(&self) -> Subject<SagaState> {
        Subject(&SAGA_LIFECYCLE, self.position)
    }

    pub fn is_undoing(&self) -> bool {
        matches!(self.state, Compensating | UndoUnknown)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.state, Unknown | UndoUnknown)
    }

    /// The one to do or to undo next.
    pub fn step(&self) -> Option<&Step> {
        self.definition.steps.get(self.progress.done.checked_sub(self.is_undoing().into())?)
    }

    pub fn call(&self) -> Option<&Call> {
        self.step()
            .and_then(|step| if self.is_undoing() { &step.undo } else { &step.call }.as_ref())
    }

    /// It depends on no position, so a saga that is started again in a restored book has the same.
    pub fn key(&self, settings: &Settings, step: &Step) -> String {
        let mut key = Spelling::new("saga step 1");
        key.text(&settings.name).text(&self.name).text(&self.reference).text(&step.name);
        hex(&key.number(self.is_undoing().into()).finish_short())
    }

    pub fn values(&self, settings: &Settings, step: &Step) -> Values {
        let own = Values::OWN
            .map(String::from)
            .into_iter()
            .zip([self.key(settings, step), self.reference.to_string()]);
        Values(own.chain(self.input.clone()).chain(self.progress.results.clone()).collect())
    }

    /// Does the ledger's steps, up to a call, a setback or the end.
    pub fn go_on(&mut self, commit: &mut Commit<'_>) -> Result<()> {
        let book = &Actor::oncebook();
        self.due_at = Some(commit.now);
        while matches!(self.state, Running | Compensating) {
            if let (Running, Some(reason)) = (self.state, self.progress.reason.clone()) {
                self.leave_step(commit, book, "canceled", Some(&reason))?;
            }
            let Some(step) = self.step().cloned() else {
                self.due_at = None;
                ledger_steps::let_go(commit, self)?;
                return self.advance(
                    commit,
                    book,
                    if self.is_undoing() { "compensated" } else { "completed" },
                    None,
                );
            };
            if self.call().is_some() {
                break;
            }
            let outcome = commit.attempt(|commit| match self.is_undoing() {
                true => ledger_steps::undo(commit, self, &step),
                false => ledger_steps::carry_out(commit, self, &step),
            })?;
            self.crash_point("uncommitted");
            match outcome {
                Ok(results) => self.succeed(commit, book, results, None)?,
                Err(refusal) if self.fail(commit, book, &refusal.detail)? => {}
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// What later steps need of the present call's reply, or a field that it lacks.
    pub fn results_of(
        &self,
        find: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<(String, String)>, String> {
        let step = self.step().filter(|step| step.call.is_some() && !self.is_undoing());
        step.map_or(Ok(Vec::new()), |step| self.definition.used_of(&step.name, find))
    }

    pub fn succeed(
        &mut self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        results: impl IntoIterator<Item = (String, String)>,
        note: Option<&str>,
    ) -> Result<()> {
        self.progress.results.extend(results);
        let is_undoing = self.is_undoing();
        self.leave_step(commit, actor, if is_undoing { "step_undone" } else { "step_done" }, note)?;
        self.progress.done =
            if is_undoing { self.progress.done - 1 } else { self.progress.done + 1 };
        Ok(())
    }

    /// The step has surely not happened. False if it must all the same, and so is tried again.
    pub fn fail(&mut self, commit: &mut Commit<'_>, actor: &Actor, cause: &str) -> Result<bool> {
        match self.step().filter(|step| step.kind != Kind::Retriable && !self.is_undoing()) {
            Some(step) => {
                let reason = format!("the step {} failed: {cause}", step.name);
                self.progress.reason.get_or_insert(reason);
                self.leave_step(commit, actor, "step_failed", Some(cause)).map(|()| true)
            }
            None => {
                self.take_back(commit, actor, cause)?;
                self.raise_alarm(commit, cause).map(|()| false)
            }
        }
    }

    /// The step has not happened, and is tried again later.
    pub fn take_back(&mut self, commit: &mut Commit<'_>, actor: &Actor, cause: &str) -> Result<()> {
        if self.is_unknown() {
            let transition = if self.is_undoing() { "undo_not_taken" } else { "step_not_taken" };
            self.advance(commit, actor, transition, Some(cause))?;
        }
        self.wait(commit, cause)
    }

    pub fn wait(&mut self, commit: &mut Commit<'_>, cause: &str) -> Result<()> {
        self.progress.setbacks += 1;
        self.progress.problem = Some(cause.into());
        let due_at = commit.now + backoff(FIRST_WAIT, self.progress.setbacks, random::<1>()[0]);
        let stuck_at = self.progress.since
            + SignedDuration::from_secs(self.definition.stuck_after_seconds().into());
        if commit.now < stuck_at {
            self.due_at = Some(due_at.min(stuck_at));
            return Ok(());
        }
        self.due_at = Some(due_at);
        self.raise_alarm(commit, cause)
    }

    pub fn advance(
        &mut self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        transition: &str,
        note: Option<&str>,
    ) -> Result<()> {
        let next = SAGA_LIFECYCLE.next(self.state, transition)?;
        self.subject().advance(commit, actor, transition, &self.event(commit.settings, note))?;
        self.state = next;
        Ok(())
    }

    pub fn event(&self, settings: &Settings, note: Option<&str>) -> serde_json::Value {
        let (id, step) = (settings.id_of(self.position), self.step().map(|step| &step.name));
        json!({"id": id, "name": self.name, "reference": self.reference, "step": step, "note": note})
    }

    pub fn crash_point(&self, moment: &str) {
        let (undo, step) = (if self.is_undoing() { "undo." } else { "" }, self.step());
        crash_point(format_args!("saga.{undo}{}.{moment}", step.map_or("", |step| &step.name)));
    }

    pub fn leave_step(
        &mut self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        transition: &str,
        note: Option<&str>,
    ) -> Result<()> {
        if self.progress.setbacks > 0 {
            self.with_alarm(commit, |alarm, commit| {
                alarm.clear(commit, actor, "the saga went on")
            })?;
        }
        let Progress { done, results, reason, turn, .. } = std::mem::take(&mut self.progress);
        self.progress = Progress {
            done,
            results,
            reason,
            turn: turn + 1,
            since: commit.now,
            ..Progress::default()
        };
        self.advance(commit, actor, transition, note)
    }

    fn raise_alarm(&self, commit: &mut Commit<'_>, cause: &str) -> Result<()> {
        let (doing, step) = (
            if self.is_undoing() { "undoing" } else { "in" },
            self.step().map_or("", |step| &step.name),
        );
        let description = format!(
            "the {} {} is stuck {doing} its step {step}: {cause}",
            self.name, self.reference
        );
        self.with_alarm(commit, |alarm, commit| {
            alarm.raise(commit, "stuck_saga", &description, self.definition.owner.as_deref())
        })
    }

    fn with_alarm(
        &self,
        commit: &mut Commit<'_>,
        work: impl FnOnce(Alarm<'_>, &mut Commit<'_>) -> Result<()>,
    ) -> Result<()> {
        let (undo, step) = (
            if self.is_undoing() { " undo" } else { "" },
            self.step().map_or("", |step| &step.name),
        );
        let subject = format!("{} {step}{undo}", commit.settings.id_of(self.position));
        work(Alarm { kind: "saga", origin: &self.name, subject: &subject }, commit)
    }
}
