//! Bank files of any size, with references, names and texts of the usual lengths.

use fastrand::Rng;

use crate::journal::euros;

const LINES_A_STATEMENT: usize = 200;
const IBAN: &str = "DE89370400440532013000";

pub struct Format {
    pub name: &'static str,
    start: &'static str,
    statement: fn(usize, &[Payment]) -> String,
    /// From the number of statements and the sum of all amounts.
    end: fn(usize, i64) -> String,
}

/// Money in. Each statement is of another account, and opens at zero.
struct Payment {
    cents: i64,
    id: u64,
    name: String,
    text: String,
}

pub const FORMATS: [Format; 9] = [
    Format {
        name: "camt053",
        start: "<Document><BkToCstmrStmt>\n",
        statement: camt,
        end: |_, _| "</BkToCstmrStmt></Document>".into(),
    },
    Format {
        name: "pain002",
        start: "<Document><CstmrPmtStsRpt>\n",
        statement: pain002,
        end: |_, _| "</CstmrPmtStsRpt></Document>".into(),
    },
    Format { name: "mt940", start: "", statement: mt940, end: |_, _| String::new() },
    Format { name: "mt942", start: "", statement: mt942, end: |_, _| String::new() },
    Format {
        name: "bai2",
        start: "01,BANK,SHOP,270105,0600,1,,,2/\n02,SHOP,BANK,1,270104,,USD,2/\n",
        statement: bai2,
        end: bai2_end,
    },
    Format {
        name: "ofx",
        start: "OFXHEADER:100\nDATA:OFXSGML\n\n<OFX><BANKMSGSRSV1>\n",
        statement: ofx,
        end: |_, _| "</BANKMSGSRSV1></OFX>".into(),
    },
    Format { name: "nacha", start: "", statement: nacha, end: |_, _| String::new() },
    Format {
        name: "csv",
        start: "date,amount,currency,reference,counterparty,description\n",
        statement: csv,
        end: |_, _| String::new(),
    },
    Format { name: "jsonl", start: "", statement: json_lines, end: |_, _| String::new() },
];

impl Format {
    /// The file, and how many lines it has.
    pub fn generate(&self, dice: &mut Rng, bytes: usize) -> (String, usize) {
        let (mut text, mut statements, mut total) = (self.start.to_owned(), 0, 0);
        while text.len() < bytes {
            let payments: Vec<Payment> = (0..LINES_A_STATEMENT)
                .map(|_| Payment {
                    cents: dice.i64(1..1_000_000),
                    id: dice.u64(..10_000_000_000),
                    name: words(dice, 2),
                    text: words(dice, 3),
                })
                .collect();
            text += &(self.statement)(statements, &payments);
            (statements, total) = (statements + 1, total + sum(&payments));
        }
        (text + &(self.end)(statements, total), statements * LINES_A_STATEMENT)
    }
}

fn words(dice: &mut Rng, count: usize) -> String {
    let words =
        (0..count).map(|_| (0..dice.usize(3..9)).map(|_| dice.uppercase()).collect::<String>());
    words.collect::<Vec<_>>().join(" ")
}

fn sum(payments: &[Payment]) -> i64 {
    payments.iter().map(|payment| payment.cents).sum()
}

fn each(payments: &[Payment], line: impl Fn(&Payment, String) -> String) -> String {
    payments.iter().map(|payment| line(payment, euros(payment.cents).to_string())).collect()
}

fn camt(account: usize, payments: &[Payment]) -> String {
    let balance = |code, cents| {
        format!(
            "<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp><Amt Ccy=\"EUR\">{}</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2027-01-04</Dt></Dt></Bal>\n",
            euros(cents)
        )
    };
    let entries = each(payments, |Payment { id, name, text, .. }, amount| {
        format!(
            "<Ntry><Amt Ccy=\"EUR\">{amount}</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts><BookgDt><Dt>2027-01-04</Dt></BookgDt>\
            <ValDt><Dt>2027-01-04</Dt></ValDt><AcctSvcrRef>B{id}</AcctSvcrRef><BkTxCd><Domn><Cd>PMNT</Cd><Fmly><Cd>RCDT</Cd>\
            <SubFmlyCd>ESCT</SubFmlyCd></Fmly></Domn></BkTxCd><NtryDtls><TxDtls><Refs><EndToEndId>INV-{id}</EndToEndId></Refs>\
            <RltdPties><Dbtr><Pty><Nm>{name}</Nm></Pty></Dbtr><DbtrAcct><Id><IBAN>{IBAN}</IBAN></Id></DbtrAcct></RltdPties>\
            <RmtInf><Ustrd>{text}</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>\n"
        )
    });
    let balances = balance("OPBD", 0) + &balance("CLBD", sum(payments));
    format!(
        "<Stmt><Id>1</Id><Acct><Id><Othr><Id>{account}</Id></Othr></Id></Acct>\n{balances}{entries}</Stmt>\n"
    )
}

fn pain002(batch: usize, payments: &[Payment]) -> String {
    let statuses = each(payments, |Payment { id, name, .. }, amount| {
        format!(
            "<TxInfAndSts><OrgnlEndToEndId>PAY-{id}</OrgnlEndToEndId><TxSts>RJCT</TxSts><StsRsnInf><Rsn><Cd>AC04</Cd></Rsn></StsRsnInf>\
            <OrgnlTxRef><Amt><InstdAmt Ccy=\"EUR\">{amount}</InstdAmt></Amt><Cdtr><Nm>{name}</Nm></Cdtr></OrgnlTxRef></TxInfAndSts>\n"
        )
    });
    format!(
        "<OrgnlPmtInfAndSts><OrgnlPmtInfId>RUN-{batch}</OrgnlPmtInfId>\n{statuses}</OrgnlPmtInfAndSts>\n"
    )
}

/// With German, Dutch and free details in turn.
fn mt_lines(payments: &[Payment]) -> String {
    each(payments, |Payment { id, name, text, .. }, amount| {
        let details = match id % 3 {
            0 => format!(
                "166?00GUTSCHRIFT?109249?20EREF+INV-{id}\n?21SVWZ+{text}?30COBADEFFXXX\n?31{IBAN}?32{name}"
            ),
            1 => format!("/EREF/INV-{id}//CNTP/{IBAN}/COBADEFF/\n{name}///REMI/USTD//{text}/"),
            _ => format!("{name}\n{text}"),
        };
        format!(":61:2701040104C{}NTRFNONREF//B{id}\n:86:{details}\n", amount.replace('.', ","))
    })
}

fn mt940(account: usize, payments: &[Payment]) -> String {
    let closing = euros(sum(payments)).to_string().replace('.', ",");
    format!(
        ":20:S\n:25:{account}\n:28C:1/1\n:60F:C270104EUR0,\n{}:62F:C270104EUR{closing}\n-\n",
        mt_lines(payments)
    )
}

fn mt942(account: usize, payments: &[Payment]) -> String {
    let total = euros(sum(payments)).to_string().replace('.', ",");
    format!(
        ":20:S\n:25:{account}\n:28C:1/1\n:34F:EUR0,\n{}:90C:{}EUR{total}\n-\n",
        mt_lines(payments),
        payments.len()
    )
}

fn bai2(account: usize, payments: &[Payment]) -> String {
    let details = each(payments, |Payment { cents, id, name, text }, _| {
        format!("16,165,{cents},Z,B{id},INV-{id},{name}\n88,{text}\n")
    });
    format!(
        "03,{account},USD,010,0,,/\n{details}49,{},{}/\n",
        sum(payments),
        2 * payments.len() + 2
    )
}

fn bai2_end(accounts: usize, total: i64) -> String {
    let records = accounts * (2 * LINES_A_STATEMENT + 2) + 2;
    format!("98,{total},{accounts},{records}/\n99,{total},1,{}/\n", records + 2)
}

fn ofx(account: usize, payments: &[Payment]) -> String {
    let transactions = each(payments, |Payment { id, name, text, .. }, amount| {
        format!(
            "<STMTTRN>\n<TRNTYPE>CREDIT\n<DTPOSTED>20270104120000\n<TRNAMT>{amount}\n<FITID>{id}\n<NAME>{name}\n<MEMO>{text}\n</STMTTRN>\n"
        )
    });
    format!(
        "<STMTTRNRS><STMTRS><CURDEF>USD<BANKACCTFROM><ACCTID>{account}</BANKACCTFROM><BANKTRANLIST>\n{transactions}</BANKTRANLIST></STMTRS></STMTTRNRS>\n"
    )
}

fn nacha(_: usize, payments: &[Payment]) -> String {
    let entries = each(payments, |Payment { cents, id, name, .. }, _| {
        format!("622021000021{id:<17}{cents:010}{id:<15}{name:24}0{id:015}\n")
    });
    let (count, total) = (payments.len(), sum(payments));
    let sums = format!("{:010}{:012}{total:012}", 2_100_002 * count, 0);
    let records = [
        "101 011000015 1234567892701030900A094101".into(),
        format!("5220{:36}1234567890PPDPAYROLL         270104", "EXAMPLE SHOP"),
        format!("8220{count:06}{sums}"),
        format!("9000001000021{count:08}{sums}"),
    ];
    let [file, batch, batch_end, file_end] = records.map(|record| format!("{record:94}\n"));
    file + &batch + &entries + &batch_end + &file_end
}

fn csv(_: usize, payments: &[Payment]) -> String {
    each(payments, |Payment { id, name, text, .. }, amount| {
        format!("2027-01-04,{amount},EUR,INV-{id},{name},{text}\n")
    })
}

fn json_lines(_: usize, payments: &[Payment]) -> String {
    each(payments, |Payment { id, name, text, .. }, amount| {
        format!(
            r#"{{"date":"2027-01-04","amount":{amount},"currency":"EUR","reference":"INV-{id}","counterparty":"{name}","description":"{text}"}}"#
        ) + "\n"
    })
}
