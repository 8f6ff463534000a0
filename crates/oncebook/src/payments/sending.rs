//! Sends approved files, and asks about those whose fate is unknown.
//!
//! Only the process that has committed the move to `unknown` sends, and only once. Taking over a lease never sends.

use std::path::Path;

use jiff::SignedDuration;
use oncebook_core::backoff::backoff;
use oncebook_core::text::Text;
use oncebook_store::values;
use serde_json::json;

use super::RUN_LIFECYCLE;
use super::RunState::{Accepted, Approved, Submitted, Unknown};
use super::stored::StoredRun;
use crate::book::lease::{Lease, Patience};
use crate::book::lifecycle::Subject;
use crate::book::pause::Pause;
use crate::book::{Actor, Commit, Engine, Shift, clock, crash_point, random};
use crate::imports::content_of;
use crate::outside::{Exchange, open_exchange};
use crate::rules::Rules;
use crate::{Error, Result};

const FIRST_WAIT: SignedDuration = SignedDuration::from_secs(5);
/// For a bank that checks for duplicates.
const MAX_UNASKED_SENDS: i64 = 4;
/// Business days after the execution date.
const SETTLES_WITHIN: i16 = 3;
const BREAK_KIND: &str = "payment_run";
const CLASSES: [&str; 3] = ["not_sent", "unknown_outcome", "unsettled"];

struct Turn<'a> {
    engine: &'a Engine,
    lease: &'a Lease<'a>,
    id: i64,
}

/// Takes one turn at each of a bank's runs that is due, and returns how many there were.
pub(crate) fn dispatch_runs(
    engine: &Engine,
    bank: &str,
    base: &Path,
    shift: Shift<'_>,
) -> Result<u64> {
    let due = "SELECT d.run_id FROM dispatch d JOIN payment_run r ON r.id = d.run_id WHERE d.due_at <= ?1 AND r.bank = ?2";
    let mut due: Vec<i64> = engine.read(|sql| {
        let now = clock::now(sql)?;
        Ok(sql.all(due, &values![now, bank], |row| row.get(0))?)
    })?;
    due.sort_unstable();
    let (mut turns, patience) = (0, Patience::during(shift));
    for id in due.into_iter().take_while(|_| !shift.is_over()) {
        let job = engine.read(|sql| StoredRun::known(sql, id))?.lease_name();
        let lease = &Lease::on(&job);
        let taken =
            patience.retry(|| lease.hold(engine, || Turn { engine, lease, id }.take(base)))?;
        turns += u64::from(taken == Some(true));
    }
    Ok(turns)
}

impl Turn<'_> {
    fn take(&self, base: &Path) -> Result<bool> {
        let (run, now, rules) = self.engine.read(|sql| {
            Ok((
                StoredRun::known(sql, self.id)?,
                clock::now(sql)?,
                Rules::read(sql, &self.engine.settings)?,
            ))
        })?;
        if run.dispatch.due_at.is_none_or(|due_at| due_at > now) {
            return Ok(false);
        }
        // The way to the bank may have been mended since the approval.
        let bank = rules.config.banks.get(run.bank_name.as_str()).unwrap_or(&run.terms.bank);
        if !run.is_to_be_sent() && run.state != Unknown {
            return self.change(|commit, run| run.report_unsettled(commit)).map(|_| true);
        }
        let exchange = match bank.shadow {
            true => Err("the bank is in shadow mode".into()),
            false => open_exchange(&self.engine.settings, &bank.transport, base),
        };
        match exchange {
            Ok(mut exchange) if run.is_to_be_sent() => {
                self.send(&mut *exchange, bank.checks_duplicates)?
            }
            Ok(mut exchange) => self.ask(&mut *exchange, &run, None, bank.checks_duplicates)?,
            Err(cause) => {
                _ = self.change(|commit, run| {
                    run.set_back(commit, &format!("the bank cannot be reached: {cause}"))
                })?
            }
        }
        Ok(true)
    }

    fn send(&self, exchange: &mut dyn Exchange, checks_duplicates: bool) -> Result<()> {
        crash_point(format_args!("payment.approved"));
        let claimed = self.change(|commit, run| {
            if !run.is_to_be_sent() {
                return Ok(None);
            }
            // Only history orders another copy, and not the row that remembers to send it.
            if run.state != Approved
                && run.last_of(commit, &["sending", "resend_ordered"])?.as_deref()
                    != Some("resend_ordered")
            {
                run.dispatch.must_send = false;
                return Ok(None);
            }
            if Pause::is_on(&mut commit.sql)? {
                return run.set_back(commit, "the book is paused after a restore").map(|()| None);
            }
            if let Err(refusal) = Error::split(run.check_originals(&mut commit.sql))? {
                return run.set_back(commit, &refusal.detail).map(|()| None);
            }
            let last_day = run
                .file
                .as_ref()
                .map(|file| run.terms.bank.calendar().add(file.execute_on, SETTLES_WITHIN));
            if run.state == Approved && last_day < Some(commit.today) {
                return run
                    .set_back(
                        commit,
                        "its execution date is long past; cancel it, and create it anew",
                    )
                    .map(|()| None);
            }
            run.advance(
                commit,
                &Actor::oncebook(),
                "sending",
                json!({"copy": run.dispatch.sends + 1}),
            )?;
            (run.dispatch.sends, run.dispatch.must_send) = (run.dispatch.sends + 1, false);
            let content =
                content_of(&mut commit.sql, run.file.as_ref().map_or(0, |file| file.position))?;
            Ok(Some((run.clone(), content)))
        })?;
        let Some((run, content)) = claimed.flatten() else { return Ok(()) };
        crash_point(format_args!("payment.unsent"));
        let may_finish = || self.change(|_, run| Ok(run.state == Unknown)) == Ok(Some(true));
        let sent = exchange.put(&run.file_name(), &content, &may_finish);
        crash_point(format_args!("payment.sent"));
        match sent {
            Ok(()) => self.change(|commit, run| run.mark_delivered(commit, "sent")).map(drop),
            Err(cause) => self.ask(exchange, &run, Some(cause), checks_duplicates),
        }
    }

    fn ask(
        &self,
        exchange: &mut dyn Exchange,
        run: &StoredRun,
        failure: Option<String>,
        checks_duplicates: bool,
    ) -> Result<()> {
        let found = exchange.has(&run.file_name());
        let asked = self.change(|commit, run| match found {
            _ if run.state != Unknown => Ok(()),
            Ok(true) => run.mark_delivered(commit, "found"),
            // A restored run may have been canceled since, and paid by another.
            Ok(false)
                if checks_duplicates
                    && run.dispatch.sends < MAX_UNASKED_SENDS
                    && run.last_of(commit, &["restored"])?.is_none() =>
            {
                run.advance(
                    commit,
                    &Actor::oncebook(),
                    "resend_ordered",
                    json!({"reason": "the bank checks for duplicates"}),
                )?;
                (run.dispatch.must_send, run.dispatch.due_at) =
                    (true, Some(commit.now + FIRST_WAIT));
                Ok(())
            }
            found => {
                let answer = found.map_or_else(
                    |cause| format!("asking failed: {cause}"),
                    |_| "the file is not to be found there, which proves nothing".into(),
                );
                run.set_back(
                    commit,
                    &failure.map_or(answer.clone(), |cause| {
                        format!("sending failed: {cause}; {answer}")
                    }),
                )
            }
        });
        asked.map(drop)
    }

    /// `None` if the lease has been lost, and then nothing is changed.
    fn change<T>(
        &self,
        work: impl FnOnce(&mut Commit<'_>, &mut StoredRun) -> Result<T>,
    ) -> Result<Option<T>> {
        self.engine.write(|commit| {
            if !self.lease.renew(commit)? {
                return Ok(None);
            }
            let mut run = StoredRun::known(&mut commit.sql, self.id)?;
            let done = work(commit, &mut run)?;
            run.save_dispatch(commit).map(|()| Some(done))
        })
    }
}

impl StoredRun {
    fn is_to_be_sent(&self) -> bool {
        self.state == Approved || self.dispatch.must_send
    }

    fn last_of(&self, commit: &mut Commit<'_>, transitions: &[&str]) -> Result<Option<Text>> {
        let history = Subject(&RUN_LIFECYCLE, self.id).history(&mut commit.sql)?;
        Ok(history
            .into_iter()
            .map(|step| step.transition)
            .rfind(|name| transitions.contains(&name.as_str())))
    }

    pub fn mark_delivered(&mut self, commit: &mut Commit<'_>, how: &str) -> Result<()> {
        if self.state == Unknown {
            self.advance(commit, &Actor::oncebook(), "delivered", json!({"how": how}))?;
            self.rest(commit, &Actor::oncebook())?;
        }
        Ok(())
    }

    /// Ends all sending and asking, and its breaks. What is in flight is looked at again when it should have settled.
    pub fn rest(&mut self, commit: &mut Commit<'_>, actor: &Actor) -> Result<()> {
        for class in CLASSES {
            self.alarm(BREAK_KIND, class).clear(commit, actor, &self.state.to_string())?;
        }
        let is_awaited = matches!(self.state, Submitted | Accepted) && self.dispatch.in_flight > 0;
        let last_day = self.file.iter().filter(|_| is_awaited).map(|file| {
            self.terms.bank.calendar().add(file.execute_on.max(commit.today), SETTLES_WITHIN)
        });
        self.dispatch.due_at = last_day.filter_map(|day| commit.settings.end_of(day)).next();
        (self.dispatch.must_send, self.dispatch.failures, self.dispatch.problem) = (false, 0, None);
        Ok(())
    }

    pub fn set_back(&mut self, commit: &mut Commit<'_>, cause: &str) -> Result<()> {
        let (class, what) = match self.state {
            Unknown => (
                "unknown_outcome",
                "may or may not have reached the bank; ask there before you order a resend",
            ),
            Approved | Submitted if self.is_to_be_sent() => ("not_sent", "has not been sent"),
            _ => return Ok(()),
        };
        tracing::warn!(run = %self.name, cause, "a payment run is held up");
        self.dispatch.failures += 1;
        self.dispatch.problem = Some(cause.into());
        self.dispatch.due_at =
            Some(commit.now + backoff(FIRST_WAIT, self.dispatch.failures as u32, random::<1>()[0]));
        self.raise(commit, class, &format!("{what} ({cause})"))
    }

    fn report_unsettled(&mut self, commit: &mut Commit<'_>) -> Result<()> {
        if self.is_to_be_sent()
            || self.dispatch.due_at.take_if(|due_at| *due_at <= commit.now).is_none()
        {
            return Ok(());
        }
        self.raise(
            commit,
            "unsettled",
            &format!("has {} payments that no statement shows", self.dispatch.in_flight),
        )
    }

    fn raise(&self, commit: &mut Commit<'_>, class: &str, what: &str) -> Result<()> {
        let description = format!(
            "the run {} of {} {} {what}",
            self.name,
            self.currency.amount(self.total_minor),
            self.currency
        );
        self.alarm(BREAK_KIND, class).raise(
            commit,
            class,
            &description,
            self.terms.bank.owner.as_deref(),
        )
    }
}
