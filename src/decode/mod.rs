//! From the pages of a unit to its Arrow buffers.
//!
//! `unit` and `leaf` decide the outputs and deal the pages to waves that fit the scratch budget.
//! `layout` places one wave in its scratch memory, and `run` launches it, with `levels` for nested
//! columns. `output` and `nested` hold the buffers until `assemble` makes arrays of them.

mod assemble;
mod chunk_rows;
mod conform;
mod dictionary;
mod format;
pub mod ipc;
mod job;
mod layout;
mod leaf;
mod level_plan;
mod levels;
mod mask;
mod nested;
mod nesting;
mod output;
mod page;
mod run;
mod unit;
mod wave;

pub use self::conform::{Unconformed, conform};
pub use self::dictionary::stored_dictionary;
pub use self::format::check_schema;
pub use self::job::{Probe, StageTimes, Work, Worker};
pub use self::page::{level_layouts, value_encoding};
pub use self::unit::{UnitDecoder, largest_demand};
