//! Works out what a change to a source's files does to its lines.
//!
//! A further file is compared with the stored lines. When a file is taken away or read anew, the
//! files that share a day with it are taken again in their order, from their bytes. So the lines end
//! up as if the source had had just these files from the start.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use oncebook_core::money::Currency;
use oncebook_core::overlap::{Contradiction, Known, Stance};
use oncebook_core::revision::predecessors;
use oncebook_core::rules::Config;
use oncebook_core::statement::{Format, Line, Status};
use oncebook_core::text::Text;
use oncebook_store::Transaction;

use super::accounts::BankAccounts;
use super::reading::{Reading, Record};
use super::stored::{Days, StoredLine, StoredStatement, statements_of};
use crate::Result;

/// A change to which files count, or to how they are read.
#[derive(Debug, Default)]
pub(super) struct Change<'a> {
    /// It is taken after all others.
    pub added: Option<&'a Reading>,
    pub removed: Option<i64>,
    pub reread: Vec<(Record, Reading)>,
}

#[derive(Debug)]
pub(super) struct Plan<'a> {
    pub source: String,
    /// In their turn. An added file is the last.
    pub files: Vec<File<'a>>,
    /// The days on which lines may change.
    pub days: Option<Days>,
    /// The rows to write, by file and statement.
    pub rows: BTreeMap<(usize, usize), Vec<NewRow>>,
    pub withdrawn: Vec<OldRow>,
}

#[derive(Debug)]
pub(super) struct File<'a> {
    pub part: Part<'a>,
    /// For each of its statements, the name under which the source knows the account.
    pub bank_accounts: Vec<Text>,
}

#[derive(Debug)]
pub(super) enum Part<'a> {
    Added(&'a Reading),
    Reread(Record, Reading),
    /// It reads as it did, so its statements keep their rows, whose ids are given by their ordinals.
    Unchanged(Record, Reading, HashMap<usize, i64>),
}

#[derive(Debug)]
pub(super) struct NewRow {
    /// Its place among its statement's lines.
    pub line: usize,
    /// The row that it follows, and whether it says the same.
    pub follows: Option<Box<(OldRow, bool)>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OldRow {
    pub id: i64,
    pub first_id: i64,
    pub content_id: i64,
    /// `None` for an advice.
    pub money: Option<(Currency, i64)>,
}

/// Lines are compared only within an account. Advices are kept apart by format and status, too.
type Lane = (Text, Currency, Option<(Format, Status)>);

#[derive(Default)]
struct LaneState<'l> {
    known: Known<'l>,
    /// The file that was taken last: its turn, and its name within an archive.
    last_file: Option<(i64, &'l Text)>,
    stored: Vec<(&'l StoredStatement, &'l StoredLine)>,
    /// With each one's file and statement.
    added: Vec<((usize, usize), &'l Line)>,
    dropped: HashSet<*const Line>,
}

impl Part<'_> {
    pub fn reading(&self) -> &Reading {
        match self {
            Self::Added(reading) => reading,
            Self::Reread(_, reading) | Self::Unchanged(_, reading, _) => reading,
        }
    }

    fn record(&self) -> Option<&Record> {
        match self {
            Self::Added(_) => None,
            Self::Reread(record, _) | Self::Unchanged(record, ..) => Some(record),
        }
    }

    fn turn(&self) -> i64 {
        self.record().and_then(|record| record.turn).unwrap_or(i64::MAX)
    }
}

impl<'a> Plan<'a> {
    /// The inner error says how a file contradicts those before it.
    pub fn new(
        sql: &mut Transaction<'_>,
        source: &str,
        change: Change<'a>,
        config: &Config,
    ) -> Result<Result<Self, String>> {
        let stored = statements_of(sql, source)?;
        let Change { added, removed, reread } = change;
        let is_replay = removed.is_some() || !reread.is_empty();
        let mut parts: Vec<Part<'a>> =
            reread.into_iter().map(|(record, reading)| Part::Reread(record, reading)).collect();
        parts.extend(added.map(Part::Added));
        let mut days = affected_days(&stored, &parts, removed);
        // A neighbour that today's parser reads in another way is a change of its own, with its own neighbours.
        while is_replay && add_neighbours(sql, &stored, days, removed, &mut parts, config)? {
            days = affected_days(&stored, &parts, removed);
        }
        parts.sort_by_key(Part::turn);

        let mut names = BankAccounts::of(&stored);
        let mut files = Vec::with_capacity(parts.len());
        for part in parts {
            let file = &part.reading().file;
            let name = |(statement, cover): (&oncebook_core::statement::Statement, &Option<_>)| {
                match cover {
                    Some(_) if !statement.is_advice => names.resolve(source, statement, file),
                    _ => Ok(statement.bank_account.clone()),
                }
            };
            let bank_accounts = file
                .statements
                .iter()
                .zip(&part.reading().covers)
                .map(name)
                .collect::<Result<_, _>>()?;
            files.push(File { part, bank_accounts });
        }

        let covers = files.iter().flat_map(|file| file.part.reading().covers.iter().flatten());
        let span = hull(covers.map(|cover| (cover.first_on, cover.last_on)).chain(days));
        let mut lines = Vec::with_capacity(stored.len());
        for statement in &stored {
            let is_needed = span.is_some_and(|days| statement.shares_a_day_with(days));
            lines.push(if is_needed { statement.lines(sql)? } else { Vec::new() });
        }
        let mut plan = Self {
            source: source.into(),
            files,
            days,
            rows: BTreeMap::new(),
            withdrawn: Vec::new(),
        };
        Ok(plan.decide(&stored, &lines, removed, is_replay).map(|()| plan))
    }

    fn decide(
        &mut self,
        stored: &[StoredStatement],
        lines: &[Vec<StoredLine>],
        removed: Option<i64>,
        is_replay: bool,
    ) -> Result<(), String> {
        let Self { files, days, rows, withdrawn, .. } = self;
        let is_affected = |line: &Line| {
            !is_replay || days.is_some_and(|(first, last)| (first..=last).contains(&line.booked_on))
        };
        let mut lanes: BTreeMap<Lane, LaneState<'_>> = BTreeMap::new();
        let taken_anew: HashSet<i64> =
            files.iter().filter_map(|file| Some(file.part.record()?.id)).chain(removed).collect();
        let mut waiting = files.iter().enumerate().peekable();
        for (statement, lines) in stored.iter().zip(lines) {
            while let Some((at, file)) =
                waiting.next_if(|(_, file)| file.part.turn() <= statement.turn)
            {
                take(&mut lanes, (at, file), *days)?;
            }
            let kind = statement.is_advice.then_some((statement.format, statement.status));
            let lane = lanes
                .entry((statement.bank_account.clone(), statement.currency, kind))
                .or_default();
            lane.stored.extend(
                lines
                    .iter()
                    .filter(|stored| is_affected(&stored.line))
                    .map(|line| (statement, line)),
            );
            if !taken_anew.contains(&statement.import_id) {
                lane.enter((statement.turn, &statement.member));
                lane.known
                    .remember(statement.cover.clone(), lines.iter().map(|stored| &stored.line));
            }
        }
        waiting.try_for_each(|(at, file)| take(&mut lanes, (at, file), *days))?;

        for LaneState { mut stored, mut added, dropped, .. } in lanes.into_values() {
            stored.retain(|(_, stored)| is_replay || dropped.contains(&(&raw const stored.line)));
            added.retain(|(_, line)| {
                is_affected(line) && !dropped.contains(&std::ptr::from_ref(*line))
            });
            let stays_put = |from: usize, to: usize| {
                let (file, ordinal) = added[to].0;
                matches!(&files[file].part, Part::Unchanged(.., ids) if ids.get(&ordinal) == Some(&stored[from].0.id))
            };
            let old: Vec<&Line> = stored.iter().map(|(_, stored)| &stored.line).collect();
            let found = predecessors(
                &old,
                &added.iter().map(|(_, line)| *line).collect::<Vec<_>>(),
                stays_put,
            );
            let mut unfollowed: Vec<Option<OldRow>> =
                stored.iter().map(|(statement, line)| Some(OldRow::of(statement, line))).collect();
            for (to, (&(place, line), from)) in added.iter().zip(found).enumerate() {
                let follows = from.and_then(|from| {
                    Some((unfollowed[from].take()?, old[from].says_the_same(line)))
                });
                if !from
                    .zip(follows)
                    .is_some_and(|(from, (_, is_same))| is_same && stays_put(from, to))
                {
                    let lines = &files[place.0].part.reading().file.statements[place.1].lines;
                    let line = lines.element_offset(line).expect("it is one of its statement's");
                    rows.entry(place)
                        .or_default()
                        .push(NewRow { line, follows: follows.map(Box::new) });
                }
            }
            withdrawn.extend(unfollowed.into_iter().flatten());
        }
        Ok(())
    }

    /// How many lines that count it withdraws, or leaves with no amount.
    pub fn vanishing(&self) -> u64 {
        let emptied = self.rows.iter().flat_map(|(place, rows)| {
            let had_money = |row: &&NewRow| {
                row.follows
                    .as_ref()
                    .is_some_and(|follows| follows.0.money.is_some_and(|(_, minor)| minor != 0))
            };
            rows.iter()
                .filter(had_money)
                .filter(|row| self.statement(*place).lines[row.line].amount_minor == 0)
        });
        self.withdrawals() + emptied.count() as u64
    }

    /// How many lines that count it withdraws.
    pub fn withdrawals(&self) -> u64 {
        self.withdrawn.iter().filter(|row| row.money.is_some()).count() as u64
    }
}

fn take<'l>(
    lanes: &mut BTreeMap<Lane, LaneState<'l>>,
    (at, file): (usize, &'l File<'_>),
    days: Option<Days>,
) -> Result<(), String> {
    let reading = file.part.reading();
    for (ordinal, statement, cover) in reading.statements() {
        let kind = statement.is_advice.then_some((statement.format, statement.status));
        let lane = lanes
            .entry((file.bank_accounts[ordinal].clone(), statement.currency, kind))
            .or_default();
        lane.enter((file.part.turn(), &statement.member));
        let stance = if statement.is_advice { Stance::Keep } else { reading.terms.stance };
        let change = match lane.known.add(cover.clone(), &statement.lines, stance) {
            // Only the lines of the affected days are as they were when this file came.
            Err(other)
                if matches!(file.part, Part::Unchanged(..))
                    && days.is_some_and(|(first, last)| other.day < first || other.day > last) =>
            {
                lane.known.add(cover.clone(), &statement.lines, Stance::Keep)
            }
            change => change,
        };
        let change = change.map_err(|Contradiction { cause, .. }| match file.part.record() {
            Some(record) => {
                format!("the file {:?} would not fit the files before it: {cause}", record.name)
            }
            None if statement.member.is_empty() => cause,
            None => format!("in {}, {cause}", statement.member),
        })?;
        lane.added.extend(change.added.into_iter().map(|line| ((at, ordinal), line)));
        lane.dropped.extend(change.dropped.into_iter().map(std::ptr::from_ref));
    }
    Ok(())
}

impl<'l> LaneState<'l> {
    fn enter(&mut self, file: (i64, &'l Text)) {
        if self.last_file.replace(file) != Some(file) {
            self.known.next_file();
        }
    }
}

impl OldRow {
    fn of(statement: &StoredStatement, stored: &StoredLine) -> Self {
        let StoredLine { id, first_id, content_id, .. } = *stored;
        let money =
            (!statement.is_advice).then_some((statement.currency, stored.line.amount_minor));
        Self { id, first_id, content_id, money }
    }
}

/// The days of the files that change, before and after, and of other editions of their statements.
fn affected_days(
    stored: &[StoredStatement],
    parts: &[Part<'_>],
    removed: Option<i64>,
) -> Option<Days> {
    let changed = parts.iter().filter(|part| !matches!(part, Part::Unchanged(..)));
    let ids: HashSet<i64> =
        changed.clone().filter_map(|part| Some(part.record()?.id)).chain(removed).collect();
    let before = stored.iter().filter(|old| ids.contains(&old.import_id)).map(|old| &old.cover);
    let covers = changed.flat_map(|part| part.reading().covers.iter().flatten()).chain(before);
    let periods: HashSet<Days> = covers.clone().filter_map(|cover| cover.period()).collect();
    let editions = stored
        .iter()
        .map(|old| &old.cover)
        .filter(|cover| cover.period().is_some_and(|period| periods.contains(&period)));
    hull(covers.chain(editions).map(|cover| (cover.first_on, cover.last_on)))
}

fn hull(spans: impl Iterator<Item = Days>) -> Option<Days> {
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Reads the stored files that share one of `days`. Returns whether any reads differently now.
fn add_neighbours(
    sql: &mut Transaction<'_>,
    stored: &[StoredStatement],
    days: Option<Days>,
    removed: Option<i64>,
    parts: &mut Vec<Part<'_>>,
    config: &Config,
) -> Result<bool> {
    let have: HashSet<i64> =
        parts.iter().filter_map(|part| Some(part.record()?.id)).chain(removed).collect();
    let mut has_changed = false;
    for statements in stored.chunk_by(|a, b| a.import_id == b.import_id) {
        let is_near =
            days.is_some_and(|days| statements.iter().any(|old| old.shares_a_day_with(days)));
        if !is_near || have.contains(&statements[0].import_id) {
            continue;
        }
        let record = Record::known(sql, statements[0].import_id)?;
        let reading = record.read(sql, record.terms.clone(), config)?;
        has_changed |= reading.digest != record.digest;
        parts.push(match reading.digest == record.digest {
            true => Part::Unchanged(
                record,
                reading,
                statements.iter().map(|old| (old.ordinal, old.id)).collect(),
            ),
            false => Part::Reread(record, reading),
        });
    }
    Ok(has_changed)
}
