//! Gives a batch, as its files have it, the columns and types of the whole read.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{Array, StringArray};
use arrow::datatypes::DataType;

use crate::array::{DeviceArray, DeviceBatch};
use crate::device::{Device, Stream};
use crate::error::Result;
use crate::plan::{Column, Origin, Scan, tree};
use crate::reshape::{nulls, place, runs};

/// `files` has the batch's files by number, each with its rows. `device` is `None` on the CPU.
pub fn conform(
    batch: &DeviceBatch,
    files: &[(usize, u64)],
    scan: &Scan,
    device: Option<&Arc<dyn Device>>,
) -> Result<DeviceBatch> {
    // Most reads need none.
    let stream = OnceCell::new();
    let stream = || match (device, stream.get()) {
        (Some(device), None) => Stream::new(device).map(|new| Some(stream.get_or_init(|| new))),
        (_, made) => Ok(made),
    };
    let column = |column: &Column| match column.origins[files[0].0] {
        Origin::Stored(place) if !batch.columns[place].data_type.is_null() => {
            let mut array = batch.columns[place].clone();
            retype(&mut array, column.field.data_type());
            Ok(array)
        }
        Origin::Stored(_) | Origin::Missing => {
            nulls(&column.field, batch.num_rows as u64, stream()?)
        }
        Origin::Partition(_) => partition(column, files, stream()?),
    };
    let columns = scan.columns.iter().map(column).collect::<Result<_>>()?;
    Ok(DeviceBatch { schema: scan.schema.clone(), columns, num_rows: batch.num_rows })
}

/// The two types have one layout.
fn retype(array: &mut DeviceArray, data_type: &DataType) {
    if array.data_type != *data_type {
        array.data_type = data_type.clone();
        array
            .children
            .iter_mut()
            .zip(tree::children(data_type))
            .for_each(|(child, field)| retype(child, field.data_type()));
    }
}

fn partition(
    column: &Column,
    files: &[(usize, u64)],
    stream: Option<&Stream>,
) -> Result<DeviceArray> {
    let value = |file: usize| {
        if let Origin::Partition(value) = column.origins[file] { value } else { None }
    };
    let values: Vec<_> = files.iter().map(|&(file, rows)| (value(file), rows)).collect();
    let data_type = column.field.data_type().clone();
    let DataType::Dictionary(keys, _) = &data_type else { return runs(data_type, &values, stream) };
    let (keys, texts) =
        (runs((**keys).clone(), &values, stream)?, StringArray::from_iter_values(&column.texts));
    Ok(DeviceArray { data_type, children: vec![place(&texts.into_data(), stream)?], ..keys })
}
