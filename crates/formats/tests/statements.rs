use oncebook_formats::statements::{self, BankFile, Format};
use oncebook_formats::{DateOrder, DebitSign, ReadOptions};
use proptest::prelude::*;

const CAMT: &str = include_str!("files/statement.xml");
const MT940: &str = include_str!("files/statement.sta");
const MT942: &str = include_str!("files/report.sta");
const OFX: &str = include_str!("files/statement.ofx");
const BAI2: &str = include_str!("files/statement.bai");
const NACHA: &str = include_str!("files/entries.ach");
const CSV: &str = "date,amount,currency,reference,counterparty,description
2027-01-04,1234.50,EUR,007,Café Example,\"Rent, January\"
2027-01-15,-3.00,EUR,,,Fee
";

fn read(bytes: impl AsRef<[u8]>) -> BankFile {
    statements::read(bytes.as_ref(), &ReadOptions::default()).unwrap()
}

fn faults(text: &str) -> String {
    statements::read(text.as_bytes(), &ReadOptions::default()).unwrap_err().describe("f")
}

fn lines(file: &BankFile) -> Vec<String> {
    let lines = file.statements.iter().flat_map(|statement| &statement.lines);
    lines
        .map(|l| {
            format!(
                "{}|{}|{}|{}|{}|{}",
                l.booked_on,
                l.amount_minor,
                l.reference,
                l.counterparty,
                l.counterparty_account,
                l.description
            )
        })
        .collect()
}

#[test]
fn camt_gives_booked_lines_with_their_references_and_parties() {
    let file = read(CAMT);
    assert_eq!(
        lines(&file),
        [
            "2027-01-04|10000|RF18539007547034|Example & Sons|NL91ABNA0417164300|Invoice 7 thank you",
            "2027-01-04|-3000|RUN-1|||Payroll",
            "2027-01-05|1000|PAY-9|Example Supplies||Returned",
        ]
    );
    let statement = &file.statements[0];
    assert_eq!(
        (statement.bank_account.as_str(), statement.number.as_str()),
        ("DE89370400440532013000", "12")
    );
    assert_eq!(
        [statement.opening, statement.closing].map(|balance| balance.unwrap().amount_minor),
        [-500, 7500]
    );
    assert_eq!((file.unbooked, file.failed_controls), (1, vec![]));
}

#[test]
fn camt_of_an_older_version_or_with_a_prefix_reads_the_same() {
    let older = CAMT
        .replace("<Sts><Cd>", "<Sts>")
        .replace("</Cd></Sts>", "</Sts>")
        .replace("<Pty>", "")
        .replace("</Pty>", "");
    let prefixed = CAMT.replace('<', "<c:").replace("<c:/", "</c:").replace("<c:?", "<?");
    assert_eq!((read(older), read(prefixed)), (read(CAMT), read(CAMT)));
}

#[test]
fn a_file_that_contradicts_its_own_totals_says_so() {
    let controls = |text: String| {
        read(text).failed_controls.into_iter().map(|fault| fault.detail).collect::<Vec<_>>()
    };
    assert_eq!(
        controls(CAMT.replace("75.00", "76.00")),
        ["the closing balance is 76.00 EUR, but the lines lead to 75.00"]
    );
    assert_eq!(
        controls(CAMT.replace("<NbOfNtries>4", "<NbOfNtries>5")),
        ["the summary's TtlNtries/NbOfNtries is 5, but the entries give 4"]
    );
    assert_eq!(
        controls(MT940.replace("EUR1044,5", "EUR1044,6")),
        ["the closing balance is 1044.60 EUR, but the lines lead to 1044.50"]
    );
}

#[test]
fn mt940_gives_signs_dates_and_the_references_in_its_details() {
    let file = read(MT940);
    assert_eq!(
        lines(&file),
        [
            "2026-12-31|10000|INV-2026-0000000000000042|Example Trading GmbH|NL91ABNA0417164300|Invoice 42",
            "2027-01-04|-2050|PAY-7|Example Supplies B.V.|NL91ABNA0417164300|Order 7",
            "2027-01-04|-4000|OWN-REF|||Card used at 16 :20:37 - in town",
            "2027-01-04|500||||",
            "2027-02-28|-600||||ENTGELT",
        ]
    );
    assert_eq!(
        (file.statements.len(), file.statements[1].bank_account.as_str()),
        (2, "37040044/532013000")
    );
    assert_eq!(file.failed_controls, []);
    for line_end in ["\r\n", "\r", " \n"] {
        assert_eq!(read(MT940.replace('\n', line_end)), file);
    }
}

fn accounts(file: &BankFile) -> Vec<String> {
    file.statements
        .iter()
        .map(|statement| format!("{} {}", statement.bank_account, statement.currency))
        .collect()
}

fn failed_controls(text: String) -> Vec<String> {
    read(text).failed_controls.into_iter().map(|fault| fault.detail).collect()
}

#[test]
fn an_advice_is_read_and_is_no_statement() {
    let advices = [
        ("BkToCstmrAcctRpt", "Rpt", Format::Camt052),
        ("BkToCstmrDbtCdtNtfctn", "Ntfctn", Format::Camt054),
    ];
    for (message, part, format) in advices {
        let file =
            read(CAMT.replace("BkToCstmrStmt", message).replace("Stmt>", &format!("{part}>")));
        assert_eq!((file.format, lines(&file)), (format, lines(&read(CAMT))));
        assert!(file.not_importable.is_some() && file.pending.len() == 1);
    }
    let file = read(MT942);
    assert_eq!(lines(&file), ["2027-01-04|1000|INV-7|||Thank you", "2027-01-04|-250||||"]);
    assert_eq!(accounts(&file), ["37040044/532013000 EUR", "37040044/532013001 EUR"]);
    assert!(file.not_importable.is_some() && file.has_controls && file.failed_controls.is_empty());
    assert_eq!(
        failed_controls(MT942.replace("1EUR2,5", "1EUR2,6")),
        ["the stated sum is 2.6, but the lines give 2.50"]
    );
}

#[test]
fn ofx_is_read_with_or_without_end_tags_and_escapes() {
    let file = read(OFX);
    assert_eq!(
        lines(&file),
        [
            "2027-01-04|123450|INV-7|Example & Sons||Paid in < 30 days",
            "2027-01-05|-75|0042|Tea & Cake|998877|<b>&amp;</b>"
        ]
    );
    assert_eq!(
        (accounts(&file), file.not_importable),
        (vec!["37040044/532013000 EUR".into()], None)
    );
    for (from, to) in [("-.75", "-.755"), ("<REFNUM>", "<CORRECTACTION>")] {
        assert!(read(OFX.replace(from, to)).not_importable.is_some(), "{to}");
    }
    assert!(faults(&OFX.replace("1234,5", "1,234.50")).starts_with("f:9: "));
    assert!(
        faults(&OFX.replace("<REFNUM>", "<CURRENCY><CURSYM>USD</CURRENCY><REFNUM>"))
            .contains("USD")
    );
    assert!(faults(&OFX[..OFX.find("</BANKTRANLIST>").unwrap()]).contains("cut off"));
}

#[test]
fn bai2_continues_any_record_and_keeps_its_text() {
    let file = read(BAI2);
    assert_eq!(
        lines(&file),
        [
            "2027-01-04|12500|INV-7|||Paid 1/16,2027, with thanks and regards",
            "2027-01-04|-300|0042|||",
            "2027-01-04|-900||||Fee"
        ]
    );
    assert_eq!(accounts(&file), ["5550001 USD", "5550002 JPY"]);
    assert_eq!(file.statements[0].lines[0].value_on, "2027-01-05".parse().ok());
    assert!(file.has_controls && file.failed_controls.is_empty() && file.not_importable.is_none());
    assert_eq!(lines(&read(BAI2.replace("/\n", "/   "))), lines(&file));
    assert_eq!(accounts(&read(BAI2.replace("5550002,JPY", "5550001,USD"))), ["5550001 USD"]);
    assert_eq!(
        failed_controls(BAI2.replace("49,900,3", "49,900,4")),
        ["the stated count of records is 4, but the lines give 3"]
    );
    assert!(read(BAI2.replace("270104,,,2", "270104,,,3")).not_importable.is_some());
    assert!(faults(&BAI2[..BAI2.find("98,").unwrap()]).contains("cut off"));
}

#[test]
fn nacha_is_read_trimmed_or_without_line_breaks() {
    let unbroken: String = NACHA.lines().map(|record| format!("{record:94}")).collect();
    for file in [read(NACHA), read(unbroken)] {
        assert_eq!(
            lines(&file),
            [
                "2027-01-04|12500|PAY-1|Café Example|00123|PAYROLL January",
                "2027-01-04|-300|DD-2|Example Ltd|00456|Return R01 of 011000010000077"
            ]
        );
        assert!(
            file.has_controls && file.failed_controls.is_empty() && file.not_importable.is_some()
        );
    }
    assert_eq!(
        failed_controls(NACHA.replace("622021000021", "622021000031")),
        ["the stated entry hash is 4200004, but the lines give 4200005"; 2]
    );
    assert!(faults(&NACHA[..NACHA.find("\n9").unwrap()]).contains("cut off"));
}

#[test]
fn pain002_gives_its_statuses_in_order() {
    let file = read(
        "<Document><CstmrPmtStsRpt><OrgnlPmtInfAndSts><PmtInfSts>PART</PmtInfSts>
        <TxInfAndSts><TxSts>RJCT</TxSts></TxInfAndSts><TxInfAndSts><TxSts>ACSC</TxSts></TxInfAndSts>
        </OrgnlPmtInfAndSts></CstmrPmtStsRpt></Document>",
    );
    let statuses = file.statuses.unwrap();
    assert_eq!(
        (statuses.group_status, statuses.batch_statuses.join(" "), statuses.tx_statuses.join(" ")),
        (None, "PART".into(), "RJCT ACSC".into())
    );
    assert!(file.not_importable.is_some());
}

#[test]
fn what_is_not_understood_is_never_an_empty_statement() {
    assert!(faults(&CAMT[..CAMT.rfind("<Ntry>").unwrap()]).contains("cut off"));
    assert!(
        faults(&MT940[..MT940.rfind(":62F:").unwrap()])
            .starts_with("f:22: the statement that starts here has no closing")
    );
    assert!(faults(&MT940.replace("D20,5", "D20.5")).starts_with("f:10: "));
    assert!(
        faults(&CAMT.replace("<Document", "<!DOCTYPE d [<!ENTITY e 'x'>]><Document"))
            .contains("DOCTYPE")
    );
    assert!(faults("<html></html>").contains("no camt statement"));
    assert!(faults("Dear customer,\nyour statement is attached.\n").contains("no header"));
    assert!(faults(" \n").contains("is empty"));
}

#[test]
fn a_table_as_people_save_it_reads_as_the_clean_one() {
    let clean = lines(&read(CSV));
    assert_eq!(
        clean,
        ["2027-01-04|123450|007|Café Example||Rent, January", "2027-01-15|-300||||Fee"]
    );
    let german = "sep=;\r\nKontoauszug\r\n\r\nBuchungstag;Soll (EUR);Haben (EUR);Referenz;Name;Verwendungszweck;\r\n\
        04.01.2027;;1.234,50;=\"007\";Café Example;Rent, January;\r\n;;;;;;\r\n15.01.2027;3,00;;;;Fee;\r\nSumme;3,00;1.234,50;;;;\r\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{german}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<u8> = german.chars().map(|letter| letter as u8).collect();
    let flagged = "DATE\tAMOUNT\tD/C\tRef\tPayee\tMemo\n1/4/2027\t€1,234.50\tC\t007\tCafé Example\tRent, January\n1/15/2027\t€3\tD\t\t\tFee";
    for saved in [
        german.as_bytes(),
        &utf16,
        &latin,
        flagged.as_bytes(),
        CSV.replace("-3.00", "(3.00)").as_bytes(),
    ] {
        assert_eq!(lines(&read(saved)), clean, "{}", String::from_utf8_lossy(saved));
    }
}

#[test]
fn a_doubt_names_the_option_that_settles_it() {
    let table = "date,amount,currency\n03/04/2027,5,EUR\n";
    assert!(faults(table).contains("--date-order"));
    let options = ReadOptions { date_order: Some(DateOrder::MonthFirst), ..ReadOptions::default() };
    assert_eq!(
        lines(&statements::read(table.as_bytes(), &options).unwrap()),
        ["2027-03-04|500||||"]
    );
    assert!(faults("date;amount;currency\n2027-01-04;1,234;EUR\n").contains("--decimal-mark"));
    assert_eq!(
        read("date;amount;currency\n2027-01-04;1,234;EUR\n2027-01-04;0.50;EUR").statements[0].lines
            [0]
        .amount_minor,
        123_400
    );
    assert!(faults("date,amount\n2027-01-04,5\n").contains("--currency"));
}

fn amounts(table: &str, debit_sign: Option<DebitSign>) -> Option<Vec<i64>> {
    let options =
        ReadOptions { currency: "EUR".parse().ok(), debit_sign, ..ReadOptions::default() };
    let file = statements::read(table.replace('@', "2027-01-04").as_bytes(), &options).ok()?;
    Some(
        file.statements
            .iter()
            .flat_map(|statement| &statement.lines)
            .map(|line| line.amount_minor / 100)
            .collect(),
    )
}

#[test]
fn the_direction_is_read_or_asked_for_and_never_assumed() {
    let with_a_reversal = "date,debit,credit\n@,-900,\n@,80,\n@,,5";
    assert_eq!(amounts(with_a_reversal, None), None);
    assert_eq!(amounts(with_a_reversal, Some(DebitSign::Negative)), Some(vec![-900, 80, 5]));
    assert_eq!(amounts("date,amount,Kz\n@,9,S\n@,5,H", None), Some(vec![-9, 5]));
    assert_eq!(amounts("date,amount,direction\n@,9,away", None), None);
    assert_eq!(amounts("date,amount,type\n@,9,Payment\n@,5,Deposit", None), None);
    assert_eq!(amounts("date,amount,class\n@,9,D\n@,5,E", None), Some(vec![9, 5]));
}

#[test]
fn rows_that_move_no_money_are_left_out_and_no_other_is_lost() {
    let table = "date,amount,status,description\n@,100,,Opening balance\n@,1,Pending authorisation,\n@,2,REVERTED,\n@,3,Completed,";
    assert_eq!(amounts(table, None), Some(vec![3]));
    assert_eq!(amounts("date,description,amount\n@,\"12 inch,1\n@,9 inch\",2", None), None);
    assert_eq!(
        amounts("date,description,amount\n@,\"Invoices\n1, 2, 3, 4\",2", None),
        Some(vec![2])
    );
}

#[test]
fn the_currency_in_an_amounts_header_wins() {
    let file = read("date,Amount (EUR),Foreign amount,Currency\n2027-01-04,-9.00,-10.00,USD");
    assert_eq!(
        (file.statements[0].currency.code(), file.unused_columns),
        ("EUR", vec!["Foreign amount".into()])
    );
}

#[test]
fn every_bad_line_is_reported_in_one_pass() {
    let table = "date,amount,currency,description\r\n2027-01-04,1.00,EUR,\"two\r\nlines\"\r\n\r\n2027-13-04,1.00,EUR,\r\n\
        2027-01-04,1,234.50,EUR,x\r\n2027-01-04,1.0001,EUR,\r\n2027-01-04,$1,EUR,\r\n2027-01-04,1\r\n\
        2027-01-04,1,EUR,\"12 inch\r\n2027-01-04,2,EUR,swallowed\r\n";
    let report = faults(table);
    let numbers: Vec<&str> = report.lines().map(|line| line.split(':').nth(1).unwrap()).collect();
    assert_eq!(numbers, ["5", "6", "7", "8", "9", "10"], "{report}");
    let many = faults(&format!("date,amount,currency\n{}", "2027-01-04,x,EUR\n".repeat(250)));
    assert_eq!(
        (many.lines().count(), many.lines().last()),
        (101, Some("f: 150 more lines are faulty"))
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(6000))]

    #[test]
    fn no_damage_makes_a_reader_panic(
        file in prop::sample::select(vec![CAMT, MT940, MT942, OFX, BAI2, NACHA, CSV]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12_usize, "[-0-9,.:/?<>\"\n\r é€CDR]{0,4}"), 1..6),
    ) {
        let mut bytes = file.as_bytes().to_vec();
        for (at, length, text) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + length), text.bytes());
        }
        if let Err(malformed) = statements::read(&bytes, &ReadOptions::default()) {
            prop_assert!(!malformed.faults.is_empty());
        }
    }
}
