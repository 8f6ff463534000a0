//! Derived tables: a named query over datasets, whose result is replaced whole.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::time::Duration;

use jiff::Timestamp;
use oncebook_core::dataset::{Derived, Kind, cells, check_column_names, check_table_name};
use oncebook_core::number;
use oncebook_core::reconciliation::Service;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::wire::{Strict, parse_date};
use oncebook_store::{Cast, Error as StoreError, Rows, Scratch, Transaction, ViewColumn, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::catalog::{Dataset, cast, check_name_is_free, view_name};
use super::tables::{DERIVATION, DERIVED_ROW};
use super::{View, version_of};
use crate::book::{
    Actor, Answer, Authority, Call, Command, Commit, Engine, Permission, Role, Settings, Turn,
    execute, from_json, not_found, to_json,
};
use crate::breaks::{self, NewBreak, Raiser};
use crate::error::{damaged, no_room};
use crate::rules::Rules;
use crate::{Error, Result};

const MAX_RESULT_BYTES: usize = 2 << 30;
const MAX_TIME: Duration = Duration::from_secs(600);

/// Build a derived table again from the latest rows of its datasets. If they and its query are as
/// they were, nothing is done.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Derive {
    pub name: String,
    /// One `SELECT` in SQLite's dialect. By default, that of the rules, or else the last one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DerivedTable {
    pub name: String,
    pub query: String,
    pub columns: Vec<String>,
    pub rows: u64,
    #[serde(with = "Strict::<Timestamp>")]
    pub built_at: Timestamp,
    pub inputs: Vec<DerivedInput>,
    /// Its datasets or its query have changed since.
    pub stale: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DerivedInput {
    pub dataset: String,
    pub mapping: i64,
    /// The editions that counted.
    pub imports: Vec<String>,
}

/// A query, and the position at which each dataset that it names last changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Occasion {
    query: String,
    inputs: BTreeMap<String, i64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Recipe {
    occasion: Occasion,
    pub columns: Vec<(String, Kind)>,
}

#[derive(Debug)]
pub(super) struct Derivation {
    name: String,
    pub recipe: Recipe,
    rows: i64,
    built_at: Timestamp,
}

/// With a line of cells for each row.
type Built = (Recipe, File);

impl Occasion {
    fn of(sql: &mut Transaction<'_>, query: &str) -> Result<Self> {
        let (text, mut inputs) = (query.to_lowercase(), BTreeMap::new());
        let is_of_a_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        for name in sql.all("SELECT name FROM dataset", &[], |row| Ok(row.text(0)?.to_owned()))? {
            let stands_alone = |at: usize| {
                !text[..at].ends_with(is_of_a_word)
                    && !text[at + name.len()..].starts_with(is_of_a_word)
            };
            if text.match_indices(&name.to_lowercase()).any(|(at, _)| stands_alone(at)) {
                inputs.insert(name.clone(), version_of(sql, &name)?);
            }
        }
        Ok(Self { query: query.into(), inputs })
    }

    fn build(self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<Built> {
        let mut scratch = Scratch::new(|cast, a, b| {
            if cast == Cast::Instant { Kind::Instant } else { Kind::Text }.compare(a, b)
        })?;
        for name in self.inputs.keys() {
            let view = View::latest(sql, settings, name)?;
            let columns: Vec<_> =
                view.columns.iter().map(|(name, kind)| (name.as_str(), cast(*kind))).collect();
            let mut insert = scratch.table(name, &columns)?;
            view.rows(sql, &mut |cells| Ok(insert(cells)?))?;
        }
        let mut spool = BufWriter::new(tempfile::tempfile().map_err(no_room)?);
        let (mut kinds, mut bytes, mut line) = (Vec::new(), 0, String::new());
        let names = scratch.select(&self.query, MAX_TIME, |row| {
            kinds.resize(row.len(), None);
            let texts: Vec<String> = (row.iter().zip(&mut kinds))
                .map(|((text, is_number), kind)| {
                    let own = if *is_number {
                        Kind::Number
                    } else if parse_date(text).is_ok() {
                        Kind::Date
                    } else {
                        Kind::Text
                    };
                    if !text.is_empty() && *kind.get_or_insert(own) != own {
                        *kind = Some(Kind::Text);
                    }
                    is_number
                        .then(|| number::normal(text))
                        .flatten()
                        .unwrap_or_else(|| text.replace('\0', " "))
                })
                .collect();
            line.clear();
            cells::join(&mut line, texts.iter().map(String::as_str));
            bytes += line.len() + 32;
            if bytes > MAX_RESULT_BYTES {
                return Err(StoreError::Failed(format!(
                    "its result is larger than {} GiB",
                    MAX_RESULT_BYTES >> 30
                )));
            }
            writeln!(spool, "{line}").map_err(no_room)
        });
        let names = names.map_err(|error| match error {
            StoreError::Failed(cause) => {
                Code::QueryFailed.because(format!("the query cannot be run: {cause}")).into()
            }
            other => Error::from(other),
        })?;
        check_column_names(names.iter().map(String::as_str))?;
        kinds.resize(names.len(), None);
        let columns = names
            .into_iter()
            .zip(kinds.into_iter().map(|kind| kind.unwrap_or(Kind::Text)))
            .collect();
        Ok((
            Recipe { occasion: self, columns },
            spool.into_inner().map_err(|error| no_room(error.into()))?,
        ))
    }
}

impl Recipe {
    fn replace_view(&self, sql: &mut Transaction<'_>, name: &str) -> Result<()> {
        let columns = self.columns.iter().enumerate().map(|(at, (name, kind))| ViewColumn {
            name,
            from: "cells",
            element: Some(at),
            cast: cast(*kind),
            is_null_if_empty: true,
        });
        let source = format!("FROM derived_row WHERE name = '{name}'");
        Ok(sql.replace_view(&view_name(name), &columns.collect::<Vec<_>>(), &[source])?)
    }
}

impl Derivation {
    pub fn all(sql: &mut Transaction<'_>) -> Result<Vec<Self>> {
        Self::names(sql)?.iter().filter_map(|name| Self::latest(sql, name).transpose()).collect()
    }

    pub fn replace_view(&self, sql: &mut Transaction<'_>) -> Result<()> {
        self.recipe.replace_view(sql, &self.name)
    }

    pub fn latest(sql: &mut Transaction<'_>, name: &str) -> Result<Option<Self>> {
        let last = "SELECT d.recipe, d.row_count, e.recorded_at FROM derivation d JOIN event e ON e.position = d.position
            WHERE d.name = ?1 ORDER BY d.position DESC LIMIT 1";
        Ok(sql.one(last, &values![name], |row| {
            Ok(Self {
                name: name.into(),
                recipe: from_json(row.text(0)?)?,
                rows: row.get(1)?,
                built_at: row.get(2)?,
            })
        })?)
    }

    pub fn names(sql: &mut Transaction<'_>) -> Result<Vec<String>> {
        Ok(sql.all("SELECT DISTINCT name FROM derivation ORDER BY name", &[], |row| {
            Ok(row.text(0)?.into())
        })?)
    }

    pub fn is_stale(&self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<bool> {
        Ok(Derive { name: self.name.clone(), query: None }.occasion(sql, settings)?
            != self.recipe.occasion)
    }

    pub fn rows(
        &self,
        sql: &mut Transaction<'_>,
        on_row: &mut dyn FnMut(&[&str]) -> Result<()>,
    ) -> Result<()> {
        let (all, mut failure) =
            ("SELECT cells FROM derived_row WHERE name = ?1 ORDER BY ordinal", None);
        let read = sql.for_each(all, &values![self.name.as_str()], |row| {
            let cells = cells::split(row.text(0)?);
            if cells.len() != self.recipe.columns.len() {
                return Err(damaged("a derived table's row lacks cells"));
            }
            on_row(&cells.iter().map(|cell| &**cell).collect::<Vec<_>>())
                .map_err(|error| damaged(failure.insert(error)))
        });
        failure.map_or_else(|| Ok(read?), Err)
    }

    pub fn describe(self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<DerivedTable> {
        let (stale, Recipe { occasion, columns }) = (self.is_stale(sql, settings)?, self.recipe);
        let input = |(name, position): (String, i64)| {
            let id = Dataset::named(sql, &name)?.id;
            let dataset = Dataset::at(sql, id, position)?;
            let imports = dataset
                .editions(sql, position)?
                .iter()
                .map(|edition| settings.id_of(edition.id))
                .collect();
            Ok(DerivedInput { dataset: name, mapping: dataset.version, imports })
        };
        Ok(DerivedTable {
            name: self.name,
            query: occasion.query,
            columns: columns.into_iter().map(|(name, _)| name).collect(),
            rows: self.rows as u64,
            built_at: self.built_at,
            inputs: occasion.inputs.into_iter().map(input).collect::<Result<_>>()?,
            stale,
        })
    }
}

impl Derive {
    fn occasion(&self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<Occasion> {
        let defined = Rules::read(sql, settings)?
            .config
            .derived
            .remove(&self.name)
            .map(|derived| derived.query);
        if defined
            .as_ref()
            .zip(self.query.as_ref())
            .is_some_and(|(defined, given)| defined != given)
        {
            return Err(Code::RuleConflict
                .because("the rules give this table another query; change it there")
                .into());
        }
        let last = Derivation::latest(sql, &self.name)?.map(|last| last.recipe.occasion.query);
        let query = defined
            .or(self.query.clone())
            .or(last)
            .ok_or_else(|| not_found("query for the derived table", &self.name))?;
        Occasion::of(sql, &query)
    }

    /// `None` if it is up to date.
    fn plan(&self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<Option<Built>> {
        let occasion = self.occasion(sql, settings)?;
        let is_built = Derivation::latest(sql, &self.name)?
            .is_some_and(|last| last.recipe.occasion == occasion);
        (!is_built).then(|| occasion.build(sql, settings)).transpose()
    }

    fn publish(
        &self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        built: Option<Built>,
    ) -> Result<DerivedTable> {
        let name = self.name.as_str();
        if let Some((recipe, spool)) = built {
            let last = Derivation::latest(&mut commit.sql, name)?;
            if last.is_none() {
                check_name_is_free(&mut commit.sql, name)?;
            }
            let rows = replace_rows(&mut commit.sql, name, spool)?;
            if last.is_none_or(|last| last.recipe.columns != recipe.columns) {
                recipe.replace_view(&mut commit.sql, name)?;
            }
            let (position, recipe) = (
                commit.record(actor, "dataset.derived", &json!({"name": name, "rows": rows}))?,
                to_json(&recipe),
            );
            commit
                .append(&Rows::one(&DERIVATION, values![position, name, recipe.as_str(), rows]))?;
            commit.write_events()?;
        }
        let built = Derivation::latest(&mut commit.sql, name)?
            .ok_or_else(|| damaged("a derivation is missing"))?;
        built.describe(&mut commit.sql, commit.settings)
    }
}

fn replace_rows(sql: &mut Transaction<'_>, name: &str, mut spool: File) -> Result<i64> {
    sql.execute("DELETE FROM derived_row WHERE name = ?1", &values![name])?;
    spool.rewind().map_err(no_room)?;
    let (mut lines, mut count) = (BufReader::new(spool).lines().peekable(), 0_i64);
    while lines.peek().is_some() {
        let (batch, mut rows) = (
            lines.by_ref().take(1024).collect::<Result<Vec<_>, _>>().map_err(no_room)?,
            Rows::new(&DERIVED_ROW),
        );
        for cells in &batch {
            count += 1;
            rows.push(values![name, count, cells.as_str()]);
        }
        sql.insert(&rows)?;
    }
    Ok(count)
}

impl Command for Derive {
    const OPERATION: &'static str = "dataset.derive";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = DerivedTable;

    fn check_form(&self) -> Result<(), Refusal> {
        check_table_name(&self.name)?;
        self.query.iter().try_for_each(|query| Derived { query: query.clone() }.check_form())
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<DerivedTable> {
        let built = self.plan(&mut commit.sql, commit.settings)?;
        self.publish(commit, by.actor, built)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<DerivedTable>> {
        let settings = &turn.engine().settings;
        turn.plan_and_publish::<Self, _, _>(
            |sql| Ok((Error::split(self.occasion(sql, settings))?, version_of(sql, &self.name)?)),
            |sql| self.plan(sql, settings),
            |commit, built| self.publish(commit, turn.call.actor, built),
        )
    }
}

/// Returns how many it tried. One that fails is a break, and is tried again when anything has changed.
pub(crate) fn rebuild_stale(engine: &Engine, actor: &Actor) -> Result<u64> {
    let (rules, due) = engine.read(|sql| {
        let (rules, mut due) = (Rules::read(sql, &engine.settings)?, BTreeMap::new());
        for name in Derivation::names(sql)?.into_iter().chain(rules.config.derived.keys().cloned())
        {
            let occasion = to_json(
                &Derive { name: name.clone(), query: None }.occasion(sql, &engine.settings)?,
            );
            let tried = "SELECT 1 FROM derivation_attempt WHERE name = ?1 AND occasion = ?2";
            if sql.number(tried, &values![name.as_str(), occasion.as_str()])?.is_none() {
                due.insert(name, occasion);
            }
        }
        Ok((rules, due))
    })?;
    for (name, occasion) in &due {
        let refusal =
            match execute(engine, Call::by(actor), &Derive { name: name.clone(), query: None })?
                .result
            {
                Err(refusal) if refusal.code == Code::Busy => return Err(refusal.into()),
                outcome => outcome.err(),
            };
        engine.write(|commit| {
            let tried = "INSERT INTO derivation_attempt VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET occasion = excluded.occasion";
            commit.sql.execute(tried, &values![name.as_str(), occasion.as_str()])?;
            let raiser = Raiser { kind: "derivation", origin: name, owner: None, service: &Service::default(), calendar: &rules.config.bank_calendar() };
            let failure = refusal.iter().map(|refusal| NewBreak::without_money(name, "run_failed", commit.today, &refusal.detail)).collect();
            breaks::keep_in_step(commit, actor, raiser, failure, "cause_gone")
        })?;
    }
    Ok(due.len() as u64)
}
