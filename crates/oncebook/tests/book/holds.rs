use std::time::{Duration, Instant};

use crate::support::*;

fn hold(book: &Book, key: &str, entry: NewEntry, expires_in_seconds: Option<u32>) -> Result<Hold> {
    book.execute(
        Call::by(&me()).key(key),
        &PlaceHold { entry, expires_at: None, expires_in_seconds },
    )
}

fn capture(book: &Book, key: &str, hold: &Hold, amount: &str, keep_open: bool) -> Result<Hold> {
    let command = CaptureHold {
        id: hold.id.clone(),
        amount: amount.parse().ok(),
        keep_open,
        effective_on: None,
    };
    book.execute(Call::by(&me()).key(key), &command)
}

fn funded(place: &Place) -> Book {
    let book = sandbox(place, "2027-01-04T09:00:00Z");
    book.post(&me(), top_up("t", "100")).unwrap();
    book
}

fn wallet(book: &Book) -> [String; 2] {
    [balance(book, "liabilities:wallet"), available(book, "liabilities:wallet")]
}

on_both_stores!(
    fn a_hold_counts_against_limits_until_it_ends(place: &Place) {
        let book = funded(place);
        let first = hold(&book, "a", withdrawal("", "70"), None).unwrap();
        assert_eq!(wallet(&book), ["100.00", "30.00"]);
        assert_eq!(code(book.post(&me(), withdrawal("w", "31"))), Code::InsufficientFunds);
        // Money that is only promised cannot be spent.
        hold(&book, "in", top_up("", "500"), None).unwrap();
        assert_eq!(code(hold(&book, "b", withdrawal("", "31"), None)), Code::InsufficientFunds);

        let voided = book.run(&VoidHold { id: first.id.clone() }).unwrap();
        assert_eq!(
            (voided.state, wallet(&book)),
            (HoldState::Voided, ["100.00", "100.00"].map(String::from))
        );
        assert_eq!(code(capture(&book, "c", &first, "", false)), Code::WrongState);
        let then = accounts(&book, "liabilities", None, Some(first.history[0].at));
        assert_eq!((then[0].available.to_string(), verified(&book)), ("30.00".into(), 1));
    }

    fn a_past_day_counts_only_its_own_holds(place: &Place) {
        let book = funded(place);
        set_clock(&book, "2027-01-05T00:00:01Z");
        hold(&book, "a", withdrawal("", "70"), None).unwrap();
        let on = |day: &str| {
            accounts(&book, "liabilities", day.parse().ok(), None)[0].available.to_string()
        };
        assert_eq!([on("2027-01-04"), on("2027-01-05")], ["100.00", "30.00"]);
    }

    fn a_hold_needs_a_key_and_a_retry_reserves_nothing_more(place: &Place) {
        let book = funded(place);
        assert_eq!(
            code(book.run(&request::<PlaceHold>(json!(withdrawal("", "10"))))),
            Code::KeyMissing
        );
        let first = hold(&book, "a", withdrawal("", "10.00"), None);
        assert_eq!(hold(&book, "a", withdrawal("", "10.0"), None), first);
        assert!(
            refusal(hold(&book, "a", withdrawal("", "11"), None))
                .detail
                .contains("postings[0].debit")
        );
        assert_eq!(wallet(&book), ["100.00", "90.00"]);
    }

    fn captures_take_their_share_of_each_posting_and_never_more_than_was_held(place: &Place) {
        let book = funded(place);
        let with_a_fee = json!({"reference": "R", "postings": [{"account": "liabilities:wallet", "debit": "100"},
            {"account": "assets:bank", "credit": "97"}, {"account": "income:sales", "credit": "3"}]});
        let placed = hold(&book, "a", request(with_a_fee), None).unwrap();
        let part = capture(&book, "c1", &placed, "33.33", true).unwrap();
        assert_eq!(
            lines(&part.remaining),
            ["liabilities:wallet 66.67", "assets:bank -64.67", "income:sales -2.00"]
        );
        assert_eq!(code(capture(&book, "c2", &placed, "66.68", false)), Code::ExceedsHold);

        let done = capture(&book, "c3", &placed, "10", false).unwrap();
        assert_eq!(
            (done.state, done.entries.len(), wallet(&book)),
            (HoldState::Captured, 2, ["56.67", "56.67"].map(String::from))
        );
        let entry = book.ask(&GetEntry { id: done.entries[1].clone() }).unwrap().entry;
        assert_eq!((entry.reference.as_str(), entry.details.hold), ("R", Some(placed.id)));
        assert_eq!(
            done.history.iter().map(|step| step.transition.as_str()).collect::<Vec<_>>(),
            ["placed", "partly_captured", "captured"]
        );
        assert_eq!(verified(&book), 3);
    }

    fn an_expired_hold_cannot_be_captured_and_is_released_once(place: &Place) {
        let book = funded(place);
        let placed: Vec<Hold> = (0..120)
            .map(|n| hold(&book, &n.to_string(), withdrawal("", "0.50"), Some(60)).unwrap())
            .collect();
        assert_eq!(book.work_once().unwrap().jobs["expire_holds"], Some(0));
        set_clock(&book, "2027-01-04T09:05:00Z");
        assert_eq!(code(capture(&book, "c", &placed[0], "", false)), Code::WrongState);
        let expired = in_parallel(3, |_| {
            crate::support::book(place).work_once().unwrap().jobs["expire_holds"].unwrap()
        });
        assert_eq!(
            (expired.iter().sum::<u64>(), wallet(&book)),
            (120, ["100.00", "100.00"].map(String::from))
        );
        let listed = book
            .ask(&ListHolds { state: Some(HoldState::Expired), ..ListHolds::default() })
            .unwrap();
        assert_eq!((listed.items.len(), verified(&book)), (120, 1));
    }

    fn racing_captures_voids_and_expiry_release_a_hold_once(place: &Place) {
        let books = [funded(place), book(place)];
        for round in 0..12 {
            let placed =
                hold(&books[0], &format!("h{round}"), withdrawal("", "5"), Some(60)).unwrap();
            let before: Decimal = balance(&books[0], "liabilities:wallet").parse().unwrap();
            let won = in_parallel(10, |racer| {
                let (book, key) = (&books[racer % 2], format!("{round}-{racer}"));
                match racer {
                    0 => book.run(&VoidHold { id: placed.id.clone() }).is_ok(),
                    1 => book
                        .run(&SetClock { to: None, advance_seconds: Some(61), stop: false })
                        .and_then(|_| book.work_once())
                        .is_err(),
                    _ => capture(book, &key, &placed, "2", racer > 3).is_ok(),
                }
            });
            let captures = won[2..].iter().filter(|won| **won).count();
            let ended = books[1].ask(&GetHold { id: placed.id }).unwrap();
            assert!(
                captures <= 2
                    && ended.entries.len() == captures
                    && HOLD_LIFECYCLE.is_terminal(ended.state),
                "{ended:?}"
            );
            let left = before.plus(Decimal::new(-2 * captures as i128, 0)).unwrap().to_string();
            assert_eq!(wallet(&books[0]), [left.clone(), left]);
        }
        verified(&books[0]);
    }

    fn many_clients_never_overdraw_and_every_snapshot_conserves_value(place: &Place) {
        let (books, seed) = ([shop(place), book(place)], dice().u64(..));
        let purse = |number: usize| format!("assets:purse:{number}");
        for number in 0..8 {
            books[0]
                .run(&OpenAccount {
                    no_overdraft: true,
                    ..OpenAccount::new(name(&purse(number)), "EUR".parse().unwrap())
                })
                .unwrap();
            books[0]
                .post(&me(), transfer(&purse(number), &purse(number), "income:sales", "20"))
                .unwrap();
        }
        let answers = in_parallel(64, |client| {
            let (book, mut dice) =
                (&books[client % 2], fastrand::Rng::with_seed(seed.wrapping_add(client as u64)));
            let step = |step| {
                let [a, b, c, d] = [(); 4].map(|()| purse(dice.usize(..8)));
                let mut entry = transfer("", &a, &b, &dice.u8(1..15).to_string());
                entry.postings.extend(transfer("", &c, &d, "3").postings);
                let purses = accounts(book, "assets:purse", None, None);
                assert_eq!(
                    purses.iter().map(|purse| purse.balance.at_scale(0).unwrap()).sum::<i128>(),
                    160
                );
                assert!(purses.iter().all(|purse| !purse.available.is_negative()));
                let key = format!("{client}-{step}");
                let done = match dice.u8(..4) {
                    0 => hold(book, &key, entry, None)
                        .map(|hold| {
                            if dice.bool() {
                                capture(book, &key, &hold, "", false)
                            } else {
                                book.run(&VoidHold { id: hold.id })
                            }
                            .unwrap()
                        })
                        .map(drop),
                    _ => book.post(&me(), NewEntry { key: key.into(), ..entry }).map(drop),
                };
                done.map_err(|error| code::<()>(Err(error)))
            };
            (0..6).map(step).collect::<Vec<_>>()
        })
        .concat();
        assert!(answers.contains(&Ok(())) && answers.contains(&Err(Code::InsufficientFunds)));
        assert!(
            answers.iter().all(|answer| matches!(answer, Ok(()) | Err(Code::InsufficientFunds)))
        );
        // It replays the journal one entry at a time, with each limit checked after each.
        verified(&books[1]);
    }

    fn limits_and_status_bind_entries_and_holds(place: &Place) {
        let book = funded(place);
        let limit = |credit_limit: &str, ceiling: &str| {
            book.run(&SetLimits {
                name: name("liabilities:wallet"),
                credit_limit: credit_limit.parse().ok(),
                ceiling: ceiling.parse().ok(),
            })
        };
        assert_eq!(code(limit("50", "99")), Code::CeilingExceeded);
        limit("50", "120").unwrap();
        let promised = hold(&book, "in", top_up("", "15"), None).unwrap();
        assert_eq!(code(book.post(&me(), top_up("a", "6"))), Code::CeilingExceeded);
        book.post(&me(), withdrawal("b", "150")).unwrap();
        assert_eq!(
            (code(book.post(&me(), withdrawal("c", "0.01"))), code(limit("0", "none"))),
            (Code::InsufficientFunds, Code::InsufficientFunds)
        );

        let wallet = json!({"name": "liabilities:wallet"});
        book.run(&request::<FreezeAccount>(wallet.clone())).unwrap();
        for refused in [
            book.post(&me(), top_up("d", "1")).map(drop),
            capture(&book, "e", &promised, "", false).map(drop),
        ] {
            assert_eq!(code(refused), Code::AccountFrozen);
        }
        book.run(&request::<UnfreezeAccount>(wallet.clone())).unwrap();
        book.post(&me(), top_up("f", "50")).unwrap();
        assert_eq!(code(book.run(&request::<CloseAccount>(wallet.clone()))), Code::AccountNotEmpty);
        book.run(&VoidHold { id: promised.id }).unwrap();
        book.run(&request::<CloseAccount>(wallet.clone())).unwrap();
        assert_eq!(
            code(crate::support::book(place).post(&me(), top_up("g", "1"))),
            Code::AccountClosed
        );
        assert_eq!(
            (code(book.run(&request::<UnfreezeAccount>(wallet))), verified(&book)),
            (Code::WrongState, 3)
        );
    }

    fn another_process_takes_over_a_job_whose_holder_has_died(place: &Place) {
        let book = funded(place);
        hold(&book, "a", withdrawal("", "10"), Some(60)).unwrap();
        set_clock(&book, "2027-01-05T00:00:00Z");
        let (started, soon) = (Instant::now(), jiff::Timestamp::now() + Duration::from_secs(2));
        let soon = if place.is_postgres() {
            format!("'{soon}'")
        } else {
            soon.as_microsecond().to_string()
        };
        place
            .sql(&format!("INSERT INTO lease VALUES ('expire_holds', 'a dead process', {soon})"))
            .unwrap();
        assert_eq!(book.work_once().unwrap().jobs["expire_holds"], Some(1));
        assert!(started.elapsed() > Duration::from_millis(1900), "the lease was not honoured");
        assert_eq!(
            (place.count("lease"), available(&book, "liabilities:wallet")),
            (0, "100.00".into())
        );
    }
);
