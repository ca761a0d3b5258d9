//! The Arrow types of a file's columns, and how those of several files become one.
//!
//! `standard` rids a Parquet schema of its legacy forms, which gives each column a type. `hints`
//! refines those by the Arrow schema that the file stores, and `types` by what the read chooses.

mod hints;
mod merge;
mod names;
mod slots;
mod standard;
pub mod tree;
mod types;

pub use self::hints::{StoredSchema, stored_schema};
pub use self::merge::{merge, nullable};
pub use self::names::Names;
pub use self::slots::Slots;
pub use self::standard::{annotated, regrouped};
pub use self::types::{Int96Unit, OutputTypes, StringLayout};
