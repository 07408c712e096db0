//! Reading a log across its segments, while it may be growing.

use crate::segment::Scanner;
use crate::{Folder, Result, StoredFrame};
use eyewall_api::Offset;

/// A cursor in a log.
pub struct Reader {
    folder: Folder,
    /// Frames that end at or below this are passed over.
    from: Offset,
    scanner: Option<Scanner>,
    /// Bytes that were read ahead can be trusted up to this offset. Beyond it they were not synced at the time.
    trusted: Offset,
}

impl Reader {
    pub(crate) fn new(folder: Folder, from: Offset) -> Self {
        Self { folder, from, scanner: None, trusted: 0 }
    }

    /// The next frame, or `None` once everything below `head` is read. `head` must not be past the log's head.
    pub fn next(&mut self, head: Offset) -> Result<Option<StoredFrame>> {
        while self.from < head {
            let scanner = match &mut self.scanner {
                Some(scanner) => scanner,
                None => {
                    let base = self.folder.segments()?.into_iter().rfind(|&base| base <= self.from);
                    let base = base.ok_or_else(|| self.folder.missing(self.from))?;
                    self.scanner.insert(Scanner::open(&self.folder, base, false)?)
                }
            };
            if scanner.offset >= self.trusted {
                scanner.forget_read_ahead();
                self.trusted = head;
            }
            match scanner.peek()? {
                Some(header) if header.offsets.end <= self.from => scanner.skip(&header),
                Some(header) => {
                    self.from = header.offsets.end;
                    return scanner.next();
                }
                None if *scanner.path == self.folder.segment_path(scanner.offset) => {
                    return Err(self.folder.missing(scanner.offset));
                }
                None => *scanner = Scanner::open(&self.folder, scanner.offset, false)?,
            }
        }
        Ok(None)
    }
}
