//! Where the inbox fetches messages from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::account::AccountName;
use crate::refusal::{Code, Refusal};
use crate::text::{check_word, quoted};

/// A JetStream stream, or an application's outbox table. The address of either comes from the
/// environment, so that no rule can aim a server elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Inlet")]
pub struct Inlet {
    /// `main` stands for the address in `ONCEBOOK_NATS_MAIN`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    /// Only the stream's messages with this subject, which may have wildcards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// `shop` stands for the address in `ONCEBOOK_SQL_SHOP`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// By default `oncebook_outbox`. In PostgreSQL, it may have a schema before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// Its messages reach only these accounts and those under them. By default they reach all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<AccountName>,
    pub paused: bool,
}

crate::serde_as_object!(Inlet);

impl Inlet {
    pub fn table(&self) -> &str {
        self.table.as_deref().unwrap_or("oncebook_outbox")
    }

    pub fn check_form(&self) -> Result<(), Refusal> {
        match self {
            Self {
                nats: Some(nats), stream: Some(stream), database: None, table: None, ..
            } => {
                check_word("the NATS server's name", nats)?;
                check_stream(stream)?;
                self.subject.iter().try_for_each(|subject| check_subject(subject, &["*", ">"]))
            }
            Self { database: Some(database), nats: None, stream: None, subject: None, .. } => {
                check_word("the database's name", database)?;
                self.table()
                    .splitn(2, '.')
                    .try_for_each(|part| check_word("the table's name", part))
            }
            _ => Err(Code::Invalid.because("give either nats and stream, or database")),
        }
    }
}

fn is_token(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub fn check_stream(name: &str) -> Result<(), Refusal> {
    is_token(name).then_some(()).ok_or_else(|| {
        Code::Invalid
            .because(format!("{} cannot name a stream; use letters, digits, _ and -", quoted(name)))
    })
}

pub fn check_subject(subject: &str, wildcards: &[&str]) -> Result<(), Refusal> {
    let is_fit = subject.split('.').all(|part| is_token(part) || wildcards.contains(&part));
    (is_fit && subject.len() <= 200).then_some(()).ok_or_else(|| {
        Code::Invalid.because(format!("{} is no subject such as shop.books", quoted(subject)))
    })
}
