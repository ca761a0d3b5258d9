//! Opens one file, of whichever format its contents show.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};

use super::choices::Choices;
use super::encryption::{FileCipher, Keys};
use super::file::ScannedFile;
use super::footer::{self, Footer, ParquetFile, TRAILER_BYTES};
use super::footer_cache::FooterCache;
use super::input::{GroupSpan, Input};
use super::ipc::{self, IpcFile};
use crate::cancel::Cancellation;
use crate::error::Result;
use crate::schema::tree;
use crate::source::Source;

const LFS_POINTER: &[u8] = b"version https://git-lfs";
const FEATHER_V1_MAGIC: &[u8] = b"FEA1";
/// A remote file's last bytes are fetched at once, since most footers fit in them.
const TAIL_BYTES: u64 = 64 << 10;

/// What a read wants.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub choices: Choices,
    pub keys: Option<Keys>,
    pub footers: Option<FooterCache>,
    pub offset: u64,
    pub limit: Option<u64>,
    pub cancellation: Cancellation,
}

#[derive(Debug, Clone)]
pub enum File {
    Parquet(Arc<ScannedFile>),
    Ipc(Arc<IpcFile>),
}

impl File {
    /// Reads the metadata.
    pub fn open(input: &Input, request: &Request) -> Result<Self> {
        request.cancellation.check()?;
        let source = Source::new(&input.path, &input.backing, &request.cancellation)?;
        let choices = &request.choices;
        if let Some((bytes, fingerprint)) = &input.known_as
            && (*bytes != source.bytes()
                || (fingerprint.is_some() && *fingerprint != source.fingerprint()?))
        {
            return Err(source.invalid("the file has changed since the read was split".into()));
        }
        let Some(footer) = find_footer(&source, request)? else {
            let start = source.open()?.read(0..source.bytes().min(LFS_POINTER.len() as u64))?;
            return match ipc::is_ipc(&start) {
                true => {
                    IpcFile::open(source, &start, input, choices).map(|file| Self::Ipc(file.into()))
                }
                false => Err(source.invalid(explain_unknown(&start).into())),
            };
        };
        let file = ParquetFile::new(source, footer, &choices.types);
        Ok(Self::Parquet(Arc::new(ScannedFile::new(file, input, choices)?)))
    }

    pub fn as_parquet(&self) -> Option<&Arc<ScannedFile>> {
        if let Self::Parquet(file) = self { Some(file) } else { None }
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        tree::find(self.stored_schema().fields(), 0, name).is_some()
    }

    pub fn source(&self) -> &Source {
        match self {
            Self::Parquet(file) => &file.file.source,
            Self::Ipc(file) => &file.source,
        }
    }

    pub fn path(&self) -> &Path {
        self.source().path()
    }

    pub(super) fn stored_schema(&self) -> &Schema {
        match self {
            Self::Parquet(file) => &file.file.schema,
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

    /// Those that are chosen.
    pub(super) fn groups(&self) -> &[GroupSpan] {
        match self {
            Self::Parquet(file) => &file.row_groups,
            Self::Ipc(file) => &file.chosen,
        }
    }
}

/// `None` if the file does not end as Parquet does.
fn find_footer(source: &Source, request: &Request) -> Result<Option<(Footer, Option<FileCipher>)>> {
    let cache = request.footers.as_ref().and_then(|cache| Some((cache, source.identity()?)));
    if let Some(footer) = cache.as_ref().and_then(|(cache, file)| cache.get(file)) {
        return Ok(Some((footer, None)));
    }
    let (size, mut trailer) = (source.bytes(), [0; TRAILER_BYTES as usize]);
    let (open, _hold) =
        (source.open()?, source.hold(std::iter::once(size.saturating_sub(TAIL_BYTES)..size))?);
    if size >= footer::MAGIC.len() as u64 + TRAILER_BYTES {
        open.read_at(size - TRAILER_BYTES, &mut trailer)?;
    }
    if !trailer.ends_with(footer::MAGIC) && !trailer.ends_with(footer::ENCRYPTED_MAGIC) {
        return Ok(None);
    }
    let (footer, cipher) = Footer::read(&open, trailer, request.keys.as_ref())?;
    if let Some((cache, file)) =
        cache.filter(|_| cipher.is_none() && footer.encrypted_leaves.is_empty())
    {
        cache.insert(file, &footer);
    }
    Ok(Some((footer, cipher)))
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
