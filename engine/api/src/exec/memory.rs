//! A keyed task's state, as bytes in memory.

use super::{Halt, KeyBytes, StateStore, time::Clock};
use crate::Timestamp;
use std::collections::{BTreeSet, HashMap};

/// About what a key takes beyond its own bytes and its state's: its entry, its slot and their allocations.
const KEY_OVERHEAD: usize = 128;

/// A [`StateStore`] that never goes to disk.
#[derive(Default)]
pub struct MemoryStore {
    slots: HashMap<Vec<u8>, usize>,
    cells: Vec<Option<Vec<u8>>>,
    schedules: [BTreeSet<(Timestamp, Vec<u8>)>; 2],
    /// The bolt's broadcast tables, as they were last saved.
    pub tables: Option<Vec<u8>>,
    /// The size of all cells that have been put.
    pub written: usize,
    /// The size of the cells that it has.
    size: usize,
    /// What its keys take, which stay when their state is deleted.
    key_bytes: usize,
}

impl MemoryStore {
    pub(super) fn first_timer(&self, clock: Clock) -> Option<Timestamp> {
        self.schedules[clock as usize].first().map(|&(time, _)| time)
    }

    /// The size of all cells.
    pub fn size(&self) -> usize {
        self.size
    }

    /// About how much memory it takes.
    pub fn memory(&self) -> usize {
        self.size + self.key_bytes + self.schedules.iter().map(|timers| timers.len() * KEY_OVERHEAD).sum::<usize>()
    }
}

impl StateStore for MemoryStore {
    fn load(&mut self, keys: &[KeyBytes]) -> Result<Vec<usize>, Halt> {
        keys.iter().map(|&key| self.load_one(key)).collect()
    }

    fn load_one(&mut self, key: KeyBytes) -> Result<usize, Halt> {
        Ok(*self.slots.entry(key.get().into()).or_insert_with(|| {
            self.key_bytes += key.get().len() + KEY_OVERHEAD;
            self.cells.push(None);
            self.cells.len() - 1
        }))
    }

    fn get(&self, slot: usize) -> Option<&[u8]> {
        self.cells[slot].as_deref()
    }

    fn put(&mut self, slot: usize, state: Option<&[u8]>) {
        let size = state.map_or(0, <[u8]>::len);
        self.written += size;
        self.size = self.size + size - self.get(slot).map_or(0, <[u8]>::len);
        self.cells[slot] = state.map(Into::into);
    }

    fn reschedule(&mut self, clock: Clock, key: &[u8], from: Option<Timestamp>, to: Option<Timestamp>) {
        let schedule = &mut self.schedules[clock as usize];
        from.map(|time| schedule.remove(&(time, key.into())));
        schedule.extend(to.map(|time| (time, key.into())));
    }

    fn due(&mut self, clock: Clock, upto: Timestamp, visit: &mut dyn FnMut(&[u8])) -> Result<(), Halt> {
        self.schedules[clock as usize].iter().take_while(|(time, _)| *time <= upto).for_each(|(_, key)| visit(key));
        Ok(())
    }
}
