//! Which checksums are verified.

/// Which checksums are verified, where the data has them.
///
/// On the CPU device, the libraries that decompress always verify those of their own formats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checksums {
    /// None. Damage that leaves the data well-formed then gives wrong values.
    Off,
    /// Only the quick ones: the CRC-32 of Parquet pages, and the checksums of gzip and zlib.
    Standard,
    /// Also those of zstd and LZ4 frames, which one warp computes for a whole frame.
    #[default]
    All,
}
