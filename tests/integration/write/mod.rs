//! Writing Parquet, which the `parquet` crate reads back.

mod layout;
mod outputs;
mod random;
mod statistics;
mod support;
