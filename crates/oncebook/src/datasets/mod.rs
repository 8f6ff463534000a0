//! Datasets: any table can be loaded twice and counts once, and a read can ask what was known on any date.
//!
//! No observation ever changes. Each edition records which ones it states, and those of the latest
//! edition hold. A load is one commit, so a killed one leaves nothing.

mod admission;
mod amendments;
mod batch;
mod catalog;
mod checks;
mod derived;
mod file;
mod folders;
mod listing;
mod load;
mod lookup;
mod merge;
mod parse;
mod reads;
mod scan;
mod sorting;
pub(crate) mod tables;

use oncebook_core::lifecycle::Lifecycle;

pub use self::amendments::{ReleaseEdition, ReparseDataset, WithdrawEdition};
pub(crate) use self::catalog::version_of;
pub(crate) use self::checks::{
    check_datasets, rebuild_view_definitions, rebuild_views, stale_tables,
};
pub(crate) use self::derived::rebuild_stale;
pub use self::derived::{Derive, DerivedInput, DerivedTable};
pub use self::file::DataFile;
pub(crate) use self::folders::folders;
pub use self::listing::{
    DatasetDetail, DatasetSummary, EditionDetail, EditionSummary, GetDataset, GetEdition,
    GetEditionContent, ListDatasets, ListEditions,
};
pub use self::load::{Load, LoadReport};
pub use self::merge::RowCounts;
pub use self::reads::QueryDataset;
pub(crate) use self::reads::{View, write_rows};
use crate::imports::ImportState::{self, Imported, Quarantined, Received, Withdrawn};

pub static EDITION_LIFECYCLE: Lifecycle<ImportState> = Lifecycle {
    name: "edition",
    initial: Received,
    moves: &[
        (Received, "completed", Imported),
        (Received, "quarantined", Quarantined),
        (Quarantined, "released", Imported),
        (Quarantined, "discarded", Withdrawn),
        (Imported, "reparsed", Imported),
        (Imported, "withdrawn", Withdrawn),
        // The same bytes come again.
        (Quarantined, "completed", Imported),
        (Quarantined, "quarantined", Quarantined),
        (Withdrawn, "quarantined", Quarantined),
    ],
};
