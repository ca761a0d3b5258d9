//! Compresses device buffers on the GPU or the CPU, and decompresses them on either.
//!
//! ```
//! use pagelift::Engine;
//! use pagelift_pack::{Codec, ElementType, Plan};
//!
//! // CUDA if it is usable, else the CPU.
//! let engine = Engine::new()?;
//! let numbers: Vec<u8> = (0..100_000u32).flat_map(u32::to_le_bytes).collect();
//! let plan = Plan::builder(Codec::Cascaded, ElementType::U32, [100_000]).build(&engine)?;
//! let packed = plan.compress_buffer(&engine.upload(&numbers)?)?;
//! assert!(packed.len() < 4000);
//! let part = plan.decompress_buffer(&packed, 70_000..70_010)?;
//! assert_eq!(part.to_host()?.as_slice(), &numbers[280_000..280_040]);
//! # Ok::<(), pagelift_pack::Error>(())
//! ```
//!
//! [`Plan::compress`] and [`Plan::decompress`] queue the same on your stream, in your memory.

// Each module imports only from those above it.
mod abi;

mod error;

mod format;

mod cpu;

mod gpu;

mod plan;

mod host;

mod queue;

mod buffers;

mod batch;

mod envelope;

pub use pagelift;

pub use crate::batch::PackedBatch;
pub use crate::buffers::PinnedBuffer;
pub use crate::error::{Error, Result};
pub use crate::format::{Codec, ElementType, Passes};
pub use crate::plan::{Plan, PlanBuilder};
pub use crate::queue::Pending;

/// For this repository's tests. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::gpu::KERNELS;
}
