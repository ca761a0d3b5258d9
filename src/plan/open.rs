//! Opens one file, of whichever format its contents show.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};

use super::encryption::Keys;
use super::file::ScannedFile;
use super::footer::{self, ParquetFile, TRAILER_BYTES};
use super::input::Input;
use super::ipc::{self, IpcFile};
use super::tree;
use super::types::OutputTypes;
use crate::error::Result;
use crate::source::Source;

const LFS_POINTER: &[u8] = b"version https://git-lfs";
const FEATHER_V1_MAGIC: &[u8] = b"FEA1";

/// What a read wants. A column that a file lacks is left out of it.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub columns: Option<Vec<String>>,
    pub types: OutputTypes,
    pub keys: Option<Keys>,
    pub offset: u64,
    pub limit: Option<u64>,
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

    pub fn as_parquet(&self) -> Option<&Arc<ScannedFile>> {
        if let Self::Parquet(file) = self { Some(file) } else { None }
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        match self {
            Self::Parquet(_) => tree::find(self.stored_schema().fields(), 0, name).is_some(),
            Self::Ipc(file) => file.schema.fields().find(name).is_some(),
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Parquet(file) => file.file.path(),
            Self::Ipc(file) => file.source.path(),
        }
    }

    pub(super) fn stored_schema(&self) -> &Schema {
        match self {
            Self::Parquet(file) => file.file.footer.schema(),
            Self::Ipc(file) => &file.schema,
        }
    }

    pub(super) fn fields(&self) -> Vec<&FieldRef> {
        match self {
            Self::Parquet(file) => file.columns.iter().map(|column| &column.field).collect(),
            Self::Ipc(file) => {
                file.columns.iter().map(|&column| &file.schema.fields()[column]).collect()
            }
        }
    }

    pub(super) fn rows(&self) -> u64 {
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
