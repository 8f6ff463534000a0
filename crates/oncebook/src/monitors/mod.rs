//! Checks that a book is what it claims to be. History is only reported on, never repaired.

use oncebook_store::{Error as StoreError, Transaction};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::book::lifecycle::check_lifecycles;
use crate::book::{
    Actor, Engine, Head, Permission, Query, Role, Violation, Violations, check_chain,
};
use crate::datasets::check_datasets;
use crate::ledger::{check_holds, check_index, check_ledger, check_periods};
use crate::loans::check_loans;
use crate::payments::check_payments;
use crate::{Error, Result};

/// Read the whole book and check it, without holding up writers.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    /// A head that was kept elsewhere. Only that can show that the newest history was cut off, or
    /// that all of it was rewritten.
    pub head: Option<Head>,
}

impl Query for Verify {
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = Verification;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Verification> {
        verify(engine, self.head)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Verification {
    pub ok: bool,
    /// How many entries the journal holds.
    pub entries: u64,
    /// Keep this somewhere else, and give it to a later verification.
    pub head: Head,
    /// The first few that each check found.
    pub violations: Vec<Violation>,
}

fn verify(engine: &Engine, kept: Option<Head>) -> Result<Verification> {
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
    run("lifecycles", &mut check_lifecycles)?;
    run("holds", &mut |sql, violations| check_holds(sql, &engine.settings, violations))?;
    run("index", &mut check_index)?;
    run("datasets", &mut check_datasets)?;
    run("payments", &mut check_payments)?;
    run("loans", &mut check_loans)?;
    run("periods", &mut check_periods)?;
    Ok(Verification { ok: violations.0.is_empty(), entries, head, violations: violations.0 })
}
