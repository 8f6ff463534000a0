//! Puts a saga's values into the texts of its steps. A value never becomes structure.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::Value as Json;

use crate::refusal::{Code, Refusal};
use crate::text::quoted;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{[A-Za-z0-9_.]+\}").expect("it is a pattern"));

/// Inputs by their names, and the fields of steps' results as `step.field`.
#[derive(Clone, Debug, Default)]
pub struct Values(pub BTreeMap<String, String>);

impl Values {
    /// The names that every saga has.
    pub const OWN: [&str; 2] = ["key", "reference"];

    pub fn fill_json(&self, json: &Json) -> Result<Json, Refusal> {
        Ok(match json {
            Json::String(text) => self.fill(text, |value| Ok(value.into()))?.into(),
            Json::Array(items) => {
                items.iter().map(|item| self.fill_json(item)).collect::<Result<_, _>>()?
            }
            Json::Object(fields) => (fields.iter())
                .map(|(name, value)| Ok((name, self.fill_json(value)?)))
                .collect::<Result<_, Refusal>>()?,
            other => other.clone(),
        })
    }

    pub fn fill_path(&self, path: &str) -> Result<String, Refusal> {
        self.fill(path, |value| match value {
            "" | "." | ".." => {
                Err(Code::Invalid.because(format!("{} cannot be part of a path", quoted(value))))
            }
            _ => Ok(utf8_percent_encode(value, ESCAPED).to_string()),
        })
    }

    fn fill(
        &self,
        text: &str,
        spell: fn(&str) -> Result<String, Refusal>,
    ) -> Result<String, Refusal> {
        let (mut filled, mut end) = (String::new(), 0);
        for found in PLACEHOLDER.find_iter(text) {
            let value = self.0.get(found.as_str().trim_matches(['{', '}'])).ok_or_else(|| {
                Code::NotFound.because(format!("no reply has given a value for {}", found.as_str()))
            })?;
            filled.extend([&text[end..found.start()], &spell(value)?]);
            end = found.end();
        }
        Ok(filled + &text[end..])
    }
}

pub(super) fn names_in(json: &Json) -> Vec<&str> {
    match json {
        Json::String(text) => PLACEHOLDER
            .find_iter(text)
            .map(|found| found.as_str().trim_matches(['{', '}']))
            .collect(),
        Json::Array(items) => items.iter().flat_map(names_in).collect(),
        Json::Object(fields) => fields.values().flat_map(names_in).collect(),
        _ => Vec::new(),
    }
}

/// Whether it can be written in TOML, and holds no float.
pub(super) fn is_exact(json: &Json) -> bool {
    match json {
        Json::Null => false,
        Json::Number(number) => number.is_i64(),
        Json::Array(items) => items.iter().all(is_exact),
        Json::Object(fields) => fields.values().all(is_exact),
        Json::Bool(_) | Json::String(_) => true,
    }
}

impl super::Definition {
    /// The fields of a step's reply that other steps use, each under its name as a value. The rest
    /// of a reply is not kept. It fails with a field that `find` does not give.
    pub fn used_of(
        &self,
        step: &str,
        find: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<(String, String)>, String> {
        let all = serde_json::json!(self.steps);
        let used = names_in(&all)
            .into_iter()
            .filter_map(|name| Some((name, name.strip_prefix(step)?.strip_prefix('.')?)));
        used.map(|(name, field)| Ok((name.into(), find(field).ok_or(field)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_stays_text() {
        let values = Values(
            [("a", "x\",\"b\":{b}/?"), ("b", "..")]
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
        );
        assert_eq!(
            values.fill_json(&json!({"v": ["<{a}>", 1]})),
            Ok(json!({"v": ["<x\",\"b\":{b}/?>", 1]}))
        );
        assert_eq!(values.fill_path("/p/{a}").unwrap(), "/p/x%22%2C%22b%22%3A%7Bb%7D%2F%3F");
        assert!(values.fill_path("/p/{b}").is_err() && values.fill_path("/{c}").is_err());
    }
}
