//! Buffers that share allocations, so that driver calls do not grow with the number of columns.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::DeviceBuffer;
use crate::error::Result;
use pagelift_device::{Allocation, Stream};

/// A buffer keeps its whole slab alive, so a slab is no larger than this.
const SLAB_BYTES: u64 = 32 << 20;
/// A buffer of this size is worth an allocation of its own.
const LARGE_BYTES: u64 = 4 << 20;

/// An allocation that buffers are ranges of. They may exist before it does.
pub(super) type Slab = Arc<OnceLock<Allocation>>;

#[derive(Debug)]
struct Planned {
    slab: Slab,
    is_zeroed: bool,
    /// The buffers with their padding, in order.
    ranges: Vec<Range<u64>>,
}

/// Buffers that are first reserved, and then allocated together. Until then they have no address.
#[derive(Debug)]
pub struct Slabs {
    planned: Vec<Planned>,
    /// The slabs that small buffers go to: that of junk, and that of zeros.
    open: [Option<usize>; 2],
    guard_bytes: u64,
}

impl Slabs {
    /// `guard_bytes` is the device's.
    pub fn new(guard_bytes: u64) -> Self {
        Self { planned: Vec::new(), open: [None; 2], guard_bytes }
    }

    pub fn reserve(&mut self, bytes: u64) -> DeviceBuffer {
        self.reserve_as(bytes, false)
    }

    /// Its padding is zeroed too.
    pub fn reserve_zeroed(&mut self, bytes: u64) -> DeviceBuffer {
        self.reserve_as(bytes, true)
    }

    fn reserve_as(&mut self, bytes: u64, is_zeroed: bool) -> DeviceBuffer {
        let (padded, open) = (Allocation::pad(bytes), &mut self.open[usize::from(is_zeroed)]);
        let next_start =
            |planned: &Planned| planned.ranges.last().map_or(0, |last| last.end + self.guard_bytes);
        let has_room = |&place: &usize| {
            padded < LARGE_BYTES && next_start(&self.planned[place]) + padded <= SLAB_BYTES
        };
        let place = open.filter(has_room).unwrap_or(self.planned.len());
        if place == self.planned.len() {
            self.planned.push(Planned { slab: Slab::default(), is_zeroed, ranges: Vec::new() });
        }
        if padded < LARGE_BYTES {
            *open = Some(place);
        }
        let planned = &mut self.planned[place];
        let start = next_start(planned);
        planned.ranges.push(start..start + padded);
        DeviceBuffer::in_slab(planned.slab.clone(), start, bytes)
    }

    /// Gives the buffers their addresses, from wherever the stream allocates, and queues the zeroing.
    pub fn allocate(&mut self, stream: &Stream) -> Result<()> {
        self.allocate_with(Stream::allocate, stream)
    }

    /// The same, but never from scratch memory.
    pub fn allocate_output(&mut self, stream: &Stream) -> Result<()> {
        self.allocate_with(Stream::allocate_output, stream)
    }

    fn allocate_with(
        &mut self,
        allocate: fn(&Stream, u64) -> pagelift_device::Result<Allocation>,
        stream: &Stream,
    ) -> Result<()> {
        self.open = [None; 2];
        for Planned { slab, is_zeroed, ranges } in
            self.planned.iter().filter(|planned| planned.slab.get().is_none())
        {
            let memory = allocate(stream, ranges.last().map_or(0, |last| last.end))?;
            let memory = slab.get_or_init(|| memory);
            memory.subdivide(ranges);
            stream.keep_until_wait(slab.clone());
            if *is_zeroed {
                // SAFETY: the range is the allocation, which the stream keeps.
                unsafe { stream.zero(memory.address(), memory.bytes()) }?;
            }
        }
        self.planned.clear();
        Ok(())
    }
}
