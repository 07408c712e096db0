//! `kill -9` of the real binary, at random moments.

use crate::support::*;
use fastrand::Rng;
use rustix::process::Signal;
use serde_json::Value;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{thread, time::Duration};

/// Kills the command later and later, until it ends by itself first. Returns how often it was killed.
fn kill_until_done(folder: &Folder, line: &str, rng: &mut Rng) -> u32 {
    let (mut patience, mut kills) = (2.0, 0);
    loop {
        let mut child = folder.command(line).stderr(Stdio::null()).spawn().unwrap();
        thread::sleep(Duration::from_secs_f64(patience * (0.5 + rng.f64()) / 1000.0));
        child.kill().unwrap();
        match child.wait().unwrap().code() {
            Some(code) => {
                return if code == 0 { kills } else { panic!("`{line}` failed: {}", folder.run(line).err) };
            }
            None => (patience, kills) = (patience * 1.2, kills + 1),
        }
    }
}

#[test]
fn kills_during_ingest_processing_and_recompute_leave_exact_results() {
    let (folder, mut rng) = (Folder::new(SMALL), Rng::with_seed(amount("SEED", 1)));
    let mut files = Vec::new();
    for round in 0..2 {
        files.push(folder.write(&format!("{round}.log"), access_lines(round, 30_000)));
        let steps = [&format!("ingest access {round}.log"), "run --until-caught-up --parallelism 3", "recompute"];
        for step in &steps[..3 - round as usize] {
            assert!(kill_until_done(&folder, step, &mut rng) > 0, "`{step}` was never killed");
        }
    }
    for view in ["pageviews", "sessions", "visitors"] {
        let ((rows, rejected), ran) = (oracle(view, &files), folder.run(&format!("query {view} --format jsonl")).ok());
        assert_like_oracle(view, &ran.out, &rows, view);
        assert!(!ran.err.contains("rebuilt"), "{}", ran.err);
        assert_eq!(folder.dead_letters(view).len(), rejected);
        assert_eq!(folder.topology(view)["boundary"], 30_000, "a rebuild would have put it at 0");
    }
}

#[test]
fn clients_that_retry_under_idempotency_keys_are_counted_once_through_kills() {
    const CLIENTS: u64 = 3;
    const LINES: usize = 20;
    let folder = Folder::new(&format!("{SMALL}[batch]\nevery = '100ms'\nmax_share = 0.5\n"));
    let mut rng = Rng::with_seed(amount("SEED", 1));
    let (sent, as_of): ([AtomicU64; CLIENTS as usize], AtomicU64) = Default::default();
    let body = |client: u64, number: u64| access_lines(number * CLIENTS + client, LINES);
    let send = |server: &Server, client: u64| {
        let number = sent[client as usize].load(Relaxed);
        let headers = [("idempotency-key", &*format!("{client}-{number}"))];
        let answer = server.request("POST", "/v1/topics/access/records", &headers, body(client, number).as_bytes());
        answer
            .inspect(|(status, body)| assert_eq!(*status, 200, "{body}"))
            .map(|_| sent[client as usize].fetch_add(1, Relaxed))
    };
    for _ in 0..amount("KILLS", 30) {
        let server = &folder.serve(&format!("--parallelism {}", rng.usize(1..5)));
        thread::scope(|threads| {
            (0..CLIENTS).for_each(|client| _ = threads.spawn(move || while send(server, client).is_some() {}));
            threads.spawn(|| {
                while let Some((status, body)) = server.request("GET", "/v1/views/sessions?key=10.0.0.0", &[], b"") {
                    assert_eq!(status, 200, "{body}");
                    let now = body.parse::<Value>().unwrap()["as_of"].as_u64().unwrap();
                    assert!(as_of.swap(now, Relaxed) <= now, "as_of went back");
                }
            });
            thread::sleep(Duration::from_millis(rng.u64(..120)));
            server.signal(Signal::KILL);
        });
        assert!(!server.log().contains("rebuilt") && !server.log().contains("parked"), "{}", server.log());
    }

    let server = folder.serve("");
    (0..CLIENTS).for_each(|client| _ = send(&server, client).unwrap());
    let log = folder.run("log cat access").ok().out;
    let bodies = (0..CLIENTS).flat_map(|client| (0..sent[client as usize].load(Relaxed)).map(move |n| body(client, n)));
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let mut batches = [lines.chunks(LINES).map(<[_]>::concat).collect::<Vec<_>>(), bodies.collect()];
    batches.iter_mut().for_each(|batches| batches.sort());
    assert!(batches[0] == batches[1], "the log has {} requests, of {} sent", batches[0].len(), batches[1].len());
    println!("{} requests", batches[0].len());
    let file = folder.write("all", log);
    ["pageviews", "sessions"]
        .into_iter()
        .for_each(|view| assert_same(&folder.rows(view), &oracle(view, &[&file]).0, view));
}

#[test]
fn an_idempotency_key_gets_its_first_receipt_again_and_is_refused_with_another_body() {
    let folder = Folder::new(SMALL);
    let post = |server: &Server, topic: &str, body: &str| {
        let path = format!("/v1/topics/{topic}/records");
        server.request("POST", &path, &[("idempotency-key", "the key")], body.as_bytes()).unwrap()
    };
    let first = post(&folder.serve(""), "text", "one\ntwo");
    // Enough that the key is remembered by the saved ledger, not by reading its frame again.
    folder.feed("text", text_lines(1, 5_000));
    assert!(folder.data.join("log/ledger").exists());
    let server = folder.serve("");
    assert_eq!(post(&server, "text", "one\ntwo"), first);
    assert_eq!(post(&server, "text", "one\nthree").0, 409);
    assert_eq!((post(&server, "access", "another topic").0, folder.head()), (200, 5_003));
}
