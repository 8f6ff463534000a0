//! Returns that a bank's statement shows.

use ReceiptState::{Applied, Returned};

use super::*;

/// Imports a statement of one line, such as `C500` or its return `RC500`, on a month and day.
fn book_line(book: &Book, day: &str, line: &str, reference: &str) {
    let (mark, amount) = line.strip_prefix("RC").map_or(('C', &line[1..]), |amount| ('D', amount));
    let text = format!(
        ":20:X\n:25:{IBAN}\n:28C:1\n:60F:C27{day}EUR0,\n:61:27{day}{line},NTRF{reference}\n:62F:{mark}27{day}EUR{amount},\n-\n"
    );
    import_into(book, "bank", &text).unwrap();
}

fn waiting(book: &Book) -> usize {
    open_breaks(book).iter().filter(|open| open.starts_with("unmatched_return")).count()
}

/// Collects a line of LN-3, and gives how many returns wait.
fn line(book: &Book, day: &str, line: &str) -> usize {
    book_line(book, day, line, "LN-3");
    collect(book, false, &[]);
    waiting(book)
}

on_both_stores!(
    fn a_banks_return_takes_back_the_one_recent_receipt_or_waits(place: &Place) {
        let book = collector(place);
        let lines = [
            ("0201", "C500"),
            ("0303", "RC500"),
            ("0301", "C500"),
            ("0305", "C500"),
            ("0307", "RC500"),
            ("0309", "RC503"),
        ];
        assert_eq!(lines.map(|(day, text)| line(&book, day, text)), [0, 1, 0, 0, 0, 1]);
        let states = ["line:1", "line:3", "line:4"].map(|key| state(&book, key));
        assert_eq!(states, [Applied, Returned, Returned]);
        verified(&book);
    }

    fn a_return_by_hand_takes_the_banks_line_only_if_no_other_receipt_could(place: &Place) {
        for (again_on, debit_on, expected) in [
            ("05-03", "0404", (0, Applied)),
            ("04-02", "0402", (0, Applied)),
            ("04-03", "0404", (1, Applied)),
            ("06-01", "0604", (0, Returned)),
        ] {
            let place = place.another();
            let book = collector(&place);
            let record = |key: &str, day: &str| {
                let receipt = json!({"key": key, "loan": "LN-3", "effective_on": format!("2027-{day}"), "amount": "70", "reference": "MANDATE7"});
                book.run(&request::<RecordReceipts>(
                    json!({"account": "assets:bank", "receipts": [receipt]}),
                ))
                .unwrap();
            };
            record("told", "04-01");
            take_back(&book, "told", "2027-04-02", "");
            record("again", again_on);
            book_line(&book, debit_on, "RC70", "MANDATE7");
            collect(&book, false, &[]);
            assert_eq!((waiting(&book), state(&book, "again")), expected, "{again_on}");
            verified(&book);
        }
    }

    fn a_doubted_line_is_a_rival_for_a_return(place: &Place) {
        let book = collector(place);
        pay(&book, &["a LN-3 2027-02-01 500", "b LN-3 2027-02-08 200"]);
        assert_eq!(
            [
                line(&book, "0201", "C500"),
                line(&book, "0208", "C500"),
                line(&book, "0210", "RC500")
            ],
            [0, 0, 1]
        );
        assert_eq!((state(&book, "a"), cash_in(&book)), (Applied, "700.00".into()));
    }

    fn a_return_that_comes_before_its_receipt_waits_for_it_in_the_background(place: &Place) {
        let book = collector(place);
        configure(&book, place, "sources.bank.receipts.account = 'assets:bank'");
        book_line(&book, "0204", "RC500", "PAY-1");
        book.work_once().unwrap();
        assert_eq!(waiting(&book), 1);
        pay(&book, &["PAY-1 LN-3 2027-02-01 500"]);
        book.work_once().unwrap();
        assert_eq!(
            (waiting(&book), state(&book, "PAY-1"), cash_in(&book)),
            (0, Returned, "0.00".into())
        );
    }
);
