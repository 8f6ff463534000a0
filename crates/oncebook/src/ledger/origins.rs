//! From which file and line each posted entry came.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};

use oncebook_core::spelling::{Hash, hex};
use oncebook_store::{Rows, Transaction, values};
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::tables::ENTRY_ORIGIN;
use crate::Result;
use crate::book::Commit;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Origin {
    pub file: String,
    pub sha256: String,
    pub line: u64,
}

#[derive(Debug)]
pub(super) struct PostedFile {
    pub name: String,
    pub sha256: Hash,
}

impl PostedFile {
    /// `entries` has the position and the line of each that has just been posted, in order.
    pub fn record(&self, commit: &mut Commit<'_>, entries: &[(i64, u64)]) -> Result<()> {
        let mut rows = Rows::new(&ENTRY_ORIGIN);
        for run in entries.chunk_by(|a, b| (a.0 + 1, a.1 + 1) == *b) {
            let (first_position, first_line, last_position) =
                (run[0].0, run[0].1 as i64, run[run.len() - 1].0);
            rows.push(values![
                last_position,
                first_position,
                first_line,
                self.name.as_str(),
                &self.sha256[..]
            ]);
        }
        commit.append(&rows)
    }
}

pub(super) fn origin_of(sql: &mut Transaction<'_>, position: i64) -> Result<Option<Origin>> {
    let next = "SELECT first_position, first_line, name, sha256 FROM entry_origin WHERE position >= ?1 ORDER BY position LIMIT 1";
    let found = sql.one(next, &values![position], |row| {
        let (file, sha256, offset) =
            (row.text(2)?.into(), hex(row.get(3)?), position - row.get::<i64>(0)?);
        Ok((offset >= 0).then_some(Origin {
            file,
            sha256,
            line: (row.get::<i64>(1)? + offset) as u64,
        }))
    })?;
    Ok(found.flatten())
}

pub(crate) fn sha256_of(mut file: &File) -> io::Result<Hash> {
    file.rewind()?;
    let (mut file, mut digest) = (BufReader::with_capacity(128 << 10, file), Sha256::new());
    while let piece @ [_, ..] = file.fill_buf()? {
        digest.update(piece);
        let length = piece.len();
        file.consume(length);
    }
    Ok(digest.finalize().into())
}
