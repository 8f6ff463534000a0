//! Loans and their receipts.

mod bounces;
mod disorder;
mod parts;
mod routes;
mod splits;

use serde_json::Value;

pub use crate::support::*;

/// A [`shop`] in the middle of 2027.
fn lender(place: &Place) -> Book {
    sandbox(place, "2027-06-15T12:00:00Z")
}

fn day(text: &str) -> Option<jiff::civil::Date> {
    Some(text.parse().unwrap())
}

/// The loan L1 of 10,000.00 at 12% over two years, with these fields changed.
fn loan(changes: Value) -> NewLoan {
    let mut loan = json!({"loan": "L1", "principal": "10000", "annual_rate": "0.12", "opened_on": "2026-01-01", "instalments": 24});
    changes.as_object().unwrap().iter().for_each(|(name, value)| loan[name] = value.clone());
    request(loan)
}

#[track_caller]
pub fn lend(book: &Book, changes: Value) {
    let report =
        book.run(&OpenLoans { account: name("assets:bank"), loans: vec![loan(changes)] }).unwrap();
    assert_eq!(report.posted, 1, "{report:?}");
}

/// Each row is a key, a loan or `@borrower`, a day and an amount.
#[track_caller]
pub fn pay(book: &Book, rows: &[impl AsRef<str>]) -> LoanReport {
    let receipt = |row: &str| {
        let cells: Vec<&str> = row.split(' ').collect();
        let (field, payer) = cells[1]
            .strip_prefix('@')
            .map_or(("loan", cells[1]), |borrower| ("borrower", borrower));
        request(
            json!({"key": cells[0], field: payer, "effective_on": cells[2], "amount": cells[3]}),
        )
    };
    book.run(&RecordReceipts {
        account: name("assets:bank"),
        receipts: rows.iter().map(|row| receipt(row.as_ref())).collect(),
    })
    .unwrap()
}

fn take_back(book: &Book, key: &str, on: &str, fee: &str) -> LoanReceipt {
    book.run(&ReturnReceipt {
        key: key.into(),
        returned_on: day(on),
        fee: fee.parse().ok(),
        reason: String::new(),
    })
    .unwrap()
}

fn accrue(book: &Book, through: &str) -> u64 {
    book.run(&AccrueLoans { through: day(through) }).unwrap().borrowers
}

fn shown(book: &Book, loan: &str, on: &str) -> Loan {
    book.ask(&GetLoan { name: loan.into(), as_of: day(on) }).unwrap()
}

/// These fields of a loan, with spaces between.
fn figures(book: &Book, loan: &str, on: &str, fields: &str) -> String {
    let loan = json!(shown(book, loan, on));
    fields
        .split(' ')
        .map(|field| loan[field].to_string().replace('"', ""))
        .collect::<Vec<_>>()
        .join(" ")
}

fn state(book: &Book, key: &str) -> ReceiptState {
    book.ask(&GetReceipt { key: key.into() }).unwrap().state
}

fn open_breaks(book: &Book) -> Vec<String> {
    book.ask(&ListBreaks::default())
        .unwrap()
        .items
        .iter()
        .map(|open| format!("{} {}", open.state.class, open.subject))
        .collect()
}

/// Every balance but zeros, by effective date.
fn ledger(book: &Book, on: &str) -> Vec<String> {
    let all =
        accounts(book, "", day(on), None).into_iter().filter(|account| !account.balance.is_zero());
    all.map(|account| format!("{} {}", account.name, account.balance)).collect()
}

/// A lender with the loans LN-1 and LN-2 of one borrower, and LN-3 of another.
fn collector(place: &Place) -> Book {
    let book = lender(place);
    for (name, borrower) in [("LN-1", "C-7"), ("LN-2", "C-7"), ("LN-3", "")] {
        lend(&book, json!({"loan": name, "borrower": borrower, "opened_on": "2027-01-01"}));
    }
    book
}

/// Imports rows of a day in January, an amount, a reference and a text, and gives how many were posted, matched and doubted.
fn collect(book: &Book, all: bool, rows: &[&str]) -> [u64; 3] {
    let text =
        rows.iter().fold("currency,date,amount,reference,description\n".to_owned(), |text, row| {
            format!("{text}EUR,2027-01-{row}\n")
        });
    if !rows.is_empty() {
        import_into(book, "bank", &text).unwrap();
    }
    let receipts =
        Some(Collection { account: name("assets:bank"), all, from: None, bank_account: None });
    counts(book.run(&CollectReceipts { source: "bank".into(), receipts }).unwrap())
}

fn counts(report: LoanReport) -> [u64; 3] {
    assert_eq!(report.refusals, []);
    [report.posted, report.matched, report.doubted]
}

fn cash_in(book: &Book) -> String {
    balance(book, "assets:bank")
        .parse::<Decimal>()
        .unwrap()
        .plus("30000".parse().unwrap())
        .unwrap()
        .to_string()
}
