//! Walks the OpenAPI document, so that no route, now or later, can forget its key or its token.

use std::sync::atomic::{AtomicBool, Ordering};

use oncebook_testkit::{Peer, Response, until};

use crate::server::*;
use crate::support::*;

const HAVE_OWN_KEYS: [&str; 2] = ["PostBatch", "ReceiveMessage"];
const HAVE_NOTHING_TO_DO: [&str; 3] = ["AccrueLoans", "RunMonitors", "Resume"];

/// Sets up what an operation needs, and returns its path and a body that has an effect.
fn example(operation: &str, client: &Client, colleague: &Client) -> (String, Value) {
    let entry = || client.make("/v1/entries", &sale("5"));
    let account = |then: &[&str]| {
        let name = format!("assets:{operation}");
        client.make("/v1/accounts", &json!({"name": name, "currency": "EUR"}));
        then.iter()
            .for_each(|step| drop(client.make(&format!("/v1/accounts/{name}/{step}"), &json!({}))));
        format!("/v1/accounts/{name}")
    };
    let hold = || format!("/v1/holds/{}", client.make("/v1/holds", &sale("5")));
    let reversal =
        || json!({"operation": "entry.reverse", "request": {"id": entry(), "reason": "r"}});
    let proposal = || format!("/v1/proposals/{}", colleague.make("/v1/proposals", &reversal()));
    let token = || {
        format!(
            "/v1/tokens/{}",
            client.make("/v1/tokens", &json!({"name": operation, "roles": ["reader"]}))
        )
    };
    let statement = || json!("date,amount,currency\n2026-01-05,7,EUR\n");
    // A reconciliation of its own, in which a posting and a line are too far apart to match.
    let apart = || {
        let (account, source) = (format!("assets:{operation}"), operation);
        client.make("/v1/accounts", &json!({"name": account, "currency": "EUR"}));
        let postings =
            json!([{"account": account, "debit": "7"}, {"account": "income:sales", "credit": "7"}]);
        client.make("/v1/entries", &json!({"effective_on": "2026-03-02", "postings": postings}));
        client.make(&format!("/v1/imports?source={source}"), &statement());
        client.make("/v1/reconciliations", &json!({"account": account, "source": source}));
        let open = client.get(&format!("/v1/open-items?name={account}")).body;
        [0, 1].map(|at| open["items"][at]["break_id"].clone())
    };
    let by_hand = || json!({"items": apart().map(|id| id.to_string()), "reason": "r"});
    let (loads, table) = (format!("/v1/datasets/{operation}/loads?key=date"), statement());
    // They are for a type of event that does not come, so nothing is ever sent.
    let webhook = json!({"name": operation, "url": "http://127.0.0.1:1/", "allow_private": true, "types": "file.posted"});
    let subscriber = |action: &str| {
        client.make("/v1/webhooks", &webhook);
        format!("/v1/subscribers/{operation}/{action}")
    };
    let message = |kind: &str, data: Value| json!({"specversion": "1.0", "source": "/shop", "id": operation, "type": kind, "data": data});
    let parked = |action: &str| {
        let account = format!("assets:{operation}");
        let id = client.make(
            "/v1/inbox",
            &message("entry.requested", transfer(&account, "income:sales", "1")),
        );
        client.make("/v1/accounts", &json!({"name": account, "currency": "EUR"}));
        (format!("/v1/inbox/{id}/{action}"), json!({"reason": "r"}))
    };
    // No server has its service's address, so it stays where it is.
    let start = || {
        let call = json!({"service": "nowhere", "path": "/", "status": "/{key}", "done": ["ok"], "failed": []});
        let steps = json!([{"name": "pay", "kind": "pivot", "call": call}]);
        client.make(
            "/v1/rules",
            &json!({"sagas": {"payout": {"steps": steps, "stuck_after_seconds": 86_400}}}),
        );
        json!({"name": "payout", "reference": operation})
    };
    let saga = |action: &str| {
        let path = format!("/v1/sagas/{}", client.make("/v1/sagas", &start()));
        until("it is held up", || client.get(&path).body["problem"].is_string());
        format!("{path}/{action}")
    };
    let new_run = || {
        let http = if operation == "ResendRun" { "stalling" } else { "bank" };
        let bank = json!({"format": "nacha", "account": "assets:dollars", "name": "n", "routing": "011000015",
            "account_number": operation, "company_id": format!("{operation:0<10.10}"), "shadow": operation == "ApproveRun",
            "transport": {"http": http, "timeout_seconds": 3600}});
        for account in ["assets:dollars", "liabilities:dollars"] {
            client.make("/v1/accounts", &json!({"name": account, "currency": "USD"}));
        }
        client.make("/v1/entries", &transfer("assets:dollars", "liabilities:dollars", "100"));
        client.make("/v1/rules", &json!({"banks": {operation.to_lowercase(): bank}}));
        let payee = json!({"reference": operation, "name": operation, "amount": "7", "routing": "011000015",
            "account": "2", "account_type": "savings"});
        json!({"name": operation, "bank": operation.to_lowercase(), "from": "liabilities:dollars", "payees": [payee]})
    };
    let (run, payment) = (format!("/v1/runs/{operation}"), format!("/v1/payments/{operation}"));
    let draft = |action: &str| {
        colleague.make("/v1/runs", &new_run());
        format!("{run}/{action}")
    };
    let sent = |path: String| {
        client.make(&draft("approve"), &json!({}));
        until("it is sent", || client.get(&run).body["state"] == "submitted");
        (path, json!({"reason": "r"}))
    };
    // Without interest, so that nothing accrues in the background.
    let loans = json!({"account": "assets:bank", "loans": [
        {"loan": operation, "principal": "90", "annual_rate": "0", "opened_on": "2026-02-02", "instalments": 3}]});
    let receipts = |loan: &str| {
        let amount = operation.len().to_string();
        json!({"account": "assets:bank", "receipts": [{"key": operation, "loan": loan, "effective_on": "2026-02-03", "amount": amount}]})
    };
    let receipt = |loan: &str, action: &str| {
        client.make("/v1/loans", &loans);
        client.make("/v1/receipts", &receipts(loan));
        format!("/v1/receipts/{operation}/{action}")
    };
    let collection = || {
        let (source, amount) = (operation.to_lowercase(), operation.len());
        client.make(
            &format!("/v1/imports?source={source}"),
            &json!(format!("date,amount,currency\n2026-02-04,{amount},EUR\n")),
        );
        json!({"source": source, "receipts": {"account": "assets:bank", "all": true}})
    };
    match operation {
        "OpenLoans" => ("/v1/loans".into(), loans),
        "RecordReceipts" => ("/v1/receipts".into(), receipts("none")),
        "ReturnReceipt" => (receipt(operation, "return"), json!({})),
        "AssignReceipt" => (receipt("none", "assign"), json!({"loan": operation})),
        "RunMonitors" => ("/v1/monitor-runs".into(), json!({})),
        "Resume" => ("/v1/resumption".into(), json!({})),
        "AddNotices" => {
            let channel = json!({"email": {"server": "nowhere", "from": "a@example.com", "to": "b@example.com"}});
            (
                "/v1/notices".into(),
                json!({"name": operation, "owner": "nobody", "channel": channel}),
            )
        }
        "AccrueLoans" => ("/v1/accruals".into(), json!({})),
        "CollectReceipts" => ("/v1/collections".into(), collection()),
        "DecideReceipt" => {
            client.make("/v1/collections", &collection());
            (receipt(operation, "decide"), json!({"new": true}))
        }
        "CreateRun" => ("/v1/runs".into(), new_run()),
        "ApproveRun" => (draft("approve"), json!({})),
        "CancelRun" => (draft("cancel"), json!({"reason": "r"})),
        "ResendRun" => sent(format!("{run}/resend")),
        "RecallPayment" => sent(format!("{payment}/recall")),
        "ReversePayment" => {
            let (path, _) = sent(format!("{payment}/reverse"));
            let id = client.get(&payment).body["end_to_end_id"].take();
            let debit = format!("date,amount,currency,reference\n2026-03-02,-7,USD,{id}\n");
            client.make("/v1/imports?source=reversepayment", &json!(debit));
            until("it is settled", || client.get(&run).body["state"] == "completed");
            (path, json!({"name": "back", "reason": "r"}))
        }
        "AddWebhook" => ("/v1/webhooks".into(), webhook),
        "AddNatsRelay" => (
            "/v1/nats-relays".into(),
            json!({"name": operation, "server": "nowhere", "subject": "s", "types": "file.posted"}),
        ),
        "PauseSubscriber" => (subscriber("pause"), json!({})),
        "ResumeSubscriber" => (subscriber("resume"), json!({})),
        "RemoveSubscriber" => (subscriber("remove"), json!({})),
        "RotateWebhookSecret" => (subscriber("rotate"), json!({})),
        "ReplayEvents" => (subscriber("replay"), json!({"from": "start"})),
        "SkipEvent" => {
            let relay = json!({"name": operation, "server": "nowhere", "subject": "s", "types": "entry.posted"});
            client.make("/v1/nats-relays", &relay);
            client.make(&format!("/v1/subscribers/{operation}/pause"), &json!({}));
            (format!("/v1/subscribers/{operation}/skip"), json!({"event": entry(), "reason": "r"}))
        }
        "ReceiveMessage" => ("/v1/inbox".into(), message("entry.requested", sale("1"))),
        "RetryMessage" => parked("retry"),
        "DiscardMessage" => parked("discard"),
        "StartSaga" => ("/v1/sagas".into(), start()),
        "CancelSaga" => (saga("cancel"), json!({"reason": "r"})),
        "RetrySaga" => (saga("retry"), json!({})),
        "ResolveSaga" => {
            (saga("resolve"), json!({"step": "pay", "outcome": "done", "reason": "r"}))
        }
        "Load" => (loads, table),
        "WithdrawEdition" => {
            let id = client.make(&format!("{loads}&expect_count=2"), &table);
            (format!("/v1/editions/{id}/withdraw"), json!({"reason": "r"}))
        }
        "ReparseDataset" => {
            client.make(&loads, &table);
            (format!("/v1/datasets/{operation}/reparse"), json!({"options": {"date_order": "dmy"}}))
        }
        "Derive" => ("/v1/datasets/one/derive".into(), json!({"query": "SELECT 1 AS one"})),
        "MatchItems" => ("/v1/matches".into(), by_hand()),
        "Unmatch" => (
            format!(
                "/v1/matches/{}/undo",
                client.post("/v1/matches", "first", &by_hand()).body["id"]
            ),
            json!({"reason": "r"}),
        ),
        "AssignBreaks" => ("/v1/break-owners".into(), json!({"ids": apart(), "owner": "o"})),
        "NoteBreaks" => ("/v1/break-notes".into(), json!({"ids": apart(), "note": "n"})),
        "CarryBreaks" => (
            "/v1/known-exceptions".into(),
            json!({"ids": apart(), "through": "2026-01-31", "reason": "r"}),
        ),
        "OpenAccount" => ("/v1/accounts".into(), json!({"name": "assets:new", "currency": "EUR"})),
        "SetLimits" => (account(&[]) + "/limits", json!({"credit_limit": "5", "ceiling": null})),
        "FreezeAccount" => (account(&[]) + "/freeze", json!({})),
        "UnfreezeAccount" => (account(&["freeze"]) + "/unfreeze", json!({})),
        "CloseAccount" => (account(&[]) + "/close", json!({})),
        "PostEntry" => ("/v1/entries".into(), sale("1")),
        "PostBatch" => (
            "/v1/entries/batch".into(),
            json!({"entries": [{"key": "item", "postings": sale("1")["postings"]}]}),
        ),
        "ReverseEntry" => (format!("/v1/entries/{}/reverse", entry()), json!({"reason": "r"})),
        "OpenBalances" => (
            "/v1/opening-balances".into(),
            json!({"effective_on": "2025-12-31", "balances": sale("9")["postings"]}),
        ),
        "PlaceHold" => ("/v1/holds".into(), sale("1")),
        "CaptureHold" => (hold() + "/capture", json!({"amount": "0.01", "keep_open": true})),
        "VoidHold" => (hold() + "/void", json!({})),
        "ClosePeriod" => ("/v1/periods".into(), json!({"ends_on": "2025-12-31"})),
        "Propose" => ("/v1/proposals".into(), reversal()),
        "ApproveProposal" => (proposal() + "/approve", json!({})),
        "RejectProposal" => (proposal() + "/reject", json!({})),
        "ImportStatement" => ("/v1/imports?source=bank".into(), statement()),
        "WithdrawImport" => {
            let id = client.make("/v1/imports?source=short&expect_count=2", &statement());
            (format!("/v1/imports/{id}/withdraw"), json!({"reason": "r"}))
        }
        "Reparse" => {
            client.make("/v1/imports?source=card", &statement());
            (
                "/v1/reparses".into(),
                json!({"source": "card", "options": {"debit_sign": "positive"}}),
            )
        }
        "Reconcile" => {
            client.make("/v1/imports?source=other", &statement());
            ("/v1/reconciliations".into(), json!({"account": "assets:bank", "source": "other"}))
        }
        "ChangeRules" => ("/v1/rules".into(), json!({"units": {"PTS": {"decimals": 0}}})),
        // Too little to make background work due.
        "SetClock" => ("/v1/clock".into(), json!({"advance_seconds": 1})),
        "CreateToken" => ("/v1/tokens".into(), json!({"name": "new", "roles": ["reader"]})),
        "RotateToken" => (token() + "/rotate", json!({})),
        "RevokeToken" => (token() + "/revoke", json!({})),
        other => panic!("add an example of {other} here"),
    }
}

fn operations(client: &Client, method: &str) -> Vec<(String, String)> {
    let document = client.get("/openapi.json").body;
    let paths =
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1/"));
    let found: Vec<_> = paths
        .filter_map(|(path, methods)| {
            Some((methods[method]["operationId"].as_str()?.into(), path.clone()))
        })
        .collect();
    assert!(found.len() >= if method == "put" { 3 } else { 19 });
    found
}

/// The status and the body, less what only a first answer has, and whether it was replayed.
fn outcome(mut reply: Reply) -> ((u16, Value), bool) {
    let mut is_replayed = reply.is_replayed();
    if let Some(flag) = reply.body.pointer_mut("/results/0/replayed") {
        is_replayed = flag.take() == true;
    }
    if let Some(secret) = reply.body.get_mut("token") {
        assert_eq!(secret.take().is_null(), is_replayed);
    }
    if let Some(secret) = reply.body.get_mut("secret") {
        assert!(secret.take().is_null() || !is_replayed);
    }
    ((reply.status, reply.body), is_replayed)
}

on_both_stores!(
    fn every_write_has_one_effect_for_one_key_from_many_clients_and_servers(place: &Place) {
        let admin = shop(place);
        // So that no later round of the monitors adds a commit.
        json(place, "clock set --stop");
        // One bank stalls once it has a file, so that a resend commits nothing in the background.
        let [bank, stalling] = [false, true].map(|stalls| {
            let has_a_file = AtomicBool::new(false);
            Peer::start(move |request| {
                while has_a_file.fetch_or(request.method == "PUT", Ordering::SeqCst) && stalls {
                    std::thread::park();
                }
                Response::Json(200, "[]".into())
            })
        });
        let banks = [("ONCEBOOK_HTTP_BANK", &*bank.url), ("ONCEBOOK_HTTP_STALLING", &stalling.url)];
        let servers = [(); 3].map(|()| Server::start_with(place, "", &banks));
        let clients = servers.each_ref().map(|server| server.client(&admin));
        let [colleague, reader] = ["colleague --role operator", "reader --role reader"]
            .map(|terms| servers[0].client(&token(place, terms)));
        let commits = || place.count("chain");

        for (operation, pattern) in operations(&clients[0], "post") {
            let (path, body) = example(&operation, &clients[0], &colleague);
            assert!(
                path.starts_with(pattern.split('{').next().unwrap()),
                "{path} is no example of {pattern}"
            );
            let before = commits();
            assert_eq!(
                servers[0].client("wrong").post(&path, "k", &body).problem(),
                (401, "unauthorized")
            );
            assert_eq!(reader.post(&path, "k", &body).problem(), (403, "forbidden"), "{operation}");
            if !HAVE_OWN_KEYS.contains(&operation.as_str()) {
                assert_eq!(
                    clients[0].post(&path, "", &body).problem(),
                    (400, "key_missing"),
                    "{operation}"
                );
            }
            let with = |parameter| {
                format!("{path}{}{parameter}", if path.contains('?') { '&' } else { '?' })
            };
            assert_eq!(
                clients[0].post(&with("dryrun=true"), "k", &body).problem(),
                (400, "invalid"),
                "{operation}"
            );
            // A CloudEvent may have any attribute.
            if let Some(mut fields) =
                body.as_object().cloned().filter(|_| operation != "ReceiveMessage")
            {
                fields.insert("tpyo".into(), 1.into());
                assert_eq!(
                    clients[0].post(&path, "k", &fields.into()).problem(),
                    (400, "invalid"),
                    "{operation}"
                );
            }
            assert_eq!(
                (clients[0].post(&with("dry_run=true"), "k", &body).status, commits()),
                (200, before),
                "{operation}"
            );

            let at_once =
                in_parallel(64, |racer| outcome(clients[racer % 3].post(&path, "k", &body)));
            let (first, later) = (&at_once[0].0, outcome(clients[1].post(&path, "\"k\"", &body)));
            assert!(
                first.0 < 300 && at_once.iter().all(|(reply, _)| reply == first),
                "{operation}: {at_once:?}"
            );
            assert_eq!(
                (at_once.iter().filter(|(_, is_replayed)| !is_replayed).count(), later),
                (1, (first.clone(), true)),
                "{operation}"
            );
            assert_eq!(
                commits(),
                before + u64::from(!HAVE_NOTHING_TO_DO.contains(&operation.as_str())),
                "{operation}"
            );
        }
        let outcomes = clients[2].get("/v1/outcomes?key=k").body;
        assert_eq!(
            outcomes["outcomes"].as_array().unwrap().len(),
            operations(&clients[0], "post").len() - HAVE_OWN_KEYS.len()
        );
        assert_eq!(clients[0].get("/v1/verification").body["violations"], json!([]));

        let log = std::fs::read_to_string(place.folder().join("server.log")).unwrap();
        assert!(log.lines().all(|line| {
            serde_json::from_str::<Value>(line).is_ok_and(|event| event["level"] != "ERROR")
        }));
        assert!(log.contains("/v1/tokens/{id}/rotate") && !log.contains("ob_"));
    }

    fn every_look_at_a_file_needs_a_token_for_the_whole_book_and_keeps_nothing(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let narrow = token(place, "narrow --role operator --account assets");
        let commits = place.count("chain");
        for (operation, path) in operations(&server.client(""), "put") {
            let put = |token: &str, parameters: &str| {
                let file = b"date,amount,currency\n2026-01-05,7,EUR\n";
                server.client(token).put(&format!("{path}{parameters}"), "text/csv", file)
            };
            assert_eq!(put("wrong", "").problem(), (401, "unauthorized"), "{operation}");
            assert_eq!(put(&narrow, "").problem(), (403, "forbidden"), "{operation}");
            assert!(put(&admin, "?tpyo=1").body["detail"].to_string().contains("tpyo"));
            assert!(put(&admin, "").status < 500 && place.count("chain") == commits, "{operation}");
        }
    }

    fn every_read_needs_a_token_and_refuses_an_unknown_parameter(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        for (operation, pattern) in operations(&server.client(""), "get") {
            let path = pattern
                .replace("{name}", "assets:bank")
                .replace("{kind}", "roll-up")
                .replace("{id}", "x")
                .replace("{key}", "x")
                .replace("{reference}", "x");
            assert_eq!(
                server.client("wrong").get(&path).problem(),
                (401, "unauthorized"),
                "{operation}"
            );
            let reply = server.client(&admin).get(&format!("{path}?tpyo=1"));
            assert!(
                reply.problem() == (400, "invalid")
                    && reply.body["detail"].to_string().contains("tpyo"),
                "{reply:?}"
            );
        }
    }
);
