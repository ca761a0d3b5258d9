//! Writing Parquet, which the `parquet` crate reads back.

mod calls;
mod layout;
mod outputs;
mod random;
mod statistics;
pub mod support;
