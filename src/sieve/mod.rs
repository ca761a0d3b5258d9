//! Keeps some rows of a batch: those that a selection names, and that pass a filter.
//!
//! `picked` has the rows, and finds the pages that they are in. `job` decodes those into scratch
//! memory, where `program` tests them, and `select` copies the rest to their outputs. `host` does
//! the same on the CPU device.

mod host;
mod job;
mod picked;
mod program;
mod select;
mod workspace;

pub use self::host::sift_on_host;
pub use self::job::{COLUMN_BYTES, Sieve, Sifting, Unsifted, program_bytes};
pub use self::picked::{Picked, bits_of};
