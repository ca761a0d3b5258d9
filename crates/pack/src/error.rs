//! Everything that can go wrong.

/// The result of anything fallible in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why data could not be packed or unpacked. Whatever was written meanwhile is of no use.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// A setting or a size that the caller gave does not fit.
    #[error("{0}")]
    InvalidArgument(String),

    /// The data does not start as it should.
    #[error("{0}")]
    BadHeader(String),

    /// A part of the data is missing.
    #[error("the packed data ends too early")]
    Truncated,

    /// A chunk, or its entry in the index, has changed.
    #[error("chunk {chunk} does not match its CRC-32")]
    #[non_exhaustive]
    ChecksumMismatch { chunk: u64 },

    /// A chunk, or its entry in the index, is not what its codec writes.
    #[error("chunk {chunk} is corrupt")]
    #[non_exhaustive]
    Corrupt { chunk: u64 },

    /// zfp would make other numbers of them.
    #[error("zfp cannot hold NaN or infinity; bitplane can")]
    NotFinite,

    /// The device failed, or has too little memory.
    #[error(transparent)]
    Engine(#[from] pagelift::Error),
}

impl From<pagelift_device::Error> for Error {
    fn from(error: pagelift_device::Error) -> Self {
        Self::Engine(error.into())
    }
}

/// Returns an [`Error::InvalidArgument`] with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::Error::InvalidArgument(format!($($message)*))),
        }
    };
}
pub(crate) use require;
