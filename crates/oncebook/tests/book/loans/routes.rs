//! Receipts that fit no loan, and the same money by several routes.

use super::*;

fn matched_by_reconciling(book: &Book) -> u64 {
    book.run(&Reconcile::new(name("assets:bank"), "bank")).unwrap().matched.right
}

on_both_stores!(
    fn a_receipt_waits_in_suspense_and_keeps_its_date(place: &Place) {
        let book = lender(place);
        lend(&book, json!({}));
        assert_eq!(
            pay(&book, &["a typo 2026-01-26 500", "b L2 2026-01-26 500", "c rent 2026-01-26 7"])
                .suspense,
            3
        );
        assert_eq!(
            (balance(&book, "liabilities:loans:suspense:EUR"), open_breaks(&book).len()),
            ("1007.00".into(), 3)
        );
        accrue(&book, "2026-03-31");
        let by_clerk =
            |fields| book.execute(Call::by(&person("clerk")), &request::<AssignReceipt>(fields));
        assert_eq!(code(by_clerk(json!({"key": "a", "loan": "none"}))), Code::WrongState);
        by_clerk(json!({"key": "a", "loan": "L1"})).unwrap();
        lend(&book, json!({"loan": "L2"}));
        for loan in ["L1", "L2"] {
            assert_eq!(figures(&book, loan, "2026-01-31", "principal interest"), "9582.19 15.75");
        }
        for fields in
            [json!({"key": "a", "loan": "L2"}), json!({"key": "c", "account": "income:sales"})]
        {
            assert_eq!(code(by_clerk(fields.clone())), Code::ApprovalRequired);
            approved(&book, request::<AssignReceipt>(fields));
        }
        assert_eq!(
            ["L1", "L2"].map(|loan| figures(&book, loan, "2026-01-26", "principal")),
            ["10000.00", "9082.19"]
        );
        assert_eq!((balance(&book, "income:sales"), open_breaks(&book)), ("7.00".into(), vec![]));
        take_back(&book, "c", "2026-02-02", "");
        assert_eq!(
            ["income:sales", "liabilities:loans:suspense:EUR"]
                .map(|account| balance(&book, account)),
            ["0.00", "0.00"]
        );
        verified(&book);
    }

    fn a_line_is_a_receipt_for_the_one_payer_that_it_names(place: &Place) {
        let book = collector(place);
        lend(&book, json!({"loan": "2027", "principal": "1", "opened_on": "2027-01-01"}));
        let rows = [
            "05,1,ln 1,",
            "05,2,,Rate Januar LN-3.",
            "05,3,C7,",
            "05,4,,LN-1 and LN-2",
            "05,5,,LN-1 and LN-3",
            "05,6,,LN-31 for 2027",
            "05,-7,LN-1,",
        ];
        assert_eq!(collect(&book, false, &rows), [5, 0, 0]);
        let payers =
            (1..=5).map(|line| book.ask(&GetReceipt { key: format!("line:{line}") }).unwrap());
        let payers: Vec<_> =
            payers.map(|receipt| receipt.loan.or(receipt.borrower).unwrap_or_default()).collect();
        assert_eq!(payers, ["LN-1", "LN-3", "C-7", "C-7", ""]);
        assert_eq!(
            [collect(&book, false, &rows), collect(&book, true, &[])],
            [[0, 0, 0], [1, 0, 0]]
        );
        assert_eq!(
            (open_breaks(&book), matched_by_reconciling(&book)),
            (vec!["suspense line:5".into(), "suspense line:6".into()], 6)
        );
        verified(&book);
    }

    fn money_that_comes_by_both_routes_counts_once_in_either_order(place: &Place) {
        let lines = [
            "05,500,LN-1,",
            "05,500,LN-2,",
            "08,70,,LN-3",
            "25,80,E2E-9,",
            "11,10,LN-3,",
            "12,10,LN-3,",
            "13,10,LN-3,",
        ];
        let recorded = [
            "a LN-1 2027-01-05 500",
            "b LN-3 2027-01-06 70",
            "E2E-9 LN-2 2027-01-04 80",
            "c LN-3 2027-01-13 10",
        ];
        let [first, second] = [true, false].map(|lines_first| {
            let place = place.another();
            let book = collector(&place);
            let got = match lines_first {
                true => [collect(&book, true, &lines), counts(pay(&book, &recorded))],
                false => [counts(pay(&book, &recorded)), collect(&book, true, &lines)],
            };
            assert_eq!(
                got,
                if lines_first { [[7, 0, 0], [0, 4, 0]] } else { [[4, 0, 0], [3, 4, 0]] }
            );
            assert_eq!(
                (cash_in(&book), open_breaks(&book), matched_by_reconciling(&book)),
                ("1180.00".into(), vec![], 7)
            );
            take_back(&book, "b", "2027-01-20", "");
            assert_eq!(cash_in(&book), "1110.00");
            verified(&book);
            ["LN-1", "LN-2", "LN-3"].map(|loan| shown(&book, loan, "2027-01-31"))
        });
        assert_eq!(first, second);
    }

    fn money_that_only_could_be_the_same_waits_for_a_person(place: &Place) {
        let book = collector(place);
        pay(&book, &["a LN-1 2027-01-05 500", "b LN-3 2027-01-05 70"]);
        assert_eq!(collect(&book, true, &["06,500,,no name", "12,70,LN-3,", "20,9,,"]), [1, 0, 2]);
        assert_eq!(counts(pay(&book, &["c LN-3 2027-01-21 9"])), [0, 0, 1]);
        assert_eq!(
            open_breaks(&book),
            [
                "suspense line:3",
                "possible_duplicate line:1",
                "possible_duplicate line:2",
                "possible_duplicate c"
            ]
        );
        assert_eq!(cash_in(&book), "579.00");
        let decide = |fields| book.run(&request::<DecideReceipt>(fields));
        assert_eq!(code(decide(json!({"key": "line:1", "same_as": ["b"]}))), Code::WrongState);
        for fields in [
            json!({"key": "line:1", "same_as": ["a"]}),
            json!({"key": "line:2", "new": true}),
            json!({"key": "c", "same_as": ["line:3"]}),
        ] {
            assert_eq!(decide(fields.clone()).unwrap(), decide(fields).unwrap());
        }
        assert_eq!(
            (cash_in(&book), open_breaks(&book), state(&book, "line:3")),
            ("649.00".into(), vec![], ReceiptState::Applied)
        );
        assert_eq!(matched_by_reconciling(&book), 3);
        verified(&book);
    }

    fn a_line_that_the_ledger_has_already_or_that_comes_again_is_not_posted(place: &Place) {
        let book = collector(place);
        book.post(
            &me(),
            on("2027-01-05", NewEntry { reference: "LN-1".into(), ..sale("by hand", "5") }),
        )
        .unwrap();
        import_into(&book, "bank", &table(&["05,5,LN-1,"])).unwrap();
        assert_eq!((matched_by_reconciling(&book), collect(&book, true, &[])), (1, [0, 0, 1]));

        let id = import_into(&book, "bank", &table(&["06,8,LN-3,"])).unwrap().id;
        collect(&book, true, &[]);
        withdraw(&book, &id);
        assert_eq!(
            (collect(&book, true, &["06,8,LN-3,sent again"]), cash_in(&book)),
            ([0, 0, 1], "13.00".into())
        );
        assert!(open_breaks(&book).contains(&"contradiction line-2".into()));
    }

    fn a_configured_source_is_collected_in_the_background_with_its_returns(place: &Place) {
        let book = collector(place);
        configure(&book, place, "sources.bank.receipts.account = 'assets:bank'");
        let statement = |number: u8, [opening, closing]: [u8; 2], line: &str| {
            let text = format!(
                ":20:X\n:25:{IBAN}\n:28C:{number}\n:60F:C27010{number}EUR{opening},\n:61:27010{number}{line}\n:62F:C27010{number}EUR{closing},\n-\n"
            );
            import_into(&book, "bank", &text).unwrap();
        };
        let collected = || book.work_once().unwrap().jobs["collect_receipts"].unwrap();
        statement(4, [0, 50], "C50,NTRFLN-4");
        assert_eq!(collected(), 0);
        lend(&book, json!({"loan": "LN-4", "principal": "100", "opened_on": "2027-01-01"}));
        assert_eq!(
            (collected(), collected(), state(&book, "line:1")),
            (1, 0, ReceiptState::Applied)
        );
        statement(5, [50, 0], "RC50,NTRFLN-4");
        assert_eq!(
            (collected(), state(&book, "line:1"), matched_by_reconciling(&book)),
            (1, ReceiptState::Returned, 2)
        );
        verified(&book);
    }

    fn a_payment_after_a_return_or_under_another_reference_or_amount_is_never_decided_alone(
        place: &Place,
    ) {
        let record = |book: &Book, key: &str, loan: &str, amount: &str, reference: &str| {
            let receipt = json!({"key": key, "loan": loan, "effective_on": "2027-01-05", "amount": amount, "reference": reference});
            book.run(&request::<RecordReceipts>(
                json!({"account": "assets:bank", "receipts": [receipt]}),
            ))
            .unwrap();
        };
        for (reference, is_returned, line, expected) in [
            ("", true, "08,500,LN-3,", [0, 0, 1]),
            ("CHQ-778", false, "28,500,CHQ-778,Cheque for LN-3", [0, 0, 1]),
            ("CHQ-778", false, "06,500,CHQ-778,", [0, 1, 0]),
            ("TX-778", false, "05,498,TX-778,LN-3", [0, 0, 1]),
            ("TX-778", false, "07,500,TX-999,LN-3", [0, 0, 1]),
            ("LN-3", false, "28,500,LN-3,", [1, 0, 0]),
        ] {
            let place = place.another();
            let book = collector(&place);
            record(&book, "a", "LN-3", "500", reference);
            is_returned.then(|| take_back(&book, "a", "2027-01-06", ""));
            assert_eq!(collect(&book, true, &[line]), expected, "{line}");
        }

        let book = collector(place);
        let decide = |fields| book.run(&request::<DecideReceipt>(fields));
        pay(&book, &["a LN-1 2027-01-05 400", "b LN-2 2027-01-05 200", "c LN-3 2027-01-05 9"]);
        assert_eq!(collect(&book, false, &["05,600,,LN-1 LN-2", "05,9,LN-3,"]), [0, 1, 1]);
        assert_eq!(code(decide(json!({"key": "line:1", "same_as": ["a"]}))), Code::WrongState);
        decide(json!({"key": "line:1", "same_as": ["a", "b"]})).unwrap();
        assert_eq!(
            code(book.run(&request::<ReturnReceipt>(json!({"key": "line:1"})))),
            Code::WrongState
        );
        assert_eq!((cash_in(&book), open_breaks(&book)), ("609.00".into(), vec![]));
        decide(json!({"key": "line:2", "new": true})).unwrap();
        assert_eq!(cash_in(&book), "618.00");
        verified(&book);
    }

    fn a_receipt_that_is_in_the_opening_balances_stays_out_when_its_line_comes(place: &Place) {
        for line_first in [true, false] {
            let place = place.another();
            let book = lender(&place);
            lend(
                &book,
                json!({"loan": "LN-1", "balances_on": "2027-01-05", "principal_owed": "5000"}),
            );
            line_first.then(|| collect(&book, false, &["07,500,PAY-1,loan LN-1"]));
            pay(&book, &["PAY-1 LN-1 2027-01-05 500"]);
            collect(&book, false, &["07,500,PAY-1,loan LN-1"]);
            assert_eq!(
                (figures(&book, "LN-1", "2027-02-01", "principal"), open_breaks(&book).len()),
                ("5000.00".into(), 1)
            );
            verified(&book);
        }
    }

    fn receipts_and_returns_come_through_the_inbox(place: &Place) {
        let book = collector(place);
        let receive = |id: &str, kind: &str, data: Value| {
            book.receive(&me(), Message::new("/app", id, kind, &data).unwrap())
                .wait()
                .unwrap()
                .result
                .unwrap()
                .state
        };
        let list = |amount: &str| json!({"account": "assets:bank", "receipts": [{"key": "a", "loan": "LN-3", "effective_on": "2027-01-05", "amount": amount}]});
        let states = [
            receive("1", "receipts.requested", list("5")),
            receive("2", "receipts.requested", list("5")),
            receive("3", "receipts.requested", list("6")),
        ];
        assert_eq!(
            (states, cash_in(&book)),
            ([MessageState::Applied, MessageState::Applied, MessageState::Parked], "5.00".into())
        );
        assert_eq!(
            (receive("4", "return.requested", json!({"key": "a"})), cash_in(&book)),
            (MessageState::Applied, "0.00".into())
        );
    }
);
