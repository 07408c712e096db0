//! Tables as JSON Lines and as CSV.

use super::blocks::{self, Block, Push, Size};
use super::{Cell, Out, Table};
use anyhow::Result;
use std::borrow::Cow;
use std::io::{self, Write};

/// Keeps a spreadsheet from running text as a formula. A negative number is none, and a table's cells are all text.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    let is_number = || text.starts_with('-') && text.parse().is_ok_and(f64::is_finite);
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number();
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// Keeps the kind of an I/O error, by which a closed pipe is told.
pub(crate) fn csv_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Lines, so that the parts of a table need only be put one after another.
pub(super) trait Text: Table {
    fn finish(self) -> Result<Vec<u8>>;
}

pub(super) fn write<T: Send, P: Text>(
    new: impl Fn() -> P + Sync,
    read: impl FnOnce(Push<T>) -> Result<()>,
    fill: impl Fn(&Block<T>, &mut dyn Table) -> Result<()> + Sync,
    out: Out,
) -> Result<()> {
    let encode = |block: &_| {
        let mut part = new();
        fill(block, &mut part).and_then(|()| part.finish())
    };
    blocks::map(Size::SMALL, read, encode, |part| Ok(out.write_all(&part)?))
}

pub(super) struct Jsonl {
    out: Vec<u8>,
    /// What comes before each cell.
    leads: Vec<String>,
}

impl Jsonl {
    pub fn new<'n>(names: impl Iterator<Item = &'n str>) -> Self {
        let lead = |(index, name)| format!("{}\"{name}\":", if index == 0 { '{' } else { ',' });
        Self { out: Vec::new(), leads: names.enumerate().map(lead).collect() }
    }
}

impl Text for Jsonl {
    fn finish(self) -> Result<Vec<u8>> {
        Ok(self.out)
    }
}

impl Table for Jsonl {
    fn row(&mut self, cells: &mut dyn Iterator<Item = Cell>) -> io::Result<()> {
        let out = &mut self.out;
        for (lead, cell) in self.leads.iter().zip(cells) {
            out.extend(lead.as_bytes());
            match cell {
                Cell::Null => out.extend(b"null"),
                Cell::Text(text) => serde_json::to_writer(&mut *out, text)?,
                Cell::Signed(number) => write!(out, "{number}")?,
                Cell::Unsigned(number) => write!(out, "{number}")?,
                Cell::Time(time) => write!(out, "\"{time}\"")?,
                Cell::Json(json) => out.extend(json.as_bytes()),
            }
        }
        out.write_all(b"}\n")
    }
}

pub(super) struct Csv {
    writer: csv::Writer<Vec<u8>>,
    record: csv::ByteRecord,
    spelled: Vec<u8>,
}

impl Csv {
    pub fn new() -> Self {
        Self { writer: csv::Writer::from_writer(Vec::new()), record: csv::ByteRecord::new(), spelled: Vec::new() }
    }
}

impl Text for Csv {
    fn finish(self) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}

impl Table for Csv {
    fn row(&mut self, cells: &mut dyn Iterator<Item = Cell>) -> io::Result<()> {
        let Self { writer, record, spelled } = self;
        record.clear();
        for cell in cells {
            spelled.clear();
            match cell {
                Cell::Null => {}
                Cell::Text(text) => spelled.extend(inert(text).as_bytes()),
                Cell::Signed(number) => write!(spelled, "{number}")?,
                Cell::Unsigned(number) => write!(spelled, "{number}")?,
                Cell::Time(time) => write!(spelled, "{time}")?,
                // The only JSON that begins like a formula is a negative number.
                Cell::Json(json) => spelled.extend(json.as_bytes()),
            }
            record.push_field(spelled);
        }
        writer.write_byte_record(record).map_err(csv_error)
    }
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn formulas_are_disarmed_and_negative_numbers_are_left_alone() {
        for number in ["-5", "-0.25", "-1e3", "5"] {
            assert_eq!(inert(number), number);
        }
        for formula in ["-5+1", "-A1", "-inf", "-", "+49", "=1", "@x", "\t1"] {
            assert_eq!(inert(formula), format!("'{formula}"));
        }
    }
}
