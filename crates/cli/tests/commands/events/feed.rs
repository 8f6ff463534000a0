use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::*;

fn read_all(client: &Client, parameters: &str) -> Vec<Value> {
    let (mut events, mut after) = (Vec::new(), String::new());
    loop {
        let page = client.get(&format!("/v1/events?{parameters}{after}")).body;
        match page["events"].as_array().unwrap().as_slice() {
            [] => return events,
            some => events.extend_from_slice(some),
        }
        after = format!("&after={}", page["next"].as_str().unwrap());
    }
}

/// The ids of a stream of server-sent events, until it ends.
fn follow(server: &Server, token: &str, headers: &str) -> impl Iterator<Item = String> + use<> {
    let mut link = TcpStream::connect(server.address()).unwrap();
    link.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    write!(link, "GET /v1/events/stream?types=entry.posted HTTP/1.0\r\nAuthorization: Bearer {token}\r\n{headers}\r\n").unwrap();
    let mut lines = BufReader::new(link).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("200"));
    lines.filter_map(|line| Some(line.strip_prefix("id: ")?.into()))
}

on_both_stores!(
    fn pages_of_any_size_and_filter_miss_nothing(place: &Place) {
        let (admin, server, mut dice) = (shop(place), Server::start(place, ""), dice());
        let client = server.client(&admin);
        for _ in 0..40 {
            client.make(dice.choice(["/v1/entries", "/v1/holds"]).unwrap(), &sale("1"));
        }
        let all = read_all(&client, "limit=1000");
        let positions =
            all.iter().map(|event| event["sequence"].as_str().unwrap().parse::<usize>().unwrap());
        assert!(all.len() > 40 && positions.eq(1..=all.len()));
        let entry = all.iter().find(|event| event["type"] == "entry.posted").unwrap();
        assert_eq!(client.get("/v1/entries?limit=1").body["items"][0], entry["data"]);
        for (types, starts) in [
            ("*", &[""][..]),
            ("entry.posted", &["entry"]),
            ("hold.*", &["hold"]),
            ("entry.*,token.created", &["entry", "token"]),
        ] {
            let is_wanted = |event: &&Value| {
                starts.iter().any(|start| event["type"].as_str().unwrap().starts_with(start))
            };
            let wanted: Vec<Value> = all.iter().filter(is_wanted).cloned().collect();
            for limit in [1, 2, 7] {
                assert_eq!(
                    read_all(&client, &format!("types={types}&limit={limit}")),
                    wanted,
                    "{types} {limit}"
                );
            }
        }
        let beyond = format!("after={}0", all[all.len() - 1]["id"].as_str().unwrap());
        for parameters in ["types=entry.psoted", "after=0123456789-1", &beyond, "wait=61"] {
            assert_eq!(
                client.get(&format!("/v1/events?{parameters}")).problem(),
                (400, "invalid"),
                "{parameters}"
            );
        }
        let narrow = token(place, "narrow --role reader --account assets");
        assert_eq!(server.client(&narrow).get("/v1/events").problem(), (403, "forbidden"));
    }

    fn those_who_wait_get_what_another_process_posts(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let (client, reader) = (server.client(&admin), token(place, "reader --role reader"));
        let mut stream = follow(&server, &reader, "");
        let polled = std::thread::scope(|threads| {
            let polled = threads.spawn(|| client.get("/v1/events?types=entry.posted&wait=50").body);
            // An event of another type does not end the wait.
            client.make("/v1/holds", &sale("1"));
            post_sales(place, 0..3);
            polled.join().unwrap()
        });
        let posted = posted_ids(place);
        assert_eq!(ids(&polled["events"]), posted);
        assert_eq!(stream.by_ref().take(3).collect::<Vec<_>>(), posted);
        assert_eq!(
            follow(&server, &admin, &format!("Last-Event-ID: {}\r\n", posted[1])).next().as_ref(),
            posted.last()
        );

        json(place, "token revoke reader");
        post_sales(place, 3..4);
        assert_eq!(stream.next(), None);
    }

    // A writer that keeps the lock and then rolls back stands for a slow commit: later ones wait for it.
    fn slow_commits_and_rollbacks_make_no_reader_miss_an_event(place: &Place) {
        let (admin, receiver) = (shop(place), Peer::start(|_| Response::status(204)));
        json(
            place,
            &format!("webhook add all {} --allow-private --types entry.posted", receiver.url),
        );
        let servers = [(); 2].map(|()| Server::start(place, ""));
        let mut stream = follow(&servers[0], &admin, "");
        in_parallel(5, |number| {
            let client = servers[number % 2].client(&admin);
            for round in 0..10 {
                if number == 4 {
                    let _lock = place.hold_lock();
                    std::thread::sleep(Duration::from_millis(if round == 1 { 1500 } else { 5 }));
                } else {
                    client.make("/v1/entries", &sale("1"));
                    assert_eq!(
                        client.post("/v1/entries?dry_run=true", "never", &sale("1")).status,
                        200
                    );
                }
            }
        });
        let posted = posted_ids(place);
        assert_eq!(
            (posted.len(), stream.by_ref().take(40).collect::<Vec<_>>()),
            (40, posted.clone())
        );
        until("all is delivered", || receiver.count() >= 40);
        let version = |request: &Received| {
            serde_json::from_str::<Value>(&request.body).unwrap()["data"]["postings"][0]["version"]
                .as_u64()
                .unwrap()
        };
        assert!(receiver.received().iter().map(version).eq(1..=40));
    }
);
