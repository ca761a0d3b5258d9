//! Copies a few rows out of pinned memory, into the types that DataFusion computes with.
//!
//! Decimals and strings cross the link in their narrowest forms, since the link bounds a scan. The
//! copy also leaves them in the cache for the next operator, and lets the pinned memory be reused.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, GenericByteArray, GenericByteViewArray, Int32Array,
    IntervalDayTimeArray, MutableArrayData, PrimitiveArray, make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, BinaryViewType, ByteArrayType, ByteViewType, DataType, Decimal32Type,
    Decimal64Type, Decimal128Type, Int32Type, IntervalDayTime, IntervalDayTimeType,
    IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, StringViewType,
};
use datafusion::common::exec_err;
use datafusion::error::Result;

/// What `widen` makes of a type, where the table has `wanted`.
pub fn widened_type(data_type: &DataType, wanted: &DataType) -> DataType {
    use DataType as T;
    match (data_type, wanted) {
        (&T::Decimal32(digits, scale) | &T::Decimal64(digits, scale), T::Decimal128(..)) => {
            T::Decimal128(digits, scale)
        }
        (T::Utf8, T::Utf8View) | (T::Binary, T::BinaryView) => wanted.clone(),
        (T::Interval(IntervalUnit::MonthDayNano), T::Interval(IntervalUnit::DayTime)) => {
            wanted.clone()
        }
        _ => data_type.clone(),
    }
}

/// Whether a column is better read as a dictionary array, if its file has one: keys are narrower
/// than its values, and looking them up takes the place of widening.
pub fn gains_from_keys(data_type: &DataType, widened: &DataType) -> bool {
    data_type != widened
        && !data_type.is_temporal()
        && data_type.primitive_width().is_none_or(|width| width > size_of::<i32>())
}

/// DataFusion infers this type for Parquet's INTERVAL, and its own scan then drops the months.
fn day_time(value: IntervalMonthDayNano) -> Result<IntervalDayTime> {
    const NANOS_PER_MILLI: i64 = 1_000_000;
    match i32::try_from(value.nanoseconds / NANOS_PER_MILLI) {
        Ok(millis) if value.months == 0 => Ok(IntervalDayTime::new(value.days, millis)),
        _ => {
            exec_err!("an interval does not fit Interval(DayTime); declare its column as INTERVAL")
        }
    }
}

/// Of a column that was read as keys only to cross the link.
fn as_keyed<'a>(array: &'a ArrayRef, to: &DataType) -> Option<&'a DictionaryArray<Int32Type>> {
    array.as_dictionary_opt().filter(|_| !matches!(to, DataType::Dictionary(..)))
}

/// Widens a keyed column's dictionary, once for all of its slices.
pub fn widen_dictionary(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let Some(keyed) = as_keyed(array, to) else { return Ok(array.clone()) };
    Ok(Arc::new(keyed.with_values(widen(keyed.values(), to)?)))
}

/// `to` is the array's `widened_type`, and its dictionary has been widened. The result shares no
/// pinned memory with it.
pub fn widen(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if let Some(keyed) = as_keyed(array, to) {
        let keys = Int32Array::new(keyed.keys().values().clone(), copy_nulls(keyed.keys()));
        return Ok(take(keyed.values(), &keys, None)?);
    }
    Ok(match (array.data_type(), to) {
        (DataType::Decimal32(..), DataType::Decimal128(..)) => {
            extend(array.as_primitive::<Decimal32Type>(), to)
        }
        (DataType::Decimal64(..), DataType::Decimal128(..)) => {
            extend(array.as_primitive::<Decimal64Type>(), to)
        }
        (
            DataType::Interval(IntervalUnit::MonthDayNano),
            DataType::Interval(IntervalUnit::DayTime),
        ) => {
            let values = array.as_primitive::<IntervalMonthDayNanoType>();
            let values = values.try_unary::<_, IntervalDayTimeType, _>(day_time)?;
            Arc::new(IntervalDayTimeArray::new(values.values().clone(), copy_nulls(array)))
        }
        (DataType::Utf8, DataType::Utf8View) => views::<_, StringViewType>(array.as_string()),
        (DataType::Binary, DataType::BinaryView) => views::<_, BinaryViewType>(array.as_binary()),
        _ => {
            let data = array.to_data();
            let mut copy = MutableArrayData::new(vec![&data], false, data.len());
            copy.try_extend(0, 0, data.len())?;
            make_array(copy.freeze())
        }
    })
}

fn copy_nulls(array: &dyn Array) -> Option<NullBuffer> {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0)?;
    Some(BooleanBuffer::new(nulls.inner().sliced().as_slice().into(), 0, nulls.len()).into())
}

fn extend<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &PrimitiveArray<T>,
    to: &DataType,
) -> ArrayRef {
    let values = array.values().iter().map(|&value| value.into()).collect();
    Arc::new(
        PrimitiveArray::<Decimal128Type>::new(values, copy_nulls(array)).with_data_type(to.clone()),
    )
}

/// Arrow's cast copies each short value by its length, which is several times slower.
fn views<T: ByteArrayType<Offset = i32>, V: ByteViewType<Native = T::Native>>(
    array: &GenericByteArray<T>,
) -> ArrayRef {
    const INLINE_BYTES: usize = 12;
    let masks: [u128; INLINE_BYTES + 1] = std::array::from_fn(|bytes| (1 << (8 * bytes)) - 1);
    let (offsets, first) = (array.value_offsets(), array.value_offsets()[0]);
    // The padding lets every value be loaded as one word.
    let data = [
        &array.value_data()[first as usize..offsets[array.len()] as usize],
        &[0; size_of::<u128>()],
    ]
    .concat();
    let view = |pair: &[i32]| {
        let (start, length) = ((pair[0] - first) as usize, (pair[1] - pair[0]) as usize);
        let word = data[start..].first_chunk().copied().map_or(0, u128::from_le_bytes);
        length as u128
            | masks
                .get(length)
                .map_or(u128::from(word as u32) | (start as u128) << 64, |mask| word & mask)
                << 32
    };
    let views = offsets.windows(2).map(view).collect();
    let is_inline = offsets.windows(2).fold(0, |longest, pair| longest.max(pair[1] - pair[0]))
        <= INLINE_BYTES as i32;
    let buffers = Vec::from_iter((!is_inline).then(|| Buffer::from_vec(data)));
    // SAFETY: each view stands for the bytes of a value of a valid array of the same native type.
    Arc::new(unsafe {
        GenericByteViewArray::<V>::new_unchecked(views, buffers.into(), copy_nulls(array))
    })
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::StringArray;
    use datafusion::arrow::compute::cast;

    use super::*;

    #[test]
    fn views_are_those_of_arrows_cast() {
        let text = "abcdefghijklmnopqrstuvwxyz";
        let even = (0..=14)
            .map(|length| Vec::from_iter((0..9).map(|start| Some(&text[start..][..length]))));
        let uneven = [12, 20].map(|most| {
            Vec::from_iter((0..=most).map(|length| (length != 5).then(|| &text[..length])))
        });
        for values in even.chain(uneven) {
            let whole: ArrayRef = Arc::new(StringArray::from(values));
            for array in [whole.slice(2, whole.len() - 3), whole.slice(4, 0), whole] {
                let views = widen(&array, &DataType::Utf8View).unwrap();
                views.to_data().validate_full().unwrap();
                assert_eq!(&views, &cast(&array, &DataType::Utf8View).unwrap());
            }
        }
    }
}
