//! Filters and selections.

mod meaning;
mod pruning;
mod random;
mod writers;
