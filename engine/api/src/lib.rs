//! The traits and the builder that topologies are written with. Users reach them through the `eyewall` crate.
//!
//! A [`Topology`] is built from [`Stream`]s and compiled into an [`exec::Plan`]. The plan holds all code that is
//! generic over the user's types, so the runtime that drives it deals in bytes only.

mod bolt;
mod call;
mod data;
mod error;
mod event_time;
pub mod exec;
mod function;
mod graph;
mod grouped;
mod job;
mod key;
mod keyed;
mod layers;
mod merge;
mod name;
mod reader;
mod record;
mod shape;
mod sink;
mod spout;
mod state;
mod stream;
mod time;
mod topology;
mod view;
mod views;
mod zone;

pub use bolt::{Bolt, Out, Task};
pub use call::Calls;
pub use data::Data;
pub use error::{Error, Result};
pub use event_time::Watermark;
pub use exec::{Groups, Rows};
pub use graph::GraphError;
pub use grouped::{Either, Grouped};
pub use job::{Job, Shuffle};
pub use key::{AsKey, Key, KeyKind, StartsWith};
pub use keyed::{Keyed, KeyedBolt};
pub use merge::Merge;
pub use name::check_name;
pub use reader::Reader;
pub use record::{Header, Layout, MAX_RECORD_BYTES, Offset, Origin, Record, Records, TableSettings};
pub use sink::{Sink, TupleId};
pub use spout::Spout;
pub use state::{List, ListState, Map, MapState};
pub use stream::Stream;
pub use time::*;
pub use topology::{Sections, Topology};
pub use view::View;
pub use views::Views;
#[doc(hidden)]
pub use zone::QueryZone;

/// A string that keeps up to 24 bytes inline, and so usually costs no allocation.
pub type Str = compact_str::CompactString;
