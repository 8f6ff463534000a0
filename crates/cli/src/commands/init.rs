use clap::Args;
use jiff::Timestamp;
use oncebook::{Book, BookOptions, parse_instant};
use serde_json::json;

use crate::failure::{Outcome, Status};
use crate::options::Global;

/// Create the book, or do nothing if it exists
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook init --time-zone Europe/Berlin")]
pub struct Init {
    /// The zone in which the book's day begins and ends, for good [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Make a book for rehearsals, whose clock can be put forward
    #[arg(long)]
    sandbox: bool,
    /// Where the sandbox's clock starts [default: now]
    #[arg(long, value_name = "INSTANT", value_parser = parse_instant, requires = "sandbox")]
    clock: Option<Timestamp>,
}

impl Init {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { time_zone, sandbox, clock } = self;
        let (location, actor) = (global.location()?, global.claimed_actor()?);
        let options =
            BookOptions { time_zone, sandbox, clock, rules: global.config()?.unwrap_or_default() };
        let book = Book::init(&location, &options, &actor)?;
        global.adopt(&book, &actor, &options.rules)?;
        global.show(&json!({"created": book.is_new()}), |out| {
            writeln!(
                out,
                "{} {location}",
                if book.is_new() { "Created a book at" } else { "There is already a book at" }
            )
        })?;
        Ok(Status::Clean)
    }
}
