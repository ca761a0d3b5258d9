//! The Arrow types of a file's columns, and how those of several files become one.
//!
//! `standard` rids a Parquet schema of its legacy forms, which gives each column a type. `hints`
//! refines those by the Arrow schema that the file stores, and `types` by what the read chooses.
//! `merge` makes one field of several files' fields, unless the read brings its own. `matching`
//! finds that field in each file, and `binding` says how the stored values become its values.

mod binding;
mod hints;
mod matching;
mod merge;
mod names;
mod numbers;
mod pandas;
mod slots;
mod standard;
pub mod tree;
mod types;
mod value;

pub use self::binding::{Binder, Binding, Child, changes_bytes};
pub use self::hints::{StoredSchema, stored_schema};
pub use self::matching::{MatchColumns, Matcher, ReadField, STORED_NAMES_KEY};
pub use self::merge::{merge, nullable};
pub use self::names::Names;
#[cfg(feature = "sql")]
pub use self::numbers::DAY_NANOSECONDS;
pub use self::numbers::unit_nanoseconds;
pub use self::pandas::without_range_index;
pub use self::slots::Slots;
pub use self::standard::{annotated, regrouped};
pub use self::types::{Int96Unit, OutputTypes, StringLayout, value_type};
pub use self::value::{ReadSchema, Value, cast_on_host, strict_cast};
