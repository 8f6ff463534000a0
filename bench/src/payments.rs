use std::fmt::Write;
use std::fs;

use clap::Args;
use fastrand::Rng;

use crate::Result;
use crate::journal::euros;
use crate::stage::Stage;

const PAIN: &str = "format = 'pain.001.001.09'\niban = 'DE89370400440532013000'";
const NACHA: &str =
    "format = 'nacha'\nrouting = '011000015'\naccount_number = '1'\ncompany_id = '1234567890'";

/// Take a payroll from its file to the bank's, and apply the bank's answers
#[derive(Args)]
pub struct Payments {
    #[arg(long, default_value_t = 100_000)]
    payees: usize,
    #[arg(long)]
    nacha: bool,
}

impl Payments {
    pub fn run(self, stage: &Stage, dice: &mut Rng) -> Result {
        let (format, currency) = if self.nacha { (NACHA, "USD") } else { (PAIN, "EUR") };
        let bank =
            "[banks.main]\naccount = 'assets:bank'\nname = 'Example'\ntransport.folder = 'bank'";
        fs::write(stage.path("oncebook.toml"), format!("{bank}\n{format}"))?;
        let loan = format!("k,2027-01-04,assets:bank,liabilities:wages,9000000000,{currency}");
        fs::write(
            stage.path("funds.csv"),
            format!("key,effective_on,debit,credit,amount,currency\n{loan}\n"),
        )?;
        fs::write(stage.path("payees.csv"), self.draw_payees(dice)?)?;
        stage.run(&["post", "funds.csv", "--open-accounts"])?;
        let let_bank_work = || stage.run(&["sandbox-bank", "bank", "--once"]);
        let_bank_work()?;
        let time = |what, arguments: &str| {
            // The monitors then have no pass to make.
            stage.run(&["verify"])?;
            stage
                .run(&arguments.split(' ').collect::<Vec<_>>())
                .map(|run| run.report(what, self.payees))
        };
        time(
            "run create",
            "--as clerk run create pay payees.csv --bank main --from liabilities:wages",
        )?;
        time("run approve", "--as controller run approve pay")?;
        time("work: write the file", "work --once")?;
        let_bank_work()?;
        // One answer at a time, each as if it had come a while ago.
        let mut answers: Vec<_> =
            fs::read_dir(stage.path("bank/in"))?.collect::<std::io::Result<_>>()?;
        answers.retain(|answer| answer.path().extension().is_some());
        answers.sort_by_key(fs::DirEntry::file_name);
        let held = |answer: &fs::DirEntry| stage.path("bank/held").join(answer.file_name());
        answers.iter().try_for_each(|answer| fs::rename(answer.path(), held(answer)))?;
        for answer in &answers {
            fs::File::open(held(answer))?.set_modified(std::time::UNIX_EPOCH)?;
            fs::rename(held(answer), answer.path())?;
            let is_a_status = answer.file_name().to_string_lossy().contains("status");
            time(
                if is_a_status { "work: apply the status" } else { "work: apply the statement" },
                "work --once",
            )?;
        }
        let shown = stage.run(&["run", "show", "pay", "--state", "rejected"])?.reply;
        assert!(
            shown["states"][0]["state"] == "settled" && shown["states"][0]["count"] == self.payees
        );
        assert_eq!(
            fs::read_to_string(stage.path("bank/executed.jsonl"))?.lines().count(),
            self.payees
        );
        assert_eq!(stage.run(&["verify"])?.reply["ok"], true);
        Ok(())
    }

    fn draw_payees(&self, dice: &mut Rng) -> Result<String> {
        let columns = if self.nacha { "routing,account,account_type" } else { "iban" };
        let mut file = format!("reference,name,amount,{columns}\n");
        for number in 0..self.payees {
            let (digits, amount) = (dice.u64(..10_000_000_000), euros(dice.i64(100_000..500_000)));
            let name: String = (0..dice.usize(5..20)).map(|_| dice.lowercase()).collect();
            write!(file, "2027-01-E{number},Zoë {name},{amount},")?;
            let account = format!("37040044{digits:010}");
            let check = 98 - format!("{account}131400").parse::<u128>()? % 97;
            match self.nacha {
                true => writeln!(file, "322271627,{digits},checking")?,
                false => writeln!(file, "DE{check:02}{account}")?,
            }
        }
        Ok(file)
    }
}
