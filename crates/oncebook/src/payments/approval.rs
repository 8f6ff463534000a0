//! What a second person decides: that a run is paid, or sent once more. And canceling one in time.

use oncebook_core::payment::{Bank, Fact, IdKind, Standing};
use oncebook_core::refusal::{Code, Refusal};
use oncebook_core::spelling::hex;
use oncebook_core::text::{check_reason, quoted};
use oncebook_formats::payments::nacha::{self, LAST_TRACE, Numbering};
use oncebook_formats::payments::{Order, Transfer, pain001};
use oncebook_store::{Rows, Transaction, values};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::listing::funding_of;
use super::recorder::{Cause, Recorder};
use super::recovery::check_reversible;
use super::stored::{Dispatch, StoredFile, StoredPayment, StoredRun};
use super::tables::PAYMENT_FILE;
use super::{PaymentRun, RUN_LIFECYCLE, RunState};
use crate::Result;
use crate::approvals::check_identity;
use crate::book::lease::Lease;
use crate::book::{Actor, Authority, Command, Commit, Permission, Role};
use crate::error::no_room;
use crate::imports::Packed;
use crate::ledger::{Origination, post_bound};
use crate::rules::Rules;

/// Approve another's run. Its funds are reserved and its file is built, and the background work sends it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApproveRun {
    pub name: String,
    /// The digest that the approver saw. If it is given, the run must have it.
    #[serde(default)]
    pub digest: Option<String>,
}

/// Cancel a run that has not begun to be sent. Its references are free again. For one that was already paid, it needs approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelRun {
    pub name: String,
    #[schemars(length(min = 1))]
    pub reason: String,
}

/// Order one more copy of the same bytes. A bank that does not check for duplicates would pay both.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResendRun {
    pub name: String,
    #[schemars(length(min = 1))]
    pub reason: String,
}

fn find_anothers(commit: &mut Commit<'_>, actor: &Actor, name: &str) -> Result<StoredRun> {
    check_identity(commit, actor, true)?;
    let run = StoredRun::find(&mut commit.sql, name)?;
    if actor.is_same_as(&run.terms.created_by) {
        return Err(Code::OwnProposal
            .because("this needs someone other than the run's creator")
            .into());
    }
    Ok(run)
}

impl Command for ApproveRun {
    const OPERATION: &'static str = "run.approve";
    const NEEDS: Permission = Role::Approver.on_the_whole_book();
    type Reply = PaymentRun;

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<PaymentRun> {
        let mut run = find_anothers(commit, by.actor, &self.name)?;
        if self.digest.as_ref().is_some_and(|seen| *seen != run.digest) {
            return Err(Code::ContentChanged
                .because("the run has another digest than the one given; read it again")
                .into());
        }
        if run.file.is_none() || run.state == RunState::Canceled {
            run.approve(commit, by)?;
        }
        StoredRun::known(&mut commit.sql, run.id)?.shown(&mut commit.sql, commit.settings)
    }
}

impl StoredRun {
    fn approve(&mut self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<()> {
        let transition = if self.terms.bank.shadow { "shadowed" } else { "approved" };
        RUN_LIFECYCLE.next(self.state, transition)?;
        if Rules::of(commit)?.config.banks.get(self.bank_name.as_str()) != Some(&self.terms.bank) {
            return Err(Code::ContentChanged.because("the bank's rules have changed since the run was created; cancel it, and create it anew").into());
        }
        self.check_originals(&mut commit.sql)?;
        let payments = match self.reverses {
            Some(id) => StoredPayment::with_payees(&mut commit.sql, "p.id = ?1", &values![id])?,
            None => StoredPayment::with_payees(
                &mut commit.sql,
                "p.run_id = ?1 ORDER BY p.id",
                &values![self.id],
            )?,
        };
        let owner = StoredRun::known(&mut commit.sql, payments[0].0.run_id)?;
        if self.reverses.is_some() {
            check_reversible(commit, &owner, &payments[0].0, self.id)?;
        }
        let transfers: Vec<Transfer<'_>> = (payments.iter())
            .map(|(payment, payee)| Transfer {
                id: owner.id_of(IdKind::EndToEnd, payment.id),
                payee,
                amount_minor: payment.amount_minor,
            })
            .collect();
        self.build_file(commit, by, transition, &transfers)?;
        if self.terms.bank.shadow {
            return Ok(());
        }
        let in_flight = if self.reverses.is_some() { 0 } else { self.count };
        self.dispatch = Dispatch { in_flight, due_at: Some(commit.now), ..Dispatch::default() };
        self.save_dispatch(commit)?;
        if self.reverses.is_none() {
            let funding = funding_of(&mut commit.sql, commit.settings, self)?;
            if !funding.is_enough {
                let (account, total) =
                    (&self.terms.bank.account, self.currency.amount(self.total_minor));
                let detail = format!(
                    "{account} has {} {} beyond what is in clearing, and the run takes {total}",
                    funding.available, self.currency
                );
                return Err(Code::InsufficientFunds.because(detail).into());
            }
            self.move_debt(commit, Origination::Approved(by.actor), 1, "Approved")?;
        }
        let linked = payments.iter().filter_map(|(payment, _)| {
            self.reverses
                .map(|id| (id, Fact::Recalled))
                .or(payment.reissues.map(|id| (id, Fact::Reissued)))
        });
        let (linked, mut recorder): (Vec<_>, _) = (linked.collect(), Recorder::default());
        recorder.read_payments(&mut commit.sql, linked.iter().map(|(id, _)| *id))?;
        recorder.note(
            Cause::new(json!({"by_run": self.name})),
            linked.into_iter().map(|(id, fact)| (id, fact, Default::default())),
        );
        recorder.write(commit, by.actor)
    }

    /// An earlier payment under one of its references may have turned out to be paid after all.
    pub fn check_originals(&self, sql: &mut Transaction<'_>) -> Result<()> {
        let namesakes = "p.reference_key IN (SELECT reference_key FROM payment WHERE run_id = ANY(?1) AND attempt > 0)";
        let may_be_paid = |other: &&StoredPayment| {
            other.run_id != self.id
                && (other.standing.times_paid() > 0 || other.standing.is_disputed())
        };
        match StoredPayment::each_of(sql, namesakes, &values![self.id])?.iter().find(may_be_paid) {
            Some(paid) => Err(Code::ReferenceTaken
                .because(format!(
                    "the bank says that it has paid {} after all; cancel this run",
                    quoted(&paid.reference)
                ))
                .into()),
            None => Ok(()),
        }
    }

    fn build_file(
        &mut self,
        commit: &mut Commit<'_>,
        by: Authority<'_>,
        transition: &str,
        transfers: &[Transfer<'_>],
    ) -> Result<()> {
        let entry_class = self.terms.entry_class.unwrap_or(self.terms.bank.entry_class);
        let (bank, book_zone) =
            (&Bank { entry_class, ..self.terms.bank.clone() }, &commit.settings.time_zone);
        let created_at = bank.zone(book_zone).to_datetime(commit.now);
        let execute_on = bank.execution_date(commit.now, book_zone, self.terms.execute_on);
        let order = Order {
            bank,
            currency: self.currency,
            message_id: self.message_id(),
            batch_id: self.id_of(IdKind::Batch, self.id),
            created_at,
            execute_on,
            transfers,
        };
        let (content, traces) = if bank.is_nacha() {
            let entries = transfers.len() as u32 + u32::from(bank.offset);
            let numbering = self.numbering(&mut commit.sql, created_at.date(), entries)?;
            (
                nacha::write(&order, numbering, self.reverses.is_some())?,
                [numbering.first_trace, numbering.first_trace + entries - 1],
            )
        } else {
            (pain001::write(&order), [0, 0])
        };
        let (sha256, created_on) = (hex(&Sha256::digest(&content)), created_at.date());
        let position = self.advance(commit, by.actor, transition, json!({"digest": self.digest, "file": self.file_name(), "sha256": sha256, "execute_on": execute_on}))?;
        commit.enter_in_audit_log(by, position)?;
        let row = values![
            position,
            self.id,
            self.bank_name.as_str(),
            created_on,
            execute_on,
            i64::from(traces[0]),
            i64::from(traces[1]),
            sha256.as_str()
        ];
        commit.append(&Rows::one(&PAYMENT_FILE, row))?;
        Packed::of(&content[..]).map_err(no_room)?.store(commit, position)?;
        self.file = Some(StoredFile { position, created_on, execute_on, sha256 });
        crate::book::crash_point(format_args!("payment.built"));
        Ok(())
    }

    /// Traces rise within a file, so they start over before one in which they would run out.
    fn numbering(
        &self,
        sql: &mut Transaction<'_>,
        day: jiff::civil::Date,
        entries: u32,
    ) -> Result<Numbering> {
        let bank = self.bank_name.as_str();
        let of_the_day = "SELECT count(*) FROM payment_file WHERE bank = ?1 AND execute_on >= ?2 AND created_on = ?2";
        let earlier_files = sql.number(of_the_day, &values![bank, day])?.unwrap_or(0) as usize;
        let last = sql.number(
            "SELECT last_trace FROM payment_file WHERE bank = ?1 ORDER BY position DESC LIMIT 1",
            &values![bank],
        )?;
        let lowest = self.terms.bank.first_trace.unwrap_or(1);
        let next = last.map_or(lowest, |last| lowest.max(last as u32 + 1));
        Ok(Numbering {
            earlier_files,
            first_trace: if next + entries - 1 > LAST_TRACE { lowest } else { next },
        })
    }

    /// Into clearing, or with a `sign` of -1 back.
    fn move_debt(
        &self,
        commit: &mut Commit<'_>,
        origination: Origination<'_>,
        sign: i64,
        what: &str,
    ) -> Result<()> {
        let postings = self
            .postings_of(Standing::default().footprint(true))
            .map(|(account, times)| (account, sign * times * self.total_minor));
        let mut entry = self.entry(
            postings,
            &self.message_id().to_string(),
            format!("{what}: the run {}", self.name),
        );
        entry.effective_on = self.terms.effective_on;
        post_bound(commit, origination, "payment", vec![entry]).map(drop)
    }

    /// So that no copy can leave behind a person's back.
    pub fn stop_sender(&self, commit: &mut Commit<'_>) -> Result<()> {
        if !Lease::on(&self.lease_name()).end_if_lapsed(commit)? {
            return Err(Code::Busy
                .because("the run's file is being sent or asked about; try again shortly")
                .into());
        }
        Ok(())
    }
}

impl Command for CancelRun {
    const OPERATION: &'static str = "run.cancel";
    const NEEDS: Permission = Role::Operator.on_the_whole_book();
    type Reply = PaymentRun;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<PaymentRun> {
        let mut run = StoredRun::find(&mut commit.sql, &self.name)?;
        if run.state != RunState::Canceled {
            by.check_approved(run.terms.from.is_none(), "freeing references that have been paid")?;
            let was_reserved = run.is_reserved();
            let position =
                run.advance(commit, by.actor, "canceled", json!({"reason": self.reason}))?;
            commit.enter_in_audit_log(by, position)?;
            if was_reserved && run.reverses.is_none() {
                run.move_debt(commit, Origination::Fact, -1, "Canceled")?;
            }
            run.rest(commit, by.actor)?;
            run.save_dispatch(commit)?;
            if let Some(original) = run.reverses.filter(|_| was_reserved) {
                let mut recorder = Recorder::default();
                recorder.read_payments(&mut commit.sql, [original])?;
                recorder.note(
                    Cause::new(json!({"by_run": run.name})),
                    [(original, Fact::Kept, Default::default())],
                );
                recorder.write(commit, by.actor)?;
            }
        }
        run.shown(&mut commit.sql, commit.settings)
    }

    fn effect(run: &PaymentRun) -> serde_json::Value {
        json!({"states": run.states})
    }
}

impl Command for ResendRun {
    const OPERATION: &'static str = "run.resend";
    const NEEDS: Permission = Role::Approver.on_the_whole_book();
    type Reply = PaymentRun;

    fn check_form(&self) -> Result<(), Refusal> {
        check_reason(&self.reason)
    }

    fn apply(&self, commit: &mut Commit<'_>, by: Authority<'_>) -> Result<PaymentRun> {
        let mut run = find_anothers(commit, by.actor, &self.name)?;
        if !matches!(run.state, RunState::Unknown | RunState::Submitted) {
            return Err(Code::WrongState
                .because(format!(
                    "the run is {}, and only one that is unknown or submitted is sent again",
                    run.state
                ))
                .into());
        }
        if !run.dispatch.must_send {
            run.stop_sender(commit)?;
            let position =
                run.advance(commit, by.actor, "resend_ordered", json!({"reason": self.reason}))?;
            commit.enter_in_audit_log(by, position)?;
            (run.dispatch.must_send, run.dispatch.due_at) = (true, Some(commit.now));
            run.save_dispatch(commit)?;
        }
        run.shown(&mut commit.sql, commit.settings)
    }
}
