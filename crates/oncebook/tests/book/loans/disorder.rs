//! Receipts that come late, twice, at once, or back.

use super::*;

const MONTH_ENDS: [&str; 8] =
    ["01-31", "02-28", "03-31", "04-30", "05-31", "06-30", "07-31", "08-31"];

#[derive(Clone, Debug)]
enum News {
    Loan(Value),
    Receipt(String),
    Return([String; 3]),
    Accrual(String),
}

fn draw(dice: &mut fastrand::Rng) -> Vec<News> {
    let mut news = Vec::new();
    let date = |dice: &mut fastrand::Rng, months| {
        format!("2026-{:02}-{:02}", dice.u8(months), [1, 5, 15, 28][dice.usize(..4)])
    };
    for number in 0..3 {
        let (product, day_count) = (
            ["", "strict", "odd"][dice.usize(..3)],
            ["actual/365", "actual/360", "30/360"][dice.usize(..3)],
        );
        news.push(News::Loan(json!({
            "loan": format!("L{number}"), "borrower": "B", "product": product, "day_count": day_count,
            "principal": dice.u32(300..3000).to_string(), "annual_rate": format!("0.{:03}", dice.u32(..400)), "opened_on": date(dice, 1..4),
            "instalments": dice.u32(1..9), "escrow": dice.u32(..20).to_string(), "late_fee": dice.u32(..3).to_string(), "grace_days": dice.u32(..20),
        })));
    }
    for number in 0..20 {
        let payer = ["L0", "L1", "L2", "@B", "@B", "none"][dice.usize(..6)];
        news.push(News::Receipt(format!(
            "r{number} {payer} {} {}.{:02}",
            date(dice, 1..9),
            dice.u32(1..600),
            dice.u32(..100)
        )));
        news.extend((dice.u8(..5) == 0).then(|| {
            News::Return([format!("r{number}"), date(dice, 1..9), dice.u8(..3).to_string()])
        }));
    }
    news
}

fn tell(book: &Book, news: &News) {
    match news {
        News::Loan(changes) => assert_eq!(
            book.run(&OpenLoans {
                account: name("assets:bank"),
                loans: vec![loan(changes.clone())]
            })
            .unwrap()
            .refused,
            0
        ),
        News::Receipt(row) => assert_eq!(pay(book, &[row]).refused, 0),
        News::Return([key, on, fee]) => drop(take_back(book, key, on, fee)),
        News::Accrual(through) => drop(accrue(book, through)),
    }
}

on_both_stores!(
    fn any_order_of_arrival_gives_the_same_loans_and_the_same_ledger(place: &Place) {
        let mut dice = dice();
        for _ in 0..if place.is_postgres() { 2 } else { 12 } {
            let tidy = draw(&mut dice);
            let accruals = MONTH_ENDS
                .map(|end| News::Accrual(format!("2026-{}{}", &end[..3], dice.u8(10..29))));
            let mut untidy = [&tidy[..], &tidy, &accruals].concat();
            dice.shuffle(&mut untidy);
            let [first, second] = [tidy, untidy].map(|news| {
                let place = place.another();
                let book = lender(&place);
                configure(&book, &place, "[products]\nstrict.short = 'hold'\nodd = { order = ['principal', 'escrow'], across = 'highest_rate_first' }");
                news.iter().for_each(|news| tell(&book, news));
                accrue(&book, "2026-08-31");
                verified(&book);
                let mut breaks = open_breaks(&book);
                breaks.sort();
                let days = MONTH_ENDS.map(|end| {
                    let on = &format!("2026-{end}");
                    let (loans, ledger) = (["L0", "L1", "L2"].map(|loan| shown(&book, loan, on)), ledger(&book, on));
                    for (loan, part, amount) in loans.iter().flat_map(|loan| {
                        [("principal", loan.principal), ("interest", loan.interest), ("fees", loan.fees)].map(|(part, amount)| (&loan.loan, part, amount))
                    }) {
                        let stands = ledger.iter().find_map(|line| line.strip_prefix(&format!("assets:loans:{part}:{loan} ")));
                        assert_eq!(stands.unwrap_or("0.00"), amount.to_string(), "the {part} of {loan} on {on}");
                    }
                    (loans, ledger)
                });
                (days, breaks)
            });
            assert_eq!(first, second);
        }
    }

    fn a_returned_receipt_leaves_a_loan_that_never_got_it(place: &Place) {
        let book = lender(place);
        for name in ["L1", "L2"] {
            lend(&book, json!({"loan": name, "late_fee": "25"}));
        }
        pay(&book, &["a L1 2026-02-01 500", "b L1 2026-03-01 500", "c L2 2026-03-01 500"]);
        take_back(&book, "a", "2026-03-10", "");
        for on in ["2026-02-05", "2026-03-01", "2026-12-31"] {
            assert_eq!(
                Loan { loan: "L2".into(), ..shown(&book, "L1", on) },
                shown(&book, "L2", on)
            );
        }
        // The bank had the cash until the return.
        assert_eq!(
            [&ledger(&book, "2026-03-09")[0], &ledger(&book, "2026-03-10")[0]],
            ["assets:bank -18500.00", "assets:bank -19000.00"]
        );
        let before = head(&book);
        take_back(&book, "a", "2026-03-11", "");
        assert_eq!((pay(&book, &["a L1 2026-02-01 500"]).repeats, head(&book)), (1, before));

        assert_eq!(
            (take_back(&book, "d", "2026-03-04", "9").state, open_breaks(&book)),
            (ReceiptState::Awaited, vec!["early_return d".into()])
        );
        assert_eq!(
            (pay(&book, &["d L1 2026-03-02 500"]).returned, open_breaks(&book)),
            (1, vec![])
        );
        let owed = |loan| figures(&book, loan, "2026-03-04", "principal fees");
        assert_eq!([owed("L1"), owed("L2")], ["9718.97 34.00", "9718.97 25.00"]);
        take_back(&book, "a", "2026-03-20", "3");
        assert_eq!(figures(&book, "L1", "2026-03-10", "fees"), "37.00");
        assert_eq!(
            code(book.run(&request::<ReturnReceipt>(json!({"key": "a", "fee": "4"})))),
            Code::WrongState
        );
        verified(&book);
    }

    fn a_backdated_receipt_adjusts_an_open_period_and_leaves_a_closed_one(place: &Place) {
        let book = lender(place);
        lend(&book, json!({}));
        let close = || book.run(&ClosePeriod { ends_on: day("2026-01-31").unwrap() });
        assert_eq!(code(close()), Code::PeriodNotClosable);
        pay(&book, &["later L1 2026-02-10 500"]);
        close().unwrap();
        assert_eq!(pay(&book, &["earlier L1 2026-01-26 500"]).adjustments, 3);

        let statement =
            book.ask(&GetLoanStatement { name: "L1".into(), as_of: day("2026-02-10") }).unwrap();
        let spelled = |line: &LoanStatementLine| {
            format!(
                "{} {} {} {} {}",
                line.on,
                line.kind,
                line.interest,
                line.principal,
                line.corrected_by.as_deref().unwrap_or("-")
            )
        };
        assert_eq!(
            statement.lines.iter().map(spelled).collect::<Vec<_>>(),
            [
                "2026-01-01 opened 0.00 10000.00 -",
                "2026-01-26 interest 82.19 0.00 -",
                "2026-01-26 receipt -82.19 -417.81 -",
                "2026-02-10 interest 47.26 0.00 earlier",
                "2026-02-10 receipt -47.26 -452.74 earlier"
            ]
        );
        let booked = |line: &LoanStatementLine| {
            let entry = book.ask(&GetEntry { id: line.entry.clone().unwrap() }).unwrap().entry;
            format!("{} in {}, for {}", spelled(line), entry.booked_on, entry.metadata["because"])
        };
        assert_eq!(
            statement.corrections.iter().map(booked).collect::<Vec<_>>(),
            [
                "2026-01-31 interest -0.69 0.00 earlier in 2026-02-01, for earlier",
                "2026-02-10 interest -1.37 0.00 earlier in 2026-02-10, for earlier",
                "2026-02-10 receipt 84.25 -84.25 earlier in 2026-02-10, for earlier"
            ]
        );
        verified(&book);
    }

    fn allocators_that_race_on_one_loan_lose_no_update(place: &Place) {
        let book = lender(place);
        let row = |loan: &str, number: usize| {
            format!("{loan}-{number} {loan} 2026-02-{:02} 10{number}", number * 7 % 27 + 1)
        };
        for name in ["L1", "L2"] {
            lend(&book, json!({"loan": name}));
        }
        let posted = in_parallel(4, |racer| {
            let own = crate::support::book(place);
            (0..24)
                .filter(|number| number % 2 == racer % 2)
                .map(|number| pay(&own, &[row("L1", number)]).posted)
                .sum::<u64>()
        });
        pay(&book, &(0..24).map(|number| row("L2", number)).collect::<Vec<_>>());
        assert_eq!(posted.iter().sum::<u64>(), 24);
        assert_eq!(
            balance(&book, "assets:loans:principal:L1"),
            balance(&book, "assets:loans:principal:L2")
        );
        verified(&book);
    }

    fn the_daily_job_posts_each_day_once_into_its_own_month(place: &Place) {
        let book = sandbox(place, "2026-02-03T12:00:00Z");
        lend(&book, json!({}));
        let accrued = || book.work_once().unwrap().jobs["accrue_loans"];
        assert_eq!([accrued(), accrued()], [Some(1), Some(0)]);
        let interest = |on| accounts(&book, "income:loans", day(on), None)[0].balance.to_string();
        assert_eq!([interest("2026-01-31"), interest("2026-02-03")], ["98.63", "105.21"]);
        set_clock(&book, "2026-02-04T00:00:01Z");
        assert_eq!((accrued(), interest("2026-02-03")), (Some(1), "108.49".into()));
        assert_eq!(code(book.run(&AccrueLoans { through: day("2026-02-05") })), Code::Invalid);
    }
);
