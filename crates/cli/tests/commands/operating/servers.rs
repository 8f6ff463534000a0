//! Servers that share a book while its database fails, and what a commit does to the disk.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use oncebook_testkit::{Cluster, Pooler};

use super::*;

/// Four clients sell through two servers, and retry until they are answered. `trouble` is given a way to wait for more sales.
fn sell_through(place: &Place, trouble: impl Fn(&dyn Fn()) + Sync) {
    let admin = shop(place);
    let (servers, sold, is_over) =
        ([(); 2].map(|()| Server::start(place, "")), AtomicUsize::new(0), AtomicBool::new(false));
    let wait_for_more = || {
        let before = sold.load(SeqCst);
        until("it takes entries", || sold.load(SeqCst) > before + 40);
    };
    in_parallel(5, |racer| {
        if racer == 4 {
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| trouble(&wait_for_more)));
            is_over.store(true, SeqCst);
            return outcome.unwrap();
        }
        let client = servers[racer % 2].client(&admin);
        for number in (0..).take_while(|_| !is_over.load(SeqCst)) {
            until("it is answered", || {
                let reply = client.post("/v1/entries", &format!("{racer}-{number}"), &sale("1"));
                assert!([201, 503].contains(&reply.status), "{reply:?}");
                reply.status == 201
            });
            sold.fetch_add(1, SeqCst);
        }
    });
    assert_eq!(balance(place, "income:sales"), format!("{}.00", sold.load(SeqCst)));
    assert_sound(place);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test"]
fn servers_under_an_ordinary_role_lose_nothing_in_a_crash_and_a_failover() {
    let (cluster, mut place) = (Cluster::start(), Place::sqlite());
    (place.db, place.schema) = (cluster.url(), "oncebook".into());
    sell_through(&place, |wait_for_more| {
        wait_for_more();
        cluster.crash_and_restart();
        wait_for_more();
        cluster.fail_over();
        wait_for_more();
    });
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: run scripts/test"]
fn servers_and_commands_work_through_a_pooler_in_transaction_mode() {
    let pooler = Pooler::before(&Place::postgres().db);
    let pooled = || {
        let mut place = Place::postgres();
        place.db = pooler.url.clone();
        place
    };
    sell_through(&pooled(), |wait_for_more| wait_for_more());
    for page in
        ["holds.md", "correcting.md", "breaks.md", "datasets.md", "payments.md", "receipts.md"]
    {
        crate::manual::follow(&pooled(), page);
    }
}

#[test]
#[ignore = "needs strace: run scripts/test"]
fn the_log_is_synced_before_a_commit_is_answered() {
    let place = &Place::sqlite();
    shop(place);
    post_sales(place, 0..1);
    let mut traced = Command::new("strace");
    traced.args([
        "-f",
        "-y",
        "-o",
        "trace",
        "-e",
        "trace=pwrite64,fsync,fdatasync,write",
        BINARY,
        "--db",
        &place.db,
    ]);
    printed(traced.args(["post", "sales.csv", "--source", "other"]).current_dir(place.folder()));
    let trace = std::fs::read_to_string(place.folder().join("trace")).unwrap();
    let before_the_answer = trace.split_once("1 posted").unwrap().0;
    let on_the_log: Vec<&str> =
        before_the_answer.lines().filter(|call| call.contains("book.db-wal>")).collect();
    assert!(
        on_the_log.iter().any(|call| call.contains("pwrite64("))
            && on_the_log.last().unwrap().contains("sync("),
        "{trace}"
    );
}
