//! From footers to row groups, units and pages. Nothing here touches a device.

mod bind;
mod body;
mod choices;
mod chunk;
mod chunk_ranges;
mod constants;
mod dataset;
mod dictionary_page;
#[cfg_attr(not(feature = "encryption"), path = "no_encryption.rs")]
mod encryption;
mod file;
mod footer;
mod footer_cache;
mod group;
mod header_reader;
mod indexes;
pub mod ipc;
mod message_rows;
mod open;
mod partitions;
mod projection;
mod prune;
mod split;
mod statistics;
mod unify;
mod unit;

pub use self::body::{Body, needs_host, open_on_host};
pub use self::choices::Pruning;
pub use self::chunk::{Chunk, Page};
pub use self::dataset::{FileRows, Origin, Paging, Scan};
pub use self::file::{FileColumn, Leaf};
pub use self::footer::{MAGIC, TRAILER_BYTES};
pub use self::footer_cache::FooterCache;
pub use self::group::{RowGroup, Segment};
pub use self::message_rows::MessageRows;
pub use self::open::{File, OpenFile, Opening, Request};
pub use self::projection::Projection;
pub use self::split::Split;
pub use self::statistics::has_true_statistics;
pub use self::unit::{DEFAULT_BATCH_ROWS, Unit, UnitLimits, Units};
