//! A source's lines, as users see them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::statement::{Details, Line, Status};
use oncebook_core::text::{Text, check_name};
use oncebook_core::wire::Strict;
use oncebook_store::{Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reading::Record;
use super::stored::{Days, LINE_COLUMNS, StoredLine, counted_lines, named, statements_of};
use super::version_of;
use crate::Result;
use crate::book::{
    Actor, Engine, Page, Permission, Query, Role, currency_at, not_found, page_size,
};

/// One line of a bank file, in the form that every format is read into.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct BankLine {
    /// The file within an archive.
    pub member: Text,
    /// The line or row on which it starts.
    pub line: u64,
    pub account: Text,
    #[serde(with = "Strict::<Date>")]
    pub booked_on: Date,
    #[serde(with = "Strict::<Option<Date>>")]
    pub value_on: Option<Date>,
    /// Positive for money in.
    pub amount: Decimal,
    pub currency: CurrencyCode,
    pub status: Status,
    /// It only adds detail, and does not count.
    pub is_advice: bool,
    pub is_reversal: bool,
    /// The one of its references that the account holder would know it by.
    pub reference: Text,
    pub end_to_end_id: Text,
    pub bank_reference: Text,
    pub counterparty: Text,
    pub counterparty_account: Text,
    pub description: Text,
    #[serde(flatten)]
    pub details: Details,
}

/// List a source's lines that count, in the order in which they were stored, with the detail that
/// advices add.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListLines {
    pub source: String,
    /// Only those that stand in this import's file.
    #[serde(default)]
    pub import: Option<String>,
    /// Also advices, and the rows that have been revised or withdrawn.
    #[serde(default)]
    pub all: bool,
    #[serde(default)]
    pub after: Option<String>,
    #[serde(default)]
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct StoredBankLine {
    pub id: i64,
    /// The import in whose file it stands.
    pub import: String,
    #[serde(flatten)]
    pub line: BankLine,
    /// The row that it is a revision of.
    pub revises: Option<i64>,
    pub revised_by: Option<i64>,
    pub is_withdrawn: bool,
}

/// What a line has from its statement.
pub(super) struct Context<'a> {
    pub member: &'a str,
    pub account: &'a str,
    pub currency: Currency,
    pub status: Status,
    pub is_advice: bool,
}

impl BankLine {
    pub(super) fn new(
        Context { member, account, currency, status, is_advice }: Context<'_>,
        line: Line,
    ) -> Self {
        Self {
            member: member.into(),
            line: line.file_line,
            account: account.into(),
            booked_on: line.booked_on,
            value_on: line.value_on,
            amount: currency.amount(line.amount_minor),
            currency: currency.code,
            status,
            is_advice,
            is_reversal: line.is_reversal,
            reference: line.reference,
            end_to_end_id: line.end_to_end_id,
            bank_reference: line.bank_reference,
            counterparty: line.counterparty,
            counterparty_account: line.counterparty_account,
            description: line.description,
            details: line.details.map(|details| *details).unwrap_or_default(),
        }
    }
}

impl Query for ListLines {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = Page<StoredBankLine>;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<Self::Reply> {
        check_name("the source", &self.source)?;
        let (settings, size) = (&engine.settings, page_size(self.limit));
        let [after] = settings.read_cursor(self.after.as_deref())?.unwrap_or([0]);
        let import = self.import.as_deref().map_or(-1, |id| settings.position_of(id));
        let runs = "SELECT n.first_line_id, n.lines, r.import_id, s.member, s.stated_account, s.currency, s.decimals, s.status,
                s.is_advice, s.bank_account
            FROM statement s JOIN import_reading r ON r.id = s.reading_id JOIN line_run n ON n.statement_id = s.id
            WHERE s.source = ?1 AND (r.import_id = ?2 OR ?2 < 0) AND n.first_line_id + n.lines > ?3 AND s.is_advice <= ?4 ORDER BY n.id";
        engine.read(|sql| {
            version_of(sql, &self.source)?.ok_or_else(|| not_found("source", &self.source))?;
            self.import.iter().try_for_each(|id| Record::find(sql, settings, id).map(drop))?;
            let runs = sql.all(
                runs,
                &values![self.source.as_str(), import, after as i64, self.all],
                |row| {
                    let first: i64 = row.get(0)?;
                    Ok(Run {
                        ids: (
                            first.max((after as i64).saturating_add(1)),
                            first + row.get::<i64>(1)?,
                        ),
                        import: settings.id_of(row.get(2)?),
                        member: row.text(3)?.into(),
                        stated_account: row.text(4)?.into(),
                        currency: currency_at(row, 5)?,
                        status: named(row.text(7)?)?,
                        is_advice: row.get(8)?,
                        bank_account: row.text(9)?.into(),
                    })
                },
            )?;
            let mut rows = Vec::new();
            for run in &runs {
                if rows.len() <= size {
                    rows.extend(self.rows_of(sql, run, size + 1 - rows.len())?);
                }
            }
            let next =
                (rows.len() > size).then(|| settings.cursor(&[rows[size - 1].stored.id.into()]));
            rows.truncate(size);
            self.add_detail(sql, &mut rows)?;
            Ok(Page { items: rows.into_iter().map(ListedRow::shown).collect(), next })
        })
    }
}

struct Run {
    /// The first, and the one after the last.
    ids: (i64, i64),
    import: String,
    member: Text,
    stated_account: Text,
    bank_account: Text,
    currency: Currency,
    status: Status,
    is_advice: bool,
}

struct ListedRow<'a> {
    run: &'a Run,
    stored: StoredLine,
    revises: Option<i64>,
    /// If it has ended, its successor.
    end: Option<Option<i64>>,
}

impl ListLines {
    fn rows_of<'a>(
        &self,
        sql: &mut Transaction<'_>,
        run: &'a Run,
        limit: usize,
    ) -> Result<Vec<ListedRow<'a>>> {
        let query = format!(
            "SELECT {LINE_COLUMNS}, l.revises, e.id, e.successor_id FROM statement_line l LEFT JOIN line_end e ON e.line_id = l.id
            WHERE l.id >= ?1 AND l.id < ?2 {} ORDER BY l.id LIMIT ?3",
            if self.all { "" } else { "AND e.id IS NULL" }
        );
        Ok(sql.all(
            &query,
            &values![run.ids.0, run.ids.1, i64::try_from(limit).unwrap_or(i64::MAX)],
            |row| {
                let end = row.get::<Option<i64>>(16)?.map(|_| row.get(17)).transpose()?;
                Ok(ListedRow { run, stored: StoredLine::of(row)?, revises: row.get(15)?, end })
            },
        )?)
    }

    fn add_detail(&self, sql: &mut Transaction<'_>, rows: &mut [ListedRow<'_>]) -> Result<()> {
        let stored = statements_of(sql, &self.source)?;
        let mut accounts: BTreeMap<(&str, Currency), Days> = BTreeMap::new();
        if stored.iter().any(|statement| statement.is_advice && statement.status == Status::Booked)
        {
            for ListedRow { run, stored: StoredLine { line, .. }, .. } in
                rows.iter().filter(|row| !row.run.is_advice)
            {
                let days = accounts
                    .entry((&run.bank_account, run.currency))
                    .or_insert((line.booked_on, line.booked_on));
                *days = (days.0.min(line.booked_on), days.1.max(line.booked_on));
            }
        }
        let mut detailed: HashMap<i64, Line> = HashMap::default();
        for (account, days) in accounts {
            detailed.extend(
                counted_lines(sql, &stored, account, Some(days))?
                    .into_iter()
                    .map(|stored| (stored.id, stored.line)),
            );
        }
        for ListedRow { stored, .. } in rows {
            if let Some(line) = detailed.remove(&stored.id) {
                stored.line = line;
            }
        }
        Ok(())
    }
}

impl ListedRow<'_> {
    fn shown(self) -> StoredBankLine {
        let Run { member, stated_account, currency, status, is_advice, import, .. } = self.run;
        let context = Context {
            member,
            account: stated_account,
            currency: *currency,
            status: *status,
            is_advice: *is_advice,
        };
        StoredBankLine {
            id: self.stored.id,
            import: import.clone(),
            line: BankLine::new(context, self.stored.line),
            revises: self.revises,
            revised_by: self.end.flatten(),
            is_withdrawn: self.end == Some(None),
        }
    }
}
