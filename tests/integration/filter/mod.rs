//! Filters and selections.

mod meaning;
mod pruning;
pub mod random;
mod writers;
