//! Judges the book, the webhook and the bank's own log by what the clients were told.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::clients::{Effect, History, Outcome};
use crate::stage::Stage;
use crate::{CLIENTS, Report};

const SETTLES_WITHIN: Duration = Duration::from_secs(60);
const MAX_FAILURES: usize = 20;

struct Audit<'a> {
    stage: &'a Stage,
    report: Report,
    /// Under each name, the amount of each effect that there is.
    found: HashMap<String, Vec<i64>>,
}

pub fn cents(amount: &Value) -> i64 {
    amount.as_str().and_then(|amount| amount.replace('.', "").parse().ok()).unwrap_or(0)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn on_normal_side(account: &str, debit: i64) -> i64 {
    if account.starts_with("assets") || account.starts_with("expenses") { debit } else { -debit }
}

/// They conserve value, and no wallet is overdrawn.
pub fn check_balances<'a>(balances: impl Iterator<Item = (&'a str, i64)>) -> Option<String> {
    let mut sum = 0;
    for (account, balance) in balances {
        if account.starts_with("liabilities:wallet") && balance < 0 {
            return Some(format!("{account} is overdrawn"));
        }
        sum += on_normal_side(account, balance);
    }
    (sum != 0).then(|| format!("debits and credits differ by {sum}"))
}

pub fn judge(stage: &Stage, histories: &[History]) -> io::Result<Report> {
    let mut audit = Audit { stage, report: Report::default(), found: HashMap::new() };
    histories
        .iter()
        .flat_map(|history| &history.failures)
        .for_each(|failure| audit.fail(failure.clone()));
    let events = audit.wait_until_settled()?;
    audit.replay_the_journal(&events)?;
    for line in (0..CLIENTS)
        .map(|client| audit.list(&format!("lines?source=card{client}&"), "items"))
        .collect::<io::Result<Vec<_>>>()?
        .concat()
    {
        audit
            .found
            .entry(text(&line["reference"]).into())
            .or_default()
            .push(cents(&line["amount"]));
    }
    let waiting = audit.read_the_banks_log()?;
    histories
        .iter()
        .flat_map(|history| &history.effects)
        .for_each(|effect| audit.account_for(effect, waiting.contains(&effect.name)));
    for (name, _) in std::mem::take(&mut audit.found)
        .into_iter()
        .filter(|(name, effects)| name != "L1" && !effects.is_empty())
    {
        audit.report.doubled += 1;
        audit.fail(format!("{name} has an effect that no client asked for"));
    }
    for violation in stage.run("verify")?["violations"].as_array().into_iter().flatten() {
        audit.fail(format!("verify: {}", text(&violation["detail"])));
    }
    Ok(audit.report)
}

impl Audit<'_> {
    fn fail(&mut self, failure: String) {
        self.report.failures.extend((self.report.failures.len() < MAX_FAILURES).then_some(failure));
    }

    fn get(&self, path: &str) -> io::Result<Value> {
        match self.stage.call(0, &self.stage.tokens[0], path, None) {
            Some((200, reply)) => Ok(reply),
            other => Err(io::Error::other(format!("the drill cannot read {path}: {other:?}"))),
        }
    }

    /// `path` ends where another parameter can follow.
    fn list(&self, path: &str, field: &str) -> io::Result<Vec<Value>> {
        let (mut all, mut after) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("{path}limit=1000{after}"))?;
            let items = page[field].as_array_mut().map(std::mem::take).unwrap_or_default();
            let is_the_end = page["next"].is_null() || field == "events" && items.is_empty();
            all.extend(items);
            after = format!("&after={}", text(&page["next"]));
            if is_the_end {
                return Ok(all);
            }
        }
    }

    /// Until all work is done or has its break. Gives the feed.
    fn wait_until_settled(&mut self) -> io::Result<Vec<Value>> {
        let began = Instant::now();
        loop {
            let troubled: HashSet<String> = self
                .list("breaks?", "items")?
                .iter()
                .map(|open| text(&open["subject"]).to_owned())
                .collect();
            let is_at_rest = |run: &Value| {
                matches!(text(&run["state"]), "draft" | "completed")
                    || run["state"] == "unknown" && troubled.contains(text(&run["name"]))
            };
            let restless = self.list("runs?", "items")?.into_iter().find(|run| !is_at_rest(run));
            let is_late = began.elapsed() > SETTLES_WITHIN;
            if is_late || restless.is_none() && self.get("subscribers/drill")?["lag"] == 0 {
                restless.iter().for_each(|run| {
                    self.fail(format!("the run {} is still {}", run["name"], run["state"]))
                });
                let events = self.list("events?", "events")?;
                if is_late
                    || self.get("subscribers/drill")?["delivered"] == events[events.len() - 1]["id"]
                {
                    self.check_deliveries(&events);
                    return Ok(events);
                }
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    fn check_deliveries(&mut self, events: &[Value]) {
        let mut delivered = self.stage.delivered.lock().clone();
        // The webhook was added by the second event.
        for event in events
            .iter()
            .skip_while(|event| event["type"] != "subscriber.added")
            .skip(1)
            .filter(|event| !delivered.remove(text(&event["id"])))
            .collect::<Vec<_>>()
        {
            self.report.lost += 1;
            self.fail(format!("the event {} never reached the webhook", event["id"]));
        }
        let last =
            |id: &str| id.rsplit('-').next().and_then(|position| position.parse::<usize>().ok());
        // Later ones may have come since the feed was read.
        for id in delivered.iter().filter(|id| {
            last(id) <= Some(events.len()) && events.iter().all(|event| event["id"] != **id)
        }) {
            self.fail(format!("the webhook has had an event {id} that the book has not"));
        }
        self.report.events = events.len() as u64;
    }

    fn replay_the_journal(&mut self, events: &[Value]) -> io::Result<()> {
        let mut balances = BTreeMap::<&str, i64>::new();
        for entry in events
            .iter()
            .filter(|event| event["type"] == "entry.posted")
            .map(|event| &event["data"])
        {
            for posting in entry["postings"].as_array().into_iter().flatten() {
                let (account, debit) = (
                    text(&posting["account"]),
                    cents(&posting["debit"]) - cents(&posting["credit"]),
                );
                *balances.entry(account).or_default() += on_normal_side(account, debit);
                if matches!(account, "assets:cash" | "assets:receipts") {
                    self.found
                        .entry(text(&entry["reference"]).into())
                        .or_default()
                        .push(debit.abs());
                }
            }
            check_balances(balances.iter().map(|(account, balance)| (*account, *balance)))
                .into_iter()
                .for_each(|failure| self.fail(format!("after {}, {failure}", entry["id"])));
        }
        let known_at = text(&events[events.len() - 1]["time"]);
        for account in self
            .list(&format!("accounts?known_at={known_at}&"), "items")?
            .iter()
            .chain(&self.list("accounts?prefix=liabilities:wallet&", "items")?)
        {
            if cents(&account["balance"])
                != balances.get(text(&account["name"])).copied().unwrap_or(0)
            {
                self.fail(format!(
                    "the balance of {} is not the sum of the entries in the feed",
                    account["name"]
                ));
            }
        }
        Ok(())
    }

    /// Gives the runs that wait for a person.
    fn read_the_banks_log(&mut self) -> io::Result<HashSet<String>> {
        let (mut executed, mut waiting) = (HashMap::<String, Vec<i64>>::new(), HashSet::new());
        for line in std::fs::read_to_string(self.stage.folder.path().join("bank/executed.jsonl"))
            .unwrap_or_default()
            .lines()
        {
            let paid: Value = serde_json::from_str(line)?;
            executed
                .entry(text(&paid["id"]).into())
                .or_default()
                .push(cents(&paid["amount"]).abs());
        }
        for run in self.list("runs?", "items")? {
            let name = text(&run["name"]);
            let times = executed
                .remove(text(&self.get(&format!("payments/{name}"))?["end_to_end_id"]))
                .unwrap_or_default();
            if run["state"] != "unknown" && (run["state"] == "completed") == times.is_empty() {
                self.fail(format!(
                    "the run {name} is {}, and the bank has paid it {} times",
                    run["state"],
                    times.len()
                ));
            }
            waiting.extend((run["state"] == "unknown").then(|| name.to_owned()));
            self.found.insert(name.into(), times);
        }
        executed.keys().for_each(|id| {
            self.fail(format!("the bank has paid {id}, which the book does not know"))
        });
        self.report.waiting_runs = waiting.len() as u64;
        Ok(waiting)
    }

    fn account_for(&mut self, Effect { kind, name, cents, outcome }: &Effect, is_waiting: bool) {
        let found = self.found.remove(name).unwrap_or_default();
        let (least, most) = match outcome {
            Outcome::Done => (usize::from(!is_waiting), 1),
            Outcome::Refused => (0, 0),
            Outcome::Unknown => (0, 1),
        };
        *self.report.requests.entry(kind).or_default() += 1;
        self.report.lost += u64::from(found.len() < least);
        self.report.doubled += u64::from(found.len() > most);
        if !(least..=most).contains(&found.len()) || found.iter().any(|own| own != cents) {
            self.fail(format!("{name}, among the {kind}, was {outcome:?} for {cents} cents, and has the effects {found:?}"));
        }
    }
}
