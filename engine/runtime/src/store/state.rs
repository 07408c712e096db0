//! The state of one task of a keyed bolt: a table in memory over RocksDB.
//!
//! A key stays in memory at least until the snapshot after the one that takes its change. Snapshots do not
//! overlap, so by then RocksDB has it.

use super::{STATE, Staged, Store, schedule::Schedule};
use crate::Result;
use eyewall_api::exec::{Halt, KeyBytes, Probe, StateStore, Table, prefetch, sort_by_key};
use eyewall_api::{Timestamp, exec::time::Clock};
use rocksdb::ReadOptions;
use rocksdb::perf::{PerfStatsLevel, set_perf_stats};
use smallvec::SmallVec;
use std::sync::Arc;

/// RocksDB is asked for this many at a time.
const MANY_KEYS: usize = 256;

#[derive(Default)]
struct Slot {
    /// Empty if the key has no state: no value encodes to nothing.
    state: SmallVec<[u8; 16]>,
    /// Both since the last snapshot.
    touched: bool,
    changed: bool,
}

impl Slot {
    fn heap_bytes(&self) -> usize {
        if self.state.spilled() { self.state.capacity() } else { 0 }
    }
}

pub(crate) struct StateCache {
    store: Arc<Store>,
    prefix: [u8; 3],
    table: Table<Slot>,
    touched: usize,
    heap_bytes: usize,
    bytes_at_snapshot: usize,
    /// Whether RocksDB holds no key of this task that the table lacks, so that a miss needs no read.
    complete: bool,
    /// By [`Clock`].
    schedules: [Schedule; 2],
}

impl StateCache {
    /// For one of a number of tasks.
    pub fn new(store: Arc<Store>, bolt: usize, task: (usize, usize)) -> Result<Self> {
        let [high, low] = (bolt as u16).to_be_bytes();
        let prefix = [b's', high, low];
        let complete = {
            let mut keys = store.db.raw_iterator_cf(store.family(STATE));
            keys.seek(prefix);
            keys.status()?;
            !keys.key().is_some_and(|key| key.starts_with(&prefix))
        };

        let (table, schedules) =
            (Table::default(), Clock::ALL.map(|it| Schedule::new([b't', high, low, it as u8], task)));
        Ok(Self { store, prefix, table, touched: 0, heap_bytes: 0, bytes_at_snapshot: 0, complete, schedules })
    }

    fn tables_key(&self) -> [u8; 3] {
        [b'b', self.prefix[1], self.prefix[2]]
    }

    /// The bolt's broadcast tables, as of the last snapshot.
    pub fn tables(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.store.db.get_cf(self.store.family(STATE), self.tables_key())?)
    }

    pub fn first_timers(&mut self) -> Result<[Option<Timestamp>; 2]> {
        let [event, log] = self.schedules.each_mut().map(|schedule| schedule.first(&self.store));
        Ok([event?, log?])
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.heap_bytes + self.schedules.iter().map(Schedule::bytes).sum::<usize>()
    }

    /// How much the table has grown since the last snapshot.
    pub fn growth(&self) -> usize {
        self.bytes().saturating_sub(self.bytes_at_snapshot)
    }

    /// How many keys have had a tuple since the last snapshot. A recovery would read each from RocksDB.
    pub fn touched(&self) -> usize {
        self.touched
    }

    /// Copies out what has changed since the last call. If the table is larger than `budget`, it keeps only the keys
    /// that have had a tuple since then.
    pub fn take_changes(&mut self, budget: usize, tables: Option<Vec<u8>>) -> Changes {
        let shrink = self.bytes() > budget;
        if shrink {
            self.table.retain(|slot| slot.touched);
            self.heap_bytes = self.table.iter().map(|(_, slot)| slot.heap_bytes()).sum();
            self.complete = false;
        }
        let mut changes = Changes::default();
        tables.inspect(|tables| changes.push(&self.tables_key(), &[], tables));
        self.schedules.iter_mut().for_each(|schedule| schedule.take_changes(shrink, &mut changes));
        for index in 0..self.table.len() {
            self.table[index].touched = false;
            if std::mem::take(&mut self.table[index].changed) {
                changes.push(&self.prefix, self.table.key(index).get(), &self.table[index].state);
            }
        }
        (self.bytes_at_snapshot, self.touched) = (self.bytes(), 0);
        changes
    }

    /// Reads the state of the slots from `first` on.
    fn fetch(&mut self, first: usize) -> Result {
        if self.complete || first == self.table.len() {
            return Ok(());
        }
        let order = sort_by_key(self.table.len() - first, |index| self.table.key(first + index));
        // Many misses, as after a restart, read each block many times over. But state that is larger than RocksDB's
        // cache would only churn it.
        let mut options = ReadOptions::default();
        options.fill_cache(self.table.len() - first >= MANY_KEYS && self.store.state_fits_cache()?);
        // Its counters are on by default, in each thread, and nothing reads them.
        set_perf_stats(PerfStatsLevel::Disable);
        for slots in order.chunks(MANY_KEYS) {
            let slots = || slots.iter().map(|&index| first + index as usize);
            let stored_key = |slot| self.prefix.iter().chain(self.table.key(slot).get()).copied().collect();
            let keys: Vec<SmallVec<[u8; 32]>> = slots().map(stored_key).collect();
            let found = self.store.db.batched_multi_get_cf_opt(self.store.family(STATE), &keys, true, &options);
            for (slot, stored) in slots().zip(found) {
                self.table[slot].state = SmallVec::from_slice(stored?.as_deref().unwrap_or_default());
                self.heap_bytes += self.table[slot].heap_bytes();
            }
        }
        Ok(())
    }
}

/// Finds or makes a key's slot, and counts it once among the `touched`.
#[inline(always)]
fn touch(table: &mut Table<Slot>, probe: &Probe, touched: &mut usize) -> usize {
    let slot = table.find(probe).unwrap_or_else(|| table.insert(probe, Slot::default()));
    *touched += usize::from(!std::mem::replace(&mut table[slot].touched, true));
    slot
}

impl StateStore for StateCache {
    fn reschedule(&mut self, clock: Clock, key: &[u8], from: Option<Timestamp>, to: Option<Timestamp>) {
        let schedule = &mut self.schedules[clock as usize];
        from.inspect(|&time| schedule.remove(time, key));
        to.inspect(|&time| schedule.add(time, key));
    }

    fn due(&mut self, clock: Clock, upto: Timestamp, visit: &mut dyn FnMut(&[u8])) -> Result<(), Halt> {
        self.schedules[clock as usize].due(&self.store, upto, visit).map_err(Halt::from)
    }

    fn load(&mut self, keys: &[KeyBytes]) -> Result<Vec<usize>, Halt> {
        let known = self.table.len();
        let mut slots = Vec::with_capacity(keys.len());
        let keys = keys.iter().map(|&key| (key, ()));
        self.table.visit(keys, |table, probe, ()| slots.push(touch(table, probe, &mut self.touched)));
        self.fetch(known)?;
        Ok(slots)
    }

    fn load_one(&mut self, key: KeyBytes) -> Result<usize, Halt> {
        let (known, probe) = (self.table.len(), self.table.probe(key));
        let slot = touch(&mut self.table, &probe, &mut self.touched);
        self.fetch(known)?;
        Ok(slot)
    }

    fn get(&self, slot: usize) -> Option<&[u8]> {
        Some(&self.table[slot].state[..]).filter(|state| !state.is_empty())
    }

    fn put(&mut self, index: usize, state: Option<&[u8]>) {
        let (slot, state) = (&mut self.table[index], state.unwrap_or_default());
        if slot.state.len() == state.len() {
            slot.changed = slot.changed || slot.state[..] != *state;
            return slot.state.copy_from_slice(state);
        }
        self.heap_bytes -= slot.heap_bytes();
        // A state that grows a little at a time, as a page does, mostly stays where it is.
        if !(state.len()..=2 * state.len()).contains(&slot.state.capacity()) {
            let grows = slot.state.spilled() && state.len() > slot.state.len();
            slot.state = SmallVec::with_capacity(state.len() + if grows { state.len() / 4 } else { 0 });
        }
        slot.state.clear();
        slot.state.extend_from_slice(state);
        slot.changed = true;
        self.heap_bytes += slot.heap_bytes();
    }
}

/// Stored keys and their new state, in no order.
#[derive(Default)]
pub(crate) struct Changes {
    bytes: Vec<u8>,
    lengths: Vec<(u32, u32)>,
}

impl Changes {
    /// An empty `state` deletes the key.
    pub(super) fn push(&mut self, prefix: &[u8], key: &[u8], state: &[u8]) {
        [prefix, key, state].iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.lengths.push(((prefix.len() + key.len()) as u32, state.len() as u32));
    }

    /// Writes the file that a snapshot will add, unless nothing has changed.
    pub fn stage(all: &[Self], store: &Store) -> Result<Option<Staged>> {
        let mut rows = Vec::with_capacity(all.iter().map(|changes| changes.lengths.len()).sum());
        for Self { bytes, lengths } in all {
            let mut rest = &bytes[..];
            for &(key, state) in lengths {
                rows.push((rest, key, state));
                rest = &rest[key as usize + state as usize..];
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let order = sort_by_key(rows.len(), |index| KeyBytes::leading(rows[index].0, rows[index].1 as usize));
        store.stage(STATE, |_, file| {
            for (at, &index) in order.iter().enumerate() {
                prefetch(order.get(at + 8).map(|&far| &rows[far as usize]));
                prefetch(order.get(at + 4).and_then(|&near| rows[near as usize].0.first()));
                let (rest, key, state) = rows[index as usize];
                let (key, state) = rest[..key as usize + state as usize].split_at(key as usize);
                if state.is_empty() { file.delete(key)? } else { file.put(key, state)? }
            }
            Ok(true)
        })
    }
}
