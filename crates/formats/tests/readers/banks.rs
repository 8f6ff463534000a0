use crate::support::*;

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
    assert_eq!(
        (file.statements[1].status, file.statements[1].is_advice, file.failed_controls),
        (Status::Pending, true, vec![])
    );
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
        assert!(is_advice(&file));
    }
    let file = read(MT942);
    assert_eq!(lines(&file), ["2027-01-04|1000|INV-7|||Thank you", "2027-01-04|-250||||"]);
    assert_eq!(accounts(&file), ["37040044/532013000 EUR", "37040044/532013001 EUR"]);
    assert!(is_advice(&file) && file.has_controls && file.failed_controls.is_empty());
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
    assert!(read(BAI2.replace("270104,,,2", "270104,,,3")).statements[0].is_advice);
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
                "2027-01-04|-300|DD-2|Example Ltd|00456|Return R01"
            ]
        );
        assert!(file.has_controls && file.failed_controls.is_empty() && is_advice(&file));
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
}

#[test]
fn what_is_not_understood_is_never_an_empty_statement() {
    assert!(faults(&CAMT[..CAMT.rfind("<Ntry>").unwrap()]).contains("cut off"));
    assert!(
        faults(&MT940[..MT940.rfind(":62F:").unwrap()])
            .starts_with("f:22: the statement that starts here has no closing")
    );
    assert!(faults(&MT940.replace("D20,5", "D2.0,5")).starts_with("f:10: "));
    assert!(
        faults(&CAMT.replace("<Document", "<!DOCTYPE d [<!ENTITY e 'x'>]><Document"))
            .contains("DOCTYPE")
    );
    assert!(faults("<html></html>").contains("no camt statement"));
    assert!(faults("Dear customer,\nyour statement is attached.\n").contains("no header"));
    assert!(faults(" \n").contains("is empty"));
}

#[test]
fn camt_gives_batches_returns_and_charges() {
    let returned = "<Chrgs><TtlChrgsAndTaxAmt Ccy=\"EUR\">1.50</TtlChrgsAndTaxAmt><Rcrd><Amt Ccy=\"EUR\">2</Amt></Rcrd>\
        <Rcrd><Amt Ccy=\"EUR\">0.50</Amt><CdtDbtInd>CRDT</CdtDbtInd></Rcrd></Chrgs><RtrInf><Rsn><Cd>AC04</Cd></Rsn></RtrInf>";
    let text = CAMT.replace(
        "PAY-9</EndToEndId></Refs>",
        &format!("PAY-9</EndToEndId><MndtId>M-1</MndtId></Refs>{returned}"),
    );
    let file = read(&text);
    let [paid, batch, back] = &file.statements[0].lines[..] else { panic!("{file:?}") };
    assert_eq!(
        (paid.end_to_end_id.as_str(), paid.file_line, details(paid)),
        ("THEIR-OWN-ID", 16, "{creditor_reference:RF18539007547034}".into())
    );
    let items = batch.details.as_ref().unwrap().batch.iter();
    let items: Vec<_> =
        items.map(|item| format!("{} {}", item.end_to_end_id, item.amount.unwrap())).collect();
    assert_eq!(items, ["WAGE-1 -10.00", "WAGE-2 -19.00"]);
    assert_eq!(
        (back.is_reversal, back.amount_minor, details(back)),
        (true, 1000, "{mandate_id:M-1,return_reason:AC04,charges:1.50}".into())
    );
    // A return that is not flagged as a reversal still has our payee for its counterparty.
    assert_eq!(lines(&read(text.replace("<RvslInd>true</RvslInd>", ""))), lines(&file));
}

#[test]
fn mt940_gives_reversals_returns_mandates_and_charges() {
    let line = |movement: &str| {
        let file = read(format!(
            ":20:X\n:25:1\n:60F:C270104EUR20,\n:61:270104{movement}\n:62F:C270104EUR7,65\n"
        ));
        let line = file.statements[0].lines[0].clone();
        format!("{} {} {}", line.is_reversal, line.end_to_end_id, details(&line))
    };
    assert_eq!(
        line(
            "RC12,35NRTINONREF\n/OCMT/EUR11,85//CHGS/EUR0,50/\n:86:109?20EREF+DD-7?21MREF+M-1?34912"
        ),
        "true DD-7 {mandate_id:M-1,return_reason:MD06,charges:0.50}"
    );
    assert_eq!(line("D12,35NDDTNONREF\n:86:105?20EREF+NOTPROVIDED?34992"), "false  null");
    assert_eq!(
        line("D12.35NRTIEREF\n:86:/RTRN/MS03//EREF/DD-8//MARF/M-2//ORDP//NAME/Example"),
        "false DD-8 {mandate_id:M-2,return_reason:MS03}"
    );
}

#[test]
fn nacha_tells_its_three_layouts_of_a_return_and_a_change_apart() {
    let described = |start: &str, from_place_36: &str| {
        let addenda = format!("7{start}011000010000077{:14}{from_place_36:44}011000010000002", "");
        let file = read(NACHA.replace(NACHA.lines().nth(5).unwrap(), &addenda));
        let line = &file.statements[0].lines[1];
        assert_eq!(
            details(line),
            format!("{{original_reference:011000010000077,return_reason:{}}}", &start[2..])
        );
        line.description.to_string()
    };
    assert_eq!(described("99R17", "QUESTIONABLE"), "Return R17 QUESTIONABLE");
    assert_eq!(
        described("99R68", "   02100002000000917901LATE"),
        "Dishonour R68 of the return R01 under 021000020000009 LATE"
    );
    assert_eq!(
        described("99R73", "1700210000200000091790101100001000000518168"),
        "Contest R73 of the dishonour R68 under 011000010000005 of the return R01 under 021000020000009"
    );
    assert_eq!(described("98C01", "00999"), "Change C01: 00999");
}

#[test]
fn pain002_gives_a_line_for_each_transaction() {
    let file = read(PAIN_002);
    let line = &file.statements[0].lines[0];
    assert_eq!(
        format!(
            "{} {} {} {} {} {}",
            file.statements[0].status,
            line.booked_on,
            line.amount_minor,
            line.reference,
            line.counterparty,
            details(line)
        ),
        "failed 2027-01-04 -1050 WAGE-1 Example Ltd {return_reason:AM04,batch_id:RUN-1}"
    );
}

#[test]
fn ofx_keeps_pending_lines_apart_and_rounds_only_when_told() {
    let pending = "</BANKTRANLIST><BANKTRANLISTP><STMTTRNP><DTTRAN>20270106<TRNAMT>-9<NAME>Example</STMTTRNP></BANKTRANLISTP>";
    let file = read(OFX.replace("</BANKTRANLIST>", pending));
    assert_eq!(
        (lines(&file), file.statements[1].status, file.statements[1].lines[0].amount_minor),
        (lines(&read(OFX)), Status::Pending, -900)
    );
    let rounded = read_with(OFX.replace("-.75", "-.755"), r#"{"round": "half-up"}"#).unwrap();
    assert_eq!((rounded.statements[0].lines[1].amount_minor, rounded.not_importable), (-76, None));
}

#[test]
fn bai2_has_balances_only_if_its_lines_lead_from_one_to_the_other() {
    let balances = |closing: &str| {
        let file =
            read(BAI2.replace(
                "03,5550002,JPY/",
                &format!("03,5550002,JPY,010,1000,,,015,{closing},,,/"),
            ));
        file.statements[1].closing.map(|balance| balance.amount_minor)
    };
    assert_eq!([balances("100"), balances("50")], [Some(100), None]);
}

#[test]
fn a_report_ends_where_the_next_begins() {
    let file = read(
        ":20:A\n:25:123\n:34F:EUR0,\n:61:270104C10,NTRFA\n:20:B\n:25:999\n:34F:USD0,\n:61:270104D0,NTRFB\n:61:270104EC5,NTRFC\n:90D:1USD0,\n",
    );
    assert_eq!(
        (accounts(&file), &file.failed_controls),
        (vec!["123 EUR".into(), "999 USD".into(), "999 USD".into()], &vec![])
    );
    assert_eq!(file.statements[2].status, Status::Pending);
}

#[test]
fn a_line_keeps_its_currency_and_none_is_passed_over() {
    let file = read(CAMT.replace("<Amt Ccy=\"EUR\">30.00", "<Amt Ccy=\"JPY\">30"));
    let yen = file.statements.iter().find(|statement| statement.currency.code() == "JPY").unwrap();
    assert!(yen.lines[0].amount_minor == -30 && !file.failed_controls.is_empty());
    assert!(
        faults(&CAMT.replace("<Ntry>", "<Wrap><Ntry>").replace("</Ntry>", "</Ntry></Wrap>"))
            .contains("no camt has one")
    );
    assert!(faults(&OFX.replace("STMTTRN>", "stmttrn>")).contains("lower case"));
}

#[test]
fn a_letter_beyond_ascii_where_a_slash_is_expected_is_only_text() {
    let element = CAMT.replacen("<NtryDtls>", "<NtryDtls><TxDtls€s>x</TxDtls€s>", 1);
    assert_ne!(element, CAMT);
    assert_eq!(read(element).statements[0].lines, read(CAMT).statements[0].lines);
    let text = ":20:X\n:25:1\n:28C:1\n:60F:C270104EUR0,\n:61:270104C5,NTRFNONREF\n:86:Ü /EREF/A1\n:62F:C270104EUR5,\n";
    assert_eq!(read(text).statements[0].lines[0].description, "Ü /EREF/A1");
}
