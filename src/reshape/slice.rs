//! Copies consecutive rows of an array, because a `DeviceArray` has no offset.

use std::ops::Range;

use arrow::array::{ArrayData, MutableArrayData};
use arrow::datatypes::DataType;

use super::join::{join_bits, join_bytes};
use super::place;
use crate::abi::Ptr;
use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer};
use crate::device::Stream;
use crate::error::Result;
use crate::plan::Slots;

/// What offsets, views and keys point to is shared. `stream` is `None` on the CPU device.
pub fn slice_batch(
    batch: &DeviceBatch,
    rows: Range<usize>,
    stream: Option<&Stream>,
) -> Result<DeviceBatch> {
    let columns = batch.columns.iter().map(|column| match stream {
        Some(stream) => slice(column, rows.start as u64..rows.end as u64, stream),
        None => slice_on_host(column, rows.clone()).map(|data| DeviceArray::from_host(&data)),
    });
    Ok(DeviceBatch {
        schema: batch.schema.clone(),
        columns: columns.collect::<Result<_>>()?,
        num_rows: rows.len(),
    })
}

fn slice_on_host(array: &DeviceArray, rows: Range<usize>) -> Result<ArrayData> {
    let whole = array.to_data()?;
    let mut part = MutableArrayData::new(vec![&whole], false, rows.len());
    part.try_extend(0, rows.start, rows.end)?;
    Ok(part.freeze())
}

fn slice(array: &DeviceArray, rows: Range<u64>, stream: &Stream) -> Result<DeviceArray> {
    if let DataType::RunEndEncoded(..) = array.data_type {
        return place(&slice_on_host(array, rows.start as usize..rows.end as usize)?, Some(stream));
    }
    let mut part = DeviceArray { len: (rows.end - rows.start) as usize, ..array.clone() };
    part.null_count = array.null_count.min(part.len);
    if let Some(validity) = &array.validity {
        let (bits, ones) = slice_and_count(validity, rows.clone(), stream)?;
        (part.validity, part.null_count) = (Some(bits), part.len - ones as usize);
    }
    for ((to, from), slots) in
        part.buffers.iter_mut().zip(&array.buffers).zip(Slots::of(&array.data_type))
    {
        let bytes = |start| std::iter::once(from.span().slice(start..slots.bytes(rows.end)));
        *to = match slots {
            Slots::Bits => {
                join_bits(std::iter::once((Some(from), rows.clone())), Ptr::NULL, stream)
            }
            Slots::Bytes(width) => join_bytes(bytes(rows.start * width), stream),
            Slots::Offsets(width) => join_bytes(bytes(rows.start * u64::from(width)), stream),
        }?;
    }
    if let Some(per_row) = Slots::child_rows(&array.data_type) {
        let children = array
            .children
            .iter()
            .map(|child| slice(child, rows.start * per_row..rows.end * per_row, stream));
        part.children = children.collect::<Result<_>>()?;
    }
    Ok(part)
}

fn slice_and_count(
    bitmap: &DeviceBuffer,
    bits: Range<u64>,
    stream: &Stream,
) -> Result<(DeviceBuffer, u64)> {
    let ones = stream.allocate(size_of::<u64>() as u64)?;
    // SAFETY: the counter outlives the wait.
    stream.settle(|| unsafe {
        stream.zero(ones.address(), ones.bytes())?;
        let part = join_bits(std::iter::once((Some(bitmap), bits)), ones.ptr(), stream)?;
        Ok((part, stream.download(ones.ptr(), 1)?[0]))
    })
}
