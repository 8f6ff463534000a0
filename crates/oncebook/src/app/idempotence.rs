//! Loads the same files in several untidy ways, each into a scratch book, and compares the results.

use std::io::Write;
use std::path::Path;

use jiff::civil::date;
use jiff::{Span, ToSpan};
use oncebook_core::dataset::{Definition, Names, TotalRows, Types, When};
use oncebook_core::quality::Quality;
use oncebook_core::refusal::Code;
use oncebook_core::rules::Config;
use oncebook_core::spelling::{Spelling, hex};
use oncebook_formats::ReadOptions;
use oncebook_formats::observations::ObservationFile;
use oncebook_store::Location;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Book;
use crate::book::{Actor, BookOptions, Call, Permission, Role};
use crate::datasets::{DataFile, GetDataset, Load, QueryDataset};
use crate::rules::Rules;
use crate::{Error, Result};

/// Each trial reads the rows as they were after each file, so its time grows with the square of this.
const MAX_FILES: usize = 100;

/// Load files once, twice, shuffled, split and killed halfway, in scratch books, and compare the
/// results. The files are successive editions, the earliest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckIdempotent {
    /// One that the rules define. Without it, give the key.
    pub dataset: Option<String>,
    /// The columns that make the record key.
    pub key: Option<Names>,
    /// By default, all other columns of the first file.
    pub value: Option<Names>,
    /// Those that the first file's cells should not decide.
    pub types: Option<Types>,
    /// Each file holds the whole dataset.
    #[serde(default)]
    pub snapshot: bool,
    pub totals: Option<TotalRows>,
    #[serde(flatten)]
    pub options: ReadOptions,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct TrialReport {
    /// Every trial ends with the same data.
    pub ok: bool,
    pub trials: Vec<Trial>,
}

/// What [`check_idempotent`] needs of its surroundings.
pub trait TestBench {
    /// A place that holds nothing, for the trial of that name.
    fn scratch_book(&self, trial: &str) -> Result<Location>;

    /// Starts `load` on `file` in another process, and kills that when half the keys are written.
    fn kill_halfway(&self, trial: &str, load: &Load, file: &Path) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Trial {
    pub name: &'static str,
    pub loads: usize,
    /// The keys that have a value at the end.
    pub rows: u64,
    pub revisions: u64,
    /// Of the normalized rows as they were known after each file.
    pub checksum: String,
    /// It ends as the first trial does.
    pub same: bool,
}

impl CheckIdempotent {
    pub const NEEDS: Permission = Role::Operator.on_the_whole_book();
}

impl Book {
    /// Like [`check_idempotent`], with the book's datasets and profiles. It changes nothing here.
    pub fn check_idempotent(
        &self,
        actor: &Actor,
        files: &[(String, DataFile)],
        request: CheckIdempotent,
        bench: &dyn TestBench,
    ) -> Result<TrialReport> {
        actor.require(CheckIdempotent::NEEDS)?;
        check_idempotent(files, request, &Rules::in_force(&self.engine)?.config, bench)
    }
}

/// Each file comes with its name, for messages. `config` may define the dataset.
pub fn check_idempotent(
    files: &[(String, DataFile)],
    request: CheckIdempotent,
    config: &Config,
    bench: &dyn TestBench,
) -> Result<TrialReport> {
    if !(1..=MAX_FILES).contains(&files.len()) {
        return Err(Code::Invalid.because(format!("give 1 to {MAX_FILES} files")).into());
    }
    if request.key.is_none()
        && request.dataset.as_ref().is_none_or(|name| !config.datasets.contains_key(name))
    {
        return Err(Code::Invalid
            .because("give the key, or a dataset that the rules define")
            .into());
    }
    let CheckIdempotent { dataset, key, value, types, snapshot, totals, options } = request;
    let (dataset, options) = (dataset.unwrap_or("trial".into()), config.complete(&options));
    let load = &Load { dataset, key, value, types, snapshot, totals, options, ..Load::default() };
    let defined = config.datasets.get(&load.dataset).cloned();
    let snapshot = load.snapshot || defined.as_ref().is_some_and(|defined| defined.snapshot);
    // Half a file would miss an expected count, and would be no snapshot.
    let defined = defined.map(|defined| Definition {
        quality: Quality::default(),
        snapshot: false,
        ..defined
    });
    let rules = Config {
        datasets: defined.iter().map(|defined| (load.dataset.clone(), defined.clone())).collect(),
        ..Config::default()
    };
    let trials = Trials {
        bench,
        options: BookOptions { rules, ..BookOptions::default() },
        name: &load.dataset,
        editions: files.len(),
    };
    let edition = |(at, (name, file)): (usize, &(String, DataFile))| Load {
        name: name.clone(),
        file: Some(file.clone()),
        known_at: Some(day_of(at)),
        snapshot,
        max_retracted: Some(100),
        ..load.clone()
    };
    let loads: Vec<Load> = files.iter().enumerate().map(edition).collect();

    let (once, book) = trials.run("once", &loads, |_, _| Ok(()))?;
    let mapping = book
        .query(&Actor::oncebook(), &GetDataset { name: load.dataset.clone() })?
        .mapping
        .unwrap_or_default();
    let types =
        Types(mapping.typed_names().into_iter().map(|(name, kind)| (name.into(), kind)).collect());
    let (mut shuffled, mut split, mut usual) = (Vec::new(), Vec::new(), Vec::new());
    for load in &loads {
        let in_file = |malformed| Error::in_file(Path::new(&load.name), malformed);
        let file = load.file.as_ref().expect("it was given one").open().map_err(in_file)?;
        let mut file =
            ObservationFile::open(file, mapping.clone(), &load.options, &usual).map_err(in_file)?;
        let width = mapping.names().count();
        let mut rows = (file.read(Vec::new, |rows, row| {
            rows.push(csv_line((0..width).map(|column| row.written(column))));
            Ok(())
        }))
        .map_err(in_file)?;
        let options = ReadOptions { encoding: "utf-8".parse().ok(), ..file.understood() };
        usual.push(options.clone());
        let rewritten = |rows: &[Vec<u8>], snapshot| {
            let file =
                Some(DataFile::of_bytes(&[csv_line(mapping.names()), rows.concat()].concat())?);
            let (value, types) = (Some(Names(mapping.value.clone())), Some(types.clone()));
            Ok::<_, Error>(Load {
                file,
                value,
                types,
                snapshot,
                options: options.clone(),
                ..load.clone()
            })
        };
        let (first, second) = rows.split_at(rows.len() / 2);
        split.extend([rewritten(second, snapshot)?, rewritten(first, false)?]);
        rows.sort_by_cached_key(|row| Spelling::new("shuffle").bytes(row).finish());
        shuffled.push(rewritten(&rows, snapshot)?);
    }
    shuffled.reverse();

    let kill = |at: usize, book: &Book| {
        let before = trials.outcome("killed", 0, book)?;
        bench.kill_halfway(
            "killed",
            &Load { file: None, ..loads[at].clone() },
            &files[at].1.path,
        )?;
        match trials.outcome("killed", 0, book)? == before {
            true => Ok(()),
            false => Err(Code::WrongState.because("a killed load has left rows behind").into()),
        }
    };
    let mut found = vec![
        once.clone(),
        trials.run("twice", &[&loads[..], &loads].concat(), |_, _| Ok(()))?.0,
        trials.run("shuffled", &shuffled, |_, _| Ok(()))?.0,
        trials.run("split", &split, |_, _| Ok(()))?.0,
        trials.run("killed", &loads, kill)?.0,
    ];
    for trial in &mut found {
        // Revisions are numbered as they arrive, and half a snapshot retracts what the other half restates.
        let may_differ =
            files.len() > 1 && (trial.name == "shuffled" || trial.name == "split" && snapshot);
        trial.same = (trial.rows, &trial.checksum) == (once.rows, &once.checksum)
            && (may_differ || trial.revisions == once.revisions);
    }
    Ok(TrialReport { ok: found.iter().all(|trial| trial.same), trials: found })
}

struct Trials<'a> {
    bench: &'a dyn TestBench,
    options: BookOptions,
    name: &'a str,
    editions: usize,
}

impl Trials<'_> {
    fn run(
        &self,
        name: &'static str,
        loads: &[Load],
        before_each: impl Fn(usize, &Book) -> Result<()>,
    ) -> Result<(Trial, Book)> {
        let actor = Actor::oncebook();
        let book = Book::init(&self.bench.scratch_book(name)?, &self.options, &actor)?;
        for (at, load) in loads.iter().enumerate() {
            before_each(at, &book)?;
            book.execute(Call::by(&actor), load)?;
        }
        Ok((self.outcome(name, loads.len(), &book)?, book))
    }

    fn outcome(&self, trial: &'static str, loads: usize, book: &Book) -> Result<Trial> {
        let (actor, name, mut digest) =
            (Actor::oncebook(), self.name.to_owned(), Digest(Spelling::default()));
        let summary = Error::split(book.query(&actor, &GetDataset { name: name.clone() }))?
            .ok()
            .map(|found| found.summary);
        for at in (0..self.editions).filter(|_| summary.is_some()) {
            let query = QueryDataset {
                name: name.clone(),
                as_of: Some(day_of(at)),
                normalized: true,
                ..QueryDataset::default()
            };
            book.read_dataset(&actor, &query, &mut digest)?;
        }
        let (rows, revisions) = summary.map_or((0, 0), |summary| (summary.rows, summary.revisions));
        Ok(Trial {
            name: trial,
            loads,
            rows,
            revisions,
            checksum: hex(&digest.0.finish()[..8]),
            same: true,
        })
    }
}

/// Equal rows are written in equal pieces.
struct Digest(Spelling);

impl Write for Digest {
    fn write(&mut self, piece: &[u8]) -> std::io::Result<usize> {
        self.0.bytes(piece);
        Ok(piece.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn day_of(edition: usize) -> When {
    let days: Span = (edition as i64).days();
    When::Day(date(2000, 1, 1).saturating_add(days))
}

fn csv_line<'a>(cells: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let quoted: Vec<_> = cells.map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).collect();
    (quoted.join(",") + "\n").into_bytes()
}
