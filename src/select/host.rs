//! The selection of the CPU device, which is arrow's `filter`.

use arrow::array::{ArrayRef, BooleanArray, make_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::filter;

use super::program::Tested;
use super::selection::Selection;
use crate::array::{DeviceArray, DeviceBatch};
use crate::error::Result;

pub fn select_on_host(array: &DeviceArray, rows: &BooleanBuffer) -> Result<DeviceArray> {
    let chosen = filter(&make_array(array.to_data()?), &BooleanArray::new(rows.clone(), None))?;
    // Keeping no row gives a new array, and keeping all a slice from the first.
    Ok(DeviceArray::from_host(&chosen.to_data()))
}

/// Does what a [`SelectionJob`](super::SelectionJob) does with these arrays, which are in host memory.
pub fn select_batch_on_host(
    selection: &Selection,
    stored: Vec<DeviceArray>,
) -> Result<DeviceBatch> {
    let arrays = selection.conform(stored, None)?;
    let mut masks: Vec<_> = selection.covers.iter().map(|cover| cover.mask.clone()).collect();
    if let Some(predicate) = selection.predicate() {
        let tested = |column| with_parents_nulls(&selection.tested(&arrays, column));
        masks[0] = &masks[0] & &predicate.evaluate(masks[0].len(), tested)?;
        selection.passed.get_or_init(|| masks[0].clone());
    }
    let columns =
        selection.shown().map(|(column, cover)| select_on_host(&arrays[&column], &masks[cover]));
    selection.batch(columns.collect::<Result<_>>()?, masks[0].count_set_bits())
}

fn with_parents_nulls(Tested { array, parents }: &Tested) -> Result<ArrayRef> {
    let data = array.to_data()?;
    if parents.is_empty() || data.data_type().is_null() {
        return Ok(make_array(data));
    }
    let mut nulls = data.nulls().cloned();
    for bitmap in parents {
        let own = NullBuffer::new(BooleanBuffer::new(bitmap.to_host()?, 0, data.len()));
        nulls = NullBuffer::union(nulls.as_ref(), Some(&own));
    }
    Ok(make_array(data.into_builder().nulls(nulls).build()?))
}
