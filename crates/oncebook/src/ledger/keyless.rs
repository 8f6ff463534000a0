//! Keys for the rows of a file that have none.
//!
//! A row's key is its identity and the number of its occurrence in the file. So the same file adds
//! nothing the second time, in any order, and true twins stay two.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::entry::NewEntry;
use oncebook_core::refusal::Code;
use oncebook_core::spelling::{Hash, Spelling, hex};
use oncebook_core::text::quoted;
use oncebook_store::{Rows, Transaction, values};

use super::keys::find_keys;
use super::posting::{Outcome, Sender, Submission};
use super::tables::POSTED_FILE;
use crate::Result;
use crate::book::Commit;
use crate::book::keys::Scope;

/// Their counts are the only memory that grows with a file.
const MAX_KEYLESS_ROWS: u64 = 3_000_000;
const ROWS_PER_LOOKUP: usize = 16_384;

/// The date comes first so that the keys of a file in date order stay close together.
type Identity = (Date, [u8; 12]);

#[derive(Debug, Default)]
pub(super) struct KeylessRows {
    occurrences: HashMap<Identity, u32>,
    rows: u64,
    /// Of the fingerprints. A sum is the same in any order.
    sum: u128,
}

/// The terms on which a file's keyless rows are let in.
#[derive(Debug)]
pub(super) struct Admission {
    /// The same for the same rows in any order.
    digest: Hash,
    allows_overlap: bool,
    must_be_recorded: bool,
}

/// Hands out keys as the file is read again.
#[derive(Debug)]
pub(super) struct DerivedKeys(HashMap<Identity, u32>);

impl KeylessRows {
    pub fn count(&mut self, entry: &NewEntry) {
        if entry.key.is_empty() {
            self.rows += 1;
            if self.rows <= MAX_KEYLESS_ROWS {
                *self.occurrences.entry(identity(entry)).or_default() += 1;
                self.sum = self.sum.wrapping_add(u128::from_be_bytes(entry.fingerprint()));
            }
        }
    }

    /// Refuses a new file that repeats only some of its keyless rows: that may be an overlap, or a
    /// second till with a few identical sales.
    pub fn judge(
        &self,
        sql: &mut Transaction<'_>,
        scope: &Scope,
        allow_overlap: bool,
    ) -> Result<Admission> {
        let rows = self.rows;
        if rows > MAX_KEYLESS_ROWS {
            let detail = format!(
                "{rows} rows have no key, and the limit is {MAX_KEYLESS_ROWS}; add a key column, or split the file by date"
            );
            return Err(Code::Invalid.because(detail).into());
        }
        let digest = Spelling::new("keyless rows 1")
            .number(rows as i64)
            .bytes(&self.sum.to_be_bytes())
            .finish();
        let earlier_runs = runs_of(sql, scope, &digest)?;
        let is_allowed = earlier_runs.iter().any(|(_, is_allowed)| *is_allowed);
        let admission = Admission {
            digest,
            allows_overlap: allow_overlap || is_allowed,
            must_be_recorded: allow_overlap && !is_allowed && rows > 0,
        };
        let is_new = rows > 0 && earlier_runs.is_empty() && !allow_overlap;
        let Some(scope_id) = scope.find(sql)?.filter(|_| is_new) else { return Ok(admission) };

        let (mut known, mut known_sum) = (0, 0_u128);
        let mut keys = self
            .occurrences
            .iter()
            .flat_map(|(identity, count)| (1..=*count).map(|occurrence| key(identity, occurrence)))
            .peekable();
        while keys.peek().is_some() {
            let mut some: Vec<String> = keys.by_ref().take(ROWS_PER_LOOKUP).collect();
            some.sort_unstable();
            let some: Vec<&str> = some.iter().map(String::as_str).collect();
            find_keys(sql, scope_id, &some, |_, _, fingerprint| {
                known += 1;
                known_sum = known_sum.wrapping_add(u128::from_be_bytes(fingerprint));
            })?;
        }
        if known == 0 || known == rows && known_sum == self.sum {
            return Ok(Admission { allows_overlap: known > 0, ..admission });
        }
        Err(Code::AmbiguousOverlap
            .because(format!(
                "{known} of the file's {rows} rows without a key have the date, accounts, amount and reference of rows that \
                 the source {} has posted from another file; if they are the same entries, pass --allow-overlap, \
                 and if they only look alike, post this file under a --source of its own",
                quoted(&scope.caller)
            ))
            .into())
    }

    pub fn into_keys(mut self) -> DerivedKeys {
        self.occurrences.clear();
        DerivedKeys(self.occurrences)
    }
}

impl DerivedKeys {
    pub fn submission(&mut self, mut entry: NewEntry) -> Submission {
        let key_is_derived = entry.key.is_empty();
        if key_is_derived {
            let identity = identity(&entry);
            let occurrence = self.0.entry(identity).and_modify(|count| *count += 1).or_insert(1);
            entry.key = key(&identity, *occurrence).into();
        }
        Submission { key_is_derived, ..Submission::new(entry) }
    }
}

impl Admission {
    /// To be called in each commit of the file, with the position at which that began. It puts the
    /// batch on record as this file's, and refuses a row that another file has posted meanwhile.
    pub fn review(
        &mut self,
        commit: &mut Commit<'_>,
        sender: &Sender,
        began_at: i64,
        batch: &[(u64, Submission)],
        outcomes: &mut [Outcome],
    ) -> Result<()> {
        let mut own_runs = None;
        let mut has_effect = false;
        for (_, outcome) in batch.iter().zip(outcomes).filter(|((_, row), _)| row.key_is_derived) {
            match *outcome {
                Outcome::Posted(_) => has_effect = true,
                Outcome::Repeat(position) if !self.allows_overlap => {
                    let runs = match &own_runs {
                        Some(runs) => runs,
                        None => {
                            own_runs.insert(runs_of(&mut commit.sql, &sender.scope, &self.digest)?)
                        }
                    };
                    if !runs.iter().any(|(positions, _)| positions.contains(&position)) {
                        let detail = "another file of this source has posted a row like this one; if it is the same entry, \
                            pass --allow-overlap, and if not, post it apart with a key";
                        *outcome = Outcome::refused(Code::AmbiguousOverlap.because(detail));
                    }
                }
                _ => {}
            }
        }
        if !(std::mem::take(&mut self.must_be_recorded) || has_effect) {
            return Ok(());
        }
        let source = sender.scope.caller.as_str();
        let event = serde_json::json!({"source": source, "digest": hex(&self.digest), "allows_overlap": self.allows_overlap});
        let position = commit.record(&sender.actor, "file.posted", &event)?;
        let row = values![
            commit.next_id(&POSTED_FILE)?,
            position,
            began_at + 1,
            source,
            &self.digest[..],
            self.allows_overlap
        ];
        commit.append(&Rows::one(&POSTED_FILE, row))
    }
}

/// The positions that each commit of a file took, and whether overlap was allowed then.
fn runs_of(
    sql: &mut Transaction<'_>,
    scope: &Scope,
    digest: &Hash,
) -> Result<Vec<(RangeInclusive<i64>, bool)>> {
    let find = "SELECT first_position, position, allows_overlap FROM posted_file WHERE source = ?1 AND digest = ?2";
    Ok(sql.all(find, &values![scope.caller.as_str(), &digest[..]], |row| {
        Ok((row.get(0)?..=row.get(1)?, row.get(2)?))
    })?)
}

fn identity(entry: &NewEntry) -> Identity {
    (
        entry.effective_on.unwrap_or_default(),
        *entry.identity().first_chunk().expect("an identity has 16 bytes"),
    )
}

fn key((day, hash): &Identity, occurrence: u32) -> String {
    format!("{day}~{}~{occurrence}", hex(hash))
}
