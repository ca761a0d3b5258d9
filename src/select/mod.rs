//! Keeps some rows of a unit: those that the caller names, and that pass a filter.
//!
//! `cover` finds the pages that the rows are in. `job` decodes those into scratch memory, where
//! `program` tests them, and `gather` copies the rest to their outputs. `host` does the same on the
//! CPU device.

mod cover;
mod gather;
mod host;
mod job;
mod program;
mod selection;
mod workspace;

pub use self::cover::Cover;
pub use self::gather::gather_rows;
pub use self::host::{select_batch_on_host, select_on_host};
pub use self::job::{Candidates, SelectionJob};
pub use self::program::describe_columns;
pub use self::selection::{COLUMN_BYTES, Selection, program_bytes};
pub use self::workspace::Workspace;
