use std::path::PathBuf;
use std::process::Command;

use clap::Args;
use fastrand::Rng;

use crate::Result;
use crate::bank_files::FORMATS;
use crate::stage::Stage;

const RUNS: usize = 3;

/// Read a generated file of each format with `inspect`, at two sizes
#[derive(Args)]
pub struct Formats {
    /// The size of the larger file; the other has a tenth of it
    #[arg(long, default_value_t = 100)]
    megabytes: usize,
    /// A Python with the packages mt-940, bai2 and ofxparse, to time them on the smaller file
    #[arg(long, value_name = "PYTHON")]
    peers: Option<PathBuf>,
    /// Only these formats
    formats: Vec<String>,
}

impl Formats {
    pub fn run(self, stage: &Stage, dice: &mut Rng) -> Result {
        for format in FORMATS.iter().filter(|format| {
            self.formats.is_empty() || self.formats.iter().any(|name| name == format.name)
        }) {
            for (bytes, is_small) in
                [(self.megabytes * 100_000, true), (self.megabytes * 1_000_000, false)]
            {
                let (text, lines) = format.generate(dice, bytes);
                std::fs::write(stage.path("file"), &text)?;
                let mut runs = (0..RUNS)
                    .map(|_| stage.run(&["inspect", "file"]))
                    .collect::<Result<Vec<_>>>()?;
                runs.sort_by_key(|run| run.took);
                let run = &runs[RUNS / 2];
                assert!(
                    run.reply["entries"] == lines && run.reply["controls"] != "mismatch",
                    "{}",
                    run.reply
                );
                let (megabytes, seconds) = (text.len() as f64 / 1e6, run.took.as_secs_f64());
                print!(
                    "{:<8}{megabytes:>6.0} MB {lines:>8} lines {:>6.0} MB/s {:>5} MiB",
                    format.name,
                    megabytes / seconds,
                    run.peak_mib
                );
                if let Some(python) = self
                    .peers
                    .as_ref()
                    .filter(|_| is_small && ["mt940", "bai2", "ofx"].contains(&format.name))
                {
                    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/peers.py");
                    let output = Command::new(python)
                        .args([script, format.name])
                        .arg(stage.path("file"))
                        .output()?;
                    let reply = String::from_utf8(output.stdout)?;
                    let (found, took) = reply
                        .trim()
                        .split_once(' ')
                        .ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
                    assert_eq!(found.parse::<usize>()?, lines);
                    let took: f64 = took.parse()?;
                    print!(
                        "   PyPI {:>5.2} MB/s, {:.0} times as long",
                        megabytes / took,
                        took / seconds
                    );
                }
                println!();
            }
        }
        Ok(())
    }
}
