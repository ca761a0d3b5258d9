//! Byte ranges of a file, of memory, or of the caller's own storage.

#[cfg_attr(not(feature = "object_store"), path = "no_objects.rs")]
pub mod objects;
mod reader;
mod remote;
mod stretch;
mod url;

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

pub use self::reader::SourceReader;
use self::remote::Remote;
pub use self::remote::{ByteSource, Hold};
pub use self::stretch::Stretch;
pub use self::url::Url;
use crate::cancel::Cancellation;
use crate::error::{Error, Result};

/// A fingerprint sums this much of each end of a file.
const SAMPLE_BYTES: u64 = 64 << 10;

/// What a path stands for.
#[derive(Debug, Clone)]
pub enum Backing {
    FileSystem,
    /// Listing turns it into the others.
    Url(Url),
    Memory(Bytes),
    Remote(Arc<dyn ByteSource>),
}

/// An object that a store has.
#[derive(Debug, Clone)]
pub struct Listed {
    pub key: String,
    pub source: Arc<dyn ByteSource>,
}

/// What changes when a file of the file system is written or replaced. Times are seconds and
/// nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stamp {
    bytes: u64,
    inode: u64,
    modified: (i64, i64),
    /// Unlike `modified`, no program can set it back.
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            bytes: file.len(),
            inode: file.ino(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

#[derive(Debug)]
enum Storage {
    /// Reopening does not depend on the working directory.
    File {
        absolute: PathBuf,
        stamp: Stamp,
    },
    Memory(Bytes),
    Remote(Remote),
}

/// One state of one file: its name, its size, and its time of change or entity tag.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Identity(PathBuf, u64, String);

/// A file as it was when the read began. It holds no descriptor, so a read may have any number.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    storage: Storage,
    bytes: u64,
    bytes_read: AtomicU64,
    /// That of the read.
    pub cancellation: Cancellation,
}

impl Source {
    pub fn new(path: &Path, backing: &Backing, cancellation: &Cancellation) -> Result<Self> {
        let inspect = || {
            let metadata = path.metadata()?;
            if !metadata.is_file() {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "this is not a regular file",
                ));
            }
            let (absolute, stamp) = (std::path::absolute(path)?, Stamp::of(&metadata));
            Ok((metadata.len(), Storage::File { absolute, stamp }))
        };
        let (bytes, storage) = match backing {
            Backing::FileSystem => {
                inspect().map_err(|cause| Error::Io { path: path.to_owned(), cause })?
            }
            Backing::Url(_) => return Err(Error::Internal("a URL has not been listed".into())),
            Backing::Memory(bytes) => (bytes.len() as u64, Storage::Memory(bytes.clone())),
            Backing::Remote(source) => {
                (source.size(), Storage::Remote(Remote::new(source.clone(), cancellation.clone())))
            }
        };
        Ok(Self {
            path: path.to_owned(),
            storage,
            bytes,
            bytes_read: 0.into(),
            cancellation: cancellation.clone(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// All that has been asked of the storage so far.
    pub fn bytes_read(&self) -> u64 {
        let fetched =
            if let Storage::Remote(remote) = &self.storage { remote.bytes_fetched() } else { 0 };
        fetched + self.bytes_read.load(Ordering::Relaxed)
    }

    /// `None` if a change to the contents would not show.
    pub fn identity(&self) -> Option<Identity> {
        let (name, version) = match &self.storage {
            Storage::File { absolute, stamp } => (absolute, format!("{stamp:?}")),
            Storage::Memory(_) => return None,
            Storage::Remote(remote) => (&self.path, remote.source.version()?),
        };
        Some(Identity(name.clone(), self.bytes, version))
    }

    /// Like the identity, but the same on every machine that sees the file, or a copy of it that
    /// keeps its time of change.
    pub fn fingerprint(&self) -> Result<Option<String>> {
        let (seconds, nanoseconds) = match &self.storage {
            Storage::File { stamp, .. } => stamp.modified,
            Storage::Memory(_) => return Ok(None),
            Storage::Remote(remote) => return Ok(remote.source.version()),
        };
        let (open, mut sum) = (self.open()?, crc32fast::Hasher::new());
        let head_end = self.bytes.min(SAMPLE_BYTES);
        for range in
            [0..head_end, head_end.max(self.bytes.saturating_sub(SAMPLE_BYTES))..self.bytes]
        {
            sum.update(&open.read(range)?);
        }
        Ok(Some(format!("{seconds}.{nanoseconds:09} {:08x}", sum.finalize())))
    }

    /// Whether each request is slow, so that ranges should be held before they are read.
    pub fn is_remote(&self) -> bool {
        matches!(self.storage, Storage::Remote(_))
    }

    /// Fetches these ranges of a remote source together. Reads find them while the result lives.
    pub fn hold(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Hold> {
        let Storage::Remote(remote) = &self.storage else { return Ok(Hold::default()) };
        let ranges = ranges.into_iter().map(|range| range.start..range.end.min(self.bytes));
        remote.hold(ranges.collect()).map_err(|cause| self.error(cause))
    }

    pub fn open(&self) -> Result<OpenSource<'_>> {
        let Storage::File { absolute, .. } = &self.storage else {
            return Ok(OpenSource { source: self, file: None });
        };
        let file = File::open(absolute).map_err(|cause| self.error(cause))?;
        let open = OpenSource { source: self, file: Some(Arc::new(file)) };
        open.check_unchanged().map(|()| open)
    }

    pub fn invalid(&self, reason: String) -> Error {
        Error::InvalidFile { path: self.path.clone(), reason }
    }

    pub fn over_limit(&self, excess: String) -> Error {
        Error::OverLimit { path: self.path.clone(), excess }
    }

    fn error(&self, cause: io::Error) -> Error {
        self.cancellation.check().err().unwrap_or(Error::Io { path: self.path.clone(), cause })
    }
}

#[derive(Debug)]
pub struct OpenSource<'a> {
    pub source: &'a Source,
    /// For one of the file system.
    file: Option<Arc<File>>,
}

impl OpenSource<'_> {
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(range.start, range.end - range.start)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(range.start, &mut bytes)?;
        self.check_unchanged().map(|()| bytes.into())
    }

    /// Fails if the file has been written to, which may have been during the reads so far.
    pub fn check_unchanged(&self) -> Result<()> {
        let (Storage::File { stamp, .. }, Some(file)) = (&self.source.storage, &self.file) else {
            return Ok(());
        };
        match file.metadata() {
            Ok(now) if Stamp::of(&now) == *stamp => Ok(()),
            Ok(_) => {
                Err(self.source.error(io::Error::other("the file changed while it was being read")))
            }
            Err(cause) => Err(self.source.error(cause)),
        }
    }

    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.check(offset, into.len() as u64)?;
        let failed = |cause| self.source.error(cause);
        match (&self.source.storage, &self.file) {
            (Storage::Memory(bytes), _) => {
                into.copy_from_slice(&bytes[offset as usize..][..into.len()])
            }
            (Storage::Remote(remote), _) => return remote.read_at(offset, into).map_err(failed),
            (Storage::File { .. }, file) => file
                .as_ref()
                .expect("it has been opened")
                .read_exact_at(into, offset)
                .map_err(failed)?,
        }
        self.source.bytes_read.fetch_add(into.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    fn check(&self, offset: u64, bytes: u64) -> Result<()> {
        match offset.checked_add(bytes).is_some_and(|end| end <= self.source.bytes) {
            true => Ok(()),
            false => Err(self.source.error(io::ErrorKind::UnexpectedEof.into())),
        }
    }
}
