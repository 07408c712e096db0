//! Naming files as sources, and looking them up.

use super::{FilePosition, digest::START_BYTES};
use eyewall_api::exec;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

/// What a source can be looked up by, so that recognising a file does not go through all the others.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trace {
    StartHash(u64),
    FirstLine(u64),
    Path(PathBuf),
}

fn traces(position: &FilePosition) -> [Trace; 3] {
    let FilePosition { read, first_line, path, .. } = position;
    [Trace::StartHash(read.start_hash), Trace::FirstLine(*first_line), Trace::Path(path.clone())]
}

/// The files that a topic has been given, each a source of its own.
#[derive(Default)]
pub struct Sources {
    prefix: String,
    names: Vec<String>,
    positions: Vec<FilePosition>,
    by_name: HashMap<String, usize>,
    by_trace: BTreeSet<(Trace, usize)>,
    /// How many bytes a start hash is of, in any position that it has had.
    pub(super) start_lengths: BTreeSet<usize>,
}

impl Sources {
    /// How the names of this machine's files begin.
    pub const LOCAL: &str = "file:";

    /// Of a topic's stored positions, those whose names begin with `prefix`.
    pub fn new(prefix: &str, stored: &BTreeMap<String, impl AsRef<[u8]>>) -> io::Result<Self> {
        let mut sources = Self { prefix: prefix.into(), ..Self::default() };
        stored.iter().try_for_each(|(name, position)| sources.note(name, position.as_ref()))?;
        Ok(sources)
    }

    /// Takes in a position that has been stored, if its name begins with the prefix.
    pub fn note(&mut self, name: &str, position: &[u8]) -> io::Result<()> {
        if name.starts_with(&self.prefix) {
            let (position, index) = (exec::decode(position).map_err(io::Error::other)?, self.index_of(name));
            self.set(index, position);
        }
        Ok(())
    }

    /// Their names as sources.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// In the same order.
    pub fn positions(&self) -> &[FilePosition] {
        &self.positions
    }

    /// A name for a new file.
    pub fn free_name(&self, path: &Path) -> String {
        let mut names = (0_u64..).map(|number| format!("{}{}:{number}", self.prefix, path.display()));
        names.find(|name| !self.by_name.contains_key(name)).unwrap_or_default()
    }

    /// Adds the source if it is new. It then has no traces, as nothing has been read from it.
    pub(super) fn index_of(&mut self, name: &str) -> usize {
        *self.by_name.entry(name.into()).or_insert_with(|| {
            self.names.push(name.into());
            self.positions.push(FilePosition::default());
            self.names.len() - 1
        })
    }

    pub(super) fn set(&mut self, index: usize, position: FilePosition) {
        for trace in traces(&self.positions[index]) {
            self.by_trace.remove(&(trace, index));
        }
        self.by_trace.extend(traces(&position).map(|trace| (trace, index)));
        self.start_lengths.insert(position.read.bytes.min(START_BYTES) as usize);
        self.positions[index] = position;
    }

    /// The indices of those that have it, in order.
    pub(super) fn with(&self, trace: Trace) -> impl Iterator<Item = usize> {
        self.by_trace.range((trace.clone(), 0)..=(trace, usize::MAX)).map(|(_, index)| *index)
    }
}
