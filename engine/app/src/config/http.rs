//! The `[http]` section of the config file.

use bytesize::ByteSize;
use eyewall_api::TableSettings;
use eyewall_backup::Destination;
use serde::Deserialize;
use std::{collections::BTreeMap, path::PathBuf, time::Duration};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Http {
    pub listen: String,
    pub hosts: Vec<String>,
    pub read_token_file: Option<PathBuf>,
    pub append_token_file: Option<PathBuf>,
    pub admin_token_file: Option<PathBuf>,
    pub tls_certificate: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub max_request: ByteSize,
    pub max_rows: usize,
    pub max_connections: usize,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// The file's `[backups]`: the only places that a request may name.
    #[serde(skip)]
    pub backups: BTreeMap<String, Destination>,
    /// By topic.
    #[serde(skip)]
    pub table_settings: BTreeMap<String, TableSettings>,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7878".into(),
            hosts: Vec::new(),
            read_token_file: None,
            append_token_file: None,
            admin_token_file: None,
            tls_certificate: None,
            tls_key: None,
            max_request: ByteSize::mib(64),
            max_rows: 100_000,
            max_connections: 512,
            timeout: Duration::from_secs(30),
            backups: BTreeMap::new(),
            table_settings: BTreeMap::new(),
        }
    }
}
