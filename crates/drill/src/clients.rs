//! A client draws requests, retries them under the same key, and remembers what it was told.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::date;
use serde_json::{Value, json};

use crate::Tally;
use crate::audit::{cents, check_balances};
use crate::stage::{IBAN, SERVERS, Stage, WALLETS};

const GIVE_UP_AFTER: Duration = Duration::from_secs(90);
const BETWEEN_REQUESTS: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Refused,
    /// The client has left without an answer.
    Unknown,
}

/// What a request asked for, under a name that nothing else has.
#[derive(Debug)]
pub struct Effect {
    pub kind: &'static str,
    pub name: String,
    pub cents: i64,
    pub outcome: Outcome,
}

#[derive(Debug, Default)]
pub struct History {
    pub effects: Vec<Effect>,
    pub failures: Vec<String>,
}

pub struct Client<'a> {
    stage: &'a Stage,
    faults: &'a Tally,
    number: usize,
    dice: Rng,
    history: History,
    /// Each will be sent again, in no order.
    messages: Vec<Value>,
    lines: i64,
}

impl<'a> Client<'a> {
    pub fn new(stage: &'a Stage, faults: &'a Tally, number: usize, dice: Rng) -> Self {
        Self {
            stage,
            faults,
            number,
            dice,
            history: History::default(),
            messages: Vec::new(),
            lines: 0,
        }
    }

    pub fn work(mut self, is_over: &AtomicBool) -> History {
        for turn in (0..).take_while(|turn| *turn < 8 || !is_over.load(Ordering::Relaxed)) {
            let (name, cents) = (format!("c{}n{turn}", self.number), self.dice.i64(1..5000));
            // Each kind comes once before chance decides.
            match if turn < 8 { turn } else { self.dice.u64(..30) } {
                0 if turn < 8 || self.dice.u8(..4) == 0 => self.pay(name, cents),
                1 => self.import(),
                2 => self.receive(name, cents),
                3 | 10..=12 => self.hold(name, cents),
                4 | 5 | 13..=16 => self.tell(name, cents),
                6 | 17 => self.read_balances(),
                _ => self.post(name, cents),
            }
            std::thread::sleep(BETWEEN_REQUESTS);
        }
        self.repeat_messages(0);
        self.history
    }

    /// Tries one server after another until one gives an answer that holds.
    fn ask(&mut self, token: usize, path: &str, write: Option<(&str, &Value)>) -> (Outcome, Value) {
        let (began, is_impatient) = (Instant::now(), write.is_some() && self.dice.u8(..10) == 0);
        while began.elapsed() < GIVE_UP_AFTER {
            match self.stage.call(
                self.dice.usize(..SERVERS),
                &self.stage.tokens[token],
                path,
                write,
            ) {
                Some((200..300, reply)) => return (Outcome::Done, reply),
                Some((422, reply)) if reply["code"] == "insufficient_funds" => {
                    return (Outcome::Refused, reply);
                }
                None | Some((409 | 429 | 503, _)) if is_impatient => {
                    self.faults.note("abandoned requests");
                    return (Outcome::Unknown, Value::Null);
                }
                None | Some((409 | 429 | 503, _)) => self.faults.note("retries"),
                Some((status, reply)) => {
                    self.history
                        .failures
                        .push(format!("{path} was answered {status}: {}", reply["detail"]));
                    return (Outcome::Unknown, reply);
                }
            }
            std::thread::sleep(BETWEEN_REQUESTS * 4);
        }
        self.history.failures.push(format!("{path} got no answer in {GIVE_UP_AFTER:?}"));
        (Outcome::Unknown, Value::Null)
    }

    /// Now and then it sends the same again, as if the reply had been lost.
    fn write(&mut self, token: usize, path: &str, key: &str, body: &Value) -> (Outcome, Value) {
        let first = self.ask(token, path, Some((key, body)));
        if first.0 != Outcome::Unknown && self.dice.u8(..5) == 0 {
            self.faults.note("doubled requests");
            let second = self.ask(token, path, Some((key, body)));
            if second.0 != Outcome::Unknown && second != first {
                self.history.failures.push(format!("the key {key} of {path} has had two answers"));
            }
        }
        first
    }

    fn note(&mut self, kind: &'static str, name: String, cents: i64, outcome: Outcome) {
        self.history.effects.push(Effect { kind, name, cents, outcome });
    }

    /// Into a wallet, or out of it, which it may not have the funds for.
    fn entry(&mut self, name: &str, cents: i64, is_a_top_up: bool) -> Value {
        let (wallet, amount) =
            (format!("liabilities:wallet:{}", self.dice.usize(..WALLETS)), euros(cents));
        let [debit, credit] =
            if is_a_top_up { ["assets:cash", &wallet] } else { [&wallet, "assets:cash"] };
        json!({"reference": name, "postings": [{"account": debit, "debit": amount}, {"account": credit, "credit": amount}]})
    }

    fn post(&mut self, name: String, cents: i64) {
        let is_a_top_up = self.dice.u8(..3) == 0;
        let entry = self.entry(&name, cents, is_a_top_up);
        let (outcome, _) = self.write(0, "entries", &name, &entry);
        // Any server shows every write that has been answered.
        if outcome == Outcome::Done && self.dice.u8(..4) == 0 {
            let (read, page) = self.ask(0, &format!("entries?reference={name}"), None);
            if read == Outcome::Done && page["items"].as_array().map(Vec::len) != Some(1) {
                self.history.failures.push(format!("a read has not shown the entry {name} once"));
            }
        }
        self.note("entries", name, cents, outcome);
    }

    fn hold(&mut self, name: String, cents: i64) {
        let entry = self.entry(&name, cents, false);
        let ((mut outcome, hold), action) = (
            self.write(0, "holds", &name, &entry),
            if self.dice.u8(..3) == 0 { "void" } else { "capture" },
        );
        if outcome == Outcome::Done {
            outcome = self
                .write(
                    0,
                    &format!("holds/{}/{action}", hold["id"].as_str().unwrap_or_default()),
                    &name,
                    &json!({}),
                )
                .0;
        }
        self.note("holds", name, cents, if action == "void" { Outcome::Refused } else { outcome });
    }

    fn tell(&mut self, name: String, cents: i64) {
        let message = json!({"specversion": "1.0", "source": "/drill", "id": name, "type": "entry.requested", "data": self.entry(&name, cents, true)});
        let (outcome, _) = self.ask(0, "inbox", Some((&name, &message)));
        self.messages.push(message);
        self.note("messages", name, cents, outcome);
        self.repeat_messages(10);
    }

    fn repeat_messages(&mut self, keep: usize) {
        while self.messages.len() > keep {
            let message = self.messages.swap_remove(self.dice.usize(..self.messages.len()));
            self.faults.note("doubled and shuffled messages");
            self.ask(0, "inbox", Some(("again", &message)));
        }
    }

    fn receive(&mut self, name: String, cents: i64) {
        let day = date(2020, 2, 1) + self.dice.i64(0..28).days();
        let list = json!({"account": "assets:receipts", "receipts": [{"key": name, "loan": "L1", "effective_on": day, "amount": euros(cents)}]});
        let (outcome, _) = self.write(0, "receipts", &name, &list);
        self.note("receipts", name, cents, outcome);
    }

    /// Each file has a new line, and the two before it again.
    fn import(&mut self) {
        self.lines += 1;
        let name = |line: i64| format!("c{}line{line}", self.number);
        let row = |line: i64| {
            format!("{},{},EUR,{}\n", date(2000, 1, 1) + line.days(), euros(line), name(line))
        };
        let file: String = ["date,amount,currency,reference\n".into()]
            .into_iter()
            .chain(((self.lines - 2).max(1)..=self.lines).map(row))
            .collect();
        let (name, path) = (name(self.lines), format!("imports?source=card{}", self.number));
        let (outcome, _) = self.write(0, &path, &name, &file.into());
        self.note("imports", name, self.lines, outcome);
    }

    fn pay(&mut self, name: String, cents: i64) {
        let payee = json!({"reference": name, "name": name, "amount": euros(cents), "iban": IBAN});
        let mut outcome = self.write(0, "runs", &name, &json!({"name": name, "bank": "main", "from": "liabilities:wages", "payees": [payee]})).0;
        if outcome == Outcome::Done {
            outcome = self.write(1, &format!("runs/{name}/approve"), &name, &json!({})).0;
        }
        self.note("payments", name, cents, outcome);
    }

    fn read_balances(&mut self) {
        if let (Outcome::Done, page) = self.ask(0, "accounts?limit=1000", None) {
            let balances = page["items"].as_array().into_iter().flatten().map(|account| {
                (account["name"].as_str().unwrap_or_default(), cents(&account["balance"]))
            });
            self.history
                .failures
                .extend(check_balances(balances).map(|failure| format!("in a read, {failure}")));
        }
    }
}

fn euros(cents: i64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}
