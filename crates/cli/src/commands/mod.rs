//! A module per command, or per family of commands.

mod account;
mod balance;
mod breaks;
mod demo;
mod entries;
mod import;
mod init;
mod post;
mod reconcile;
mod verify;

use clap::Subcommand;

use crate::failure::Outcome;
use crate::options::Global;

#[derive(Debug, Subcommand)]
pub enum Command {
    Demo(demo::Demo),
    Init(init::Init),
    #[command(subcommand)]
    Account(account::Account),
    Post(post::Post),
    Balance(balance::Balance),
    Entries(entries::Entries),
    Import(import::Import),
    Reconcile(reconcile::Reconcile),
    #[command(subcommand)]
    Breaks(breaks::Breaks),
    Verify(verify::Verify),
    Reindex(verify::Reindex),
}

impl Command {
    pub fn run(self, global: &Global) -> Outcome {
        match self {
            Self::Demo(command) => command.run(global),
            Self::Init(command) => command.run(global),
            Self::Account(command) => command.run(global),
            Self::Post(command) => command.run(global),
            Self::Balance(command) => command.run(global),
            Self::Entries(command) => command.run(global),
            Self::Import(command) => command.run(global),
            Self::Reconcile(command) => command.run(global),
            Self::Breaks(command) => command.run(global),
            Self::Verify(command) => command.run(global),
            Self::Reindex(command) => command.run(global),
        }
    }
}
