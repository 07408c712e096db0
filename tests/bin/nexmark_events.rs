//! Writes events from the `nexmark` crate as JSON lines.

use clap::Parser;
use nexmark::{EventGenerator, config::NexmarkConfig, event::EventType};
use std::io::{self, BufWriter, Write};
use std::num::NonZero;

/// 2024-01-01. Events that are dated after they are appended would not move the watermark.
const START: u64 = 1_704_067_200_000;
/// 2025-01-01.
const CLOSING: u64 = 1_735_689_600_000;

/// Writes Nexmark events as JSON lines, and then one of each kind a year later, which closes the windows of the rest
#[derive(Parser)]
struct Args {
    events: usize,
    /// Chooses where among the generator's ids to begin; an event's contents follow from its id
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Events for each second of event time
    #[arg(long, default_value = "10000")]
    rate: NonZero<usize>,
    /// Shuffles each run of this many events
    #[arg(long, default_value = "1")]
    shuffle: NonZero<usize>,
}

fn main() -> io::Result<()> {
    let args = Args::parse();
    let usual = NexmarkConfig::default();
    // Ids and kinds stay in step only from the start of a round of all three kinds.
    let round = usual.person_proportion + usual.auction_proportion + usual.bid_proportion;
    let config = NexmarkConfig {
        base_time: START,
        first_event_id: args.seed as usize * round,
        first_rate: args.rate.get(),
        next_rate: args.rate.get(),
        out_of_order_group_size: args.shuffle.get(),
        ..usual
    };
    let unused_id = config.first_event_id + args.events.next_multiple_of(round * args.shuffle.get());
    let later = EventGenerator::new(NexmarkConfig { base_time: CLOSING, first_event_id: unused_id, ..config.clone() });
    let closing = [EventType::Person, EventType::Auction, EventType::Bid]
        .into_iter()
        .flat_map(|kind| later.clone().with_type_filter(kind).next());

    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    for event in EventGenerator::new(config).take(args.events).chain(closing) {
        serde_json::to_writer(&mut out, &event)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}
