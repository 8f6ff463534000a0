//! What a receipt pays, and what that leaves in the ledger.

use super::*;

const OWED: &str = "principal interest fees credit";

on_both_stores!(
    fn a_receipt_pays_the_interest_to_its_day_and_then_principal(place: &Place) {
        let book = lender(place);
        lend(&book, json!({}));
        lend(&book, json!({"loan": "L2"}));
        assert_eq!(figures(&book, "L1", "2026-01-31", "interest payoff"), "98.63 10098.63");
        pay(&book, &["a L1 2026-01-31 500", "b L2 2026-01-26 500"]);
        assert_eq!(figures(&book, "L1", "2026-01-31", OWED), "9598.63 0.00 0.00 0.00");
        assert_eq!(figures(&book, "L2", "2026-01-31", OWED), "9582.19 15.75 0.00 0.00");
        assert_eq!((accrue(&book, "2026-01-31"), accrue(&book, "2026-01-31")), (1, 0));
        assert_eq!(
            ledger(&book, "2026-01-31"),
            [
                "assets:bank -19000.00",
                "assets:loans:interest:L2 15.75",
                "assets:loans:principal:L1 9598.63",
                "assets:loans:principal:L2 9582.19",
                "income:loans:interest:EUR 196.57"
            ]
        );
        verified(&book);
    }

    fn a_key_counts_once_whoever_sends_it_and_a_bad_row_stops_no_other(place: &Place) {
        let book = lender(place);
        lend(&book, json!({}));
        let report = pay(
            &book,
            &[
                "a L1 2026-01-31 5",
                "a L1 2026-01-31 5.0",
                "a L1 2026-01-31 6",
                "b L1 2072-01-31 1",
                "c L1 2026-01-31 0.001",
            ],
        );
        let refusals: Vec<_> =
            report.refusals.iter().map(|item| (item.line, item.refusal.code)).collect();
        assert_eq!(
            (report.posted, report.repeats, refusals),
            (1, 1, vec![(3, Code::KeyReused), (4, Code::Invalid), (5, Code::TooPrecise)])
        );
        let again = json!({"account": "assets:bank", "receipts": [{"key": "a", "loan": "L1", "effective_on": "2026-01-31", "amount": "5"}]});
        assert_eq!(
            book.execute(Call::by(&person("other")), &request::<RecordReceipts>(again))
                .unwrap()
                .repeats,
            1
        );

        book.post(&me(), top_up("funds", "25000")).unwrap();
        open(&book, "assets:small", "EUR");
        book.post(&me(), transfer("move", "assets:small", "assets:bank", "15000")).unwrap();
        book.run(&SetLimits {
            name: name("assets:small"),
            credit_limit: "0".parse().ok(),
            ceiling: None,
        })
        .unwrap();
        let loans = [
            json!({"loan": "A"}),
            json!({"loan": "B"}),
            json!({}),
            json!({"loan": "C", "principal": "5"}),
            json!({"loan": "D", "product": "no"}),
        ];
        let report = book
            .run(&OpenLoans { account: name("assets:small"), loans: loans.map(loan).into() })
            .unwrap();
        let codes: Vec<_> = report.refusals.iter().map(|item| item.refusal.code).collect();
        assert_eq!(
            (report.posted, codes),
            (2, vec![Code::InsufficientFunds, Code::KeyReused, Code::NotFound])
        );
        assert_eq!(balance(&book, "assets:small"), "4995.00");
        verified(&book);
    }

    fn the_product_says_what_is_paid_first_and_whether_short_money_waits(place: &Place) {
        let book = lender(place);
        configure(
            &book,
            place,
            "[products]\nreversed.order = ['escrow', 'principal']\nstrict.short = 'hold'",
        );
        for (name, product) in [("usual", ""), ("reversed", "reversed"), ("strict", "strict")] {
            lend(
                &book,
                json!({"loan": name, "product": product, "instalment_amount": "500", "escrow": "50"}),
            );
            pay(&book, &[format!("{name} {name} 2026-01-31 200")]);
        }
        let parts = |loan, on| figures(&book, loan, on, "principal interest escrow held");
        assert_eq!(parts("usual", "2026-01-31"), "9898.63 0.00 0.00 0.00");
        assert_eq!(parts("reversed", "2026-01-31"), "9850.00 98.63 50.00 0.00");
        assert_eq!(parts("strict", "2026-01-31"), "10000.00 98.63 0.00 200.00");
        // Two instalments are open by then, and this completes only the first.
        pay(&book, &["more strict 2026-02-05 400"]);
        assert_eq!(parts("strict", "2026-02-05"), "9615.07 0.00 50.00 50.00");
        let payoff = shown(&book, "strict", "2026-02-20").payoff;
        pay(&book, &[format!("last strict 2026-02-20 {payoff}")]);
        assert_eq!(
            figures(&book, "strict", "2027-01-01", "payoff held credit escrow"),
            "0.00 0.00 0.00 50.00"
        );
        verified(&book);
    }

    fn one_loans_late_fee_makes_no_other_loan_late(place: &Place) {
        let book = lender(place);
        for loan in ["L1", "L2"] {
            lend(
                &book,
                json!({"loan": loan, "borrower": "B", "principal": "1200", "annual_rate": "0", "instalments": 12, "late_fee": "10", "grace_days": 5}),
            );
        }
        pay(
            &book,
            &[
                "a L1 2026-02-10 100",
                "b L2 2026-02-01 100",
                "c @B 2026-03-01 200",
                "d @B 2026-03-30 200",
                "e @B 2026-05-01 210",
            ],
        );
        assert_eq!(
            ["L1", "L2"].map(|loan| figures(&book, loan, "2026-05-30", "principal fees")),
            ["800.00 0.00"; 2]
        );
    }

    fn escrow_is_owed_up_to_the_payoff_in_however_many_parts_that_comes(place: &Place) {
        let book = lender(place);
        for (loan, instalments) in [("L1", 3), ("L2", 12)] {
            lend(
                &book,
                json!({"loan": loan, "principal": "1200", "annual_rate": "0", "instalments": instalments, "escrow": "50"}),
            );
        }
        pay(&book, &["a L1 2026-04-05 1200", "b L2 2026-01-15 600"]);
        pay(&book, &["c L2 2026-01-15 600"]);
        assert_eq!(
            ["L1", "L2"].map(|loan| figures(&book, loan, "2026-06-15", "principal payoff")),
            ["0.00 150.00", "0.00 0.00"]
        );
        pay(&book, &["d L1 2026-04-06 150"]);
        assert_eq!(figures(&book, "L1", "2026-06-15", "payoff credit"), "0.00 0.00");
        verified(&book);
    }

    fn a_borrowers_receipt_goes_to_the_oldest_instalment_or_the_highest_rate(place: &Place) {
        let book = lender(place);
        configure(&book, place, "products.avalanche.across = 'highest_rate_first'");
        for (borrower, product) in [("A", ""), ("B", "avalanche")] {
            for (number, opened_on, rate) in
                [(1, "2026-01-01", "0"), (2, "2026-01-10", "0.0000000001")]
            {
                let changes = json!({"loan": format!("{borrower}{number}"), "borrower": borrower, "product": product,
                    "principal": "1000", "instalments": 10, "opened_on": opened_on, "annual_rate": rate});
                lend(&book, changes);
            }
        }
        let principals = |on| {
            ["A1", "A2", "B1", "B2"].map(|loan| figures(&book, loan, on, "principal")).join(" ")
        };
        pay(&book, &["a @A 2026-02-15 150", "b @B 2026-02-15 150"]);
        assert_eq!(principals("2026-02-15"), "900.00 950.00 950.00 900.00");
        pay(&book, &["c @A 2026-02-16 350", "d @B 2026-02-16 350"]);
        assert_eq!(principals("2026-02-16"), "700.00 800.00 800.00 700.00");
        pay(&book, &["e @A 2026-02-17 1507"]);
        assert_eq!(
            [figures(&book, "A1", "2026-03-01", OWED), figures(&book, "A2", "2026-03-01", OWED)],
            ["0.00 0.00 0.00 0.00", "0.00 0.00 0.00 7.00"]
        );
        verified(&book);
    }

    fn a_late_fee_follows_the_grace_and_never_causes_the_next(place: &Place) {
        let book = lender(place);
        lend(&book, json!({"instalment_amount": "500", "late_fee": "25", "grace_days": 10}));
        let late = |on| figures(&book, "L1", on, "fees arrears days_past_due");
        assert_eq!(
            [late("2026-02-01"), late("2026-02-11"), late("2026-02-12")],
            ["0.00 0.00 0", "0.00 500.00 10", "25.00 500.00 11"]
        );
        pay(&book, &["a L1 2026-02-20 500", "b L1 2026-03-01 500"]);
        assert_eq!([late("2026-03-20"), late("2026-05-20")], ["0.00 25.00 19", "50.00 1025.00 80"]);
        let bands = book.ask(&GetArrears { as_of: day("2026-05-20") }).unwrap().bands;
        let filled: Vec<_> = bands
            .iter()
            .filter(|band| band.loans > 0)
            .map(|band| format!("{} {}", band.days_past_due, band.arrears))
            .collect();
        assert_eq!(filled, ["61-90 1025.00"]);
        let listed = |past_due| {
            book.ask(&ListLoans {
                past_due: Some(past_due),
                as_of: day("2026-05-20"),
                ..Default::default()
            })
            .unwrap()
            .items
            .len()
        };
        assert_eq!([listed(80), listed(81)], [1, 0]);

        // It turns out to have been paid in time.
        assert_eq!(balance(&book, "income:loans:fees:EUR"), "25.00");
        pay(&book, &["c L1 2026-02-11 500"]);
        assert_eq!(balance(&book, "income:loans:fees:EUR"), "0.00");
        verified(&book);
    }

    fn paying_in_full_a_little_late_leaves_no_arrears_and_one_fee_at_most(place: &Place) {
        let book = lender(place);
        configure(&book, place, "products.strict.short = 'hold'");
        lend(&book, json!({"escrow": "100", "late_fee": "25", "grace_days": 10}));
        lend(&book, json!({"loan": "L2", "product": "strict", "late_fee": "25", "grace_days": 5}));
        for month in 2..=8 {
            let day = if month == 2 { 10 } else { 1 };
            pay(
                &book,
                &[
                    format!("a{month} L1 2026-0{month}-02 570.61"),
                    format!("b{month} L2 2026-0{month}-{day:02} 470.61"),
                ],
            );
        }
        assert_eq!(
            figures(&book, "L1", "2026-08-15", "escrow arrears days_past_due"),
            "700.00 0.00 0"
        );
        assert_eq!(
            (
                figures(&book, "L2", "2026-08-15", "held fees arrears"),
                balance(&book, "income:loans:fees:EUR")
            ),
            ("0.00 0.00 25.00".into(), "25.00".into())
        );

        lend(&book, json!({"loan": "L3", "escrow": "100"}));
        assert_eq!(figures(&book, "L3", "2026-01-02", "payoff"), "10003.29");
        pay(&book, &["c L3 2026-01-02 10003.29"]);
        assert_eq!(figures(&book, "L3", "2026-04-02", "payoff escrow credit"), "0.00 0.00 0.00");
    }

    fn a_loan_is_brought_in_with_its_balances_and_its_arrears(place: &Place) {
        let book = lender(place);
        open(&book, "equity:opening", "EUR");
        let old = loan(
            json!({"instalment_amount": "500", "late_fee": "25", "balances_on": "2026-06-30", "principal_owed": "8000",
            "interest_owed": "40", "fees_owed": "25", "escrow_held": "7", "arrears": "600"}),
        );
        book.run(&OpenLoans { account: name("equity:opening"), loans: vec![old] }).unwrap();
        assert_eq!(balance(&book, "equity:opening"), "8058.00");
        assert_eq!(
            figures(
                &book,
                "L1",
                "2026-06-30",
                "principal interest fees escrow arrears days_past_due"
            ),
            "8000.00 40.00 25.00 7.00 600.00 60"
        );
        assert_eq!(pay(&book, &["in L1 2026-06-30 100", "after L1 2026-07-01 1125"]).suspense, 1);
        assert_eq!(
            figures(&book, "L1", "2026-07-02", "principal fees arrears"),
            "6942.63 0.00 0.00"
        );
        verified(&book);
    }

    fn an_excess_is_refunded_by_a_run_and_only_once(place: &Place) {
        let book = lender(place);
        lend(&book, json!({"annual_rate": "0"}));
        book.post(&me(), top_up("funds", "100")).unwrap();
        pay(&book, &["a L1 2026-01-31 10040"]);
        let bank = "format = 'pain.001.001.09'\niban = 'DE89370400440532013000'\ntransport.folder = 'unwatched'";
        configure(
            &book,
            place,
            &format!("[banks.main]\naccount = 'assets:bank'\nname = 'n'\n{bank}"),
        );
        let refund = |run: &str| {
            let payee = json!({"reference": run, "name": "n", "amount": "30", "iban": IBAN});
            book.run(&request::<CreateRun>(json!({"name": run, "bank": "main", "from": "liabilities:loans:credit:L1", "payees": [payee]}))).unwrap();
            book.execute(
                Call::by(&person("checker")),
                &ApproveRun { name: run.into(), digest: None },
            )
        };
        refund("first").unwrap();
        assert_eq!(code(refund("second")), Code::InsufficientFunds);
        assert_eq!(
            [
                figures(&book, "L1", "2027-01-01", "credit"),
                figures(&book, "L1", "2027-06-15", "credit")
            ],
            ["40.00", "10.00"]
        );
        take_back(&book, "a", "2027-06-15", "");
        assert_eq!(figures(&book, "L1", "2027-06-15", OWED), "10000.00 0.00 0.00 -30.00");
        assert_eq!(book.run_monitors(&me(), None).unwrap().violations, []);
        assert!(open_breaks(&book)[0].starts_with("limits liabilities:loans:credit:L1"));
    }

    fn an_entry_behind_the_loans_back_is_a_violation(place: &Place) {
        let book = lender(place);
        lend(&book, json!({}));
        let entry = pay(&book, &["a L1 2026-01-31 500"]);
        let id = book.ask(&GetReceipt { key: "a".into() }).unwrap().entry.unwrap();
        assert_eq!(
            (
                entry.posted,
                code(book.run(&request::<ReverseEntry>(json!({"id": id, "reason": "r"}))))
            ),
            (1, Code::WrongState)
        );
        open(&book, "assets:loans:fees:nobody", "EUR");
        book.post(
            &me(),
            transfer("k", "assets:loans:fees:nobody", "assets:loans:principal:L1", "1"),
        )
        .unwrap();
        let found: Vec<_> = book
            .ask(&Verify::default())
            .unwrap()
            .violations
            .into_iter()
            .map(|violation| violation.detail)
            .collect();
        assert_eq!(
            found,
            [
                "assets:loans:principal:L1 has 9597.63, and the loans and their receipts give 9598.63",
                "assets:loans:fees:nobody has 1.00, and the loans and their receipts give 0.00"
            ]
        );
    }

    fn a_control_on_a_persons_entries_covers_loans(place: &Place) {
        let book = lender(place);
        configure(&book, place, "approvals.manual_entries = true");
        let lend = OpenLoans { account: name("assets:bank"), loans: vec![loan(json!({}))] };
        assert_eq!(code(book.execute(Call::by(&person("clerk")), &lend)), Code::ApprovalRequired);
        assert_eq!(approved(&book, lend)["posted"], 1);
    }
);
