//! Batched compression and decompression: many buffers of one codec, from device memory to device memory.

mod batch;
mod checksums;
mod compress;
mod host;
mod jobs;
mod listed;
mod round;
mod schedule;
mod split;

use std::fmt;
use std::str::FromStr;

pub use self::batch::{Decompression, PendingDecompression};
pub use self::checksums::Checksums;
pub use self::compress::{
    Compression, PendingCompression, compress_all, compression_scratch_bytes,
    compression_workspace_bytes,
};
pub use self::host::decompress as decompress_on_host;
pub(crate) use self::jobs::Jobs;
pub use self::listed::ListedBatch;
pub(crate) use self::schedule::Schedule;
pub(crate) use self::split::Capacity;
use crate::error::Error;

/// A compressed format. An empty buffer of any of them decompresses to nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Codec {
    /// Snappy's raw format, without its framing.
    Snappy,
    /// One LZ4 block: Parquet's `LZ4_RAW`.
    Lz4,
    /// LZ4 blocks in Hadoop's frames, or else one bare block: Parquet's `LZ4`.
    Lz4Hadoop,
    /// Any number of zstd frames, skippable ones included.
    Zstd,
    /// One or more gzip members.
    Gzip,
    /// Deflate in a zlib wrapper.
    Zlib,
    /// Deflate with no wrapper.
    Deflate,
    /// One frame of LZ4's frame format, as in Arrow IPC.
    Lz4Frame,
}

const NAMES: [(Codec, &str); 8] = [
    (Codec::Snappy, "snappy"),
    (Codec::Lz4, "lz4"),
    (Codec::Lz4Hadoop, "lz4-hadoop"),
    (Codec::Zstd, "zstd"),
    (Codec::Gzip, "gzip"),
    (Codec::Zlib, "zlib"),
    (Codec::Deflate, "deflate"),
    (Codec::Lz4Frame, "lz4-frame"),
];

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}

impl FromStr for Codec {
    type Err = Error;

    /// Takes the names that `Display` gives, in any case and with `_` for `-`, and Parquet's
    /// `LZ4_RAW`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let plain = text.trim().to_lowercase().replace('_', "-").replace("lz4-raw", "lz4");
        let found = NAMES.iter().find(|(_, name)| *name == plain);
        found.map(|(codec, _)| *codec).ok_or_else(|| {
            Error::InvalidArgument(format!(
                "unknown codec {text:?}; expected one of {}",
                NAMES.map(|(_, name)| name).join(", ")
            ))
        })
    }
}
