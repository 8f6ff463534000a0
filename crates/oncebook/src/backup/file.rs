//! A backup's file: a line that names it, a line of JSON, the rows under zstd, and the SHA-256 of all that.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use oncebook_formats::Malformed;
use oncebook_store::Error as StoreError;
use sha2::{Digest, Sha256};

use super::Backup;
use crate::Result;
use crate::book::to_json;

const MARK: &[u8] = b"oncebook backup 1\n";
const HASH_BYTES: u64 = 32;

struct Hashing<W>(W, Sha256);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|written| self.1.update(&bytes[..*written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(super) fn write(
    out: impl Write,
    backup: &Backup,
    rows: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let failed =
        |error: io::Error| StoreError::Failed(format!("the backup cannot be written: {error}"));
    let mut out = Hashing(out, Sha256::new());
    out.write_all(&[MARK, to_json(backup).as_bytes(), b"\n"].concat()).map_err(failed)?;
    let mut packer =
        BufWriter::with_capacity(128 << 10, zstd::Encoder::new(out, 1).map_err(failed)?);
    rows(&mut packer)?;
    let Hashing(mut out, hash) = packer
        .into_inner()
        .map_err(io::Error::from)
        .and_then(zstd::Encoder::finish)
        .map_err(failed)?;
    Ok(out.write_all(&hash.finalize()).and_then(|()| out.flush()).map_err(failed)?)
}

/// Checks the whole file before it gives any of its rows.
pub(super) fn open(mut file: File) -> Result<(Backup, impl Read), Malformed> {
    let length = file.metadata()?.len().saturating_sub(HASH_BYTES);
    let (mut mark, mut stated, mut hashing) =
        (Vec::new(), Vec::new(), Hashing(io::sink(), Sha256::new()));
    file.rewind().and_then(|()| (&file).take(MARK.len() as u64).read_to_end(&mut mark))?;
    if mark != MARK {
        return Err(Malformed::whole_file(
            "is no backup of a book; make one with `oncebook backup`",
        ));
    }
    file.rewind()
        .and_then(|()| io::copy(&mut (&file).take(length), &mut hashing))
        .and_then(|_| file.read_to_end(&mut stated))?;
    if stated != hashing.1.finalize()[..] {
        return Err(Malformed::whole_file(
            "is damaged or cut off: it does not have its own checksum; use another backup",
        ));
    }
    file.rewind()?;
    let (mut file, mut lines) = (BufReader::new(file.take(length)), String::new());
    file.read_line(&mut lines).and_then(|_| file.read_line(&mut lines))?;
    let backup = serde_json::from_str(&lines[MARK.len()..])
        .map_err(|error| Malformed::whole_file(format!("has no readable header: {error}")))?;
    Ok((backup, BufReader::with_capacity(128 << 10, zstd::Decoder::with_buffer(file)?)))
}
