//! Checks that observations are as they were written, and that the views show the latest.

use std::collections::BTreeMap;

use oncebook_core::spelling::Hash;
use oncebook_store::{Transaction, values};

use super::catalog::Dataset;
use super::derived::Derivation;
use super::scan::{Depth, new_digest};
use crate::book::{Settings, Violations};
use crate::{Error, Result};

pub(crate) fn check_datasets(sql: &mut Transaction<'_>, violations: &mut Violations) -> Result<()> {
    for dataset in Dataset::all(sql)? {
        let (name, mut found) = (&dataset.name, BTreeMap::new());
        dataset.scan(sql, &[], Depth::Lineage, |record| {
            for revision in record.revisions {
                revision.spell(
                    found.entry(revision.reading_id).or_insert_with(new_digest),
                    record.series.id,
                    record.point,
                );
            }
            Ok(())
        })?;
        let readings = "SELECT id, position, digest FROM edition_reading WHERE dataset_id = ?1 AND digest IS NOT NULL";
        sql.for_each(readings, &values![dataset.id], |row| {
            if found.remove(&row.get::<i64>(0)?).unwrap_or_else(new_digest).finish() != row.get::<Hash>(2)? {
                let position: i64 = row.get(1)?;
                violations.add("datasets", format_args!("the observations that {name} got at position {position} are not as they were written"));
            }
            Ok(())
        })?;
        if !found.is_empty() {
            violations
                .add("datasets", format_args!("{name} has observations that no edition added"));
        }
        let editions = dataset.editions(sql, i64::MAX)?;
        if dataset.superseded_by(sql, &editions)?.0 != dataset.stored_superseded(sql)? {
            violations.add(
                "views",
                format_args!("the view of {name} does not show its latest observations"),
            );
        }
    }
    Ok(())
}

pub(crate) fn rebuild_views(sql: &mut Transaction<'_>) -> Result<()> {
    Dataset::all(sql)?.iter().try_for_each(|dataset| dataset.review_superseded(sql).map(drop))
}

/// Each store spells them in its own way, so a backup does not have them.
pub(crate) fn rebuild_view_definitions(sql: &mut Transaction<'_>) -> Result<()> {
    Dataset::all(sql)?.iter().try_for_each(|dataset| dataset.replace_view(sql))?;
    Derivation::all(sql)?.iter().try_for_each(|table| table.replace_view(sql))
}

pub(crate) fn stale_tables(sql: &mut Transaction<'_>, settings: &Settings) -> Result<i64> {
    let tables = Derivation::all(sql)?;
    let is_stale = |table: &Derivation| {
        Ok(i64::from(Error::split(table.is_stale(sql, settings))?.unwrap_or(true)))
    };
    tables.iter().map(is_stale).sum()
}
