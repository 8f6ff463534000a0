use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;
use serde_json::{Value, json};

use crate::failure::{Outcome, Status, invalid};
use crate::options::Global;

const FILES: [(&str, &str); 2] = [
    ("entries.csv", include_str!("../../demo/entries.csv")),
    ("statement.xml", include_str!("../../demo/statement.xml")),
];

/// What each step shows, its command, and how that must end.
const STEPS: [(&str, &str, Status); 9] = [
    ("A book is one file.", "init", Status::Clean),
    ("Post a month of entries.", "post entries.csv --open-accounts", Status::Clean),
    ("Post them again: nothing is added.", "post entries.csv --open-accounts", Status::Clean),
    ("Balances are sums of postings.", "balance", Status::Clean),
    ("Import the bank's camt.053 statement.", "import statement.xml --source bank", Status::Clean),
    ("Import it again: nothing is added.", "import statement.xml --source bank", Status::Clean),
    (
        "Match the ledger with the bank.",
        "reconcile --account assets:bank --source bank --as-of 2026-12-31",
        Status::NeedsPerson,
    ),
    (
        "A supplier was paid twice, a customer paid short, and a fee was never booked.",
        "breaks list",
        Status::NeedsPerson,
    ),
    ("Prove that history is whole.", "verify", Status::Clean),
];

/// Make an example book in a new folder, and show each command that does it
#[derive(Debug, Args)]
#[command(
    after_help = "The demo's book is always a new SQLite file; it never touches the one that --db names."
)]
pub struct Demo {
    /// Must not exist [default: oncebook-demo, with a number if that is taken]
    folder: Option<PathBuf>,
}

impl Demo {
    pub fn run(self, global: &Global) -> Outcome {
        let folder = new_folder(self.folder)?;
        for (name, content) in FILES {
            std::fs::write(folder.join(name), content)?;
        }
        let narrate = |text: String| {
            if global.json { Ok(()) } else { global.show(&(), |out| writeln!(out, "{text}")) }
        };
        narrate(format!("$ cd {}", folder.display()))?;
        let mut steps = Vec::new();
        for (remark, arguments, expected) in STEPS {
            narrate(format!("\n# {remark}\n$ oncebook {arguments}"))?;
            let printed = run_step(&folder, arguments, expected, global.json)?;
            narrate(printed.trim_end().into())?;
            steps.push(json!({"command": format!("oncebook {arguments}"), "result": serde_json::from_str::<Value>(&printed).ok()}));
        }
        global.show(&json!({"folder": folder.to_string_lossy(), "steps": steps}), |out| {
            writeln!(
                out,
                "\nThe book and its files are in {}. The same commands work on your own.",
                folder.display()
            )
        })?;
        Ok(Status::Clean)
    }
}

fn new_folder(named: Option<PathBuf>) -> Outcome<PathBuf> {
    let mut number = 1;
    loop {
        let numbered =
            if number == 1 { "oncebook-demo".into() } else { format!("oncebook-demo-{number}") };
        let folder = named.clone().unwrap_or(numbered.into());
        match std::fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && named.is_none() => {
                number += 1
            }
            Err(error) => {
                return Err(invalid(format!(
                    "cannot create {}: {error}; name another folder",
                    folder.display()
                )));
            }
        }
    }
}

/// Runs this very program, so that what is shown is what a user would get.
fn run_step(folder: &Path, arguments: &str, expected: Status, json: bool) -> io::Result<String> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments.split(' ')).args(json.then_some("--json")).current_dir(folder);
    let output = command
        .env_remove("ONCEBOOK_DB")
        .env_remove("ONCEBOOK_TOKEN")
        .stderr(Stdio::inherit())
        .output()?;
    if output.status.code() != Some(expected as i32) {
        return Err(io::Error::other(format!(
            "`oncebook {arguments}` ended with {}",
            output.status
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
