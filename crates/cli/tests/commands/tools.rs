//! Other people's programs, as judges of what Oncebook gives out. `scripts/test` installs them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use crate::server::*;
use crate::support::*;

fn either_store() -> [Place; 2] {
    [Place::sqlite(), Place::postgres()]
}

#[test]
#[ignore = "needs hledger and PostgreSQL: run scripts/test"]
fn hledger_agrees_with_every_balance() {
    let mut dice = dice();
    for place in either_store() {
        place.write("oncebook.toml", "units.X9.decimals = 4");
        let texts = [
            "a; b",
            "(x) *y | z",
            "two\n    assets:sneaked  5 EUR",
            "date:2020-01-01",
            "",
            "=[2020-01-01]",
        ];
        let entry = |key| {
            let (currency, decimals) =
                dice.choice([("EUR", 2), ("JPY", 0), ("KWD", 3), ("X9", 4)]).unwrap();
            let mut account = || {
                format!(
                    "{}:{currency} {}",
                    dice.choice(["assets", "income", "equity"]).unwrap(),
                    dice.choice(["café", "a;b", "(c)"]).unwrap()
                )
            };
            let mut entry = transfer(
                &account(),
                &account(),
                &oncebook::Decimal::new(dice.i128(1..2000), decimals).to_string(),
            );
            entry["postings"][0]["currency"] = currency.into();
            (entry["key"], entry["effective_on"]) =
                (json!(format!("{key}")), json!(format!("2027-01-{:02}", dice.u8(1..29))));
            (entry["reference"], entry["description"]) =
                (json!(dice.choice(texts)), json!(dice.choice(texts)));
            format!("{entry}\n")
        };
        place.write("entries.jsonl", (0..500).map(entry).collect::<String>());
        json(&place, "init");
        assert_eq!(json(&place, "post entries.jsonl --open-accounts")["posted"], 500);
        let journal = place.write("book.journal", run(&place, "export --format hledger").stdout);

        let report = printed(
            Command::new("hledger")
                .env("LC_ALL", "C.UTF-8")
                .arg("-f")
                .arg(journal)
                .args("balance --flat --no-total --end 2027-01-16 -O csv".split(' ')),
        );
        let mut theirs: Vec<String> =
            report.lines().skip(1).map(|line| line.replace('"', "")).collect();
        let row = |row: &Value| {
            let side = row["debit"]
                .as_str()
                .map_or_else(|| format!("-{}", row["credit"].as_str().unwrap()), String::from);
            format!(
                "{},{side} {}",
                row["account"].as_str().unwrap(),
                row["currency"].as_str().unwrap()
            )
        };
        let mut ours: Vec<String> = json(&place, "report trial-balance --to 2027-01-15")["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect();
        theirs.sort();
        ours.sort();
        assert!(ours.len() > 30);
        assert_eq!(ours, theirs);
    }
}

/// Passes three requests on. It loses the first reply, and turns the second into a 503.
fn unreliable_link(listener: &TcpListener, server: &str) {
    for (attempt, client) in listener.incoming().take(3).enumerate() {
        let mut client = BufReader::new(client.unwrap());
        let head: Vec<String> = client
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        let length = head
            .iter()
            .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap()];
        client.read_exact(&mut body).unwrap();
        let (mut upstream, mut reply) = (TcpStream::connect(server).unwrap(), Vec::new());
        upstream
            .write_all(
                &[head.join("\r\n").as_bytes(), b"\r\nConnection: close\r\n\r\n", &body].concat(),
            )
            .unwrap();
        upstream.read_to_end(&mut reply).unwrap();
        let replies = [
            &b""[..],
            b"HTTP/1.1 503 Unavailable\r\nRetry-After: 0\r\nContent-Length: 0\r\n\r\n",
            &reply,
        ];
        client.get_mut().write_all(replies[attempt]).unwrap();
    }
}

#[test]
#[ignore = "needs curl and Python: run scripts/test"]
fn the_manuals_clients_post_once_over_an_unreliable_link() {
    let place = Place::sqlite();
    let (admin, server) = (shop(&place), Server::start(&place, ""));
    for (interpreter, script, posted) in [("sh", "post.sh", 1), ("python3", "post.py", 2)] {
        let client = |url: &str, entry: Value| {
            let mut command = Command::new(interpreter);
            command
                .arg(Path::new("../../docs/clients").join(script))
                .arg(script)
                .arg(place.write("entry.json", entry.to_string()));
            command.env("ONCEBOOK_URL", url).env("ONCEBOOK_TOKEN", &admin).env("NO_PROXY", "*");
            command
        };
        let (listener, address) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), server.address().to_owned());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let link = std::thread::spawn(move || unreliable_link(&listener, &address));
        let entry: Value = serde_json::from_str(&printed(&mut client(&url, sale("1")))).unwrap();
        link.join().unwrap();
        assert_eq!((&entry["key"], place.count("entry")), (&json!(script), posted));

        let refused = client(&server.url, sale("2")).output().unwrap();
        assert!(
            !refused.status.success()
                && String::from_utf8_lossy(&refused.stderr).contains("key_reused")
        );
        let locked_out =
            client(&server.url, sale("1")).env("ONCEBOOK_TOKEN", "ended").output().unwrap();
        let said = String::from_utf8_lossy(&locked_out.stderr);
        assert!(
            said.contains("OutcomeUnknown:") || said.contains("The outcome is unknown"),
            "{said}"
        );
    }
}

#[test]
#[ignore = "needs curl and a certificate: run scripts/test"]
fn the_server_speaks_tls() {
    let (place, ca) = (Place::sqlite(), std::env::var("ONCEBOOK_TEST_CA").unwrap());
    shop(&place);
    let [certificate, key] =
        ["localhost.crt", "localhost.key"].map(|name| ca.replace("ca.crt", name));
    let server = Server::start(&place, &format!("--tls-cert {certificate} --tls-key {key}"));
    let url = server.url.replace("127.0.0.1", "localhost") + "/healthz";
    assert!(url.starts_with("https://"));
    assert_eq!(
        printed(Command::new("curl").args([
            "--silent",
            "--show-error",
            "--ipv4",
            "--cacert",
            &ca,
            &url
        ])),
        "ok"
    );
}

#[test]
#[ignore = "needs schemathesis and PostgreSQL: run scripts/test"]
fn schemathesis_finds_no_server_error_and_no_mismatch() {
    for place in either_store() {
        let (admin, server) = (shop(&place), Server::start(&place, ""));
        let client = server.client(&admin);
        let entry = client.make("/v1/entries", &sale("5"));
        client.make("/v1/holds", &sale("1"));
        client.make(
            "/v1/proposals",
            &json!({"operation": "entry.reverse", "request": {"id": entry, "reason": "r"}}),
        );
        client.make("/v1/periods", &json!({"ends_on": "2026-01-31"}));
        client.make("/v1/imports?source=bank", &json!("date,amount,currency\n2026-01-05,7,EUR\n"));
        client.make("/v1/reconciliations", &json!({"account": "assets:bank", "source": "bank"}));

        // By default it does not count 413 as a rejection, and that is the answer to a long batch.
        let statuses = "checks.negative_data_rejection.expected-statuses = [400, 401, 403, 404, 409, 413, 415, 422]";
        place.write("schemathesis.toml", format!("{statuses}\nparameters.wait = 0"));
        // It must not make the server call a URL that it has invented, nor read a stream with no end.
        let mut document = client.get("/openapi.json").body;
        for path in ["/v1/webhooks", "/v1/events/stream"] {
            document["paths"].as_object_mut().unwrap().remove(path).unwrap();
        }
        place.write("openapi.json", document.to_string());
        // The routes that could end its own token come last, in a run of their own.
        for selection in ["--exclude-path-regex", "--include-path-regex"] {
            assert_eq!(client.get("/v1/tokens").status, 200);
            let mut schemathesis = Command::new("schemathesis");
            schemathesis.current_dir(place.folder()).args([
                "run",
                "openapi.json",
                "--url",
                &server.url,
                selection,
                "^/v1/tokens/",
            ]);
            schemathesis.args([
                "--header",
                &format!("Authorization: Bearer {admin}"),
                "--max-examples",
                "15",
                "--no-color",
                "--seed",
                "1",
            ]);
            // A request that fits the schema can still be refused, as an unbalanced entry is.
            schemathesis.args([
                "--checks",
                "all",
                "--exclude-checks",
                "positive_data_acceptance",
                "--suppress-health-check",
                "all",
            ]);
            assert!(printed(&mut schemathesis).contains("passed"));
        }
        assert_eq!(json(&place, "verify")["violations"], json!([]));
    }
}
