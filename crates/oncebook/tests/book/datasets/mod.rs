mod editions;
mod mappings;
mod trials;
mod uses;

use crate::support::*;

const HEADER: &str = "shop,day,price\n";

fn file(text: &str, known_on: Option<u8>) -> Load {
    Load {
        dataset: "prices".into(),
        name: "prices.csv".into(),
        key: "shop,day".parse().ok(),
        known_at: known_on.map(day),
        file: DataFile::of_bytes(text.as_bytes()).ok(),
        ..Load::default()
    }
}

/// Each row is a shop, a day of January 2026 and a price, separated by spaces.
fn edition(rows: &[impl AsRef<str>], known_on: u8) -> Load {
    let row = |row: &str| row.replacen(' ', ",2026-01-0", 1).replace(' ', ",") + "\n";
    file(
        &rows.iter().fold(HEADER.to_owned(), |text, next| text + &row(next.as_ref())),
        Some(known_on),
    )
}

fn day(of_march: u8) -> When {
    format!("2026-03-{of_march:02}").parse().unwrap()
}

/// New rows, repeats, corrections and retractions.
#[track_caller]
fn load(book: &Book, load: &Load) -> [u64; 4] {
    let report = book.run(load).unwrap();
    assert_eq!(report.reasons, []);
    counts(report.counts)
}

fn counts(RowCounts { new, repeats, corrections, retracted }: RowCounts) -> [u64; 4] {
    [new, repeats, corrections, retracted]
}

fn bytes(book: &Book, mut query: serde_json::Value) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    query.as_object_mut().unwrap().entry("name").or_insert("prices".into());
    book.read_dataset(&me(), &request(query), &mut out).map(|_| out)
}

/// Without the header, and written as [`edition`] takes them.
#[track_caller]
fn rows(book: &Book, query: serde_json::Value) -> Vec<String> {
    let text = String::from_utf8(bytes(book, query).unwrap()).unwrap();
    text.lines().skip(1).map(|row| row.replace(",2026-01-0", " ").replace(',', " ")).collect()
}

fn latest(book: &Book) -> Vec<String> {
    rows(book, json!({}))
}

#[track_caller]
fn faults<T: std::fmt::Debug>(result: Result<T>) -> String {
    match result {
        Err(error @ Error::Malformed { .. }) => error.to_string(),
        other => panic!("not malformed: {other:?}"),
    }
}

fn view(place: &Place) -> Vec<String> {
    let all = "SELECT shop || ' ' || substr(CAST(day AS TEXT), 10) || ' ' || CAST(price AS TEXT) FROM dataset_prices ORDER BY 1";
    place.sql(all).unwrap()
}
