//! Imports the files that a bank or an SFTP server offers. It never moves or deletes one.

use std::time::Duration;

use globset::GlobMatcher;
use jiff::Timestamp;
use oncebook_core::refusal::Code;
use oncebook_formats::MAX_FILE_BYTES;
use oncebook_store::values;

use super::ImportStatement;
use super::folders::{SETTLED_AFTER, import_new, is_finished};
use crate::book::{Actor, Engine};
use crate::breaks::Alarm;
use crate::outside::{Exchange, Offered};
use crate::{Error, Result};

/// A new file that is the same after this long is taken to be whole.
const STILL_FOR: Duration = Duration::from_millis(200);

/// Returns how many were new. One that cannot be imported is a break until it has changed.
pub(crate) fn fetch_files(
    engine: &Engine,
    source: &str,
    exchange: &mut dyn Exchange,
    pattern: &GlobMatcher,
) -> Result<u64> {
    let state = |file: &Offered| format!("{} {}", file.changed_at, file.size);
    let mut offered = exchange.list().map_err(Error::outside)?;
    offered.retain(|file| {
        is_finished(&file.name) && !file.name.contains('\0') && pattern.is_match(&file.name)
    });
    let known = engine.read(|sql| {
        let known = "SELECT name, state FROM fetched_file WHERE source = ?1";
        Ok(sql.all(known, &values![source], |row| {
            Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned()))
        })?)
    })?;
    let known: foldhash::HashMap<_, _> = known.into_iter().collect();
    offered.retain(|file| known.get(&file.name) != Some(&state(file)));
    let settled_by = (Timestamp::now() - SETTLED_AFTER).as_second();
    if offered.iter().any(|file| file.changed_at > settled_by) {
        std::thread::sleep(STILL_FOR);
        let mut again = exchange.list().map_err(Error::outside)?;
        again.sort();
        offered.retain(|file| {
            file.size > 0 && again.binary_search(file).is_ok() || file.changed_at <= settled_by
        });
    }
    offered.sort();
    let mut taken = 0;
    for file in offered {
        let outcome = match file.size {
            0..=MAX_FILE_BYTES => {
                let (name, content) =
                    (file.name.clone(), exchange.get(&file.name).map_err(Error::outside)?);
                import_new(
                    engine,
                    &Actor::oncebook(),
                    &ImportStatement { source: source.into(), name, content, ..Default::default() },
                )
            }
            _ => Err(Code::TooLarge
                .because(format!("{} is larger than {} MiB", file.name, MAX_FILE_BYTES >> 20))
                .into()),
        };
        let fault = match outcome {
            Err(Error::Refused(refusal)) if refusal.code == Code::Busy => continue,
            Err(error @ Error::Store(_)) => return Err(error),
            outcome => outcome.map(|is_new| taken += u64::from(is_new)).err(),
        };
        engine.write(|commit| {
            let note = "INSERT INTO fetched_file VALUES (?1, ?2, ?3) ON CONFLICT (source, name) DO UPDATE SET state = ?3";
            commit.sql.execute(note, &values![source, file.name.as_str(), state(&file).as_str()])?;
            let alarm = Alarm { kind: "fetched_file", origin: source, subject: &file.name };
            match fault {
                Some(fault) => alarm.raise(commit, "unreadable", &fault.to_string(), None),
                None => alarm.clear(commit, &Actor::oncebook(), "cause_gone"),
            }
        })?;
    }
    Ok(taken)
}
