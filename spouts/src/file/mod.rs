//! A spout for the lines or rows of a file or a stream: plain or compressed.
//!
//! A file's position is how many bytes of its text have been read, and their hash. It resumes only if it still begins
//! with exactly those.

mod digest;
mod follow;
mod format;
mod growing;
mod identify;
mod pieces;
mod recognition;
mod resume;
mod rotation;
mod similarity;
mod sources;
mod text;
mod totals;

pub use encoding_rs::Encoding;
pub use follow::{Follower, MAX_ROUND_BYTES, OnEdit, Piece, Round, find_read_file};
pub use recognition::{Recognition, recognise};
pub use resume::FilePosition;
pub use rotation::oldest_first;
pub use sources::Sources;
pub use text::{compress_zstd, is_plain, read_deflate, read_text, read_zstd};

use crate::TableFormat;
use eyewall_api::{Error, Records, Result, Spout};
use pieces::Pieces;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// How many pieces are read ahead of the log.
const READ_AHEAD: usize = 8;
const NO_NEWLINE: &str = "its last line has no newline, and a cluster could not take it back if it is half written; \
    all before it is appended, so run this again once that line has its newline, or the file has been left alone for an hour";

/// The records of one file or stream. It reads on a thread of its own, and ends where its input does.
pub struct FileSpout {
    input: Option<Box<dyn Read + Send>>,
    path: Option<PathBuf>,
    encoding: Option<&'static Encoding>,
    table: Option<TableFormat>,
    irrevocable: bool,
    is_replacement: bool,
    note: Arc<OnceLock<String>>,
    pieces: Option<async_channel::Receiver<io::Result<(Records, FilePosition)>>>,
}

impl FileSpout {
    /// Reads `input`, which is the whole of the regular file at `path`, or else a stream. With no `encoding`, the text
    /// is UTF-16 if it has that byte-order mark, and is otherwise taken as it is.
    pub fn new(input: impl Read + Send + 'static, path: Option<PathBuf>, encoding: Option<&'static Encoding>) -> Self {
        Self {
            input: Some(Box::new(input)),
            path,
            encoding,
            table: None,
            irrevocable: false,
            is_replacement: false,
            note: Arc::default(),
            pieces: None,
        }
    }

    /// With a `table`, it reads rows, as [`cut`](crate::cut) does, but under any number of headers.
    pub fn with_table(self, table: Option<TableFormat>) -> Self {
        Self { table, ..self }
    }

    /// With `is_replacement`, it reads from the start, and replaces all records up to the position that it is opened at.
    pub fn with_replacement(self, is_replacement: bool) -> Self {
        Self { is_replacement, ..self }
    }

    /// Once it has ended: a message for the user, if the table's last row is labelled as a total.
    pub fn get_note(&self) -> Option<&str> {
        self.note.get().map(String::as_str)
    }

    /// For a log that cannot take a record back. It then fails at a last line that may be half written: one with no
    /// newline, in a plain file that has lately been changed.
    pub fn irrevocable(self, irrevocable: bool) -> Self {
        Self { irrevocable, ..self }
    }
}

impl Spout for FileSpout {
    type Position = FilePosition;

    async fn open(&mut self, resume: Option<FilePosition>) -> Result {
        let input = self.input.take().ok_or_else(|| Error::reject("the input cannot be read twice"))?;
        let (path, encoding, (sender, pieces)) = (self.path.clone(), self.encoding, async_channel::bounded(READ_AHEAD));
        let may_grow = |path: &PathBuf| {
            let is_plain = rotation::uncompressed(&path.to_string_lossy()).is_none();
            is_plain && !path.metadata().is_ok_and(|file| follow::is_abandoned(&file))
        };
        let needs_newline = self.irrevocable && path.as_ref().is_some_and(may_grow);
        let table = self.table.clone();
        let note = self.note.clone();
        let resume = resume.map(|resume| if self.is_replacement { resume.start_replacement() } else { resume });
        let read = move || {
            let modified = path.as_ref().and_then(|path| path.metadata().and_then(|file| file.modified()).ok());
            let sent = Pieces::open(input, path, encoding, table.as_ref(), resume).and_then(|mut pieces| {
                while let Some((records, mut position)) = pieces.next_piece()? {
                    position.modified = modified;
                    if needs_newline && position.open_line > 0 && !records.is_empty() {
                        return Err(io::Error::other(NO_NEWLINE));
                    }
                    if sender.send_blocking(Ok((records, position))).is_err() {
                        break;
                    }
                }
                if let Some(message) = pieces.note {
                    note.get_or_init(|| message);
                }
                Ok(())
            });
            sent.map_err(|error| sender.send_blocking(Err(error)).ok()).ok();
        };
        std::thread::Builder::new().name("file".into()).spawn(read)?;
        self.pieces = Some(pieces);
        Ok(())
    }

    async fn next(&mut self, out: &mut Records) -> Result<Option<FilePosition>> {
        let Some(pieces) = &self.pieces else { return Ok(None) };
        let Ok(piece) = pieces.recv().await else { return Ok(None) };
        let position;
        (*out, position) = piece?;
        Ok(Some(position))
    }

    fn ready(&self) -> bool {
        self.pieces.as_ref().is_some_and(|pieces| !pieces.is_empty())
    }
}
