//! Views over rows that keep their cells as JSON arrays of text.

use crate::{Result, Transaction};

/// The type that a view gives a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cast {
    Text,
    Number,
    Date,
    Instant,
    LocalTime,
}

#[derive(Clone, Copy, Debug)]
pub struct ViewColumn<'a> {
    /// Any text.
    pub name: &'a str,
    /// A column of the query.
    pub from: &'static str,
    /// Which element of it, if it is a JSON array.
    pub element: Option<usize>,
    pub cast: Cast,
    pub is_null_if_empty: bool,
}

pub(crate) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Transaction<'_> {
    /// It has the rows of all `sources`, each of which is a query from its `FROM` on.
    pub fn replace_view(
        &mut self,
        name: &str,
        columns: &[ViewColumn<'_>],
        sources: &[String],
    ) -> Result<()> {
        self.attempt(|dialect| {
            let selected =
                columns.iter().map(|ViewColumn { name, from, element, cast, is_null_if_empty }| {
                    let text = element.map_or((*from).into(), |at| dialect.element(from, at));
                    let text = if *is_null_if_empty { format!("nullif({text}, '')") } else { text };
                    format!("CAST({text} AS {}) AS {}", dialect.type_for(*cast), identifier(name))
                });
            let (name, selected) = (identifier(name), selected.collect::<Vec<_>>().join(", "));
            let queries: Vec<_> =
                sources.iter().map(|source| format!("SELECT {selected} {source}")).collect();
            dialect.redefine_view(
                &name,
                &format!("CREATE VIEW {name} AS {}", queries.join(" UNION ALL ")),
            )
        })
    }
}
