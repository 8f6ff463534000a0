use crate::support::*;

fn reversal(entry: &Entry) -> ReverseEntry {
    ReverseEntry { id: entry.id.clone(), reason: "Booked in error".into(), effective_on: None }
}

on_both_stores!(
    fn reversing_restores_every_balance(place: &Place) {
        let (book, mut dice) = (shop(place), dice());
        let names =
            ["assets:bank", "income:sales", "expenses:a", "equity:b", "assets:yen", "equity:yen"];
        names[2..].iter().for_each(|account| {
            open(&book, account, if account.ends_with("yen") { "JPY" } else { "EUR" })
        });
        let mut post = |key: usize| {
            let mut entry =
                transfer(&key.to_string(), names[4], names[5], &dice.u32(1..).to_string());
            for _ in 0..dice.u8(..4) {
                let amount = Decimal::new(dice.u32(1..).into(), 2).to_string();
                entry.postings.extend(
                    transfer("", names[dice.usize(..4)], names[dice.usize(..4)], &amount).postings,
                );
            }
            book.post(&me(), entry).unwrap()
        };
        let balances = || {
            accounts(&book, "", None, None)
                .iter()
                .map(|account| account.balance)
                .collect::<Vec<_>>()
        };
        (0..10).for_each(|key| drop(post(key)));
        let before = balances();
        let mut entries: Vec<Entry> = (10..60).map(post).collect();
        assert_ne!(balances(), before);
        dice.shuffle(&mut entries);
        entries.iter().for_each(|entry| drop(book.run(&reversal(entry)).unwrap()));
        assert_eq!((balances(), verified(&book)), (before, 110));
    }

    fn racing_reversals_make_one_linked_entry(place: &Place) {
        let books = [shop(place), shop(place)];
        let original = books[0].post(&me(), sale("a", "10")).unwrap();
        let (won, lost): (Vec<_>, Vec<_>) =
            in_parallel(16, |racer| books[racer % 2].run(&reversal(&original)))
                .into_iter()
                .partition(Result::is_ok);
        assert!(
            won.len() == 1
                && lost.into_iter().all(|refused| code(refused) == Code::AlreadyReversed)
        );
        let opposite = won[0].clone().unwrap();
        assert_eq!(
            (opposite.details.reverses.as_ref(), opposite.description.as_str()),
            (Some(&original.id), "Booked in error")
        );
        assert_eq!(
            books[1].ask(&GetEntry { id: original.id }).unwrap().reversed_by,
            Some(opposite.id.clone())
        );
        assert_eq!(code(books[0].run(&reversal(&opposite))), Code::WrongState);
    }

    fn a_reversal_obeys_limits_and_never_precedes_its_original(place: &Place) {
        let book = shop(place);
        let spent = book.post(&me(), top_up("a", "10")).unwrap();
        book.post(&me(), withdrawal("b", "1")).unwrap();
        assert_eq!(code(book.run(&reversal(&spent))), Code::InsufficientFunds);
        let future = book.post(&me(), on("2900-01-01", sale("c", "1"))).unwrap();
        assert_eq!(
            code(book.run(&ReverseEntry {
                effective_on: "2899-12-31".parse().ok(),
                ..reversal(&future)
            })),
            Code::WrongState
        );
        assert_eq!(book.run(&reversal(&future)).unwrap().effective_on, future.effective_on);
    }
);
