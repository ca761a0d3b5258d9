//! Reads Parquet and Arrow IPC straight into Arrow buffers on the GPU.
//!
//! ```
//! use pagelift::Engine;
//!
//! // CUDA if it is usable, else the CPU.
//! let engine = Engine::new()?;
//! let reader = engine.read(["datasets/lineitem.parquet"]).columns(["l_orderkey"]).build()?;
//! for batch in reader {
//!     let batch = batch?;
//!     let values = batch.columns()[0].buffers()[0].span();
//!     assert_eq!(values.len(), 8 * batch.num_rows() as u64);
//! }
//! # Ok::<(), pagelift::Error>(())
//! ```
//!
//! The decompressors can also be used on their own: see [`Engine::decompression`].

// Each module imports only from those above it.
mod abi;

mod kernels;

mod error;

mod cancel;

mod rows;

mod format;

mod schema;

mod io;

mod filter;

mod array;

mod codec;

mod scan;

mod decode;

mod cpu;

mod select;

mod encode;

mod engine;

pub mod write;

pub mod ffi;

#[cfg(feature = "object_store")]
pub use object_store;
pub use {arrow, bytes, parquet, roaring};

pub use crate::abi::fault::Fault;
pub use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer, DeviceSpan};
pub use crate::cancel::Cancellation;
pub use crate::codec::{
    Checksums, Codec, Compression, Decompression, PendingCompression, PendingDecompression,
};
pub use crate::engine::{
    BatchStream, DeviceChoice, Engine, EngineBuilder, MemoryUsage, Metrics, ReadBuilder, Reader,
};
pub use crate::error::{Error, Location, Result};
pub use crate::filter::{Filter, FilterColumn, Literal, Operand};
pub use crate::io::{ByteSource, FileSystem, Input, Listed, Partitioning};
pub use crate::scan::{FooterCache, Pruning, Split};
pub use crate::schema::{MatchColumns, STORED_NAMES_KEY, StringLayout};
pub use pagelift_device::{DeviceAllocator, StreamHandle};

/// For this repository's program, crates, tests and benchmarks. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::array::{Dense, element_type, merge_orders};
    pub use crate::codec::{
        ListedBatch, compress_all, compression_scratch_bytes, decompress_on_host,
    };
    pub use crate::encode::{Categories, compress_page, split_entries};
    pub use crate::engine::arrays::{
        array_of, batch_of, child_types, concat, copy, copy_ready, dense, device_of, download,
        drain, fault_of, is_on, place_rows, read_table, recode, synchronize, with_unit_bytes,
    };
    pub use crate::engine::measure::{ResidentPages, decode_time, free_bytes, upload_time};
    pub use crate::engine::stored::{StoredChunk, StoredFile, StoredGroup, StoredPage, StoredScan};
    pub use crate::format::runs::Runs;
    pub use crate::format::{field_ids, thrift_tree};
    pub use crate::io::{create_beside, follow_links};
    pub use crate::kernels::KERNELS;
    pub use crate::scan::has_true_statistics;
    pub use crate::schema::tree::{children as child_fields, with_children};
}
