//! A file's raw bytes, kept in compressed parts so that no file must fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use oncebook_store::{Rows, Transaction, values};
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use super::tables::FILE_PART;
use crate::Result;
use crate::book::Commit;
use crate::error::{damaged, no_room};

const PART_BYTES: usize = 1 << 20;
const MAX_BYTES_IN_MEMORY: usize = 1 << 20;

/// A file that is ready to be stored.
#[derive(Debug)]
pub(crate) struct Packed {
    parts: Mutex<SpooledTempFile>,
    lengths: Vec<usize>,
}

impl Packed {
    pub fn of(mut content: impl Read) -> io::Result<Self> {
        let (mut parts, mut lengths) = (SpooledTempFile::new(MAX_BYTES_IN_MEMORY), Vec::new());
        let (mut compressor, mut raw, mut part) =
            (zstd::bulk::Compressor::new(1)?, Vec::new(), Vec::new());
        while (&mut content).take(PART_BYTES as u64).read_to_end(&mut raw)? > 0 {
            part.clear();
            part.reserve(zstd::compress_bound(raw.len()));
            lengths.push(compressor.compress_to_buffer(&raw, &mut part)?);
            parts.write_all(&part)?;
            raw.clear();
        }
        Ok(Self { parts: parts.into(), lengths })
    }

    /// `file` is the position at which it came.
    pub fn store(&self, commit: &mut Commit<'_>, file: i64) -> Result<()> {
        let (mut parts, mut part) = (self.parts.lock(), Vec::new());
        parts.rewind().map_err(no_room)?;
        for length in &self.lengths {
            part.resize(*length, 0);
            parts.read_exact(&mut part).map_err(no_room)?;
            let id = commit.next_id(&FILE_PART)?;
            commit.append(&Rows::one(&FILE_PART, values![id, file, &part[..]]))?;
        }
        Ok(())
    }
}

fn copy_content(sql: &mut Transaction<'_>, file: i64, out: &mut impl Write) -> Result<()> {
    let parts = "SELECT content FROM file_part WHERE position = ?1 ORDER BY id";
    Ok(sql.for_each(parts, &values![file], |row| {
        let raw = zstd::bulk::decompress(row.get(0)?, PART_BYTES).map_err(damaged)?;
        out.write_all(&raw).map_err(no_room)
    })?)
}

pub(crate) fn content_of(sql: &mut Transaction<'_>, file: i64) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    copy_content(sql, file, &mut content).map(|()| content)
}

/// In a file that goes away when it is closed.
pub(crate) fn content_on_disk(sql: &mut Transaction<'_>, file: i64) -> Result<File> {
    let mut copy = tempfile::tempfile().map_err(no_room)?;
    copy_content(sql, file, &mut copy).map(|()| copy)
}
