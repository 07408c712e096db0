//! A list for each key of a keyed bolt: a map whose keys count up.

use super::{Map, MapState};
use crate::Data;
use std::time::Duration;

/// Names a list that each key has. [`Topology::list_state`](crate::Topology::list_state) declares one, and
/// [`Keyed::list`](crate::Keyed::list) opens it.
pub struct ListState<V>(pub(crate) MapState<u64, V>);

impl<V> Clone for ListState<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for ListState<V> {}

impl<V: Data> ListState<V> {
    /// Has each value removed once the watermark is this long past the tuple that added it.
    #[must_use]
    pub fn expiring(self, after: Duration) -> Self {
        Self(self.0.expiring(after))
    }
}

/// The current key's list.
pub struct List<'a, V>(pub(crate) Map<'a, u64, V>);

impl<V: Data> List<'_, V> {
    /// The number of values.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn last_index(&self) -> Option<u64> {
        self.0.last().map(|(&index, _)| index)
    }

    /// Adds a value at the end.
    pub fn push(&mut self, value: V) {
        self.0.insert(self.last_index().map_or(0, |last| last + 1), value);
    }

    /// Takes the oldest value.
    pub fn pop_front(&mut self) -> Option<V> {
        self.0.pop_first_if(|_, _| true).map(|(_, value)| value)
    }

    /// Takes the newest value.
    pub fn pop_back(&mut self) -> Option<V> {
        self.0.remove(&self.last_index()?)
    }

    /// The values, oldest first. Only the pages that are reached are read.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }

    /// Removes all values.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
