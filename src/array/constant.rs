//! Arrays that no file holds: a missing column's nulls, a partition's values, and row numbers.
//!
//! `stream` is `None` on the CPU device.

use arrow::array::{Array, Int32Array, Int64Array, new_null_array};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::{DataType, Field};

use super::upload::place;
use super::{DeviceArray, DeviceBuffer};
use super::{blocks, drop_masked_nulls};
use crate::abi::arrow::{FillArgs, FillRun};
use crate::abi::kernel;
use crate::error::{Error, Result};
use crate::format::limits::MAX_OUTPUT_BYTES;
use crate::schema::{Slots, tree};
use pagelift_device::Stream;

pub fn nulls(field: &Field, len: u64, stream: Option<&Stream>) -> Result<DeviceArray> {
    let mut array = all_null(field.name(), field.data_type(), len, stream)?;
    drop_masked_nulls(&mut array, stream).map(|()| array)
}

fn all_null(
    column: &str,
    data_type: &DataType,
    len: u64,
    stream: Option<&Stream>,
) -> Result<DeviceArray> {
    use DataType as T;
    let zeros = |bytes: u64| match stream {
        _ if bytes.max(len) > MAX_OUTPUT_BYTES => Err(Error::TooLarge { column: column.into() }),
        None => Ok(DeviceBuffer::from_host(MutableBuffer::from_len_zeroed(bytes as usize).into())),
        Some(stream) => {
            let memory = stream.allocate(bytes)?;
            // SAFETY: the padding is part of the allocation, which outlives the wait.
            stream.settle(|| unsafe { stream.zero(memory.address(), memory.padded_bytes()) })?;
            Ok(DeviceBuffer::new(memory))
        }
    };
    let validity = zeros(len.div_ceil(8))?;
    let (child_types, has_text) = match data_type {
        // These have no bitmap.
        T::Null | T::Union(..) | T::RunEndEncoded(..) => {
            return place(&new_null_array(data_type, len as usize).to_data(), stream);
        }
        T::Dictionary(_, values) => (vec![&**values], false),
        other => (
            tree::children(other).iter().map(|child| child.data_type()).collect(),
            matches!(other, T::Utf8 | T::LargeUtf8 | T::Binary | T::LargeBinary),
        ),
    };
    let sizes =
        Slots::of(data_type).into_iter().map(|slots| slots.bytes(len)).chain(has_text.then_some(0));
    let child_len = len.saturating_mul(Slots::child_rows(data_type).unwrap_or(0));
    Ok(DeviceArray {
        null_count: len as usize,
        validity: (len > 0).then_some(validity),
        buffers: sizes.map(zeros).collect::<Result<_>>()?,
        children: child_types
            .into_iter()
            .map(|child| all_null(column, child, child_len, stream))
            .collect::<Result<_>>()?,
        ..DeviceArray::bare(data_type.clone(), len as usize)
    })
}

/// Rows that are all null, or that count up from a value.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    pub first: Option<i64>,
    pub step: u32,
    pub rows: u64,
}

/// An `Int32` or `Int64` array. There is at least one run.
pub fn runs(data_type: DataType, runs: &[Run], stream: Option<&Stream>) -> Result<DeviceArray> {
    let Some(stream) = stream else {
        let values = runs.iter().flat_map(|&Run { first, step, rows }| {
            (0..rows as i64).map(move |row| Some(first?.wrapping_add(row * i64::from(step))))
        });
        return Ok(DeviceArray::from_host(&match data_type {
            DataType::Int32 => {
                Int32Array::from_iter(values.map(|value| value.map(|value| value as i32)))
                    .into_data()
            }
            _ => Int64Array::from_iter(values).into_data(),
        }));
    };
    let (mut rows, mut null_count) = (0, 0);
    let describe = |&Run { first: value, step, rows: count }: &Run| {
        null_count += if value.is_none() { count as usize } else { 0 };
        rows += count;
        FillRun {
            first_row: rows - count,
            value: value.unwrap_or(0) as u64,
            step,
            is_valid: value.is_some().into(),
        }
    };
    let described = DeviceBuffer::upload(
        bytemuck::cast_slice(&runs.iter().map(describe).collect::<Vec<_>>()),
        stream,
    )?;
    let width = data_type.primitive_width().unwrap_or_default() as u32;
    let (values, validity) =
        (stream.allocate(rows * u64::from(width))?, stream.allocate(rows.div_ceil(8))?);
    let args = FillArgs {
        runs: described.ptr(),
        values: values.ptr(),
        validity: validity.ptr(),
        rows,
        run_count: runs.len() as u32,
        width,
    };
    // SAFETY: the buffers have room for the rows, padded to whole words, and outlive the wait.
    stream.settle(|| unsafe { stream.launch(kernel::fill_runs, blocks(rows), &args) })?;
    Ok(DeviceArray {
        null_count,
        validity: (null_count > 0).then(|| DeviceBuffer::new(validity)),
        buffers: vec![DeviceBuffer::new(values)],
        ..DeviceArray::bare(data_type, rows as usize)
    })
}
