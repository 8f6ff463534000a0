//! Sagas: work that spans the ledger and other services, and ends either done or undone.

mod filling;
mod verdict;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use self::filling::Values;
pub use self::verdict::{Verdict, text_at};
use crate::refusal::{Code, Refusal};
use crate::text::{check_word, quoted};

const MAX_STEPS: usize = 32;
const MAX_TIMEOUT_SECONDS: u32 = 300;

/// Steps that can be undone, then one that decides, then those that are tried until they work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Definition")]
#[schemars(rename = "SagaDefinition")]
pub struct Definition {
    /// The names of the texts that each start must give.
    #[serde(default)]
    pub inputs: Vec<String>,
    pub steps: Vec<Step>,
    /// How long a step may take before a break is opened. By default 15 minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stuck_after_seconds: Option<u32>,
    /// Who gets that break.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

/// It has one of `post`, `hold`, `capture` and `call`. In their texts, `{name}` stands for an input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Step")]
#[schemars(rename = "SagaStep")]
pub struct Step {
    pub name: String,
    pub kind: Kind,
    /// An entry. It is undone by its reversal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub post: Option<Json>,
    /// An entry to reserve. It is undone by voiding the hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Json>,
    /// The name of the step whose hold it captures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capture: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Call>,
    /// What undoes a compensatable call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<Call>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "SagaStepKind")]
pub enum Kind {
    #[default]
    Compensatable,
    Pivot,
    Retriable,
}

/// A request to another service, and the way to ask what became of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Call")]
#[schemars(rename = "SagaCall")]
pub struct Call {
    /// `provider` stands for the address in `ONCEBOOK_HTTP_PROVIDER`.
    pub service: String,
    #[serde(default)]
    pub method: Method,
    pub path: String,
    /// Sent as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Json>,
    /// The path of the `GET` that tells what became of the request.
    pub status: String,
    /// The field of a reply that has the outcome, with dots for nesting. By default `status`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The values of that field which mean that it has happened.
    pub done: Vec<String>,
    /// Those which mean that it never will.
    pub failed: Vec<String>,
    /// The service acts once for each key, so a request that it says it does not know is sent again.
    #[serde(default)]
    pub checks_keys: bool,
    /// By default 15.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(rename = "SagaMethod")]
pub enum Method {
    #[default]
    Post,
    Put,
    Patch,
    Delete,
}

/// What a step does.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    Post(&'a Json),
    Hold(&'a Json),
    Capture(&'a str),
    Call(&'a Call),
}

crate::serde_as_object!(Definition, Step, Call);
crate::display_as_serialized!(Kind, Method);

fn invalid<T>(detail: impl Into<String>) -> Result<T, Refusal> {
    Err(Code::Invalid.because(detail))
}

impl Definition {
    pub fn check_form(&self) -> Result<(), Refusal> {
        let kinds = || self.steps.iter().map(|step| step.kind);
        if !kinds().is_sorted() || kinds().filter(|kind| *kind == Kind::Pivot).count() != 1 {
            return invalid("compensatable steps come first, then one pivot, then retriable steps");
        }
        if self.steps.len() > MAX_STEPS {
            return invalid(format!("a saga has at most {MAX_STEPS} steps"));
        }
        let mut names = Values::OWN.to_vec();
        for name in self.inputs.iter().chain(self.steps.iter().map(|step| &step.name)) {
            check_word("the name of an input or a step", name)?;
            if names.contains(&name.as_str()) {
                return invalid(format!("the name {name} is taken; choose another"));
            }
            names.push(name);
        }
        self.steps.iter().enumerate().try_for_each(|(at, step)| {
            self.check_step(at)
                .or_else(|refusal| invalid(format!("in the step {}: {refusal}", step.name)))
        })
    }

    pub fn stuck_after_seconds(&self) -> u32 {
        self.stuck_after_seconds.unwrap_or(900)
    }

    fn check_step(&self, at: usize) -> Result<(), Refusal> {
        let (step, earlier) = (&self.steps[at], &self.steps[..at]);
        let can_be_undone = step.kind == Kind::Compensatable;
        if step.undo.is_some() != (can_be_undone && step.call.is_some()) {
            return invalid("a compensatable call has an undo, and no other step has");
        }
        let is_known = |name: &str, done: &[Step]| match name.split_once('.') {
            Some((of, _)) => done.iter().any(|step| step.name == of),
            None => Values::OWN.contains(&name) || self.inputs.iter().any(|input| input == name),
        };
        let check_names = |json: &Json, done: &[Step]| {
            if !filling::is_exact(json) {
                return invalid(
                    "it has a null or a number with a fraction; leave out the one, and put the other in quotes",
                );
            }
            let mut unknown =
                filling::names_in(json).into_iter().filter(|name| !is_known(name, done));
            unknown.next().map_or(Ok(()), |name| {
                invalid(format!("{{{name}}} is no input, and no field of an earlier step"))
            })
        };
        let check_call = |call: &Call, done| {
            call.check_form()?;
            check_names(&serde_json::json!(call), done)
        };
        step.undo.iter().try_for_each(|undo| check_call(undo, &self.steps[..=at]))?;
        match step.action()? {
            Action::Post(entry) | Action::Hold(entry)
                if !entry.is_object() || entry.get("key").is_some() =>
            {
                invalid("its entry is a table with no key")
            }
            Action::Hold(entry)
                if ["expires_at", "expires_in_seconds"]
                    .iter()
                    .any(|end| entry.get(end).is_some()) =>
            {
                invalid("its hold cannot expire, or money could leave with nothing reserved")
            }
            Action::Post(entry) | Action::Hold(entry) => check_names(entry, earlier),
            Action::Capture(_) if can_be_undone => {
                invalid("a capture is the pivot, or comes after it")
            }
            Action::Capture(of)
                if earlier.iter().any(|step| step.name == of && step.hold.is_some()) =>
            {
                Ok(())
            }
            Action::Capture(of) => invalid(format!("no earlier step {} places a hold", quoted(of))),
            Action::Call(call) => check_call(call, earlier),
        }
    }
}

impl Step {
    pub fn action(&self) -> Result<Action<'_>, Refusal> {
        match (&self.post, &self.hold, &self.capture, &self.call) {
            (Some(entry), None, None, None) => Ok(Action::Post(entry)),
            (None, Some(entry), None, None) => Ok(Action::Hold(entry)),
            (None, None, Some(of), None) => Ok(Action::Capture(of)),
            (None, None, None, Some(call)) => Ok(Action::Call(call)),
            _ => invalid("give one of post, hold, capture and call"),
        }
    }
}

impl Call {
    pub fn timeout_seconds(&self) -> u32 {
        self.timeout_seconds.unwrap_or(15)
    }

    fn check_form(&self) -> Result<(), Refusal> {
        check_word("the service's name", &self.service)?;
        for path in [&self.path, &self.status] {
            if !path.starts_with('/')
                || !path.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\"<>`".contains(&byte))
            {
                return invalid(format!("{} is no path such as /payouts", quoted(path)));
            }
        }
        if !self.status.contains('{') {
            return invalid("its status path would be the same for every saga; put {key} in it");
        }
        if self.done.is_empty() || self.done.iter().any(|value| self.failed.contains(value)) {
            return invalid("done needs a value, and none that failed has too");
        }
        if !(1..=MAX_TIMEOUT_SECONDS).contains(&self.timeout_seconds()) {
            return invalid(format!("timeout_seconds is from 1 to {MAX_TIMEOUT_SECONDS}"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fault(steps: Json) -> String {
        let definition: Definition =
            serde_json::from_value(json!({"inputs": ["amount"], "steps": steps})).unwrap();
        definition.check_form().err().map(|refusal| refusal.detail).unwrap_or_default()
    }

    #[test]
    fn only_one_order_of_kinds_is_a_saga() {
        let kinds = ["compensatable", "pivot", "retriable"];
        for number in 0..27 {
            let order = [number / 9, number / 3 % 3, number % 3];
            let steps = (0..3)
                .map(|at| json!({"name": format!("s{at}"), "kind": kinds[order[at]], "post": {}}));
            let is_a_saga = [[0, 0, 1], [0, 1, 2], [1, 2, 2]].contains(&order);
            assert_eq!(fault(steps.collect()).is_empty(), is_a_saga, "{order:?}");
        }
    }

    #[test]
    fn a_step_that_could_not_be_run_or_undone_is_refused() {
        let call = json!({"service": "p", "path": "/x", "status": "/x/{key}", "done": ["ok"], "failed": []});
        let last = json!({"name": "last", "kind": "pivot", "post": {}});
        for (first, cause) in [
            (json!({"call": call}), "has an undo"),
            (json!({"post": {"reference": "{amuont}"}}), "{amuont} is no input"),
            (json!({"post": {"reference": "{last.id}"}}), "{last.id} is no input"),
            (json!({"post": {}, "hold": {}}), "give one of"),
            (json!({"hold": {"expires_in_seconds": 5}}), "cannot expire"),
            (json!({"capture": "last"}), "a capture is the pivot"),
        ] {
            let mut first = first;
            (first["name"], first["kind"]) = ("first".into(), "compensatable".into());
            assert!(fault(json!([first, last])).contains(cause), "{cause}");
        }
    }
}
