//! The Nexmark queries equal DuckDB's, in each layer and across a recompute with windows open.

use crate::support::*;
use serde_json::Value;
use std::process::Command;

/// Slow enough that many windows close and sessions split.
fn generate(options: &str) -> String {
    let mut generator = Command::new(env!("CARGO_BIN_EXE_nexmark-events"));
    Ran::from(generator.args(["--rate", "250"]).args(options.split(' ')).output().unwrap()).ok().out
}

fn folder(config: &str) -> Folder {
    let mut folder = Folder::fixture(config);
    folder.binary = env!("CARGO_BIN_EXE_nexmark").into();
    folder
}

fn expected(query: &str, events: &str) -> Option<Vec<Value>> {
    let files = folder("");
    let (file, queries) = (files.write("events", events), include_str!("../nexmark/queries.sql"));
    duckdb(&format!("SET VARIABLE file = '{}'; {queries} FROM {query} ORDER BY ALL", file.display()))
}

fn check(query: &str) {
    // Out of order by up to two seconds, so none is late.
    let events = generate("40000 --shuffle 500");
    let (first, second) = events.split_at(events.match_indices('\n').nth(21_320).unwrap().0 + 1);
    let Some(midway) = expected(query, first) else { return };
    let all = expected(query, &events).unwrap();

    for config in ["parallelism = 1".to_owned(), format!("parallelism = 3\n{SMALL}")] {
        for recomputes in [false, true] {
            let folder = folder(&config);
            let compare = |expected, stage| {
                assert_rows(&folder.rows(query), expected, &format!("{query} {stage}, with {config:?}"));
            };
            folder.feed("nexmark", first);
            if recomputes {
                folder.run(&format!("recompute {query}")).ok();
                assert_eq!(folder.rows(&format!("{query} --layer speed")), "");
            }
            compare(&midway, if recomputes { "midway, from the batch layer" } else { "midway, from the speed layer" });
            folder.feed("nexmark", second);
            compare(&all, if recomputes { "from both layers" } else { "from the speed layer" });
        }
    }
}

macro_rules! queries {
    ($($name:ident: $query:literal,)*) => {$(
        #[test]
        fn $name() {
            check($query);
        }
    )*};
}

queries! {
    currency_conversion: "q1",
    selection: "q2",
    local_item_suggestion: "q3",
    average_price_by_category: "q4",
    hot_items: "q5",
    average_price_by_seller: "q6",
    highest_bid: "q7",
    new_sellers: "q8",
    user_sessions: "q11",
}

/// The generator alone makes no ties, so each bid is made again on another auction.
#[test]
fn all_that_tie_for_the_highest_are_kept() {
    let twice = |line: &str| match line.split_once(r#""auction":"#) {
        Some((before, after)) => format!("{line}\n{before}\"auction\":9{after}\n"),
        None => format!("{line}\n"),
    };
    let (events, folder) = (generate("10000").lines().map(twice).collect::<String>(), folder(""));
    folder.feed("nexmark", &events);
    for query in ["q5", "q7"] {
        let Some(expected) = expected(query, &events) else { return };
        assert_eq!(expected[0][0], expected[1][0], "the first two rows of {query} tie");
        assert_rows(&folder.rows(query), &expected, query);
    }
}

#[test]
fn a_recompute_puts_late_events_where_they_belong() {
    // Out of order by up to twenty seconds, where the watermark allows four.
    let (events, folder) = (generate("20000 --shuffle 5000"), folder(""));
    folder.feed("nexmark", &events);
    for query in ["q4", "q5", "q6", "q7", "q8", "q11"] {
        let Some(expected) = expected(query, &events) else { return };
        let live = folder.rows(query);
        folder.run(&format!("recompute {query}")).ok();
        let healed = folder.rows(query);
        assert_rows(&healed, &expected, query);
        assert!(live != healed, "no event was late for {query}");
    }
}
