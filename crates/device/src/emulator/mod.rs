//! Runs the kernels on the CPU, to test them without a GPU.
//!
//! It is as hostile as a card is allowed to be. Work stays queued until someone waits for it, and
//! streams, blocks and threads then run in an order drawn from a seed. Fresh memory holds junk. A
//! stray or misaligned access, or a barrier that not all threads reach, fails the device.

mod block;
mod memory;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::block::Launcher;
use self::memory::{Memory, Space};
use super::allocator::allocate_from;
use super::{
    Allocation, Calls, Device, DeviceAllocator, Entry, EventHandle, Heap, Kernels, Priority,
    StreamHandle,
};
use crate::abi::KernelId;
use crate::error::{Error, Result};

const MEMORY_BYTES: u64 = 2 << 30;
const MULTIPROCESSORS: u32 = 32;

#[derive(Debug)]
enum Work {
    Write { to: u64, bytes: Vec<u8> },
    Copy { to: u64, from: u64, space: Space, bytes: u64 },
    Zero { to: u64, bytes: u64 },
    Launch { kernel: KernelId, blocks: u32, args: Vec<u8> },
    Record(EventHandle),
}

#[derive(Debug)]
struct State {
    memory: Memory,
    launcher: Launcher,
    entries: HashMap<&'static str, &'static Entry>,
    /// Only streams with work queued.
    queues: BTreeMap<StreamHandle, VecDeque<Work>>,
    random: fastrand::Rng,
    last_handle: usize,
    calls: Calls,
    prepared: HashSet<KernelId>,
    passed_at: HashMap<EventHandle, Instant>,
    /// As on a card, the first failure is permanent.
    failure: Option<String>,
}

impl State {
    fn is_pending(&self, event: EventHandle) -> bool {
        self.queues
            .values()
            .flatten()
            .any(|work| matches!(work, Work::Record(recorded) if *recorded == event))
    }

    /// Runs the next piece of work of any one stream.
    fn step(&mut self) {
        let Some(&stream) = self.random.choice(self.queues.keys()) else { return };
        let work = self.queues.get_mut(&stream).and_then(VecDeque::pop_front);
        self.queues.retain(|_, queue| !queue.is_empty());
        if let (Some(work), None) = (work, &self.failure) {
            self.failure = self.run(work).err();
        }
    }

    fn run(&mut self, work: Work) -> Result<(), String> {
        match work {
            Work::Write { to, bytes } => {
                self.memory.reachable(to, bytes.len() as u64)?.copy_from_slice(&bytes)
            }
            Work::Copy { to, from, space, bytes } => {
                let bytes = self.memory.slice(space, from, bytes)?.to_vec();
                self.run(Work::Write { to, bytes })?;
            }
            Work::Zero { to, bytes } => self.memory.slice(Space::Device, to, bytes)?.fill(0),
            Work::Launch { kernel, blocks, args } => {
                let entry = self.entries.get(kernel.name).ok_or("an unknown kernel")?;
                let result =
                    self.launcher.run(entry, blocks, &args, &self.memory, &mut self.random);
                result.map_err(|message| format!("{}, {message}", kernel.name))?
            }
            Work::Record(event) => drop(self.passed_at.insert(event, Instant::now())),
        }
        Ok(())
    }

    fn run_while(&mut self, is_waiting: impl Fn(&Self) -> bool) -> Result<()> {
        while is_waiting(self) {
            self.step();
        }
        self.failure.clone().map_or(Ok(()), |failure| Err(Error::Device(failure)))
    }

    fn new_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }
}

#[derive(Debug)]
pub struct Emulator(Mutex<State>, Option<Arc<dyn DeviceAllocator>>);

impl Emulator {
    /// An allocator gives host memory.
    pub fn new(
        kernels: &Kernels,
        seed: u64,
        allocator: Option<Arc<dyn DeviceAllocator>>,
    ) -> Result<Self> {
        let launcher = Launcher::new().map_err(|error| Error::Device(error.to_string()))?;
        let random = fastrand::Rng::with_seed(seed);
        Ok(Self(
            Mutex::new(State {
                memory: Memory::default(),
                launcher,
                entries: kernels.entries.iter().copied().collect(),
                queues: BTreeMap::new(),
                random,
                last_handle: 0,
                calls: Calls::default(),
                prepared: kernels.common.iter().copied().collect(),
                passed_at: HashMap::new(),
                failure: None,
            }),
            allocator,
        ))
    }

    fn enqueue(&self, stream: StreamHandle, work: Work) -> Result<()> {
        let mut state = self.0.lock();
        if matches!(&work, Work::Launch { kernel, .. } if !state.prepared.contains(kernel)) {
            state.calls.unprepared_launches += 1;
        }
        let calls = &mut state.calls;
        *if matches!(work, Work::Record(_)) { &mut calls.records } else { &mut calls.launches } +=
            1;
        state.queues.entry(stream).or_default().push_back(work);
        Ok(())
    }
}

impl Device for Emulator {
    fn model(&self) -> Option<&str> {
        None
    }

    fn ordinal(&self) -> Option<usize> {
        None
    }

    fn multiprocessors(&self) -> u32 {
        MULTIPROCESSORS
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(MEMORY_BYTES - self.0.lock().memory.device_bytes())
    }

    fn cached_bytes(&self) -> Result<u64> {
        Ok(0)
    }

    fn trim(&self) -> Result<()> {
        Ok(())
    }

    fn load(&self, kernels: &Kernels, module: &'static str) -> Result<()> {
        if kernels.entries.is_empty() {
            let reason = format!("{module} was built without `--features emulator`");
            return Err(Error::Unavailable { device: "the emulator".into(), reason });
        }
        self.0.lock().entries.extend(kernels.entries.iter().copied());
        Ok(())
    }

    fn allocate(&self, bytes: u64, heap: Heap) -> Result<u64> {
        if let Some(allocator) = self.1.as_deref() {
            let stream =
                if let Heap::Pooled(stream) = heap { stream } else { StreamHandle::DEFAULT };
            return allocate_from(allocator, bytes, stream)
                .inspect(|&address| self.0.lock().memory.adopt(address, bytes));
        }
        let State { memory, calls, .. } = &mut *self.0.lock();
        let earlier_bytes = memory.device_bytes();
        if bytes > MEMORY_BYTES - earlier_bytes {
            return Err(Error::OutOfMemory { bytes });
        }
        calls.allocations += 1;
        calls.peak_bytes = calls.peak_bytes.max(earlier_bytes + bytes);
        let address = memory.allocate(Space::Device, bytes)?;
        // The arena is large and mostly unused; its parts are spoiled as they are lent.
        if heap != Heap::Direct {
            memory.spoil(address, bytes);
        }
        Ok(address)
    }

    unsafe fn free(&self, address: u64, bytes: u64, _heap: Heap, after: Option<StreamHandle>) {
        let mut state = self.0.lock();
        // A failure is permanent, and is reported by the next wait.
        let _ =
            state.run_while(|state| after.is_some_and(|stream| state.queues.contains_key(&stream)));
        state.memory.free(address);
        drop(state);
        if let Some(allocator) = &self.1 {
            // SAFETY: `allocate` took the address from this allocator, and the stream's work has
            // just been run.
            unsafe { allocator.deallocate(address, bytes, after.unwrap_or(StreamHandle::DEFAULT)) };
        }
    }

    unsafe fn recycle(&self, address: u64, bytes: u64) {
        self.0.lock().memory.spoil(address, bytes);
    }

    fn guard_bytes(&self) -> u64 {
        Allocation::PADDING_BYTES
    }

    fn subdivide(&self, address: u64, ranges: &[Range<u64>]) {
        self.0.lock().memory.subdivide(address, ranges);
    }

    fn prepare(&self, kernels: &[KernelId]) {
        self.0.lock().prepared.extend(kernels);
    }

    fn calls(&self) -> Calls {
        self.0.lock().calls
    }

    fn pin(&self, bytes: usize) -> Result<NonNull<u8>> {
        let address = self.0.lock().memory.allocate(Space::Pinned, bytes as u64)?;
        NonNull::new(std::ptr::with_exposed_provenance_mut(address as usize))
            .ok_or(Error::OutOfMemory { bytes: bytes as u64 })
    }

    unsafe fn unpin(&self, memory: NonNull<u8>, _bytes: usize) {
        self.0.lock().memory.free(memory.addr().get() as u64);
    }

    fn create_stream(&self, _priority: Priority) -> Result<StreamHandle> {
        Ok(StreamHandle(self.0.lock().new_handle()))
    }

    unsafe fn destroy_stream(&self, _stream: StreamHandle) {}

    fn synchronize(&self) -> Result<()> {
        self.0.lock().run_while(|state| !state.queues.is_empty())
    }

    fn create_event(&self, _is_timed: bool) -> Result<EventHandle> {
        Ok(EventHandle(self.0.lock().new_handle()))
    }

    unsafe fn destroy_event(&self, event: EventHandle) {
        self.0.lock().passed_at.remove(&event);
    }

    unsafe fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()> {
        self.enqueue(stream, Work::Record(event))
    }

    unsafe fn has_passed(&self, event: EventHandle) -> Result<bool> {
        // Polling makes progress, as it does on a card.
        let mut state = self.0.lock();
        state.step();
        state.run_while(|_| false).map(|()| !state.is_pending(event))
    }

    unsafe fn wait(&self, event: EventHandle) -> Result<()> {
        self.0.lock().run_while(|state| state.is_pending(event))
    }

    unsafe fn time_between(&self, start: EventHandle, end: EventHandle) -> Result<Duration> {
        let passed_at = &self.0.lock().passed_at;
        let times = passed_at.get(&start).zip(passed_at.get(&end));
        times
            .map(|(start, end)| *end - *start)
            .ok_or_else(|| Error::Device("an event has not passed".into()))
    }

    unsafe fn upload(&self, to: u64, from: &[u8], stream: StreamHandle) -> Result<()> {
        let (address, bytes) = (from.as_ptr().addr() as u64, from.len() as u64);
        let is_pinned = self.0.lock().memory.find(Space::Pinned, address, bytes).is_some();
        let work = if is_pinned {
            Work::Copy { to, from: address, space: Space::Pinned, bytes }
        } else {
            Work::Write { to, bytes: from.to_vec() }
        };
        self.enqueue(stream, work)
    }

    unsafe fn download(&self, to: &mut [u8], from: u64, stream: StreamHandle) -> Result<()> {
        let mut state = self.0.lock();
        state.run_while(|state| state.queues.contains_key(&stream))?;
        to.copy_from_slice(state.memory.reachable(from, to.len() as u64).map_err(Error::Device)?);
        Ok(())
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: u64, stream: StreamHandle) -> Result<()> {
        self.enqueue(stream, Work::Copy { to, from, space: Space::Device, bytes })
    }

    unsafe fn zero(&self, to: u64, bytes: u64, stream: StreamHandle) -> Result<()> {
        self.enqueue(stream, Work::Zero { to, bytes })
    }

    unsafe fn launch(
        &self,
        kernel: KernelId,
        blocks: u32,
        args: &[u8],
        stream: StreamHandle,
    ) -> Result<()> {
        self.enqueue(stream, Work::Launch { kernel, blocks, args: args.to_vec() })
    }
}
