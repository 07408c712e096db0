//! Cutting a text into records: its lines, or the rows of a table.

use crate::table::{Rows, TotalsCheck, find_totals_candidate};
use eyewall_api::{Error, Header, Records, Result, TableSettings};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Cuts a whole text into records that know their line numbers. With `columns`, which are what `Plan::columns` gives
/// for the topic, it is a table with one header. Otherwise each line that is not blank is a record.
///
/// ```
/// let columns = ["city".to_owned()];
/// let rows = eyewall_spouts::cut(b"Sales\n\nCity;Note\nOslo;\"two\nlines\"\n", Some(&columns)).unwrap();
/// assert_eq!(rows.iter().collect::<Vec<_>>(), [(None, &b"Oslo;\"two\nlines\""[..])]);
/// assert_eq!(rows.layout().header().unwrap().row, b"City;Note");
/// ```
pub fn cut(text: &[u8], columns: Option<&[String]>) -> Result<Records> {
    let table = columns.map(|columns| TableFormat { columns: columns.into(), settings: TableSettings::default() });
    Ok(cut_request(text, table.as_ref())?.0)
}

/// How a topic's input is cut into the rows of a table.
#[derive(Clone, Debug)]
pub struct TableFormat {
    /// What `Plan::columns` gives for the topic.
    pub columns: Vec<String>,
    /// The topic's settings.
    pub settings: TableSettings,
}

/// As [`cut`], and also returns a message for the sender if the last row is labelled as a total.
pub fn cut_request(text: &[u8], table: Option<&TableFormat>) -> Result<(Records, Option<String>)> {
    let mut note = None;
    if let Some(offset) = table.and_then(|_| find_totals_candidate(text))
        && let Ok(records) = cut_whole_text(&text[..offset], table)
        && let Some(header) = records.layout().header().cloned()
    {
        let mut check = TotalsCheck::new(&header);
        check.add_rows(&records);
        match check.evaluate(&text[offset..], records.next_line()) {
            (true, message) => return Ok((records, message)),
            (false, message) => note = message,
        }
    }
    Ok((cut_whole_text(text, table).map_err(Error::reject)?, note))
}

fn cut_whole_text(text: &[u8], table: Option<&TableFormat>) -> std::result::Result<Records, String> {
    let mut cutter = Cutter::new(table, Cursor::start())?;
    let (records, len) = cutter.cut(text, true)?;
    cutter.end()?;
    if len < text.len() {
        let line = cutter.cursor.line;
        cutter.cut(&text[len..], true)?;
        return Err(format!("line {line}: another header begins here; send each table by itself"));
    }
    Ok(records)
}

/// All that cutting the rest of a text depends on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cursor {
    /// The number of the next line. It is 0, for unknown, in positions that were stored without one.
    pub line: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<Arc<Header>>,
    /// The last row ended in a CR, to which a LF would belong.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_cr: bool,
}

impl Cursor {
    pub fn start() -> Self {
        Self { line: 1, ..Self::default() }
    }
}

/// Cuts a text that comes in parts.
pub(crate) struct Cutter {
    pub cursor: Cursor,
    rows: Option<Rows>,
}

impl Cutter {
    pub fn new(table: Option<&TableFormat>, mut cursor: Cursor) -> std::result::Result<Self, String> {
        Ok(Self { rows: table.map(|table| Rows::new(table, &mut cursor)).transpose()?, cursor })
    }

    /// Whether these bytes, after those that were left uncut, can complete a record.
    pub fn may_end(&self, fresh: &[u8]) -> bool {
        match &self.rows {
            None => memchr::memchr(b'\n', fresh),
            Some(Rows { in_quotes: true, .. }) => memchr::memchr(b'"', fresh),
            Some(_) => memchr::memchr2(b'\n', b'\r', fresh),
        }
        .is_some()
    }

    /// The whole records at the start of `text`, and the length that they take up. With `last`, the text ends one.
    pub fn cut(&mut self, text: &[u8], last: bool) -> std::result::Result<(Records, usize), String> {
        let mut records = Records::default();
        records.number_from(self.cursor.line);
        let len = match &mut self.rows {
            Some(rows) => rows.cut(text, last, &mut self.cursor, &mut records)?,
            None => {
                let len = if last { text.len() } else { memchr::memrchr(b'\n', text).map_or(0, |at| at + 1) };
                records.push_lines(&text[..len]);
                len
            }
        };
        self.cursor.line = records.next_line();
        Ok((records, len))
    }

    /// Whether the last text was left uncut within quotes.
    pub fn in_quotes(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows.in_quotes)
    }

    /// Fails if the text may not end here.
    pub fn end(&self) -> std::result::Result<(), String> {
        self.rows.as_ref().map_or(Ok(()), |rows| rows.end(self.cursor.line))
    }
}
