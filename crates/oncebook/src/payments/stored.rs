//! Runs and payments, read from their rows.

use jiff::Timestamp;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::entry::{NewEntry, NewPosting};
use oncebook_core::money::Currency;
use oncebook_core::payment::{
    Bank, EntryClass, Footprint, Id, IdKind, Payee, PaymentState, Standing, reference_key,
};
use oncebook_core::text::{Text, check_line};
use oncebook_store::{Row, Transaction, Value, values};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{Look, RUN_LIFECYCLE, RunState};
use crate::Result;
use crate::book::lifecycle::Subject;
use crate::book::{Actor, Commit, currency_at, from_json, not_found};
use crate::breaks::Alarm;
use crate::error::damaged;

const SELECT_PAYMENT: &str = "SELECT p.id, p.run_id, p.reference, p.amount, p.attempt, p.reissues,
    (SELECT standing FROM payment_step WHERE payment_id = p.id ORDER BY position DESC LIMIT 1)";

#[derive(Clone, Debug)]
pub(super) struct StoredRun {
    pub id: i64,
    pub name: Text,
    pub bank_name: Text,
    pub currency: Currency,
    pub count: i64,
    pub total_minor: i64,
    pub digest: String,
    pub terms: Terms,
    pub reverses: Option<i64>,
    pub state: RunState,
    pub file: Option<StoredFile>,
    pub dispatch: Dispatch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Terms {
    pub bank: Bank,
    /// Only a run that was paid elsewhere has none.
    pub from: Option<AccountName>,
    pub effective_on: Option<Date>,
    pub execute_on: Option<Date>,
    pub entry_class: Option<EntryClass>,
    pub is_reissue: bool,
    pub created_by: Text,
    pub created_on: Date,
    pub mark: u32,
    /// The first few, and how many there are.
    pub looks: (Vec<Look>, u64),
}

#[derive(Clone, Debug)]
pub(super) struct StoredFile {
    pub position: i64,
    pub created_on: Date,
    pub execute_on: Date,
    pub sha256: String,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Dispatch {
    pub in_flight: i64,
    /// How many copies may have left.
    pub sends: i64,
    /// Another copy has been ordered.
    pub must_send: bool,
    pub failures: i64,
    pub problem: Option<String>,
    pub due_at: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(super) struct StoredPayment {
    pub id: i64,
    pub run_id: i64,
    pub reference: Text,
    pub amount_minor: i64,
    pub attempt: i64,
    pub reissues: Option<i64>,
    pub standing: Standing,
}

/// The accounts that a bank's payments pass through.
pub(crate) fn accounts_of(bank_name: &str) -> [AccountName; 2] {
    ["liabilities:clearing", "assets:overpaid"]
        .map(|parent| format!("{parent}:{bank_name}").parse().expect("a bank's name is a word"))
}

impl StoredRun {
    pub fn load(sql: &mut Transaction<'_>, id: i64) -> Result<Option<Self>> {
        let state = Subject(&RUN_LIFECYCLE, id).state(sql)?;
        let find = "SELECT r.name, r.bank, r.currency, r.decimals, r.payments, r.total, r.digest, r.terms, r.reverses,
                f.position, f.created_on, f.execute_on, f.sha256, d.in_flight, d.sends, d.must_send, d.failures, d.problem, d.due_at
            FROM payment_run r LEFT JOIN payment_file f ON f.run_id = r.id LEFT JOIN dispatch d ON d.run_id = r.id WHERE r.id = ?1";
        Ok(sql.one(find, &values![id], |row| {
            let file = |position| {
                Ok::<_, oncebook_store::Error>(StoredFile {
                    position,
                    created_on: row.get(10)?,
                    execute_on: row.get(11)?,
                    sha256: row.text(12)?.into(),
                })
            };
            let dispatch = |in_flight| {
                let problem = row.get::<Option<&str>>(17)?.map(String::from);
                Ok::<_, oncebook_store::Error>(Dispatch {
                    in_flight,
                    sends: row.get(14)?,
                    must_send: row.get(15)?,
                    failures: row.get(16)?,
                    problem,
                    due_at: row.get(18)?,
                })
            };
            Ok(Self {
                id,
                name: row.text(0)?.into(),
                bank_name: row.text(1)?.into(),
                currency: currency_at(row, 2)?,
                count: row.get(4)?,
                total_minor: row.get(5)?,
                digest: row.text(6)?.into(),
                terms: from_json(row.text(7)?)?,
                reverses: row.get(8)?,
                state,
                file: row.get::<Option<i64>>(9)?.map(file).transpose()?,
                dispatch: row
                    .get::<Option<i64>>(13)?
                    .map(dispatch)
                    .transpose()?
                    .unwrap_or_default(),
            })
        })?)
    }

    /// For an id that the book itself gave.
    pub fn known(sql: &mut Transaction<'_>, id: i64) -> Result<Self> {
        Ok(Self::load(sql, id)?.ok_or_else(|| damaged(format_args!("the run {id} is missing")))?)
    }

    pub fn named(sql: &mut Transaction<'_>, name: &str) -> Result<Option<Self>> {
        check_line("the run's name", name)?;
        let id = sql.number("SELECT id FROM payment_run WHERE name = ?1", &values![name])?;
        id.map(|id| Self::known(sql, id)).transpose()
    }

    pub fn find(sql: &mut Transaction<'_>, name: &str) -> Result<Self> {
        Ok(Self::named(sql, name)?.ok_or_else(|| not_found("run", name))?)
    }

    pub fn id_of(&self, kind: IdKind, number: i64) -> Id {
        Id { kind, mark: self.terms.mark, number }
    }

    pub fn message_id(&self) -> Id {
        self.id_of(IdKind::Message, self.id)
    }

    pub fn file_name(&self) -> String {
        format!("{}.{}", self.message_id(), if self.terms.bank.is_nacha() { "ach" } else { "xml" })
    }

    /// Whether its approval has moved the debt into clearing, for good.
    pub fn is_reserved(&self) -> bool {
        use RunState::*;
        matches!(self.state, Approved | Unknown | Submitted | Accepted | Completed)
    }

    pub fn state_of(&self, standing: Standing) -> PaymentState {
        standing.state().unwrap_or(match self.state {
            RunState::Loading | RunState::Draft | RunState::Shadow => PaymentState::Draft,
            RunState::Approved => PaymentState::Approved,
            RunState::Unknown => PaymentState::Unknown,
            RunState::Submitted | RunState::Accepted | RunState::Completed => {
                PaymentState::Submitted
            }
            RunState::Canceled => PaymentState::Canceled,
            RunState::PaidElsewhere => PaymentState::Settled,
        })
    }

    /// Each account with its part of a footprint.
    pub fn postings_of(
        &self,
        Footprint { debt, clearing, bank, overpaid }: Footprint,
    ) -> impl Iterator<Item = (AccountName, i64)> + use<> {
        let [clearing_account, overpaid_account] = accounts_of(&self.bank_name);
        let of_the_bank = [
            (clearing_account, clearing),
            (self.terms.bank.account.clone(), bank),
            (overpaid_account, overpaid),
        ];
        self.terms
            .from
            .clone()
            .map(|from| (from, debt))
            .into_iter()
            .chain(of_the_bank)
            .filter(|(_, minor)| *minor != 0)
    }

    pub fn entry(
        &self,
        postings: impl IntoIterator<Item = (AccountName, i64)>,
        reference: &str,
        description: String,
    ) -> NewEntry {
        let posting = |(account, minor): (AccountName, i64)| NewPosting {
            currency: Some(self.currency.code),
            ..NewPosting::new(account, self.currency.amount(minor))
        };
        let postings = postings.into_iter().filter(|(_, minor)| *minor != 0).map(posting).collect();
        NewEntry {
            reference: reference.into(),
            description: description.into(),
            postings,
            ..NewEntry::default()
        }
    }

    /// Returns the position of its event.
    pub fn advance(
        &mut self,
        commit: &mut Commit<'_>,
        actor: &Actor,
        transition: &str,
        mut detail: Json,
    ) -> Result<i64> {
        let next = RUN_LIFECYCLE.next(self.state, transition)?;
        let own = [
            ("name", json!(self.name)),
            ("bank", json!(self.bank_name)),
            ("count", json!(self.count)),
            ("total", json!(self.currency.amount(self.total_minor))),
        ];
        own.into_iter().for_each(|(field, value)| detail[field] = value);
        self.state = next;
        Subject(&RUN_LIFECYCLE, self.id).advance(commit, actor, transition, &detail)
    }

    pub fn save_dispatch(&self, commit: &mut Commit<'_>) -> Result<()> {
        let Dispatch { in_flight, sends, must_send, failures, problem, due_at } = &self.dispatch;
        let save = "INSERT INTO dispatch VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (run_id) DO UPDATE
            SET in_flight = ?2, sends = ?3, must_send = ?4, failures = ?5, problem = ?6, due_at = ?7";
        Ok(commit
            .sql
            .execute(
                save,
                &values![
                    self.id,
                    *in_flight,
                    *sends,
                    *must_send,
                    *failures,
                    problem.as_deref(),
                    *due_at
                ],
            )
            .map(drop)?)
    }

    /// A run has a break of each kind and class at most.
    pub fn alarm<'a>(&'a self, kind: &'a str, class: &'a str) -> Alarm<'a> {
        Alarm { kind, origin: class, subject: &self.name }
    }

    pub fn lease_name(&self) -> String {
        format!("send {}", self.id)
    }

    pub fn payments(&self, sql: &mut Transaction<'_>) -> Result<Vec<StoredPayment>> {
        let all = format!("{SELECT_PAYMENT} FROM payment p WHERE p.run_id = ?1 ORDER BY p.id");
        Ok(sql.all(&all, &values![self.id], StoredPayment::read)?)
    }
}

impl StoredPayment {
    fn read(row: Row<'_>) -> oncebook_store::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            run_id: row.get(1)?,
            reference: row.text(2)?.into(),
            amount_minor: row.get(3)?,
            attempt: row.get(4)?,
            reissues: row.get(5)?,
            standing: Standing::from_number(row.get::<Option<i64>>(6)?.unwrap_or(0)),
        })
    }

    /// `wanted` is a condition on the payment `p`, with the distinct `list` as `ANY(?1)`.
    pub fn each_of(
        sql: &mut Transaction<'_>,
        wanted: &str,
        list: &[Value<'_>],
    ) -> Result<Vec<Self>> {
        let (find, mut found) =
            (format!("{SELECT_PAYMENT} FROM payment p WHERE {wanted}"), Vec::new());
        sql.for_each_of(&find, &[], list, |row| {
            Self::read(row).map(|payment| found.push(payment))
        })?;
        Ok(found)
    }

    /// `wanted` is a condition on the payment `p`, with any order and limit.
    pub fn with_payees(
        sql: &mut Transaction<'_>,
        wanted: &str,
        params: &[Value<'_>],
    ) -> Result<Vec<(Self, Payee)>> {
        let find = format!("{SELECT_PAYMENT}, p.payee FROM payment p WHERE {wanted}");
        Ok(sql.all(&find, params, |row| Ok((Self::read(row)?, from_json(row.text(7)?)?)))?)
    }

    /// Every payment under a reference, the latest last.
    pub fn under(sql: &mut Transaction<'_>, reference: &str) -> Result<Vec<(Self, Payee)>> {
        check_line("the reference", reference)?;
        Self::with_payees(
            sql,
            "p.reference_key = ?1 ORDER BY p.attempt",
            &values![reference_key(reference).as_str()],
        )
    }
}

/// The runs that have been read so far.
#[derive(Debug, Default)]
pub(super) struct Runs(pub std::collections::BTreeMap<i64, StoredRun>);

impl Runs {
    pub fn find(&mut self, sql: &mut Transaction<'_>, id: i64) -> Result<Option<&StoredRun>> {
        if !self.0.contains_key(&id) {
            self.0.extend(StoredRun::load(sql, id)?.map(|run| (id, run)));
        }
        Ok(self.0.get(&id))
    }

    pub fn known(&mut self, sql: &mut Transaction<'_>, id: i64) -> Result<&StoredRun> {
        Ok(self.find(sql, id)?.ok_or_else(|| damaged(format_args!("the run {id} is missing")))?)
    }
}
