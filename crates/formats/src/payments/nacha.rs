//! NACHA files of one batch. A number that does not fit its field is refused.

use jiff::civil::{Date, DateTime};
use oncebook_core::controls::HASH_MODULUS;
use oncebook_core::payment::{AccountKind, EntryClass, bank_text};
use oncebook_core::refusal::{Code, Refusal};

use super::{Order, Transfer};

const MODIFIERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
pub const LAST_TRACE: u32 = 9_999_999;

#[derive(Debug)]
pub struct File<'a> {
    pub routing: &'a str,
    pub company_id: &'a str,
    pub company: &'a str,
    pub class: &'a str,
    pub description: &'a str,
    pub created_at: DateTime,
    pub effective_on: Date,
    pub numbering: Numbering,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug)]
pub struct Numbering {
    /// How many files have been made on the same day.
    pub earlier_files: usize,
    pub first_trace: u32,
}

#[derive(Debug)]
pub struct Entry {
    /// The transaction code. It is a debit if its last digit is above 4.
    pub code: u8,
    pub routing: String,
    pub account: String,
    pub cents: i64,
    pub id: String,
    pub name: String,
    /// The 78 characters of its addenda record between the 7 and the trace number.
    pub addenda: Option<String>,
}

pub fn description(class: EntryClass) -> &'static str {
    if class == EntryClass::Ppd { "PAYROLL" } else { "PAYMENT" }
}

/// A reversal takes the same amounts back.
pub fn write(
    order: &Order<'_>,
    numbering: Numbering,
    is_reversal: bool,
) -> Result<Vec<u8>, Refusal> {
    let Order { bank, created_at, execute_on: effective_on, transfers, .. } = *order;
    let code = |kind, is_debit| if kind == Some(AccountKind::Savings) { 32 } else { 22 } + if is_debit { 5 } else { 0 };
    let entry = |Transfer { id, payee, amount_minor }: &Transfer<'_>| Entry {
        code: code(payee.account_type, is_reversal),
        routing: payee.routing.to_string(),
        account: payee.account.to_string(),
        cents: *amount_minor,
        id: id.to_string(),
        name: payee.name.to_string(),
        addenda: None,
    };
    let mut entries: Vec<Entry> = transfers.iter().map(entry).collect();
    if bank.offset {
        let (routing, account, cents) = (
            bank.routing.clone(),
            bank.account_number.clone(),
            entries.iter().map(|entry| entry.cents).sum(),
        );
        entries.push(Entry {
            code: code(None, !is_reversal),
            routing,
            account,
            cents,
            id: order.batch_id.to_string(),
            name: "OFFSET".into(),
            addenda: None,
        });
    }
    let (class, description) = (
        &bank.entry_class.to_string(),
        if is_reversal { "REVERSAL" } else { description(bank.entry_class) },
    );
    File {
        routing: &bank.routing,
        company_id: &bank.company_id,
        company: &bank.name,
        class,
        description,
        created_at,
        effective_on,
        numbering,
        entries,
    }
    .write()
}

impl File<'_> {
    pub fn write(&self) -> Result<Vec<u8>, Refusal> {
        let Self { routing, company_id, class, description, entries, .. } = self;
        let modifier = MODIFIERS
            .get(self.numbering.earlier_files)
            .map(|letter| char::from(*letter))
            .ok_or_else(|| {
                Code::WrongState.because(format!(
                    "a bank can tell only {} NACHA files of one day apart; approve it tomorrow",
                    MODIFIERS.len()
                ))
            })?;
        let (odfi, company) = (&routing[..8], bank_text(self.company).to_uppercase());
        let total = |is_debit| {
            entries
                .iter()
                .filter(|entry| (entry.code % 10 > 4) == is_debit)
                .map(|entry| i128::from(entry.cents))
                .sum::<i128>()
        };
        let service = match (total(true), total(false)) {
            (0, _) => 220,
            (_, 0) => 225,
            _ => 200,
        };
        let (created, effective) =
            (self.created_at.strftime("%y%m%d%H%M"), self.effective_on.strftime("%y%m%d"));
        let mut records = vec![
            format!(
                "101 {routing}{company_id}{created}{modifier}094101{:23}{company:23.23}{:8}",
                "", ""
            ),
            format!(
                "5{service}{company:16.16}{:20}{company_id}{class}{description:10}{:6}{effective}{:3}1{odfi}0000001",
                "", "", ""
            ),
        ];
        for (Entry { code, routing, account, cents, id, name, addenda }, trace) in
            entries.iter().zip(self.numbering.first_trace..)
        {
            let (cents, trace, name) = (
                digits("an amount in cents", (*cents).into(), 10)?,
                digits("a trace number", trace.into(), 7)?,
                bank_text(name).to_uppercase(),
            );
            records.push(format!(
                "6{code}{routing}{account:17}{cents}{id:15}{name:22.22}  {}{odfi}{trace}",
                u8::from(addenda.is_some())
            ));
            records.extend(addenda.iter().map(|addenda| format!("7{addenda:78}{odfi}{trace}")));
        }
        let hash = entries
            .iter()
            .filter_map(|entry| entry.routing.get(..8)?.parse::<u64>().ok())
            .sum::<u64>()
            % HASH_MODULUS;
        let (count, blocks) = (
            digits("the count of entries", records.len() as i128 - 2, 6)?,
            (records.len() + 2).div_ceil(10),
        );
        let totals = format!(
            "{hash:010}{}{}",
            digits("the total in cents", total(true), 12)?,
            digits("the total in cents", total(false), 12)?
        );
        records.push(format!("8{service}{count}{totals}{company_id}{:25}{odfi}0000001", ""));
        records.push(format!("9000001{blocks:06}00{count}{totals}{:39}", ""));
        records.resize(blocks * 10, "9".repeat(94));
        assert!(records.iter().all(|record| record.len() == 94), "every field was checked");
        Ok((records.join("\r\n") + "\r\n").into())
    }
}

/// So that a run which no file could hold is refused before anyone approves it.
pub fn check_total(cents: i128, has_offset: bool) -> Result<(), Refusal> {
    digits("the total in cents", cents, if has_offset { 10 } else { 12 }).map(drop)
}

fn digits(what: &str, number: i128, width: usize) -> Result<String, Refusal> {
    Some(format!("{number:0width$}")).filter(|digits| digits.len() == width).ok_or_else(|| {
        Code::TooLarge.because(format!(
            "{what} has {width} digits in a NACHA file, and {number} does not fit; split the run"
        ))
    })
}
