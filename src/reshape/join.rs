//! Joins arrays end to end.

use std::ops::Range;

use arrow::datatypes::DataType;

use super::blocks;
use crate::abi::Ptr;
use crate::abi::arrow::{BitsArgs, ShiftArgs};
use crate::abi::kernel;
use crate::array::{DeviceArray, DeviceBuffer, DeviceSpan};
use crate::device::Stream;
use crate::error::Result;
use crate::schema::Slots;

/// Joins ranges of bitmaps; `None` is all ones. The ones are added to `ones`, unless it is null.
pub fn join_bits<'a>(
    parts: impl Iterator<Item = (Option<&'a DeviceBuffer>, Range<u64>)> + Clone,
    ones: Ptr<u64>,
    stream: &Stream,
) -> Result<DeviceBuffer> {
    let joined = stream
        .allocate(parts.clone().map(|(_, bits)| bits.end - bits.start).sum::<u64>().div_ceil(8))?;
    // SAFETY: the parts add up to `joined`, and all buffers outlive the wait.
    stream.settle(|| unsafe {
        stream.zero(joined.address(), joined.padded_bytes())?;
        parts.into_iter().try_fold(0, |to_bit, (from, bits)| {
            let count = bits.end - bits.start;
            let args = BitsArgs {
                from: DeviceBuffer::ptr_or_null(from),
                to: joined.ptr(),
                ones,
                from_bit: bits.start,
                to_bit,
                count,
            };
            stream
                .launch(kernel::copy_bits, blocks(count.div_ceil(32)), &args)
                .map(|()| to_bit + count)
        })
    })?;
    Ok(DeviceBuffer::new(joined))
}

pub fn join_bytes(
    parts: impl Iterator<Item = DeviceSpan> + Clone,
    stream: &Stream,
) -> Result<DeviceBuffer> {
    let joined = stream.allocate(parts.clone().map(DeviceSpan::len).sum())?;
    // SAFETY: as above.
    stream.settle(|| unsafe {
        parts.filter(|part| !part.is_empty()).try_fold(joined.address(), |to, part| {
            stream.copy(to, part.address(), part.len()).map(|()| to + part.len())
        })
    })?;
    Ok(DeviceBuffer::new(joined))
}

/// Each part has offsets that count from the start of its own items, and the number of those. Items
/// before a part's first offset continue the last row of the part before.
pub fn join_offsets<'a>(
    parts: impl Iterator<Item = (&'a DeviceBuffer, u64)> + Clone,
    offset_bytes: u32,
    stream: &Stream,
) -> Result<DeviceBuffer> {
    let width = u64::from(offset_bytes);
    let joined = stream
        .allocate(parts.clone().map(|(offsets, _)| offsets.len() - width).sum::<u64>() + width)?;
    // SAFETY: as above. A part's last offset is overwritten by the first of the next.
    stream.settle(|| unsafe {
        parts.into_iter().try_fold((joined.address(), 0), |(to, shift), (offsets, items)| {
            let args = ShiftArgs {
                from: offsets.ptr(),
                to: Ptr::at(to),
                shift,
                count: offsets.len() / width,
                offset_bytes,
                unused: 0,
            };
            stream
                .launch(kernel::shift_offsets, blocks(args.count), &args)
                .map(|()| (to + offsets.len() - width, shift + items))
        })
    })?;
    Ok(DeviceBuffer::new(joined))
}

/// Joins arrays of one type without children, of which there is at least one. Offsets fit their
/// type, and views already count their buffers across all parts.
pub fn concat(mut parts: Vec<DeviceArray>, stream: &Stream) -> Result<DeviceArray> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let (data_type, rows) = (parts[0].data_type.clone(), |part: &DeviceArray| 0..part.len as u64);
    let join_buffer =
        |index: usize| join_bytes(parts.iter().map(|part| part.buffers[index].span()), stream);
    let buffers = match Slots::of(&data_type)[..] {
        [Slots::Bits] => vec![join_bits(
            parts.iter().map(|part| (part.buffers.first(), rows(part))),
            Ptr::NULL,
            stream,
        )?],
        [Slots::Offsets(width)] => {
            let offsets = parts.iter().map(|part| (&part.buffers[0], part.buffers[1].len()));
            vec![join_offsets(offsets, width, stream)?, join_buffer(1)?]
        }
        [] => Vec::new(),
        _ => [join_buffer(0)?]
            .into_iter()
            .chain(parts.iter().flat_map(|part| part.buffers[1..].to_vec()))
            .collect(),
    };
    let null_count = parts.iter().map(|part| part.null_count).sum();
    let join_validity = || {
        join_bits(parts.iter().map(|part| (part.validity.as_ref(), rows(part))), Ptr::NULL, stream)
    };
    Ok(DeviceArray {
        len: parts.iter().map(|part| part.len).sum(),
        null_count,
        validity: (null_count > 0 && data_type != DataType::Null)
            .then(join_validity)
            .transpose()?,
        buffers,
        children: Vec::new(),
        data_type,
    })
}
