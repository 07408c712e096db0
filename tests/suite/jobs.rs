//! Batch jobs, and logic for one layer.

use crate::support::*;
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

pub type Edge = (u32, u32);

pub fn graph(config: &str) -> Folder {
    let mut folder = Folder::fixture(config);
    folder.env.insert("FIXTURE_JOBS", "1".into());
    folder
}

/// Edges within groups of `group` nodes.
pub fn edges(seed: u64, count: usize, nodes: u32, group: u32) -> Vec<Edge> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut edge = |_| {
        let from = (rng.f64().powi(2) * f64::from(nodes)) as u32;
        (from, from / group * group + rng.u32(..group))
    };
    (0..count).map(&mut edge).collect()
}

pub fn tally<K: Ord>(keys: impl IntoIterator<Item = K>) -> BTreeMap<K, u64> {
    let mut counts = BTreeMap::new();
    keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

fn rows(rows: impl IntoIterator<Item = (impl Serialize, impl Serialize)>) -> String {
    json_lines(rows.into_iter().map(|(key, value)| json!({"key": key, "value": value})))
}

/// Each node's least connected node, by union-find.
fn components(edges: &[Edge]) -> BTreeMap<u32, u32> {
    let mut parents: BTreeMap<_, _> = edges.iter().flat_map(|&(a, b)| [(a, a), (b, b)]).collect();
    let root = |parents: &BTreeMap<u32, u32>, mut node| {
        while parents[&node] != node {
            node = parents[&node];
        }
        node
    };
    for &(a, b) in edges {
        let (a, b) = (root(&parents, a), root(&parents, b));
        parents.insert(a.max(b), a.min(b));
    }
    parents.keys().map(|&node| (node, root(&parents, node))).collect()
}

#[test]
fn stages_passes_and_speed_bolts_match_brute_force_when_rows_spill() {
    let (old, new) = (edges(1, 60_000, 30_000, 12), edges(2, 2_000, 31_000, 24));
    let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
    old.iter().for_each(|&(from, to)| _ = sources.entry([to]).or_default().insert(from));
    let labels = components(&old);
    let busiest = *tally(old.iter().map(|edge| edge.0)).iter().rev().max_by_key(|(_, count)| **count).unwrap().0;
    let from_busiest: Vec<_> = old.iter().filter(|edge| edge.0 == busiest).map(|edge| edge.1).collect();
    let bridges = tally(new.iter().filter(|(from, to)| labels.get(from) != labels.get(to)));
    assert!(bridges.len() > 100);

    for parallelism in [1, 3] {
        let folder = graph(&format!("parallelism = {parallelism}\n{SMALL}"));
        folder.feed("edges", json_lines(&old));
        assert_eq!(folder.rows("bridges"), "", "the first query waits for a batch layer");
        folder.feed("edges", json_lines(&new));
        assert_same(&folder.rows("sources"), &rows(&sources), "sources");
        assert_same(&folder.rows("components"), &rows(labels.iter().map(|(node, label)| ([node], label))), "labels");
        assert_eq!(folder.rows("from-busiest"), rows([([0; 0], &from_busiest)]));
        assert_same(&folder.rows("bridges"), &rows(&bridges), "bridges");

        folder.run("recompute graph").ok();
        assert_eq!(folder.rows("bridges"), "", "the speed layer's own rows expire");
        let all = components(&[&old[..], &new].concat());
        assert_same(&folder.rows("components"), &rows(all.iter().map(|(node, label)| ([node], label))), "again");
    }
}

#[test]
fn a_job_that_fails_is_cancelled_or_is_killed_changes_nothing() {
    let folder = graph(SMALL);
    folder.feed("edges", json_lines(edges(3, 3_000, 2_000, 8)));
    folder.run("recompute graph").ok();
    let before = folder.rows("components");
    folder.feed("edges", json_lines(edges(4, 3_000, 4_000, 16)));
    let unchanged = || {
        assert_same(&folder.rows("components"), &before, "components");
        assert_eq!(
            (folder.topology("graph")["boundary"].as_u64(), folder.value("leaving --fold")),
            (Some(3_000), 6_000)
        );
    };

    for (trouble, message) in [("reject", "asked to reject"), ("panic", "asked to panic"), ("foreign", "has no spout")]
    {
        folder.write("trouble", trouble);
        folder.run("recompute graph").fails(r#"the job "trouble" failed"#).says(message);
        unchanged();
    }
    folder.write("trouble", "endless");
    let server = folder.serve("");
    for cancel in [true, false] {
        std::fs::remove_file(folder.path("looping")).ok();
        assert_eq!(server.post("/v1/topologies/graph/recompute", "").0, 202);
        eventually("the job runs", || folder.path("looping").exists().then_some(()));
        unchanged();
        if cancel {
            folder.run("recompute graph --cancel").ok();
        }
    }
    drop(server);
    unchanged();
    folder.write("trouble", "");
    folder.run("recompute graph").ok();
    assert_ne!(folder.rows("components"), before);

    // The image that a rollback returns to has what its jobs kept.
    folder.run("rollback graph").ok();
    unchanged();
}

#[test]
fn a_rebuild_is_refused_until_its_jobs_have_run_and_one_that_aborts_is_parked() {
    let folder = graph("[batch]\nperiodic = false");
    folder.feed("edges", json_lines(edges(6, 500, 200, 8)));
    let before = folder.rows("components");
    std::fs::write(folder.data.join("topologies/graph/manifest"), "damaged").unwrap();
    folder.write("trouble", "stall-until:go");
    let server = folder.serve("");
    let long = |status: &serde_json::Value| status["reason"].as_str().is_some_and(|it| it.contains(r#"job "trouble""#));
    assert_eq!(server.until("graph", long)["state"], "rebuilding");
    assert_eq!(server.get("/v1/views/components").0, 503);
    folder.write("go", "");
    assert_same(&folder.rows("components"), &before, "components");
    drop(server);

    folder.write("trouble", "abort");
    for _ in 0..2 {
        assert_eq!(folder.run("recompute graph").status.code(), None);
    }
    folder.run("recompute graph").fails(r#"job "trouble" aborted the process 2 times"#);
    assert_same(&folder.rows("components"), &before, "components");
}

#[test]
fn a_server_trains_at_once_and_once_runs_the_jobs_on_its_range() {
    let (folder, all) = (graph(SMALL), edges(5, 2_000, 1_000, 8));
    let server = folder.serve("");
    server.until("graph", |status| status["state"] == "running");
    server.append("edges", json_lines(&all));
    server.until("graph", |status| status["boundary"] == 2_000);
    let expected = components(&all[500..900]).into_iter().map(|(key, value)| json!({"key": key, "value": value}));
    let ran = folder.run("once graph --view components --from-offset 500 --to-offset 900 --format jsonl").ok();
    assert_same(&ran.out, &json_lines(expected), "once");
}
