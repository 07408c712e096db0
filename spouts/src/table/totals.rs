//! Recognising a table's totals row: the last row, if it is labelled as a total and equals the sums above it.
//!
//! Rows are summed only once such a label has been found at the end of the text, so other tables pay nothing for it.

use super::cells::{Cells, MAX_COLUMNS};
use super::header::SEPARATORS;
use eyewall_api::{Header, Records};

/// Lowercase, with only their letters.
pub(super) const LABELS: &str = "total totals grandtotal overalltotal sum totalsum overall all \
    summe gesamt gesamtsumme gesamtergebnis insgesamt totaal eindtotaal totalt summa ialt yhteensä \
    totale totalecomplessivo totaux totalgénéral totales totalgeneral totalgeral suma soma somme \
    razem ogółem celkem toplam geneltoplam итого всего общийитог 合計 総計 合计 总计 합계";
/// How many lines of notes may follow a totals row.
const MAX_FOOTER_LINES: usize = 8;
/// How far from the end of a text a totals row may begin.
const MAX_TAIL_BYTES: usize = 64 << 10;
const DECIMAL_MARKS: [char; 2] = ['.', ','];

fn is_line_ending(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The letters of `cell` in lowercase, without any remark in parentheses.
pub(super) fn normalize_label(cell: &[u8]) -> String {
    let cell = String::from_utf8_lossy(cell);
    let before_remark = cell.split('(').next().unwrap_or_default();
    before_remark.chars().filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect()
}

fn is_label(cell: &[u8]) -> bool {
    let letters = normalize_label(cell);
    LABELS.split(' ').any(|label| label == letters)
}

/// The offset of the line that may be a totals row, if nothing but blank lines and notes follow it in `text`.
pub(crate) fn find_totals_candidate(text: &[u8]) -> Option<usize> {
    let tail_start = text.len().saturating_sub(MAX_TAIL_BYTES);
    let mut line_end = text.len();
    let mut footer_count = 0;
    for line in text[tail_start..].rsplit(is_line_ending) {
        let line_start = line_end - line.len();
        let cells = line.split(|byte| SEPARATORS.contains(byte)).filter(|cell| !cell.trim_ascii().is_empty());
        if tail_start > 0 && line_start == tail_start {
            return None;
        }
        if line.iter().any(u8::is_ascii_digit) && cells.clone().any(is_label) {
            return Some(line_start);
        }
        let cell_count = cells.take(2).count();
        footer_count += cell_count;
        if cell_count > 1 || footer_count > MAX_FOOTER_LINES {
            return None;
        }
        line_end = line_start.saturating_sub(1);
    }
    None
}

/// The value of a cell such as `$1,234.50` or `(5)`, and half a unit of its last digit.
fn parse_amount(cell: &[u8], decimal_mark: char) -> Option<(f64, f64)> {
    let is_decoration = |c: char| c.is_whitespace() || "$€£¥₹'’+".contains(c);
    let is_grouping = |c: char| DECIMAL_MARKS.contains(&c) && c != decimal_mark;
    let text = str::from_utf8(cell).ok()?.replace(|c| is_decoration(c) || is_grouping(c), "");
    let negated = text.strip_prefix(['-', '\u{2212}']).or_else(|| text.strip_suffix('-'));
    let negated = negated.or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let digits = negated.unwrap_or(&text).replace(decimal_mark, ".");
    let magnitude = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let decimal_count = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    Some((if negated.is_some() { -magnitude } else { magnitude }, 0.5 / 10_f64.powf(decimal_count as f64)))
}

#[derive(Clone, Copy, Default)]
struct ColumnSum {
    sum: f64,
    count: u64,
}

/// Checks a candidate for a totals row against the rows above it.
pub(crate) struct TotalsCheck<'a> {
    header: &'a Header,
    cells: Cells,
    row_count: u64,
    /// By column, then by index in [`DECIMAL_MARKS`].
    sums: Vec<[ColumnSum; 2]>,
}

impl<'a> TotalsCheck<'a> {
    pub fn new(header: &'a Header) -> Self {
        Self { header, cells: Cells::for_header(header), row_count: 0, sums: Vec::new() }
    }

    /// Adds `records` to the sums, unless they are under another header.
    pub fn add_rows(&mut self, records: &Records) {
        if records.layout().header().is_none_or(|header| **header != *self.header) {
            return;
        }
        for (_, row) in records.iter() {
            self.row_count += 1;
            if self.cells.split(row, MAX_COLUMNS).is_err() {
                continue;
            }
            self.sums.resize(self.sums.len().max(self.cells.len()), Default::default());
            for (cell, sums) in self.cells.iter(row).zip(&mut self.sums) {
                for (column, decimal_mark) in sums.iter_mut().zip(DECIMAL_MARKS) {
                    if let Some((value, _)) = parse_amount(cell, decimal_mark) {
                        column.sum += value;
                        column.count += 1;
                    }
                }
            }
        }
    }

    /// Whether `tail`, which begins with the candidate on line `line`, is to be left out, and the message for the user.
    pub fn evaluate(&mut self, tail: &[u8], line: u64) -> (bool, Option<String>) {
        let mut lines = tail.split(is_line_ending);
        let row = lines.next().unwrap_or_default();
        let mut footer_count = 0;
        for footer in lines {
            let is_well_formed = self.cells.split(footer, MAX_COLUMNS).is_ok();
            match self.cells.iter(footer).filter(|cell| !cell.is_empty()).count() {
                cell_count @ ..=1 if is_well_formed => footer_count += cell_count,
                _ => return (false, None),
            }
        }
        if self.cells.split(row, MAX_COLUMNS).is_err() || !self.cells.iter(row).any(is_label) {
            return (false, None);
        }
        let is_totals_row = self.equals_sums(row);
        let message = match (is_totals_row, footer_count) {
            (true, 0) => "is a totals row, which equals the sums above it, and is left out",
            (true, _) => "is a totals row, which equals the sums above it, and is left out with the notes below it",
            (false, _) => "is labelled as a total, but does not equal the sums above it, so it counts as a row",
        };
        (is_totals_row, Some(format!("line {line} {message}")))
    }

    /// Whether a number in `row` is its column's sum, and every other one is a sum, a mean, the row count or the row's
    /// own number.
    pub fn equals_sums(&mut self, row: &[u8]) -> bool {
        self.cells.split(row, MAX_COLUMNS).is_ok()
            && (0..DECIMAL_MARKS.len()).any(|mark_index| self.equals_sums_with_mark(row, mark_index))
    }

    /// `row` must be the last that was split.
    fn equals_sums_with_mark(&self, row: &[u8], mark_index: usize) -> bool {
        let mut has_sum = false;
        for (index, cell) in self.cells.iter(row).enumerate() {
            let Some((value, rounding)) = parse_amount(cell, DECIMAL_MARKS[mark_index]) else { continue };
            let ColumnSum { sum, count } = self.sums.get(index).map(|sums| sums[mark_index]).unwrap_or_default();
            let equals = |expected: f64| (value - expected).abs() <= rounding + expected.abs() * 1e-12;
            let row_count = self.row_count as f64;
            if equals(sum) {
                has_sum = true;
            } else if ![sum / count.max(1) as f64, row_count, row_count + 1.0].into_iter().any(equals) {
                return false;
            }
        }
        has_sum
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_last_row_with_a_label_and_matching_sums_is_left_out() {
        for (text, expected_row_count) in [
            ("shop,n\na,5\nb,9\nTotal,14\n", 2),
            ("shop;n\r\na;1.000,10\r\nb;2,20\r\n;\r\nSumme:;1.002,30\r\n\r\nQuelle: Kasse;\r\n", 2),
            ("id,shop,n,price\n1,a,(5),$2\n2,b,\"1,009\",$4\n,GRAND TOTAL,1004,$3.00", 2),
            ("shop,n\na,5\nb,9\nTotal,14.1\n", 3),
            ("shop,n\na,5\nb,9\nTotal Wine,14\n", 3),
            ("id,shop,n\n1,a,5\n2,b,9\n3,Total,40\n", 3),
            ("sep=:\nshop:n\na:5\nTotal:5\nc:1\n", 3),
            ("n,shop\n5,a\n9,\"b,c\n5,Total\"\n", 2),
        ] {
            let records = crate::cut(text.as_bytes(), Some(&["shop".into()])).expect("a valid table");
            assert_eq!(records.len(), expected_row_count, "{text:?}");
        }
    }
}
