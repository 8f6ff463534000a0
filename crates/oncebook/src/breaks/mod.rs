//! The one queue of differences that need a person.
//!
//! A break keeps its id for life, and is closed by a further step, never by an edit.

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::Type::{Date as DateType, Int, Text as TextType};
use oncebook_store::{Rows, Table, Transaction, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Result;
use crate::book::{Actor, Commit, Engine, Page, Permission, Query, Role, currency_at, page_size};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

pub(crate) static BREAK_CASE: Table = Table {
    name: "break_case",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("kind", TextType),
        ("origin", TextType),
        ("subject", TextType),
        ("arose_on", DateType),
        ("side", TextType),
        ("amount", Int),
        ("currency", TextType),
        ("decimals", Int),
        ("reference", TextType),
        ("description", TextType),
    ],
};

pub(crate) static BREAK_STEP: Table = Table {
    name: "break_step",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("break_id", Int),
        ("class", TextType),
        ("closed_because", TextType),
    ],
};

const OPEN_BREAKS: &str = "FROM break_case b
    JOIN break_step s ON s.id = (SELECT max(id) FROM break_step WHERE break_id = b.id)
    WHERE s.closed_because IS NULL";

/// List the open breaks, in the order in which they were raised.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListBreaks {
    pub after: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Break {
    pub id: i64,
    /// What kind of work raised it, such as `reconciliation`.
    pub kind: Text,
    /// Which piece of that work, such as the two sides of a reconciliation.
    pub origin: Text,
    /// The record that it is about.
    pub subject: Text,
    pub class: Text,
    #[serde(with = "Strict::<Date>")]
    pub arose_on: Date,
    pub side: Option<Text>,
    pub amount: Option<Decimal>,
    pub currency: Option<CurrencyCode>,
    pub reference: Text,
    pub description: Text,
}

/// A break to open.
#[derive(Debug)]
pub(crate) struct NewBreak {
    pub subject: Text,
    pub class: Text,
    pub arose_on: Date,
    pub side: Option<Text>,
    pub money: Option<(Currency, i64)>,
    pub reference: Text,
    pub description: Text,
}

/// A change to a break that is open.
#[derive(Debug)]
pub(crate) struct Step {
    pub break_id: i64,
    pub class: Text,
    pub closed_because: Option<&'static str>,
}

impl Query for ListBreaks {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Page<Break>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Page<Break>> {
        let ([after], size) = (
            engine.settings.read_cursor(self.after.as_deref())?.unwrap_or([0]),
            page_size(self.limit),
        );
        let query = format!(
            "SELECT b.id, b.kind, b.origin, b.subject, s.class, b.arose_on, b.side, b.amount, b.currency, b.decimals,
                b.reference, b.description {OPEN_BREAKS} AND b.id > ?1 ORDER BY b.id LIMIT ?2"
        );
        let mut items = engine.read(|sql| {
            Ok(sql.all(
                &query,
                &values![after as i64, i64::try_from(size + 1).unwrap_or(i64::MAX)],
                |row| {
                    let minor: Option<i64> = row.get(7)?;
                    let currency = minor.map(|_| currency_at(row, 8)).transpose()?;
                    Ok(Break {
                        id: row.get(0)?,
                        kind: row.text(1)?.into(),
                        origin: row.text(2)?.into(),
                        subject: row.text(3)?.into(),
                        class: row.text(4)?.into(),
                        arose_on: row.get(5)?,
                        side: row.get::<Option<&str>>(6)?.map(Text::from),
                        amount: currency.zip(minor).map(|(currency, minor)| currency.amount(minor)),
                        currency: currency.map(|currency| currency.code),
                        reference: row.text(10)?.into(),
                        description: row.text(11)?.into(),
                    })
                },
            )?)
        })?;
        let next =
            (items.len() > size).then(|| engine.settings.cursor(&[items[size - 1].id.into()]));
        items.truncate(size);
        Ok(Page { items, next })
    }
}

/// The id and the class of each open break of an origin, by subject.
pub(crate) fn open_in(
    sql: &mut Transaction<'_>,
    kind: &str,
    origin: &str,
) -> Result<HashMap<Text, (i64, Text)>> {
    let query =
        format!("SELECT b.subject, b.id, s.class {OPEN_BREAKS} AND b.kind = ?1 AND b.origin = ?2");
    let open = sql.all(&query, &values![kind, origin], |row| {
        Ok((row.text(0)?.into(), (row.get(1)?, row.text(2)?.into())))
    })?;
    Ok(open.into_iter().collect())
}

/// A subject that has had a break before gets the same one again.
pub(crate) fn raise(
    commit: &mut Commit<'_>,
    actor: &Actor,
    kind: &str,
    origin: &str,
    breaks: &[NewBreak],
) -> Result<()> {
    if breaks.is_empty() {
        return Ok(());
    }
    let earlier = "SELECT subject, id FROM break_case WHERE kind = ?1 AND origin = ?2";
    let earlier = commit
        .sql
        .all(earlier, &values![kind, origin], |row| Ok((row.text(0)?.into(), row.get(1)?)))?;
    let earlier: HashMap<Text, i64> = earlier.into_iter().collect();
    let (mut cases, mut steps) = (Rows::new(&BREAK_CASE), Rows::new(&BREAK_STEP));
    let mut new_ids = commit.next_id(&BREAK_CASE)?..;
    for (new, step_id) in breaks.iter().zip(commit.next_id(&BREAK_STEP)?..) {
        let reopened = earlier.get(&new.subject).copied();
        let id = reopened.or_else(|| new_ids.next()).expect("ids do not run out");
        let NewBreak { subject, class, arose_on, side, money, reference, description } = new;
        let currency = money.as_ref().map(|(currency, _)| currency);
        let amount = money.map(|(currency, minor)| currency.amount(minor));
        let event = json!({"id": id, "kind": kind, "origin": origin, "subject": subject, "class": class, "amount": amount, "currency": currency.map(Currency::code)});
        let position = commit.record(
            actor,
            if reopened.is_some() { "break.reopened" } else { "break.opened" },
            &event,
        )?;
        steps.push(values![step_id, position, id, class.as_str(), Value::Null]);
        if reopened.is_some() {
            continue;
        }
        cases.push(values![
            id,
            position,
            kind,
            origin,
            subject.as_str(),
            *arose_on,
            side.as_deref(),
            money.map(|(_, minor)| minor),
            currency.map(Currency::code),
            currency.map(|currency| currency.decimals()),
            Value::unless_empty(reference),
            Value::unless_empty(description),
        ]);
    }
    commit.append(&cases)?;
    commit.append(&steps)
}

pub(crate) fn advance(commit: &mut Commit<'_>, actor: &Actor, steps: &[Step]) -> Result<()> {
    let mut rows = Rows::new(&BREAK_STEP);
    for (Step { break_id, class, closed_because }, id) in
        steps.iter().zip(commit.next_id(&BREAK_STEP)?..)
    {
        let kind = if closed_because.is_some() { "break.closed" } else { "break.reclassed" };
        let position = commit.record(
            actor,
            kind,
            &json!({"id": break_id, "class": class, "because": closed_because}),
        )?;
        rows.push(values![id, position, *break_id, class.as_str(), *closed_because]);
    }
    commit.append(&rows)
}
