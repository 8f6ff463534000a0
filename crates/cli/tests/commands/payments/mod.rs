//! Payments against the sandbox bank, whose own log says what was executed.

mod answers;
mod files;
mod runs;
mod sftp;
mod unknown;

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;

pub use crate::events::*;

pub const FOLDER: &str = "transport.folder = 'bank'";
pub const SEPA: &str = "format = 'pain.001.001.09'\niban = 'DE89370400440532013000'";
pub const NACHA: &str = "format = 'nacha'\nrouting = '011000015'\naccount_number = '12345678'\ncompany_id = '1234567890'";

/// A sandbox book with the bank `main`, 9,000,000 in its account, and as much owed in wages.
pub fn employer(place: &Place, terms: &[&str]) {
    let currency = if terms.contains(&NACHA) { "USD" } else { "EUR" };
    let bank = "[banks.main]\naccount = 'assets:bank'\nname = 'Example & Söhne'";
    place.write("oncebook.toml", format!("{bank}\n{}", terms.join("\n")));
    json(place, "init --sandbox");
    stop_the_clock(place);
    let rows = [
        "c,2020-01-06,assets:bank,equity:capital",
        "w,2020-01-06,expenses:wages,liabilities:wages",
    ]
    .map(|row| format!("{row},9000000,{currency}\n"));
    place.write(
        "opening.csv",
        format!("key,effective_on,debit,credit,amount,currency\n{}", rows.concat()),
    );
    json(place, "post opening.csv --open-accounts");
    bank_works(place, "--opening-balance 9000000.00");
}

pub fn iban(number: u64) -> String {
    let account = format!("37040044{number:010}");
    format!("DE{:02}{account}", 98 - format!("{account}131400").parse::<u128>().unwrap() % 97)
}

/// The payee N has the reference `EN`, and gets 100.00 and N cents.
pub fn write_payees(place: &Place, numbers: Range<u64>) {
    let is_nacha =
        fs::read_to_string(place.folder().join("oncebook.toml")).unwrap().contains(NACHA);
    let row = |n: u64| {
        let account = if is_nacha { format!("322271627,77{n:06},checking") } else { iban(n) };
        format!(
            "E{n},\"Zoë <&> Łukasz, \"\"Иван\"\" of a very long name {n}\",{}.{:02},{account}\n",
            100 + n / 100,
            n % 100
        )
    };
    let columns = if is_nacha { "routing,account,account_type" } else { "iban" };
    place.write(
        "payees.csv",
        format!("reference,name,amount,{columns}\n{}", numbers.map(row).collect::<String>()),
    );
}

pub fn creation(name: &str) -> String {
    format!("--as clerk run create {name} payees.csv --bank main --from liabilities:wages")
}

#[track_caller]
pub fn approved(place: &Place, name: &str, numbers: Range<u64>) -> Value {
    write_payees(place, numbers);
    json(place, &creation(name));
    json(place, &format!("--as controller run approve {name}"))
}

#[track_caller]
pub fn refusal(place: &Place, arguments: &str) -> String {
    let output = run(place, arguments);
    assert_eq!(output.status.code(), Some(2), "{arguments}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
pub fn with_a_second_person(place: &Place, arguments: &str) {
    let proposal = json(place, &format!("--as clerk {arguments}"));
    json(place, &format!("--as controller proposal approve {}", proposal["id"].as_str().unwrap()));
}

pub fn bank_works(place: &Place, options: &str) -> Value {
    json(place, &format!("sandbox-bank bank --once {options}"))["files"].take()
}

pub fn shown(place: &Place, name: &str) -> Value {
    json(place, &format!("run show {name}"))
}

pub fn of_each_payment(place: &Place, name: &str, field: &str) -> Vec<String> {
    let run = shown(place, name);
    run["payments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|payment| payment[field].as_str().unwrap().into())
        .collect()
}

pub fn executions(place: &Place) -> usize {
    let log = fs::read_to_string(place.folder().join("bank/executed.jsonl")).unwrap_or_default();
    let id = |line| {
        serde_json::from_str::<Value>(line)
            .map(|paid| format!("{} {}", paid["id"], paid["amount"]))
            .unwrap()
    };
    assert_eq!(
        log.lines().map(id).collect::<BTreeSet<_>>().len(),
        log.lines().count(),
        "paid twice:\n{log}"
    );
    log.lines().count()
}

/// A pain.002 for a run. The statuses of its group and its payments are as in `RJCT AC01`.
pub fn status_report(run: &Value, group: &str, payments: &[(&str, &str)]) -> String {
    let status = |tag: &str, codes: &str| match codes.split_once(' ') {
        Some((code, reason)) => {
            format!("<{tag}>{code}</{tag}><StsRsnInf><Rsn><Cd>{reason}</Cd></Rsn></StsRsnInf>")
        }
        None => format!("<{tag}>{codes}</{tag}>"),
    };
    let id = run["file"].as_str().unwrap().split('.').next().unwrap();
    let payment = |(id, codes): &(&str, &str)| {
        format!(
            "<TxInfAndSts><OrgnlEndToEndId>{id}</OrgnlEndToEndId>{}</TxInfAndSts>",
            status("TxSts", codes)
        )
    };
    let batch = format!(
        "<OrgnlPmtInfAndSts><OrgnlPmtInfId>B{}</OrgnlPmtInfId>{}</OrgnlPmtInfAndSts>",
        &id[1..],
        payments.iter().map(payment).collect::<String>()
    );
    format!(
        "<Document xmlns='urn:iso:std:iso:20022:tech:xsd:pain.002.001.10'><CstmrPmtStsRpt>\
         <GrpHdr><MsgId>{}</MsgId><CreDtTm>2027-01-04T10:00:00Z</CreDtTm></GrpHdr>\
         <OrgnlGrpInfAndSts><OrgnlMsgId>{id}</OrgnlMsgId>{}</OrgnlGrpInfAndSts>{}</CstmrPmtStsRpt></Document>",
        fastrand::u64(..),
        status("GrpSts", group),
        if payments.is_empty() { "" } else { &batch }
    )
}

pub fn answer(place: &Place, content: &str) {
    place.write("answer", content);
    json(place, "import answer --source main");
    work(place, &[]);
}

/// Each payment was executed once, nothing is left in clearing, and the ledger agrees with the bank.
#[track_caller]
pub fn assert_all_done(place: &Place, executed: usize) {
    let bank: Value =
        serde_json::from_slice(&fs::read(place.folder().join("bank/state.json")).unwrap()).unwrap();
    assert_eq!(
        (
            executions(place),
            balance(place, "liabilities:clearing:main"),
            balance(place, "assets:bank")
        ),
        (executed, json!("0.00"), bank["balance"].clone())
    );
    assert_eq!(open_breaks(place), [""; 0]);
    assert_sound(place);
}
