//! From footers to row groups, batches and pages. Nothing here touches a device.

mod batch;
mod chunk;
#[cfg_attr(not(feature = "encryption"), path = "no_encryption.rs")]
mod encryption;
mod file;
mod footer;
mod group;
mod header;
mod header_reader;
mod input;
pub mod ipc;
pub mod limits;
mod open;
mod outline;
mod scan;
mod slots;
mod thrift;
pub mod tree;
mod types;
mod unify;

pub use self::batch::{BatchPlan, Batches};
pub use self::chunk::{Chunk, Page};
pub use self::file::{FileColumn, Leaf};
pub use self::group::{RowGroup, Segment};
pub use self::header::{PageKind, encoding};
pub use self::input::Input;
pub use self::open::{File, Request};
pub use self::scan::Scan;
pub use self::slots::Slots;
pub use self::types::{OutputTypes, StringLayout};
pub use self::unify::{Column, Origin};
