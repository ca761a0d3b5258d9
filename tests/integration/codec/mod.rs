//! Batched decompression.

mod batches;
mod damage;
mod formats;
mod round_trip;
