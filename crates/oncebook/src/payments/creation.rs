//! Creating a run. A large one is stored in partitions, and creating it again goes on where it stopped.

use std::path::Path;

use foldhash::HashMap;
use jiff::civil::Date;
use oncebook_core::account::AccountName;
use oncebook_core::money::Currency;
use oncebook_core::payment::{Bank, EntryClass, Fact, Id, Payee, PaymentState, reference_key};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::spelling::{Spelling, hex};
use oncebook_core::text::{Text, check_line, check_name, quoted};
use oncebook_core::wire::Strict;
use oncebook_formats::payments::{nacha, payees};
use oncebook_formats::{Fault, MAX_LISTED_FAULTS, Malformed, ReadOptions};
use oncebook_store::{Rows, Transaction, Value, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::looks::looks_at;
use super::stored::{Dispatch, Runs, StoredPayment, StoredRun, Terms};
use super::tables::{PAYMENT, PAYMENT_RUN};
use super::{PaymentRun, RunState};
use crate::book::{
    Actor, Answer, Authority, Command, Commit, Permission, Role, Settings, Turn, clock, not_found,
    to_json,
};
use crate::imports::read_file;
use crate::ledger::find_account;
use crate::rules::Rules;
use crate::{Error, Result};

const MAX_PAYEES: usize = 500_000;
const PARTITION: usize = 10_000;

/// Create a run of payments, as a draft for a second person to approve. A repeat does nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateRun {
    pub name: String,
    pub bank: String,
    /// The account of what is owed, which is debited.
    #[serde(default)]
    pub from: Option<AccountName>,
    #[schemars(length(min = 1, max = MAX_PAYEES))]
    pub payees: Vec<Payee>,
    /// The earliest day on which the bank is to pay. By default, as soon as it can.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub execute_on: Option<Date>,
    /// The day to which the debit belongs. In a closed period, it is an adjustment.
    #[serde(default, with = "Strict::<Option<Date>>")]
    pub effective_on: Option<Date>,
    /// For NACHA. By default, the bank's.
    #[serde(default)]
    pub entry_class: Option<EntryClass>,
    /// Each reference has been rejected or returned, and is paid anew.
    #[serde(default)]
    pub reissue: bool,
    /// Another system has paid them. They only take their references, and `from` is left out.
    #[serde(default)]
    pub already_paid: bool,
    /// The file's name and each payee's line in it, for messages.
    #[serde(skip)]
    pub origin: Option<(String, Vec<u64>)>,
}

/// A payee that has been checked.
pub(super) struct Checked {
    pub payee: Payee,
    pub key: Text,
    pub identity: Text,
    pub amount_minor: i64,
}

struct Plan {
    run: StoredRun,
    payees: Vec<Checked>,
}

impl CreateRun {
    /// Also gives the headers of the columns that were not read.
    pub fn from_file(path: &Path, options: &ReadOptions) -> Result<(Self, Vec<String>)> {
        let file = read_file(path)
            .and_then(|bytes| payees::read(&bytes, options))
            .map_err(|malformed| Error::in_file(path, malformed))?;
        Ok((
            Self {
                payees: file.payees,
                origin: Some((path.display().to_string(), file.lines)),
                ..Self::default()
            },
            file.unused_columns,
        ))
    }

    fn check_payees(&self, bank: &Bank, currency: Currency) -> Result<Vec<Checked>> {
        let (mut checked, mut faults, mut lines) =
            (Vec::with_capacity(self.payees.len()), Vec::new(), HashMap::default());
        for (at, payee) in self.payees.iter().enumerate() {
            let line = self
                .origin
                .as_ref()
                .and_then(|(_, lines)| lines.get(at).copied())
                .unwrap_or(at as u64 + 1);
            let (stated, payee) = (payee.currency, payee.clone().tidied());
            let key = reference_key(&payee.reference);
            let amount_minor =
                match (lines.insert(key.clone(), line), stated) {
                    (Some(first), _) => {
                        Err(Code::Invalid.because(format!("line {first} has the same reference")))
                    }
                    (_, Some(code)) if code != currency.code => Err(Code::Invalid
                        .because(format!("the bank account is in {currency}, not {code}"))),
                    _ if self.already_paid => check_name("the reference", &payee.reference)
                        .and_then(|()| check_line("the name", &payee.identity()))
                        .and_then(|()| currency.to_minor(payee.amount.get())),
                    _ => payee.check(bank, currency),
                };
            match amount_minor {
                Ok(amount_minor) => {
                    checked.push(Checked { identity: payee.identity(), payee, key, amount_minor })
                }
                Err(refusal) => faults.push(Fault::new(Some(line), refusal.detail)),
            }
        }
        faults.truncate(MAX_LISTED_FAULTS);
        let name = self.origin.as_ref().map_or("payees", |(name, _)| name);
        if faults.is_empty() {
            Ok(checked)
        } else {
            Err(Error::in_file(Path::new(name), Malformed::from(faults)))
        }
    }

    /// Of all that an approver agrees to, in whatever order the payees come.
    fn digest(&self, payees: &[Checked]) -> String {
        let mut digest = Spelling::new("run 1");
        digest.json(&json!([
            self.name,
            self.bank,
            self.from,
            self.execute_on,
            self.effective_on,
            self.entry_class,
            self.reissue
        ]));
        let mut sorted: Vec<&Checked> = payees.iter().collect();
        sorted.sort_unstable_by_key(|checked| &checked.key);
        for Checked { payee, amount_minor, .. } in sorted {
            let Payee {
                reference, name, iban, bic, routing, account, description, payee_id, ..
            } = payee;
            for text in [reference, name, iban, bic, routing, account, description, payee_id] {
                digest.text(text);
            }
            digest
                .number(*amount_minor)
                .number(payee.account_type.map_or(0, |kind| kind as i64 + 1));
        }
        hex(&digest.finish())
    }

    fn plan(&self, sql: &mut Transaction<'_>, settings: &Settings, actor: &Actor) -> Result<Plan> {
        let mut banks = Rules::read(sql, settings)?.config.banks;
        let bank = banks.remove(&self.bank).ok_or_else(|| not_found("bank", &self.bank))?;
        if self.entry_class.is_some() && !bank.is_nacha() {
            return Err(Code::Invalid.because("only a NACHA run has an entry class").into());
        }
        if let Some((other, _)) = banks.iter().find(|(_, other)| bank.collides_with(other)) {
            let detail = format!(
                "the bank {other} sends NACHA files for the same account or company id, and the two would be numbered alike; make one a shadow"
            );
            return Err(Code::Invalid.because(detail).into());
        }
        let currency = find_account(sql, actor, &bank.account)?.currency;
        bank.check_currency(currency)?;
        if let Some(from) = &self.from
            && (find_account(sql, actor, from)?.currency != currency
                || *from == bank.account
                || super::stored::accounts_of(&self.bank).contains(from))
        {
            return Err(Code::CurrencyMismatch
                .because(format!("{from} must be an account of what is owed, in {currency}"))
                .into());
        }
        let payees = self.check_payees(&bank, currency)?;
        let total = payees.iter().map(|checked| i128::from(checked.amount_minor)).sum::<i128>();
        if bank.is_nacha() && !self.already_paid {
            nacha::check_total(total, bank.offset)?;
        }
        let (digest, today) = (self.digest(&payees), settings.date_at(clock::now(sql)?));
        if let Some(run) = same_as(StoredRun::named(sql, &self.name)?, &digest)? {
            return Ok(Plan { run, payees });
        }
        let Self { from, execute_on, effective_on, .. } = self.clone();
        let (created_by, looks) = (actor.name().into(), Default::default());
        let mut run = StoredRun {
            id: 0,
            name: self.name.as_str().into(),
            bank_name: self.bank.as_str().into(),
            currency,
            count: payees.len() as i64,
            total_minor: currency.to_minor(currency.amount(total))?,
            digest,
            terms: Terms {
                bank,
                from,
                execute_on,
                effective_on,
                entry_class: self.entry_class,
                is_reissue: self.reissue,
                created_by,
                created_on: today,
                mark: mark_of(settings),
                looks,
            },
            reverses: None,
            state: RunState::Loading,
            file: None,
            dispatch: Dispatch::default(),
        };
        places_of(sql, &run, &payees)?;
        if !self.already_paid {
            run.terms.looks = looks_at(sql, &payees, today)?;
        }
        Ok(Plan { run, payees })
    }
}

pub(super) fn mark_of(settings: &Settings) -> u32 {
    u32::from_str_radix(&settings.epoch[..5], 16).unwrap_or_default()
}

pub(super) fn same_as(
    earlier: Option<StoredRun>,
    digest: &str,
) -> Result<Option<StoredRun>, Refusal> {
    match earlier {
        Some(run) if run.digest != digest || run.state == RunState::Canceled => {
            let why =
                if run.state == RunState::Canceled { "was canceled" } else { "has other content" };
            Err(Code::ContentChanged
                .because(format!("the run {} {why}; choose another name", quoted(&run.name))))
        }
        same => Ok(same),
    }
}

/// A payment's attempt, and the payment that it reissues.
type Place = (i64, Option<i64>);

/// The place of each payee that the run does not have yet.
/// It refuses a reference that is not free.
fn places_of(
    sql: &mut Transaction<'_>,
    run: &StoredRun,
    payees: &[Checked],
) -> Result<Vec<Option<Place>>> {
    let keys: Vec<Value<'_>> = payees.iter().map(|checked| checked.key.as_str().into()).collect();
    let (mut earlier, mut runs) = (HashMap::<Text, Vec<StoredPayment>>::default(), Runs::default());
    for payment in StoredPayment::each_of(sql, "p.reference_key = ANY(?1)", &keys)? {
        runs.known(sql, payment.run_id)?;
        earlier.entry(reference_key(&payment.reference)).or_default().push(payment);
    }
    let (mut places, mut causes) = (Vec::with_capacity(payees.len()), Vec::new());
    for Checked { payee, key, amount_minor, .. } in payees {
        let earlier = earlier.get(key).map_or(&[][..], Vec::as_slice);
        let state_of = |payment: &StoredPayment| runs.0[&payment.run_id].state_of(payment.standing);
        let is_unpaid = |payment: &&StoredPayment| {
            matches!(state_of(payment), PaymentState::Rejected | PaymentState::Returned)
        };
        let standing =
            || earlier.iter().filter(|payment| state_of(payment) != PaymentState::Canceled);
        let (holder, last) = (
            standing().find(|payment| !is_unpaid(payment)),
            standing().max_by_key(|payment| payment.attempt),
        );
        let cause = match (holder.or(last), run.terms.is_reissue) {
            _ if earlier.iter().any(|payment| payment.run_id == run.id) => {
                places.push(None);
                continue;
            }
            (None, false) => None,
            (None, true) => Some("has never been paid, so it cannot be reissued".into()),
            (Some(other), is_reissue) => {
                let of = &runs.0[&other.run_id];
                let stands = format!("is {} in the run {}", state_of(other), quoted(&of.name));
                match other.standing {
                    _ if holder.is_some() => Some(stands),
                    _ if run.terms.from.is_none() => None,
                    _ if !is_reissue => Some(format!("{stands}, and needs --reissue")),
                    _ if (other.amount_minor, of.currency, &of.terms.from)
                        != (*amount_minor, run.currency, &run.terms.from) =>
                    {
                        Some(format!("{stands} with another amount or account"))
                    }
                    known if known.has(Fact::Credited) && !known.has(Fact::Debited) => {
                        Some(format!("{stands}, and no statement has shown it going out"))
                    }
                    _ => None,
                }
            }
        };
        causes.extend(cause.map(|cause| format!("{} {cause}", quoted(&payee.reference))));
        places.push(Some((earlier.len() as i64, last.map(|last| last.id))));
    }
    if causes.is_empty() {
        return Ok(places);
    }
    let more = causes
        .len()
        .checked_sub(4)
        .map(|more| format!("; and {} more", more + 1))
        .unwrap_or_default();
    causes.truncate(3);
    Err(Code::ReferenceTaken.because(format!("{}{more}", causes.join("; "))).into())
}

impl StoredRun {
    /// By the latest event.
    pub fn store(&self, commit: &mut Commit<'_>) -> Result<()> {
        let Self { id, name, bank_name, currency, count, total_minor, digest, reverses, .. } = self;
        let terms = to_json(&self.terms);
        let row = values![
            *id,
            commit.position(),
            name.as_str(),
            bank_name.as_str(),
            currency.code(),
            currency.decimals(),
            *count,
            *total_minor,
            digest.as_str(),
            terms.as_str(),
            *reverses
        ];
        commit.append(&Rows::one(&PAYMENT_RUN, row))
    }
}

impl Plan {
    fn partitions(&self) -> usize {
        self.payees.len().div_ceil(PARTITION)
    }

    /// Stores what is missing of one partition.
    fn write(&self, commit: &mut Commit<'_>, actor: &Actor, partition: usize) -> Result<StoredRun> {
        let stored = same_as(StoredRun::named(&mut commit.sql, &self.run.name)?, &self.run.digest)?;
        let is_new = stored.is_none();
        let mut run = stored.map_or_else(
            || Ok::<_, Error>(StoredRun { id: commit.next_id(&PAYMENT_RUN)?, ..self.run.clone() }),
            Ok,
        )?;
        if run.state != RunState::Loading {
            return Ok(run);
        }
        let payees = self.payees.chunks(PARTITION).nth(partition).unwrap_or_default();
        let places = places_of(&mut commit.sql, &run, payees)?;
        let transition = match (partition + 1 == self.partitions(), &run.terms.from) {
            (false, _) if places.iter().all(Option::is_none) => return Ok(run),
            (false, _) => "extended",
            (true, Some(_)) => "created",
            (true, None) => "noted",
        };
        let position = run.advance(
            commit,
            actor,
            transition,
            json!({"partition": partition, "digest": run.digest}),
        )?;
        if is_new {
            run.store(commit)?;
        }
        let new: Vec<_> = payees
            .iter()
            .zip(places)
            .filter_map(|(checked, place)| Some((checked, place?, to_json(&checked.payee))))
            .collect();
        let (mut rows, first_id) =
            (Rows::with_capacity(&PAYMENT, new.len()), commit.next_id(&PAYMENT)?);
        if first_id + new.len() as i64 > Id::MAX_NUMBER {
            return Err(Code::TooLarge
                .because(format!("a book has at most {} payments", Id::MAX_NUMBER))
                .into());
        }
        for ((Checked { payee, key, identity, amount_minor }, (attempt, reissues), json), id) in
            new.iter().zip(first_id..)
        {
            rows.push(values![
                id,
                position,
                run.id,
                key.as_str(),
                *attempt,
                payee.reference.as_str(),
                *amount_minor,
                identity.as_str(),
                json.as_str(),
                *reissues
            ]);
        }
        commit.append(&rows).map(|()| run)
    }

    fn finish(&self, commit: &mut Commit<'_>, actor: &Actor) -> Result<PaymentRun> {
        self.write(commit, actor, self.partitions() - 1)?.shown(&mut commit.sql, commit.settings)
    }
}

impl Command for CreateRun {
    const OPERATION: &'static str = "run.create";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = PaymentRun;

    fn check_form(&self) -> Result<(), Refusal> {
        check_name("the run's name", &self.name)?;
        if self.payees.len() > MAX_PAYEES {
            return Err(
                Code::TooLarge.because(format!("a run has at most {MAX_PAYEES} payees; split it"))
            );
        }
        match (&self.from, self.already_paid) {
            _ if self.payees.is_empty() => Err(Code::Invalid.because("a run needs a payee")),
            (Some(_), false) => Ok(()),
            (None, true) if !self.reissue => Ok(()),
            _ => Err(Code::Invalid
                .because("a run has either an account to pay from, or was already paid")),
        }
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<PaymentRun> {
        let plan = self.plan(&mut commit.sql, commit.settings, by.actor)?;
        (0..plan.partitions() - 1)
            .try_for_each(|partition| plan.write(commit, by.actor, partition).map(drop))?;
        plan.finish(commit, by.actor)
    }

    fn carry_out(&self, turn: &Turn<'_>) -> Result<Answer<PaymentRun>> {
        let (engine, actor) = (turn.engine(), turn.call.actor);
        if turn.call.dry_run || turn.has_used_key::<Self>()? {
            return engine.write(|commit| {
                turn.settle::<Self>(commit, |commit| self.apply(commit, Authority::of(actor)))
            });
        }
        let all_but_the_last = || {
            let plan = engine.read(|sql| self.plan(sql, &engine.settings, actor))?;
            (0..plan.partitions() - 1).try_for_each(|partition| {
                engine.write(|commit| {
                    commit.check_token(actor).and_then(|()| plan.write(commit, actor, partition))
                })?;
                crate::book::crash_point(format_args!("payment.partition"));
                Ok::<_, Error>(())
            })?;
            Ok(plan)
        };
        let plan = Error::split(all_but_the_last())?;
        engine.write(|commit| turn.settle::<Self>(commit, |commit| plan?.finish(commit, actor)))
    }
}
