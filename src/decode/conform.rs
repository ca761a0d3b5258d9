//! Gives a column, as its files have it, the type that it has in the whole read.

use std::collections::{BTreeSet, HashMap};

use arrow::array::{Array, StringArray, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef};

use crate::array::DeviceArray;
use crate::array::{Run, nulls, place, runs};
use crate::error::{Error, Result};
use crate::scan::{Column, FileRows, Origin};
use crate::schema::tree;
use pagelift_device::Stream;

/// The rows of `files`, which are `stored` if the files have the column. `stream` gives `None` on
/// the CPU device, and is only called if there is an array to make.
pub fn conform<'a>(
    column: &Column,
    stored: Option<DeviceArray>,
    files: &[FileRows],
    stream: impl Fn() -> Result<Option<&'a Stream>>,
) -> Result<DeviceArray> {
    let data_type = column.field.data_type();
    if let Some(array) = stored {
        return adapt(array, &column.field, &stream);
    }
    let is_constant =
        |file: &FileRows| matches!(column.origins[file.file_number], Origin::Constant(_));
    if let Some(constants) = column.constants.as_ref().filter(|_| files.iter().any(is_constant)) {
        let places = files.iter().flat_map(|FileRows { file_number, rows }| {
            let place = if let Origin::Constant(place) = column.origins[*file_number] {
                Some(place as u64)
            } else {
                None
            };
            rows.clone().map(move |_| place)
        });
        let values = take(constants, &UInt64Array::from_iter(places), None);
        let values = values.map_err(|_| Error::TooLarge { column: column.field.name().clone() })?;
        return place(&values.to_data(), stream()?);
    }
    let run = |FileRows { file_number, rows }: &FileRows| match column.origins[*file_number] {
        Origin::Partition(first) => Some(Run { first, step: 0, rows: rows.end - rows.start }),
        Origin::RowIndex => {
            Some(Run { first: Some(rows.start as i64), step: 1, rows: rows.end - rows.start })
        }
        Origin::Stored(_) | Origin::Missing | Origin::Constant(_) => None,
    };
    let (values, stream) = (files.iter().map(run).collect::<Option<Vec<_>>>(), stream()?);
    match (values, data_type) {
        (None, _) => nulls(
            &column.field,
            files.iter().map(|file| file.rows.end - file.rows.start).sum(),
            stream,
        ),
        (Some(mut values), DataType::Dictionary(keys, _)) => {
            // The dictionary has only the values of these files, however many the read has.
            let own =
                Vec::from_iter(BTreeSet::from_iter(values.iter().filter_map(|run| run.first)));
            for key in values.iter_mut().filter_map(|run| run.first.as_mut()) {
                *key = own.partition_point(|earlier| earlier < key) as i64;
            }
            let texts =
                StringArray::from_iter_values(own.iter().map(|&key| &column.texts[key as usize]));
            let children = vec![place(&texts.into_data(), stream)?];
            Ok(DeviceArray {
                data_type: data_type.clone(),
                children,
                ..runs((**keys).clone(), &values, stream)?
            })
        }
        (Some(values), _) => runs(data_type.clone(), &values, stream),
    }
}

/// Gives an array the type that its own has been merged into, of which parts may be left out.
fn adapt<'a>(
    array: DeviceArray,
    to: &Field,
    stream: &impl Fn() -> Result<Option<&'a Stream>>,
) -> Result<DeviceArray> {
    match (&array.data_type, to.data_type()) {
        (own, wanted) if own == wanted => Ok(array),
        (DataType::Null, _) => nulls(to, array.len as u64, stream()?),
        (DataType::Struct(own), DataType::Struct(wanted)) => {
            let mut by_name: HashMap<_, _> =
                tree::distinct_names(own).zip(array.children.iter().cloned()).collect();
            let child = |(name, field): (_, &FieldRef)| match by_name.remove(&name) {
                Some(child) => adapt(child, field, stream),
                None => nulls(field, array.len as u64, stream()?),
            };
            let children =
                tree::distinct_names(wanted).zip(wanted).map(child).collect::<Result<_>>()?;
            Ok(DeviceArray { data_type: to.data_type().clone(), children, ..array.clone() })
        }
        (DataType::Map(..), DataType::Map(entries, _)) => {
            // A map's key and value are known by their places.
            let mut array = array;
            let entries = adapt_children(array.children.remove(0), entries.data_type(), stream)?;
            Ok(DeviceArray { data_type: to.data_type().clone(), children: vec![entries], ..array })
        }
        _ => adapt_children(array, to.data_type(), stream),
    }
}

fn adapt_children<'a>(
    array: DeviceArray,
    to: &DataType,
    stream: &impl Fn() -> Result<Option<&'a Stream>>,
) -> Result<DeviceArray> {
    let children = array.children.into_iter().zip(tree::children(to));
    let children =
        children.map(|(child, field)| adapt(child, field, stream)).collect::<Result<_>>()?;
    Ok(DeviceArray { data_type: to.clone(), children, ..array })
}
