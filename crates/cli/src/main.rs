//! The `oncebook` command. It only translates: every rule lives in the library.

mod commands;
mod failure;
mod options;
mod output;
mod session;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::options::Global;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A double-entry ledger that makes money move once and proves that the books agree.
#[derive(Debug, Parser)]
#[command(
    name = "oncebook",
    version,
    after_help = "\
Start with `oncebook demo`.

Exit status:
  0  done and clean
  1  done, and something needs a person
  2  refused, with nothing written
  3  the store failed; it is safe to run the command again"
)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let Cli { mut global, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    global.is_dry_run = std::iter::successors(Some(&matches), |outer| Some(outer.subcommand()?.1))
        .any(|matches| matches!(matches.try_get_one("dry_run"), Ok(Some(true))));
    let status = command.run(&global).unwrap_or_else(|failure| failure.report(&global));
    ExitCode::from(status as u8)
}
