//! Backups, which either store can read, and the way back into service after a restore.

mod file;
mod restore;
mod resume;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use jiff::Timestamp;
use oncebook_core::wire::Strict;
use oncebook_store::tables_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::restore::restore;
pub use self::restore::{RestoreOptions, Restored};
pub use self::resume::{Resume, Resumed};
use crate::book::{Engine, Head, Permission, Role, clock};
use crate::{Error, Result};

/// Write all of the book as it stands at one moment, without holding up writers.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TakeBackup {}

impl TakeBackup {
    /// A backup has the secrets of webhooks.
    pub const NEEDS: Permission = Role::Admin.on_the_whole_book();
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backup {
    /// Of the stored book.
    pub format: i64,
    pub head: Head,
    #[serde(with = "Strict::<Timestamp>")]
    pub taken_at: Timestamp,
}

pub(crate) fn write_backup(engine: &Engine, out: impl Write) -> Result<Backup> {
    engine.read(|sql| {
        let head = sql.one("SELECT position, hash FROM head", &[], |row| {
            Ok(Head { position: row.get(0)?, hash: row.get(1)? })
        })?;
        let backup = Backup {
            format: engine.schema.format(),
            head: head.unwrap_or_default(),
            taken_at: clock::now(sql)?,
        };
        sql.expect_one_pass()?;
        file::write(out, &backup, |mut rows| {
            Ok(sql.dump(tables_of(engine.schema.migrations), &mut rows)?)
        })
        .map(|()| backup)
    })
}

/// The file is there whole and synced, or not at all. It replaces none.
pub(crate) fn save_backup(engine: &Engine, path: &Path) -> Result<Backup> {
    let unwritable = |error: io::Error| Error::unwritable(path, error);
    if path.exists() {
        return Err(Error::unwritable(path, "it exists; choose another name"));
    }
    let folder = std::path::absolute(path).map_err(unwritable)?.with_file_name("");
    let file = tempfile::NamedTempFile::new_in(&folder).map_err(unwritable)?;
    let backup = write_backup(engine, BufWriter::new(&file))?;
    file.as_file()
        .sync_all()
        .and_then(|()| Ok(file.persist_noclobber(path)?))
        .map_err(unwritable)?;
    // Not every system can sync a folder.
    let _ = std::fs::File::open(folder).and_then(|folder| folder.sync_all());
    Ok(backup)
}
