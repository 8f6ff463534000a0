use std::io::{self, Write};

use clap::Args;
use oncebook::{EventTypes, MAX_WAIT_SECONDS, ReadEvents};

use crate::failure::{Outcome, Status, invalid};
use crate::options::Global;
use crate::output::{table, warn};

/// Read the feed of all that has changed, oldest first
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook events --types 'entry.posted,break.*' --follow")]
pub struct Events {
    /// Go on after this event [default: the start]
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// [default: all]
    #[arg(long, value_name = "TYPE,…")]
    types: Option<EventTypes>,
    /// The most to show
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// Print every event as a line of JSON, and keep waiting for more
    #[arg(long, conflicts_with = "limit")]
    follow: bool,
}

impl Events {
    pub fn run(self, global: &Global) -> Outcome {
        let (Self { after, types, limit, follow }, session) = (self, global.session()?);
        let mut query = ReadEvents {
            after,
            types,
            limit: Some(limit),
            wait: follow.then_some(MAX_WAIT_SECONDS),
        };
        if !follow {
            let page = session.query(&query)?;
            global.show(&page, |out| table(out, &["id", "time", "type", "actor"], &page.events))?;
            if page.events.len() == limit as usize {
                warn(format_args!("note: there may be more; add --after {}", page.next));
            }
            return Ok(Status::Clean);
        }
        if global.json {
            return Err(invalid(
                "--follow prints a JSON value for each event, not one; leave out --json",
            ));
        }
        loop {
            let page = session.query(&query)?;
            let lines = page
                .events
                .iter()
                .map(|event| serde_json::to_string(event).map(|line| line + "\n"));
            let lines: String = lines.collect::<Result<_, _>>().map_err(io::Error::from)?;
            match io::stdout().write_all(lines.as_bytes()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    return Ok(Status::Clean);
                }
                written => written?,
            }
            query.after = Some(page.next);
        }
    }
}
