//! Makes an edition count, whether it has just been loaded or is being released.

use oncebook_core::refusal::Code;

use super::batch::Shelf;
use super::catalog::{Dataset, StoredEdition};
use super::merge::{Helpers, Merged, merge};
use super::parse::Parsed;
use crate::Result;
use crate::book::Commit;

/// Writes the rows of an edition that does not count yet, and says whether it is late. An event and [`conclude`] must follow.
pub(super) fn add(
    commit: &mut Commit<'_>,
    dataset: &Dataset,
    edition: &StoredEdition,
    file: (&Parsed, &Shelf),
    helpers: Helpers<'_>,
) -> Result<(Merged, bool)> {
    let editions = dataset.editions(&mut commit.sql, i64::MAX)?;
    let before = &editions
        [..editions.partition_point(|other| other.rank() < (edition.known_at, edition.id))];
    let had = edition
        .terms
        .is_snapshot
        .then(|| dataset.superseded_by(&mut commit.sql, before))
        .transpose()?;
    let mut merged = merge(commit, (dataset, &editions), edition, file, helpers)?;
    if let Some((_, had)) = had {
        let (retracted, most) = (had - merged.kept, edition.terms.max_retracted);
        // It would also retract whatever arrives later from before its time.
        if file.0.rows == 0 && most < 100 {
            return Err(Code::MassDisappearance.because("as a snapshot, a file with no rows would retract every key; export it again, or pass --max-retracted 100").into());
        }
        if retracted * 100 > had * u64::from(most) {
            return Err(Code::MassDisappearance.because(format!(
                "as a snapshot, the file would retract {retracted} of {had} keys, which is over {most}%; export it again, or raise --max-retracted"
            )).into());
        }
        merged.counts.retracted = retracted;
    }
    Ok((merged, before.len() < editions.len()))
}

/// Stores the edition's reading, and brings the view up to date.
pub(super) fn conclude(
    commit: &mut Commit<'_>,
    dataset: &Dataset,
    edition: &StoredEdition,
    merged: Option<Merged>,
) -> Result<()> {
    let Some(Merged { statements, superseded, counts, .. }) = merged else {
        return edition.store(commit, dataset, None);
    };
    edition.store(commit, dataset, Some(statements))?;
    match counts.retracted {
        0 => dataset.supersede(&mut commit.sql, &superseded),
        _ => dataset.review_superseded(&mut commit.sql).map(drop),
    }
}
