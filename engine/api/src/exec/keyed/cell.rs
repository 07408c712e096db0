//! All that a keyed bolt holds for one key, and its stored form.
//!
//! A key that has only its state is stored as that, in MessagePack. Any other is the byte 0xC1 (which MessagePack never
//! uses) and sections, each a number (`u16`) and a length (`u32`), little-endian, and then MessagePack: the state,
//! the timers, and the roots of each map and list under its own number.

use super::timers::Timers;
use crate::exec::time::{Clock, Now};
use crate::exec::{Halt, decode, encode};
use crate::state::{Collections, Opener, Pages};
use crate::{Data, Timestamp};
use bytes::Buf;
use std::time::Duration;

const SECTIONS: u8 = 0xc1;
const STATE: u16 = u16::MAX;
const TIMERS: u16 = u16::MAX - 1;

pub(crate) struct Cell<S> {
    pub state: Option<S>,
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Default)]
pub(crate) struct Extras {
    pub timers: Timers,
    pub collections: Collections,
    /// When the whole key is forgotten.
    expires: Option<Timestamp>,
    last_page: u64,
    /// The first timer by each clock, as the store knows it.
    scheduled: [Option<Timestamp>; 2],
}

/// What a bolt asks the engine to do about its keys.
#[derive(Clone, Copy)]
pub(super) struct Upkeep {
    pub tick: Option<Duration>,
    pub expiry: Option<Duration>,
}

fn section(out: &mut Vec<u8>, number: u16, fill: impl FnOnce(&mut Vec<u8>) -> Result<(), Halt>) -> Result<(), Halt> {
    out.extend_from_slice(&number.to_le_bytes());
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    fill(out)?;
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
    Ok(())
}

fn undecodable(error: rmp_serde::decode::Error) -> Halt {
    Halt::undecodable("a keyed bolt's state", error)
}

impl<S: Data> Cell<S> {
    #[inline(always)]
    pub(super) fn open(stored: Option<&[u8]>, openers: &[Opener]) -> Result<Self, Halt> {
        match stored {
            Some([SECTIONS, sections @ ..]) => Self::open_sections(sections, openers),
            _ => Ok(Self { state: stored.map(decode).transpose().map_err(undecodable)?, extras: None }),
        }
    }

    fn open_sections(mut sections: &[u8], openers: &[Opener]) -> Result<Self, Halt> {
        let (mut state, mut extras) = (None, Box::<Extras>::default());
        let malformed = || Halt::Undecodable("a keyed bolt's state has a section that this code does not know".into());
        while let (Ok(number), Ok(len)) = (sections.try_get_u16_le(), sections.try_get_u32_le()) {
            let bytes = sections.split_off(..len as usize).ok_or_else(malformed)?;
            match number {
                STATE => state = Some(decode(bytes).map_err(undecodable)?),
                TIMERS => {
                    (extras.timers, extras.scheduled, extras.expires, extras.last_page) =
                        decode(bytes).map_err(undecodable)?;
                }
                _ => extras.collections.push((number, openers.get(usize::from(number)).ok_or_else(malformed)?(bytes)?)),
            }
        }
        Ok(Self { state, extras: Some(extras) })
    }

    /// Writes its pages, and appends its own form, which is nothing if it holds nothing.
    #[inline]
    pub(super) fn save(&mut self, pages: Pages, out: &mut Vec<u8>) -> Result<(), Halt> {
        if let Some(extras) = &mut self.extras
            && !extras.save(pages, out)?
        {
            self.extras = None;
            out.clear();
        }
        let Some(state) = &self.state else { return Ok(()) };
        let write = |out: &mut Vec<u8>| encode(state, out).map_err(Halt::unstorable);
        if self.extras.is_some() { section(out, STATE, write) } else { write(out) }
    }

    #[inline]
    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn clear(&mut self, pages: Pages) {
        self.state = None;
        self.extras.iter_mut().flat_map(|it| &mut it.collections).for_each(|(_, collection)| collection.clear(pages));
    }

    fn holds_state(&self) -> bool {
        let mut collections = self.extras.iter().flat_map(|extras| &extras.collections);
        self.state.is_some() || collections.any(|(_, collection)| !collection.is_empty())
    }

    /// Removes what has expired by `now`.
    pub(super) fn expire(&mut self, now: Timestamp, pages: Pages) {
        if self.extras().expires.is_some_and(|expires| expires <= now) {
            self.clear(pages);
        }
        self.extras().collections.iter_mut().for_each(|(_, collection)| collection.expire(now, pages));
    }

    /// Sets the engine's own timers, after a `tuple` or else a timer. Returns whether it may have changed anything.
    #[inline(always)]
    pub(super) fn keep_up(&mut self, upkeep: Upkeep, tuple: bool, now: &Now, pages: Pages) -> bool {
        let asked = upkeep.tick.is_some() || upkeep.expiry.is_some();
        let needed = self.extras.is_some() || asked && self.state.is_some();
        if needed {
            self.set_own_timers(upkeep, tuple, now, pages);
        }
        needed
    }

    fn set_own_timers(&mut self, Upkeep { tick, expiry }: Upkeep, tuple: bool, now: &Now, pages: Pages) {
        let (holds, extras) = (self.holds_state(), self.extras());
        let renewed = expiry.filter(|_| tuple || extras.expires.is_none()).map(|after| now.latest() + after);
        extras.expires = extras.expires.max(renewed).filter(|_| holds && expiry.is_some());
        let entries = extras.collections.iter().filter_map(|(_, collection)| collection.first_expiry(pages));
        extras.timers.expire_by(entries.chain(extras.expires).min(), now, pages);
        extras.timers.tick_every(tick.filter(|_| holds), now, pages);
    }
}

impl Extras {
    /// Returns whether it holds anything.
    fn save(&mut self, pages: Pages, out: &mut Vec<u8>) -> Result<bool, Halt> {
        out.push(SECTIONS);
        for (number, collection) in &mut self.collections {
            let start = out.len();
            section(out, *number, |out| collection.save(pages, &mut self.last_page, out))?;
            if collection.is_empty() {
                out.truncate(start);
            }
        }
        self.collections.retain(|(_, collection)| !collection.is_empty());
        self.timers.save(pages, &mut self.last_page);
        for (clock, scheduled) in Clock::ALL.into_iter().zip(&mut self.scheduled) {
            let first = self.timers.first(clock, pages).map(|(due, ..)| due);
            if first != *scheduled {
                pages.cells.with(&mut |store, _| {
                    store.reschedule(clock, pages.key, *scheduled, first);
                    Ok(())
                });
                *scheduled = first;
            }
        }
        let timers = (&self.timers, self.scheduled, self.expires, self.last_page);
        section(out, TIMERS, |out| encode(&timers, out).map_err(Halt::unstorable))?;
        Ok(!self.timers.is_empty() || !self.collections.is_empty())
    }
}
