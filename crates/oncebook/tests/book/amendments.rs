use crate::support::*;

fn import(book: &Book, text: &str) -> ImportReport {
    import_into(book, "bank", text).unwrap()
}

/// New lines, corrections and withdrawn lines, or `None` for a quarantined file.
fn changes(report: ImportReport) -> Option<[u64; 3]> {
    let LineChanges { new, corrections, withdrawn, .. } = report.changes;
    (!report.quarantined).then_some([new, corrections, withdrawn])
}

fn release(id: &str) -> ReleaseImport {
    ReleaseImport { id: id.into(), reason: "confirmed".into(), keep_stored: false }
}

fn history(book: &Book, id: &str) -> Vec<String> {
    book.ask(&GetImport { id: id.into() })
        .unwrap()
        .history
        .iter()
        .map(|step| step.transition.to_string())
        .collect()
}

/// A camt file of one day in January, with entries of an amount in whole euros and some details.
fn camt(message: &str, made_at: &str, entries: &[(i64, &str)]) -> String {
    let amount = |euros: i64| {
        format!(
            "<Amt Ccy='EUR'>{}</Amt><CdtDbtInd>{}</CdtDbtInd>",
            euros.abs(),
            if euros < 0 { "DBIT" } else { "CRDT" }
        )
    };
    let balance = |code, day, euros| {
        format!(
            "<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>{}<Dt><Dt>2027-01-0{day}</Dt></Dt></Bal>",
            amount(euros)
        )
    };
    let (part, balances) = match message {
        "Stmt" => (
            "Stmt",
            balance("PRCD", 3, 0)
                + &balance("CLBD", 4, entries.iter().map(|(euros, _)| euros).sum()),
        ),
        _ => ("Ntfctn", String::new()),
    };
    let entry = |(euros, details): &(i64, &str)| {
        format!(
            "<Ntry>{}<BookgDt><Dt>2027-01-04</Dt></BookgDt><NtryDtls><TxDtls>{details}</TxDtls></NtryDtls></Ntry>",
            amount(*euros)
        )
    };
    format!(
        "<Document><BkToCstmr{message}><GrpHdr><CreDtTm>2027-01-05T{made_at}:00</CreDtTm></GrpHdr><{part}><Id>S-1</Id>\
        <Acct><Id><IBAN>{IBAN}</IBAN></Id></Acct>{balances}{}</{part}></BkToCstmr{message}></Document>",
        entries.iter().map(entry).collect::<String>()
    )
}

const INVOICE: &str = "<Refs><EndToEndId>INV-7</EndToEndId></Refs>";

on_both_stores!(
    fn a_reissued_line_becomes_a_revision_and_its_old_row_stays(place: &Place) {
        let book = book(place);
        let (first, second) = ([(4, 5), (4, 7), (4, 7)], [(4, 6), (4, 7), (4, 7), (4, 1)]);
        let [first, second] = [&first[..], &second].map(|lines| mt940(IBAN, 1, (3, 100), lines, 4));
        import(&book, &first);
        let report = import(&book, &second);
        assert_eq!((report.repeats, changes(report)), (2, Some([1, 1, 0])));
        assert_eq!(changes(import(&book, &format!("{first}\n"))), Some([0, 0, 0]));
        assert_eq!(bank_lines(&book), ["04 1.00", "04 6.00", "04 7.00", "04 7.00"]);

        let rows = book
            .ask(&ListLines { source: "bank".into(), all: true, ..ListLines::default() })
            .unwrap()
            .items;
        assert_eq!(
            (rows[0].line.amount.to_string(), rows[0].revised_by, rows[3].revises),
            ("5.00".into(), Some(4), Some(1))
        );
        assert_eq!((rows.len(), verified(&book)), (5, 0));
    }

    fn the_later_edition_holds_in_whichever_order_they_arrive(place: &Place) {
        let editions =
            [camt("Stmt", "06:00", &[(5, ""), (9, "")]), camt("Stmt", "07:00", &[(5, INVOICE)])];
        for (order, last) in [([0, 1], [0, 1, 1]), ([1, 0], [0, 0, 0])] {
            let place = place.another();
            let book = book(&place);
            assert_eq!(order.map(|at| changes(import(&book, &editions[at])))[1], Some(last));
            assert_eq!(bank_lines(&book), ["04 5.00 INV-7"]);
        }
    }

    fn a_constant_number_or_a_shorter_copy_withdraws_nothing_by_itself(place: &Place) {
        let book = book(place);
        import(&book, &mt940(IBAN, 1, (3, 100), &[(4, 5), (4, 7)], 4));
        assert_eq!(changes(import(&book, &mt940(IBAN, 1, (3, 100), &[(4, 5)], 4))), None);
        import(&book, &mt940(IBAN, 1, (4, 112), &[(5, 1)], 5));
        assert_eq!(changes(import(&book, &mt940(IBAN, 1, (4, 112), &[(5, 2)], 5))), None);
        assert_eq!(bank_lines(&book).len(), 3);
    }

    fn a_bai2_correction_replaces_its_day(place: &Place) {
        let report = |status: u8, cents: i64| {
            format!(
                "01,B,S,270105,0600,1,,,2/\n02,S,B,{status},270104,,,2/\n03,5550001,USD/\n16,195,{cents},Z,B-1,,\n49,{cents},3/\n98,{cents},1,5/\n99,{cents},1,7/\n"
            )
        };
        for order in [[(1, 500), (3, 600)], [(3, 600), (1, 500)]] {
            let place = place.another();
            let book = book(&place);
            order.iter().for_each(|(status, cents)| drop(import(&book, &report(*status, *cents))));
            assert_eq!(bank_lines(&book), ["04 6.00"]);
        }
    }

    fn an_advice_adds_detail_and_never_counts(place: &Place) {
        let (statement, advice) = (
            camt("Stmt", "07:00", &[(5, ""), (8, ""), (8, "")]),
            camt("DbtCdtNtfctn", "06:00", &[(5, INVOICE), (8, INVOICE)]),
        );
        for files in [[&statement, &advice], [&advice, &statement]] {
            let place = place.another();
            let book = book(&place);
            let counts = files
                .map(|file| import(&book, file).changes)
                .map(|changes| changes.new * 10 + changes.advices);
            assert_eq!(counts.iter().sum::<u64>(), 32);
            assert_eq!(import(&book, &format!("{advice} ")).changes, LineChanges::default());
            assert_eq!(bank_lines(&book), ["04 5.00 INV-7", "04 8.00", "04 8.00"]);
        }

        let book = book(place);
        import(&book, &advice);
        assert!(bank_lines(&book).is_empty());
        configure(&book, place, "sources.bank.only_advices = true");
        assert_eq!(
            book.run(&Reparse { source: "bank".into(), ..Reparse::default() }).unwrap().new,
            2
        );
        assert_eq!(bank_lines(&book), ["04 5.00 INV-7", "04 8.00 INV-7"]);
    }

    fn a_file_that_misses_a_stated_total_stays_in_quarantine_until_two_people_release_it(
        place: &Place,
    ) {
        let (book, file) = (book(place), table(&["04,10,INV-7,", "05,-2.50,2027/12,"]));
        let expecting = |source: &str, count, sum: &str, hash| {
            let stated =
                ControlTotals { count: Some(count), sum: sum.parse().ok(), hash: Some(hash) };
            book.run(&statement(source, &file).expecting(stated)).unwrap()
        };
        assert!(!expecting("other", 2, "7.5", 202_719).quarantined);
        let report = expecting("bank", 3, "12.50", 202_718);
        assert_eq!(report.reasons.len(), 3);
        assert!(
            import(&book, &file).quarantined && expecting("bank", 2, "7.5", 202_719).quarantined
        );

        assert_eq!(code(book.run(&release(&report.id))), Code::ApprovalRequired);
        assert_eq!(
            code(
                book.run(&Propose::from(ReleaseImport {
                    reason: " ".into(),
                    ..release(&report.id)
                }))
            ),
            Code::Invalid
        );
        let id = book.run(&Propose::from(release(&report.id))).unwrap().id;
        assert_eq!(code(book.run(&ApproveProposal { id, digest: None })), Code::OwnProposal);
        assert!(bank_lines(&book).is_empty());
        assert_eq!(
            approved(&book, release(&report.id))["net"],
            json!([{"currency": "EUR", "amount": "7.50"}])
        );

        assert_eq!(
            book.run(&ImportStatement { name: "copy.csv".into(), ..statement("bank", &file) })
                .unwrap()
                .repeats,
            2
        );
        assert_eq!(
            history(&book, &report.id),
            ["quarantined", "quarantined", "released", "repeated"]
        );
        assert_eq!(book.ask(&GetImportContent { id: report.id }).unwrap(), file.as_bytes());
        let listed = book
            .ask(&request::<ListImports>(json!({"source": "bank", "state": "imported"})))
            .unwrap()
            .items;
        assert_eq!((listed.len(), listed[0].new, verified(&book)), (1, 2, 0));
    }

    fn a_released_file_overrules_the_lines_that_it_contradicts_unless_told_to_keep_them(
        place: &Place,
    ) {
        for (keep_stored, of_the_fifth) in
            [(false, &["05 2.20"][..]), (true, &["05 2.00", "05 2.20"])]
        {
            let place = place.another();
            let book = book(&place);
            import(&book, &table(&["04,1,,", "05,2,,", "06,3,,"]));
            let id = import(&book, &table(&["04,1,,", "05,2.20,,", "06,3,,"])).id;
            approved(&book, ReleaseImport { keep_stored, ..release(&id) });
            assert_eq!(bank_lines(&book), [&["04 1.00"], of_the_fifth, &["06 3.00"]].concat());
            withdraw(&book, &id);
            assert_eq!(bank_lines(&book), ["04 1.00", "05 2.00", "06 3.00"]);
        }
    }

    fn a_file_can_replace_another_but_needs_approval_to_make_a_line_vanish(place: &Place) {
        let book = book(place);
        let replace = |id: &str, rows: &[&str]| {
            book.run(&ImportStatement {
                replaces: Some(id.into()),
                ..statement("bank", &table(rows))
            })
            .unwrap()
        };
        let first = import(&book, &table(&["04,1,A-1,", "05,2,A-2,"])).id;
        let second = replace(&first, &["04,1,A-1,", "06,2.20,A-2,"]);
        assert_eq!((second.repeats, changes(second.clone())), (1, Some([0, 1, 0])));
        let third = replace(&second.id, &["04,1,A-1,"]);
        assert!(third.quarantined && bank_lines(&book).len() == 2);
        assert_eq!(approved(&book, release(&third.id))["withdrawn"], 1);
        assert_eq!(
            (bank_lines(&book), history(&book, &first)),
            (vec!["04 1.00 A-1".into()], vec!["completed".into(), "replaced".into()])
        );
    }

    fn withdrawing_files_leaves_the_lines_that_the_others_alone_would_give(place: &Place) {
        let mut dice = dice();
        let days: Vec<Vec<String>> = (1..=20)
            .map(|day| (0..dice.u8(..5)).map(|_| format!("{day:02},{},,", dice.u8(1..3))).collect())
            .collect();
        let mut files: Vec<String> = (0..18)
            .map(|first| table(&days[first..20.min(first + dice.usize(1..6))].concat()))
            .collect();
        files.sort();
        files.dedup();
        dice.shuffle(&mut files);
        let book = book(place);
        let mut standing: Vec<_> =
            files.iter().map(|file| (import(&book, file).id, file)).collect();
        for _ in 0..6 {
            let (id, file) = standing.remove(dice.usize(..standing.len()));
            assert_eq!(
                code(book.run(&WithdrawImport { id: id.clone(), reason: "wrong".into() })),
                Code::ApprovalRequired
            );
            withdraw(&book, &id);
            assert!(import(&book, file).quarantined, "a withdrawn file came back by itself");

            let other = place.another();
            let clean = crate::support::book(&other);
            standing.iter().for_each(|(_, file)| drop(import(&clean, file)));
            assert_eq!(bank_lines(&book), bank_lines(&clean));
        }
        assert_eq!(verified(&book), 0);
    }

    fn a_file_in_the_wrong_source_can_be_withdrawn_and_imported_into_the_right_one(place: &Place) {
        let (book, file) = (book(place), mt940(IBAN, 1, (3, 0), &[(4, 5)], 4));
        withdraw(&book, &import_into(&book, "wrong", &file).unwrap().id);
        assert_eq!(import(&book, &file).changes.new, 1);
    }

    fn reparsing_writes_revisions_and_leaves_the_old_rows(place: &Place) {
        let book = book(place);
        configure(
            &book,
            place,
            "sources.bank.profile = 'ours'\n[profiles.ours]\ndate_order = 'dmy'\ncurrency = 'EUR'",
        );
        let id = import(&book, "date,amount,note\n01/01/2027,1,A-1\n01/04/2027,2,A-2").id;
        let reparse =
            |options| book.run(&request::<Reparse>(json!({"source": "bank", "options": options})));
        let before = head(&book);
        assert_eq!((reparse(json!({})).unwrap(), head(&book)), (LineChanges::default(), before));

        assert_eq!(reparse(json!({"date_order": "mdy"})).unwrap().corrections, 1);
        configure(
            &book,
            place,
            "[profiles.ours]\ndate_order = 'dmy'\ncurrency = 'EUR'\ncolumns = 'reference=note'",
        );
        assert_eq!(reparse(json!({})).unwrap().corrections, 2);
        assert_eq!(bank_lines(&book), ["01 1.00 A-1", "04 2.00 A-2"]);
        assert_eq!(code(reparse(json!({"currency": "USD"}))), Code::ApprovalRequired);
        assert_eq!(
            (place.count("statement_line"), history(&book, &id).len(), verified(&book)),
            (6, 3, 0)
        );
    }

    fn a_match_and_a_break_last_only_as_long_as_their_line(place: &Place) {
        let book = shop(place);
        book.post(&me(), on("2027-01-04", sale("k", "5"))).unwrap();
        let reconcile = || {
            let report = book
                .run(&Reconcile {
                    as_of: "2027-03-01".parse().ok(),
                    ..Reconcile::new(name("assets:bank"), "bank")
                })
                .unwrap();
            assert_eq!(
                report.breaks as usize,
                book.ask(&ListBreaks::default()).unwrap().items.len()
            );
            (report.matched.left, report.breaks, report.currencies[0].total.difference.to_string())
        };
        let edition = |euros| mt940(IBAN, 1, (3, 0), &[(4, euros)], 4);
        let first = import(&book, &edition(4)).id;
        assert_eq!(reconcile(), (0, 2, "1.00".into()));
        let second = import(&book, &edition(5)).id;
        assert_eq!(reconcile(), (1, 0, "0.00".into()));
        let copy = import(&book, &(edition(5) + "\n")).id;
        withdraw(&book, &second);
        assert_eq!((reconcile(), place.count("match_item")), ((1, 0, "0.00".into()), 2));
        withdraw(&book, &copy);
        assert_eq!(reconcile(), (0, 2, "1.00".into()));
        withdraw(&book, &first);
        assert_eq!(reconcile(), (0, 1, "5.00".into()));
        import(&book, &(edition(5) + "\n\n"));
        assert_eq!(reconcile(), (1, 0, "0.00".into()));
    }

    fn a_statement_can_be_withdrawn_from_under_a_table_that_spans_others(place: &Place) {
        let book = book(place);
        let first = import(&book, &mt940(IBAN, 5, (4, 0), &[(5, 10)], 5)).id;
        import(&book, &mt940(IBAN, 7, (6, 30), &[(7, 30)], 7));
        import(&book, &table(&["05,10,,", "06,20,,", "07,30,,"]));
        assert_eq!(withdraw(&book, &first)["withdrawn"], 0);
        assert_eq!(bank_lines(&book).len(), 3);
    }

    fn nothing_that_needs_two_people_can_be_had_by_one(place: &Place) {
        let (book, file) = (book(place), "date,amount,currency,x\n2027-01-11,-21,EUR,9000");
        let columns = |columns: &str| request::<ReadOptions>(json!({"columns": columns}));
        let id = book
            .run(
                &statement("bank", file)
                    .expecting(ControlTotals { count: Some(2), ..ControlTotals::default() }),
            )
            .unwrap()
            .id;
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut packed, file.as_bytes()).unwrap();
        let packed = ImportStatement { content: packed.finish().unwrap(), ..statement("bank", "") };
        assert!(book.run(&packed).unwrap().quarantined);

        let proposal = book.run(&Propose::from(release(&id))).unwrap().id;
        book.run(&ImportStatement {
            options: columns("counterparty=x"),
            ..statement("bank", file)
        })
        .unwrap();
        let decided = book
            .execute(Call::by(&person("checker")), &ApproveProposal { id: proposal, digest: None });
        assert_eq!(decided.unwrap().state, ProposalState::Void);

        approved(&book, release(&id));
        assert_eq!(
            code(book.run(&Reparse {
                source: "bank".into(),
                import: None,
                options: columns("amount=x")
            })),
            Code::ApprovalRequired
        );
        let replacing = |text: &str| {
            book.run(&ImportStatement { replaces: Some(id.clone()), ..statement("bank", text) })
        };
        assert!(replacing("date,amount,currency,name\n2027-01-11,0,EUR,9000").unwrap().quarantined);
        import(&book, &table(&["20,1,,"]));
        assert_eq!(code(replacing(&table(&["20,1,,"]))), Code::WrongState);
        withdraw(&book, &id);
        assert!(book.run(&packed).unwrap().quarantined && import(&book, file).quarantined);
    }

    fn two_notifications_with_their_own_ids_are_two_payments(place: &Place) {
        let book = book(place);
        configure(&book, place, "sources.bank.only_advices = true");
        for (made_at, id) in [("06:00", 1), ("07:00", 2), ("08:00", 2)] {
            import(
                &book,
                &camt(
                    "DbtCdtNtfctn",
                    made_at,
                    &[(5, &format!("<Refs><AcctSvcrRef>B-{id}</AcctSvcrRef></Refs>"))],
                ),
            );
        }
        assert_eq!(bank_lines(&book), ["04 5.00", "04 5.00"]);
    }

    fn a_shared_day_that_nets_to_nothing_and_has_no_references_is_left_to_people(place: &Place) {
        let files = [
            mt940(IBAN, 1, (4, 100), &[(4, 5), (5, 10), (5, -10)], 5),
            mt940(IBAN, 2, (5, 105), &[(5, -10), (5, 10), (6, 20)], 6),
        ];
        for (first, keep_stored, lines) in [(0, false, 4), (1, false, 4), (0, true, 6)] {
            let place = place.another();
            let book = book(&place);
            import(&book, &files[first]);
            assert!(import(&book, &files[1 - first]).quarantined);
            let miscounted =
                ImportStatement { expect_count: Some(9), ..statement("bank", &files[1 - first]) };
            let second = book.run(&miscounted).unwrap();
            assert!(second.reasons[1].detail.contains("net to nothing"), "every cause is shown");
            approved(&book, ReleaseImport { id: second.id, reason: "asked".into(), keep_stored });
            assert_eq!(bank_lines(&book).len(), lines);
        }
    }

    fn what_may_be_a_line_twice_or_a_line_lost_is_never_taken_silently(place: &Place) {
        let book = book(place);
        let swept = |text: String| text.replace("10,NTRFNONREF", "10,NTRFINV-1");
        import(&book, &swept(mt940(IBAN, 0, (4, 100), &[(4, 5), (5, 10), (5, -10)], 5)));
        assert_eq!(
            import(&book, &swept(mt940(IBAN, 0, (5, 105), &[(5, 10), (5, -10), (6, 20)], 6)))
                .repeats,
            2
        );

        import(&book, &mt940(IBAN, 9, (7, 125), &[(7, 10)], 7));
        assert!(
            import(&book, &mt940(IBAN, 9, (7, 125), &[(7, 30)], 7).replace("SAME-ID", "B2"))
                .quarantined
        );
        import(&book, &table(&["20,200,INV-7,Example"]));
        assert!(import(&book, &table(&["20,200,INV-7,Example GmbH", "21,1,,"])).quarantined);
    }

    fn lines_come_in_pages(place: &Place) {
        let book = book(place);
        (1..4).for_each(|day| {
            drop(import(&book, &table(&[format!("0{day},1,,"), format!("0{day},2,,")])))
        });
        let (mut query, mut ids) = (
            ListLines { source: "bank".into(), limit: Some(3), ..ListLines::default() },
            Vec::new(),
        );
        for is_last in [false, true] {
            let page = book.ask(&query).unwrap();
            ids.extend(page.items.iter().map(|line| line.id));
            assert_eq!(page.next.is_none(), is_last);
            query.after = page.next;
        }
        assert_eq!(ids, [1, 2, 3, 4, 5, 6]);
    }
);
