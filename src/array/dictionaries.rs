//! For joining dictionary arrays: the host merges their dictionaries, and the device rewrites the keys.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, UInt64Array, make_array};
use arrow::compute::{cast, filter, interleave, is_not_null, take};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};

use super::{DeviceArray, DeviceBuffer, blocks, place};
use crate::abi::Ptr;
use crate::abi::arrow::RemapArgs;
use crate::abi::kernel;
use crate::error::{Error, Result};
use pagelift_device::Stream;

/// One dictionary for these arrays of a column, and for each array, its entries' places in that.
pub fn merge(
    column: &str,
    arrays: &[&DeviceArray],
    key_type: &DataType,
    is_ordered: bool,
) -> Result<(ArrayRef, Vec<Vec<u64>>)> {
    let dictionaries = arrays.iter().map(|array| array.children[0].to_trusted_data());
    let (mut merged, mut places) = distinct(&dictionaries.collect::<Result<Vec<_>>>()?)?;
    if is_ordered {
        let order = merge_orders(&places, merged.len()).ok_or_else(|| {
            Error::InvalidArgument(format!(
                "column {column:?} has its categories in different orders, so its batches cannot be joined; \
                 read it as plain strings, or a batch at a time"
            ))
        })?;
        let mut ranks = vec![0; order.len()];
        for (rank, &place) in (0..).zip(&order) {
            ranks[place as usize] = rank;
        }
        for place in places.iter_mut().flatten() {
            *place = ranks[*place as usize];
        }
        merged = take(&merged, &UInt64Array::from(order), None)?;
    }
    let key_bits = 8 * key_type.primitive_width().unwrap_or_default() as u32;
    if merged.len() as u128 > 1 << (key_bits - u32::from(key_type.is_signed_integer())) {
        return Err(Error::TooLarge { column: column.into() });
    }
    Ok((merged, places))
}

/// Takes the repeats and the nulls out of the entries of a dictionary array, and keeps its rows. The
/// keys go to the host only if there are any. `copy` is the entries in host memory.
pub fn make_entries_distinct(
    array: &mut DeviceArray,
    copy: ArrayData,
    stream: Option<&Stream>,
) -> Result<()> {
    let (entries, places) = distinct(&[copy])?;
    if entries.len() == array.children[0].len && entries.null_count() == 0 {
        return Ok(());
    }
    let null_place =
        (0..entries.len()).find(|&own| entries.is_null(own)).map_or(u64::MAX, |own| own as u64);
    let without_null = |&own: &u64| (own != null_place).then(|| own - u64::from(own > null_place));
    let old = make_array(array.to_trusted_data()?);
    let old_keys = old.as_any_dictionary().keys();
    let keys = take(&UInt64Array::from_iter(places[0].iter().map(without_null)), old_keys, None)?;
    let keys = place(&cast(&keys, old_keys.data_type())?.to_data(), stream)?;
    let children = vec![place(&filter(&entries, &is_not_null(&entries)?)?.to_data(), stream)?];
    *array = DeviceArray { data_type: array.data_type.clone(), children, ..keys };
    Ok(())
}

/// The values in the order of their first appearance, and for each dictionary, their places there.
fn distinct(dictionaries: &[ArrayData]) -> Result<(ArrayRef, Vec<Vec<u64>>)> {
    let arrays: Vec<_> = dictionaries.iter().cloned().map(make_array).collect();
    let converter = RowConverter::new(vec![SortField::new(arrays[0].data_type().clone())])?;
    let encoded = arrays.chunks(1).map(|array| converter.convert_columns(array));
    let encoded = encoded.collect::<Result<Vec<_>, _>>()?;
    let (mut seen, mut origins, mut places) = (HashMap::new(), Vec::new(), Vec::new());
    for (dictionary, values) in encoded.iter().enumerate() {
        let place = |(row, value)| {
            *seen.entry(value).or_insert_with(|| {
                origins.push((dictionary, row));
                origins.len() as u64 - 1
            })
        };
        places.push(values.iter().enumerate().map(place).collect());
    }
    let arrays: Vec<&dyn Array> = arrays.iter().map(|array| &**array).collect();
    Ok((interleave(&arrays, &origins)?, places))
}

/// The numbers below `count` in an order that agrees with each of the lists, and otherwise ascends.
/// `None` if the lists contradict each other.
pub fn merge_orders(lists: &[Vec<u64>], count: usize) -> Option<Vec<u64>> {
    let (mut followers, mut leaders) = (vec![Vec::new(); count], vec![0u64; count]);
    for pair in lists.iter().flat_map(|list| list.windows(2)).filter(|pair| pair[0] != pair[1]) {
        followers[pair[0] as usize].push(pair[1]);
        leaders[pair[1] as usize] += 1;
    }
    let mut ready: BTreeSet<u64> =
        (0..count as u64).filter(|&own| leaders[own as usize] == 0).collect();
    let mut order = Vec::new();
    while let Some(next) = ready.pop_first() {
        order.push(next);
        for &follower in &followers[next as usize] {
            leaders[follower as usize] -= 1;
            ready.extend((leaders[follower as usize] == 0).then_some(follower));
        }
    }
    (order.len() == count).then_some(order)
}

pub fn remap(keys: &DeviceArray, places: Vec<u64>, stream: Option<&Stream>) -> Result<DeviceArray> {
    let Some(stream) = stream else {
        let old = make_array(keys.to_trusted_data()?);
        let new = cast(&take(&UInt64Array::from(places), &old, None)?, &keys.data_type)?;
        return Ok(DeviceArray::from_host(&new.to_data()));
    };
    let key_bytes = keys.data_type.primitive_width().unwrap_or_default() as u64;
    let table = DeviceBuffer::upload(bytemuck::cast_slice(&places), stream)?;
    let new = stream.allocate(keys.len as u64 * key_bytes)?;
    let args = RemapArgs {
        from: keys.buffers[0].ptr(),
        to: new.ptr(),
        places: Ptr::at(table.span().address()),
        place_count: places.len() as u64,
        count: keys.len as u64,
        key_bytes,
    };
    // SAFETY: the buffers have these sizes, and outlive the wait.
    stream.settle(|| unsafe { stream.launch(kernel::remap_keys, blocks(args.count), &args) })?;
    Ok(DeviceArray { buffers: vec![DeviceBuffer::new(new)], ..keys.clone() })
}
