//! Memory, streams and launches, on CUDA or the emulator.
//!
//! This crate serves the others of pagelift, and may change in any release.
#![allow(
    missing_docs,
    clippy::missing_safety_doc,
    reason = "not public API; each type has one safety note"
)]

pub mod abi;
mod allocator;
mod arena;
pub mod build;
pub mod cuda;
#[cfg(feature = "emulator")]
pub mod emulator;
mod error;
mod handles;
mod host_pool;
mod kernels;
mod mailbox;
mod ring;
mod stream;
mod stream_pool;
mod table;

use std::ops::Range;
use std::ptr::NonNull;
use std::time::Duration;

pub use allocator::DeviceAllocator;
pub use arena::{Arena, Bump, Lease, Portion};
pub use error::{Error, Result};
pub use handles::{Allocation, Event, Pinned};
pub use host_pool::HostPool;
pub use kernels::{Entry, Kernels, Sources};
pub use mailbox::Parcel;
pub use ring::{OpenSlot, Ring, SLOT_BYTES, share_cached};
pub use stream::Stream;
pub use stream_pool::{PooledStream, StreamPool};
pub use table::Table;

use crate::abi::KernelId;

/// A CUDA stream of the card's primary context: a `CUstream` or `cudaStream_t`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamHandle(usize);

impl StreamHandle {
    /// CUDA's default stream. It also serves on the other devices.
    pub const DEFAULT: Self = Self(0);

    /// Wraps a stream that the caller owns.
    pub fn from_raw(stream: *mut std::ffi::c_void) -> Self {
        Self(stream.expose_provenance())
    }

    /// The `CUstream`.
    pub fn as_raw(self) -> *mut std::ffi::c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct EventHandle(usize);

/// Where device memory comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heap {
    /// Straight from the driver: for the arena.
    Direct,
    /// A pool that keeps freed memory: for output. It is valid in the order of the given stream.
    Pooled(StreamHandle),
}

/// Whose thread blocks a busy card starts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Usual,
    High,
}

/// What a device has been asked to do, for tests to count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Calls {
    /// Kernels, copies and memsets.
    pub launches: u64,
    /// Events that were recorded, of which every wait has one.
    pub records: u64,
    pub allocations: u64,
    /// Launches of kernels that are neither common nor prepared, each of which might have compiled.
    pub unprepared_launches: u64,
    /// The most device memory that has been allocated at once.
    pub peak_bytes: u64,
}

/// What a device must do. `handles` wraps these calls in types that clean up after themselves.
///
/// # Safety of the unsafe methods
/// Addresses and handles come from this device, and stay valid until the queued work has finished.
pub trait Device: Send + Sync + std::fmt::Debug {
    /// The product name, such as `NVIDIA H100 80GB HBM3`, if the device is a card.
    fn model(&self) -> Option<&str>;
    /// The CUDA ordinal, if the device is a card.
    fn ordinal(&self) -> Option<usize>;
    fn multiprocessors(&self) -> u32;
    fn free_bytes(&self) -> Result<u64>;
    /// Freed output memory that the pool still holds.
    fn cached_bytes(&self) -> Result<u64>;
    fn trim(&self) -> Result<()>;
    /// Makes a module of another crate ready to launch, unless it is. It may include the sources that
    /// the device was opened with.
    fn load(&self, kernels: &Kernels, module: &'static str) -> Result<()>;
    /// Makes kernels of the device's own crate ready side by side, where their launches would do that
    /// one after another. Those that take longest to compile should come first.
    fn prepare(&self, kernels: &[KernelId]);

    fn allocate(&self, bytes: u64, heap: Heap) -> Result<u64>;
    /// At once, or else `after` the work that is queued on a stream.
    unsafe fn free(&self, address: u64, bytes: u64, heap: Heap, after: Option<StreamHandle>);
    /// Says that the old contents of a part of the arena are void. The emulator overwrites them.
    unsafe fn recycle(&self, _address: u64, _bytes: u64) {}
    /// The gap to leave between the buffers of one allocation, so that an overrun shows.
    fn guard_bytes(&self) -> u64 {
        0
    }
    /// Names the buffers of an allocation. The emulator then stops an access between them.
    fn subdivide(&self, _address: u64, _ranges: &[Range<u64>]) {}
    /// Only the emulator counts them.
    fn calls(&self) -> Calls {
        Calls::default()
    }

    fn pin(&self, bytes: usize) -> Result<NonNull<u8>>;
    unsafe fn unpin(&self, memory: NonNull<u8>, bytes: usize);

    fn create_stream(&self, priority: Priority) -> Result<StreamHandle>;
    unsafe fn destroy_stream(&self, stream: StreamHandle);
    /// Waits for all streams, those of the caller too.
    fn synchronize(&self) -> Result<()>;
    /// The same, without harm to a CUDA graph that is being captured. Other threads cannot launch
    /// meanwhile, so it is only for frees, whose time nobody chooses.
    fn drain(&self) -> Result<()> {
        self.synchronize()
    }
    fn create_event(&self, is_timed: bool) -> Result<EventHandle>;
    unsafe fn destroy_event(&self, event: EventHandle);
    unsafe fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()>;
    unsafe fn has_passed(&self, event: EventHandle) -> Result<bool>;
    /// Sleeps until the event's last record has passed.
    unsafe fn wait(&self, event: EventHandle) -> Result<()>;
    /// Both events are timed, and have passed.
    unsafe fn time_between(&self, start: EventHandle, end: EventHandle) -> Result<Duration>;

    /// `from` may be reused at once, unless it is pinned. Here and in `download`, the device's side
    /// may be pinned memory too.
    unsafe fn upload(&self, to: u64, from: &[u8], stream: StreamHandle) -> Result<()>;
    /// `to` is filled once the stream has been synchronised.
    unsafe fn download(&self, to: &mut [u8], from: u64, stream: StreamHandle) -> Result<()>;
    unsafe fn copy(&self, to: u64, from: u64, bytes: u64, stream: StreamHandle) -> Result<()>;
    unsafe fn zero(&self, to: u64, bytes: u64, stream: StreamHandle) -> Result<()>;
    unsafe fn launch(
        &self,
        kernel: KernelId,
        blocks: u32,
        args: &[u8],
        stream: StreamHandle,
    ) -> Result<()>;
}
