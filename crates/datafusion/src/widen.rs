//! Copies a few rows out of pinned memory, into the types that DataFusion computes with.
//!
//! Decimals and strings cross the link in their narrowest forms, since the link bounds a scan. The
//! copy also leaves them in the cache for the next operator, and lets the pinned memory be reused.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, MutableArrayData, PrimitiveArray, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type,
};
use datafusion::error::Result;

/// What `widen` makes of a type, where the table has `wanted`.
pub fn widened_type(data_type: &DataType, wanted: &DataType) -> DataType {
    use DataType as T;
    match (data_type, wanted) {
        (&T::Decimal32(digits, scale) | &T::Decimal64(digits, scale), T::Decimal128(..)) => {
            T::Decimal128(digits, scale)
        }
        (T::Utf8, T::Utf8View) | (T::Binary, T::BinaryView) => wanted.clone(),
        _ => data_type.clone(),
    }
}

/// `to` is the array's `widened_type`. The result shares no memory with it.
pub fn widen(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), to) {
        (DataType::Decimal32(..), DataType::Decimal128(..)) => {
            extend(array.as_primitive::<Decimal32Type>(), to)
        }
        (DataType::Decimal64(..), DataType::Decimal128(..)) => {
            extend(array.as_primitive::<Decimal64Type>(), to)
        }
        _ => {
            let data = array.to_data();
            let mut copy = MutableArrayData::new(vec![&data], false, data.len());
            copy.try_extend(0, 0, data.len())?;
            cast(&make_array(copy.freeze()), to)?
        }
    })
}

fn extend<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &PrimitiveArray<T>,
    to: &DataType,
) -> ArrayRef {
    let (_, values, nulls) = array.clone().into_parts();
    let copy = |nulls: NullBuffer| {
        NullBuffer::new(BooleanBuffer::new(
            nulls.inner().sliced().as_slice().into(),
            0,
            nulls.len(),
        ))
    };
    let wide = PrimitiveArray::<Decimal128Type>::new(
        values.iter().map(|&value| value.into()).collect(),
        nulls.map(copy),
    );
    Arc::new(wide.with_data_type(to.clone()))
}
