use std::path::PathBuf;

use clap::Args;
use oncebook::{Controls, Inspection, Malformed};

use super::import::say_totals;
use crate::failure::{Outcome, Status};
use crate::options::{Global, Reading};
use crate::output::{count, note_unused, record, table, warn};

/// Show how a bank file is understood, without a book
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook inspect december.ofx")]
pub struct Inspect {
    file: PathBuf,
    /// How many lines to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    lines: usize,
    #[command(flatten)]
    reading: Reading,
}

impl Inspect {
    pub fn run(self, global: &Global) -> Outcome {
        let found = oncebook::inspect(&self.file, &self.reading.into(), self.lines)?;
        let Inspection { format, entries, controls, failed_controls, lines, .. } = &found;
        if *controls == Controls::Mismatch {
            let failed = Malformed::from(failed_controls.clone());
            warn(failed.describe(&self.file.display().to_string()));
        }
        note_unused(&found.unused_columns);
        global.show(&found, |out| {
            writeln!(out, "{format}: {}; controls: {controls}", count(*entries, "line"))?;
            say_totals(out, &found.totals)?;
            found.statuses.iter().try_for_each(|statuses| record(out, statuses))?;
            if !lines.is_empty() {
                table(
                    out,
                    &[
                        "booked_on",
                        ">amount",
                        "currency",
                        "reference",
                        "counterparty",
                        "description",
                    ],
                    lines,
                )?;
            }
            found
                .not_importable
                .iter()
                .try_for_each(|cause| writeln!(out, "It cannot be imported: {cause}"))
        })?;
        Ok(Status::clean_if(*controls != Controls::Mismatch))
    }
}
