//! Replays the journal and compares it with what the ledger promises.

use foldhash::HashMap;
use oncebook_core::money::Currency;
use oncebook_core::posting::{AccountState, Held, Limits};
use oncebook_store::{Transaction, values};
use serde::{Deserialize, Serialize};

use super::entries::Details;
use super::states::{Accounts, SELECT_STATE, read_state};
use super::tables::first_posting_id;
use crate::Result;
use crate::book::{Commit, Violations, from_json};

/// What the journal gives up to a position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct JournalMark {
    position: i64,
    /// Each account's id, sum and version.
    accounts: Vec<(i64, i128, i64)>,
    /// Those whose stored balance differed.
    #[serde(skip)]
    drifted: Vec<(i64, i128, i64)>,
}

struct Replayed {
    stored: AccountState,
    sum: i128,
    postings: i64,
    /// Each change of its limits with its position, oldest first.
    limits: Vec<(i64, Limits)>,
}

/// The postings of the entry that is being read.
#[derive(Default)]
struct OpenEntry {
    position: i64,
    sums: Vec<(Currency, i128)>,
    guarded_accounts: Vec<(i64, i128)>,
    /// Each entry so far that has taken an account further past a limit.
    past_limits: Vec<(i64, oncebook_core::refusal::Refusal)>,
}

/// Goes on from the mark, and moves it to the head. Returns the number of all entries.
pub(crate) fn check_ledger(
    sql: &mut Transaction<'_>,
    mark: &mut JournalMark,
    violations: &mut Violations,
) -> Result<u64> {
    let head = sql.number("SELECT position FROM head", &[])?.unwrap_or(0);
    let count = |sql: &mut Transaction<'_>, rows: &str| {
        Ok::<_, crate::Error>(
            sql.number(&format!("SELECT count(*) FROM {rows}"), &[])?.unwrap_or(0),
        )
    };
    let (entries, events) = (count(sql, "entry")?, count(sql, "event")?);
    if entries + events != head {
        violations.add(
            "feed",
            format_args!(
                "the entries and the events leave {} of the positions empty",
                head - entries - events
            ),
        );
    }
    if mark.position == 0 {
        let twice = "SELECT key FROM entry GROUP BY scope_id, key HAVING count(*) > 1";
        sql.for_each(twice, &[], |row| {
            violations
                .add("keys", format_args!("the key {:?} has more than one entry", row.text(0)?));
            Ok(())
        })?;
    }

    let mut accounts: HashMap<i64, Replayed> = HashMap::default();
    // A stored balance that is missing is one that differs.
    let stored = ["amount", "held_debits", "held_credits", "version"]
        .iter()
        .fold(SELECT_STATE.to_owned(), |query, column| {
            query.replace(&format!("b.{column}"), &format!("coalesce(b.{column}, -1)"))
        });
    sql.for_each(&stored, &[], |row| {
        let stored = read_state(row)?;
        accounts.insert(stored.id, Replayed { stored, sum: 0, postings: 0, limits: Vec::new() });
        Ok(())
    })?;
    sql.for_each(
        "SELECT account_id, position, credit_limit, ceiling FROM account_limits ORDER BY id",
        &[],
        |row| {
            let change = (row.get(1)?, Limits { credit_limit: row.get(2)?, ceiling: row.get(3)? });
            accounts.entry(row.get(0)?).and_modify(|account| account.limits.push(change));
            Ok(())
        },
    )?;
    for (id, sum, version) in mark.accounts.drain(..) {
        accounts.entry(id).and_modify(|account| (account.sum, account.postings) = (sum, version));
    }
    let after = std::mem::replace(&mut mark.position, head);
    let new_entries = if after == 0 {
        entries
    } else {
        sql.number("SELECT count(*) FROM entry WHERE position > ?1", &values![after])?.unwrap_or(0)
    };
    let (mut entry, mut entries_with_postings) = (OpenEntry::default(), 0);
    sql.for_each(
        "SELECT position, account_id, amount, version FROM posting WHERE id >= ?1 ORDER BY id",
        &values![if after == 0 { i64::MIN } else { first_posting_id(after + 1) }],
        |row| {
            let position = row.get(0)?;
            if position != entry.position {
                entry.close(&accounts, violations);
                entry.position = position;
                entries_with_postings += 1;
            }
            match accounts.get_mut(&row.get(1)?) {
                Some(account) => entry.add(account, row.get(2)?, row.get(3)?, violations),
                None => violations.add(
                    "postings",
                    format_args!("entry {position} posts to an account that does not exist"),
                ),
            }
            Ok(())
        },
    )?;
    entry.close(&accounts, violations);
    for (position, refusal) in entry.past_limits {
        let details =
            sql.one("SELECT details FROM entry WHERE position = ?1", &values![position], |row| {
                Ok(from_json::<Details>(row.text(0)?).ok())
            })?;
        if !details.flatten().is_some_and(|details| details.is_fact) {
            violations.add("limits", format_args!("after entry {position}, {refusal}"));
        }
    }
    if entries_with_postings != new_entries {
        violations.add(
            "postings",
            format_args!(
                "{} of the entries lack postings, or postings their entry",
                new_entries.abs_diff(entries_with_postings)
            ),
        );
    }

    let mut accounts: Vec<Replayed> = accounts.into_values().collect();
    accounts.sort_unstable_by_key(|account| account.stored.id);
    for Replayed { stored, sum, postings, .. } in accounts {
        mark.accounts.extend((postings > 0).then_some((stored.id, sum, postings)));
        if (i128::from(stored.balance_minor), stored.version) != (sum, postings) {
            mark.drifted.push((stored.id, sum, postings));
            let AccountState { name, currency, version, .. } = &stored;
            let [kept, sum] = [stored.balance_minor.into(), sum]
                .map(|minor| currency.amount(name.account_type().on_normal_side(minor)));
            violations.add("balances", format_args!("{name} is kept as {kept} at version {version}, but its postings give {sum} at version {postings}"));
        }
    }
    Ok(entries.cast_unsigned())
}

/// Sets each stored balance that differs to what the journal gives.
pub(crate) fn rebuild_balances(commit: &mut Commit<'_>, mut mark: JournalMark) -> Result<()> {
    mark.drifted.clear();
    check_ledger(&mut commit.sql, &mut mark, &mut Violations::default())?;
    for (id, sum, version) in mark.drifted {
        let set = "INSERT INTO balance VALUES (?1, ?2, 0, 0, ?3) ON CONFLICT (account_id) DO UPDATE SET amount = ?2, version = ?3";
        commit.sql.execute(set, &values![id, sum as i64, version])?;
    }
    commit.forget::<Accounts>();
    Ok(())
}

impl OpenEntry {
    fn add(
        &mut self,
        account: &mut Replayed,
        amount_minor: i64,
        version: i64,
        violations: &mut Violations,
    ) {
        let AccountState { id, name, currency, .. } = &account.stored;
        if version != account.postings.saturating_add(1) {
            violations.add(
                "versions",
                format_args!(
                    "{name} goes from version {} to {version} in entry {}",
                    account.postings, self.position
                ),
            );
        }
        (account.sum, account.postings) = (account.sum + i128::from(amount_minor), version);
        match self.sums.iter_mut().find(|(other, _)| other == currency) {
            Some((_, sum)) => *sum += i128::from(amount_minor),
            None => self.sums.push((*currency, amount_minor.into())),
        }
        if !account.limits.is_empty() {
            self.guarded_accounts.push((*id, account.sum - i128::from(amount_minor)));
        }
    }

    fn close(&mut self, accounts: &HashMap<i64, Replayed>, violations: &mut Violations) {
        let position = self.position;
        for (currency, sum) in self.sums.drain(..).filter(|(_, sum)| *sum != 0) {
            violations.add(
                "balanced",
                format_args!(
                    "entry {position} is out of balance by {} {currency}",
                    currency.amount(sum)
                ),
            );
        }
        // Of an account's several postings, the first has its balance before the entry.
        self.guarded_accounts.sort_by_key(|(id, _)| *id);
        self.guarded_accounts.dedup_by_key(|(id, _)| *id);
        for (id, before) in self.guarded_accounts.drain(..) {
            let Replayed { stored, sum, limits, .. } = &accounts[&id];
            let Some((_, limits)) =
                limits[..limits.partition_point(|(set_at, _)| *set_at < position)].last()
            else {
                continue;
            };
            let then = AccountState {
                balance_minor: *sum as i64,
                held: Held::default(),
                ..stored.clone()
            };
            let direction = stored.name.account_type().on_normal_side(sum - before).signum();
            let passed = Limits {
                credit_limit: limits.credit_limit.filter(|_| direction < 0),
                ceiling: limits.ceiling.filter(|_| direction > 0),
            };
            if let Err(refusal) = then.check_within(passed) {
                self.past_limits.push((position, refusal));
            }
        }
    }
}
