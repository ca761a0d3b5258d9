//! Byte ranges of a file.

mod stretch;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;

pub use self::stretch::Stretch;
use crate::error::{Error, Result};

/// A file as it was when the read began. It holds no descriptor, so a read may have any number.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    /// Reopening does not depend on the working directory.
    absolute: PathBuf,
    version: Version,
}

#[derive(Debug, PartialEq, Eq)]
struct Version {
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn of(metadata: &std::fs::Metadata) -> Self {
        Self { bytes: metadata.len(), modified: metadata.modified().ok() }
    }
}

impl Source {
    pub fn new(path: &Path) -> Result<Self> {
        let inspect = || {
            let metadata = path.metadata()?;
            if !metadata.is_file() {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "this is not a regular file",
                ));
            }
            Ok(Self {
                path: path.to_owned(),
                absolute: std::path::absolute(path)?,
                version: Version::of(&metadata),
            })
        };
        inspect().map_err(|cause| Error::Io { path: path.to_owned(), cause })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> u64 {
        self.version.bytes
    }

    pub fn open(&self) -> Result<OpenSource<'_>> {
        let open = || {
            let file = File::open(&self.absolute)?;
            match Version::of(&file.metadata()?) == self.version {
                true => Ok(OpenSource { source: self, file }),
                false => Err(io::Error::other("the file changed while it was being read")),
            }
        };
        open().map_err(|cause| self.error(cause))
    }

    pub fn invalid(&self, reason: String) -> Error {
        Error::InvalidFile { path: self.path.clone(), reason }
    }

    pub fn over_limit(&self, excess: String) -> Error {
        Error::OverLimit { path: self.path.clone(), excess }
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::Io { path: self.path.clone(), cause }
    }
}

#[derive(Debug)]
pub struct OpenSource<'a> {
    pub source: &'a Source,
    pub file: File,
}

impl OpenSource<'_> {
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(range.start, &mut bytes).map(|()| bytes.into())
    }

    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(into, offset).map_err(|cause| self.source.error(cause))
    }
}
