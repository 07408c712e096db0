//! Positions in files, and whether a file begins with what was read up to one.

use super::digest::{Digest, Digester, START_BYTES};
use super::read_text;
use super::similarity::RecordSample;
use super::sources::{Sources, Trace};
use crate::cut::Cursor;
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::{fs::File, os::unix::fs::MetadataExt, time::SystemTime};
use twox_hash::XxHash3_64;

/// Two files may share less than this by chance. One line of an access log is more.
pub(super) const TELLING_BYTES: u64 = 48;

/// A file's number and, since numbers are reused, the time of its creation.
pub(super) type Inode = (u64, SystemTime);

/// How far a file has been read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FilePosition {
    /// Where it was at the time.
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    /// How many records it has given.
    pub records: u64,
    pub(super) inode: Option<Inode>,
    pub(super) encoding: Option<String>,
    pub(super) read: Digest,
    /// How many of those bytes are a last line or row that had no newline.
    pub(super) open_line: u64,
    /// As it was before that line.
    #[serde(default)]
    pub(super) cursor: Cursor,
    /// A hash of its first line, and when it had last been written. These tell a copy that is shorter than what was read.
    #[serde(default)]
    pub(super) first_line: u64,
    #[serde(default)]
    pub(super) modified: Option<SystemTime>,
    /// When it was last opened for reading, which orders the sources of one path.
    #[serde(default)]
    pub(super) read_at: Option<SystemTime>,
    /// These two tell an edited version from another file.
    #[serde(default)]
    pub(super) prefix_hashes: Vec<u16>,
    #[serde(default)]
    pub(super) sample: RecordSample,
    /// How many records of an earlier version the next records replace. It is 0 wherever a position is stored.
    #[serde(skip)]
    pub(super) pending_replacement: u64,
}

impl FilePosition {
    pub(super) fn get_encoding(&self) -> Option<&'static Encoding> {
        self.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()))
    }

    /// The start of a version of the file whose records replace all that were read up to `self`.
    pub(super) fn start_replacement(&self) -> Self {
        Self {
            read: Digester::default().digest(),
            cursor: Cursor::start(),
            pending_replacement: self.records + self.pending_replacement,
            ..Self::default()
        }
    }
}

/// A path need not be UTF-8.
mod path_bytes {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::{ffi::OsString, path::Path, path::PathBuf};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

pub(super) fn inode(path: &Path) -> Option<Inode> {
    path.metadata().and_then(|metadata| Ok((metadata.ino(), metadata.created()?))).ok()
}

pub(super) fn still_there(position: &FilePosition) -> bool {
    position.path.is_file() && begins_with(&position.path, position.get_encoding(), position)
}

/// Whether the file can be read, and begins with the position's bytes.
pub(super) fn begins_with(path: &Path, encoding: Option<&'static Encoding>, position: &FilePosition) -> bool {
    let found = |file| matches_among(file, encoding, std::slice::from_ref(position), |_| vec![0]);
    File::open(path).and_then(found).is_ok_and(|found| !found.is_empty())
}

/// Whether the file at `original` can be read, and begins with all that can be read of `copy`.
pub(super) fn is_start_of(copy: impl Read, original: &Path, encoding: Option<&'static Encoding>) -> bool {
    let compare = || -> io::Result<bool> {
        let mut original = read_text(File::open(original)?, encoding)?;
        let (mut copy, mut same) = (BufReader::new(read_text(copy, encoding)?), Vec::new());
        // One that is half compressed ends in an error.
        while let Ok(part @ [_, ..]) = copy.fill_buf() {
            same.resize(part.len(), 0);
            original.read_exact(&mut same)?;
            if same != part {
                return Ok(false);
            }
            copy.consume(same.len());
        }
        Ok(true)
    };
    compare().unwrap_or(false)
}

/// The indices of the sources whose bytes the file begins with, shortest first.
pub(super) fn matches(
    file: impl Read,
    encoding: Option<&'static Encoding>,
    sources: &Sources,
) -> io::Result<Vec<usize>> {
    // What was read from a source may end anywhere in the file's start.
    matches_among(file, encoding, sources.positions(), |start| {
        let hashes = sources.start_lengths.range(..=start.len()).map(|&len| XxHash3_64::oneshot(&start[..len]));
        hashes.flat_map(|hash| sources.with(Trace::StartHash(hash))).collect()
    })
}

/// The same, of those that `candidates` names when it is shown the file's start.
fn matches_among(
    file: impl Read,
    encoding: Option<&'static Encoding>,
    known: &[FilePosition],
    candidates: impl FnOnce(&[u8]) -> Vec<usize>,
) -> io::Result<Vec<usize>> {
    let (mut text, mut start) = (read_text(file, encoding)?, Vec::new());
    text.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    let whole_start = XxHash3_64::oneshot(&start);
    let begins_alike = |&index: &usize| match known[index].read {
        Digest { bytes: START_BYTES.., start_hash, .. } => whole_start == start_hash,
        Digest { bytes, start_hash, .. } => start.get(..bytes as usize).map(XxHash3_64::oneshot) == Some(start_hash),
    };
    let mut candidates: Vec<_> = candidates(&start).into_iter().filter(begins_alike).collect();
    candidates.sort_by_key(|&index| (known[index].read.bytes, index));
    let (mut text, mut digester, mut found) = (start.chain(text), Digester::default(), Vec::new());
    for index in candidates {
        digester.advance(&mut text, known[index].read.bytes)?;
        found.extend((digester.digest() == known[index].read).then_some(index));
    }
    Ok(found)
}

#[cfg(test)]
mod golden {
    use super::*;

    eyewall_golden::pin_types!(file_position: FilePosition = [("os string", eyewall_golden::json!({"Unix": [97, 255]}))]);
}
