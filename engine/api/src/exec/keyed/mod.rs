//! The task of a keyed bolt, and what it needs of the runtime.

mod cell;
mod pass;
mod replicas;
mod timers;
mod turn;

pub(crate) use cell::Cell;
pub(crate) use replicas::{MakeReplica, Replicas};

use super::guard::{Guard, Lifecycle};
use super::operator::{FanOut, fan_out};
use super::time::{Clock, Marks};
use super::{Activity, Context, Halt, KeyBytes, Operator, Output, Site, Table};
use crate::graph::AnyOperator;
use crate::{KeyedBolt, Offset, Timestamp};
use bytes::Bytes;
use cell::Upkeep;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};

/// The encoded state of one task's keys, and a schedule of each key's first timer by each clock.
pub trait StateStore {
    /// Fetches the keys, and returns for each a slot that lasts until the chunk ends.
    fn load(&mut self, keys: &[KeyBytes]) -> Result<Vec<usize>, Halt>;
    /// The same for one key, as for a page that turns out to be needed.
    fn load_one(&mut self, key: KeyBytes) -> Result<usize, Halt>;
    /// The state in a slot.
    fn get(&self, slot: usize) -> Option<&[u8]>;
    /// Replaces or deletes it.
    fn put(&mut self, slot: usize, state: Option<&[u8]>);
    /// Moves a key within the schedule, into it or out of it.
    fn reschedule(&mut self, clock: Clock, key: &[u8], from: Option<Timestamp>, to: Option<Timestamp>);
    /// Visits the keys that are scheduled at or before `upto`.
    fn due(&mut self, clock: Clock, upto: Timestamp, visit: &mut dyn FnMut(&[u8])) -> Result<(), Halt>;
}

/// One task's share of a chunk.
pub struct KeyedInput<'a> {
    /// Where the chunk starts.
    pub start: Offset,
    /// The tuples of its keys.
    pub lanes: &'a [Bytes],
    /// The tuples for all tasks.
    pub broadcast: &'a [Bytes],
    /// Where time moves.
    pub marks: &'a Marks,
    /// If the chunk comes from the tuple log: the ids of the tuples and timers that were rejected, in order. Those are
    /// skipped, and nothing is emitted.
    pub replay: Option<&'a [Bytes]>,
}

/// A keyed or async bolt and the stateless bolts that follow it, with their types erased.
pub trait KeyedTask: Send {
    /// Runs a chunk.
    fn run(&mut self, input: KeyedInput, store: &mut dyn StateStore) -> Result<Output, Halt>;
    /// What it is doing.
    fn activity(&self) -> &Arc<Activity>;
    /// Its broadcast tables, which are the same in every task, if they have changed since the last call.
    fn save_tables(&mut self) -> Result<Option<Vec<u8>>, Halt> {
        Ok(None)
    }
    /// Takes what that returned.
    fn restore_tables(&mut self, _saved: &[u8]) -> Result<(), Halt> {
        Ok(())
    }
}

pub(crate) fn tasks<B: KeyedBolt>(
    bolt: B,
    replicas: Vec<MakeReplica>,
    expiry: Option<Duration>,
) -> impl Fn(Site, Vec<AnyOperator>) -> Box<dyn KeyedTask> + Send + Sync {
    let upkeep = Upkeep { tick: bolt.tick(), expiry: expiry.or(bolt.expiry()) };
    let (bolt, users) = (Arc::new(bolt), Arc::<Mutex<usize>>::default());
    move |site, next| {
        let (guard, next, replicas) = (Guard::new(site), fan_out(next), Replicas::new(&replicas));
        let (cx, keys, lifecycle) = Default::default();
        Box::new(Task { bolt: bolt.clone(), users: users.clone(), upkeep, lifecycle, guard, next, cx, keys, replicas })
    }
}

struct Task<B: KeyedBolt> {
    bolt: Arc<B>,
    /// How many of its tasks are prepared, in all layers and generations.
    users: Arc<Mutex<usize>>,
    upkeep: Upkeep,
    lifecycle: Lifecycle,
    guard: Guard,
    next: Box<dyn Operator<B::Out>>,
    cx: Context,
    /// The keys of the current chunk.
    keys: Table<()>,
    replicas: Replicas,
}

impl<B: KeyedBolt> KeyedTask for Task<B> {
    fn run(&mut self, input: KeyedInput, store: &mut dyn StateStore) -> Result<Output, Halt> {
        let Self { bolt, users, upkeep, lifecycle, guard, next, cx, keys, replicas } = self;
        let prepare = |task: &crate::Task| {
            let mut users = users.lock();
            if *users == 0 { bolt.prepare(task) } else { Ok(()) }.map(|()| *users += 1)
        };
        if !lifecycle.prepare(&guard.site, cx, prepare) {
            return cx.finish(Vec::new());
        }
        let muted = &mut FanOut(Vec::new());
        let out: &mut dyn Operator<B::Out> = if input.replay.is_some() { muted } else { &mut **next };
        pass::run(&**bolt, *upkeep, input, store, pass::Parts { guard, next: out, cx, keys, replicas })?;
        let mut lanes = Vec::new();
        next.flush(&mut lanes);
        cx.finish(lanes)
    }

    fn activity(&self) -> &Arc<Activity> {
        &self.cx.activity
    }

    fn save_tables(&mut self) -> Result<Option<Vec<u8>>, Halt> {
        self.replicas.save()
    }

    fn restore_tables(&mut self, saved: &[u8]) -> Result<(), Halt> {
        self.replicas.restore(saved)
    }
}

impl<B: KeyedBolt> Drop for Task<B> {
    fn drop(&mut self) {
        self.lifecycle.cleanup(|| {
            let mut users = self.users.lock();
            *users -= 1;
            if *users == 0 {
                self.bolt.cleanup();
            }
        });
    }
}
