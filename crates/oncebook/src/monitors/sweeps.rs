//! The monitors that look for trouble in a book that is sound.

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp, ToSpan};
use oncebook_core::monitoring::Monitors;
use oncebook_core::payment::Id;
use oncebook_core::posting::AccountState;
use oncebook_core::rules::Config;
use oncebook_core::text::quoted;
use oncebook_store::Transaction;

use super::MonitorFinding;
use crate::Result;
use crate::book::pause::Pause;
use crate::book::{Settings, clock, known_position};
use crate::breaks::explained_in;
use crate::imports::claims_on;
use crate::ledger::{TwinSweep, all_accounts, is_reversed, left_from_before};
use crate::payments::{lines_of_bank, twin_payments};
use crate::reconcile::matched_lines;
use crate::rules::Rules;

pub(super) const BREAK_KIND: &str = "monitor";
pub(super) const DUPLICATES: &str = "duplicates";
pub(super) const INVARIANTS: &str = "invariants";
const RESTORE: &str = "restore";
pub(super) const SWEEPS: [&str; 5] = ["limits", "clearing", INVARIANTS, DUPLICATES, RESTORE];
/// One fault can show in every row. The rest of the standing ones follow as these are mended.
const MAX_FINDINGS: usize = 100;

/// Each a subject and a detail.
type Found = Vec<(String, String)>;

pub(super) fn sweep(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    twins: &mut TwinSweep,
) -> Result<Vec<MonitorFinding>> {
    let (config, now, accounts) =
        (Rules::read(sql, settings)?.config, clock::now(sql)?, all_accounts(sql)?);
    let (terms, today) = (config.monitors.clone().unwrap_or_default(), settings.date_at(now));
    let past_limits = accounts.iter().filter_map(|account| {
        Some((account.name.to_string(), account.check_within(account.limits).err()?.detail))
    });
    let broken = config.invariants.iter().flat_map(|(name, invariant)| {
        invariant.failures(&accounts).into_iter().map(move |(part, detail)| {
            (format!("{name} {part}"), format!("the invariant {name} fails: {detail}"))
        })
    });
    let found = [
        past_limits.collect(),
        uncleared(sql, &accounts, &terms, today)?,
        broken.collect(),
        duplicates(sql, settings, twins, &terms, now)?,
        forgotten_debits(sql, settings, &config)?,
    ];
    let mut findings = Vec::new();
    for (monitor, found) in SWEEPS.into_iter().zip(found) {
        findings.extend(unexplained(sql, monitor, found)?.into_iter().take(MAX_FINDINGS));
    }
    Ok(findings)
}

pub(super) fn unexplained(
    sql: &mut Transaction<'_>,
    monitor: &str,
    mut found: Found,
) -> Result<Vec<MonitorFinding>> {
    if !found.is_empty() {
        let explained = explained_in(sql, BREAK_KIND, monitor)?;
        found.retain(|(subject, _)| !explained.contains(subject.as_str()));
    }
    Ok(found
        .into_iter()
        .map(|(subject, detail)| MonitorFinding {
            monitor: monitor.into(),
            subject: subject.into(),
            detail,
        })
        .collect())
}

fn uncleared(
    sql: &mut Transaction<'_>,
    accounts: &[AccountState],
    terms: &Monitors,
    today: Date,
) -> Result<Found> {
    let in_use = accounts.iter().filter(|account| account.balance_minor != 0);
    let watched: Vec<_> = in_use
        .filter_map(|account| {
            Some((
                account,
                today.saturating_sub(i64::from(terms.days_to_clear(&account.name)?).days()),
            ))
        })
        .collect();
    let left = watched.iter().zip(left_from_before(sql, &watched)?).filter(|(_, left)| *left > 0);
    let finding = |((account, day), left): (&(&AccountState, Date), i128)| {
        let AccountState { name, currency, .. } = account;
        (
            name.to_string(),
            format!("{} {currency} has been in {name} since before {day}", currency.amount(left)),
        )
    };
    Ok(left.map(finding).collect())
}

fn duplicates(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    twins: &mut TwinSweep,
    terms: &Monitors,
    now: Timestamp,
) -> Result<Found> {
    let days = i64::from(terms.duplicate_days);
    let since =
        now.saturating_sub(SignedDuration::from_hours(24 * (days + 1))).unwrap_or(Timestamp::MIN);
    let payments =
        twin_payments(sql, twins.swept_to, (settings.date_at(since), days), MAX_FINDINGS as i64)?;
    let mut found: Found = (payments.into_iter())
        .map(|[later, first]| {
            (
                format!("payment {later}"),
                format!(
                    "the payment {} has the payee and the amount of {}",
                    quoted(&later),
                    quoted(&first)
                ),
            )
        })
        .collect();
    let after = known_position(sql, Some(since))?;
    for [later, first] in twins.sweep(sql, after, days)? {
        if found.len() < 2 * MAX_FINDINGS && !is_reversed(sql, later)? && !is_reversed(sql, first)?
        {
            let [later, first] = [later, first].map(|position| settings.id_of(position));
            found.push((
                format!("{later} {first}"),
                format!("the entry {later} has the reference and the postings of {first}"),
            ));
        }
    }
    Ok(found)
}

/// Whether a finding of two entries still stands.
pub(super) fn are_still_twins(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    subject: &str,
) -> Result<bool> {
    for id in subject.split(' ') {
        if is_reversed(sql, settings.position_of(id))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What has left a bank since the backup, and is in no entry.
fn forgotten_debits(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    config: &Config,
) -> Result<Found> {
    let Some(pause) = Pause::of(sql)? else { return Ok(Found::new()) };
    let mut found = Found::new();
    for (name, bank) in &config.banks {
        let mut debits = lines_of_bank(sql, name, bank, 0)?.0;
        debits.retain(|stored| {
            stored.line.amount_minor < 0
                && stored.line.booked_on >= settings.date_at(pause.backed_up_at)
        });
        let (claimed, matched) = (
            claims_on(sql, debits.iter().map(|stored| stored.id))?,
            matched_lines(sql, debits.iter())?,
        );
        for stored in debits.iter().filter(|stored| {
            !claimed.contains_key(&stored.id) && !matched.contains(&stored.content_id)
        }) {
            let (subject, line) = (format!("line-{}", stored.content_id), &stored.line);
            let is_ours = [&line.end_to_end_id, &line.reference]
                .iter()
                .any(|text| Id::all_in(text).next().is_some());
            let what = if is_ours {
                "a payment that the book has forgotten"
            } else {
                "a debit that the book does not have"
            };
            found.push((
                subject.clone(),
                format!("{subject} of {} at the bank {name} is {what}", line.booked_on),
            ));
        }
    }
    Ok(found)
}

pub(crate) fn undecided_debits(
    sql: &mut Transaction<'_>,
    settings: &Settings,
    config: &Config,
) -> Result<Vec<MonitorFinding>> {
    let found = forgotten_debits(sql, settings, config)?;
    unexplained(sql, RESTORE, found)
}

/// The banks whose statements end before a day.
pub(crate) fn missing_statements<'a>(
    sql: &mut Transaction<'_>,
    config: &'a Config,
    day: Date,
) -> Result<Vec<&'a str>> {
    let mut behind = Vec::new();
    for (name, bank) in config.banks.iter().filter(|(_, bank)| !bank.shadow) {
        behind.extend(
            (lines_of_bank(sql, name, bank, i64::MAX)?.1 < Some(day)).then_some(name.as_str()),
        );
    }
    Ok(behind)
}
