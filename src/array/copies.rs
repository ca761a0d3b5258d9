//! New buffers from ranges of others. They are planned one by one, and made in one launch.

use std::ops::Range;

use bytemuck::Zeroable;

use super::{DeviceArray, DeviceBuffer, DeviceSpan, Slabs};
use crate::abi::arrow::{COPY_BLOCK_BYTES, CopyKind, CopyTask, CountTask};
use crate::abi::{Ptr, kernel};
use crate::error::Result;
use pagelift_device::{Stream, Table};

/// The null count of an array whose bitmap has not been written yet; see [`count_nulls`].
pub const UNCOUNTED: usize = usize::MAX;
pub(super) const VIEW_BYTES: u64 = 16;

/// Some offsets of a buffer, and what is added to each.
#[derive(Debug, Clone)]
pub struct ShiftedOffsets<'a> {
    pub buffer: &'a DeviceBuffer,
    pub places: Range<u64>,
    pub shift: u64,
}

/// The buffers that its methods return have no contents before [`Self::launch`].
#[derive(Debug)]
pub struct Copies {
    pub slabs: Slabs,
    /// Their `to` counts from the start of a target.
    table: Table<CopyTask>,
    /// Each buffer that is written, and where its tasks end in the table.
    targets: Vec<(DeviceBuffer, usize)>,
}

impl Copies {
    pub fn new(stream: &Stream) -> Self {
        Self {
            slabs: Slabs::new(stream.guard_bytes()),
            table: Table::default(),
            targets: Vec::new(),
        }
    }

    fn push(&mut self, task: CopyTask, bytes: u64) {
        if bytes > 0 {
            self.table.push(task, bytes.div_ceil(COPY_BLOCK_BYTES.into()));
        }
    }

    /// Makes `target` the buffer of the tasks that have none yet.
    fn close(&mut self, target: DeviceBuffer) -> DeviceBuffer {
        self.targets.push((target.clone(), self.table.tasks.len()));
        target
    }

    pub fn join_bytes(&mut self, spans: impl IntoIterator<Item = DeviceSpan>) -> DeviceBuffer {
        let mut done = 0;
        for span in spans {
            let (from, to, count) = (Ptr::at(span.address()), Ptr::at(done), span.len());
            self.push(
                CopyTask { from, to, count, kind: CopyKind::Bytes, ..Zeroable::zeroed() },
                count,
            );
            done += count;
        }
        let joined = self.slabs.reserve(done);
        self.close(joined)
    }

    /// Joins ranges of bitmaps; `None` is all ones.
    pub fn join_bits<'a>(
        &mut self,
        ranges: impl IntoIterator<Item = (Option<&'a DeviceBuffer>, Range<u64>)>,
    ) -> DeviceBuffer {
        let mut done = 0;
        for (bitmap, bits) in ranges {
            let count = bits.end - bits.start;
            let task = CopyTask {
                from: bitmap
                    .map_or(Ptr::NULL, |bitmap| bitmap.ptr().add(4 * (bits.start / 32) as usize)),
                to: Ptr::at(4 * (done / 32)),
                count,
                from_bit: (bits.start % 32) as u32,
                to_bit: (done % 32) as u32,
                kind: CopyKind::Bits,
                ..Zeroable::zeroed()
            };
            self.push(task, count.div_ceil(8));
            done += count;
        }
        let joined = self.slabs.reserve_zeroed(done.div_ceil(8));
        self.close(joined)
    }

    /// Returns how many bytes it writes.
    fn push_offsets(&mut self, offsets: ShiftedOffsets, width: u64, to: u64) -> u64 {
        let ShiftedOffsets { buffer, places, shift } = offsets;
        let (from, count) =
            (buffer.ptr().add((places.start * width) as usize), places.end - places.start);
        let kind = if width == size_of::<i32>() as u64 {
            CopyKind::Offsets
        } else {
            CopyKind::LargeOffsets
        };
        self.push(
            CopyTask { from, to: Ptr::at(to), count, shift, kind, ..Zeroable::zeroed() },
            count * width,
        );
        count * width
    }

    /// Each range is that of some rows, so the offset behind the last of all is copied too.
    pub fn join_offsets<'a>(
        &mut self,
        ranges: impl IntoIterator<Item = ShiftedOffsets<'a>>,
        width: u32,
    ) -> DeviceBuffer {
        let (mut ranges, mut done) = (ranges.into_iter().peekable(), 0);
        while let Some(mut offsets) = ranges.next() {
            offsets.places.end += u64::from(ranges.peek().is_none());
            done += self.push_offsets(offsets, width.into(), done);
        }
        let joined = self.slabs.reserve(done);
        self.close(joined)
    }

    /// Changes offsets where they are.
    pub fn shift_in_place(&mut self, offsets: ShiftedOffsets, width: u32) {
        let (buffer, to) = (offsets.buffer.clone(), offsets.places.start * u64::from(width));
        self.push_offsets(offsets, width.into(), to);
        self.close(buffer);
    }

    /// Joins rows of view arrays, each of whose data buffers follow those of the arrays before.
    pub fn join_views<'a>(
        &mut self,
        ranges: impl IntoIterator<Item = (&'a DeviceArray, Range<u64>)>,
    ) -> DeviceBuffer {
        let (mut done, mut shift) = (0, 0);
        for (array, rows) in ranges {
            let (from, count) = (
                array.buffers[0].ptr().add((rows.start * VIEW_BYTES) as usize),
                rows.end - rows.start,
            );
            let task = CopyTask {
                from,
                to: Ptr::at(done),
                count,
                shift,
                kind: CopyKind::Views,
                ..Zeroable::zeroed()
            };
            self.push(task, count * VIEW_BYTES);
            done += count * VIEW_BYTES;
            shift += array.buffers.len() as u64 - 1;
        }
        let joined = self.slabs.reserve(done);
        self.close(joined)
    }

    /// Allocates the buffers, unless they have been, and queues the copies.
    ///
    /// # Safety
    /// The ranges that were given lie inside their buffers, which outlive the stream's next wait.
    pub unsafe fn launch(mut self, stream: &Stream) -> Result<()> {
        self.slabs.allocate(stream)?;
        let mut first = 0;
        for (target, end) in &self.targets {
            let address = target.span().address();
            for task in &mut self.table.tasks[std::mem::replace(&mut first, *end)..*end] {
                task.to.0 += address;
            }
        }
        // SAFETY: each target was sized by its tasks, and the stream keeps its slab.
        Ok(unsafe { self.table.launch(kernel::copy_ranges, stream) }.map(drop)?)
    }
}

/// Works out each null count that is [`UNCOUNTED`], at any depth, after the work that is queued.
pub fn count_nulls(arrays: &mut [DeviceArray], stream: &Stream) -> Result<()> {
    fn visit(arrays: &mut [DeviceArray], uncounted: &mut impl FnMut(&mut DeviceArray)) {
        for array in arrays {
            if array.null_count == UNCOUNTED {
                uncounted(array);
            }
            visit(&mut array.children, uncounted);
        }
    }

    let mut table = Table::default();
    visit(arrays, &mut |array| {
        let (bits, count) = (DeviceBuffer::ptr_or_null(array.validity.as_ref()), array.len as u64);
        table.push(
            CountTask { bits, count, ones: 0 },
            count.div_ceil(8 * u64::from(COPY_BLOCK_BYTES)),
        );
    });
    if table.tasks.is_empty() {
        return Ok(());
    }
    // SAFETY: an uncounted array has a bit for each row, and is borrowed until after the wait.
    let mut counted = unsafe { table.run(kernel::count_ones, stream) }?.into_iter();
    visit(arrays, &mut |array| {
        array.null_count = counted.next().map_or(0, |task| (task.count - task.ones) as usize);
        array.validity.take_if(|_| array.null_count == 0);
    });
    Ok(())
}
