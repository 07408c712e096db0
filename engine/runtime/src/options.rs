//! The engine's settings.

use crate::Schedule;
use eyewall_api::{Header, TableSettings};
use eyewall_log::{Disk, OsDisk, master::MasterOptions};
use std::collections::{BTreeMap, BTreeSet};
use std::{path::PathBuf, sync::Arc, time::Duration};

/// Given the header of some records, if they have one: what finds each one's key, or why none has a key.
pub type KeyOf = Arc<dyn Fn(Option<&Header>) -> Result<FindKey, String> + Send + Sync>;
/// Finds the key of a record, if it has one.
pub type FindKey = Box<dyn FnMut(&[u8]) -> Option<String>>;

/// How the engine runs. None of it changes a result, but for the keys that `topics` gives to new records,
/// their `table_settings`, and `retention`.
#[derive(Clone)]
pub struct Options {
    /// The data folder.
    pub data: PathBuf,
    /// The file system for logs and manifests.
    pub disk: Arc<dyn Disk>,
    /// The number of tasks that each bolt has.
    pub parallelism: usize,
    /// The memory for state, rows and caches, shared by the running topologies.
    pub memory_bytes: usize,
    /// A snapshot is taken whenever a tuple log has grown by this much. It bounds recovery time.
    pub snapshot_bytes: u64,
    /// Under load, a chunk grows to about this size, or less if memory is short.
    pub chunk_bytes: usize,
    /// A bolt that panics on this many tuples in a row parks its topology.
    pub panic_limit: u32,
    /// A topology waits while the backlog of one of its sinks exceeds this size.
    pub max_backlog_bytes: u64,
    /// How the master log is written.
    pub log: MasterOptions,
    /// When recomputes run by themselves, if ever.
    pub schedule: Option<Schedule>,
    /// The same for single topologies.
    pub schedules: BTreeMap<String, Option<Schedule>>,
    /// Topics beside those that topologies read, and how to key the records of any topic.
    pub topics: BTreeMap<String, Option<KeyOf>>,
    /// By topic: how the tables that are appended are cut into rows.
    pub table_settings: BTreeMap<String, TableSettings>,
    /// The views that a connector copies elsewhere, which an erasure names.
    pub published: BTreeSet<String>,
    /// The topics that are not kept for ever.
    pub retention: BTreeMap<String, Retention>,
    /// How often a server applies `retention`.
    pub expire_every: Duration,
}

/// How much of a topic is kept. What is past either limit is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention {
    /// The time since a record was appended.
    pub age: Option<Duration>,
    /// The size of the topic's records, as they were appended.
    pub bytes: Option<u64>,
}

impl Options {
    /// The master log's folder.
    pub fn log_dir(&self) -> PathBuf {
        self.data.join("log")
    }

    /// The folder of a cluster's node.
    pub fn shards_dir(&self) -> PathBuf {
        self.data.join("shards")
    }

    /// How tables that are appended to `topic` are cut into rows.
    pub fn get_table_settings(&self, topic: &str) -> TableSettings {
        self.table_settings.get(topic).cloned().unwrap_or_default()
    }

    pub(crate) fn schedule_of(&self, topology: &str) -> Option<&Schedule> {
        self.schedules.get(topology).unwrap_or(&self.schedule).as_ref()
    }

    /// The defaults.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            disk: Arc::new(OsDisk),
            parallelism: crate::pool::cores(),
            memory_bytes: 1 << 30,
            snapshot_bytes: 64 << 20,
            chunk_bytes: 4 << 20,
            panic_limit: eyewall_api::exec::Setup::PANIC_LIMIT,
            max_backlog_bytes: 1 << 30,
            log: MasterOptions { segment_bytes: 64 << 20, reserve_bytes: 256 << 20 },
            schedule: Some(Schedule::default()),
            schedules: BTreeMap::new(),
            topics: BTreeMap::new(),
            table_settings: BTreeMap::new(),
            published: BTreeSet::new(),
            retention: BTreeMap::new(),
            expire_every: Duration::from_mins(10),
        }
    }
}
