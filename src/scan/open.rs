//! Opens one file, of whichever format its contents show.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::choices::Choices;
use super::encryption::{FileCipher, Keys};
use super::file::ScannedFile;
use super::footer::{self, Footer, LastSchema, ParquetFile, TRAILER_BYTES};
use super::footer_cache::FooterCache;
use super::ipc::{self, IpcFile};
use crate::cancel::Cancellation;
use crate::error::Result;
use crate::io::Source;
use crate::io::{GroupExtent, Input};
use crate::schema::{StoredSchema, tree};

const LFS_POINTER: &[u8] = b"version https://git-lfs";
const FEATHER_V1_MAGIC: &[u8] = b"FEA1";
/// A file's last bytes are read at once, since most footers fit in them.
const TAIL_BYTES: u64 = 32 << 10;
const REMOTE_TAIL_BYTES: u64 = 64 << 10;

/// What the files of one read share while they are opened.
#[derive(Debug, Default)]
pub struct Opening {
    /// Whether the first is not in the page cache.
    pub is_cold: bool,
    /// The host memory that is left for remote files whose first request gets all of them.
    room_to_keep: AtomicU64,
    last_schema: LastSchema,
    /// The last stored schema, and the same with the read's choice of types.
    last_types: Mutex<Option<[SchemaRef; 2]>>,
}

impl Opening {
    pub fn new(is_cold: bool, room_to_keep: u64) -> Self {
        Self { is_cold, room_to_keep: room_to_keep.into(), ..Self::default() }
    }

    fn choose_types(&self, stored: &StoredSchema, choices: &Choices) -> SchemaRef {
        let last =
            self.last_types.lock().clone().filter(|[own, _]| Arc::ptr_eq(own, &stored.arrow));
        let [_, chosen] = last.unwrap_or_else(|| {
            let both = [stored.arrow.clone(), choices.types.apply_to_parquet(stored)];
            self.last_types.lock().insert(both).clone()
        });
        chosen
    }
}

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

/// A file whose columns have not been chosen yet.
#[derive(Debug)]
pub enum OpenFile {
    /// With the row groups that are chosen.
    Parquet(ParquetFile, Vec<GroupExtent>),
    Ipc(IpcFile),
}

#[derive(Debug, Clone)]
pub enum File {
    Parquet(Arc<ScannedFile>),
    Ipc(Arc<IpcFile>),
}

impl OpenFile {
    /// Reads the metadata.
    pub fn open(input: &Input, request: &Request, opening: &Opening) -> Result<Self> {
        request.cancellation.check()?;
        let mut source = Source::new(&input.path, &input.backing, &request.cancellation)?;
        source.is_cold = opening.is_cold;
        let choices = &request.choices;
        if let Some(size) = input.size.filter(|&size| size != source.bytes()) {
            return Err(source.invalid(format!("it has {} bytes, and not {size}", source.bytes())));
        }
        if let Some((bytes, fingerprint)) = &input.known_as
            && (*bytes != source.bytes()
                || (fingerprint.is_some() && *fingerprint != source.fingerprint()?))
        {
            return Err(source.invalid("the file has changed since the read was split".into()));
        }
        let Some(footer) = find_footer(&source, request, opening)? else {
            let start = source.open()?.read(0..source.bytes().min(LFS_POINTER.len() as u64))?;
            return if ipc::is_ipc(&start) {
                IpcFile::open(source, &start, input, choices).map(Self::Ipc)
            } else {
                Err(source.invalid(explain_unknown(&start).into()))
            };
        };
        source.rest();
        let schema = opening.choose_types(&footer.0.stored, choices);
        let file = ParquetFile::new(source, footer, schema);
        file.choose_groups(input).map(|groups| Self::Parquet(file, groups))
    }

    pub fn as_parquet(&self) -> Option<&ParquetFile> {
        if let Self::Parquet(file, _) = self { Some(file) } else { None }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Parquet(file, _) => file.path(),
            Self::Ipc(file) => file.source.path(),
        }
    }

    /// All of its columns.
    pub fn schema(&self) -> &SchemaRef {
        match self {
            Self::Parquet(file, _) => &file.schema,
            Self::Ipc(file) => &file.schema,
        }
    }

    /// Whether the two have the same format, and store the same columns in the same way.
    pub fn has_schema_of(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|file| file.as_parquet().map(|own| &own.stored.standard));
        let [our_fields, their_fields] = [self, other].map(|file| file.schema().fields());
        Arc::ptr_eq(self.schema(), other.schema())
            || (our_fields.len() == their_fields.len()
                && our_fields
                    .iter()
                    .zip(their_fields)
                    .all(|(ours, theirs)| tree::is_same(ours, theirs))
                && ours == theirs)
    }
}

impl File {
    pub fn as_parquet(&self) -> Option<&Arc<ScannedFile>> {
        if let Self::Parquet(file) = self { Some(file) } else { None }
    }

    /// Whether the two have the very same columns, by sharing them.
    pub fn shares_columns(&self, other: &Self) -> bool {
        let both = self.as_parquet().zip(other.as_parquet());
        both.is_some_and(|(ours, theirs)| Arc::ptr_eq(&ours.columns, &theirs.columns))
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

    pub(super) fn stored_schema(&self) -> &SchemaRef {
        match self {
            Self::Parquet(file) => &file.file.schema,
            Self::Ipc(file) => &file.schema,
        }
    }

    /// Those that are chosen.
    pub(super) fn groups(&self) -> &[GroupExtent] {
        match self {
            Self::Parquet(file) => &file.row_groups,
            Self::Ipc(file) => &file.chosen,
        }
    }
}

/// `None` if the file does not end as Parquet does.
fn find_footer(
    source: &Source,
    request: &Request,
    opening: &Opening,
) -> Result<Option<(Footer, Option<FileCipher>)>> {
    let cache = request.footers.as_ref().and_then(|cache| Some((cache, source.identity()?)));
    if let Some(footer) = cache.as_ref().and_then(|(cache, file)| cache.get(file)) {
        return Ok(Some((footer, None)));
    }
    let (size, open) = (source.bytes(), source.open()?);
    let tail =
        size.saturating_sub(if source.is_remote() { REMOTE_TAIL_BYTES } else { TAIL_BYTES })..size;
    let hold = source.hold([tail.clone()])?;
    let (is_whole, tail) = (tail.start == 0, open.read(tail)?);
    let take_room = || {
        opening
            .room_to_keep
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| room.checked_sub(size))
    };
    if is_whole && source.is_remote() && take_room().is_ok() {
        source.keep(hold);
    }
    let has_magic = tail.ends_with(footer::MAGIC) || tail.ends_with(footer::ENCRYPTED_MAGIC);
    if !has_magic || size < footer::MAGIC.len() as u64 + TRAILER_BYTES {
        return Ok(None);
    }
    let (footer, cipher) = Footer::read(&open, &tail, request.keys.as_ref(), &opening.last_schema)?;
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
