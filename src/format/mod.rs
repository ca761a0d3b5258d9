//! The metadata and the encodings of Parquet and Arrow IPC: bytes in, values out. Nothing here does I/O.

pub mod deltas;
pub mod field_ids;
pub mod flatbuffer;
mod footer_check;
pub mod limits;
mod page_header;
mod repair;
pub mod runs;
pub mod thrift;
pub mod thrift_tree;
mod writers;

pub use self::footer_check::{Algorithm, FooterCheck};
pub use self::page_header::{PageHeader, PageKind, encoding};
pub use self::repair::repair_footer;
pub use self::writers::{ColumnTraits, Trust, Writer};

/// The length in front of a `PLAIN` byte array, or of a V1 page's levels.
pub const LENGTH_BYTES: usize = 4;
