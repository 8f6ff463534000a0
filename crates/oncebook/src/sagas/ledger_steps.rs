//! The steps of a saga that the ledger carries out, each in the commit that records it.

use oncebook_core::entry::NewEntry;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::saga::{Action, Step};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::run::Run;
use crate::Result;
use crate::book::keys::Scope;
use crate::book::{Actor, Authority, Command, Commit, not_found};
use crate::ledger::{
    CaptureHold, PlaceHold, ReverseEntry, VoidHold, find_account, pledge, post_each,
};

type Results = Option<(String, String)>;

pub(super) fn carry_out(commit: &mut Commit<'_>, run: &Run, step: &Step) -> Result<Results> {
    let (by, values) = (Authority::of(&run.starter), run.values(commit.settings, step));
    let id = match step.action()? {
        Action::Post(entry) => {
            let entry = NewEntry {
                key: run.key(commit.settings, step).into(),
                ..read(values.fill_json(entry)?)?
            };
            entry.check_form()?;
            post_each(commit, vec![(by.actor, Scope::of_source("", "saga"), entry)])?.remove(0)?.id
        }
        Action::Hold(entry) => {
            let hold: PlaceHold = read(values.fill_json(entry)?)?;
            hold.check_form()?;
            hold.apply(commit, by)?.id
        }
        Action::Capture(of) => {
            let capture = CaptureHold { id: id_from(run, of)?, ..CaptureHold::default() };
            pledge(commit, &capture.id, None)?;
            capture.apply(commit, by)?.entries.pop().unwrap_or_default()
        }
        Action::Call(call) => {
            let mut paths =
                [call].into_iter().chain(&step.undo).flat_map(|call| [&call.path, &call.status]);
            return Ok(paths
                .try_for_each(|path| values.fill_path(path).map(drop))
                .map(|()| None)?);
        }
    };
    pledge(commit, &id, Some(&format!("the saga {}", commit.settings.id_of(run.position))))?;
    Ok(Some((format!("{}.id", step.name), id)))
}

/// Frees what a saga that has ended relied on.
pub(super) fn let_go(commit: &mut Commit<'_>, run: &Run) -> Result<()> {
    let own = run.definition.steps.iter().filter(|step| step.call.is_none());
    own.filter_map(|step| id_from(run, &step.name).ok())
        .try_for_each(|id| pledge(commit, &id, None))
}

pub(super) fn undo(commit: &mut Commit<'_>, run: &Run, step: &Step) -> Result<Results> {
    let (book, id) = (&Actor::oncebook(), id_from(run, &step.name)?);
    pledge(commit, &id, None)?;
    if step.hold.is_some() {
        return VoidHold { id }.apply(commit, Authority::of(book)).map(|_| None);
    }
    let reason = format!(
        "{} {}: {}",
        run.name,
        run.reference,
        run.progress.reason.as_deref().unwrap_or_default()
    );
    let reversal =
        ReverseEntry { id, reason, effective_on: None }.apply(commit, Authority::of(book))?;
    Ok(Some((format!("{}.reversal", step.name), reversal.id)))
}

/// Tries the steps and keeps nothing, so that one which could never work is not found only after
/// the pivot. What a balance or a reply has yet to decide is let through.
pub(super) fn rehearse(commit: &mut Commit<'_>, run: &Run) -> Result<()> {
    let mut run = run.clone();
    commit.rehearse(|commit| {
        for (at, mut step) in run.definition.steps.clone().into_iter().enumerate() {
            let values = run.values(commit.settings, &step);
            for entry in step.post.iter_mut().chain(&mut step.hold).filter_map(Json::as_object_mut)
            {
                let is_prose =
                    |name: &str| ["reference", "description", "metadata"].contains(&name);
                entry.retain(|name, value| !is_prose(name) || values.fill_json(value).is_ok());
            }
            let trial = |commit: &mut Commit<'_>| {
                let postings = step
                    .post
                    .iter()
                    .chain(&step.hold)
                    .filter_map(|entry| entry["postings"].as_array())
                    .flatten();
                for account in
                    postings.filter_map(|posting| values.fill_json(&posting["account"]).ok())
                {
                    find_account(&mut commit.sql, &run.starter, &read(account)?)?;
                }
                carry_out(commit, &run, &step)
            };
            match commit.attempt(trial)? {
                Ok(results) => run.progress.results.extend(results),
                Err(Refusal { code: Code::NotFound, .. }) => {}
                Err(Refusal {
                    code: Code::InsufficientFunds | Code::CeilingExceeded | Code::AccountFrozen,
                    ..
                }) if at > 0 => {}
                Err(Refusal { code, detail }) => {
                    return Err(code
                        .because(format!("in the step {}: {detail}", step.name))
                        .into());
                }
            }
        }
        Ok(())
    })
}

fn id_from(run: &Run, step: &str) -> Result<String, Refusal> {
    let id = run.progress.results.get(&format!("{step}.id"));
    id.cloned().ok_or_else(|| not_found("result of the step", step))
}

fn read<T: DeserializeOwned>(json: Json) -> Result<T, Refusal> {
    serde_json::from_value(json).map_err(|error| Code::Invalid.because(error.to_string()))
}
