//! What is fixed when a book is made.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use oncebook_core::refusal::Code;
use oncebook_core::spelling::hex;
use oncebook_core::text::quoted;
use oncebook_store::{Rows, Transaction, values};

use super::{Actor, Commit, SETTING};
use crate::Result;
use crate::error::damaged;

#[derive(Clone, Debug, Default)]
pub struct BookOptions {
    /// The IANA zone in which the book's day begins and ends. UTC by default.
    pub time_zone: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Settings {
    /// Drawn at random, and part of every id, so that two books never share one.
    epoch: String,
    time_zone: TimeZone,
}

impl Settings {
    pub(super) fn new(options: &BookOptions) -> Result<Self> {
        let name = options.time_zone.as_deref().unwrap_or("UTC");
        let time_zone = TimeZone::get(name)
            .ok()
            .filter(|zone| zone.iana_name().is_some())
            .ok_or_else(|| {
                Code::Invalid.because(format!(
                    "{} is no time zone; use a name such as Europe/Berlin",
                    quoted(name)
                ))
            })?;
        let epoch = getrandom::u64().expect("the system gives random numbers");
        Ok(Self { epoch: hex(&epoch.to_be_bytes()[..5]), time_zone })
    }

    pub(super) fn read(sql: &mut Transaction<'_>) -> Result<Self> {
        let pairs = sql.all("SELECT name, value FROM setting ORDER BY id", &[], |row| {
            Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned()))
        })?;
        let mut latest: HashMap<String, String> = pairs.into_iter().collect();
        let mut take = |name| {
            latest.remove(name).ok_or_else(|| damaged(format_args!("its {name} is not recorded")))
        };
        Ok(Self {
            epoch: take("epoch")?,
            time_zone: TimeZone::get(&take("time_zone")?).map_err(damaged)?,
        })
    }

    pub(super) fn write(&self, commit: &mut Commit<'_>, actor: &Actor) -> Result<()> {
        let zone = self.time_zone_name();
        let position =
            commit.record(actor, "book.created", &serde_json::json!({"time_zone": zone}))?;
        let mut rows = Rows::new(&SETTING);
        rows.push(values![1_i64, position, "epoch", self.epoch.as_str()]);
        rows.push(values![2_i64, position, "time_zone", zone]);
        commit.append(&rows)
    }

    /// Refuses options that an existing book does not have, and cannot be given.
    pub(super) fn check_against(&self, options: &BookOptions) -> Result<()> {
        let zone = self.time_zone_name();
        match &options.time_zone {
            Some(wanted) if !wanted.eq_ignore_ascii_case(zone) => {
                let detail = format!("the book exists, and its time zone is {zone} for good");
                Err(Code::Invalid.because(detail).into())
            }
            _ => Ok(()),
        }
    }

    pub fn time_zone_name(&self) -> &str {
        self.time_zone.iana_name().unwrap_or("UTC")
    }

    /// The book's date at an instant.
    pub fn date_at(&self, instant: Timestamp) -> Date {
        self.time_zone.to_datetime(instant).date()
    }

    /// The public id of what stands at a position of the feed.
    pub fn id_of(&self, position: i64) -> String {
        format!("{}-{position}", self.epoch)
    }
}
