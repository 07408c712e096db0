use super::Server;
use serde_json::Value;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::{collections::BTreeMap, fs};

/// A temporary folder with a data folder and a config, and the binary that is run on them.
pub struct Folder {
    dir: tempfile::TempDir,
    pub binary: PathBuf,
    pub data: PathBuf,
    pub env: BTreeMap<&'static str, String>,
}

pub struct Ran {
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "{}: {}", self.status, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, message: &str) -> Self {
        assert!(self.err.contains(message), "{:?} lacks {message:?}", self.err);
        self
    }

    #[track_caller]
    pub fn fails(self, message: &str) -> Self {
        assert_eq!(self.status.code(), Some(1), "{}", self.err);
        self.says(message)
    }
}

impl Folder {
    /// For the `eyewall` binary, which `cargo test --workspace` builds beside the fixture.
    pub fn new(config: &str) -> Self {
        let mut folder = Self::fixture(config);
        folder.binary.set_file_name("eyewall");
        folder
    }

    pub fn apps(config: &str) -> Self {
        let mut folder = Self::fixture(config);
        folder.binary.set_file_name("eyewall-apps");
        folder
    }

    /// As [`new`](Self::new), but on the build's file system even if `TMPDIR` is a tmpfs, which reuses no inode numbers.
    pub fn on_disk(config: &str) -> Self {
        let mut environment = Self::create_in(Path::new(env!("CARGO_TARGET_TMPDIR")), config);
        environment.binary.set_file_name("eyewall");
        environment
    }

    pub fn fixture(config: &str) -> Self {
        Self::create_in(&std::env::temp_dir(), config)
    }

    fn create_in(parent: &Path, config: &str) -> Self {
        let dir = tempfile::tempdir_in(parent).unwrap();
        let (binary, data) = (env!("CARGO_BIN_EXE_fixture").into(), dir.path().join("data"));
        let folder = Self { dir, binary, data, env: BTreeMap::new() };
        folder.write("config.toml", config);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// From now on runs a copy of the binary with one more byte, which is another build.
    pub fn redeploy(&mut self) {
        // Not `fs::copy`: a process that another test forks meanwhile would keep the file open for writing.
        let mut command = Command::new("sh");
        command.args(["-c", r#"cp "$0" "$1" && echo >> "$1""#]).arg(&self.binary).arg(self.path("deployed"));
        assert!(command.status().unwrap().success());
        self.binary = self.path("deployed");
    }

    pub fn extend(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::File::options().append(true).open(self.path(name)).unwrap().write_all(contents.as_ref()).unwrap();
    }

    /// The words of `line` are the arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.current_dir(self.dir.path()).env("RUST_BACKTRACE", "0").envs(&self.env).stdin(Stdio::null());
        command.args(["--config", "config.toml", "--data"]).arg(&self.data).args(line.split_whitespace());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    #[track_caller]
    pub fn ingest(&self, topic: &str, file: impl AsRef<Path>) -> Ran {
        Ran::from(self.command(&format!("ingest {topic}")).arg(file.as_ref()).output().unwrap()).ok()
    }

    /// Ingests from standard input.
    #[track_caller]
    pub fn feed(&self, topic: &str, lines: impl AsRef<[u8]>) -> Ran {
        let input = fs::File::open(self.write("input", lines)).unwrap();
        Ran::from(self.command(&format!("ingest {topic} -")).stdin(input).output().unwrap()).ok()
    }

    #[track_caller]
    pub fn rows(&self, query: &str) -> String {
        self.run(&format!("query --format jsonl {query}")).ok().out
    }

    #[track_caller]
    pub fn ask(&self, question: &str) -> Value {
        serde_json::from_str(&self.run(&format!("ask {question}")).ok().out).unwrap()
    }

    #[track_caller]
    pub fn records(&self, topic: &str) -> String {
        self.run(&format!("log cat {topic} --visible")).ok().out
    }

    /// Waits until a topic has as many records as `expected` has lines, and compares them in any order.
    #[track_caller]
    pub fn comes_to_hold(&self, topic: &str, expected: &str) {
        let enough = |records: &String| records.lines().count() >= expected.lines().count();
        let records = super::eventually(&format!("{topic} is complete"), || Some(self.records(topic)).filter(enough));
        super::assert_same(&super::sorted(&records), &super::sorted(expected), topic);
    }

    /// The value of the one row that the query gives, or 0 if it gives none.
    #[track_caller]
    pub fn value(&self, query: &str) -> i64 {
        let rows = self.rows(query);
        if rows.is_empty() { 0 } else { serde_json::from_str::<Value>(&rows).unwrap()["value"].as_i64().unwrap() }
    }

    #[track_caller]
    pub fn dead_letters(&self, topology: &str) -> Vec<Value> {
        let lines = self.run(&format!("dead-letters {topology} --format jsonl")).ok().out;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn head(&self) -> u64 {
        self.status()["head"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run("status --format json").ok().out).unwrap()
    }

    #[track_caller]
    pub fn topology(&self, name: &str) -> Value {
        self.status()["topologies"]
            .as_array()
            .unwrap()
            .iter()
            .find(|topology| topology["name"] == name)
            .unwrap()
            .clone()
    }

    #[track_caller]
    pub fn serve(&self, options: &str) -> Server {
        Server::start(self.command(&format!("run --listen 127.0.0.1:0 {options}")), self.path("server.log"))
    }
}
