//! Events out, messages in, and sagas, against real processes that are killed at named points.

mod feed;
mod inbox;
mod nats;
mod outbox_table;
mod sagas;
mod webhooks;

pub use oncebook_testkit::{Broker, Peer, Received, Response, until};

pub use crate::server::*;
pub use crate::support::*;

pub type Variables<'a> = &'a [(&'a str, &'a str)];

#[track_caller]
pub fn work(place: &Place, variables: Variables<'_>) -> Value {
    let output =
        command(place, "work --once --json").envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["jobs"].take()
}

/// Its lease is then made to run out, so that the test need not wait for that.
#[track_caller]
pub fn crash_at(place: &Place, point: &str, variables: Variables<'_>) {
    let mut work = command(place, "work --once");
    let output =
        work.envs(variables.iter().copied()).env("ONCEBOOK_CRASH_AT", point).output().unwrap();
    assert_eq!(output.status.code(), None, "it did not die at {point}: {output:?}");
    place.sql("DELETE FROM lease").unwrap();
}

/// Otherwise a slow machine would let a wait run out that the test counts on.
pub fn stop_the_clock(place: &Place) {
    json(place, "clock set --stop");
}

pub fn let_pass(place: &Place, seconds: u32) {
    json(place, &format!("clock set --advance {seconds}"));
}

/// Sales of 1.00, under the keys and references of these numbers.
pub fn post_sales(place: &Place, numbers: std::ops::Range<u32>) {
    let rows: String =
        numbers.map(|n| format!("k{n},2027-01-04,assets:bank,income:sales,1,EUR,R{n}\n")).collect();
    place.write(
        "sales.csv",
        format!("key,effective_on,debit,credit,amount,currency,reference\n{rows}"),
    );
    assert_eq!(json(place, "post sales.csv")["refused"], 0);
}

pub fn ids(events: &Value) -> Vec<String> {
    events.as_array().unwrap().iter().map(|event| event["id"].as_str().unwrap().into()).collect()
}

pub fn posted_ids(place: &Place) -> Vec<String> {
    ids(&json(place, "events --types entry.posted")["events"])
}

pub fn open_breaks(place: &Place) -> Vec<String> {
    json(place, "breaks list")
        .as_array()
        .unwrap()
        .iter()
        .map(|open| open["class"].as_str().unwrap().into())
        .collect()
}

pub fn balance(place: &Place, account: &str) -> Value {
    json(place, &format!("balance {account}"))[0]["balance"].take()
}

pub fn message(id: &str, kind: &str, data: Value) -> Value {
    json!({"specversion": "1.0", "source": "/shop", "id": id, "type": kind, "data": data})
}

/// The block of a page of the manual that has this label.
pub fn block_of(page: &str, label: &str) -> String {
    let text = std::fs::read_to_string(format!("../../docs/{page}")).unwrap();
    text.split_once(&format!("```{label}\n")).unwrap().1.split_once("```").unwrap().0.into()
}

#[track_caller]
pub fn assert_sound(place: &Place) {
    assert_eq!(json(place, "verify")["violations"], json!([]));
}
