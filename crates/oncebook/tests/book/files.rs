use crate::support::*;

fn keyless(day: u8, description: &str) -> String {
    format!(",2027-01-{day:02},assets:till,income:sales,3.50,EUR,,{description}")
}

/// Every posting with what its entry says, in an order that does not depend on the order of posting.
fn contents(place: &Place) -> Vec<String> {
    let all = "SELECT e.key, e.effective_on, e.reference, a.name, p.amount
        FROM posting p JOIN entry e ON e.position = p.position JOIN account a ON a.id = p.account_id ORDER BY 1, 4, 5";
    place.sql(all).unwrap()
}

on_both_stores!(
    fn a_file_gives_the_same_book_twice_shuffled_split_or_raced(place: &Place) {
        let mut dice = dice();
        let mut rows: Vec<String> = (0..20_000)
            .map(|n| {
                format!(
                    "k{n},2027-01-{:02},assets:a{},income:i{},{}.50,EUR,R{n},",
                    dice.u8(1..29),
                    dice.u8(..),
                    dice.u8(..),
                    dice.u16(..)
                )
            })
            .collect();
        let whole = book(place);
        assert_eq!(post_rows(&whole, place, &rows), Ok([20_000, 0, 0]));
        let head = whole.ask(&Verify { head: None }).unwrap().head;
        assert_eq!(post_rows(&whole, place, &rows), Ok([0, 20_000, 0]));
        assert_eq!(whole.ask(&Verify { head: None }).unwrap().head, head);

        dice.shuffle(&mut rows);
        let (other, parts) = (place.another(), [&rows[..9000], &rows[5000..], &rows[8000..12_000]]);
        let counts = in_parallel(3, |part| post_rows(&book(&other), &other, parts[part]).unwrap());
        assert_eq!(counts.iter().map(|[posted, ..]| posted).sum::<u64>(), 20_000);
        assert!(contents(&other) == contents(place));
        assert_eq!(verified(&book(&other)), 20_000);
    }

    fn a_refused_row_is_reported_and_decided_afresh_next_time(place: &Place) {
        let book = shop(place);
        let text = format!(
            "{ENTRY_HEADER}\na,2027-01-04,liabilities:wallet,expenses:new,5,EUR,,\nb,2027-01-04,assets:bank,liabilities:wallet,5,EUR,,\n\
             b,2027-01-04,assets:bank,liabilities:wallet,6,EUR,,\nc,2027-01-04,assets:bank,income:sales,5,USD,,\n\
             b,2027-01-04,assets:bank,liabilities:wallet,5,USD,,\n"
        );
        let run = || {
            post_with(
                &book,
                place,
                &text,
                PostOptions { open_accounts: true, ..PostOptions::default() },
            )
            .unwrap()
        };
        let (report, refused) = run();
        let refused: Vec<_> = refused.iter().map(|row| (row.line, row.refusal.code)).collect();
        assert_eq!(
            refused,
            [
                (2, Code::InsufficientFunds),
                (4, Code::KeyReused),
                (5, Code::CurrencyMismatch),
                (6, Code::CurrencyMismatch)
            ]
        );
        assert_eq!((report.posted, report.accounts_opened, place.count("account")), (1, 0, 3));
        let (report, _) = run();
        assert_eq!((report.posted, report.repeats, report.accounts_opened), (1, 1, 1));
    }

    fn accounts_are_opened_only_when_asked(place: &Place) {
        let text = format!("{ENTRY_HEADER}\n{}", keyless(4, ""));
        let (_, refused) = post_with(&book(place), place, &text, PostOptions::default()).unwrap();
        assert_eq!((refused[0].refusal.code, place.count("account")), (Code::AccountNotFound, 0));
    }

    fn one_malformed_line_keeps_the_whole_file_out(place: &Place) {
        let book = book(place);
        let mut rows: Vec<String> =
            (0..40_000).map(|n| format!("k{n},2027-01-04,assets:a,income:b,1,EUR,,")).collect();
        rows.push("x,2027-01-04,bank,income:b,1,EUR,,".into());
        rows.push("y,2027-01-04,assets:a,income:b,-1,EUR,,".into());
        rows.push("z,2027-01-04,assets:a,income:b,1,EUR,,nul\0".into());
        let Err(Error::Malformed { malformed, .. }) = post_rows(&book, place, &rows) else {
            panic!("it was read")
        };
        assert_eq!(
            malformed.faults.iter().map(|fault| fault.line.unwrap()).collect::<Vec<_>>(),
            [40_002, 40_003, 40_004]
        );
        assert_eq!((place.count("entry"), place.count("account")), (0, 0));
    }

    fn a_file_with_no_keys_adds_nothing_twice_and_keeps_its_twins(place: &Place) {
        let book = book(place);
        let mut rows = vec![
            keyless(4, "coffee"),
            keyless(4, "coffee"),
            keyless(4, "tea"),
            keyless(5, "coffee"),
        ];
        assert_eq!(post_rows(&book, place, &rows), Ok([4, 0, 0]));
        assert_eq!(post_rows(&book, place, &rows[..2]), Ok([0, 2, 0]));
        rows.reverse();
        assert_eq!(post_rows(&book, place, &rows), Ok([0, 4, 0]));
        assert_eq!(post_rows(&book, place, &[keyless(6, "coffee")]), Ok([1, 0, 0]));
        assert_eq!(balance(&book, "assets:till"), "17.50");
    }

    fn a_keyless_file_that_repeats_some_rows_waits_for_an_option(place: &Place) {
        let book = book(place);
        post_rows(&book, place, &[keyless(4, "coffee"), keyless(5, "coffee")]).unwrap();
        let overlapping = [keyless(5, "coffee"), keyless(6, "coffee")];
        for rows in [&overlapping[..], &[keyless(5, "tea")]] {
            assert_eq!(refusal(post_rows(&book, place, rows)).code, Code::AmbiguousOverlap);
        }
        assert_eq!(place.count("entry"), 2);

        let posted = |options| {
            post_with(&book, place, &format!("{ENTRY_HEADER}\n{}", overlapping.join("\n")), options)
                .unwrap()
                .0
                .posted
        };
        assert_eq!(posted(PostOptions { allow_overlap: true, ..PostOptions::default() }), 1);
        assert_eq!(posted(PostOptions::default()), 0);
        assert_eq!(
            posted(PostOptions { source: "second till".into(), ..PostOptions::default() }),
            2
        );
    }

    fn a_rerun_tells_its_own_keyless_rows_from_another_files(place: &Place) {
        let book = shop(place);
        let files = [5, 6].map(|day| {
            format!(
                "{ENTRY_HEADER}\n,2027-01-0{day},assets:bank,income:sales,1,EUR,,\n{}",
                keyless(4, "")
            )
        });
        let post = |file: usize, open_accounts, allow_overlap| {
            let (report, refused) = post_with(
                &book,
                place,
                &files[file],
                PostOptions { open_accounts, allow_overlap, ..PostOptions::default() },
            )
            .unwrap();
            (report.posted, refused.first().map(|row| row.refusal.code))
        };
        assert_eq!(
            [post(0, false, false), post(1, false, false)],
            [(1, Some(Code::AccountNotFound)); 2]
        );
        assert_eq!(
            [post(0, true, false), post(1, true, false)],
            [(1, None), (0, Some(Code::AmbiguousOverlap))]
        );
        assert_eq!([post(1, true, true), post(1, true, false)], [(0, None); 2]);
    }

    fn json_lines_and_a_table_share_their_keys(place: &Place) {
        let book = book(place);
        post_rows(&book, place, &["a,2027-01-04,assets:bank,income:sales,10.00,EUR,R,"]).unwrap();
        let lines = r#"{"postings": [{"debit": "10", "account": "assets:bank"}, {"account": "income:sales", "credit": "10"}], "reference": "R", "effective_on": "2027-01-04", "key": "a", "description": null}

            {"key": "b", "metadata": {"n": "1"}, "postings": [{"account": "assets:bank", "debit": "12"}, {"account": "income:sales", "credit": "10"}, {"account": "liabilities:tax", "credit": "2"}]}"#;
        let (report, _) = post_with(
            &book,
            place,
            lines,
            PostOptions { open_accounts: true, ..PostOptions::default() },
        )
        .unwrap();
        assert_eq!(
            (report.posted, report.repeats, balance(&book, "liabilities:tax")),
            (1, 1, "2.00".into())
        );
    }
);
