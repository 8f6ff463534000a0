//! Statements as they really arrive: twice, renamed, overlapping, out of order, corrected, and with
//! the import killed. The lines must be those of one clean import.

use std::time::Instant;

use crate::kills::kill_when;
use crate::support::*;

const ACCOUNTS: [&str; 2] = ["DE89370400440532013000", "NL91ABNA0417164300"];
const DAYS: usize = 12;

/// The amounts of each day, in whole euros. They are few, so that most lines have twins.
type Days = Vec<Vec<u32>>;

/// A statement of the days from `first` to `last`. The bank's ids start again in each, for each account.
fn statement(account: &str, days: &Days, (first, last): (usize, usize), edition: u8) -> String {
    let balance = |code: &str, through: usize| {
        let euros: u32 = days[..through].iter().flatten().sum();
        format!(
            "<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp><Amt Ccy='EUR'>{euros}</Amt><CdtDbtInd>CRDT</CdtDbtInd>\
            <Dt><Dt>2027-01-{:02}</Dt></Dt></Bal>",
            through + 1
        )
    };
    let lines = (first..=last).flat_map(|day| days[day].iter().map(move |euros| (day + 2, euros)));
    let entries = lines.enumerate().map(|(id, (day, euros))| {
        format!(
            "<Ntry><Amt Ccy='EUR'>{euros}</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>\
            <BookgDt><Dt>2027-01-{day:02}</Dt></BookgDt><AcctSvcrRef>{id}</AcctSvcrRef></Ntry>\n"
        )
    });
    format!(
        "<BkToCstmrStmt><GrpHdr><CreDtTm>2027-02-0{edition}T06:00:00Z</CreDtTm></GrpHdr><Stmt><Id>{first}-{last}</Id>\
        <Acct><Id><IBAN>{account}</IBAN></Id></Acct>{}{}{}</Stmt></BkToCstmrStmt>",
        balance("PRCD", first),
        balance("CLBD", last + 1),
        entries.collect::<String>()
    )
}

fn file(days: &Days, span: (usize, usize), edition: u8) -> String {
    format!(
        "<Document>{}</Document>",
        ACCOUNTS.map(|account| statement(account, days, span, edition)).concat()
    )
}

fn lines(place: &Place) -> Vec<String> {
    let page = json(place, "imports lines --source bank --limit 100000");
    let shown = |line: &serde_json::Value| {
        format!("{} {} {}", line["account"], line["booked_on"], line["amount"])
    };
    let mut lines: Vec<_> = page["items"].as_array().unwrap().iter().map(shown).collect();
    lines.sort();
    lines
}

on_both_stores!(
    fn untidy_deliveries_give_the_lines_of_one_clean_import(place: &Place) {
        let (mut dice, clean) = (dice(), place.another());
        let mut days: Days = (0..DAYS)
            .map(|_| (0..dice.usize(100..300)).map(|_| dice.u32(1..4)).collect())
            .collect();
        let last = DAYS - 1;
        let mut files: Vec<String> = (0..DAYS).map(|day| file(&days, (day, day), 1)).collect();
        files.extend(
            (0..5).map(|_| dice.usize(..last - 3)).map(|first| file(&days, (first, first + 3), 1)),
        );
        files.extend([files[2].clone(), files[3].clone() + "\r\n"]);
        dice.shuffle(&mut files);
        // The bank corrects a line of the last day, and then sends the first edition once more.
        let outdated = file(&days, (last, last), 1) + "\n";
        days[last][0] = 99;
        files.extend([file(&days, (last, last), 2), outdated]);

        clean.write("all.xml", file(&days, (0, last), 2));
        [&clean, place].into_iter().for_each(|place| drop(json(place, "init")));
        let started = Instant::now();
        json(&clean, "import all.xml --source bank");
        let (took, mut kills) = (started.elapsed(), 0);
        for (number, text) in files.iter().enumerate() {
            place.write(&format!("{number}.xml"), text);
            let (job, deadline) = (
                format!("import {number}.xml --source bank"),
                Instant::now() + took * dice.u32(..40) / 100,
            );
            kills += u32::from(kill_when(place, &job, || Instant::now() > deadline));
            assert_eq!(json(place, &job)["quarantined"], false, "{job}");
        }

        assert!(kills > 0 && lines(place) == lines(&clean));
        assert_eq!(lines(place).len(), ACCOUNTS.len() * days.concat().len());
        assert_eq!(
            place.sql("SELECT amount FROM statement_line WHERE revises IS NOT NULL").unwrap(),
            ["9900", "9900"]
        );
        assert!(
            json(place, "breaks list") == serde_json::json!([])
                && json(place, "verify")["ok"] == true
        );
    }
);
