//! Byte ranges of a file, of memory, or of the caller's own storage.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::local::{self, LocalFile};
use super::remote::{self, ByteSource, Fetched, Remote};
use super::url::Url;
use crate::cancel::Cancellation;
use crate::error::{Error, Result};

/// A fingerprint sums this much of each end of a file.
const SAMPLE_BYTES: u64 = 64 << 10;
/// For fewer bytes, asking whether they are cached would be a large part of reading them.
const MIN_PROBED_BYTES: u64 = 1 << 20;

/// What a path stands for.
#[derive(Debug, Clone)]
pub enum Backing {
    FileSystem,
    /// Listing turns it into the others.
    Url(Url),
    Memory(Bytes),
    Remote(Arc<dyn ByteSource>),
}

#[derive(Debug)]
enum Storage {
    File(LocalFile),
    Memory(Bytes),
    Remote(Remote),
}

/// One state of one file: its name, its size, and its time of change or entity tag.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Identity(PathBuf, u64, String);

/// A file as it was when the read began. A read may have any number.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    storage: Storage,
    bytes: u64,
    bytes_read: AtomicU64,
    /// Whether its read has found that its files are not in the page cache.
    pub is_cold: bool,
    /// All of a small remote file.
    kept: OnceLock<Fetched>,
    /// That of the read.
    pub cancellation: Cancellation,
}

impl Source {
    pub fn new(path: &Path, backing: &Backing, cancellation: &Cancellation) -> Result<Self> {
        let (bytes, storage) = match backing {
            Backing::FileSystem => {
                let file = LocalFile::new(path)
                    .map_err(|cause| Error::Io { path: path.to_owned(), cause })?;
                (file.stamp.bytes, Storage::File(file))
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
            is_cold: false,
            kept: OnceLock::new(),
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
            Storage::File(file) => (&file.absolute, format!("{:?}", file.stamp)),
            Storage::Memory(_) => return None,
            Storage::Remote(remote) => (&self.path, remote.source.version()?),
        };
        Some(Identity(name.clone(), self.bytes, version))
    }

    /// Like the identity, but the same on every machine that sees the file, or a copy of it that
    /// keeps its time of change.
    pub fn fingerprint(&self) -> Result<Option<String>> {
        let (seconds, nanoseconds) = match &self.storage {
            Storage::File(file) => file.stamp.modified,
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

    pub fn is_file(&self) -> bool {
        matches!(self.storage, Storage::File(_))
    }

    /// Whether a thread that reads it mostly waits.
    pub fn is_slow(&self) -> bool {
        self.is_cold || self.is_remote()
    }

    /// Starts to read these ranges of a file into the page cache, if they seem not to be there.
    pub fn prefetch(&self, ranges: impl Iterator<Item = Range<u64>>) -> Result<()> {
        if !self.is_file() || !(self.is_cold || self.bytes >= MIN_PROBED_BYTES) {
            return Ok(());
        }
        let ranges =
            remote::join_near(ranges.map(|range| range.start..range.end.min(self.bytes)).collect());
        let longest = ranges.iter().max_by_key(|range| range.end - range.start);
        if let Some((file, longest)) = self.open()?.file.zip(longest)
            && (self.is_cold || local::is_cold_at(&file, longest.start.midpoint(longest.end)))
        {
            for range in ranges {
                local::start_reading(&file, range);
            }
        }
        Ok(())
    }

    /// Keeps fetched bytes for as long as the source lives.
    pub fn keep(&self, hold: Fetched) {
        self.kept.get_or_init(|| hold);
    }

    pub fn kept_bytes(&self) -> u64 {
        self.kept.get().map_or(0, |_| self.bytes)
    }

    /// Says that it may not be read for a while.
    pub fn rest(&self) {
        if let Storage::File(file) = &self.storage {
            file.rest();
        }
    }

    /// Fetches these ranges of a remote source together. Reads find them while the result lives.
    pub fn hold(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Fetched> {
        self.hold_in_requests(ranges, remote::MAX_REQUEST_BYTES)
    }

    /// The same, in requests of a size that [`remote::request_bytes`] has given.
    pub fn hold_in_requests(
        &self,
        ranges: impl IntoIterator<Item = Range<u64>>,
        request_bytes: u64,
    ) -> Result<Fetched> {
        let Storage::Remote(remote) = &self.storage else { return Ok(Fetched::default()) };
        let ranges = ranges.into_iter().map(|range| range.start..range.end.min(self.bytes));
        remote.hold(ranges.collect(), request_bytes).map_err(|cause| self.error(cause))
    }

    pub fn open(&self) -> Result<OpenSource<'_>> {
        let file = if let Storage::File(file) = &self.storage { Some(file.open()) } else { None };
        Ok(OpenSource { source: self, file: file.transpose().map_err(|cause| self.error(cause))? })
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
    pub(super) file: Option<Arc<File>>,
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
        let (Storage::File(local), Some(file)) = (&self.source.storage, &self.file) else {
            return Ok(());
        };
        local.check_unchanged(file).map_err(|cause| self.source.error(cause))
    }

    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.check(offset, into.len() as u64)?;
        let failed = |cause| self.source.error(cause);
        match (&self.source.storage, &self.file) {
            (Storage::Memory(bytes), _) => {
                into.copy_from_slice(&bytes[offset as usize..][..into.len()])
            }
            (Storage::Remote(remote), _) => return remote.read_at(offset, into).map_err(failed),
            (Storage::File(_), file) => file
                .as_ref()
                .expect("it has been opened")
                .read_exact_at(into, offset)
                .map_err(failed)?,
        }
        self.source.bytes_read.fetch_add(into.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    fn check(&self, offset: u64, bytes: u64) -> Result<()> {
        if offset.checked_add(bytes).is_some_and(|end| end <= self.source.bytes) {
            Ok(())
        } else {
            Err(self.source.error(io::ErrorKind::UnexpectedEof.into()))
        }
    }
}
