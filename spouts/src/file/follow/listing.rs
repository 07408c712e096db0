//! The files that some patterns name, and those that rotation has made of them.

use crate::file::Sources;
use crate::file::resume::{begins_with, inode};
use crate::file::rotation::{UNREADABLE, rotated_from, uncompressed};
use glob::{MatchOptions, Pattern};
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Inode numbers are reused, so the time of creation is part of it.
pub(super) type FileId = (u64, u64, Option<SystemTime>);

pub(super) fn id_of(file: &Metadata) -> FileId {
    (file.dev(), file.ino(), file.created().ok())
}

/// Whether it has been neither written nor renamed for so long.
pub(super) fn untouched_for(file: &Metadata, time: Duration) -> bool {
    let changed = SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    changed.elapsed().ok().is_none_or(|elapsed| elapsed >= time)
}

#[derive(Clone)]
pub(super) struct Listed {
    pub path: PathBuf,
    /// Its path before it was compressed.
    pub plain: PathBuf,
    /// Its path before it was rotated, which is its own if it is still being written.
    pub live: PathBuf,
    pub file: Metadata,
}

impl Listed {
    pub fn is_live(&self) -> bool {
        self.live == self.path
    }

    pub fn is_compressed(&self) -> bool {
        self.plain != self.path
    }

    /// As it is now, unless another file has taken its path.
    pub fn afresh(&self) -> Option<Self> {
        let file = self.path.metadata().ok().filter(|file| id_of(file) == id_of(&self.file))?;
        Some(Self { file, ..self.clone() })
    }

    pub fn is_readable(&self) -> bool {
        !UNREADABLE.iter().any(|ending| self.path.to_string_lossy().ends_with(ending))
    }
}

/// The listed files, to look up.
pub(super) struct Listing {
    pub files: Vec<Listed>,
    by_id: HashMap<FileId, usize>,
    /// Made when it is needed, which an idle follower is mostly spared.
    by_path: OnceCell<HashMap<PathBuf, usize>>,
}

impl Listing {
    pub fn new(files: Vec<Listed>) -> Self {
        Self { by_id: files.iter().map(|it| id_of(&it.file)).zip(0..).collect(), by_path: OnceCell::new(), files }
    }

    pub fn with(&self, id: &FileId) -> Option<&Listed> {
        self.by_id.get(id).map(|&index| &self.files[index])
    }

    pub fn at(&self, path: &Path) -> Option<&Listed> {
        let by_path = self.by_path.get_or_init(|| self.files.iter().map(|it| it.path.clone()).zip(0..).collect());
        by_path.get(path).map(|&index| &self.files[index])
    }
}

pub(super) fn compile_patterns(patterns: &[PathBuf]) -> io::Result<Vec<Pattern>> {
    let compile_pattern = |path: &PathBuf| {
        let describe_error = |error| io::Error::other(format!("{} is no pattern: {error}", path.display()));
        Pattern::new(&std::path::absolute(path)?.to_string_lossy()).map_err(describe_error)
    };
    patterns.iter().map(compile_pattern).collect()
}

/// Finds a file of `patterns`, or a rotation of one, that has the inode and the contents of one of `sources`. Returns
/// that source's index and the file's path.
pub fn find_read_file(patterns: &[PathBuf], sources: &Sources) -> io::Result<Option<(usize, PathBuf)>> {
    if sources.positions().is_empty() {
        return Ok(None);
    }
    let files = list(&compile_patterns(patterns)?, &mut Vec::new());
    let paths: HashMap<_, _> = files.into_iter().filter_map(|file| Some((inode(&file.path)?, file.path))).collect();
    Ok(sources.positions().iter().enumerate().find_map(|(index, position)| {
        let path = paths.get(&position.inode?)?;
        begins_with(path, position.get_encoding(), position).then(|| (index, path.clone()))
    }))
}

/// The files that match, and those that rotation has made of such files. Rotated ones come first, oldest first.
pub(super) fn list(patterns: &[Pattern], troubles: &mut Vec<String>) -> Vec<Listed> {
    // So that many files that are named one by one take no longer than a pattern for them would.
    let (literal, wild): (Vec<_>, Vec<_>) = patterns.iter().partition(|it| !it.as_str().contains(['*', '?', '[']));
    let literal: HashSet<_> = literal.into_iter().map(|it| Path::new(it.as_str())).collect();
    let by_parts = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let is_named = |path: &Path| literal.contains(path) || wild.iter().any(|it| it.matches_path_with(path, by_parts));

    let siblings = patterns.iter().map(|it| Path::new(it.as_str()).with_file_name("*").to_string_lossy().into_owned());
    // Paths compare part by part, which is many times slower.
    let mut paths = BTreeSet::<OsString>::new();
    for pattern in siblings.chain(patterns.iter().map(Pattern::to_string)).collect::<BTreeSet<_>>() {
        for found in glob::glob(&pattern).into_iter().flatten() {
            paths.extend(found.map(OsString::from).map_err(|error| troubles.push(error.to_string())));
        }
    }
    let is_there = |live: &PathBuf| is_named(live) && paths.contains(live.as_os_str());
    let describe = |path: &Path| {
        // A file that is named itself is taken for a rotated one only beside its live one.
        let named = is_named(path);
        let lives = || rotated_from(path, named).map(|(live, _)| live);
        let live = match lives().find(is_there) {
            None if !named => Some(lives().find(|live| is_named(live))?),
            live => live,
        };
        let plain =
            uncompressed(&path.file_name()?.to_string_lossy()).map_or(path.into(), |it| path.with_file_name(it));
        let file = path.metadata().ok().filter(Metadata::is_file)?;
        Some((id_of(&file), Listed { path: path.into(), live: live.unwrap_or(plain.clone()), plain, file }))
    };
    let mut files: Vec<_> =
        paths.iter().map(Path::new).filter_map(describe).collect::<BTreeMap<_, _>>().into_values().collect();
    files.sort_by_cached_key(|it| (it.is_live(), it.file.modified().ok(), it.path.clone().into_os_string()));
    files
}
