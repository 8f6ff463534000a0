use clap::Subcommand;
use oncebook::{Break, ListBreaks};

use crate::failure::{Outcome, Status};
use crate::options::Global;
use crate::output::{printable, table};

/// Differences that need a person
#[derive(Debug, Subcommand)]
pub enum Breaks {
    /// List the open breaks; the ledger is the left side and the bank the right
    #[command(after_help = "Example: oncebook breaks list")]
    List,
}

impl Breaks {
    pub fn run(self, global: &Global) -> Outcome {
        let Self::List = self;
        let breaks = global.session()?.query(&ListBreaks::default())?.items;
        global.show(&breaks, |out| {
            let mut sorted: Vec<&Break> = breaks.iter().collect();
            sorted.sort_by_key(|open| (&open.origin, open.arose_on));
            for of_origin in sorted.chunk_by(|a, b| a.origin == b.origin) {
                writeln!(out, "{}", printable(&of_origin[0].origin))?;
                table(
                    out,
                    &[
                        ">id",
                        "arose_on",
                        "class",
                        "side",
                        ">amount",
                        "currency",
                        "reference",
                        "description",
                    ],
                    of_origin,
                )?;
            }
            if breaks.is_empty() { writeln!(out, "No open breaks.") } else { Ok(()) }
        })?;
        Ok(Status::clean_if(breaks.is_empty()))
    }
}
