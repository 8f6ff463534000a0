//! One loan as it moves through time.

use std::ops::{AddAssign, Index, IndexMut, Neg};

use jiff::ToSpan;
use jiff::civil::Date;

use super::Part::{Credit, Escrow, Fees, Held, Interest, Principal};
use super::{Cause, Due, Short, Terms};
use crate::decimal::divide_half_even;

/// Each has an account for each loan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Principal,
    Interest,
    Fees,
    Escrow,
    /// Money that does not yet make an instalment.
    Held,
    /// What was paid beyond the payoff.
    Credit,
}

/// In minor units, and positive for a debit: for what the borrower owes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Balances(pub [i64; 6]);

/// What is unpaid of an instalment whose day has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overdue {
    pub due_on: Date,
    pub amount: i64,
}

#[derive(Clone, Debug)]
pub struct Position<'a> {
    pub terms: &'a Terms,
    pub balances: Balances,
    /// `None` until it starts.
    day: Option<Date>,
    /// All interest so far, in parts of the day count's denominator.
    exact_interest: i128,
    rounded_interest: i64,
    reported_interest: i64,
    /// What has counted towards the instalments so far: of interest and principal, and of escrow.
    covered: [i64; 2],
    /// Like those together, with what fees took. So that one late fee never causes the next.
    received: i64,
    /// The instalments whose days of grace have ended.
    judged: i64,
    /// The last instalment whose escrow is owed. None falls due once the debt is paid.
    last_escrow: i64,
    /// A day whose receipts together make the payoff.
    pub(super) ends_on: Option<Date>,
}

impl Part {
    pub const ALL: [Self; 6] = [Principal, Interest, Fees, Escrow, Held, Credit];
}

impl Balances {
    pub fn of(part: Part, amount: i64) -> Self {
        let mut balances = Self::default();
        balances[part] = amount;
        balances
    }

    pub fn total(self) -> i64 {
        self.0.iter().sum()
    }
}

impl Index<Part> for Balances {
    type Output = i64;

    fn index(&self, part: Part) -> &i64 {
        &self.0[part as usize]
    }
}

impl IndexMut<Part> for Balances {
    fn index_mut(&mut self, part: Part) -> &mut i64 {
        &mut self.0[part as usize]
    }
}

impl AddAssign for Balances {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
    }
}

impl Neg for Balances {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.map(i64::neg))
    }
}

impl<'a> Position<'a> {
    pub(super) fn new(terms: &'a Terms) -> Self {
        Self {
            terms,
            balances: Balances::default(),
            day: None,
            exact_interest: 0,
            rounded_interest: 0,
            reported_interest: 0,
            covered: [0; 2],
            received: 0,
            judged: 0,
            last_escrow: terms.instalments,
            ends_on: None,
        }
    }

    /// Brings it to a day, before that day's receipts. Interest is told by [`Self::report_interest`].
    pub(super) fn advance(&mut self, day: Date, mut tell: impl FnMut(Date, Cause, Balances)) {
        let terms = self.terms;
        let from = match self.day {
            Some(from) => from,
            None if day < terms.starts_on() => return,
            None => {
                self.start();
                tell(terms.starts_on(), Cause::Opened, self.balances);
                terms.starts_on()
            }
        };
        while terms.late_fee > 0 && self.judged < self.past_grace_on(day) {
            self.judged += 1;
            if self.debt() > 0 && self.received < self.judged * (terms.instalment + terms.escrow) {
                let charged_on = terms.due_on(self.judged) + (terms.grace_days + 1).days();
                tell(charged_on, Cause::LateFee(self.judged), self.charge(terms.late_fee));
            }
        }
        if day > from {
            // The running total is rounded, and never a piece of it, so no error builds up.
            self.exact_interest +=
                i128::from(self.balances[Principal]) * terms.rate.over(terms.day_count, from, day);
            let rounded =
                divide_half_even(self.exact_interest, terms.day_count.denominator()) as i64;
            self.balances[Interest] +=
                rounded - std::mem::replace(&mut self.rounded_interest, rounded);
        }
        self.day = Some(day);
    }

    fn start(&mut self) {
        let Terms { principal, instalment, escrow, brought_in, .. } = *self.terms;
        let Some(was) = brought_in else { return self.balances[Principal] = principal };
        self.balances = Balances([was.principal, was.interest, was.fees, -was.escrow, 0, 0]);
        let (due, whole) = (self.terms.due_before(was.on + 1.day()), instalment + escrow);
        let unpaid_escrow = was.arrears / whole * escrow + (was.arrears % whole).min(escrow);
        self.covered =
            [due * instalment - (was.arrears - unpaid_escrow), due * escrow - unpaid_escrow];
        (self.received, self.judged) = (due * whole - was.arrears, self.past_grace_on(was.on));
        if self.debt() == 0 {
            self.last_escrow = due;
        }
    }

    fn past_grace_on(&self, day: Date) -> i64 {
        self.terms.due_before(day - self.terms.grace_days.days())
    }

    /// What has accrued since it was last asked.
    pub(super) fn report_interest(&mut self) -> i64 {
        self.rounded_interest
            - std::mem::replace(&mut self.reported_interest, self.rounded_interest)
    }

    pub(super) fn charge(&mut self, fee: i64) -> Balances {
        self.balances[Fees] += fee;
        Balances::of(Fees, fee)
    }

    fn debt(&self) -> i64 {
        self.balances[Principal] + self.balances[Interest]
    }

    /// Whether time alone can still change it.
    pub fn accrues(&self) -> bool {
        let earns = self.balances[Principal] > 0 && !self.terms.rate.is_zero();
        let may_be_late =
            self.debt() > 0 && self.terms.late_fee > 0 && self.judged < self.terms.instalments;
        self.day.is_none() || earns || may_be_late
    }

    pub(super) fn current(&self) -> i64 {
        self.day.map_or(0, |day| self.terms.current_on(day))
    }

    /// What is unpaid of the first instalments: of interest and principal, and of escrow. The last takes all that is left.
    fn unpaid(&self, instalments: i64) -> [i64; 2] {
        let (debt, terms) = (self.debt(), self.terms);
        let open = if instalments == terms.instalments {
            debt
        } else {
            instalments * terms.instalment - self.covered[0]
        };
        [
            open.clamp(0, debt),
            (instalments.min(self.last_escrow) * terms.escrow - self.covered[1]).max(0),
        ]
    }

    pub(super) fn unpaid_through(&self, instalments: i64) -> i64 {
        self.unpaid(instalments).iter().sum()
    }

    /// The instalments whose day has come.
    pub(super) fn due(&self) -> i64 {
        self.day.map_or(0, |day| self.terms.due_before(day + 1.day()))
    }

    fn all_owed(&self) -> i64 {
        self.debt() + self.balances[Fees] + self.unpaid(self.due())[1]
    }

    /// The receipt that would end it today.
    pub fn payoff(&self) -> i64 {
        (self.all_owed() + self.balances[Held]).max(0)
    }

    /// The oldest first.
    pub fn overdue(&self) -> Vec<Overdue> {
        let numbers = 1..=self.day.map_or(0, |day| self.terms.due_before(day));
        let unpaid = numbers
            .map(|number| (number, self.unpaid_through(number) - self.unpaid_through(number - 1)));
        unpaid
            .filter(|(_, amount)| *amount > 0)
            .map(|(number, amount)| Overdue { due_on: self.terms.due_on(number), amount })
            .collect()
    }

    /// The next instalment that is not paid, from today on, with what is open of it.
    pub fn next_instalment(&self) -> Option<(Date, i64)> {
        let first = self.day.map(|day| self.terms.due_before(day) + 1)?;
        let open = |number| {
            (
                self.terms.due_on(number),
                self.unpaid_through(number) - self.unpaid_through(number - 1),
            )
        };
        (first..=self.terms.instalments).map(open).find(|(_, amount)| *amount > 0)
    }

    /// What it takes for the first instalments to count as paid in time.
    pub(super) fn short_of(&self, instalments: i64) -> i64 {
        let whole = self.terms.instalment + self.terms.escrow;
        (instalments * whole - self.received).min(self.unpaid_through(instalments))
    }

    /// The most of a pool that makes whole instalments, with or without the fees.
    fn whole_instalments_in(&self, pool: i64) -> i64 {
        let sums = |number: i64| {
            [self.short_of(number), self.unpaid_through(number) + self.balances[Fees]]
        };
        if pool >= sums(self.current())[0].min(self.all_owed()) {
            return pool;
        }
        (0..self.current()).flat_map(sums).filter(|sum| *sum <= pool).fold(0, i64::max)
    }

    /// The parts of the result add up to minus `amount`.
    pub(super) fn receive(&mut self, amount: i64) -> Balances {
        let (current, terms, pool) = (self.current(), self.terms, amount - self.balances[Held]);
        let applied = if terms.waterfall.short == Short::Hold {
            self.whole_instalments_in(pool)
        } else {
            pool
        };
        let (mut change, mut left) = (Balances::of(Held, applied - amount), applied);
        let mut pay_up_to = |part: Part, total: i64| {
            let paid = (total + change[part]).clamp(0, left);
            (change[part], left) = (change[part] - paid, left - paid);
        };
        let [principal, interest, fees, ..] = self.balances.0;
        let ([open_now, escrow_now], [open, escrow]) =
            (self.unpaid(self.due()), self.unpaid(current));
        let ends = applied >= self.all_owed() || self.ends_on.is_some() && self.ends_on == self.day;
        // What has fallen due comes before what will. A loan that is paid off needs no more escrow.
        let stages = [
            (open_now + escrow_now > 0).then_some((interest.min(open_now), open_now, escrow_now)),
            Some((interest, open, if ends { escrow_now } else { escrow })),
        ];
        for (interest_due, open, escrow) in stages.into_iter().flatten() {
            for due in terms.waterfall.order {
                match due {
                    Due::Fees => pay_up_to(Fees, fees),
                    Due::Interest => pay_up_to(Interest, interest_due),
                    Due::Principal => pay_up_to(Principal, open - interest_due),
                    Due::Escrow => pay_up_to(Escrow, escrow),
                }
            }
        }
        pay_up_to(Principal, principal);
        pay_up_to(Credit, applied);

        // What goes beyond the current instalment shortens the loan, and excuses no later one.
        self.covered[0] = (self.covered[0] - change[Principal] - change[Interest])
            .min(current * terms.instalment);
        self.covered[1] -= change[Escrow];
        self.received = (self.received + applied).min(current * (terms.instalment + terms.escrow));
        self.balances += change;
        if self.debt() == 0 {
            self.last_escrow = self.last_escrow.min(self.due());
        }
        change
    }
}
