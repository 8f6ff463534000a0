//! Quality rules, derived tables, folders and exports.

use std::collections::BTreeMap;

use super::*;

on_both_stores!(
    fn a_file_that_breaks_a_rule_is_quarantined_until_two_people_release_it(place: &Place) {
        let book = book(place);
        configure(
            &book,
            place,
            "[datasets.prices.quality]\nmin_rows = 2\ncolumns.shop.allowed = ['a', 'b']\ncolumns.price = { required = true, min = '0', max = '100' }",
        );
        let reasons = |load: &Load| {
            book.run(load)
                .unwrap()
                .reasons
                .into_iter()
                .map(|fault| (fault.line, fault.detail))
                .collect::<Vec<_>>()
        };
        let faulty = edition(&["a 1 100.5", "c 1 9", "b 1 ", "b 2 -1"], 1);
        assert_eq!(
            reasons(&faulty).iter().map(|(line, _)| line.unwrap()).collect::<Vec<_>>(),
            [2, 3, 4, 5]
        );
        assert!(reasons(&edition(&["a 1 5"], 2))[0].1.starts_with("at least 2 rows"));
        let sound = edition(&["a 1 5", "b 1 100"], 3);
        assert!(
            reasons(&Load { expect_sum: "104".parse().ok(), ..sound.clone() })[0]
                .1
                .contains("add up to 105")
        );
        assert_eq!(
            (reasons(&sound).len(), place.count("observation")),
            (1, 0),
            "its control total stays with it"
        );

        let id = book.run(&faulty).unwrap().id;
        let release = ReleaseEdition { id: id.clone(), reason: "checked".into() };
        assert_eq!(code(book.run(&release)), Code::ApprovalRequired);
        assert_eq!(approved(&book, release)["new"], 4);
        load(&book, &edition(&["a 1 7", "b 2 8"], 4));
        assert_eq!(approved(&book, WithdrawEdition { id, reason: "wrong".into() })["retracted"], 2);
        assert_eq!([latest(&book), view(place)], [["a 1 7", "b 2 8"]; 2]);
        configure(&book, place, "[datasets.prices]");
        assert!(reasons(&faulty)[0].1.contains("withdrawn"));

        configure(&book, place, "[datasets.prices.quality]\ncolumns.prize.required = true");
        assert!(refusal(book.run(&edition(&["a 1 1"], 5))).detail.contains("no column \"prize\""));
    }

    fn the_same_rules_and_lineage_serve_the_ledgers_feeds(place: &Place) {
        let book = shop(place);
        let rule = "quality.columns.amount.max = '50'";
        configure(&book, place, &format!("[sources.bank]\n{rule}\n[sources.default]\n{rule}"));
        let report = import_into(&book, "bank", &table(&["04,50,,", "04,50.01,,"])).unwrap();
        assert!(report.quarantined && report.reasons[0].line == Some(3));
        let post = |rows: &[(&str, u8)]| {
            post_rows(
                &book,
                place,
                &rows
                    .iter()
                    .map(|(key, amount)| {
                        format!("{key},2027-01-04,assets:bank,income:sales,{amount},EUR,,")
                    })
                    .collect::<Vec<_>>(),
            )
        };
        assert!(
            faults(post(&[("a", 5), ("b", 51)]))
                .contains(":3: amount is \"51\", which is above the maximum of 50")
        );
        post(&[("b", 5)]).unwrap();
        post(&[("a", 5), ("b", 5), ("c", 5), ("d", 5)]).unwrap();
        book.post(&me(), sale("e", "1")).unwrap();
        let entries = book.ask(&ListEntries::default()).unwrap().items;
        let line = |entry: &Entry| {
            (
                entry.key.to_string(),
                book.ask(&GetEntry { id: entry.id.clone() })
                    .unwrap()
                    .origin
                    .map(|origin| origin.line),
            )
        };
        let lines: BTreeMap<_, _> = entries.iter().map(line).collect();
        assert_eq!(
            lines.into_values().collect::<Vec<_>>(),
            [Some(2), Some(2), Some(4), Some(5), None]
        );
    }

    fn a_derived_table_is_replaced_whole_and_names_its_imports(place: &Place) {
        let book = book(place);
        let tenths: Vec<_> = (0..1000).map(|shop| format!("s{shop} 1 0.1")).collect();
        let first = book.run(&edition(&tenths, 1)).unwrap().id;
        let derive = |query: Option<&str>| {
            book.run(&Derive { name: "daily".into(), query: query.map(Into::into) })
        };
        let built = derive(Some(
            "SELECT day, sum(price) AS total, count(*) AS \"a \"\"b\" FROM prices GROUP BY day",
        ))
        .unwrap();
        let daily = || rows(&book, json!({"name": "daily"}));
        assert_eq!(
            (daily(), &built.inputs[0].imports),
            (vec!["2026-01-01 100 1000".into()], &vec![first])
        );
        assert_eq!(derive(None).unwrap(), built);

        load(&book, &edition(&["s0 1 0.3", "s0 2 5"], 2));
        assert!(book.ask(&GetDataset { name: "daily".into() }).unwrap().summary.stale);
        assert_eq!(
            [0; 2].map(|_| book.work_once().unwrap().jobs["derive_tables"]),
            [Some(1), Some(0)]
        );
        assert_eq!(daily(), ["2026-01-01 100.2 1000", "2026-01-02 5 1"]);
        assert_eq!(
            place.sql("SELECT CAST(total AS TEXT) FROM dataset_daily WHERE total > 6").unwrap(),
            ["100.2"]
        );
        for query in [
            "SELECT * FROM token",
            "DELETE FROM prices RETURNING shop",
            "PRAGMA database_list",
            "SELECT \"prize\" FROM prices",
            "SELECT 1; SELECT 2",
            "",
        ] {
            assert_eq!(code(derive(Some(query))), Code::QueryFailed, "{query}");
        }
        assert_eq!(
            code(book.run(&Load { dataset: "Daily".into(), ..edition(&["a 1 1"], 1) })),
            Code::RuleConflict
        );
        assert_eq!((daily().len(), verified(&book)), (2, 0));
    }

    fn a_folder_feeds_a_dataset_that_is_a_side_of_a_reconciliation(place: &Place) {
        let book = sandbox(place, "2026-02-02T09:00:00Z");
        let toml = "[datasets.prices]\nkey = ['shop', 'day']\nfolder = 'in'\n[reconciliations.tills]\nleft.account = 'assets:bank'\n\
            right = { dataset = 'prices', columns = 'date=day,amount=price,reference=shop' }";
        let config = read_config(&place.write("config.toml", toml)).unwrap();
        approved(&book, ChangeRules(config.clone()));
        std::fs::create_dir(place.folder().join("in")).unwrap();
        book.watch(&config, place.folder()).unwrap();
        let arrive = |name: &str, rows: &str| {
            let file =
                std::fs::File::open(place.write(&format!("in/{name}"), format!("{HEADER}{rows}")))
                    .unwrap();
            file.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(60))
                .unwrap();
            book.work_once().unwrap().jobs["collect_files"].unwrap()
        };
        let reconcile = || {
            book.run(&Reconcile::named("tills"))
                .map(|report| [report.matched.right, report.breaks])
                .unwrap()
        };
        book.post(
            &me(),
            NewEntry { reference: "S-100".into(), ..on("2026-01-05", sale("a", "10")) },
        )
        .unwrap();
        assert_eq!((arrive("1.csv", "S-100,2026-01-05,11\n"), reconcile()), (1, [0, 2]));
        assert_eq!((arrive("2.csv", "S-100,2026-01-05,10\n"), reconcile()), (1, [1, 0]));
        assert_eq!((arrive("again.csv", "S-100,2026-01-05,11\n"), reconcile()), (0, [1, 0]));
        let doubts = book.ask(&ListBreaks::default()).unwrap().items;
        assert!(
            doubts
                .iter()
                .any(|open| open.subject == "again.csv" && open.description.contains("--known-at"))
        );
    }

    fn every_format_gives_back_what_was_loaded(place: &Place) {
        let book = book(place);
        let text = "shop,day,price,at,local,note\n=1+1,2026-01-01,-12345678901234567890.125,2026-01-01T00:00:00.5Z,2026-01-01T08:30:00,\"a,\"\"b\"\n-7,1850-01-02,,,9999-12-31T00:00:00,\n";
        load(&book, &file(text, None));
        assert!(latest(&book)[0].starts_with("-7 1850") && latest(&book)[1].starts_with("'=1+1"));
        for format in ["jsonl", "parquet"] {
            let exported =
                DataFile::of_bytes(&bytes(&book, json!({"format": format})).unwrap()).ok();
            assert_eq!(
                load(&book, &Load { file: exported, ..file("", None) }),
                [0, 2, 0, 0],
                "{format}"
            );
        }
        let array: serde_json::Value =
            serde_json::from_slice(&bytes(&book, json!({"format": "json"})).unwrap()).unwrap();
        assert_eq!((&array[0]["price"], &array[1]["note"]), (&json!(null), &json!("a,\"b")));
    }
);
