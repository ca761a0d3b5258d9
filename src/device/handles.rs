//! Device resources that release themselves.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::{Bump, Device, EventHandle, Heap, StreamHandle};
use crate::abi::Ptr;
use crate::abi::kernel::Kernel;
use crate::error::{Error, Result};

/// Device memory. It is freed at once on drop, so it must outlive the work that uses it, except on
/// the streams of its consumers.
#[derive(Debug)]
pub struct Allocation {
    device: Arc<dyn Device>,
    /// `None` for a part of a lease, which is not freed by itself.
    heap: Option<Heap>,
    address: u64,
    bytes: u64,
    consumers: Mutex<Vec<StreamHandle>>,
}

impl Allocation {
    /// Arrow recommends this padding, and kernels rely on it to load whole vectors.
    const PADDING_BYTES: u64 = 64;

    pub fn new(device: &Arc<dyn Device>, bytes: u64, heap: Heap) -> Result<Self> {
        Ok(Self {
            address: device.allocate(Self::pad(bytes), heap)?,
            device: device.clone(),
            heap: Some(heap),
            bytes,
            consumers: Mutex::default(),
        })
    }

    /// Makes its end wait for the work that is then queued on a stream.
    ///
    /// # Safety
    /// The stream is of this device, and outlives the allocation.
    pub unsafe fn add_consumer(&self, stream: StreamHandle) {
        let mut consumers = self.consumers.lock();
        if !consumers.contains(&stream) {
            consumers.push(stream);
        }
    }

    pub fn has_consumers(&self) -> bool {
        !self.consumers.lock().is_empty()
    }

    fn pad(bytes: u64) -> u64 {
        bytes.max(1).checked_next_multiple_of(Self::PADDING_BYTES).unwrap_or(bytes)
    }

    pub fn padded_bytes(&self) -> u64 {
        Self::pad(self.bytes)
    }

    pub fn device(&self) -> &Arc<dyn Device> {
        &self.device
    }

    pub fn ptr<T>(&self) -> Ptr<T> {
        Ptr::at(self.address)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let (Some(heap), bytes) = (self.heap, self.padded_bytes()) else { return };
        let last = self.consumers.get_mut().pop();
        // SAFETY: the address came from this device and heap, and its consumers are alive.
        unsafe {
            // A free can only be ordered on one stream. A device that has failed runs nothing more.
            for &other in self.consumers.get_mut().iter() {
                let _ = Stream::borrowed(&self.device, other).and_then(|other| other.synchronize());
            }
            self.device.free(self.address, bytes, heap, last)
        }
    }
}

/// Host memory that uploads without a copy.
#[derive(Debug)]
pub struct Pinned {
    device: Arc<dyn Device>,
    memory: NonNull<u8>,
    bytes: usize,
}

// SAFETY: the memory is owned, and belongs to no thread.
unsafe impl Send for Pinned {}

impl Pinned {
    pub fn new(device: &Arc<dyn Device>, bytes: usize) -> Result<Self> {
        Ok(Self { memory: device.pin(bytes)?, device: device.clone(), bytes })
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes
    }

    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: `pin` gave this many initialised bytes.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr(), self.bytes) }
    }

    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: `pin` gave this many initialised bytes, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_ptr(), self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory came from this device.
        unsafe { self.device.unpin(self.memory, self.bytes) }
    }
}

#[derive(Debug)]
pub struct Event {
    device: Arc<dyn Device>,
    handle: EventHandle,
}

impl Event {
    pub fn new(device: &Arc<dyn Device>) -> Result<Self> {
        Ok(Self { handle: device.create_event(false)?, device: device.clone() })
    }

    pub fn timed(device: &Arc<dyn Device>) -> Result<Self> {
        Ok(Self { handle: device.create_event(true)?, device: device.clone() })
    }

    /// Both are timed, and have passed.
    pub fn time_since(&self, start: &Self) -> Result<Duration> {
        // SAFETY: both handles are alive.
        unsafe { self.device.time_between(start.handle, self.handle) }
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { self.device.record(self.handle, stream.handle) }
    }

    pub fn has_passed(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        unsafe { self.device.has_passed(self.handle) }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        unsafe { self.device.wait(self.handle) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { self.device.destroy_event(self.handle) }
    }
}

const MAX_POLLING: Duration = Duration::from_millis(50);

/// A queue of device work.
///
/// # Safety of the unsafe methods
/// All memory that the work touches, also through a kernel's arguments, is valid for that use until
/// the stream has been synchronised. [`Stream::settle`] makes sure of that on every path.
#[derive(Debug)]
pub struct Stream {
    device: Arc<dyn Device>,
    handle: StreamHandle,
    is_owned: bool,
    drained: Event,
    /// Whether `synchronize` polls before it sleeps.
    is_urgent: AtomicBool,
    /// While it is there, `allocate` takes from it.
    room: Mutex<Option<Bump>>,
}

impl Stream {
    pub fn new(device: &Arc<dyn Device>) -> Result<Self> {
        let (drained, handle) = (Event::new(device)?, device.create_stream()?);
        Ok(Self {
            device: device.clone(),
            handle,
            is_owned: true,
            drained,
            is_urgent: true.into(),
            room: None.into(),
        })
    }

    /// # Safety
    /// `handle` is a stream of this device, and outlives the result.
    pub unsafe fn borrowed(device: &Arc<dyn Device>, handle: StreamHandle) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            handle,
            is_owned: false,
            drained: Event::new(device)?,
            is_urgent: true.into(),
            room: None.into(),
        })
    }

    pub fn handle(&self) -> StreamHandle {
        self.handle
    }

    /// Output memory, for use on this stream, and on any once this one has been synchronised.
    pub fn allocate_output(&self, bytes: u64) -> Result<Allocation> {
        Allocation::new(&self.device, bytes, Heap::Pooled(self.handle))
    }

    /// Output memory, unless the stream has been lent scratch.
    pub fn allocate(&self, bytes: u64) -> Result<Allocation> {
        let Some(room) = &mut *self.room.lock() else { return self.allocate_output(bytes) };
        if Allocation::pad(bytes) > room.remaining() {
            return Err(Error::OutOfRoom);
        }
        let address = room.take::<u8>(Allocation::pad(bytes)).0;
        Ok(Allocation {
            device: self.device.clone(),
            heap: None,
            address,
            bytes,
            consumers: Mutex::default(),
        })
    }

    /// `None` takes it back.
    ///
    /// # Safety
    /// The room outlives what is allocated from it.
    pub unsafe fn lend(&self, room: Option<Bump>) {
        *self.room.lock() = room;
    }

    /// Waking from a sleep takes over 100 µs, but a thread that polls takes a core from those that
    /// read files. So only a stream that has the machine to itself should be urgent.
    pub fn set_urgent(&self, is_urgent: bool) {
        self.is_urgent.store(is_urgent, Ordering::Relaxed);
    }

    pub fn synchronize(&self) -> Result<()> {
        self.drained.record(self)?;
        let start = Instant::now();
        while self.is_urgent.load(Ordering::Relaxed) && start.elapsed() < MAX_POLLING {
            if self.drained.has_passed()? {
                return Ok(());
            }
        }
        self.drained.wait()
    }

    /// Runs `enqueue`, then waits for what it queued, also when it fails half-way.
    pub fn settle<T>(&self, enqueue: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = enqueue();
        self.synchronize().and(result)
    }

    pub unsafe fn upload<T: Pod>(&self, to: Ptr<T>, from: &[T]) -> Result<()> {
        match bytemuck::cast_slice(from) {
            [] => Ok(()),
            // SAFETY: the caller's promise.
            bytes => unsafe { self.device.upload(to.0, bytes, self.handle) },
        }
    }

    /// `to` is filled once the stream has been synchronised.
    pub unsafe fn start_download<T: Pod>(&self, to: &mut [T], from: Ptr<T>) -> Result<()> {
        match bytemuck::cast_slice_mut(to) {
            [] => Ok(()),
            // SAFETY: the caller's promise.
            bytes => unsafe { self.device.download(bytes, from.0, self.handle) },
        }
    }

    /// Waits for the queued work, then fills `to`.
    pub unsafe fn download_into<T: Pod>(&self, to: &mut [T], from: Ptr<T>) -> Result<()> {
        // SAFETY: the caller's promise.
        self.settle(|| unsafe { self.start_download(to, from) })
    }

    pub unsafe fn download<T: Pod>(&self, from: Ptr<T>, count: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(count);
        // SAFETY: the caller's promise.
        unsafe { self.download_into(&mut values, from) }?;
        Ok(values)
    }

    pub unsafe fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.device.copy(to, from, bytes, self.handle) }
    }

    pub unsafe fn zero(&self, to: u64, bytes: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.device.zero(to, bytes, self.handle) }
    }

    /// A launch of no blocks does nothing.
    pub unsafe fn launch<Args: Pod>(
        &self,
        kernel: Kernel<Args>,
        blocks: u32,
        args: &Args,
    ) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise, and `Args` is this kernel's argument type.
        unsafe { self.device.launch(kernel.id, blocks, bytemuck::bytes_of(args), self.handle) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: the handle is not used again.
            unsafe { self.device.destroy_stream(self.handle) }
        }
    }
}
