//! Plays the events of one borrower's loans from the start.

use std::cmp::Reverse;

use jiff::civil::Date;

use super::Part::{Escrow, Fees, Held, Interest, Principal};
use super::{Across, Balances, Position, Terms};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub on: Date,
    pub kind: EventKind,
    /// Of its receipt.
    pub id: i64,
    /// The loan's place in the list. Without one, it is for the borrower.
    pub loan: Option<usize>,
    pub amount: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventKind {
    ReturnFee,
    Receipt,
}

/// In the order in which they happen within a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Opened,
    Accrual,
    /// With the instalment's number.
    LateFee(i64),
    /// With the event's id.
    ReturnFee(i64),
    Receipt(i64),
}

/// One change to one loan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub on: Date,
    pub cause: Cause,
    pub loan: usize,
    pub change: Balances,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instalment {
    pub due_on: Date,
    pub interest: i64,
    pub principal: i64,
    pub escrow: i64,
    pub principal_after: i64,
}

/// Where the loans stand at the end of the last of `stops`. Interest is told as a step at each stop,
/// which changes no figure.
///
/// `events` and `stops` rise by date, and `loans` has the oldest first. An event needs a loan that
/// takes the receipts of its day.
pub fn replay<'a>(
    loans: impl IntoIterator<Item = &'a Terms>,
    events: &[Event],
    stops: &[Date],
    mut tell: impl FnMut(Step),
) -> Vec<Position<'a>> {
    let mut positions: Vec<Position<'a>> = loans.into_iter().map(Position::new).collect();
    let (mut events, mut stops, mut foreseen) = (events, stops.iter().peekable(), None);
    while let Some(&&stop) = stops.peek() {
        let event = events.first().filter(|event| event.on <= stop);
        let on = event.map_or(stop, |event| event.on);
        for (loan, position) in positions.iter_mut().enumerate() {
            position.advance(on, |on, cause, change| tell(Step { on, cause, loan, change }));
            // Before the day's receipts, which pay it.
            if let interest @ 1.. = if on == stop { position.report_interest() } else { 0 } {
                tell(Step {
                    on,
                    cause: Cause::Accrual,
                    loan,
                    change: Balances::of(Interest, interest),
                });
            }
        }
        if event.is_some_and(|event| event.kind == EventKind::Receipt)
            && foreseen.replace(on) != Some(on)
        {
            foresee_payoffs(&mut positions, on, events);
        }
        events = &events[usize::from(event.is_some())..];
        let mut tell = |cause, loan, change| tell(Step { on, cause, loan, change });
        match event {
            None => _ = stops.next(),
            Some(&Event { kind: EventKind::ReturnFee, id, loan, amount, .. }) => {
                let loan =
                    loan.or_else(|| taking(&positions, on).next()).expect("a loan has started");
                tell(Cause::ReturnFee(id), loan, positions[loan].charge(amount));
            }
            Some(&Event { id, loan: Some(loan), amount, .. }) => {
                tell(Cause::Receipt(id), loan, positions[loan].receive(amount))
            }
            Some(&Event { id, amount, .. }) => {
                for (loan, share) in shares(&positions, on, amount)
                    .into_iter()
                    .enumerate()
                    .filter(|(_, share)| *share > 0)
                {
                    tell(Cause::Receipt(id), loan, positions[loan].receive(share));
                }
            }
        }
    }
    positions
}

/// So that a payoff in several parts pays no escrow ahead.
fn foresee_payoffs(positions: &mut [Position<'_>], day: Date, events: &[Event]) {
    if events.get(1).is_none_or(|next| next.on != day) {
        return;
    }
    let (mut open, mut shared) =
        (positions.iter().map(Position::payoff).collect::<Vec<_>>(), 0_i64);
    for event in events.iter().take_while(|event| event.on == day) {
        match event.loan {
            Some(loan) => open[loan] = (open[loan] - event.amount).max(0),
            None => shared = shared.saturating_add(event.amount),
        }
    }
    let all_end = open.iter().fold(shared, |left, open| left.saturating_sub(*open)) >= 0;
    for (position, open) in positions.iter_mut().zip(open) {
        position.ends_on = (all_end || open == 0).then_some(day);
    }
}

fn taking(positions: &[Position<'_>], day: Date) -> impl Iterator<Item = usize> {
    (0..positions.len()).filter(move |loan| positions[*loan].terms.takes_receipts_of(day))
}

/// What has fallen due comes first, and then each loan's next instalment, so that one loan's fees
/// make no other late. Then come the fees, then it prepays, and the newest loan holds the rest.
fn shares(positions: &[Position<'_>], day: Date, amount: i64) -> Vec<i64> {
    let loans: Vec<usize> = taking(positions, day).collect();
    let by_rate = positions[loans[0]].terms.waterfall.across == Across::HighestRateFirst;
    // Each claim raises a loan's share to a level.
    let mut claims = Vec::new();
    for &loan in &loans {
        let position = &positions[loan];
        let rate = by_rate.then_some(Reverse(position.terms.rate));
        for number in (1..=position.current())
            .filter(|number| position.unpaid_through(*number) > 0 || *number == position.current())
        {
            let levels = [
                (u8::from(number > position.due()), position.short_of(number)),
                (2, position.unpaid_through(number) + position.balances[Fees]),
            ];
            claims.extend(levels.map(|(rank, level)| {
                let level = (level + position.balances[Held]).min(position.payoff());
                ((rank, rate, position.terms.due_on(number), loan), level)
            }));
        }
        claims.push(((3, rate, Date::MAX, loan), position.payoff()));
    }
    claims.sort_unstable();
    let (mut shares, mut left) = (vec![0; positions.len()], amount);
    for ((.., loan), level) in claims {
        let more = (level - shares[loan]).clamp(0, left);
        (shares[loan], left) = (shares[loan] + more, left - more);
    }
    shares[loans[loans.len() - 1]] += left;
    shares
}

/// The contract's instalments, if each is paid on its day.
pub fn schedule(terms: &Terms) -> Vec<Instalment> {
    let terms = Terms { brought_in: None, late_fee: 0, ..terms.clone() };
    let (mut position, mut instalments) = (Position::new(&terms), Vec::new());
    for number in 1..=terms.instalments {
        let due_on = terms.due_on(number);
        position.advance(due_on, |_, _, _| {});
        let amount @ 1.. = position.unpaid_through(number) else { break };
        let paid = -position.receive(amount);
        let principal_after = position.balances[Principal];
        instalments.push(Instalment {
            due_on,
            interest: paid[Interest],
            principal: paid[Principal],
            escrow: paid[Escrow],
            principal_after,
        });
    }
    instalments
}
