//! Writes a plan's statements, lines and ends.

use std::collections::BTreeMap;

use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::overlap::Stance;
use oncebook_core::spelling::{Spelling, hex};
use oncebook_core::statement::Statement;
use oncebook_store::{Rows, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::accounts::check_are_ours;
use super::plan::{File, NewRow, Part, Plan};
use super::tables::{LINE_END, LINE_RUN, STATEMENT, STATEMENT_LINE};
use super::{IMPORT_LIFECYCLE, gaps};
use crate::Result;
use crate::book::lifecycle::Subject;
use crate::book::{Authority, Commit, to_json};

const ROWS_AT_ONCE: usize = 4096;

/// What has happened to the lines of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LineChanges {
    pub new: u64,
    /// Lines that are revisions of stored ones.
    pub corrections: u64,
    pub withdrawn: u64,
    /// New lines that do not count: those of advices, and those that are pending or failed.
    pub advices: u64,
    /// By how much the sum of the source's lines has changed.
    pub net: Vec<NetChange>,
    /// How many breaks it has opened for statements that are missing.
    pub breaks: u64,
    /// A hash of all that was read from files that were released or reparsed. An approval holds only for this.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reading: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NetChange {
    pub currency: CurrencyCode,
    pub amount: Decimal,
}

impl Plan<'_> {
    pub fn statement(&self, (file, ordinal): (usize, usize)) -> &Statement {
        &self.files[file].part.reading().file.statements[ordinal]
    }

    /// Breaks are known only once it is published.
    pub fn changes(&self) -> LineChanges {
        let mut changes = LineChanges { withdrawn: self.withdrawals(), ..LineChanges::default() };
        let mut net: BTreeMap<Currency, i128> = BTreeMap::new();
        for (place, rows) in &self.rows {
            let statement = self.statement(*place);
            let new = rows.iter().filter(|row| row.follows.is_none()).count() as u64;
            if statement.is_advice {
                changes.advices += new;
                continue;
            }
            let followed = rows.iter().filter_map(|row| row.follows.as_deref());
            changes.new += new;
            changes.corrections += followed.clone().filter(|(_, is_same)| !is_same).count() as u64;
            let added: i128 =
                rows.iter().map(|row| i128::from(statement.lines[row.line].amount_minor)).sum();
            let ended: i128 =
                followed.filter_map(|(old, _)| old.money).map(|(_, minor)| i128::from(minor)).sum();
            *net.entry(statement.currency).or_default() += added - ended;
        }
        for (currency, minor) in self.withdrawn.iter().filter_map(|old| old.money) {
            *net.entry(currency).or_default() -= i128::from(minor);
        }
        let changed = net.into_iter().filter(|(_, minor)| *minor != 0);
        changes.net = changed
            .map(|(currency, minor)| NetChange {
                currency: currency.code,
                amount: currency.amount(minor),
            })
            .collect();
        let is_approved = |part: &&Part<'_>| {
            matches!(part, Part::Reread(..))
                || matches!(part, Part::Added(reading) if reading.terms.stance != Stance::Refuse)
        };
        let digests: Vec<u8> = self
            .files
            .iter()
            .map(|file| &file.part)
            .filter(is_approved)
            .flat_map(|part| part.reading().digest)
            .collect();
        if !digests.is_empty() {
            changes.reading = hex(&Spelling::new("readings 1").bytes(&digests).finish_short());
        }
        changes
    }

    /// `added_reading` is the id of the added file's reading, which has been stored, as has the end
    /// of a removed one.
    pub fn publish(
        &self,
        commit: &mut Commit<'_>,
        by: Authority<'_>,
        added_reading: Option<i64>,
    ) -> Result<LineChanges> {
        let (mut changes, actor) = (self.changes(), by.actor);
        let statements = self.files.iter().flat_map(|file| file.part.reading().statements());
        check_are_ours(
            &mut commit.sql,
            &self.source,
            statements.map(|(_, statement, _)| statement),
        )?;
        let mut ends: Vec<(i64, Option<i64>)> =
            self.withdrawn.iter().map(|old| (old.id, None)).collect();
        for (at, file) in self.files.iter().enumerate() {
            let ids = match &file.part {
                Part::Unchanged(.., ids) => ids.clone(),
                Part::Added(_) => {
                    self.write_statements(commit, file, added_reading.expect("it has been stored"))?
                }
                Part::Reread(record, reading) => {
                    let read = record.read_as(reading, record.turn);
                    let event = json!({
                        "id": commit.settings.id_of(record.id),
                        "parser_version": read.parser_version,
                        "options": reading.terms.options,
                        "changes": changes,
                    });
                    let position = Subject(&IMPORT_LIFECYCLE, record.id)
                        .advance(commit, actor, "reparsed", &event)?;
                    commit.enter_in_audit_log(by, position)?;
                    let reading_id = read.store(commit)?;
                    self.write_statements(commit, file, reading_id)?
                }
            };
            let of_file = self.rows.range((at, 0)..(at + 1, 0));
            let runs: Vec<_> = of_file
                .map(|(place, rows)| (ids[&place.1], self.statement(*place), &rows[..]))
                .collect();
            write_lines(commit, &runs, &mut ends)?;
        }
        for ends in ends.chunks(ROWS_AT_ONCE) {
            let mut rows = Rows::with_capacity(&LINE_END, ends.len());
            for ((line_id, successor), id) in ends.iter().zip(commit.next_id(&LINE_END)?..) {
                rows.push(values![id, commit.position(), *line_id, *successor]);
            }
            commit.append(&rows)?;
        }
        if let Some(days) = self.days {
            changes.breaks = gaps::review(commit, actor, &self.source, days)?;
        }
        Ok(changes)
    }

    /// Returns their ids, by their ordinals.
    fn write_statements(
        &self,
        commit: &mut Commit<'_>,
        file: &File<'_>,
        reading_id: i64,
    ) -> Result<foldhash::HashMap<usize, i64>> {
        let statements: Vec<_> =
            file.part.reading().statements().zip(commit.next_id(&STATEMENT)?..).collect();
        let names: Vec<_> = statements
            .iter()
            .map(|((_, statement, _), _)| {
                (statement.format.to_string(), statement.status.to_string())
            })
            .collect();
        let mut rows = Rows::with_capacity(&STATEMENT, statements.len());
        for (((ordinal, statement, cover), id), (format, status)) in statements.iter().zip(&names) {
            rows.push(values![
                *id,
                commit.position(),
                reading_id,
                *ordinal as i64,
                self.source.as_str(),
                Value::unless_empty(&statement.member),
                file.bank_accounts[*ordinal].as_str(),
                statement.bank_account.as_str(),
                statement.currency.code(),
                statement.currency.decimals(),
                format.as_str(),
                status.as_str(),
                statement.is_advice,
                cover.is_correction,
                Value::unless_empty(&cover.number),
                cover.issued_at,
                cover.opening.map(|balance| balance.on),
                cover.opening.map(|balance| balance.amount_minor),
                cover.closing.map(|balance| balance.on),
                cover.closing.map(|balance| balance.amount_minor),
                cover.first_on,
                cover.last_on,
                &cover.digest[..],
            ]);
        }
        commit.append(&rows)?;
        Ok(statements.iter().map(|((ordinal, ..), id)| (*ordinal, *id)).collect())
    }
}

/// Each run is a statement with its id, and its rows. The rows that they follow go to `ends`.
fn write_lines(
    commit: &mut Commit<'_>,
    runs: &[(i64, &Statement, &[NewRow])],
    ends: &mut Vec<(i64, Option<i64>)>,
) -> Result<()> {
    let (position, first_id) = (commit.position(), commit.next_id(&STATEMENT_LINE)?);
    let (mut run_rows, mut next_id) = (Rows::new(&LINE_RUN), first_id);
    for ((statement_id, _, rows), id) in runs.iter().zip(commit.next_id(&LINE_RUN)?..) {
        run_rows.push(values![id, position, *statement_id, next_id, rows.len() as i64]);
        next_id += rows.len() as i64;
    }
    commit.append(&run_rows)?;

    let lines = runs.iter().flat_map(|(id, statement, rows)| {
        rows.iter().map(move |row| (*id, &statement.lines[row.line], row))
    });
    let mut lines = lines.zip(first_id..).peekable();
    while lines.peek().is_some() {
        let chunk = lines.by_ref().take(ROWS_AT_ONCE);
        let chunk: Vec<_> = chunk
            .map(|item @ ((_, line, _), _)| (item, line.details.as_ref().map(to_json)))
            .collect();
        let mut rows = Rows::with_capacity(&STATEMENT_LINE, chunk.len());
        for (((statement_id, line, row), id), details) in &chunk {
            let follows = row.follows.as_deref();
            ends.extend(follows.map(|(old, _)| (old.id, Some(*id))));
            let [
                reference,
                end_to_end_id,
                bank_reference,
                counterparty,
                counterparty_account,
                description,
            ] = line.texts().map(|text| Value::unless_empty(text));
            rows.push(values![
                *id,
                position,
                *statement_id,
                line.file_line.cast_signed(),
                line.booked_on,
                line.value_on,
                line.amount_minor,
                line.is_reversal,
                reference,
                end_to_end_id,
                bank_reference,
                counterparty,
                counterparty_account,
                description,
                details.as_deref(),
                follows.map(|(old, _)| old.id),
                follows.map(|(old, _)| old.first_id),
                follows.filter(|(_, is_same)| *is_same).map(|(old, _)| old.content_id),
            ]);
        }
        commit.append(&rows)?;
    }
    Ok(())
}
