//! A real NATS server on loopback, with JetStream and a password.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use async_nats::ConnectOptions;
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::{self, Context, stream};
use tempfile::TempDir;
use tokio_stream::StreamExt;

const PASSWORD: &str = "p@ss";

#[derive(Debug)]
pub struct Broker {
    folder: TempDir,
    process: Option<Child>,
    port: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    pub subject: String,
    pub id: String,
    pub body: String,
}

impl Broker {
    pub fn start() -> Self {
        // With this port, the server picks one that is free.
        let mut broker = Self { folder: TempDir::new().unwrap(), process: None, port: -1 };
        broker.restart();
        broker
    }

    pub fn restart(&mut self) {
        self.kill();
        let mut server = Command::new("nats-server");
        server.args([
            "--addr",
            "127.0.0.1",
            "--port",
            &self.port.to_string(),
            "--user",
            "me",
            "--pass",
            PASSWORD,
        ]);
        server.args(["--jetstream", "--store_dir"]).arg(self.folder.path()).stderr(Stdio::piped());
        let process =
            self.process.insert(server.spawn().expect("scripts/test installs nats-server"));
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let port = log
            .find_map(|line| line.split_once("client connections on 127.0.0.1:")?.1.parse().ok());
        self.port = port.expect("the server starts");
        std::thread::spawn(|| log.count());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    pub fn url(&self) -> String {
        format!("nats://me:{}@127.0.0.1:{}", PASSWORD.replace('@', "%40"), self.port)
    }

    /// It takes the subjects under its name in small letters.
    pub fn add_stream(&self, name: &str, duplicate_window: Duration, max_message_size: i32) {
        let subjects = vec![format!("{}.>", name.to_lowercase())];
        let config = stream::Config {
            name: name.into(),
            subjects,
            duplicate_window,
            max_message_size,
            ..Default::default()
        };
        self.ask(async |jetstream| drop(jetstream.create_stream(config).await.unwrap()));
    }

    pub fn publish(&self, subject: &str, bodies: impl IntoIterator<Item = String>) {
        self.ask(async |jetstream| {
            for body in bodies {
                jetstream.publish(subject.to_owned(), body.into()).await.unwrap().await.unwrap();
            }
        });
    }

    pub fn messages(&self, stream: &str) -> Vec<Published> {
        self.ask(async |jetstream| {
            let stream = jetstream.get_stream(stream).await.unwrap();
            let count = stream.cached_info().state.messages as usize;
            let consumer = stream.create_consumer(pull::OrderedConfig::default()).await.unwrap();
            let (mut messages, mut all) = (consumer.messages().await.unwrap(), Vec::new());
            while all.len() < count {
                let message = messages.next().await.unwrap().unwrap();
                let id = message.headers.as_ref().and_then(|headers| headers.get("Nats-Msg-Id"));
                all.push(Published {
                    subject: message.subject.to_string(),
                    id: id.map(ToString::to_string).unwrap_or_default(),
                    body: String::from_utf8(message.payload.to_vec()).unwrap(),
                });
            }
            all
        })
    }

    fn ask<T>(&self, work: impl AsyncFnOnce(Context) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let options = ConnectOptions::with_user_and_password("me".into(), PASSWORD.into());
            work(jetstream::new(options.connect(format!("127.0.0.1:{}", self.port)).await.unwrap()))
                .await
        })
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
    }
}
