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

mod error;

mod cancel;

mod format;

mod schema;

mod source;

mod device;

mod filter;

mod array;

mod codec;

mod plan;

mod reshape;

mod decode;

mod ipc;

mod cpu;

mod select;

mod read;

pub mod ffi;

#[cfg(feature = "object_store")]
pub use object_store;
pub use {arrow, bytes, parquet};

pub use crate::abi::fault::Fault;
pub use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer, DeviceSpan};
pub use crate::cancel::Cancellation;
pub use crate::codec::{Checksums, Codec, Decompression, PendingDecompression};
pub use crate::device::{DeviceAllocator, StreamHandle};
pub use crate::error::{Error, Location, Result};
pub use crate::filter::{Filter, FilterColumn, Literal, Operand};
pub use crate::plan::{FooterCache, Input, Pruning, Split};
pub use crate::read::{
    BatchStream, DeviceChoice, Engine, EngineBuilder, MemoryUsage, Metrics, ReadBuilder, Reader,
};
pub use crate::schema::StringLayout;
pub use crate::source::ByteSource;

/// For this repository's program, crates, tests and benchmarks. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::abi::kernel::{BLOCK_THREADS, BLOCK_WARPS, KernelId, MODULES};
    pub use crate::codec::{ListedBatch, decompress_on_host};
    pub use crate::device::cuda::{Card, KernelCache, Nvrtc, driver_version};
    pub use crate::device::{Calls, Device, Entries, Entry, Module, Pinned, Sources, Stream};
    pub use crate::format::runs::Runs;
    pub use crate::format::thrift_tree;
    pub use crate::plan::has_true_statistics;
    pub use crate::read::arrays::{
        array_of, batch_of, child_types, concat, copy, copy_ready, dense, device_of, download,
        drain, fault_of, is_on, read_table, recode, synchronize, with_unit_bytes,
    };
    pub use crate::read::measure::{ResidentPages, decode_time, free_bytes, upload_time};
    pub use crate::read::stored::{StoredChunk, StoredFile, StoredGroup, StoredPage, StoredScan};
    pub use crate::reshape::{Dense, element_type, merge_orders};
}
