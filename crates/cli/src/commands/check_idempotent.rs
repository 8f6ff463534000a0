use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;
use oncebook::{Book, Call, DataFile, Load, Location, StoreError, TestBench};
use serde_json::json;
use tempfile::TempDir;

use super::load::Shape;
use crate::failure::{Outcome, Status, invalid};
use crate::options::Global;
use crate::output::table;

const HALFWAY: &str = "halfway";

/// Load files once, twice, shuffled, split and killed halfway, in scratch books, and compare the results
#[derive(Debug, Args)]
#[command(
    after_help = "Example: oncebook check-idempotent march.csv april.csv --key shop,item,day"
)]
pub struct CheckIdempotent {
    /// Successive editions, the earliest first
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A dataset that the config defines
    #[arg(long, value_name = "NAME", required_unless_present_any = ["key", "victim"])]
    dataset: Option<String>,
    #[command(flatten)]
    shape: Shape,
    /// Be the process that is killed during this load, which is in JSON
    #[arg(long, hide = true)]
    victim: Option<String>,
}

struct Scratch(TempDir);

impl CheckIdempotent {
    pub fn run(self, global: &Global) -> Outcome {
        if let Some(load) = &self.victim {
            return wait_to_be_killed(global, load, &self.files[0]);
        }
        let Load { key, value, types, snapshot, totals, options, .. } =
            self.shape.apply_to(Load::default());
        let request = oncebook::CheckIdempotent {
            dataset: self.dataset,
            key,
            value,
            types,
            snapshot,
            totals,
            options,
        };
        let files =
            self.files.iter().map(|path| Ok((path.display().to_string(), DataFile::at(path)?)));
        let (files, config) =
            (files.collect::<oncebook::Result<Vec<_>>>()?, global.config()?.unwrap_or_default());
        let report = oncebook::check_idempotent(&files, request, &config, &*scratch_bench()?)?;
        let ok = report.ok;
        global.show(&report, |out| {
            table(
                out,
                &["name", ">loads", ">rows", ">revisions", "checksum", "same"],
                &report.trials,
            )?;
            writeln!(
                out,
                "{}",
                if ok {
                    "Every trial ends with the same data."
                } else {
                    "The trials do not all end with the same data."
                }
            )
        })?;
        Ok(Status::clean_if(ok))
    }
}

pub fn scratch_bench() -> io::Result<Box<dyn TestBench>> {
    Ok(Box::new(Scratch(TempDir::new()?)))
}

impl TestBench for Scratch {
    fn scratch_book(&self, trial: &str) -> oncebook::Result<Location> {
        Ok(Location::sqlite(self.0.path().join(trial))?)
    }

    fn kill_halfway(&self, trial: &str, load: &Load, file: &Path) -> oncebook::Result<()> {
        let kill = || {
            let mut victim = Command::new(std::env::current_exe()?);
            victim
                .args(["check-idempotent", "--victim", &json!(load).to_string(), "--db"])
                .arg(self.0.path().join(trial));
            let mut victim =
                victim.arg("--").arg(file).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let said = BufReader::new(victim.stdout.take().expect("it is piped"))
                .lines()
                .next()
                .transpose()?;
            victim.kill().and_then(|()| victim.wait())?;
            said.filter(|said| said == HALFWAY)
                .map(drop)
                .ok_or_else(|| io::Error::other("it ended by itself"))
        };
        Ok(kill().map_err(|error| {
            StoreError::Failed(format!("a load could not be killed halfway: {error}"))
        })?)
    }
}

fn wait_to_be_killed(global: &Global, load: &str, file: &Path) -> Outcome {
    fn stop_halfway(written: u64, all: u64) {
        if 2 * written >= all {
            println!("{HALFWAY}");
            // This ends only if the other process has died.
            let _ = io::stdin().read(&mut [0]);
            std::process::exit(Status::Failed as i32);
        }
    }
    let load: Load = serde_json::from_str(load).map_err(|error| invalid(error.to_string()))?;
    let load = Load { file: Load::from_file("", file)?.file, progress: Some(stop_halfway), ..load };
    Book::open(&global.location()?)?.execute(Call::by(&global.claimed_actor()?), &load)?;
    Ok(Status::Clean)
}
