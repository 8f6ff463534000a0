use jiff::ToSpan;
use jiff::civil::{Date, date};

use crate::support::*;

fn report(book: &Book, kind: ReportKind, from: Option<Date>, to: Date, corrected: bool) -> Report {
    book.ask(&GetReport { from, to: Some(to), corrected, ..GetReport::new(kind) }).unwrap()
}

fn totals(report: &Report) -> Vec<String> {
    report.totals.iter().map(|total| format!("{} {}", total.name, total.amount)).collect()
}

fn close(book: &Book, ends_on: Date) -> Result<Period> {
    book.run(&ClosePeriod { ends_on })
}

on_both_stores!(
    fn a_late_item_keeps_its_date_and_lands_in_the_open_period(place: &Place) {
        let (book, january_31) = (sandbox(place, "2027-02-03T09:00:00Z"), date(2027, 1, 31));
        book.post(&me(), on("2027-01-20", sale("a", "10"))).unwrap();
        assert_eq!(code(close(&book, date(2027, 2, 3))), Code::PeriodNotClosable);
        let closed = close(&book, january_31);
        assert_eq!(
            (close(&book, january_31), code(close(&book, date(2027, 1, 30)))),
            (closed, Code::PeriodNotClosable)
        );

        let late = book.post(&me(), on("2027-01-25", sale("b", "5"))).unwrap();
        assert_eq!(
            (late.adjustment, late.effective_on, late.booked_on),
            (true, date(2027, 1, 25), date(2027, 2, 1))
        );
        let income = |from: Date, corrected| {
            totals(&report(
                &book,
                ReportKind::IncomeStatement,
                Some(from),
                from.last_of_month(),
                corrected,
            ))
            .pop()
        };
        let (january, february) = (date(2027, 1, 1), date(2027, 2, 1));
        assert_eq!(
            [income(january, false), income(february, false)].map(Option::unwrap),
            ["net_income 10.00", "net_income 5.00"]
        );
        assert_eq!(
            [income(january, true), income(february, true)],
            [Some("net_income 15.00".into()), None]
        );

        let exported = |from: Date, corrected| -> Vec<String> {
            let (format, to) = (ExportFormat::Jsonl, Some(from.last_of_month()));
            let export = Export { format, from: Some(from), to, corrected, ..Export::default() };
            let text: Vec<u8> = book.export(&me(), export).flat_map(Result::unwrap).collect();
            serde_json::Deserializer::from_slice(&text)
                .into_iter::<Entry>()
                .map(|entry| entry.unwrap().key.into())
                .collect()
        };
        assert_eq!([exported(january, false), exported(february, false)], [["a"], ["b"]]);
        assert_eq!([exported(january, true), exported(february, true)], [vec!["a", "b"], vec![]]);
    }

    fn closed_figures_and_earlier_answers_never_change(place: &Place) {
        let (books, mut dice) = ([sandbox(place, "2027-01-01T09:00:00Z"), book(place)], dice());
        let (mut journal, mut frozen, mut known) = (Vec::<Entry>::new(), Vec::new(), Vec::new());
        for month in 1..=6 {
            let (month_end, seed) = (date(2027, month, 1).last_of_month(), dice.u64(..));
            set_clock(&books[0], &format!("{}T09:00:00Z", month_end + 2.days()));
            // Backdated and future entries race with the close, and with the index's merges.
            let posted = in_parallel(5, |racer| {
                let mut dice = fastrand::Rng::with_seed(seed.wrapping_add(racer as u64));
                if racer == 0 {
                    return close(&books[1], month_end).map(|_| Vec::new()).unwrap();
                }
                let entry = |n| NewEntry {
                    effective_on: Some(month_end + dice.i32(-90..30).days()),
                    ..sale(&format!("{month}-{racer}-{n}"), &dice.u8(1..).to_string())
                };
                (0..60)
                    .map(entry)
                    .map(|entry| books[racer % 2].post(&me(), entry).unwrap())
                    .collect()
            });
            journal.extend(posted.concat());
            frozen.push((
                month_end,
                report(&books[0], ReportKind::TrialBalance, None, month_end, false),
            ));
            let (day, instant) =
                (month_end - dice.i32(0..40).days(), dice.choice(&journal).unwrap().recorded_at);
            known.push((day, instant));

            let sum = |wanted: &dyn Fn(&Entry) -> bool| {
                journal
                    .iter()
                    .filter(|entry| wanted(entry))
                    .map(|entry| entry.postings[0].amount())
                    .try_fold(Decimal::ZERO, Decimal::plus)
            };
            for (day, as_closed) in &frozen {
                assert!(
                    as_closed.closed
                        && report(&books[1], ReportKind::TrialBalance, None, *day, false)
                            == *as_closed
                );
                assert_eq!(
                    Some(as_closed.totals.first().map_or(Decimal::ZERO, |total| total.amount)),
                    sum(&|entry| entry.booked_on <= *day)
                );
                assert_eq!(
                    Some(
                        report(&books[1], ReportKind::TrialBalance, None, *day, true).totals[0]
                            .amount
                    ),
                    sum(&|entry| entry.effective_on <= *day)
                );
            }
            for (day, instant) in &known {
                let bank = accounts(&books[0], "assets", Some(*day), Some(*instant)).remove(0);
                assert_eq!(
                    Some(bank.balance),
                    sum(&|entry| entry.effective_on <= *day && entry.recorded_at <= *instant)
                );
            }
        }
        assert!(journal.iter().any(|entry| entry.adjustment) && place.count("index_segment") > 0);
        assert_eq!(verified(&books[0]), 1440);
    }

    fn an_account_is_not_closed_before_its_last_entry(place: &Place) {
        let book = sandbox(place, "2027-01-04T09:00:00Z");
        book.post(&me(), on("2027-02-01", top_up("in", "9"))).unwrap();
        book.post(&me(), withdrawal("out", "9")).unwrap();
        let close = request::<CloseAccount>(json!({"name": "liabilities:wallet"}));
        assert_eq!(code(book.run(&close)), Code::AccountNotEmpty);
        set_clock(&book, "2027-02-01T09:00:00Z");
        book.run(&close).unwrap();
    }

    fn a_cursor_serves_only_its_own_list(place: &Place) {
        let book = shop(place);
        for key in ["a", "b"] {
            book.post(&me(), sale(key, "1")).unwrap();
        }
        let page = |account, after| {
            book.ask(&GetStatement { after, limit: Some(1), ..GetStatement::of(name(account)) })
        };
        let after = page("assets:bank", None).unwrap().lines.next;
        assert_eq!(code(page("income:sales", after.clone())), Code::Invalid);
        let list =
            ListEntries { account: Some(name("assets:bank")), after, ..ListEntries::default() };
        assert_eq!(code(book.ask(&list)), Code::Invalid);
    }

    fn a_trial_balance_opens_its_accounts_once(place: &Place) {
        let book = book(place);

        let file = "Trial balance\nAccount;Debit;Credit\nassets:bank;1.200,00;\nliabilities:loan;;200,00\nassets:petty;-;-\nequity:capital;;1.000,00\nTotal;1.200,00;1.200,00\n";
        let read = |text: &str, day| {
            OpenBalances::from_file(
                &place.write("tb.csv", text),
                day,
                &ReadOptions { currency: "EUR".parse().ok(), ..ReadOptions::default() },
                ControlTotals::default(),
            )
            .unwrap()
        };
        let year_end = date(2026, 12, 31);
        assert_eq!(
            code(book.run(&read(
                &file[..file.trim_end().rfind('\n').unwrap()].replace(";;200", ";;201"),
                year_end
            ))),
            Code::Unbalanced
        );
        let opening = book.run(&read(file, year_end)).unwrap();
        assert_eq!(book.run(&read(file, year_end)), Ok(opening.clone()));
        assert_eq!(code(book.run(&read(file, date(2026, 11, 30)))), Code::AlreadyOpened);
        assert_eq!(
            totals(&report(&book, ReportKind::BalanceSheet, None, year_end, false)),
            ["assets 1200.00", "liabilities 200.00", "equity 1000.00", "earnings 0.00"]
        );

        let history = on("2026-12-15", transfer("h", "assets:bank", "equity:capital", "1200"));
        assert_eq!(code(book.post(&me(), history)), Code::AlreadyOpened);
        let undo = |effective_on| {
            book.run(&ReverseEntry {
                id: opening.id.clone(),
                reason: "Wrong year".into(),
                effective_on,
            })
        };
        assert_eq!(code(undo(Some(date(2027, 1, 2)))), Code::WrongState);
        assert_eq!(undo(None).unwrap().effective_on, year_end);
        book.run(&read(file, date(2025, 12, 31))).unwrap();
        assert_eq!((balance(&book, "assets:bank"), verified(&book)), ("1200.00".into(), 3));
    }

    fn an_old_history_is_posted_into_its_own_periods(place: &Place) {
        let book = book(place);
        post_rows(
            &book,
            place,
            &[
                "a,2024-03-01,assets:bank:main,income:sales:web,30,EUR,,",
                "b,2025-03-01,expenses:rent,assets:bank:cash,10,EUR,,",
            ],
        )
        .unwrap();
        for year in [2024, 2025] {
            close(&book, date(year, 12, 31)).unwrap();
        }
        let year = |year| {
            report(
                &book,
                ReportKind::IncomeStatement,
                Some(date(year, 1, 1)),
                date(year, 12, 31),
                false,
            )
        };
        assert_eq!(
            [totals(&year(2024)), totals(&year(2025))],
            [
                ["income 30.00", "expenses 0.00", "net_income 30.00"],
                ["income 0.00", "expenses 10.00", "net_income -10.00"]
            ]
        );

        let mut query =
            GetReport { depth: Some(2), limit: Some(2), ..GetReport::new(ReportKind::RollUp) };
        let first = book.ask(&query).unwrap().rows;
        post_rows(&book, place, &["c,2025-03-01,assets:a,income:a,1,EUR,,"]).unwrap();
        query.after = first.next;
        let rows: Vec<_> = [first.items, book.ask(&query).unwrap().rows.items]
            .concat()
            .iter()
            .map(|row| format!("{} {}", row.account, row.amount))
            .collect();
        assert_eq!(rows, ["assets:bank 20.00", "income:sales 30.00", "expenses:rent 10.00"]);
    }

    fn the_pages_of_a_statement_are_one_snapshot(place: &Place) {
        let book = shop(place);
        for (key, day) in [("a", "03"), ("b", "01"), ("c", "02"), ("d", "02")] {
            book.post(&me(), on(&format!("2027-01-{day}"), sale(key, day))).unwrap();
        }
        let query = GetStatement {
            from: "2027-01-02".parse().ok(),
            limit: Some(2),
            ..GetStatement::of(name("income:sales"))
        };
        let first = book.ask(&query).unwrap();
        book.post(&me(), on("2027-01-02", sale("late", "100"))).unwrap();
        let second = book.ask(&GetStatement { after: first.lines.next.clone(), ..query }).unwrap();
        let running = |page: &Statement| {
            [page.opening_balance]
                .into_iter()
                .chain(page.lines.items.iter().map(|line| line.balance))
                .map(|sum| sum.to_string())
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(
            (running(&first), running(&second), second.lines.next),
            ("1.00 3.00 5.00".into(), "5.00 8.00".into(), None)
        );
    }
);
