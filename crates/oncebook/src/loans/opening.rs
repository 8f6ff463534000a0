//! Opening loans, new or brought in.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::ToSpan;
use oncebook_core::account::AccountName;
use oncebook_core::loan::{NewLoan, Part, Terms};
use oncebook_core::posting::AccountState;
use oncebook_core::reference::letters_and_digits;
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Rows, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::accounts::account_of;
use super::batch::{Batch, check_not_far_ahead};
use super::debtors::StoredLoan;
use super::directory::{Directory, Listed};
use super::receipts::StoredReceipt;
use super::rows::{LoanReport, MAX_ITEMS, all_but_the_refused, check_list, outside_account};
use super::tables::LOAN;
use crate::Result;
use crate::book::{Authority, Command, Commit, Permission, Role, not_found, to_json};
use crate::rules::Rules;

/// Open loans, and post what they lend. One that is open on the same terms is a repeat.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenLoans {
    /// It is credited: the bank, or for loans that are brought in, where their balances stood so far.
    pub account: AccountName,
    #[schemars(length(max = MAX_ITEMS))]
    pub loans: Vec<NewLoan>,
}

impl Command for OpenLoans {
    const OPERATION: &'static str = "loans.open";
    const NEEDS: Permission = Role::Poster.on_the_whole_book();
    type Reply = LoanReport;

    fn check_form(&self) -> Result<(), Refusal> {
        check_list(&self.loans, NewLoan::check_form)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<LoanReport> {
        let account = outside_account(commit, by, &self.account)?;
        let items: Vec<_> = (1..).zip(&self.loans).collect();
        all_but_the_refused(commit, &items, |loan| &loan.loan, &|commit, items| {
            open(commit, by, &account, items)
        })
    }

    fn effect(report: &LoanReport) -> Json {
        json!(report)
    }
}

fn stated(new: &NewLoan, account: &AccountState, rules: &Rules) -> Result<StoredLoan, Refusal> {
    if !account_of(Part::Principal, &new.loan)?.as_str().ends_with(new.loan.as_str()) {
        return Err(Code::Invalid.because(
            "the loan's name has accents that stand apart from their letters; write it in NFC",
        ));
    }
    let product = match (
        rules.config.products.get(if new.product.is_empty() { "default" } else { &new.product }),
        &new.product,
    ) {
        (None, name) if !name.is_empty() => return Err(not_found("product", name)),
        (product, _) => product.cloned().unwrap_or_default(),
    };
    Ok(StoredLoan {
        id: 0,
        name: new.loan.clone(),
        borrower: new.borrower.clone(),
        debtor_id: 0,
        currency: account.currency,
        account: account.name.clone(),
        product: new.product.clone(),
        terms: new.terms(account.currency, product.waterfall()?)?,
    })
}

impl StoredLoan {
    /// Its product may have changed since.
    fn check_is_like(&self, first: &Self) -> Result<(), Refusal> {
        let terms = Terms { waterfall: first.terms.waterfall, ..self.terms.clone() };
        match (&self.borrower, &self.account, &self.product, &terms)
            == (&first.borrower, &first.account, &first.product, &first.terms)
        {
            true => Ok(()),
            false => Err(Code::KeyReused.because(format!(
                "the loan {} is open on other terms; choose another name",
                quoted(&self.name)
            ))),
        }
    }

    fn listed(&self) -> Listed {
        Listed {
            id: self.id,
            name: self.name.clone(),
            borrower: self.borrower.clone(),
            debtor_id: self.debtor_id,
            currency: self.currency,
            // Balances that were brought in already hold the receipts of their day.
            takes_receipts_from: self.terms.starts_on()
                + i64::from(self.terms.brought_in.is_some()).days(),
        }
    }
}

fn open(
    commit: &mut Commit<'_>,
    by: Authority<'_>,
    account: &AccountState,
    items: &[(u64, &NewLoan)],
) -> Result<LoanReport> {
    let names: BTreeSet<&str> = items.iter().map(|(_, new)| new.loan.as_str()).collect();
    let mut known = HashMap::<Text, StoredLoan>::default();
    let names: Vec<Value<'_>> = names.into_iter().map(Value::Text).collect();
    StoredLoan::each_of(&mut commit.sql, "name = ANY(?1)", &names, |loan| {
        _ = known.insert(loan.name.clone(), loan)
    })?;
    let mut directory =
        Directory::read(&mut commit.sql, [], items.iter().map(|(_, new)| &new.borrower))?;
    let (rules, first_id) = (Rules::of(commit)?, commit.next_id(&LOAN)?);
    let (mut report, mut batch) = (LoanReport::default(), Batch::default());
    for (line, new) in items {
        let loan = stated(new, account, &rules).and_then(|loan| match known.get(&new.loan) {
            Some(first) => loan.check_is_like(first).map(|()| None),
            None => check_not_far_ahead(loan.terms.starts_on(), commit.today).map(|()| Some(loan)),
        });
        match loan {
            Err(refusal) => report.refuse(*line, &new.loan, refusal),
            Ok(None) => report.repeats += 1,
            Ok(Some(loan)) => {
                let id = first_id + batch.loans.len() as i64;
                let loan = StoredLoan {
                    id,
                    debtor_id: directory.debtor_of(&loan.borrower, loan.currency).unwrap_or(id),
                    ..loan
                };
                directory.add(loan.listed());
                known.insert(loan.name.clone(), loan.clone());
                batch.loans.push(loan);
            }
        }
    }
    let loans = batch.loans.clone();
    if !loans.is_empty() {
        take_from_suspense(commit, &directory, &mut batch)?;
        (report.posted, report.adjustments) = (loans.len() as u64, batch.write(commit, Some(by))?);
    }
    store(commit, by, &loans).map(|()| report)
}

/// Receipts may have come before their loan did.
fn take_from_suspense(
    commit: &mut Commit<'_>,
    directory: &Directory,
    batch: &mut Batch,
) -> Result<()> {
    StoredReceipt::each_unplaced(&mut commit.sql, |receipt| {
        let loan = match directory.named_like(&receipt.reference) {
            [only]
                if receipt.line_id.is_some()
                    && receipt.loan.is_empty()
                    && receipt.borrower.is_empty() =>
            {
                &only.name
            }
            _ => &receipt.loan,
        };
        if receipt.standing.payer.is_none()
            && receipt.standing.booked_to.is_none()
            && let Ok(payer) = directory.payer(
                (loan, &receipt.borrower),
                receipt.currency,
                receipt.standing.effective_on,
            )
        {
            let change = batch.change(receipt);
            (change.receipt.standing.payer, change.word, change.note) =
                (Some(payer), Some("assigned"), "its loan has been opened".into());
        }
    })
}

fn store(commit: &mut Commit<'_>, by: Authority<'_>, loans: &[StoredLoan]) -> Result<()> {
    let texts: Vec<_> = loans
        .iter()
        .map(|loan| {
            (
                letters_and_digits(&loan.name),
                letters_and_digits(&loan.borrower),
                to_json(&loan.terms),
            )
        })
        .collect();
    let mut rows = Rows::with_capacity(&LOAN, loans.len());
    for (loan, (name_key, borrower_key, terms)) in loans.iter().zip(&texts) {
        let StoredLoan { name, borrower, currency, .. } = loan;
        let event = json!({
            "loan": name,
            "borrower": borrower,
            "principal": currency.amount(loan.terms.principal),
            "currency": currency.code,
            "opened_on": loan.terms.opened_on,
        });
        rows.push(values![
            loan.id,
            commit.record(by.actor, "loan.opened", &event)?,
            name.as_str(),
            name_key.as_str(),
            Value::unless_empty(borrower),
            (!borrower.is_empty()).then_some(borrower_key.as_str()),
            loan.debtor_id,
            currency.code(),
            currency.decimals(),
            loan.listed().takes_receipts_from,
            loan.account.as_str(),
            Value::unless_empty(&loan.product),
            terms.as_str()
        ]);
    }
    commit.append(&rows)
}
