use std::fs;

use super::*;
use crate::payments::{
    SEPA, approved, bank_works, creation, employer, executions, refusal, shown,
    with_a_second_person, write_payees,
};

const FOLDER: &str = "transport.folder = 'bank'";

/// On the other kind of store.
fn restored(from: &Place, file: &str) -> Place {
    let copy = if from.is_postgres() { Place::sqlite() } else { Place::postgres() };
    assert_eq!(
        run(&copy, &format!("restore {}", from.folder().join(file).display())).status.code(),
        Some(1)
    );
    copy
}

/// Another store, with the same bank.
fn beside(place: &Place) -> Place {
    let copy = place.another();
    for name in ["oncebook.toml", "bank", "before"] {
        std::os::unix::fs::symlink(place.folder().join(name), copy.folder().join(name)).unwrap();
    }
    copy
}

fn explain_the_forgotten(place: &Place) {
    let open = json(place, "breaks list");
    let forgotten =
        open.as_array().unwrap().iter().find(|open| open["class"] == "restore").unwrap();
    with_a_second_person(place, &format!("breaks explain {} --reason paid", forgotten["id"]));
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test"]
fn a_backup_under_load_moves_to_the_other_store_with_its_keys_and_its_ids() {
    for place in &[Place::sqlite(), Place::postgres()] {
        let admin = shop(place);
        place.write("prices.csv", "item,price\na,1.50\n");
        json(place, "load prices.csv --dataset prices --key item");
        json(place, "dataset derive total --query \"SELECT count(*) AS n FROM prices\"");
        let (receiver, server) = (Peer::start(|_| Response::status(200)), Server::start(place, ""));
        let client = server.client(&admin);
        let sell = |client: &Client, number: usize| {
            client.post("/v1/entries", &number.to_string(), &sale("1"))
        };
        let first = sell(&client, 0).body;
        json(place, &format!("webhook add shop {} --allow-private", receiver.url));
        in_parallel(2, |racer| match racer {
            0 => drop(place.write("backup", client.get("/v1/backup").bytes)),
            _ => (1..60).for_each(|number| assert_eq!(sell(&client, number).status, 201)),
        });
        let lost = sell(&client, 60).body["id"].take();
        drop(server);

        let (copy, heard) = (restored(place, "backup"), receiver.count());
        assert_eq!(
            [copy.sql("SELECT item FROM dataset_prices"), copy.sql("SELECT n FROM dataset_total")],
            [Ok(vec!["a".into()]), Ok(vec!["1".into()])]
        );
        let (kept, server) = (copy.count("entry") as usize, Server::start(&copy, ""));
        let client = server.client(&admin);
        let replies: Vec<_> = (0..=60).map(|number| sell(&client, number)).collect();
        assert_eq!(
            (replies.iter().filter(|reply| reply.is_replayed()).count(), &replies[0].body),
            (kept, &first)
        );
        assert_ne!(
            replies[60].body["id"].as_str().unwrap().split('-').next(),
            lost.as_str().unwrap().split('-').next()
        );
        let refused = client.get(&format!("/v1/events?after={}", lost.as_str().unwrap()));
        assert!(
            refused.body["detail"].as_str().unwrap().contains("lost when the book was restored")
        );
        drop(server);

        assert_eq!(
            (work(&copy, &[])["deliver_events"].take(), receiver.count()),
            (json!(0), heard)
        );
        copy.sql("DELETE FROM lease").unwrap();
        json(&copy, "resume");
        assert_ne!(work(&copy, &[])["deliver_events"], 0);
        assert_sound(&copy);
    }
}

on_both_stores!(
    fn a_damaged_backup_an_unsound_one_and_a_book_that_exists_are_refused(place: &Place) {
        shop(place);
        post_sales(place, 0..50);
        json(place, "backup good");
        assert!(
            refusal(place, "backup good").contains("it exists")
                && refusal(place, "restore good").contains("already a book")
        );
        let (copy, mut bytes) = (place.another(), fs::read(place.folder().join("good")).unwrap());
        copy.write("short", &bytes[..bytes.len() - 1]);
        bytes[300] ^= 1;
        copy.write("flipped", bytes);
        copy.write("other", "key,amount\n");
        place.tamper("UPDATE entry SET reference = 'x' WHERE key = 'k7'");
        json(place, &format!("backup {}", copy.folder().join("edited").display()));
        for (file, cause) in [
            ("short", "checksum"),
            ("flipped", "checksum"),
            ("other", "no backup"),
            ("edited", "not sound"),
        ] {
            assert!(refusal(&copy, &format!("restore {file}")).contains(cause), "{file}");
            assert!(refusal(&copy, "balance").contains("no book"));
        }
        assert_eq!(json(&copy, "restore edited --accept-violations")["entries"], 50);
    }

    fn a_restored_book_pays_nothing_again_and_finds_what_it_has_forgotten(place: &Place) {
        employer(place, &[SEPA, FOLDER]);
        approved(place, "known", 0..2);
        write_payees(place, 2..3);
        json(place, &creation("draft"));
        json(place, "backup before");
        json(place, "--as controller run approve draft");
        work(place, &[]);
        bank_works(place, "");
        assert_eq!(executions(place), 3);

        let copy = beside(place);
        let report = json(&copy, "restore before");
        assert_eq!([&report["unknown_runs"], &report["canceled_runs"]], [1, 1]);
        assert!(refusal(&copy, "resume").contains("import the statements of main"));
        approved(&copy, "new", 3..4);
        work(&copy, &[]);
        assert_eq!(
            (bank_works(&copy, ""), shown(&copy, "known")["state"].take()),
            (json!(0), json!("completed"))
        );
        assert_ne!(
            shown(&copy, "new")["file"].as_str().unwrap()[..6],
            shown(place, "draft")["file"].as_str().unwrap()[..6]
        );
        assert!(refusal(&copy, "resume").contains("a payment that the book has forgotten"));

        write_payees(&copy, 2..3);
        json(&copy, "run create forgotten payees.csv --bank main --already-paid");
        assert!(refusal(&copy, &creation("again")).contains("is settled in the run"));
        explain_the_forgotten(&copy);
        assert_eq!(json(&copy, "resume")["was_paused"], true);
        let_pass(&copy, 600);
        work(&copy, &[]);
        bank_works(&copy, "");
        assert_eq!(executions(&copy), 4);
    }

    fn a_run_that_was_replaced_since_the_backup_is_not_sent_and_a_second_restore_forgets_nothing(
        place: &Place,
    ) {
        employer(place, &[SEPA, FOLDER, "checks_duplicates = true"]);
        approved(place, "earlier", 5..6);
        work(place, &[]);
        bank_works(place, "");
        work(place, &[]);
        approved(place, "first", 0..1);
        json(place, "backup before");
        json(place, "run cancel first --reason r");
        approved(place, "second", 0..1);
        work(place, &[]);
        bank_works(place, "");

        let copy = beside(place);
        json(&copy, "restore before");
        // The backup has a statement of this very day.
        assert!(refusal(&copy, "resume").contains("import the statements"));
        let_pass(&copy, 2 * 86_400);
        json(&copy, "backup later");
        let moved = beside(place);
        json(&moved, &format!("restore {}", copy.folder().join("later").display()));
        work(&moved, &[]);
        explain_the_forgotten(&moved);
        with_a_second_person(&moved, "resume --without-statements --reason moved");
        for _ in 0..3 {
            let_pass(&moved, 1000);
            work(&moved, &[]);
        }
        assert_eq!(
            (bank_works(&moved, ""), shown(&moved, "first")["state"].take()),
            (json!(0), json!("unknown"))
        );
        moved.sql("UPDATE dispatch SET must_send = 1").unwrap();
        let_pass(&moved, 1000);
        work(&moved, &[]);
        assert_eq!(bank_works(&moved, ""), 0);
    }
);
