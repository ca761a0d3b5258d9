//! The CUDA device, through the driver API.

/// Makes the context current and calls the driver. `out` passes a place for its result first.
macro_rules! call {
    ($cuda:expr, $function:ident(out $(, $argument:expr)*)) => {
        $cuda.context.enter(|| query(stringify!($function), |out| api::$function(out $(, $argument)*)))
    };
    ($cuda:expr, $function:ident($($argument:expr),*)) => {
        $cuda.context.enter(|| check(stringify!($function), api::$function($($argument),*)))
    };
}

mod api;
mod cache;
mod driver;
mod loader;
mod nvrtc;
mod precompiled;
mod program;
mod sys;

use std::ffi::c_uint;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::time::Duration;

use self::api::Status;
pub use self::cache::KernelCache;
pub use self::driver::{Card, driver_version};
use self::driver::{Context, check, query};
use self::loader::{Function, Loaded};
pub use self::nvrtc::Nvrtc;
pub use self::precompiled::{Binaries, TARGETS, Target};
pub use self::program::Program;
use super::allocator::allocate_from;
use super::{Device, DeviceAllocator, EventHandle, Heap, Kernels, Priority, StreamHandle};
use crate::abi::{BLOCK_THREADS, KernelId};
use crate::error::{Error, Result};

#[derive(Debug)]
pub struct Cuda {
    card: Card,
    kernels: &'static Kernels,
    cache: KernelCache,
    multiprocessors: u32,
    loaded: Loaded,
    /// `None` on a card that has no memory pools, such as some virtual ones.
    pool: Option<sys::CUmemoryPool>,
    /// No kernel is queued here, so a free takes effect at once.
    freeing: sys::CUstream,
    /// It stands in for the pool and the driver.
    allocator: Option<Arc<dyn DeviceAllocator>>,
    ordinal: usize,
    context: Context,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Cuda {}
// SAFETY: the driver API is thread-safe.
unsafe impl Sync for Cuda {}

impl Cuda {
    /// Opens a card and loads the common kernels, which it may have to compile on the current thread
    /// pool. It fails if there is no NVRTC for those of the others that are not compiled.
    ///
    /// The pool keeps up to `cache_limit` of freed memory; by default a quarter of the card.
    pub fn open(
        kernels: &'static Kernels,
        ordinal: usize,
        cache_limit: Option<u64>,
        allocator: Option<Arc<dyn DeviceAllocator>>,
    ) -> Result<Self> {
        let card = Card::find(ordinal)?;
        let cache = KernelCache::new(kernels, card.architecture);
        let (checked, context) =
            rayon::join(|| loader::check_binaries(kernels, &cache), || Context::retain(&card));
        let mut cuda = Self {
            multiprocessors: card.attribute(sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            card,
            kernels,
            cache,
            loaded: Loaded::default(),
            pool: None,
            freeing: null_mut(),
            allocator,
            ordinal,
            context: context?,
        };
        checked?;
        cuda.freeing = cuda.create_stream(Priority::Usual)?.as_raw();
        for &kernel in kernels.common {
            cuda.function(kernel)?;
        }
        if cuda.card.attribute(sys::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0 {
            cuda.create_pool(cache_limit.unwrap_or(cuda.card.memory_bytes / 4))?;
        }
        Ok(cuda)
    }

    fn create_pool(&mut self, mut cache_limit: u64) -> Result<()> {
        let properties = sys::PoolProperties {
            allocation_type: sys::CU_MEM_ALLOCATION_TYPE_PINNED,
            handle_types: 0,
            location_type: sys::CU_MEM_LOCATION_TYPE_DEVICE,
            location_id: self.card.handle,
            security_attributes: null_mut(),
            reserved: [0; _],
        };
        let threshold = sys::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: the threshold is a `u64`, as the attribute requires.
        unsafe {
            let pool = call!(self, cuMemPoolCreate(out, &properties))?;
            self.pool = Some(pool);
            call!(self, cuMemPoolSetAttribute(pool, threshold, (&raw mut cache_limit).cast()))
        }
    }

    fn pool_bytes(&self, attribute: c_uint) -> Result<u64> {
        let (Some(pool), mut bytes) = (self.pool, 0u64) else { return Ok(0) };
        // SAFETY: the pool's size attributes are `u64`s.
        unsafe { call!(self, cuMemPoolGetAttribute(pool, attribute, (&raw mut bytes).cast())) }?;
        Ok(bytes)
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: every allocation and stream keeps the device alive, so these handles are idle.
        // The driver refuses those that are still null after a failed `open`.
        unsafe {
            release(call!(self, cuStreamDestroy_v2(self.freeing)));
            if let Some(pool) = self.pool {
                release(call!(self, cuMemPoolDestroy(pool)));
            }
            self.unload_all();
        }
    }
}

/// A failed release has no caller to tell.
fn release(result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!(%error, "could not release a CUDA resource");
    }
}

fn raw_stream(stream: StreamHandle) -> sys::CUstream {
    stream.as_raw()
}

fn raw_event(event: EventHandle) -> sys::CUevent {
    std::ptr::with_exposed_provenance_mut(event.0)
}

// SAFETY, for every block below: the safe methods pass only this device's own handles, and the
// unsafe ones have the contract of the one driver call that each of them makes.
#[allow(clippy::undocumented_unsafe_blocks, reason = "documented once, above")]
impl Device for Cuda {
    fn model(&self) -> Option<&str> {
        Some(&self.card.model)
    }

    fn ordinal(&self) -> Option<usize> {
        Some(self.ordinal)
    }

    fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    fn free_bytes(&self) -> Result<u64> {
        let mut total = 0;
        unsafe { call!(self, cuMemGetInfo_v2(out, &mut total)) }.map(|free| free as u64)
    }

    fn cached_bytes(&self) -> Result<u64> {
        unsafe { call!(self, cuStreamSynchronize(self.freeing)) }?;
        let reserved = self.pool_bytes(sys::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        Ok(reserved.saturating_sub(self.pool_bytes(sys::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?))
    }

    fn trim(&self) -> Result<()> {
        unsafe {
            call!(self, cuStreamSynchronize(self.freeing))?;
            self.pool.map_or(Ok(()), |pool| call!(self, cuMemPoolTrimTo(pool, 0)))
        }
    }

    fn load(&self, kernels: &Kernels, module: &'static str) -> Result<()> {
        if self.has_loaded(module.into()) {
            return Ok(());
        }
        let cache = KernelCache::new(self.kernels, self.card.architecture).with(kernels.sources);
        self.load_once(kernels, module.into(), &cache)
    }

    fn prepare(&self, kernels: &[KernelId]) {
        self.load_side_by_side(kernels);
    }

    fn allocate(&self, bytes: u64, heap: Heap) -> Result<u64> {
        self.context.enter(|| {
            if let Some(allocator) = self.allocator.as_deref() {
                let Heap::Pooled(stream) = heap else {
                    let address =
                        allocate_from(allocator, bytes, StreamHandle::from_raw(self.freeing))?;
                    return unsafe { call!(self, cuStreamSynchronize(self.freeing)) }
                        .map(|()| address);
                };
                return allocate_from(allocator, bytes, stream);
            }
            let mut address = 0;
            let status = match (heap, self.pool) {
                (Heap::Pooled(stream), Some(pool)) => unsafe {
                    api::cuMemAllocFromPoolAsync(
                        &mut address,
                        bytes as usize,
                        pool,
                        raw_stream(stream),
                    )
                },
                _ => unsafe { api::cuMemAlloc_v2(&mut address, bytes as usize) },
            };
            match status {
                Status::OUT_OF_MEMORY => Err(Error::OutOfMemory { bytes }),
                status => check("allocation", status).map(|()| address),
            }
        })
    }

    unsafe fn free(&self, address: u64, bytes: u64, heap: Heap, after: Option<StreamHandle>) {
        let stream = after.unwrap_or(StreamHandle::from_raw(self.freeing));
        release(match (&self.allocator, heap) {
            (Some(allocator), _) => self.context.enter(|| {
                unsafe { allocator.deallocate(address, bytes, stream) };
                Ok(())
            }),
            (None, Heap::Pooled(_)) if self.pool.is_some() => unsafe {
                call!(self, cuMemFreeAsync(address, raw_stream(stream)))
            },
            // This waits for all streams.
            (None, _) => unsafe { call!(self, cuMemFree_v2(address)) },
        });
    }

    fn pin(&self, bytes: usize) -> Result<NonNull<u8>> {
        let memory = unsafe { call!(self, cuMemHostAlloc(out, bytes, 0)) }?;
        NonNull::new(memory.cast())
            .ok_or_else(|| Error::Device("pinned memory at address 0".into()))
    }

    unsafe fn unpin(&self, memory: NonNull<u8>, _bytes: usize) {
        release(unsafe { call!(self, cuMemFreeHost(memory.as_ptr().cast())) });
    }

    fn create_stream(&self, priority: Priority) -> Result<StreamHandle> {
        let flags = sys::CU_STREAM_NON_BLOCKING;
        // A lower number goes first.
        let number = if priority == Priority::High { -1 } else { 0 };
        unsafe { call!(self, cuStreamCreateWithPriority(out, flags, number)) }
            .map(StreamHandle::from_raw)
    }

    unsafe fn destroy_stream(&self, stream: StreamHandle) {
        release(unsafe { call!(self, cuStreamDestroy_v2(raw_stream(stream))) });
    }

    fn synchronize(&self) -> Result<()> {
        unsafe { call!(self, cuCtxSynchronize()) }
    }

    /// `cuCtxSynchronize` ends any capture. Freeing memory that is not from a pool waits for the
    /// card too, and does not.
    fn drain(&self) -> Result<()> {
        match unsafe { call!(self, cuMemAlloc_v2(out, 1)) } {
            Ok(address) => unsafe { call!(self, cuMemFree_v2(address)) },
            // Pinned memory does the same on a full card, but takes a millisecond.
            Err(_) => unsafe {
                let memory = call!(self, cuMemHostAlloc(out, 1, 0))?;
                call!(self, cuMemFreeHost(memory))
            },
        }
    }

    fn create_event(&self, is_timed: bool) -> Result<EventHandle> {
        let timing = if is_timed { 0 } else { sys::CU_EVENT_DISABLE_TIMING };
        // A thread that spins while it waits would take a core from those that read files.
        let flags = timing | sys::CU_EVENT_BLOCKING_SYNC;
        unsafe { call!(self, cuEventCreate(out, flags)) }
            .map(|event| EventHandle(event.expose_provenance()))
    }

    unsafe fn destroy_event(&self, event: EventHandle) {
        release(unsafe { call!(self, cuEventDestroy_v2(raw_event(event))) });
    }

    unsafe fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()> {
        unsafe { call!(self, cuEventRecord(raw_event(event), raw_stream(stream))) }
    }

    unsafe fn has_passed(&self, event: EventHandle) -> Result<bool> {
        self.context.enter(|| match unsafe { api::cuEventQuery(raw_event(event)) } {
            Status::NOT_READY => Ok(false),
            status => check("cuEventQuery", status).map(|()| true),
        })
    }

    unsafe fn wait(&self, event: EventHandle) -> Result<()> {
        unsafe { call!(self, cuEventSynchronize(raw_event(event))) }
    }

    unsafe fn time_between(&self, start: EventHandle, end: EventHandle) -> Result<Duration> {
        let millis =
            unsafe { call!(self, cuEventElapsedTime(out, raw_event(start), raw_event(end))) }?;
        Ok(Duration::try_from_secs_f32(millis / 1000.0).unwrap_or_default())
    }

    unsafe fn upload(&self, to: u64, from: &[u8], stream: StreamHandle) -> Result<()> {
        let address = from.as_ptr().expose_provenance() as u64;
        unsafe { call!(self, cuMemcpyAsync(to, address, from.len(), raw_stream(stream))) }
    }

    unsafe fn download(&self, to: &mut [u8], from: u64, stream: StreamHandle) -> Result<()> {
        let address = to.as_mut_ptr().expose_provenance() as u64;
        unsafe { call!(self, cuMemcpyAsync(address, from, to.len(), raw_stream(stream))) }
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: u64, stream: StreamHandle) -> Result<()> {
        unsafe { call!(self, cuMemcpyDtoDAsync_v2(to, from, bytes as usize, raw_stream(stream))) }
    }

    unsafe fn zero(&self, to: u64, bytes: u64, stream: StreamHandle) -> Result<()> {
        unsafe { call!(self, cuMemsetD8Async(to, 0, bytes as usize, raw_stream(stream))) }
    }

    unsafe fn launch(
        &self,
        kernel: KernelId,
        blocks: u32,
        args: &[u8],
        stream: StreamHandle,
    ) -> Result<()> {
        let Function { handle, shared_bytes } = self.function(kernel)?;
        let mut parameters = [args.as_ptr().cast_mut().cast()];
        let (stream, parameters) = (raw_stream(stream), parameters.as_mut_ptr());
        unsafe {
            call!(
                self,
                cuLaunchKernel(
                    handle,
                    blocks,
                    1,
                    1,
                    BLOCK_THREADS,
                    1,
                    1,
                    shared_bytes,
                    stream,
                    parameters,
                    null_mut()
                )
            )
        }
    }
}
