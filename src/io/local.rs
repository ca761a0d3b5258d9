//! A file of the file system, as it was when the read began.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::quota::{Permit, Quota};

/// The files that stay open for as long as their reads last. Any others are opened for each access.
static DESCRIPTORS: Quota = Quota::new(32);
/// Linux follows each piece of advice only up to the disk's own limit, which is seldom less.
const ADVICE_BYTES: u64 = 128 << 10;

/// What changes when a file is written or replaced. Times are seconds and nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub bytes: u64,
    inode: u64,
    links: u64,
    pub modified: (i64, i64),
    /// Unlike `modified`, no program can set it back.
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            bytes: file.len(),
            inode: file.ino(),
            links: file.nlink(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

#[derive(Debug)]
pub struct LocalFile {
    /// Reopening does not depend on the working directory.
    pub absolute: PathBuf,
    pub stamp: Stamp,
    /// Without a permit, the first access takes it.
    descriptor: Mutex<Option<Arc<File>>>,
    permit: Option<Permit>,
}

/// Opening a pipe would otherwise wait for its writer.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

impl LocalFile {
    pub fn new(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "this is not a regular file"));
        }
        Ok(Self {
            absolute: std::path::absolute(path)?,
            stamp: Stamp::of(&metadata),
            descriptor: Some(Arc::new(file)).into(),
            permit: DESCRIPTORS.try_take(),
        })
    }

    pub fn open(&self) -> io::Result<Arc<File>> {
        let kept = if self.permit.is_some() {
            self.descriptor.lock().clone()
        } else {
            self.descriptor.lock().take()
        };
        let file = kept.map_or_else(|| open(&self.absolute).map(Arc::new), Ok)?;
        self.check_unchanged(&file).map(|()| file)
    }

    /// Closes the descriptor, unless it may be kept.
    pub fn rest(&self) {
        self.descriptor.lock().take_if(|_| self.permit.is_none());
    }

    pub fn check_unchanged(&self, file: &File) -> io::Result<()> {
        if Stamp::of(&file.metadata()?) == self.stamp {
            return Ok(());
        }
        Err(io::Error::other("the file changed while it was being read"))
    }
}

/// Whether this byte is known not to be in the page cache.
pub fn is_cold_at(file: &File, offset: u64) -> bool {
    let mut byte = 0u8;
    let into = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: the one vector is that of `byte`.
    let count =
        unsafe { libc::preadv2(file.as_raw_fd(), &into, 1, offset as i64, libc::RWF_NOWAIT) };
    count < 0 && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}

/// Whether the end of a file, where its footer is, is known not to be in the page cache.
pub fn is_cold(path: &Path) -> bool {
    let probe = |file: File| Ok(is_cold_at(&file, file.metadata()?.len().saturating_sub(1)));
    path.is_file() && open(path).and_then(probe).unwrap_or(false)
}

/// Has the disk read a range into the page cache, with all of its requests in flight at once.
pub fn start_reading(file: &File, range: Range<u64>) {
    for start in range.clone().step_by(ADVICE_BYTES as usize) {
        let bytes = ADVICE_BYTES.min(range.end - start);
        // SAFETY: advice touches no memory of this process.
        unsafe {
            libc::posix_fadvise(
                file.as_raw_fd(),
                start as i64,
                bytes as i64,
                libc::POSIX_FADV_WILLNEED,
            )
        };
    }
}
