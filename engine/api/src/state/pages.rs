//! The cells of a [`StateStore`] that hold a key's pages: the key, then the page's number.

use crate::exec::{Halt, KeyBytes, StateStore, decode, encode};
use serde::{Serialize, de::DeserializeOwned};
use std::cell::{OnceCell, RefCell};

/// A task's store, for the length of a chunk.
///
/// A failure is kept here, and the caller goes on as if the page were empty. The chunk is then thrown away, so users'
/// code need not tell storage errors from its own.
pub(crate) struct Storage<'a> {
    pub store: RefCell<&'a mut dyn StateStore>,
    pub failure: OnceCell<Halt>,
    buffer: RefCell<Vec<u8>>,
}

impl<'a> Storage<'a> {
    pub fn new(store: &'a mut dyn StateStore) -> Self {
        Self { store: store.into(), failure: OnceCell::new(), buffer: RefCell::default() }
    }
}

/// Takes the store, and a buffer that is used again.
type Job<'a> = &'a mut dyn FnMut(&mut dyn StateStore, &mut Vec<u8>) -> Result<(), Halt>;

/// Lets [`Pages`] name one lifetime.
pub(crate) trait Cells {
    fn with(&self, job: Job);
}

impl Cells for Storage<'_> {
    fn with(&self, job: Job) {
        if let Err(halt) = job(*self.store.borrow_mut(), &mut self.buffer.borrow_mut()) {
            self.failure.set(halt).ok();
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Pages<'a> {
    pub cells: &'a dyn Cells,
    pub key: &'a [u8],
}

/// How a page was last read or written in this chunk.
#[derive(Default)]
pub(super) struct Stored {
    pub slot: Option<usize>,
    pub bytes: usize,
}

impl Pages<'_> {
    fn slot(self, store: &mut dyn StateStore, page: u64, buffer: &mut Vec<u8>) -> Result<usize, Halt> {
        buffer.clear();
        buffer.extend_from_slice(self.key);
        buffer.extend_from_slice(&page.to_be_bytes());
        store.load_one(KeyBytes::leading(buffer, buffer.len()))
    }

    pub(super) fn read<T: DeserializeOwned>(self, page: u64) -> Option<(T, Stored)> {
        let mut found = None;
        self.cells.with(&mut |store, buffer| {
            let slot = self.slot(store, page, buffer)?;
            let bytes = store.get(slot).unwrap_or_default();
            let contents = decode(bytes).map_err(|error| Halt::undecodable("a page of state", error))?;
            found = Some((contents, Stored { slot: Some(slot), bytes: bytes.len() }));
            Ok(())
        });
        found
    }

    pub(super) fn write(self, page: u64, contents: &impl Serialize, stored: &mut Stored) {
        self.cells.with(&mut |store, buffer| {
            let slot = stored.slot.map_or_else(|| self.slot(store, page, buffer), Ok)?;
            buffer.clear();
            encode(contents, buffer).map_err(Halt::unstorable)?;
            store.put(slot, Some(buffer));
            *stored = Stored { slot: Some(slot), bytes: buffer.len() };
            Ok(())
        });
    }

    pub(super) fn delete(self, page: u64) {
        self.cells.with(&mut |store, buffer| self.slot(store, page, buffer).map(|slot| store.put(slot, None)));
    }
}
