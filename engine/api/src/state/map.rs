//! A sorted map for each key of a keyed bolt.

use super::collection::{AnyCollection, Collection, Collections};
use super::{Pages, Tree, tree::search};
use crate::{Data, Timestamp};
use std::{any::Any, borrow::Borrow, marker::PhantomData, ops::RangeBounds, time::Duration};

/// Names a map that each key has. [`Topology::map_state`](crate::Topology::map_state) declares one, and
/// [`Keyed::map`](crate::Keyed::map) opens it.
pub struct MapState<K, V> {
    number: u16,
    expiry: Option<Duration>,
    entries: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Clone for MapState<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for MapState<K, V> {}

impl<K: Data + Ord + Clone, V: Data> MapState<K, V> {
    pub(crate) fn new(number: u16) -> Self {
        Self { number, expiry: None, entries: PhantomData }
    }

    /// Has each entry removed once the watermark is this long past the tuple that last wrote it.
    #[must_use]
    pub fn expiring(self, after: Duration) -> Self {
        Self { expiry: Some(after), ..self }
    }

    #[inline]
    pub(crate) fn open<'a>(self, all: &'a mut Collections, pages: Pages<'a>, now: Timestamp) -> Map<'a, K, V> {
        let index = all.iter().position(|&(number, _)| number == self.number).unwrap_or_else(|| {
            all.push((self.number, Box::new(Collection::<K, V>::default())));
            all.len() - 1
        });
        let collection = (&mut *all[index].1 as &mut dyn Any).downcast_mut().expect("the map is another topology's");
        Map { collection, pages, expires: self.expiry.map(|after| now + after) }
    }
}

/// The current key's map.
pub struct Map<'a, K, V> {
    collection: &'a mut Collection<K, V>,
    pages: Pages<'a>,
    /// When what is written now expires.
    expires: Option<Timestamp>,
}

/// Moves an entry's expiry from `old` to `new`.
#[inline]
fn renew<K: Data + Ord + Clone>(
    expiries: &mut Tree<(Timestamp, K), ()>,
    key: &K,
    old: &mut Option<Timestamp>,
    new: Option<Timestamp>,
    pages: Pages,
) {
    if *old != new {
        old.take().map(|expires| expiries.remove(&(expires, key.clone()), pages));
        new.inspect(|&expires| expiries.add((expires, key.clone()), pages));
        *old = new;
    }
}

impl<K: Data + Ord + Clone, V: Data> Map<'_, K, V> {
    /// The number of entries.
    pub fn len(&self) -> usize {
        self.collection.len as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.collection.is_empty()
    }

    /// The value at `key`.
    #[inline]
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.collection.entries.get(key, self.pages).map(|(value, _)| value)
    }

    /// The value at `key`, to be changed.
    #[inline]
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let Collection { entries, expiries, .. } = &mut *self.collection;
        let leaf = entries.leaf_mut(key, self.pages);
        let index = search(leaf, key).ok()?;
        let (key, (value, expires)) = &mut leaf[index];
        renew(expiries, key, expires, self.expires, self.pages);
        Some(value)
    }

    /// The value at `key`, to be changed. `first` makes it if there is none.
    #[inline]
    pub fn get_or_insert_with(&mut self, key: K, first: impl FnOnce() -> V) -> &mut V {
        let Collection { entries, expiries, len } = &mut *self.collection;
        let leaf = entries.leaf_mut(&key, self.pages);
        let index = search(leaf, &key).unwrap_or_else(|index| {
            leaf.insert(index, (key, (first(), None)));
            *len += 1;
            index
        });
        let (key, (value, expires)) = &mut leaf[index];
        renew(expiries, key, expires, self.expires, self.pages);
        value
    }

    /// Sets the value at `key`, and returns the one before.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let mut new = Some(value);
        let place = self.get_or_insert_with(key, || new.take().expect("it is called at most once"));
        new.map(|new| std::mem::replace(place, new))
    }

    /// Takes the value at `key`.
    #[inline]
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (key, (value, mut expires)) = self.collection.entries.remove(key, self.pages)?;
        renew(&mut self.collection.expiries, &key, &mut expires, None, self.pages);
        self.collection.len -= 1;
        Some(value)
    }

    /// The entry with the least key.
    #[inline]
    pub fn first(&self) -> Option<(&K, &V)> {
        self.collection.entries.first(self.pages).map(|(key, (value, _))| (key, value))
    }

    /// The entry with the greatest key.
    #[inline]
    pub fn last(&self) -> Option<(&K, &V)> {
        self.collection.entries.last(self.pages).map(|(key, (value, _))| (key, value))
    }

    /// Takes the entry with the least key, if `take` says so.
    pub fn pop_first_if(&mut self, take: impl FnOnce(&K, &V) -> bool) -> Option<(K, V)> {
        let key = self.first().filter(|(key, value)| take(key, value))?.0.clone();
        self.remove(&key).map(|value| (key, value))
    }

    /// The entries within `keys`, in key order. Only the pages that are reached are read.
    #[inline]
    pub fn range(&self, keys: impl RangeBounds<K>) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        let bounds = (keys.start_bound().cloned(), keys.end_bound().cloned());
        self.collection.entries.range(bounds, self.pages).map(|(key, (value, _))| (key, value))
    }

    /// All entries, in key order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.range(..)
    }

    /// Removes all entries.
    pub fn clear(&mut self) {
        self.collection.clear(self.pages);
    }
}
