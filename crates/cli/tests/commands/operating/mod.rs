//! A book in production: its metrics and notices, backups, several servers, and drills.

mod backups;
mod servers;
mod watching;

pub use crate::events::*;

on_both_stores!(
    fn a_drill_loses_and_doubles_nothing(place: &Place) {
        let store =
            if place.is_postgres() { format!("--postgres {}", place.db) } else { String::new() };
        let report = json(place, &format!("drill --seed {} --kills 12 {store}", dice().u32(..)));
        assert_eq!(
            (&report["failures"], &report["faults"]["kills"], &report["faults"]["pauses"]),
            (&json!([]), &json!(12), &json!(3)),
            "{report}"
        );
        assert_eq!(report["requests"].as_object().unwrap().len(), 6, "{report}");
        for cut in ["cuts before COMMIT", "cuts after COMMIT", "delayed commits"] {
            assert_eq!(report["faults"][cut].is_u64(), place.is_postgres(), "{report}");
        }
    }

    fn a_killed_migration_leaves_nothing_and_three_then_start_together(place: &Place) {
        let killed =
            command(place, "init").env("ONCEBOOK_CRASH_AT", "book.migrated").output().unwrap();
        assert_eq!(killed.status.code(), None);
        let answers = in_parallel(3, |_| printed(&mut command(place, "init")));
        assert_eq!(
            answers.iter().filter(|answer| answer.starts_with("Created")).count(),
            1,
            "{answers:?}"
        );
        printed(&mut command(place, "verify"));
    }

    fn a_parallel_run_reports_each_difference_of_a_book_a_journal_and_balances(place: &Place) {
        let (admin, other) = (shop(place), place.another());
        shop(&other);
        post_sales(place, 0..3);
        post_sales(&other, 0..3);
        let books =
            format!("compare --with-db {} --with-book {} --out out", other.db, other.schema);
        assert_eq!(
            ["", " --journal"].map(|more| run(place, &format!("{books}{more}")).status.code()),
            [Some(0); 2]
        );
        post_sales(&other, 3..4);
        let counts = |arguments: &str| {
            let found = json(place, arguments);
            [&found["matched"]["left"], &found["timing"], &found["breaks"]]
                .map(|count| count.as_u64().unwrap())
        };
        assert_eq!([counts(&books), counts(&format!("{books} --journal"))], [[0, 0, 4], [6, 0, 2]]);

        let sale = "assets:bank,income:sales";
        place.write("old.csv", format!("date,debit,credit,amount,reference\n2027-01-04,{sale},1,R0\n2027-01-05,{sale},1,R1\n2027-01-04,{sale},1.10,R2\n"));
        assert_eq!(counts("compare old.csv --journal --out out"), [2, 0, 8]);
        let open = std::fs::read_to_string(place.folder().join("out/open.csv")).unwrap();
        assert_eq!(
            ["amount", "missing"].map(|class| open
                .lines()
                .skip(1)
                .filter(|row| row.contains(&format!(",{class},")))
                .count()),
            [4, 4]
        );

        let balances = "account,debit,credit\nassets:bank,3.00,\nincome:Sales,,3.00\n";
        place.write("balances.csv", balances);
        assert_eq!(counts("compare balances.csv --currency EUR --out out"), [1, 0, 2]);
        let server = Server::start(place, "");
        assert_eq!(
            server
                .client(&admin)
                .put("/v1/parallel-run?currency=EUR", "text/csv", balances.as_bytes())
                .body["breaks"],
            2
        );
    }
);
