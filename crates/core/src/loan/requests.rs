//! A loan and a receipt as a caller states them.

use jiff::ToSpan;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BroughtIn, DayCount, Rate, Terms, Waterfall};
use crate::calendar::{check_date, days_between};
use crate::decimal::Amount;
use crate::money::{Currency, CurrencyCode};
use crate::refusal::{Code, Refusal};
use crate::text::{MAX_NAME_BYTES, Text, check_line, check_name, check_prose, quoted};
use crate::wire::{OrEmpty, Strict};

/// The keys of receipts that come from statement lines start with it.
pub const LINE_PREFIX: &str = "line:";

/// With these, a thousand years of interest cannot overflow.
const MAX_MINOR: i64 = 100_000_000_000_000;
const MAX_INSTALMENTS: u16 = 600;
const MAX_DAYS_TO_FIRST_INSTALMENT: i64 = 731;
const MAX_GRACE_DAYS: u16 = 365;
/// It leaves room in the names of the loan's accounts.
const MAX_LOAN_NAME_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "NewLoan")]
pub struct NewLoan {
    /// Its name, which payers quote.
    pub loan: Text,
    /// A receipt that names the borrower pays all of their loans in its currency.
    #[serde(default, with = "OrEmpty::<Text>")]
    pub borrower: Text,
    /// One of the rules' products. By default the one named `default`, if there is one.
    #[serde(default, with = "OrEmpty::<Text>")]
    pub product: Text,
    /// If it is given, it must be the account's.
    pub currency: Option<CurrencyCode>,
    pub principal: Amount,
    pub annual_rate: Rate,
    #[serde(default)]
    pub day_count: DayCount,
    #[serde(with = "Strict::<Date>")]
    pub opened_on: Date,
    /// How many there are, a month apart.
    #[schemars(range(min = 1, max = MAX_INSTALMENTS))]
    pub instalments: u16,
    /// By default, a month after it was opened.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub first_due_on: Option<Date>,
    /// The contract's own figure for interest and principal. By default it is calculated.
    pub instalment_amount: Option<Amount>,
    /// It is due with each instalment.
    pub escrow: Option<Amount>,
    pub late_fee: Option<Amount>,
    #[serde(default)]
    #[schemars(range(max = MAX_GRACE_DAYS))]
    pub grace_days: u16,
    /// For an existing loan: the day at whose end it had the balances below.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub balances_on: Option<Date>,
    pub principal_owed: Option<Amount>,
    pub interest_owed: Option<Amount>,
    pub fees_owed: Option<Amount>,
    pub escrow_held: Option<Amount>,
    /// What was unpaid of the instalments that were due by then.
    pub arrears: Option<Amount>,
}

/// Money that has come in. With neither a loan nor a borrower, it goes to suspense.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "NewReceipt")]
pub struct NewReceipt {
    /// It stands for this money in the whole book, whoever sends it by whatever route.
    pub key: Text,
    #[serde(default, with = "OrEmpty::<Text>")]
    pub loan: Text,
    /// With a loan, it must be that loan's.
    #[serde(default, with = "OrEmpty::<Text>")]
    pub borrower: Text,
    #[serde(with = "Strict::<Date>")]
    pub effective_on: Date,
    pub amount: Amount,
    /// If it is given, it must be the account's.
    pub currency: Option<CurrencyCode>,
    /// What the bank's statement will show for it. By default, its key.
    #[serde(default, with = "OrEmpty::<Text>")]
    pub reference: Text,
}

crate::serde_as_object!(NewLoan, NewReceipt);

/// The amount in minor units.
pub fn within_bounds(currency: Currency, amount: Amount) -> Result<i64, Refusal> {
    Some(currency.to_minor(amount.get())?).filter(|minor| *minor <= MAX_MINOR).ok_or_else(|| {
        Code::AmountOverflow
            .because(format!("a loan's amounts go up to {} {currency}", currency.amount(MAX_MINOR)))
    })
}

fn check_currency(stated: Option<CurrencyCode>, currency: Currency) -> Result<(), Refusal> {
    stated.filter(|code| *code != currency.code).map_or(Ok(()), |code| {
        Err(Code::CurrencyMismatch.because(format!("the account is in {currency}, not {code}")))
    })
}

impl NewLoan {
    pub fn check_form(&self) -> Result<(), Refusal> {
        check_name("the loan's name", &self.loan)?;
        for name in [&self.borrower, &self.product].into_iter().filter(|name| !name.is_empty()) {
            check_name("a borrower's or a product's name", name)?;
        }
        for day in [Some(self.opened_on), self.first_due_on, self.balances_on].into_iter().flatten()
        {
            check_date(day)?;
        }
        let first_period = self.first_due_on.map_or(1, |day| days_between(self.opened_on, day));
        let balances = [
            self.principal_owed,
            self.interest_owed,
            self.fees_owed,
            self.escrow_held,
            self.arrears,
        ];
        let fault = match self.balances_on {
            _ if self.loan.contains(':') || self.loan.len() > MAX_LOAN_NAME_BYTES => {
                format!("needs a name of up to {MAX_LOAN_NAME_BYTES} bytes, without a colon")
            }
            _ if [Some(self.principal), self.instalment_amount]
                .iter()
                .flatten()
                .any(|amount| amount.get().is_zero()) =>
            {
                "has a principal or an instalment of zero".into()
            }
            _ if !(1..=MAX_INSTALMENTS).contains(&self.instalments) => {
                format!("needs 1 to {MAX_INSTALMENTS} instalments")
            }
            _ if self.grace_days > MAX_GRACE_DAYS => {
                format!("has over {MAX_GRACE_DAYS} days of grace")
            }
            _ if !(1..=MAX_DAYS_TO_FIRST_INSTALMENT).contains(&first_period) => {
                "needs a first instalment in the two years after it was opened".into()
            }
            None if balances.iter().any(Option::is_some) => {
                "has balances, and needs balances_on".into()
            }
            Some(_) if self.principal_owed.is_none() => {
                "has balances_on, and needs principal_owed".into()
            }
            Some(day) if day < self.opened_on => "has balances from before it was opened".into(),
            _ => return Ok(()),
        };
        Err(Code::Invalid.because(format!("the loan {} {fault}", quoted(&self.loan))))
    }

    /// Its form must have been checked.
    pub fn terms(&self, currency: Currency, waterfall: Waterfall) -> Result<Terms, Refusal> {
        check_currency(self.currency, currency)?;
        let minor =
            |amount: Option<Amount>| amount.map_or(Ok(0), |amount| within_bounds(currency, amount));
        let brought_in = |on| {
            Ok::<_, Refusal>(BroughtIn {
                on,
                principal: minor(self.principal_owed)?,
                interest: minor(self.interest_owed)?,
                fees: minor(self.fees_owed)?,
                escrow: minor(self.escrow_held)?,
                arrears: minor(self.arrears)?,
            })
        };
        let mut terms = Terms {
            principal: minor(Some(self.principal))?,
            rate: self.annual_rate,
            day_count: self.day_count,
            opened_on: self.opened_on,
            first_due_on: self.first_due_on.unwrap_or(self.opened_on + 1.month()),
            due_day: self.first_due_on.unwrap_or(self.opened_on).day(),
            instalments: self.instalments.into(),
            instalment: minor(self.instalment_amount)?,
            escrow: minor(self.escrow)?,
            late_fee: minor(self.late_fee)?,
            grace_days: self.grace_days.into(),
            waterfall,
            brought_in: self.balances_on.map(brought_in).transpose()?,
        };
        if self.instalment_amount.is_none() {
            terms.instalment = terms.level_instalment();
        }
        match terms.brought_in {
            Some(BroughtIn { on, arrears, .. })
                if arrears > terms.due_before(on + 1.day()) * (terms.instalment + terms.escrow) =>
            {
                Err(Code::Invalid.because(format!(
                    "the loan {} has more arrears than had fallen due by {on}",
                    quoted(&self.loan)
                )))
            }
            _ => Ok(terms),
        }
    }
}

impl NewReceipt {
    pub fn check_form(&self) -> Result<(), Refusal> {
        check_line("the key", &self.key)?;
        check_date(self.effective_on)?;
        for text in [&self.loan, &self.borrower, &self.reference] {
            check_prose("a loan, a borrower or a reference", text, MAX_NAME_BYTES)?;
        }
        match self.amount.get().is_zero() {
            true => Err(Code::Invalid.because("the amount is zero; leave the receipt out")),
            _ if self.key.starts_with(LINE_PREFIX) => Err(Code::Invalid
                .because(format!("keys that start with {LINE_PREFIX} are for statement lines"))),
            false => Ok(()),
        }
    }

    pub fn amount_minor(&self, currency: Currency) -> Result<i64, Refusal> {
        check_currency(self.currency, currency).and_then(|()| within_bounds(currency, self.amount))
    }
}
