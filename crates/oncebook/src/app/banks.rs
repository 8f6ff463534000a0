//! The background work with banks and SFTP servers: fetching their files, applying them, and sending ours.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use oncebook_core::payment::Transport;
use parking_lot::Mutex;

use super::Book;
use crate::book::crew::each_on_a_thread;
use crate::book::{Actor, Shift};
use crate::breaks::Alarm;
use crate::imports::{fetch_files, file_pattern};
use crate::outside::{Exchange, Sftp, USUAL_TIMEOUT, open_exchange};
use crate::payments::{apply_answers, dispatch_runs};
use crate::rules::Rules;
use crate::{Error, Result};

const ROUND: Duration = Duration::from_millis(500);
/// Between visits to another's server.
const FETCH_EVERY: Duration = Duration::from_secs(30);
const OUTAGE_MAY_LAST: Duration = Duration::from_secs(15 * 60);

impl Book {
    /// Returns how many files were fetched, applied and sent.
    pub(super) fn deal_with_banks(&self, shift: Shift<'_>) -> Result<u64> {
        let known = Mutex::new(Rules::default());
        let rules = || {
            let mut rules = known.lock();
            rules.refresh(&self.engine).map(|()| rules.clone())
        };
        let wanted = || {
            let config = rules()?.config;
            let sources = config.sources.into_iter().filter(|(_, source)| source.sftp.is_some());
            Ok(config.banks.into_keys().chain(sources.map(|(name, _)| name)).collect())
        };
        each_on_a_thread(shift, wanted, |name: String| {
            let (mut done, mut tried_at, mut worked_at) = (0, None::<Instant>, Instant::now());
            loop {
                let rules = rules()?;
                let (bank, base) = (rules.config.banks.get(&name), self.base_of(&rules, &name));
                let is_local = bank.is_some_and(|bank| bank.transport.folder.is_some());
                let mut fetched = Ok(0);
                if tried_at.is_none_or(|then| {
                    then.elapsed() > if is_local { ROUND * 2 } else { FETCH_EVERY }
                }) {
                    fetched = self.fetch(&rules, &name, base.as_ref());
                    self.follow_outage(
                        &name,
                        &fetched,
                        (tried_at.replace(Instant::now()), &mut worked_at),
                    )?;
                }
                // Answers come first: one may make a resend needless.
                if bank.is_some() {
                    done += apply_answers(&self.engine, &rules, &name)?;
                    done += base
                        .map_or(Ok(0), |base| dispatch_runs(&self.engine, &name, &base, shift))?;
                }
                if shift.is_once() {
                    return fetched.map(|fetched| done + fetched);
                }
                shift.rest(ROUND);
                if shift.is_over() {
                    return Ok(done);
                }
            }
        })
    }

    /// Only a process whose own config has the bank knows where its folder is.
    fn base_of(&self, rules: &Rules, name: &str) -> Option<PathBuf> {
        match &rules.config.banks.get(name)?.transport {
            Transport { folder: Some(_), .. } => self.bases.lock().get(name).cloned(),
            _ => Some(PathBuf::new()),
        }
    }

    fn fetch(&self, rules: &Rules, name: &str, base: Option<&PathBuf>) -> Result<u64> {
        let (settings, source) = (&self.engine.settings, rules.config.sources.get(name));
        let exchange = match (
            source.and_then(|source| source.sftp.as_ref()),
            rules.config.banks.get(name).zip(base),
        ) {
            (Some(place), _) => Sftp::connect(settings, place, USUAL_TIMEOUT)
                .map(|sftp| Box::new(sftp) as Box<dyn Exchange>),
            (None, Some((bank, base))) => open_exchange(settings, &bank.transport, base),
            (None, None) => return Ok(0),
        };
        let mut exchange = exchange.map_err(|cause| {
            Error::outside(format!("the files of {name} cannot be fetched: {cause}"))
        })?;
        fetch_files(
            &self.engine,
            name,
            &mut *exchange,
            &file_pattern(name, source.and_then(|source| source.pattern.as_deref()))?,
        )
    }

    fn follow_outage(
        &self,
        name: &str,
        fetched: &Result<u64>,
        (tried_at, worked_at): (Option<Instant>, &mut Instant),
    ) -> Result<()> {
        let alarm = Alarm { kind: "fetching", origin: name, subject: name };
        match fetched {
            Ok(_)
                if tried_at
                    .is_none_or(|then| then > std::mem::replace(worked_at, Instant::now())) =>
            {
                self.engine.write(|commit| alarm.clear(commit, &Actor::oncebook(), "cause_gone"))
            }
            Ok(_) => Ok(()),
            Err(error) => {
                tracing::warn!(%error, "background work failed");
                let raise = |commit: &mut crate::book::Commit<'_>| {
                    alarm.raise(commit, "unreachable", &error.to_string(), None)
                };
                if worked_at.elapsed() > OUTAGE_MAY_LAST {
                    self.engine.write(raise)
                } else {
                    Ok(())
                }
            }
        }
    }
}
