//! The one allocation that all scratch memory comes from, which makes the budget a hard limit.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Allocation, Device, Heap};
use crate::abi::Ptr;
use crate::error::Result;

/// Lends parts of one block of device memory, first come, first served.
///
/// Every wait ends. No holder waits for its reader to be polled. Only the holder of a first part
/// waits for another lease; it goes before all others, and the lower half of the arena, where no
/// first part lies, has room for it.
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
    /// The line of those who hold nothing, and that of the holders of first parts.
    lines: [Line; 2],
}

#[derive(Debug, Default)]
struct Line {
    next_ticket: u64,
    serving: u64,
}

/// Which part of a wave's scratch a lease is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Portion {
    All,
    /// It takes up to a quarter of the budget.
    First,
    /// It takes up to half of the budget.
    Rest,
}

impl State {
    /// The lowest gap of `bytes`, or for a first part the highest: its place in `lent`, and its offset.
    fn find_gap(&self, bytes: u64, portion: Portion, budget: u64) -> Option<(usize, u64)> {
        let gap = |index: usize| {
            let start = index
                .checked_sub(1)
                .map_or(0, |before| self.lent[before].end.next_multiple_of(Bump::ALIGNMENT));
            let end = self.lent.get(index).map_or(budget, |lent| lent.start);
            (start + bytes <= end).then_some((index, start..end))
        };
        let mut gaps = (0..=self.lent.len()).filter_map(gap);
        if portion != Portion::First {
            return gaps.next().map(|(index, gap)| (index, gap.start));
        }
        let highest = gaps
            .next_back()
            .map(|(index, gap)| (index, (gap.end - bytes) / Bump::ALIGNMENT * Bump::ALIGNMENT));
        highest.filter(|(_, start)| *start >= budget / 2)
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
        self.lease_portion(bytes, Portion::All)
    }

    pub fn lease_portion(&self, bytes: u64, portion: Portion) -> Result<Lease<'_>> {
        assert!((1..=self.budget).contains(&bytes), "the planner keeps leases within the budget");
        let (mut state, line) = (self.state.lock(), usize::from(portion == Portion::Rest));
        let ticket = state.lines[line].next_ticket;
        state.lines[line].next_ticket += 1;
        let (index, start) = loop {
            let is_next = state.lines[line].serving == ticket
                && state.lines[line + 1..].iter().all(|ahead| ahead.serving == ahead.next_ticket);
            match state.find_gap(bytes, portion, self.budget) {
                Some(gap) if is_next => break gap,
                _ => self.changed.wait(&mut state),
            }
        };
        state.lines[line].serving += 1;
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

impl<'a> Lease<'a> {
    pub fn arena(&self) -> &'a Arena {
        self.arena
    }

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

    /// Takes bytes from the far end, and returns their address. The caller has made sure that there
    /// is room.
    pub(crate) fn take_last(&mut self, bytes: u64) -> u64 {
        assert!(bytes <= self.remaining(), "scratch memory was sized too small");
        self.end = (self.end - bytes) / Self::ALIGNMENT * Self::ALIGNMENT;
        self.end
    }

    /// Gives back all that [`Self::take`] has given since an earlier [`Self::position`].
    pub(crate) fn rewind(&mut self, position: u64) {
        self.next = position;
    }

    pub fn position(&self) -> u64 {
        self.next
    }

    pub fn remaining(&self) -> u64 {
        self.end - self.next
    }
}
