use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Args;
use fastrand::Rng;

use crate::Result;
use crate::journal::{day_of, euros};
use crate::stage::Stage;

const FILES: [&str; 2] = ["first.csv", "corrected.csv"];

/// Load shuffled observations, then an edition that corrects one in a hundred, and export them
#[derive(Args)]
pub struct Load {
    #[arg(long, default_value_t = 1_000_000)]
    rows: usize,
    /// How many days each series has
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=360))]
    days: u16,
    /// A Python with the package duckdb, to time that on the same files
    #[arg(long, value_name = "PYTHON")]
    peers: Option<PathBuf>,
}

impl Load {
    pub fn run(self, stage: &Stage, dice: &mut Rng) -> Result {
        let (rows, days) = (self.rows, usize::from(self.days));
        let mut levels: Vec<(usize, i64)> =
            (0..rows).map(|at| (at, dice.i64(0..1_000_000))).collect();
        let (added, mut ours) = ([rows, rows.div_ceil(100)], Duration::ZERO);
        for (edition, name) in FILES.into_iter().enumerate() {
            dice.shuffle(&mut levels);
            let mut file = BufWriter::new(File::create(stage.path(name))?);
            writeln!(file, "site,sensor,day,level")?;
            for (at, level) in &levels {
                let (series, level) = (at / days, level + i64::from(edition == 1 && at % 100 == 0));
                writeln!(
                    file,
                    "site-{},sensor-{series},{},{}",
                    series % 7,
                    day_of(at % days, days),
                    euros(level)
                )?;
            }
            file.flush()?;
            let known_at = format!("2026-0{}-01", edition + 1);
            let run = stage.run(&[
                "load",
                name,
                "--dataset",
                "levels",
                "--key",
                "site,sensor,day",
                "--known-at",
                &known_at,
            ])?;
            assert_eq!(run.reply[["new", "corrections"][edition]], added[edition]);
            run.report(&format!("load {name}"), rows);
            ours += run.took;
        }
        let run = stage.run(&["load", FILES[0], "--dataset", "levels"])?;
        assert_eq!(run.reply["skipped"], true);
        run.report("load a known file", rows);
        for options in ["--format csv", "--as-of 2026-01-15", "--format jsonl", "--format parquet"]
        {
            let arguments: Vec<&str> =
                ["query", "levels"].into_iter().chain(options.split(' ')).collect();
            stage.time(stage.plain_command(&arguments)?)?.report(&format!("query {options}"), rows);
            let reply = std::fs::read(stage.path("reply"))?;
            assert!(
                reply.ends_with(b"PAR1")
                    || reply.iter().filter(|byte| **byte == b'\n').count() >= rows
            );
        }
        stage.bytes_on_disk().inspect(|bytes| {
            println!("{} bytes a row on disk, with the files", bytes / rows as u64)
        });
        for (python, key) in
            self.peers.iter().flat_map(|python| [(python, "primary"), (python, "no")])
        {
            let seconds = duckdb(python, stage, key, added)?.as_secs_f64();
            println!(
                "DuckDB with {key} key: {seconds:.2} s for both, {:.2} times as long",
                seconds / ours.as_secs_f64()
            );
        }
        Ok(())
    }
}

fn duckdb(python: &Path, stage: &Stage, key: &str, added: [usize; 2]) -> Result<Duration> {
    let started = Instant::now();
    for (name, added) in FILES.into_iter().zip(added) {
        let mut peer = Command::new(python);
        peer.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/duckdb_load.py"));
        let output = peer
            .args([stage.path(&format!("{key}.duckdb")), stage.path(name)])
            .arg(key)
            .output()?;
        // It may draw a progress bar first.
        assert_eq!(
            String::from_utf8(output.stdout)?.split_whitespace().last(),
            Some(&*added.to_string()),
            "{:?}",
            output.stderr
        );
    }
    Ok(started.elapsed())
}
