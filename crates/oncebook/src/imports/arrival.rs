//! A file arrives, and is imported, found to be known, or quarantined.

use std::path::Path;

use oncebook_core::controls::ControlTotals;
use oncebook_core::decimal::Decimal;
use oncebook_core::overlap::Stance;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::rules::Config;
use oncebook_core::spelling::{Hash, hex};
use oncebook_core::statement::{Format, Status};
use oncebook_core::text::{MAX_PROSE_BYTES, check_name, check_prose, quoted};
use oncebook_formats::statements::PARSER_VERSION;
use oncebook_formats::{Fault, ReadOptions};
use oncebook_store::{Rows, Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::content::Packed;
use super::inspection::{Totals, totals};
use super::plan::{Change, Part, Plan};
use super::publish::LineChanges;
use super::reading::{Reading, Record, Terms, read_file};
use super::tables::IMPORT_FILE;
use super::{IMPORT_LIFECYCLE, ImportState, import_of_bytes, version_of};
use crate::book::lifecycle::Subject;
use crate::book::{Actor, Answer, Authority, Command, Commit, Permission, Role, Settings, Turn};
use crate::error::no_room;
use crate::rules::Rules;
use crate::{Error, Result};

/// Import a bank file, each line once. Its format is told from its content.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportStatement {
    /// The bank feed that the file belongs to.
    pub source: String,
    /// The file's name, for messages and the record.
    #[serde(default)]
    pub name: String,
    /// The id of an import that this file corrects. If lines would be withdrawn, it is quarantined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// How many booked lines the file must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect_count: Option<u64>,
    /// What they must add up to, with money in positive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect_sum: Option<Decimal>,
    /// What the digits of their references must add up to. In a NACHA file, the entry hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expect_hash: Option<u64>,
    #[serde(flatten)]
    pub options: ReadOptions,
    /// A key remembers it by its hash.
    #[serde(skip_deserializing, serialize_with = "serialize_hash")]
    #[schemars(skip)]
    pub content: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ImportReport {
    pub id: String,
    pub format: Format,
    #[serde(flatten)]
    pub changes: LineChanges,
    /// Booked lines that the source already had.
    pub repeats: u64,
    /// The file's lines that are pending, failed or for information.
    pub unbooked: u64,
    /// What the file's booked lines add up to, new or not.
    pub totals: Vec<Totals>,
    /// The headers of a table's columns that were not read.
    pub unused_columns: Vec<String>,
    pub quarantined: bool,
    /// Why it was quarantined.
    pub reasons: Vec<Fault>,
}

/// A file that has been read, and not yet compared with its source.
struct Arrival<'a> {
    request: &'a ImportStatement,
    config: &'a Config,
    sha256: Hash,
    packed: Packed,
    reading: Reading,
}

struct Verdict<'a> {
    /// Of these very bytes.
    earlier: Option<Record>,
    terms: Terms,
    outcome: Outcome<'a>,
}

enum Outcome<'a> {
    Known,
    Add(Plan<'a>),
    Quarantine(Vec<Fault>),
}

impl ImportStatement {
    pub fn from_file(source: &str, path: &Path, options: ReadOptions) -> Result<Self> {
        let content = read_file(path).map_err(|malformed| Error::in_file(path, malformed))?;
        Ok(Self {
            source: source.into(),
            name: path.display().to_string(),
            options,
            content,
            ..Self::default()
        })
    }

    pub fn expecting(self, ControlTotals { count, sum, hash }: ControlTotals) -> Self {
        Self { expect_count: count, expect_sum: sum, expect_hash: hash, ..self }
    }

    fn controls(&self) -> ControlTotals {
        ControlTotals { count: self.expect_count, sum: self.expect_sum, hash: self.expect_hash }
    }

    fn file_name(&self) -> String {
        Path::new(&self.name)
            .file_name()
            .map_or("file".into(), |name| name.to_string_lossy().into())
    }

    fn arrive<'a>(&'a self, config: &'a Config) -> Result<Arrival<'a>> {
        let terms = Terms::default().under(self.options.clone(), &self.source, config);
        let (name, bytes) =
            (if self.name.is_empty() { "file" } else { &self.name }, &self.content[..]);
        std::thread::scope(|threads| {
            let packing = threads.spawn(|| (Sha256::digest(bytes).into(), Packed::of(bytes)));
            let reading = Reading::new(name, bytes, terms, config)?;
            let (sha256, packed) = packing.join().expect("hashing does not panic");
            Ok(Arrival { request: self, config, sha256, packed: packed.map_err(no_room)?, reading })
        })
    }
}

impl Command for ImportStatement {
    const OPERATION: &'static str = "statement.import";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = ImportReport;

    fn repeats(report: &ImportReport) -> u64 {
        report.repeats
    }

    fn check_form(&self) -> Result<(), Refusal> {
        check_name("the source", &self.source)?;
        check_prose("the file's name", &self.name, MAX_PROSE_BYTES)?;
        self.options.check_form()
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<ImportReport> {
        let rules = Rules::of(commit)?;
        let arrival = self.arrive(&rules.config)?;
        let verdict = arrival.judge(&mut commit.sql, commit.settings)?;
        arrival.publish(commit, by.actor, verdict)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<ImportReport>> {
        let rules = Rules::in_force(turn.engine())?;
        let arrival = self.arrive(&rules.config)?;
        turn.plan_and_publish::<Self, _, _>(
            |sql| version_of(sql, &self.source),
            |sql| arrival.judge(sql, &turn.engine().settings),
            |commit, verdict| arrival.publish(commit, turn.call.actor, verdict),
        )
    }
}

fn serialize_hash<S: serde::Serializer>(content: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&hex(&Sha256::digest(content)))
}

impl Arrival<'_> {
    fn judge(&self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<Verdict<'_>> {
        let Self { request, reading, .. } = self;
        let earlier = import_of_bytes(sql, &request.source, &self.sha256)?;
        let earlier = earlier.map(|id| Record::known(sql, id)).transpose()?;
        let mut terms = reading.terms.clone();
        if let Some(record) =
            earlier.as_ref().filter(|record| record.state == ImportState::Imported)
        {
            self.check_is_a_repeat(record, settings)?;
            return Ok(Verdict { earlier, terms, outcome: Outcome::Known });
        }

        // Sending a file again without its control totals must not get it out of quarantine.
        terms.controls =
            earlier.as_ref().map(|record| record.terms.controls.clone()).unwrap_or_default();
        terms.controls.extend(
            Some(request.controls())
                .filter(|new| !new.is_empty() && !terms.controls.contains(new))
                .into_iter()
                .collect::<Vec<_>>(),
        );
        terms.replaces = request
            .replaces
            .as_deref()
            .map(|id| replaced(sql, settings, id, &request.source))
            .transpose()?;
        let mut reasons = reading.file.failed_controls.clone();
        reasons.extend(terms.controls.iter().flat_map(|stated| reading.file.mismatches(*stated)));
        reasons.extend(
            self.bar(sql, settings, earlier.as_ref())?.map(|cause| Fault::new(None, cause)),
        );
        reasons.extend(reading.quality_faults(&self.config.inspector_of(&request.source)?));
        let change = Change { added: Some(reading), removed: terms.replaces, ..Change::default() };
        // Whoever releases a file must know all that speaks against it.
        let cause = match Error::split(Plan::new(sql, &request.source, change, self.config))? {
            Ok(Ok(plan)) if terms.replaces.is_some() && plan.vanishing() > 0 => Some(format!(
                "it would withdraw {} of the lines that it replaces",
                plan.vanishing()
            )),
            Ok(Ok(plan)) if reasons.is_empty() => {
                return Ok(Verdict { earlier, terms, outcome: Outcome::Add(plan) });
            }
            Err(refusal) if reasons.is_empty() => return Err(refusal.into()),
            Ok(Err(contradiction)) => Some(contradiction),
            _ => None,
        };
        reasons.extend(cause.map(|cause| Fault::new(None, cause)));
        Ok(Verdict { earlier, terms, outcome: Outcome::Quarantine(reasons) })
    }

    /// What has been taken out or held back must not return by itself, however it is packed or read.
    fn bar(
        &self,
        sql: &mut Transaction<'_>,
        settings: &Settings,
        own: Option<&Record>,
    ) -> Result<Option<String>> {
        for hash in self.reading.file.unpacked.iter().chain([&self.sha256]) {
            let copies = "SELECT position, (SELECT count(turn) FROM import_reading WHERE import_id = f.position) FROM import_file f
                WHERE source = ?1 AND unpacked_sha256 = ?2 ORDER BY position";
            let copies: Vec<(i64, i64)> =
                sql.all(copies, &values![self.request.source.as_str(), &hash[..]], |row| {
                    Ok((row.get(0)?, row.get(1)?))
                })?;
            let records =
                copies.iter().map(|(id, _)| Record::known(sql, *id)).collect::<Result<Vec<_>>>()?;
            if records.iter().any(|record| record.state == ImportState::Imported) {
                continue;
            }
            for (record, (id, turns)) in records.iter().zip(copies) {
                let name = settings.id_of(id);
                if turns > 0 {
                    return Ok(Some(format!(
                        "it holds the import {name}, which was withdrawn or replaced"
                    )));
                }
                if !record.terms.controls.is_empty() && own.is_none_or(|own| own.id != id) {
                    return Ok(Some(format!(
                        "it holds the import {name}, which was held back with control totals"
                    )));
                }
            }
        }
        Ok(None)
    }

    fn check_is_a_repeat(&self, record: &Record, settings: &Settings) -> Result<(), Refusal> {
        let id = settings.id_of(record.id);
        if let Some(old) = self
            .request
            .replaces
            .as_ref()
            .filter(|old| record.terms.replaces != Some(settings.position_of(old)))
        {
            return Err(Code::WrongState.because(format!(
                "this file is the import {id} already; withdraw {} instead",
                quoted(old)
            )));
        }
        if record.digest != self.reading.digest && record.terms.given != self.reading.terms.given {
            return Err(Code::ReadDifferently.because(format!(
                "this file is the import {id}, which was read in another way; to change that, reparse it with these options"
            )));
        }
        match self
            .reading
            .file
            .mismatches(self.request.controls())
            .first()
            .filter(|_| record.terms.stance == Stance::Refuse)
        {
            Some(fault) => Err(Code::ControlTotalsMismatch
                .because(format!("{}; this file is the import {id}, which stands", fault.detail))),
            None => Ok(()),
        }
    }

    fn publish(
        &self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        verdict: Verdict<'_>,
    ) -> Result<ImportReport> {
        let Verdict { earlier, terms, outcome } = verdict;
        let id = earlier.as_ref().map_or(commit.position() + 1, |record| record.id);
        let mut report = self.report(commit.settings.id_of(id), &outcome);
        let (name, subject) = (self.request.file_name(), Subject(&IMPORT_LIFECYCLE, id));
        let mut event = json!(report);
        for (field, value) in
            [("source", &self.request.source), ("name", &name), ("sha256", &hex(&self.sha256))]
        {
            event[field] = value.as_str().into();
        }
        // A retry changes nothing, and leaves no trace.
        let history = subject.history(&mut commit.sql)?;
        let is_known_name = history.iter().any(|step| step.detail["name"] == name);
        let transition = match &outcome {
            Outcome::Known if is_known_name => return Ok(report),
            Outcome::Known => {
                return subject.advance(commit, actor, "repeated", &event).map(|_| report);
            }
            Outcome::Quarantine(_) => {
                let is_as_before = |record: &Record| {
                    (record.state, &record.terms) == (ImportState::Quarantined, &terms)
                };
                if is_known_name && earlier.as_ref().is_some_and(is_as_before) {
                    return Ok(report);
                }
                "quarantined"
            }
            Outcome::Add(_) => "completed",
        };
        let position = subject.advance(commit, actor, transition, &event)?;
        let source = self.request.source.clone();
        if earlier.is_none() {
            let size = self.request.content.len() as i64;
            let unpacked =
                if let [only] = &self.reading.file.unpacked[..] { only } else { &self.sha256 };
            let row =
                values![id, source.as_str(), name.as_str(), &self.sha256[..], &unpacked[..], size];
            commit.append(&Rows::one(&IMPORT_FILE, row))?;
            self.packed.store(commit, id)?;
        }
        let (replaces, digest) = (terms.replaces, self.reading.digest);
        let turn = matches!(outcome, Outcome::Add(_)).then_some(position);
        let state = subject.state(&mut commit.sql)?;
        let reading_id =
            Record { id, source, name, state, parser_version: PARSER_VERSION, terms, digest, turn }
                .store(commit)?;
        if let Outcome::Add(plan) = outcome {
            replaces.map(|old| replace(commit, Authority::of(actor), old, id)).transpose()?;
            report.changes = plan.publish(commit, Authority::of(actor), Some(reading_id))?;
        }
        Ok(report)
    }

    fn report(&self, id: String, outcome: &Outcome<'_>) -> ImportReport {
        let file = &self.reading.file;
        let lines = |counts: fn(&oncebook_core::statement::Statement) -> bool| -> u64 {
            file.statements
                .iter()
                .filter(|statement| counts(statement))
                .map(|statement| statement.lines.len() as u64)
                .sum()
        };
        let counted = lines(|statement| !statement.is_advice);
        let (changes, repeats, reasons) = match outcome {
            Outcome::Known => (LineChanges::default(), counted, Vec::new()),
            Outcome::Quarantine(reasons) => (LineChanges::default(), 0, reasons.clone()),
            Outcome::Add(plan) => {
                let own = plan.rows.iter().filter(|((at, ordinal), _)| {
                    matches!(plan.files[*at].part, Part::Added(_))
                        && !file.statements[*ordinal].is_advice
                });
                let changed = own
                    .flat_map(|(_, rows)| rows)
                    .filter(|row| row.follows.as_ref().is_none_or(|follows| !follows.1));
                (plan.changes(), counted - changed.count() as u64, Vec::new())
            }
        };
        ImportReport {
            id,
            format: file.format,
            changes,
            repeats,
            unbooked: file.left_out + lines(|statement| statement.status != Status::Booked),
            totals: totals(
                file.statements.iter().filter(|statement| statement.status == Status::Booked),
            ),
            unused_columns: file.unused_columns.clone(),
            quarantined: !reasons.is_empty(),
            reasons,
        }
    }
}

fn replaced(sql: &mut Transaction<'_>, settings: &Settings, id: &str, source: &str) -> Result<i64> {
    let record = Record::find(sql, settings, id)?;
    if record.source != source {
        let detail = format!(
            "the import {id} belongs to the source {}; import the file there",
            quoted(&record.source)
        );
        return Err(Code::WrongState.because(detail).into());
    }
    IMPORT_LIFECYCLE.next(record.state, "replaced")?;
    Ok(record.id)
}

pub(super) fn replace(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    old: i64,
    new: i64,
) -> Result<()> {
    let event = json!({"id": commit.settings.id_of(old), "by": commit.settings.id_of(new)});
    let position = Subject(&IMPORT_LIFECYCLE, old).advance(commit, by.actor, "replaced", &event)?;
    commit.enter_in_audit_log(by, position)?;
    Record { turn: None, ..Record::known(&mut commit.sql, old)? }.store(commit).map(drop)
}
