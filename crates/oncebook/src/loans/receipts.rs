//! A receipt as it is stored, and as it is shown.

use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::decimal::Decimal;
use oncebook_core::money::{Currency, CurrencyCode};
use oncebook_core::reference::letters_and_digits;
use oncebook_core::text::Text;
use oncebook_core::wire::Strict;
use oncebook_store::{Row, Rows, Transaction, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::book::{Actor, Engine, Permission, Query, Role, Settings, currency_at, not_found};

const SELECT: &str = "SELECT r.id, r.key, r.account_id, a.name, a.currency, a.decimals, r.received_on, r.amount, r.loan, r.borrower,
        r.reference, r.line_id, r.debtor_id, r.loan_id, r.entry,
        s.standing, s.effective_on, s.debtor_id, s.loan_id, s.booked_to, s.twin_id, s.returned_on, s.return_fee, s.entry, s.return_line
    FROM receipt r JOIN account a ON a.id = r.account_id
    LEFT JOIN receipt_step s ON s.id = (SELECT max(id) FROM receipt_step WHERE receipt_id = r.id)";

#[derive(Clone, Debug)]
pub(super) struct StoredReceipt {
    pub id: i64,
    pub key: Text,
    pub account_id: i64,
    pub account: AccountName,
    pub currency: Currency,
    pub received_on: Date,
    pub amount_minor: i64,
    pub loan: Text,
    pub borrower: Text,
    pub reference: Text,
    pub line_id: Option<i64>,
    /// Whom it fitted when it came.
    pub first_payer: Option<Payer>,
    pub standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Standing {
    pub counting: Counting,
    pub effective_on: Date,
    pub payer: Option<Payer>,
    /// For money that is no loan's.
    pub booked_to: Option<AccountName>,
    pub twin_id: Option<i64>,
    pub returned: Option<Return>,
    /// The entry of its cash.
    pub entry: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Counting {
    Counted,
    /// It may be another receipt's money, so nothing is posted for it.
    Doubted,
    /// It is.
    Twin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Payer {
    pub debtor_id: i64,
    /// Without one, it pays all of the debtor's loans.
    pub loan_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Return {
    pub on: Date,
    pub fee_minor: i64,
    /// The first id of the statement line that shows it.
    pub line: Option<i64>,
}

/// Read a receipt.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetReceipt {
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LoanReceipt {
    pub key: Text,
    pub state: ReceiptState,
    pub amount: Option<Decimal>,
    pub currency: Option<CurrencyCode>,
    pub account: Option<AccountName>,
    #[serde(with = "Strict::<Option<Date>>")]
    pub effective_on: Option<Date>,
    /// The loan that it pays, unless it pays all of a borrower's.
    pub loan: Option<Text>,
    pub borrower: Option<Text>,
    pub booked_to: Option<AccountName>,
    /// The key under which the same money came by the other route.
    pub same_as: Option<Text>,
    #[serde(with = "Strict::<Option<Date>>")]
    pub returned_on: Option<Date>,
    /// The entry of its cash.
    pub entry: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReceiptState {
    Applied,
    /// It fits no loan.
    Suspense,
    /// It is no loan's, and has gone to another account.
    Booked,
    Returned,
    /// It may be money that the book has already. A person must decide.
    Doubted,
    /// It is such money, and counts under the other key.
    Matched,
    /// Only its return has come.
    Awaited,
}

oncebook_core::display_as_serialized!(ReceiptState);

impl Counting {
    fn name(self) -> &'static str {
        match self {
            Self::Counted => "counted",
            Self::Doubted => "doubted",
            Self::Twin => "twin",
        }
    }
}

impl Standing {
    pub fn plain(effective_on: Date, payer: Option<Payer>) -> Self {
        Self {
            counting: Counting::Counted,
            effective_on,
            payer,
            booked_to: None,
            twin_id: None,
            returned: None,
            entry: None,
        }
    }

    pub fn state(&self) -> ReceiptState {
        match self.counting {
            Counting::Doubted => ReceiptState::Doubted,
            Counting::Twin => ReceiptState::Matched,
            Counting::Counted if self.returned.is_some() => ReceiptState::Returned,
            Counting::Counted if self.payer.is_some() => ReceiptState::Applied,
            Counting::Counted if self.booked_to.is_some() => ReceiptState::Booked,
            Counting::Counted => ReceiptState::Suspense,
        }
    }

    pub fn is_counted(&self) -> bool {
        self.counting == Counting::Counted
    }

    pub fn debtor_id(&self) -> Option<i64> {
        self.payer.map(|payer| payer.debtor_id)
    }
}

fn payer_at(row: Row<'_>, column: usize) -> oncebook_store::Result<Option<Payer>> {
    let loan_id = row.get(column + 1)?;
    Ok(row.get::<Option<i64>>(column)?.map(|debtor_id| Payer { debtor_id, loan_id }))
}

impl StoredReceipt {
    /// `wanted` is a condition on `r` with `ANY(?1)`.
    pub fn each_of(
        sql: &mut Transaction<'_>,
        wanted: &str,
        values: &[Value<'_>],
        mut take: impl FnMut(Self),
    ) -> Result<()> {
        Ok(sql.for_each_of(&format!("{SELECT} WHERE {wanted}"), &[], values, |row| {
            Self::read(row).map(&mut take)
        })?)
    }

    /// Those that have ever fitted no loan.
    pub fn each_unplaced(sql: &mut Transaction<'_>, mut take: impl FnMut(Self)) -> Result<()> {
        Ok(sql.for_each(&format!("{SELECT} WHERE r.id IN (SELECT id FROM receipt WHERE debtor_id IS NULL UNION SELECT receipt_id FROM receipt_step WHERE debtor_id IS NULL)"), &[], |row| {
            Self::read(row).map(&mut take)
        })?)
    }

    pub fn under(sql: &mut Transaction<'_>, key: &str) -> Result<Option<Self>> {
        Ok(sql.one(&format!("{SELECT} WHERE r.key = ?1"), &values![key], Self::read)?)
    }

    pub fn find(sql: &mut Transaction<'_>, key: &str) -> Result<Self> {
        Ok(Self::under(sql, key)?.ok_or_else(|| not_found("receipt", key))?)
    }

    /// The one under which its money counts.
    pub fn counted(self, sql: &mut Transaction<'_>) -> Result<Self> {
        let Some(id) = self.standing.twin_id.filter(|_| self.standing.counting == Counting::Twin)
        else {
            return Ok(self);
        };
        Ok(sql.one(&format!("{SELECT} WHERE r.id = ?1"), &values![id], Self::read)?.unwrap_or(self))
    }

    /// Those that have one of these as their twin.
    pub fn joined_to(
        sql: &mut Transaction<'_>,
        ids: impl IntoIterator<Item = i64>,
    ) -> Result<Vec<Self>> {
        let (ids, mut joined) = (ids.into_iter().map(Value::Int).collect::<Vec<_>>(), Vec::new());
        let wanted = "r.id IN (SELECT receipt_id FROM receipt_step t WHERE twin_id = ANY(?1)
            AND id = (SELECT max(id) FROM receipt_step WHERE receipt_id = t.receipt_id))";
        Self::each_of(sql, wanted, &ids, |receipt| joined.push(receipt))?;
        Ok(joined)
    }

    /// Whom it paid, and as of when, until it got its twin.
    pub fn place_before_match(&self, sql: &mut Transaction<'_>) -> Result<(Option<Payer>, Date)> {
        let before = "SELECT debtor_id, loan_id, effective_on FROM receipt_step WHERE receipt_id = ?1
            AND id < (SELECT min(id) FROM receipt_step WHERE receipt_id = ?1 AND twin_id = ?2) ORDER BY id DESC LIMIT 1";
        let before = sql.one(before, &values![self.id, self.standing.twin_id], |row| {
            Ok((payer_at(row, 0)?, row.get(2)?))
        })?;
        Ok(before.unwrap_or((self.first_payer, self.received_on)))
    }

    fn read(row: Row<'_>) -> oncebook_store::Result<Self> {
        let (received_on, first_payer) = (row.get(6)?, payer_at(row, 12)?);
        let standing = match row.text(15)? {
            "" => Standing { entry: row.get(14)?, ..Standing::plain(received_on, first_payer) },
            name => {
                let line = row.get(24)?;
                Standing {
                    counting: [Counting::Doubted, Counting::Twin]
                        .into_iter()
                        .find(|one| one.name() == name)
                        .unwrap_or(Counting::Counted),
                    effective_on: row.get(16)?,
                    payer: payer_at(row, 17)?,
                    booked_to: (!row.text(19)?.is_empty()).then(|| row.parse(19)).transpose()?,
                    twin_id: row.get(20)?,
                    returned: row
                        .get::<Option<Date>>(21)?
                        .zip(row.get(22)?)
                        .map(|(on, fee_minor)| Return { on, fee_minor, line }),
                    entry: row.get(23)?,
                }
            }
        };
        Ok(Self {
            id: row.get(0)?,
            key: row.text(1)?.into(),
            account_id: row.get(2)?,
            account: row.parse(3)?,
            currency: currency_at(row, 4)?,
            received_on,
            amount_minor: row.get(7)?,
            loan: row.text(8)?.into(),
            borrower: row.text(9)?.into(),
            reference: row.text(10)?.into(),
            line_id: row.get(11)?,
            first_payer,
            standing,
        })
    }

    /// Its reference, unless that is only its payer's name, which comes every month.
    pub fn own_reference(&self) -> Option<&Text> {
        let is_a_name = || {
            [&self.loan, &self.borrower]
                .iter()
                .any(|name| letters_and_digits(name) == letters_and_digits(&self.reference))
        };
        Some(&self.reference).filter(|reference| !reference.is_empty() && !is_a_name())
    }

    /// Whether its own row says all that there is to say.
    pub fn is_plain(&self) -> bool {
        self.standing
            == Standing {
                entry: self.standing.entry,
                ..Standing::plain(self.received_on, self.first_payer)
            }
    }

    pub fn push_row<'a>(&'a self, rows: &mut Rows<'a>, position: i64) {
        rows.push(values![
            self.id,
            position,
            self.key.as_str(),
            self.account_id,
            self.received_on,
            self.amount_minor,
            Value::unless_empty(&self.loan),
            Value::unless_empty(&self.borrower),
            Value::unless_empty(&self.reference),
            self.line_id,
            self.first_payer.map(|payer| payer.debtor_id),
            self.first_payer.and_then(|payer| payer.loan_id),
            self.standing.entry
        ]);
    }

    pub fn push_step<'a>(&'a self, rows: &mut Rows<'a>, [id, position]: [i64; 2]) {
        let Standing { counting, effective_on, payer, booked_to, twin_id, returned, entry } =
            &self.standing;
        rows.push(values![
            id,
            position,
            self.id,
            counting.name(),
            *effective_on,
            self.standing.debtor_id(),
            payer.and_then(|payer| payer.loan_id),
            booked_to.as_ref().map(AccountName::as_str),
            *twin_id,
            returned.map(|returned| returned.on),
            returned.map(|returned| returned.fee_minor),
            returned.and_then(|returned| returned.line),
            *entry
        ]);
    }
}

impl LoanReceipt {
    pub(super) fn under(sql: &mut Transaction<'_>, settings: &Settings, key: &str) -> Result<Self> {
        let early = "SELECT returned_on FROM early_return WHERE key = ?1";
        let awaited = Self {
            key: key.into(),
            state: ReceiptState::Awaited,
            amount: None,
            currency: None,
            account: None,
            effective_on: None,
            loan: None,
            borrower: None,
            booked_to: None,
            same_as: None,
            returned_on: sql.one(early, &values![key], |row| row.get(0))?,
            entry: None,
        };
        let Some(stored) = StoredReceipt::under(sql, key)? else {
            return Ok(Some(awaited)
                .filter(|early| early.returned_on.is_some())
                .ok_or_else(|| not_found("receipt", key))?);
        };
        let mut text = |query, id: Option<i64>| {
            sql.one(query, &values![id], |row| Ok(row.get::<Option<&str>>(0)?.map(Text::from)))
                .map(Option::flatten)
        };
        let (state, same_as) = (
            stored.standing.state(),
            text("SELECT key FROM receipt WHERE id = ?1", stored.standing.twin_id)?,
        );
        let (loan, borrower) = (
            text(
                "SELECT name FROM loan WHERE id = ?1",
                stored.standing.payer.and_then(|payer| payer.loan_id),
            )?,
            text("SELECT borrower FROM loan WHERE id = ?1", stored.standing.debtor_id())?,
        );
        let StoredReceipt { currency, amount_minor, account, standing, .. } =
            stored.counted(sql)?;
        Ok(Self {
            state,
            amount: Some(currency.amount(amount_minor)),
            currency: Some(currency.code),
            account: Some(account),
            effective_on: Some(standing.effective_on),
            loan,
            borrower,
            booked_to: standing.booked_to,
            same_as,
            returned_on: standing.returned.map(|returned| returned.on).or(awaited.returned_on),
            entry: standing.entry.map(|position| settings.id_of(position)),
            key: awaited.key,
        })
    }
}

impl Query for GetReceipt {
    const NEEDS: Permission = Role::Reader.on_the_whole_book();
    type Reply = LoanReceipt;

    fn answer(&self, engine: &Engine, _: &Actor) -> Result<LoanReceipt> {
        engine.read(|sql| LoanReceipt::under(sql, &engine.settings, &self.key))
    }
}
