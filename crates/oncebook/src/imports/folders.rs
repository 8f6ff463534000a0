//! Takes the files that arrive in a source's or a dataset's folder. It never moves or deletes one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use globset::{GlobBuilder, GlobMatcher};
use oncebook_core::reconciliation::Service;
use oncebook_core::refusal::Code;
use oncebook_core::rules::Config;
use oncebook_formats::ReadOptions;
use sha2::{Digest, Sha256};

use super::{ImportStatement, import_of_bytes};
use crate::book::{Actor, Call, Engine, execute};
use crate::breaks::{self, NewBreak, Raiser};
use crate::rules::Rules;
use crate::{Error, Result};

/// A file that has changed more recently may still be growing.
pub(super) const SETTLED_AFTER: Duration = Duration::from_secs(10);
/// A change of the rules or a release may have mended a fault meanwhile.
const RETRY_AFTER: Duration = Duration::from_secs(300);
const UNFINISHED: [&str; 6] = [".tmp", ".part", ".filepart", ".partial", ".crdownload", "~"];
const BREAK_KIND: &str = "folder";

/// Takes a file into a source or a dataset, and says whether it was new. It leaves alone the bytes
/// that it has ever had, or a withdrawn file would come back.
type Taker = fn(&Engine, &Actor, &str, &Path) -> Result<bool>;

#[derive(Debug)]
pub(crate) struct Folder {
    /// Of the source or the dataset.
    name: String,
    origin: String,
    take: Taker,
    path: PathBuf,
    pattern: GlobMatcher,
    /// Each file that has been dealt with, as it was then, and why it could not be imported.
    seen: BTreeMap<PathBuf, ((SystemTime, u64), Option<String>)>,
    retried_at: Instant,
    /// What the queue has been told.
    reported: Option<Vec<(String, String)>>,
}

impl Folder {
    pub fn of_sources(config: &Config, base: &Path) -> Result<Vec<Self>> {
        let watched = config.sources.iter().filter_map(|(name, source)| {
            let place = (base.join(source.folder.as_ref()?), source.pattern.as_deref());
            Some(Self::new("source", name, place, import))
        });
        watched.collect()
    }

    pub fn new(
        kind: &str,
        name: &str,
        (path, pattern): (PathBuf, Option<&str>),
        take: Taker,
    ) -> Result<Self> {
        let owner = format!("the {kind} {name:?}");
        Ok(Self {
            name: name.into(),
            origin: format!("folder of {owner}"),
            take,
            path,
            pattern: file_pattern(name, pattern)?,
            seen: BTreeMap::new(),
            retried_at: Instant::now(),
            reported: None,
        })
    }

    /// Returns how many files it took. One that cannot be read is a break while it lies there.
    pub fn collect(&mut self, engine: &Engine, actor: &Actor) -> Result<u64> {
        let (mut taken, mut faults) = (0, Vec::new());
        let files = self.files().unwrap_or_else(|error| {
            faults.push((".".into(), format!("{} cannot be read: {error}", self.path.display())));
            BTreeMap::new()
        });
        self.seen.retain(|path, (state, _)| files.get(path) == Some(state));
        if self.retried_at.elapsed() > RETRY_AFTER {
            self.seen.retain(|_, (_, fault)| fault.is_none());
            self.retried_at = Instant::now();
        }
        let mut settled: Vec<_> = files
            .iter()
            .filter(|(path, (changed, _))| {
                !self.seen.contains_key(*path)
                    && changed.elapsed().is_ok_and(|age| age >= SETTLED_AFTER)
            })
            .collect();
        settled.sort_by_key(|(_, (changed, _))| *changed);
        for (path, state) in settled {
            let fault = match (self.take)(engine, actor, &self.name, path) {
                Err(Error::Refused(refusal)) if refusal.code == Code::Busy => continue,
                Err(error @ Error::Store(_)) => return Err(error),
                outcome => outcome.map(|is_new| taken += u64::from(is_new)).err(),
            };
            self.seen.insert(path.clone(), (*state, fault.map(|fault| fault.to_string())));
        }
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        faults.extend(
            self.seen.iter().filter_map(|(path, (_, fault))| Some((name(path), fault.clone()?))),
        );
        if self.reported.as_ref() != Some(&faults) {
            self.report(engine, actor, &faults)?;
            self.reported = Some(faults);
        }
        Ok(taken)
    }

    fn files(&self) -> std::io::Result<BTreeMap<PathBuf, (SystemTime, u64)>> {
        let mut files = BTreeMap::new();
        for entry in std::fs::read_dir(&self.path)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().to_lowercase();
            let is_wanted = self.pattern.is_match(&name) && is_finished(&name);
            // It may have been moved away just now.
            if let Some(file) =
                std::fs::metadata(entry.path()).ok().filter(|file| is_wanted && file.is_file())
            {
                files.insert(entry.path(), (file.modified()?, file.len()));
            }
        }
        Ok(files)
    }

    fn report(&self, engine: &Engine, actor: &Actor, faults: &[(String, String)]) -> Result<()> {
        engine.write(|commit| {
            let (rules, service) = (Rules::of(commit)?, Service::default());
            let raiser = Raiser {
                kind: BREAK_KIND,
                origin: &self.origin,
                owner: rules.config.engineer_of(&self.name),
                service: &service,
                calendar: &rules.config.bank_calendar(),
            };
            let current = faults
                .iter()
                .map(|(name, fault)| {
                    NewBreak::without_money(name, "unreadable", commit.today, fault)
                })
                .collect();
            breaks::keep_in_step(commit, actor, raiser, current, "cause_gone")
        })
    }
}

pub(crate) fn file_pattern(owner: &str, pattern: Option<&str>) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern.unwrap_or("*")).case_insensitive(true).build();
    Ok(glob
        .map_err(|error| Code::Invalid.because(format!("the pattern of {owner:?}: {error}")))?
        .compile_matcher())
}

pub(super) fn is_finished(name: &str) -> bool {
    !name.starts_with(['.', '~'])
        && !UNFINISHED.iter().any(|end| name.to_lowercase().ends_with(end))
}

fn import(engine: &Engine, actor: &Actor, source: &str, path: &Path) -> Result<bool> {
    let request = ImportStatement::from_file(source, path, ReadOptions::default())?;
    import_new(engine, actor, &request)
}

pub(super) fn import_new(
    engine: &Engine,
    actor: &Actor,
    request: &ImportStatement,
) -> Result<bool> {
    let sha256 = Sha256::digest(&request.content);
    if engine.read(|sql| import_of_bytes(sql, &request.source, &sha256))?.is_some() {
        return Ok(false);
    }
    execute(engine, Call::by(actor), request)?.result?;
    Ok(true)
}
