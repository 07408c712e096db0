//! The file system, behind a trait so that tests can cut its power.

use crate::{Error, IoContext, Result, error::if_found};
use std::io::{self, ErrorKind, IoSlice};
use std::{fs, os::unix::fs::DirBuilderExt, path::Path};

/// A longer write is made in pieces of about this size.
const WRITE_BYTES: usize = 1 << 20;

/// Held until it is dropped or the process ends.
pub type Lock = Box<dyn Send + Sync>;

/// The calls that logs and manifests make. Nothing is durable until it is synced: contents by their file, and
/// creations, renames and removals by their folder.
pub trait Disk: Send + Sync {
    /// Creates one folder, which is closed to all but its owner and its group.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Creates one folder that only its owner can enter, on a disk that has owners.
    fn create_private_dir(&self, path: &Path) -> io::Result<()> {
        self.create_dir(path)
    }
    /// The names in a folder.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    /// Makes a folder's entries durable.
    #[track_caller] // Lets a test disk leave out each sync in turn, to show that its loss is noticed.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Removes a folder and all in it.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    /// Creates a file, or empties it.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    /// Opens a file that exists.
    fn open(&self, path: &Path, write: bool) -> io::Result<Box<dyn DiskFile>>;
    /// Renames a file within its folder, replacing any other.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Takes the lock at `path`. Without `wait`, returns `None` if it is held.
    fn lock(&self, path: &Path, wait: bool) -> io::Result<Option<Lock>>;
    /// The space left for `path`.
    fn free_bytes(&self, path: &Path) -> io::Result<u64>;
}

/// An open file.
pub trait DiskFile: Send + Sync {
    /// Reads up to `len` bytes; fewer only at the end of the file.
    fn read_at(&self, position: u64, len: usize) -> io::Result<Vec<u8>>;
    /// Writes `parts` one after another.
    fn write_at(&self, position: u64, parts: &[&[u8]]) -> io::Result<()>;
    /// The file's size.
    fn size(&self) -> io::Result<u64>;
    /// Cuts the file.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes contents and size durable.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The names in a folder, or `None` if there is no such folder.
pub(crate) fn names(disk: &dyn Disk, dir: &Path) -> Result<Option<Vec<String>>> {
    if_found(disk.list(dir)).during("list", dir)
}

/// All of a file that is open at `path`.
pub(crate) fn read_whole(file: &dyn DiskFile, path: &Path) -> Result<Vec<u8>> {
    file.size().and_then(|size| file.read_at(0, size as usize)).during("read", path)
}

/// Creates a folder and its missing parents, durably.
///
/// One that exists may be from a process that was killed before it synced. So each folder's entry is synced before
/// anything is made in it, and then only the deepest that exists can be in doubt.
pub fn create_dirs(disk: &dyn Disk, path: &Path) -> Result {
    match disk.list(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && parent(path) != path => {
            create_dirs(disk, parent(path))?;
            disk.create_dir(path).or_else(but(ErrorKind::AlreadyExists)).during("create", path)?;
        }
        listed => drop(listed.during("list", path)?),
    }
    sync_entry(disk, path)
}

/// Creates a folder that only its owner can enter, and its missing parents. One that exists is left as it is.
///
/// It is durable after the next [`create_dirs`] of it, or of a new folder in it.
pub fn create_private(disk: &dyn Disk, path: &Path) -> Result {
    if names(disk, path)?.is_none() {
        create_dirs(disk, parent(path))?;
        disk.create_private_dir(path).or_else(but(ErrorKind::AlreadyExists)).during("create", path)?;
    }
    Ok(())
}

/// Makes it durable that `path` is there, or that it is not.
pub fn sync_entry(disk: &dyn Disk, path: &Path) -> Result {
    // A folder above the data folder need not be readable.
    disk.sync_dir(parent(path)).or_else(but(ErrorKind::PermissionDenied)).during("sync", parent(path))
}

fn but(kind: ErrorKind) -> impl Fn(io::Error) -> io::Result<()> {
    move |error| if error.kind() == kind { Ok(()) } else { Err(error) }
}

/// Locks a folder against other processes, or fails with [`Error::Locked`].
pub fn try_lock(disk: &dyn Disk, dir: &Path) -> Result<Lock> {
    disk.lock(&dir.join("lock"), false).during("lock", dir)?.ok_or_else(|| Error::Locked(dir.into()))
}

/// Closing its file would not free it while a child process, between `fork` and `exec`, has a copy.
struct Locked(fs::File);

impl Drop for Locked {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

/// The operating system's file system.
pub struct OsDisk;

impl Disk for OsDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o770).create(path)
    }

    fn create_private_dir(&self, path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o700).create(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(fs::File::options().read(true).write(true).create(true).truncate(true).open(path)?))
    }

    fn open(&self, path: &Path, write: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(fs::File::options().read(true).write(write).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn lock(&self, path: &Path, wait: bool) -> io::Result<Option<Lock>> {
        let file = fs::File::options().append(true).create(true).open(path)?;
        match if wait { file.lock().map_err(fs::TryLockError::Error) } else { file.try_lock() } {
            Ok(()) => Ok(Some(Box::new(Locked(file)))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let stats = rustix::fs::statvfs(path)?;
        Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
    }
}

/// Has the disk start on these bytes while the next are still being copied. A failure shows in the sync.
fn begin_writeback(file: &fs::File, position: u64, len: usize) {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "rustix has no wrapper, and it took a sixth off the time of `ingest`")]
    // SAFETY: the call takes no pointer, and the descriptor is open.
    unsafe {
        libc::sync_file_range(
            std::os::fd::AsRawFd::as_raw_fd(file),
            position as _,
            len as _,
            libc::SYNC_FILE_RANGE_WRITE,
        );
    }
    let _ = (file, position, len);
}

impl DiskFile for fs::File {
    fn read_at(&self, position: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let at = position + bytes.len() as u64;
            let read = || rustix::io::pread(self, rustix::buffer::spare_capacity(&mut bytes), at);
            if rustix::io::retry_on_intr(read)? == 0 {
                break;
            }
        }
        bytes.truncate(len);
        Ok(bytes)
    }

    fn write_at(&self, mut position: u64, parts: &[&[u8]]) -> io::Result<()> {
        let mut slices: Vec<_> = parts.iter().filter(|part| !part.is_empty()).map(|part| IoSlice::new(part)).collect();
        let mut left = &mut slices[..];
        while !left.is_empty() {
            let sizes = left.iter().scan(0, |size, part| Some(std::mem::replace(size, *size + part.len())));
            let some = &left[..sizes.take_while(|&before| before < WRITE_BYTES).count()];
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(self, some, position))?;
            IoSlice::advance_slices(&mut left, written);
            if !left.is_empty() {
                begin_writeback(self, position, written);
            }
            position += written as u64;
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
