use std::fs::File;
use std::io::{BufWriter, Write};

use clap::Args;
use fastrand::Rng;
use oncebook::{AsOf, EntryQuery};

use crate::Result;
use crate::journal::{ACCOUNTS, Transfer, account, day_of, euros, key};
use crate::stage::{Stage, sample};

/// Post a file, post it again, read the book, and verify it
#[derive(Args)]
pub struct Post {
    #[arg(long, default_value_t = 2_000_000)]
    entries: usize,
    #[arg(long)]
    random_keys: bool,
}

impl Post {
    pub fn run(self, stage: &Stage, dice: &mut Rng) -> Result {
        let Self { entries, random_keys } = self;
        let midyear = day_of(1, 2);
        let mut at_midyear = vec![0; ACCOUNTS];
        let mut file = BufWriter::new(File::create(stage.path("entries.csv"))?);
        writeln!(file, "key,effective_on,debit,credit,amount,currency,reference,description")?;
        for number in 0..entries {
            let Transfer { day, debit, credit, cents } = Transfer::draw(dice, number, entries);
            if day <= midyear {
                at_midyear[debit] += cents;
                at_midyear[credit] -= cents;
            }
            let (key, debit, credit) =
                (key(dice, number, random_keys), account(debit), account(credit));
            writeln!(
                file,
                "{key},{day},{debit},{credit},{},EUR,INV-{number},Card payment",
                euros(cents)
            )?;
        }
        file.into_inner()?.sync_all()?;

        for (what, counted) in [("post", "posted"), ("post again", "repeats")] {
            let run = stage.run(&["post", "entries.csv", "--open-accounts"])?;
            assert_eq!(run.reply[counted], entries);
            run.report(what, entries);
        }
        if let Some(bytes) = stage.bytes_on_disk() {
            println!("{:<34}{:>8} bytes an entry", "on disk", bytes / entries as u64);
        }

        let book = stage.open()?;
        let dated = AsOf { effective_on: Some(midyear), known_at: None };
        sample("dated balance, library", 500, || {
            let number = dice.usize(..ACCOUNTS);
            let found = book.ledger().balances(account(number).as_str(), dated)?;
            assert_eq!(
                found.first().map_or(euros(0), |account| account.balance),
                euros(at_midyear[number])
            );
            Ok(())
        })?;
        sample("look-up by reference, library", 500, || {
            let reference = Some(format!("INV-{}", dice.usize(..entries)));
            assert_eq!(
                book.ledger().entries(&EntryQuery { reference, ..EntryQuery::default() })?.len(),
                1
            );
            Ok(())
        })?;
        let (name, day) = (account(7), midyear.to_string());
        sample("dated balance, command", 20, || {
            stage.run(&["balance", name.as_str(), "--effective-on", &day]).map(drop)
        })?;
        sample("look-up by reference, command", 20, || {
            stage.run(&["entries", "--reference", "INV-7"]).map(drop)
        })?;
        sample("all dated balances, command", 5, || {
            stage.run(&["balance", "--effective-on", &day]).map(drop)
        })?;

        let run = stage.run(&["verify"])?;
        assert!(run.reply["ok"] == true && run.reply["entries"] == entries);
        run.report("verify", entries);
        Ok(())
    }
}
