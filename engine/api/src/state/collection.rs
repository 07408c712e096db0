//! What a key's maps and lists have in common, and their form with the types erased.

use super::{Pages, Tree};
use crate::exec::{Halt, decode, encode};
use crate::{Data, Timestamp};
use smallvec::SmallVec;
use std::any::Any;

pub(super) struct Collection<K, V> {
    /// Each value, with when it expires.
    pub entries: Tree<K, (V, Option<Timestamp>)>,
    pub expiries: Tree<(Timestamp, K), ()>,
    pub len: u64,
}

impl<K, V> Default for Collection<K, V> {
    fn default() -> Self {
        Self { entries: Tree::default(), expiries: Tree::default(), len: 0 }
    }
}

pub(crate) trait AnyCollection: Any {
    fn is_empty(&self) -> bool;
    fn first_expiry(&self, pages: Pages) -> Option<Timestamp>;
    fn expire(&mut self, upto: Timestamp, pages: Pages);
    fn clear(&mut self, pages: Pages);
    /// Writes its pages, and appends its roots.
    fn save(&mut self, pages: Pages, last_page: &mut u64, out: &mut Vec<u8>) -> Result<(), Halt>;
}

/// A key's collections, each with its number in the topology.
pub(crate) type Collections = SmallVec<[(u16, Box<dyn AnyCollection>); 2]>;

/// Reads what [`AnyCollection::save`] appended.
pub(crate) type Opener = fn(&[u8]) -> Result<Box<dyn AnyCollection>, Halt>;

pub(crate) fn opener<K: Data + Ord + Clone, V: Data>() -> Opener {
    |bytes| {
        let (entries, expiries, len) = decode(bytes).map_err(|error| Halt::undecodable("a map or list", error))?;
        let mut collection = Collection::<K, V> { entries, expiries, len };
        collection.entries.weigh(bytes.len());
        Ok(Box::new(collection))
    }
}

impl<K: Data + Ord + Clone, V: Data> AnyCollection for Collection<K, V> {
    fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn first_expiry(&self, pages: Pages) -> Option<Timestamp> {
        self.expiries.first(pages).map(|&((expires, _), ())| expires)
    }

    fn expire(&mut self, upto: Timestamp, pages: Pages) {
        while let Some((first, ())) = self.expiries.first(pages).filter(|((expires, _), ())| *expires <= upto).cloned()
        {
            self.expiries.remove(&first, pages);
            self.len -= u64::from(self.entries.remove(&first.1, pages).is_some());
        }
    }

    fn clear(&mut self, pages: Pages) {
        self.entries.clear(pages);
        self.expiries.clear(pages);
        self.len = 0;
    }

    fn save(&mut self, pages: Pages, last_page: &mut u64, out: &mut Vec<u8>) -> Result<(), Halt> {
        self.entries.save(pages, last_page);
        self.expiries.save(pages, last_page);
        encode(&(&self.entries, &self.expiries, self.len), out).map_err(Halt::unstorable)
    }
}
