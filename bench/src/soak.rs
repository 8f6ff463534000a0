use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use clap::Args;
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Result;
use crate::journal::{ACCOUNTS, Transfer, account, day_of, euros, key, open_accounts};
use crate::served::{Link, Served, runtime};
use crate::stage::{Stage, peak_kib_of, report_latency};

const ROUNDS: usize = 10;
/// More than a server takes at a time.
const CONNECTIONS: usize = 200;
const LISTS: usize = 200;
/// Each takes the place of the end of a good batch.
const BAD_ENDINGS: [&str; 3] =
    [r#",{"key":"a\u0000b"}]}"#, r#",{"key":"\ud800"}]}"#, r#",{"key":"cu"#];

/// Overload a server with batches on one account, some of them broken, and check lists against a model
#[derive(Args)]
pub struct Soak {
    #[arg(long, default_value_t = 1_000_000)]
    entries: usize,
}

impl Soak {
    pub fn run(self, stage: &Stage, dice: &mut Rng) -> Result {
        open_accounts(&stage.open()?)?;
        let (server, size) = (Served::start(stage)?, self.entries / ROUNDS / CONNECTIONS);
        let (mut model, mut turned_away) = (Vec::new(), 0);
        runtime()?.block_on(async {
            for _ in 0..ROUNDS {
                let mut posts = Vec::new();
                for _ in 0..CONNECTIONS {
                    let entries: Vec<_> = (0..size).map(|_| self.draw(&mut model, dice)).collect();
                    posts.push(post(
                        server.connect().await?,
                        json!({"entries": entries}).to_string(),
                    ));
                }
                let posting = JoinSet::from_iter(posts);
                turned_away += posting.join_all().await.into_iter().sum::<Result<usize>>()?;
                let (mut link, mut took) = (server.connect().await?, Vec::new());
                let bad =
                    json!({"atomic": true, "entries": [entry("never", &model[0])]}).to_string();
                for ending in BAD_ENDINGS {
                    let refusal = link
                        .call(
                            "POST /v1/entries/batch",
                            "",
                            &format!("{}{ending}", &bad[..bad.len() - 2]),
                        )
                        .await;
                    let reply = refusal.map_or_else(|problem| problem.to_string(), String::from);
                    assert_eq!(status_of(reply)? / 100, 4);
                }
                for _ in 0..LISTS {
                    self.check_a_list(&mut link, &model, dice, &mut took).await?;
                }
                let peak = peak_kib_of(&server.process).unwrap_or(0) / 1024;
                report_latency(&format!("a page at {}, {peak} MiB", model.len()), took);
            }
            Result::Ok(())
        })?;
        println!("{turned_away} batches were turned away, and sent again");
        assert!(turned_away > 0, "the server was never overloaded");
        drop(server);
        let verification = stage.run(&["verify"])?.reply;
        assert!(verification["ok"] == true && verification["entries"] == model.len());
        Ok(())
    }

    fn draw(&self, model: &mut Vec<Transfer>, dice: &mut Rng) -> Value {
        let number = model.len();
        let transfer = Transfer {
            debit: 0,
            credit: dice.usize(1..ACCOUNTS),
            ..Transfer::draw(dice, number, self.entries)
        };
        entry(&key(dice, number, false), model.push_mut(transfer))
    }

    /// Pages through an account's entries between two days.
    async fn check_a_list(
        &self,
        link: &mut Link,
        model: &[Transfer],
        dice: &mut Rng,
        took: &mut Vec<Duration>,
    ) -> Result {
        let (credit, limit) = (dice.usize(1..ACCOUNTS), dice.usize(1..20));
        let mut days = [(); 2].map(|()| day_of(dice.usize(..model.len()), self.entries));
        days.sort();
        let [from, to] = days;
        let is_wanted = |(_, transfer): &(usize, &Transfer)| {
            transfer.credit == credit && (from..=to).contains(&transfer.day)
        };
        let mut wanted: BTreeSet<_> = model
            .iter()
            .enumerate()
            .filter(is_wanted)
            .map(|(number, _)| key(dice, number, false))
            .collect();
        let mut after = Some(String::new());
        while let Some(cursor) = after {
            let path = format!(
                "GET /v1/entries?account={}&from={from}&to={to}&limit={limit}{cursor}",
                account(credit)
            );
            let started = Instant::now();
            let page: Value = serde_json::from_str(link.call(&path, "", "").await?)?;
            took.push(started.elapsed());
            for item in page["items"].as_array().ok_or("no items")? {
                assert!(wanted.remove(item["key"].as_str().ok_or("no key")?), "{path} has {item}");
            }
            after = page["next"].as_str().map(|next| format!("&after={next}"));
        }
        assert!(wanted.is_empty(), "a list lacks {wanted:?}");
        Ok(())
    }
}

fn entry(key: &str, Transfer { day, debit, credit, cents }: &Transfer) -> Value {
    let postings = [(debit, "debit"), (credit, "credit")]
        .map(|(number, side)| json!({"account": account(*number), side: euros(*cents)}));
    json!({"key": key, "effective_on": day, "postings": postings})
}

/// Of a whole request, or else of its first entry.
fn status_of(reply: impl ToString) -> Result<u64> {
    let reply: Value = serde_json::from_str(&reply.to_string())?;
    Ok(reply["status"].as_u64().or(reply["results"][0]["status"].as_u64()).ok_or("no status")?)
}

/// Returns how often the batch was turned away.
async fn post(mut link: Link, batch: String) -> Result<usize> {
    let mut turned_away = 0;
    while let Err(refusal) = link.call("POST /v1/entries/batch", "", &batch).await.map(drop) {
        assert_eq!(status_of(refusal)?, 429);
        turned_away += 1;
        tokio::time::sleep(Duration::from_millis(200)).await;
        // The server hangs up on a body that it has not read.
        link.reconnect().await?;
    }
    Ok(turned_away)
}
