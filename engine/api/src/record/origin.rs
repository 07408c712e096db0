//! Where records came from. It is kept once for all that were appended together.

use super::Offset;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

/// The row of a table that names its columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The ASCII character between cells.
    pub separator: u8,
    /// The row as it arrived.
    #[serde(with = "serde_bytes")]
    pub row: Vec<u8>,
    /// Whether quotes are plain text, in this row and in those under it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub literal_quotes: bool,
}

/// A topic's settings for cutting a table into rows.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableSettings {
    /// Whether quotes enclose cells. With `None` they do, but rows that could be read either way are refused.
    pub quoting: Option<bool>,
    /// Regular expressions for the rows to leave out. With `None`, a table that has subtotals is refused.
    pub skip_rows: Option<Vec<String>>,
}

/// In the byte of `Header::encode_dialect`. No ASCII separator has this bit.
const LITERAL_QUOTES_BIT: u8 = 0x80;

impl Header {
    /// The header `row`, with the ASCII `separator` between cells.
    pub fn new(separator: u8, row: impl Into<Vec<u8>>) -> Self {
        Self { separator, row: row.into(), literal_quotes: false }
    }

    /// All fields but `row` as one byte, which precedes the row in a Kafka record header.
    #[doc(hidden)]
    pub fn encode_dialect(&self) -> u8 {
        self.separator | if self.literal_quotes { LITERAL_QUOTES_BIT } else { 0 }
    }

    /// The inverse of `encode_dialect`.
    #[doc(hidden)]
    pub fn from_dialect(dialect: u8, row: &[u8]) -> Self {
        Self { literal_quotes: dialect & LITERAL_QUOTES_BIT != 0, ..Self::new(dialect & !LITERAL_QUOTES_BIT, row) }
    }
}

/// How consecutive records stood in the text that they were cut from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// The line on which the first begins, or 0 if they have no line numbers.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) line: u64,
    /// A bit for each line from there on, lowest first, set if no record begins on it. Stops short after the last that
    /// is set, so a text with a record on each line needs none.
    #[serde(with = "serde_bytes", skip_serializing_if = "Vec::is_empty")]
    pub(super) skipped: Vec<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) header: Option<Arc<Header>>,
}

fn is_zero(line: &u64) -> bool {
    *line == 0
}

impl Layout {
    /// Their header, if they are rows of a table.
    pub fn header(&self) -> Option<&Arc<Header>> {
        self.header.as_ref()
    }
}

/// The file or source of records that were appended together.
#[derive(Debug, Default)]
pub struct Origin {
    name: String,
    first: Offset,
    layout: Layout,
    /// For each skipped line, the number of records above it. Only messages need it.
    records_above: OnceLock<Vec<u64>>,
    /// If they are in the wrong partition of a cluster: why keyed bolts and views that merge in order reject them.
    #[doc(hidden)]
    pub stray: Option<String>,
}

impl Origin {
    /// The origin of records whose offsets begin at `first`.
    pub fn new(name: impl Into<String>, first: Offset, layout: Layout) -> Self {
        Self { name: name.into(), first, layout, records_above: OnceLock::new(), stray: None }
    }

    /// The name of the file or source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The header, if the records are rows of a table.
    #[inline]
    pub fn header(&self) -> Option<&Arc<Header>> {
        self.layout.header()
    }

    pub(super) fn line(&self, offset: Offset) -> Option<u64> {
        let Layout { line: first_line @ 1.., skipped, .. } = &self.layout else { return None };
        let records_above = self.records_above.get_or_init(|| {
            let lines = (0..skipped.len() * 8).filter(|line| skipped[line / 8] >> (line % 8) & 1 == 1);
            lines.enumerate().map(|(skipped_above, line)| (line - skipped_above) as u64).collect()
        });
        let index = offset.checked_sub(self.first)?;
        Some(first_line + index + records_above.partition_point(|&above| above <= index) as u64)
    }
}

#[cfg(test)]
mod golden {
    use super::*;

    eyewall_golden::pin_types!(record_layout: Layout);
}
