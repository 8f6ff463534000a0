//! Money that one route shows in parts, and matches that a person undoes.

use super::*;

fn decide(book: &Book, key: &str, same_as: &[&str]) -> oncebook::Result<LoanReceipt> {
    book.run(&request::<DecideReceipt>(
        json!({"key": key, "same_as": same_as, "new": same_as.is_empty()}),
    ))
}

on_both_stores!(
    fn parts_use_a_receipt_up(place: &Place) {
        let book = collector(place);
        pay(&book, &["a LN-3 2027-01-05 500"]);
        assert_eq!(
            collect(&book, false, &["05,300,LN-3,", "05,300,LN-3,", "05,200,LN-3,"]),
            [0, 0, 3]
        );
        decide(&book, "line:1", &["a"]).unwrap();
        assert_eq!(code(decide(&book, "line:2", &["a"])), Code::WrongState);
        assert_eq!(collect(&book, false, &["06,500,LN-3,"]), [0, 0, 1]);
        decide(&book, "line:3", &["a"]).unwrap();
        assert_eq!(
            (collect(&book, false, &["07,500,LN-3,"]), cash_in(&book)),
            ([1, 0, 0], "1000.00".into())
        );

        take_back(&book, "a", "2027-01-09", "");
        decide(&book, "line:3", &[]).unwrap();
        assert_eq!(cash_in(&book), "700.00");
        verified(&book);
    }

    fn a_waiting_return_keeps_its_break_when_its_receipt_is_a_part_or_a_sum(place: &Place) {
        let book = collector(place);
        pay(&book, &["a LN-3 2027-01-05 300", "b LN-3 2027-01-05 200"]);
        collect(&book, false, &["06,500,LN-3,", "06,500,LN-1,"]);
        pay(&book, &["c LN-1 2027-01-05 300"]);
        for (key, same_as) in [("line:1", &["a", "b"][..]), ("c", &["line:2"])] {
            take_back(&book, key, "2027-01-09", "");
            decide(&book, key, same_as).unwrap();
        }
        assert_eq!(open_breaks(&book), ["early_return line:1", "early_return c"]);
        assert_eq!(cash_in(&book), "1000.00");
    }

    fn undoing_a_sum_frees_each_part(place: &Place) {
        let book = collector(place);
        pay(&book, &["a LN-3 2027-01-05 300", "b LN-3 2027-01-05 200"]);
        collect(&book, false, &["06,500,LN-3,"]);
        decide(&book, "line:1", &["a", "b"]).unwrap();
        decide(&book, "line:1", &[]).unwrap();
        assert_eq!(
            (collect(&book, false, &["07,300,LN-3,", "07,200,LN-3,"]), cash_in(&book)),
            ([0, 2, 0], "1000.00".into())
        );
        verified(&book);
    }

    fn what_is_said_to_be_new_is_posted_once_and_takes_its_doubted_twin(place: &Place) {
        let book = collector(place);
        pay(&book, &["a LN-3 2027-01-05 500", "b LN-3 2027-01-07 500"]);
        assert_eq!(
            [collect(&book, false, &["06,500,LN-3,"]), collect(&book, false, &["05,500,LN-3,"])],
            [[0, 0, 1], [0, 1, 0]]
        );
        assert_eq!(counts(pay(&book, &["c LN-3 2027-01-06 500"])), [0, 0, 1]);
        for _ in 0..2 {
            assert_eq!(decide(&book, "line:1", &[]).unwrap().state, ReceiptState::Applied);
            assert_eq!(
                (state(&book, "c"), cash_in(&book), open_breaks(&book)),
                (ReceiptState::Matched, "1500.00".into(), vec![])
            );
        }
        verified(&book);
    }

    fn undoing_a_match_takes_back_only_what_the_match_gave(place: &Place) {
        let book = collector(place);
        pay(&book, &["moved LN-1 2027-01-05 500"]);
        collect(&book, true, &["05,500,LN-1,", "20,70,PAY-1,", "25,9,LN-3,"]);
        approved(&book, request::<AssignReceipt>(json!({"key": "moved", "loan": "LN-2"})));
        assert_eq!(
            counts(pay(&book, &["PAY-1 LN-3 2027-01-19 70", "bounced LN-3 2027-01-25 9"])),
            [0, 2, 0]
        );
        take_back(&book, "bounced", "2027-01-26", "");
        assert_eq!(code(decide(&book, "bounced", &[])), Code::WrongState);
        for key in ["line:1", "PAY-1"] {
            decide(&book, key, &[]).unwrap();
        }
        let [moved, line] =
            ["moved", "line:2"].map(|key| book.ask(&GetReceipt { key: key.into() }).unwrap());
        assert_eq!((moved.loan, line.effective_on), (Some("LN-2".into()), day("2027-01-20")));
        assert_eq!(open_breaks(&book), ["suspense line:2"]);
        verified(&book);
    }
);
