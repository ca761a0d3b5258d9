//! What can go wrong on a device. The `pagelift` crate has an error of each of these names.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{device} is not available: {reason}")]
    Unavailable { device: String, reason: String },
    #[error("out of device memory while allocating {bytes} bytes")]
    OutOfMemory { bytes: u64 },
    /// The scratch memory that a stream has been lent has run out.
    #[error("a step has run out of scratch memory")]
    OutOfRoom,
    #[error("device failure: {0}")]
    Device(String),
    #[error("{0}")]
    InvalidArgument(String),
    #[error("internal error: {0}")]
    Internal(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
