//! Queries 1 to 8 and 11 of Nexmark, a benchmark about an auction site, on the public API.
//!
//! Each is a topology that reads the topic `nexmark`, with a view of its own name. They follow the suite for Flink
//! (<https://github.com/nexmark/nexmark>) except where they say otherwise. `queries.sql` has them for DuckDB.
//!
//! ```sh
//! nexmark-events 1000000 | nexmark ingest nexmark -
//! nexmark query q5
//! ```

mod events;
mod highest;
mod q1;
mod q11;
mod q2;
mod q3;
mod q4;
mod q5;
mod q6;
mod q7;
mod q8;
mod sales;

/// Runs the command line.
pub fn run_program() -> std::process::ExitCode {
    eyewall::App::new()
        .topology("q1", q1::currency_conversion)
        .topology("q2", q2::selection)
        .topology("q3", q3::local_item_suggestion)
        .topology("q4", q4::average_price_by_category)
        .topology("q5", q5::hot_items)
        .topology("q6", q6::average_price_by_seller)
        .topology("q7", q7::highest_bid)
        .topology("q8", q8::new_sellers)
        .topology("q11", q11::user_sessions)
        .main()
}
