//! Runs the reconciliations that have a schedule: at their times, and when a source has changed.

use jiff::Timestamp;
use jiff::civil::DateTime;
use oncebook_core::reconciliation::Definition;
use oncebook_core::refusal::Code;
use oncebook_store::{Transaction, values};

use super::{Reconcile, SCHEDULE_KIND};
use crate::book::{Actor, Call, Engine, Settings, clock, execute};
use crate::breaks::{self, NewBreak, Raiser};
use crate::imports::version_of;
use crate::rules::Rules;
use crate::{Error, Result, datasets};

/// Returns how many it ran. Two processes may both run one, which has the effect of one run.
pub(crate) fn run_scheduled(engine: &Engine, actor: &Actor) -> Result<u64> {
    let (rules, due) = engine.read(|sql| {
        let (rules, now, mut due) =
            (Rules::read(sql, &engine.settings)?, clock::now(sql)?, Vec::new());
        for (name, definition) in rules
            .config
            .reconciliations
            .iter()
            .filter(|(_, definition)| !definition.schedule.is_empty())
        {
            let occasion = occasion(sql, &engine.settings, &rules, definition, now)?;
            let last = sql.one(
                "SELECT occasion FROM scheduled_run WHERE name = ?1",
                &values![name.as_str()],
                |row| Ok(row.text(0)?.to_owned()),
            )?;
            due.extend((last.as_ref() != Some(&occasion)).then(|| (name.clone(), occasion)));
        }
        Ok((rules, due))
    })?;
    for (name, occasion) in &due {
        let refusal = match execute(engine, Call::by(actor), &Reconcile::named(name))?.result {
            Err(refusal) if refusal.code == Code::Busy => return Err(Error::Refused(refusal)),
            outcome => outcome.err(),
        };
        engine.write(|commit| {
            let done = "INSERT INTO scheduled_run VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET occasion = excluded.occasion";
            commit.sql.execute(done, &values![name.as_str(), occasion.as_str()])?;
            let service = &rules.config.reconciliations[name].service;
            let raiser = Raiser { kind: SCHEDULE_KIND, origin: name, owner: service.engineering.as_deref(), service, calendar: &rules.config.bank_calendar() };
            let failure = refusal.iter().map(|refusal| NewBreak::without_money(&format!("{} in {}", refusal.code, commit.today.strftime("%Y-%m")), "run_failed", commit.today, &refusal.detail));
            let failure = failure.collect();
            breaks::keep_in_step(commit, actor, raiser, failure, "cause_gone")
        })?;
    }
    Ok(due.len() as u64)
}

/// Changes whenever a run is called for.
fn occasion(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    rules: &Rules,
    definition: &Definition,
    now: Timestamp,
) -> Result<String> {
    let sources = || definition.feeds().into_iter().filter_map(|feed| feed.source.as_deref());
    let expected = sources().filter_map(|source| rules.config.sources.get(source)?.expected_by);
    let now = settings.time_zone.to_datetime(now);
    let days = [now.date(), now.date().yesterday().unwrap_or(now.date())];
    let times = definition
        .schedule
        .iter()
        .copied()
        .chain(expected)
        .flat_map(|time| days.map(|day| day.to_datetime(time)));
    let last_time = times.filter(|time| *time <= now).max().unwrap_or(DateTime::MIN);
    let versions = sources()
        .map(|source| Ok(version_of(sql, source)?.unwrap_or(0).to_string()))
        .collect::<Result<Vec<_>>>()?;
    let datasets = definition.feeds().into_iter().filter_map(|feed| feed.dataset.as_deref());
    let datasets =
        datasets.map(|name| datasets::version_of(sql, name)).collect::<Result<Vec<_>>>()?;
    Ok(format!(
        "{last_time}, rules {}, imports {}, datasets {datasets:?}",
        rules.version,
        versions.join(" ")
    ))
}
