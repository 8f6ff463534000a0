//! What the fuzz targets share. `fuzz/run` runs them.

use oncebook_formats::{ReadOptions, statements, trial_balance};

/// `start` leads the input to one reader, which may refuse it but must neither panic nor hang.
pub fn read(start: &str, rest: &[u8]) {
    let bytes = [start.as_bytes(), rest].concat();
    // Binary containers are their libraries' to fuzz, and a fuzzer stops at a panic that we catch.
    if [&b"PK"[..], b"PAR1", b"\x1f\x8b"].iter().any(|magic| bytes.starts_with(magic)) {
        return;
    }
    let options = ReadOptions { currency: "EUR".parse().ok(), ..ReadOptions::default() };
    match statements::read(&bytes, &options) {
        Ok(file) => file.statements.iter().for_each(|statement| _ = statement.digest()),
        Err(malformed) => assert!(!malformed.faults.is_empty()),
    }
    if start.is_empty() {
        let _ = trial_balance::read(&bytes, &options);
    }
}
