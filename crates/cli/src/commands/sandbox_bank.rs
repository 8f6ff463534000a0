use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use oncebook::Decimal;
use oncebook_sandbox::{Bank, Conduct};
use serde_json::json;

use crate::failure::{Outcome, Status};
use crate::options::Global;

/// Play a bank to rehearse with; it needs no book, and logs what it executes
#[derive(Debug, Args)]
#[command(
    after_help = "Example: oncebook sandbox-bank bank --listen 127.0.0.1:8090 --lose-reply --check-duplicates"
)]
pub struct SandboxBank {
    /// It takes files from out/ in it, answers in in/, and keeps executed.jsonl
    folder: PathBuf,
    /// Also be an HTTP bank
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// Deal with the files that are there, and exit
    #[arg(long, conflicts_with = "listen")]
    once: bool,
    /// Of the account, when the folder is new
    #[arg(long, value_name = "AMOUNT", default_value = "0")]
    opening_balance: Decimal,
    /// Refuse a file that it has had, with DU01; by default it pays twice
    #[arg(long)]
    check_duplicates: bool,
    /// Over HTTP, take a file and never reply
    #[arg(long)]
    time_out: bool,
    /// Over HTTP, take a file and reply with an error
    #[arg(long)]
    lose_reply: bool,
    /// Execute at once, and for this long deny knowing the file and send no answer
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    acknowledge_late: u32,
    /// Give out at once what it has been late with
    #[arg(long)]
    catch_up: bool,
    /// Report the payments as pending, and execute them all the same
    #[arg(long)]
    say_pending: bool,
    /// Show one debit for a whole file; NACHA files always get that
    #[arg(long)]
    lump: bool,
    /// Reject the payments to this account number, or with this end-to-end id; repeat it for more
    #[arg(long, value_name = "ACCOUNT|ID")]
    reject: Vec<String>,
    /// Pay those, and then return them
    #[arg(long = "return", value_name = "ACCOUNT|ID")]
    send_back: Vec<String>,
}

impl SandboxBank {
    pub fn run(self, global: &Global) -> Outcome {
        let Self {
            check_duplicates,
            time_out,
            lose_reply,
            acknowledge_late,
            say_pending,
            lump,
            reject,
            send_back,
            ..
        } = self;
        let conduct = Conduct {
            check_duplicates,
            time_out,
            lose_reply,
            late_seconds: acknowledge_late,
            say_pending,
            lump,
            reject,
            send_back,
        };
        let mut bank = Bank::open(self.folder, self.opening_balance, conduct)?;
        if self.catch_up {
            bank.catch_up()?;
        }
        if self.once {
            let files = bank.work()?;
            global.show(&json!({"files": files}), |out| {
                writeln!(out, "Took {}", crate::output::count(files, "file"))
            })?;
        } else {
            bank.serve(self.listen, |url| {
                global.show(&json!({"url": url}), |out| {
                    writeln!(
                        out,
                        "The sandbox bank is open{}",
                        url.map(|url| format!(" at {url}")).unwrap_or_default()
                    )
                })
            })?;
        }
        Ok(Status::Clean)
    }
}
