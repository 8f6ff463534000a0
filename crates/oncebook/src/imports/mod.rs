//! Bank statements into a book, each line once.
//!
//! A file counts wholly or not at all. One that contradicts itself or its source is quarantined:
//! its bytes are kept, and none of its lines is.

mod inspection;
mod plan;
pub(crate) mod stored;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::spelling::{Hash, Spelling, hex};
use oncebook_core::statement::same_bank_account;
use oncebook_core::text::{MAX_PROSE_BYTES, check_name, check_prose, quoted};
use oncebook_formats::statements::{self, BankFile, Format, PARSER_VERSION};
use oncebook_formats::{Fault, MAX_LISTED_FAULTS, Malformed, ReadOptions};
use oncebook_store::{Rows, Transaction, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::inspection::{Controls, InspectedLine, Inspection, Totals, inspect};
pub(crate) use self::plan::BankAccounts;
use self::plan::{Addition, plan};
use self::stored::IMPORT_FILE;
use crate::book::{Actor, Answer, Authority, Command, Commit, Permission, Role, Turn};
use crate::rules::Rules;
use crate::{Error, Result};

pub(crate) const SCHEMA_1: &str = include_str!("schema_1.sql");

const MAX_FILE_BYTES: u64 = 512 << 20;

/// Import a bank statement in CSV, camt.053, MT940, BAI2 or OFX, each line once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportStatement {
    /// The bank feed that the file belongs to.
    pub source: String,
    /// The file's name, for messages and the record.
    #[serde(default)]
    pub name: String,
    #[serde(flatten)]
    pub options: ReadOptions,
    /// A key remembers it by its hash.
    #[serde(skip_deserializing, serialize_with = "serialize_hash")]
    #[schemars(skip)]
    pub content: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ImportReport {
    pub format: Format,
    pub new: u64,
    /// Lines that the source already had.
    pub repeats: u64,
    /// Lines that replaced stored ones. A file that would change a line is quarantined instead.
    pub corrections: u64,
    /// Lines that were left out because they are pending or failed.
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
    actor: &'a Actor,
    source: &'a str,
    name: String,
    bytes: &'a [u8],
    sha256: Hash,
    file: BankFile,
}

enum Verdict<'a> {
    /// These very bytes were imported before.
    Known,
    Add {
        additions: Vec<Addition<'a>>,
        content: Vec<u8>,
    },
    /// `content` is `None` if these bytes are in quarantine already.
    Quarantine {
        reasons: Vec<Fault>,
        content: Option<Vec<u8>>,
    },
}

impl ImportStatement {
    pub fn from_file(source: &str, path: &Path, options: ReadOptions) -> Result<Self> {
        let content = read_file(path).map_err(|malformed| Error::in_file(path, malformed))?;
        Ok(Self { source: source.into(), name: path.display().to_string(), options, content })
    }

    fn arrive<'a>(&'a self, actor: &'a Actor, rules: &Rules) -> Result<Arrival<'a>> {
        let (path, bytes) =
            (Path::new(if self.name.is_empty() { "file" } else { &self.name }), &self.content[..]);
        let options = ReadOptions {
            units: rules.units.clone(),
            unknown_currency: None,
            ..self.options.clone()
        };
        let file = statements::read(bytes, &options)
            .map_err(|malformed| Error::in_file(path, malformed))?;
        if let Some(cause) = &file.not_importable {
            return Err(Error::in_file(
                path,
                Malformed::whole_file(format!("cannot be imported: {cause}")),
            ));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Arrival {
            actor,
            source: &self.source,
            name,
            bytes,
            sha256: Sha256::digest(bytes).into(),
            file,
        })
    }
}

impl Command for ImportStatement {
    const OPERATION: &'static str = "statement.import";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = ImportReport;

    fn check_form(&self) -> Result<(), Refusal> {
        check_name("the source", &self.source)
            .and_then(|()| check_prose("the file's name", &self.name, MAX_PROSE_BYTES))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<ImportReport> {
        let arrival = self.arrive(by.actor, &*Rules::of(commit)?)?;
        let verdict = arrival.judge(&mut commit.sql)?;
        arrival.publish(commit, &verdict)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<ImportReport>> {
        let arrival = self.arrive(turn.call.actor, &Rules::in_force(turn.engine())?)?;
        turn.plan_and_publish::<Self, _, _>(
            |sql| version_of(sql, &self.source),
            |sql| arrival.judge(sql),
            |commit, verdict| arrival.publish(commit, &verdict),
        )
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, Malformed> {
    let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    // A pipe has no length, so its limit shows only in reading.
    if file.metadata()?.len() > MAX_FILE_BYTES
        || file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES
    {
        return Err(Malformed::whole_file(format!(
            "is larger than {} MiB; export a shorter period",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(bytes)
}

fn serialize_hash<S: serde::Serializer>(content: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&hex(&Sha256::digest(content)))
}

/// Changes whenever a source does.
pub(crate) fn version_of(sql: &mut Transaction<'_>, source: &str) -> Result<Option<i64>> {
    Ok(sql.number("SELECT count(*) FROM import_file WHERE source = ?1", &values![source])?)
}

impl Arrival<'_> {
    fn judge(&self, sql: &mut Transaction<'_>) -> Result<Verdict<'_>> {
        let earlier = "SELECT quarantined_because, reading FROM import_file WHERE source = ?1 AND sha256 = ?2";
        let earlier = sql.all(earlier, &values![self.source, &self.sha256[..]], |row| {
            Ok((row.text(0)?.is_empty(), row.get::<Hash>(1)?))
        })?;
        match earlier.iter().find(|(was_imported, _)| *was_imported) {
            Some((_, reading)) if *reading == self.reading() => return Ok(Verdict::Known),
            Some(_) => {
                let detail = "this file was imported before, read with other dates, amounts or currencies, and that reading stands; \
                    to correct it, import the file into a new source";
                return Err(Code::ReadDifferently.because(detail).into());
            }
            None => {}
        }
        let content = || zstd::bulk::compress(self.bytes, 1).expect("any bytes can be compressed");
        let reasons = match &self.file.failed_controls[..] {
            [] => match plan(sql, self.source, &self.file)? {
                Ok(additions) => return Ok(Verdict::Add { additions, content: content() }),
                Err(detail) => vec![Fault { line: None, detail }],
            },
            failed => failed.iter().take(MAX_LISTED_FAULTS).cloned().collect(),
        };
        Ok(Verdict::Quarantine { reasons, content: earlier.is_empty().then(content) })
    }

    fn publish(&self, commit: &mut Commit<'_>, verdict: &Verdict<'_>) -> Result<ImportReport> {
        let BankFile { format, unbooked, .. } = self.file;
        let mut report = ImportReport {
            format,
            new: 0,
            repeats: self.lines(),
            corrections: 0,
            unbooked,
            totals: inspection::totals(&self.file, &[]),
            unused_columns: self.file.unused_columns.clone(),
            quarantined: false,
            reasons: Vec::new(),
        };
        match verdict {
            Verdict::Known => {}
            Verdict::Add { additions, content } => {
                self.check_accounts_are_ours(&mut commit.sql)?;
                report.new = additions.iter().map(|addition| addition.new.len() as u64).sum();
                report.repeats -= report.new;
                let id = self.record(commit, "import.completed", &report, content)?;
                stored::add(commit, id, self.source, additions)?;
            }
            Verdict::Quarantine { reasons, content } => {
                report = ImportReport {
                    repeats: 0,
                    quarantined: true,
                    reasons: reasons.clone(),
                    ..report
                };
                if let Some(content) = content {
                    self.record(commit, "import.quarantined", &report, content)?;
                }
            }
        }
        Ok(report)
    }

    /// Tells apart two readings of the same bytes, as other options give.
    fn reading(&self) -> Hash {
        let mut reading = Spelling::new("reading 1");
        for statement in &self.file.statements {
            reading.text(statement.currency.code()).number(statement.lines.len() as i64);
            statement
                .lines
                .iter()
                .for_each(|line| _ = reading.date(line.booked_on).number(line.amount_minor));
        }
        reading.finish()
    }

    fn lines(&self) -> u64 {
        self.file.statements.iter().map(|statement| statement.lines.len() as u64).sum()
    }

    /// Under two sources, an account's lines would count twice.
    fn check_accounts_are_ours(&self, sql: &mut Transaction<'_>) -> Result<()> {
        let named =
            self.file.statements.iter().filter(|statement| !statement.bank_account.is_empty());
        let accounts: BTreeSet<_> = named
            .map(|statement| (statement.bank_account.as_str(), statement.currency.code()))
            .collect();
        if accounts.is_empty() {
            return Ok(());
        }
        let others = "SELECT DISTINCT source, stated_account, currency FROM statement WHERE source <> ?1 AND stated_account <> ''";
        let others = sql.all(others, &values![self.source], |row| {
            Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned(), row.text(2)?.to_owned()))
        })?;
        for (account, currency) in accounts {
            if let Some((owner, ..)) = others
                .iter()
                .find(|other| other.2 == currency && same_bank_account(&other.1, account))
            {
                let detail = format!(
                    "the bank account {account} belongs to the source {}; import the file there",
                    quoted(owner)
                );
                return Err(Code::BankAccountTaken.because(detail).into());
            }
        }
        Ok(())
    }

    fn record(
        &self,
        commit: &mut Commit<'_>,
        kind: &'static str,
        report: &ImportReport,
        content: &[u8],
    ) -> Result<i64> {
        let id = commit.next_id(&IMPORT_FILE)?;
        let mut event = serde_json::json!(report);
        for (name, value) in
            [("source", self.source), ("name", &self.name), ("sha256", &hex(&self.sha256))]
        {
            event[name] = value.into();
        }
        event["id"] = id.into();
        let position = commit.record(self.actor, kind, &event)?;
        let reasons = report
            .reasons
            .iter()
            .map(|reason| reason.detail.as_str())
            .collect::<Vec<_>>()
            .join("\n");
        let (format, reading) = (report.format.to_string(), self.reading());
        let row = values![
            id,
            position,
            self.source,
            self.name.as_str(),
            &self.sha256[..],
            format.as_str(),
            PARSER_VERSION,
            &reading[..],
            self.lines().cast_signed(),
            Value::unless_empty(&reasons),
            content,
        ];
        commit.append(&Rows::one(&IMPORT_FILE, row))?;
        Ok(id)
    }
}
