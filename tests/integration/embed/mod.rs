//! What a query engine controls.

mod control;
mod ffi;
mod requests;
mod s3;
mod sources;
mod splits;
mod urls;

pub use control::CountingAllocator;

const SAMPLE: &str = "datasets/lineitem.parquet";
