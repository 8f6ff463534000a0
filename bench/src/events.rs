use std::time::{Duration, Instant};

use clap::Args;
use fastrand::Rng;
use oncebook::{Actor, Batch, Book, Call, ChangeRules, NewEntry, StartSaga};
use oncebook_testkit::{Broker, Peer, Place, Response, until};
use serde_json::{Value, json};

use crate::Result;
use crate::journal::{Transfer, account, euros, key, open_accounts};
use crate::served::{Served, runtime};
use crate::stage::{Stage, report_latency};

const PROBES: usize = 1000;
const SAGAS: usize = 2000;

/// Drain a backlog of events by each way out, time their delivery, and take messages by each way in
#[derive(Args)]
pub struct Events {
    #[arg(long, default_value_t = 200_000)]
    entries: usize,
}

fn entry(dice: &mut Rng, number: usize) -> NewEntry {
    let Transfer { debit, credit, cents, .. } = Transfer::draw(dice, 0, 1);
    let entry = NewEntry::transfer(
        &key(dice, number, false),
        account(debit),
        account(credit),
        euros(cents),
    );
    NewEntry { reference: format!("INV-{number}").into(), ..entry }
}

impl Events {
    pub fn run(self, stage: &Stage, dice: &mut Rng) -> Result {
        let (book, actor, broker) = (stage.open()?, Actor::service("bench")?, Broker::start());
        open_accounts(&book)?;
        let entries: Vec<_> = (0..self.entries).map(|number| Ok(entry(dice, number))).collect();
        for some in entries.chunks(10_000) {
            book.post_batch(&actor, Batch { entries: some.into(), ..Batch::default() })?;
        }
        self.read_feed(stage)?;
        self.drain_backlog(stage, &broker)?;
        self.time_delivery(stage, &book, dice)?;
        self.take_messages(stage, &broker, dice)?;
        run_sagas(stage, &book)?;
        assert_eq!(stage.run(&["verify"])?.reply["ok"], true);
        Ok(())
    }

    fn read_feed(&self, stage: &Stage) -> Result {
        let server = Served::start(stage)?;
        runtime()?.block_on(async {
            let (mut link, mut after, mut count, started) =
                (server.connect().await?, String::new(), 0, Instant::now());
            while count < self.entries {
                let page = link
                    .call(&format!("GET /v1/events?types=entry.posted&limit=1000{after}"), "", "")
                    .await?;
                count += page.matches(r#""specversion""#).count();
                after = format!("&after={}", page.rsplit('"').nth(1).ok_or("no cursor")?);
            }
            assert_eq!(count, self.entries);
            println!(
                "{:<34}{:>21.0}/s",
                "the feed, by cursor",
                count as f64 / started.elapsed().as_secs_f64()
            );
            Ok(())
        })
    }

    fn drain_backlog(&self, stage: &Stage, broker: &Broker) -> Result {
        let receiver = Peer::start(|_| Response::status(204));
        let webhook = ["webhook", "add", "out", &receiver.url, "--allow-private"];
        let ways = [
            (
                "to NATS",
                vec![
                    "nats",
                    "add",
                    "out",
                    "--server",
                    "main",
                    "--subject",
                    "books",
                    "--stream",
                    "BOOKS",
                ],
            ),
            ("to a webhook", webhook.into()),
            ("to a webhook, 100 at a time", [&webhook[..], &["--batch", "100"]].concat()),
        ];
        for (way, add) in ways {
            stage.run(&[&add[..], &["--types", "entry.posted"]].concat())?;
            stage.run(&["webhook", "replay", "out", "--from", "start"])?;
            stage
                .work(("ONCEBOOK_NATS_MAIN", &broker.url()), "deliver_events", self.entries)?
                .report(way, self.entries);
            stage.run(&["webhook", "remove", "out"])?;
        }
        assert_eq!(
            (broker.messages("BOOKS").len(), receiver.count()),
            (self.entries, self.entries + self.entries.div_ceil(100))
        );
        Ok(())
    }

    /// From before the request to post, so the commit itself counts.
    fn time_delivery(&self, stage: &Stage, book: &Book, dice: &mut Rng) -> Result {
        let (receiver, actor) = (Peer::start(|_| Response::status(204)), Actor::service("bench")?);
        stage.run(&[
            "webhook",
            "add",
            "out",
            &receiver.url,
            "--allow-private",
            "--types",
            "entry.posted",
        ])?;
        let (server, runtime) = (Served::start(stage)?, runtime()?);
        let mut link = runtime.block_on(server.connect())?;
        for (round, what) in ["post to webhook, one process", "post to webhook, two processes"]
            .into_iter()
            .enumerate()
        {
            let mut posted_at = Vec::new();
            for number in 0..PROBES {
                std::thread::sleep(Duration::from_micros(dice.u64(..20_000)));
                let entry = entry(dice, self.entries + round * PROBES + number);
                posted_at.push(Instant::now());
                match round {
                    0 => {
                        _ = runtime.block_on(link.call(
                            "POST /v1/entries",
                            &entry.key,
                            &json!(entry).to_string(),
                        ))?
                    }
                    _ => _ = book.post(&actor, entry)?,
                }
            }
            until("all have come", || receiver.count() == (round + 1) * PROBES);
            let received = receiver.received().split_off(round * PROBES);
            report_latency(
                what,
                received.iter().zip(posted_at).map(|(request, then)| request.at - then).collect(),
            );
        }
        stage.run(&["webhook", "remove", "out"]).map(drop)
    }

    fn take_messages(&self, stage: &Stage, broker: &Broker, dice: &mut Rng) -> Result {
        let count = self.entries / 4;
        let mut data = || json!({"postings": entry(dice, 0).postings});
        broker.add_stream("ORDERS", Duration::from_secs(1), -1);
        let message = |id: usize| json!({"specversion": "1.0", "source": "/bench", "id": id.to_string(), "type": "entry.requested", "data": data()});
        broker.publish("orders.paid", (0..count).map(message).map(|message| message.to_string()));
        std::fs::write(
            stage.path("oncebook.toml"),
            "inboxes.in = { nats = 'main', stream = 'ORDERS' }",
        )?;
        stage
            .work(("ONCEBOOK_NATS_MAIN", &broker.url()), "fetch_messages", count)?
            .report("from NATS", count);

        let application = Place::sqlite();
        let rows: Vec<String> = (0..count).map(|id| format!("('{id}', '{}')", data())).collect();
        let table = include_str!("../../docs/clients/outbox.sqlite.sql");
        application.session().run(&format!(
            "{table} INSERT INTO oncebook_outbox (message_id, data) VALUES {}",
            rows.join(",")
        ));
        std::fs::write(stage.path("oncebook.toml"), "inboxes.in = { database = 'shop' }")?;
        stage
            .work(("ONCEBOOK_SQL_SHOP", &application.db), "fetch_messages", count)?
            .report("from an outbox table in SQLite", count);
        assert_eq!(stage.run(&["verify"])?.reply["entries"], self.entries + 2 * PROBES + 2 * count);
        Ok(std::fs::remove_file(stage.path("oncebook.toml"))?)
    }
}

fn run_sagas(stage: &Stage, book: &Book) -> Result {
    let (provider, actor) = (
        Peer::start(|_| Response::Json(201, json!({"status": "paid"}).to_string())),
        Actor::service("bench")?,
    );
    let post = |debit, credit| json!({"postings": [{"account": account(debit), "debit": "1"}, {"account": account(credit), "credit": "1"}]});
    let call = json!({"service": "provider", "path": "/", "status": "/{key}", "done": ["paid"], "failed": []});
    let steps = json!([
        {"name": "reserve", "kind": "compensatable", "post": post(0, 1)},
        {"name": "pay", "kind": "pivot", "call": call},
        {"name": "settle", "kind": "retriable", "post": post(1, 2)},
    ]);
    let rules: Value = json!({"sagas": {"withdrawal": {"steps": steps}}, "inboxes": {"in": {"database": "shop", "paused": true}}});
    book.execute(Call::by(&actor), &ChangeRules(serde_json::from_value(rules)?))?;
    let started = Instant::now();
    for number in 0..SAGAS {
        let start = StartSaga {
            name: "withdrawal".into(),
            reference: number.to_string(),
            input: Default::default(),
        };
        book.execute(Call::by(&actor), &start)?;
    }
    let starting = started.elapsed();
    let mut run = stage.work(("ONCEBOOK_HTTP_PROVIDER", &provider.url), "run_sagas", SAGAS)?;
    run.took += starting;
    run.report("sagas of three steps", SAGAS);
    assert_eq!(provider.count(), SAGAS);
    Ok(())
}
