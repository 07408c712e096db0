//! Edited files are refused or replaced, and other files are read in full.

use super::{both_ways, cat, gzip};
use crate::support::*;
use std::fs;

pub const SALES: &str = "[topics.sales]\nformat = 'csv'\n[views.sold]\ntopic = 'sales'\nvalues = ['sum(n)']\n";

/// A table with a row for each of `ids`, whose column `n` has that id.
pub fn format_table(ids: impl IntoIterator<Item = i64>) -> String {
    ids.into_iter().fold("shop,n\n".to_owned(), |text, id| text + &format!("shop {},{id}\n", id % 11))
}

#[test]
fn each_kind_of_edit_is_refused_and_then_replaces_the_earlier_version() {
    let folder = Folder::on_disk(SALES);
    let versions: [Vec<i64>; 7] = [
        (1..=900).collect(),
        (1..=900).map(|id| if id == 2 { 5_000 } else { id }).collect(),
        (0..=900).collect(),
        (0..=950).rev().collect(),
        (100..=1_050).collect(),
        (100..=120).collect(),
        (1..=3).chain(100..=120).collect(),
    ];
    folder.feed("sales", format_table([1_000_000]));
    folder.ingest("sales", folder.write("s.csv", format_table(versions[0].clone())));
    for ids in &versions[1..] {
        let head = folder.head();
        folder.write("s.csv", format_table(ids.clone()));
        folder.run("ingest sales s.csv").fails("--replace").says("--append");
        assert_eq!(folder.head(), head);
        folder.run("ingest sales s.csv --replace").ok().says("which replace its");
        assert_eq!(folder.value("sold"), 1_000_000 + ids.iter().sum::<i64>());
    }
    folder.run("ingest sales s.csv --replace").ok().says("nothing new");
    folder.write("s.csv", format_table(versions[6].clone()).replace(',', ";").replace('\n', "\r\n"));
    folder.run("ingest sales s.csv").fails("edited");
}

#[test]
fn a_replacement_excludes_only_its_own_version_across_segments_and_runs() {
    for has_server in [false, true] {
        let folder = Folder::on_disk(&format!("{SMALL}[topics.text]\nkey = 'id'"));
        let _server = has_server.then(|| folder.serve("--only wordcount"));
        let [yesterday, morning, other, evening] = [1, 2, 3, 4].map(|seed| text_lines(seed, 2_000));
        folder.ingest("text", folder.write("a", &yesterday));
        folder.ingest("text", folder.write("a", &morning));
        folder.ingest("text", folder.write("b", &other));
        folder.ingest("text", folder.write("a", format!("{morning}{evening}mistake\n")));
        folder.write("a", format!("correction\n{morning}{evening}"));
        folder.run("ingest text a --replace").ok();
        assert_same(&folder.records("text"), &format!("{yesterday}{other}correction\n{morning}{evening}"), "the log");
        assert_eq!([folder.value("wordcount mistake"), folder.value("wordcount correction")], [0, 1]);
    }
}

#[test]
fn an_edited_or_truncated_log_is_appended_only_on_request() {
    both_ways(|folder| {
        let [start, end] = [text_lines(1, 100), text_lines(2, 900)];
        let versions = [format!("{start}secret\n{end}"), format!("{start}{end}more\n"), start];
        folder.ingest("text", folder.write("a", &versions[0]));
        for version in &versions[1..] {
            folder.write("a", version);
            folder.run("ingest text a").fails("edited");
            folder.run("ingest text a --append").ok();
        }
        assert_same(&cat(folder), &versions.concat(), "the log");
    });
}

#[test]
fn a_table_with_other_rows_at_the_same_path_is_another_file() {
    let folder = Folder::on_disk(SALES);
    for ids in [1..=500, 501..=503, 504..=900] {
        folder.ingest("sales", folder.write("today.csv", format_table(ids)));
    }
    assert_eq!(folder.value("sold"), (1..=900).sum::<i64>());
}

#[test]
fn a_log_that_repeats_its_rotated_predecessor_is_another_file() {
    let folder = Folder::on_disk("");
    let lines = text_lines(1, 20);
    folder.ingest("text", folder.write("log", &lines));
    fs::rename(folder.path("log"), folder.path("log.1")).unwrap();
    folder.write("log", format!("{lines}more\n"));
    folder.run("ingest text log.1 log").ok();
    assert_same(&cat(&folder), &format!("{lines}{lines}more\n"), "the log");
}

#[test]
fn a_deleted_file_is_continued_only_by_its_rename_or_rotation() {
    let config = "[sources.logs]\ntopic = 'text'\nfrom.files.paths = ['in/**/*']\n";
    let lines = text_lines(1, 20);
    for (earlier, later, is_continued) in [
        ("monday.txt", "tuesday.txt", false),
        ("day-2026-03-01.txt", "day-2026-03-02.txt", false),
        ("day.txt", "next/day.txt", false),
        ("day.txt", "day.txt.1", true),
        ("day.txt.1", "next/day.txt.2", true),
    ] {
        for uses_follower in [false, true] {
            let folder = Folder::on_disk(config);
            let append_file = |name: &str, text: &str| {
                let path = folder.write(&format!("in/{name}"), text);
                _ = if uses_follower { folder.run("import").ok() } else { folder.ingest("text", &path) };
                fs::remove_file(path).unwrap();
            };
            fs::create_dir_all(folder.path("in/next")).unwrap();
            append_file(earlier, &lines);
            append_file(later, &format!("{lines}more\n"));
            let expected = format!("{}more\n", lines.repeat(if is_continued { 1 } else { 2 }));
            assert_same(&cat(&folder), &expected, &format!("{later}, uses_follower = {uses_follower}"));
        }
    }
}

#[test]
fn a_file_that_is_compressed_under_any_name_is_known_by_its_modification_time() {
    let folder = Folder::on_disk("");
    let lines = text_lines(1, 20);
    let original = folder.write("a", &lines);
    folder.ingest("text", &original);
    let archive = fs::File::options().write(true).open(folder.write("b.gz", gzip(&lines))).unwrap();
    archive.set_modified(original.metadata().unwrap().modified().unwrap()).unwrap();
    fs::remove_file(original).unwrap();
    folder.ingest("text", "b.gz").says("nothing new");
}

#[test]
fn the_rows_of_a_file_replace_its_lines_once_the_topic_is_a_table() {
    for command in ["ingest sales s.csv", "import"] {
        let folder = Folder::on_disk("[topics.sales]");
        folder.ingest("sales", folder.write("s.csv", format_table(1..=4)));
        folder.write("config.toml", format!("{SALES}[sources.s]\ntopic = 'sales'\nfrom.files.paths = ['s.csv']"));
        (0..2).for_each(|_| _ = folder.run(command).ok());
        assert_eq!((folder.value("sold"), folder.dead_letters("sold").len()), (10, 0));
    }
}
