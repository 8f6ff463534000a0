//! The names of the accounts that loans post to.

use oncebook_core::account::AccountName;
use oncebook_core::loan::Part;
use oncebook_core::money::Currency;
use oncebook_core::refusal::Refusal;

/// With the name of a loan after it, an account. Alone, the control account of that part.
pub(super) fn control_of(part: Part) -> &'static str {
    match part {
        Part::Principal => "assets:loans:principal",
        Part::Interest => "assets:loans:interest",
        Part::Fees => "assets:loans:fees",
        Part::Escrow => "liabilities:loans:escrow",
        Part::Held => "liabilities:loans:held",
        Part::Credit => "liabilities:loans:credit",
    }
}

/// Whether a payment run may pay it out.
pub(super) fn is_payable(part: Part) -> bool {
    matches!(part, Part::Escrow | Part::Credit)
}

pub(super) fn account_of(part: Part, loan: &str) -> Result<AccountName, Refusal> {
    [control_of(part), ":", loan].concat().parse()
}

/// An account that all loans in a currency share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shared {
    Interest,
    Fees,
    /// Cash that is no loan's: it is unidentified, or will turn out to be returned.
    Suspense,
}

impl Shared {
    pub const SUSPENSE: &str = "liabilities:loans:suspense";

    pub fn account(self, currency: Currency) -> AccountName {
        let parent = match self {
            Self::Interest => "income:loans:interest",
            Self::Fees => "income:loans:fees",
            Self::Suspense => Self::SUSPENSE,
        };
        format!("{parent}:{currency}").parse().expect("that is a name")
    }
}

/// Loans and receipts cannot be funded from these.
pub(super) fn is_of_loans(account: &AccountName) -> bool {
    let name = account.at_depth(3);
    Part::ALL.iter().any(|part| name.as_str() == control_of(*part))
        || name.as_str() == Shared::SUSPENSE
}
