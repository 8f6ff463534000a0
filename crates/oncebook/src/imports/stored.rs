//! The statements and lines that a source has, as rows.

use std::ops::Range;

use oncebook_core::money::Currency;
use oncebook_core::overlap::Cover;
use oncebook_core::statement::{Line, StatedBalance};
use oncebook_core::text::Text;
use oncebook_store::Type::{Bytes, Date, Int, Text as TextType};
use oncebook_store::{Rows, Table, Transaction, Value, values};

use super::plan::Addition;
use crate::Result;
use crate::book::{Commit, currency_at};

pub(crate) static IMPORT_FILE: Table = Table {
    name: "import_file",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("source", TextType),
        ("name", TextType),
        ("sha256", Bytes),
        ("format", TextType),
        ("parser_version", Int),
        ("reading", Bytes),
        ("lines", Int),
        ("quarantined_because", TextType),
        ("content", Bytes),
    ],
};

pub(crate) static STATEMENT: Table = Table {
    name: "statement",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("import_id", Int),
        ("source", TextType),
        ("bank_account", TextType),
        ("stated_account", TextType),
        ("currency", TextType),
        ("decimals", Int),
        ("format", TextType),
        ("number", TextType),
        ("opening_on", Date),
        ("opening_amount", Int),
        ("closing_on", Date),
        ("closing_amount", Int),
        ("first_on", Date),
        ("last_on", Date),
        ("first_line_id", Int),
        ("new_lines", Int),
    ],
};

pub(crate) static STATEMENT_LINE: Table = Table {
    name: "statement_line",
    columns: &[
        ("id", Int),
        ("position", Int),
        ("statement_id", Int),
        ("file_line", Int),
        ("booked_on", Date),
        ("value_on", Date),
        ("amount", Int),
        ("reference", TextType),
        ("bank_reference", TextType),
        ("counterparty", TextType),
        ("counterparty_account", TextType),
        ("description", TextType),
    ],
};

#[derive(Debug)]
pub(crate) struct StoredStatement {
    pub bank_account: Text,
    pub stated_account: Text,
    pub currency: Currency,
    pub cover: Cover,
    /// The lines that it added.
    pub line_ids: Range<i64>,
}

/// In the order of their import.
pub(crate) fn statements_of(
    sql: &mut Transaction<'_>,
    source: &str,
) -> Result<Vec<StoredStatement>> {
    let query = "SELECT bank_account, stated_account, currency, decimals, format, number, opening_on, opening_amount,
            closing_on, closing_amount, first_on, last_on, first_line_id, new_lines
        FROM statement WHERE source = ?1 ORDER BY id";
    Ok(sql.all(query, &values![source], |row| {
        let balance = |column| {
            let stated = row.get::<Option<_>>(column)?.zip(row.get(column + 1)?);
            Ok::<_, oncebook_store::Error>(
                stated.map(|(on, amount_minor)| StatedBalance { on, amount_minor }),
            )
        };
        let first_line_id: i64 = row.get(12)?;
        Ok(StoredStatement {
            bank_account: row.text(0)?.into(),
            stated_account: row.text(1)?.into(),
            currency: currency_at(row, 2)?,
            cover: Cover {
                format: row.text(4)?.into(),
                number: row.text(5)?.into(),
                opening: balance(6)?,
                closing: balance(8)?,
                first_on: row.get(10)?,
                last_on: row.get(11)?,
            },
            line_ids: first_line_id..first_line_id + row.get::<i64>(13)?,
        })
    })?)
}

impl StoredStatement {
    /// In the order of [`StoredStatement::line_ids`].
    pub fn lines(&self, sql: &mut Transaction<'_>) -> Result<Vec<Line>> {
        if self.line_ids.is_empty() {
            return Ok(Vec::new());
        }
        let query = "SELECT file_line, booked_on, value_on, amount, reference, bank_reference, counterparty,
                counterparty_account, description
            FROM statement_line WHERE id >= ?1 AND id < ?2 ORDER BY id";
        Ok(sql.all(query, &values![self.line_ids.start, self.line_ids.end], |row| {
            Ok(Line {
                file_line: row.get::<i64>(0)?.cast_unsigned(),
                booked_on: row.get(1)?,
                value_on: row.get(2)?,
                amount_minor: row.get(3)?,
                reference: row.text(4)?.into(),
                bank_reference: row.text(5)?.into(),
                counterparty: row.text(6)?.into(),
                counterparty_account: row.text(7)?.into(),
                description: row.text(8)?.into(),
            })
        })?)
    }
}

/// Writes the statements of the import `import_id`, whose event is the latest of the commit.
pub(super) fn add(
    commit: &mut Commit<'_>,
    import_id: i64,
    source: &str,
    additions: &[Addition<'_>],
) -> Result<()> {
    let (mut statements, mut lines) = (Rows::new(&STATEMENT), Rows::new(&STATEMENT_LINE));
    let (position, mut line_id) = (commit.position(), commit.next_id(&STATEMENT_LINE)?);
    for (Addition { bank_account, statement, cover, new }, id) in
        additions.iter().zip(commit.next_id(&STATEMENT)?..)
    {
        statements.push(values![
            id,
            position,
            import_id,
            source,
            bank_account.as_str(),
            statement.bank_account.as_str(),
            statement.currency.code(),
            statement.currency.decimals(),
            cover.format.as_str(),
            Value::unless_empty(&cover.number),
            cover.opening.map(|balance| balance.on),
            cover.opening.map(|balance| balance.amount_minor),
            cover.closing.map(|balance| balance.on),
            cover.closing.map(|balance| balance.amount_minor),
            cover.first_on,
            cover.last_on,
            line_id,
            new.len() as i64,
        ]);
        for line in new.iter().map(|at| &statement.lines[*at]) {
            lines.push(values![
                line_id,
                position,
                id,
                line.file_line.cast_signed(),
                line.booked_on,
                line.value_on,
                line.amount_minor,
                Value::unless_empty(&line.reference),
                Value::unless_empty(&line.bank_reference),
                Value::unless_empty(&line.counterparty),
                Value::unless_empty(&line.counterparty_account),
                Value::unless_empty(&line.description),
            ]);
            line_id += 1;
        }
    }
    commit.append(&statements)?;
    commit.append(&lines)
}
