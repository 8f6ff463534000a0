use std::fs::File;
use std::io::{BufWriter, Write};

use clap::Args;
use fastrand::Rng;

use crate::Result;
use crate::journal::{day_of, euros};
use crate::stage::Stage;

/// Import a statement and reconcile it with a ledger that has one item in a hundred more
#[derive(Args)]
pub struct Reconcile {
    #[arg(long, default_value_t = 1_000_000)]
    items: usize,
}

impl Reconcile {
    pub fn run(self, stage: &Stage, dice: &mut Rng) -> Result {
        let Self { items } = self;
        let mut ledger = BufWriter::new(File::create(stage.path("ledger.csv"))?);
        let mut bank = BufWriter::new(File::create(stage.path("bank.csv"))?);
        writeln!(ledger, "key,effective_on,debit,credit,amount,currency,reference")?;
        writeln!(bank, "date,amount,currency,reference,counterparty,description")?;
        for number in 0..items {
            let (day, amount) = (day_of(number, items), euros(dice.i64(1..1_000_000)));
            writeln!(
                ledger,
                "k{number:010},{day},assets:bank,income:sales,{amount},EUR,INV-{number}"
            )?;
            if number % 100 > 0 {
                writeln!(
                    bank,
                    "{day},{amount},EUR,INV-{number},Customer {},SEPA credit",
                    dice.u16(..)
                )?;
            }
        }
        ledger.flush()?;
        bank.flush()?;

        std::fs::write(
            stage.path("oncebook.toml"),
            "profiles.ledger.columns = 'date=effective_on,amount=amount,debit=,credit='",
        )?;

        let missing = items.div_ceil(100);
        stage.run(&["post", "ledger.csv", "--open-accounts"])?.report("post", items);
        for (what, counted) in [("import", "new"), ("import with other bytes", "repeats")] {
            let run = stage.run(&["import", "bank.csv", "--source", "bank"])?;
            assert_eq!(run.reply[counted], items - missing);
            run.report(what, items);
            writeln!(bank)?;
            bank.flush()?;
        }
        let run = stage.run(&[
            "reconcile",
            "ledger.csv",
            "bank.csv",
            "--left-profile",
            "ledger",
            "--out",
            "result",
            "--as-of",
            "2027-06-01",
        ])?;
        assert!(run.reply["matched"]["left"] == items - missing && run.reply["breaks"] == missing);
        run.report("reconcile the two files", items);
        for what in ["reconcile", "reconcile again"] {
            let run = stage.run(&[
                "reconcile",
                "--account",
                "assets:bank",
                "--source",
                "bank",
                "--as-of",
                "2027-06-01",
            ])?;
            assert!(
                run.reply["matched"]["left"] == items - missing && run.reply["breaks"] == missing
            );
            run.report(what, items);
        }
        Ok(())
    }
}
