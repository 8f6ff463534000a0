use clap::Args;
use jiff::Timestamp;
use jiff::civil::Date;
use oncebook::{Account, AccountName, ListAccounts, parse_date, parse_instant};
use serde_json::json;

use crate::failure::{Outcome, Status};
use crate::options::{Global, prefix};
use crate::output::table;

/// Show balances, each positive on its account's normal side
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook balance assets --effective-on 2026-12-31")]
pub struct Balance {
    /// Only this account and those under it
    #[arg(value_parser = prefix)]
    prefix: Option<AccountName>,
    /// Count only entries effective on or before this day
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    effective_on: Option<Date>,
    /// Count only what had been recorded at this instant, such as 2027-01-04T09:00:00Z
    #[arg(long, value_name = "INSTANT", value_parser = parse_instant)]
    known_at: Option<Timestamp>,
}

impl Balance {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { prefix, effective_on, known_at } = self;
        let accounts = global
            .session()?
            .query(&ListAccounts { prefix, effective_on, known_at, ..ListAccounts::default() })?
            .items;
        let row = |Account { name, currency, balance, available, .. }: &Account| json!({"account": name, "currency": currency, "balance": balance, "available": available});
        let rows: Vec<_> = accounts.iter().map(row).collect();
        let has_holds = accounts.iter().any(|account| account.available != account.balance);
        let fields: &[&str] = if has_holds {
            &["account", ">balance", ">available", "currency"]
        } else {
            &["account", ">balance", "currency"]
        };
        global.show(&rows, |out| table(out, fields, &rows))?;
        Ok(Status::Clean)
    }
}
