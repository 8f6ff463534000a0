//! Each job is killed at moments all through its run, and must end with the books of a clean run.

use std::fmt::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::*;

const ROWS: usize = 50_000;

const JOBS: [(&str, &str); 6] = [
    ("init", "SELECT kind FROM event"),
    ("post keyed.csv --open-accounts", POSTINGS),
    ("post keyless.csv --open-accounts", POSTINGS),
    (
        "import bank.csv --source bank",
        "SELECT booked_on, amount, reference FROM statement_line ORDER BY id",
    ),
    (
        "load bank.csv --dataset bank --key reference,date",
        "SELECT s.key, o.point, o.revision, o.cells FROM series s JOIN observation o ON o.series_id = s.id ORDER BY 1, 2",
    ),
    (
        "reconcile --account assets:bank --source bank --as-of 2027-03-01",
        "SELECT CAST(match_id AS TEXT), item_id, rule FROM match_item UNION ALL SELECT subject, amount, side FROM break_case ORDER BY 1, 2",
    ),
];

const POSTINGS: &str = "SELECT e.key, a.name, p.amount, p.version
    FROM posting p JOIN entry e ON e.position = p.position JOIN account a ON a.id = p.account_id ORDER BY 1, 2";

fn write_files(places: [&Place; 2]) {
    let mut dice = dice();
    let mut keyed = "key,effective_on,debit,credit,amount,currency,reference\n".to_owned();
    let (mut keyless, mut bank) = (keyed.clone(), "date,amount,currency,reference\n".to_owned());
    for number in 0..ROWS {
        let (day, euros) = (dice.u8(1..29), dice.u8(1..));
        writeln!(
            keyed,
            "k{number},2027-01-{day:02},assets:bank,income:i{},{euros},EUR,R{number}",
            dice.u8(..)
        )
        .unwrap();
        writeln!(keyless, ",2027-01-{day:02},assets:till,income:till,{euros},EUR,").unwrap();
        if number % 50 > 0 {
            writeln!(bank, "2027-01-{day:02},{euros},EUR,R{number}").unwrap();
        }
    }
    for place in places {
        for (name, text) in [("keyed.csv", &keyed), ("keyless.csv", &keyless), ("bank.csv", &bank)]
        {
            place.write(name, text);
        }
    }
}

/// Returns whether the job was still running.
pub fn kill_when(place: &Place, job: &str, is_time: impl Fn() -> bool) -> bool {
    let mut process = command(place, job).stdout(Stdio::null()).spawn().unwrap();
    while process.try_wait().unwrap().is_none() && !is_time() {
        std::thread::sleep(Duration::from_micros(200));
    }
    process.kill().unwrap();
    process.wait().unwrap().code().is_none()
}

on_both_stores!(
    fn a_killed_job_run_again_gives_the_books_of_a_clean_run(place: &Place) {
        let clean = place.another();
        write_files([place, &clean]);
        for (job, contents) in JOBS {
            let started = Instant::now();
            json(&clean, job);
            let took = started.elapsed();

            if job.starts_with("post") {
                let (before, last) =
                    (place.count("entry"), || place.sql("SELECT position FROM head"));
                let at_first = last();
                assert!(kill_when(place, job, || last() != at_first));
                assert!(
                    (before + 1..before + ROWS as u64).contains(&place.count("entry")),
                    "{job} was not stopped halfway"
                );
            }
            let landed = [0, 20, 40, 55, 70, 85].map(|percent| {
                let deadline = Instant::now() + took * percent / 100;
                kill_when(place, job, || Instant::now() > deadline)
            });
            assert!(landed.contains(&true), "{job} was never killed");
            json(place, job);
            assert!(place.sql(contents).unwrap() == clean.sql(contents).unwrap(), "{job}");
        }
        let verification = json(place, "verify");
        assert!(verification["ok"] == true && verification["entries"] == 2 * ROWS);
    }
);
