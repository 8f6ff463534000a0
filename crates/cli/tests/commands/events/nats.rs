use std::time::Duration;

use super::*;

const A_WHILE: Duration = Duration::from_secs(120);

fn on_either_store(test: impl Fn(&Place, &mut Broker, Variables<'_>) + Sync) {
    in_parallel(2, |number| {
        let (place, mut broker) =
            (if number == 0 { Place::sqlite() } else { Place::postgres() }, Broker::start());
        let url = broker.url();
        shop(&place);
        test(&place, &mut broker, &[("ONCEBOOK_NATS_MAIN", &url)]);
        assert_sound(&place);
    });
}

fn published(broker: &Broker) -> Vec<String> {
    broker.messages("BOOKS").into_iter().map(|message| message.id.replace("books:", "")).collect()
}

#[test]
#[ignore = "needs NATS and PostgreSQL: run scripts/test"]
fn the_relay_publishes_each_event_once_and_in_order_through_crashes() {
    on_either_store(|place, broker, variables| {
        json(
            place,
            "nats add bus --server main --subject books --stream BOOKS --types entry.posted",
        );
        post_sales(place, 0..300);
        crash_at(place, "relay.unsent", variables);
        crash_at(place, "relay.sent", variables);
        // Another publisher comes between what the stream has and what follows.
        broker.publish("books.other", ["{}".into()]);
        post_sales(place, 300..600);
        assert_eq!(work(place, variables)["deliver_events"], 600);
        let mut messages = broker.messages("BOOKS");
        assert_eq!(messages.remove(300).subject, "books.other");
        assert!(messages.iter().all(|message| message.subject == "books.entry.posted"));
        let events: Value = messages
            .iter()
            .map(|message| serde_json::from_str::<Value>(&message.body).unwrap())
            .collect();
        assert_eq!(events, json(place, "events --types entry.posted")["events"]);
    });
}

#[test]
#[ignore = "needs NATS and PostgreSQL: run scripts/test"]
fn an_event_that_the_stream_refuses_is_not_overtaken() {
    on_either_store(|place, broker, variables| {
        json(place, "nats add bus --server main --subject books --types entry.posted");
        post_sales(place, 0..2);
        work(place, variables);
        assert!(
            json(place, "nats show bus")["problem"].as_str().unwrap().contains("no stream takes")
        );
        broker.add_stream("BOOKS", A_WHILE, 2000);
        json(
            place,
            &format!(
                "entry post --key long --debit assets:bank --credit income:sales --amount 1 --description {}",
                "x".repeat(3000)
            ),
        );
        post_sales(place, 2..4);
        json(place, "nats resume bus");
        work(place, variables);
        let mut posted = posted_ids(place);
        assert_eq!(published(broker), posted[..2]);
        json(place, &format!("nats skip bus {} --reason long", posted.remove(2)));
        work(place, variables);
        assert_eq!(published(broker), posted);
    });
}

#[test]
#[ignore = "needs NATS and PostgreSQL: run scripts/test"]
fn a_broker_that_was_down_past_its_window_gets_repeats_under_the_same_ids() {
    on_either_store(|place, broker, variables| {
        broker.add_stream("BOOKS", Duration::from_millis(200), -1);
        json(place, "nats add bus --server main --subject books --types entry.posted");
        post_sales(place, 0..3);
        crash_at(place, "relay.sent", variables);
        broker.kill();
        work(place, variables);
        assert_eq!(json(place, "nats show bus")["failures"], 1);
        std::thread::sleep(Duration::from_millis(400));
        broker.restart();
        let_pass(place, 10);
        work(place, variables);
        assert_eq!(published(broker), [posted_ids(place), posted_ids(place)].concat());
        assert!(!json(place, "events").to_string().contains("ss@"));
    });
}

#[test]
#[ignore = "needs NATS and PostgreSQL: run scripts/test"]
fn a_consumed_message_has_one_effect_wherever_the_consumer_dies() {
    on_either_store(|place, broker, variables| {
        broker.add_stream("ORDERS", A_WHILE, -1);
        place.write(
            "oncebook.toml",
            block_of("inbox.md", "toml")
                .replace("database = \"shop\"", "nats = \"main\"\nstream = \"ORDERS\""),
        );
        let order =
            |n: u32, amount| message(&format!("m{n}"), "entry.requested", sale(amount)).to_string();
        broker.publish("orders.paid", (0..20).map(|n| order(n, "1")));
        crash_at(place, "inbox.uncommitted", variables);
        assert_eq!(place.count("entry"), 0);
        broker.publish("orders.paid", (20..30).chain(15..25).map(|n| order(n, "1")));
        crash_at(place, "inbox.unacknowledged", variables);
        assert!(place.count("entry") >= 15);
        broker.publish("orders.paid", [order(20, "2"), "no JSON".into()]);
        // It waits until the broker has given again what was not acknowledged.
        assert_eq!(work(place, variables)["fetch_messages"], 42);
        assert_eq!(
            (balance(place, "income"), work(place, variables)["fetch_messages"].take()),
            (json!("30.00"), json!(0))
        );
        let parked = json(place, "inbox list")["items"].take();
        let mut codes = [0, 1].map(|at| parked[at]["problem"]["code"].as_str().unwrap());
        codes.sort_unstable();
        assert_eq!(codes, ["invalid", "key_reused"]);

        let _server = Server::start_with(place, "", variables);
        broker.restart();
        broker.publish("orders.paid", [order(30, "1")]);
        until("it is consumed after the broker's restart", || balance(place, "income") == "31.00");
    });
}

#[test]
#[ignore = "needs NATS and PostgreSQL: run scripts/test"]
fn relays_and_an_inbox_can_share_a_stream() {
    on_either_store(|place, broker, variables| {
        broker.add_stream("BOOKS", A_WHILE, -1);
        for name in ["billing", "audit"] {
            json(
                place,
                &format!(
                    "nats add {name} --server main --subject books.{name} --types entry.posted"
                ),
            );
        }
        broker.publish(
            "books.refund",
            [
                message("m", "entry.requested", sale("5")).to_string(),
                "twice".into(),
                "twice".into(),
            ],
        );
        post_sales(place, 0..3);
        for subject in ["subject = 'books.audit.>'", ""] {
            place.write(
                "oncebook.toml",
                format!("[inboxes.in]\nnats = 'main'\nstream = 'BOOKS'\n{subject}"),
            );
            (0..2).for_each(|_| drop(work(place, variables)));
        }
        assert_eq!(
            (published(broker).len(), balance(place, "income"), open_breaks(place).len()),
            (3 + 2 * 4, json!("8.00"), 2)
        );
    });
}
