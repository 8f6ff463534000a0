use clap::Subcommand;
use oncebook::Break;

use crate::failure::{Outcome, Status};
use crate::options::Global;
use crate::output::{cell, table};

/// Differences that need a person
#[derive(Debug, Subcommand)]
pub enum Breaks {
    /// List the open breaks, oldest first; the ledger is the left side and the bank the right
    #[command(after_help = "Example: oncebook breaks list")]
    List,
}

impl Breaks {
    pub fn run(self, global: &Global) -> Outcome {
        let Self::List = self;
        let breaks = global.open()?.breaks().open()?;
        global.show(&breaks, |out| {
            let mut sorted: Vec<&Break> = breaks.iter().collect();
            sorted.sort_by_key(|open| &open.origin);
            for of_origin in sorted.chunk_by(|a, b| a.origin == b.origin) {
                writeln!(out, "{}", of_origin[0].origin)?;
                let headings = [
                    ">id",
                    "date",
                    "class",
                    "side",
                    ">amount",
                    "currency",
                    "reference",
                    "description",
                ];
                table(out, headings, of_origin.iter().copied().map(row))?;
            }
            if breaks.is_empty() { writeln!(out, "No open breaks.") } else { Ok(()) }
        })?;
        Ok(Status::clean_if(breaks.is_empty()))
    }
}

fn row(open: &Break) -> [String; 8] {
    [
        open.id.to_string(),
        open.arose_on.to_string(),
        open.class.to_string(),
        cell(open.side.as_ref()),
        cell(open.amount),
        cell(open.currency),
        open.reference.to_string(),
        open.description.to_string(),
    ]
}
