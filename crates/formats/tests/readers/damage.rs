//! No damage makes a reader panic or hang. A failure prints its seed, and `PROPTEST_RNG_SEED` repeats it.

use std::sync::LazyLock;

use oncebook_core::dataset::{Mapping, Types};
use oncebook_formats::observations::ObservationFile;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::containers::{gzip, parquet, workbook, zip};
use crate::support::*;

const REPORT: &str = include_str!("../files/report.csv");

static BINARY: LazyLock<[Vec<u8>; 5]> = LazyLock::new(|| {
    [gzip(CSV), zip(&[("a", CSV.as_bytes())]), workbook(&["A"]), parquet(true), parquet(false)]
});

fn read_or_refuse(bytes: &[u8]) -> Result<(), TestCaseError> {
    if let Err(malformed) = statements::read(bytes, &ReadOptions::default()) {
        prop_assert!(!malformed.faults.is_empty());
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12_000))]

    #[test]
    fn of_text(
        file in prop::sample::select(vec![CAMT, MT940, MT942, OFX, BAI2, NACHA, PAIN_002, CSV, REPORT, JSON_LINES]),
        edits in prop::collection::vec((any::<Index>(), 0..12_usize, "[-0-9,.;:/?+<>{}\"\n\r é€CDR]{0,4}|9{20,40}"), 1..6),
    ) {
        let mut bytes = file.as_bytes().to_vec();
        for (at, length, text) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + length), text.bytes());
        }
        read_or_refuse(&bytes)?;
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn of_binary_files(file: Index, edits in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let mut bytes = file.get(&*BINARY).clone();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        read_or_refuse(&bytes)?;
    }
}

fn observe_or_refuse(text: &str) -> Result<(), oncebook_formats::Malformed> {
    let mut file = tempfile::tempfile()?;
    std::io::Write::write_all(&mut file, text.as_bytes())?;
    let mapping =
        Mapping::of(None, None, (&["k".into(), "at".into()], &[]), &Types::default()).unwrap();
    let mut file = ObservationFile::open(file, mapping, &ReadOptions::default(), &[])?;
    let width = file.mapping().names().count();
    file.read(String::new, |cells, row| (0..width).try_for_each(|column| row.push(cells, column)))
        .map(drop)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn of_observations(edits in prop::collection::vec((any::<Index>(), 0..6_usize, "[-0-9,.;:+eTZM\"\n é€]{0,4}|9{20,40}"), 1..4)) {
        let mut letters: Vec<char> = "k,at,day,local,n\na,2027-01-04T09:00:00+01:00,13.01.2027,2027-01-04 9:00 PM,-1.5e3\n".chars().collect();
        for (at, length, text) in edits {
            let at = at.index(letters.len());
            letters.splice(at..letters.len().min(at + length), text.chars());
        }
        prop_assert!(observe_or_refuse(&String::from_iter(letters)).err().is_none_or(|malformed| !malformed.faults.is_empty()));
    }
}
