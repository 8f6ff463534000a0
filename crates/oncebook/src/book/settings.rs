//! What is fixed when a book is made.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::rules::Config;
use oncebook_core::spelling::hex;
use oncebook_core::text::quoted;
use oncebook_store::{Rows, Transaction, values};

use super::environment::Environment;
use super::{Actor, Authority, Commit, SETTING, random};
use crate::Result;
use crate::error::damaged;

#[derive(Clone, Debug, Default)]
pub struct BookOptions {
    /// The IANA zone in which the book's day begins and ends. UTC by default.
    pub time_zone: Option<String>,
    /// A book for rehearsals, whose clock can be put forward.
    pub sandbox: bool,
    /// Where a sandbox's clock starts. By default, now.
    pub clock: Option<Timestamp>,
    /// The rules that a new book starts with, which need no approval.
    pub rules: Config,
}

#[derive(Debug)]
pub struct Settings {
    /// Drawn at random, and part of every id and cursor, so that two books never share one.
    pub(crate) epoch: String,
    /// Its first epoch, by which other systems know it.
    pub(crate) name: String,
    /// Those that restores have begun, each with its first position.
    later_epochs: Vec<(i64, String)>,
    pub(crate) time_zone: TimeZone,
    pub(crate) is_sandbox: bool,
    /// Rules that only this process works by. With them it can make dry runs, and keep nothing.
    pub(crate) draft_rules: std::sync::OnceLock<Config>,
    pub(crate) environment: Environment,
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
        if options.clock.is_some() && !options.sandbox {
            return Err(Code::NotASandbox
                .because("only a sandbox has a clock that can be set")
                .into());
        }
        let epoch = hex(&random::<5>());
        Ok(Self {
            name: epoch.clone(),
            later_epochs: Vec::new(),
            epoch,
            time_zone,
            is_sandbox: options.sandbox,
            draft_rules: Default::default(),
            environment: Environment::default(),
        })
    }

    pub(crate) fn read(sql: &mut Transaction<'_>) -> Result<Self> {
        let pairs = sql.all("SELECT name, value FROM setting ORDER BY id", &[], |row| {
            Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned()))
        })?;
        let epochs = "SELECT position, value FROM setting WHERE name = 'epoch' ORDER BY id";
        let mut epochs =
            sql.all(epochs, &[], |row| Ok((row.get(0)?, row.text(1)?.to_owned())))?.into_iter();
        let mut latest: HashMap<String, String> = pairs.into_iter().collect();
        let mut take = |name| {
            latest.remove(name).ok_or_else(|| damaged(format_args!("its {name} is not recorded")))
        };
        Ok(Self {
            epoch: take("epoch")?,
            name: epochs.next().unwrap_or_default().1,
            later_epochs: epochs.collect(),
            time_zone: TimeZone::get(&take("time_zone")?).map_err(damaged)?,
            is_sandbox: take("sandbox")? == "yes",
            draft_rules: Default::default(),
            environment: Environment::default(),
        })
    }

    pub(super) fn write(&self, commit: &mut Commit<'_>, actor: &Actor) -> Result<()> {
        let zone = self.time_zone_name();
        let event = serde_json::json!({"time_zone": zone, "sandbox": self.is_sandbox});
        let position = commit.audit(Authority::of(actor), "book.created", &event)?;
        let mut rows = Rows::new(&SETTING);
        rows.push(values![1_i64, position, "epoch", self.epoch.as_str()]);
        rows.push(values![2_i64, position, "time_zone", zone]);
        rows.push(values![3_i64, position, "sandbox", if self.is_sandbox { "yes" } else { "no" }]);
        commit.append(&rows)
    }

    /// Refuses options that an existing book does not have, and cannot be given.
    pub(super) fn check_against(&self, options: &BookOptions) -> Result<(), Refusal> {
        let zone = self.time_zone_name();
        if options.time_zone.as_ref().is_some_and(|wanted| !wanted.eq_ignore_ascii_case(zone)) {
            return Err(Code::Invalid
                .because(format!("the book exists, and its time zone is {zone} for good")));
        }
        if options.sandbox && !self.is_sandbox {
            return Err(Code::NotASandbox.because("the book exists, and is no sandbox"));
        }
        Ok(())
    }

    /// The last instant of a day, unless it is beyond all instants.
    pub(crate) fn end_of(&self, day: Date) -> Option<Timestamp> {
        let midnight = day.tomorrow().ok()?.to_zoned_datetime(self.time_zone.clone()).ok()?;
        midnight.timestamp().checked_sub(jiff::SignedDuration::from_micros(1)).ok()
    }

    pub(crate) fn time_zone_name(&self) -> &str {
        self.time_zone.iana_name().unwrap_or("UTC")
    }

    /// The book's date at an instant.
    pub(crate) fn date_at(&self, instant: Timestamp) -> Date {
        self.time_zone.to_datetime(instant).date()
    }

    /// The public id of what stands at a position of the feed.
    pub(crate) fn id_of(&self, position: i64) -> String {
        let later = self.later_epochs.iter().rfind(|(first, _)| *first <= position);
        format!("{}-{position}", later.map_or(&self.name, |(_, epoch)| epoch))
    }

    pub(super) fn draw_epoch(&mut self, first_position: i64) -> String {
        self.epoch = hex(&random::<5>());
        self.later_epochs.push((first_position, self.epoch.clone()));
        self.epoch.clone()
    }

    /// For an id that this book does not have: if a restore has lost it, the last id that it has kept.
    pub(crate) fn kept_before(&self, id: &str) -> Option<String> {
        let epochs =
            [&self.name].into_iter().chain(self.later_epochs.iter().map(|(_, epoch)| epoch));
        let (_, (first, _)) = epochs
            .zip(&self.later_epochs)
            .find(|(epoch, _)| id.split('-').next() == Some(epoch))?;
        Some(self.id_of(first - 1))
    }

    /// 0, where nothing stands, for text that is no id of this book.
    pub(crate) fn position_of(&self, id: &str) -> i64 {
        let position = id.rsplit_once('-').and_then(|(_, position)| position.parse().ok());
        position.filter(|position| self.id_of(*position) == id).unwrap_or(0)
    }
}
