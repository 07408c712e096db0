//! The TOML config file. `docs/config.md` has every key with its default.

mod batch;
mod http;
mod text;
mod topic;

use crate::declared;
use anyhow::{Context, Result, ensure};
use batch::Batch;
use bytesize::ByteSize;
use eyewall_backup::Destination;
use eyewall_runtime::{KeyOf, Options, Retention};
pub(crate) use http::Http;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
pub(crate) use text::Text;
pub(crate) use topic::Topic;

/// What is left out takes the runtime's default.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub data: Option<PathBuf>,
    pub parallelism: Option<usize>,
    memory: Option<ByteSize>,
    pub http: Http,
    #[cfg(feature = "cluster")]
    pub cluster: Option<eyewall_cluster::Settings>,
    #[cfg(not(feature = "cluster"))]
    pub cluster: Option<serde::de::IgnoredAny>,
    log: Log,
    speed: Speed,
    batch: Batch,
    backups: BTreeMap<String, Destination>,
    pub topics: BTreeMap<String, Topic>,
    pub sources: BTreeMap<String, declared::Source>,
    pub views: BTreeMap<String, declared::View>,
    pub sinks: BTreeMap<String, declared::Sink>,
    pub publish: BTreeMap<String, declared::Publication>,
    pub topologies: BTreeMap<String, eyewall_api::Sections>,
    #[serde(skip)]
    pub text: Text,
    /// Where relative paths start.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Log {
    segment_size: Option<ByteSize>,
    reserve: Option<ByteSize>,
    #[serde(with = "humantime_serde")]
    expire_every: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Speed {
    snapshot_every: Option<ByteSize>,
    panic_limit: Option<u32>,
    max_backlog: Option<ByteSize>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text, &path.display().to_string(), path.parent().unwrap_or(path))
    }

    /// Relative paths start from `folder`.
    pub fn parse(text: &str, name: &str, folder: &Path) -> Result<Self> {
        let text = Text { name: name.into(), text: text.into() };
        let mut config: Self = eyewall_connectors::from_folder(folder, || text.parse())?;
        (config.text, config.folder) = (text, folder.into());
        let Http { read_token_file, append_token_file, admin_token_file, tls_certificate, tls_key, .. } =
            &mut config.http;
        let paths = [&mut config.data, read_token_file, append_token_file, admin_token_file, tls_certificate, tls_key];
        for relative in paths.into_iter().flatten() {
            *relative = folder.join(&*relative);
        }
        config.backups.values_mut().for_each(|backup| backup.start_from(folder));
        config.http.backups = std::mem::take(&mut config.backups);
        let table_settings = config.topics.iter().map(|(name, topic)| (name.clone(), topic.get_table_settings()));
        config.http.table_settings = table_settings.collect();
        Ok(config)
    }

    pub fn options(&self) -> Result<Options> {
        let mut options = Options::new(self.data.clone().unwrap_or_else(|| "eyewall-data".into()));
        let bytes = |size: Option<ByteSize>, default| size.map_or(default, |size| size.as_u64());
        options.parallelism = self.parallelism.unwrap_or(options.parallelism);
        options.memory_bytes = bytes(self.memory, options.memory_bytes as u64).try_into()?;
        options.log.segment_bytes = bytes(self.log.segment_size, options.log.segment_bytes);
        options.log.reserve_bytes = bytes(self.log.reserve, options.log.reserve_bytes);
        options.expire_every = self.log.expire_every.unwrap_or(options.expire_every);
        options.snapshot_bytes = bytes(self.speed.snapshot_every, options.snapshot_bytes);
        options.panic_limit = self.speed.panic_limit.unwrap_or(options.panic_limit);
        options.max_backlog_bytes = bytes(self.speed.max_backlog, options.max_backlog_bytes);
        options.table_settings.clone_from(&self.http.table_settings);
        self.batch.apply(&mut options, &self.text)?;
        for (name, Topic { key, retain_for, retain_size, skip_rows, .. }) in &self.topics {
            eyewall_api::check_name(name)
                .map_err(|reason| self.text.at(&["topics", name], format!("in [topics], {reason}")))?;
            regex::bytes::RegexSet::new(skip_rows.iter().flatten()).map_err(|error| {
                self.text.at(&["topics", name, "skip_rows"], format!("skip_rows is not valid: {error}"))
            })?;
            let key_of = |field: String| -> KeyOf { Arc::new(move |header| eyewall_spouts::field(header, &field)) };
            options.topics.insert(name.clone(), key.clone().map(key_of));
            let retention = Retention { age: *retain_for, bytes: retain_size.map(|size| size.as_u64()) };
            // Elsewhere 0 often means no limit.
            let empty = retention.age == Some(Duration::ZERO) || retention.bytes == Some(0);
            let why = format!("in [topics.{name}], a retention of 0 would keep nothing; leave it out to keep all");
            ensure!(!empty, self.text.at(&["topics", name], why));
            options.retention.extend((retention != Retention::default()).then(|| (name.clone(), retention)));
        }

        let http = &self.http;
        let rules = [
            ("parallelism", (1..=1024).contains(&options.parallelism), "from 1 to 1024"),
            ("memory", options.memory_bytes >= 1 << 20, "at least 1 MiB"),
            ("log.segment_size", options.log.segment_bytes >= 4096, "at least 4 KiB"),
            ("log.expire_every", !options.expire_every.is_zero(), "above 0"),
            ("speed.snapshot_every", options.snapshot_bytes >= 4096, "at least 4 KiB"),
            ("speed.panic_limit", options.panic_limit > 0, "at least 1"),
            ("http.max_request", http.max_request <= ByteSize::gib(1), "at most 1 GiB"),
            ("http.max_rows", http.max_rows > 0, "above 0"),
            ("http.max_connections", http.max_connections > 0, "above 0"),
        ];
        match rules.into_iter().find(|&(_, holds, _)| !holds) {
            Some((key, _, rule)) => Err(self.text.at(&Vec::from_iter(key.split('.')), format!("{key} must be {rule}"))),
            None => Ok(options),
        }
    }
}
