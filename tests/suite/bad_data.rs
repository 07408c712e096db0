//! Excluded records stop counting, and erased ones are in no file.

use crate::support::*;
use serde_json::Value;
use std::{fs, process::Stdio};

/// Views store each key without what it shares with the one before. No other key has any of this but its first byte.
const SECRET: &str = "zq7secret";
const MANUAL: &str = "[batch]\nperiodic = false\n";

fn without(text: &str, unwanted: impl Fn(usize, &str) -> bool) -> String {
    text.split_inclusive('\n').enumerate().filter(|(at, line)| !unwanted(*at, line)).map(|(_, line)| line).collect()
}

fn without_secret(text: &str) -> String {
    without(text, |_, line| line.contains(SECRET))
}

/// Traffic in which the secret is a user, a page, and a line that is rejected.
fn with_secret(seed: u64, count: usize) -> String {
    let hit = format!(r#"{{"ts":{},"url":"/~{SECRET}","user":"~{SECRET}"}}"#, 1_772_323_200 + seed * 9_000);
    format!("{}{hit}\n~{SECRET} is no request\n{}", access_lines(seed, count / 2), access_lines(seed + 50, count / 2))
}

#[track_caller]
fn assert_views(folder: &Folder, text: &str) {
    for view in ["pageviews", "visitors", "sessions"] {
        let (expected, rejected) = oracle(view, &[folder.write("expected", text)]);
        assert_like_oracle(view, &folder.rows(view), &expected, view);
        assert_eq!(folder.dead_letters(view).len(), rejected, "{view}");
    }
}

#[track_caller]
fn assert_gone(folder: &Folder) {
    assert_eq!(files_holding(&folder.data, SECRET), [""; 0]);
}

#[track_caller]
fn assert_held_in(folder: &Folder, places: &[&str]) {
    let files = files_holding(&folder.data, SECRET);
    assert!(places.iter().all(|place| files.iter().any(|file| file.contains(place))), "{places:?}: {files:?}");
}

fn exclusions(folder: &Folder) -> Vec<Value> {
    let listed = folder.run("log exclusions --format jsonl").ok().out;
    listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_way_of_choosing_hides_its_records_from_the_next_recompute_until_it_is_undone() {
    let (folder, files) = (Folder::new(SMALL), [1, 2, 3].map(|seed| access_lines(seed, 2_000)));
    fs::create_dir(folder.path("logs")).unwrap();
    let times = [0, 1, 2].map(|index| {
        let after = jiff::Timestamp::now().as_millisecond();
        let time = eventually("time passes", || Some(jiff::Timestamp::now().as_millisecond()).filter(|&it| it > after));
        folder.ingest("access", folder.write(&format!("logs/{index}.log"), &files[index]));
        time
    });
    let all = files.concat();
    type Hidden<'a> = &'a dyn Fn(usize, &str) -> bool;
    let ways: [(_, Hidden); 5] = [
        ("--matching site/1[0-9]\\?".to_owned(), &|_, line| (10..20).any(|it| line.contains(&format!("site/{it}?")))),
        ("--from-offset 1999 --to-offset 4001".into(), &|at, _| (1_999..4_001).contains(&at)),
        (format!("--from {} --to {}", times[1], times[2]), &|at, _| (2_000..4_000).contains(&at)),
        ("--origin 2.log".into(), &|at, _| at >= 4_000),
        ("--origin logs/0.log --matching curl".into(), &|at, line| at < 2_000 && line.contains("curl")),
    ];
    let mut before = folder.rows("sessions");
    for (choice, hidden) in ways {
        let (left, head) = (without(&all, hidden), folder.head());
        let count = 6_000 - left.lines().count();
        let said = folder.run(&format!("log exclude access {choice} --dry-run")).ok().out;
        assert!(said.contains(&format!("{count} records of access would be")) && folder.head() == head, "{said}");
        folder.run(&format!("log exclude access {choice}")).ok();
        assert_same(&folder.rows("sessions"), &before, "before the recompute");
        folder.run("recompute sessions").ok();
        before = folder.rows("sessions");
        assert_same(&before, &oracle("sessions", &[folder.write("left", &left)]).0, &choice);
        assert_same(&folder.run("log cat access --visible").ok().out, &left, &choice);
        let [listed] = &exclusions(&folder)[..] else { panic!("one exclusion is in force") };
        assert_eq!((&listed["id"], &listed["records"]), (&head.into(), &count.into()));
        folder.run(&format!("log unexclude {head}")).ok();
        folder.run(&format!("log unexclude {head}")).fails("no exclusion with the id");
    }
    folder.run("recompute").ok();
    assert_views(&folder, &all);
}

#[test]
fn an_exclusion_is_in_the_log_alone_and_spares_later_records_and_other_topics() {
    let folder = Folder::new("");
    folder.feed("text", "bad one\ngood\nbad two\n");
    folder.feed("access", "bad request\n");
    folder.run("log exclude text --matching ^bad").ok();
    folder.run("log exclude text --matching two").ok();
    folder.feed("text", "bad three\n");
    folder.run("log unexclude 4").ok();
    assert!(folder.run("log exclusions").ok().out.contains("--matching two"));
    fs::remove_dir_all(folder.data.join("topologies")).ok();
    fs::remove_file(folder.data.join("log/ledger")).ok();
    assert_eq!(["bad", "one", "two"].map(|word| folder.value(&format!("wordcount {word}"))), [2, 1, 0]);
    assert_eq!(folder.dead_letters("pageviews").len(), 1);
}

#[test]
fn a_choice_that_is_wrong_or_could_mean_every_record_is_refused() {
    let mut folder = Folder::new("");
    folder.feed("text", "word\n");
    folder.run("log exclude text --matching (").fails("matching is not valid");
    folder.run("log erase text --yes --matching=").fails("matching is empty");
    folder.run("log erase txet --yes --matching word").fails("no topic called");
    folder.run("log erase text --matching word").fails("pass --yes");
    assert!(folder.run("log erase text --matching absent").ok().out.contains("nothing was erased"));
    folder.env.extend([("EYEWALL_APPEND_TOKEN", "append".into()), ("EYEWALL_ADMIN_TOKEN", "admin".into())]);
    let server = folder.serve("");
    for (token, parameters, status) in [
        ("append", "matching=word&confirm=true", 403),
        ("admin", "confirm=true", 400),
        ("admin", "from_offset=0&matchnig=other&confirm=true", 400),
        ("admin", "matching=other&matching=word&confirm=true", 400),
        ("admin", "matching=word", 200),
    ] {
        let (uri, bearer) = (format!("/v1/log/topics/text/erase?{parameters}"), format!("Bearer {token}"));
        assert_eq!(server.request("POST", &uri, &[("authorization", &bearer)], b"").unwrap().0, status, "{uri}");
    }
    assert_eq!((folder.head(), folder.run("log cat text").ok().out), (1, "word\n".into()));
}

#[test]
fn a_half_written_line_or_row_stops_counting_once_it_is_completed() {
    let folder = Folder::new("[topics.text]\nkey = 'none'");
    folder.write("a", "one\nt");
    for more in ["", "w", "o\nthr", "ee\n"] {
        folder.extend("a", more);
        folder.ingest("text", "a");
        folder.feed("text", "between\n");
        folder.rows("wordcount");
    }
    let whole = folder.write("whole", "one two three between between between between");
    assert_eq!((folder.rows("wordcount"), exclusions(&folder).len()), (oracle("wordcount", &[whole]).0, 3));

    let mut folder = Folder::fixture("[topics.keyed]\nkey = 'shop'");
    folder.env.insert("FIXTURE_TABLES", String::new());
    folder.ingest("keyed", folder.write("t", "shop,amount\na,5\na,1"));
    let _server = folder.serve("");
    assert_eq!(folder.value("keyed a"), 6);
    folder.extend("t", "00\n");
    folder.ingest("keyed", "t");
    assert_eq!(folder.value("keyed a"), 105);
}

#[test]
fn an_erasure_leaves_the_bytes_in_no_file_and_all_else_as_it_was() {
    let (folder, mut text) = (Folder::new(&format!("{SMALL}{MANUAL}")), String::new());
    let server = folder.serve("");
    for seed in 0..6 {
        let lines = with_secret(seed, if seed < 5 { 1_500 } else { 10 });
        folder.ingest("access", folder.write(&format!("{seed}.log"), &lines));
        text += &lines;
        if seed == 2 {
            folder.run("recompute").ok();
            folder.run("recompute").ok();
        }
    }
    assert_views(&folder, &text);
    let first = folder.data.join(format!("log/{:020}.segment", 0));
    eventually("a segment is compressed", || (first.metadata().unwrap().len() < 64 << 10).then_some(()));
    drop(server);
    // One pattern quotes the secret and hides one of its records; the other has nothing to do with it.
    folder.run(&format!("log exclude access --matching ~{SECRET}.is --to-offset 1000")).ok();
    let unrelated = text.lines().next().unwrap().to_owned();
    folder.run("log exclude access --to-offset 1").ok();
    for dir in ["log/damaged", "topologies/retired"] {
        fs::create_dir(folder.data.join(dir)).unwrap();
        fs::write(folder.data.join(dir).join("copy"), SECRET).unwrap();
    }
    fs::copy(&first, folder.data.join("log/00000000000000000000.segment.draft")).unwrap();
    assert_held_in(&folder, &["log/00000000000000000000.segment", "/rocksdb/", "/tuples/", "damaged", "retired"]);
    let places = |letters: Vec<Value>| -> Vec<_> {
        letters.into_iter().filter(|it| it["offset"] != 0 && !it.to_string().contains(SECRET)).collect()
    };
    let letters = places(folder.dead_letters("pageviews"));

    folder.run("drop retired --yes").ok();
    let plan = folder.run(&format!("log erase access --matching {SECRET} --dry-run")).ok().out;
    for loss in ["2 records of access from", "pattern of 1 exclusion would be erased", "damaged would be deleted"] {
        assert!(plan.contains(loss), "{plan}");
    }
    assert_same(&folder.run("log cat access").ok().out, &text, "after the dry run");
    assert!(folder.run(&format!("log erase access --matching {SECRET} --yes")).ok().out.contains("done: erased 12"));
    assert_gone(&folder);

    assert_same(&folder.run("log cat access").ok().out, &without_secret(&text), "the log");
    assert_views(&folder, &without_secret(&text[unrelated.len() + 1..]));
    assert_eq!(places(folder.dead_letters("pageviews")), letters, "offsets and line numbers");
    let listed = exclusions(&folder);
    let summary: Vec<_> = listed.iter().map(|it| (it["records"].as_u64().unwrap(), it["chosen_by"].as_str())).collect();
    assert_eq!(summary, [(1, None), (1, Some("--to-offset 1")), (12, None)]);
    folder.run(&format!("log unexclude {}", listed[2]["id"])).fails("for good");
    folder.run("log verify").ok();
    fs::remove_file(folder.data.join("log/ledger")).unwrap();
    folder.ingest("access", "3.log").says("nothing new");
    assert_gone(&folder);
}

#[test]
fn an_erasure_is_refused_by_a_program_that_lacks_a_stored_topology() {
    let config =
        "[topics.events]\nformat = 'json'\n[views.by-user]\ntopic = 'events'\nkey = ['user']\nvalues = ['count']\n";
    let folder = Folder::new(config);
    folder.feed("events", format!("{{\"user\":\"~{SECRET}\"}}\n{{\"user\":\"b\"}}\n"));
    let rows = folder.rows("by-user");
    let erase = format!("log erase events --matching {SECRET}");
    folder.write("config.toml", "");
    for consent in ["--dry-run", "--yes"] {
        folder.run(&format!("{erase} {consent}")).fails("may hold the records: by-user;");
    }
    assert_held_in(&folder, &["log/", "topologies/by-user"]);
    folder.write("config.toml", config);
    assert_eq!(folder.rows("by-user"), rows);
    let plan = folder.run(&format!("{erase} --dry-run")).ok().says("nothing was changed").out;
    assert!(plan.starts_with("1 record of events from ") && plan.contains(" would be erased\n"), "{plan}");
    folder.run(&format!("{erase} --yes")).ok();
    assert_gone(&folder);
}

#[test]
fn an_erasure_takes_keys_and_backlogs_and_the_sink_gets_all_else_once() {
    let mut folder = Folder::fixture("[topics.orders]\nkey = 'user'");
    folder.env.insert("FIXTURE_SINK", "delivered".into());
    folder.feed("in", format!("a\n~{SECRET}\na\n"));
    folder.feed("orders", format!("{{\"user\":\"~{SECRET}\",\"amount\":1}}\n{{\"user\":\"b\",\"amount\":2}}\n"));
    assert_eq!((folder.value("counts a"), folder.value("spent b")), (2, 2));
    assert_held_in(&folder, &["/sinks/", "orders"]);
    let said = folder.run(&format!("log erase in --matching {SECRET} --yes")).ok().out;
    assert!(said.contains("the destination of the sink file of fragile"), "{said}");
    folder.run(&format!("log erase orders --matching {SECRET} --yes")).ok();
    assert_gone(&folder);
    folder.run("run --until-caught-up").ok();
    assert!(fs::read_to_string(folder.path("delivered")).unwrap().starts_with("0 a 1\n2 a 2\n"));
    assert_eq!(folder.rows("spent"), "{\"key\":[\"b\"],\"value\":2}\n");
}

#[test]
fn an_erasure_reaches_a_removed_sinks_backlog_and_is_carried_out_again_after_a_restore() {
    let mut folder = Folder::fixture("");
    folder.env.insert("FIXTURE_SINK", "delivered".into());
    folder.feed("in", format!("a\n~{SECRET}\n"));
    assert_eq!(folder.value("counts a"), 1);
    folder.run("backup to copy").ok();
    folder.env.clear();
    folder.feed("in", "a\n".repeat(10));
    assert_held_in(&folder, &["/sinks/"]);
    let erase = format!("log erase in --matching {SECRET} --yes");
    assert!(folder.run(&erase).ok().out.contains("of a sink that fragile no longer has"));
    assert_gone(&folder);

    fs::remove_dir_all(folder.data.join("log")).unwrap();
    folder.run("restore copy").ok();
    assert_eq!(folder.value(&format!("counts ~{SECRET}")), 1);
    folder.run(&erase).ok();
    assert_gone(&folder);
}

#[test]
fn with_no_server_an_erasure_first_delivers_what_cannot_be_made_again() {
    let mut folder = Folder::fixture("");
    folder.env.insert("FIXTURE_STREAMS", "chain".into());
    folder.feed("questions", "1\n2\n");
    folder.run("run --until-caught-up").ok();
    let erase = "log erase questions --matching 2 --yes";
    folder.run(erase).fails("ask would lose all of its views").says("--discard-state ask");
    assert_eq!(folder.rows("given").lines().count(), 2);
    assert!(folder.run(&format!("{erase} --discard-state ask")).ok().out.contains("done: erased 1"));
    assert_eq!(folder.run("log cat answers").ok().out.lines().count(), 2);
}

#[test]
fn excluding_the_record_that_a_topology_cannot_get_past_heals_it() {
    for (action, layer) in [("abort", "both"), ("retry-until:never", "both"), ("abort", "speed")] {
        let mut folder = Folder::fixture(MANUAL);
        folder.env.insert("FIXTURE_LAYER", layer.into());
        folder.env.insert("FIXTURE_SINK", "delivered".into());
        folder.feed("in", "a");
        folder.run("run --until-caught-up").ok();
        folder.feed("in", format!("a {action}\na"));
        let remedy = if action == "abort" { "resume fragile" } else { "recompute fragile" };
        (0..2).filter(|_| action == "abort").for_each(|_| _ = folder.run("run --listen 127.0.0.1:0"));
        let server = folder.serve("");
        server.until("fragile", |status| status["reason"].to_string().contains("split"));
        folder.run("log exclude in --from-offset 1 --to-offset 2").ok();
        folder.run(remedy).ok();
        server.until("fragile", |status| status["sinks"][0]["delivered"] == 4);
        assert_eq!(folder.value("counts a"), 2);
        assert!(fs::read_to_string(folder.path("delivered")).unwrap().starts_with("0 a 1\n2 a 2\n"));
    }
}

#[test]
fn an_erasure_names_the_chained_topics_the_backups_and_the_published_tables() {
    let mut folder = Folder::fixture("");
    folder.env.insert("FIXTURE_STREAMS", "chain".into());
    folder.feed("questions", "1\n2\n");
    folder.run("run --until-caught-up").ok();
    eyewall_log::master::note_backup(&eyewall_log::OsDisk, &folder.data.join("log"), "/mnt/spare").unwrap();
    let said = folder.run("log erase questions --matching 2 --discard-state ask --dry-run").ok().out;
    assert!(said.contains("the topic answers, which ask feeds") && said.contains("backup at /mnt/spare"), "{said}");
    let said = folder.run("log erase answers --matching 2 --dry-run").ok().out;
    assert!(said.contains("the topology ask, which feeds answers"), "{said}");

    let folder = Folder::new("[publish.wordcount]\npostgres = { url = 'postgres://127.0.0.1:1', table = 'words' }");
    folder.feed("text", "secret");
    let said = folder.run("log erase text --matching secret --yes").ok().out;
    assert!(said.contains("the table of wordcount"), "{said}");
}

#[test]
fn an_erasure_that_is_killed_is_finished_by_the_next_writer_and_by_running_it_again() {
    let (original, erase) = (Folder::new(SMALL), format!("log erase access --matching {SECRET} --yes"));
    let text: String =
        (0..30).map(|seed| with_secret(seed, 600)).inspect(|it| _ = original.feed("access", it)).collect();
    original.run("run --until-caught-up").ok();
    let (head, mut interrupted) = (original.head(), 0);
    // It is killed once the log has a new segment, once a later one is written again, and once all are.
    let moments = [format!("{head:020}.segment"), format!("{:020}.segment.draft", 602 * 10), "purged".into()];
    for moment in moments {
        let folder = Folder::new(SMALL);
        let copied = std::process::Command::new("cp").arg("-a").arg(&original.data).arg(&folder.data).status();
        assert!(copied.unwrap().success());
        let mut child = folder.command(&erase).stdout(Stdio::null()).spawn().unwrap();
        while !folder.data.join("log").join(&moment).exists() && child.try_wait().unwrap().is_none() {}
        child.kill().unwrap();
        interrupted += usize::from(!child.wait().unwrap().success());

        folder.feed("text", "the next writer\n");
        let stored = !exclusions(&folder).is_empty();
        assert_eq!(files_holding(&folder.data.join("log"), SECRET).is_empty(), stored, "{moment}");
        folder.run(&erase).ok();
        assert_gone(&folder);
        assert_views(&folder, &without_secret(&text));
    }
    assert!(interrupted > 0);
}

#[test]
fn appends_and_queries_go_on_through_an_exclusion_its_undoing_and_an_erasure() {
    let folder = Folder::new(&format!("{SMALL}{MANUAL}"));
    let mut text: String =
        (0..8).map(|seed| with_secret(seed, 1_000)).inspect(|it| _ = folder.feed("access", it)).collect();
    folder.run("run --until-caught-up").ok();
    let (server, head) = (folder.serve("--only pageviews,sessions"), folder.head());
    server.json(&format!("/v1/views/sessions?min_offset={head}"));
    let post = |action: &str, form: String| {
        let (status, body) = server.post(&format!("/v1/log/{action}"), form);
        (status, serde_json::from_str::<Value>(&body).unwrap())
    };
    let line = |number| format!(r#"{{"ts":{},"url":"/live","user":"u{}"}}"#, 1_772_400_000 + number * 700, number % 3);
    text += &under_load(&server, "access", "sessions", line, || {
        let (_, excluded) = post("topics/access/exclude", format!("matching={SECRET}"));
        folder.run("recompute sessions").ok();
        assert_eq!(folder.value(&format!("sessions ~{SECRET}")), 0);
        assert_eq!(post(&format!("exclusions/{}/undo", excluded["id"]), String::new()).0, 200);
        folder.run("recompute sessions").ok();
        assert_eq!(folder.value(&format!("sessions ~{SECRET}")), 8);

        // This server does not run `visitors`, so only the command can finish the work.
        let (status, erased) = post("topics/access/erase?confirm=true", format!("matching={SECRET}"));
        assert_eq!((status, &erased["records"], &erased["done"]), (202, &16.into(), &false.into()), "{erased}");
        let holding = files_holding(&folder.data, SECRET);
        assert!(!holding.is_empty() && holding.iter().all(|file| file.contains("visitors")), "{holding:?}");
        folder.run(&format!("log erase access --matching {SECRET} --yes")).ok();
        assert_gone(&folder);
    });
    assert_views(&folder, &without_secret(&text));
}
