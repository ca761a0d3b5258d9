//! Builds a dictionary array on the device, where the stored dictionary will not serve.

use std::ops::Range;

use arrow::datatypes::DataType;
use bytemuck::Zeroable;

use crate::abi::Ptr;
use crate::abi::decode::{Distinct, EncodeArgs};
use crate::abi::kernel::{self, BLOCK_THREADS};
use crate::array::{DeviceArray, DeviceBuffer};
use crate::error::{Error, Result};
use crate::scan::{Chunk, Page};
use crate::schema::Slots;
use pagelift_device::{Allocation, Arena, Bump, Stream};

/// How many entries keys of this type can tell apart.
fn max_entries(key_type: &DataType) -> u32 {
    let bits = 8 * key_type.primitive_width().unwrap_or(1) as u32
        - u32::from(key_type.is_signed_integer());
    1 << bits.min(31)
}

/// The stored dictionary, if it has entries, keys can name them all, and these pages all use it.
pub fn stored_dictionary(chunk: &Chunk, places: Range<usize>, key_type: &DataType) -> Option<Page> {
    chunk.dictionary.filter(|page| {
        (1..=max_entries(key_type)).contains(&page.header.values)
            && chunk.pages[places].iter().all(|page| page.is_skipped() || page.header.has_indices())
    })
}

/// Turns `values` into an array of a dictionary type, and raises the arena's peak. Without an arena,
/// `stream` allocates from a lease already. For a dictionary of views, the values have offsets.
pub fn build(
    column: &str,
    data_type: &DataType,
    values: DeviceArray,
    stream: &Stream,
    arena: Option<(&Arena, &mut u64)>,
) -> Result<DeviceArray> {
    let DataType::Dictionary(key_type, entry_type) = data_type else { return Ok(values) };
    let makes_views = matches!(**entry_type, DataType::Utf8View | DataType::BinaryView);
    // Each limit here is met by cutting the batch.
    let too_large = || Error::TooLarge { column: column.into() };
    if values.len > i32::MAX as usize {
        return Err(too_large());
    }
    let (rows, max_entries) = (values.len as u32, max_entries(key_type));
    let blocks = rows.div_ceil(BLOCK_THREADS);
    let table_slots = (2 * u64::from(rows.min(max_entries))).next_power_of_two();
    let zeroed_bytes = Bump::size_of::<u32>(table_slots) + Bump::size_of::<u32>(1);
    let scratch_bytes = zeroed_bytes + Bump::size_of::<Distinct>(u64::from(blocks) + 1);
    let (mut scratch, _lease) = match arena {
        None => (Bump::new(stream.allocate(scratch_bytes)?.address(), scratch_bytes), None),
        Some((arena, _)) if scratch_bytes > arena.budget() => return Err(Error::OutOfRoom),
        Some((arena, peak)) => {
            let lease = arena.lease(scratch_bytes)?;
            *peak = lease.arena_bytes_in_use.max(*peak);
            (lease.bump(), Some(lease))
        }
    };

    let has_offsets = values.buffers.len() == 2;
    let mut args = EncodeArgs {
        validity: DeviceBuffer::ptr_or_null(values.validity.as_ref()),
        offsets: DeviceBuffer::ptr_or_null(values.buffers.first().filter(|_| has_offsets)),
        values: DeviceBuffer::ptr_or_null(values.buffers.last()),
        table: scratch.take(table_slots),
        entries: scratch.take(1),
        distinct: scratch.take(u64::from(blocks) + 1),
        rows,
        width: (values.buffers[0].len() / (u64::from(rows) + u64::from(has_offsets)).max(1)) as u32,
        key_bytes: key_type.primitive_width().unwrap_or_default() as u32,
        max_entries,
        table_mask: (table_slots - 1) as u32,
        makes_views: makes_views.into(),
        ..Zeroable::zeroed()
    };
    // SAFETY: the arguments point into the lease and `values`, which outlive the wait.
    let (entries, distinct) = stream.settle(|| unsafe {
        stream.zero(args.table.0, zeroed_bytes)?;
        stream.launch(kernel::insert_values, blocks, &args)?;
        stream.launch(kernel::count_distinct, blocks, &args)?;
        stream.launch(kernel::place_distinct, 1, &args)?;
        Ok::<_, Error>((
            stream.download(args.entries, 1)?[0],
            stream.download(args.distinct.add(blocks as usize), 1)?[0],
        ))
    })?;
    if entries > max_entries {
        return Err(too_large());
    }

    let keys = stream.allocate(u64::from(rows) * u64::from(args.key_bytes))?;
    let slot_bytes = || Slots::of(entry_type)[0].bytes(distinct.count);
    let offsets = has_offsets.then(|| stream.allocate(slot_bytes())).transpose()?;
    let data = stream.allocate(distinct.bytes)?;
    (args.keys, args.distinct_offsets, args.distinct_values) =
        (keys.ptr(), offsets.as_ref().map_or(Ptr::NULL, Allocation::ptr), data.ptr());
    // SAFETY: as above, and the new buffers have the sizes that were just counted.
    stream.settle(|| unsafe {
        offsets.iter().try_for_each(|offsets| stream.zero(offsets.address(), args.width.into()))?;
        stream.launch(kernel::gather_distinct, blocks, &args)?;
        stream.launch(kernel::write_repeated_keys, blocks, &args)
    })?;
    let buffers = offsets.into_iter().chain([data]).map(DeviceBuffer::new).collect();
    let dictionary = DeviceArray {
        data_type: (**entry_type).clone(),
        len: distinct.count as usize,
        null_count: 0,
        validity: None,
        buffers,
        ..values.clone()
    };
    Ok(DeviceArray {
        data_type: data_type.clone(),
        buffers: vec![DeviceBuffer::new(keys)],
        children: vec![dictionary],
        ..values
    })
}
