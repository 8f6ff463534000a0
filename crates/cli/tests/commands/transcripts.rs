use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

const ENTRIES: &str = "key,effective_on,debit,credit,amount,currency,reference,description
a,2027-01-04,assets:bank,income:sales,10.00,EUR,INV-1,\u{1b}[2Jfirst
b,2027-01-05,assets:bank,income:sales,5.00,EUR,,
";

on_both_stores!(
    fn the_main_job_reads_as_it_is_documented(place: &Place) {
        place.write("entries.csv", ENTRIES);
        place.write("bank.csv", "date,amount,reference\n2027-01-05,10.00,inv1\n");
        check(
            place,
            r#"
            $ oncebook init
            Created a book at …
            $ oncebook init
            There is already a book at …
            $ oncebook account open assets:bank --currency EUR --no-overdraft
            assets:bank is open in EUR
            $ oncebook post entries.csv
            entries.csv:2: refused (account_not_found): there is no account income:sales; check the name, or open it first, or pass --open-accounts
            entries.csv:3: refused (account_not_found): …
            0 posted, 0 repeats, 2 refused
            [1]
            $ oncebook post entries.csv --open-accounts
            2 posted, 0 repeats, 0 refused; 1 account opened
            $ oncebook --as someone post entries.csv
            0 posted, 2 repeats, 0 refused
            $ oncebook balance income --effective-on 2027-01-04 --json
            [{"account":"income:sales","currency":"EUR","balance":"10.00","available":"10.00"}]
            $ oncebook balance --known-at 2001-01-01T00:00:00Z
            None.
            $ oncebook import bank.csv --source bank
            bank.csv:2: "10.00" has no currency; add a currency column or pass --currency
            Nothing was written.
            [2]
            $ oncebook import bank.csv --source bank --currency EUR
            1 new, 0 repeats, 0 corrections
            The file has 10.00 EUR in and 0.00 out
            $ oncebook reconcile --account assets:bank --source bank --as-of 2027-01-06
            name      left_items left_amount right_items right_amount difference
            reference          1       10.00           1        10.00       0.00
            timing             1        5.00           0         0.00       5.00
            all                2       15.00           1        10.00       5.00
            Left less right is 5.00 EUR: 5.00 in timing, 0.00 in breaks, 0.00 tolerated
            1 left item matched with 1 right item; 1 timing, 0 breaks
            $ oncebook reconcile --account assets:bank --source bank --as-of 2027-01-06 --window 0 --json
            {"as_of":"2027-01-06","matched":{"left":1,"right":1},"timing":0,"breaks":1,…
            [1]
            $ oncebook breaks list
            assets:bank against "bank"
            id arose_on   class   side amount currency due_on     reference description
             1 2027-01-05 missing left   5.00 EUR…
            [1]
            $ oncebook verify
            The book is sound: 2 entries, no violations
            Head …
        "#,
        );
        assert_eq!(
            json(place, "entry list --reference INV-1")["items"][0]["postings"][1]["credit"],
            "10.00"
        );
        assert!(!run(place, "entry list").stdout.contains(&0x1b));
    }

    fn no_command_but_init_makes_a_book(place: &Place) {
        place.write("entries.csv", ENTRIES);
        for arguments in [
            "balance",
            "verify",
            "post entries.csv --open-accounts",
            "account open assets:a --currency EUR",
        ] {
            check(place, &format!("$ oncebook {arguments}\nerror: there is no book at …\n[2]"));
        }
        assert_eq!(std::fs::read_dir(place.folder()).unwrap().count(), 1);
        assert_eq!(json(place, "init")["created"], true);
    }

    fn a_token_in_the_environment_says_who_is_acting(place: &Place) {
        json(place, "init");
        let token = json(place, "token create auditor --role reader")["token"].clone();
        let status = |arguments| {
            command(place, arguments)
                .env("ONCEBOOK_TOKEN", token.as_str().unwrap())
                .output()
                .unwrap()
                .status
                .code()
        };
        assert_eq!(
            ["balance", "balance --as other", "account open assets:a --currency EUR"].map(status),
            [0, 2, 2].map(Some)
        );
        json(place, "token revoke auditor");
        assert_eq!(status("balance"), Some(2));
    }

    fn tampering_gives_status_1(place: &Place) {
        place.write("entries.csv", ENTRIES);
        json(place, "init");
        json(place, "post entries.csv --open-accounts");
        place.tamper("UPDATE entry SET reference = 'INV-2'");
        check(
            place,
            "$ oncebook verify\nchain: positions 2 to 5, recorded at …\nThe book is NOT sound: 2 entries, 1 violation\n[1]",
        );
    }
);

#[test]
fn a_store_that_cannot_be_reached_gives_status_3_and_no_password() {
    let place = Place::sqlite();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let output = run(&place, &format!("--db postgres://u:hunter2@{closed}/d --json balance"));
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        output.status.code() == Some(3)
            && printed.contains(r#""code":"store_failed""#)
            && !printed.contains("hunter2")
    );
}

#[test]
#[cfg(unix)]
fn a_pipe_can_be_posted() {
    let place = Place::sqlite();
    json(&place, "init");
    let mut post = command(&place, "post /dev/stdin --open-accounts")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    post.stdin.take().unwrap().write_all(ENTRIES.as_bytes()).unwrap();
    assert!(post.wait().unwrap().success());
    assert_eq!(place.count("entry"), 2);
}

#[test]
fn the_demo_runs_again_and_leaves_the_users_book_alone() {
    let place = Place::sqlite();
    assert!(
        String::from_utf8(run(&place, "demo").stdout)
            .unwrap()
            .contains("$ oncebook verify\nThe book is sound")
    );
    let demo = json(&place, "demo");
    assert_eq!(demo["folder"], "oncebook-demo-2");
    let result = |step: usize, field: &str| demo["steps"][step]["result"][field].clone();
    let counts = [
        result(1, "posted"),
        result(2, "posted"),
        result(4, "new"),
        result(5, "new"),
        result(6, "timing"),
        result(6, "breaks"),
    ];
    assert_eq!(json!(counts), json!([17, 0, 13, 0, 1, 4]));
    assert_eq!([result(13, "state"), result(17, "state")], ["unknown", "completed"]);
    let executed =
        std::fs::read_to_string(place.folder().join("oncebook-demo-2/bank/executed.jsonl"));
    assert_eq!(executed.unwrap().lines().count(), 3);
    assert!(!std::path::Path::new(&place.db).exists());
}

#[test]
fn a_dry_run_stores_no_rule_and_a_templates_row_needs_a_key() {
    let place = Place::sqlite();
    crate::server::shop(&place);
    place.write("oncebook.toml", "templates.t.postings = [{account = 'assets:bank', debit = '7'}, {account = 'income:sales', credit = 'rest'}]");
    place.write("keyed.jsonl", r#"{"key": "k", "template": "t"}"#);
    place.write("keyless.jsonl", r#"{"effective_on": "2027-01-04", "template": "t"}"#);
    assert_eq!(
        json(&place, "entry post --key k --template t --dry-run")["postings"][0]["debit"],
        "7.00"
    );
    assert_eq!(json(&place, "post keyed.jsonl --dry-run")["posted"], 1);
    assert_eq!((place.count("rule_change"), place.count("entry")), (0, 0));
    check(
        &place,
        "$ oncebook post keyless.jsonl
        keyless.jsonl:1: the entry has a template but no key…
        Nothing was written.
        [2]",
    );
}

#[test]
fn inspect_says_what_an_import_would_refuse_or_not_count() {
    let place = Place::sqlite();
    place.write("dollars.csv", "date,amount\n2027-01-04,$5.00\n");
    place.write("report.sta", include_str!("../../../formats/tests/files/report.sta"));
    check(
        &place,
        "
        $ oncebook inspect dollars.csv --lines 0
        csv: 1 line; controls: none
        The file has 5.00 XXX in and 0.00 out
        decimal_mark  point
        columns       date=date,amount=amount
        It cannot be imported: it does not name its currency; pass --currency
        $ oncebook init
        Created a book at …
        $ oncebook import report.sta --source bank
        0 new, 0 repeats, 0 corrections; 2 lines kept as advice
        The file has 10.00 EUR in and 2.50 out",
    );
}
