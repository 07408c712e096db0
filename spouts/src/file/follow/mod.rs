//! Following the files that some patterns name, through rotation.
//!
//! Each file is a source with a position, as for `ingest`. A file *holds* its source for as long as it has what was read
//! from it. Any other file is [identified](super::identify) first.

mod identity;
mod listing;
mod pruning;

use super::growing::{Growing, Opened, REWRITTEN};
use super::identify::{Identity, describe_edit};
use super::pieces::{PIECE_BYTES, Pieces};
use super::{Encoding, FilePosition, Sources};
use crate::TableFormat;
use eyewall_api::Records;
use glob::Pattern;
pub use listing::find_read_file;
use listing::{FileId, Listed, Listing, compile_patterns, id_of, list, untouched_for};
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant, SystemTime};
use std::{os::unix::fs::MetadataExt, path::Path, path::PathBuf, rc::Rc};

/// The default of [`Follower::round_bytes`].
pub const MAX_ROUND_BYTES: usize = 4 << 20;
/// While there is more to read, a listing lasts for a round more for each so many files in it. To list them in each round
/// would take quadratic time.
const FILES_FOR_A_ROUND: usize = 256;
/// A rotated file is whole once its writer has moved on and it has been left alone for this long. A file that has failed
/// is tried again after it.
const SETTLING: Duration = Duration::from_secs(5);
/// A file that has overwritten a source is identified once it has been left alone for this long, or after [`SETTLING`].
const REWRITE_QUIET_PERIOD: Duration = Duration::from_secs(1);
/// Beyond this many, files that have been left alone are closed.
const MOST_OPEN: usize = 64;
/// How long that takes for a file that was being written. To go on with it then, it must be read again from its start.
const ABANDONED: Duration = Duration::from_hours(1);

/// What a follower does with an edited version of a file that it has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnEdit {
    /// Appends none of it, and reports an error.
    #[default]
    Refuse,
    /// Appends all of it, and excludes the records of the earlier version.
    Replace,
    /// Appends all of it, as another file.
    Append,
}

/// Records of one file.
pub struct Piece {
    /// The name under which its position is stored.
    pub source: String,
    /// Its path.
    pub origin: String,
    /// The records.
    pub records: Records,
    /// The position after them.
    pub position: FilePosition,
}

/// What one look at the files has found.
#[derive(Default)]
pub struct Round {
    /// In order.
    pub pieces: Vec<Piece>,
    /// The bytes that are still to be read.
    pub lag: u64,
    /// What is wrong with some of the files. The others are read all the same.
    pub troubles: Vec<String>,
    /// Messages for the user that are no errors.
    pub notes: Vec<String>,
    /// Some sources whose files are gone. Their positions may be dropped once their records have expired.
    pub missing_sources: Vec<String>,
    /// Whether it went on with the files that an earlier round had listed.
    pub continued: bool,
    bytes: usize,
}

/// The files that rotation has made of the one at `path`, in its folder.
pub(super) fn rotations_of(path: &Path) -> Vec<PathBuf> {
    let pattern = Pattern::new(&Pattern::escape(&path.to_string_lossy())).ok();
    list(pattern.as_slice(), &mut Vec::new()).into_iter().filter(|it| !it.is_live()).map(|it| it.path).collect()
}

/// Whether nobody is taken to be writing it any more.
pub(super) fn is_abandoned(file: &Metadata) -> bool {
    untouched_for(file, ABANDONED)
}

/// Whether the writer of a rotated file is done with it. Until it begins on the `live` one, it may have the rest of a
/// line in its buffer.
fn has_moved_on<'a>(rotated: &Metadata, live: impl FnOnce() -> Option<&'a Listed>) -> bool {
    is_abandoned(rotated) || live().is_some_and(|live| live.file.len() > 0)
}

/// Its size, and when it was last written.
type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &Metadata) -> Stamp {
    (file.len(), file.modified().ok())
}

struct Held {
    source: usize,
    path: PathBuf,
    /// Set if it has been read to its end, as it then was, and whether that was taken for the end of a line.
    drained: Option<(Stamp, bool)>,
    trouble: Option<String>,
}

enum Left {
    /// Until it changes, or a file takes or gives up a source.
    Copy(Stamp),
    Failed(Instant, String),
    /// Since then it has been written too recently to be told from an edited version.
    Rewriting(Instant),
}

/// What a full round has left for the next.
struct Unread {
    listing: Listing,
    /// The first of its files that may have more.
    next: usize,
    rounds: usize,
    lag: u64,
    troubles: Vec<String>,
}

/// Blocks, and belongs to one thread.
pub struct Follower {
    patterns: Vec<Pattern>,
    encoding: Option<&'static Encoding>,
    table: Option<TableFormat>,
    sources: Sources,
    /// What it does with an edited file.
    pub on_edit: OnEdit,
    /// A round ends once it has read this much.
    pub round_bytes: usize,
    /// The number of sources when missing ones were last reported.
    reported_source_count: usize,
    /// A last line is taken without its newline once its file has been left alone for this long.
    pub last_line_after: Option<Duration>,
    files: HashMap<FileId, Held>,
    /// The file that holds each source.
    holders: HashMap<usize, FileId>,
    /// Those of `files` that are open.
    open: HashMap<FileId, (Pieces, Rc<Opened>)>,
    left: HashMap<FileId, Left>,
    unread: Option<Unread>,
}

impl Follower {
    /// With a `table`, the files are read as rows.
    pub fn new(
        patterns: &[PathBuf],
        encoding: Option<&'static Encoding>,
        table: Option<TableFormat>,
        sources: Sources,
    ) -> io::Result<Self> {
        let patterns = compile_patterns(patterns)?;
        let (files, holders, open, left, unread) = Default::default();
        Ok(Self {
            patterns,
            encoding,
            table,
            sources,
            on_edit: OnEdit::Refuse,
            round_bytes: MAX_ROUND_BYTES,
            reported_source_count: 0,
            last_line_after: None,
            files,
            holders,
            open,
            left,
            unread,
        })
    }

    /// Reads what is new, up to a few megabytes.
    pub fn round(&mut self) -> Round {
        match self.unread.take().filter(|unread| unread.rounds > 0) {
            Some(unread) => self.read_on(unread),
            None => self.list_and_read(),
        }
    }

    fn read_on(&mut self, Unread { listing, next, rounds, lag, troubles }: Unread) -> Round {
        let mut round = Round { troubles: troubles.clone(), continued: true, ..Round::default() };
        let full_at = listing.files[next..].iter().position(|this| {
            this.afresh().inspect(|this| self.look_at(this, &listing, &mut round));
            round.bytes >= self.round_bytes
        });
        // Only a new listing can show that there is no more.
        let lag = lag.saturating_sub(round.bytes as u64).max(1);
        self.unread = full_at.map(|at| Unread { listing, next: next + at, rounds: rounds - 1, lag, troubles });
        Round { lag, ..round }
    }

    fn list_and_read(&mut self) -> Round {
        let mut round = Round::default();
        let listing = Listing::new(list(&self.patterns, &mut round.troubles));
        let unmatched = self.patterns.iter().filter(|_| listing.files.is_empty());
        round.troubles.extend(unmatched.map(|it| format!("no file matches {it}")));
        self.left.retain(|id, _| listing.with(id).is_some());
        // One that is deleted, or moved away, is read for as long as its writer goes on.
        for id in self.files.keys().filter(|id| listing.with(id).is_none()).copied().collect::<Vec<_>>() {
            let file = self.open.get(&id).and_then(|(_, opened)| opened.file.metadata().ok());
            let more = file.is_some_and(|file| {
                let successor = || listing.at(&self.files[&id].path);
                let whole = untouched_for(&file, SETTLING) && (file.nlink() == 0 || has_moved_on(&file, successor));
                self.drain(&file, whole, &mut round).is_ok() && !(whole && self.files[&id].drained.is_some())
            });
            if !more {
                self.release(id);
            }
        }
        let mut full_at = None;
        for (index, this) in listing.files.iter().enumerate() {
            self.look_at(this, &listing, &mut round);
            full_at = full_at.or((round.bytes >= self.round_bytes).then_some(index));
        }
        round.troubles.extend(self.files.values().filter_map(|held| held.trouble.clone()).min());
        round.missing_sources = self.find_missing_sources(&round);
        let (rounds, lag, troubles) = (listing.files.len() / FILES_FOR_A_ROUND, round.lag, round.troubles.clone());
        self.unread = full_at.map(|next| Unread { listing, next, rounds, lag, troubles });
        round
    }

    fn look_at(&mut self, this: &Listed, all: &Listing, round: &mut Round) {
        let id = id_of(&this.file);
        match self.left.get(&id) {
            Some(Left::Copy(then)) if *then == stamp(&this.file) => {}
            Some(Left::Failed(when, why)) if when.elapsed() < SETTLING => round.troubles.push(why.clone()),
            _ => match self.follow(this, all, round) {
                // It is identified in the next round, after the copy that may have been made of it.
                Err(error) if matches!(error.kind(), REWRITTEN | ErrorKind::NotFound) => {
                    round.lag += this.file.len().max(1);
                    self.release(id);
                }
                Err(error) => {
                    let why = format!("{}: {error}", this.path.display());
                    self.release(id);
                    round.troubles.push(why.clone());
                    self.left.insert(id, Left::Failed(Instant::now(), why));
                }
                Ok(()) => {}
            },
        }
    }

    fn release(&mut self, id: FileId) {
        if let Some(held) = self.files.remove(&id) {
            self.holders.remove(&held.source);
            self.open.remove(&id);
            self.left.retain(|_, left| !matches!(left, Left::Copy(_)));
        }
    }

    fn follow(&mut self, this: &Listed, all: &Listing, round: &mut Round) -> io::Result<()> {
        let rotated = !this.is_live() && has_moved_on(&this.file, || all.at(&this.live));
        let (id, wait) = (id_of(&this.file), if rotated { Some(SETTLING) } else { self.last_line_after });
        let whole = this.is_compressed() || wait.is_some_and(|wait| untouched_for(&this.file, wait));
        if let Some(held) = self.files.get_mut(&id) {
            held.path.clone_from(&this.path);
            if held.drained.is_some_and(|(then, ended)| then == stamp(&this.file) && (ended || !whole)) {
                if self.open.len() > MOST_OPEN && is_abandoned(&this.file) {
                    self.open.remove(&id);
                }
                return Ok(());
            } else if !self.open.contains_key(&id) {
                return Err(REWRITTEN.into());
            }
        } else if !this.is_readable() {
            return Err(io::Error::other("only gzip, zstd, bzip2 and xz can be read"));
        } else if round.bytes >= self.round_bytes {
            round.lag += this.file.len();
            return Ok(());
        } else if !self.take_up(this, all, whole)? {
            if matches!(self.left.get(&id), Some(Left::Rewriting(_))) {
                round.lag += this.file.len();
            }
            return Ok(());
        }
        self.drain(&this.file, whole, round)?;
        let spare = || untouched_for(&this.file, SETTLING) && self.open.len() > MOST_OPEN;
        let ended = whole && !this.is_live() || self.open.get(&id).is_some_and(|(_, opened)| opened.whole.get());
        if self.files[&id].drained.is_some() && (ended || spare()) {
            self.open.remove(&id);
        }
        Ok(())
    }

    /// Returns whether it now holds a source.
    fn take_up(&mut self, this: &Listed, all: &Listing, whole: bool) -> io::Result<bool> {
        let (id, file) = (id_of(&this.file), Rc::new(File::open(&this.path)?));
        if id_of(&file.metadata()?) != id {
            return Err(REWRITTEN.into());
        }
        // Less could be the start of a byte-order mark, or of a compressed file.
        if this.file.len() < 4 && !whole {
            return Ok(false);
        }
        let (path, input) =
            (this.path.canonicalize()?, Growing::new(&file, whole && (this.is_compressed() || this.file.len() < 4)));
        let identity = self.identify(this, &path, &file, all)?;
        if self.defer_rewrite(this, &identity, all) {
            return Ok(false);
        }
        let positions = self.sources.positions();
        let (source, resume) = match (identity, self.on_edit) {
            (Identity::Copy { .. } | Identity::StaleCopy(_), _) => {
                self.left.insert(id, Left::Copy(stamp(&this.file)));
                return Ok(false);
            }
            (Identity::Source(source), _) => (Some(source), Some(positions[source].clone())),
            (Identity::Edited(source), OnEdit::Refuse) => {
                return Err(io::Error::other(format!(
                    "{}; set `on_edit` (for `ship`, --on-edit) to `replace` to exclude the earlier version, or to \
                     `append` to keep both",
                    describe_edit(&positions[source], self.encoding)
                )));
            }
            (Identity::Edited(source), OnEdit::Replace) => (Some(source), Some(positions[source].start_replacement())),
            (Identity::Edited(_), OnEdit::Append) | (Identity::New { .. }, _) => (None, None),
        };
        // The earlier version of an edited file may still be open.
        if let Some(&holder) = source.and_then(|source| self.holders.get(&source)) {
            self.release(holder);
        }
        let opened = input.opened.clone();
        let pieces = Pieces::open(input, Some(path.clone()), self.encoding, self.table.as_ref(), resume)?;
        let source = source.unwrap_or_else(|| self.sources.index_of(&self.sources.free_name(&path)));
        self.holders.insert(source, id);
        self.open.insert(id, (pieces, opened));
        self.left.retain(|other, left| *other != id && !matches!(left, Left::Copy(_)));
        self.files.insert(id, Held { source, path: this.path.clone(), drained: None, trouble: None });
        Ok(true)
    }

    /// Reads a file to its end, or until the round is full.
    fn drain(&mut self, file: &Metadata, whole: bool, round: &mut Round) -> io::Result<()> {
        let (Some(Held { source, path, drained, trouble }), Some((pieces, opened))) =
            (self.files.get_mut(&id_of(file)), self.open.get_mut(&id_of(file)))
        else {
            return Ok(());
        };

        *drained = None;
        pieces.piece_bytes = (self.round_bytes / 4).clamp(1, PIECE_BYTES);
        let mut read = false;
        while round.bytes < self.round_bytes {
            match pieces.next_piece() {
                Ok(Some((records, mut position))) => {
                    position.modified = opened.file.metadata()?.modified().ok();
                    self.sources.set(*source, position.clone());
                    round.bytes += records.size();
                    let (source, origin) = (self.sources.names()[*source].clone(), path.display().to_string());
                    round.pieces.extend((!records.is_empty()).then_some(Piece { source, origin, records, position }));
                }
                // The first may be left over from the round before, and so say nothing of the file as it is now.
                Err(error) if error.kind() == ErrorKind::WouldBlock && !std::mem::replace(&mut read, true) => {}
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if whole && pieces.holds_back() && !opened.whole.replace(true) => {}
                Ok(None) | Err(_) => {
                    round.notes.extend(pieces.note.take().map(|note| format!("{}: {note}", path.display())));
                    *drained = Some((stamp(file), whole));
                    *trouble = pieces.lacks_header().map(|why| format!("{}: {why}", path.display()));
                    return Ok(());
                }
            }
        }
        round.lag += file.len().saturating_sub(opened.offset.get()).max(1);
        Ok(())
    }
}
