use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::*;

fn add(place: &Place, name: &str, receiver: &Peer, options: &str) -> String {
    let add = format!(
        "webhook add {name} {}/hooks/s3cr3t --allow-private --types entry.posted {options}",
        receiver.url
    );
    json(place, &add)["secret"].as_str().unwrap().into()
}

/// A receiver whose answer the test can change.
fn receiver_that_says(first: Response) -> (Peer, impl Fn(Response)) {
    let answer = Arc::new(Mutex::new(first));
    let shared = answer.clone();
    (Peer::start(move |_| shared.lock().unwrap().clone()), move |next| {
        *answer.lock().unwrap() = next
    })
}

fn got(receiver: &Peer) -> Vec<String> {
    receiver.received().iter().map(|request| request.header("webhook-id").into()).collect()
}

fn is_signed(request: &Received, secret: &str) -> bool {
    let headers =
        request.headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    standardwebhooks::Webhook::new(secret)
        .unwrap()
        .verify(request.body.as_bytes(), &headers.collect())
        .is_ok()
}

on_both_stores!(
    fn every_attempt_passes_the_official_verifier_through_a_rotation(place: &Place) {
        shop(place);
        stop_the_clock(place);
        let (receiver, say) = receiver_that_says(Response::status(500));
        let old = add(place, "shop", &receiver, "");
        post_sales(place, 0..2);
        work(place, &[]);
        work(place, &[]);
        let_pass(place, 3);
        assert_eq!((work(place, &[])["deliver_events"].take(), receiver.count()), (json!(0), 1));
        say(Response::status(204));
        let_pass(place, 3);
        work(place, &[]);
        let new =
            json(place, "webhook rotate shop --grace 3600")["secret"].as_str().unwrap().to_owned();
        post_sales(place, 2..3);
        work(place, &[]);
        let_pass(place, 3600);
        post_sales(place, 3..4);
        work(place, &[]);

        let posted = posted_ids(place);
        assert_eq!(got(&receiver), [&posted[..1], &posted].concat());
        let signed: Vec<_> = receiver
            .received()
            .iter()
            .map(|request| [&old, &new].map(|secret| is_signed(request, secret)))
            .collect();
        assert_eq!(
            signed,
            [[true, false], [true, false], [true, false], [true, true], [false, true]]
        );
        let shown =
            ["events", "audit", "webhook list"].map(|read| json(place, read).to_string()).concat();
        assert!(!shown.contains("whsec_") && !shown.contains("s3cr3t"));
    }

    fn receivers_that_fail_are_seen_and_hold_up_no_other(place: &Place) {
        shop(place);
        let (elsewhere, healthy) =
            (Peer::start(|_| Response::status(200)), Peer::start(|_| Response::status(200)));
        let hanging = Peer::start(|_| {
            std::thread::sleep(Duration::from_secs(600));
            Response::HangUp
        });
        let failing = [
            ("redirecting", Response::Head(format!("307 There\r\nLocation: {}", elsewhere.url))),
            ("gone", Response::status(410)),
            ("busy", Response::Head("429 Later\r\nRetry-After: 1800".into())),
            ("rude", Response::HangUp),
        ];
        let failing = failing.map(|(name, answer)| (name, receiver_that_says(answer).0));
        add(place, "hanging", &hanging, "");
        failing.iter().for_each(|(name, receiver)| drop(add(place, name, receiver, "")));
        add(place, "healthy", &healthy, "");
        let _server = Server::start(place, "");
        post_sales(place, 0..50);
        let show = |name: &str| json(place, &format!("webhook show {name}"));
        until("the healthy one has all", || healthy.count() == 50 && hanging.count() == 1);
        until("each has failed", || failing.iter().all(|(name, _)| show(name)["failures"] != 0));
        assert_eq!((got(&healthy), elsewhere.count()), (posted_ids(place), 0));
        assert_eq!(
            (show("gone")["state"].take(), open_breaks(place)),
            (json!("paused"), vec!["failing_subscriber".into()])
        );
        assert_eq!(run(place, "webhook list").status.code(), Some(1));

        let_pass(place, 1000);
        until("the others have tried again", || {
            failing[0].1.count() > 1 && failing[3].1.count() > 1
        });
        assert_eq!([failing[1].1.count(), failing[2].1.count()], [1, 1]);
        assert!(
            failing
                .iter()
                .all(|(_, receiver)| got(receiver).iter().all(|id| *id == got(&healthy)[0]))
        );
    }

    fn a_person_can_skip_pause_and_replay_and_nothing_else_drops_an_event(place: &Place) {
        shop(place);
        let receiver = Peer::start(|request| {
            Response::status(if request.body.contains("R1\"") { 400 } else { 200 })
        });
        add(place, "shop", &receiver, "");
        post_sales(place, 0..3);
        let posted = posted_ids(place);
        for _ in 0..6 {
            assert_eq!(open_breaks(place), [""; 0]);
            work(place, &[]);
            let_pass(place, 1200);
        }
        assert_eq!(open_breaks(place), ["failing_subscriber"]);
        assert!(json(place, "webhook show shop")["problem"].as_str().unwrap().contains(&posted[1]));
        assert_eq!(
            run(place, &format!("webhook skip shop {} --reason r", posted[0])).status.code(),
            Some(2)
        );
        json(place, &format!("webhook skip shop {} --reason \"It is handled by hand\"", posted[1]));
        json(place, "webhook pause shop");
        assert_eq!(work(place, &[])["deliver_events"], 0);
        json(place, "webhook resume shop");
        assert_eq!(
            (work(place, &[])["deliver_events"].take(), open_breaks(place)),
            (json!(1), vec![])
        );
        assert!(json(place, "audit").to_string().contains("It is handled by hand"));

        json(place, &format!("webhook replay shop --from {}", posted[2]));
        work(place, &[]);
        json(place, "webhook replay shop --from start");
        work(place, &[]);
        let expected = [0, 1, 1, 1, 1, 1, 1, 2, 2, 0, 1].map(|at| posted[at].clone());
        assert_eq!(got(&receiver), expected);
        assert_sound(place);
    }

    fn a_batch_that_failed_comes_again_as_it_was(place: &Place) {
        shop(place);
        let (receiver, say) = receiver_that_says(Response::status(503));
        let secret = add(place, "shop", &receiver, "--batch 4");
        post_sales(place, 0..2);
        work(place, &[]);
        post_sales(place, 2..7);
        say(Response::status(200));
        json(place, "webhook resume shop");
        work(place, &[]);
        let (requests, posted) = (receiver.received(), posted_ids(place));
        let lists: Vec<_> = requests
            .iter()
            .map(|request| ids(&serde_json::from_str(&request.body).unwrap()))
            .collect();
        assert_eq!(lists, [&posted[..2], &posted[..2], &posted[2..6], &posted[6..]]);
        assert!(
            got(&receiver)[0] == got(&receiver)[1]
                && requests.iter().all(|request| is_signed(request, &secret))
        );
    }

    fn a_crash_before_or_after_sending_loses_nothing_and_keeps_the_id(place: &Place) {
        shop(place);
        let receiver = Peer::start(|_| Response::status(200));
        add(place, "shop", &receiver, "");
        post_sales(place, 0..2);
        crash_at(place, "relay.unsent", &[]);
        assert_eq!(receiver.count(), 0);
        crash_at(place, "relay.sent", &[]);
        work(place, &[]);
        let (requests, posted) = (receiver.received(), posted_ids(place));
        assert_eq!(
            (got(&receiver), &requests[0].body),
            ([&posted[..1], &posted].concat(), &requests[1].body)
        );
    }

    fn a_holder_that_was_frozen_cannot_move_the_cursor(place: &Place) {
        shop(place);
        let gate = Arc::new(Mutex::new(()));
        let (closed, shared, is_first) = (gate.lock().unwrap(), gate.clone(), Mutex::new(true));
        let receiver = Peer::start(move |_| {
            if std::mem::take(&mut *is_first.lock().unwrap()) {
                drop(shared.lock());
            }
            Response::status(200)
        });
        add(place, "shop", &receiver, "");
        post_sales(place, 0..5);
        let server = Server::start(place, "");
        until("it is sending", || receiver.count() == 1);
        let frozen = place.freeze(&server.process);
        drop(closed);
        // This waits until the lease has run out.
        assert_eq!(work(place, &[])["deliver_events"], 5);
        drop(frozen);
        post_sales(place, 5..6);
        until("it sends again", || got(&receiver).last() == posted_ids(place).last());
        let posted = posted_ids(place);
        assert_eq!(got(&receiver), [&posted[..1], &posted].concat());
    }

    fn a_private_address_is_refused_also_behind_a_name(place: &Place) {
        shop(place);
        let receiver = Peer::start(|_| Response::status(200));
        let port = receiver.url.rsplit(':').next().unwrap();
        for host in [
            "https://127.0.0.1",
            "https://[::ffff:127.0.0.1]",
            "http://localhost",
            "https://me:pw@localhost",
            "ftp://localhost",
        ] {
            assert_eq!(
                run(place, &format!("webhook add shop {host}:{port}/")).status.code(),
                Some(2),
                "{host}"
            );
        }
        json(place, &format!("webhook add shop https://localhost:{port}/"));
        post_sales(place, 0..1);
        work(place, &[]);
        assert!(
            json(place, "webhook show shop")["problem"]
                .as_str()
                .unwrap()
                .contains("the address is private")
        );
    }
);
