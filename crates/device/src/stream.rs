//! A queue of device work, with the memory that its descriptors pass through.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use parking_lot::Mutex;

use super::mailbox::Mailbox;
use super::{Allocation, Bump, Device, Event, Heap, Parcel, Priority, StreamHandle};
use crate::abi::Kernel;
use crate::abi::{DELIVER_PARCEL, Ptr};
use crate::abi::{PARCEL_BLOCK_VECTORS, ParcelArgs};
use crate::error::{Error, Result};

const VECTOR_BYTES: u64 = 16;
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
    mailbox: Mutex<Mailbox>,
    /// Whether no work has been queued through it since its last wait. Others queue work on a
    /// stream whose handle they have, so such a one never counts as idle.
    is_idle: AtomicBool,
    is_exposed: AtomicBool,
}

impl Stream {
    pub fn new(device: &Arc<dyn Device>) -> Result<Self> {
        Self::with_priority(device, Priority::Usual)
    }

    pub(super) fn with_priority(device: &Arc<dyn Device>, priority: Priority) -> Result<Self> {
        Ok(Self::wrap(device, Event::new(device)?, device.create_stream(priority)?, true))
    }

    /// # Safety
    /// `handle` is a stream of this device, and outlives the result.
    pub unsafe fn borrowed(device: &Arc<dyn Device>, handle: StreamHandle) -> Result<Self> {
        Ok(Self::wrap(device, Event::new(device)?, handle, false))
    }

    fn wrap(
        device: &Arc<dyn Device>,
        drained: Event,
        handle: StreamHandle,
        is_owned: bool,
    ) -> Self {
        Self {
            device: device.clone(),
            handle,
            is_owned,
            drained,
            is_urgent: true.into(),
            room: None.into(),
            mailbox: Mutex::default(),
            is_idle: is_owned.into(),
            is_exposed: (!is_owned).into(),
        }
    }

    /// For work that others queue.
    pub fn handle(&self) -> StreamHandle {
        self.is_exposed.store(true, Ordering::Relaxed);
        self.handle
    }

    /// The handle, for work that is about to be queued.
    pub(super) fn queue(&self) -> StreamHandle {
        self.is_idle.store(false, Ordering::Relaxed);
        self.handle
    }

    /// See [`Device::guard_bytes`].
    pub fn guard_bytes(&self) -> u64 {
        self.device.guard_bytes()
    }

    /// Output memory, for use on this stream, and on any once this one has been synchronised.
    pub fn allocate_output(&self, bytes: u64) -> Result<Allocation> {
        Allocation::new(&self.device, bytes, Heap::Pooled(self.queue()))
    }

    /// Output memory, unless the stream has been lent scratch.
    pub fn allocate(&self, bytes: u64) -> Result<Allocation> {
        self.allocate_by(|room, bytes| room.take::<u8>(bytes).0, bytes)
    }

    /// The same, from the end of the scratch that [`Self::reusing_scratch`] leaves alone.
    pub fn allocate_lasting(&self, bytes: u64) -> Result<Allocation> {
        self.allocate_by(Bump::take_last, bytes)
    }

    fn allocate_by(&self, take: fn(&mut Bump, u64) -> u64, bytes: u64) -> Result<Allocation> {
        let Some(room) = &mut *self.room.lock() else { return self.allocate_output(bytes) };
        if Allocation::pad(bytes) > room.remaining() {
            return Err(Error::OutOfRoom);
        }
        Ok(Allocation::lent(&self.device, take(room, Allocation::pad(bytes)), bytes))
    }

    /// Runs `work` and waits for it. The scratch that it has taken by [`Self::allocate`] is then free again.
    ///
    /// # Safety
    /// Nothing uses those allocations afterwards.
    pub unsafe fn reusing_scratch<T, E: From<Error>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let position = self.room.lock().as_ref().map(Bump::position);
        let result = self.settle(work)?;
        if let Some((room, position)) = self.room.lock().as_mut().zip(position) {
            room.rewind(position);
        }
        Ok(result)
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
        let mut mailbox = self.mailbox.lock();
        let result = self.wait();
        mailbox.clear();
        result
    }

    fn wait(&self) -> Result<()> {
        if self.is_idle.load(Ordering::Relaxed) && !self.is_exposed.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.drained.record(self)?;
        self.wait_for(&self.drained).inspect(|()| self.is_idle.store(true, Ordering::Relaxed))
    }

    /// The event has been recorded on this stream.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        let start = Instant::now();
        while self.is_urgent.load(Ordering::Relaxed) && start.elapsed() < MAX_POLLING {
            if event.has_passed()? {
                return Ok(());
            }
        }
        event.wait()
    }

    /// Runs `enqueue`, then waits for what it queued, also when it fails half-way.
    pub fn settle<T, E: From<Error>>(
        &self,
        enqueue: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let result = enqueue();
        self.synchronize()?;
        result
    }

    /// Keeps something alive for the work that is queued until the next wait.
    pub fn keep_until_wait(&self, owner: impl Any + Send) {
        self.mailbox.lock().kept.push(Box::new(owner));
    }

    /// Queues the parcels. Those that follow each other in a [`Bump`] go as one.
    pub unsafe fn send(&self, mut parcels: Vec<Parcel>) -> Result<()> {
        parcels.retain(|parcel| !parcel.bytes.is_empty());
        let mut mailbox = self.mailbox.lock();
        for run in parcels.chunk_by(|a, b| a.padded_end() == b.to.0) {
            let (to, end) = (run[0].to, run[run.len() - 1].padded_end());
            let image = mailbox.take(&self.device, (end - to.0) as usize)?;
            for parcel in run {
                image[(parcel.to.0 - to.0) as usize..][..parcel.bytes.len()]
                    .copy_from_slice(parcel.bytes);
            }
            let from = Ptr::at(image.as_ptr().expose_provenance() as u64);
            let args = ParcelArgs { from, to, vectors: (end - to.0) / VECTOR_BYTES };
            let blocks = args.vectors.div_ceil(PARCEL_BLOCK_VECTORS.into()) as u32;
            // SAFETY: the mailbox keeps the image until the next wait, and a parcel's place is
            // aligned and padded.
            unsafe { self.launch(DELIVER_PARCEL, blocks, &args) }?;
        }
        Ok(())
    }

    /// Sends two arrays to memory that lasts until the next wait.
    pub fn send_temporary<A: Pod, B: Pod>(
        &self,
        first: &[A],
        second: &[B],
    ) -> Result<(Ptr<A>, Ptr<B>)> {
        let counts = [first.len() as u64, second.len() as u64];
        let memory =
            self.allocate(Bump::size_of::<A>(counts[0]) + Bump::size_of::<B>(counts[1]))?;
        let mut room = Bump::new(memory.address(), memory.bytes());
        let places = (room.take(counts[0]), room.take(counts[1]));
        self.keep_until_wait(memory);
        // SAFETY: the places have just been sized, and are kept.
        unsafe { self.send(vec![Parcel::new(places.0, first), Parcel::new(places.1, second)]) }?;
        Ok(places)
    }

    /// Waits for the queued work, and fetches an array through pinned memory.
    pub unsafe fn fetch<T: Pod>(&self, from: Ptr<T>, count: usize) -> Result<Vec<T>> {
        let mut mailbox = self.mailbox.lock();
        let image = mailbox.take(&self.device, count * size_of::<T>())?;
        // SAFETY: the caller vouches for `from`, and the mailbox keeps the image until the wait.
        let started = unsafe { self.start_download(image, Ptr::at(from.0)) };
        let values = self.wait().and(started).map(|()| bytemuck::pod_collect_to_vec(image));
        mailbox.clear();
        values
    }

    pub unsafe fn upload<T: Pod>(&self, to: Ptr<T>, from: &[T]) -> Result<()> {
        match bytemuck::cast_slice(from) {
            [] => Ok(()),
            // SAFETY: the stream is alive, and the caller keeps the memory valid until its next wait.
            bytes => unsafe { self.device.upload(to.0, bytes, self.queue()) },
        }
    }

    /// `to` is filled once the stream has been synchronised.
    pub unsafe fn start_download<T: Pod>(&self, to: &mut [T], from: Ptr<T>) -> Result<()> {
        match bytemuck::cast_slice_mut(to) {
            [] => Ok(()),
            // SAFETY: the stream is alive, and the caller keeps the memory valid until its next wait.
            bytes => unsafe { self.device.download(bytes, from.0, self.queue()) },
        }
    }

    /// Waits for the queued work, then fills `to`.
    pub unsafe fn download_into<T: Pod>(&self, to: &mut [T], from: Ptr<T>) -> Result<()> {
        // SAFETY: the stream is alive, and the caller keeps the memory valid until its next wait.
        self.settle(|| unsafe { self.start_download(to, from) })
    }

    pub unsafe fn download<T: Pod>(&self, from: Ptr<T>, count: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(count);
        // SAFETY: the stream is alive, and the caller keeps the memory valid until its next wait.
        unsafe { self.download_into(&mut values, from) }?;
        Ok(values)
    }

    pub unsafe fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        // SAFETY: the stream is alive, and the caller keeps the memory valid until its next wait.
        unsafe { self.device.copy(to, from, bytes, self.queue()) }
    }

    pub unsafe fn zero(&self, to: u64, bytes: u64) -> Result<()> {
        // SAFETY: the stream is alive, and the caller keeps the memory valid until its next wait.
        unsafe { self.device.zero(to, bytes, self.queue()) }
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
        // SAFETY: the caller keeps the kernel's memory valid, and `Args` is this kernel's argument type.
        unsafe { self.device.launch(kernel.id, blocks, bytemuck::bytes_of(args), self.queue()) }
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
