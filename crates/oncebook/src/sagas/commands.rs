//! Starting a saga, and what a person can do about one.

use std::collections::BTreeMap;

use oncebook_core::entry::MAX_METADATA_VALUE_BYTES;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::rules::Control;
use oncebook_core::saga::Kind;
use oncebook_core::text::{check_line, check_prose, check_reason, quoted};
use oncebook_store::{Rows, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::run::{Progress, Run};
use super::{SAGA, SAGA_LIFECYCLE, Saga, SagaState, ledger_steps};
use crate::Result;
use crate::book::keys::key_reused;
use crate::book::{
    Authority, Brief, Command, Commit, Identity, Permission, Role, not_found, to_json,
};
use crate::rules::Rules;

/// Start a saga, once for its reference. The steps before its first call are done at once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartSaga {
    /// The name of its definition in the book's rules.
    pub name: String,
    /// The business's own name for this case. A repeat gets the saga that has it.
    pub reference: String,
    #[serde(default)]
    pub input: BTreeMap<String, String>,
}

/// Undo a saga that has not come to its pivot.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelSaga {
    pub id: String,
    #[schemars(length(min = 1))]
    pub reason: String,
}

/// End a saga's wait, so that it tries or asks again now.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetrySaga {
    pub id: String,
}

/// Say what became of a step that a saga is stuck in. By default a person needs approval for this.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResolveSaga {
    pub id: String,
    /// It must be the step that the saga is at.
    pub step: String,
    pub outcome: StepOutcome,
    #[schemars(length(min = 1))]
    pub reason: String,
    /// The fields of the reply that later steps use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepOutcome {
    /// It has happened, or has been done by hand.
    Done,
    /// It has not happened, and never will.
    Failed,
}

impl Brief for StartSaga {}

impl Command for StartSaga {
    const OPERATION: &'static str = "saga.start";
    const NEEDS: Permission = Role::Poster.on_its_accounts();
    type Reply = Saga;

    fn check_form(&self) -> Result<(), Refusal> {
        check_line("the saga's name", &self.name)?;
        check_line("the reference", &self.reference).and_then(|()| check_texts(&self.input))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Saga> {
        let Self { name, reference, input } = self;
        let find = "SELECT position FROM saga WHERE name = ?1 AND reference = ?2";
        if let Some(position) =
            commit.sql.number(find, &values![name.as_str(), reference.as_str()])?
        {
            let first =
                Run::load(&mut commit.sql, position)?.filter(|run| run.is_visible_to(by.actor));
            let first = first.ok_or_else(|| {
                Code::Forbidden
                    .because("a token that reaches other accounts has used the reference")
            })?;
            if first.input != *input {
                return Err(key_reused(reference, &json!(first.input), &json!(input)).into());
            }
            return first.shown(&mut commit.sql, commit.settings);
        }
        let rules = Rules::of(commit)?;
        rules.check_person(by, Control::ManualEntries, "a person's start of a saga")?;
        let definition =
            rules.config.sagas.get(name).ok_or_else(|| not_found("definition of a saga", name))?;
        if input.len() != definition.inputs.len()
            || !definition.inputs.iter().all(|name| input.contains_key(name))
        {
            let wanted = definition.inputs.join(", ");
            return Err(Code::Invalid
                .because(format!("the inputs of {} are exactly these: {wanted}", quoted(name)))
                .into());
        }
        let mut run = Run {
            position: commit.position() + 1,
            name: name.into(),
            reference: reference.into(),
            definition: definition.clone(),
            input: input.clone(),
            starter: Identity { is_person: false, token: None, ..by.actor.identity().clone() }
                .into(),
            state: SagaState::Running,
            progress: Progress { since: commit.now, ..Progress::default() },
            due_at: None,
        };
        ledger_steps::rehearse(commit, &run)?;
        run.subject().begin(commit, by.actor, "started", &run.event(commit.settings, None))?;
        let [definition, input, starter] =
            [to_json(definition), to_json(input), to_json(run.starter.identity())];
        let row = values![
            run.position,
            name.as_str(),
            reference.as_str(),
            definition.as_str(),
            input.as_str(),
            starter.as_str()
        ];
        commit.append(&Rows::one(&SAGA, row))?;
        run.go_on(commit)?;
        finish(commit, run)
    }

    fn effect(saga: &Saga) -> Json {
        json!({"state": saga.state, "step": saga.step})
    }
}

impl Command for CancelSaga {
    const OPERATION: &'static str = "saga.cancel";
    const NEEDS: Permission = Role::Poster.on_its_accounts();
    type Reply = Saga;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Saga> {
        let mut run = Run::find(&mut commit.sql, commit.settings, by.actor, &self.id)?;
        if run.progress.reason.is_none() {
            let is_in_time =
                |kind| kind == Kind::Compensatable || kind == Kind::Pivot && !run.is_unknown();
            if !run.step().is_some_and(|step| is_in_time(step.kind)) {
                return Err(Code::WrongState
                    .because("the saga has come to its pivot, so it cannot be canceled")
                    .into());
            }
            run.progress.reason = Some(format!("canceled: {}", self.reason));
            if run.is_unknown() {
                run.advance(commit, by.actor, "cancel_asked", Some(&self.reason))?;
            } else {
                run.leave_step(commit, by.actor, "canceled", Some(&self.reason))?;
                run.go_on(commit)?;
            }
        }
        finish(commit, run)
    }
}

impl Command for RetrySaga {
    const OPERATION: &'static str = "saga.retry";
    const NEEDS: Permission = Role::Operator.on_its_accounts();
    type Reply = Saga;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Saga> {
        let mut run = find_waiting(commit, by, &self.id)?;
        commit.record(by.actor, "saga.retried", &run.event(commit.settings, None))?;
        run.go_on(commit)?;
        finish(commit, run)
    }
}

impl Command for ResolveSaga {
    const OPERATION: &'static str = "saga.resolve";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Saga;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason).and_then(|()| check_texts(&self.fields))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<Saga> {
        Rules::of(commit)?.check_person(by, Control::Reversals, "a person's word on a step")?;
        let mut run = find_waiting(commit, by, &self.id)?;
        let at = run.step().map_or("", |step| &step.name);
        if at != self.step || run.progress.problem.is_none() && !run.is_unknown() {
            return Err(Code::WrongState
                .because(format!("the saga is not stuck in the step {}", quoted(&self.step)))
                .into());
        }
        commit.audit(by, "saga.resolved", self)?;
        run.progress.turn += 1;
        let goes_on = match self.outcome {
            StepOutcome::Done => {
                let results =
                    (run.results_of(|field| self.fields.get(field).cloned())).map_err(|field| {
                        Code::Invalid
                            .because(format!("a later step uses the field {field}; give it"))
                    })?;
                run.succeed(commit, by.actor, results, Some(&self.reason)).map(|()| true)?
            }
            StepOutcome::Failed => run.fail(commit, by.actor, &self.reason)?,
        };
        if goes_on {
            run.go_on(commit)?;
        }
        finish(commit, run)
    }

    fn effect(saga: &Saga) -> Json {
        json!({"state": saga.state, "step": saga.step})
    }
}

fn find_waiting(commit: &mut Commit<'_>, by: Authority<'_>, id: &str) -> Result<Run> {
    let run = Run::find(&mut commit.sql, commit.settings, by.actor, id)?;
    if SAGA_LIFECYCLE.is_terminal(run.state) {
        return Err(Code::WrongState.because(format!("the saga is {}", run.state)).into());
    }
    if run.progress.in_flight_until.is_some_and(|end| end > commit.now) {
        return Err(Code::Busy
            .because("the saga's request is on its way; try again shortly")
            .into());
    }
    Ok(run)
}

fn finish(commit: &mut Commit<'_>, run: Run) -> Result<Saga> {
    run.save(commit)?;
    run.shown(&mut commit.sql, commit.settings)
}

fn check_texts(texts: &BTreeMap<String, String>) -> Result<(), Refusal> {
    texts.iter().try_for_each(|(name, text)| {
        check_line("a name", name).and_then(|()| check_prose(name, text, MAX_METADATA_VALUE_BYTES))
    })
}
