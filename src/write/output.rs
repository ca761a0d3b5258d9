//! Where a write goes, and its files there. None has its name before all are complete.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, fs};

use super::file::{Framed, ParquetFile};
use super::plan::Plan;
use super::spill::Spill;
use super::spool::{MAX_BUSY_FILES, Order, Spool, named};
use crate::cancel::Cancellation;
use crate::error::Result;
use crate::io::objects::Stores;
use crate::io::{LocalTarget, Sink, Target, Url};

/// The bytes that may wait for one file. More would not make its one thread any faster.
const FILE_BACKLOG_BYTES: u64 = 128 << 20;

/// A file, a folder or a sink to write to. Any kind of path or URL converts into a file.
pub struct Output {
    place: Place,
    pub(super) is_folder: bool,
}

enum Place {
    Path(PathBuf),
    Url(Url),
    /// `None` once its one file has been begun.
    Sink(Option<Box<dyn Write + Send>>),
}

impl Output {
    /// One file, which replaces any of that name once it is complete.
    pub fn file(path: impl AsRef<Path>) -> Self {
        let place = match Url::parse(path.as_ref()) {
            Some(url) => url.local_path().map_or(Place::Url(url), Place::Path),
            None => Place::Path(path.as_ref().into()),
        };
        Self { place, is_folder: false }
    }

    /// Any number of new files in a folder, which is made if need be. Those that are there stay.
    pub fn folder(path: impl AsRef<Path>) -> Self {
        Self { is_folder: true, ..Self::file(path) }
    }

    /// The caller's own sink, which gets the bytes of one file in order. If the write fails, it has
    /// no footer.
    pub fn sink(sink: impl Write + Send + 'static) -> Self {
        Self { place: Place::Sink(Some(Box::new(sink))), is_folder: false }
    }

    /// Its path or URL without any secret; with `member`, that of a file below it.
    fn name(&self, member: &str) -> PathBuf {
        let own = match &self.place {
            Place::Path(path) => path.clone(),
            Place::Url(url) => url.to_string().into(),
            Place::Sink(_) => "<sink>".into(),
        };
        if member.is_empty() { own } else { own.join(member) }
    }
}

impl<P: AsRef<Path>> From<P> for Output {
    fn from(path: P) -> Self {
        Self::file(path)
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Output").field(&self.name("")).finish()
    }
}

/// What a write has made.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The files, in the order of their names.
    pub files: Vec<WrittenFile>,
    /// Their pages.
    pub pages: u64,
    /// Those of the pages that the CPU has encoded or compressed.
    pub host_pages: u64,
}

/// A complete file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct WrittenFile {
    /// Its path or URL.
    pub path: PathBuf,
    /// Its rows.
    pub rows: u64,
    /// Its size.
    pub bytes: u64,
}

/// The folders that a write has made, which go again unless it has left a file in them.
#[derive(Default)]
struct MadeFolders(Vec<PathBuf>);

impl Drop for MadeFolders {
    fn drop(&mut self) {
        for folder in self.0.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Where a row group goes. It is one file, or several in turn if their bytes are limited.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Destination {
    /// It is empty, or ends with a slash.
    pub subfolder: String,
    /// How often the subfolder's earlier rows have reached the limit of a file.
    pub number: u64,
}

/// A file that takes more row groups.
struct OpenFile {
    file: ParquetFile,
    path: PathBuf,
    /// Its number in the spool.
    number: usize,
}

pub struct Files {
    plan: Arc<Plan>,
    output: Output,
    /// A relative path starts here, wherever the process goes during the write.
    working_folder: PathBuf,
    stores: Stores,
    cancellation: Cancellation,
    /// A file of a folder ends once it has so many bytes.
    max_bytes: u64,
    /// What tells this write's files from those of others in the same folder.
    mark: u64,
    open: HashMap<Destination, OpenFile>,
    /// Each with its number in the spool.
    complete: Vec<(usize, WrittenFile)>,
    spool: Spool,
    spill: Spill,
    written: Written,
    // It is dropped after the files.
    made_folders: MadeFolders,
}

impl Files {
    /// `folder_backlog_bytes` may wait for the files of a folder, so that several are written at once.
    pub fn new(
        plan: Arc<Plan>,
        output: Output,
        stores: Stores,
        max_bytes: u64,
        folder_backlog_bytes: u64,
        cancellation: Cancellation,
    ) -> Result<Self> {
        let backlog_bytes = match output.place {
            // The caller's sink is only used during the caller's calls, and on its thread.
            Place::Sink(_) => None,
            _ if output.is_folder => Some(folder_backlog_bytes),
            _ => Some(folder_backlog_bytes.min(FILE_BACKLOG_BYTES)),
        };
        let spool = Spool::new(backlog_bytes, cancellation.clone());
        let (mark, (open, complete, written, made_folders)) =
            (RandomState::new().hash_one(std::process::id()), Default::default());
        let mut files = Self {
            plan,
            output,
            working_folder: env::current_dir().unwrap_or_default(),
            stores,
            cancellation,
            max_bytes,
            mark,
            open,
            complete,
            spool,
            spill: Spill::new(env::temp_dir()),
            written,
            made_folders,
        };
        if !files.output.is_folder {
            files.begin_file(&Destination::default())?;
        }
        Ok(files)
    }

    /// How many destinations may take row groups side by side. Files are numbered as they begin, and
    /// a limit on bytes can begin one at any time, so it would put them out of their rows' order.
    pub fn at_once(&self) -> usize {
        if self.max_bytes == u64::MAX { MAX_BUSY_FILES } else { 1 }
    }

    fn create(&mut self, member: &str) -> io::Result<Box<dyn Target>> {
        let path = self.working_folder.join(self.output.name(member));
        Ok(match &mut self.output.place {
            Place::Path(_) => {
                let missing = path
                    .ancestors()
                    .skip(1)
                    .take_while(|own| !member.is_empty() && !own.join(".").exists());
                for folder in Vec::from_iter(missing).into_iter().rev() {
                    fs::create_dir_all(folder)?;
                    self.made_folders.0.push(folder.into());
                }
                Box::new(LocalTarget::create(&path)?)
            }
            Place::Url(url) => self.stores.create(url, member, &self.cancellation)?,
            Place::Sink(sink) => {
                Box::new(Sink(BufWriter::new(sink.take().expect("a sink has one file"))))
            }
        })
    }

    fn begin_file(&mut self, destination: &Destination) -> Result<()> {
        let (number, subfolder) = (self.open.len() + self.complete.len(), &destination.subfolder);
        let member = format!("{subfolder}part-{:016x}-{number:05}.parquet", self.mark);
        let member = if self.output.is_folder { &member } else { "" };
        let path = self.output.name(member);
        let target = named(self.create(member), &path)?;
        let (file, number) =
            (ParquetFile::new(self.plan.clone()), self.spool.add(path.clone(), target));
        self.open.insert(destination.clone(), OpenFile { file, path, number });
        Ok(())
    }

    /// Changes an open file, and sends the bytes that it has gained. Returns its number.
    fn with_file(
        &mut self,
        destination: &Destination,
        work: impl FnOnce(&mut ParquetFile, &mut Spill) -> io::Result<()>,
    ) -> Result<usize> {
        let OpenFile { file, path, number } =
            self.open.get_mut(destination).expect("it has been begun");
        named(work(file, &mut self.spill), path)?;
        self.spool.order(*number, Order::Write(std::mem::take(&mut file.unsent)))?;
        Ok(*number)
    }

    pub fn end_file(&mut self, destination: &Destination) -> Result<()> {
        let OpenFile { file, path, number } =
            self.open.remove(destination).expect("it has been begun");
        let (rows, send) = (file.rows, |parts| self.spool.order(number, Order::Write(parts)));
        let bytes = file.finish(&mut self.spill, send)?;
        self.complete.push((number, WrittenFile { path, rows, bytes }));
        self.spool.order(number, Order::Finish)
    }

    pub fn begin_row_group(&mut self, destination: &Destination) -> Result<()> {
        if self.open.get(destination).is_some_and(|open| open.file.bytes >= self.max_bytes) {
            self.end_file(destination)?;
        }
        if self.open.contains_key(destination) { Ok(()) } else { self.begin_file(destination) }
    }

    pub fn add(&mut self, destination: &Destination, wave: Vec<Framed>) -> Result<()> {
        for (piece, _) in &wave {
            let pages = piece.pages.len() as u64;
            self.written.pages += pages;
            self.written.host_pages += pages * u64::from(piece.is_from_host);
        }
        self.with_file(destination, |file, _| {
            wave.into_iter().try_for_each(|piece| file.add(piece))
        })
        .map(drop)
    }

    pub fn end_row_group(&mut self, destination: &Destination, rows: u64) -> Result<()> {
        let number = self.with_file(destination, |file, spill| file.end_row_group(rows, spill))?;
        if destination.subfolder.is_empty() {
            Ok(())
        } else {
            self.spool.order(number, Order::Rest)
        }
    }

    /// Completes all files, and only then gives them their names.
    pub fn commit(&mut self) -> Result<Written> {
        for destination in Vec::from_iter(self.open.keys().cloned()) {
            self.end_file(&destination)?;
        }
        self.complete.sort_by_key(|(number, _)| *number);
        let files = self.complete.drain(..).map(|(_, file)| file);
        let mut complete = Vec::from_iter(self.spool.drain()?.into_iter().zip(files));
        self.cancellation.check()?;
        complete.sort_by(|a, b| a.1.path.cmp(&b.1.path));
        for (target, file) in complete {
            named(target.commit(), &file.path)?;
            self.written.files.push(file);
        }
        Ok(std::mem::take(&mut self.written))
    }
}
