use jiff::ToSpan;
use jiff::civil::date;
use oncebook_core::loan::{
    Balances, Cause, Event, EventKind, NewLoan, Part, Product, Terms, replay,
};
use proptest::prelude::*;
use serde_json::json;

fn any_terms() -> impl Strategy<Value = Terms> {
    let order = Just(["fees", "interest", "principal", "escrow"]).prop_shuffle();
    let product = (order, any::<bool>(), any::<bool>()).prop_map(|(order, holds, by_rate)| {
        json!({"order": order, "short": if holds { "hold" } else { "apply" }, "across": if by_rate { "highest_rate_first" } else { "oldest_first" }})
    });
    let size = prop_oneof![1..5000_i64, Just(100_000_000_000_000)];
    (product, size, 0..=1000_u32, 0..3_usize, 1..30_u16, 0..40_u8, 0..40_u8, 0..60_u16).prop_map(
        |(product, principal, rate, count, instalments, escrow, late_fee, grace_days)| {
            let day_count = ["actual/365", "actual/360", "30/360"][count];
            let loan = json!({"loan": "L", "principal": principal.to_string(), "annual_rate": format!("{rate}%"), "day_count": day_count,
                "opened_on": "2026-01-31", "instalments": instalments, "escrow": escrow.to_string(), "late_fee": late_fee.to_string(), "grace_days": grace_days});
            let (loan, product): (NewLoan, Product) = serde_json::from_value(json!([loan, product])).unwrap();
            loan.terms("JPY".parse().unwrap(), product.waterfall().unwrap()).unwrap()
        },
    )
}

/// Each draw is the days since the receipt before, the amount, and a loan or the borrower.
fn events(draws: &[(i64, i64, usize)], loans: usize) -> Vec<Event> {
    let mut on = date(2026, 1, 31);
    let event = |(id, (days, amount, loan)): (i64, &(i64, i64, usize))| {
        on += days.days();
        Event {
            on,
            kind: EventKind::Receipt,
            id,
            loan: Some(*loan).filter(|loan| *loan < loans),
            amount: *amount,
        }
    };
    (0..).zip(draws).map(event).collect()
}

proptest! {
    #[test]
    fn the_parts_add_up_to_the_receipt_and_the_steps_to_the_loan(
        loans in prop::collection::vec(any_terms(), 1..4),
        draws in prop::collection::vec((0..60_i64, 1..2000_i64, 0..4_usize), 0..30),
    ) {
        let (events, end) = (events(&draws, loans.len()), date(2999, 12, 31));
        let (mut paid, mut sums) = (vec![0; events.len()], vec![Balances::default(); loans.len()]);
        let stops: Vec<_> = events.iter().map(|event| event.on).chain([end]).collect();
        let positions = replay(&loans, &events, &stops, |step| {
            sums[step.loan] += step.change;
            let [principal, interest, fees, escrow, held, credit] = sums[step.loan].0;
            assert!(principal.min(interest).min(fees) >= 0 && escrow.max(held).max(credit) <= 0, "{step:?}");
            assert!(credit == 0 || principal + interest + fees == 0 && held == 0, "{step:?}");
            if let Cause::Receipt(id) = step.cause {
                paid[id as usize] -= step.change.total();
            }
        });
        prop_assert_eq!(paid, events.iter().map(|event| event.amount).collect::<Vec<_>>());
        // Where it stops on the way changes nothing.
        for ((position, sum), unstopped) in positions.iter().zip(sums).zip(replay(&loans, &events, &[end], |_| {})) {
            prop_assert_eq!([position.balances, unstopped.balances], [sum; 2]);
        }
    }

    #[test]
    fn the_payoff_figure_ends_a_loan_to_the_unit(
        terms in any_terms(),
        draws in prop::collection::vec((0..60_i64, 1..300_i64, 0..1_usize), 1..12),
    ) {
        let mut events = events(&draws, 1);
        let last = events.pop().unwrap();
        let before = replay([&terms], &events, &[last.on], |_| {}).remove(0);
        for short in [0, 1].into_iter().filter(|short| before.payoff() > *short) {
            let events = [&events[..], &[Event { amount: before.payoff() - short, ..last }]].concat();
            let after = replay([&terms], &events, &[last.on], |_| {}).remove(0);
            // Escrow that an earlier receipt of the day had paid ahead becomes a credit.
            let is_a_part = events.iter().filter(|event| event.on == last.on).count() > 1;
            prop_assert!(-after.balances[Part::Credit] <= terms.escrow * i64::from(is_a_part));
            // What does not end the loan also fills the next instalment's escrow.
            prop_assert!((after.payoff() - short).abs() <= terms.escrow * short);
        }
    }
}
