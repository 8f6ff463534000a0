//! Datasets over HTTP.

use crate::server::*;
use crate::support::*;

const FIRST: &str = "shop,day,price\nnorth,2026-01-01,1.50\nsouth,2026-01-01,2.00\n";

on_both_stores!(
    fn a_dataset_is_loaded_and_read_over_http_as_on_the_command_line(place: &Place) {
        let (admin, server) = (shop(place), Server::start(place, ""));
        let client = server.client(&admin);
        let first = client.make(
            "/v1/datasets/prices/loads?key=shop,day&known_at=2026-02-01&name=first.csv",
            &json!(FIRST),
        );
        let second = client
            .post("/v1/datasets/prices/loads", "k", &json!(FIRST.replace("2.00", "2.10")))
            .body;
        assert_eq!([&second["new"], &second["repeats"], &second["corrections"]], [0, 1, 1]);

        for (parameters, options) in [
            ("", ""),
            (
                "as_of=2026-02-01&lineage=true&format=jsonl",
                "--as-of 2026-02-01 --lineage --format jsonl",
            ),
            (
                "where=shop!=north&where=price%3E2&history=true",
                "--where shop!=north --where price>2 --history",
            ),
            ("since=2026-02-01&format=parquet", "--since 2026-02-01 --format parquet"),
        ] {
            let printed = run(place, &format!("query prices {options}")).stdout;
            assert!(
                printed.len() > 40
                    && client.get(&format!("/v1/datasets/prices/rows?{parameters}")).bytes
                        == printed,
                "{options}"
            );
        }
        assert_eq!(client.get("/v1/datasets/prices/rows?where=shop=none&format=jsonl").bytes, b"");
        assert_eq!(client.get("/v1/datasets/other/rows").problem(), (404, "not_found"));
        assert_eq!(client.get("/v1/datasets/prices/rows?where=cost=1").problem(), (400, "invalid"));
        assert_eq!(client.get(&format!("/v1/editions/{first}/content")).bytes, FIRST.as_bytes());
        assert_eq!(
            client.get("/v1/datasets/prices/editions").body,
            json(place, "dataset editions prices")
        );
        let narrow = server.client(&token(place, "narrow --role reader --account assets"));
        assert_eq!(narrow.get("/v1/datasets/prices/rows").problem(), (403, "forbidden"));
    }
);
