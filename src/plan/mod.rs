//! From footers to row groups, batches and pages. Nothing here touches a device.

mod batch;
mod chunk;
mod footer;
mod header;
mod int96;
mod scan;
mod thrift;

pub use self::batch::{BatchPlan, Batches, RowGroup, Segment};
pub use self::chunk::{Chunk, Page};
pub use self::header::{PageKind, encoding};
pub use self::int96::with_int96_unit;
pub use self::scan::{Input, Scan, ScannedFile};
