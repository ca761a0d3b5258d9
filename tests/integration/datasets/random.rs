//! Any filter, projection and deletions, of a dataset that has evolved at random, equal casting and
//! filtering with arrow's kernels.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{and_kleene, concat_batches, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use fastrand::Rng;
use pagelift::Input;
use proptest::prelude::*;

use super::support::cast;
use crate::filter::random::any_properties;
use crate::support::files::{UnitRows, assert_reads, encode_ipc, save, write};
use crate::support::oracle::{any_filter, keep};
use crate::support::{cases, engines};

/// Types that a column may move among. The first three hold every value that is written.
const FAMILIES: [&[&str]; 6] = [
    &[
        "Int64",
        "Float64",
        "Float32",
        "Int8",
        "Int32",
        "UInt8",
        "UInt32",
        "UInt64",
        "Dictionary(Int16, Int32)",
    ],
    &[
        "Decimal128(30, 4)",
        "Decimal32(6, 2)",
        "Int16",
        "Decimal64(12, 0)",
        "Decimal256(40, 1)",
        "UInt16",
    ],
    &["Timestamp(ms)", "Date32", "Timestamp(ns)", "Date64", "Timestamp(s)"],
    &["Timestamp(µs, \"UTC\")", "Timestamp(s, \"+02:00\")", "Timestamp(ns, \"+00:00\")"],
    &[
        "Utf8View",
        "LargeBinary",
        "Dictionary(Int16, Utf8)",
        "Utf8",
        "LargeUtf8",
        "Binary",
        "Dictionary(UInt8, LargeUtf8)",
    ],
    &["Boolean", "Boolean", "Boolean"],
];

enum Shape {
    Leaf(&'static [&'static str]),
    List(Box<Shape>),
    Struct(Vec<Shape>),
}

fn any_shape(depth: u32, rng: &mut Rng) -> Shape {
    match if depth == 0 { 0 } else { rng.u8(..5) } {
        3 => Shape::Struct((0..rng.usize(1..4)).map(|_| any_shape(depth - 1, rng)).collect()),
        4 => Shape::List(any_shape(depth - 1, rng).into()),
        _ => Shape::Leaf(FAMILIES[rng.usize(..FAMILIES.len())]),
    }
}

/// A file lacks some fields, and has the others in any order. A read schema has all.
fn any_fields(shapes: &[Shape], is_file: bool, rng: &mut Rng) -> Fields {
    let field =
        |(place, shape)| Field::new(format!("f{place}"), any_type(shape, is_file, rng), true);
    let mut fields: Vec<_> = shapes.iter().enumerate().map(field).collect();
    rng.shuffle(&mut fields);
    fields.truncate(if is_file && rng.bool() { rng.usize(1..=shapes.len()) } else { shapes.len() });
    fields.into()
}

fn any_type(shape: &Shape, is_file: bool, rng: &mut Rng) -> DataType {
    match shape {
        _ if is_file && rng.u8(..12) == 0 => DataType::Null,
        Shape::Leaf(types) => {
            types[rng.usize(..if is_file { types.len() } else { 3 })].parse().unwrap()
        }
        Shape::Struct(fields) => DataType::Struct(any_fields(fields, is_file, rng)),
        Shape::List(item) => {
            let list = if rng.bool() { DataType::new_list } else { DataType::new_large_list };
            list(any_type(item, is_file, rng), true)
        }
    }
}

/// Values often ascend, which gives pruning something to do.
fn any_array(data_type: &DataType, rows: usize, rng: &mut Rng) -> ArrayRef {
    let null_share = [0.0, 0.0, 0.3][rng.usize(..3)];
    let nulls = Some(NullBuffer::from_iter((0..rows).map(|_| rng.f64() >= null_share)));
    match data_type {
        DataType::Null => Arc::new(NullArray::new(rows)),
        DataType::Struct(fields) => {
            let children =
                fields.iter().map(|field| any_array(field.data_type(), rows, rng)).collect();
            Arc::new(StructArray::new(fields.clone(), children, nulls))
        }
        DataType::List(item) | DataType::LargeList(item) => {
            let offsets = OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| rng.usize(..3)));
            let items = any_array(item.data_type(), offsets[rows] as usize, rng);
            cast(&ListArray::new(item.clone(), offsets, items, nulls), data_type)
        }
        _ => {
            let least = rng.i32(if data_type.is_unsigned_integer() { 0 } else { -100 }..60);
            let mut values = Vec::from_iter((0..rows).map(|_| least + rng.i32(0..60)));
            if rng.bool() {
                values.sort_unstable();
            }
            let values = Int32Array::new(values.into(), nulls);
            let name = data_type.to_string();
            let by_way_of = match data_type {
                _ if name.contains("Utf8") || name.contains("Binary") => DataType::Utf8,
                _ if data_type.is_temporal() => DataType::Date32,
                _ => DataType::Int32,
            };
            cast(&cast(&values, &by_way_of), data_type)
        }
    }
}

/// Casts with arrow, by name.
fn conform(array: Option<&ArrayRef>, to: &DataType, rows: usize) -> ArrayRef {
    let Some(array) = array.filter(|array| !array.data_type().is_null()) else {
        return new_null_array(to, rows);
    };
    match to {
        DataType::Struct(fields) => {
            let own = array.as_struct();
            let child = |field: &FieldRef| {
                conform(own.column_by_name(field.name()), field.data_type(), rows)
            };
            Arc::new(StructArray::new(
                fields.clone(),
                fields.iter().map(child).collect(),
                own.nulls().cloned(),
            ))
        }
        DataType::List(item) | DataType::LargeList(item) => {
            let (DataType::List(own) | DataType::LargeList(own)) = array.data_type() else {
                unreachable!()
            };
            let (_, offsets, items, nulls) =
                cast(array, &DataType::List(own.clone())).as_list::<i32>().clone().into_parts();
            let items = conform(Some(&items), item.data_type(), items.len());
            cast(&ListArray::new(item.clone(), offsets, items, nulls), to)
        }
        DataType::Dictionary(_, values) => cast(&conform(Some(array), values, rows), to),
        _ => cast(array, to),
    }
}

/// Adds the column, and each field inside its structs, with the nulls of those.
fn flatten(name: String, array: ArrayRef, columns: &mut Vec<(String, ArrayRef, bool)>) {
    if let Some(parent) = array.as_struct_opt() {
        let is_null = arrow::compute::is_null(parent).unwrap();
        for (field, child) in parent.fields().iter().zip(parent.columns()) {
            let child = if child.data_type().is_null() {
                child.clone()
            } else {
                nullif(child, &is_null).unwrap()
            };
            flatten(format!("{name}.{}", field.name()), child, columns);
        }
    }
    columns.push((name, array, true));
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn any_dataset(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let shapes: Vec<_> = (0..rng.usize(1..4)).map(|_| any_shape(2, rng)).collect();
        let (mut files, mut inputs, mut is_live) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..4) {
            let rows = rng.usize(1..200);
            let table = any_array(&DataType::Struct(any_fields(&shapes, true, rng)), rows, rng);
            let (fields, columns, _) = table.as_struct().clone().into_parts();
            let table = RecordBatch::try_new(Schema::new(fields).into(), columns).unwrap();
            let path = match rng.u8(..6) {
                0 => save(&encode_ipc(std::slice::from_ref(&table), None, false)),
                _ => write(&table, any_properties(rows, rng)),
            };
            let share = [0.0, 0.0, 0.05, 0.95][rng.usize(..4)];
            let deleted = Vec::from_iter((0..rows as u64).filter(|_| rng.f64() < share));
            is_live.extend((0..rows as u64).map(|row| !deleted.contains(&row)));
            inputs.push(Input::file(&path).deleted_rows(deleted));
            files.push((path, table));
        }
        let wanted = rng.bool().then(|| Arc::new(Schema::new(any_fields(&shapes, false, rng))));
        let reads = engines().map(|engine| wanted.iter().cloned().fold(engine.read(inputs.clone()), |read, schema| read.read_schema(schema)));
        let schema = reads[0].schema().unwrap();
        prop_assert!(wanted.is_none_or(|wanted| wanted == schema));
        let conformed = files.iter().map(|(_, table)| {
            let column = |field: &FieldRef| conform(table.column_by_name(field.name()), field.data_type(), table.num_rows());
            RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect()).unwrap()
        });
        let whole = concat_batches(&schema, &Vec::from_iter(conformed)).unwrap();

        let mut flat = Vec::new();
        for (field, column) in schema.fields().iter().zip(whole.columns()) {
            flatten(field.name().clone(), column.clone(), &mut flat);
        }
        let flat = RecordBatch::try_from_iter_with_nullable(flat).unwrap();
        let filter = (rng.u8(..5) > 0).then(|| any_filter(&flat, rng.u32(..3), rng));
        let passes = filter.iter().fold(BooleanArray::from(is_live), |passes, filter| and_kleene(&passes, &filter.1).unwrap());
        let count = rng.usize(1..=whole.num_columns());
        let shown = rng.choose_multiple(0..whole.num_columns(), count);
        let expected = keep(&whole, &passes).project(&shown).unwrap();
        let (offset, unit_rows) = (rng.usize(..4).min(expected.num_rows()), rng.usize(60..400));
        for read in reads {
            let read = read.columns(shown.iter().map(|&place| schema.field(place).name())).offset(offset as u64);
            let read = filter.iter().fold(read, |read, filter| read.filter(filter.0.clone()));
            assert_reads(read.unit_rows(unit_rows), &expected.slice(offset, expected.num_rows() - offset));
        }
    }
}
