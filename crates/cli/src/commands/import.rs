use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use oncebook::{ImportReport, ImportStatement, Malformed, Totals};

use crate::failure::{Outcome, Status};
use crate::options::{Global, Once, Reading};
use crate::output::{count, note_unused, warn};

/// Import a bank statement (CSV, camt.053, MT940, BAI2 or OFX), each line once
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook import december.xml --source bank")]
pub struct Import {
    file: PathBuf,
    /// The bank feed that the file belongs to
    #[arg(long, value_name = "NAME")]
    source: String,
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    reading: Reading,
}

impl Import {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { file, source, once, reading } = self;
        let report = global
            .session()?
            .execute(&once, &ImportStatement::from_file(&source, &file, reading.into())?)?;
        let ImportReport { new, repeats, corrections, unbooked, quarantined, reasons, .. } =
            &report;
        if *quarantined {
            warn(Malformed::from(reasons.clone()).describe(&file.display().to_string()));
        }
        note_unused(&report.unused_columns);
        global.show(&report, |out| {
            if *quarantined {
                return writeln!(
                    out,
                    "Quarantined: no line was imported. Export the statement again, in full."
                );
            }
            write!(
                out,
                "{new} new, {}, {}",
                count(*repeats, "repeat"),
                count(*corrections, "correction")
            )?;
            if *unbooked > 0 {
                write!(out, "; {} left out as not booked", count(*unbooked, "line"))?;
            }
            writeln!(out)?;
            say_totals(out, &report.totals)
        })?;
        Ok(Status::clean_if(!quarantined))
    }
}

pub fn say_totals(out: &mut dyn Write, totals: &[Totals]) -> io::Result<()> {
    totals.iter().try_for_each(|Totals { currency, credits, debits }| {
        writeln!(out, "The file has {credits} {currency} in and {debits} out")
    })
}
