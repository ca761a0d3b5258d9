//! New buffers whose contents follow from a few values. They are planned one by one, and on a card
//! made in one launch.

use std::ops::Range;

use arrow::buffer::MutableBuffer;
use arrow::util::bit_util::set_bit;
use bytemuck::Zeroable;

use super::{DeviceBuffer, Slabs};
use crate::abi::arrow::{FILL_BLOCK_ITEMS, FillKind, FillTask};
use crate::abi::{Ptr, kernel};
use crate::error::Result;
use pagelift_device::{Stream, Table};

/// The contents of a range of a buffer.
#[derive(Debug, Clone)]
pub enum Fill<'a> {
    /// Integers of this width that count up from `first`.
    Integers {
        places: Range<u64>,
        width: u32,
        first: u64,
        step: u64,
    },
    /// These bytes, again and again.
    Bytes {
        places: Range<u64>,
        pattern: &'a [u8],
    },
    Ones(Range<u64>),
}

impl Fill<'_> {
    fn write(self, to: &mut [u8]) {
        match self {
            Self::Integers { places, width, first, step } => {
                let slots = to.chunks_exact_mut(width as usize).skip(places.start as usize);
                for (number, slot) in (0..places.end - places.start).zip(slots) {
                    let value = first.wrapping_add(number.wrapping_mul(step));
                    slot.copy_from_slice(&value.to_le_bytes()[..slot.len()]);
                }
            }
            Self::Bytes { places, pattern } => {
                let bytes = &mut to[places.start as usize..places.end as usize];
                for slot in bytes.chunks_exact_mut(pattern.len().max(1)) {
                    slot.copy_from_slice(pattern);
                }
            }
            Self::Ones(bits) => bits.for_each(|bit| set_bit(to, bit as usize)),
        }
    }
}

/// On a card, the buffers that it returns have no contents before [`Self::launch`].
#[derive(Debug)]
pub struct Fills<'a> {
    /// `None` on the CPU device.
    pub stream: Option<&'a Stream>,
    slabs: Slabs,
    /// Their patterns count from the start of `patterns`.
    table: Table<FillTask>,
    /// The buffer of each task.
    targets: Vec<DeviceBuffer>,
    patterns: Vec<u8>,
}

impl<'a> Fills<'a> {
    pub fn new(stream: Option<&'a Stream>) -> Self {
        let slabs = Slabs::new(stream.map_or(0, Stream::guard_bytes));
        Self { stream, slabs, table: Table::default(), targets: Vec::new(), patterns: Vec::new() }
    }

    /// A buffer of zeros, apart from these ranges.
    ///
    /// # Panics
    /// If a range is not inside it.
    pub fn buffer<'b>(
        &mut self,
        bytes: u64,
        fills: impl IntoIterator<Item = Fill<'b>>,
    ) -> DeviceBuffer {
        if self.stream.is_none() {
            let mut buffer = MutableBuffer::from_len_zeroed(bytes as usize);
            fills.into_iter().for_each(|fill| fill.write(&mut buffer));
            return DeviceBuffer::from_host(buffer.into());
        }
        let buffer = self.slabs.reserve_zeroed(bytes);
        for fill in fills {
            let blank = FillTask::zeroed();
            let (places, item_bits, task) = match fill {
                Fill::Integers { places, width, first, step } => (
                    places,
                    8 * width,
                    FillTask { kind: FillKind::Integers, width, first, step, ..blank },
                ),
                Fill::Bytes { places, pattern } => {
                    let (at, width) = (Ptr::at(self.patterns.len() as u64), pattern.len() as u32);
                    self.patterns.extend(pattern);
                    (places, 8, FillTask { kind: FillKind::Bytes, pattern: at, width, ..blank })
                }
                Fill::Ones(places) => (places, 1, FillTask { kind: FillKind::Ones, ..blank }),
            };
            assert!((places.end * u64::from(item_bits)).div_ceil(8) <= bytes, "a fill is too long");
            let (start, count) = (places.start, places.end - places.start);
            let items = if item_bits == 1 { places.end.div_ceil(32) - start / 32 } else { count };
            self.table
                .push(FillTask { start, count, ..task }, items.div_ceil(FILL_BLOCK_ITEMS.into()));
            self.targets.push(buffer.clone());
        }
        buffer
    }

    /// A buffer of a few bytes.
    pub fn copy(&mut self, pattern: &[u8]) -> DeviceBuffer {
        let bytes = pattern.len() as u64;
        self.buffer(bytes, [Fill::Bytes { places: 0..bytes, pattern }])
    }

    /// Allocates the buffers, and queues their filling. The stream keeps them until its next wait.
    pub fn launch(mut self) -> Result<()> {
        let Some(stream) = self.stream else { return Ok(()) };
        self.slabs.allocate(stream)?;
        let patterns = if self.patterns.is_empty() {
            Ptr::NULL
        } else {
            stream.send_temporary(&self.patterns, &[0u8; 0])?.0
        };
        for (task, target) in self.table.tasks.iter_mut().zip(&self.targets) {
            (task.to, task.pattern) = (target.ptr(), patterns.add(task.pattern.0 as usize));
        }
        // SAFETY: `buffer` has checked each range, and the stream keeps the slabs and the patterns.
        Ok(unsafe { self.table.launch(kernel::fill_ranges, stream) }.map(drop)?)
    }
}
