//! How a file is read, and read again.

use super::*;

on_both_stores!(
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
);
