//! The scratch book, its servers, the sandbox bank and a webhook's receiver.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

use crate::proxy::Proxy;
use crate::{Plan, Tally};

pub const SERVERS: usize = 2;
pub const WALLETS: usize = 3;
pub const IBAN: &str = "DE89370400440532013000";

pub struct Stage {
    /// Dropped before the folder that they work in.
    servers: [Mutex<Option<(Process, String)>>; SERVERS],
    bank: Option<Process>,
    program: PathBuf,
    pub folder: TempDir,
    pub proxy: Option<Proxy>,
    schema: String,
    /// A clerk's, and an approver's.
    pub tokens: [String; 2],
    /// The ids of the events that the webhook has had.
    pub delivered: Arc<Mutex<HashSet<String>>>,
    agent: ureq::Agent,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Stage {
    pub fn set(plan: &Plan, faults: Arc<Tally>) -> io::Result<Self> {
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(60)));
        let mut stage = Self {
            servers: Default::default(),
            bank: None,
            program: plan.program.clone(),
            folder: tempfile::Builder::new().prefix("oncebook-drill-").tempdir()?,
            proxy: plan.postgres.as_ref().map(|url| Proxy::before(url, faults)).transpose()?,
            schema: format!("drill_{:x}", fastrand::u64(..)),
            tokens: Default::default(),
            delivered: Arc::default(),
            agent: agent.build().into(),
        };
        let bank = format!(
            "format = 'pain.001.001.09'\naccount = 'assets:payroll'\nname = 'Drill'\niban = '{IBAN}'\ntransport.folder = 'bank'"
        );
        stage.write("oncebook.toml", &format!("[banks.main]\n{bank}"))?;
        stage.write("funds.csv", "key,effective_on,debit,credit,amount,currency\nfunds,2020-01-06,assets:payroll,liabilities:wages,9000000,EUR\n")?;
        stage.write(
            "loans.csv",
            "loan,principal,annual_rate,opened_on,instalments\nL1,1000000,0.05,2020-01-06,120\n",
        )?;
        stage.run("init --sandbox")?;
        stage.run(&format!(
            "webhook add drill {} --allow-private --batch 1000",
            receive_events(stage.delivered.clone())?
        ))?;
        for account in (0..WALLETS)
            .map(|wallet| format!("liabilities:wallet:{wallet} --no-overdraft"))
            .chain(["assets:cash".into(), "assets:receipts".into()])
        {
            stage.run(&format!("account open {account} --currency EUR"))?;
        }
        stage.run("post funds.csv --open-accounts")?;
        stage.run("loan open loans.csv --account assets:receipts")?;
        let token = |terms: &str| {
            Ok::<_, io::Error>(
                stage.run(&format!("token create {terms}"))?["token"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned(),
            )
        };
        stage.tokens = [token("clerk --role operator")?, token("controller --role approver")?];
        let late = plan.banks_delay().as_secs();
        stage.bank = Some(
            stage
                .start(&format!(
                    "sandbox-bank bank --opening-balance 9000000 --acknowledge-late {late}"
                ))?
                .0,
        );
        (0..SERVERS).try_for_each(|server| stage.kill_and_restart(server)).map(|()| stage)
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        std::fs::write(self.folder.path().join(name), text)
    }

    fn command(&self, arguments: &str) -> io::Result<Command> {
        let (mut command, log) = (
            Command::new(&self.program),
            File::options().create(true).append(true).open(self.folder.path().join("log"))?,
        );
        command
            .env("ONCEBOOK_DB", self.proxy.as_ref().map_or("book.db", |proxy| &proxy.url))
            .env("ONCEBOOK_BOOK", &self.schema);
        command.env_remove("ONCEBOOK_TOKEN").env_remove("ONCEBOOK_HEAD_FILE");
        command
            .args(arguments.split(' '))
            .arg("--json")
            .current_dir(self.folder.path())
            .stdout(Stdio::piped())
            .stderr(log);
        Ok(command)
    }

    pub fn run(&self, arguments: &str) -> io::Result<Value> {
        let reply: Value = serde_json::from_slice(&self.command(arguments)?.output()?.stdout)?;
        match reply["error"]["detail"].as_str() {
            Some(detail) => {
                Err(io::Error::other(format!("the drill cannot `{arguments}`: {detail}")))
            }
            None => Ok(reply),
        }
    }

    /// Also gives the address that it prints when it is ready.
    fn start(&self, arguments: &str) -> io::Result<(Process, String)> {
        let (mut process, mut line) = (Process(self.command(arguments)?.spawn()?), String::new());
        BufReader::new(process.0.stdout.take().expect("it is piped")).read_line(&mut line)?;
        let ready = serde_json::from_str::<Value>(&line)
            .ok()
            .and_then(|reply| Some(reply.get("url")?.as_str().unwrap_or_default().to_owned()));
        Ok((
            process,
            ready.ok_or_else(|| {
                io::Error::other(format!("the drill cannot `{arguments}`: {line}"))
            })?,
        ))
    }

    pub fn kill_and_restart(&self, server: usize) -> io::Result<()> {
        drop(self.servers[server].lock().take());
        let start = || self.start("serve --listen 127.0.0.1:0");
        // Its own first commit may be one that is cut.
        let started = start().or_else(|_| start())?;
        *self.servers[server].lock() = Some(started);
        Ok(())
    }

    /// Waits for a file to reach the bank, and kills all servers before they can note it. False if none has come.
    pub fn kill_at_a_handover(&self, patience: Duration) -> io::Result<bool> {
        let files = || {
            let entries = std::fs::read_dir(self.folder.path().join("bank/out"))
                .into_iter()
                .flatten()
                .flatten();
            entries
                .map(|entry| entry.path())
                .filter(|path| path.extension().is_some_and(|ending| ending == "xml"))
        };
        let (began, known) = (Instant::now(), files().collect::<HashSet<_>>());
        while files().all(|file| known.contains(&file)) {
            if began.elapsed() > patience {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        for (process, _) in
            self.servers.each_ref().map(Mutex::lock).iter_mut().filter_map(|server| server.as_mut())
        {
            process.0.kill()?;
        }
        (0..SERVERS).try_for_each(|server| self.kill_and_restart(server)).map(|()| true)
    }

    /// False on a system that cannot.
    pub fn pause(&self, server: usize, time: Duration) -> io::Result<bool> {
        #[cfg(unix)]
        if let Some(id) = {
            self.servers[server]
                .lock()
                .as_ref()
                .map(|(process, _)| rustix::process::Pid::from_child(&process.0))
        } {
            rustix::process::kill_process(id, rustix::process::Signal::STOP)?;
            std::thread::sleep(time);
            rustix::process::kill_process(id, rustix::process::Signal::CONT)?;
        }
        Ok(cfg!(unix))
    }

    /// A `POST` if it has a key and a body. `None` if no whole reply has come.
    pub fn call(
        &self,
        server: usize,
        token: &str,
        path: &str,
        write: Option<(&str, &Value)>,
    ) -> Option<(u16, Value)> {
        let url = format!("{}/v1/{path}", self.servers[server].lock().as_ref()?.1);
        let bearer = format!("Bearer {token}");
        let reply = match write {
            None => self.agent.get(url).header("Authorization", bearer).call(),
            Some((key, body)) => {
                let request = self
                    .agent
                    .post(url)
                    .header("Authorization", bearer)
                    .header("Idempotency-Key", key);
                request.send(body.as_str().map_or_else(|| body.to_string(), String::from))
            }
        };
        let mut reply = reply.ok()?;
        Some((
            reply.status().as_u16(),
            serde_json::from_reader(BufReader::new(reply.body_mut().as_reader())).ok()?,
        ))
    }

    /// Ends all processes, and names what is left behind.
    pub fn leave(mut self, keeps_folder: bool) -> Vec<String> {
        self.folder.disable_cleanup(keeps_folder);
        let schema = self.proxy.as_ref().map(|_| format!("the schema {}", self.schema));
        schema
            .into_iter()
            .chain(keeps_folder.then(|| self.folder.path().display().to_string()))
            .collect()
    }
}

/// Listens until the process ends, and gives its URL.
fn receive_events(delivered: Arc<Mutex<HashSet<String>>>) -> io::Result<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    let take = move |body: String| async move {
        let events: Vec<Value> = serde_json::from_str(&body).unwrap_or_default();
        delivered
            .lock()
            .extend(events.iter().filter_map(|event| Some(event["id"].as_str()?.to_owned())));
    };
    let routes = axum::Router::new()
        .route("/", axum::routing::post(take))
        .layer(axum::extract::DefaultBodyLimit::disable());
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()));
    Ok(url)
}
