//! Turns lists with offsets into Arrow's other kinds of list.

use arrow::datatypes::DataType;
use bytemuck::Zeroable;

use super::blocks;
use super::{DeviceArray, DeviceBuffer};
use crate::abi::arrow::{ListArgs, SlotKind, SpreadArgs};
use crate::abi::kernel;
use crate::error::{Error, Result};
use crate::format::limits::MAX_OUTPUT_BYTES;
use crate::schema::Slots;
use pagelift_device::Stream;

/// The sizes of a list view.
pub fn list_sizes(
    offsets: &DeviceBuffer,
    offset_bytes: u32,
    stream: &Stream,
) -> Result<DeviceBuffer> {
    let sizes = stream.allocate(offsets.len() - u64::from(offset_bytes))?;
    let count = sizes.bytes() / u64::from(offset_bytes);
    let args = ListArgs {
        offsets: offsets.ptr(),
        sizes: sizes.ptr(),
        count,
        offset_bytes,
        ..Zeroable::zeroed()
    };
    // SAFETY: there is a size for each list, and both buffers outlive the wait.
    stream.settle(|| unsafe { stream.launch(kernel::measure_lists, blocks(count), &args) })?;
    Ok(DeviceBuffer::new(sizes))
}

/// Whether the offsets give each valid list `fixed_size` items, and each other none.
pub fn has_fixed_sizes(
    offsets: &DeviceBuffer,
    offset_bytes: u32,
    validity: Option<&DeviceBuffer>,
    fixed_size: u32,
    stream: &Stream,
) -> Result<bool> {
    let misfits = stream.allocate(size_of::<u32>() as u64)?;
    let args = ListArgs {
        offsets: offsets.ptr(),
        validity: DeviceBuffer::ptr_or_null(validity),
        misfits: misfits.ptr(),
        count: offsets.len() / u64::from(offset_bytes) - 1,
        offset_bytes,
        fixed_size,
        ..Zeroable::zeroed()
    };
    // SAFETY: the buffers are those of `count` lists, and outlive the wait.
    stream.settle(|| unsafe {
        stream.zero(misfits.address(), misfits.bytes())?;
        stream.launch(kernel::measure_lists, blocks(args.count), &args)?;
        Ok(stream.download(args.misfits, 1)? == [0])
    })
}

/// Inserts null items for the null lists of a fixed size, which Parquet stores without any.
/// `offsets` has 32 bits and has passed [`has_fixed_sizes`], and `fixed_size` is above zero.
pub fn spread(
    items: DeviceArray,
    offsets: &DeviceBuffer,
    fixed_size: u64,
    column: &str,
    stream: &Stream,
) -> Result<DeviceArray> {
    let lists = offsets.len() / size_of::<u32>() as u64 - 1;
    Spreading { offsets, lists, fixed_size, column, stream }.array(items, 1)
}

struct Spreading<'a> {
    offsets: &'a DeviceBuffer,
    lists: u64,
    fixed_size: u64,
    column: &'a str,
    stream: &'a Stream,
}

impl Spreading<'_> {
    /// `array` has `per_item` rows for each item.
    fn array(&self, mut array: DeviceArray, per_item: u64) -> Result<DeviceArray> {
        if per_item == 0 {
            return Ok(array);
        }
        if array.data_type != DataType::Null {
            array.validity = Some(self.buffer(array.validity.as_ref(), Slots::Bits, per_item)?);
        }
        for (buffer, slots) in array.buffers.iter_mut().zip(Slots::of(&array.data_type)) {
            *buffer = self.buffer(Some(buffer), slots, per_item)?;
        }
        if let Some(per_row) = Slots::child_rows(&array.data_type) {
            let children = array
                .children
                .into_iter()
                .map(|child| self.array(child, per_item.saturating_mul(per_row)));
            array.children = children.collect::<Result<_>>()?;
        }
        let len = self.count(per_item)? as usize;
        Ok(DeviceArray { len, null_count: array.null_count + (len - array.len), ..array })
    }

    fn count(&self, per_item: u64) -> Result<u64> {
        let count = self.lists.saturating_mul(self.fixed_size).saturating_mul(per_item);
        (count <= MAX_OUTPUT_BYTES)
            .then_some(count)
            .ok_or_else(|| Error::TooLarge { column: self.column.into() })
    }

    fn buffer(
        &self,
        from: Option<&DeviceBuffer>,
        slots: Slots,
        rows_per_item: u64,
    ) -> Result<DeviceBuffer> {
        let (kind, per_item, offset_bytes) = match slots {
            Slots::Bits => (SlotKind::Bit, rows_per_item, 0),
            Slots::Bytes(width) => (SlotKind::Bytes, rows_per_item.saturating_mul(width), 0),
            Slots::Offsets(width) => (SlotKind::Offset, rows_per_item, width),
        };
        let count = self.count(per_item)?;
        let to = self.stream.allocate(slots.bytes(self.count(rows_per_item)?))?;
        let (list_offsets, per_list) = (self.offsets.ptr(), self.fixed_size * per_item);
        let args = SpreadArgs {
            list_offsets,
            from: DeviceBuffer::ptr_or_null(from),
            to: to.ptr(),
            count,
            per_item,
            per_list,
            kind,
            offset_bytes,
        };
        let threads = if count == 0 { 0 } else { count + 1 };
        // SAFETY: `from` has the slots of the items that the offsets count, and `to` those of all.
        self.stream.settle(|| unsafe {
            self.stream.launch(kernel::spread_items, blocks(threads), &args)
        })?;
        Ok(DeviceBuffer::new(to))
    }
}
