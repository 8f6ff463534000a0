use clap::Args;
use oncebook::{Book, BookOptions};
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
}

impl Init {
    pub fn run(self, global: &Global) -> Outcome {
        let location = global.location()?;
        let book =
            Book::init(&location, &BookOptions { time_zone: self.time_zone }, &global.actor()?)?;
        global.show(&json!({"created": book.is_new(), "time_zone": book.time_zone()}), |out| {
            writeln!(
                out,
                "{} {location}",
                if book.is_new() { "Created a book at" } else { "There is already a book at" }
            )
        })?;
        Ok(Status::Clean)
    }
}
