use std::collections::BTreeMap;

use crate::support::*;

const HEADER: &str = "shop,day,price\n";

fn file(text: &str, known_on: Option<u8>) -> Load {
    Load {
        dataset: "prices".into(),
        name: "prices.csv".into(),
        key: "shop,day".parse().ok(),
        known_at: known_on.map(day),
        file: DataFile::of_bytes(text.as_bytes()).ok(),
        ..Load::default()
    }
}

/// Each row is a shop, a day of January 2026 and a price, separated by spaces.
fn edition(rows: &[impl AsRef<str>], known_on: u8) -> Load {
    let row = |row: &str| row.replacen(' ', ",2026-01-0", 1).replace(' ', ",") + "\n";
    file(
        &rows.iter().fold(HEADER.to_owned(), |text, next| text + &row(next.as_ref())),
        Some(known_on),
    )
}

fn day(of_march: u8) -> When {
    format!("2026-03-{of_march:02}").parse().unwrap()
}

/// New rows, repeats, corrections and retractions.
#[track_caller]
fn load(book: &Book, load: &Load) -> [u64; 4] {
    let report = book.run(load).unwrap();
    assert_eq!(report.reasons, []);
    counts(report.counts)
}

fn counts(RowCounts { new, repeats, corrections, retracted }: RowCounts) -> [u64; 4] {
    [new, repeats, corrections, retracted]
}

fn bytes(book: &Book, mut query: serde_json::Value) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    query.as_object_mut().unwrap().entry("name").or_insert("prices".into());
    book.read_dataset(&me(), &request(query), &mut out).map(|_| out)
}

/// Without the header, and written as [`edition`] takes them.
#[track_caller]
fn rows(book: &Book, query: serde_json::Value) -> Vec<String> {
    let text = String::from_utf8(bytes(book, query).unwrap()).unwrap();
    text.lines().skip(1).map(|row| row.replace(",2026-01-0", " ").replace(',', " ")).collect()
}

fn latest(book: &Book) -> Vec<String> {
    rows(book, json!({}))
}

#[track_caller]
fn faults<T: std::fmt::Debug>(result: Result<T>) -> String {
    match result {
        Err(error @ Error::Malformed { .. }) => error.to_string(),
        other => panic!("not malformed: {other:?}"),
    }
}

fn view(place: &Place) -> Vec<String> {
    let all = "SELECT shop || ' ' || substr(CAST(day AS TEXT), 10) || ' ' || CAST(price AS TEXT) FROM dataset_prices ORDER BY 1";
    place.sql(all).unwrap()
}

struct Bench<'a>(&'a Place, std::sync::Mutex<Vec<Place>>);

impl TestBench for Bench<'_> {
    fn scratch_book(&self, _: &str) -> Result<Location> {
        let mut places = self.1.lock().unwrap();
        places.push(self.0.another());
        Ok(location(&places[places.len() - 1]))
    }

    /// A real process is killed in the tests of the command line.
    fn kill_halfway(&self, _: &str, load: &Load, path: &std::path::Path) -> Result<()> {
        let book = book(self.1.lock().unwrap().last().unwrap());
        let stop = |written, _| assert_eq!(written, 0, "stopped on purpose");
        let load = Load { file: DataFile::at(path).ok(), progress: Some(stop), ..load.clone() };
        assert!(std::thread::scope(|threads| threads.spawn(|| book.run(&load)).join()).is_err());
        Ok(())
    }
}

on_both_stores!(
    fn repeats_add_nothing_equal_observations_stay_and_corrections_are_revisions(place: &Place) {
        let book = book(place);
        let first = edition(&["a 1 10", "a 2 10", "a 2 10.0"], 1);
        assert_eq!(load(&book, &first), [2, 1, 0, 0]);
        assert_eq!(load(&book, &edition(&["a 2 10.00", "a 1 11", "a 3 10"], 2)), [1, 1, 1, 0]);
        let before = head(&book);
        for known_at in [None, first.known_at] {
            assert!(book.run(&Load { known_at, ..first.clone() }).unwrap().skipped);
        }
        assert_eq!(
            (head(&book), latest(&book)),
            (before, vec!["a 1 11".into(), "a 2 10".into(), "a 3 10".into()])
        );

        assert_eq!(
            load(&book, &Load { known_at: Some(day(3)), ..first }),
            [0, 2, 1, 0],
            "the same bytes change it back"
        );
        let history = rows(&book, json!({"history": true, "where": ["shop=a", "day=2026-01-01"]}));
        let steps: Vec<_> = history
            .iter()
            .map(|row| row.split(' ').collect::<Vec<_>>())
            .map(|cells| [3, 4, 5, 6, 9].map(|at| cells[at]).join(" "))
            .collect();
        assert_eq!(steps, ["new 10 1  2", "corrected 11 2 1 3", "corrected 10 3 2 2"]);
        assert_eq!((place.count("observation"), place.count("file_part")), (5, 2));
        for table in ["first_revision", "later_revision"] {
            let twice = place.sql(&format!("INSERT INTO {table} SELECT * FROM {table} LIMIT 1"));
            assert!(twice.unwrap_err().to_lowercase().contains("unique"), "{table}");
        }
        assert_eq!(verified(&book), 0);
    }

    fn keys_are_typed_and_unambiguous(place: &Place) {
        let book = book(place);
        let keyed = |rows: &str| Load {
            key: "a,b,at".parse().ok(),
            ..file(&format!("a,b,at,v\n{rows}"), None)
        };
        let at = "2026-01-01T12:00:00+02:00";
        let first = format!(
            "ab,c,{at},1\na,bc,{at},2\n,abc,{at},3\nabc,,{at},4\n007,\"\"\",\",{at},5\n7,\"\"\",\",{at},6\n"
        );
        assert_eq!(load(&book, &keyed(&first)), [6, 0, 0, 0]);
        assert_eq!(
            load(&book, &keyed("ab,c,2026-01-01 10:00Z,1\na,bc,2026-01-01T05:00:00-0500,9\n")),
            [0, 1, 1, 0]
        );
        assert_eq!(
            rows(&book, json!({"where": ["a=ab", "at=2026-01-01T10:00:00Z"]})),
            ["ab c 1T12:00:00+02:00 1"]
        );
        assert_eq!(
            rows(&book, json!({"where": ["a=", "v>=3"], "normalized": true})),
            [" abc 1T10:00:00Z 3"]
        );

        let twice = keyed(
            "x,y,2026-01-01T10:00:00Z,1\nz,z,2026-01-01T10:00:00Z,1\nx,y,2026-01-01T11:00:00+01:00,2\n",
        );
        assert!(faults(book.run(&twice)).contains("lines 2 and 4 give two values for one key"));
        assert!(faults(book.run(&keyed("x,y,2026-01-01 10:00,1\n"))).contains("has no offset"));
        assert!(
            faults(book.run(&keyed("x,y,2026-01-01 10:00Z,much\n"))).contains("is not a number")
        );
        assert_eq!(
            code(book.run(&Load { key: "a,b".parse().ok(), ..keyed("") })),
            Code::RuleConflict
        );
        assert_eq!(place.count("observation"), 7);
    }

    fn editions_in_any_order_and_from_racing_loaders_give_every_date_its_answer(place: &Place) {
        let (mut dice, mut known, mut answers, mut loads) =
            (dice(), BTreeMap::new(), Vec::new(), Vec::new());
        for known_on in 1..=14 {
            let snapshot = dice.u8(..4) == 0;
            let keys = (0..24).map(|key| format!("s{} {}", key / 4, key % 4 + 1));
            let stated: BTreeMap<_, _> =
                keys.filter_map(|key| (dice.u8(..3) > 0).then(|| (key, dice.u8(1..4)))).collect();
            let written = |rows: &BTreeMap<String, u8>| {
                rows.iter().map(|(key, price)| format!("{key} {price}")).collect::<Vec<_>>()
            };
            loads.push(Load {
                snapshot,
                max_retracted: Some(100),
                ..edition(&written(&stated), known_on)
            });
            known.retain(|_, _| !snapshot);
            known.extend(stated);
            answers.push(written(&known));
        }
        for racers in [1, 1, 3] {
            let place = place.another();
            let book = book(&place);
            in_parallel(racers, |racer| {
                let own = crate::support::book(&place);
                loads
                    .iter()
                    .cycle()
                    .skip(racer * 5)
                    .take(2 * loads.len())
                    .for_each(|edition| _ = load(&own, edition));
            });
            for (known_on, answer) in (1..).zip(&answers) {
                assert_eq!(
                    rows(&book, json!({"as_of": day(known_on)})),
                    *answer,
                    "as of day {known_on}"
                );
            }
            assert_eq!([latest(&book), view(&place)], [answers[13].clone(), answers[13].clone()]);
            assert_eq!((place.count("edition"), verified(&book)), (14, 0));
            dice.shuffle(&mut loads);
        }
    }

    fn a_series_that_spans_batches_is_compared_whole(place: &Place) {
        let book = book(place);
        let text = |changed: usize| {
            (0..20_000).fold("id,v\n".to_owned(), |text, id| {
                text + &format!("k{id},{}\n", u8::from(id % changed == 1))
            })
        };
        let by_id = |changed| Load { key: "id".parse().ok(), ..file(&text(changed), None) };
        assert_eq!(
            [load(&book, &by_id(1)), load(&book, &by_id(100))],
            [[20_000, 0, 0, 0], [0, 19_800, 200, 0]]
        );
        assert_eq!((rows(&book, json!({"where": ["v=1"]})).len(), verified(&book)), (200, 0));
    }

    fn only_a_snapshot_retracts_and_never_in_mass(place: &Place) {
        let book = book(place);
        let snapshot = |rows: &[&str], known_on| Load { snapshot: true, ..edition(rows, known_on) };
        let first = book.run(&edition(&["a 1 1", "b 1 2", "c 1 3"], 1)).unwrap().id;
        assert_eq!(load(&book, &edition(&["a 1 1"], 2)), [0, 1, 0, 0]);
        for few in [&[][..], &["a 1 1"]] {
            assert_eq!(code(book.run(&snapshot(few, 3))), Code::MassDisappearance);
        }
        assert_eq!(load(&book, &snapshot(&["a 1 1", "b 1 5", "d 1 4"], 3)), [1, 1, 1, 1]);
        assert_eq!(
            rows(&book, json!({"since": day(2)})),
            ["b 1 corrected 2 5", "c 1 retracted 3 ", "d 1 new  4"]
        );
        assert_eq!(load(&book, &edition(&["c 1 3"], 4)), [1, 0, 0, 0]);
        let history = rows(&book, json!({"history": true, "where": ["shop=c"]}));
        assert_eq!(
            history.iter().map(|row| row.split(' ').nth(3).unwrap()).collect::<Vec<_>>(),
            ["new", "retracted", "new"]
        );
        assert_eq!(rows(&book, json!({"at_import": first})), ["a 1 1", "b 1 2", "c 1 3"]);
        assert_eq!(view(place), latest(&book));
    }

    fn a_new_mapping_writes_revisions_and_an_old_file_never_beats_a_newer(place: &Place) {
        let book = book(place);
        load(&book, &edition(&["a 1 100", "b 1 0"], 1));
        let second = book.run(&edition(&["a 1 250"], 2)).unwrap().id;
        configure(
            &book,
            place,
            "[datasets.prices]\ncolumns.price = { type = 'number', times = '0.01' }",
        );
        let reparse = |import| {
            counts(
                book.run(&ReparseDataset {
                    dataset: "prices".into(),
                    import,
                    ..ReparseDataset::default()
                })
                .unwrap(),
            )
        };
        assert_eq!(
            (reparse(Some(second.clone())), latest(&book)),
            ([0, 0, 1, 0], vec!["a 1 2.5".into(), "b 1 0".into()])
        );
        assert_eq!([reparse(None), reparse(None)], [[0, 1, 1, 0], [0; 4]]);
        assert_eq!([latest(&book), view(place)], [["a 1 2.5", "b 1 0"]; 2]);
        let traced = rows(&book, json!({"as_of": day(1), "lineage": true}));
        assert!(
            traced[0].starts_with("a 1 1 4 1 ") && traced[0].ends_with(" prices.csv 2 2"),
            "{traced:?}"
        );
        assert_eq!(rows(&book, json!({"at_import": second})), ["a 1 250", "b 1 0"]);
        assert_eq!((place.count("observation"), verified(&book)), (5, 0));
    }

    fn a_key_of_another_type_waits_for_a_reparse_and_never_counts_twice(place: &Place) {
        let book = book(place);
        let monthly = |rows: &str, known_on| file(&format!("{HEADER}{rows}"), Some(known_on));
        load(&book, &monthly("a,01/2026,1\n", 1));
        configure(
            &book,
            place,
            "[datasets.prices]\ncolumns.day = { type = 'date', format = '%m/%Y' }",
        );
        assert_eq!(code(book.run(&monthly("a,1/2026,2\n", 2))), Code::ReadDifferently);
        book.run(&ReparseDataset { dataset: "prices".into(), ..ReparseDataset::default() })
            .unwrap();
        assert_eq!(load(&book, &monthly("a,1/2026,2\n", 2)), [0, 0, 1, 0]);
        assert_eq!(view(place), ["a 1 2"]);
    }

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

    fn a_table_as_people_save_it_gives_the_clean_rows_or_names_the_doubt(place: &Place) {
        let book = book(place);
        load(
            &book,
            &file("shop,day,price\nNew York,2026-01-13,1234.5\nTotal Wine,2026-01-02,\n", None),
        );
        for saved in [
            "\u{feff}Prices\r\n\r\nSHOP;Day;Price\r\nNew York;13.01.2026;1.234,50\r\n Total Wine ;02.01.2026;N/A\r\n",
            "price\tday\tshop\tnote\n\"1,234.50\"\t01/13/2026\tNew York\tx\n\t01/02/2026\tTotal Wine\t\n",
            "shop,day,price\nNew York,2026-01-13,1.2345e3\nTotal Wine,2026-01-02,\nTotal,,1234.50\n",
        ] {
            assert_eq!(load(&book, &file(saved, None)), [0, 2, 0, 0], "{saved}");
        }
        let plain = |text| Load { dataset: "plain".into(), ..file(text, None) };
        load(&book, &plain("shop,day,price\na,2026-01-01,1\n"));
        for (doubtful, cause) in [
            ("shop,day,price\na,03/04/2026,1\n", "--date-order"),
            ("shop;day;price\na;2026-01-01;1.234\n", "--decimal-mark"),
            ("shop,day,price\na,2026-01-01,1\nTotal,,7\n", "--totals"),
            ("shop,day,price\na,2026-01-01 08:00,1\n", "is not a date"),
            ("shop,day,price\na,2026-01-01,1,234.5\n", "has 4 cells"),
            ("shop,day,price\na,2026-01-01,\"1", "quote is left open"),
            ("shop,day,price\na,2026-01-01,01067\n", "may be a code"),
            ("shop,day,cost\na,2026-01-01,1\n", "lacks \"price\""),
        ] {
            assert!(faults(book.run(&plain(doubtful))).contains(cause), "{doubtful}");
        }
        let accents =
            ["Caf\u{e9} 1 1", "Cafe\u{301} 1 1"].map(|row| load(&book, &edition(&[row], 1)));
        assert_eq!(accents, [[1, 0, 0, 0], [0, 1, 0, 0]]);
        let mixed =
            Load { dataset: "other".into(), ..edition(&["a 1 1", "a 2 2", "a 3 unknown"], 1) };
        assert!(faults(book.run(&mixed)).contains("--types price=text"));
    }

    fn a_later_file_is_read_as_the_earlier_ones_were_where_it_leaves_a_doubt(place: &Place) {
        let book = book(place);
        load(&book, &file("shop,day,price\na,13/01/2026,\"1.234,5\"\nb,02/01/2026,2.000\n", None));
        assert_eq!(load(&book, &file("shop,day,price\nb,02/01/2026,2.000\n", None)), [0, 1, 0, 0]);
        assert_eq!(rows(&book, json!({"where": ["shop=b"]})), ["b 02/01/2026 2000"]);
        let far = Load { known_at: "2962-01-01".parse().ok(), ..edition(&["a 1 1"], 1) };
        assert_eq!(code(book.run(&far)), Code::Invalid);
        assert_eq!(
            code(book.run(&Load { snapshot: true, ..edition(&[""; 0], 1) })),
            Code::MassDisappearance
        );
    }

    fn codes_stay_text_and_join_with_numbers(place: &Place) {
        let book = book(place);
        let table = |dataset: &str, text: &str| {
            let report = book.run(&Load {
                dataset: dataset.into(),
                key: "id".parse().ok(),
                ..file(text, None)
            });
            report.unwrap().types.unwrap().to_string()
        };
        assert_eq!(
            table(
                "shops",
                "id,ip,phone,zip\n2,192.168.100.200,+4915112345,10115\n10,10.100.100.100,+4915112346,01067\n"
            ),
            "id=text,ip=text,phone=text,zip=text"
        );
        assert_eq!(
            table("sales", "id,shop,amount\n9,10,5\n10,10,2\n11,2,1\n"),
            "amount=number,id=text,shop=number"
        );
        let query = "SELECT zip, max(s.id) AS last, min(amount) / 4 AS part FROM sales s JOIN shops ON shops.id = s.shop WHERE shops.id > 5 GROUP BY 1";
        book.run(&Derive { name: "joined".into(), query: Some(query.into()) }).unwrap();
        assert_eq!(rows(&book, json!({"name": "joined"})), ["01067 10 0.5"]);
        assert_eq!(rows(&book, json!({"name": "sales", "where": ["id>9"]})).len(), 2);
    }

    fn a_new_column_can_be_optional_and_a_release_reads_by_todays_mapping(place: &Place) {
        let book = book(place);
        load(&book, &edition(&["a 1 1"], 1));
        let held = book
            .run(&Load {
                expect_count: Some(2),
                ..file("shop,day,price,tax\nb,2026-01-01,2,0.5\n", Some(2))
            })
            .unwrap();
        configure(
            &book,
            place,
            "[datasets.prices]\nvalue = ['tax', 'price']\ncolumns.tax = { type = 'number', optional = true }",
        );
        approved(&book, ReleaseEdition { id: held.id, reason: "checked".into() });
        let reparsed =
            book.run(&ReparseDataset { dataset: "prices".into(), ..ReparseDataset::default() });
        assert_eq!(
            (counts(reparsed.unwrap()), latest(&book)),
            ([0, 1, 0, 0], vec!["a 1  1".into(), "b 1 0.5 2".into()])
        );
    }

    fn files_loaded_twice_shuffled_split_or_stopped_give_one_result(place: &Place) {
        let rows = |price: u8| {
            (0..40).fold(HEADER.to_owned(), |text, key| {
                text + &format!("s{key},2026-01-01,{}\n", key % price)
            })
        };
        let files = [3, 5, 3].map(|price| place.write(&fastrand::u64(..).to_string(), rows(price)));
        for snapshot in [false, true] {
            let load = Load { file: None, snapshot, ..file("", None) };
            let trials = check_idempotent(
                &files,
                &load,
                &Config::default(),
                &Bench(place, Default::default()),
            )
            .unwrap();
            assert_eq!(
                trials.iter().map(|trial| (trial.same, trial.rows)).collect::<Vec<_>>(),
                [(true, 40); 5],
                "{trials:?}"
            );
        }
    }
);
