use super::*;

const CONFIG: &str = "[inboxes.shop]\ndatabase = 'shop'\naccounts = ['assets', 'income']";

/// The application's database, with the table as the manual gives it. `place` is told to drain it.
fn application(place: &Place) -> Place {
    let (application, kind) =
        (place.another(), if place.is_postgres() { "postgres" } else { "sqlite" });
    let table = std::fs::read_to_string(format!("../../docs/clients/outbox.{kind}.sql")).unwrap();
    let (schema, mut config) = (&application.schema, CONFIG.to_owned());
    if place.is_postgres() {
        application.session().run(&format!("CREATE SCHEMA {schema}"));
        config += &format!("\ntable = '{schema}.oncebook_outbox'");
    }
    // Citus takes one definition at a time.
    for statement in table.split(";\n").chain(["CREATE TABLE orders (id bigint, state text)"]) {
        application.session().run(statement);
    }
    shop(place);
    place.write("oncebook.toml", config);
    application
}

fn insert(id: &str, data: &Value) -> String {
    format!("INSERT INTO oncebook_outbox (message_id, data) VALUES ('{id}', '{data}');")
}

fn states(application: &Place) -> Vec<String> {
    application.sql("SELECT message_id, state FROM oncebook_outbox ORDER BY id").unwrap()
}

on_both_stores!(
    fn a_committed_row_has_one_effect_through_kills_and_one_rolled_back_has_none(place: &Place) {
        let application = application(place);
        let variables = &[("ONCEBOOK_SQL_SHOP", application.db.as_str())];
        application.session().run(&block_of("inbox.md", "sql"));
        application.session().run(&format!("BEGIN; {} ROLLBACK", insert("undone", &sale("500"))));
        application.session().run(&format!("BEGIN; {}", insert("died", &sale("500"))));
        crash_at(place, "inbox.uncommitted", variables);
        crash_at(place, "inbox.unacknowledged", variables);
        assert_eq!(
            (states(&application), place.count("entry")),
            (vec!["order-7-paid|new".into()], 1)
        );
        work(place, variables);
        assert_eq!(
            (states(&application), balance(place, "income")),
            (vec!["order-7-paid|applied".into()], json!("10.00"))
        );
        assert_eq!(
            application.sql("SELECT result FROM oncebook_outbox").unwrap(),
            posted_ids(place)
        );
        assert_eq!(run(place, "work --once").status.code(), Some(3));
    }

    fn each_row_learns_its_outcome_also_a_late_one(place: &Place) {
        let application = application(place);
        let variables = &[("ONCEBOOK_SQL_SHOP", application.db.as_str())];
        let reversal = r#"INSERT INTO oncebook_outbox (message_id, type, data) VALUES ('early', 'reversal.requested', '{"message": "sale", "reason": "r"}');"#;
        let rows = [
            reversal.into(),
            insert("far", &transfer("assets:bank", "liabilities:wallet", "1")),
            insert("", &sale("1")),
        ];
        application.session().run(&rows.concat());
        work(place, variables);
        assert_eq!(states(&application), ["early|waiting", "far|parked", "|parked"]);
        let far = application
            .sql("SELECT receipt, problem FROM oncebook_outbox WHERE message_id = 'far'")
            .unwrap()
            .remove(0);
        let (receipt, _) = far.split_once("|forbidden: ").unwrap();
        json(place, &format!("inbox discard {receipt} --reason r"));
        application.session().run(&insert("sale", &sale("3")));
        work(place, variables);
        assert_eq!(
            states(&application),
            ["early|applied", "far|discarded", "|parked", "sale|applied"]
        );
        assert_eq!((place.count("entry"), balance(place, "income")), (2, json!("0.00")));
    }
);

#[test]
#[ignore = "needs PostgreSQL: run scripts/test"]
fn a_transaction_that_commits_after_later_ones_is_not_missed() {
    let place = &Place::postgres();
    let application = application(place);
    let _servers =
        [(); 2].map(|()| Server::start_with(place, "", &[("ONCEBOOK_SQL_SHOP", &application.db)]));
    let [mut slow, mut idle] = [(); 2].map(|()| application.session());
    slow.run(&format!("BEGIN; {}", insert("slow", &sale("100"))));
    idle.run(&format!("BEGIN; {}", insert("idle", &sale("1000"))));
    in_parallel(4, |writer| {
        let mut session = application.session();
        (0..10).for_each(|n| session.run(&insert(&format!("{writer}-{n}"), &sale("1"))));
    });
    let applied = || states(&application).iter().filter(|row| row.ends_with("|applied")).count();
    until("the later ones are applied", || applied() == 40);
    slow.run("COMMIT");
    until("the slow one is", || applied() == 41);
    assert_eq!(balance(place, "income"), "140.00");
}
