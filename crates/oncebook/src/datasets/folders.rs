//! Loads the files that arrive in a dataset's folder.

use std::path::Path;

use jiff::Timestamp;
use oncebook_core::refusal::Code;
use oncebook_core::rules::Config;

use super::Load;
use super::catalog::{Dataset, StoredEdition};
use crate::Result;
use crate::book::{Actor, Call, Engine, execute};
use crate::imports::{Folder, ImportState};

/// Those of a config's datasets. They are relative to `base`.
pub(crate) fn folders(config: &Config, base: &Path) -> Result<Vec<Folder>> {
    let watched = config.datasets.iter().filter_map(|(name, dataset)| {
        let place = (base.join(dataset.folder.as_ref()?), dataset.pattern.as_deref());
        Some(Folder::new("dataset", name, place, take))
    });
    watched.collect()
}

fn take(engine: &Engine, actor: &Actor, name: &str, path: &Path) -> Result<bool> {
    let request = Load::from_file(name, path)?;
    let file = request.file()?;
    let (same_bytes, latest) = engine.read(|sql| {
        let dataset = Dataset::find(sql, name)?;
        let latest =
            dataset.as_ref().map_or(Ok(None), |dataset| StoredEdition::latest(sql, dataset.id))?;
        Ok((StoredEdition::of_bytes(sql, dataset.as_ref(), file)?, latest))
    })?;
    let held = |id: String| {
        Err(Code::WrongState.because(format!("it is in quarantine as the edition {id}")).into())
    };
    let Some(known) = same_bytes.last() else {
        let report = execute(engine, Call::by(actor), &request)?.result?;
        return if report.quarantined { held(report.id) } else { Ok(true) };
    };
    let id = engine.settings.id_of(known.id);
    let is_newer = |latest: StoredEdition| {
        latest.sha256 != known.sha256
            && Timestamp::try_from(file.changed_at).is_ok_and(|at| at > latest.known_at)
    };
    match known.state {
        ImportState::Quarantined => held(id),
        ImportState::Imported if latest.is_some_and(is_newer) => Err(Code::AmbiguousOverlap
            .because(format!("it has the bytes of the older edition {id}; if they were published again, load it with --known-at, or else remove it"))
            .into()),
        _ => Ok(false),
    }
}
