//! The files, as other people's programs read them, and what is particular to NACHA.

use std::process::Command;

use super::*;

/// Prints each file's modifier, count and total, once its controls agree with its entries.
const READ_NACHA: &str = r#"
import json, sys
from ach.parser import Parser
for path in sys.argv[1:]:
    file = Parser(open(path, encoding="ascii").read()).as_dict()
    [batch], control = file["batches"], file["file_control"]
    entries = [entry["entry_detail"] for entry in batch["entries"]]
    total = sum(int(entry["amount"]) for entry in entries if entry["transaction_code"] == "22")
    traces = [int(entry["trace_num"][8:]) for entry in entries]
    assert traces == sorted(set(traces)) and batch["batch_header"]["entry_desc"].strip() == "PAYROLL"
    assert int(control["entry_hash"]) == sum(int(entry["recv_dfi_id"]) for entry in entries) % 10**10
    assert (int(control["entadd_count"]), int(control["credit_amount"]), int(control["debit_amount"])) == (len(entries), total, total)
    print(json.dumps([file["file_header"]["file_id_mod"], len(entries), total, traces[0]]))
"#;

fn python(program: &str) -> Command {
    let mut python = Command::new("python3");
    python.args(["-c", program]);
    python
}

#[test]
#[ignore = "needs xmllint and the schemas: run scripts/test"]
fn a_pain_001_with_awkward_names_fits_its_schema_and_the_sepa_letters() {
    let schemas = printed(&mut python("import sepaxml; print(sepaxml.__path__[0])"));
    for format in ["pain.001.001.03", "pain.001.001.09"] {
        let place = &Place::sqlite();
        employer(place, &[&SEPA.replace("pain.001.001.09", format), FOLDER, "purpose = 'SALA'"]);
        approved(place, "pay", 0..10_000);
        let text = String::from_utf8(run(place, "run file pay").stdout).unwrap();
        let schema = format!("{}/schemas/{format}.xsd", schemas.trim());
        printed(
            Command::new("xmllint")
                .args(["--nonet", "--noout", "--schema", &schema])
                .arg(place.write("pay.xml", &text)),
        );
        let contents =
            text.split('<').filter_map(|element| Some(element.split_once('>')?.1.trim()));
        let is_allowed =
            |letter: char| letter.is_ascii_alphanumeric() || " /-?:().,'+".contains(letter);
        assert_eq!(
            contents.filter(|content| !content.chars().all(is_allowed)).collect::<Vec<_>>(),
            [""; 0]
        );
        let counts = ["<NbOfTxs>10000<", "<CtrlSum>1499950.00<", "<InstdAmt "]
            .map(|part| text.matches(part).count());
        assert_eq!(counts, [2, 2, 10_000]);
    }
}

#[test]
#[ignore = "needs a NACHA parser: run scripts/test"]
fn another_parser_reads_a_days_nacha_files_through_every_wrap_around() {
    let place = &Place::sqlite();
    employer(place, &[NACHA, FOLDER, "offset = true\nfirst_trace = 9999580"]);
    json(place, "clock set 2040-03-06T12:00:00Z");
    let (mut reader, mut first) = (python(READ_NACHA), 0);
    for number in 0..40 {
        // The first is long enough for its hash to overflow.
        let (name, end) = (format!("pay{number}"), first + if number == 0 { 400 } else { 1 });
        write_payees(place, std::mem::replace(&mut first, end)..end);
        json(place, &creation(&name));
        let approval = format!("--as controller run approve {name}");
        if number < 36 {
            json(place, &approval);
            reader.arg(place.write(&name, run(place, &format!("run file {name}")).stdout));
        } else {
            assert!(refusal(place, &approval).contains("only 36 NACHA files"));
        }
    }
    let read = printed(&mut reader);
    let files: Vec<&str> = read.lines().collect();
    assert_eq!(
        [files[0], files[9], files[10], files[35]],
        [
            r#"["A", 401, 4079800, 9999580]"#,
            r#"["J", 2, 10408, 9999997]"#,
            r#"["K", 2, 10409, 9999580]"#,
            r#"["9", 2, 10434, 9999630]"#
        ]
    );
    let_pass(place, 86_400);
    json(place, "--as controller run approve pay39");
}

on_both_stores!(
    fn what_does_not_fit_a_nacha_file_is_refused(place: &Place) {
        employer(place, &[NACHA, FOLDER]);
        for (row, cause) in [
            ("100000000.00,322271627,1", "at most 99999999.99"),
            ("1.00,322271627,123456789012345678", "up to 17"),
            ("1.00,11000015,1", "nine digits"),
            ("1.005,322271627,1", "decimal"),
        ] {
            place.write(
                "payees.csv",
                format!("reference,name,amount,routing,account,account_type\nE1,N,{row},savings\n"),
            );
            let said = refusal(place, &creation("pay"));
            assert!(said.contains(cause), "{said}");
        }
        assert_eq!(place.count("payment"), 0);
    }

    fn one_account_has_one_numbering_for_both_classes(place: &Place) {
        employer(place, &[NACHA, FOLDER]);
        approved(place, "staff", 1..2);
        write_payees(place, 2..3);
        json(place, &format!("{} --entry-class CCD", creation("suppliers")));
        json(place, "--as controller run approve suppliers");
        let file = String::from_utf8(run(place, "run file suppliers").stdout).unwrap();
        assert!(file.contains("B094101") && file.contains("CCDPAYMENT"), "{file}");
        let config = fs::read_to_string(place.folder().join("oncebook.toml")).unwrap();
        place.write("oncebook.toml", config.replace("banks.main", "banks.twin"));
        write_payees(place, 3..4);
        assert!(refusal(place, &creation("more")).contains("numbered alike"));
    }

    fn a_notification_of_change_is_a_break_and_a_look_and_moves_no_money(place: &Place) {
        employer(place, &[NACHA, FOLDER]);
        approved(place, "first", 1..2);
        work(place, &[]);
        bank_works(place, "--return 77000001 --acknowledge-late 3600");
        let returns =
            fs::read_to_string(place.folder().join("bank/held/000001-returns.ach")).unwrap();
        answer(place, &returns.replace("799R02", "798C01").replace("0000010001", "0000000000"));
        assert_eq!(
            json!([open_breaks(place), balance(place, "liabilities:clearing:main")]),
            json!([["changed_details"], "100.01"])
        );
        let payees = fs::read_to_string(place.folder().join("payees.csv")).unwrap();
        place.write("payees.csv", payees.replace("\nE", "\nF"));
        assert_eq!(json(place, &creation("second"))["looks"][0]["kind"], "outdated_details");
    }

    fn a_return_that_fits_two_payments_is_a_break(place: &Place) {
        employer(place, &[NACHA, FOLDER, "first_trace = 9999998"]);
        approved(place, "first", 1..3);
        work(place, &[]);
        bank_works(place, "--return 77000001 --acknowledge-late 3600");
        // The same trace, account and amount come round again.
        let payees = fs::read_to_string(place.folder().join("payees.csv")).unwrap();
        place.write("payees.csv", payees.replace("\nE", "\nF"));
        assert_eq!(json(place, &creation("second"))["look_count"], 2);
        json(place, "--as controller run approve second");
        work(place, &[]);
        let returns =
            fs::read_to_string(place.folder().join("bank/held/000001-returns.ach")).unwrap();
        answer(
            place,
            &returns.replace(&of_each_payment(place, "first", "end_to_end_id")[0], &" ".repeat(15)),
        );
        assert_eq!(open_breaks(place), ["unmatched_answer"]);
        assert_eq!(
            ["first", "second"].map(|name| of_each_payment(place, name, "state")),
            [["submitted"; 2]; 2]
        );
    }

    fn a_nacha_payment_is_reversed_once_and_in_time(place: &Place) {
        employer(place, &[NACHA, FOLDER]);
        approved(place, "pay", 1..4);
        refusal(place, "--as clerk payment reverse E2 back --reason r");
        let go_round = |options| {
            work(place, &[]);
            bank_works(place, options);
            work(place, &[]);
        };
        go_round("--return 77000001");
        assert_eq!(of_each_payment(place, "pay", "state"), ["returned", "settled", "settled"]);
        json(place, "--as clerk payment reverse E3 mistaken --reason r");
        json(place, "--as controller run approve mistaken");
        json(place, "run cancel mistaken --reason r");
        json(place, "--as clerk payment reverse E2 back --reason r");
        assert!(
            refusal(place, "--as clerk payment reverse E2 twice --reason r")
                .contains("reverses it")
        );
        json(place, "--as controller run approve back");
        assert_eq!(open_breaks(place), ["recall"]);
        go_round("");
        assert_eq!(of_each_payment(place, "pay", "state"), ["returned", "returned", "settled"]);
        let_pass(place, 14 * 86_400);
        assert!(
            refusal(place, "--as clerk payment reverse E3 late --reason r")
                .contains("had to reach")
        );
        assert_all_done(place, 4);
    }
);
