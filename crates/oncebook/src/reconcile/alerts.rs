//! What keeps a reconciliation from being all clear although no item shows it.

use jiff::Timestamp;
use oncebook_core::text::quoted;
use oncebook_store::Transaction;

use super::sides::Reader;
use crate::Result;
use crate::book::Settings;
use crate::breaks::NewBreak;
use crate::imports::{ImportState, received_by};
use crate::rules::Rules;

/// Adds to `alerts`, and returns a break for a source that is late.
pub(super) fn check_side(
    sql: &mut Transaction<'_>,
    (settings, rules): (&Settings, &Rules),
    reader: &Reader<'_>,
    now: Timestamp,
    alerts: &mut Vec<String>,
) -> Result<Option<NewBreak>> {
    let (of, title) = (reader.of, reader.title());
    if let Some(start) = &of.definition().start {
        let stated = [start.left_balance, start.right_balance][reader.side as usize];
        // A bank's balance is known only from the day on which its statements begin.
        let is_known = reader.bank().is_none_or(|bank| {
            bank.first_on().is_some_and(|first| first <= of.calendar().add(start.on, 1))
        });
        let actual = reader
            .stated_balance(sql, start.on)?
            .filter(|actual| is_known && stated.at_scale(of.currency.decimals()) != Some(*actual));
        alerts.extend(actual.map(|actual| {
            format!(
                "{title} stood at {} on {}, and the start says {stated}",
                of.currency.amount(actual),
                start.on
            )
        }));
    }
    let Some(bank) = reader.bank() else { return Ok(None) };
    let (source, received) = (quoted(bank.source), received_by(sql, bank.source)?);
    let quarantined =
        received.iter().filter(|file| file.state == ImportState::Quarantined.to_string());
    alerts.extend(quarantined.map(|file| {
        format!(
            "{} of the source {source} is in quarantine as {}",
            quoted(&file.name),
            settings.id_of(file.position)
        )
    }));
    alerts
        .extend(bank.last_on().is_none().then(|| format!("the source {source} has no statement")));

    let Some(expected_by) =
        rules.config.sources.get(bank.source).and_then(|source| source.expected_by)
    else {
        return Ok(None);
    };
    let (local, calendar) = (settings.time_zone.to_datetime(now), of.calendar());
    let due_on = if calendar.is_business_day(local.date()) && local.time() >= expected_by {
        local.date()
    } else {
        calendar.add(local.date(), -1)
    };
    let reaches_its_eve = bank.last_on().is_some_and(|last| last >= calendar.add(due_on, -1));
    // A table of a day without movements says nothing of the days that it covers.
    let has_sent_a_table = || {
        received
            .iter()
            .any(|file| settings.date_at(file.at) >= due_on && bank.is_without_balances(file))
    };
    if reaches_its_eve || has_sent_a_table() {
        return Ok(None);
    }
    let last_on = bank.last_on().map_or("no day".into(), |last| last.to_string());
    let alert = format!(
        "the source {source} was due by {} on {due_on}, and its statements end on {last_on}",
        expected_by.strftime("%H:%M")
    );
    let late =
        NewBreak::without_money(&format!("{title} after {last_on}"), "late_source", due_on, &alert);
    alerts.push(alert);
    Ok(Some(late))
}
