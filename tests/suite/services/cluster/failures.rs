//! Under steady load, one thing after another goes wrong.

use super::{Ground, KEEPING, Node, settle};
use crate::support::*;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

const SETTINGS: &str = "memory = '96MiB'\nparallelism = 1\nspeed.snapshot_every = '32KiB'\nbatch.every = '10s'\n\
    topics.access.key = 'user'\ntopics.urls.key = 'url'";
const TOPOLOGIES: &str = "pageviews,sessions,wordcount,by-url,hits";

/// A client that appends and reads through one node, which stays up.
#[derive(Default)]
struct Load {
    /// The lines of `access` and of `text` that were acknowledged. Holding it pauses the appends.
    acknowledged: Mutex<[String; 2]>,
    done: AtomicBool,
}

impl Load {
    fn append(&self, server: &Client) {
        for seed in (0..).take_while(|_| !self.done.load(SeqCst)) {
            let text = text_lines(seed, 20).lines().map(|line| format!("every {line}\n")).collect();
            let access =
                access_lines(seed, 60).replace("from=", &format!("from={seed}-")).replace("line ", &format!("{seed} "));
            let mut acknowledged = self.acknowledged.lock();
            for ((topic, lines), all) in [("access", access), ("text", text)].into_iter().zip(&mut *acknowledged) {
                if server.post(&format!("/v1/topics/{topic}/records"), &lines).0 == 200 {
                    *all += &lines;
                }
            }
            parking_lot::MutexGuard::unlock_fair(acknowledged);
            sleep(Duration::from_millis(300));
        }
    }

    /// Each record of `text` has the word once, so an answer that lacked a shard would be less than its offsets.
    fn read(&self, server: &Client) -> usize {
        let (mut last, mut answers) = (vec![0; 2], 0);
        while !self.done.load(SeqCst) {
            let (status, body) = server.get("/v1/views/wordcount?key=every");
            assert!(matches!(status, 200 | 503 | 504), "{body}");
            if status == 200 {
                let answer: Value = serde_json::from_str(&body).unwrap();
                let as_of: Vec<u64> = serde_json::from_value(answer["as_of"].clone()).unwrap();
                assert_eq!(answer["rows"][0]["value"].as_u64().unwrap_or(0), as_of.iter().sum::<u64>(), "{body}");
                if answer.get("held_up").is_none() {
                    assert!(as_of.iter().zip(&last).all(|(now, before)| now >= before), "{as_of:?} after {last:?}");
                    (last, answers) = (as_of, answers + 1);
                }
            }
            sleep(Duration::from_millis(100));
        }
        answers
    }

    /// Compares every view with the oracle of what is in Kafka, and that with what was acknowledged.
    #[track_caller]
    fn check(&self, ground: &Ground, node: &Node, when: &str) {
        let acknowledged = self.acknowledged.lock();
        let files = ["access", "text"].map(|topic| (topic, ground.records(topic)));
        for ((topic, stored), acknowledged) in files.iter().zip(&*acknowledged) {
            let lines: HashSet<_> = stored.lines().collect();
            assert_eq!(lines.len(), stored.lines().count(), "{when}: {topic} has a record twice");
            assert!(acknowledged.lines().all(|line| lines.contains(line)), "{when}: {topic} lacks a record");
        }
        let [access, text] = files.map(|(topic, stored)| node.folder.write(topic, stored));
        let mut expected = HashMap::new();
        for (view, file) in [("pageviews", &access), ("sessions", &access), ("wordcount", &text)] {
            let (rows, rejected) = oracle(view, &[file]);
            assert_same(&node.rows(view), &rows, &format!("{when}: {view}"));
            assert_eq!(
                node.run(&format!("dead-letters {view} --format jsonl")).out.lines().count(),
                rejected,
                "{when}: {view}"
            );
            expected.insert(view, rows);
        }
        node.server.until("by-url", |status| status["lag"] == 0 && status["sinks"][0]["delivered"] == status["acked"]);
        // Kafka shows a transaction a moment after it is committed.
        let total = |rows: &str| {
            rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()["value"].as_u64().unwrap()).sum::<u64>()
        };
        let hits = eventually("all has come over the link", || {
            Some(node.rows("hits")).filter(|rows| total(rows) >= total(&expected["pageviews"]))
        });
        assert_same(&hits, &expected["pageviews"], &format!("{when}: hits"));
    }
}

struct Stop<'a>(&'a Load);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.done.store(true, SeqCst);
    }
}

#[test]
#[ignore = "`./dev services` runs it"]
fn views_equal_the_oracle_after_each_failure_of_a_node_the_broker_or_the_store() {
    let Some(mut ground) = Ground::new(&[("access", 4), ("text", 2), ("urls", 3)]) else { return };
    let start = |ground: &Ground| Node::start(ground.folder(SETTINGS, ""), TOPOLOGIES);
    let (mut nodes, load) = (Vec::from_iter((0..3).map(|_| start(&ground))), Load::default());
    let client = Client::clone(&nodes[0].server);
    settle(&nodes);
    let check = |ground: &Ground, nodes: &[Node], when: &str| {
        settle(nodes);
        load.check(ground, &nodes[nodes.len() - 1], when);
    };
    scope(|scope| {
        let (_appender, reader, stop) =
            (scope.spawn(|| load.append(&client)), scope.spawn(|| load.read(&client)), Stop(&load));
        nodes[0]
            .until("every shard has records and is saved", |shard| shard["head"] != 0 && shard["saved"].is_string());

        nodes.pop();
        check(&ground, &nodes, "after a kill");

        let before = settle(&nodes);
        let left = |nodes: &[Node]| nodes.iter().map(|node| node.times_said("has left")).sum::<usize>();
        let left_before = left(&nodes);
        nodes.push(start(&ground));
        let moved = settle(&nodes).into_iter().filter(|(shard, url)| before[shard] != *url).count();
        assert_eq!((moved, left(&nodes) - left_before), (3, 3), "only the shards that move are closed");
        check(&ground, &nodes, "after a node has joined");

        let sleeper = nodes.remove(1);
        sleeper.server.signal(Signal::STOP);
        settle(&nodes);
        sleeper.server.signal(Signal::CONT);
        eventually("the store refuses the sleeper", || sleeper.has_said("another node has claimed it").then_some(()));
        nodes.push(sleeper);
        check(&ground, &nodes, "after a pause");

        ground.kafka.restart();
        let appended = || load.acknowledged.lock().iter().map(String::len).collect::<Vec<_>>();
        let before = appended();
        eventually("appends go on", || appended().iter().zip(&before).all(|(now, before)| now > before).then_some(()));
        check(&ground, &nodes, "after a restart of the broker");

        ground.store.kill();
        let away = Instant::now();
        nodes[0].until("no shard can be saved", |shard| shard["error"].is_string());
        check(&ground, &nodes, "while the store is away");
        sleep(Duration::from_secs(amount("STORE_AWAY", 5)).saturating_sub(away.elapsed()));
        ground.store.start();
        nodes[0].until("every shard is saved again", |shard| shard["error"].is_null());

        let owners = settle(&nodes);
        let victim = nodes.pop().unwrap();
        victim.folder.write("stall", "");
        let (shard, _) =
            owners.iter().find(|(shard, url)| **url == victim.server.url && !shard.starts_with("text")).unwrap();
        let stalling = if shard.starts_with("urls") { "hits" } else { "by-url" };
        assert_eq!(client.post(&format!("/v1/topologies/{stalling}/recompute"), "").0, 202);
        let recomputes = || victim.server.metric(&format!("eyewall_batch_running{{topology={stalling:?}}}")) == 1.0;
        eventually("it recomputes", || recomputes().then_some(()));
        drop(victim);
        nodes.push(start(&ground));
        check(&ground, &nodes, "after a crash in a recompute");

        let leaver = nodes.pop().unwrap();
        leaver.server.signal(Signal::TERM);
        settle(&nodes);
        nodes[0].run("recompute");
        check(&ground, &nodes, "after a node has left, and a recompute");
        drop(stop);
        assert!(reader.join().unwrap() > 100);
    });

    // All that is left is in the store, and nothing in it is damaged or to spare.
    let boundaries = |node: &Node| node.server.json("/v1/views/sessions?limit=1")["boundary"].take();
    nodes[0].run("recompute");
    let before = boundaries(&nodes[0]);
    nodes.clear();
    let never_recomputing = SETTINGS.replace("every = '10s'", "periodic = false");
    nodes.push(Node::start(ground.folder(&never_recomputing, ""), TOPOLOGIES));
    check(&ground, &nodes, "on a new node alone");
    assert_eq!(boundaries(&nodes[0]), before);
    assert!(!nodes[0].has_said("rebuilt"));
    for shard in ["access.0", "text.1", "urls.2"] {
        let (stored, cache) =
            (ground.store.dir.join("bucket/all/test").join(shard), nodes[0].folder.data.join("shards").join(shard));
        let count = |dir: std::path::PathBuf| std::fs::read_dir(dir).unwrap().count();
        // A log of this size is in a few pieces, and most other files are in one.
        eventually("old pieces are deleted", || {
            (count(stored.clone()) <= 2 * count(cache.join("cache")) + 4).then_some(())
        });
    }

    // A link to a new topic rebuilds both of its sides.
    ground.kafka.create("urls-2", 2, KEEPING);
    nodes[0].server.signal(Signal::TERM);
    let mut folder = ground.folder(&SETTINGS.replace("urls", "urls-2"), "");
    folder.env.insert("FIXTURE_CLUSTER", "urls-2".into());
    let relinked = [Node::start(folder, TOPOLOGIES)];
    check(&ground, &relinked, "with a new link");
}
