//! Keys for the rows of a file that have none.
//!
//! A row's key is its identity and the number of its occurrence in the file. So the same file adds
//! nothing the second time, in any order, and true twins stay two.

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::entry::NewEntry;
use oncebook_core::refusal::Code;
use oncebook_core::spelling::{Hash, Spelling, hex};
use oncebook_core::text::quoted;
use oncebook_store::{Rows, Transaction, values};

use super::keys::find_keys;
use super::posting::{Sender, Submission};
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
    /// second till with a few identical sales. Returns the file's digest if it is not on record.
    pub fn judge(
        &self,
        sql: &mut Transaction<'_>,
        scope: &Scope,
        allow_overlap: bool,
    ) -> Result<Option<Hash>> {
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
        if rows == 0 || is_on_record(sql, scope, &digest)? {
            return Ok(None);
        }
        let Some(scope_id) = scope.find(sql)?.filter(|_| !allow_overlap) else {
            return Ok(Some(digest));
        };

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
            return Ok(Some(digest));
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

/// Puts a file on record, in the commit of its first effect, so that a rerun resumes it.
pub(super) fn let_in(commit: &mut Commit<'_>, sender: &Sender, digest: &Hash) -> Result<()> {
    if is_on_record(&mut commit.sql, &sender.scope, digest)? {
        return Ok(());
    }
    let source = sender.scope.caller.as_str();
    let position = commit.record(
        &sender.actor,
        "file.accepted",
        &serde_json::json!({"source": source, "digest": hex(digest)}),
    )?;
    let id = commit.next_id(&POSTED_FILE)?;
    commit.append(&Rows::one(&POSTED_FILE, values![id, position, source, &digest[..]]))
}

fn is_on_record(sql: &mut Transaction<'_>, scope: &Scope, digest: &Hash) -> Result<bool> {
    let find = "SELECT id FROM posted_file WHERE source = ?1 AND digest = ?2";
    Ok(sql.number(find, &values![scope.caller.as_str(), &digest[..]])?.is_some())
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
