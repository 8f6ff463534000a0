use std::process::{Command, Output};

pub use oncebook_testkit::{Place, dice, in_parallel, on_both_stores};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_oncebook");

/// In a transcript, this stands for the first part of the book's ids.
const EXAMPLE_EPOCH: &str = "3fa9c01b7e";

pub fn command(place: &Place, arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command
        .env("ONCEBOOK_DB", &place.db)
        .env("ONCEBOOK_BOOK", &place.schema)
        .env("ONCEBOOK_SQL_HR", "hr.db");
    // As in a shell, quotes keep words together.
    let words = arguments.split('"').enumerate().flat_map(|(at, part)| {
        if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
    });
    command.env_remove("ONCEBOOK_TOKEN").args(words).current_dir(place.folder());
    command
}

pub fn run(place: &Place, arguments: &str) -> Output {
    command(place, arguments).output().unwrap()
}

#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let output = command.env("NO_PROXY", "*").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    text
}

/// The reply of a command that did its work.
#[track_caller]
pub fn json(place: &Place, arguments: &str) -> Value {
    let output = run(place, &format!("{arguments} --json"));
    assert!(matches!(output.status.code(), Some(0 | 1)), "{arguments}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Runs each `$ oncebook …` line and compares what follows it with standard error, then standard
/// output, then `[status]` unless that is 0. In the transcript, `…` ends what is compared of a line.
#[track_caller]
pub fn check(place: &Place, transcript: &str) {
    for step in transcript.split("$ oncebook ").skip(1) {
        let (arguments, expected) = step.split_once('\n').unwrap_or((step, ""));
        let epoch =
            || place.sql("SELECT value FROM setting WHERE name = 'epoch'").unwrap().remove(0);
        let arguments = &if arguments.contains(EXAMPLE_EPOCH) {
            arguments.replace(EXAMPLE_EPOCH, &epoch())
        } else {
            arguments.into()
        };
        let expected = if expected.contains(EXAMPLE_EPOCH) {
            expected.replace(EXAMPLE_EPOCH, &epoch())
        } else {
            expected.into()
        };
        let Output { status, stdout, stderr } = run(place, arguments);
        let status = status
            .code()
            .filter(|code| *code != 0)
            .map(|code| format!("[{code}]"))
            .unwrap_or_default();
        let printed = String::from_utf8([stderr, stdout, status.into()].concat()).unwrap();
        let (got, wanted): (Vec<&str>, Vec<&str>) =
            (printed.trim().lines().collect(), expected.trim().lines().collect());
        let agrees = |(got, wanted): (&&str, &&str)| match wanted.trim().split_once('…') {
            Some((start, _)) => got.trim().starts_with(start),
            None => got.trim() == wanted.trim(),
        };
        assert!(
            got.len() == wanted.len() && got.iter().zip(&wanted).all(agrees),
            "$ oncebook {arguments}\n{printed}"
        );
    }
}
