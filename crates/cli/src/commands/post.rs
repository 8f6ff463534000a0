use std::path::PathBuf;

use clap::Args;
use oncebook::{PostOptions, PostReport};
use serde_json::json;

use crate::failure::{Outcome, Status};
use crate::options::{Global, Reading};
use crate::output::{count, note_unused, warn};

/// Standard error has them all.
const MAX_REFUSALS_IN_JSON: usize = 1000;

/// Post a CSV or JSON Lines file of entries, each once however often it is run
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook post december.csv --source billing --open-accounts")]
pub struct Post {
    /// Columns: key,effective_on,debit,credit,amount,currency,reference,description
    file: PathBuf,
    /// The system that made the file; keys are unique within it
    #[arg(long, value_name = "NAME", default_value = "default")]
    source: String,
    /// Open the accounts that do not exist
    #[arg(long)]
    open_accounts: bool,
    /// Take keyless rows that another file has posted for repeats, and post the others
    #[arg(long)]
    allow_overlap: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Post {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { file, source, open_accounts, allow_overlap, reading } = self;
        let options = PostOptions { source, open_accounts, allow_overlap, read: reading.into() };
        let mut refusals = Vec::new();
        let report =
            global.open()?.ledger().post_file(&global.actor()?, &file, &options, |row| {
                warn(format_args!(
                    "{}:{}: refused ({}): {}",
                    file.display(),
                    row.line,
                    row.refusal.code,
                    row.refusal
                ));
                if refusals.len() < MAX_REFUSALS_IN_JSON {
                    refusals.push(row);
                }
            })?;
        let PostReport { posted, repeats, refused, accounts_opened, unused_columns } = &report;
        note_unused(unused_columns);
        let mut reply = json!(report);
        reply["refusals"] = json!(refusals);
        global.show(&reply, |out| {
            write!(out, "{posted} posted, {}, {refused} refused", count(*repeats, "repeat"))?;
            if *accounts_opened > 0 {
                write!(out, "; {} opened", count(*accounts_opened, "account"))?;
            }
            writeln!(out)
        })?;
        Ok(Status::clean_if(*refused == 0))
    }
}
