//! A file's bytes, and what is inside its gzip or zip.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use crate::Malformed;

/// For a file that is read into memory, and for all that an archive in memory unpacks to.
pub const MAX_FILE_BYTES: u64 = 512 << 20;
/// An archive on disk may unpack to more than [`MAX_FILE_BYTES`], up to this many times its size.
const MAX_RATIO: u64 = 100;
const MAX_MEMBERS: usize = 10_000;
/// Such as a zip of gzipped files.
const MAX_NESTING: usize = 2;

/// It can be read any number of times.
#[derive(Debug)]
pub(crate) enum Input<'a> {
    Borrowed(&'a [u8]),
    Unpacked(Bytes),
    /// The length is fixed at the start, so that every pass reads the same rows of a growing file.
    File(File, u64),
}

pub(crate) trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

/// What the first bytes say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Gzip,
    Zip,
    Workbook,
    Parquet,
    Pdf,
    /// An `.xls` or `.ods` file, or a workbook with a password.
    OtherWorkbook,
    Text,
}

/// A file that is no archive.
#[derive(Debug)]
pub(crate) struct Member<'a> {
    /// Empty unless it was in a zip.
    pub name: String,
    pub container: Container,
    pub input: Input<'a>,
}

impl<'a> Input<'a> {
    pub fn of_file(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self::File(file, length))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File(_, length) => *length,
            _ => self.in_memory().map_or(0, |bytes| bytes.len() as u64),
        }
    }

    pub fn in_memory(&self) -> Option<&[u8]> {
        match self {
            Self::Borrowed(bytes) => Some(bytes),
            Self::Unpacked(bytes) => Some(bytes),
            Self::File(..) => None,
        }
    }

    /// From the start. The readers of a file share their place in it, so use one at a time.
    pub fn reader(&self) -> io::Result<Box<dyn Seekable + 'a>> {
        Ok(match self {
            Self::Borrowed(bytes) => Box::new(Cursor::new(*bytes)),
            Self::Unpacked(bytes) => Box::new(Cursor::new(bytes.clone())),
            Self::File(file, _) => {
                let mut file = file.try_clone()?;
                file.rewind()?;
                Box::new(BufReader::new(file))
            }
        })
    }

    /// The files inside it, in the order of their names, or else itself.
    pub fn members(self) -> Result<Vec<Member<'a>>, Malformed> {
        let limit = match self {
            Self::File(_, length) => MAX_FILE_BYTES.max(length.saturating_mul(MAX_RATIO)),
            _ => MAX_FILE_BYTES,
        };
        let mut unpacking = Unpacking { limit, left: limit, members: Vec::new() };
        unpacking.take(String::new(), self, 0)?;
        let mut members = unpacking.members;
        members.sort_by(|a, b| a.name.cmp(&b.name));
        if members.is_empty() {
            return Err(Malformed::whole_file("is an archive that holds no data; export it again"));
        }
        Ok(members)
    }

    /// For readers that take one table.
    pub fn only_member(self) -> Result<Member<'a>, Malformed> {
        let [member] = <[_; 1]>::try_from(self.members()?).map_err(|members| {
            Malformed::whole_file(format!(
                "is an archive of {} files; unpack it, and give one at a time",
                members.len()
            ))
        })?;
        Ok(member)
    }

    fn container(&self) -> Result<Container, Malformed> {
        let mut start = Vec::new();
        self.reader()?.take(8).read_to_end(&mut start)?;
        Ok(match start[..] {
            [0x1f, 0x8b, ..] => Container::Gzip,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                let archive = self.archive()?;
                let has = |name| archive.index_for_name(name).is_some();
                match (has("xl/workbook.xml"), has("xl/workbook.bin") || has("mimetype")) {
                    (true, _) => Container::Workbook,
                    (_, true) => Container::OtherWorkbook,
                    _ => Container::Zip,
                }
            }
            [b'P', b'A', b'R', b'1', ..=0x1f, ..] => Container::Parquet,
            [b'%', b'P', b'D', b'F', ..] => Container::Pdf,
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Container::OtherWorkbook,
            _ => Container::Text,
        })
    }

    fn archive(&self) -> Result<ZipArchive<Box<dyn Seekable + 'a>>, Malformed> {
        let archive = ZipArchive::new(self.reader()?).map_err(damaged_archive)?;
        if archive.has_duplicate_names() {
            return Err(Malformed::whole_file(
                "is an archive with two files of one name; unpack it",
            ));
        }
        Ok(archive)
    }

    /// Refuses a workbook whose parts are larger than `limit`, whatever sizes it declares.
    pub fn check_unpacked_size(&self, limit: u64) -> Result<(), Malformed> {
        let (mut archive, mut left) = (self.archive()?, limit);
        check_declared_size(&archive, limit, limit)?;
        for at in 0..archive.len() {
            let part = archive.by_index(at).map_err(damaged_archive)?;
            let size =
                io::copy(&mut part.take(left + 1), &mut io::sink()).map_err(damaged_archive)?;
            left = left.checked_sub(size).ok_or_else(|| too_large(limit))?;
        }
        Ok(())
    }
}

struct Unpacking<'a> {
    limit: u64,
    left: u64,
    members: Vec<Member<'a>>,
}

impl<'a> Unpacking<'a> {
    fn take(&mut self, name: String, input: Input<'a>, depth: usize) -> Result<(), Malformed> {
        match input.container().map_err(|malformed| malformed.within(&name))? {
            Container::Gzip | Container::Zip if depth == MAX_NESTING => {
                let cause = format!("has archives more than {MAX_NESTING} deep; unpack it");
                return Err(Malformed::whole_file(cause));
            }
            Container::Gzip => {
                let content = self.unpack(MultiGzDecoder::new(input.reader()?), &input)?;
                self.take(name, content, depth + 1)?;
            }
            Container::Zip => {
                let mut archive = input.archive()?;
                check_declared_size(&archive, self.left, self.limit)?;
                for at in 0..archive.len() {
                    let file = archive.by_index(at).map_err(damaged_archive)?;
                    let inner = crate::text::one_line(&file.name().map_err(damaged_archive)?);
                    // Archivers add hidden files of their own.
                    let is_hidden =
                        inner.rsplit('/').next().is_some_and(|last| last.starts_with('.'));
                    if !file.is_dir() && !is_hidden {
                        let inner =
                            if name.is_empty() { inner.into() } else { format!("{name}/{inner}") };
                        let content = self.unpack(file, &input)?;
                        self.take(inner, content, depth + 1)?;
                    }
                }
            }
            // Banks send the printed statement along.
            Container::Pdf if !name.is_empty() => {}
            _ if self.members.len() == MAX_MEMBERS => return Err(too_many_files()),
            container => self.members.push(Member { name, container, input }),
        }
        Ok(())
    }

    /// Into memory or onto the disk, wherever its archive is.
    fn unpack(&mut self, content: impl Read, archive: &Input<'_>) -> Result<Input<'a>, Malformed> {
        let mut content = content.take(self.left + 1);
        let unpacked = if archive.in_memory().is_some() {
            let mut bytes = Vec::new();
            content.read_to_end(&mut bytes).map_err(damaged_archive)?;
            Input::Unpacked(bytes.into())
        } else {
            let mut file = tempfile::tempfile()?;
            io::copy(&mut content, &mut file).map_err(damaged_archive)?;
            Input::of_file(file)?
        };
        self.left = self.left.checked_sub(unpacked.len()).ok_or_else(|| too_large(self.limit))?;
        Ok(unpacked)
    }
}

fn check_declared_size(
    archive: &ZipArchive<impl Read + Seek>,
    left: u64,
    limit: u64,
) -> Result<(), Malformed> {
    match archive.decompressed_size() {
        _ if archive.len() > MAX_MEMBERS => Err(too_many_files()),
        Some(size) if size > left.into() => Err(too_large(limit)),
        _ => Ok(()),
    }
}

fn too_many_files() -> Malformed {
    Malformed::whole_file(format!("is an archive of over {MAX_MEMBERS} files; split it"))
}

pub(crate) fn too_large(limit: u64) -> Malformed {
    Malformed::whole_file(format!(
        "unpacks to more than {} MiB; export a shorter period",
        limit >> 20
    ))
}

fn damaged_archive(error: impl std::fmt::Display) -> Malformed {
    Malformed::whole_file(format!("cannot be unpacked ({error}); get it again, without a password"))
}
