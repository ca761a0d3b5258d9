//! Copies a few rows out of pinned memory, into the types that DataFusion computes with.
//!
//! Decimals and strings cross the link in their narrowest forms, since the link bounds a scan. The
//! copy also leaves them in the cache for the next operator, and lets the pinned memory be reused.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, GenericByteArray, GenericByteViewArray, MutableArrayData,
    PrimitiveArray, make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, BinaryViewType, ByteArrayType, ByteViewType, DataType, Decimal32Type,
    Decimal64Type, Decimal128Type, StringViewType,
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
