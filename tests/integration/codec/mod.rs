//! Batched compression and decompression.

mod batches;
mod checksums;
mod compressing;
mod compression;
mod damage;
mod formats;
mod round_trip;
