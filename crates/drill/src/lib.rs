//! A drill: clients use two real servers while those are killed, paused and cut off from their
//! database. It knows Oncebook only from outside, and judges by a model of its own.

mod audit;
mod clients;
mod proxy;
mod stage;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use serde::Serialize;

use crate::clients::Client;
use crate::proxy::Cut;
use crate::stage::{SERVERS, Stage};

const CLIENTS: usize = 4;

#[derive(Clone, Debug)]
pub struct Plan {
    /// The `oncebook` binary.
    pub program: PathBuf,
    pub seed: u64,
    pub kills: u64,
    /// Without it, the book is a SQLite file.
    pub postgres: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub ok: bool,
    /// How often each has fired.
    pub faults: BTreeMap<&'static str, u64>,
    pub requests: BTreeMap<&'static str, u64>,
    pub events: u64,
    /// Effects and events.
    pub lost: u64,
    pub doubled: u64,
    /// Those whose outcome is unknown, each with its break.
    pub waiting_runs: u64,
    /// The first few.
    pub failures: Vec<String>,
    /// What has been left behind: a schema, and after a failure the folder with the logs.
    pub kept: Vec<String>,
}

#[derive(Debug, Default)]
struct Tally(Mutex<BTreeMap<&'static str, u64>>);

impl Tally {
    fn note(&self, name: &'static str) {
        *self.0.lock().entry(name).or_default() += 1;
    }
}

impl Plan {
    pub fn run(&self) -> io::Result<Report> {
        let (mut dice, faults, is_over) =
            (Rng::with_seed(self.seed), Arc::<Tally>::default(), AtomicBool::new(false));
        let stage = Stage::set(self, faults.clone())?;
        let histories = std::thread::scope(|threads| {
            let client = |number| Client::new(&stage, &faults, number, dice.fork());
            let clients: Vec<_> = (0..CLIENTS)
                .map(client)
                .map(|client| threads.spawn(|| client.work(&is_over)))
                .collect();
            let troubled = self.make_trouble(&stage, &faults, &mut dice);
            is_over.store(true, Ordering::Relaxed);
            let histories: Vec<_> = clients
                .into_iter()
                .map(|client| client.join().expect("a client does not panic"))
                .collect();
            troubled.map(|()| histories)
        })?;
        std::thread::sleep(self.banks_delay());
        let mut report = audit::judge(&stage, &histories)?;
        report.faults = faults.0.lock().clone();
        report.ok = report.failures.is_empty();
        report.kept = stage.leave(!report.ok);
        Ok(report)
    }

    /// In a long drill it outlasts a dead sender's lease, so that no answer hides a wrong resend.
    fn banks_delay(&self) -> Duration {
        Duration::from_secs(self.kills.min(100) / 4)
    }

    fn make_trouble(&self, stage: &Stage, faults: &Tally, dice: &mut Rng) -> io::Result<()> {
        for kill in 0..self.kills {
            if kill % 16 == 2 && stage.kill_at_a_handover(Duration::from_millis(2500))? {
                faults.note("kills at a handover");
            }
            std::thread::sleep(Duration::from_millis(dice.u64(..300)));
            let cut = [Cut::Arrives, Cut::IsLost, Cut::ArrivesLate][kill as usize % 3];
            stage.proxy.iter().for_each(|proxy| proxy.cut_a_commit(cut));
            if kill % 4 == 0
                && stage.pause(dice.usize(..SERVERS), Duration::from_millis(dice.u64(50..400)))?
            {
                faults.note("pauses");
            }
            std::thread::sleep(Duration::from_millis(dice.u64(..100)));
            stage.kill_and_restart(dice.usize(..SERVERS))?;
            faults.note("kills");
        }
        stage.proxy.iter().for_each(proxy::Proxy::stop_cutting);
        Ok(())
    }
}
