//! A hash table keyed by encoded keys, built for tables that do not fit the processor's caches.
//!
//! A general-purpose table waits for two or three cache misses in each lookup, one after another. This one takes keys
//! in batches and fetches the memory for the next ones while it works on the first. Entries are dense and in order
//! of arrival, so frequent keys share cache lines, and a short key lies within its entry.

use super::key_bytes::{KeyBytes, SHORT, sort_by_key};
use foldhash::fast::RandomState;
use std::hash::BuildHasher;
use std::ops;

const BATCH: usize = 128;
/// How many keys ahead entries are fetched. Their long keys are fetched half as far ahead.
const AHEAD: usize = 16;
const LEAST_SLOTS: usize = 64;
const LONG: u128 = (SHORT as u128 + 1) << (8 * SHORT);

struct Entry<V> {
    /// A short key's [word](KeyBytes::word). For a long one, from the low end: its hash (32 bits), its length (32), its
    /// start in `long_keys` (56), and [`LONG`].
    word: [u8; 16],
    value: V,
}

/// Starts loading `value` into the cache, without waiting for it.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: Option<&T>) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "ordinary loads wait for the memory, and took 18% of word count's time")]
    // SAFETY: a prefetch has no effect that the program can see, whatever the address. All of x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(value.map_or(std::ptr::null(), |value| std::ptr::from_ref(value).cast()));
    }
    let _ = value;
}

impl<V> Entry<V> {
    #[inline(always)]
    fn prefetch(&self) {
        prefetch(Some(self));
        // Entries of other sizes can straddle two cache lines.
        if !size_of::<Self>().is_power_of_two() {
            prefetch(std::slice::from_ref(self).get(1..));
        }
    }

    #[inline(always)]
    fn prefetch_key(&self, long_keys: &[u8]) {
        let key = self.key(long_keys).get();
        prefetch(key.first());
        prefetch(key.last());
    }

    #[inline]
    fn word(&self) -> u128 {
        u128::from_le_bytes(self.word)
    }

    #[inline]
    fn key<'a>(&'a self, long_keys: &'a [u8]) -> KeyBytes<'a> {
        match self.word() < LONG {
            true => KeyBytes::leading(&self.word, self.word[SHORT].into()),
            false => KeyBytes::leading(&long_keys[self.long_key().start..], self.long_key().len()),
        }
    }

    #[inline]
    fn long_key(&self) -> ops::Range<usize> {
        let start = ((self.word() ^ LONG) >> 64) as usize;
        start..start + (self.word() >> 32) as u32 as usize
    }
}

/// The table. Entries are addressed by their index, which lasts until the table is cleared.
pub struct Table<V> {
    /// Open addressing, a power of two long. A slot is 0, or an entry's index plus one under the hash's high bits.
    slots: Vec<u32>,
    entries: Vec<Entry<V>>,
    long_keys: Vec<u8>,
    hasher: RandomState,
}

/// A key that has been hashed for one table.
pub struct Probe<'a> {
    key: &'a [u8],
    /// As in an entry, but with no start.
    word: u128,
    hash: u32,
}

impl Probe<'_> {
    #[inline(always)]
    fn is_short(&self) -> bool {
        self.key.len() <= SHORT
    }
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { slots: vec![0; LEAST_SLOTS], entries: Vec::new(), long_keys: Vec::new(), hasher: RandomState::default() }
    }
}

impl<V> Table<V> {
    /// Calls `visit` for each item in turn, with a probe for its key whose memory is in the cache.
    #[inline]
    pub fn visit<'a, X>(
        &mut self,
        items: impl Iterator<Item = (KeyBytes<'a>, X)>,
        mut visit: impl FnMut(&mut Self, &Probe<'a>, X),
    ) {
        let mut batch = Vec::with_capacity(BATCH);
        let mut finish = |table: &mut Self, batch: &mut Vec<(Probe<'a>, X)>| {
            batch
                .iter()
                .take(AHEAD)
                .for_each(|(probe, _)| _ = table.likely_entry(probe).inspect(|entry| entry.prefetch()));
            let mut rest = batch.drain(..);
            while let Some((probe, item)) = rest.next() {
                if let Some((far, _)) = rest.as_slice().get(AHEAD - 1) {
                    table.likely_entry(far).inspect(|entry| entry.prefetch());
                }
                if let Some((near, _)) = rest.as_slice().get(AHEAD / 2)
                    && !near.is_short()
                {
                    table.likely_entry(near).inspect(|entry| entry.prefetch_key(&table.long_keys));
                }
                visit(table, &probe, item);
            }
        };
        for (key, item) in items {
            let probe = self.probe(key);
            prefetch(self.slots.get((probe.hash & self.mask()) as usize));
            batch.push((probe, item));
            if batch.len() == BATCH {
                finish(self, &mut batch);
            }
        }
        finish(self, &mut batch);
    }

    /// Hashes one key.
    #[inline(always)]
    pub fn probe<'a>(&self, key: KeyBytes<'a>) -> Probe<'a> {
        if key.is_short() {
            let word = key.word();
            return Probe { key: key.get(), word, hash: self.hasher.hash_one(word) as u32 };
        }
        let hash = self.hasher.hash_one(key.get()) as u32;
        Probe { key: key.get(), word: LONG | (key.get().len() as u128) << 32 | u128::from(hash), hash }
    }

    #[inline]
    fn mask(&self) -> u32 {
        (self.slots.len() - 1) as u32
    }

    /// The entry in the probe's first slot.
    #[inline(always)]
    fn likely_entry(&self, probe: &Probe) -> Option<&Entry<V>> {
        let slot = self.slots[(probe.hash & self.mask()) as usize];
        self.entries.get((slot & self.mask()).saturating_sub(1) as usize)
    }

    /// The index of the probe's key.
    #[inline(always)]
    pub fn find(&self, probe: &Probe) -> Option<usize> {
        let (mask, mut at) = (self.mask(), probe.hash);
        loop {
            let slot = self.slots[(at & mask) as usize];
            let index = (slot & mask).checked_sub(1)? as usize;
            if (slot ^ probe.hash) & !mask == 0 {
                let entry = &self.entries[index];
                let same = match probe.is_short() {
                    true => entry.word() == probe.word,
                    false => entry.word() as u64 == probe.word as u64 && entry.key(&self.long_keys).get() == probe.key,
                };
                if same {
                    return Some(index);
                }
            }
            at = at.wrapping_add(1);
        }
    }

    /// Adds a key that is not in the table, and returns its index.
    #[inline]
    pub fn insert(&mut self, probe: &Probe, value: V) -> usize {
        let (index, mut word) = (self.entries.len(), probe.word);
        if index * 8 >= self.slots.len() * 3 {
            self.grow();
        }
        if !probe.is_short() {
            word |= (self.long_keys.len() as u128) << 64;
            self.long_keys.extend_from_slice(probe.key);
        }
        self.entries.push(Entry { word: word.to_le_bytes(), value });
        self.place(probe.hash, index);
        index
    }

    #[inline]
    fn place(&mut self, hash: u32, index: usize) {
        let (mask, mut at) = (self.mask(), hash);
        while self.slots[(at & mask) as usize] != 0 {
            at = at.wrapping_add(1);
        }
        self.slots[(at & mask) as usize] = hash & !mask | (index as u32 + 1);
    }

    #[cold]
    fn grow(&mut self) {
        assert!(self.slots.len() <= 1 << 31, "the memory budget keeps a table under 2^30 keys");
        self.slots = vec![0; self.slots.len() * 2];
        self.place_all();
    }

    /// Removes the keys whose values are not to be kept, in place. Indices change.
    pub fn retain(&mut self, keep: impl Fn(&V) -> bool) {
        self.entries.retain(|entry| keep(&entry.value));
        let mut end = 0;
        for entry in self.entries.iter_mut().filter(|entry| entry.word() >= LONG) {
            let old = entry.long_key();
            entry.word = (LONG | (end as u128) << 64 | u128::from(entry.word() as u64)).to_le_bytes();
            self.long_keys.copy_within(old.clone(), end);
            end += old.len();
        }
        self.long_keys.truncate(end);
        self.slots.fill(0);
        self.place_all();
    }

    fn place_all(&mut self) {
        for index in 0..self.entries.len() {
            let word = self.entries[index].word();
            self.place(if word < LONG { self.hasher.hash_one(word) as u32 } else { word as u32 }, index);
        }
    }

    /// The key at `index`.
    #[inline]
    pub fn key(&self, index: usize) -> KeyBytes<'_> {
        self.entries[index].key(&self.long_keys)
    }

    /// All keys and values, in order of arrival.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (KeyBytes<'_>, &V)> {
        self.entries.iter().map(|entry| (entry.key(&self.long_keys), &entry.value))
    }

    /// Calls `row` with all keys and values, in key order.
    pub(super) fn for_each_sorted(&self, mut row: impl FnMut(&[u8], &V)) {
        let order = sort_by_key(self.len(), |index| self.key(index));
        let entry = |at: usize| order.get(at).map(|&index| &self.entries[index as usize]);
        for (at, &index) in order.iter().enumerate() {
            prefetch(entry(at + AHEAD));
            entry(at + AHEAD / 2).inspect(|entry| entry.prefetch_key(&self.long_keys));
            row(self.key(index as usize).get(), &self[index as usize]);
        }
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The memory that the entries take, but for what their values own.
    pub fn bytes(&self) -> usize {
        self.entries.len() * (size_of::<Entry<V>>() + 4 * size_of::<u32>()) + self.long_keys.len()
    }

    /// Removes all keys. The memory is kept for the next ones unless little of it was used.
    pub fn clear(&mut self) {
        if self.slots.len() > 32 * self.entries.len().max(LEAST_SLOTS) {
            *self = Self::default();
        }
        self.slots.fill(0);
        self.entries.clear();
        self.long_keys.clear();
    }
}

impl<V> ops::Index<usize> for Table<V> {
    type Output = V;
    #[inline]
    fn index(&self, index: usize) -> &V {
        &self.entries[index].value
    }
}

impl<V> ops::IndexMut<usize> for Table<V> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut V {
        &mut self.entries[index].value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn counts_and_sorts_like_a_btree() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut key = |_| {
            let mut bytes = vec![rng.choice([0, 255]).unwrap(); rng.usize(..50)];
            bytes.extend((0..rng.usize(..8)).map(|_| rng.u8(..3)));
            (rng.usize(bytes.len() / 2..=bytes.len()), bytes)
        };
        let keys: Vec<_> = (0..30_000).map(&mut key).collect();
        let (mut table, mut expected) = (Table::default(), BTreeMap::new());
        table.visit(keys.iter().map(|(len, bytes)| (KeyBytes::leading(bytes, *len), ())), |table, probe, ()| {
            let index = table.find(probe).unwrap_or_else(|| table.insert(probe, 0));
            table[index] += 1;
        });
        keys.iter().for_each(|(len, bytes)| *expected.entry(bytes[..*len].to_vec()).or_insert(0) += 1);
        table.retain(|count| count % 3 != 0);
        expected.retain(|_, count| *count % 3 != 0);
        let all = expected.keys().map(|key| (KeyBytes::leading(key, key.len()), ()));
        table.visit(all, |table, probe, ()| assert!(table.find(probe).is_some()));
        let mut sorted = Vec::new();
        table.for_each_sorted(|key, &count| sorted.push((key.to_vec(), count)));
        assert_eq!(sorted, Vec::from_iter(expected));
    }
}
