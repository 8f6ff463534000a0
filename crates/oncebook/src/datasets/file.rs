//! A file that is read several times, and must be the same each time.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use oncebook_core::spelling::{Hash, hex};
use oncebook_formats::Malformed;
use serde::{Serialize, Serializer};
use tempfile::{NamedTempFile, TempPath};

use crate::ledger::sha256_of;
use crate::{Error, Result};

const MAX_BYTES: u64 = 16 << 30;

/// A key remembers it by its hash.
#[derive(Clone, Debug)]
pub struct DataFile {
    pub(crate) path: PathBuf,
    _copy: Option<Arc<TempPath>>,
    sha256: OnceLock<Hash>,
    pub(super) size: u64,
    pub(super) changed_at: SystemTime,
}

impl DataFile {
    pub fn at(path: &Path) -> Result<Self> {
        let open = || {
            let mut file = File::open(path)?;
            match file.metadata()?.is_file() {
                true => Self::of(path.into(), None),
                // A pipe can be read only once.
                false => Self::copied(|copy| io::copy(&mut file, copy).map(drop)),
            }
        };
        open().map_err(|error| Error::in_file(path, error))
    }

    pub fn of_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self::copied(|copy| copy.write_all(bytes)).map_err(crate::error::no_room)?)
    }

    fn copied(fill: impl FnOnce(&mut NamedTempFile) -> io::Result<()>) -> io::Result<Self> {
        let mut copy = NamedTempFile::new()?;
        fill(&mut copy)?;
        Self::of(copy.path().into(), Some(copy.into_temp_path().into()))
    }

    fn of(path: PathBuf, copy: Option<Arc<TempPath>>) -> io::Result<Self> {
        let file = File::open(&path)?;
        let (size, changed_at) = state_of(&file)?;
        if size > MAX_BYTES {
            return Err(io::Error::other(format!(
                "it is larger than {} GiB; split it",
                MAX_BYTES >> 30
            )));
        }
        Ok(Self { path, _copy: copy, sha256: OnceLock::new(), size, changed_at })
    }

    pub(super) fn sha256(&self) -> Result<Hash> {
        if let Some(known) = self.sha256.get() {
            return Ok(*known);
        }
        let hash = self.open().and_then(|file| Ok(sha256_of(&file)?));
        hash.map(|hash| *self.sha256.get_or_init(|| hash))
            .map_err(|malformed| Error::in_file(&self.path, malformed))
    }

    /// Call it once more after reading, to see that what was read is what was hashed.
    pub(crate) fn open(&self) -> Result<File, Malformed> {
        let file = File::open(&self.path)?;
        if state_of(&file)? != (self.size, self.changed_at) {
            return Err(Malformed::whole_file("changed while it was being read; load it again"));
        }
        Ok(file)
    }
}

fn state_of(file: &File) -> io::Result<(u64, SystemTime)> {
    file.metadata().and_then(|file| Ok((file.len(), file.modified()?)))
}

impl Serialize for DataFile {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        // A file that cannot be read is refused as soon as it is loaded.
        self.sha256().ok().map(|hash| hex(&hash)).serialize(out)
    }
}
