//! Imports the files that arrive in a source's folder. It never moves or deletes one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use globset::{GlobBuilder, GlobMatcher};
use oncebook_core::reconciliation::Service;
use oncebook_core::refusal::Code;
use oncebook_core::rules::Config;
use oncebook_core::text::quoted;
use oncebook_formats::ReadOptions;
use sha2::{Digest, Sha256};

use super::{ImportStatement, import_of_bytes};
use crate::book::{Actor, Call, Engine, execute};
use crate::breaks::{self, NewBreak, Raiser};
use crate::rules::Rules;
use crate::{Error, Result};

/// A file that has changed more recently may still be growing.
const SETTLED_AFTER: Duration = Duration::from_secs(10);
const UNFINISHED: [&str; 6] = [".tmp", ".part", ".filepart", ".partial", ".crdownload", "~"];
const BREAK_KIND: &str = "folder";

#[derive(Debug)]
pub(crate) struct Folder {
    source: String,
    path: PathBuf,
    pattern: GlobMatcher,
    /// Each file that has been dealt with, as it was then, and why it could not be imported.
    seen: BTreeMap<PathBuf, ((SystemTime, u64), Option<String>)>,
    /// What the queue has been told.
    reported: Option<Vec<(String, String)>>,
}

impl Folder {
    pub fn all_in(config: &Config, base: &Path) -> Result<Vec<Self>> {
        let named = config.sources.iter().filter_map(|(name, source)| {
            Some((name, source.folder.as_ref()?, source.pattern.as_deref().unwrap_or("*")))
        });
        named
            .map(|(source, folder, pattern)| {
                let glob = GlobBuilder::new(pattern).case_insensitive(true).build();
                let glob = glob.map_err(|error| {
                    Code::Invalid
                        .because(format!("the pattern of the source {}: {error}", quoted(source)))
                })?;
                Ok(Self {
                    source: source.clone(),
                    path: base.join(folder),
                    pattern: glob.compile_matcher(),
                    seen: BTreeMap::new(),
                    reported: None,
                })
            })
            .collect()
    }

    /// Returns how many files it took. One that cannot be read is a break while it lies there.
    pub fn collect(&mut self, engine: &Engine, actor: &Actor) -> Result<u64> {
        let (mut taken, mut faults) = (0, Vec::new());
        let files = self.files().unwrap_or_else(|error| {
            faults.push((".".into(), format!("{} cannot be read: {error}", self.path.display())));
            BTreeMap::new()
        });
        self.seen.retain(|path, (state, _)| files.get(path) == Some(state));
        let mut settled: Vec<_> = files
            .iter()
            .filter(|(path, (changed, _))| {
                !self.seen.contains_key(*path)
                    && changed.elapsed().is_ok_and(|age| age >= SETTLED_AFTER)
            })
            .collect();
        settled.sort_by_key(|(_, (changed, _))| *changed);
        for (path, state) in settled {
            let fault = match self.import(engine, actor, path) {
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
            let is_wanted = self.pattern.is_match(&name)
                && !name.starts_with(['.', '~'])
                && !UNFINISHED.iter().any(|end| name.ends_with(end));
            // It may have been moved away just now.
            if let Some(file) =
                std::fs::metadata(entry.path()).ok().filter(|file| is_wanted && file.is_file())
            {
                files.insert(entry.path(), (file.modified()?, file.len()));
            }
        }
        Ok(files)
    }

    /// Bytes that the source has ever had are left alone, or a withdrawn file would come back.
    fn import(&self, engine: &Engine, actor: &Actor, path: &Path) -> Result<bool> {
        let request = ImportStatement::from_file(&self.source, path, ReadOptions::default())?;
        let sha256 = Sha256::digest(&request.content);
        if engine.read(|sql| import_of_bytes(sql, &self.source, &sha256))?.is_some() {
            return Ok(false);
        }
        execute(engine, Call::by(actor), &request)?.result?;
        Ok(true)
    }

    fn report(&self, engine: &Engine, actor: &Actor, faults: &[(String, String)]) -> Result<()> {
        engine.write(|commit| {
            let (rules, origin, service) =
                (Rules::of(commit)?, format!("folder of {:?}", self.source), Service::default());
            let raiser = Raiser {
                kind: BREAK_KIND,
                origin: &origin,
                owner: rules.config.engineer_of(&self.source),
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
