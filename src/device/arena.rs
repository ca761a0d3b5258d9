//! The one allocation that all scratch memory comes from, which makes the budget a hard limit.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Allocation, Device, Heap};
use crate::abi::Ptr;
use crate::error::Result;

/// Lends parts of one block of device memory, first come, first served.
///
/// A holder never waits for a second lease, or for its reader to be polled, so every wait ends.
#[derive(Debug)]
pub struct Arena {
    device: Arc<dyn Device>,
    budget: u64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// Allocated by the first lease.
    memory: Option<Allocation>,
    /// In address order.
    lent: Vec<Range<u64>>,
    next_ticket: u64,
    serving: u64,
}

impl State {
    /// The first gap of `bytes`: its place in `lent`, and its offset.
    fn find_gap(&self, bytes: u64, budget: u64) -> Option<(usize, u64)> {
        let starts = std::iter::once(0)
            .chain(self.lent.iter().map(|lent| lent.end.next_multiple_of(Bump::ALIGNMENT)));
        let ends = self.lent.iter().map(|lent| lent.start).chain([budget]);
        let mut gaps = starts.zip(ends).enumerate();
        gaps.find(|(_, (start, end))| start + bytes <= *end)
            .map(|(index, (start, _))| (index, start))
    }
}

impl Arena {
    pub fn new(device: &Arc<dyn Device>, budget: u64) -> Self {
        Self { device: device.clone(), budget, state: Mutex::default(), changed: Condvar::new() }
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    /// Waits until `bytes`, from 1 to the budget, are free.
    pub fn lease(&self, bytes: u64) -> Result<Lease<'_>> {
        assert!((1..=self.budget).contains(&bytes), "the planner keeps leases within the budget");
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        let (index, start) = loop {
            match state.find_gap(bytes, self.budget) {
                Some(gap) if state.serving == ticket => break gap,
                _ => self.changed.wait(&mut state),
            }
        };
        state.serving += 1;
        self.changed.notify_all();

        let memory = match state.memory.take() {
            Some(memory) => memory,
            None => Allocation::new(&self.device, self.budget, Heap::Direct)?,
        };
        let address = state.memory.insert(memory).address() + start;
        state.lent.insert(index, start..start + bytes);
        let arena_bytes_in_use = state.lent.iter().map(|lent| lent.end - lent.start).sum();
        drop(state);
        // SAFETY: the range is inside the arena, and its last holder's work has finished.
        unsafe { self.device.recycle(address, bytes) };
        Ok(Lease { arena: self, start, address, bytes, arena_bytes_in_use })
    }

    /// Gives the memory back to the device, unless some of it is in use.
    pub fn trim(&self) {
        let mut state = self.state.lock();
        if state.lent.is_empty() {
            state.memory = None;
        }
    }
}

/// A part of the arena. The work that uses it must have finished before it is dropped.
#[derive(Debug)]
pub struct Lease<'a> {
    arena: &'a Arena,
    start: u64,
    address: u64,
    bytes: u64,
    /// By all leases, just after this one was granted.
    pub arena_bytes_in_use: u64,
}

impl Lease<'_> {
    pub fn bump(&self) -> Bump {
        Bump::new(self.address, self.bytes)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.arena.state.lock().lent.retain(|lent| lent.start != self.start);
        self.arena.changed.notify_all();
    }
}

/// Cuts aligned arrays off the front of a range of device memory.
#[derive(Debug, Clone, Copy)]
pub struct Bump {
    next: u64,
    end: u64,
}

impl Bump {
    pub const ALIGNMENT: u64 = 32;

    pub fn new(address: u64, bytes: u64) -> Self {
        let end = address.saturating_add(bytes);
        Self { next: address.next_multiple_of(Self::ALIGNMENT).min(end), end }
    }

    /// What `take::<T>(count)` uses up.
    pub const fn size_of<T>(count: u64) -> u64 {
        (count * size_of::<T>() as u64).next_multiple_of(Self::ALIGNMENT)
    }

    /// Null for a count of zero. The caller has made sure that there is room.
    pub fn take<T>(&mut self, count: u64) -> Ptr<T> {
        let (address, bytes) = (self.next, Self::size_of::<T>(count));
        assert!(bytes <= self.remaining(), "scratch memory was sized too small");
        self.next += bytes;
        if count == 0 { Ptr::NULL } else { Ptr::at(address) }
    }

    pub fn position(&self) -> u64 {
        self.next
    }

    pub fn remaining(&self) -> u64 {
        self.end - self.next
    }
}
