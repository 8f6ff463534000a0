//! A bank to rehearse with. It shares nothing with a book but files, and logs each payment that it executes.

mod answers;
mod http;
mod order;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use oncebook_core::decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::order::Order;

/// By which a sandbox book knows it.
const MARK: &str = ".sandbox-bank";

/// How it misbehaves.
#[derive(Clone, Debug, Default)]
pub struct Conduct {
    pub check_duplicates: bool,
    pub time_out: bool,
    pub lose_reply: bool,
    pub late_seconds: u32,
    pub say_pending: bool,
    pub lump: bool,
    /// Account numbers or end-to-end ids, like the next.
    pub reject: Vec<String>,
    pub send_back: Vec<String>,
}

#[derive(Debug)]
pub struct Bank {
    folder: PathBuf,
    conduct: Conduct,
    state: State,
}

#[derive(Debug, Serialize, Deserialize)]
struct State {
    balance: Decimal,
    answers_made: u64,
    /// By its id, when each file is admitted to have come.
    known: BTreeMap<String, Timestamp>,
    /// The answers in `held/`, and when each is due.
    held: BTreeMap<String, Timestamp>,
}

impl Bank {
    pub fn open(folder: PathBuf, opening_balance: Decimal, conduct: Conduct) -> io::Result<Self> {
        for part in ["in", "out", "held", "taken"] {
            fs::create_dir_all(folder.join(part))?;
        }
        fs::write(folder.join("in").join(MARK), "")?;
        let state = match fs::read(folder.join("state.json")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => State {
                balance: opening_balance,
                answers_made: 0,
                known: BTreeMap::new(),
                held: BTreeMap::new(),
            },
            saved => serde_json::from_slice(&saved?)?,
        };
        let bank = Self { folder, conduct, state };
        bank.save().map(|()| bank)
    }

    /// Admits to every file, and makes every answer due.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let State { known, held, .. } = &mut self.state;
        known
            .values_mut()
            .chain(held.values_mut())
            .for_each(|due_at| *due_at = Timestamp::UNIX_EPOCH);
        self.save()
    }

    /// Takes each finished file out of `out/`, gives out the answers that are due, and returns how many it took.
    pub fn work(&mut self) -> io::Result<u64> {
        let files = names_in(&self.folder.join("out"))?;
        for name in &files {
            let taken = self
                .folder
                .join("taken")
                .join(format!("{}-{name}", Timestamp::now().as_nanosecond()));
            fs::rename(self.folder.join("out").join(name), &taken)?;
            match Order::read(&fs::read(taken)?) {
                Ok(order) => self.take(&order)?,
                Err(cause) => eprintln!("{name} is refused: {cause}"),
            }
        }
        let due: Vec<_> =
            self.state.held.extract_if(.., |_, due_at| *due_at <= Timestamp::now()).collect();
        for (name, _) in &due {
            fs::rename(self.folder.join("held").join(name), self.folder.join("in").join(name))?;
        }
        if !due.is_empty() {
            self.save()?;
        }
        Ok(files.len() as u64)
    }

    fn take(&mut self, order: &Order) -> io::Result<()> {
        let due_at = Timestamp::now() + SignedDuration::from_secs(self.conduct.late_seconds.into());
        let is_duplicate =
            self.conduct.check_duplicates && self.state.known.contains_key(&order.id);
        self.state.known.entry(order.id.clone()).or_insert(due_at);
        let is_named = |names: &[String], payment: &order::Payment| {
            names.iter().any(|name| payment.account == name || payment.id == name)
        };
        let (rejected, paid): (Vec<_>, Vec<_>) = order
            .payments
            .iter()
            .filter(|_| !is_duplicate)
            .partition(|payment| !order.is_nacha() && is_named(&self.conduct.reject, payment));
        // An ACH entry cannot be rejected, only returned.
        let is_returned = |payment: &&order::Payment| {
            is_named(&self.conduct.send_back, payment) || is_named(&self.conduct.reject, payment)
        };
        let returned: Vec<_> = paid.iter().copied().filter(is_returned).collect();
        let line = |payment: &&order::Payment| {
            format!(
                "{}\n",
                json!({"file": order.id, "id": payment.id, "account": payment.account, "amount": payment.amount})
            )
        };
        let mut log =
            File::options().create(true).append(true).open(self.folder.join("executed.jsonl"))?;
        log.write_all(paid.iter().map(line).collect::<String>().as_bytes())?;

        let mut answers = Vec::new();
        if !order.is_nacha() {
            let status = match (is_duplicate, self.conduct.say_pending, rejected.is_empty()) {
                (true, ..) => "RJCT",
                (_, true, _) => "PDNG",
                (_, _, true) => "ACCP",
                _ => "PART",
            };
            answers.push(("status.xml", answers::status(order, status, &rejected)));
        } else if !returned.is_empty() {
            answers.push(("returns.ach", answers::returns(order, &returned)?));
        }
        if !paid.is_empty() {
            let number = self.state.answers_made;
            answers.push((
                "statement.xml",
                answers::statement(
                    order,
                    number,
                    &mut self.state.balance,
                    self.conduct.lump,
                    (&paid, &returned),
                ),
            ));
        }
        for (kind, content) in answers {
            self.state.answers_made += 1;
            let name = format!("{:06}-{kind}", self.state.answers_made);
            fs::write(self.folder.join("held").join(&name), content)?;
            self.state.held.insert(name, due_at);
        }
        self.save()
    }

    fn save(&self) -> io::Result<()> {
        fs::write(self.folder.join("state.new"), serde_json::to_vec(&self.state)?)?;
        fs::rename(self.folder.join("state.new"), self.folder.join("state.json"))
    }
}

/// In order, without those that are hidden.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let names =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names: Vec<String> = names.collect::<io::Result<_>>()?;
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}
