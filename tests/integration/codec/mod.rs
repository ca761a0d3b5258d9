//! Batched decompression.

mod batches;
mod checksums;
mod damage;
mod formats;
mod round_trip;
