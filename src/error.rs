//! Everything that can go wrong.

use std::cell::Cell;
use std::fmt;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use arrow::datatypes::Fields;
use arrow::error::ArrowError;
use pagelift_device::Error as DeviceError;

use crate::abi::fault::Fault;

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A column chunk of a file, or one of its pages.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The path that the file was opened by.
    pub file: PathBuf,
    /// Counted from 0. In an IPC file it is the message, whose schema is number 0.
    pub row_group: usize,
    /// The column's name.
    pub column: String,
    /// Counted from 0 within the chunk, a dictionary page included.
    pub page: Option<usize>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, row_group, column, page } = self;
        write!(f, "{}: row group {row_group}, column {column:?}", file.display())?;
        page.map_or(Ok(()), |page| write!(f, ", page {page}"))
    }
}

/// Why a read or a decompression failed. The engine stays usable after any but [`Error::Device`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// A file could not be opened or read.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io { path: PathBuf, cause: io::Error },

    /// A file is neither Parquet nor Arrow IPC, or its metadata is damaged.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    InvalidFile { path: PathBuf, reason: String },

    /// A file asks for more than one of the limits in docs/formats.md.
    #[error("{}: {excess}, which is pagelift's limit", path.display())]
    #[non_exhaustive]
    OverLimit { path: PathBuf, excess: String },

    /// A file is encrypted, and a key is missing or wrong.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    Encrypted { path: PathBuf, reason: String },

    /// A page, or a buffer of an IPC file, is damaged.
    #[error("{location}: {fault}")]
    #[non_exhaustive]
    Damaged { location: Box<Location>, fault: Fault },

    /// The CPU reader refused a column chunk.
    #[error("{location}: {reason}")]
    #[non_exhaustive]
    Unreadable { location: Box<Location>, reason: String },

    /// The file is valid, but uses something that this device does not read.
    #[error("{}: column {column:?} {feature}", path.display())]
    #[non_exhaustive]
    Unsupported { path: PathBuf, column: String, feature: String },

    /// A column was asked for that a file does not have.
    #[error("{}: there is no column {column:?}; it has {available:?}", path.display())]
    #[non_exhaustive]
    UnknownColumn { path: PathBuf, column: String, available: Vec<String> },

    /// Two files of one read give a column types that no one type can stand for.
    #[error(
        "{} and {} have different schemas: {difference}; leave it out, or give it one type with \
         `--schema` or `ReadBuilder::read_schema`",
        first.display(),
        second.display()
    )]
    #[non_exhaustive]
    SchemaMismatch { first: PathBuf, second: PathBuf, difference: String },

    /// A field of a file cannot be read as the read's schema has it.
    #[error("{}: column {column:?} {reason}", path.display())]
    #[non_exhaustive]
    Incompatible { path: PathBuf, column: String, reason: String },

    /// A file has a value, or a null, that the column's type in the read cannot hold.
    #[error(
        "{}: column {column:?} has the value {value}, which does not fit {data_type}; give it \
         another type with `--schema` or `ReadBuilder::read_schema`",
        path.display()
    )]
    #[non_exhaustive]
    DoesNotFit { path: PathBuf, column: String, value: String, data_type: String },

    /// The most demanding page of a read, or a row that is filtered, does not fit the scratch budget.
    #[error(
        "{location}: a scratch budget of {budget} bytes is too small for this; \
         a budget of {needed} bytes works for the whole read"
    )]
    #[non_exhaustive]
    BudgetTooSmall { location: Box<Location>, budget: u64, needed: u64 },

    /// A value or size that the caller gave is out of range.
    #[error("{0}")]
    InvalidArgument(String),

    /// Even one row is more than an array of the column's type, or a batch, can hold.
    #[error("column {column:?} does not fit in one Arrow array, even a row at a time")]
    #[non_exhaustive]
    TooLarge { column: String },

    /// The device that was asked for cannot be used.
    #[error("{device} is not available: {reason}")]
    #[non_exhaustive]
    Unavailable { device: String, reason: String },

    /// The device has no room for an allocation.
    #[error("out of device memory while allocating {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: u64 },

    /// Scratch memory that was set aside for a step has run out. The reader tries again with more,
    /// or with fewer rows, and so never returns this.
    #[doc(hidden)]
    #[error("internal error: a step has run out of scratch memory")]
    OutOfRoom,

    /// A [`Cancellation`](crate::Cancellation) has stopped the read.
    #[error("the read was cancelled")]
    Cancelled,

    /// The driver or the emulator reported a failure.
    #[error("device failure: {0}")]
    Device(String),

    /// Arrow refused the arrays of a batch.
    #[error(transparent)]
    Arrow(#[from] ArrowError),

    /// A mistake in pagelift itself.
    #[error("internal error: {0}")]
    Internal(String),
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::Unavailable { device, reason } => Self::Unavailable { device, reason },
            DeviceError::OutOfMemory { bytes } => Self::OutOfMemory { bytes },
            DeviceError::OutOfRoom => Self::OutOfRoom,
            DeviceError::Device(failure) => Self::Device(failure),
            DeviceError::InvalidArgument(reason) => Self::InvalidArgument(reason),
            DeviceError::Internal(reason) => Self::Internal(reason),
        }
    }
}

impl Error {
    pub(crate) fn unknown_column(path: &Path, name: &str, fields: &Fields) -> Self {
        let available = fields.iter().map(|field| field.name().clone()).collect();
        Self::UnknownColumn { path: path.to_owned(), column: name.to_owned(), available }
    }
}

thread_local! {
    /// Whether a panic on this thread is going to become an error about a file.
    static IS_QUIET: Cell<bool> = const { Cell::new(false) };
}

/// Runs a library on a file's bytes, and turns a panic into its message without printing it.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    // A thread that is panicking may not change the hook.
    if !std::thread::panicking() {
        HOOK.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !IS_QUIET.get() {
                    earlier(info);
                }
            }));
        });
    }
    let was_quiet = IS_QUIET.replace(true);
    let result = catch(work);
    IS_QUIET.set(was_quiet);
    result
}

/// Runs our own code on a worker thread, where a panic would otherwise go unanswered.
pub(crate) fn catch_internal<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch(work).map_err(Error::Internal)?
}

fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<&str>().copied();
        text.or(payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("a panic")
            .to_owned()
    })
}
