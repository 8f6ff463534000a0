//! What a batch of entries knows about its keys.

use oncebook_core::entry::Fingerprint;
use oncebook_store::{Transaction, Value, values};

use crate::Result;
use crate::book::Commit;
use crate::book::keys::{Scope, StoredAnswer};

/// How a key has been used.
#[derive(Debug, Default)]
pub(super) enum Use {
    #[default]
    Never,
    Posted {
        position: i64,
        fingerprint: Fingerprint,
    },
    Refused(Box<StoredAnswer>),
}

/// Indexed by request. Requests with the same key in the same scope share one [`Use`].
#[derive(Debug)]
pub(super) struct Keys {
    first_requests: Vec<usize>,
    uses: Vec<Use>,
}

impl Keys {
    /// Reads the key of each request.
    pub fn read<'a>(
        commit: &mut Commit<'_>,
        requests: impl ExactSizeIterator<Item = (&'a Scope, &'a str)>,
    ) -> Result<Self> {
        let mut uses: Vec<Use> =
            std::iter::repeat_with(Use::default).take(requests.len()).collect();
        let mut first_requests: Vec<usize> = (0..requests.len()).collect();
        // Sorting costs little when keys rise, and makes other keys visit each page once.
        let mut sorted: Vec<(&Scope, &str, usize)> =
            requests.zip(0..).map(|((scope, key), at)| (scope, key, at)).collect();
        let same_scope = |a: &Scope, b: &Scope| std::ptr::eq(a, b) || a == b;
        sorted.sort_by(|a, b| if same_scope(a.0, b.0) { a.1.cmp(b.1) } else { a.0.cmp(b.0) });
        sorted.dedup_by(|later, first| {
            let is_same = later.1 == first.1 && same_scope(later.0, first.0);
            if is_same {
                first_requests[later.2] = first.2;
            }
            is_same
        });

        for of_scope in sorted.chunk_by(|a, b| same_scope(a.0, b.0)) {
            let scope = of_scope[0].0;
            let keys: Vec<&str> = of_scope.iter().map(|(_, key, _)| *key).collect();
            if scope.replays_refusals {
                for (at, refusal) in
                    scope.answers_without_effect(&mut commit.sql, &keys, commit.now)?
                {
                    if refusal.outcome.is_err() {
                        uses[of_scope[at].2] = Use::Refused(refusal.into());
                    }
                }
            }
            if let Some(scope_id) = commit.find_scope(scope)? {
                find_keys(&mut commit.sql, scope_id, &keys, |at, position, fingerprint| {
                    uses[of_scope[at].2] = Use::Posted { position, fingerprint };
                })?;
            }
        }
        Ok(Self { first_requests, uses })
    }

    pub fn of(&mut self, request: usize) -> &mut Use {
        &mut self.uses[self.first_requests[request]]
    }

    /// The refusal that is stored under a request's key.
    pub fn refusal(&self, request: usize) -> Option<&StoredAnswer> {
        if let Use::Refused(stored) = &self.uses[self.first_requests[request]] {
            Some(stored)
        } else {
            None
        }
    }
}

/// Reports the index, the position and the fingerprint of each of the sorted `keys` that has an entry.
pub(super) fn find_keys(
    sql: &mut Transaction<'_>,
    scope_id: i64,
    keys: &[&str],
    mut found: impl FnMut(usize, i64, Fingerprint),
) -> Result<()> {
    const WORTH_A_PROBE: usize = 256;
    let on_row = |row: oncebook_store::Row<'_>| {
        if let Ok(at) = keys.binary_search(&row.text(0)?) {
            found(at, row.get(1)?, row.get(2)?);
        }
        Ok(())
    };
    // Keys that rise, as most do, lie in a range that holds little else. Reading that range is
    // cheaper than looking up each key.
    if keys.len() >= WORTH_A_PROBE {
        let [scope_id, lowest, highest, enough] =
            values![scope_id, keys[0], keys[keys.len() - 1], keys.len() as i64];
        let range = "FROM entry WHERE scope_id = ?1 AND key BETWEEN ?2 AND ?3";
        let crowded = format!("SELECT 1 {range} ORDER BY key LIMIT 1 OFFSET ?4");
        if sql.number(&crowded, &[scope_id, lowest, highest, enough])?.is_none() {
            let all = format!("SELECT key, position, fingerprint {range}");
            return Ok(sql.for_each(&all, &[scope_id, lowest, highest], on_row)?);
        }
    }
    let each = "SELECT key, position, fingerprint FROM entry WHERE scope_id = ?1 AND key = ANY(?2)";
    let list: Vec<Value<'_>> = keys.iter().copied().map(Value::Text).collect();
    Ok(sql.for_each_of(each, &values![scope_id], &list, on_row)?)
}
