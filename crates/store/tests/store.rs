use jiff::Timestamp;
use jiff::civil::date;
use oncebook_store::{
    Access, Connection, Error, Location, Migration, Rows, Table, Type, Value, values,
};
use oncebook_testkit::{Place, on_both_stores};

const MIGRATIONS: &[Migration] = &[
    Migration {
        scripts: &[
            "CREATE TABLE note (id {key}, words {text}, bytes {bytes}, day {date}, at {instant}) {strict}",
        ],
        append_only: &["note"],
    },
    Migration { scripts: &["ALTER TABLE note ADD COLUMN later {int}"], append_only: &[] },
];

static NOTE: Table = Table {
    name: "note",
    columns: &[
        ("id", Type::Int),
        ("words", Type::Text),
        ("bytes", Type::Bytes),
        ("day", Type::Date),
        ("at", Type::Instant),
    ],
};

fn location(place: &Place) -> Location {
    Location::parse(&place.db, &place.schema).unwrap()
}

fn migrate(place: &Place, format: usize) -> Result<i64, Error> {
    Connection::create(&location(place))?.migrate(&MIGRATIONS[..format], |sql, _| sql.commit())
}

fn migrated(place: &Place) -> Connection {
    migrate(place, 1).unwrap();
    Connection::open(&location(place)).unwrap()
}

on_both_stores!(
    fn values_come_back_as_they_went_in(place: &Place) {
        let full = values![
            0_i64,
            "'); -- ?1 é",
            &[0_u8, 255][..],
            date(1900, 1, 1),
            Timestamp::from_microsecond(1_800_000_000_000_001).unwrap()
        ];
        // Enough rows for each size of statement, with columns that change and that repeat.
        let mut rows = Rows::new(&NOTE);
        for id in (0..139).chain([i64::MAX]) {
            let mut row = if id % 3 == 0 { [Value::Null; 5] } else { full };
            row[0] = id.into();
            rows.push(row);
        }
        let mut connection = migrated(place);
        let mut sql = connection.begin(Access::Write).unwrap();
        sql.insert(&rows).unwrap();
        let mut expected = rows.iter();
        sql.for_each("SELECT * FROM note ORDER BY id", &[], |row| {
            let read: Vec<_> = NOTE
                .columns
                .iter()
                .enumerate()
                .map(|(at, (_, kind))| row.value(at, *kind).unwrap())
                .collect();
            assert_eq!(Some(&read[..]), expected.next());
            Ok(())
        })
        .unwrap();
        assert_eq!(expected.next(), None);
    }

    fn a_transaction_with_a_failed_statement_cannot_commit(place: &Place) {
        let mut connection = migrated(place);
        let mut sql = connection.begin(Access::Write).unwrap();
        let insert = "INSERT INTO note (id) VALUES (1)";
        sql.execute(insert, &[]).unwrap();
        assert!(sql.execute(insert, &[]).is_err());
        assert!(matches!(sql.commit(), Err(Error::Failed(_))));
        assert_eq!(place.count("note"), 0);
    }

    fn a_reader_keeps_its_snapshot(place: &Place) {
        let mut connection = migrated(place);
        let mut sql = connection.begin(Access::Read).unwrap();
        assert_eq!(sql.number("SELECT count(*) FROM note", &[]), Ok(Some(0)));
        place.sql("INSERT INTO note (id) VALUES (1)").unwrap();
        assert_eq!(sql.number("SELECT count(*) FROM note", &[]), Ok(Some(0)));
    }

    fn each_migration_runs_once_when_many_start_together(place: &Place) {
        for format in [1, 2] {
            let mut found: Vec<i64> = std::thread::scope(|threads| {
                let racers: Vec<_> =
                    (0..8).map(|_| threads.spawn(|| migrate(place, format).unwrap())).collect();
                racers.into_iter().map(|racer| racer.join().unwrap()).collect()
            });
            found.retain(|found| *found < format as i64);
            assert_eq!(found, [format as i64 - 1]);
        }
    }

    fn a_migration_that_fails_leaves_the_old_format_whole(place: &Place) {
        let mut connection = migrated(place);
        place.sql("INSERT INTO note (id) VALUES (1)").unwrap();
        assert!(
            connection.migrate(MIGRATIONS, |_, _| Err(Error::Failed("stopped".into()))).is_err()
        );
        assert_eq!(migrate(place, 2), Ok(1));
        assert_eq!(place.sql("SELECT id, later FROM note").unwrap(), ["1|"]);
        assert_eq!(migrate(place, 1), Err(Error::NewerBook { found: 2, known: 1 }));
    }

    fn a_place_with_other_tables_is_left_alone(place: &Place) {
        if place.is_postgres() {
            place.sql(&format!("CREATE SCHEMA {}", place.schema)).unwrap();
        }
        place.sql("CREATE TABLE customers (name text)").unwrap();
        assert!(matches!(migrate(place, 1), Err(Error::NotABook(_))));
    }
);

#[test]
fn a_file_that_is_no_database_is_left_alone() {
    let place = Place::sqlite();
    let path = place.write("book.db", "key,amount\n".repeat(100));
    assert!(matches!(migrate(&place, 1), Err(Error::NotABook(_))));
    assert_eq!(std::fs::read_to_string(path).unwrap(), "key,amount\n".repeat(100));
}

#[test]
fn sqlites_log_stops_growing_when_a_long_reader_ends() {
    let place = &Place::sqlite();
    let (mut reader, mut writer) = (migrated(place), migrated(place));
    let (megabyte, mut ids) = (vec![7_u8; 1 << 20], 1_i64..);
    let mut log_after = |megabytes| {
        for id in ids.by_ref().take(megabytes) {
            let mut sql = writer.begin(Access::Write).unwrap();
            sql.execute(
                "INSERT INTO note (id, bytes) VALUES (?1, ?2)",
                &values![id, &megabyte[..]],
            )
            .unwrap();
            sql.commit().unwrap();
        }
        std::fs::metadata(format!("{}-wal", place.db)).unwrap().len() >> 20
    };
    let mut snapshot = reader.begin(Access::Read).unwrap();
    snapshot.number("SELECT count(*) FROM note", &[]).unwrap();
    assert!(log_after(140) >= 140);
    drop(snapshot);
    assert_eq!([log_after(3), log_after(20)], [128; 2]);
}

#[test]
fn sqlite_syncs_each_commit_and_keeps_the_file_private() {
    let place = Place::sqlite();
    let mut connection = migrated(&place);
    assert_eq!(
        connection.begin(Access::Read).unwrap().number("PRAGMA synchronous", &[]),
        Ok(Some(2))
    );
    assert_eq!(place.sql("PRAGMA journal_mode").unwrap(), ["wal"]);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(&place.db).unwrap()) & 0o077,
        0
    );
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test"]
fn tls_is_used_and_checked_as_the_url_says() {
    let (place, ca) = (Place::postgres(), std::env::var("ONCEBOOK_TEST_CA").unwrap());
    let is_encrypted = |host: &str, query: &str| {
        let url = format!("{}?{query}", place.db.replace("127.0.0.1", host));
        let mut connection = Connection::open(&Location::postgres(&url, "any")?)?;
        let encrypted = "SELECT count(*) FROM pg_stat_ssl WHERE ssl AND pid = pg_backend_pid()";
        Ok::<_, Error>(connection.begin(Access::Read)?.number(encrypted, &[])? == Some(1))
    };
    assert_eq!(is_encrypted("127.0.0.1", "sslmode=disable"), Ok(false));
    for (host, query) in [
        ("127.0.0.1", String::new()),
        ("127.0.0.1", "sslmode=require&connect_timeout=5".into()),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={ca}")),
        ("localhost", format!("sslmode=verify-full&sslrootcert={ca}")),
    ] {
        assert_eq!(is_encrypted(host, &query), Ok(true), "{query}");
    }
    for (host, query) in [
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={ca}")),
        ("localhost", "sslmode=verify-full".into()),
        ("localhost", format!("sslrootcert={}", ca.replace("ca.crt", "stranger.crt"))),
    ] {
        let refusal = is_encrypted(host, &query).unwrap_err().to_string();
        assert!(refusal.contains("certificate"), "{query}: {refusal}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test"]
fn a_lost_link_is_replaced_but_makes_a_commit_unknown() {
    let place = Place::postgres();
    let mut connection = migrated(&place);
    for _ in 0..2 {
        let mut sql = connection.begin(Access::Write).unwrap();
        let backend = sql.number("SELECT pg_backend_pid()", &[]).unwrap().unwrap();
        place.sql(&format!("SELECT pg_terminate_backend({backend}, 5000)")).unwrap();
        assert!(matches!(sql.commit(), Err(Error::OutcomeUnknown(_))));
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test"]
fn commits_are_durable_even_where_the_server_defaults_to_less() {
    let url = format!("{}?options=-c%20synchronous_commit%3Doff", Place::postgres().db);
    let mut connection = Connection::open(&Location::postgres(&url, "any").unwrap()).unwrap();
    let mut sql = connection.begin(Access::Write).unwrap();
    assert_eq!(
        sql.one("SHOW synchronous_commit", &[], |row| row.parse(0)),
        Ok(Some("on".to_owned()))
    );
}
