//! The events of a web shop.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use pagelift::arrow::array::{
    ArrayRef, Float32Array, Int64Array, ListArray, MapBuilder, RecordBatch, StringArray,
    StringBuilder, StructArray, TimestampMicrosecondArray,
};
use pagelift::arrow::buffer::{NullBuffer, OffsetBuffer};
use pagelift::arrow::datatypes::Field;
use pagelift::arrow::error::ArrowError;

use super::numbers::START_MICROS;
use super::text::word;
use super::{Batch, zipf};

const KINDS: [&str; 6] = ["view", "click", "search", "add", "buy", "return"];
const KEYS: [&str; 4] = ["source", "campaign", "device", "query"];
const USERS: usize = 5_000_000;
const PRODUCTS: usize = 100_000;
/// One row in so many lacks its user, and as many a list.
const ROWS_PER_NULL: u8 = 50;

type Made = Result<ArrayRef, ArrowError>;

fn nulls(rows: usize, rng: &mut Rng) -> NullBuffer {
    (0..rows).map(|_| rng.u8(..ROWS_PER_NULL) > 0).collect()
}

fn numbers(count: usize, among: usize, rng: &mut Rng) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values((0..count).map(|_| zipf(among, rng) as i64)))
}

fn words(count: usize, rng: &mut Rng) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..count).map(|_| word(rng))))
}

fn structs<const N: usize>(fields: [(&str, ArrayRef); N], nulls: Option<NullBuffer>) -> Made {
    // Polars 1.x misreads a required field in a struct that is null.
    let types = fields
        .iter()
        .map(|(name, values)| Field::new(*name, values.data_type().clone(), nulls.is_some()))
        .collect();
    Ok(Arc::new(StructArray::try_new(types, fields.map(|(_, values)| values).into(), nulls)?))
}

fn lists(
    rows: usize,
    most: usize,
    rng: &mut Rng,
    items: impl FnOnce(usize, &mut Rng) -> Made,
) -> Made {
    let nulls = nulls(rows, rng);
    let offsets = OffsetBuffer::<i32>::from_lengths(
        nulls.iter().map(|is_valid| usize::from(is_valid) * rng.usize(..=most)),
    );
    let items = items(offsets[rows] as usize, rng)?;
    let field = Field::new_list_field(items.data_type().clone(), false);
    Ok(Arc::new(ListArray::try_new(field.into(), offsets, items, Some(nulls))?))
}

fn attributes(rows: usize, rng: &mut Rng) -> Made {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for _ in 0..rows {
        for key in &KEYS[..rng.usize(..KEYS.len())] {
            maps.keys().append_value(key);
            maps.values().append_value(word(rng));
        }
        maps.append(true)?;
    }
    Ok(Arc::new(maps.finish()))
}

pub fn block(rows: Range<u64>, rng: &mut Rng) -> Batch {
    let count = rows.clone().count();
    let times = TimestampMicrosecondArray::from_iter_values(
        rows.map(|row| START_MICROS + row as i64 * 1000 + rng.i64(0..5000)),
    );
    let kinds =
        StringArray::from_iter_values((0..count).map(|_| KINDS[zipf(KINDS.len() + 1, rng)]));
    let users = structs(
        [("id", numbers(count, USERS, rng)), ("city", words(count, rng))],
        Some(nulls(count, rng)),
    )?;
    let basket = |count, rng: &mut Rng| {
        let scores = Arc::new(Float32Array::from_iter_values((0..count).map(|_| rng.f32())));
        structs(
            [
                ("product", numbers(count, PRODUCTS, rng)),
                ("name", words(count, rng)),
                ("score", scores),
            ],
            None,
        )
    };
    RecordBatch::try_from_iter_with_nullable([
        ("time", Arc::new(times.with_timezone("UTC")) as ArrayRef, false),
        ("kind", Arc::new(kinds), false),
        ("user", users, true),
        ("seen", lists(count, 12, rng, |count, rng| Ok(numbers(count, PRODUCTS, rng)))?, true),
        ("basket", lists(count, 4, rng, basket)?, true),
        ("attributes", attributes(count, rng)?, false),
    ])
}
