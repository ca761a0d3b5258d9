//! Gives the columns of a unit, as its files have them, the types that they have in the read.

use arrow::array::make_array;
use arrow::datatypes::{DataType, Field, FieldRef};

use crate::array::{Casts, DeviceArray, Fills, Misfit, drop_masked_nulls, place};
use crate::error::{Error, Result};
use crate::scan::{FileRows, Origin, Scan};
use crate::schema::{Binding, Child, Slots, changes_bytes, strict_cast, tree, value_type};
use pagelift_device::Stream;

/// Some rows of a column of the scan, from files that share a binding.
#[derive(Debug)]
pub struct Unconformed<'a> {
    pub column: usize,
    /// The array, if the files store the column.
    pub decoded: Option<DeviceArray>,
    pub files: &'a [FileRows],
}

/// On a card all columns take one launch for their constants and one for their casts. `stream` is
/// `None` on the CPU device.
pub fn conform(
    scan: &Scan,
    columns: Vec<Unconformed>,
    stream: Option<&Stream>,
) -> Result<Vec<DeviceArray>> {
    let first_file = columns.first().map(|own| own.files[0].file_number);
    let mut steps = Steps { fills: Fills::new(stream), casts: Casts::new(stream), misfit: None };
    let arrays = columns.into_iter().map(|own| steps.column(scan, own)).collect::<Result<_>>()?;
    let Steps { fills, casts, misfit } = steps;
    let finish = || fills.launch().and_then(|()| casts.finish());
    let cast_misfit = match stream {
        Some(stream) => stream.settle(finish),
        None => finish(),
    }?;
    match misfit.or(cast_misfit).zip(first_file) {
        // The reader cuts a unit of several files until the error is about one.
        Some((Misfit { column, value, data_type }, file)) => {
            let path = scan.files[file].file.path().to_owned();
            Err(Error::DoesNotFit { path, column, value, data_type })
        }
        None => Ok(arrays),
    }
}

struct Steps<'a> {
    fills: Fills<'a>,
    casts: Casts<'a>,
    /// A null in a field that cannot be null.
    misfit: Option<Misfit>,
}

impl<'a> Steps<'a> {
    fn column(&mut self, scan: &'a Scan, own: Unconformed) -> Result<DeviceArray> {
        let Unconformed { column, decoded, files } = own;
        let field = scan.columns[column].field();
        let mut array = match (scan.origin(column, files[0].file_number), decoded) {
            (Origin::Stored(_, Binding::Same), Some(array)) => return Ok(array),
            (Origin::Stored(_, binding), Some(array)) => {
                self.adapt(field.name(), array, binding, field, 0)?
            }
            (Origin::RowIndex, _) => self.fills.numbers(files.iter().map(|file| file.rows.clone())),
            _ => {
                let run = |FileRows { file_number, rows }: &FileRows| {
                    (scan.constant(column, *file_number), rows.end - rows.start)
                };
                self.fills.runs(field, &Vec::from_iter(files.iter().map(run)))?
            }
        };
        drop_masked_nulls(&mut array, self.fills.stream).map(|()| array)
    }

    /// `masked` of the array's nulls are only those of the structs and fixed-size lists around it.
    fn adapt(
        &mut self,
        column: &'a str,
        array: DeviceArray,
        binding: &Binding,
        to: &Field,
        masked: usize,
    ) -> Result<DeviceArray> {
        let data_type = to.data_type();
        if !to.is_nullable() && array.null_count > masked {
            let data_type = format!("the non-nullable field {:?}", to.name());
            self.misfit.get_or_insert(Misfit {
                column: column.into(),
                value: "null".into(),
                data_type,
            });
        }
        let children = match binding {
            Binding::Same => return Ok(array),
            Binding::Leaf if array.data_type.is_null() => {
                return self.fills.runs(to, &[(None, array.len as u64)]);
            }
            Binding::Leaf => return self.leaf(column, array, data_type),
            Binding::Nested(children) => children,
        };
        let array = match (tree::list_item(&array.data_type), data_type) {
            (Some(item), list) => {
                let list = tree::with_children(list, |_| item.clone());
                self.lay_out(array, &list)?
            }
            (None, _) => array,
        };
        let masked =
            array.null_count.max(masked) * Slots::child_rows(data_type).unwrap_or(0) as usize;
        let child = |(child, field): (&Child, &FieldRef)| match child {
            Child::Decoded(place, binding) => {
                self.adapt(column, array.children[*place].clone(), binding, field, masked)
            }
            Child::Missing(default) => {
                self.fills.runs(field, &[(default.as_ref(), array.len as u64)])
            }
        };
        let children =
            children.iter().zip(tree::children(data_type)).map(child).collect::<Result<_>>()?;
        Ok(DeviceArray { data_type: data_type.clone(), children, ..array })
    }

    fn leaf(&mut self, column: &'a str, array: DeviceArray, to: &DataType) -> Result<DeviceArray> {
        let (own, wanted) = (value_type(&array.data_type).clone(), value_type(to));
        let is_cast = changes_bytes(&own, wanted);
        // Text is bytes already, if it has the wanted layout.
        let keeps_values =
            own.is_primitive() || (Slots::of(&own) == Slots::of(wanted) && own.is_string());
        let values = if keeps_values { own } else { wanted.clone() };
        let mut array = match to {
            DataType::Dictionary(keys, _) => {
                self.lay_out(array, &DataType::Dictionary(keys.clone(), values.into()))?
            }
            _ => self.lay_out(array, &values)?,
        };
        let values = if array.children.is_empty() { &mut array } else { &mut array.children[0] };
        if is_cast {
            *values = self.casts.add(column, values.clone(), wanted)?;
        }
        values.data_type = wanted.clone();
        Ok(DeviceArray { data_type: to.clone(), ..array })
    }

    /// Parquet is decoded in the wanted layout. The arrays of an IPC file change theirs on the host.
    fn lay_out(&self, array: DeviceArray, to: &DataType) -> Result<DeviceArray> {
        if array.data_type == *to {
            return Ok(array);
        }
        place(&strict_cast(&make_array(array.to_trusted_data()?), to)?.to_data(), self.fills.stream)
    }
}
