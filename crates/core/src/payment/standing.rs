//! What is known of a payment, and what the ledger must then show.
//!
//! Both are functions of the facts and not of their order, so answers may come in any. Only a
//! decision of our own can take a fact away.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PaymentState {
    Draft,
    Approved,
    Unknown,
    Submitted,
    Accepted,
    Settled,
    Rejected,
    Returned,
    Canceled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Accepted,
    /// The bank has said that it has paid, which is an acceptance too.
    Confirmed,
    Rejected,
    /// Two people have found it unpaid, whatever the bank had accepted. It counts as rejected.
    Released,
    /// The bank has said something that proves neither that it will pay nor that it will not.
    Doubted,
    /// The bank has said that the money comes back.
    Bounced,
    /// The payee's bank has sent other details.
    Corrected,
    /// We have asked for the money back.
    Recalled,
    /// We no longer ask for it.
    Kept,
    /// Another payment has been approved in its place.
    Reissued,
    /// A statement shows it going out. Unlike the others, this and the next count each time.
    Debited,
    Credited,
}

crate::display_as_serialized!(PaymentState, Fact);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    flags: u16,
    debits: u16,
    credits: u16,
}

/// How many times its amount a payment has added to the debits of each account. They sum to zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// The account of what is owed to payees.
    pub debt: i64,
    pub clearing: i64,
    pub bank: i64,
    /// What the bank has paid more than once.
    pub overpaid: i64,
}

impl Footprint {
    /// Makes it one of amounts.
    pub fn add(&mut self, other: Self, amount_minor: i64) {
        self.debt += other.debt * amount_minor;
        self.clearing += other.clearing * amount_minor;
        self.bank += other.bank * amount_minor;
        self.overpaid += other.overpaid * amount_minor;
    }
}

impl Standing {
    /// The classes that [`Standing::trouble`] gives.
    pub const TROUBLES: [&str; 4] = ["paid_twice", "contradiction", "recall", "unknown_outcome"];

    pub fn to_number(self) -> i64 {
        i64::from(self.flags) | i64::from(self.debits) << 16 | i64::from(self.credits) << 32
    }

    pub fn from_number(number: i64) -> Self {
        Self { flags: number as u16, debits: (number >> 16) as u16, credits: (number >> 32) as u16 }
    }

    pub fn with(self, fact: Fact) -> Self {
        match fact {
            Fact::Debited => Self { debits: self.debits.saturating_add(1), ..self },
            Fact::Credited => Self { credits: self.credits.saturating_add(1), ..self },
            Fact::Confirmed => self.changed(&[fact, Fact::Accepted], &[]),
            Fact::Released => {
                self.changed(&[fact, Fact::Rejected], &[Fact::Accepted, Fact::Confirmed])
            }
            Fact::Kept => self.changed(&[], &[Fact::Recalled]),
            _ => self.changed(&[fact], &[]),
        }
    }

    fn changed(self, added: &[Fact], removed: &[Fact]) -> Self {
        let bits = |facts: &[Fact]| facts.iter().map(|fact| 1 << *fact as u8).sum::<u16>();
        Self { flags: self.flags & !bits(removed) | bits(added), ..self }
    }

    /// It was rejected, and yet the bank may have paid it. It stays in flight until a statement or two people decide.
    pub fn is_disputed(self) -> bool {
        let may_be_paid =
            self.has(Fact::Confirmed) || self.has(Fact::Released) && self.has(Fact::Accepted);
        self.has(Fact::Rejected) && may_be_paid && self.debits == 0 && self.returns() == 0
    }

    pub fn has(self, fact: Fact) -> bool {
        match fact {
            Fact::Debited => self.debits > 0,
            Fact::Credited => self.credits > 0,
            _ => self.flags & 1 << fact as u8 != 0,
        }
    }

    /// How many times the payee has the money.
    pub fn times_paid(self) -> i64 {
        (i64::from(self.debits) - self.returns()).max(0)
    }

    fn returns(self) -> i64 {
        i64::from(self.credits).max(self.has(Fact::Bounced).into())
    }

    /// `None` while it is wherever its run is.
    pub fn state(self) -> Option<PaymentState> {
        let states = [
            (self.times_paid() > 0, PaymentState::Settled),
            (self.returns() > 0, PaymentState::Returned),
            (self.has(Fact::Rejected) && !self.is_disputed(), PaymentState::Rejected),
            (self.has(Fact::Accepted), PaymentState::Accepted),
        ];
        states.into_iter().find_map(|(holds, state)| holds.then_some(state))
    }

    pub fn is_in_flight(self) -> bool {
        matches!(self.state(), None | Some(PaymentState::Accepted))
    }

    /// Whether a statement has yet to show money coming back.
    pub fn awaits_credit(self) -> bool {
        let is_due = self.has(Fact::Bounced)
            || self.has(Fact::Recalled)
            || self.has(Fact::Rejected) && self.has(Fact::Debited);
        is_due && self.credits == 0
    }

    /// `is_reserved` says that its run was approved, and is neither canceled nor a shadow.
    pub fn footprint(self, is_reserved: bool) -> Footprint {
        let debt = i64::from(self.times_paid() > 0 || is_reserved && self.is_in_flight());
        let (bank, overpaid) =
            (i64::from(self.credits) - i64::from(self.debits), (self.times_paid() - 1).max(0));
        Footprint { debt, bank, overpaid, clearing: -(debt + bank + overpaid) }
    }

    /// What a person must look into, as a class and a description.
    pub fn trouble(self, is_reserved: bool) -> Option<(&'static str, &'static str)> {
        let is_paid = self.times_paid() > 0;
        let troubles = [
            (self.times_paid() > 1, "paid_twice", "was paid more than once"),
            (
                self.credits > self.debits.max(1),
                "contradiction",
                "has come back more often than it was paid",
            ),
            (
                is_paid && self.has(Fact::Rejected),
                "contradiction",
                "was rejected, and yet it is on the statement",
            ),
            (
                self.is_disputed(),
                "contradiction",
                "was rejected or found unpaid, and yet the bank has said that it pays",
            ),
            (
                is_paid && self.has(Fact::Reissued),
                "paid_twice",
                "was reissued, and yet it is on the statement",
            ),
            (
                is_paid && !is_reserved,
                "contradiction",
                "was never to be sent, and yet it is on the statement",
            ),
            (
                self.has(Fact::Recalled) && self.returns() == 0 && !self.has(Fact::Rejected),
                "recall",
                "has been asked back, and has not come",
            ),
            (
                self.is_in_flight() && self.has(Fact::Doubted),
                "unknown_outcome",
                "may or may not be paid; ask the bank",
            ),
        ];
        troubles.into_iter().find_map(|(holds, class, what)| holds.then_some((class, what)))
    }
}

#[cfg(test)]
mod tests {
    use super::Fact::*;
    use super::*;

    #[test]
    fn each_set_of_facts_has_its_place_in_the_ledger() {
        for (facts, state, [debt, clearing, bank, overpaid], is_trouble) in [
            (&[][..], None, [1, -1, 0, 0], false),
            (&[Doubted], None, [1, -1, 0, 0], true),
            (&[Accepted, Doubted, Debited], Some(PaymentState::Settled), [1, 0, -1, 0], false),
            (&[Accepted, Rejected], Some(PaymentState::Rejected), [0, 0, 0, 0], false),
            (&[Confirmed, Rejected], Some(PaymentState::Accepted), [1, -1, 0, 0], true),
            (&[Released, Accepted], Some(PaymentState::Accepted), [1, -1, 0, 0], true),
            (&[Confirmed, Rejected, Released], Some(PaymentState::Rejected), [0, 0, 0, 0], false),
            (&[Debited, Recalled, Kept], Some(PaymentState::Settled), [1, 0, -1, 0], false),
            (&[Rejected, Debited], Some(PaymentState::Settled), [1, 0, -1, 0], true),
            (&[Rejected, Debited, Credited], Some(PaymentState::Returned), [0, 0, 0, 0], false),
            (&[Debited, Bounced], Some(PaymentState::Returned), [0, 1, -1, 0], false),
            (
                &[Debited, Bounced, Bounced, Credited],
                Some(PaymentState::Returned),
                [0, 0, 0, 0],
                false,
            ),
            (&[Credited], Some(PaymentState::Returned), [0, -1, 1, 0], false),
            (&[Debited, Debited], Some(PaymentState::Settled), [1, 0, -2, 1], true),
            (&[Debited, Debited, Credited], Some(PaymentState::Settled), [1, 0, -1, 0], false),
        ] {
            let standing = Standing::from_number(
                facts.iter().copied().fold(Standing::default(), Standing::with).to_number(),
            );
            let found =
                (standing.state(), standing.footprint(true), standing.trouble(true).is_some());
            assert_eq!(
                found,
                (state, Footprint { debt, clearing, bank, overpaid }, is_trouble),
                "{facts:?}"
            );
        }
    }
}
