use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use oncebook::{ImportReport, ImportStatement, LineChanges, Malformed, Totals};

use crate::failure::{Outcome, Status};
use crate::options::{Expecting, Global, Once, Reading};
use crate::output::{count, note_unused, warn};

/// Import a bank file (camt, MT940, BAI2, OFX, a table and more), each line once
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook import december.xml --source bank")]
pub struct Import {
    file: PathBuf,
    /// The bank feed that the file belongs to
    #[arg(long, value_name = "NAME")]
    source: String,
    /// The import that this file corrects
    #[arg(long, value_name = "ID")]
    replaces: Option<String>,
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    expecting: Expecting,
    #[command(flatten)]
    reading: Reading,
}

impl Import {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { file, source, replaces, once, expecting, reading } = self;
        let session = global.session()?;
        let request = ImportStatement {
            replaces,
            ..ImportStatement::from_file(&source, &file, reading.into())?
        };
        let report = session.execute(&once, &request.expecting(expecting.into()))?;
        let ImportReport { id, changes, repeats, unbooked, quarantined, reasons, .. } = &report;
        if *quarantined {
            warn(Malformed::from(reasons.clone()).describe(&file.display().to_string()));
        }
        note_unused(&report.unused_columns);
        global.show(&report, |out| {
            if *quarantined {
                writeln!(out, "Quarantined as {id}: no line was imported.")?;
                return writeln!(out, "Import a sound export, or if this one is right: oncebook imports release {id} --reason TEXT");
            }
            write!(out, "{} new, {}, ", changes.new, count(*repeats, "repeat"))?;
            say_changes(out, changes)?;
            if *unbooked > 0 {
                writeln!(out, "Not booked, and not counted: {}", count(*unbooked, "line"))?;
            }
            say_totals(out, &report.totals)
        })?;
        Ok(Status::clean_if(!quarantined && changes.breaks == 0))
    }
}

/// Ends the line that gives the number of new lines.
pub fn say_changes(out: &mut dyn Write, changes: &LineChanges) -> io::Result<()> {
    let LineChanges { corrections, withdrawn, advices, breaks, .. } = *changes;
    write!(out, "{}", count(corrections, "correction"))?;
    if withdrawn > 0 {
        write!(out, ", {withdrawn} withdrawn")?;
    }
    if advices > 0 {
        write!(out, "; {} kept as advice", count(advices, "line"))?;
    }
    writeln!(out)?;
    if breaks > 0 {
        writeln!(
            out,
            "{} opened for missing statements; see `oncebook breaks list`",
            count(breaks, "break")
        )?;
    }
    Ok(())
}

pub fn say_totals(out: &mut dyn Write, totals: &[Totals]) -> io::Result<()> {
    totals.iter().try_for_each(|Totals { currency, credits, debits }| {
        writeln!(out, "The file has {credits} {currency} in and {debits} out")
    })
}
