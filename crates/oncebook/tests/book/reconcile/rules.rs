//! Reconciliations that the book's rules define.

use super::*;

const FEES: &str = r#"
    differences_to = "expenses:bank"
    matching.tolerance = "0.05"
    bookings = [{ name = "Fee", text = "^fee", money = "out", up_to = "10", account = "expenses:bank" }]"#;

on_both_stores!(
    fn each_kind_of_difference_is_classed_and_only_true_breaks_reach_the_queue(place: &Place) {
        let book = books(place);
        define(&book, place, FEES);
        let ledger = [
            "a,04,10,TWICE-1",
            "b,04,20,OMITTED-2",
            "c,28,30,RECENT-3",
            "d,05,15,BATCH-4",
            "e,05,25,BATCH-4",
            "f,06,50,INSIDE-5",
            "g,06,60,OUTSIDE-6",
        ];
        receive(&book, place, &ledger);
        let bank = [
            "04,10,TWICE-1,",
            "05,10,TWICE-1,",
            "06,40,BATCH-4,",
            "07,49.95,INSIDE-5,",
            "07,59.94,OUTSIDE-6,",
        ];
        import_into(&book, "bank", &table(&bank)).unwrap();
        assert_eq!(reconcile(&book, 29), [5, 3, 1, 4]);
        assert_eq!(
            breaks(&book),
            [
                "1 missing left 20.00",
                "2 duplicate right 10.00",
                "3 amount left 60.00",
                "4 amount right 59.94"
            ]
        );
        assert_eq!(rules_used(&book), ["reference", "group", "tolerance"]);
        assert_eq!(balance(&book, "expenses:bank"), "0.05");
        let before = head(&book);
        assert_eq!((reconcile(&book, 29), head(&book)), ([5, 3, 1, 4], before));
    }

    fn what_can_hide_a_difference_or_post_needs_a_second_person(place: &Place) {
        let book = books(place);
        let start = r#"start = { on = "2027-01-01", left_balance = "0", right_balance = "0" }"#;
        import_into(&book, "bank", &table(&["04,10,A1,"])).unwrap();
        for lenient in [
            Reconcile { tolerance: "1.01".parse().ok(), ..as_of(5) },
            Reconcile { window_days: Some(11), ..as_of(5) },
        ] {
            assert_eq!(code(book.run(&lenient)), Code::Invalid);
        }
        for more in [
            FEES,
            start,
            "matching.window = 11",
            "matching.rules = [{ by = 'amount_and_date', window = 99 }]",
        ] {
            assert_eq!(code(book.run(&definition(place, more))), Code::ApprovalRequired);
            assert!(!book.adopt(&me(), &definition(place, more).0).unwrap().is_empty());
        }
        book.run(&definition(place, "matching.window = 9")).unwrap();
        let elsewhere =
            r#"reconciliations.bank = { left.account = "assets:bank", right.source = "other" }"#;
        assert_eq!(code(book.run(&config(place, elsewhere))), Code::ApprovalRequired);
        receive(&book, place, &["a,04,11,A1"]);
        let lenient = Reconcile { tolerance: "1".parse().ok(), ..as_of(5) };
        assert_eq!(code(book.run(&lenient)), Code::Invalid);
        let preview =
            book.execute(Call::by(&me()).dry_run(), &lenient).unwrap().run.unwrap().preview;
        assert_eq!(
            (preview[0].difference.to_string(), place.count("match_item")),
            ("1.00".into(), 0)
        );
    }

    fn a_booking_is_posted_once_and_reversed_when_its_line_goes(place: &Place) {
        let books = [books(place), book(place)];
        define(&books[0], place, FEES);
        receive(&books[0], place, &["a,04,10,A1"]);
        let lines = ["04,10,A1,", "04,-7,,Fee", "04,-11,,Fee too large", "04,3,,Fee refunded"];
        let id = import_into(&books[0], "bank", &table(&lines)).unwrap().id;
        assert_eq!(in_parallel(4, |racer| reconcile(&books[racer % 2], 29)), [[2, 2, 0, 2]; 4]);
        assert_eq!(balance(&books[0], "expenses:bank"), "7.00");
        withdraw(&books[0], &id);
        assert_eq!(
            (reconcile(&books[0], 29), balance(&books[0], "expenses:bank")),
            ([2, 0, 0, 1], "0.00".into())
        );
        import_into(&books[0], "bank", &table(&lines[..2])).unwrap();
        assert_eq!(
            (reconcile(&books[0], 29), balance(&books[0], "assets:bank")),
            ([4, 2, 0, 0], "3.00".into())
        );
        assert_eq!(verified(&books[1]), 4);
    }

    fn a_start_brings_in_what_was_outstanding_and_can_change(place: &Place) {
        let book = books(place);
        receive(&book, place, &["old,02,100,OLD-1", "a,12,10,A1"]);
        import_into(&book, "bank", &table(&["11,30,CHEQUE-9,", "12,10,A1,"])).unwrap();
        assert_eq!(reconcile(&book, 29), [1, 1, 0, 2]);
        let start = |left: &str| {
            format!(
                r#"start = {{ on = "2027-01-05", left_balance = "{left}", right_balance = "70", outstanding = [{{ side = "left", date = "2027-01-03", amount = "30", reference = "CHEQUE-9" }}] }}"#
            )
        };
        assert!(
            read_config(&place.write("bad.toml", bank_toml(&start("101"))))
                .unwrap_err()
                .to_string()
                .contains("leave 1 of")
        );
        define(&book, place, &start("100"));
        assert_eq!(
            (reconcile(&book, 29), breaks(&book), statement_on(&book, 20).unexplained.is_zero()),
            ([2, 2, 0, 0], vec![], true)
        );
        receive(&book, place, &["late,03,5,"]);
        assert!(book.run(&as_of(29)).unwrap().alerts[0].contains("stood at 105.00"));
        assert_eq!(statement_on(&book, 20).unexplained.to_string(), "5.00");
    }

    fn a_later_start_leaves_what_was_posted_and_no_break_gets_anothers_item(place: &Place) {
        let book = books(place);
        define(&book, place, FEES);
        import_into(&book, "bank", &table(&["04,-7,,Fee"])).unwrap();
        reconcile(&book, 29);
        let cheque =
            |euros| format!("{{ side = 'left', date = '2027-01-05', amount = '{euros}' }}");
        for (right, outstanding) in
            [("93", [cheque(-10), cheque(-90)].join(",")), ("83", cheque(-90))]
        {
            define(
                &book,
                place,
                &format!(
                    "{FEES}\nstart = {{ on = '2027-01-10', left_balance = '-7', right_balance = '{right}', outstanding = [{outstanding}] }}"
                ),
            );
            reconcile(&book, 29);
        }
        assert_eq!((balance(&book, "expenses:bank"), breaks(&book).len()), ("7.00".into(), 1));
        assert!(breaks(&book)[0].ends_with("left -90.00"));
    }

    fn lines_that_were_entered_as_one_total_are_not_booked_and_revoked_rules_post_nothing(
        place: &Place,
    ) {
        let book = books(place);
        define(&book, place, FEES);
        book.post(&me(), on("2027-01-04", transfer("total", "expenses:bank", "assets:bank", "12")))
            .unwrap();
        import_into(&book, "bank", &table(&["04,-7,,Fee one", "04,-5,,Fee two"])).unwrap();
        assert_eq!(
            (reconcile(&book, 29), balance(&book, "expenses:bank")),
            ([0, 0, 0, 3], "12.00".into())
        );
        define(&book, place, "");
        assert!(
            refusal(book.run(&Propose::from(correction(&[1])))).detail.ends_with("reconcile first")
        );
    }

    fn filters_share_a_source_but_no_line_proves_two_postings(place: &Place) {
        let book = books(place);
        receive(&book, place, &["a,04,10,CARD-1"]);
        post_rows(
            &book,
            place,
            &[
                "b,2027-01-04,assets:till,income:sales,20,EUR,CASH-2,",
                "c,2027-01-04,assets:till,income:sales,10,EUR,CARD-1,",
            ],
        )
        .unwrap();
        import_into(&book, "bank", &table(&["04,10,CARD-1,", "04,20,CASH-2,"])).unwrap();
        let of = |name: &str, account: &str, only: &str| {
            format!(
                "reconciliations.{name} = {{ left.account = '{account}', right = {{ source = 'bank', only = '{only}' }} }}\n"
            )
        };
        approved(
            &book,
            config(
                place,
                &(of("cards", "assets:bank", "^card") + &of("cash", "assets:till", "^cash")),
            ),
        );
        assert_eq!(
            ["cards", "cash"].map(|name| book.run(&Reconcile::named(name)).unwrap().matched.right),
            [1, 1]
        );
        approved(&book, config(place, &of("cash", "assets:till", "^ca")));
        assert_eq!(code(book.run(&Reconcile::named("cash"))), Code::BankAccountTaken);
    }

    fn a_difference_of_balances_keeps_its_break_until_it_changes(place: &Place) {
        let book = books(place);
        configure(
            &book,
            place,
            "reconciliations.till = { compare = 'balances', left.account = 'assets:bank', right.accounts = 'assets:tills' }",
        );
        let till = |key: &str, day: &str, euros: u8| {
            post_rows(
                &book,
                place,
                &[format!("{key},2027-01-{day},assets:tills:{key},income:sales,{euros},EUR,,")],
            )
            .unwrap()
        };
        let run = |day| {
            book.run(&Reconcile { as_of: as_of(day).as_of, ..Reconcile::named("till") })
                .unwrap()
                .breaks
        };
        receive(&book, place, &["all,04,30,"]);
        till("a", "04", 10);
        assert_eq!((run(5), run(6), breaks(&book)), (1, 1, vec!["1 amount left 20.00".into()]));
        assert_eq!((run(3), breaks(&book).len()), (0, 1), "an earlier day closes nothing");
        till("b", "07", 15);
        assert_eq!((run(7), breaks(&book)), (1, vec!["2 amount left 5.00".into()]));
        let later = CorrectBreaks { effective_on: "2027-01-08".parse().ok(), ..correction(&[2]) };
        till("c", "20", 5);
        assert_eq!(
            [later, correction(&[2])].map(|entry| code(book.run(&Propose::from(entry)))),
            [Code::WrongState; 2]
        );
        receive(&book, place, &["more,20,5,"]);
        approved(&book, correction(&[2]));
        assert_eq!((run(7), balance(&book, "assets:bank")), (0, "30.00".into()));
    }

    fn files_are_collected_and_a_source_that_is_late_is_never_all_clear(place: &Place) {
        let book = books(place);
        let toml = "sources.bank = { folder = 'inbox', pattern = '*.sta', expected_by = '08:00' }\n"
            .to_owned()
            + &bank_toml("schedule = ['07:00']\nservice.engineering = 'platform'");
        book.run(&config(place, &toml)).unwrap();
        book.watch(&config(place, &toml).0, place.folder()).unwrap();
        std::fs::create_dir(place.folder().join("inbox")).unwrap();
        let deliver = |name: &str, text: &str, age| {
            let file = std::fs::File::options()
                .write(true)
                .open(place.write(&format!("inbox/{name}"), text))
                .unwrap();
            file.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(age))
                .unwrap();
        };
        let work = || {
            let jobs = book.work_once().unwrap().jobs;
            let open = book
                .ask(&ListBreaks { owner: Some("platform".into()), ..ListBreaks::default() })
                .unwrap()
                .items;
            (
                ["collect_files", "run_reconciliations"].map(|job| jobs[job].unwrap()),
                open.iter().map(|open| open.state.class.to_string()).collect::<Vec<_>>().join(" "),
            )
        };
        assert_eq!(
            [work(), work()],
            [([0, 1], "run_failed".into()), ([0, 0], "run_failed".into())]
        );
        deliver("1.sta", &mt940(IBAN, 1, (27, 0), &[(28, 5)], 28), 60);
        deliver("2.sta.part", "half", 60);
        deliver("other.csv", "x", 60);
        assert_eq!(work(), ([1, 1], "late_source".into()));
        assert!(!book.run(&Reconcile::named("bank")).unwrap().alerts.is_empty());
        deliver("2.sta", &mt940(IBAN, 2, (28, 5), &[(29, 5)], 29), 60);
        deliver("3.sta", "no statement", 60);
        assert_eq!(work(), ([1, 1], "unreadable".into()));
        std::fs::remove_file(place.folder().join("inbox/3.sta")).unwrap();
        withdraw(&book, &book.ask(&ListImports::default()).unwrap().items[0].id);
        book.watch(&config(place, &toml).0, place.folder()).unwrap();
        assert_eq!(work(), ([0, 1], String::new()), "a withdrawn file does not come back");
        set_clock(&book, "2027-02-02T08:00:00Z");
        assert_eq!(work(), ([0, 1], "late_source".into()));
    }
);
