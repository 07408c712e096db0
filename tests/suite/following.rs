//! Following files through rotation, here and through `ship`.

mod limits;

use crate::support::*;
use std::fs;
use std::io::Write;
use std::ops::Range;

pub const FOLLOW: &str = "[sources.logs]\ntopic = 'text'\nfrom.files.paths = ['app.log']\n";
/// Longer than all that is hashed to tell files apart at a glance.
fn banner() -> String {
    format!("{}\n", "#".repeat(1_500))
}

fn lines(numbers: Range<u32>) -> String {
    numbers.map(|number| format!("this is line {number} of a log that is followed through its rotations\n")).collect()
}

fn compress(folder: &Folder, name: &str) {
    assert!(std::process::Command::new("gzip").arg(folder.path(name)).status().unwrap().success());
}

fn rename(folder: &Folder, from: &str, to: &str) {
    fs::rename(folder.path(from), folder.path(to)).unwrap();
}

/// Waits for longer than a rotated file must be left alone.
fn settle() {
    std::thread::sleep(std::time::Duration::from_secs(6));
}

/// After `import`, nothing is on its way, so anything doubled would show.
#[track_caller]
fn assert_imported(folder: &Folder, expected: &str) {
    folder.run("import").ok();
    assert_same(&folder.records("text"), expected, "the log");
}

#[test]
fn rotations_while_it_is_down_lose_and_repeat_nothing() {
    let (folder, banner) = (Folder::on_disk(FOLLOW), banner());
    folder.run("import").fails("no file matches");
    folder.ingest("text", folder.write("app.log", banner.clone() + &lines(0..10)));
    folder.extend("app.log", lines(10..20) + "half a");
    let mut expected = banner.clone() + &lines(0..20);
    assert_imported(&folder, &expected);

    // Two rotations: the rest is compressed, and a whole file has come and gone.
    folder.extend("app.log", " line\n");
    rename(&folder, "app.log", "app.log.2");
    compress(&folder, "app.log.2");
    std::thread::sleep(std::time::Duration::from_millis(20));
    folder.write("app.log.1", banner.clone() + &lines(20..22));
    folder.write("app.log", banner.clone() + &lines(22..30));
    folder.write("app.log.old", "not a rotated file\n");
    expected += &format!("half a line\n{banner}{}{banner}{}", lines(20..22), lines(22..30));
    assert_imported(&folder, &expected);

    // A copy that is being made, and one that lacks lines which were written before the truncation.
    let copy = fs::read_to_string(folder.path("app.log")).unwrap();
    folder.write("app.log-20260301", &copy[..1_700]);
    assert_imported(&folder, &expected);
    folder.write("app.log-20260301", &copy);
    std::thread::sleep(std::time::Duration::from_millis(20));
    folder.extend("app.log", lines(30..32));
    expected += &lines(30..32);
    assert_imported(&folder, &expected);
    // The same inode, with other contents that are longer.
    folder.write("app.log", banner.clone() + &lines(32..60));
    expected += &(banner.clone() + &lines(32..60));
    assert_imported(&folder, &expected);
    compress(&folder, "app.log-20260301");
    fs::remove_file(folder.path("app.log")).unwrap();
    folder.write("app.log", lines(60..100));
    assert_imported(&folder, &(expected + &lines(60..100)));

    folder.write("app.log.3.lz4", "not text");
    folder.run("import").fails("app.log.3.lz4: only gzip, zstd, bzip2 and xz");
}

#[test]
fn a_rotation_is_found_wherever_its_name_has_the_date_but_another_log_is_not_taken_for_one() {
    let (folder, mut end) = (Folder::on_disk(FOLLOW), 1);
    ["app-2.log", "app.8080.log", "app.10.0.0.1.log", "app.error.log"]
        .iter()
        .for_each(|other| _ = folder.write(other, lines(900..905)));
    folder.write("app.log", lines(0..end));
    for rotated in ["app-20260301.log", "app.1.log", "app.log.2026-03-02.0", "app-2026-03-03T10-30-00.000.log"] {
        assert_imported(&folder, &lines(0..end));
        folder.extend("app.log", lines(end..end + 2));
        rename(&folder, "app.log", rotated);
        compress(&folder, rotated);
        folder.write("app.log", lines(end + 2..end + 4));
        end += 4;
    }
    assert_imported(&folder, &lines(0..end));
}

#[test]
fn a_backlog_in_many_files_is_read_once_and_in_order() {
    let folder = Folder::on_disk(&FOLLOW.replace("app.log", "*.log"));
    let ends: Vec<u32> = (0..=600).map(|file| file * 400 + if file > 300 { 100_000 } else { 0 }).collect();
    for (file, range) in ends.windows(2).enumerate() {
        folder.write(&format!("{file:03}.log"), lines(range[0]..range[1]));
    }
    assert_imported(&folder, &lines(0..ends[600]));
}

#[test]
fn a_copy_that_a_pattern_names_is_a_rotation_whatever_its_number() {
    let folder = Folder::on_disk(&FOLLOW.replace("app.log", "app*.log"));
    folder.write("app.log", lines(0..10));
    assert_imported(&folder, &lines(0..10));
    folder.write("app-1.log", lines(0..10));
    assert_imported(&folder, &lines(0..10));
}

#[test]
fn a_file_that_is_moved_away_is_read_until_its_writer_has_moved_on() {
    let folder = Folder::on_disk(FOLLOW);
    folder.write("app.log", lines(0..3));
    let _server = folder.serve("--only wordcount");
    folder.comes_to_hold("text", &lines(0..3));
    rename(&folder, "app.log", "elsewhere");
    settle();
    folder.extend("elsewhere", lines(3..5));
    folder.comes_to_hold("text", &lines(0..5));
}

#[test]
fn a_rotated_files_last_line_waits_until_its_writer_has_moved_on() {
    let folder = Folder::on_disk(FOLLOW);
    folder.write("app.log.1", lines(0..3) + "half");
    folder.write("app.log", "");
    settle();
    assert_imported(&folder, &lines(0..3));
    folder.extend("app.log.1", " and the rest");
    folder.write("app.log", lines(3..5));
    settle();
    assert_imported(&folder, &format!("{}half and the rest\n{}", lines(0..3), lines(3..5)));
}

#[test]
fn tables_and_last_lines_are_followed_by_pattern() {
    let config = "[topics.sales]\nformat = 'csv'\n[views.sold]\ntopic = 'sales'\nkey = ['shop']\nvalues = ['sum(n)']\n\
        [sources.drop]\ntopic = 'sales'\nfrom.files = { paths = ['*.csv'], last_line_after = '3s' }";
    let folder = Folder::on_disk(config);
    folder.write("b.csv", "shop,n\nnorth,1\n");
    folder.write("c.csv", "shop,m\nnorth,1\n");
    let server = folder.serve("--only sold");
    server.complains("drop", "c.csv");
    folder.write("a.csv", "shop,n\nnorth,1\n\"so");
    eventually("both count", || (folder.value("sold north") == 2).then_some(()));
    folder.extend("a.csv", "uth\",20\nnorth,300");
    eventually("the last line counts", || (folder.value("sold north") == 302).then_some(()));
    assert_eq!((folder.value("sold south"), server.metric(r#"eyewall_connector_up{connector="drop"}"#)), (20, 0.0));
}

/// Writes numbered lines in pieces, rotates in each way, and now and then calls `crash`. Returns all that it wrote.
fn churn(folder: &Folder, seed: u64, mut crash: impl FnMut(&mut fastrand::Rng)) -> String {
    let (mut rng, mut written, mut next) = (fastrand::Rng::with_seed(seed), String::new(), 0);
    let open = || fs::File::options().create(true).append(true).open(folder.path("app.log")).unwrap();
    let mut file = open();
    for rotation in 0..amount("ROTATIONS", 30) {
        let mut write = |file: &mut fs::File, rng: &mut fastrand::Rng| {
            let count = 1 + rng.choice([0, 3, 50, 5_000]).unwrap();
            let (text, cut) = (lines(next..next + count), rng.usize(..60));
            for part in [&text[..text.len() - cut], &text[text.len() - cut..]] {
                file.write_all(part.as_bytes()).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(rng.u64(..60)));
            }
            (next, written) = (next + count, std::mem::take(&mut written) + &text);
        };
        write(&mut file, &mut rng);
        let rotated = format!("app.log.{rotation}");
        if rng.bool() {
            rename(folder, "app.log", &rotated);
            let new = open();
            write(&mut file, &mut rng);
            file = new;
        } else {
            fs::copy(folder.path("app.log"), folder.path(&rotated)).unwrap();
            file.set_len(0).unwrap();
        }
        if rng.bool() {
            compress(folder, &rotated);
        }
        crash(&mut rng);
    }
    written
}

#[test]
fn a_copy_is_known_though_its_original_is_rotated_again_before_it_is_looked_at() {
    let folder = Folder::on_disk(FOLLOW);
    folder.write("app.log", lines(0..10));
    let server = folder.serve("--only wordcount");
    folder.comes_to_hold("text", &lines(0..10));
    server.signal(rustix::process::Signal::STOP);
    fs::copy(folder.path("app.log"), folder.path("app.log.2")).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    folder.write("app.log", lines(10..30));
    rename(&folder, "app.log", "app.log.1");
    server.signal(rustix::process::Signal::CONT);
    folder.comes_to_hold("text", &lines(0..30));
}

#[test]
fn random_rotations_and_kills_lose_and_repeat_nothing() {
    let folder = Folder::on_disk(FOLLOW);
    let mut server = Some(folder.serve("--only wordcount"));
    let written = churn(&folder, amount("SEED", 1), |rng| {
        if rng.u8(..3) == 0 && server.take().is_none() {
            server = Some(folder.serve("--only wordcount"));
        }
    });
    drop(server);
    folder.run("import").ok();
    assert_same(&sorted(&folder.records("text")), &sorted(&written), "the log");
}

#[test]
fn ship_sends_each_line_once_though_either_side_is_killed() {
    let (mut here, mut there, listen) = (Folder::on_disk(""), Folder::new(""), format!("127.0.0.1:{}", free_port()));
    there.env.insert("EYEWALL_APPEND_TOKEN", "secret".into());
    let serve = || Server::start(there.command(&format!("run --only wordcount --listen {listen}")), there.path("log"));
    let (mut server, line) = (Some(serve()), format!("ship text app.log --to http://{listen} --name web1"));
    here.run(&format!("{line} --once")).fails("401");
    here.env.insert("EYEWALL_APPEND_TOKEN", "secret".into());
    let ship = || here.command(&line).stderr(std::process::Stdio::null()).spawn().unwrap();
    let mut shipper = ship();
    let written = churn(&here, amount("SEED", 1) + 1, |rng| match rng.u8(..4) {
        0 => (shipper.kill().unwrap(), shipper.wait().unwrap(), shipper = ship()).0,
        1 => (server = None, server = Some(serve())).0,
        _ => {}
    });
    shipper.kill().and_then(|()| shipper.wait()).unwrap();
    here.run(&format!("{line} --once")).ok();
    assert_same(&sorted(&there.records("text")), &sorted(&written), "the log");
    assert!(!here.data.exists(), "it keeps nothing");
    // Another machine's files are its own, though they are the same.
    here.run(&format!("{line}0 --once")).ok().says(&format!("appended {} records", written.lines().count()));
}
