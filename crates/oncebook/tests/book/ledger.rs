use crate::support::*;

on_both_stores!(
    fn a_book_is_made_once_however_many_ask(place: &Place) {
        assert!(matches!(Book::open(&location(place)), Err(Error::Store(StoreError::NoBook(_)))));
        let created = in_parallel(6, |_| book(place).is_new());
        assert_eq!(created.iter().filter(|is_new| **is_new).count(), 1);
        assert_eq!(verified(&book(place)), 0);
    }

    fn a_newer_book_is_refused_also_by_a_program_that_has_it_open(place: &Place) {
        let book = shop(place);
        place.sql("INSERT INTO oncebook_format VALUES (99)").unwrap();
        place.sql("UPDATE head SET format = 99").unwrap();
        let is_newer =
            |error| matches!(error, Error::Store(StoreError::NewerBook { found: 99, .. }));
        assert!(is_newer(Book::open(&location(place)).unwrap_err()));
        assert!(is_newer(book.post(&me(), sale("k", "1")).unwrap_err()));
    }

    fn the_posting_date_is_the_date_in_the_books_zone(place: &Place) {
        // At any instant, at least one of the two has another date than UTC.
        for (zone, place) in
            [("Pacific/Kiritimati", place), ("Pacific/Pago_Pago", &place.another())]
        {
            Book::init(
                &location(place),
                &BookOptions { time_zone: Some(zone.into()), ..BookOptions::default() },
                &me(),
            )
            .unwrap();
            let entry = shop(place).post(&me(), sale("k", "1")).unwrap();
            let local = entry.recorded_at.in_tz(zone).unwrap().date();
            assert_eq!((entry.posted_on, entry.effective_on), (local, local));
        }
    }

    fn recorded_time_never_goes_backwards(place: &Place) {
        let book = shop(place);
        let future = if place.is_postgres() { "'2100-01-01Z'" } else { "4102444800000000" };
        place.sql(&format!("UPDATE head SET recorded_at = {future}")).unwrap();
        let entry = book.post(&me(), sale("k", "1")).unwrap();
        assert_eq!(entry.recorded_at.to_string(), "2100-01-01T00:00:00.000001Z");
    }

    fn an_account_opens_once_and_keeps_its_terms(place: &Place) {
        let book = shop(place);
        let bank =
            |currency: &str| OpenAccount::new(name("assets:bank"), currency.parse().unwrap());
        let before = head(&book);
        assert!(book.run(&bank("EUR")).is_ok() && head(&book) == before);
        assert_eq!(refusal(book.run(&bank("USD"))).code, Code::AccountConflict);
    }

    fn a_retry_gets_the_first_entry(place: &Place) {
        let book = shop(place);
        let mut request =
            NewEntry { reference: "R'1".into(), description: "é\n".into(), ..sale("k", "10.00") };
        request.metadata.insert("order".into(), "7".into());
        let first = book.submit(&me(), request.clone()).wait().unwrap();
        request.postings = sale("k", "10.0").postings;
        let again = crate::support::book(place).submit(&me(), request).wait().unwrap();
        assert_eq!((first.replayed, again.replayed, &again.result), (false, true, &first.result));
        assert_eq!((balance(&book, "income:sales"), verified(&book)), ("10.00".into(), 1));
    }

    fn a_reused_key_is_refused_with_the_field_that_differs(place: &Place) {
        let book = shop(place);
        let first = book.post(&me(), sale("k", "10")).unwrap();
        for (second, field) in [
            (sale("k", "11"), "postings[0].debit"),
            (top_up("k", "10"), "postings[1].account"),
            (NewEntry { reference: "R".into(), ..sale("k", "10") }, "reference"),
            (
                NewEntry { effective_on: Some(first.effective_on), ..sale("k", "10") },
                "effective_on",
            ),
        ] {
            let refusal = refusal(book.post(&me(), second));
            assert!(refusal.code == Code::KeyReused && refusal.detail.contains(field), "{refusal}");
        }
        assert_eq!(refusal(book.post(&me(), sale("", "10"))).code, Code::KeyMissing);
        assert_eq!(verified(&book), 1);
    }

    fn callers_and_files_do_not_share_keys(place: &Place) {
        let book = shop(place);
        for caller in ["default", "other"] {
            book.post(&Actor::service(caller).unwrap(), sale("k", "1")).unwrap();
        }
        assert_eq!(
            post_rows(&book, place, &["k,2027-01-04,assets:bank,income:sales,1,EUR,,"]),
            Ok([1, 0, 0])
        );
        assert_eq!(balance(&book, "income:sales"), "3.00");
    }

    fn a_refusal_is_replayed_until_it_expires(place: &Place) {
        let book = shop(place);
        let first = refusal(book.post(&me(), withdrawal("w", "5")));
        assert_eq!(first.code, Code::InsufficientFunds);
        book.post(&me(), top_up("t", "5")).unwrap();
        assert_eq!(
            book.submit(&me(), withdrawal("w", "5")).wait(),
            Ok(Answer { result: Err(first), replayed: true })
        );
        assert!(
            refusal(book.post(&me(), withdrawal("w", "4"))).detail.contains("postings[0].debit")
        );

        let month = if place.is_postgres() { "interval '721 hours'" } else { "721 * 3600000000" };
        let age = format!(
            "UPDATE answer SET expires_at = (SELECT min(expires_at) - {month} FROM answer)"
        );
        place.sql(&age).unwrap();
        assert_eq!(refusal(book.post(&me(), withdrawal("w", "6"))).code, Code::InsufficientFunds);
        assert_eq!(place.count("answer"), 1);
        place.sql(&age).unwrap();
        assert_eq!(
            (book.work_once().unwrap().jobs["expire_answers"], place.count("answer")),
            (Some(1), 0)
        );
        book.post(&me(), withdrawal("w", "5")).unwrap();
    }

    fn one_key_from_many_writers_has_one_effect(place: &Place) {
        let books = [shop(place), shop(place), shop(place)];
        let entries =
            in_parallel(48, |number| books[number % 3].post(&me(), sale("k", "1")).unwrap());
        assert!(entries.iter().all(|entry| *entry == entries[0]));
        assert_eq!(verified(&books[0]), 1);
    }

    fn racing_withdrawals_never_overdraw(place: &Place) {
        let books = [shop(place), shop(place), shop(place)];
        books[0].post(&me(), top_up("t", "100")).unwrap();
        let taken = in_parallel(48, |number| {
            books[number % 3].post(&me(), withdrawal(&number.to_string(), "7"))
        });
        assert_eq!(taken.iter().flatten().count(), 14);
        assert_eq!(
            (balance(&books[1], "liabilities:wallet"), verified(&books[2])),
            ("2.00".into(), 15)
        );
    }

    fn an_entry_balances_in_each_currency(place: &Place) {
        let book = shop(place);
        open(&book, "assets:yen", "JPY");
        open(&book, "equity:yen", "JPY");
        assert_eq!(
            refusal(book.post(&me(), transfer("a", "assets:yen", "assets:bank", "5"))).code,
            Code::Unbalanced
        );
        let mut both = sale("b", "5");
        both.postings.extend(transfer("", "assets:yen", "equity:yen", "800").postings);
        book.post(&me(), both).unwrap();
        assert_eq!([balance(&book, "assets:yen"), balance(&book, "assets:bank")], ["800", "5.00"]);
    }

    fn extreme_amounts_are_exact_or_refused(place: &Place) {
        let (book, largest) = (shop(place), "92233720368547758.07");
        let post = |entry| book.post(&me(), entry);
        post(on("2027-01-01", sale("a", largest))).unwrap();
        for (entry, code) in [
            (sale("b", "0.01"), Code::AmountOverflow),
            (sale("c", "0.001"), Code::TooPrecise),
            (sale("d", "0"), Code::Invalid),
        ] {
            assert_eq!(refusal(post(entry)).code, code);
        }
        post(on("2027-03-01", transfer("e", "income:sales", "assets:bank", largest))).unwrap();
        post(on("2027-02-01", sale("f", largest))).unwrap();
        let in_february = accounts(&book, "assets", "2027-02-15".parse().ok(), None);
        assert_eq!(in_february[0].balance.to_string(), "184467440737095516.14");
        let report = book
            .ask(&GetReport {
                to: "2027-02-15".parse().ok(),
                ..GetReport::new(ReportKind::TrialBalance)
            })
            .unwrap();
        assert_eq!(report.totals[0].amount, in_february[0].balance);
        assert_eq!(
            code(
                book.execute(
                    Call::by(&me()).key("h"),
                    &request::<PlaceHold>(json!(sale("", "0.01")))
                )
            ),
            Code::AmountOverflow
        );
        assert_eq!(verified(&book), 3);
    }

    fn a_prefix_is_whole_segments(place: &Place) {
        let book = shop(place);
        for account in ["assets:bank:main", "assets:bank2", "assets:bank-old", "assets:ba%"] {
            open(&book, account, "EUR");
        }
        let under = |prefix| {
            accounts(&book, prefix, None, None)
                .iter()
                .map(|account| account.name.to_string())
                .collect::<Vec<_>>()
        };
        assert_eq!(under("assets:bank"), ["assets:bank", "assets:bank:main"]);
        assert_eq!((under("assets:ba%").len(), under("assets").len(), under("").len()), (1, 5, 7));
    }
);
