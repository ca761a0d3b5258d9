//! Types that the `parquet` crate does not read rightly are read as others, and converted here.

use arrow::array::{Array, ArrayData, make_array};
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};
use arrow::error::ArrowError;

use crate::schema::tree;

/// Months, days and milliseconds.
const INTERVAL_BYTES: usize = 12;
const NANOS_PER_MILLI: i64 = 1_000_000;

/// What to ask of the crate for a leaf. It only keeps a stored dictionary of strings, and its own
/// way to build one gives the nulls an entry.
pub fn readable_type(data_type: &DataType, uses_stored_dictionary: bool) -> DataType {
    use DataType as T;
    match data_type {
        T::Interval(_) => T::FixedSizeBinary(INTERVAL_BYTES as i32),
        T::Dictionary(_, values) => {
            let values = match **values {
                T::Utf8View => T::LargeUtf8,
                T::BinaryView => T::LargeBinary,
                _ => readable_type(values, false),
            };
            if uses_stored_dictionary
                && matches!(values, T::Utf8 | T::LargeUtf8 | T::Binary | T::LargeBinary)
            {
                return T::Dictionary(Box::new(T::Int32), Box::new(values));
            }
            values
        }
        other => other.clone(),
    }
}

/// Gives an array whose leaves have their [`readable_type`]s its own.
pub fn convert(data: ArrayData, to: &DataType) -> Result<ArrayData, ArrowError> {
    use DataType as T;
    match (data.data_type(), to) {
        (own, _) if own == to => Ok(data),
        // The crate takes no hint to widen.
        (own, _) if own.is_numeric() && to.is_numeric() => {
            Ok(cast(&make_array(data), to)?.into_data())
        }
        (T::Dictionary(..), _) | (T::LargeUtf8, T::Utf8View) | (T::LargeBinary, T::BinaryView) => {
            Ok(cast(&make_array(data), to)?.into_data())
        }
        (_, T::Dictionary(keys, values)) => {
            let keyed = add_keys(data, keys)?;
            let entries = convert(keyed.child_data()[0].clone(), values)?;
            keyed.into_builder().data_type(to.clone()).child_data(vec![entries]).build()
        }
        (T::FixedSizeBinary(_), T::Interval(unit)) => {
            let values = intervals(&data.buffers()[0], *unit);
            data.into_builder().data_type(to.clone()).buffers(vec![values]).build()
        }
        _ => {
            let children = data.child_data().iter().zip(tree::children(to));
            let children = children.map(|(child, field)| convert(child.clone(), field.data_type()));
            let children = children.collect::<Result<_, _>>()?;
            let parent = data.into_builder().data_type(to.clone()).child_data(children);
            // SAFETY: the children are as long as before, and have the types that `to` names. Arrow's
            // check would refuse the nulls that the crate leaves below a null grandparent.
            Ok(unsafe { parent.build_unchecked() })
        }
    }
}

/// Entries come in the order of their first rows.
fn add_keys(data: ArrayData, keys: &DataType) -> Result<ArrayData, ArrowError> {
    let keyed_as =
        |values: &DataType| DataType::Dictionary(Box::new(keys.clone()), Box::new(values.clone()));
    let values = data.data_type().clone();
    let Some(width) = values.primitive_width() else {
        return Ok(cast(&make_array(data), &keyed_as(&values))?.into_data());
    };
    // As bytes, every type has a cast, and floats are told apart as on a card.
    let bytes = data.into_builder().data_type(DataType::FixedSizeBinary(width as i32)).build()?;
    let keyed = add_keys(bytes, keys)?;
    let entries =
        keyed.child_data()[0].clone().into_builder().align_buffers(true).data_type(values.clone());
    keyed.into_builder().data_type(keyed_as(&values)).child_data(vec![entries.build()?]).build()
}

fn intervals(stored: &[u8], unit: IntervalUnit) -> Buffer {
    let fields = stored.chunks_exact(INTERVAL_BYTES).map(bytemuck::pod_read_unaligned::<[i32; 3]>);
    match unit {
        IntervalUnit::YearMonth => fields.map(|[months, ..]| months).collect(),
        IntervalUnit::DayTime => fields.flat_map(|[_, days, millis]| [days, millis]).collect(),
        IntervalUnit::MonthDayNano => fields
            .map(|[months, days, millis]| {
                IntervalMonthDayNano::new(
                    months,
                    days,
                    i64::from(millis.cast_unsigned()) * NANOS_PER_MILLI,
                )
            })
            .collect(),
    }
}
