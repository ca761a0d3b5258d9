//! Generated nested types and columns.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType, Field, FieldRef};
use fastrand::Rng;

use super::files::column;

pub fn field(name: &str, data_type: DataType, is_nullable: bool) -> FieldRef {
    let is_nullable = is_nullable || data_type.is_null();
    Arc::new(Field::new(name, data_type, is_nullable))
}

pub fn list(item: DataType) -> DataType {
    DataType::List(field("item", item, true))
}

pub fn record(fields: impl IntoIterator<Item = (&'static str, DataType)>) -> DataType {
    DataType::Struct(
        fields.into_iter().map(|(name, data_type)| field(name, data_type, true)).collect(),
    )
}

pub fn map(key: DataType, value: DataType) -> DataType {
    let entries = DataType::Struct([field("key", key, false), field("value", value, true)].into());
    DataType::Map(field("entries", entries, false), false)
}

pub fn dictionary(keys: DataType, values: DataType) -> DataType {
    DataType::Dictionary(Box::new(keys), Box::new(values))
}

pub fn any_type(depth: u32, rng: &mut Rng) -> DataType {
    use DataType::*;
    if depth == 0 {
        let leaves = [
            Null,
            Boolean,
            Int16,
            Int64,
            Float32,
            Decimal128(30, 2),
            FixedSizeBinary(3),
            Utf8,
            LargeBinary,
            Utf8View,
            dictionary(Int16, Utf8),
        ];
        return rng.choice(leaves).unwrap();
    }
    let kind = rng.u8(..9);
    let mut child = |name: &str| {
        let depth = if rng.u8(..4) == 0 { 0 } else { depth - 1 };
        field(name, any_type(depth, rng), rng.u8(..3) > 0)
    };
    match kind {
        0 | 1 => List(child("item")),
        2 => LargeList(child("item")),
        3 => ListView(child("item")),
        4 => FixedSizeList(child("item"), 1 + depth as i32 % 3),
        5 => map(Utf8, child("value").data_type().clone()),
        6 => Struct([child("a")].into()),
        _ => Struct([child("a"), child("b"), child("c")].into()),
    }
}

/// Like `column`, for any type. A few lists are long, and each level has its own share of nulls.
pub fn nested_column(
    data_type: &DataType,
    rows: usize,
    is_nullable: bool,
    rng: &mut Rng,
) -> ArrayRef {
    let null_share = if is_nullable { [0.0, 0.05, 0.5, 0.5, 1.0][rng.usize(..5)] } else { 0.0 };
    let nulls = NullBuffer::from_iter((0..rows).map(|_| rng.f64() >= null_share));
    let builder = ArrayData::builder(data_type.clone()).len(rows).nulls(Some(nulls.clone()));
    let child = |field: &FieldRef, rows, rng: &mut Rng| {
        nested_column(field.data_type(), rows, field.is_nullable(), rng).to_data()
    };
    let builder = match data_type {
        DataType::Struct(fields) => {
            builder.child_data(fields.iter().map(|field| child(field, rows, rng)).collect())
        }
        DataType::FixedSizeList(item, size) => {
            builder.add_child_data(child(item, rows * *size as usize, rng))
        }
        DataType::List(item) | DataType::Map(item, _) => {
            let (longest, mut offsets) = ([0, 1, 3, 3, 6][rng.usize(..5)], vec![0i32]);
            for (row, is_valid) in nulls.iter().enumerate() {
                let length = if rng.usize(..2 * rows) == 0 { 700 } else { rng.i32(0..=longest) };
                offsets.push(offsets[row] + length * i32::from(is_valid));
            }
            builder
                .add_child_data(child(item, offsets[rows] as usize, rng))
                .add_buffer(Buffer::from_vec(offsets))
        }
        DataType::LargeList(item) | DataType::ListView(item) => {
            return cast(
                &nested_column(&DataType::List(item.clone()), rows, is_nullable, rng),
                data_type,
            )
            .unwrap();
        }
        _ if rows == 0 => {
            return filter(&column(data_type, 1, false, rng), &BooleanArray::from(vec![false]))
                .unwrap();
        }
        _ => return column(data_type, rows, is_nullable, rng),
    };
    make_array(builder.build().unwrap())
}
