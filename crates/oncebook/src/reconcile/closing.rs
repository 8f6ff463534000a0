//! What must hold before a period closes, and the end of a reconciliation's life.

use jiff::civil::Date;
use oncebook_core::reconciliation::Compare;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::check_reason;
use oncebook_core::text::quoted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::changes::Changes;
use super::items::load_open;
use super::matches::histories;
use super::run::check_is_not_taken;
use super::sides::Reader;
use super::summary::ReconcileReport;
use super::terms::{Reconciliation, all_stored};
use super::{DELIVERY_KIND, SCHEDULE_KIND};
use crate::book::{Authority, Command, Commit, Permission, Role};
use crate::breaks;
use crate::rules::Rules;
use crate::{Error, Result};

pub(super) const RETIRED: &str = "retired";

/// Close a reconciliation's breaks, and let periods close without it. It needs a second person's
/// approval. Its matches stay, and a later run brings it back.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetireReconciliation {
    pub name: String,
    pub reason: String,
}

impl Command for RetireReconciliation {
    const OPERATION: &'static str = "reconciliation.retire";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = ReconcileReport;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<ReconcileReport> {
        by.check_approved(true, "retiring a reconciliation")?;
        let mut of = Reconciliation::named(&mut commit.sql, Some(&self.name))?;
        let is_scheduled = Rules::of(commit)?
            .config
            .reconciliations
            .get(&of.terms.name)
            .is_some_and(|rule| !rule.schedule.is_empty());
        if is_scheduled || of.terms.is_retired {
            return Err(Code::WrongState
                .because("it is retired already, or its rules still have a schedule")
                .into());
        }
        for (kind, origin) in [(DELIVERY_KIND, of.origin()), (SCHEDULE_KIND, &of.terms.name)] {
            let open = breaks::open_in(&mut commit.sql, kind, origin)?;
            breaks::close_all(commit, by.actor, open.values(), RETIRED)?;
        }
        of.terms.is_retired = true;
        let decision = Some(("reconciliation.retired", json!({"reason": self.reason})));
        Ok(Changes { decision, ..Changes::new(&mut commit.sql, of)? }.publish(commit, by)?.0)
    }

    fn effect(report: &ReconcileReport) -> Json {
        json!({"breaks": report.breaks, "in_breaks": report.currencies[0].in_breaks, "currency": report.currencies[0].currency})
    }
}

/// Only a run finds breaks, so a period cannot close over postings or lines that no run has seen.
pub(crate) fn check_all_is_seen(commit: &mut Commit<'_>, ends_on: Date) -> Result<()> {
    let (sql, settings) = (&mut commit.sql, commit.settings);
    for of in all_stored(sql)?
        .iter()
        .filter(|of| of.definition().compare == Compare::Items && !of.terms.is_retired)
    {
        // One that was tried by mistake can never run again.
        if Error::split(check_is_not_taken(sql, of))?.is_err() {
            continue;
        }
        let open = load_open(sql, of.id())?;
        for reader in Reader::both(sql, settings, of)? {
            let news = reader.news(sql, of.known_to(), &open)?;
            let in_period = (0..).zip(&news.pool.facts).filter(|(at, facts)| {
                news.pool.items.on(*at) <= ends_on && !open.contains_key(&facts.id)
            });
            let new: Vec<_> = in_period.map(|(_, facts)| facts.id).collect();
            let ended =
                reader.fetch(sql, &news.ended)?.into_iter().filter(|record| record.on <= ends_on);
            let standing: foldhash::HashSet<_> =
                news.pool.facts.iter().map(|facts| facts.id).collect();
            let ended: Vec<_> =
                ended.map(|record| record.facts.id).filter(|id| !standing.contains(id)).collect();
            let histories = histories(sql, of.id(), new.iter().chain(&ended).copied())?;
            let is_matched =
                |id| histories.get(id).is_some_and(|history| history.standing.is_some());
            if !new.iter().all(is_matched) || ended.iter().any(is_matched) {
                let detail = format!(
                    "{} has changed in the period since {} last ran; reconcile first, or retire it",
                    reader.title(),
                    quoted(&of.terms.name)
                );
                return Err(Code::PeriodNotClosable.because(detail).into());
            }
        }
    }
    Ok(())
}
