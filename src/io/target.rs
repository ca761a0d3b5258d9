//! Files that take their name only when they are complete.

use std::fs::File;
use std::io::{self, BufWriter, IoSlice, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Where the bytes of one file go. Dropping it before [`Self::commit`] leaves nothing behind.
pub trait Target: Write + Send {
    /// Lets go of what it can until it is next written to, since a write may have many files.
    fn rest(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> io::Result<()>;
}

/// The caller's own sink, which has the bytes as they come.
pub struct Sink(pub BufWriter<Box<dyn Write + Send>>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        self.0.write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Target for Sink {
    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}

/// The file at the end of any links. It need not exist.
pub fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path.set_file_name("");
        path.push(target);
    }
    Err(io::Error::other("its links form a loop"))
}

/// A hidden file in the folder of `path`, with the owner and the mode of any file that is there.
pub fn create_beside(path: &Path) -> io::Result<NamedTempFile> {
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    // The umask applies to a new file. One that replaces another starts private.
    let mut options = File::options();
    options.read(true).write(true).create_new(true).mode(if old.is_some() { 0o600 } else { 0o666 });
    // Unlike `tempfile_in`, this leaves the hidden name out of its errors, and keeps their numbers.
    let file =
        tempfile::Builder::new().make_in(path.with_file_name(""), |hidden| options.open(hidden))?;
    if let Some(old) = old {
        // Only root may give a file away, and others only to a group of their own.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&file, None, Some(old.gid())));
        file.as_file().set_permissions(old.permissions())?;
    }
    Ok(file)
}

pub struct LocalTarget {
    path: PathBuf,
    hidden: TempPath,
    /// `None` while it rests.
    file: Option<BufWriter<File>>,
}

impl LocalTarget {
    pub fn create(path: &Path) -> io::Result<Self> {
        let path = follow_links(path)?;
        let (file, hidden) = create_beside(&path)?.into_parts();
        Ok(Self { path, hidden, file: Some(BufWriter::new(file)) })
    }

    fn file(&mut self) -> io::Result<&mut BufWriter<File>> {
        let reopen = || File::options().append(true).open(&self.hidden).map(BufWriter::new);
        let file = self.file.take().map_or_else(reopen, Ok)?;
        Ok(self.file.insert(file))
    }
}

impl Write for LocalTarget {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?.write(bytes)
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        self.file()?.write_vectored(parts)
    }

    /// It also waits for the disk, which is when some report that they are full.
    fn flush(&mut self) -> io::Result<()> {
        self.file()?.flush()?;
        self.file()?.get_ref().sync_data()
    }
}

impl Target for LocalTarget {
    fn rest(&mut self) -> io::Result<()> {
        self.file.take().map_or(Ok(()), |mut file| file.flush())
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.rest()?;
        self.hidden.persist(&self.path).map_err(|failed| failed.error)
    }
}
