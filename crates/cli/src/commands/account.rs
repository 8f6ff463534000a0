use clap::Subcommand;
use oncebook::{AccountName, AsOf, Currency, NewAccount};
use serde_json::json;

use crate::failure::{Outcome, Status};
use crate::options::Global;
use crate::output::table;

/// Open and list accounts
#[derive(Debug, Subcommand)]
pub enum Account {
    /// Open an account, or do nothing if it is open on the same terms
    #[command(after_help = "Example: oncebook account open assets:bank --currency EUR")]
    Open {
        /// Starts with its type: assets, liabilities, equity, income or expenses
        name: AccountName,
        #[arg(long, value_name = "CODE")]
        currency: Currency,
        /// Refuse any entry that would take the balance below zero
        #[arg(long)]
        no_overdraft: bool,
    },
    /// List accounts with their terms
    #[command(after_help = "Example: oncebook account list assets")]
    List {
        /// Only this account and those under it
        #[arg(default_value = "", hide_default_value = true)]
        prefix: String,
    },
}

impl Account {
    pub fn run(self, global: &Global) -> Outcome {
        let book = global.open()?;
        match self {
            Self::Open { name, currency, no_overdraft } => {
                let is_new = book.ledger().open_account(
                    &global.actor()?,
                    &NewAccount { name: name.clone(), currency, no_overdraft },
                )?;
                let mut reply = json!(book.ledger().account(&name)?);
                reply["opened"] = is_new.into();
                global.show(&reply, |out| {
                    writeln!(
                        out,
                        "{name} is {} open in {currency}",
                        if is_new { "now" } else { "already" }
                    )
                })?;
            }
            Self::List { prefix } => {
                let accounts = book.ledger().balances(&prefix, AsOf::default())?;
                let rows = accounts.iter().map(|account| {
                    let overdraft = if account.no_overdraft { "refused" } else { "allowed" };
                    [
                        account.name.to_string(),
                        account.currency.to_string(),
                        overdraft.into(),
                        account.version.to_string(),
                    ]
                });
                global.show(&accounts, |out| {
                    table(out, ["account", "currency", "overdraft", ">version"], rows)
                })?;
            }
        }
        Ok(Status::Clean)
    }
}
