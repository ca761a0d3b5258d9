use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options, concat_batches};
use arrow::datatypes::{DataType, Field, Schema};
use pagelift::{Input, ReadBuilder};
use parquet::arrow::ArrowWriter;

use crate::support::files::named;

pub fn cast(array: &dyn Array, to: &DataType) -> ArrayRef {
    cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() }).unwrap()
}

/// The numbers, as a type that is spelled as Arrow prints it.
pub fn numbers(values: &[i64], data_type: &str) -> ArrayRef {
    let data_type: DataType = data_type.parse().unwrap();
    let narrow =
        if data_type.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
    cast(&cast(&Int64Array::from(values.to_vec()), &narrow), &data_type)
}

pub fn encode(table: &RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), table.schema(), None).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

pub fn file(name: &str, columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> Input {
    Input::bytes(name, encode(&named(columns)))
}

pub fn schema(fields: &[(&str, &str)]) -> Schema {
    let field =
        |(name, data_type): &(&str, &str)| Field::new(*name, data_type.parse().unwrap(), true);
    Schema::new(Vec::from_iter(fields.iter().map(field)))
}

pub fn structs(
    fields: impl IntoIterator<Item = (&'static str, ArrayRef)>,
    valid: &[bool],
) -> ArrayRef {
    let (fields, children, _) = StructArray::from(named(fields)).into_parts();
    Arc::new(StructArray::new(fields, children, Some(valid.to_vec().into())))
}

#[track_caller]
pub fn read(read: ReadBuilder) -> RecordBatch {
    let reader = read.build().unwrap();
    let schema = reader.schema().clone();
    let batches: Vec<_> = reader.map(|batch| batch.unwrap().to_host().unwrap()).collect();
    concat_batches(&schema, &batches).unwrap()
}

/// Each row as its values, with a space between them.
#[track_caller]
pub fn rows(builder: ReadBuilder) -> Vec<String> {
    let (table, options) =
        (read(builder), arrow::util::display::FormatOptions::new().with_null("null"));
    let show = |column: &ArrayRef, row| {
        arrow::util::display::ArrayFormatter::try_new(column, &options)
            .unwrap()
            .value(row)
            .to_string()
    };
    let row =
        |row| Vec::from_iter(table.columns().iter().map(|column| show(column, row))).join(" ");
    (0..table.num_rows()).map(row).collect()
}

#[track_caller]
pub fn assert_refused(read: ReadBuilder, words: &[&str]) {
    let message = read.read_all().unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}
