//! Edited files, request size limits, and positions of files that are gone.

use super::{FOLLOW, assert_imported, lines, rename};
use crate::support::*;
use std::fs;

#[test]
fn an_edited_file_is_refused_until_on_edit_says_what_to_do() {
    let edited = lines(0..40).replace("line 7 ", "line seven ");
    for (action, expected) in [("replace", edited.clone()), ("append", lines(0..40) + &edited)] {
        let folder = Folder::on_disk(FOLLOW);
        folder.write("app.log", lines(0..40));
        let server = folder.serve("--only wordcount");
        folder.comes_to_hold("text", &lines(0..40));
        folder.write("draft", &edited);
        rename(&folder, "draft", "app.log");
        server.complains("logs", "on_edit");
        drop(server);
        assert_eq!(folder.head(), 40);
        folder.write("config.toml", format!("{FOLLOW}from.files.on_edit = '{action}'"));
        assert_imported(&folder, &expected);
    }
}

#[test]
fn a_file_that_is_being_overwritten_is_identified_by_its_final_contents() {
    let folder = Folder::on_disk(FOLLOW);
    folder.write("app.log", lines(0..40));
    let server = folder.serve("--only wordcount");
    folder.comes_to_hold("text", &lines(0..40));
    folder.write("app.log", "a new first line\n");
    // Long enough for the follower to see the partial file, and far below its quiet period.
    std::thread::sleep(std::time::Duration::from_millis(100));
    folder.extend("app.log", lines(0..40));
    server.complains("logs", "on_edit");
    assert_eq!(folder.head(), 40);
}

#[test]
fn ship_shrinks_its_requests_to_the_limit_and_names_a_record_that_cannot_fit() {
    let folder = Folder::on_disk("http.max_request = '100KiB'");
    let server = folder.serve("--only wordcount");
    let command = format!("ship text app.log --once --to {}", server.url);
    folder.write("app.log", lines(0..20_000));
    folder.run(&command).ok().says("appended 20000 records");
    assert_same(&folder.records("text"), &lines(0..20_000), "the log");
    folder.extend("app.log", "x".repeat(200_000) + "\n");
    folder.run(&command).fails("http.max_request");
}

#[test]
fn a_position_is_dropped_once_its_file_is_gone_and_its_records_have_expired() {
    // The pattern leaves out `server.log`.
    let config = "[topics.raw]\nretain_for = '1ms'\n[sources.logs]\ntopic = 'raw'\nfrom.files.paths = ['[!s]*.log']";
    let folder = Folder::on_disk(config);
    let list_positions = || {
        let server = folder.serve("--only wordcount");
        let mut socket = std::os::unix::net::UnixStream::connect(folder.data.join("socket")).unwrap();
        std::io::Write::write_all(&mut socket, b"GET /local/positions/raw HTTP/1.0\r\n\r\n").unwrap();
        let mut response = Vec::new();
        std::io::Read::read_to_end(&mut socket, &mut response).unwrap();
        drop(server);
        let response = String::from_utf8_lossy(&response);
        ["expired", "idle", "manual", "recent", "new"].map(|name| response.contains(&format!("/{name}.")))
    };
    folder.ingest("raw", folder.write("manual.txt", lines(0..2)));
    folder.write("expired.log", lines(2..4));
    folder.write("idle.log", lines(4..6));
    folder.run("import").ok();
    eventually("the records expire", || {
        (folder.run("log expire --yes").ok(), folder.records("raw")).1.is_empty().then_some(())
    });
    folder.write("config.toml", config.replace("1ms", "1day"));
    folder.write("recent.log", lines(6..8));
    folder.run("import").ok();
    ["manual.txt", "expired.log", "recent.log"].iter().for_each(|name| fs::remove_file(folder.path(name)).unwrap());
    folder.write("new.log", lines(8..10));
    folder.run("import").ok();
    assert_eq!(list_positions(), [false, true, true, true, true]);
    assert_eq!(folder.records("raw"), lines(6..10));
}

#[test]
fn ship_under_a_new_host_name_does_not_send_a_file_twice() {
    let environment = Folder::on_disk("");
    let server = environment.serve("--only wordcount");
    let ship = |arguments: &str| environment.run(&format!("ship text {arguments} --once --to {}", server.url));
    environment.write("app.log", lines(0..40));
    ship("app.log --name earlier-host").ok();
    rename(&environment, "app.log", "app.log.1");
    environment.write("app.log", lines(40..50));
    ship("app.log").fails("`--name earlier-host` to resume");
    ship("app.log --name earlier-host").ok().says("appended 10 records");

    // Another host may have a file with the same contents.
    environment.write("copy.log", lines(0..40));
    ship("copy.log").ok().says("appended 40 records");
}
