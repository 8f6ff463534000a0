//! The two sides of a reconciliation, read as items.

use foldhash::{HashMap, HashSet};
use oncebook_core::matching::{Item, Side};
use oncebook_core::money::Currency;
use oncebook_core::posting::AccountState;
use oncebook_core::refusal::Code;
use oncebook_core::statement::tidy_bank_account;
use oncebook_core::text::{Text, quoted};
use oncebook_store::{Transaction, values};

use super::Reconcile;
use crate::Result;
use crate::book::Actor;
use crate::imports::{BankAccounts, counted_lines, statements_of};
use crate::ledger::{find_account, movements_of};

#[derive(Debug)]
pub(super) struct Sides {
    /// `None` before the first run.
    pub reconciliation_id: Option<i64>,
    pub account: AccountState,
    pub bank_account: Text,
    /// Other ledger accounts that were tried against this bank account, and matched nothing.
    pub mistaken: Vec<Text>,
    pub items: Vec<Item>,
    /// For each item, the id of its posting or statement line, and its description.
    pub records: Vec<(i64, Text)>,
    /// For each posting whose matches have all lost their lines, how many it has had.
    pub attempts: HashMap<i64, i64>,
}

impl Sides {
    pub fn read(sql: &mut Transaction<'_>, actor: &Actor, request: &Reconcile) -> Result<Self> {
        let account = find_account(sql, actor, &request.account)?;
        let statements = statements_of(sql, &request.source)?;
        let earlier =
            "SELECT bank_account, id FROM reconciliation WHERE account_id = ?1 AND source = ?2";
        let earlier: Vec<(Text, i64)> =
            sql.all(earlier, &values![account.id, request.source.as_str()], |row| {
                Ok((row.text(0)?.into(), row.get(1)?))
            })?;
        let bank_account = choose_bank_account(
            request,
            account.currency,
            &BankAccounts::of(&statements),
            &earlier,
        )?;
        let reconciliation_id =
            earlier.iter().find(|(name, _)| *name == bank_account).map(|(_, id)| *id);

        let mistaken = other_accounts(sql, request, &account, &bank_account)?;

        let mut lines = counted_lines(sql, &statements, (&bank_account, account.currency), None)?;
        // Some banks send lines of no amount, which no ledger could match.
        lines.retain(|stored| stored.line.amount_minor != 0);
        let (mut settled, mut attempts) = (HashSet::default(), HashMap::default());
        let standing: HashSet<i64> = lines
            .iter()
            .filter(|_| reconciliation_id.is_some())
            .map(|stored| stored.content_id)
            .collect();
        let pairs =
            "SELECT l.item_id, r.item_id FROM match_item l JOIN match_item r ON r.id = l.id + 1
            WHERE l.reconciliation_id = ?1 AND l.side = 'left'";
        sql.for_each(pairs, &values![reconciliation_id], |row| {
            let (posting, line): (i64, i64) = (row.get(0)?, row.get(1)?);
            match standing.contains(&line) {
                true => settled.extend([(Side::Left, posting), (Side::Right, line)]),
                false => *attempts.entry(posting).or_default() += 1,
            }
            Ok(())
        })?;
        let (mut items, mut records) = (Vec::new(), Vec::new());
        let mut add = |side, id, on, amount_minor, reference, description| {
            items.push(Item {
                side,
                on,
                amount_minor,
                reference,
                settled: settled.contains(&(side, id)),
            });
            records.push((id, description));
        };
        for posting in movements_of(sql, account.id)? {
            add(
                Side::Left,
                posting.posting_id,
                posting.effective_on,
                posting.amount_minor,
                posting.reference,
                posting.description,
            );
        }
        for stored in lines {
            let line = stored.line;
            let description = match (line.counterparty.is_empty(), line.description.is_empty()) {
                (false, false) => line.counterparty + ": " + &line.description,
                _ => line.counterparty + &line.description,
            };
            add(
                Side::Right,
                stored.content_id,
                line.booked_on,
                line.amount_minor,
                line.reference,
                description,
            );
        }
        Ok(Self { reconciliation_id, account, bank_account, mistaken, items, records, attempts })
    }
}

/// A line that matched in two ledger accounts would prove twice the money that there is.
fn other_accounts(
    sql: &mut Transaction<'_>,
    request: &Reconcile,
    account: &AccountState,
    bank_account: &str,
) -> Result<Vec<Text>> {
    let others = "SELECT a.name, (SELECT 1 FROM match_item WHERE reconciliation_id = r.id LIMIT 1)
        FROM reconciliation r JOIN account a ON a.id = r.account_id
        WHERE r.source = ?1 AND r.bank_account = ?2 AND a.currency = ?3 AND a.id <> ?4";
    let others = sql.all(
        others,
        &values![request.source.as_str(), bank_account, account.currency.code(), account.id],
        |row| Ok((Text::from(row.text(0)?), row.get::<Option<bool>>(1)?.is_some())),
    )?;
    if let Some((name, _)) = others.iter().find(|(_, has_matches)| *has_matches) {
        let detail = format!(
            "the lines of the source {} are matched with {name}; reconcile that account",
            quoted(&request.source)
        );
        return Err(Code::BankAccountTaken.because(detail).into());
    }
    Ok(others.into_iter().map(|(name, _)| name).collect())
}

fn choose_bank_account(
    request: &Reconcile,
    currency: Currency,
    accounts: &BankAccounts,
    earlier: &[(Text, i64)],
) -> Result<Text> {
    let (source, listed) = (quoted(&request.source), accounts.listed(currency));
    let known: Vec<&Text> = accounts.known(currency).into_iter().collect();
    let refusal = match (&request.bank_account, &known[..], earlier) {
        // All its statements have been withdrawn.
        (None, [], [(only, _)]) => return Ok(only.clone()),
        (_, [], _) => Code::NotFound.because(format!("the source {source} has no statement in {currency}; check its name, or import one first")),
        (Some(stated), ..) => match accounts.find(currency, &tidy_bank_account(stated, currency)) {
            Some(name) => return Ok(name.clone()),
            None => Code::NotFound.because(format!("the source {source} has no bank account {}; its statements name: {listed}", quoted(stated))),
        },
        (None, &[only], _) | (None, _, [(only, _)]) => return Ok(only.clone()),
        _ => Code::AmbiguousBankAccount.because(format!("the source {source} has several bank accounts ({listed}); choose one with --bank-account")),
    };
    Err(refusal.into())
}
