use std::path::PathBuf;

use clap::{ArgGroup, Args};
use jiff::civil::Date;
use oncebook::{Book, CompareBooks, DataFile, Location, OtherSystem, parse_date};

use super::reconcile::say_report;
use crate::failure::{Outcome, Status};
use crate::options::{Global, Reading};

/// Compare the book with another, or with an old system's balances or journal
#[derive(Debug, Args)]
#[command(group = ArgGroup::new("other").required(true), after_help = "Example: oncebook compare trial-balance.csv --as-of 2027-01-31 --out differences")]
pub struct Compare {
    /// A trial balance (account,debit,credit,currency), or with --journal what `post` takes
    #[arg(group = "other")]
    file: Option<PathBuf>,
    /// Another book's store
    #[arg(long, value_name = "PATH|URL", group = "other")]
    with_db: Option<String>,
    /// Its PostgreSQL schema
    #[arg(long, value_name = "NAME", default_value = "oncebook")]
    with_book: String,
    /// Compare what each account got on each day under each reference, in place of balances
    #[arg(long)]
    journal: bool,
    /// The first day that counts
    #[arg(long, value_name = "DATE", value_parser = parse_date, requires = "journal")]
    from: Option<Date>,
    /// The last day that counts
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    as_of: Option<Date>,
    /// For open.csv, matches.csv and report.html
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    #[command(flatten)]
    reading: Reading,
}

impl Compare {
    pub fn run(self, global: &Global) -> Outcome {
        let session = global.session()?;
        let request = CompareBooks {
            journal: self.journal,
            from: self.from,
            as_of: self.as_of,
            options: self.reading.into(),
        };
        let compare = |other| session.book.compare_with(&session.actor, other, &request);
        let (book, name, file);
        let comparison = compare(match self.file {
            Some(path) => {
                (name, file) = (path.display().to_string(), DataFile::at(&path)?);
                OtherSystem::File(&name, &file)
            }
            None => {
                book = Book::open(&Location::parse(
                    &self.with_db.unwrap_or_default(),
                    &self.with_book,
                )?)?;
                OtherSystem::Book(&book)
            }
        })?;
        comparison.write(&self.out, false)?;
        global.show(&comparison, |out| {
            say_report(out, &comparison.report)?;
            writeln!(out, "The report is {}", self.out.join("report.html").display())
        })?;
        Ok(Status::clean_if(comparison.report.is_clear()))
    }
}
