use super::*;

fn versioned(id: &str, (subject, version): (&str, u32), kind: &str, data: Value) -> Value {
    let mut message = message(id, kind, data);
    (message["subject"], message["subjectversion"]) = (subject.into(), version.into());
    message
}

fn top_up(amount: &str) -> Value {
    transfer("assets:bank", "liabilities:wallet", amount)
}

fn spend(amount: &str) -> Value {
    transfer("liabilities:wallet", "income:sales", amount)
}

#[track_caller]
fn send(client: &Client, message: &Value) -> (String, String) {
    let reply = client.post("/v1/inbox", "", message);
    let [state, id] = ["state", "id"]
        .map(|field| reply.body[field].as_str().unwrap_or_else(|| panic!("{reply:?}")).to_owned());
    assert_eq!(reply.status, if state == "applied" { 200 } else { 202 });
    (state, id)
}

/// Each wallet's messages work only in the order of their versions.
fn captured_stream() -> Vec<Value> {
    let mut stream = Vec::new();
    for n in 0..8 {
        let (wallet, id) = (format!("liabilities:w{n}"), |version| format!("w{n}-{version}"));
        let steps = [
            ("account.requested", json!({"name": wallet, "currency": "EUR", "no_overdraft": true})),
            ("entry.requested", transfer("assets:bank", &wallet, "10")),
            ("entry.requested", transfer(&wallet, "income:sales", "10")),
            ("reversal.requested", json!({"message": id(3), "reason": "refund"})),
            ("hold.requested", transfer(&wallet, "income:sales", "10")),
            ("capture.requested", json!({"message": id(5), "amount": "4"})),
            ("hold.requested", transfer(&wallet, "income:sales", "6")),
            ("void.requested", json!({"message": id(7)})),
        ];
        stream.extend((1..).zip(steps).map(|(version, (kind, data))| {
            versioned(&id(version), (&wallet, version), kind, data)
        }));
        stream.push(message(&id(20), "entry.requested", sale("100")));
        stream.push(message(
            &id(21),
            "reversal.requested",
            json!({"message": id(20), "reason": "mistake"}),
        ));
        stream.push(message(&id(22), "entry.requested", sale("1")));
    }
    stream
}

on_both_stores!(
    fn a_stream_gives_the_same_books_in_order_and_shuffled_and_doubled(place: &Place) {
        let (in_order, mut dice) = (place.another(), dice());
        let mut shuffled = [captured_stream(), captured_stream()].concat();
        dice.shuffle(&mut shuffled);
        for (place, stream, senders) in [(&in_order, captured_stream(), 1), (place, shuffled, 8)] {
            let (admin, servers) = (shop(place), [(); 2].map(|()| Server::start(place, "")));
            in_parallel(senders, |sender| {
                let client = servers[sender % 2].client(&admin);
                stream
                    .iter()
                    .skip(sender)
                    .step_by(senders)
                    .for_each(|message| drop(send(&client, message)));
            });
            assert_eq!(
                (place.count("entry"), place.count("message"), place.count("open_message")),
                (56, 88, 0)
            );
            assert_sound(place);
        }
        assert_eq!(
            (balance(place, "income"), json(place, "balance")),
            (json!("40.00"), json(&in_order, "balance"))
        );
    }

    fn an_id_has_one_content_and_a_sender_only_its_rights(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let (client, narrow) = (
            server.client(&admin),
            server.client(&token(place, "narrow --role poster --account income")),
        );
        let order = |amount| message("m1", "entry.requested", sale(amount));
        assert_eq!(narrow.post("/v1/inbox", "", &order("10")).problem(), (403, "forbidden"));
        let (first, mut respelled) = (send(&client, &order("10")), order("10.00"));
        respelled["traceparent"] = "00-1".into();
        assert!(
            client.post("/v1/inbox", "", &respelled).is_replayed()
                && send(&client, &respelled) == first
        );
        assert_eq!(client.post("/v1/inbox", "", &order("11")).problem(), (422, "key_reused"));
        assert_eq!(narrow.get(&format!("/v1/inbox/{}", first.1)).problem(), (404, "not_found"));
        assert_eq!(client.get("/v1/inbox/m1?source=/shop").body["state"], "applied");
        for broken in [
            json!([]),
            sale("1"),
            message("", "entry.requested", sale("1")),
            versioned("m2", ("s", 0), "entry.requested", sale("1")),
        ] {
            assert_eq!(
                client.post("/v1/inbox", "", &broken).problem(),
                (400, "invalid"),
                "{broken}"
            );
        }

        let headers = [
            ("ce-specversion", "1.0"),
            ("ce-source", "%2Fshop"),
            ("ce-id", "m1"),
            ("ce-type", "entry.requested"),
        ];
        assert!(client.post_with("/v1/inbox", &headers, &sale("10")).is_replayed());
        let mut keyed = sale("5");
        let entry = client.post("/v1/entries", "k", &keyed).body["id"].take();
        keyed["key"] = "k".into();
        assert_eq!(
            client.post("/v1/inbox", "", &message("m3", "entry.requested", keyed)).body["result"],
            entry
        );
        assert_eq!(client.balance("income:sales"), "15.00");
    }

    fn what_cannot_go_on_comes_before_a_person(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let client = server.client(&admin);
        let version = |id, version, data| {
            send(&client, &versioned(id, ("wallet", version), "entry.requested", data))
        };
        let state = |id: &str| json(place, &format!("inbox show {id}"))["state"].take();

        assert_eq!(version("a", 1, top_up("5")).0, "applied");
        assert_eq!(
            (version("a again", 1, top_up("5")).0, open_breaks(place)),
            ("stale".into(), vec![])
        );
        let (third, fourth, fifth) = (
            version("c", 3, spend("1")),
            version("d", 4, spend("50")),
            version("e", 5, spend("2")),
        );
        assert_eq!([&third.0, &fourth.0, &fifth.0], ["waiting"; 3]);
        let_pass(place, 301);
        work(place, &[]);
        assert_eq!(open_breaks(place), ["waiting_message"]);
        assert_eq!(
            run(place, &format!("inbox retry {} --reason r", fifth.1)).status.code(),
            Some(2)
        );
        json(place, &format!("inbox retry {} --reason \"Version 2 was never sent\"", third.1));
        assert_eq!(
            [state(&third.1), state(&fourth.1), state(&fifth.1)],
            ["applied", "parked", "waiting"]
        );
        assert_eq!(open_breaks(place), ["parked_message"]);
        assert!(json(place, "audit").to_string().contains("never sent"));

        assert_eq!(
            run(place, &format!("inbox retry {} --reason r", fourth.1)).status.code(),
            Some(2)
        );
        client.make("/v1/entries", &top_up("50"));
        json(place, &format!("inbox retry {} --reason funded", fourth.1));
        assert_eq!(
            (state(&fifth.1), client.balance("liabilities:wallet")),
            (json!("applied"), json!("2.00"))
        );

        let late = version("b", 2, spend("1"));
        let (strange, behind) = (
            send(&client, &versioned("f", ("wallet", 6), "order.shipped", json!(7))),
            version("g", 7, spend("2")),
        );
        assert_eq!(open_breaks(place), ["stale_message", "parked_message"]);
        assert_eq!(
            run(place, &format!("inbox retry {} --reason r", late.1)).status.code(),
            Some(2)
        );
        for (_, id) in [late, strange] {
            json(place, &format!("inbox discard {id} --reason r"));
        }
        assert_eq!(
            (state(&behind.1), open_breaks(place), place.count("open_message")),
            (json!("applied"), vec![], 0)
        );
        let (tenth, ninth) = (version("j", 10, top_up("1")), version("i", 9, top_up("100")));
        json(place, &format!("inbox discard {} --reason r", ninth.1));
        assert_eq!(
            (version("h", 8, top_up("1")).0, state(&tenth.1)),
            ("applied".into(), json!("applied"))
        );
        let forged =
            message("z", "unreadable", json!({"refusal": {"code": "invalid", "detail": "a\0b"}}));
        assert_eq!(
            (send(&client, &forged).0, client.balance("liabilities:wallet")),
            ("parked".into(), json!("2.00"))
        );
        assert_sound(place);
    }
);
