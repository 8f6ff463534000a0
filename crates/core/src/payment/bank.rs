//! What a config says about a bank that payments are sent to.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::payee::{bank_text, check_account_number, check_bic, check_iban, check_routing};
use crate::account::AccountName;
use crate::calendar::{Calendar, Days};
use crate::matching::pattern;
use crate::money::Currency;
use crate::refusal::{Code, Refusal};
use crate::text::{check_line, check_word};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Bank")]
pub struct Bank {
    pub format: FileFormat,
    /// The ledger account that stands for the bank account.
    pub account: AccountName,
    /// The account holder.
    pub name: String,
    pub transport: Transport,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub iban: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub bic: String,
    /// A code such as `SALA`, for every batch of a pain.001.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub purpose: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub routing: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_number: String,
    /// The ten characters by which the bank knows the originator of a NACHA file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub company_id: String,
    #[serde(default)]
    pub entry_class: EntryClass,
    /// A NACHA file ends with a debit to the originator's own account.
    #[serde(default)]
    pub offset: bool,
    /// The lowest trace number, if another system uses those below it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_trace: Option<u32>,
    /// By default the days of TARGET, or for NACHA of the Federal Reserve, with no cut-off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calendar: Option<Calendar>,
    /// That of its cut-off. By default, the book's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// Business days from sending to execution. By default 0, and for NACHA 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead_days: Option<u8>,
    /// It refuses a file that it has had, so one whose fate is unknown is sent again.
    #[serde(default)]
    pub checks_duplicates: bool,
    /// Files are built and never sent, and nothing is posted.
    #[serde(default)]
    pub shadow: bool,
    /// A regular expression for the text of a lump debit that names no id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statement_text: Option<String>,
    /// Who gets its breaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PaymentFormat")]
pub enum FileFormat {
    #[serde(rename = "pain.001.001.03")]
    Pain03,
    #[serde(rename = "pain.001.001.09")]
    Pain09,
    #[serde(rename = "nacha")]
    Nacha,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum EntryClass {
    /// To people.
    #[default]
    Ppd,
    /// To companies.
    Ccd,
}

/// One of `folder`, `sftp` and `http`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Transport")]
pub struct Transport {
    /// Relative to the config. Files go to `out` in it, and answers come to `in`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sftp: Option<SftpPlace>,
    /// `main` stands for the address in `ONCEBOOK_HTTP_MAIN`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<String>,
    /// For each step of the exchange. By default 60.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "SftpPlace")]
pub struct SftpPlace {
    /// `main` stands for the address in `ONCEBOOK_SFTP_MAIN`.
    pub server: String,
    /// The fingerprint that the server's key must have, as `ssh-keygen -l` prints it.
    pub host_key: String,
    /// The folder that files are fetched from. By default `in`.
    #[serde(default, rename = "in", skip_serializing_if = "Option::is_none")]
    pub inbound: Option<String>,
    /// The one that they are sent to. By default `out`.
    #[serde(default, rename = "out", skip_serializing_if = "Option::is_none")]
    pub outbound: Option<String>,
}

crate::serde_as_object!(Bank, Transport, SftpPlace);
crate::display_as_serialized!(FileFormat, EntryClass);

pub(super) fn require(holds: bool, fault: &str) -> Result<(), Refusal> {
    holds.then_some(()).ok_or_else(|| Code::Invalid.because(fault))
}

impl Bank {
    pub fn is_nacha(&self) -> bool {
        self.format == FileFormat::Nacha
    }

    pub fn check_form(&self) -> Result<(), Refusal> {
        check_line("the name", &self.name)?;
        require(!bank_text(&self.name).is_empty(), "the name has no letters that a bank takes")?;
        let of_nacha = [&self.routing, &self.account_number, &self.company_id];
        if self.is_nacha() {
            check_routing(&self.routing)?;
            check_account_number(&self.account_number)?;
            let is_an_id = self.company_id.len() == 10
                && self.company_id.bytes().all(|byte| byte.is_ascii_alphanumeric());
            require(is_an_id, "company_id has ten digits or letters")?;
            require(
                [&self.iban, &self.bic, &self.purpose].iter().all(|text| text.is_empty()),
                "NACHA has no iban, bic or purpose",
            )?;
            require(
                self.first_trace.is_none_or(|first| (1..9_999_999).contains(&first)),
                "first_trace has up to seven digits",
            )?;
        } else {
            check_iban(&self.iban)?;
            check_bic(&self.bic)?;
            let is_a_code = self.purpose.len() == 4
                && self.purpose.bytes().all(|byte| byte.is_ascii_uppercase());
            require(
                is_a_code || self.purpose.is_empty(),
                "purpose is four capitals, such as SALA",
            )?;
            require(
                of_nacha.iter().all(|text| text.is_empty()) && !self.offset,
                "only NACHA has routing, account_number, company_id and offset",
            )?;
        }
        require(
            self.time_zone.iter().all(|zone| TimeZone::get(zone).is_ok()),
            "time_zone is a name such as Europe/Berlin",
        )?;
        self.statement_text.iter().try_for_each(|text| pattern(text).map(drop))?;
        self.transport.check_form()
    }

    pub fn check_currency(&self, currency: Currency) -> Result<(), Refusal> {
        let is_fit =
            if self.is_nacha() { currency.code() == "USD" } else { currency.code.iso().is_some() };
        is_fit.then_some(()).ok_or_else(|| {
            Code::CurrencyMismatch
                .because(format!("a {} file cannot pay in {currency}", self.format))
        })
    }

    pub fn calendar(&self) -> Calendar {
        let days = if self.is_nacha() { Days::FederalReserve } else { Days::Target };
        let given = self.calendar.clone().unwrap_or_default();
        Calendar { days: if given.days == Days::EveryDay { days } else { given.days }, ..given }
    }

    pub fn zone(&self, book_zone: &TimeZone) -> TimeZone {
        self.time_zone
            .as_ref()
            .and_then(|zone| TimeZone::get(zone).ok())
            .unwrap_or_else(|| book_zone.clone())
    }

    /// The first business day, no earlier than `wanted`, on which it can execute what is sent now.
    pub fn execution_date(
        &self,
        now: Timestamp,
        book_zone: &TimeZone,
        wanted: Option<Date>,
    ) -> Date {
        let (calendar, lead) = (self.calendar(), self.lead_days.unwrap_or(self.is_nacha().into()));
        let earliest =
            calendar.add(calendar.business_date(now, &self.zone(book_zone)), lead.into());
        let day = earliest.max(wanted.unwrap_or(earliest));
        if calendar.is_business_day(day) { day } else { calendar.add(day, 1) }
    }

    /// Whether a bank could take the files or the debits of one for the other's.
    pub fn collides_with(&self, other: &Self) -> bool {
        [self, other].iter().all(|bank| bank.is_nacha() && !bank.shadow)
            && self.routing == other.routing
            && (self.company_id == other.company_id || self.account_number == other.account_number)
    }

    /// Whether a statement's account can be its own in another spelling: left out, masked, in a national form,
    /// or as the company id.
    pub fn may_be_named(&self, account: &str) -> bool {
        let (own, digits): (_, String) =
            (self.own_account(), account.chars().filter(char::is_ascii_digit).collect());
        let is_another_whole = account.len() == own.len()
            && account
                .chars()
                .zip(own.chars())
                .all(|(a, b)| a.is_ascii_digit() == b.is_ascii_digit());
        account == self.company_id
            || own.contains(&digits[digits.len().saturating_sub(4)..]) && !is_another_whole
    }

    /// The account as its statements name it.
    pub fn own_account(&self) -> &str {
        if self.is_nacha() { &self.account_number } else { &self.iban }
    }
}

impl Transport {
    fn check_form(&self) -> Result<(), Refusal> {
        let kinds = [self.folder.is_some(), self.sftp.is_some(), self.http.is_some()];
        require(
            kinds.iter().filter(|is| **is).count() == 1,
            "a transport has one of folder, sftp and http",
        )?;
        require(self.timeout_seconds != Some(0), "timeout_seconds is above 0")?;
        self.http.iter().try_for_each(|name| check_word("the HTTP bank's name", name))?;
        self.sftp.iter().try_for_each(SftpPlace::check_form)
    }
}

impl SftpPlace {
    pub fn check_form(&self) -> Result<(), Refusal> {
        check_word("the SFTP server's name", &self.server)?;
        let is_a_fingerprint =
            self.host_key.strip_prefix("SHA256:").is_some_and(|digest| digest.len() == 43);
        require(
            is_a_fingerprint,
            "host_key is a fingerprint that starts with SHA256:, as `ssh-keygen -l` prints it",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_execution_date_follows_the_banks_cut_off_zone_and_calendar() {
        let bank: Bank = serde_json::from_value(serde_json::json!({
            "format": "nacha", "account": "assets:bank", "name": "n", "transport": {"folder": "f"},
            "time_zone": "America/New_York", "calendar": {"cut_off": "17:00"},
        }))
        .unwrap();
        let on = |now: &str, wanted: &str| {
            bank.execution_date(now.parse().unwrap(), &TimeZone::UTC, wanted.parse().ok())
                .to_string()
        };
        assert_eq!(on("2027-07-01T20:59:00Z", ""), "2027-07-02");
        // After the cut-off, and the Monday stands in for the Fourth of July.
        assert_eq!(on("2027-07-01T21:00:00Z", ""), "2027-07-06");
        assert_eq!(
            [on("2027-07-01T12:00:00Z", "2027-07-10"), on("2027-07-01T12:00:00Z", "2027-06-01")],
            ["2027-07-12", "2027-07-02"]
        );
    }
}
