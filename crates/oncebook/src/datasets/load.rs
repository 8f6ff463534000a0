//! A file arrives, and is loaded, found to be known, or quarantined.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use oncebook_core::controls::ControlTotals;
use oncebook_core::dataset::{
    Definition, Mapping, Names, TotalRows, Types, When, check_options, check_percentage,
    check_table_name,
};
use oncebook_core::decimal::Decimal;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::spelling::hex;
use oncebook_core::text::{MAX_PROSE_BYTES, check_prose};
use oncebook_core::wire::Strict;
use oncebook_formats::{Fault, ReadOptions};
use oncebook_store::{Rows, Transaction, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::admission::{add, conclude};
use super::batch::Shelf;
use super::catalog::{Dataset, StoredEdition, Terms, last_instant};
use super::merge::{Helpers, Progress, RowCounts};
use super::parse::{Parsed, Parser};
use super::tables::EDITION;
use super::{DataFile, EDITION_LIFECYCLE};
use crate::book::lifecycle::Subject;
use crate::book::{
    Actor, Answer, Authority, Command, Commit, Engine, Permission, Role, Settings, Turn,
};
use crate::imports::{ImportState, Packed};
use crate::rules::Rules;
use crate::{Error, Result};

const DEFAULT_MAX_RETRACTED: u8 = 50;
const MAX_LEAD: SignedDuration = SignedDuration::from_hours(366 * 24);

/// Load a table into a dataset, each observation once. The first load defines the dataset, unless the rules do.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub dataset: String,
    /// The file's name, for messages and the record.
    #[serde(default)]
    pub name: String,
    /// The columns that make the record key.
    pub key: Option<Names>,
    /// By default, all other columns of the first file.
    pub value: Option<Names>,
    /// Those that the first file's cells should not decide.
    pub types: Option<Types>,
    /// When its publisher gave this edition out. By default now, and known bytes are skipped.
    pub known_at: Option<When>,
    /// It holds the whole dataset, so a key that it lacks is retracted.
    #[serde(default)]
    pub snapshot: bool,
    /// The percentage of keys that a snapshot may retract. By default, 50.
    #[schemars(range(max = 100))]
    pub max_retracted: Option<u8>,
    pub totals: Option<TotalRows>,
    /// How many rows the file must have.
    pub expect_count: Option<u64>,
    /// What its first value column of numbers must add up to.
    pub expect_sum: Option<Decimal>,
    /// What the digits of its first key column must add up to, in the last ten places.
    pub expect_hash: Option<u64>,
    #[serde(flatten)]
    pub options: ReadOptions,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub file: Option<DataFile>,
    /// Is told, under the book's lock, how many of the file's keys have been written and how many it has.
    #[serde(skip)]
    pub progress: Option<Progress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LoadReport {
    /// Of the edition.
    pub id: String,
    #[serde(flatten)]
    pub counts: RowCounts,
    #[serde(with = "Strict::<Timestamp>")]
    pub known_at: Timestamp,
    /// The version of the mapping that read it.
    pub mapping: i64,
    /// These bytes were that edition already, so nothing was done.
    pub skipped: bool,
    /// An edition that was known later has the last word.
    pub late: bool,
    pub quarantined: bool,
    /// Why it was quarantined.
    pub reasons: Vec<Fault>,
    /// The types that this file has decided.
    pub types: Option<Types>,
    /// The headers of the columns that were not read.
    pub unused_columns: Vec<String>,
}

enum Plan {
    Known(Box<StoredEdition>),
    Read(Box<Arrival>),
}

/// A file that has been read, and not yet compared with its dataset.
struct Arrival {
    /// This very edition, quarantined or withdrawn.
    earlier: Option<StoredEdition>,
    content: Content,
    terms: Terms,
    parsed: Parsed,
    shelf: Shelf,
}

enum Content {
    /// Its bytes came at this position.
    Stored(i64),
    New(Packed),
}

impl Load {
    pub fn from_file(dataset: &str, path: &Path) -> Result<Self> {
        let (name, file) = (path.display().to_string(), Some(DataFile::at(path)?));
        Ok(Self { dataset: dataset.into(), name, file, ..Self::default() })
    }

    pub(super) fn file(&self) -> Result<&DataFile, Refusal> {
        self.file.as_ref().ok_or_else(|| Code::Invalid.because("a load needs a file"))
    }

    fn shown_name(&self) -> &str {
        if self.name.is_empty() { "file" } else { &self.name }
    }

    /// Changes with whatever a plan depends on.
    fn version(&self, sql: &mut Transaction<'_>) -> Result<[Option<i64>; 3]> {
        let (dataset, size) = (Dataset::find(sql, &self.dataset)?, self.file()?.size as i64);
        let of_bytes = "SELECT max(r.id) FROM edition e JOIN edition_reading r ON r.edition_id = e.position WHERE e.dataset_id = ?1 AND e.size = ?2";
        Ok([
            sql.number(of_bytes, &values![dataset.as_ref().map_or(0, |dataset| dataset.id), size])?,
            sql.number("SELECT max(id) FROM rule_change", &[])?,
            dataset.map(|dataset| dataset.version),
        ])
    }

    /// What the rules, the dataset and this request say, before the file has shown the rest.
    pub(crate) fn mapping(
        &self,
        defined: Option<&Definition>,
        stored: Option<&Mapping>,
    ) -> Result<Mapping, Refusal> {
        let [key, value] = [&self.key, &self.value]
            .map(|names| names.as_ref().map_or(&[][..], |Names(names)| names));
        let mapping = Mapping::of(
            defined,
            stored,
            (key, value),
            self.types.as_ref().unwrap_or(&Types::default()),
        )?;
        Ok(Mapping { totals: self.totals.or(mapping.totals), ..mapping })
    }

    fn plan(&self, sql: &mut Transaction<'_>, settings: &Settings) -> Result<Plan> {
        let (file, rules) = (self.file()?, Rules::read(sql, settings)?);
        let (dataset, defined) =
            (Dataset::find(sql, &self.dataset)?, rules.config.datasets.get(&self.dataset));
        let mapping = self.mapping(defined, dataset.as_ref().map(|dataset| &dataset.mapping))?;
        let definition = defined.cloned().unwrap_or_default();
        let same_bytes = StoredEdition::of_bytes(sql, dataset.as_ref(), file)?;
        let is_this = |edition: &&StoredEdition| {
            self.known_at.is_none_or(|when| {
                edition.stated_at == when.to_string()
                    || edition.known_at == last_instant(settings, when)
            })
        };
        let earlier = same_bytes
            .iter()
            .filter(is_this)
            .max_by_key(|edition| edition.state == ImportState::Imported)
            .cloned();

        let stated = ControlTotals {
            count: self.expect_count,
            sum: self.expect_sum,
            hash: self.expect_hash,
        };
        let mut terms = Terms {
            options: self.options.clone(),
            usual: dataset.as_ref().map_or(Ok(Vec::new()), |dataset| dataset.usual(sql))?,
            is_snapshot: self.snapshot || definition.snapshot,
            max_retracted: self
                .max_retracted
                .or(definition.max_retracted)
                .unwrap_or(DEFAULT_MAX_RETRACTED),
            // Sending a file again without its control totals must not get it out of quarantine.
            controls: earlier
                .iter()
                .filter(|edition| edition.state != ImportState::Imported)
                .flat_map(|edition| edition.terms.controls.clone())
                .collect(),
            is_released: false,
        };
        if !stated.is_empty() && !terms.controls.contains(&stated) {
            terms.controls.push(stated);
        }
        let (shelf, in_file) =
            (Shelf::default(), |malformed| Error::in_file(Path::new(self.shown_name()), malformed));
        let parser = Parser {
            mapping: &mapping,
            options: &terms.options,
            usual: &terms.usual,
            quality: &definition.quality,
            controls: &terms.controls,
            shelf: &shelf,
        };
        if let Some(known) =
            earlier.as_ref().filter(|edition| edition.state == ImportState::Imported)
        {
            self.check_is_a_repeat(known, settings, parser)?;
            return Ok(Plan::Known(known.clone().into()));
        }

        dataset.iter().try_for_each(|dataset| dataset.check_types(sql, &mapping))?;
        let (parsed, content) = std::thread::scope(|threads| {
            let keeping = threads.spawn(|| match same_bytes.first() {
                Some(edition) => Ok::<_, Error>(Content::Stored(edition.file_id)),
                None => {
                    file.sha256()?;
                    let packed = Packed::of(file.open().map_err(in_file)?);
                    Ok(Content::New(packed.map_err(|error| in_file(error.into()))?))
                }
            });
            let parsed = parser.parse(self.shown_name(), file.open().map_err(in_file)?)?;
            let content = keeping.join().expect("packing does not panic")?;
            Ok::<_, Error>((parsed, content))
        })?;
        file.open().map_err(in_file)?;
        if !terms.usual.contains(&parsed.shown) {
            terms.usual.push(parsed.shown.clone());
        }
        Ok(Plan::Read(Arrival { earlier, content, terms, parsed, shelf }.into()))
    }

    /// What is said of known bytes must not be dropped in silence.
    fn check_is_a_repeat(
        &self,
        known: &StoredEdition,
        settings: &Settings,
        parser: Parser<'_>,
    ) -> Result<()> {
        let (id, stored) = (settings.id_of(known.id), &known.terms);
        let differently = |remedy: &str| {
            Err(Code::ReadDifferently
                .because(format!("this file is the edition {id}, which was {remedy}"))
                .into())
        };
        if self.snapshot && !stored.is_snapshot {
            return differently("no snapshot; load it with a new --known-at");
        }
        if self.options.clone().or(&stored.options) != stored.options {
            return differently("read with other options; to change that, reparse it with these");
        }
        if parser.controls.is_empty() || stored.is_released {
            return Ok(());
        }
        let file = self
            .file()?
            .open()
            .map_err(|malformed| Error::in_file(Path::new(self.shown_name()), malformed))?;
        let parser = Parser { options: &stored.options, quality: &Default::default(), ..parser };
        match parser.parse(self.shown_name(), file)?.faults.first() {
            Some(fault) => Err(Code::ControlTotalsMismatch
                .because(format!("{}; this file is the edition {id}, which stands", fault.detail))
                .into()),
            None => Ok(()),
        }
    }

    fn publish(
        &self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        plan: Plan,
        engine: Option<&Engine>,
    ) -> Result<LoadReport> {
        let Arrival { earlier, content, terms, parsed, shelf } = match plan {
            Plan::Read(arrival) => *arrival,
            Plan::Known(known) => {
                let counts = RowCounts { repeats: known.rows as u64, ..RowCounts::default() };
                return Ok(LoadReport {
                    counts,
                    skipped: true,
                    ..LoadReport::of(&known, commit.settings)
                });
            }
        };
        let before = Dataset::find(&mut commit.sql, &self.dataset)?
            .map(|before| before.mapping.columns)
            .unwrap_or_default();
        let guessed = parsed.mapping.guessed.iter().filter(|name| !before.contains_key(*name));
        let types = Types(guessed.map(|name| (name.clone(), parsed.mapping.kind(name))).collect());
        let dataset = Dataset::with_mapping(commit, actor, &self.dataset, &parsed.mapping)?;
        let arrived =
            earlier.clone().map_or_else(|| self.new_edition(commit, &dataset, &content), Ok)?;
        let edition = StoredEdition {
            mapping_version: dataset.version,
            rows: parsed.rows as i64,
            terms,
            ..arrived
        };
        let subject = Subject(&EDITION_LIFECYCLE, edition.id);
        let mut reasons = parsed.faults.clone();
        if earlier.is_some()
            && subject.history(&mut commit.sql)?.iter().any(|step| step.state == "withdrawn")
        {
            reasons.push(Fault::new(
                None,
                "this edition was withdrawn; only a release brings it back",
            ));
        }
        let quarantined = !reasons.is_empty();
        let mut report = LoadReport {
            types: Some(types).filter(|types| !types.0.is_empty()),
            quarantined,
            reasons,
            unused_columns: parsed.unused_columns.clone(),
            ..LoadReport::of(&edition, commit.settings)
        };
        // A retry changes nothing, and leaves no trace.
        if quarantined
            && earlier.as_ref().is_some_and(|earlier| {
                (earlier.state, &earlier.terms) == (ImportState::Quarantined, &edition.terms)
            })
        {
            return Ok(report);
        }

        let added = (!quarantined)
            .then(|| {
                add(
                    commit,
                    &dataset,
                    &edition,
                    (&parsed, &shelf),
                    Helpers { engine, progress: self.progress },
                )
            })
            .transpose()?;
        if let Some((merged, is_late)) = &added {
            (report.counts, report.late) = (merged.counts, *is_late);
        }
        let mut event = json!(report);
        for (field, value) in
            [("dataset", &dataset.name), ("name", &edition.name), ("sha256", &hex(&edition.sha256))]
        {
            event[field] = value.as_str().into();
        }
        subject.advance(
            commit,
            actor,
            if quarantined { "quarantined" } else { "completed" },
            &event,
        )?;
        if earlier.is_none() {
            let StoredEdition { id, file_id, name, sha256, size, known_at, stated_at, .. } =
                &edition;
            let row = values![
                *id,
                dataset.id,
                *file_id,
                name.as_str(),
                &sha256[..],
                *size,
                *known_at,
                Value::unless_empty(stated_at)
            ];
            commit.append(&Rows::one(&EDITION, row))?;
            if let Content::New(packed) = content {
                packed.store(commit, *id)?;
            }
        }
        conclude(commit, &dataset, &edition, added.map(|(merged, _)| merged))?;
        Ok(report)
    }

    fn new_edition(
        &self,
        commit: &Commit<'_>,
        dataset: &Dataset,
        content: &Content,
    ) -> Result<StoredEdition> {
        let (id, file) = (commit.position() + 1, self.file()?);
        let known_at = match self.known_at {
            // Today is not over, and a later load of today must be able to overrule this one.
            Some(when) if when != When::Day(commit.today) => last_instant(commit.settings, when),
            _ => commit.now,
        };
        if known_at.duration_since(commit.now) > MAX_LEAD {
            return Err(Code::Invalid.because(format!("{known_at} is over a year away, and until then the edition would overrule all others; correct the date")).into());
        }
        Ok(StoredEdition {
            id,
            dataset_id: dataset.id,
            file_id: if let Content::Stored(file_id) = content { *file_id } else { id },
            name: Path::new(self.shown_name())
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            sha256: file.sha256()?,
            size: file.size as i64,
            known_at,
            stated_at: self.known_at.map(|when| when.to_string()).unwrap_or_default(),
            state: ImportState::Received,
            mapping_version: dataset.version,
            parser_version: 0,
            terms: Terms::default(),
            rows: 0,
        })
    }
}

impl LoadReport {
    fn of(edition: &StoredEdition, settings: &Settings) -> Self {
        Self {
            id: settings.id_of(edition.id),
            counts: RowCounts::default(),
            known_at: edition.known_at,
            mapping: edition.mapping_version,
            skipped: false,
            late: false,
            quarantined: false,
            reasons: Vec::new(),
            types: None,
            unused_columns: Vec::new(),
        }
    }
}

impl Command for Load {
    const OPERATION: &'static str = "dataset.load";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = LoadReport;

    fn repeats(report: &LoadReport) -> u64 {
        report.counts.repeats
    }

    fn check_form(&self) -> Result<(), Refusal> {
        check_table_name(&self.dataset)?;
        check_prose("the file's name", &self.name, MAX_PROSE_BYTES)?;
        check_percentage(self.max_retracted).and_then(|()| check_options(&self.options))
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LoadReport> {
        let plan = self.plan(&mut commit.sql, commit.settings)?;
        self.publish(commit, by.actor, plan, None)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<LoadReport>> {
        turn.plan_and_publish::<Self, _, _>(
            |sql| self.version(sql),
            |sql| self.plan(sql, &turn.engine().settings),
            |commit, plan| self.publish(commit, turn.call.actor, plan, Some(turn.engine())),
        )
    }
}
