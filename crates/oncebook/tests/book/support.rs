pub use oncebook::*;
pub use oncebook_testkit::{Place, dice, in_parallel, on_both_stores};
pub use serde_json::json;

pub fn me() -> Actor {
    Actor::service("tester").unwrap()
}

pub fn person(name: &str) -> Actor {
    Actor::person(name).unwrap()
}

/// Requests by the usual actor.
pub trait Tester {
    fn run<C: Command>(&self, command: &C) -> Result<C::Reply>;
    fn ask<Q: Query>(&self, query: &Q) -> Result<Q::Reply>;
}

impl Tester for Book {
    fn run<C: Command>(&self, command: &C) -> Result<C::Reply> {
        self.execute(Call::by(&me()), command)
    }

    fn ask<Q: Query>(&self, query: &Q) -> Result<Q::Reply> {
        self.query(&me(), query)
    }
}

/// A request from its JSON form.
#[track_caller]
pub fn request<T: serde::de::DeserializeOwned>(fields: serde_json::Value) -> T {
    serde_json::from_value(fields).unwrap()
}

pub fn location(place: &Place) -> Location {
    Location::parse(&place.db, &place.schema).unwrap()
}

/// Creates the book, or opens it as a second process would.
pub fn book(place: &Place) -> Book {
    Book::init(&location(place), &BookOptions::default(), &me()).unwrap()
}

/// A book in euros with a bank, sales, and a wallet that may not be overdrawn.
pub fn shop(place: &Place) -> Book {
    let book = book(place);
    open(&book, "assets:bank", "EUR");
    open(&book, "income:sales", "EUR");
    let wallet = OpenAccount::new(name("liabilities:wallet"), "EUR".parse().unwrap());
    book.run(&OpenAccount { no_overdraft: true, ..wallet }).unwrap();
    book
}

pub fn open(book: &Book, account: &str, currency: &str) {
    book.run(&OpenAccount::new(name(account), currency.parse().unwrap())).unwrap();
}

pub fn name(account: &str) -> AccountName {
    account.parse().unwrap()
}

pub fn transfer(key: &str, debit: &str, credit: &str, amount: &str) -> NewEntry {
    NewEntry::transfer(key, name(debit), name(credit), amount.parse().unwrap())
}

pub fn sale(key: &str, amount: &str) -> NewEntry {
    transfer(key, "assets:bank", "income:sales", amount)
}

pub fn top_up(key: &str, amount: &str) -> NewEntry {
    transfer(key, "assets:bank", "liabilities:wallet", amount)
}

pub fn withdrawal(key: &str, amount: &str) -> NewEntry {
    transfer(key, "liabilities:wallet", "assets:bank", amount)
}

pub fn balance(book: &Book, account: &str) -> String {
    book.ask(&GetAccount::named(name(account))).unwrap().balance.to_string()
}

pub fn available(book: &Book, account: &str) -> String {
    book.ask(&GetAccount::named(name(account))).unwrap().available.to_string()
}

pub fn accounts(
    book: &Book,
    prefix: &str,
    effective_on: Option<jiff::civil::Date>,
    known_at: Option<jiff::Timestamp>,
) -> Vec<Account> {
    book.ask(&ListAccounts {
        prefix: prefix.parse().ok(),
        effective_on,
        known_at,
        ..ListAccounts::default()
    })
    .unwrap()
    .items
}

pub fn on(day: &str, entry: NewEntry) -> NewEntry {
    NewEntry { effective_on: Some(day.parse().unwrap()), ..entry }
}

/// Each posting as its account and its debit-positive amount.
pub fn lines(postings: &[Posting]) -> Vec<String> {
    postings.iter().map(|posting| format!("{} {}", posting.account, posting.amount())).collect()
}

/// A [`shop`] whose clock starts at `instant`.
pub fn sandbox(place: &Place, instant: &str) -> Book {
    let options =
        BookOptions { sandbox: true, clock: instant.parse().ok(), ..BookOptions::default() };
    Book::init(&location(place), &options, &me()).unwrap();
    shop(place)
}

pub fn set_clock(book: &Book, instant: &str) {
    book.run(&SetClock { to: instant.parse().ok(), advance_seconds: None, stop: false }).unwrap();
}

pub fn configure(book: &Book, place: &Place, toml: &str) {
    book.run(&ChangeRules(read_config(&place.write("config.toml", toml)).unwrap())).unwrap();
}

/// Changes with every row of history.
pub fn head(book: &Book) -> Head {
    book.ask(&Verify::default()).unwrap().head
}

#[track_caller]
pub fn code<T: std::fmt::Debug>(result: Result<T>) -> Code {
    refusal(result).code
}

#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: Result<T>) -> Refusal {
    match result {
        Err(Error::Refused(refusal)) => refusal,
        other => panic!("not refused: {other:?}"),
    }
}

/// Returns the number of entries.
#[track_caller]
pub fn verified(book: &Book) -> u64 {
    let verification = book.ask(&Verify { head: None }).unwrap();
    assert_eq!(verification.violations, []);
    verification.entries
}

pub const ENTRY_HEADER: &str =
    "key,effective_on,debit,credit,amount,currency,reference,description";

pub fn post_with(
    book: &Book,
    place: &Place,
    text: &str,
    options: PostOptions,
) -> Result<(PostReport, Vec<RefusedRow>)> {
    let (path, mut refused) = (place.write(&fastrand::u64(..).to_string(), text), Vec::new());
    Ok((book.post_file(&me(), &path, &options, |row| refused.push(row))?, refused))
}

/// Posts rows under the usual header, and returns how many were posted, repeated and refused.
pub fn post_rows(book: &Book, place: &Place, rows: &[impl AsRef<str>]) -> Result<[u64; 3]> {
    let text = rows.iter().fold(ENTRY_HEADER.to_owned(), |text, row| text + "\n" + row.as_ref());
    let (report, _) = post_with(
        book,
        place,
        &text,
        PostOptions { open_accounts: true, ..PostOptions::default() },
    )?;
    Ok([report.posted, report.repeats, report.refused])
}

pub const IBAN: &str = "DE89370400440532013000";

/// The lines of the source `bank` that count, sorted, each as its day in January, amount and reference.
pub fn bank_lines(book: &Book) -> Vec<String> {
    let lines =
        book.ask(&ListLines { source: "bank".into(), ..ListLines::default() }).unwrap().items;
    let mut lines: Vec<_> = (lines.iter().map(|stored| &stored.line))
        .map(|line| {
            format!("{:02} {} {}", line.booked_on.day(), line.amount, line.reference)
                .trim_end()
                .to_owned()
        })
        .collect();
    lines.sort();
    lines
}

/// Proposes a command and has a second person approve it. Returns its reply.
#[track_caller]
pub fn approved(book: &Book, command: impl Into<Propose>) -> serde_json::Value {
    let id = book.run(&command.into()).unwrap().id;
    book.execute(Call::by(&person("checker")), &ApproveProposal { id, digest: None })
        .unwrap()
        .result
        .unwrap()
}

pub fn withdraw(book: &Book, id: &str) -> serde_json::Value {
    approved(book, WithdrawImport { id: id.into(), reason: "wrong".into() })
}

pub fn import_into(book: &Book, source: &str, text: &str) -> Result<ImportReport> {
    book.run(&statement(source, text))
}

pub fn statement(source: &str, text: &str) -> ImportStatement {
    ImportStatement {
        source: source.into(),
        name: "file".into(),
        content: text.into(),
        ..ImportStatement::default()
    }
}

/// A statement table from rows of `day of January,amount,reference,counterparty`.
pub fn table(rows: &[impl AsRef<str>]) -> String {
    let header = "currency,date,amount,reference,counterparty\n".to_owned();
    rows.iter().fold(header, |text, row| format!("{text}EUR,2027-01-{}\n", row.as_ref()))
}

/// An MT940 statement in January. Each movement is a day and a whole number of euros.
pub fn mt940(
    account: &str,
    number: u32,
    (first_day, opening): (u8, i64),
    movements: &[(u8, i64)],
    last_day: u8,
) -> String {
    let mark = |euros: i64| if euros < 0 { 'D' } else { 'C' };
    let mut text = format!(
        ":20:X\n:25:{account}\n:28C:{number}\n:60F:{}2701{first_day:02}EUR{},\n",
        mark(opening),
        opening.abs()
    );
    for (day, euros) in movements {
        text += &format!(":61:2701{day:02}{}{},NTRFNONREF//SAME-ID\n", mark(*euros), euros.abs());
    }
    let closing = opening + movements.iter().map(|(_, euros)| euros).sum::<i64>();
    text + &format!(":62F:{}2701{last_day:02}EUR{},\n-\n", mark(closing), closing.abs())
}
