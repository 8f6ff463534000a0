//! Bytes to UTF-8.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;
use oncebook_core::text::Text;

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
    let (mut telling_chunks, mut has_letters) = (0, false);
    while let (chunk @ [_, ..], ..2) = (input.fill_buf()?, telling_chunks) {
        let length = chunk.len().min(CHUNK_BYTES);
        if telling_chunks > 0 || !chunk[..length].is_ascii() {
            telling_chunks += u8::from(detector.feed(&chunk[..length], false));
        }
        has_letters |= telling_chunks > 0
            && chunk[..length]
                .iter()
                .any(|byte| !byte.is_ascii() && !b"\x80\xa0\xa3\xa5".contains(byte));
        input.consume(length);
    }
    let guess = detector.guess(None, Utf8Detection::Allow);
    // Currency signs alone show no language, and the detector would take £ for a Polish Ł.
    Ok(Encoding(if guess != encoding_rs::UTF_8 && !has_letters {
        encoding_rs::WINDOWS_1252
    } else {
        guess
    }))
}

/// Bytes that are not valid in a UTF-8 file pass through, for the reader to report with their line.
pub(crate) fn decoded(input: impl Read, encoding: Encoding) -> impl BufRead {
    let other = Some(encoding.0).filter(|encoding| *encoding != encoding_rs::UTF_8);
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(other).utf8_passthru(true).bom_override(true).strip_bom(true);
    BufReader::with_capacity(CHUNK_BYTES, decoder.build(input))
}

pub(crate) fn decode_all(bytes: &[u8], encoding: Encoding) -> Result<Cow<'_, str>, Malformed> {
    let (text, _, had_errors) = encoding.0.decode(bytes);
    if had_errors {
        let mut lines = LineCounter::default();
        lines.pass(text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().as_bytes());
        return Err(Malformed::at(lines.line(), NOT_TEXT));
    }
    Ok(text)
}

/// The text of a small file, however it is encoded.
pub fn read_text(bytes: &[u8]) -> Result<String, Malformed> {
    decode_all(bytes, encoding_of(bytes, &ReadOptions::default())?).map(String::from)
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

    pub(crate) fn pass_whole_lines(&mut self, count: u64) {
        self.ended += count;
        self.after_return &= count == 0;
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
pub(crate) fn numbered_lines(mut text: &str) -> impl Iterator<Item = (u64, &str)> {
    (1..).zip(std::iter::from_fn(move || {
        let length = memchr::memchr2(b'\n', b'\r', text.as_bytes());
        let (line, rest) = text.split_at(length.or((!text.is_empty()).then_some(text.len()))?);
        // A file that was converted twice has two returns before each feed.
        let ends = ["\n", "\r\n", "\r\r\n", "\r"];
        text = ends.iter().find_map(|end| rest.strip_prefix(end)).unwrap_or_default();
        Some(line)
    }))
}

/// Single spaces in place of every run of white space and control characters.
pub(crate) fn one_line(text: &str) -> Text {
    let text = text.trim_ascii();
    let bytes = text.as_bytes();
    // With no early exit, these loops run on many bytes at once.
    let is_printable = bytes.iter().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    let pairs = bytes.iter().zip(bytes.get(1..).unwrap_or_default());
    if is_printable && !pairs.fold(false, |any, (a, b)| any | (*a == b' ') & (*b == b' ')) {
        return text.into();
    }
    let mut line = Text::with_capacity(text.len());
    let add = |word| append(&mut line, word);
    match is_printable {
        true => text.split_ascii_whitespace().for_each(add),
        false => {
            text.split(|letter: char| letter.is_whitespace() || letter.is_control()).for_each(add)
        }
    }
    line
}

/// [`one_line`] of several pieces, with a space between them.
pub(crate) fn joined<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Text {
    let mut pieces = pieces.into_iter().map(one_line);
    let first = pieces.next().unwrap_or_default();
    pieces.fold(first, |mut line, piece| {
        append(&mut line, &piece);
        line
    })
}

pub(crate) fn append(line: &mut Text, words: &str) {
    if !line.is_empty() && !words.is_empty() {
        line.push(' ');
    }
    line.push_str(words);
}
