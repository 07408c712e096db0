//! Cutting a text into rows.

use super::BOM;
use super::cells::{Cells, Fault, MAX_COLUMNS};
use super::header::{Candidate, Finder};
use super::names::Names;
use super::quoting::is_ambiguous;
use super::subtotals::{Detection, SubtotalDetector};
use crate::cut::{Cursor, TableFormat};
use eyewall_api::{Header, Records};
use memchr::{memchr2, memchr3};
use regex::bytes::RegexSet;
use std::{ops::RangeInclusive, sync::Arc};

/// A header is stored with each batch of its rows.
const MAX_HEADER_BYTES: usize = 256 << 10;
const QUOTING_HINT: &str = "if quotes are plain text, set `quoting = false` for the topic";

pub(crate) struct Rows {
    finder: Finder,
    /// Splits rows under the present header, which allows these numbers of cells.
    table: Option<(Cells, RangeInclusive<usize>)>,
    /// Whether the last text ended within quotes.
    pub in_quotes: bool,
    quoting: Option<bool>,
    skip_rows: Option<RegexSet>,
    /// Until it has decided, and unless the topic sets `skip_rows`.
    subtotal_detector: Option<SubtotalDetector>,
}

impl Rows {
    pub fn new(TableFormat { columns, settings }: &TableFormat, cursor: &mut Cursor) -> Result<Self, String> {
        let literal_quotes = settings.quoting == Some(false);
        let finder = Finder::new(columns, literal_quotes);
        let skip_rows = settings.skip_rows.as_ref().map(RegexSet::new).transpose();
        let skip_rows = skip_rows.map_err(|error| format!("`skip_rows` is not valid: {error}"))?;
        let quoting = settings.quoting;
        let mut rows = Self { finder, table: None, in_quotes: false, quoting, skip_rows, subtotal_detector: None };
        if let Some(header) = &mut cursor.header {
            // The setting may have changed since the rows above were read.
            Arc::make_mut(header).literal_quotes = literal_quotes;
            rows.adopt(&Names::of(header)?.0, header);
        }
        Ok(rows)
    }

    fn adopt(&mut self, names: &Names, header: &Header) {
        self.finder.adopt(names, header.separator);
        self.table = Some((Cells::for_header(header), names.named()..=names.written.len()));
        self.subtotal_detector = self.skip_rows.is_none().then(SubtotalDetector::default);
    }

    /// Adds the rows at the start of `text`, up to another header, and returns their length. With `last`, the text
    /// ends a row. What comes before a failure is returned first, unless that is a subtotal.
    pub fn cut(&mut self, text: &[u8], last: bool, cursor: &mut Cursor, out: &mut Records) -> Result<usize, String> {
        let mut at = usize::from(cursor.after_cr && text.starts_with(b"\n"));
        while let Some((len, breaks)) = self.row(&text[at..], last) {
            let row = &text[at..at + len];
            let line = out.next_line();
            let row_count = out.len();
            let checked = if breaks > 0 { self.check_quoting(row, line, breaks) } else { Ok(()) };
            match checked.and_then(|()| self.take(row, cursor, out)) {
                Ok(true) => (0..breaks).for_each(|_| out.skip_line()),
                Err(problem) if out.is_empty() => return Err(problem),
                _ => break,
            }
            if self.subtotal_detector.is_some() && out.len() > row_count {
                self.check_subtotal(row, line, cursor)?;
            }
            at = text.len().min(at + len + if text[at + len..].starts_with(b"\r\n") { 2 } else { 1 });
        }
        if let Some(ending) = text[..at].last() {
            cursor.after_cr = *ending == b'\r';
        }
        if let Some(header) = &cursor.header {
            out.share_header(header.clone());
        }
        Ok(at)
    }

    /// Fails if `row`, which begins on `line` and has line breaks, could also be several rows.
    fn check_quoting(&self, row: &[u8], line: u64, break_count: usize) -> Result<(), String> {
        let Some((cells, width)) = self.table.as_ref().filter(|_| self.quoting.is_none()) else { return Ok(()) };
        if !width.clone().any(|width| is_ambiguous(row, cells.separator, width)) {
            return Ok(());
        }
        Err(format!(
            "lines {line} to {} are either one row with a quoted cell, or several rows; {QUOTING_HINT}, and otherwise \
             `quoting = true`",
            line + break_count as u64
        ))
    }

    /// Fails if `row`, which begins on `line`, is a subtotal.
    fn check_subtotal(&mut self, row: &[u8], line: u64, cursor: &Cursor) -> Result<(), String> {
        let Some((detector, header)) = self.subtotal_detector.as_mut().zip(cursor.header.as_ref()) else {
            return Ok(());
        };
        match detector.check_row(row, header) {
            Detection::Undecided => {}
            Detection::NoSubtotals => self.subtotal_detector = None,
            Detection::Subtotal => {
                return Err(format!(
                    "line {line} is a subtotal, which would count the rows above it twice; to leave such rows out, \
                     set the topic's `skip_rows` to regular expressions that match them, such as ['(?i)total']; to \
                     keep them, set `skip_rows = []`"
                ));
            }
        }
        Ok(())
    }

    /// For a text that has ended.
    pub fn end(&self, line: u64) -> Result<(), String> {
        match self.table {
            _ if self.in_quotes => Err(format!("line {line}: a quote is opened and never closed; {QUOTING_HINT}")),
            None => self.finder.end(),
            Some(_) => Ok(()),
        }
    }

    /// The length of the first row, and the number of line breaks within it, if all of it is there.
    #[inline]
    fn row(&mut self, text: &[u8], last: bool) -> Option<(usize, usize)> {
        self.in_quotes = false;
        let whole = (last && !text.is_empty()).then_some(text.len());
        let first = memchr3(b'\n', b'\r', b'"', text).or(whole)?;
        if text.get(first) != Some(&b'"') {
            return Some((first, 0));
        }
        let line = memchr2(b'\n', b'\r', text).or(whole)?;
        let (cells, most, least) = match &mut self.table {
            Some((cells, width)) => (cells, *width.end(), *width.start()),
            None => (self.finder.splitter_for(&text[..line])?, MAX_COLUMNS, 0),
        };
        match cells.split(text, most) {
            Ok(len) if len == line => Some((line, 0)),
            Ok(len) if len == text.len() && !last => None,
            Ok(len) if cells.len() >= least => {
                let is_break = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
                Some((len, memchr::memchr2_iter(b'\n', b'\r', &text[..len]).filter(is_break).count()))
            }
            Err(Fault::OpenQuote) => {
                self.in_quotes = true;
                None
            }
            // Lines are joined only into a well-formed row. So a stray quote spoils its own line and no other.
            _ => Some((line, 0)),
        }
    }

    /// Returns false, having taken nothing, if `out` is under another header than this row begins.
    #[inline]
    fn take(&mut self, row: &[u8], cursor: &mut Cursor, out: &mut Records) -> Result<bool, String> {
        let separator = self.table.as_ref().map(|(cells, _)| cells.separator);
        let is_filler = |byte: &u8| separator.map_or(b",;|".contains(byte), |separator| separator == *byte);
        if row.iter().all(|byte| byte.is_ascii_whitespace() || is_filler(byte) || matches!(byte, b'"' | 0x1a))
            && row.split(is_filler).all(|cell| matches!(cell.trim_ascii(), b"" | b"\"\"" | b"\x1a"))
        {
            out.skip_line();
            return Ok(true);
        }
        let (line, bare) = (out.next_line(), row.strip_prefix(BOM).unwrap_or(row));
        let found = match &self.table {
            None if row.len() > MAX_HEADER_BYTES => {
                return Err(format!("line {line} is longer than the {MAX_HEADER_BYTES} bytes that a header may have"));
            }
            None => self.finder.first(bare, line)?,
            Some(_) if row.len() > MAX_HEADER_BYTES => None,
            // In a table of one column, it may as well be a value.
            Some((_, width))
                if *width.start() > 1 && cursor.header.as_ref().is_some_and(|header| header.row == bare) =>
            {
                out.skip_line();
                return Ok(true);
            }
            Some((cells, _)) => self.finder.next(bare, cells.separator, line)?,
        };
        match found {
            Some(Candidate { header, names, .. }) if cursor.header.as_deref() != Some(&header) => {
                if !out.is_empty() {
                    return Ok(false);
                }
                self.adopt(&names, &header);
                cursor.header = Some(Arc::new(header));
                out.skip_line();
            }
            None if self.skip_rows.as_ref().is_some_and(|patterns| patterns.is_match(row)) => out.skip_line(),
            None if self.table.is_some() => out.push(row),
            _ => out.skip_line(),
        }
        Ok(true)
    }
}
