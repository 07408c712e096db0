//! Taps, which note what bolts emit. Only a replay's tasks have any.

use super::{Cause, Context, Operator, lane::Lane};
use crate::graph::AnyOperator;
use crate::{Offset, Str, Timestamp};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::{RawValue, Value, to_raw_value};
use std::any::{Any, TypeId, type_name};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

type Show<T> = fn(&T) -> Option<Box<RawValue>>;

/// Makes a tap for the output of the named bolt.
pub(crate) type MakeTap = fn(&str, &Shown, &Arc<Taps>) -> AnyOperator;

/// The tuple types that can be shown. A stream's type need not serialize, so each is entered where it is known to.
pub(crate) struct Shown(HashMap<TypeId, Box<dyn Any + Send + Sync>>);

impl Shown {
    pub fn add<T: Serialize + ?Sized + 'static>(&mut self) {
        self.add_as::<T>(|tuple| to_raw_value(tuple).ok());
    }

    fn add_as<T: ?Sized + 'static>(&mut self, show: Show<T>) {
        self.0.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(show));
    }
}

impl Default for Shown {
    fn default() -> Self {
        let mut shown = Self(HashMap::new());
        shown.add_as::<[u8]>(|bytes| to_raw_value(&String::from_utf8_lossy(bytes)).ok());
        macro_rules! add {
            ($($type:ty),*) => { $(shown.add::<$type>();)* };
        }
        add!(str, String, Str, Timestamp, Value, bool, char, usize, u32, u64, i32, i64, f32, f64);
        shown
    }
}

/// A tuple that a spout or bolt emitted.
pub struct Tapped {
    /// The offset of the record that it came from.
    pub offset: Offset,
    /// Who emitted it.
    pub bolt: Str,
    /// The tuple as JSON, or the name of its type if it cannot be shown.
    pub tuple: Result<Box<RawValue>, &'static str>,
}

/// What the taps of one run share.
#[derive(Default)]
pub struct Taps {
    pub(super) bolts: BTreeSet<String>,
    open: AtomicBool,
    count: AtomicU64,
    /// Each with its place in the order of emission.
    tapped: Mutex<Vec<(u64, Tapped)>>,
}

impl Taps {
    /// Taps on these spouts and bolts, closed at first.
    pub fn on(bolts: BTreeSet<String>) -> Arc<Self> {
        Arc::new(Self { bolts, ..Self::default() })
    }

    /// Has them note tuples from now on.
    pub fn open(&self) {
        self.open.store(true, Relaxed);
    }

    /// Takes what was emitted in the chunks that have ended, in order, but for what was undone.
    pub fn take(&self) -> impl Iterator<Item = Tapped> + use<> {
        let mut tapped = std::mem::take(&mut *self.tapped.lock());
        tapped.sort_unstable_by_key(|&(place, _)| place);
        tapped.into_iter().map(|(_, tapped)| tapped)
    }
}

pub(crate) fn tap<T: ?Sized + 'static>(bolt: &str, shown: &Shown, taps: &Arc<Taps>) -> AnyOperator {
    let show = shown.0.get(&TypeId::of::<T>()).and_then(|show| show.downcast_ref::<Show<T>>()).copied();
    Box::new(Box::new(Tap { bolt: bolt.into(), show, taps: taps.clone(), pending: Vec::new() }) as Box<dyn Operator<T>>)
}

struct Tap<T: ?Sized> {
    bolt: Str,
    show: Option<Show<T>>,
    taps: Arc<Taps>,
    /// Each with its serial.
    pending: Vec<(u64, (u64, Tapped))>,
}

impl<T: ?Sized> Operator<T> for Tap<T> {
    fn push(&mut self, tuple: &T, cause: &Cause, cx: &mut Context) {
        if self.taps.open.load(Relaxed) {
            let tuple = self.show.and_then(|show| show(tuple)).ok_or(type_name::<T>());
            let tapped = Tapped { offset: cause.offset, bolt: self.bolt.clone(), tuple };
            self.pending.push((cx.serial, (self.taps.count.fetch_add(1, Relaxed), tapped)));
            cx.serial += 1;
        }
    }

    fn retract(&mut self, serial: u64) {
        self.pending.truncate(self.pending.partition_point(|&(at, _)| at < serial));
    }

    fn flush(&mut self, _: &mut Vec<Lane>) {
        self.taps.tapped.lock().extend(self.pending.drain(..).map(|(_, tapped)| tapped));
    }
}
