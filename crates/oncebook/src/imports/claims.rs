//! A statement line funds postings once. Whatever posts from one claims it in the same commit.

use foldhash::HashMap;
use oncebook_core::refusal::Code;
use oncebook_store::{Rows, Transaction, Value, values};

use super::tables::LINE_CLAIM;
use crate::Result;
use crate::book::Commit;
use crate::ledger::is_reversed;

/// The entry that each of these lines funds, if it funds one that has not been reversed. Any row of
/// a line stands for it. The ids must be distinct.
pub(crate) fn claims_on(
    sql: &mut Transaction<'_>,
    line_ids: impl IntoIterator<Item = i64>,
) -> Result<HashMap<i64, i64>> {
    let mut claims = Vec::new();
    if sql.number("SELECT max(id) FROM line_claim", &[])?.is_some() {
        let latest = "SELECT l.id, c.entry, c.may_end FROM statement_line l JOIN line_claim c ON c.line_id = coalesce(l.first_id, l.id)
            WHERE l.id = ANY(?1) AND NOT EXISTS (SELECT 1 FROM line_claim WHERE line_id = c.line_id AND attempt > c.attempt)";
        let ids: Vec<Value<'_>> = line_ids.into_iter().map(Value::Int).collect();
        sql.for_each_of(latest, &[], &ids, |row| {
            claims.push((row.get(0)?, row.get(1)?, row.get::<bool>(2)?));
            Ok(())
        })?;
    }
    let mut standing = HashMap::default();
    for (line, entry, may_end) in claims {
        if !(may_end && is_reversed(sql, entry)?) {
            standing.insert(line, entry);
        }
    }
    Ok(standing)
}

/// Each claim is a line and the position of its entry. `may_end` says that such an entry can be reversed.
pub(crate) fn claim_lines(
    commit: &mut Commit<'_>,
    claims: &[(i64, i64)],
    may_end: bool,
) -> Result<()> {
    if let Some((line, entry)) =
        claims_on(&mut commit.sql, claims.iter().map(|(line, _)| *line))?.into_iter().min()
    {
        let detail = format!(
            "line-{line} has been posted already, as the entry {}; reconcile again",
            commit.settings.id_of(entry)
        );
        return Err(Code::WrongState.because(detail).into());
    }
    let (mut places, ids) =
        (HashMap::<i64, [i64; 2]>::default(), claims.iter().map(|(line, _)| Value::Int(*line)));
    let place = "SELECT l.id, coalesce(l.first_id, l.id), (SELECT count(*) FROM line_claim WHERE line_id = coalesce(l.first_id, l.id))
        FROM statement_line l WHERE l.id = ANY(?1)";
    commit.sql.for_each_of(place, &[], &ids.collect::<Vec<_>>(), |row| {
        places.insert(row.get(0)?, [row.get(1)?, row.get(2)?]);
        Ok(())
    })?;
    let mut rows = Rows::with_capacity(&LINE_CLAIM, claims.len());
    for ((line, entry), id) in claims.iter().zip(commit.next_id(&LINE_CLAIM)?..) {
        let [first_id, attempt] = places[line];
        rows.push(values![id, commit.position(), first_id, attempt, *entry, may_end]);
    }
    commit.append(&rows)
}

/// The lines of a source that fund an entry for good, and that have been withdrawn or changed in
/// amount after a position, each with that entry.
pub(crate) fn claims_undermined(
    sql: &mut Transaction<'_>,
    source: &str,
    after: i64,
) -> Result<Vec<(i64, i64)>> {
    let ended = "SELECT c.line_id, c.entry FROM line_end e JOIN statement_line l ON l.id = e.line_id JOIN statement s ON s.id = l.statement_id
        JOIN line_claim c ON c.line_id = coalesce(l.first_id, l.id) LEFT JOIN statement_line n ON n.id = e.successor_id
        WHERE e.position > ?1 AND s.source = ?2 AND c.may_end = 0 AND coalesce(n.amount, 0) <> l.amount";
    Ok(sql.all(ended, &values![after, source], |row| Ok((row.get(0)?, row.get(1)?)))?)
}
