//! What the monitors look for in a ledger that is sound.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use jiff::civil::Date;
use oncebook_core::calendar::days_between;
use oncebook_core::posting::AccountState;
use oncebook_core::reference::identifies;
use oncebook_store::{Transaction, values};

use super::entries::POSTINGS_OF_ENTRIES;
use super::index::{Key, Reader, Term};
use super::states::{SELECT_STATE, read_state};
use crate::Result;
use crate::book::head_position;

const MAX_REMEMBERED: i64 = 1_000_000;

pub(crate) fn all_accounts(sql: &mut Transaction<'_>) -> Result<Vec<AccountState>> {
    Ok(sql.all(&format!("{SELECT_STATE} ORDER BY a.id"), &[], read_state)?)
}

/// For each account, how much of its balance is from before its day, if what came first goes first.
pub(crate) fn left_from_before(
    sql: &mut Transaction<'_>,
    accounts: &[(&AccountState, Date)],
) -> Result<Vec<i128>> {
    let reader = Reader::new(sql, i64::MAX)?;
    let left = |(account, day): &(&AccountState, Date)| {
        let (term, sign) = (Term::account(account.id), i128::from(account.balance_minor.signum()));
        let since =
            reader.scan(sql, Key::start_of_day(term, *day)..=Key::last_of(term), usize::MAX)?;
        let come_since: i128 =
            since.iter().map(|record| (i128::from(record.amount_minor) * sign).max(0)).sum();
        Ok((i128::from(account.balance_minor) * sign - come_since).max(0))
    };
    accounts.iter().map(left).collect()
}

/// Remembers recent entries by their reference and their postings.
#[derive(Debug, Default)]
pub(crate) struct TwinSweep {
    hasher: RandomState,
    recent: HashMap<u64, (i64, Date)>,
    pub swept_to: i64,
}

impl TwinSweep {
    /// The positions of each new entry that repeats another, and of the latest such.
    pub fn sweep(&mut self, sql: &mut Transaction<'_>, within_days: i64) -> Result<Vec<[i64; 2]>> {
        let head = head_position(sql)?;
        let after = head - MAX_REMEMBERED;
        self.recent.retain(|_, (position, _)| *position > after);
        // What the book made from something else is guarded by that.
        let postings = format!(
            "SELECT e.position, e.effective_on, e.reference, p.account_id, p.amount {POSTINGS_OF_ENTRIES}
            WHERE e.position > ?1 AND e.reference IS NOT NULL
            AND (e.details IS NULL OR e.details NOT LIKE '%\"bound_to\":%' AND e.details NOT LIKE '%\"reverses\":%' AND e.details NOT LIKE '%\"hold\":%')
            ORDER BY e.position"
        );
        let (mut twins, mut open) = (Vec::new(), None::<(i64, Date, u64)>);
        let mut close = |entry: Option<(i64, Date, u64)>| {
            let Some((position, day, print)) = entry else { return };
            let earlier = self.recent.insert(print, (position, day));
            twins.extend(
                earlier
                    .filter(|(_, first_day)| days_between(*first_day, day).abs() <= within_days)
                    .map(|(first, _)| [position, first]),
            );
        };
        sql.for_each(&postings, &values![after.max(self.swept_to)], |row| {
            let (position, reference) = (row.get(0)?, row.text(2)?);
            if open.is_none_or(|(current, ..)| current != position) {
                close(open.take());
                open = identifies(reference).then_some((
                    position,
                    row.get(1)?,
                    self.hasher.hash_one(reference),
                ));
            }
            if let Some((.., print)) = &mut open {
                *print =
                    print.wrapping_add(self.hasher.hash_one([row.get::<i64>(3)?, row.get(4)?]));
            }
            Ok(())
        })?;
        close(open);
        self.swept_to = head;
        Ok(twins)
    }
}
