//! Which files a read covers, and the schema that they agree on.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};

use super::encryption::Keys;
use super::file::ScannedFile;
use super::footer::{self, ParquetFile, TRAILER_BYTES};
use super::group::RowGroup;
use super::ipc::{self, IpcFile};
use super::types::OutputTypes;
use crate::error::{Error, Result};
use crate::source::Source;

const LFS_POINTER: &[u8] = b"version https://git-lfs";
const FEATHER_V1_MAGIC: &[u8] = b"FEA1";

/// A file to read, whole or in part. Any kind of path converts into one.
#[derive(Debug, Clone)]
pub struct Input {
    path: PathBuf,
    row_groups: Option<Vec<usize>>,
}

impl Input {
    /// All of a Parquet file, or of an Arrow IPC file or stream. Its contents say which it is.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), row_groups: None }
    }

    /// Reads only these row groups, or IPC record batches, in this order.
    #[must_use]
    pub fn row_groups(mut self, row_groups: impl IntoIterator<Item = usize>) -> Self {
        self.row_groups = Some(row_groups.into_iter().collect());
        self
    }

    /// The row groups to read, of a file that has `count`.
    fn choose(&self, count: usize) -> Result<Vec<usize>> {
        let chosen = self.row_groups.clone().unwrap_or_else(|| (0..count).collect());
        match chosen.iter().find(|&&index| index >= count) {
            Some(index) => Err(Error::InvalidArgument(format!(
                "{}: there is no row group {index}; it has {count}",
                self.path.display()
            ))),
            None => Ok(chosen),
        }
    }
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::file(path)
    }
}

/// What a read wants of each file.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub columns: Option<Vec<String>>,
    pub types: OutputTypes,
    pub keys: Option<Keys>,
}

#[derive(Debug, Clone)]
pub enum File {
    Parquet(Arc<ScannedFile>),
    Ipc(Arc<IpcFile>),
}

impl File {
    /// Reads the metadata.
    pub fn open(input: &Input, request: &Request) -> Result<Self> {
        let (source, names) = (Source::new(&input.path)?, request.columns.as_deref());
        let (open, size, mut trailer) =
            (source.open()?, source.bytes(), [0; TRAILER_BYTES as usize]);
        if size >= footer::MAGIC.len() as u64 + TRAILER_BYTES {
            open.read_at(size - TRAILER_BYTES, &mut trailer)?;
        }
        if trailer.ends_with(footer::MAGIC) || trailer.ends_with(footer::ENCRYPTED_MAGIC) {
            let file = ParquetFile::open(source, trailer, &request.types, request.keys.as_ref())?;
            let row_groups = input.choose(file.metadata().num_row_groups())?;
            return Ok(Self::Parquet(Arc::new(ScannedFile::new(file, names, row_groups)?)));
        }
        let start = open.read(0..size.min(LFS_POINTER.len() as u64))?;
        if !ipc::is_ipc(&start) {
            return Err(source.invalid(explain_unknown(&start).into()));
        }
        let mut file = IpcFile::open(source, &start, names, &request.types)?;
        file.batches = input
            .choose(file.batches.len())?
            .into_iter()
            .map(|index| file.batches[index].clone())
            .collect();
        Ok(Self::Ipc(Arc::new(file)))
    }

    fn path(&self) -> &Path {
        match self {
            Self::Parquet(file) => file.file.path(),
            Self::Ipc(file) => file.source.path(),
        }
    }

    fn stored_schema(&self) -> &Schema {
        match self {
            Self::Parquet(file) => file.file.footer.schema(),
            Self::Ipc(file) => &file.schema,
        }
    }

    fn fields(&self) -> Vec<&FieldRef> {
        match self {
            Self::Parquet(file) => file.columns.iter().map(|column| &column.field).collect(),
            Self::Ipc(file) => {
                file.columns.iter().map(|&column| &file.schema.fields()[column]).collect()
            }
        }
    }

    fn rows(&self) -> u64 {
        match self {
            Self::Parquet(file) => {
                file.row_groups.iter().map(|group| group.1).fold(0, u64::saturating_add)
            }
            Self::Ipc(file) => {
                file.batches.iter().map(|batch| batch.rows).fold(0, u64::saturating_add)
            }
        }
    }
}

fn explain_unknown(start: &[u8]) -> &'static str {
    match start {
        [] => "the file is empty",
        _ if start.starts_with(footer::MAGIC) || start.starts_with(footer::ENCRYPTED_MAGIC) => {
            "the file is truncated: it starts as Parquet, but has no footer"
        }
        LFS_POINTER => "this is a Git LFS pointer; run `git lfs pull` to get the file",
        _ if start.starts_with(FEATHER_V1_MAGIC) => {
            "this is Feather version 1, which is not supported; write it again as version 2"
        }
        _ => "this is not a Parquet file, nor Arrow IPC: it has the magic number of neither",
    }
}

#[derive(Debug, Clone)]
pub struct Scan {
    pub schema: SchemaRef,
    pub files: Vec<File>,
}

impl Scan {
    pub fn new(files: Vec<File>) -> Result<Self> {
        let first = files
            .first()
            .ok_or_else(|| Error::InvalidArgument("there are no files to read".into()))?;
        let mut fields: Vec<Field> =
            first.fields().into_iter().map(|field| (**field).clone()).collect();
        for other in &files[1..] {
            unify(&mut fields, &other.fields()).map_err(|difference| Error::SchemaMismatch {
                first: first.path().to_owned(),
                second: other.path().to_owned(),
                difference,
            })?;
        }
        let metadata = first.stored_schema().metadata().clone();
        Ok(Self { schema: Arc::new(Schema::new_with_metadata(fields, metadata)), files })
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(File::rows).fold(0, u64::saturating_add)
    }

    /// Every Parquet row group that has rows.
    pub fn row_groups(&self) -> impl Iterator<Item = Arc<RowGroup>> {
        self.parquet_files().flat_map(|file| {
            let groups = file.row_groups.iter().filter(|(_, rows)| *rows > 0);
            groups.map(|&(index, rows)| Arc::new(RowGroup::new(file, index, rows)))
        })
    }

    pub fn ipc_files(&self) -> impl Iterator<Item = &Arc<IpcFile>> {
        self.files
            .iter()
            .filter_map(|file| if let File::Ipc(file) = file { Some(file) } else { None })
    }

    pub fn parquet_files(&self) -> impl Iterator<Item = &Arc<ScannedFile>> {
        self.files
            .iter()
            .filter_map(|file| if let File::Parquet(file) = file { Some(file) } else { None })
    }
}

/// A column can have nulls if it can in any file. All else must agree.
fn unify(fields: &mut [Field], others: &[&FieldRef]) -> Result<(), String> {
    if fields.len() != others.len() {
        return Err(format!("{} columns against {}", fields.len(), others.len()));
    }
    for (field, other) in fields.iter_mut().zip(others) {
        if (field.name(), field.data_type()) != (other.name(), other.data_type()) {
            return Err(format!(
                "{:?} of type {} against {:?} of type {}",
                field.name(),
                field.data_type(),
                other.name(),
                other.data_type()
            ));
        }
        field.set_nullable(field.is_nullable() || other.is_nullable());
    }
    Ok(())
}
