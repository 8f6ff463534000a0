//! The routes that look at files and keep nothing, and evidence packs over HTTP.

use crate::server::*;
use crate::support::*;

const OURS: &str =
    "date,amount,currency,reference\n2026-01-05,10,EUR,INV-1\n2026-01-05,5,EUR,INV-2\n";
const BANK: &str = "Datum;Betrag (EUR);Text\n06.01.2026;10,00;inv 1\n06.01.2026;4,90;inv 2\n";

fn compare(client: &Client, parameters: &str, parts: &[(&str, &str)]) -> Reply {
    send_form(client, &format!("/v1/comparison?{parameters}"), parts)
}

fn send_form(client: &Client, path: &str, parts: &[(&str, &str)]) -> Reply {
    let part = |(name, text): &(&str, &str)| {
        format!(
            "--edge\r\nContent-Disposition: form-data; name=\"{name}\"; filename=\"{name}.csv\"\r\n\r\n{text}\r\n"
        )
    };
    let body = parts.iter().map(part).collect::<String>() + "--edge--\r\n";
    client.put(path, "multipart/form-data; boundary=edge", body.as_bytes())
}

on_both_stores!(
    fn a_file_is_inspected_as_on_the_command_line_with_the_books_profiles(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let client = server.client(&admin);
        let inspect = |parameters: &str, text: &str| {
            client.put(&format!("/v1/inspection?{parameters}"), "text/csv", text.as_bytes())
        };
        place.write("bank.csv", BANK);
        assert_eq!(inspect("", BANK).body, json(place, "inspect bank.csv"));
        let stated = inspect("expect_sum=15&lines=1", BANK).body;
        assert_eq!(
            (&stated["controls"], stated["lines"].as_array().unwrap().len()),
            (&json!("mismatch"), 1)
        );

        let doubtful = "date,amount,currency\n03/04/2026,1,EUR\n";
        assert_eq!(inspect("", doubtful).problem(), (400, "malformed"));
        client.make("/v1/rules", &json!({"profiles": {"ours": {"date_order": "dmy"}}}));
        assert_eq!(inspect("profile=ours", doubtful).body["lines"][0]["booked_on"], "2026-04-03");
        assert_eq!(place.count("import_file"), 0);
    }

    fn two_files_are_compared_as_on_the_command_line(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let (client, files) = (server.client(&admin), [("left", OURS), ("right", BANK)]);
        files.iter().for_each(|(name, text)| drop(place.write(&format!("{name}.csv"), text)));
        let shown = json(place, "reconcile left.csv right.csv --out out --tolerance 0.10");
        assert_eq!(shown["matched"], json!({"left": 2, "right": 2}));
        assert_eq!(compare(&client, "tolerance=0.10", &files).body, shown);
        let with_rules = [files[1], files[0], ("rules", "tolerance = '0.10'")];
        assert_eq!(compare(&client, "", &with_rules).body, shown);

        let pack = compare(&client, "format=zip", &with_rules).bytes;
        let mut pack = zip::ZipArchive::new(std::io::Cursor::new(pack)).unwrap();
        for name in ["matches.csv", "open.csv", "report.html", "rules.toml"] {
            let written = std::fs::read_to_string(place.folder().join("out").join(name)).unwrap();
            assert_eq!(std::io::read_to_string(pack.by_name(name).unwrap()).unwrap(), written);
        }
        assert!(compare(&client, "format=xlsx", &files).bytes.starts_with(b"PK"));

        let stated = "expect_left=count=2,sum=15,hash=3&expect_right=count=3,sum=15";
        assert_eq!(
            compare(&client, stated, &files).body["alerts"],
            json!([
                "right.csv: the control count is 3, but there are 2",
                "right.csv: the control sum is 15, but the amounts add up to 14.90"
            ])
        );
        for parts in [&files[..1], &[files[0], files[0]], &[files[0], files[1], ("other", "")]] {
            assert_eq!(compare(&client, "", parts).problem(), (400, "invalid"));
        }
        let unreadable = compare(&client, "", &[files[0], ("right", "x")]);
        assert_eq!(unreadable.problem(), (400, "malformed"));
        assert!(unreadable.body["detail"].as_str().unwrap().starts_with("\"right/right.csv"));
    }

    fn idempotence_is_tried_as_on_the_command_line(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let (client, later) = (server.client(&admin), OURS.replace(",5,", ",6,"));
        let trials = |parameters: &str, parts: &[(&str, &str)]| {
            send_form(&client, &format!("/v1/idempotence-trials?{parameters}"), parts)
        };
        place.write("first.csv", OURS);
        place.write("later.csv", &later);
        let shown = json(place, "check-idempotent first.csv later.csv --key reference");
        assert_eq!((&shown["ok"], &shown["trials"][4]["revisions"]), (&json!(true), &json!(3)));
        let files = [("file", OURS), ("file", &later)];
        assert_eq!(trials("key=reference", &files).body, shown);

        client.make("/v1/rules", &json!({"datasets": {"sales": {"key": ["reference"]}}}));
        assert_eq!(trials("dataset=sales", &files).body, shown);
        assert_eq!(trials("key=reference", &[]).problem(), (400, "invalid"));
        let doubled = trials("key=date", &files);
        assert!(doubled.body["detail"].as_str().unwrap().contains("file.csv"), "{doubled:?}");
        assert_eq!(place.count("edition"), 0);
    }

    fn a_server_with_a_key_gives_packs_and_any_server_checks_them(place: &Place) {
        let admin = shop(place);
        place.write("key", "7".repeat(64));
        let servers = ["--signing-key key", ""].map(|options| Server::start(place, options));
        let [signing, other] = servers.each_ref().map(|server| server.client(&admin));
        signing.make("/v1/imports?source=bank", &json!(OURS));
        signing.make("/v1/reconciliations", &json!({"account": "assets:bank", "source": "bank"}));
        assert_eq!(other.get("/v1/evidence?on=2026-01-31").problem(), (404, "not_found"));

        let mut pack = signing.get("/v1/evidence?on=2026-01-31").bytes;
        let verdict = |pack: &[u8], parameters: &str| {
            other.put(&format!("/v1/evidence/verdict?{parameters}"), "application/zip", pack).body
        };
        place.write("pack.zip", &pack);
        assert_eq!(verdict(&pack, ""), json(place, "evidence verify pack.zip"));
        assert_eq!(verdict(&pack, "")["ok"], true);
        assert_eq!(verdict(&pack, &format!("public_key={}", "0".repeat(64)))["ok"], false);
        assert_eq!(verdict(&pack, "public_key=zz")["code"], "invalid");
        pack[100] ^= 1;
        assert_eq!(verdict(&pack, "")["fault"], "it has been changed since it was signed");
    }
);
