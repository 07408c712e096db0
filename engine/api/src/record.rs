//! Records: raw bytes as they arrived.

mod origin;

pub use origin::{Header, Layout, Origin, TableSettings};

use crate::Timestamp;
use std::sync::{Arc, LazyLock};

/// A record's place in the master log. As a position it means "everything below this".
pub type Offset = u64;

/// The size of the largest record that can be appended.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// A record of the master log.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Its place in the log.
    pub offset: Offset,
    /// When it was appended. Append times never decrease.
    pub appended: Timestamp,
    /// The file or source that it came from.
    pub origin: &'a Origin,
    /// Its key, if its source or its topic's config gave it one.
    pub key: Option<&'a [u8]>,
    /// The record itself.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// A record with no key, whose origin has no name.
    pub fn new(offset: Offset, appended: Timestamp, bytes: &'a [u8]) -> Self {
        static NAMELESS: LazyLock<Origin> = LazyLock::new(Origin::default);
        Self { offset, appended, origin: &NAMELESS, key: None, bytes }
    }

    /// The line of its file or request on which it begins, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.origin.line(self.offset)
    }

    /// Where it came from, for messages: `sales.csv, line 7`.
    pub fn place(&self) -> String {
        let name = self.origin.name();
        self.line().map_or_else(|| name.into(), |line| format!("{name}, line {line}"))
    }
}

/// Records on their way into the master log.
#[derive(Clone, Debug, Default)]
pub struct Records {
    /// Each record's key, if any, then its bytes.
    bytes: Vec<u8>,
    /// Of each record without its key. One of 4 GiB or more is refused before its length matters.
    lengths: Vec<u32>,
    /// Stops short after the last record that has a key.
    key_lengths: Vec<Option<usize>>,
    layout: Layout,
    /// The number of bits that are set in the layout.
    skipped_lines: usize,
    replaces_last: bool,
    replaced_count: u64,
}

impl Records {
    /// No records, with room for `bytes` of them.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Says that all of these records are rows of a table under this header, with an ASCII `separator` between cells.
    pub fn set_header(&mut self, row: impl Into<Vec<u8>>, separator: u8) {
        self.share_header(Arc::new(Header::new(separator, row)));
    }

    /// The same, with a header that other records have too.
    #[doc(hidden)]
    pub fn share_header(&mut self, header: Arc<Header>) {
        self.layout.header = Some(header);
    }

    /// Gives the records line numbers, one each from `line` on. To be called before any is added.
    pub fn number_from(&mut self, line: u64) {
        self.layout.line = line;
    }

    /// Counts a line on which no record begins.
    pub fn skip_line(&mut self) {
        if self.layout.line == 0 {
            return;
        }
        if self.is_empty() {
            self.layout.line += 1;
        } else {
            let bit = self.len() + self.skipped_lines;
            self.layout.skipped.resize(bit / 8 + 1, 0);
            self.layout.skipped[bit / 8] |= 1 << (bit % 8);
            self.skipped_lines += 1;
        }
    }

    /// The line number that the next record would get, or 0 if they get none.
    #[inline]
    #[doc(hidden)]
    pub fn next_line(&self) -> u64 {
        if self.layout.line == 0 { 0 } else { self.layout.line + (self.len() + self.skipped_lines) as u64 }
    }

    /// Says that the last records that this spout gave were half written, and that these begin with them in full. Those
    /// are then excluded, in the same step as these are appended.
    #[doc(hidden)]
    pub fn replace_last(&mut self) {
        self.replaces_last = true;
    }

    /// Whether `replace_last` was called.
    #[doc(hidden)]
    pub fn replaces_last(&self) -> bool {
        self.replaces_last
    }

    /// Says that these begin a new version of their source, whose last `count` records are then excluded, in the same
    /// step as these are appended.
    #[doc(hidden)]
    pub fn replace_earlier(&mut self, count: u64) {
        self.replaced_count = count;
    }

    /// The `count` of `replace_earlier`, or 0.
    #[doc(hidden)]
    pub fn get_replaced_count(&self) -> u64 {
        self.replaced_count
    }

    /// Their header and line numbers.
    #[doc(hidden)]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Adds a record.
    #[inline]
    pub fn push(&mut self, record: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(record.as_ref());
        self.lengths.push(u32::try_from(record.as_ref().len()).unwrap_or(u32::MAX));
    }

    /// Adds a record with a key.
    pub fn push_keyed(&mut self, key: impl AsRef<[u8]>, record: impl AsRef<[u8]>) {
        self.key_lengths.resize(self.lengths.len(), None);
        self.key_lengths.push(Some(key.as_ref().len()));
        self.bytes.extend_from_slice(key.as_ref());
        self.push(record);
    }

    /// Adds each line that is not blank, without its LF or CRLF. The last line needs no ending.
    pub fn push_lines(&mut self, text: &[u8]) {
        self.bytes.reserve(text.len());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
            let line = &text[start..end];
            if !line.iter().all(|byte| matches!(byte, b' ' | b'\t'..=b'\r')) {
                self.push(line.strip_suffix(b"\r").unwrap_or(line));
            } else if end < text.len() {
                self.skip_line();
            }
            start = end + 1;
        }
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// The size of all records and keys.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Each record's key and bytes.
    pub fn iter(&self) -> impl Iterator<Item = (Option<&[u8]>, &[u8])> {
        let mut rest = &self.bytes[..];
        self.lengths.iter().enumerate().map_while(move |(index, &length)| {
            let key = self.key_lengths.get(index).copied().flatten().and_then(|length| rest.split_off(..length));
            Some((key, rest.split_off(..length as usize)?))
        })
    }

    /// The first of every `step` records, none of which may have a key.
    #[doc(hidden)]
    pub fn iter_every(&self, step: usize) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lengths.chunks(step).map_while(move |lengths| {
            let size = lengths.iter().map(|&length| length as usize).sum::<usize>();
            rest.split_off(..size)?.get(..lengths[0] as usize)
        })
    }

    /// Whether any record has a key.
    #[doc(hidden)]
    pub fn has_keys(&self) -> bool {
        !self.key_lengths.is_empty()
    }

    /// Each record's key, if any, then its bytes, with nothing between them.
    #[doc(hidden)]
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
