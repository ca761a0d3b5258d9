//! The CPU device's reader of Parquet.
//!
//! The `parquet` crate decodes values, but it sees only what has been prepared here. `pages` opens
//! the pages that planning has found, and `regular` checks each and rewrites the rare forms. `column`
//! asks the crate for types that it reads rightly, and `convert` gives the results their own.

mod batch;
mod column;
mod convert;
mod pages;
mod regular;

pub use self::batch::read_columns;
pub use self::pages::{Failure, Pages};
