//! Lost replies, kills and a failing store, around the moment that a file leaves.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Instant;

use super::*;

const HTTP: &str = "transport = { http = 'bank', timeout_seconds = 2 }";

struct HttpBank {
    process: Child,
    url: String,
}

impl HttpBank {
    fn start(place: &Place, options: &str) -> Self {
        let mut bank =
            command(place, &format!("sandbox-bank bank --json --listen 127.0.0.1:0 {options}"));
        let mut process = bank.stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self {
            url: serde_json::from_str::<Value>(&ready).unwrap()["url"].as_str().unwrap().into(),
            process,
        }
    }

    fn is_worked_with(&self, place: &Place) {
        work(place, &[("ONCEBOOK_HTTP_BANK", &self.url)]);
    }
}

impl Drop for HttpBank {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

fn refuse_commits(place: &Place, is_refusing: bool) {
    let change = match (place.is_postgres(), is_refusing) {
        (true, true) => "ALTER TABLE chain ADD CONSTRAINT no_room CHECK (false) NOT VALID",
        (true, false) => "ALTER TABLE chain DROP CONSTRAINT no_room",
        (false, true) => {
            "CREATE TRIGGER no_room BEFORE INSERT ON chain BEGIN SELECT RAISE(ABORT, 'full'); END"
        }
        (false, false) => "DROP TRIGGER no_room",
    };
    place.sql(change).unwrap();
}

on_both_stores!(
    fn a_lost_reply_and_a_denial_never_pay_twice(place: &Place) {
        for (conduct, checks, copies) in [
            ("--lose-reply", false, 1),
            ("--time-out", false, 1),
            ("--lose-reply --check-duplicates", true, 4),
        ] {
            let place = &place.another();
            employer(place, &[SEPA, HTTP, &format!("checks_duplicates = {checks}")]);
            let before = approved(place, "pay", 1..4);
            let bank = HttpBank::start(place, &format!("{conduct} --acknowledge-late 3600"));
            for _ in 0..6 {
                bank.is_worked_with(place);
                let_pass(place, 600);
            }
            let held = shown(place, "pay");
            assert_eq!(
                json!([
                    held["state"],
                    held["copies_sent"],
                    held["sha256"],
                    executions(place),
                    open_breaks(place)
                ]),
                json!(["unknown", copies, before["sha256"], 3, ["unknown_outcome"]])
            );
            assert_eq!(balance(place, "liabilities:clearing:main"), "300.06");
            refusal(place, "run cancel pay --reason r");
            refusal(place, &creation("anew"));
            refusal(place, &format!("{} --reissue", creation("anew")));
            drop(bank);
            bank_works(place, "--catch-up");
            HttpBank::start(place, "").is_worked_with(place);
            assert_eq!(of_each_payment(place, "pay", "state"), ["settled"; 3]);
            assert_all_done(place, 3);
        }
    }

    fn the_rejection_of_a_second_copy_releases_nothing(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        let run = approved(place, "pay", 1..3);
        work(place, &[]);
        bank_works(place, "--acknowledge-late 3600");
        refusal(place, "--as clerk run resend pay --reason r");
        json(place, "--as controller run resend pay --reason r");
        work(place, &[]);
        assert_eq!(bank_works(place, "--check-duplicates"), 1);
        let first = &of_each_payment(place, "pay", "end_to_end_id")[0];
        for report in [
            status_report(&run, "RJCT DU04", &[]),
            status_report(&run, "PART", &[(first, "RJCT AM05")]),
        ] {
            answer(place, &report);
            assert_eq!(of_each_payment(place, "pay", "state"), ["submitted"; 2]);
            assert_eq!(balance(place, "liabilities:clearing:main"), "200.03");
        }
        refusal(place, &format!("{} --reissue", creation("anew")));
        bank_works(place, "--catch-up");
        work(place, &[]);
        assert_all_done(place, 2);
    }

    fn a_crash_at_any_point_sends_at_most_one_copy_unasked(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        for (number, (point, state, copies)) in (1..).zip([
            ("approved", "submitted", 1),
            ("unsent", "unknown", 0),
            ("uploaded", "unknown", 0),
            ("sent", "submitted", 1),
        ]) {
            approved(place, point, number..number + 1);
            crash_at(place, &format!("payment.{point}"), &[]);
            work(place, &[]);
            assert_eq!(
                json!([shown(place, point)["state"], bank_works(place, "")]),
                json!([state, copies]),
                "{point}"
            );
        }
        json(place, "--as controller run resend unsent --reason r");
        with_a_second_person(place, "run resolve uploaded --finding unpaid --reason r");
        write_payees(place, 3..4);
        json(place, &format!("{} --reissue", creation("anew")));
        json(place, "--as controller run approve anew");
        work(place, &[]);
        bank_works(place, "");
        work(place, &[]);
        assert_all_done(place, 4);
    }

    fn two_hundred_kills_need_no_repair(place: &Place) {
        let mut dice = dice();
        employer(place, &[SEPA, FOLDER, "checks_duplicates = true"]);
        let (mut kills, mut runs) = (0, 0);
        let mut lifetimes = [std::time::Duration::ZERO; 4];
        while kills < 200 {
            write_payees(place, runs * 50..runs * 50 + 50);
            let name = format!("pay{runs}");
            let steps = [
                creation(&name),
                format!("--as controller run approve {name}"),
                "work --once".into(),
                "work --once".into(),
            ];
            for (step, lifetime) in steps.iter().zip(&mut lifetimes) {
                for _ in 0..4 {
                    let mut process = command(place, step).stdout(Stdio::null()).spawn().unwrap();
                    std::thread::sleep(*lifetime * dice.u32(..100) / 100);
                    process.kill().unwrap();
                    kills += u32::from(process.wait().unwrap().code().is_none() && runs > 0);
                    place.sql("DELETE FROM lease").unwrap();
                }
                let started = Instant::now();
                json(place, step);
                *lifetime = started.elapsed();
                bank_works(place, "--check-duplicates");
            }
            let_pass(place, 60);
            runs += 1;
        }
        until("every run is completed", || {
            let_pass(place, 60);
            bank_works(place, "--check-duplicates");
            work(place, &[]);
            json(place, "run list")["items"]
                .as_array()
                .unwrap()
                .iter()
                .all(|run| run["state"] == "completed")
        });
        assert_all_done(place, runs as usize * 50);
        let copies = fs::read_dir(place.folder().join("bank/taken")).unwrap();
        assert_eq!(
            copies
                .map(|copy| fs::read(copy.unwrap().path()).unwrap())
                .collect::<BTreeSet<_>>()
                .len() as u64,
            runs
        );
    }

    fn a_store_that_fails_around_the_call_gives_one_copy_and_no_false_success(place: &Place) {
        employer(place, &[SEPA, "transport.http = 'bank'"]);
        approved(place, "pay", 1..3);
        let ((has_come, arrival), (answer_now, go_on)) = (mpsc::channel(), mpsc::channel());
        let go_on = Mutex::new(go_on);
        let bank = Peer::start(move |request| {
            if request.method == "PUT" {
                has_come.send(()).unwrap();
                go_on.lock().unwrap().recv().unwrap()
            }
            Response::Json(200, "[]".into())
        });
        let variables = [("ONCEBOOK_HTTP_BANK", bank.url.as_str())];
        let start_work =
            || command(place, "work --once").envs(variables).stderr(Stdio::null()).spawn().unwrap();
        let copies = || bank.received().iter().filter(|request| request.method == "PUT").count();

        refuse_commits(place, true);
        assert!(!start_work().wait().unwrap().success());
        assert_eq!((copies(), shown(place, "pay")["state"].take()), (0, json!("approved")));
        refuse_commits(place, false);

        let mut worker = start_work();
        arrival.recv().unwrap();
        refuse_commits(place, true);
        answer_now.send(()).unwrap();
        assert!(!worker.wait().unwrap().success());
        assert_eq!(shown(place, "pay")["state"], "unknown");
        refuse_commits(place, false);
        work(place, &variables);
        assert_eq!((copies(), shown(place, "pay")["state"].take()), (1, json!("submitted")));
        assert_sound(place);
    }

    fn many_workers_send_one_copy(place: &Place) {
        employer(place, &[SEPA, HTTP]);
        let bank = HttpBank::start(place, "--say-pending --lump");
        approved(place, "pay", 1..6);
        in_parallel(4, |_| bank.is_worked_with(place));
        bank.is_worked_with(place);
        assert_all_done(place, 5);
    }
);
