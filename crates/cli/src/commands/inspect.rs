use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use oncebook::{Controls, Inspection, LineStatus, Malformed, ReadOptions};

use super::import::say_totals;
use crate::failure::{Outcome, Status, invalid};
use crate::options::{Expecting, Global, Reading};
use crate::output::{count, note_unused, record, table, warn};

/// Show how a bank file is understood, without a book
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook inspect december.ofx")]
pub struct Inspect {
    file: PathBuf,
    /// How many lines to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    lines: usize,
    /// Add what was understood of a table to the config, as a profile
    #[arg(long, value_name = "NAME")]
    save_profile: Option<String>,
    #[command(flatten)]
    expecting: Expecting,
    #[command(flatten)]
    reading: Reading,
}

impl Inspect {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { file, lines, save_profile, expecting, reading } = self;
        let is_new_config = save_profile.is_some() && !global.config_path().exists();
        let config = if is_new_config { None } else { global.config()? };
        let options = config.unwrap_or_default().complete(&ReadOptions::from(reading));
        let found = oncebook::inspect(&file, &options, expecting.into(), lines)?;
        if let Some(name) = save_profile {
            let understood = found.understood.as_ref().ok_or_else(|| {
                invalid("only a table needs a profile; import this file as it is")
            })?;
            oncebook::save_profile(global.config_path(), &name, understood)?;
            warn(format_args!(
                "note: saved in {}; use it with --profile {name}",
                global.config_path().display()
            ));
        }
        if found.controls == Controls::Mismatch {
            warn(
                Malformed::from(found.failed_controls.clone())
                    .describe(&file.display().to_string()),
            );
        }
        note_unused(&found.unused_columns);
        global.show(&found, |out| say(out, &found))?;
        Ok(Status::clean_if(found.controls != Controls::Mismatch))
    }
}

fn say(out: &mut dyn Write, found: &Inspection) -> io::Result<()> {
    let Inspection { format, entries, controls, lines, .. } = found;
    writeln!(out, "{format}: {}; controls: {controls}", count(*entries, "line"))?;
    say_totals(out, &found.totals)?;
    found.statuses.iter().try_for_each(|statuses| record(out, statuses))?;
    found.understood.iter().try_for_each(|options| record(out, options))?;
    if !lines.is_empty() {
        let mut fields =
            vec!["booked_on", ">amount", "currency", "reference", "counterparty", "description"];
        fields
            .extend(lines.iter().any(|line| line.status != LineStatus::Booked).then_some("status"));
        fields
            .extend(lines.iter().any(|line| line.details.charges.is_some()).then_some(">charges"));
        fields.extend(
            lines
                .iter()
                .any(|line| !line.details.return_reason.is_empty())
                .then_some("return_reason"),
        );
        table(out, &fields, lines)?;
    }
    if found.is_advice {
        writeln!(out, "It is an advice: an import keeps its lines, but only a statement's count.")?;
    }
    found
        .not_importable
        .iter()
        .try_for_each(|cause| writeln!(out, "It cannot be imported: {cause}"))
}
