//! Detecting subtotal rows, which would count the rows above them twice.
//!
//! A row such as `Total` may also be data that a view selects, so a table with subtotals is refused and not changed.
//! The first labelled row decides: if it does not equal the sums above it, the label is an ordinary value.

use super::cells::{Cells, MAX_COLUMNS};
use super::totals::{LABELS, TotalsCheck, normalize_label};
use eyewall_api::{Header, Records};
use regex::bytes::Regex;
use std::sync::{Arc, LazyLock};

/// In the form of [`LABELS`].
const SUBTOTAL_LABELS: &str = "subtotal subtotals zwischensumme teilergebnis ergebnis soustotal subtotaal subtotale \
    delsumma välisumma mezisoučet aratoplam итог 小計 小计 소계";
/// Labels of a last row that are common values elsewhere in a table.
const WEAK_LABELS: [&str; 3] = ["all", "overall", "sum"];
/// The first subtotal is looked for within this many bytes of rows. That is less than a file's first batch, so a refused
/// file has appended nothing.
const MAX_SEARCHED_BYTES: usize = 512 << 10;

/// Matches every row that has a label, so that other rows need not be split.
static LABEL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = Vec::from_iter(list_labels()).join("|");
    Regex::new(&format!("(?i){alternatives}")).expect("labels consist of letters")
});

fn list_labels() -> impl Iterator<Item = &'static str> {
    LABELS.split(' ').chain(SUBTOTAL_LABELS.split(' ')).filter(|label| !WEAK_LABELS.contains(label))
}

pub(super) enum Detection {
    Undecided,
    Subtotal,
    NoSubtotals,
}

/// Follows the rows under one header until it can tell whether the table has subtotals.
#[derive(Default)]
pub(super) struct SubtotalDetector {
    /// The rows since the last labelled row.
    group: Records,
    searched_bytes: usize,
}

impl SubtotalDetector {
    pub fn check_row(&mut self, row: &[u8], header: &Arc<Header>) -> Detection {
        self.searched_bytes += row.len();
        if self.searched_bytes > MAX_SEARCHED_BYTES {
            return Detection::NoSubtotals;
        }
        let label = if LABEL_PATTERN.is_match(row) { self.find_label(row, header) } else { None };
        let Some(label) = label else {
            self.group.push(row);
            return Detection::Undecided;
        };
        let mut group = std::mem::take(&mut self.group);
        let min_row_count = if label == Label::Total { 2 } else { 1 };
        let has_nonzero_digit = row.iter().any(|byte| matches!(byte, b'1'..=b'9'));
        if group.len() < min_row_count || !has_nonzero_digit {
            return Detection::Undecided;
        }
        group.share_header(header.clone());
        let mut check = TotalsCheck::new(header);
        check.add_rows(&group);
        if check.equals_sums(row) { Detection::Subtotal } else { Detection::NoSubtotals }
    }

    fn find_label(&self, row: &[u8], header: &Header) -> Option<Label> {
        let split_row = |row: &[u8]| {
            let mut cells = Cells::for_header(header);
            cells.split(row, MAX_COLUMNS).ok()?;
            Some(Vec::from_iter(cells.iter(row).map(normalize_label)))
        };
        let first_row = split_row(self.group.iter().next()?.1)?;
        let classify_cell = |(cell, group_name): (&String, &String)| {
            let is_label = |text: &str| list_labels().any(|label| label == text);
            let remainder = cell.strip_prefix(group_name).or_else(|| cell.strip_suffix(group_name));
            let has_group_name = !group_name.is_empty() && remainder.is_some_and(is_label);
            if has_group_name || SUBTOTAL_LABELS.split(' ').any(|label| label == cell) {
                Some(Label::Subtotal)
            } else {
                is_label(cell).then_some(Label::Total)
            }
        };
        split_row(row)?.iter().zip(&first_row).find_map(classify_cell)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Label {
    /// `Total`, which is also a name.
    Total,
    /// `Subtotal`, or a label with its group's name, as in `North Total`.
    Subtotal,
}

#[cfg(test)]
mod tests {
    #[test]
    fn table_is_refused_only_if_its_first_labelled_row_equals_the_sums_above_it() {
        for (rows, expected_line) in [
            ("north,5\nnorth,9\nNorth Total,14\nsouth,1\n", Some(4)),
            ("north,5\nSumme north,5\nsouth,1\n", Some(3)),
            ("a,5\nSub-total,5\nb,1\nSub-total,1\nTotal,6\n", Some(3)),
            ("a,5\nb,9\nTotal,14\nc,1\n", Some(4)),
            ("a,5\nTotal,5\nb,1\nc,2\nTotal,3\nd,1\n", Some(6)),
            ("a,5\nb,9\nTotal,3\nc,1\nd,1\nTotal,2\ne,1\n", None),
            ("a,5\nb,9\nTotal Wine,14\nc,1\n", None),
            ("a,1\nb,1\nall,2\nc,1\n", None),
            ("a,0\nb,0\nTotal,0\nc,1\n", None),
        ] {
            let error = crate::cut(format!("shop,n\n{rows}").as_bytes(), Some(&["shop".into()])).err();
            let line = error.map(|error| error.to_string().split(" is a subtotal").next().map(str::to_owned));
            assert_eq!(line, expected_line.map(|line| Some(format!("line {line}"))), "{rows:?}");
        }
    }
}
