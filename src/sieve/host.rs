//! The sieve of the CPU device, which is arrow's `filter`.

use arrow::array::{BooleanArray, make_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;

use super::job::Sifting;
use crate::array::{DeviceArray, DeviceBatch};
use crate::error::Result;

pub fn select_on_host(array: &DeviceArray, rows: &BooleanBuffer) -> Result<DeviceArray> {
    let chosen = filter(&make_array(array.to_data()?), &BooleanArray::new(rows.clone(), None))?;
    // Keeping no row gives a new array, and keeping all a slice from the first.
    Ok(DeviceArray::from_host(&chosen.to_data()))
}

/// Does what a [`Sieve`](super::Sieve) does with these arrays, which are in host memory.
pub fn sift_on_host(sifting: &Sifting, stored: Vec<DeviceArray>) -> Result<DeviceBatch> {
    let (arrays, mut rows) = (sifting.conform(stored, None)?, sifting.wanted.clone());
    if let Some(predicate) = sifting.predicate() {
        rows = &rows & &predicate.evaluate(rows.len(), |column| arrays[&column].to_host())?;
        sifting.passed.get_or_init(|| rows.clone());
    }
    let columns = sifting.shown().map(|column| select_on_host(&arrays[&column], &rows));
    sifting.batch(columns.collect::<Result<_>>()?, rows.count_set_bits())
}
