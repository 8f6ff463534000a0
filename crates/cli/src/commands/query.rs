use std::io::{self, ErrorKind, IsTerminal, Write};

use clap::Args;
use oncebook::{Condition, GetDataset, QueryDataset, RowFormat, When};

use crate::failure::{Outcome, Status, invalid};
use crate::options::{Global, named};
use crate::output::warn;

/// Write the rows of a dataset or a derived table to standard output
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  oncebook query prices --as-of 2027-03-31 --where shop=north --where \"price>=10\"
  oncebook query prices --history --where item=tea --where day=2027-03-01
  oncebook query prices --format parquet > prices.parquet")]
pub struct Query {
    dataset: String,
    /// Only the editions that were known by then
    #[arg(long, value_name = "DATE|INSTANT")]
    as_of: Option<When>,
    /// As the book had it just after this edition came
    #[arg(long, value_name = "ID")]
    at_import: Option<String>,
    /// Only what differs from how it was known then, with the old values and the new
    #[arg(long, value_name = "DATE|INSTANT")]
    since: Option<When>,
    /// A row for each change of each key
    #[arg(long)]
    history: bool,
    /// Add each value's revision, edition, file, line and mapping
    #[arg(long)]
    lineage: bool,
    /// Give each key in the one spelling of its type, and numbers without padding
    #[arg(long)]
    normalized: bool,
    /// A column, one of = != < <= > >=, and a value; repeat it for more
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// [default: csv]
    #[arg(long, value_name = "csv|jsonl|parquet", value_parser = named::<RowFormat>)]
    format: Option<RowFormat>,
}

/// Standard output, which notes whether its reader has seen enough, as `head` has.
struct Output {
    is_closed: bool,
}

impl Query {
    pub fn run(self, global: &Global) -> Outcome {
        let Self {
            dataset: name,
            as_of,
            at_import,
            since,
            history,
            lineage,
            normalized,
            conditions,
            format,
        } = self;
        let format = match (format, global.json) {
            (None, true) => RowFormat::Json,
            (Some(_), true) => return Err(invalid("pass --json or --format, not both")),
            (Some(RowFormat::Parquet), _) if io::stdout().is_terminal() => {
                return Err(invalid("Parquet is no text; send it to a file with >"));
            }
            (format, _) => format.unwrap_or_default(),
        };
        let (session, mut out) = (global.session()?, Output { is_closed: false });
        if session
            .query(&GetDataset { name: name.clone() })?
            .derivation
            .is_some_and(|built| built.stale)
        {
            warn(format_args!("note: it is out of date; run `oncebook dataset derive {name}`"));
        }
        let query = QueryDataset {
            name,
            as_of,
            at_import,
            since,
            history,
            lineage,
            normalized,
            conditions,
            format,
        };
        match session.book.read_dataset(&session.actor, &query, &mut out) {
            Err(error) if !out.is_closed => Err(error.into()),
            _ => Ok(Status::Clean),
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout()
            .write(bytes)
            .inspect_err(|error| self.is_closed = error.kind() == ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout()
            .flush()
            .inspect_err(|error| self.is_closed = error.kind() == ErrorKind::BrokenPipe)
    }
}
