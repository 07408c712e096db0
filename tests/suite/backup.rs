//! Backups in a folder, and restores from them.

use crate::support::*;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

fn config() -> String {
    format!("{SMALL}[backups.nightly]\nto = 'copy'\n")
}

fn named(dir: &Path, extension: &str) -> Vec<PathBuf> {
    files_under(dir).into_iter().filter(|file| file.extension().is_some_and(|it| it == extension)).collect()
}

/// Restores into a new data folder, which the next commands use.
#[track_caller]
pub fn restore_as(folder: &mut Folder, data: &str, place: &str) {
    folder.data = folder.path(data);
    folder.run(&format!("restore {place}")).ok();
}

/// Checks that the log holds the first lines of `all`, and the views what the oracle makes of those. Returns how many.
#[track_caller]
pub fn assert_prefix(folder: &Folder, all: &str) -> u64 {
    let lines = folder.run("log cat access").ok().out;
    assert!(all.starts_with(&lines), "the log is not a prefix of what was appended");
    let file = folder.write("prefix", &lines);
    for view in ["pageviews", "sessions"] {
        assert_like_oracle(view, &folder.rows(view), &oracle(view, &[&file]).0, view);
    }
    lines.lines().count() as u64
}

pub fn hit(number: u64) -> String {
    format!(r#"{{"ts":1772323200000,"url":"/live/{}","user":"u{number}"}}"#, number % 7)
}

#[test]
fn backups_of_a_running_server_are_whole_prefixes_and_copy_only_what_is_new() {
    let (mut folder, first) = (Folder::new(&config()), access_lines(1, 30_000));
    for part in first.lines().collect::<Vec<_>>().chunks(3_000) {
        folder.feed("access", part.join("\n"));
    }
    folder.run("backup to nightly").ok();
    let (unpacked, mut offsets) = (size_of(&folder.path("copy")), Vec::new());
    let server = folder.serve("--only pageviews");
    let back_up = || {
        let (status, body) = server.post("/v1/backups/nightly", "");
        assert_eq!(status, 200, "{body}");
        let report: Value = serde_json::from_str(&body).unwrap();
        ["offset", "bytes", "transferred"].map(|field| report[field].as_u64().unwrap())
    };
    let live = under_load(&server, "access", "pageviews", hit, || {
        // The server packs the segments meanwhile.
        for number in 0..3 {
            let head = folder.head();
            folder.run(&format!("backup to copy-{number}")).ok();
            offsets.push(head);
        }
        let bytes = eventually("a backup has packed segments, and little to copy", || {
            let [_, bytes, transferred] = back_up();
            (bytes < unpacked / 3 && transferred < bytes / 4).then_some(bytes)
        });
        let pieces = named(&folder.path("copy"), "piece");
        assert_eq!(pieces.iter().map(|it| it.metadata().unwrap().len()).sum::<u64>(), bytes, "old copies are gone");
        assert_eq!(server.post("/v1/backups/nightly/verify", "").0, 200);
    });
    assert_eq!(server.post("/v1/backups/copy-0", "").0, 404, "a request names only places in the config");
    let ([last, ..], all) = (back_up(), first + &live);
    drop(server);
    for (number, head) in offsets.into_iter().enumerate() {
        restore_as(&mut folder, &format!("restored-{number}"), &format!("copy-{number}"));
        assert!(assert_prefix(&folder, &all) >= head);
    }
    restore_as(&mut folder, "restored", "nightly");
    assert_eq!((assert_prefix(&folder, &all), all.lines().count() as u64), (last, last));
    assert_eq!(folder.status()["restored"]["offset"], last);
    assert_eq!(folder.serve("").json("/v1/views/wordcount?limit=1")["restored"]["offset"], last);
}

#[test]
fn a_segment_of_many_pieces_is_copied_from_its_last_piece_on_and_sources_resume_after_a_restore() {
    let (mut folder, mut lines) = (Folder::new(""), access_lines(2, 100_000));
    folder.ingest("access", folder.write("access.log", &lines));
    folder.run("backup to copy").ok();
    let before = named(&folder.path("copy"), "piece");
    for (seed, back_up) in [(3, true), (4, false)] {
        folder.extend("access.log", access_lines(seed, 100));
        lines += &access_lines(seed, 100);
        folder.ingest("access", "access.log");
        if back_up {
            folder.run("backup to copy").ok();
        }
    }
    let after = named(&folder.path("copy"), "piece");
    assert!(before.len() == 2 && after.len() == 2 && before[0] == after[0] && before[1] != after[1], "{after:?}");
    restore_as(&mut folder, "restored", "copy");
    assert_eq!(folder.head(), 100_100);
    folder.ingest("access", "access.log");
    assert_same(&folder.run("log cat access").ok().out, &lines, "the log");
}

#[test]
fn erased_records_leave_the_backup_when_it_is_made_again() {
    let mut folder = Folder::new("");
    folder.feed("text", "kept\nsecret\nkept");
    folder.run("backup to copy").ok();
    let has_secret =
        |dir: &Path| files_under(dir).iter().any(|it| fs::read(it).unwrap().windows(6).any(|it| it == b"secret"));
    // What a killed backup leaves.
    let piece = named(&folder.path("copy"), "piece").remove(0);
    fs::copy(&piece, format!("{}#1", piece.display())).unwrap();
    folder.write("copy/notes.piece", "the user's own");
    assert!(has_secret(&folder.path("copy")));
    let erased = folder.run("log erase text --matching secret --yes").ok();
    assert!((erased.out + &erased.err).contains("/copy"), "the erasure names the backup");
    folder.run("backup to copy").ok();
    assert!(!has_secret(&folder.path("copy")) && folder.path("copy/notes.piece").exists());
    restore_as(&mut folder, "restored", "copy");
    assert_eq!(folder.run("log cat text").ok().out, "kept\nkept\n");
}

#[test]
fn only_the_owner_can_enter_a_data_folder_or_a_backup_that_eyewall_has_made() {
    use std::os::unix::fs::PermissionsExt;
    let mut folder = Folder::new(SMALL);
    folder.data = folder.path("above/new");
    folder.feed("text", "a");
    for given in ["given", "given-copy"].map(|name| folder.path(name)) {
        fs::create_dir(&given).and_then(|()| fs::set_permissions(&given, fs::Permissions::from_mode(0o750))).unwrap();
    }
    folder.run("backup to copy").ok();
    restore_as(&mut folder, "restored", "copy");
    restore_as(&mut folder, "given", "copy");
    folder.run("backup to given-copy").ok();
    let mode = |name: &str| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["above/new", "copy", "restored"].map(mode), [0o700; 3]);
    assert_eq!(["given", "given-copy"].map(mode), [0o750; 2]);
    assert_eq!(["given/log", "given-copy/eyewall-backup"].map(|name| mode(name) & 0o007), [0; 2]);
}

#[test]
fn an_erasure_during_a_backup_is_in_all_of_it() {
    let mut folder = Folder::new(SMALL);
    (0..4).for_each(|seed| _ = folder.feed("text", text_lines(seed, 1_000) + "secret"));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (_context, disk) = (runtime.enter(), std::sync::Arc::new(eyewall_log::OsDisk));
    let master = eyewall_log::master::Master::open(disk.clone(), &folder.data.join("log"), None).unwrap();
    let to = folder.path("copy").display().to_string();
    let place = eyewall_backup::Place::open(&eyewall_backup::Destination { to, ..Default::default() }, true).unwrap();
    let mut erased = false;
    let mut midway = |done, _| {
        if done > 2_000 && !std::mem::replace(&mut erased, true) {
            folder.run("log erase text --matching secret --yes").ok();
            // It would delete pieces that this one lists.
            folder.run("backup to copy").fails("another backup of this log is under way");
        }
    };
    eyewall_backup::back_up(&*disk, &master, Default::default(), &place, &mut midway).unwrap();
    restore_as(&mut folder, "restored", "copy");
    assert_same(
        &folder.run("log cat text").ok().out,
        &String::from_iter((0..4).map(|seed| text_lines(seed, 1_000))),
        "the log",
    );
    assert_eq!(folder.run("log exclusions --format jsonl").ok().out.lines().count(), 1);
    assert_eq!(named(&folder.path("copy"), "piece").len(), named(&folder.data.join("log"), "segment").len());
}

#[test]
fn a_backup_is_never_replaced_by_one_that_lacks_its_records() {
    let mut folder = Folder::new("");
    folder.feed("text", "a");
    folder.run("backup to early").ok();
    folder.feed("text", "b\nc");
    folder.run("backup to late").ok();
    folder.run("restore late").fails("there is a log in");

    let segment = named(&folder.data.join("log"), "segment").remove(0);
    flip_last_byte(&segment);
    folder.run("backup to new").fails("its checksum does not match");
    folder.run("log repair").ok();
    folder.run("backup to late").fails("a repair of this log has dropped");

    restore_as(&mut folder, "restored", "early");
    folder.run("backup to late").fails("its backup reaches offset 3, and this log only 1");
    folder.feed("text", "x\ny\nz");
    folder.run("backup to late").fails("other records below offset 3");
    folder.run("backup to early").ok();

    folder.data = folder.path("other");
    folder.feed("text", "1\n2\n3\n4");
    folder.run("backup to late").fails("another log");
    folder.run("backup verify other").fails("there is no backup in");
    restore_as(&mut folder, "again", "late");
    assert_eq!(folder.run("log cat text").ok().out, "a\nb\nc\n");
}

fn flip_last_byte(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_damaged_backup_is_named_and_not_restored_and_can_be_mended() {
    let mut folder = Folder::new(SMALL);
    (0..3).for_each(|seed| _ = folder.feed("access", access_lines(seed, 1_000)));
    folder.run("backup to copy").ok();
    let (piece, data) = (named(&folder.path("copy"), "piece").remove(1), folder.data.clone());
    flip_last_byte(&piece);
    folder.run("backup verify copy").fails("its checksum does not match").says(piece.to_str().unwrap());
    folder.data = folder.path("restored");
    folder.run("restore copy").fails("its checksum does not match");
    assert!(!folder.data.join("log").exists());
    folder.data = data;
    fs::remove_file(&piece).unwrap();
    folder.run("backup verify copy").fails("is missing");
    folder.run("backup to copy").ok();
    restore_as(&mut folder, "restored", "copy");
    assert_eq!(folder.head(), 3_000);
    flip_last_byte(&folder.path("copy/eyewall-backup"));
    folder.run("backup verify copy").fails("eyewall-backup is damaged");
}

/// Runs a command that comes to a stand at `file`, which is a pipe meanwhile, and kills it once it has `reached` there.
fn kill_at(folder: &Folder, line: &str, file: &Path, reached: impl Fn() -> bool) {
    fs::rename(file, folder.path("aside")).unwrap();
    assert!(Command::new("mkfifo").arg(file).status().unwrap().success());
    let mut child = folder.command(line).spawn().unwrap();
    let outcome =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| eventually(line, || reached().then_some(()))));
    child.kill().unwrap();
    assert!(child.wait().unwrap().code().is_none() && outcome.is_ok(), "`{line}` was to be killed midway");
    fs::rename(folder.path("aside"), file).unwrap();
}

#[test]
fn a_killed_backup_leaves_the_last_one_whole_and_a_killed_restore_leaves_no_log() {
    let (mut folder, parts) = (Folder::new(SMALL), Vec::from_iter((0..8).map(|seed| access_lines(seed, 1_000))));
    let (all, copy, data) = (parts.concat(), folder.path("copy"), folder.data.clone());
    parts[..2].iter().for_each(|part| _ = folder.feed("access", part));
    folder.run("backup to copy").ok();
    parts[2..].iter().for_each(|part| _ = folder.feed("access", part));
    let segments = named(&data.join("log"), "segment");
    kill_at(&folder, "backup to copy", &segments[5], || named(&copy, "piece").len() == 5);
    restore_as(&mut folder, "old", "copy");
    assert_eq!(assert_prefix(&folder, &all), 2_000);

    folder.data = data;
    folder.run("backup to copy").ok();
    folder.data = folder.path("new");
    kill_at(&folder, "restore copy", &named(&copy, "piece")[4], || named(&folder.data, "segment").len() == 4);
    folder.run("ingest access config.toml").fails("a restore is under way or was interrupted");
    assert!(!folder.data.join("log").exists());
    restore_as(&mut folder, "new", "copy");
    assert_eq!(assert_prefix(&folder, &all), 8_000);
}

#[test]
fn calls_that_must_not_be_repeated_are_not_after_a_restore_by_any_binary() {
    let mut folder = Folder::fixture("");
    folder.env.insert("FIXTURE_STREAMS", "chain".into());
    folder.feed("questions", "1\n2\n3");
    folder.run("run --until-caught-up").ok();
    let recorded = folder.rows("recorded");
    folder.run("backup to copy").ok();
    folder.env.clear();
    restore_as(&mut folder, "restored", "copy");
    folder.env.insert("FIXTURE_STREAMS", "chain".into());
    folder.run("run --until-caught-up").fails("would repeat all calls of its async bolt");
    assert_eq!(fs::read_to_string(folder.path("notes")).unwrap().lines().count(), 3);
    assert_eq!((folder.rows("recorded"), recorded.lines().count()), (recorded.clone(), 3));
}

#[test]
fn backups_replays_and_resends_take_the_admin_token() {
    let mut folder = Folder::new(&config());
    folder.env.extend([("EYEWALL_READ_TOKEN", "reader".into()), ("EYEWALL_ADMIN_TOKEN", "admin".into())]);
    folder.feed("text", "word");
    let server = folder.serve("");
    for (path, allowed) in [
        ("backups/nightly", 200),
        ("backups/nightly/verify", 200),
        ("topologies/wordcount/replay", 200),
        ("topologies/wordcount/sinks/none/resend", 404),
    ] {
        let post = |token| server.request("POST", &format!("/v1/{path}"), &[("authorization", token)], b"").unwrap().0;
        assert_eq!((post("Bearer reader"), post("Bearer admin")), (403, allowed), "{path}");
    }
}
