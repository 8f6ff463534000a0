use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::*;

/// A fee and a hold, a voucher that another service reserves, the payout, and two steps after it.
fn definition(checks_keys: bool) -> Value {
    let call = |path: &str| json!({"service": "bank", "path": path, "status": "/status/{key}", "done": ["ok"], "failed": ["no"], "checks_keys": checks_keys});
    json!({"sagas": {"trip": {"inputs": ["amount"], "steps": [
        {"name": "fee", "kind": "compensatable", "post": transfer("liabilities:wallet", "income:sales", "1")},
        {"name": "voucher", "kind": "compensatable", "call": call("/voucher"), "undo": call("/release/{voucher.id}")},
        {"name": "reserve", "kind": "compensatable", "hold": transfer("liabilities:wallet", "assets:bank", "{amount}")},
        {"name": "pay", "kind": "pivot", "call": call("/pay")},
        {"name": "settle", "kind": "retriable", "capture": "reserve"},
        {"name": "tell", "kind": "retriable", "call": call("/tell")},
    ]}}})
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Refuses,
    LosesRequest,
    LosesReply,
}

#[derive(Default)]
struct Books {
    troubles: HashMap<&'static str, Trouble>,
    outcomes: HashMap<String, &'static str>,
    executed: Vec<String>,
}

/// A book with 1,000 in the wallet, and a service that checks no keys, so that each copy shows.
struct Stage<'a> {
    place: &'a Place,
    service: Peer,
    books: Arc<Mutex<Books>>,
    admin: String,
}

impl<'a> Stage<'a> {
    fn new(place: &'a Place, checks_keys: bool) -> Self {
        let (admin, books) = (shop(place), Arc::<Mutex<Books>>::default());
        let shared = books.clone();
        let service = Peer::start(move |request| {
            let mut books = shared.lock().unwrap();
            let reply =
                |outcome| Response::Json(200, json!({"id": "v1", "status": outcome}).to_string());
            if let Some(key) = request.path.strip_prefix("/status/") {
                return books.outcomes.get(key).copied().map_or(Response::status(404), reply);
            }
            let trouble = books.troubles.get(request.path.as_str()).copied();
            if trouble == Some(Trouble::LosesRequest) {
                return Response::HangUp;
            }
            let outcome = if trouble == Some(Trouble::Refuses) { "no" } else { "ok" };
            books.outcomes.insert(request.header("idempotency-key").into(), outcome);
            books.executed.extend((outcome == "ok").then(|| request.path.clone()));
            if trouble == Some(Trouble::LosesReply) {
                Response::status(504)
            } else {
                reply(outcome)
            }
        });
        let client = Server::start(place, "");
        client.client(&admin).make("/v1/rules", &definition(checks_keys));
        client
            .client(&admin)
            .make("/v1/entries", &transfer("assets:bank", "liabilities:wallet", "1000"));
        Self { place, service, books, admin }
    }

    fn start(&self, reference: &str) -> String {
        json(self.place, &format!("saga start trip {reference} amount=10"))["id"]
            .as_str()
            .unwrap()
            .into()
    }

    fn variables(&self) -> [(&str, &str); 1] {
        [("ONCEBOOK_HTTP_BANK", &self.service.url)]
    }

    fn trouble(&self, troubles: &[(&'static str, Trouble)]) {
        stop_the_clock(self.place);
        self.books.lock().unwrap().troubles = troubles.iter().copied().collect();
    }

    /// Works, with so many seconds passing between the rounds, and gives the saga's state.
    fn work(&self, id: &str, rounds: &[u32]) -> Value {
        work(self.place, &self.variables());
        for seconds in rounds {
            let_pass(self.place, *seconds);
            work(self.place, &self.variables());
        }
        json(self.place, &format!("saga show {id}"))["state"].take()
    }

    /// Since the last look.
    fn executed(&self) -> String {
        std::mem::take(&mut self.books.lock().unwrap().executed).join(" ")
    }

    /// The balance, once nothing is held.
    #[track_caller]
    fn wallet(&self) -> Value {
        let wallet = json(self.place, "balance liabilities:wallet")[0].take();
        assert_eq!(wallet["balance"], wallet["available"]);
        wallet["balance"].clone()
    }

    fn status_of(&self, arguments: &str) -> Option<i32> {
        run(self.place, arguments).status.code()
    }
}

on_both_stores!(
    fn a_failure_before_the_pivot_undoes_each_step_once_and_one_after_it_undoes_none(
        place: &Place,
    ) {
        let stage = Stage::new(place, false);
        for (refused, executed) in [("/voucher", ""), ("/pay", "/voucher /release/v1")] {
            stage.trouble(&[(refused, Trouble::Refuses)]);
            assert_eq!(stage.work(&stage.start(refused), &[]), "compensated");
            assert_eq!((stage.executed(), stage.wallet()), (executed.into(), json!("1000.00")));
        }
        assert!(
            json(place, "entry list")
                .to_string()
                .contains(r#"trip /pay: the step pay failed: bank says \"no\""#)
        );
        stage.trouble(&[]);
        let large = json(place, "saga start trip large amount=5000")["id"].take();
        assert_eq!(stage.work(large.as_str().unwrap(), &[]), "compensated");
        assert_eq!(
            (stage.executed(), stage.wallet()),
            ("/voucher /release/v1".into(), json!("1000.00"))
        );
        for input in ["amount=1.001", "amount=ten", "", "amount=1 more=2"] {
            assert_eq!(
                stage.status_of(&format!("saga start trip unfit {input}")),
                Some(2),
                "{input}"
            );
        }

        stage.trouble(&[("/pay", Trouble::LosesReply), ("/tell", Trouble::Refuses)]);
        let id = stage.start("late");
        assert_eq!(stage.work(&id, &[]), "unknown");
        let (results, admin) =
            (json(place, &format!("saga show {id}"))["results"].take(), &stage.admin);
        for undo in [
            format!("hold void {}", results["reserve.id"]),
            format!("entry reverse {} --reason r", results["fee.id"]),
        ] {
            let refusal = command(place, &undo).env("ONCEBOOK_TOKEN", admin).output().unwrap();
            assert!(
                String::from_utf8_lossy(&refusal.stderr).contains("relies on it"),
                "{refusal:?}"
            );
        }
        json(place, "account freeze assets:bank");
        assert_eq!(
            (stage.work(&id, &[5]), open_breaks(place)),
            (json!("running"), vec!["stuck_saga".into()])
        );
        assert_eq!(stage.status_of(&format!("saga cancel {id} --reason r")), Some(2));
        json(place, "account unfreeze assets:bank");
        assert_eq!(
            (stage.work(&id, &[5, 5]), open_breaks(place)),
            (json!("running"), vec!["stuck_saga".into()])
        );
        stage.trouble(&[]);
        json(place, &format!("saga retry {id}"));
        assert_eq!((stage.work(&id, &[]), open_breaks(place)), (json!("completed"), vec![]));
        assert_eq!(
            (stage.executed(), stage.wallet(), stage.start("late")),
            ("/voucher /pay /tell".into(), json!("989.00"), id)
        );
        let mut keys: Vec<_> = stage
            .service
            .received()
            .into_iter()
            .filter(|request| request.path == "/tell")
            .collect();
        assert!(keys.len() > 2);
        keys.dedup_by(|a, b| a.header("idempotency-key") == b.header("idempotency-key"));
        assert_eq!((keys.len(), stage.status_of("saga start trip late amount=11")), (1, Some(2)));
        assert_sound(place);
    }

    fn a_compensation_that_fails_is_reported_and_then_happens_once(place: &Place) {
        let stage = Stage::new(place, false);
        stage.trouble(&[("/pay", Trouble::Refuses), ("/release/v1", Trouble::Refuses)]);
        let id = stage.start("a");
        assert_eq!(
            (stage.work(&id, &[5]), open_breaks(place)),
            (json!("compensating"), vec!["stuck_saga".into()])
        );
        json(place, "account freeze income:sales");
        stage.trouble(&[("/release/v1", Trouble::LosesReply)]);
        assert_eq!(stage.work(&id, &[10]), "undo_unknown");
        assert_eq!(
            (stage.work(&id, &[20]), open_breaks(place)),
            (json!("compensating"), vec!["stuck_saga".into()])
        );
        json(place, "account unfreeze income:sales");
        assert_eq!((stage.work(&id, &[5]), open_breaks(place)), (json!("compensated"), vec![]));
        assert_eq!(
            (stage.executed(), stage.wallet()),
            ("/voucher /release/v1".into(), json!("1000.00"))
        );
    }

    fn an_unknown_outcome_is_asked_about_and_never_undone_or_sent_blindly(place: &Place) {
        let stage = Stage::new(place, false);
        stage.trouble(&[("/pay", Trouble::LosesRequest)]);
        let id = stage.start("a");
        assert_eq!((stage.work(&id, &[5, 5]), open_breaks(place)), (json!("unknown"), vec![]));
        stage.trouble(&[]);
        assert_eq!(
            (stage.work(&id, &[900]), open_breaks(place)),
            (json!("unknown"), vec!["stuck_saga".into()])
        );
        assert_eq!(
            (stage.executed(), stage.status_of(&format!("saga cancel {id} --reason r"))),
            ("/voucher".into(), Some(2))
        );
        let proposal = json(
            place,
            &format!("--as clerk saga resolve {id} --step pay --outcome failed --reason asked"),
        );
        assert_eq!(stage.work(&id, &[]), "unknown");
        json(
            place,
            &format!("--as controller proposal approve {}", proposal["id"].as_str().unwrap()),
        );
        assert_eq!((stage.work(&id, &[]), open_breaks(place)), (json!("compensated"), vec![]));
        assert_eq!((stage.executed(), stage.wallet()), ("/release/v1".into(), json!("1000.00")));

        stage.trouble(&[("/voucher", Trouble::LosesReply)]);
        let id = stage.start("b");
        assert_eq!(stage.work(&id, &[]), "unknown");
        assert_eq!(json(place, &format!("saga cancel {id} --reason r"))["state"], "unknown");
        assert_eq!(
            (stage.work(&id, &[5]), stage.executed()),
            (json!("compensated"), "/voucher /release/v1".into())
        );

        // A service that could not be reached has surely done nothing.
        let (id, closed) = (
            stage.start("c"),
            std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap(),
        );
        work(place, &[("ONCEBOOK_HTTP_BANK", &format!("http://{closed}"))]);
        assert_eq!(json(place, &format!("saga cancel {id} --reason r"))["state"], "compensated");
        assert_eq!(stage.wallet(), "1000.00");
    }

    fn a_crash_inside_any_step_leaves_one_effect(place: &Place) {
        let stage = Stage::new(place, true);
        let forwards = [
            "voucher.unsent",
            "voucher.sent",
            "reserve.uncommitted",
            "pay.unsent",
            "pay.sent",
            "settle.uncommitted",
            "tell.unsent",
            "tell.sent",
        ];
        for point in forwards {
            let id = stage.start(point);
            crash_at(place, &format!("saga.{point}"), &stage.variables());
            assert_eq!(
                (stage.work(&id, &[20, 5]), stage.executed()),
                (json!("completed"), "/voucher /pay /tell".into()),
                "{point}"
            );
        }
        let died = command(place, "saga start trip first amount=10")
            .env("ONCEBOOK_CRASH_AT", "saga.fee.uncommitted")
            .status();
        assert_eq!((died.unwrap().code(), stage.wallet()), (None, json!("912.00")));
        stage.trouble(&[("/pay", Trouble::Refuses)]);
        for point in ["reserve.uncommitted", "voucher.unsent", "voucher.sent", "fee.uncommitted"] {
            let id = stage.start(&format!("undo.{point}"));
            crash_at(place, &format!("saga.undo.{point}"), &stage.variables());
            assert_eq!(
                (stage.work(&id, &[20, 5]), stage.executed()),
                (json!("compensated"), "/voucher /release/v1".into()),
                "{point}"
            );
        }
        assert_eq!((stage.wallet(), place.count("entry")), (json!("912.00"), 1 + 2 * 12));
        assert_sound(place);
    }

    fn a_saga_from_before_a_restore_asks_about_each_call_first(place: &Place) {
        let stage = Stage::new(place, false);
        let id = stage.start("a");
        json(place, "backup before");
        assert_eq!(
            (stage.work(&id, &[]), stage.executed()),
            (json!("completed"), "/voucher /pay /tell".into())
        );
        let copy = &place.another();
        json(copy, &format!("restore {}", place.folder().join("before").display()));
        json(copy, "resume");
        let restored = Stage { place: copy, ..stage };
        assert_eq!(
            (restored.work(&id, &[]), restored.executed()),
            (json!("completed"), String::new())
        );
    }

    fn a_cancel_that_races_the_pivot_either_wins_or_is_refused(place: &Place) {
        let stage = Stage::new(place, false);
        let servers = [(); 2].map(|()| Server::start_with(place, "", &stage.variables()));
        let ends = in_parallel(24, |number| {
            let client = servers[number % 2].client(&stage.admin);
            let id = client.make("/v1/sagas", &json!({"name": "trip", "reference": number.to_string(), "input": {"amount": "10"}}));
            let saga = || client.get(&format!("/v1/sagas/{id}")).body;
            while saga()["history"].as_array().unwrap().len() < number % 8 {}
            let is_canceled =
                client.post(&format!("/v1/sagas/{id}/cancel"), &id, &json!({"reason": "r"})).status
                    == 200;
            until("it has ended", || saga()["due_at"].is_null());
            assert_eq!(saga()["state"], if is_canceled { "compensated" } else { "completed" });
            is_canceled
        });
        let (completed, executed) =
            (ends.iter().filter(|is_canceled| !**is_canceled).count(), stage.executed());
        let [paid, reserved, released] =
            ["/pay", "/voucher", "/release"].map(|path| executed.matches(path).count());
        assert_eq!(
            (paid, reserved - released, stage.wallet()),
            (completed, completed, json!(format!("{}.00", 1000 - 11 * completed)))
        );
    }
);

#[test]
#[ignore = "needs Python: run scripts/test"]
fn the_manuals_withdrawal_works_with_its_provider() {
    let place = &Place::sqlite();
    place.write("oncebook.toml", block_of("sagas.md", "toml oncebook.toml"));
    check(place, &block_of("sagas.md", "console"));
    let mut provider = Command::new("python3")
        .args(["../../docs/clients/provider.py", "0"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let url = BufReader::new(provider.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    for amount in ["13.00", "99.00"] {
        json(place, &format!("saga start withdrawal {amount} customer=7 amount={amount} iban=X"));
    }
    let _server = Server::start_with(place, "", &[("ONCEBOOK_HTTP_PROVIDER", &url)]);
    until("all have ended", || {
        place.sql("SELECT 1 FROM saga_progress WHERE due_at IS NOT NULL").unwrap().is_empty()
    });
    provider.kill().and_then(|()| provider.wait()).unwrap();
    assert_eq!(
        ["liabilities:wallet", "liabilities:payouts", "assets"]
            .map(|account| balance(place, account)),
        ["-124.00", "0.00", "-124.00"]
    );
}
