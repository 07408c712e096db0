//! Tables such as CSV. A record is one row as it arrived, and its origin has the header.

mod cell;
mod cells;
mod decode;
mod fields;
mod header;
mod json;
mod names;
mod number;
mod pick;
mod quoting;
mod rows;
mod subtotals;
mod totals;

pub(crate) use decode::Csv;
pub(crate) use fields::Fields;
pub use json::JsonRows;
pub use names::folded;
pub(crate) use pick::PickCells;
pub(crate) use rows::Rows;
pub(crate) use totals::{TotalsCheck, find_totals_candidate};

use eyewall_api::Header;
use names::Names;

/// Where files were joined, each header may begin with one.
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Finds the cell of the column `name` in rows under `header`, unless it is empty.
pub(crate) fn column(header: &Header, name: &str) -> Result<impl FnMut(&[u8]) -> Option<String> + use<>, String> {
    let (names, mut cells) = Names::of(header)?;
    let index = names.find(name)?.ok_or_else(|| names.lacks(name))?;
    Ok(move |row: &[u8]| {
        // A row that is malformed further on keeps its key, and is rejected by whoever decodes it.
        cells.split(row, index + 1).ok();
        let cell = cells.iter(row).nth(index).filter(|cell| !cell.is_empty())?;
        Some(String::from_utf8_lossy(cell).into())
    })
}
