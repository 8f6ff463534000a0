//! Bytes to UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Encoding, Malformed, ReadOptions};

const CHUNK_BYTES: usize = 64 << 10;

pub(crate) const NOT_TEXT: &str =
    "the line is not valid text; save the file as UTF-8, or name its encoding with --encoding";

/// The encoding that the user named, or else the detector's. A byte-order mark overrules both.
pub(crate) fn encoding_of(input: impl Read, options: &ReadOptions) -> io::Result<Encoding> {
    if let Some(named) = options.encoding {
        return Ok(named);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut input = BufReader::with_capacity(CHUNK_BYTES, input);
    // The detector is slow once it has seen more than ASCII, and two chunks of that are plenty.
    let mut telling_chunks = 0;
    while let (chunk @ [_, ..], ..2) = (input.fill_buf()?, telling_chunks) {
        let length = chunk.len().min(CHUNK_BYTES);
        telling_chunks += u8::from(detector.feed(&chunk[..length], false));
        input.consume(length);
    }
    Ok(Encoding(detector.guess(None, Utf8Detection::Allow)))
}

/// Bytes that are not valid in a UTF-8 file pass through, for the reader to report with their line.
pub(crate) fn decoded(input: impl Read, encoding: Encoding) -> impl BufRead {
    let other = Some(encoding.0).filter(|encoding| *encoding != encoding_rs::UTF_8);
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(other).utf8_passthru(true).bom_override(true).strip_bom(true);
    BufReader::with_capacity(CHUNK_BYTES, decoder.build(input))
}

/// A whole file as UTF-8, in which bytes that are not valid may remain.
pub(crate) fn decode_all(bytes: &[u8], options: &ReadOptions) -> io::Result<Vec<u8>> {
    let mut text = Vec::with_capacity(bytes.len());
    decoded(bytes, encoding_of(bytes, options)?).read_to_end(&mut text)?;
    Ok(text)
}

pub(crate) fn as_text(decoded: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(decoded).map_err(|error| {
        let mut lines = LineCounter::default();
        lines.pass(&decoded[..error.valid_up_to()]);
        Malformed::at(lines.line(), NOT_TEXT)
    })
}

/// The text of a small file, however it is encoded.
pub fn read_text(bytes: &[u8]) -> Result<String, Malformed> {
    as_text(&decode_all(bytes, &ReadOptions::default())?).map(String::from)
}

/// Counts line ends of any convention, across pieces of a text.
#[derive(Debug, Default)]
pub(crate) struct LineCounter {
    ended: u64,
    after_return: bool,
}

impl LineCounter {
    /// The number of the line on which the next byte stands.
    pub(crate) fn line(&self) -> u64 {
        self.ended + 1
    }

    pub(crate) fn pass(&mut self, piece: &[u8]) {
        for at in memchr::memchr2_iter(b'\n', b'\r', piece) {
            let after_return = if at == 0 { self.after_return } else { piece[at - 1] == b'\r' };
            self.ended += u64::from(!(piece[at] == b'\n' && after_return));
        }
        if let Some(last) = piece.last() {
            self.after_return = *last == b'\r';
        }
    }
}

/// The lines of a text with their numbers, whichever way they end.
pub(crate) fn numbered_lines(text: &str) -> impl Iterator<Item = (u64, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')))
}

/// Single spaces in place of every run of white space and control characters.
pub(crate) fn one_line(text: &str) -> oncebook_core::text::Text {
    let mut words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    let mut line = oncebook_core::text::Text::default();
    for word in words.by_ref().filter(|word| !word.is_empty()) {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    line
}
