//! Rewrites a footer that the `parquet` crate refuses as one that it takes.
//!
//! Readers that Thrift generates pass over a field of the wrong type, and assume defaults, so many
//! writers have never noticed their slips. No repair here changes what a page's values mean.

use parquet::file::metadata::ParquetMetaDataReader;

use super::field_ids::column_chunk::{FILE_OFFSET, META_DATA};
use super::field_ids::column_meta_data::{self, ENCODING_STATS, ENCODINGS, STATISTICS};
use super::field_ids::file_meta_data::{COLUMN_ORDERS, KEY_VALUE_METADATA, ROW_GROUPS, SCHEMA};
use super::field_ids::logical_type;
use super::field_ids::row_group::COLUMNS;
use super::field_ids::schema_element::{
    CONVERTED_TYPE, LOGICAL_TYPE, NAME, NUM_CHILDREN, PRECISION, REPETITION_TYPE, SCALE, TYPE,
};
use super::page_header::encoding;
use super::thrift_tree::{self, Fields, Value, structs};
use crate::error::catch_panic;

/// The type that parquet.thrift gives a field.
enum Shape {
    Bool,
    I32,
    I64,
    Binary,
    Text,
    List(&'static Shape),
    /// Fields that are not listed are of no use to a read, and are dropped.
    Struct(&'static [(i16, Shape)]),
    /// A union, which is kept as it is.
    Union,
}

use Shape::{Binary, Bool, I32, I64, List, Struct, Text, Union};

#[rustfmt::skip]
const FILE_METADATA: Shape = Struct(&[
    (1, I32),
    (SCHEMA, List(&Struct(&[
        (TYPE, I32), (2, I32), (REPETITION_TYPE, I32), (NAME, Text), (NUM_CHILDREN, I32),
        (CONVERTED_TYPE, I32), (SCALE, I32), (PRECISION, I32), (9, I32), (LOGICAL_TYPE, Union),
    ]))),
    (3, I64),
    (ROW_GROUPS, List(&Struct(&[
        (COLUMNS, List(&Struct(&[
            (2, I64), (META_DATA, COLUMN_METADATA), (4, I64), (5, I32), (6, I64), (7, I32),
            (8, Union),
        ]))),
        (2, I64), (3, I64), (4, List(&Struct(&[(1, I32), (2, Bool), (3, Bool)]))),
    ]))),
    (KEY_VALUE_METADATA, List(&Struct(&[(1, Binary), (2, Binary)]))),
    (6, Text),
    (COLUMN_ORDERS, List(&Union)),
]);

#[rustfmt::skip]
const COLUMN_METADATA: Shape = Struct(&[
    (column_meta_data::TYPE, I32), (ENCODINGS, List(&I32)),
    (4, I32), (5, I64), (6, I64), (7, I64), (9, I64), (11, I64),
    (STATISTICS, Struct(&[
        (1, Binary), (2, Binary), (3, I64), (5, Binary), (6, Binary), (7, Bool), (8, Bool), (9, I64),
    ])),
    (ENCODING_STATS, List(&Struct(&[(1, I32), (2, I32), (3, I32)]))),
    (14, I64), (15, I32),
]);

/// `None` if the bytes are no Thrift struct at all.
pub fn repair_footer(footer: &[u8]) -> Option<Vec<u8>> {
    let mut file = conform(Value::Struct(thrift_tree::parse(footer)?), &FILE_METADATA)?;
    let file = file.fields()?;
    // Arrow's metadata is text, so an entry that is not cannot be passed on.
    if let Some(Value::List(entries)) = file.get_mut(&KEY_VALUE_METADATA) {
        let is_text =
            |part: &Value| matches!(part, Value::Binary(bytes) if str::from_utf8(bytes).is_ok());
        entries.retain_mut(|entry| {
            entry
                .fields()
                .is_some_and(|entry| entry.contains_key(&1) && entry.values().all(is_text))
        });
    }
    let mut leaves = 0;
    for element in structs(file, SCHEMA).skip(1) {
        repair_element(element);
        leaves += usize::from(is_leaf(element));
    }
    let has_orders =
        structs(file, COLUMN_ORDERS).filter(|order| order.len() == 1).count() == leaves;
    if !has_orders {
        file.remove(&COLUMN_ORDERS);
    }
    for chunk in structs(file, ROW_GROUPS).flat_map(|group| structs(group, COLUMNS)) {
        // `file_offset` is deprecated, but still required.
        chunk.entry(FILE_OFFSET).or_insert(Value::I64(0));
        if let Some(metadata) = chunk.get_mut(&META_DATA).and_then(Value::fields) {
            repair_chunk(metadata);
        }
    }
    Some(thrift_tree::encode(file))
}

/// `None` if the value is of another type.
fn conform(value: Value, shape: &Shape) -> Option<Value> {
    Some(match (value, shape) {
        (value, I32) => Value::I32(value.integer()?.try_into().ok()?),
        (value, I64) => Value::I64(value.integer()?),
        (value @ Value::Bool(_), Bool) | (value @ Value::Binary(_), Binary) => value,
        (value @ Value::Struct(_), Union) => value,
        (Value::Binary(bytes), Text) => {
            Value::Binary(String::from_utf8_lossy(&bytes).into_owned().into())
        }
        (Value::List(elements), List(shape)) => Value::List(
            elements.into_iter().map(|element| conform(element, shape)).collect::<Option<_>>()?,
        ),
        (Value::Struct(mut fields), Struct(shapes)) => Value::Struct(
            shapes
                .iter()
                .filter_map(|(id, shape)| Some((*id, conform(fields.remove(id)?, shape)?)))
                .collect(),
        ),
        _ => return None,
    })
}

fn integer(fields: &Fields, id: i16) -> Option<i64> {
    fields.get(&id)?.integer()
}

fn is_leaf(element: &Fields) -> bool {
    element.contains_key(&TYPE) && integer(element, NUM_CHILDREN).is_none_or(|count| count == 0)
}

fn repair_element(element: &mut Fields) {
    const REQUIRED: i32 = 0;
    // Values of `ConvertedType`. parquet-cpp 1.3 to 1.5 wrote one of its own for the null type.
    const DECIMAL: i64 = 5;
    const INTERVAL: i64 = 21;
    const PARQUET_CPP_NULL: i64 = 24;

    element.entry(REPETITION_TYPE).or_insert(Value::I32(REQUIRED));
    match integer(element, CONVERTED_TYPE) {
        Some(DECIMAL) => drop(element.entry(SCALE).or_insert(Value::I32(0))),
        None | Some(0..=INTERVAL) => {}
        Some(unknown) => {
            element.remove(&CONVERTED_TYPE);
            if unknown == PARQUET_CPP_NULL {
                let null = Value::structure([(logical_type::UNKNOWN, Value::structure([]))]);
                element.entry(LOGICAL_TYPE).or_insert(null);
            }
        }
    }
    let Some(Value::Struct(mut logical)) = element.remove(&LOGICAL_TYPE) else { return };
    // The logical type outranks the converted one, unless it does not apply to the column.
    let mut annotated = element.clone();
    let decimal = logical.get_mut(&logical_type::DECIMAL).and_then(Value::fields).cloned();
    if let Some(decimal) = &decimal {
        let sizes = [(SCALE, 1), (PRECISION, 2)];
        annotated.extend(
            sizes.into_iter().filter_map(|(to, from)| Some((to, decimal.get(&from)?.clone()))),
        );
    }
    let is_variant = logical.len() == 1;
    annotated.insert(LOGICAL_TYPE, Value::Struct(logical));
    if is_variant && is_leaf(element) && !is_accepted(&annotated) {
        annotated.remove(&CONVERTED_TYPE);
    }
    // A decimal without its annotation would be off by its scale, so that stays an error.
    if is_variant && (!is_leaf(element) || decimal.is_some() || is_accepted(&annotated)) {
        *element = annotated;
    }
}

/// Whether the crate takes a schema of this one leaf.
fn is_accepted(leaf: &Fields) -> bool {
    let root = Value::structure([(NAME, Value::Binary(Vec::new())), (NUM_CHILDREN, Value::I32(1))]);
    let schema = Fields::from([(SCHEMA, Value::List(vec![root, Value::Struct(leaf.clone())]))]);
    catch_panic(|| ParquetMetaDataReader::decode_schema(&thrift_tree::encode(&schema)).is_ok())
        .unwrap_or(false)
}

fn repair_chunk(chunk: &mut Fields) {
    let is_known = |value: Option<i64>| {
        value.is_some_and(|value| value == 0 || (2..=encoding::ALP.into()).contains(&value))
    };
    let mut encodings = match chunk.remove(&ENCODINGS) {
        Some(Value::List(encodings)) => encodings,
        _ => Vec::new(),
    };
    encodings.retain(|encoding| is_known(encoding.integer()));
    if encodings.is_empty() {
        encodings.push(Value::I32(encoding::PLAIN as i32));
    }
    chunk.insert(ENCODINGS, Value::List(encodings));
    let is_page_count = |count: &mut Fields| {
        count.len() == 3 && matches!(integer(count, 1), Some(0..=3)) && is_known(integer(count, 2))
    };
    if !structs(chunk, ENCODING_STATS).all(is_page_count) {
        chunk.remove(&ENCODING_STATS);
    }

    // By the values of `Type`; byte arrays have bounds of any length.
    let width = integer(chunk, column_meta_data::TYPE)
        .and_then(|kind| [1, 4, 8, 12, 4, 8].get(kind as usize).copied());
    if let Some(statistics) = chunk.get_mut(&STATISTICS).and_then(Value::fields) {
        statistics.retain(|_, value| match value {
            Value::Binary(bound) => width.is_none_or(|width| bound.len() == width),
            other => other.integer().is_none_or(|count| count >= 0),
        });
    }
}
