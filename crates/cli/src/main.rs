//! The `oncebook` command. It only translates: every rule lives in the library.

mod commands;
mod failure;
mod options;
mod output;
mod session;

use std::process::ExitCode;

use clap::Parser;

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
    let Cli { global, command } = Cli::parse();
    let status = command.run(&global).unwrap_or_else(|failure| failure.report(&global));
    ExitCode::from(status as u8)
}
