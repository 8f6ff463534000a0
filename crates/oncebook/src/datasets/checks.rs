//! Checks that observations are as they were written, and that the views show the latest.

use std::collections::BTreeMap;

use oncebook_core::spelling::Hash;
use oncebook_store::{Transaction, values};

use super::catalog::Dataset;
use super::scan::{Depth, new_digest};
use crate::Result;
use crate::book::Violations;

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
                "datasets",
                format_args!("the view of {name} does not show its latest observations"),
            );
        }
    }
    Ok(())
}
