//! Running the real binaries, and the oracle.

mod client;
mod decode;
mod duckdb;
mod endpoint;
mod load;
mod process;
mod server;
mod store;
pub mod timed;
mod traffic;

pub use client::{Client, agent};
pub use decode::{files_holding, holds};
pub use duckdb::{assert_rows, duckdb};
pub use endpoint::endpoint;
pub use load::under_load;
pub use process::{Folder, Ran};
pub use server::Server;
pub use store::Store;
pub use traffic::{access_lines, text_lines};

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Small enough that a test's few megabytes go through many segments, snapshots, evictions and merges.
pub const SMALL: &str = "memory = '1MiB'\n[log]\nsegment_size = '64KiB'\n[speed]\nsnapshot_every = '32KiB'\n";

pub fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The rows that `view` should have after `files`, as JSON Lines, and the number of rejected records.
pub fn oracle(view: &str, files: &[impl AsRef<Path>]) -> (String, usize) {
    let files = files.iter().map(AsRef::as_ref);
    let ran = Ran::from(Command::new("python3").arg(here("oracle.py")).arg(view).args(files).output().unwrap()).ok();
    (ran.out, ran.err.split(' ').next().unwrap().parse().unwrap())
}

pub fn json_lines(values: impl IntoIterator<Item = impl serde::Serialize>) -> String {
    values.into_iter().map(|value| serde_json::to_string(&value).unwrap() + "\n").collect()
}

/// Like `assert_eq`, but shows only the first line that differs.
#[track_caller]
pub fn assert_same(actual: &str, expected: &str, what: &str) {
    let differing = actual.lines().zip(expected.lines()).find(|(actual, expected)| actual != expected);
    let counts = (actual.lines().count(), expected.lines().count());
    assert!(actual == expected, "{what}: (actual, expected) have {counts:?} lines, and differ at {differing:?}");
}

/// Compares a bundled view with the oracle. Above 1,024 `visitors` is an estimate, and may be three standard errors off.
#[track_caller]
pub fn assert_like_oracle(view: &str, actual: &str, expected: &str, what: &str) {
    let split = |row: &str| {
        let (key, value) = row.rsplit_once(':')?;
        Some((key.to_owned(), value.strip_suffix('}')?.parse::<u64>().ok()?))
    };
    let near = |row: &str, exact: &str| match split(row).zip(split(exact)) {
        Some(((key, value), (exact_key, exact))) if view == "visitors" && exact > 1_024 => {
            key == exact_key && value.abs_diff(exact) <= exact / 40
        }
        _ => false,
    };
    let mut exact = expected.split_inclusive('\n');
    let rows = actual.split_inclusive('\n');
    let rounded: String =
        rows.map(|row| exact.next().filter(|exact| near(row.trim_end(), exact.trim_end())).unwrap_or(row)).collect();
    assert_same(&rounded, expected, what);
}

#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        // Many checks start a process, which takes CPU time from the tests that run meanwhile.
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(500)));
    }
}

/// How much of a long test to run: `EYEWALL_TEST_<name>`, or else `quick`.
pub fn amount(name: &str, quick: u64) -> u64 {
    std::env::var(format!("EYEWALL_TEST_{name}")).map_or(quick, |value| value.parse().unwrap())
}

/// Says that a test did not run, past the harness's capture. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI may not skip a test: {reason}");
    std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED: {reason}\n").as_bytes()).unwrap();
}

/// A public data set, or `None` after a [`skip`].
pub fn shared_data(name: &str) -> Option<PathBuf> {
    let file = here("../../shared/data").join(name);
    file.canonicalize().inspect_err(|_| skip(&format!("there is no ../shared/data/{name}"))).ok()
}

/// All files under `dir`, sorted.
pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// One that the system gives to no other socket meanwhile, as it might while a service is restarted.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    // A test process owns a range of ports for as long as it listens on the first.
    static RANGE_LOCK: LazyLock<TcpListener> = LazyLock::new(|| {
        (10_000..30_000).step_by(500).find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).unwrap()
    });
    let first = RANGE_LOCK.local_addr().unwrap().port() + 1;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Its lines, in order of their text.
pub fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

pub fn size_of(dir: &Path) -> u64 {
    files_under(dir).iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}
