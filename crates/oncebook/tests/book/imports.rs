use crate::support::*;

/// How many lines were new and how many repeats, or `None` for a quarantined file.
fn import(book: &Book, text: &str) -> Option<[u64; 2]> {
    let report = import_into(book, "bank", text).unwrap();
    (!report.quarantined).then_some([report.changes.new, report.repeats])
}

fn stored_lines(place: &Place) -> Vec<String> {
    place.sql("SELECT booked_on, amount, coalesce(reference, '') FROM statement_line ORDER BY 1, 2, 3").unwrap()
}

on_both_stores!(
    fn overlap_adds_only_what_is_new_and_twins_stay(place: &Place) {
        let book = book(place);
        let (coffee_on_5, coffee_on_6) = ("05,-3.50,,Cafe", "06,-3.50,,Cafe");
        let first = table(&["04,10,A,", coffee_on_5, coffee_on_5]);
        assert_eq!([import(&book, &first), import(&book, &first)], [Some([3, 0]), Some([0, 3])]);
        assert_eq!(import(&book, &table(&[coffee_on_6, coffee_on_5, coffee_on_5])), Some([1, 2]));
        assert_eq!(import(&book, &table(&[coffee_on_6, coffee_on_6])), Some([1, 1]));
        assert_eq!((place.count("statement_line"), place.count("import_file")), (5, 3));
    }

    fn only_references_or_names_that_disagree_keep_lines_apart(place: &Place) {
        let book = book(place);
        import(&book, &table(&["04,10,INV-1,Example Ltd", "04,10,,"]));
        assert_eq!(import(&book, &table(&["04,10,INV-2,", "04,10,,EXAMPLE LTD."])), Some([0, 2]));
        assert_eq!(
            import(&book, &table(&["04,10,inv 1,", "04,10,X,", "04,10,INV-1,Other Ltd"])),
            Some([1, 2])
        );
    }

    fn a_statement_that_continues_the_last_is_all_new_in_any_order(place: &Place) {
        let morning = mt940(IBAN, 1, (4, 100), &[(4, -7)], 4);
        let noon = mt940(IBAN, 2, (4, 93), &[(4, -7)], 4);
        let evening = mt940(IBAN, 3, (4, 86), &[(4, -7)], 4);
        for files in
            [[&morning, &noon, &evening], [&evening, &noon, &morning], [&noon, &morning, &evening]]
        {
            let place = place.another();
            let book = book(&place);
            assert_eq!(files.map(|file| import(&book, file)), [Some([1, 0]); 3]);
            assert_eq!(import(&book, &format!("{morning}{noon}{evening}")), Some([0, 3]));
            assert_eq!(import(&book, &mt940(IBAN, 9, (4, 100), &[(4, -7); 4], 4)), Some([1, 3]));
        }
    }

    fn a_day_that_nets_to_nothing_is_not_taken_for_the_next(place: &Place) {
        let book = book(place);
        import(&book, &mt940(IBAN, 1, (4, 100), &[(4, 5), (4, -5)], 4));
        assert_eq!(import(&book, &mt940(IBAN, 7, (4, 100), &[(4, 5)], 4)), Some([0, 1]));
        assert_eq!(
            import(&book, &mt940(IBAN, 2, (4, 100), &[(4, 5), (4, -5), (4, 30)], 4)),
            Some([1, 2])
        );
    }

    fn a_page_that_nets_to_nothing_hides_no_line_of_the_next(place: &Place) {
        let pages = [
            mt940(IBAN, 1, (4, 100), &[(4, 50), (4, -50)], 4),
            mt940(IBAN, 2, (4, 100), &[(4, -50)], 4),
            mt940(IBAN, 3, (4, 50), &[(4, -50), (4, 50)], 4),
        ];
        assert_eq!(import(&book(place), &pages.concat()), Some([5, 0]));
        let other = place.another();
        let book = book(&other);
        assert_eq!(
            pages.each_ref().map(|page| import(&book, page)),
            [Some([2, 0]), Some([1, 0]), Some([2, 0])]
        );
    }

    fn the_same_bytes_read_in_another_way_are_refused(place: &Place) {
        let book = book(place);
        let import_as = |order| {
            let options = ReadOptions { date_order: Some(order), ..ReadOptions::default() };
            book.run(&ImportStatement {
                options,
                ..statement("bank", "date,amount,currency\n03/04/2027,5,EUR")
            })
        };
        import_as(DateOrder::DayFirst).unwrap();
        assert_eq!(refusal(import_as(DateOrder::MonthFirst)).code, Code::ReadDifferently);
    }

    fn a_daily_statement_and_a_table_of_its_day_never_add_up(place: &Place) {
        let (batch, parts) =
            (mt940(IBAN, 1, (5, 1000), &[(5, -300)], 5), table(&["05,-100,,", "05,-200,,"]));
        for (first, second) in [(&batch, &parts), (&parts, &batch)] {
            let place = place.another();
            let book = book(&place);
            assert!(import(&book, first).is_some() && import(&book, second).is_none());
        }
    }

    fn files_of_any_split_and_order_give_the_lines_of_one_clean_import(place: &Place) {
        let mut dice = dice();
        let days: Vec<Vec<String>> = (1..=28)
            .map(|day| {
                (0..dice.u8(..12))
                    .map(|_| {
                        format!(
                            "{day:02},{},{},",
                            dice.i8(1..4),
                            dice.choice(["", "A", "B"]).unwrap()
                        )
                    })
                    .collect()
            })
            .collect();
        import(&book(place), &table(&days.concat()));

        let mut files: Vec<String> = (0..28)
            .map(|first| {
                let mut rows = days[first..28.min(first + dice.usize(1..6))].concat();
                dice.shuffle(&mut rows);
                table(&rows)
            })
            .collect();
        dice.shuffle(&mut files);
        let other = place.another();
        in_parallel(4, |racer| {
            let book = book(&other);
            files.iter().skip(racer * 3).for_each(|file| assert!(import(&book, file).is_some()));
        });
        assert_eq!(stored_lines(&other), stored_lines(place));
        assert_eq!(verified(&book(&other)), 0);
    }

    fn a_file_whose_totals_disagree_is_quarantined_whole_and_kept_once(place: &Place) {
        let book = book(place);
        let sound = mt940(IBAN, 1, (4, 100), &[(4, 5)], 4);
        let broken =
            sound.clone() + &mt940(IBAN, 2, (5, 105), &[(5, 1)], 5).replace("EUR106", "EUR107");
        assert_eq!([import(&book, &broken), import(&book, &broken)], [None, None]);
        assert_eq!((place.count("statement_line"), place.count("import_file")), (0, 1));
        assert_eq!(import(&book, &sound), Some([1, 0]));
    }

    fn a_file_that_would_change_an_imported_line_is_quarantined(place: &Place) {
        let book = book(place);
        import(&book, &table(&["04,1,,", "05,2,,", "06,3,INV-3,"]));
        assert_eq!(import(&book, &table(&["04,1,,", "05,2.20,,", "06,3,INV-3,"])), None);
        assert_eq!(import(&book, &table(&["05,2,,", "06,3.30,INV-3,"])), None);
        import(&book, &mt940(IBAN, 1, (10, 100), &[(10, 5)], 10));
        assert_eq!(import(&book, &mt940(IBAN, 7, (10, 100), &[(10, 6)], 10)), None);
        import(&book, &mt940(IBAN, 2, (12, 105), &[(12, 4)], 12).replace("NONREF", "OLD"));
        assert_eq!(
            import(
                &book,
                &mt940(IBAN, 3, (10, 100), &[(10, 5), (12, 4)], 12)
                    .replace("4,NTRFNONREF", "4,NTRFNEW")
            ),
            None
        );
        let named = |name: &str| table(&[20, 21, 22].map(|day| format!("{day},1,,{name}")));
        assert_eq!(
            [import(&book, &named("EXAMPLE SARL")), import(&book, &named("Example"))],
            [Some([3, 0]), None]
        );
        assert_eq!(place.count("statement_line"), 8);
    }

    fn a_second_format_is_compared_with_the_first(place: &Place) {
        let book = book(place);
        import(
            &book,
            &mt940("37040044/532013000", 1, (3, 0), &[(4, 1), (5, 2)], 6).replace("NONREF", "OURS"),
        );
        assert_eq!(import(&book, &table(&["04,1,THEIRS,", "05,2,,"])), Some([0, 2]));
        assert_eq!(import(&book, &table(&["04,1,,", "05,2,,", "05,9,,"])), None);
        assert_eq!(import(&book, &mt940(IBAN, 7, (3, 0), &[(4, 1), (5, 2)], 6)), Some([0, 2]));
    }

    fn bank_accounts_are_kept_apart_and_belong_to_one_source(place: &Place) {
        let book = book(place);
        let [first, second] =
            ["11111111", "22222222"].map(|account| mt940(account, 1, (4, 0), &[(4, 5)], 4));
        assert_eq!(import(&book, &(first.clone() + &second)), Some([2, 0]));
        assert_eq!(
            refusal(import_into(&book, "other", &first.replace("11111111", "NL00BANK0011111111")))
                .code,
            Code::BankAccountTaken
        );
        assert_eq!(
            refusal(import_into(&book, "bank", &table(&["04,5,,"]))).code,
            Code::AmbiguousBankAccount
        );
    }
);
