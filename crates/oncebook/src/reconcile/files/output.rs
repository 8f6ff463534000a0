//! The files that a comparison leaves.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::sync_channel;

use oncebook_core::matching::{Match, Matching, Open, Side};
use oncebook_core::money::Currency;
use oncebook_core::refusal::Code;
use oncebook_formats::spreadsheet::{Cell, Sheets, push_text, write_csv};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::Comparison;
use crate::book::to_json;
use crate::reconcile::summary::nearest;
use crate::{Error, Result};

const PIECE_BYTES: usize = 256 << 10;
const MATCH_COLUMNS: [&str; 6] = ["match", "side", "row", "rule", "identifier", "difference"];
const OPEN_COLUMNS: [&str; 10] = [
    "side",
    "row",
    "class",
    "date",
    "amount",
    "currency",
    "reference",
    "counterparty",
    "description",
    "nearest",
];
const SUMMARY_COLUMNS: [&str; 7] =
    ["currency", "what", "left_items", "left_amount", "right_items", "right_amount", "difference"];

impl Comparison {
    /// Writes `matches.csv`, `open.csv`, `report.html`, `rules.toml` and, if asked, `result.xlsx`.
    pub fn write(&self, folder: &Path, with_xlsx: bool) -> Result<()> {
        let path = |name: &str| folder.join(name);
        let is_an_input =
            |name: &&str| path(name).canonicalize().is_ok_and(|path| self.inputs.contains(&path));
        if let Some(name) = ["matches.csv", "open.csv", "result.xlsx", "report.html", "rules.toml"]
            .into_iter()
            .find(is_an_input)
        {
            return Err(Code::Invalid.because(format!("the result would replace {name}, which is being compared; choose another folder")).into());
        }
        let write = || {
            std::fs::create_dir_all(folder)?;
            // Emptying a large file in place makes some file systems write the new one out at once.
            // While it is open, removing it leaves the freeing of its space for later.
            let mut earlier = Vec::new();
            for name in ["matches.csv", "open.csv", "result.xlsx"]
                .map(path)
                .iter()
                .filter(|path| path.exists())
            {
                earlier.push(File::open(name));
                std::fs::remove_file(name)?;
            }
            std::thread::scope(|threads| {
                let (mut file, (pieces, waiting)) =
                    (File::create(path("matches.csv"))?, sync_channel::<Vec<u8>>(8));
                // If writing stops, its own error says why.
                threads.spawn(move || {
                    self.write_matches(|piece| pieces.send(piece).map_err(io::Error::other))
                });
                let matches = threads
                    .spawn(move || waiting.iter().try_for_each(|piece| file.write_all(&piece)));
                drop(earlier);
                write_csv(File::create(path("open.csv"))?, OPEN_COLUMNS, self.open_rows())?;
                std::fs::write(path("report.html"), self.page())?;
                self.write_rules(folder)?;
                if with_xlsx {
                    std::fs::write(path("result.xlsx"), self.to_xlsx()?)?;
                }
                matches.join().expect("writing does not panic")
            })
        };
        write().map_err(|error: io::Error| Error::unwritable(folder, error))
    }

    /// Rules that someone has edited, and that this run did not use, are kept.
    fn write_rules(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join("rules.toml");
        match std::fs::read_to_string(&path)
            .map(|old| toml::from_str::<Matching>(&old).is_ok_and(|old| old == self.matching))
        {
            Ok(true) => return Ok(()),
            Ok(false) => {
                let unused = (1..)
                    .map(|number| folder.join(format!("rules.{number}.toml")))
                    .find(|path| !path.exists());
                std::fs::rename(&path, unused.expect("numbers do not run out"))?;
            }
            Err(_) => {}
        }
        std::fs::write(path, self.rules_as_toml())
    }

    fn rules_as_toml(&self) -> String {
        let rules = toml::to_string(&self.matching).expect("rules have a TOML form");
        format!("# Edit these, and pass this file to --rules.\n{rules}")
    }

    /// What [`Comparison::write`] leaves, with `summary.json` and without the workbook.
    pub fn to_zip(&self) -> io::Result<Vec<u8>> {
        let mut zip = ZipWriter::new(io::Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_level(Some(1));
        zip.start_file("matches.csv", options)?;
        self.write_matches(|piece| zip.write_all(&piece))?;
        zip.start_file("open.csv", options)?;
        write_csv(&mut zip, OPEN_COLUMNS, self.open_rows())?;
        for (name, text) in [
            ("report.html", self.page()),
            ("rules.toml", self.rules_as_toml()),
            ("summary.json", to_json(self)),
        ] {
            zip.start_file(name, options)?;
            zip.write_all(text.as_bytes())?;
        }
        Ok(zip.finish()?.into_inner())
    }

    /// The left amount less the right. Only a match with a story has one.
    fn difference(&self, found: Match<'_>) -> i128 {
        found
            .each()
            .map(|(side, at)| i128::from(self.items[side].amount_minor(at)) * [1, -1][side])
            .sum()
    }

    /// It has a line for each item, so it is written without a cell's overhead.
    fn write_matches(&self, mut write: impl FnMut(Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let ends: Vec<Vec<u8>> = (self.matching.rules.iter())
            .map(|rule| {
                let mut end = b",".to_vec();
                push_text(&mut end, &rule.name());
                end.extend(b",,\n");
                end
            })
            .collect();
        let (mut text, mut number, mut result) =
            ((MATCH_COLUMNS.join(",") + "\n").into_bytes(), 0_u32, Ok(()));
        let (mut storied, mut numbers, mut rows) =
            (Vec::new(), itoa::Buffer::new(), itoa::Buffer::new());
        for (currency, outcome) in &self.outcomes {
            outcome.for_each_match(|found| {
                number += 1;
                let mut end = &ends[usize::from(found.rule)];
                if !found.evidence.is_empty() {
                    storied.clone_from(end);
                    storied.truncate(end.len() - ",\n".len());
                    push_text(&mut storied, found.evidence);
                    storied.push(b',');
                    let minor = self.difference(found);
                    if minor != 0 {
                        storied.extend(currency.amount(minor).to_string().bytes());
                    }
                    storied.push(b'\n');
                    end = &storied;
                }
                let number = numbers.format(number).as_bytes();
                for (side, at) in found.each() {
                    text.extend_from_slice(number);
                    if side == 0 {
                        text.extend_from_slice(b",left,")
                    } else {
                        text.extend_from_slice(b",right,")
                    }
                    text.extend_from_slice(rows.format(at + 1).as_bytes());
                    text.extend_from_slice(end);
                }
                if text.len() > PIECE_BYTES {
                    let piece = std::mem::replace(&mut text, Vec::with_capacity(PIECE_BYTES + 256));
                    result = std::mem::replace(&mut result, Ok(())).and_then(|()| write(piece));
                }
            });
        }
        result.and_then(|()| write(text))
    }

    pub(super) fn open_items(&self) -> impl Iterator<Item = (&Currency, &Open)> {
        self.outcomes
            .iter()
            .flat_map(|(currency, outcome)| outcome.open.iter().map(move |open| (currency, open)))
    }

    pub(super) fn nearest(open: &Open) -> String {
        nearest(open, |at| format!("{} {}", Side::BOTH[1 - open.side as usize].name(), at + 1))
    }

    fn open_rows(&self) -> impl Iterator<Item = [Cell<'_>; 10]> {
        let copy = self.open.get_or_init(|| {
            Side::BOTH.map(|side| {
                let of_side = self.open_items().filter(|(_, open)| open.side == side);
                self.items[side as usize]
                    .select(&of_side.map(|(_, open)| open.at).collect::<Vec<_>>())
            })
        });
        let mut taken = [0; 2];
        self.open_items().map(move |(currency, open)| {
            let side = open.side as usize;
            taken[side] += 1;
            let item = copy[side].get(taken[side] - 1);
            [
                open.side.name().into(),
                u64::from(open.at + 1).into(),
                open.class.name().into(),
                Cell::Date(item.on),
                Cell::Number(currency.amount(item.amount_minor)),
                currency.code().into(),
                item.reference.into(),
                item.counterparty.into(),
                item.description.into(),
                Self::nearest(open).into(),
            ]
        })
    }

    /// The summary, the open items and the matches, as a workbook.
    pub fn to_xlsx(&self) -> io::Result<Vec<u8>> {
        let mut sheets = Sheets::default();
        let summary = self.report.currencies.iter().flat_map(|summary| {
            summary.rows.iter().chain([&summary.total]).map(|row| {
                let [left, right, difference] =
                    [row.left_amount, row.right_amount, row.difference].map(Cell::Number);
                [
                    summary.currency.as_str().into(),
                    row.name.as_str().into(),
                    row.left_items.into(),
                    left,
                    row.right_items.into(),
                    right,
                    difference,
                ]
            })
        });
        sheets.add("Summary", SUMMARY_COLUMNS, summary)?;
        sheets.add("Open", OPEN_COLUMNS, self.open_rows())?;
        let (mut matched, mut number) = (Vec::new(), 0_u64);
        for (currency, outcome) in &self.outcomes {
            outcome.for_each_match(|found| {
                number += 1;
                matched.extend(
                    found.each().map(|(side, at)| (number, side, at, found.rule, currency)),
                );
            });
        }
        let rows = matched.into_iter().map(|(number, side, at, rule, currency)| {
            let item = self.items[side].get(at);
            [
                number.into(),
                Side::BOTH[side].name().into(),
                u64::from(at + 1).into(),
                self.matching.rules[usize::from(rule)].name().into(),
                Cell::Date(item.on),
                Cell::Number(currency.amount(item.amount_minor)),
                currency.code().into(),
                item.reference.into(),
                item.counterparty.into(),
                item.description.into(),
            ]
        });
        sheets.add(
            "Matches",
            [
                "match",
                "side",
                "row",
                "rule",
                "date",
                "amount",
                "currency",
                "reference",
                "counterparty",
                "description",
            ],
            rows,
        )?;
        sheets.into_bytes()
    }
}
