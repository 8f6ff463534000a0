use clap::Args;
use oncebook_drill::Plan;

use crate::failure::{Outcome, Status};
use crate::options::Global;
use crate::output::printable;

/// Run real servers on a scratch book under kills and other faults, and audit the result
#[derive(Debug, Args)]
#[command(
    after_help = "It never touches the book that --db names.\n\nExample: oncebook drill --seed 7 --kills 100"
)]
pub struct Drill {
    /// It decides the requests and the faults, though not how the processes interleave
    #[arg(long, value_name = "N")]
    seed: u64,
    /// It ends after so many
    #[arg(long, value_name = "N", default_value_t = 20)]
    kills: u64,
    /// Make a new schema there, and also cut the link around COMMIT; the schema is left behind
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
}

impl Drill {
    pub fn run(self, global: &Global) -> Outcome {
        let plan = Plan {
            program: std::env::current_exe()?,
            seed: self.seed,
            kills: self.kills,
            postgres: self.postgres,
        };
        let report = plan.run()?;
        global.show(&report, |out| {
            for (title, counts) in [("Faults", &report.faults), ("Requests", &report.requests)] {
                writeln!(
                    out,
                    "{title}: {}",
                    counts
                        .iter()
                        .map(|(name, count)| format!("{count} {name}"))
                        .collect::<Vec<_>>()
                        .join(", ")
                )?;
            }
            report
                .failures
                .iter()
                .try_for_each(|failure| writeln!(out, "FAILED: {}", printable(failure)))?;
            report.kept.iter().try_for_each(|place| writeln!(out, "Kept: {place}"))?;
            writeln!(
                out,
                "{} effects lost, {} doubled; {} events; {} runs wait for a person",
                report.lost, report.doubled, report.events, report.waiting_runs
            )
        })?;
        Ok(Status::clean_if(report.ok))
    }
}
