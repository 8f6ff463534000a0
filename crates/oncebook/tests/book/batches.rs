use crate::support::*;

fn post(book: &Book, entries: &[NewEntry], terms: Batch) -> Result<Vec<Result<bool, Code>>> {
    let answers = book
        .post_batch(&me(), Batch { entries: entries.iter().cloned().map(Ok).collect(), ..terms })?;
    Ok(answers
        .into_iter()
        .map(|Answer { result, replayed }| result.map(|_| replayed).map_err(|refusal| refusal.code))
        .collect())
}

/// Everything that a reader could notice.
fn everything(book: &Book, place: &Place) -> (Head, Vec<Account>, u64) {
    (head(book), accounts(book, "", None, None), place.count("answer"))
}

on_both_stores!(
    fn each_item_gets_what_it_would_get_alone(place: &Place) {
        let book = shop(place);
        book.post(&me(), top_up("a", "10")).unwrap();
        let items = [
            top_up("a", "10"),
            withdrawal("b", "6"),
            withdrawal("c", "6"),
            withdrawal("b", "6"),
            withdrawal("b", "1"),
            sale("", "1"),
        ];
        let answers = [
            Ok(true),
            Ok(false),
            Err(Code::InsufficientFunds),
            Ok(true),
            Err(Code::KeyReused),
            Err(Code::KeyMissing),
        ];
        assert_eq!(post(&book, &items, Batch::default()).unwrap(), answers);
        assert_eq!(verified(&book), 2);
    }

    fn a_failed_atomic_batch_and_every_preview_leave_no_trace(place: &Place) {
        let book = shop(place);
        open(&book, "assets:dollars", "USD");
        let posted = book.post(&me(), top_up("a", "10")).unwrap();
        let before = everything(&book, place);
        let exchange = request(
            json!({"key": "x", "exchange": {"debit": "assets:dollars", "credit": "assets:bank", "amount": "1", "currency": "EUR", "rate": "1.1"}}),
        );
        let items = [
            top_up("a", "10"),
            exchange,
            withdrawal("b", "6"),
            withdrawal("b", "6"),
            withdrawal("c", "6"),
        ];
        let aborted = Err(Code::BatchAborted);
        assert_eq!(
            post(&book, &items, Batch { atomic: true, ..Batch::default() }).unwrap(),
            [Ok(true), aborted, aborted, aborted, Err(Code::InsufficientFunds)]
        );
        assert_eq!(
            post(&book, &items[..3], Batch { dry_run: true, ..Batch::default() }).unwrap(),
            [Ok(true), Ok(false), Ok(false)]
        );

        let actor = me();
        let preview = Call::by(&actor).key("p").dry_run();
        book.execute(preview, &request::<PlaceHold>(json!(withdrawal("", "1")))).unwrap();
        book.execute(
            preview,
            &ReverseEntry { id: posted.id, reason: "r".into(), effective_on: None },
        )
        .unwrap();
        book.execute(preview, &ClosePeriod { ends_on: "2026-01-31".parse().unwrap() }).unwrap();
        book.execute(preview, &request::<FreezeAccount>(json!({"name": "assets:bank"}))).unwrap();
        book.execute(preview, &statement("bank", &table(&["04,1,,"]))).unwrap();
        book.execute(
            preview,
            &request::<ChangeRules>(json!({"calendar": {"holidays": [posted.posted_on]}})),
        )
        .unwrap();
        let file = format!(
            "{ENTRY_HEADER}\nf,2026-01-04,assets:new,income:sales,1,EUR,,\n,2026-01-04,liabilities:wallet,assets:bank,99,EUR,,"
        );
        let options = PostOptions { open_accounts: true, ..PostOptions::default() };
        assert_eq!(
            post_with(&book, place, &file, PostOptions { dry_run: true, ..options.clone() })
                .unwrap()
                .0
                .posted,
            1
        );
        assert_eq!(
            code(post_with(&book, place, &file, PostOptions { atomic: true, ..options })),
            Code::BatchAborted
        );
        assert_eq!(everything(&book, place), before);

        // Nor has the writer's memory kept anything.
        assert_eq!(
            post(&book, &items[1..3], Batch { atomic: true, ..Batch::default() }).unwrap(),
            [Ok(false); 2]
        );
        let late = book.post(&me(), on("2026-01-04", sale("d", "1"))).unwrap();
        assert_eq!((late.adjustment, verified(&book)), (false, 4));
    }

    fn control_totals_are_checked_before_anything_is_posted(place: &Place) {
        let (book, items) = (shop(place), [sale("a", "1.50"), sale("b", "2")]);
        let control = |count, sum: &str| ControlTotals {
            count: Some(count),
            sum: sum.parse().ok(),
            hash: None,
        };
        let file = format!(
            "{ENTRY_HEADER}\na,2027-01-04,assets:bank,income:sales,1.50,EUR,,\nb,2027-01-04,assets:bank,income:sales,2,EUR,,"
        );
        for control in [control(3, "3.5"), control(2, "3.51")] {
            assert_eq!(
                code(post(&book, &items, Batch { control, ..Batch::default() })),
                Code::ControlTotalsMismatch
            );
            assert_eq!(
                code(post_with(
                    &book,
                    place,
                    &file,
                    PostOptions { control, ..PostOptions::default() }
                )),
                Code::ControlTotalsMismatch
            );
        }
        assert_eq!(place.count("entry"), 0);
        post(&book, &items, Batch { control: control(2, "3.5"), ..Batch::default() }).unwrap();
        post_with(
            &book,
            place,
            &file,
            PostOptions { control: control(2, "3.500"), ..PostOptions::default() },
        )
        .unwrap();
        assert_eq!(place.count("entry"), 4);
    }

    fn of_many_that_expect_one_version_one_wins(place: &Place) {
        let books = [shop(place), shop(place)];
        let expecting = |key: usize, version| {
            let mut entry = sale(&key.to_string(), "1");
            entry.postings[0].expected_version = Some(version);
            books[key % 2].post(&me(), entry)
        };
        let answers = in_parallel(16, |key| expecting(key, 0));
        let winner = answers.iter().position(Result::is_ok).unwrap();
        assert_eq!(answers.iter().filter(|answer| matches!(answer, Err(Error::Refused(refusal)) if refusal.code == Code::VersionConflict)).count(), 15);
        assert_eq!(
            expecting(winner, 0),
            answers[winner],
            "a retry is answered, although the version has moved on"
        );
        assert!(refusal(expecting(winner, 1)).detail.contains("expected_version"));
        assert_eq!(expecting(99, 1).unwrap().postings[0].version, Some(2));
    }
);
