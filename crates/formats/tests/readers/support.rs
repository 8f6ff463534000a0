pub use oncebook_core::statement::{Format, Line, Status};
pub use oncebook_formats::statements::{self, BankFile};
pub use oncebook_formats::{DateOrder, DebitSign, ReadOptions};

pub const CAMT: &str = include_str!("../files/statement.xml");
pub const MT940: &str = include_str!("../files/statement.sta");
pub const MT942: &str = include_str!("../files/report.sta");
pub const OFX: &str = include_str!("../files/statement.ofx");
pub const BAI2: &str = include_str!("../files/statement.bai");
pub const NACHA: &str = include_str!("../files/entries.ach");
pub const PAIN_002: &str = include_str!("../files/statuses.xml");
pub const JSON_LINES: &str = include_str!("../files/statement.jsonl");
pub const CSV: &str = "date,amount,currency,reference,counterparty,description
2027-01-04,1234.50,EUR,007,Café Example,\"Rent, January\"
2027-01-15,-3.00,EUR,,,Fee
";

pub fn read(bytes: impl AsRef<[u8]>) -> BankFile {
    statements::read(bytes.as_ref(), &ReadOptions::default()).unwrap()
}

pub fn faults(text: &str) -> String {
    statements::read(text.as_bytes(), &ReadOptions::default()).unwrap_err().describe("f")
}

pub fn lines(file: &BankFile) -> Vec<String> {
    let booked = file.statements.iter().filter(|statement| statement.status == Status::Booked);
    let lines = booked.flat_map(|statement| &statement.lines);
    lines
        .map(|l| {
            format!(
                "{}|{}|{}|{}|{}|{}",
                l.booked_on,
                l.amount_minor,
                l.reference,
                l.counterparty,
                l.counterparty_account,
                l.description
            )
        })
        .collect()
}

pub fn is_advice(file: &BankFile) -> bool {
    file.statements.iter().all(|statement| statement.is_advice)
}

pub fn accounts(file: &BankFile) -> Vec<String> {
    file.statements
        .iter()
        .map(|statement| format!("{} {}", statement.bank_account, statement.currency))
        .collect()
}

pub fn failed_controls(text: String) -> Vec<String> {
    read(text).failed_controls.into_iter().map(|fault| fault.detail).collect()
}

pub fn options(json: &str) -> ReadOptions {
    serde_json::from_str(json).unwrap()
}

pub fn read_with(bytes: impl AsRef<[u8]>, json: &str) -> Result<BankFile, String> {
    statements::read(bytes.as_ref(), &options(json)).map_err(|malformed| malformed.describe("f"))
}

/// What a line has beyond [`lines`], in JSON.
pub fn details(line: &Line) -> String {
    serde_json::to_string(&line.details).unwrap().replace('"', "")
}
