use clap::Args;
use oncebook::{Head, Verification};
use serde_json::json;

use crate::failure::{Outcome, Status};
use crate::options::Global;
use crate::output::{count, printable};

/// Read the whole book and check its hash chain, entries, balances, holds and index
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook verify --head \"$(cat head.txt)\"")]
pub struct Verify {
    /// A head that an earlier run printed; the chain must still pass through it
    #[arg(long, value_name = "POSITION:HASH")]
    head: Option<Head>,
}

/// Build the read index again from the journal
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook reindex")]
pub struct Reindex {}

impl Verify {
    pub fn run(self, global: &Global) -> Outcome {
        let verification =
            global.session_without_config()?.query(&oncebook::Verify { head: self.head })?;
        let Verification { ok, entries, head, violations } = &verification;
        global.show(&verification, |out| {
            for violation in violations {
                writeln!(out, "{}: {}", violation.check, printable(&violation.detail))?;
            }
            let entries = count(*entries, "entry");
            match ok {
                true => writeln!(out, "The book is sound: {entries}, no violations\nHead {head}"),
                false => writeln!(
                    out,
                    "The book is NOT sound: {entries}, {}",
                    count(violations.len() as u64, "violation")
                ),
            }
        })?;
        Ok(Status::clean_if(*ok))
    }
}

impl Reindex {
    pub fn run(self, global: &Global) -> Outcome {
        let session = global.session_without_config()?;
        session.book.reindex(&session.actor)?;
        global.show(&json!({"rebuilt": true}), |out| writeln!(out, "The read index is rebuilt"))?;
        Ok(Status::Clean)
    }
}
