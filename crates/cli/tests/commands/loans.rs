//! Loans from files and over HTTP, through kills, and against an independent calculation.

use std::process::Command;

use crate::events::{assert_sound, crash_at, work};
use crate::server::*;
use crate::support::*;

const LOANS: &str = "loan,currency,principal,annual_rate,opened_on,instalments";

fn lender(place: &Place, loans: u32) {
    json(place, "init --sandbox --clock 2026-02-03T12:00:00Z");
    json(place, "account open assets:bank --currency EUR");
    let rows: String =
        (0..loans).map(|number| format!("\nL{number},EUR,10000.00,0.12,2026-01-01,24")).collect();
    place.write("loans.csv", format!("{LOANS}{rows}"));
    assert_eq!(json(place, "loan open loans.csv --account assets:bank")["posted"], loans);
}

fn total(place: &Place, prefix: &str) -> i64 {
    let sum = format!(
        "SELECT sum(amount) FROM posting p JOIN account a ON a.id = p.account_id WHERE a.name LIKE '{prefix}%'"
    );
    place.sql(&sum).unwrap()[0].parse().unwrap()
}

on_both_stores!(
    fn a_file_and_a_days_accrual_that_are_killed_inside_a_partition_go_on(place: &Place) {
        lender(place, 2100);
        let rows: String = (0..21_000)
            .map(|number| format!("\nr{number},L{},2026-01-31,50.00", number % 2100))
            .collect();
        place.write("receipts.csv", format!("key,loan,effective_on,amount{rows}"));
        let pay = "loan pay receipts.csv --account assets:bank";
        let died =
            command(place, pay).env("ONCEBOOK_CRASH_AT", "loans.posted 20001").output().unwrap();
        assert_eq!((died.status.code(), place.count("receipt")), (None, 20_000));
        let report = json(place, pay);
        assert_eq!([&report["posted"], &report["repeats"]], [1000, 20_000]);
        assert_eq!(total(place, "assets:loans:principal"), 2100 * 959_863);

        crash_at(place, "loans.accruing 2001", &[]);
        assert_eq!(total(place, "assets:loans:interest"), 2000 * 631);
        assert_eq!(
            (work(place, &[])["accrue_loans"].take(), total(place, "assets:loans:interest")),
            (json!(100), 2100 * 631)
        );
        assert_eq!(json(place, "loan accrue --through 2026-02-03")["borrowers"], 2100);
        assert_sound(place);
    }

    fn a_file_with_a_bad_row_writes_nothing_and_a_refused_row_is_named(place: &Place) {
        lender(place, 2);
        place.write(
            "bad.csv",
            "key,loan,effective_on,amount\na,L1,2026-01-31,5\nb,L1,2026-01-31,-5\n",
        );
        place.write(
            "twice.csv",
            "key,loan,effective_on,amount\na,L1,2026-01-31,5\na,L0,2026-01-31,5\n",
        );
        place.write("rate.csv", format!("{LOANS}\nL9,EUR,100,5,2026-01-01,2\n"));
        check(
            place,
            r#"$ oncebook loan pay bad.csv --account assets:bank
            bad.csv:3: the amount -5 is negative; to take a receipt back, return it
            Nothing was written.
            [2]
            $ oncebook loan open rate.csv --account assets:bank
            rate.csv:2: "5" is no rate; …
            Nothing was written.
            [2]
            $ oncebook loan pay twice.csv --account assets:bnak
            error: there is no account assets:bnak; …
            [2]
            $ oncebook loan pay twice.csv --account assets:bank
            twice.csv:3: refused (key_reused): the receipt "a" first came with another loan; use a new key for new money
            1 posted, 0 repeats, 1 refused
            [1]"#,
        );
        assert_eq!(json(place, "loan receipt a")["loan"], "L1");
    }

    fn loans_are_paid_and_read_over_http_as_on_the_command_line(place: &Place) {
        lender(place, 1);
        let server = Server::start(place, "");
        let client = server.client(&token(place, "app --role operator"));
        let receipt =
            json!({"key": "pay/1", "loan": "L0", "effective_on": "2026-01-31", "amount": "500.00"});
        assert_eq!(
            client
                .post(
                    "/v1/receipts",
                    "k",
                    &json!({"account": "assets:bank", "receipts": [receipt]})
                )
                .body["posted"],
            1
        );
        assert_eq!(client.get("/v1/loans/L0?as_of=2026-01-31").body["principal"], "9598.63");
        for (path, arguments) in [
            ("loans/L0", "show L0"),
            ("loans/L0/schedule", "schedule L0"),
            ("loans/L0/statement?as_of=2026-01-31", "statement L0 --as-of 2026-01-31"),
            ("loans?past_due=0", "list"),
            ("arrears", "arrears"),
            ("receipts/pay%2F1", "receipt pay/1"),
        ] {
            assert_eq!(
                client.get(&format!("/v1/{path}")).body,
                json(place, &format!("loan {arguments}")),
                "{path}"
            );
        }
        assert_eq!(
            client.post("/v1/receipts/pay%2F1/return", "r", &json!({})).body["state"],
            "returned"
        );
        assert_eq!(client.get("/v1/loans/L1").problem(), (404, "not_found"));
    }
);

/// Another language, exact fractions, and the instalment by the closed formula where there is one.
const INDEPENDENT_SCHEDULE: &str = r#"
import calendar, sys
from datetime import date
from fractions import Fraction
principal, rate, count, opened, months = sys.argv[1:]
owed, rate, opened, months = Fraction(principal) * 100, Fraction(rate), date.fromisoformat(opened), int(months)
def due(n):
    year, month = divmod(opened.year * 12 + opened.month - 1 + n, 12)
    return date(year, month + 1, min(opened.day, calendar.monthrange(year, month + 1)[1]))
def years(a, b):
    if count == "30/360":
        return Fraction(360 * (b.year - a.year) + 30 * (b.month - a.month) + min(b.day, 30) - min(a.day, 30), 360)
    return Fraction((b - a).days, int(count[-3:]))
rates = [rate * years(due(n), due(n + 1)) for n in range(months)]
if rate and len(set(rates)) == 1:
    instalment = round(owed * rates[0] / (1 - (1 + rates[0]) ** -months))
else:
    worth = Fraction(0)
    for one in reversed(rates):
        worth = (worth + 1) / (1 + one)
    instalment = round(owed / worth)
exact, paid = Fraction(0), 0
for n, one in enumerate(rates, 1):
    exact += owed * one
    interest = min(round(exact) - paid, instalment) if n < months else round(exact) - paid
    repaid = owed if n == months else min(owed, instalment - interest)
    paid, owed = paid + interest, owed - repaid
    print(due(n), interest, repaid)
    if owed == 0:
        break
"#;

#[test]
#[ignore = "needs Python: run scripts/test"]
fn schedules_agree_with_an_independent_calculation() {
    let (place, mut dice) = (&Place::sqlite(), dice());
    lender(place, 1);
    let draw = |number: usize| {
        let rate = if number == 0 { 0 } else { dice.u32(..1500) };
        let opened_on = format!("2024-{}", ["01-31", "02-29", "03-15", "08-30"][number % 4]);
        let count = ["actual/365", "actual/360", "30/360"][number % 3];
        [
            format!("{}.{:02}", dice.u32(1000..900_000), dice.u8(..100)),
            format!("0.{rate:04}"),
            count.into(),
            opened_on,
            dice.u32(1..=360).to_string(),
        ]
    };
    let loans: Vec<[String; 5]> = (0..24).map(draw).collect();
    let rows: String = loans
        .iter()
        .enumerate()
        .map(|(number, terms)| format!("\nS{number},{}", terms.join(",")))
        .collect();
    place.write(
        "drawn.csv",
        format!("loan,principal,annual_rate,day_count,opened_on,instalments{rows}"),
    );
    json(place, "loan open drawn.csv --account assets:bank");
    for (number, terms) in loans.iter().enumerate() {
        let cents =
            |amount: &Value| amount.as_str().unwrap().replace('.', "").parse::<i64>().unwrap();
        let row = |due: &Value| {
            format!(
                "{} {} {}\n",
                due["due_on"].as_str().unwrap(),
                cents(&due["interest"]),
                cents(&due["principal"])
            )
        };
        let ours: String = json(place, &format!("loan schedule S{number}"))["instalments"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect();
        assert_eq!(
            ours,
            printed(Command::new("python3").args(["-c", INDEPENDENT_SCHEDULE]).args(terms)),
            "{terms:?}"
        );
    }
}
