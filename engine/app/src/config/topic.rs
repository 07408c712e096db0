//! The `[topics.NAME]` sections of the config file.

use bytesize::ByteSize;
use eyewall_api::TableSettings;
use serde::Deserialize;
use std::time::Duration;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Topic {
    pub format: Option<eyewall_spouts::pick::Format>,
    pub time: Option<String>,
    pub time_format: Option<String>,
    pub zone: Option<String>,
    #[serde(default)]
    pub first_if_repeated: bool,
    pub decimal_mark: Option<eyewall_spouts::pick::DecimalMark>,
    /// For CSV: the cells that are null in every column.
    pub null_values: Option<Vec<String>>,
    /// For CSV: `false` if quotation marks are plain text.
    quoting: Option<bool>,
    /// For CSV: regular expressions for the rows to leave out.
    pub(super) skip_rows: Option<Vec<String>>,
    pub key: Option<String>,
    #[serde(default, with = "humantime_serde")]
    pub(super) retain_for: Option<Duration>,
    pub(super) retain_size: Option<ByteSize>,
}

impl Topic {
    pub(super) fn get_table_settings(&self) -> TableSettings {
        TableSettings { quoting: self.quoting, skip_rows: self.skip_rows.clone() }
    }
}
