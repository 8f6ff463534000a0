use std::fs::File;
use std::io::{BufWriter, Write};

use clap::Args;
use fastrand::Rng;

use crate::Result;
use crate::journal::euros;
use crate::stage::Stage;

/// Open loans, apply their receipts in the order of dates, then late ones, and accrue a day
#[derive(Args)]
pub struct Loans {
    #[arg(long, default_value_t = 100_000)]
    loans: usize,
    /// Each loan gets a receipt a month
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=10))]
    months: u8,
    /// Keys that are in no order
    #[arg(long)]
    random_keys: bool,
}

impl Loans {
    pub fn run(self, stage: &Stage, dice: &mut Rng) -> Result {
        let mut loans = BufWriter::new(File::create(stage.path("loans.csv"))?);
        writeln!(loans, "loan,currency,principal,annual_rate,opened_on,instalments")?;
        let mut cash = 0;
        for number in 0..self.loans {
            let (principal, rate) = (dice.i64(500_000..5_000_000), dice.u32(200..2000));
            writeln!(
                loans,
                "LN-{number:07},EUR,{},0.{rate:04},2025-01-{:02},{}",
                euros(principal),
                dice.u8(1..=28),
                dice.u8(24..=84)
            )?;
            cash -= principal;
        }
        loans.flush()?;
        let receipts = self.loans * usize::from(self.months);
        cash += self.write_receipts(stage, dice, "receipts", 2..self.months + 2, self.loans)?;
        cash += self.write_receipts(
            stage,
            dice,
            "next",
            self.months + 2..self.months + 3,
            self.loans / 20,
        )?;
        cash += self.write_receipts(
            stage,
            dice,
            "late",
            self.months..self.months + 1,
            self.loans / 20,
        )?;

        stage.run(&["account", "open", "assets:bank", "--currency", "EUR"])?;
        let time = |what, count, arguments: &str| {
            stage
                .run(&arguments.split(' ').collect::<Vec<_>>())
                .inspect(|run| run.report(what, count))
                .map(|run| run.reply)
        };
        let pay = |what, count, name| {
            time(what, count, &format!("loan pay {name}.csv --account assets:bank"))
        };
        assert_eq!(
            time("open", self.loans, "loan open loans.csv --account assets:bank")?["posted"],
            self.loans
        );
        assert_eq!(pay("receipts", receipts, "receipts")?["posted"], receipts);
        assert_eq!(pay("the same again", receipts, "receipts")?["repeats"], receipts);
        pay("a later file", self.loans / 20, "next")?;
        pay("a backdated file", self.loans / 20, "late")?;
        time("accrue", self.loans, "loan accrue --through 2025-12-30")?;
        time("accrue a day", self.loans, "loan accrue --through 2025-12-31")?;
        time("arrears", self.loans, "loan arrears")?;
        assert_eq!(time("verify", receipts, "verify")?["ok"], true);
        assert_eq!(
            stage.run(&["balance", "assets:bank"])?.reply[0]["balance"],
            format!("-{}", euros(-cash))
        );
        Ok(())
    }

    /// In each month so many loans pay, in no order. Returns the sum.
    fn write_receipts(
        &self,
        stage: &Stage,
        dice: &mut Rng,
        name: &str,
        months: std::ops::Range<u8>,
        payers: usize,
    ) -> Result<i64> {
        let (mut file, mut sum) =
            (BufWriter::new(File::create(stage.path(&format!("{name}.csv")))?), 0);
        writeln!(file, "key,loan,effective_on,amount")?;
        let mut order: Vec<usize> = (0..self.loans).collect();
        for month in months {
            dice.shuffle(&mut order);
            for (at, loan) in order[..payers].iter().enumerate() {
                let (amount, day) = (dice.i64(5000..45_000), 1 + at * 28 / payers);
                let key = if self.random_keys {
                    format!("{:032x}", dice.u128(..))
                } else {
                    format!("{name}-{month:02}-{at:07}")
                };
                writeln!(file, "{key},LN-{loan:07},2025-{month:02}-{day:02},{}", euros(amount))?;
                sum += amount;
            }
        }
        file.flush()?;
        Ok(sum)
    }
}
