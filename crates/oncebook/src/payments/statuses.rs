//! Turns a pain.002, or a NACHA return, into facts of payments. Neither moves cash.

use foldhash::HashMap;
use oncebook_core::payment::{Fact, Id, IdKind, Meaning, StatusReport, Verdict};
use oncebook_core::statement::Line;
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Transaction, values};
use serde_json::json;

use super::answers::Answering;
use super::recorder::{Cause, Recorder};
use super::stored::{StoredPayment, StoredRun};
use crate::Result;
use crate::book::{Actor, Commit};

impl Recorder {
    /// The run or the payment that the id names, if it has gone into a file for this bank.
    pub fn identify(
        &mut self,
        sql: &mut Transaction<'_>,
        bank: &str,
        id: Id,
    ) -> Result<Option<i64>> {
        let mut run_id = Some(id.number);
        if id.kind == IdKind::EndToEnd {
            self.read_payments(sql, [id.number])?;
            run_id = self.payments.get(&id.number).map(|payment| payment.run_id);
        }
        let run = run_id.map(|run_id| self.runs.find(sql, run_id)).transpose()?.flatten();
        Ok(run
            .filter(|run| run.terms.mark == id.mark && run.bank_name == bank && run.file.is_some())
            .map(|_| id.number))
    }

    fn identify_in(
        &mut self,
        sql: &mut Transaction<'_>,
        bank: &str,
        text: &str,
        kind: IdKind,
    ) -> Result<Option<i64>> {
        Ok(Id::all_in(text)
            .find(|id| id.kind == kind)
            .map(|id| self.identify(sql, bank, id))
            .transpose()?
            .flatten())
    }
}

pub(super) fn apply_report(
    commit: &mut Commit<'_>,
    answering: Answering<'_>,
    import: i64,
    report: &StatusReport,
) -> Result<()> {
    let (mut recorder, import) = (Recorder::default(), commit.settings.id_of(import));
    let (sql, bank) = (&mut commit.sql, answering.name);
    let mut of_runs: Vec<(i64, Verdict)> = Vec::new();
    for (batch_id, verdict) in &report.batches {
        of_runs.extend(
            recorder
                .identify_in(sql, bank, batch_id, IdKind::Batch)?
                .map(|run_id| (run_id, verdict.within(&report.group))),
        );
    }
    if of_runs.is_empty() {
        // A verdict on a batch that we cannot place may be on any part of the run.
        let verdict = if report.batches.iter().all(|(_, batch)| batch.code.is_empty()) {
            report.group.clone()
        } else {
            report.batches[0].1.within(&report.group)
        };
        of_runs.extend(
            recorder
                .identify_in(sql, bank, &report.message_id, IdKind::Message)?
                .map(|run_id| (run_id, verdict)),
        );
    }
    recorder.read_payments(
        sql,
        report.transactions.iter().flat_map(|(id, _)| Id::all_in(id)).map(|id| id.number),
    )?;
    let (mut verdicts, mut strangers) = (HashMap::<i64, Verdict>::default(), 0);
    for (id, verdict) in &report.transactions {
        match recorder.identify_in(sql, bank, id, IdKind::EndToEnd)? {
            Some(payment_id) => {
                let outer = of_runs
                    .iter()
                    .find(|(run_id, _)| *run_id == recorder.payments[&payment_id].run_id);
                verdicts.insert(
                    payment_id,
                    verdict.within(outer.map_or(&report.group, |(_, outer)| outer)),
                );
            }
            None => strangers += 1,
        }
    }
    // A bank may give the reason for rejecting a whole file with only some of its payments.
    let duplicate = verdicts.values().find(|verdict| verdict.is_of_a_duplicate()).cloned();
    for (run_id, verdict) in &mut of_runs {
        if let Some(duplicate) = duplicate.as_ref().filter(|_| verdict.code == "RJCT") {
            *verdict = verdict.within(duplicate);
        }
        // Of a partly accepted file, most banks name only what they have rejected.
        let names_rejections =
            !verdicts.is_empty() && report.transactions.iter().all(|(_, own)| own.code == "RJCT");
        if verdict.code == "PART" && names_rejections && duplicate.is_none() && strangers == 0 {
            *verdict = Verdict { code: "ACCP".into(), ..Verdict::default() };
        }
        for payment_id in recorder.members_of(sql, *run_id)? {
            verdicts.entry(payment_id).or_insert_with(|| verdict.clone());
        }
    }
    let (mut facts, mut received) = (Vec::new(), std::collections::BTreeSet::new());
    for (payment_id, verdict) in verdicts {
        let run = recorder.run_of(payment_id);
        let was_resent = run.dispatch.sends > 1;
        received.insert(run.id);
        let fact = match verdict.meaning(was_resent) {
            Meaning::Received => continue,
            Meaning::Duplicate if was_resent => continue,
            Meaning::Duplicate | Meaning::Doubtful => Fact::Doubted,
            Meaning::Accepted => Fact::Accepted,
            Meaning::Paid => Fact::Confirmed,
            Meaning::Rejected => Fact::Rejected,
        };
        facts.push((payment_id, fact, verdict.codes()));
    }
    facts.sort_unstable_by_key(|(payment_id, fact, _)| (*fact != Fact::Rejected, *payment_id));
    recorder.note(Cause::new(json!({"import": import})), facts);
    recorder.write(commit, &Actor::oncebook())?;
    for run_id in received {
        let mut run = StoredRun::known(&mut commit.sql, run_id)?;
        if run.state == super::RunState::Unknown {
            run.mark_delivered(commit, "acknowledged")?;
            run.save_dispatch(commit)?;
        }
    }
    if strangers > 0 && !of_runs.is_empty() {
        let description = format!(
            "the import {import} answers a run, and has {strangers} statuses that name none of its payments"
        );
        answering.raise(commit, &import, "unmatched_answer", &description)?;
    }
    Ok(())
}

/// A trace number comes round again, so it counts only together with the amount and the account.
fn by_trace(sql: &mut Transaction<'_>, bank: &str, trace: &str) -> Result<Vec<i64>> {
    let Some(number) = trace.get(8..).and_then(|digits| digits.parse::<i64>().ok()) else {
        return Ok(Vec::new());
    };
    let files = "SELECT run_id, first_trace FROM payment_file WHERE bank = ?1 AND first_trace <= ?2 AND last_trace >= ?2";
    let mut found = Vec::new();
    for (run_id, first) in
        sql.all(files, &values![bank, number], |row| Ok((row.get::<i64>(0)?, row.get::<i64>(1)?)))?
    {
        found.extend(sql.number(
            "SELECT id FROM payment WHERE run_id = ?1 ORDER BY id LIMIT 1 OFFSET ?2",
            &values![run_id, number - first],
        )?);
    }
    Ok(found)
}

pub(super) fn apply_return(
    commit: &mut Commit<'_>,
    answering: Answering<'_>,
    import: i64,
    line: &Line,
) -> Result<()> {
    let (mut recorder, import, details) = (
        Recorder::default(),
        commit.settings.id_of(import),
        line.details.clone().unwrap_or_default(),
    );
    let (code, sql): (&Text, _) = (&details.return_reason, &mut commit.sql);
    let named = recorder.identify_in(sql, answering.name, &line.reference, IdKind::EndToEnd)?;
    let candidates = named.map_or_else(
        || by_trace(sql, answering.name, &details.original_reference),
        |id| Ok(vec![id]),
    )?;
    recorder.read_payments(sql, candidates.iter().copied())?;
    let (is_a_change, mut fitting) = (code.starts_with('C'), Vec::new());
    for id in candidates.into_iter().filter(|id| recorder.run_of(*id).is_reserved()) {
        let (payment, payee) =
            StoredPayment::with_payees(sql, "p.id = ?1", &values![id])?.remove(0);
        let has_the_account = named.is_some()
            || payee.account.trim_start_matches('0')
                == line.counterparty_account.trim_start_matches('0');
        fitting.extend(
            (has_the_account && (is_a_change || payment.amount_minor == line.amount_minor))
                .then_some(payment),
        );
    }
    let (subject, at) = (
        format!("{code} {} {}", details.original_reference, line.reference),
        format!("line {} of the import {import}", line.file_line),
    );
    let [payment] = &fitting[..] else {
        return answering.raise(
            commit,
            &subject,
            "unmatched_answer",
            &format!("the {code} on {at} fits {} payments", fitting.len()),
        );
    };
    let reference = quoted(&payment.reference);
    // R24 returns a second copy, and from R61 on it is a return that is returned.
    let fact = match code.as_str() {
        _ if is_a_change => Fact::Corrected,
        "R24" | "R61" | "R62" | "R67" | "R68" | "R69" | "R70" | "R71" | "R72" | "R73" | "R74"
        | "R75" | "R76" | "R77" => {
            return answering.raise(
                commit,
                &subject,
                "contradiction",
                &format!(
                    "the {code} on {at} does not say whether {reference} stays paid; ask the bank"
                ),
            );
        }
        _ => Fact::Bounced,
    };
    recorder.note(Cause::new(json!({"import": import})), [(payment.id, fact, code.clone())]);
    recorder.write(commit, &Actor::oncebook())?;
    if is_a_change {
        answering.raise(commit, &subject, "changed_details", &format!("the bank of the payee of {reference} gives other details ({code}) on {at}; use them from the next run on"))?;
    }
    Ok(())
}
