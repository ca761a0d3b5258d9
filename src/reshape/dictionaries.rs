//! Splices dictionary arrays. The host merges their dictionaries, and the device rewrites the keys.

use std::collections::HashMap;

use arrow::array::{Array, ArrayData, ArrayRef, UInt64Array, make_array};
use arrow::compute::{cast, interleave, take};
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, SortField};

use super::splice::{Part, splice};
use super::{blocks, place};
use crate::abi::Ptr;
use crate::abi::arrow::RemapArgs;
use crate::abi::kernel;
use crate::array::{DeviceArray, DeviceBuffer};
use crate::device::Stream;
use crate::error::{Error, Result};

/// There is at least one part.
pub fn merge(field: &Field, parts: &[Part], stream: Option<&Stream>) -> Result<DeviceArray> {
    let DataType::Dictionary(key_type, _) = field.data_type() else {
        return Err(Error::Internal("only dictionary arrays are merged".into()));
    };
    let as_keys = |(array, _): &Part| DeviceArray {
        data_type: (**key_type).clone(),
        children: Vec::new(),
        ..(*array).clone()
    };
    let mut keys: Vec<_> = parts.iter().map(as_keys).collect();
    let mut values = parts[0].0.children[0].clone();
    let mut ranges: Vec<_> = parts.iter().map(|(_, rows)| rows.clone()).collect();
    let key_field = Field::new(field.name(), (**key_type).clone(), true);
    if parts.len() > 1 {
        let dictionaries = parts.iter().map(|(array, _)| array.children[0].to_trusted_data());
        let (merged, places) = distinct(&dictionaries.collect::<Result<Vec<_>>>()?)?;
        let key_bits = 8 * key_type.primitive_width().unwrap_or_default() as u32;
        let key_bits = key_bits - u32::from(key_type.is_signed_integer());
        if merged.len() as u128 > 1 << key_bits {
            return Err(Error::TooLarge { column: field.name().clone() });
        }
        values = place(&merged.to_data(), stream)?;
        for ((keys, rows), places) in keys.iter_mut().zip(&mut ranges).zip(places) {
            *keys = remap(&splice(&key_field, &[(keys, rows.clone())], stream)?, places, stream)?;
            *rows = 0..keys.len as u64;
        }
    }
    let keys = splice(&key_field, &keys.iter().zip(ranges).collect::<Vec<_>>(), stream)?;
    Ok(DeviceArray { data_type: field.data_type().clone(), children: vec![values], ..keys })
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

fn remap(keys: &DeviceArray, places: Vec<u64>, stream: Option<&Stream>) -> Result<DeviceArray> {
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
