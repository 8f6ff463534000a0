//! A folder that some other program carries to and from the bank.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use super::{CALLED_OFF, Exchange, Offered, unfinished};
use crate::book::crash_point;

pub(super) struct Folder(PathBuf);

impl Folder {
    /// The folder itself must exist: one that was made by mistake would swallow a payroll.
    pub fn open(path: PathBuf) -> Result<Self, String> {
        let folder = Self(path);
        for part in
            ["in", "out"].map(|part| folder.0.join(part)).iter().filter(|part| !part.is_dir())
        {
            fs::create_dir(part)
                .or_else(|error| if part.is_dir() { Ok(()) } else { Err(folder.cause(error)) })?;
        }
        Ok(folder)
    }

    fn cause(&self, error: io::Error) -> String {
        format!("{}: {error}", self.0.display())
    }
}

impl Exchange for Folder {
    fn put(
        &mut self,
        name: &str,
        content: &[u8],
        may_finish: &dyn Fn() -> bool,
    ) -> Result<(), String> {
        let (out, temporary) = (self.0.join("out"), self.0.join("out").join(unfinished(name)));
        let put = || {
            let mut file = File::create_new(&temporary)?;
            file.write_all(content).and_then(|()| file.sync_all())?;
            crash_point(format_args!("payment.uploaded"));
            may_finish().then_some(()).ok_or_else(|| io::Error::other(CALLED_OFF))?;
            fs::rename(&temporary, out.join(name))?;
            if cfg!(unix) { File::open(&out)?.sync_all() } else { Ok(()) }
        };
        put().inspect_err(|_| _ = fs::remove_file(&temporary)).map_err(|error| self.cause(error))
    }

    fn has(&mut self, name: &str) -> Result<bool, String> {
        self.0.join("out").join(name).try_exists().map_err(|error| self.cause(error))
    }

    fn list(&mut self) -> Result<Vec<Offered>, String> {
        let offered = |entry: fs::DirEntry| {
            // It may have been moved away just now.
            let file = fs::metadata(entry.path()).ok().filter(fs::Metadata::is_file)?;
            let changed_at = file
                .modified()
                .ok()?
                .duration_since(UNIX_EPOCH)
                .map_or(0, |age| age.as_secs() as i64);
            Some(Offered {
                changed_at,
                name: entry.file_name().to_string_lossy().into(),
                size: file.len(),
            })
        };
        let entries =
            fs::read_dir(self.0.join("in")).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        Ok(entries.map_err(|error| self.cause(error))?.into_iter().filter_map(offered).collect())
    }

    fn get(&mut self, name: &str) -> Result<Vec<u8>, String> {
        fs::read(self.0.join("in").join(name)).map_err(|error| self.cause(error))
    }
}
