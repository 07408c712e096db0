//! The life of one topology: keeping its pipeline running, recomputing it, and obeying operators.
//!
//! ```text
//! topologies/NAME/manifest          names the live generation, and the images that are kept
//!                 next              names what a new binary has prepared
//!                 controls          what an operator has set
//!                 generation-N/     rocksdb/, and tuples/ unless it is an image
//!                 sinks/SINK/       undelivered tuples
//!                 topics/TOPIC/     empty; one for each topic that any version has read
//!                 aborts            what was running when the process aborted
//! ```
//!
//! The process that runs the topology locks its folder. Each generation has a lock of its own besides, so that another
//! process can build one.

mod audit;
mod batch;
mod controls;
mod copy;
mod handle;
mod irreplaceable;
mod jobs;
mod lineage;
mod obey;
mod once;
mod order;
mod overlap;
mod prepare;
mod recompute;
mod schedule;
mod scrub;
mod supervisor;
mod vitals;
mod watch;

pub(crate) use handle::{Handle, needed_from, stopped_status};
pub(crate) use irreplaceable::{describe_erasure_loss, list_rebuild_losses};
pub(crate) use lineage::forecast_start;
pub use once::Once;
pub use order::Order;
pub use prepare::Prepared;
pub(crate) use scrub::{fed_from, losses};

/// What a topology is started for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Follows the log, delivers to sinks and recomputes on schedule.
    Serve,
    /// Follows the log and delivers to sinks.
    CatchUp,
    /// Follows the log. Tuples for sinks wait on disk.
    Read,
    /// Does no more than the orders that it is given need.
    Recompute,
}
