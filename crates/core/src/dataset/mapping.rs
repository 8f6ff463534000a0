//! A dataset's parser: which columns are read, and how. Each change of it is a new version.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::{Column, Definition, Kind, TotalRows, check_column_names, is_same_name, place_of};
use crate::reading::ReadOptions;
use crate::refusal::{Code, Refusal};
use crate::text::quoted;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mapping {
    pub key: Vec<String>,
    pub value: Vec<String>,
    /// Of every column of the key and the value.
    pub columns: BTreeMap<String, Column>,
    pub read: ReadOptions,
    pub totals: Option<TotalRows>,
    /// The place in `key` of the part that varies within a series: the time, or else the last.
    pub point: usize,
    /// Every value column that it has ever had, in the order in which values are stored.
    pub slots: Vec<String>,
    /// The columns whose types only a file has shown.
    pub guessed: BTreeSet<String>,
    /// Until the first file is read: whether its headers give the names their spelling.
    #[serde(skip)]
    pub takes_names: bool,
}

/// Columns' names, separated by commas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

/// Columns' types: `price=number,zip=text`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Types(pub Vec<(String, Kind)>);

fn conflict(detail: String) -> Refusal {
    Code::RuleConflict.because(detail)
}

fn are_the_same(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().all(|name| b.iter().any(|other| is_same_name(name, other)))
}

impl Mapping {
    /// What the config says, then what is stored, then what a first load says. A later load may
    /// only repeat it. Types and value columns that none of them gives are left for the file to show.
    pub fn of(
        defined: Option<&Definition>,
        stored: Option<&Self>,
        (key, value): (&[String], &[String]),
        Types(types): &Types,
    ) -> Result<Self, Refusal> {
        let mut mapping = stored.cloned().unwrap_or_default();
        let none = Definition::default();
        let definition = defined.unwrap_or(&none);
        if !definition.value.is_empty() {
            mapping.value.clone_from(&definition.value);
        }
        for (what, names, given) in [
            ("key", &mut mapping.key, [&definition.key[..], key]),
            ("value", &mut mapping.value, [&[], value]),
        ] {
            for given in given.into_iter().filter(|given| !given.is_empty()) {
                if names.is_empty() {
                    *names = given.to_vec();
                } else if !are_the_same(names, given) {
                    let remedy = if what == "key" {
                        "use another dataset for that"
                    } else {
                        "to change it, say so in the config"
                    };
                    return Err(conflict(format!(
                        "the dataset's {what} is {}, not {}; {remedy}",
                        names.join(","),
                        given.join(",")
                    )));
                }
            }
        }
        if mapping.key.is_empty() {
            return Err(Code::NotFound.because(
                "there is no such dataset yet; name its key columns with --key, or in the config",
            ));
        }
        if defined.is_some() {
            (mapping.read, mapping.totals) =
                (definition.read.clone(), definition.totals.or(mapping.totals));
        }

        let known = |columns: &BTreeMap<String, Column>, name: &str| {
            columns
                .iter()
                .find(|(other, _)| is_same_name(other, name))
                .map(|(_, column)| column.clone())
        };
        let mentioned = definition.columns.keys().chain(types.iter().map(|(name, _)| name));
        let mut columns = BTreeMap::new();
        for name in mapping.names().chain(mentioned.map(String::as_str)) {
            let before = known(&mapping.columns, name).unwrap_or_default();
            let mut column = match defined {
                Some(_) => known(&definition.columns, name).unwrap_or_default(),
                None => before.clone(),
            };
            (column.kind, column.decimals) =
                (column.kind.or(before.kind), column.decimals.or(before.decimals));
            for (_, kind) in types.iter().filter(|(other, _)| is_same_name(other, name)) {
                let known = *column.kind.get_or_insert(*kind);
                if known != *kind {
                    return Err(conflict(format!(
                        "the type of {} is {known}; to change it, say so in the config",
                        quoted(name)
                    )));
                }
            }
            if known(&columns, name).is_none() {
                columns.insert(name.to_owned(), column);
            }
        }
        let is_stated = |name: &String| {
            known(&definition.columns, name).is_some_and(|column| column.kind.is_some())
        };
        mapping.guessed.retain(|name| !is_stated(name) && columns.contains_key(name));
        Ok(Self { columns, takes_names: stored.is_none() && definition.key.is_empty(), ..mapping })
    }

    pub fn is_complete(&self) -> bool {
        !self.slots.is_empty()
            && !self.value.is_empty()
            && self.names().all(|name| self.columns[name].kind.is_some())
    }

    /// Gives each column its place in what is stored, once every type is known.
    pub fn finish(mut self, is_first: bool) -> Result<Self, Refusal> {
        check_column_names(self.names())?;
        self.columns.keys().try_for_each(|name| place_of(self.names(), name).map(drop))?;
        if is_first {
            let is_a_time = |name: &String| !matches!(self.kind(name), Kind::Text | Kind::Number);
            self.point = self.key.iter().rposition(is_a_time).unwrap_or(self.key.len() - 1);
        }
        for name in &self.value {
            if !self.slots.iter().any(|slot| is_same_name(slot, name)) {
                self.slots.push(name.clone());
            }
        }
        Ok(Self { takes_names: false, ..self })
    }

    /// The key's, then the value's.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.key.iter().chain(&self.value).map(String::as_str)
    }

    pub fn kind(&self, name: &str) -> Kind {
        self.columns.get(name).and_then(|column| column.kind).unwrap_or(Kind::Text)
    }

    pub fn typed_names(&self) -> Vec<(&str, Kind)> {
        self.names().map(|name| (name, self.kind(name))).collect()
    }

    /// For each value column, its place in what is stored.
    pub fn slot_places(&self) -> Vec<usize> {
        let place = |name: &String| self.slots.iter().position(|slot| is_same_name(slot, name));
        self.value.iter().filter_map(place).collect()
    }

    /// A column whose stored values would not be of the type that it has in `later`.
    pub fn retyped_in<'a>(&self, later: &'a Self) -> Option<&'a str> {
        later.names().find(|name| {
            self.names().any(|own| is_same_name(own, name) && self.kind(own) != later.kind(name))
        })
    }
}

impl FromStr for Names {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let names = text.split(',').map(str::trim);
        check_column_names(names.clone()).map(|()| Self(names.map(String::from).collect()))
    }
}

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(","))
    }
}

impl FromStr for Types {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let read = |part: &str| {
            let (name, kind) = part.rsplit_once('=')?;
            let kind: Result<_, serde::de::value::Error> =
                Kind::deserialize(kind.trim().into_deserializer());
            Some((name.trim().to_owned(), kind.ok()?))
        };
        let types: Vec<_> = text.split(',').map(read).collect::<Option<_>>().ok_or_else(|| {
            let remedy = "write price=number,zip=text; the types are text, number, date, instant and local_time";
            Code::Invalid.because(format!("{} gives no types; {remedy}", quoted(text)))
        })?;
        check_column_names(types.iter().map(|(name, _)| name.as_str())).map(|()| Self(types))
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|(name, kind)| format!("{name}={kind}")).collect();
        f.write_str(&parts.join(","))
    }
}

crate::serde_as_text!(Names, "columns' names, such as \"shop,item,day\"", ".");
crate::serde_as_text!(Types, "columns' types, such as \"price=number,zip=text\"", "=");
