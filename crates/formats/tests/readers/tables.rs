use crate::support::*;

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
            .filter(|statement| !statement.is_advice)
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

fn controls(table: &str) -> String {
    let file = read_with(table.replace('@', "2027-01-0"), r#"{"currency": "EUR"}"#).unwrap();
    let statement = &file.statements[0];
    match (file.failed_controls.first(), statement.opening.zip(statement.closing)) {
        (Some(fault), _) => format!("{}: {}", fault.line.unwrap(), fault.detail),
        (None, Some((opening, closing))) => {
            format!("{} to {}", opening.amount_minor / 100, closing.amount_minor / 100)
        }
        (None, None) => if file.has_controls { "ok" } else { "none" }.into(),
    }
}

#[test]
fn a_running_balance_is_checked_in_whatever_order_the_bank_lists_its_rows() {
    let check = |rows: &str| controls(&format!("date,amount,balance\n{}", rows.replace(' ', "\n")));
    assert_eq!(check("@4,5,105 @5,-2,103 @5,7,110"), "100 to 110");
    assert_eq!(check("@5,7,110 @5,-2, @4,5,105"), "100 to 110");
    assert_eq!(check("@4,5,105 @5,7,110 @5,1,111 @5,-2,103 @6,1,112"), "ok");
    assert_eq!(
        check("@4,-5,95 @5,,101 @6,-1,100"),
        "3: the running balance is 101.00, but the lines lead to 95.00"
    );
    assert_eq!(check("@3,,100 @4,-5,95"), "100 to 95");
    assert!(
        faults("date,amount (EUR),balance\n2027-01-04,-5,105\n2027-01-05,-2,107")
            .contains("--debit-sign")
    );
    assert_eq!(check("@4,5,900 @5,2,900"), "none");
    assert_eq!(
        check("@4,5,105 @5,-2,103 @6,7,111"),
        "4: the running balance is 111.00, but the lines lead to 110.00"
    );
    assert!(check("@4,5,105 @4,1,106 @4,7,120").contains("running balance"));
}

#[test]
fn a_totals_row_and_rows_of_balances_are_checked() {
    assert_eq!(controls("date,debit,credit\n@4,5,\n@5,,7\nTotal,5,7"), "ok");
    assert_eq!(
        controls("date,amount\n@4,-5\n@5,9\nGrand total,3"),
        "4: the total is 3, but the rows add up to 4.00"
    );
    assert_eq!(controls("date,amount\n@4,-5\nTotal,-5\n@5,9\nTotal,9"), "ok");
    assert!(controls("date,amount\n@4,-5\nSubtotal,-5\n@5,9\nTotal,7").contains("the total is 7"));
    assert!(controls("date,amount\n@4,-5\n@5,-6\nTotal,2.00").contains("the total is 2.00"));
    assert_eq!(controls("date,amount\n@4,-5\n@5,9\nTotal debits,5"), "ok");
    assert!(
        controls("date,text,amount,balance\n@3,Opening balance,,100\n@4,,-5,15\n@5,,-5,10")
            .contains("stated balance is 100")
    );
    let with_closing = |closing| {
        controls(&format!(
            "date,text,amount\n@3,Opening balance,10\n@4,Fee,-1\n@4,Closing balance as of 4 Jan,{closing}"
        ))
    };
    assert_eq!(
        [with_closing(9), with_closing(8)],
        ["10 to 9", "4: the closing balance is 8.00, but the lines lead to 9.00"]
    );
}

#[test]
fn an_extra_decimal_is_rounded_only_when_told_how() {
    let table = "date,amount,currency\n2027-01-04,0.125,EUR\n";
    assert!(faults(table).contains("--round half-up"));
    let cents = |how| read_with(table, how).unwrap().statements[0].lines[0].amount_minor;
    assert_eq!([r#"{"round": "half-up"}"#, r#"{"round": "half-even"}"#].map(cents), [13, 12]);
}

#[test]
fn columns_can_be_given_by_header_or_by_number_and_what_was_understood_reads_the_same() {
    let clean = lines(&read(CSV));
    let bare =
        "Export\n007;04.01.2027;1.234,50;Café Example;Rent,;January\n;15.01.2027;-3,00;;Fee;\n";
    assert!(faults(bare).contains("--columns"));
    let headed = bare.replace("Export", "Our no.;When;How much;Who;Why, first;Why, second");
    for (table, columns) in [
        (bare, "reference=1,date=2,amount=3,counterparty=4,description=5+6"),
        (&headed, "reference=1,date=2,amount=3,counterparty=4,description=5+6"),
        (
            &headed,
            "reference=our no,date=When,amount=3,counterparty=Who,description=Why first+Why second",
        ),
    ] {
        let file =
            read_with(table, &format!(r#"{{"currency": "EUR", "columns": "{columns}"}}"#)).unwrap();
        assert_eq!(lines(&file), clean, "{columns}");
        assert_eq!(
            lines(&statements::read(table.as_bytes(), &file.understood.unwrap()).unwrap()),
            clean
        );
    }
    assert!(
        read_with(CSV, r#"{"columns": "amount=Total"}"#)
            .unwrap_err()
            .contains("lacks the column \"Total\"")
    );
    assert!(
        read_with(CSV, r#"{"columns": "sum=amount"}"#).unwrap_err().contains("choose among date,")
    );
}

#[test]
fn headers_are_known_in_the_main_european_languages() {
    for header in [
        "Date de comptabilisation;Date de valeur;Montant de l'opération;Devise;Libellé",
        "Data contabile;Data valuta;Importo;Valuta;Descrizione",
        "Fecha de operación;Fecha valor;Importe;Moneda;Concepto",
        "Boekdatum;Rentedatum;Bedrag;Munt;Omschrijving",
        "BUCHUNGSTAG;Valuta;Betrag;Währung;Verwendungszweck 1",
    ] {
        let file = read(format!("{header}\n04.01.2027;05.01.2027;-3,50;EUR;Fee\n"));
        assert_eq!(lines(&file), ["2027-01-04|-350||||Fee"], "{header}");
        assert_eq!(file.statements[0].lines[0].value_on, "2027-01-05".parse().ok(), "{header}");
    }
    assert_eq!(accounts(&read("Datum;Bedrag;Valuta\n04.01.2027;1;CHF")), [" CHF"]);
    assert_eq!(accounts(&read("Datum;Betrag CHF;Valuta\n04.01.2027;1;05.01.2027")), [" CHF"]);
}

#[test]
fn rows_without_an_amount_add_text_or_the_payments_of_a_batch() {
    let file = read(
        "Datum;Text;Betrag Detail;Betrag CHF\n04.01.2027;Sammelauftrag;;-30\n;Januar\n;Example AG;10;\n;Example SA;20;\n",
    );
    assert_eq!(lines(&file), ["2027-01-04|-3000||||Sammelauftrag Januar"]);
    assert_eq!(
        file.statements[0].lines[0].details.as_ref().unwrap().batch[1].description,
        "Example SA"
    );
}

#[test]
fn a_card_is_no_direction_and_its_statement_can_count_what_is_owed() {
    assert_eq!(amounts("date,amount,card_funding\n@,9,debit\n@,5,credit", None), Some(vec![9, 5]));
    assert_eq!(amounts("date,amount\n@,9\n@,-5", Some(DebitSign::Positive)), Some(vec![-9, 5]));
    assert_eq!(
        amounts("date,amount,Debit/Credit\n@,9,D\n@,-5,C", Some(DebitSign::Positive)),
        Some(vec![-9, 5])
    );
}

#[test]
fn a_processors_report_gives_the_net_with_its_gross_and_its_fees() {
    let shown = |table: &str, profile: &str| {
        let file = read_with(table, "{}").unwrap();
        assert_eq!(read_with(table, &format!(r#"{{"profile": "{profile}"}}"#)).unwrap(), file);
        assert_eq!(file.failed_controls, []);
        let booked = file
            .statements
            .iter()
            .filter(|statement| !statement.is_advice)
            .flat_map(|statement| &statement.lines);
        booked
            .map(|line| {
                format!(
                    "{} {} {} {}",
                    line.booked_on,
                    line.amount_minor,
                    line.reference,
                    details(line)
                )
            })
            .collect::<Vec<_>>()
    };
    let stripe = "automatic_payout_id,balance_transaction_id,created_utc,available_on_utc,currency,gross,fee,net,reporting_category,description\n\
        po_1,txn_1,2027-01-04 08:26:29,2027-01-06 00:00:00,usd,20.00,0.88,19.12,charge,Order 7\n";
    assert_eq!(
        shown(stripe, "stripe"),
        ["2027-01-04 1912 txn_1 {charges:0.88,gross:20.00,batch_id:po_1}"]
    );
    let history = "id,Type,Source,Amount,Fee,Net,Currency,Created (UTC),Available On (UTC),Description,Transfer\n\
        txn_2,refund,ch_1,-20.00,-0.58,-19.42,usd,2027-01-05 01:13,2027-01-05 01:13,,\n";
    assert_eq!(shown(history, "stripe"), ["2027-01-05 -1942 ch_1 {charges:-0.58,gross:-20.00}"]);
    let paypal = "Date,Time,TimeZone,Name,Type,Status,Currency,Gross,Fee,Net,Transaction ID,Reference Txn ID,Invoice Number,Balance,Balance Impact\n\
        01/14/2027,09:00:00,PST,Example Ltd,Website Payment,Completed,USD,20.00,-0.88,19.12,7A1,,INV-7,19.12,Credit\n\
        01/15/2027,09:00:00,PST,Example Ltd,General Authorization,Completed,USD,-5.00,0.00,-5.00,7A2,,,19.12,Memo\n\
        01/15/2027,09:01:00,PST,,Bank Deposit to PP Account,Pending,USD,5.00,0.00,5.00,7A3,7A2,,24.12,Credit\n";
    assert_eq!(
        shown(paypal, "paypal"),
        [
            "2027-01-14 1912 INV-7 {charges:0.88,gross:20.00}",
            "2027-01-15 500 7A3 {original_reference:7A2,gross:5.00}"
        ]
    );
    let adyen = "Company Account,Merchant Account,Psp Reference,Merchant Reference,Payment Method,Creation Date,TimeZone,Type,Modification Reference,\
        Gross Currency,Gross Debit (GC),Gross Credit (GC),Exchange Rate,Net Currency,Net Debit (NC),Net Credit (NC),Commission (NC),Markup (NC),\
        Scheme Fees (NC),Interchange (NC),Batch Number\n\
        Example,Shop,881,INV-7,visa,2027-01-04 11:26:49,CET,Settled,,USD,,22.00,0.9091,EUR,,19.70,,0.10,0.05,0.15,12\n\
        Example,Shop,,,,2027-01-05 04:00:00,CET,MerchantPayout,TX12,,,,,EUR,19.70,,,,,,12\n";
    assert_eq!(
        shown(adyen, "adyen"),
        [
            "2027-01-04 1970 INV-7 {original_reference:881,charges:0.30,gross:20.00,batch_id:12}",
            "2027-01-05 -1970 TX12 {batch_id:12}"
        ]
    );
    let revolut = "Type,Product,Started Date,Completed Date,Description,Amount,Fee,Currency,State,Balance\n\
        ATM,Current,2027-01-03 10:00:00,2027-01-04 10:00:00,Cash,-50,1,EUR,COMPLETED,49\nATM,Current,2027-01-05 10:00:00,,Cash,-9,0,EUR,PENDING,\n";
    assert_eq!(shown(revolut, "revolut"), ["2027-01-04 -5100  {charges:1,gross:-50}"]);

    assert!(
        read_with(CSV, r#"{"profile": "stripe"}"#)
            .unwrap_err()
            .contains("the columns of the profile stripe")
    );
    assert_eq!(
        failed_controls(stripe.replace("19.12", "19.21")),
        ["the gross of 20.00 less the fee of 0.88 is not the net of 19.21"]
    );
}

#[test]
fn a_flag_is_found_under_any_header_and_after_an_amount() {
    for table in [
        "date,amount,Indicator\n@,9,D\n@,5,C\n@,0,",
        "date,amount,Art\n@,9,Lastschrift\n@,5,Gutschrift\n@,0,",
        "date,amount,Sign\n@,9,-\n@,5,+\n@,0,",
        "date,amount,Account Dr/Cr\n@,9,DR\n@,5,CR\n@,0,",
        "date,amount\n@,9.00 DR\n@,5.00 CR\n@,0",
        "date;amount\n@;-9.-\n@;5,-\n@;0",
    ] {
        assert_eq!(amounts(table, None), Some(vec![-9, 5, 0]), "{table}");
    }
    assert_eq!(amounts("date,amount\n@,9.00\n@,5.00 CR", None), None);
    assert_eq!(amounts("date,amount,note\n@,9,-\n@,5,-", None), Some(vec![9, 5]));
}

#[test]
fn no_row_is_taken_for_a_total_or_a_title_unless_it_is_one() {
    assert_eq!(amounts("date,text,amount\n@,A,-5\n,Total Wine,-6", None), None);
    assert_eq!(
        amounts("date,text,amount\n@,A,-5\n@,B,-6\n@,Total,-11\n@,New balance,89", None),
        Some(vec![-5, -6])
    );
    assert_eq!(
        amounts("date,text,amount\n@,A,-5\n@,B,-6\n@,TOTAL,-60", None),
        Some(vec![-5, -6, -60])
    );
    assert_eq!(amounts("date,text,amount,currency\nJan 4 2027\tShop\t-5.00", None), None);
    assert!(
        read_with(
            ",Shop,-9.00\n2027-01-04,Shop,1",
            r#"{"currency": "EUR", "columns": "date=1,amount=3"}"#
        )
        .unwrap_err()
        .starts_with("f:1: ")
    );
}

#[test]
fn what_a_cell_leaves_in_doubt_stops_the_reading() {
    let dated = |dates: [&str; 2]| format!("date,amount (EUR)\n{},1\n{},1", dates[0], dates[1]);
    assert!(faults(&dated(["27/01/04", "27/01/05"])).contains("ymd"));
    assert_eq!(
        lines(&read_with(dated(["27/01/04", "27/01/05"]), r#"{"date_order": "ymd"}"#).unwrap())[1],
        "2027-01-05|100||||"
    );
    assert!(faults(&dated(["13/04/2027", "04/13/2027"])).contains("the day first and"));
    assert!(faults("date,amount (EUR),currency\n2027-01-04,1,USD").contains("the header says EUR"));
    assert_eq!(
        amounts(
            "date,amount,status\n@,1,Payment failed\n@,2,Not completed\n@,3,On hold\n@,4,Gebucht",
            None
        ),
        Some(vec![4])
    );
    assert_eq!(amounts("date,amount,status\n@,1,Mystery", None), None);
    assert_eq!(amounts("date,amount,net,VAT\n@,-120,-100,-20", None), Some(vec![-120]));
}

#[test]
fn a_lone_pound_sign_is_read_in_windows_1252() {
    let bytes: Vec<u8> = format!("date,amount\n{}", "2027-01-04,£5.00\n".repeat(500))
        .chars()
        .map(|letter| letter as u8)
        .collect();
    assert_eq!(accounts(&read(bytes)), [" GBP"]);
}
