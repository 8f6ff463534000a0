//! A side that is a query on another database, a dataset, or a bank's payments.

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::calendar::check_date;
use oncebook_core::dataset::{Kind as ColumnType, place_of};
use oncebook_core::decimal::Decimal;
use oncebook_core::matching::{Item, Side};
use oncebook_core::reconciliation::Compare;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Location, Row, Rows, Selection, Transaction, Value, values};

use super::items::{Facts, ItemId, Kind, Record};
use super::sides::{News, Reader};
use super::tables::QUERY_ROW;
use crate::book::Commit;
use crate::datasets::View;
use crate::payments::items_at;
use crate::{Error, Result};

const COLUMNS: [&str; 5] = ["date", "amount", "reference", "counterparty", "description"];
const SELECT_ROW: &str =
    "SELECT id, dated_on, amount, reference, counterparty, description FROM query_row";

/// All that the side has now, each value as text. `None` for a side of another kind.
fn selection(
    sql: &mut Transaction<'_>,
    reader: &Reader<'_>,
) -> Result<Option<Result<Selection, String>>> {
    if let Some((bank, stage)) = reader.feed.payments.as_ref().zip(reader.feed.stage) {
        return Ok(Some(Ok(items_at(sql, bank, stage, reader.of.currency)?)));
    }
    if let Some(name) = &reader.feed.dataset {
        let view = match Error::split(View::latest(sql, reader.settings, name))? {
            Ok(view) => view,
            Err(refusal) => return Ok(Some(Err(refusal.detail))),
        };
        let mut selection = Selection {
            columns: view.columns.iter().map(|(name, _)| name.clone()).collect(),
            rows: Vec::new(),
        };
        let shown = |(cell, (_, kind)): (&&str, &(String, ColumnType))| match cell.parse() {
            Ok(instant) if *kind == ColumnType::Instant => {
                reader.settings.date_at(instant).to_string()
            }
            _ => (*cell).to_owned(),
        };
        view.rows(sql, &mut |cells| {
            selection.rows.push(cells.iter().zip(&view.columns).map(shown).collect());
            Ok(())
        })?;
        return Ok(Some(Ok(selection)));
    }
    Ok(reader.feed.query.as_ref().zip(reader.feed.database.as_ref()).map(|(query, database)| {
        let address = (reader.settings.environment.get("SQL", database))
            .map_err(|unset| format!("{unset}; set it to a SQLite file or a postgres:// URL"))?;
        Location::parse(&address, "public")
            .and_then(|location| location.select(query))
            .map_err(|error| error.to_string())
    }))
}

/// The side's rows. They have no ids yet, and without a date they are of `today`.
pub(super) fn select(
    sql: &mut Transaction<'_>,
    reader: &Reader<'_>,
    today: Date,
) -> Result<Vec<Record>> {
    let Some(selection) = selection(sql, reader)? else { return Ok(Vec::new()) };
    let what = if reader.feed.dataset.is_some() { "dataset" } else { "query on" };
    let refuse = |detail: String| {
        Code::SideUnreadable.because(format!(
            "the {} side's {what} {}: {detail}",
            reader.side,
            reader.title()
        ))
    };
    let Selection { columns, rows } = selection.map_err(refuse)?;
    let mut places =
        COLUMNS.map(|name| columns.iter().position(|column| column.eq_ignore_ascii_case(name)));
    for (field, given) in reader.feed.columns.iter().flat_map(|columns| &columns.0) {
        let field =
            place_of(COLUMNS.into_iter(), field).map_err(|refusal| refuse(refusal.detail))?;
        let column = (!given.is_empty())
            .then(|| place_of(columns.iter().map(String::as_str), &given.join("+")));
        places[field] = column.transpose().map_err(|refusal| refuse(refusal.detail))?;
    }
    let needed: &[usize] = match reader.of.definition().compare {
        Compare::Items => &[0, 1],
        Compare::Balances => &[1],
        Compare::Populations => &[2],
    };
    if let Some(missing) = needed.iter().find(|at| places[**at].is_none()) {
        return Err(refuse(format!(
            "it has no column `{}`; name one so, or say which it is with `columns`",
            COLUMNS[*missing]
        ))
        .into());
    }
    let read = |row: &[String]| {
        let [date, amount, reference, counterparty, description] =
            places.map(|place| place.map_or("", |at| row[at].trim()));
        let invalid = |text: &str, what: &str| {
            Code::Invalid.because(format!("{} is no {what}", quoted(text)))
        };
        let on = if places[0].is_some() {
            check_date(date.parse().map_err(|_| invalid(date, "date such as 2027-01-31"))?)?
        } else {
            today
        };
        let amount = if needed.contains(&1) {
            amount.parse().map_err(|_| invalid(amount, "amount such as -1234.50"))?
        } else {
            Decimal::ZERO
        };
        let amount_minor = reader.oriented(reader.of.currency.to_minor(amount)?);
        let [reference, counterparty, description] =
            [reference, counterparty, description].map(|text| Text::from(text.replace('\0', " ")));
        let facts = Facts { id: ItemId(0), amount_minor, reverses: None };
        Ok::<_, Refusal>(Record {
            facts,
            side: reader.side,
            on,
            matching_minor: amount_minor,
            reference,
            counterparty,
            description,
        })
    };
    let records = (1..).zip(&rows).map(|(number, row): (u64, _)| {
        read(row).map_err(|refusal| refuse(format!("row {number}: {refusal}")))
    });
    Ok(records.collect::<Result<_, _>>()?)
}

/// Adds a query's rows to `news`. A row that has been given before keeps its id, and the others are added to `unseen`.
pub(super) fn identify(
    sql: &mut Transaction<'_>,
    reader: &Reader<'_>,
    rows: &[Record],
    news: &mut News,
    unseen: &mut Vec<Record>,
) -> Result<()> {
    let earlier =
        format!("{SELECT_ROW} WHERE reconciliation_id = ?1 AND is_right = ?2 ORDER BY id DESC");
    let earlier =
        sql.all(&earlier, &values![reader.of.id(), reader.side == Side::Right], |row| {
            read_row(row).map(|(facts, item)| Record::new(reader.side, facts, item))
        })?;
    if rows.is_empty() && !earlier.is_empty() && reader.feed.payments.is_none() {
        return Err(Code::SideUnreadable.because(format!("the {} side has given rows before, and now gives none; it must give all items so far", reader.side)).into());
    }
    let mut ids: HashMap<Item<'_>, Vec<ItemId>> = HashMap::default();
    earlier.iter().for_each(|row| ids.entry(row.item()).or_default().push(row.facts.id));
    let first_id = sql.number("SELECT max(id) FROM query_row", &[])?.unwrap_or(0) + 1;
    for row in rows {
        let known = ids.get_mut(&row.item()).and_then(Vec::pop);
        let facts = Facts {
            id: known.unwrap_or(ItemId::new(Kind::Row, first_id + unseen.len() as i64)),
            ..row.facts
        };
        let admitted = news.pool.facts.len();
        reader.admit(&mut news.pool, facts, row.item());
        unseen.extend(
            (known.is_none() && news.pool.facts.len() > admitted)
                .then(|| Record { facts, ..row.clone() }),
        );
    }
    news.is_complete = true;
    Ok(())
}

pub(super) fn store(
    commit: &mut Commit<'_>,
    position: i64,
    reconciliation_id: i64,
    unseen: &[Record],
) -> Result<()> {
    let mut rows = Rows::with_capacity(&QUERY_ROW, unseen.len());
    for row in unseen {
        let [reference, counterparty, description] =
            [&row.reference, &row.counterparty, &row.description]
                .map(|text| Value::unless_empty(text));
        rows.push(values![
            row.facts.id.number(),
            position,
            reconciliation_id,
            row.side == Side::Right,
            row.on,
            row.matching_minor,
            reference,
            counterparty,
            description
        ]);
    }
    commit.append(&rows)
}

pub(super) fn rows_by_id(
    sql: &mut Transaction<'_>,
    ids: &[Value<'_>],
    mut take: impl FnMut(Facts, Item<'_>),
) -> Result<()> {
    Ok(sql.for_each_of(&format!("{SELECT_ROW} WHERE id = ANY(?1)"), &[], ids, |row| {
        read_row(row).map(|(facts, item)| take(facts, item))
    })?)
}

fn read_row(row: Row<'_>) -> oncebook_store::Result<(Facts, Item<'_>)> {
    let item = Item {
        on: row.get(1)?,
        amount_minor: row.get(2)?,
        reference: row.text(3)?,
        counterparty: row.text(4)?,
        description: row.text(5)?,
    };
    Ok((
        Facts {
            id: ItemId::new(Kind::Row, row.get(0)?),
            amount_minor: item.amount_minor,
            reverses: None,
        },
        item,
    ))
}
