//! From the pages of a batch to its Arrow buffers.
//!
//! `batch` decides the output arrays and deals the pages to waves that fit the scratch budget.
//! `layout` places one wave in its scratch memory, `run` launches it, and `output` holds the arrays
//! until the last wave has filled them.

mod batch;
mod dictionary;
mod format;
mod layout;
mod output;
mod page;
mod run;
mod wave;

pub use self::batch::{BatchDecoder, largest_demand};
pub use self::format::check_schema;
pub use self::page::Body;
pub use self::wave::{Stretch, Wave};
