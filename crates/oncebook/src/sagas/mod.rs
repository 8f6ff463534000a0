//! Sagas that survive any crash.
//!
//! A call is recorded as unknown before it is sent, and only an answer ends that. While an outcome
//! is unknown, nothing is undone.

mod calls;
mod commands;
mod ledger_steps;
mod run;

use std::collections::BTreeMap;

use jiff::Timestamp;
use oncebook_core::lifecycle::Lifecycle;
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::Type::{Int, Text as TextType};
use oncebook_store::{Table, Transaction};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::SagaState::{Compensated, Compensating, Completed, Running, UndoUnknown, Unknown};
pub(crate) use self::calls::run_sagas;
pub use self::commands::{CancelSaga, ResolveSaga, RetrySaga, StartSaga, StepOutcome};
use self::run::Run;
use crate::Result;
use crate::book::lifecycle::{Step, subjects};
use crate::book::{Actor, Engine, Page, Permission, Query, Role, Settings};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static SAGA: Table = Table {
    name: "saga",
    columns: &[
        ("position", Int),
        ("name", TextType),
        ("reference", TextType),
        ("definition", TextType),
        ("input", TextType),
        ("starter", TextType),
    ],
};

pub static SAGA_LIFECYCLE: Lifecycle<SagaState> = Lifecycle {
    name: "saga",
    initial: Running,
    moves: &[
        (Running, "step_done", Running),
        // Committed before the request leaves.
        (Running, "step_sent", Unknown),
        (Running, "step_failed", Compensating),
        (Running, "canceled", Compensating),
        (Running, "completed", Completed),
        (Unknown, "step_sent", Unknown),
        (Unknown, "cancel_asked", Unknown),
        (Unknown, "step_done", Running),
        (Unknown, "step_not_taken", Running),
        // Only the service's word leads here, or a person's; never a timeout.
        (Unknown, "step_failed", Compensating),
        (Compensating, "step_undone", Compensating),
        (Compensating, "undo_sent", UndoUnknown),
        (Compensating, "compensated", Compensated),
        (UndoUnknown, "undo_sent", UndoUnknown),
        (UndoUnknown, "step_undone", Compensating),
        (UndoUnknown, "undo_not_taken", Compensating),
    ],
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SagaState {
    Running,
    Unknown,
    Compensating,
    UndoUnknown,
    Completed,
    Compensated,
}

oncebook_core::display_as_serialized!(SagaState);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Saga {
    pub id: String,
    pub name: Text,
    pub reference: Text,
    pub state: SagaState,
    /// The step that is being done or undone.
    pub step: Option<String>,
    /// The key that every attempt at it carries.
    pub key: Option<String>,
    /// What keeps it from going on.
    pub problem: Option<String>,
    /// Why it is undone.
    pub reason: Option<String>,
    #[serde(with = "Strict::<Option<Timestamp>>")]
    pub due_at: Option<Timestamp>,
    pub input: BTreeMap<String, String>,
    /// The id of each entry and hold, and the fields of replies that later steps use.
    pub results: BTreeMap<String, String>,
    pub history: Vec<Step>,
}

/// Read a saga with its history.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSaga {
    pub id: String,
}

/// List sagas, oldest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListSagas {
    pub state: Option<SagaState>,
    pub after: Option<String>,
    pub limit: Option<u32>,
}

impl Query for GetSaga {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Saga;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Saga> {
        engine.read(|sql| {
            Run::find(sql, &engine.settings, actor, &self.id)?.shown(sql, &engine.settings)
        })
    }
}

impl Query for ListSagas {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = Page<Saga>;

    fn answer(&self, engine: &Engine, actor: &Actor) -> Result<Page<Saga>> {
        engine.read_page(
            (self.after.as_deref(), self.limit),
            |sql, after, limit| subjects(sql, &SAGA_LIFECYCLE, self.state, after, limit),
            |sql, position| {
                let run = Run::load(sql, position)?.filter(|run| run.is_visible_to(actor));
                run.map(|run| run.shown(sql, &engine.settings)).transpose()
            },
        )
    }
}

impl Run {
    fn shown(self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<Saga> {
        let step = self.step().filter(|_| !SAGA_LIFECYCLE.is_terminal(self.state));
        Ok(Saga {
            id: settings.id_of(self.position),
            key: step.map(|step| self.key(settings, step)),
            step: step.map(|step| step.name.clone()),
            history: self.subject().history(sql)?,
            name: self.name,
            reference: self.reference,
            state: self.state,
            problem: self.progress.problem,
            reason: self.progress.reason,
            due_at: self.due_at,
            input: self.input,
            results: self.progress.results,
        })
    }
}
