//! Tests of the whole product: real processes against an independent oracle, and seeded simulations.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod bad_bolts;
mod bad_input;
mod crashes;
mod damage;
mod graphs;
mod ingest;
mod layers;
mod real_data;
mod serving;
mod sim;
mod support;
