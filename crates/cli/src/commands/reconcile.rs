use clap::Args;
use jiff::civil::Date;
use oncebook::{AccountName, ReconcileReport, parse_date};

use crate::failure::{Outcome, Status};
use crate::options::{Global, Once};
use crate::output::count;

/// Match a ledger account with a source's statement lines, and open breaks for what is left
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook reconcile --account assets:bank --source bank")]
pub struct Reconcile {
    /// The ledger account: the left side
    #[arg(long, value_name = "NAME")]
    account: AccountName,
    /// The imported source: the right side
    #[arg(long, value_name = "NAME")]
    source: String,
    /// Which of the source's bank accounts, if it has several
    #[arg(long, value_name = "IBAN|NUMBER")]
    bank_account: Option<String>,
    /// The day to which items are aged [default: today]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    as_of: Option<Date>,
    /// How many business days the two sides may lie apart [default: 3]
    #[arg(long, value_name = "DAYS")]
    window: Option<u16>,
    #[command(flatten)]
    once: Once,
}

impl Reconcile {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { account, source, bank_account, as_of, window, once } = self;
        let request =
            oncebook::Reconcile { account, source, bank_account, as_of, window_days: window };
        let report = global.session()?.execute(&once, &request)?;
        let ReconcileReport {
            matched,
            timing,
            breaks,
            currency,
            difference,
            difference_in_timing,
            difference_in_breaks,
            ..
        } = &report;
        global.show(&report, |out| {
            let (postings, lines) = (count(matched.left, "posting"), count(matched.right, "statement line"));
            writeln!(out, "{postings} matched with {lines}; {timing} timing, {}", count(*breaks, "break"))?;
            writeln!(out, "Ledger less bank is {difference} {currency}: {difference_in_timing} in timing, {difference_in_breaks} in breaks")
        })?;
        Ok(Status::clean_if(*breaks == 0))
    }
}
