//! From what the caller names to bytes on the device: listing, sources, and fetching; and the
//! targets of writes.

mod input;
mod listing;
mod local;
#[cfg_attr(not(feature = "object_store"), path = "no_objects.rs")]
pub mod objects;
mod parallel;
mod quota;
mod reader;
mod remote;
mod source;
mod stager;
mod storage;
mod target;
mod transfer;
mod url;

pub use self::input::{GroupExtent, Input, Partition, Partitioning};
pub use self::listing::{HIVE_NULL, Listing};
use self::local::is_cold;
pub use self::parallel::{map_files, map_waiting};
use self::quota::Quota;
pub use self::reader::SourceReader;
pub use self::remote::{ByteSource, Fetched, MAX_GAP_BYTES, MAX_REQUEST_BYTES, request_bytes};
pub use self::source::{Backing, Identity, OpenSource, Source};
pub use self::stager::Stager;
pub use self::storage::{FileSystem, Listed};
pub use self::target::{LocalTarget, Sink, Target, create_beside, follow_links};
pub use self::transfer::Transfer;
pub use self::url::Url;
