use clap::Args;
use jiff::Timestamp;
use jiff::civil::Date;
use oncebook::{Account, AsOf};
use serde_json::json;

use crate::failure::{Outcome, Status};
use crate::options::Global;
use crate::output::table;

/// Show balances, each positive on its account's normal side
#[derive(Debug, Args)]
#[command(after_help = "Example: oncebook balance assets --effective-on 2026-12-31")]
pub struct Balance {
    /// Only this account and those under it
    #[arg(default_value = "", hide_default_value = true)]
    prefix: String,
    /// Count only entries effective on or before this day
    #[arg(long, value_name = "DATE")]
    effective_on: Option<Date>,
    /// Count only what had been recorded at this instant, such as 2027-01-04T09:00:00Z
    #[arg(long, value_name = "INSTANT")]
    known_at: Option<Timestamp>,
}

impl Balance {
    pub fn run(self, global: &Global) -> Outcome {
        let Self { prefix, effective_on, known_at } = self;
        let accounts =
            global.open()?.ledger().balances(&prefix, AsOf { effective_on, known_at })?;
        let row = |Account { name, currency, balance, available, .. }: &Account| json!({"account": name, "currency": currency, "balance": balance, "available": available});
        global.show(&accounts.iter().map(row).collect::<Vec<_>>(), |out| {
            if accounts.is_empty() {
                return writeln!(out, "No accounts.");
            }
            let rows = accounts.iter().map(|account| {
                [
                    account.name.to_string(),
                    account.balance.to_string(),
                    account.currency.to_string(),
                ]
            });
            table(out, ["account", ">balance", "currency"], rows)
        })?;
        Ok(Status::Clean)
    }
}
