//! Topics whose producers or limits differ from the defaults.

use super::{Ground, KEEPING, Node};
use crate::support::*;
use serde_json::json;

fn format_hit(number: u64) -> String {
    json!({"ts": 1_772_323_200 + number * 50, "url": "/", "user": format!("u{}", number % 97)}).to_string()
}

fn format_hits(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|number| format_hit(number) + "\n").collect()
}

fn start_node(ground: &Ground, topic: &str, settings: &str) -> Node {
    let config = "parallelism = 1\nbatch.periodic = false\ntopics.access.key = 'user'";
    let folder = ground.folder(config, &format!("[cluster.topics.access]\nkafka = '{topic}'\n{settings}"));
    Node::start(folder.in_cluster(topic), "pageviews,sessions")
}

#[test]
#[ignore = "`./dev services` runs it"]
fn wrong_partitioner_stops_keyed_topologies_and_names_the_right_one() {
    let Some(ground) = Ground::new(&[]) else { return };
    let keyed_hits: String = (0..600).map(|number| format!("u{}|{}\n", number % 97, format_hit(number))).collect();
    for (name, property) in [("crc32", "consistent_random"), ("fnv1a", "fnv1a")] {
        ground.kafka.create(name, 3, &[KEEPING[0], ("max.message.bytes", "16384")]);
        let produce = || {
            ground.kafka.kcat(&format!("-P -t {name} -K | -X partitioner={property} -X batch.size=8000"), &keyed_hits)
        };
        // The records arrive while a node runs, or before it starts.
        if name == "fnv1a" {
            produce();
        }
        let node = start_node(&ground, name, "");
        if name == "crc32" {
            node.until("it runs", |shard| shard["state"] == "running");
            produce();
        }
        let setting = format!("partitioner = \"{name}\"");
        eventually("sessions has stopped", || {
            let (status, body) = node.server.get("/v1/views/sessions");
            (status == 503 && body.replace('\\', "").contains(&setting)).then_some(())
        });
        node.until("it is parked", |shard| shard["state"] == "parked");
        assert_eq!(node.folder.value("pageviews --fold"), 600);
        drop(node);

        let node = start_node(&ground, name, &setting);
        node.until("it runs", |shard| shard["state"] == "running");
        node.run("recompute sessions");
        // Appends and ingested files are split into batches that fit `max.message.bytes`.
        assert_eq!(node.server.post("/v1/topics/access/records", format_hits(600..4_000)).0, 200);
        node.folder.feed("access", format_hits(4_000..8_000));
        let (expected, _) = oracle("sessions", &[node.folder.write("all", format_hits(0..8_000))]);
        assert_same(&node.rows("sessions"), &expected, name);
        assert_eq!(node.folder.dead_letters("sessions").len(), 0);
    }

    let node = start_node(&ground, "fnv1a", "allow_misplaced = true");
    node.until("it runs", |shard| shard["state"] == "running");
    node.run("recompute sessions");
    assert!(!node.folder.dead_letters("sessions").is_empty());
    assert_replacement_is_refused(&node);
}

/// A cluster cannot exclude the earlier version of a file.
fn assert_replacement_is_refused(node: &Node) {
    let command = format!("ship access hits.log --once --on-edit replace --to {}", node.server.url);
    node.folder.write("hits.log", format_hits(0..40));
    node.folder.run(&command).ok();
    node.folder.write("hits.log", format_hits(99..100) + &format_hits(0..40));
    node.folder.run(&command).fails("a cluster excludes no records");
}
