//! Rows gathered for one bulk write.

use crate::{Type, Value};

/// The columns that bulk writes fill. The first is the primary key, or its first part.
#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub columns: &'static [(&'static str, Type)],
}

impl Table {
    pub fn key(&self) -> &'static str {
        self.columns[0].0
    }

    /// The names, separated by commas.
    pub fn column_list(&self) -> String {
        self.columns.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    }

    /// The clause that makes an insert replace the row whose first `key_columns` are the same.
    pub(crate) fn replace_clause(&self, key_columns: usize) -> String {
        let (key, rest) = self.columns.split_at(key_columns);
        let key: Vec<_> = key.iter().map(|(name, _)| *name).collect();
        let set: Vec<_> =
            rest.iter().map(|(name, _)| format!("{name} = excluded.{name}")).collect();
        format!("ON CONFLICT ({}) DO UPDATE SET {}", key.join(", "), set.join(", "))
    }
}

#[derive(Debug)]
pub struct Rows<'a> {
    pub table: &'static Table,
    pub(crate) cells: Vec<Value<'a>>,
}

impl<'a> Rows<'a> {
    pub fn new(table: &'static Table) -> Self {
        Self::with_capacity(table, 0)
    }

    pub fn with_capacity(table: &'static Table, rows: usize) -> Self {
        Self { table, cells: Vec::with_capacity(rows * table.columns.len()) }
    }

    pub fn one<const N: usize>(table: &'static Table, row: [Value<'a>; N]) -> Self {
        let mut rows = Self::new(table);
        rows.push(row);
        rows
    }

    /// # Panics
    /// Unless there is a value for each column.
    #[inline]
    pub fn push<const N: usize>(&mut self, row: [Value<'a>; N]) {
        assert_eq!(N, self.table.columns.len(), "columns of {}", self.table.name);
        self.cells.extend_from_slice(&row);
    }

    pub fn iter(&self) -> std::slice::ChunksExact<'_, Value<'a>> {
        self.cells.chunks_exact(self.table.columns.len())
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }
}
