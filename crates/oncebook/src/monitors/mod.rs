//! Checks that a book is what it claims to be. History is only reported on, never repaired.

use oncebook_store::{Error as StoreError, Transaction};
use serde::Serialize;

use crate::book::{Engine, Head, Violation, Violations, check_chain};
use crate::ledger::{check_index, check_ledger};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verification {
    pub ok: bool,
    /// How many entries the journal holds.
    pub entries: u64,
    /// Keep this somewhere else, and give it to a later verification.
    pub head: Head,
    /// The first few that each check found.
    pub violations: Vec<Violation>,
}

pub(crate) fn verify(engine: &Engine, kept: Option<Head>) -> Result<Verification> {
    let mut violations = Violations::default();
    let (mut head, mut entries) = (Head::default(), 0);
    // Each check has a snapshot of its own, so that damage which stops one does not hide the rest.
    let mut run =
        |check: &'static str,
         work: &mut dyn FnMut(&mut Transaction<'_>, &mut Violations) -> Result<()>| {
            match engine.read(|sql| work(sql, &mut violations)) {
                Err(Error::Store(StoreError::Damaged(detail))) => violations.add(check, detail),
                other => other?,
            }
            Ok::<_, Error>(())
        };
    run("guards", &mut |sql, violations| {
        for table in engine.schema.migrations.iter().flat_map(|migration| migration.append_only) {
            if !sql.is_append_only(table)? {
                violations.add(
                    "guards",
                    format_args!("the database no longer refuses changes to the table {table}"),
                );
            }
        }
        Ok(())
    })?;
    run("chain", &mut |sql, violations| {
        check_chain(sql, engine.schema.history, kept, violations).map(|found| head = found)
    })?;
    run("postings", &mut |sql, violations| {
        check_ledger(sql, violations).map(|count| entries = count)
    })?;
    run("index", &mut check_index)?;
    Ok(Verification { ok: violations.0.is_empty(), entries, head, violations: violations.0 })
}
