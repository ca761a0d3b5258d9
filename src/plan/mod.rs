//! From footers to row groups, batches and pages. Nothing here touches a device.

mod batch;
mod choices;
mod chunk;
#[cfg_attr(not(feature = "encryption"), path = "no_encryption.rs")]
mod encryption;
mod excerpt;
mod file;
mod footer;
mod footer_cache;
mod group;
mod header;
mod header_reader;
mod indexes;
mod input;
pub mod ipc;
pub mod limits;
mod listing;
mod open;
mod outline;
mod parallel;
mod projection;
mod prune;
mod rows;
mod scan;
mod slots;
mod split;
mod statistics;
mod thrift;
pub mod tree;
mod types;
mod unify;

pub use self::batch::{BatchPlan, Batches, FileRows};
pub use self::chunk::{Chunk, Page};
pub use self::file::{FileColumn, Leaf};
pub use self::footer_cache::FooterCache;
pub use self::group::{RowGroup, Segment};
pub use self::header::{PageKind, encoding};
pub use self::input::Input;
pub use self::open::{File, Request};
pub use self::parallel::map_files;
pub use self::rows::RowSet;
pub use self::scan::Scan;
pub use self::slots::Slots;
pub use self::split::Split;
pub use self::types::{Int96Unit, OutputTypes, StringLayout};
pub use self::unify::{Column, Origin};
