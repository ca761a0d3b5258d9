//! Files whose schemas differ, read schemas, and what engines know of each file.

mod casts;
mod drift;
mod inputs;
mod random;
mod read_schema;
pub mod support;
