//! A real `oncebook serve` on loopback, and a client for it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

pub use serde_json::{Value, json};
use ureq::http::HeaderMap;

use crate::support::*;

pub struct Server {
    pub url: String,
    pub process: Child,
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub token: String,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// A string, if it is not JSON.
    pub body: Value,
    pub bytes: Vec<u8>,
}

/// A sandbox book in euros with a bank, sales and a wallet that may not be overdrawn. Returns an
/// admin's token.
pub fn shop(place: &Place) -> String {
    json(place, "init --sandbox");
    for account in ["assets:bank", "income:sales", "liabilities:wallet --no-overdraft"] {
        json(place, &format!("account open {account} --currency EUR"));
    }
    token(place, "shop --role admin")
}

pub fn token(place: &Place, terms: &str) -> String {
    json(place, &format!("token create {terms}"))["token"].as_str().unwrap().into()
}

pub fn transfer(debit: &str, credit: &str, amount: &str) -> Value {
    json!({"postings": [{"account": debit, "debit": amount}, {"account": credit, "credit": amount}]})
}

pub fn sale(amount: &str) -> Value {
    transfer("assets:bank", "income:sales", amount)
}

impl Server {
    /// It logs everything to `server.log`.
    pub fn start(place: &Place, options: &str) -> Self {
        Self::start_with(place, options, &[])
    }

    pub fn start_with(place: &Place, options: &str, variables: &[(&str, &str)]) -> Self {
        let log = File::options()
            .create(true)
            .append(true)
            .open(place.folder().join("server.log"))
            .unwrap();
        let arguments = format!("serve --json --log trace --listen 127.0.0.1:0 {options}");
        let mut process = command(place, &arguments)
            .envs(variables.iter().copied())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url =
            serde_json::from_str::<Value>(&ready).unwrap()["url"].as_str().expect(&ready).into();
        Self { url, process }
    }

    pub fn start_beside(place: &Place, other: &Place) -> Self {
        Self::start(
            place,
            &format!("--also {}", if place.is_postgres() { &other.schema } else { &other.db }),
        )
    }

    pub fn client(&self, token: &str) -> Client {
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(60)))
            .build()
            .into();
        Client { url: self.url.clone(), token: token.into(), agent }
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Client {
    pub fn get(&self, path: &str) -> Reply {
        Reply::of(
            self.agent
                .get(format!("{}{path}", self.url))
                .header("Authorization", format!("Bearer {}", self.token))
                .call(),
        )
    }

    /// An empty key is not sent. A string is sent as it is.
    pub fn post(&self, path: &str, key: &str, body: &Value) -> Reply {
        self.post_with(
            path,
            Some(("Idempotency-Key", key)).filter(|_| !key.is_empty()).as_slice(),
            body,
        )
    }

    pub fn post_with(&self, path: &str, headers: &[(&str, &str)], body: &Value) -> Reply {
        let mut request = self
            .agent
            .post(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {}", self.token));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        Reply::of(request.send(body.as_str().map_or_else(|| body.to_string(), String::from)))
    }

    pub fn put(&self, path: &str, media_type: &str, body: &[u8]) -> Reply {
        let request = self.agent.put(format!("{}{path}", self.url));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        Reply::of(request.header("Content-Type", media_type).send(body))
    }

    /// Makes something under a new key, and returns its id.
    #[track_caller]
    pub fn make(&self, path: &str, body: &Value) -> String {
        let reply = self.post(path, &fastrand::u64(..).to_string(), body);
        assert!(reply.status < 300, "{path}: {reply:?}");
        reply.body["id"].as_str().unwrap_or_default().into()
    }

    pub fn balance(&self, account: &str) -> Value {
        self.get(&format!("/v1/accounts/{account}")).body["balance"].take()
    }

    /// The request as bytes on the wire.
    pub fn raw_post(&self, path: &str, key: &str, body: &Value) -> String {
        let (token, body) = (&self.token, body.to_string());
        format!(
            "POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nIdempotency-Key: {key}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    }
}

impl Reply {
    fn of(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Self {
        let (parts, mut body) = response.unwrap().into_parts();
        let bytes = body.read_to_vec().unwrap();
        Self {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: serde_json::from_slice(&bytes).unwrap_or(String::from_utf8_lossy(&bytes).into()),
            bytes,
        }
    }

    pub fn is_replayed(&self) -> bool {
        self.headers.get("Idempotent-Replayed").is_some_and(|value| value == "true")
    }

    /// The status and the code of a problem.
    #[track_caller]
    pub fn problem(&self) -> (u16, &str) {
        assert_eq!(self.headers["Content-Type"], "application/problem+json", "{self:?}");
        (self.status, self.body["code"].as_str().unwrap())
    }
}
