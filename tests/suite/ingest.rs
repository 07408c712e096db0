//! `ingest` appends each line of a file once, however often it is run.

mod binary;
mod tables;
mod versions;

use crate::support::*;
use std::{fs, io::Write, process::Stdio};

fn cat(folder: &Folder) -> String {
    folder.run("log cat text").ok().out
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Runs `test` with no server, and then beside one.
fn both_ways(test: impl Fn(&Folder)) {
    test(&Folder::on_disk(""));
    let folder = Folder::on_disk("");
    let _server = folder.serve("");
    test(&folder);
}

#[test]
fn a_second_run_appends_only_what_is_new() {
    both_ways(|folder| {
        let (old, new) = (text_lines(1, 30_000), text_lines(2, 10));
        folder.ingest("text", folder.write("a", &old)).says("appended 30000 records");
        folder.ingest("text", "a").says("nothing new");
        folder.extend("a", &new);
        folder.ingest("text", "./a").says("appended 10 new records");
        assert_same(&cat(folder), &(old + &new), "the log");
    });
}

#[test]
fn files_that_merely_begin_alike_are_both_read_in_full() {
    both_ways(|folder| {
        let start = text_lines(1, 30_000);
        let files = [format!("{start}one\n"), format!("{start}two\n"), format!("{start}one\nmore\n")];
        files.iter().zip(["a", "b", "c"]).for_each(|(text, name)| _ = folder.ingest("text", folder.write(name, text)));
        folder.run("ingest text a b c").ok().says("c: nothing new");
        assert_same(&cat(folder), &files.concat(), "the log");
    });
}

#[test]
fn each_file_of_a_run_is_recognised_by_what_the_files_before_it_have_appended() {
    both_ways(|folder| {
        let [a, b, more] = [text_lines(1, 300), text_lines(2, 3), text_lines(3, 2)];
        folder.write("a", &a);
        folder.write("b", &b);
        folder.write("copy", &a);
        folder.run("ingest text a b ./a copy").ok().says("./a: nothing new");
        folder.extend("b", &more);
        folder.run("ingest text a b ./b").ok().says("b: appended 2 new records");
        assert_same(&cat(folder), &format!("{a}{b}{a}{more}"), "the log");
    });
}

#[test]
fn a_log_that_always_begins_with_a_long_banner_is_read_after_each_rotation() {
    let folder = Folder::on_disk("");
    let days = ["monday", "tuesday", "wednesday"].map(|day| format!("{}{day}\n", text_lines(1, 500)));
    folder.ingest("text", folder.write("log", &days[0]));
    folder.write("log.1.gz", gzip(&days[0]));
    assert!(!folder.ingest("text", folder.write("log", &days[1])).err.contains("edited"));
    fs::remove_file(folder.path("log.1.gz")).unwrap();
    folder.write("archived", &days[1]);
    folder.write("log", &days[2]);
    assert!(!folder.run("ingest text archived log").ok().err.contains("edited"));
    assert_same(&cat(&folder), &days.concat(), "the log");
}

#[test]
fn a_table_that_shares_only_a_long_header_with_the_last_at_its_path_is_read() {
    let mut folder = Folder::fixture("[topics.keyed]\nkey = 'shop'");
    folder.env.insert("FIXTURE_TABLES", String::new());
    for amount in [5, 7] {
        let table = format!("shop,{},amount\na,b,{amount}\n", "note".repeat(300));
        assert!(!folder.ingest("keyed", folder.write("t", table)).err.contains("edited"));
    }
    assert_eq!(folder.value("keyed a"), 12);
}

#[test]
fn a_completed_line_counts_once_when_ingest_returns_but_a_candidate_is_kept() {
    let test = |folder: &Folder| {
        let counts = || ["tw", "two", "thr", "three"].map(|word| folder.value(&format!("wordcount {word}")));
        folder.ingest("text", folder.write("a", "one\ntw"));
        assert_eq!(counts(), [1, 0, 0, 0]);
        folder.extend("a", "o\nthr");
        folder.ingest("text", "a").says("recomputing wordcount");
        assert_eq!(counts(), [0, 1, 1, 0]);

        folder.run("recompute wordcount --no-promote").ok();
        folder.extend("a", "ee\n");
        folder.ingest("text", "a").says("would drop its candidate");
        folder.run("promote wordcount").ok();
        folder.extend("a", "four\n");
        assert!(!folder.ingest("text", "a").err.contains("replace"));
    };
    let [alone, served] = [(); 2].map(|()| Folder::on_disk("batch.periodic = false"));
    test(&alone);
    let _server = served.serve("");
    test(&served);
}

#[test]
fn a_rotated_log_is_recognised_under_its_new_name_and_compressed() {
    both_ways(|folder| {
        let old = text_lines(1, 2);
        folder.ingest("text", folder.write("log", &old));
        folder.write("log.1.gz", gzip(&format!("{old}three\n")));
        folder.write("log", "four\n");
        folder.run("ingest text log.1.gz log").ok();
        fs::rename(folder.path("log"), folder.path("log.0")).unwrap();
        folder.ingest("text", "log.0").says("nothing new");
        assert_eq!(cat(folder), old + "three\nfour\n");
    });
}

#[test]
fn a_file_and_its_compressed_twin_count_once_in_either_order_even_if_one_has_more() {
    both_ways(|folder| {
        let (mut expected, more) = (String::new(), text_lines(9, 5));
        for (seed, (order, more)) in (0..).zip([("x x.gz", ""), ("y.gz y", ""), ("z z.gz", &more), ("w.gz w", &more)]) {
            let (name, text) = (&order[..1], text_lines(seed, 200));
            folder.write(&format!("{name}.gz"), gzip(&text));
            folder.write(name, text.clone() + more);
            (0..2).for_each(|_| _ = folder.run(&format!("ingest text {order}")).ok());
            expected += &(text + more);
        }
        folder.ingest("text", folder.write("x", "another file under that name\n"));
        assert_same(&cat(folder), &(expected + "another file under that name\n"), "the log");
    });
}

#[test]
fn rotations_are_read_before_their_log_in_whatever_order_they_are_named() {
    let folder = Folder::on_disk("");
    let named = "z log log.1 log.10.gz log.2.gz dated dated-20260302 dated-20260301 part.1 part.2 \
        a.log a.1.log a.2.log.gz b.log b.log.2026-03-01.10.gz b.log.2026-03-01.9.gz c.log c-2.log c-20260301.log";
    for name in named.split(' ') {
        let line = format!("{name}\n");
        folder.write(name, if name.ends_with(".gz") { gzip(&line) } else { line.into() });
    }
    folder.run(&format!("ingest text {named}")).ok();
    let expected = "z log.10.gz log.2.gz log.1 log dated-20260301 dated-20260302 dated part.1 part.2 \
        a.2.log.gz a.1.log a.log b.log.2026-03-01.9.gz b.log.2026-03-01.10.gz b.log c-20260301.log c.log c-2.log ";
    assert_eq!(cat(&folder).replace('\n', " "), expected);

    ["old", "old.1", "old.2"].iter().for_each(|name| _ = folder.write(name, format!("{name}\n")));
    folder.run("ingest text old.1 old.2").ok();
    assert!(cat(&folder).ends_with("c-2.log\nold.2\nold.1\n"));
}

#[test]
fn a_last_line_that_grows_is_appended_whole() {
    let folder = Folder::on_disk("");
    folder.ingest("text", folder.write("a", "one\ntw"));
    for more in ["", "o", "\r", "\nthree", "\n", "four\n"] {
        folder.extend("a", more);
        folder.ingest("text", "a");
    }
    assert_eq!(cat(&folder), "one\ntw\ntwo\nthree\nfour\n");
    assert_eq!(folder.run("log cat text --visible").ok().out, "one\ntwo\nthree\nfour\n");
}

#[test]
fn a_short_file_that_is_gone_is_not_taken_for_the_start_of_another() {
    let folder = Folder::on_disk("");
    folder.ingest("text", folder.write("monday", "start\n"));
    fs::remove_file(folder.path("monday")).unwrap();
    folder.ingest("text", folder.write("tuesday", "start\nmore\n"));
    assert_eq!(cat(&folder), "start\nstart\nmore\n");
}

#[test]
fn a_file_that_was_caught_within_a_character_still_resumes() {
    let whole: Vec<_> = "\u{feff}one\ntwo\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (cut, expected) in [(11, "one\ntwo\n"), (15, "one\ntw\u{fffd}\ntwo\n")] {
        let folder = Folder::on_disk("");
        [cut, cut, whole.len()].iter().for_each(|&end| _ = folder.ingest("text", folder.write("a", &whole[..end])));
        assert_eq!(cat(&folder), expected);
    }
}

#[test]
fn standard_input_always_appends_and_may_be_compressed() {
    both_ways(|folder| {
        folder.feed("text", "same\n");
        folder.feed("text", "same\n");
        folder.feed("text", gzip("gzip\n"));
        folder.ingest("text", folder.write("z", zstd::encode_all(&b"zstd\n"[..], 1).unwrap()));
        assert_eq!(cat(folder), "same\nsame\ngzip\nzstd\n");
    });
}

#[test]
fn lines_from_a_pipe_are_readable_while_it_is_open() {
    let folder = Folder::on_disk("");
    fs::create_dir(&folder.data).unwrap();
    let mut ingest = folder.command("ingest text -").stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    for count in 1..=3 {
        ingest.stdin.as_mut().unwrap().write_all(b"word\n").unwrap();
        eventually("the line is counted", || (folder.value("wordcount word") == count).then_some(()));
    }
    folder.run("ingest text config.toml").fails("one writer at a time");
    drop(ingest.stdin.take());
    assert!(ingest.wait().unwrap().success());
}

#[test]
fn a_gzip_file_that_is_cut_short_gives_whole_lines_and_resumes() {
    let (folder, text) = (Folder::on_disk(""), text_lines(3, 30_000));
    let compressed = gzip(&text);
    folder.write("a.gz", &compressed[..compressed.len() / 2]);
    folder.run("ingest text a.gz").fails("a.gz");
    assert!(folder.head() > 0);
    folder.ingest("text", folder.write("a.gz", &compressed)).says("new records");
    assert_same(&cat(&folder), &text, "the log");
}

#[test]
fn a_hole_larger_than_any_record_is_passed_over() {
    let (folder, clean) = (Folder::on_disk(""), here("inputs/clean.log"));
    let file = folder.write("a", [vec![0; 40_000_000], fs::read(&clean).unwrap()].concat());
    folder.ingest("access", &file);
    folder.ingest("access", &file).says("nothing new");
    assert_eq!(folder.rows("pageviews"), oracle("pageviews", &[clean]).0);
}

#[test]
fn a_missing_file_is_refused_before_anything_is_appended() {
    let folder = Folder::on_disk("");
    folder.feed("text", "first\n");
    folder.run("ingest text config.toml input absent").fails("cannot read absent");
    assert_eq!(folder.head(), 1);
}
