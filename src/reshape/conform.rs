//! Gives a column, as its files have it, the type that it has in the whole read.

use arrow::array::{Array, StringArray};
use arrow::datatypes::DataType;

use super::constant::{Run, nulls, runs};
use super::place;
use crate::array::DeviceArray;
use crate::device::Stream;
use crate::error::Result;
use crate::plan::{Column, FileRows, Origin, tree};

/// The rows of `files`, which are `stored` if the files have the column. `stream` gives `None` on
/// the CPU device, and is only called if there is an array to make.
pub fn conform<'a>(
    column: &Column,
    stored: Option<DeviceArray>,
    files: &[FileRows],
    stream: impl Fn() -> Result<Option<&'a Stream>>,
) -> Result<DeviceArray> {
    let data_type = column.field.data_type();
    if let Some(mut array) = stored.filter(|array| !array.data_type.is_null()) {
        retype(&mut array, data_type);
        return Ok(array);
    }
    let run = |FileRows { file_number, rows }: &FileRows| match column.origins[*file_number] {
        Origin::Partition(first) => Some(Run { first, step: 0, rows: rows.end - rows.start }),
        Origin::RowIndex => {
            Some(Run { first: Some(rows.start as i64), step: 1, rows: rows.end - rows.start })
        }
        Origin::Stored(_) | Origin::Missing => None,
    };
    let (values, stream) = (files.iter().map(run).collect::<Option<Vec<_>>>(), stream()?);
    match (values, data_type) {
        (None, _) => nulls(
            &column.field,
            files.iter().map(|file| file.rows.end - file.rows.start).sum(),
            stream,
        ),
        (Some(values), DataType::Dictionary(keys, _)) => Ok(DeviceArray {
            data_type: data_type.clone(),
            children: vec![place(
                &StringArray::from_iter_values(&column.texts).into_data(),
                stream,
            )?],
            ..runs((**keys).clone(), &values, stream)?
        }),
        (Some(values), _) => runs(data_type.clone(), &values, stream),
    }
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
