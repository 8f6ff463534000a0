//! The book's calendar, asked about an instant.

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::calendar::check_date;
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Rules;
use crate::Result;
use crate::book::{Actor, Engine, Permission, Query, Role, Settings, clock};

/// Read the book's clock, and the business day to which work belongs.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GetBusinessDate {
    /// By default, now.
    #[serde(with = "Strict::<Option<Timestamp>>")]
    pub at: Option<Timestamp>,
    /// Business days to count on from there, or back if negative.
    pub add_days: i16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct BusinessDate {
    #[serde(with = "Strict::<Timestamp>")]
    pub at: Timestamp,
    pub time_zone: Text,
    /// The date in that zone.
    #[serde(with = "Strict::<Date>")]
    pub date: Date,
    /// After the calendar, the cut-off and `add_days`.
    #[serde(with = "Strict::<Date>")]
    pub business_date: Date,
    pub sandbox: bool,
}

impl Rules {
    pub(crate) fn business_date(&self, settings: &Settings, instant: Timestamp) -> Date {
        match &self.config.calendar {
            Some(calendar) => calendar.business_date(instant, &settings.time_zone),
            None => settings.date_at(instant),
        }
    }
}

impl Query for GetBusinessDate {
    const NEEDS: Permission = Role::Reader.on_its_accounts();
    type Reply = BusinessDate;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<BusinessDate> {
        let (rules, now) =
            engine.read(|sql| Ok((Rules::read(sql, &engine.settings)?, clock::now(sql)?)))?;
        let (settings, at) = (&engine.settings, self.at.unwrap_or(now));
        let (date, first) = (check_date(settings.date_at(at))?, rules.business_date(settings, at));
        let business_date = rules.config.calendar.unwrap_or_default().add(first, self.add_days);
        Ok(BusinessDate {
            at,
            time_zone: settings.time_zone_name().into(),
            date,
            business_date,
            sandbox: settings.is_sandbox,
        })
    }
}
