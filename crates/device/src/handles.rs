//! Device resources that release themselves.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Device, EventHandle, Heap, Stream, StreamHandle};
use crate::abi::Ptr;
use crate::error::Result;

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
    pub const PADDING_BYTES: u64 = 64;

    pub fn new(device: &Arc<dyn Device>, bytes: u64, heap: Heap) -> Result<Self> {
        Ok(Self {
            address: device.allocate(Self::pad(bytes), heap)?,
            device: device.clone(),
            heap: Some(heap),
            bytes,
            consumers: Mutex::default(),
        })
    }

    /// A part of a lease, with its padding.
    pub(super) fn lent(device: &Arc<dyn Device>, address: u64, bytes: u64) -> Self {
        Self { device: device.clone(), heap: None, address, bytes, consumers: Mutex::default() }
    }

    /// Tells the device that kernels stay inside one of these ranges at a time.
    pub fn subdivide(&self, ranges: &[Range<u64>]) {
        if self.heap.is_some() {
            self.device.subdivide(self.address, ranges);
        }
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

    pub fn pad(bytes: u64) -> u64 {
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
        unsafe { self.device.record(self.handle, stream.queue()) }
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
