//! The engine: one data folder, its master log and the topologies that run on it.

mod ad_hoc;
mod check;
mod connectors;
mod erasure;
mod exclusion;
mod forecast;
mod monitor;
mod operate;
mod retention;
mod retention_clock;
mod sinks;
mod upkeep;

pub use connectors::{Connector, Report};
pub use erasure::Erasure;
pub use exclusion::{Excluded, Found};
pub use retention::Expiry;
pub use sinks::{Resent, ResumeFrom, Resumed};

use crate::host::{Heartbeats, Host, Scratch, sweep_scratch};
use crate::pool::blocking;
use crate::source::check_header;
use crate::topology::{Handle, stopped_status};
use crate::{Error, Intake, Machine, Mode, Options, Plans, Reading, Result, Shard, Status};
use bytes::Bytes;
use eyewall_api::Offset;
use eyewall_api::exec::Plan;
use eyewall_log::Links;
use eyewall_log::master::{Append, Master, Receipt, Restored, Writer, restored};
use itertools::Itertools;
use parking_lot::RwLock;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// How the master log is opened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Beside any writer.
    Read,
    /// The same, with topologies that start empty in a folder of their own, which closing deletes.
    Aside,
    /// As its one writer.
    Write,
    /// As its one writer, which also compresses sealed segments in the background and appends heartbeats.
    Serve,
}

/// An open data folder. Call [`close`](Self::close) when done.
#[derive(Clone)]
pub struct Engine {
    host: Arc<Host>,
    plans: Plans,
    running: Arc<RwLock<HashMap<String, Arc<Handle>>>>,
    connectors: Arc<RwLock<Vec<Report>>>,
    restored: Option<Restored>,
}

impl Engine {
    /// Opens the master log. No topology runs until it is [started](Self::start).
    pub async fn open(options: Options, plans: &[Arc<Plan>], access: Access) -> Result<Self> {
        Self::open_on(Machine::new(&options)?, None, options, plans, access).await
    }

    /// The same beside other engines and, with a `shard`, on its records in place of a log in the data folder.
    pub async fn open_on(
        machine: Machine,
        shard: Option<Arc<dyn Shard>>,
        options: Options,
        plans: &[Arc<Plan>],
        access: Access,
    ) -> Result<Self> {
        Self::check(&options, plans)?;
        let idle = plans.iter().filter_map(|plan| plan.idle()).max().unwrap_or_default();
        let writes = matches!(access, Access::Write | Access::Serve) && shard.is_none();
        let host = blocking(move || {
            let (disk, dir) = (options.disk.clone(), options.log_dir());
            let master = match &shard {
                Some(shard) => Master::of_partition(disk, &dir, shard.clone()),
                None => {
                    eyewall_log::create_private(&*disk, &options.data)?;
                    Master::open(disk, &dir, writes.then_some(&options.log))?
                }
            };
            if access != Access::Read
                && let Err(error) = sweep_scratch(&options)
            {
                tracing::warn!("what a killed `once` has left is still there: {error}");
            }
            Ok(Arc::new(Host {
                master,
                shard,
                machine,
                tasks: Default::default(),
                stopping: Default::default(),
                recomputed: Default::default(),
                unfinished: Default::default(),
                heartbeats: (access == Access::Serve).then(|| Heartbeats::new(idle)),
                scratch: (access == Access::Aside).then(|| Scratch::create(&options)).transpose()?,
                options,
            }))
        });
        let host = host.await?;
        let restored = restored(&*host.options.disk, &host.options.log_dir())?;
        let engine = Self {
            host: host.clone(),
            plans: Plans::new(plans),
            running: Arc::default(),
            connectors: Arc::default(),
            restored,
        };
        if writes {
            host.tasks.spawn(upkeep::keep_house(host.clone(), access == Access::Serve));
            host.tasks.spawn(engine.clone().keep_retention(access));
        }
        if access == Access::Serve {
            host.tasks.spawn(engine.clone().monitor());
        }
        Ok(engine)
    }

    /// The master log.
    pub fn master(&self) -> &Master {
        &self.host.master
    }

    /// When the log last went back to a backup, and `as_of` with it, if it has.
    pub fn restored(&self) -> Option<Restored> {
        self.restored
    }

    /// Its settings.
    pub fn options(&self) -> &Options {
        &self.host.options
    }

    /// Its topologies.
    pub fn plans(&self) -> &Plans {
        &self.plans
    }

    /// Starts all of these topologies, or none if another process runs one of them.
    pub async fn start(&self, names: &[impl AsRef<str>], mode: Mode) -> Result {
        let plans: Vec<_> = names.iter().map(AsRef::as_ref).unique().map(|name| self.plans.plan(name)).try_collect()?;
        self.check_history(&plans).await?;
        let (host, names) = (self.host.clone(), plans.iter().map(|plan| plan.name().to_owned()).collect_vec());
        let locks = blocking(move || names.iter().map(|name| host.lock(name)).collect::<Result<Vec<_>>>()).await?;
        self.host.machine.running.fetch_add(plans.len(), Relaxed);
        for (plan, lock) in plans.into_iter().zip(locks) {
            self.running.write().insert(plan.name().into(), Arc::new(Handle::start(&self.host, plan, mode, lock)));
        }
        Ok(())
    }

    fn handle(&self, topology: &str) -> Result<Arc<Handle>> {
        let stopped = || Error::Unavailable(format!("{topology} is not running in this process"));
        self.running.read().get(self.plans.plan(topology)?.name()).cloned().ok_or_else(stopped)
    }

    /// A topology's views and dead letters, once they hold everything below `min_offset`. Waits without limit.
    pub async fn read(&self, topology: &str, min_offset: Offset) -> Result<Reading> {
        self.handle(topology)?.read(min_offset).await
    }

    /// Adds the files of the running topologies to `links`, each as of one moment and named as in the data folder, and
    /// then those of a master log that is there. Returns the folders that it has copied. Blocks.
    pub fn link(&self, links: &mut Links) -> Result<Vec<PathBuf>> {
        let handles = self.running.read().values().cloned().collect_vec();
        let mut copied: Vec<_> = handles.iter().filter_map(|handle| handle.link(links).transpose()).try_collect()?;
        if self.host.shard.is_none() {
            copied.push(self.host.relative(&self.host.options.log_dir()));
            self.host.master.link(links, &copied[copied.len() - 1])?;
        }
        Ok(copied)
    }

    /// The log and all topologies.
    pub fn status(&self) -> Result<Status> {
        let (head, running) = (self.host.master.head()?, self.running.read().clone());
        let status = |plan: &Arc<Plan>| match running.get(plan.name()) {
            Some(handle) => handle.status(head),
            None => stopped_status(&self.host, plan, head),
        };
        let log_error = self.host.master.writer().and_then(Writer::failure).map(|error| error.to_string());
        Ok(Status {
            head,
            log_error,
            free_bytes: self.host.options.disk.free_bytes(self.host.master.folder().dir()).ok(),
            reserve_bytes: self.host.options.log.reserve_bytes,
            restored: self.restored,
            cluster: None,
            unused: self.unused().unwrap_or_default(),
            connectors: self.connectors.read().iter().map(Report::status).collect(),
            topologies: self.plans.iter().map(status).collect(),
        })
    }

    /// Refuses a topic that no topology reads, the config does not name and the log does not have. May block.
    pub fn check_topic(&self, topic: &str) -> Result {
        let read = self.plans.iter().flat_map(|plan| plan.topics().chain(plan.outputs()));
        let declared = read.chain(self.host.options.topics.keys().map(String::as_str)).collect_vec();
        if declared.contains(&topic) {
            return Ok(());
        }
        let mut stored = self.host.master.topics()?;
        stored.retain(|topic| !topic.starts_with('_'));
        match stored {
            stored if stored.contains(topic) => Ok(()),
            stored => {
                Err(Error::unknown("topic", topic, declared.into_iter().chain(stored.iter().map(String::as_str))))
            }
        }
    }

    /// Stops sources and topologies, and waits until all that was under way is on disk. Fails if a sink's last flush does.
    pub async fn close(&self) -> Result {
        self.host.stopping.cancel();
        self.host.tasks.close();
        self.host.tasks.wait().await;
        self.host.machine.running.fetch_sub(self.running.write().drain().count(), Relaxed);
        self.host.scratch.iter().try_for_each(|scratch| scratch.delete(&self.host.options))?;
        if let Some(writer) = self.host.master.writer() {
            writer.checkpoint().await?;
        }
        let unfinished = self.host.unfinished.lock().join("; ");
        if unfinished.is_empty() { Ok(()) } else { Err(Error::Unavailable(unfinished)) }
    }
}

impl Intake for Engine {
    async fn append(&self, group: Vec<Append>) -> Result<Vec<Receipt>> {
        for append in &group {
            self.check_topic(&append.topic)?;
            check_header(append, self.plans.columns(&append.topic).is_some())?;
        }
        self.host.append(group).await
    }

    async fn positions(&self, topic: &str) -> Result<BTreeMap<String, Bytes>> {
        self.check_topic(topic)?;
        self.host.positions(topic).await
    }
}
