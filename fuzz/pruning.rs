//! What decides which rows are read: the text of a filter, page indexes and bloom filters.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use pagelift::{Engine, Filter, Input};
use parquet::file::properties::WriterProperties;
use tempfile::TempPath;

use crate::Target;
use crate::support::files::{assert_survives, named, write};
use crate::support::footer::{Fields, Value, footer_of, structs, with_footer};
use crate::support::{cpu_engine, engine};

pub const TARGETS: &[(&str, &dyn Target)] =
    &[("filter", &Filters), ("index", &PageIndexes), ("bloom", &BloomFilters)];

/// Two row groups of four pages, in columns of many types.
static SAMPLE: LazyLock<TempPath> = LazyLock::new(|| {
    let numbers =
        Int64Array::from_iter((-10..30).map(|number| (number % 7 != 0).then_some(number)));
    let of = |data_type: DataType| cast(&numbers, &data_type).unwrap();
    let words: ArrayRef =
        Arc::new(StringArray::from_iter_values((0..40).map(|row| format!("w{row:02}"))));
    let table = named([
        ("i", of(DataType::Int32)),
        ("s", words),
        ("f", of(DataType::Float32)),
        ("d", of(DataType::Decimal128(25, 2))),
        ("u", of(DataType::UInt8)),
        ("b", of(DataType::Boolean)),
        ("day", of(DataType::Date32)),
        ("at", of(DataType::Timestamp(TimeUnit::Millisecond, Some("Europe/Paris".into())))),
    ]);
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(20))
        .set_write_batch_size(5)
        .set_data_page_row_count_limit(5)
        .set_bloom_filter_enabled(true)
        .set_bloom_filter_max_ndv(20);
    write(&table, properties)
});

/// An input is SQL. Pruning and the device may not change the rows that it keeps.
struct Filters;

impl Target for Filters {
    fn seeds(&self) -> Vec<Vec<u8>> {
        [
            "i < 3.5 AND NOT (s LIKE 'w1%' ESCAPE '!') OR b IS NOT TRUE",
            "d BETWEEN -1e1 AND CAST('2.505' AS DECIMAL(9, 2)) AND u NOT IN (1, 300, NULL)",
            "day >= DATE '1970-01-05' OR at < TIMESTAMP '1970-01-01 01:00:00.004+01:00'",
            "f = 'NaN' OR f > 1.5::double OR \"s\" = X'773033' OR STARTS_WITH(s, 'w3')",
            "i IS NULL OR i <> i OR at > INTERVAL '1' DAY",
        ]
        .map(Vec::from)
        .into()
    }

    fn check(&self, input: &[u8]) {
        let Ok(filter) = String::from_utf8_lossy(input).parse::<Filter>() else { return };
        let rows = |engine: Engine, prunes| {
            let read = engine.read([&*SAMPLE]).columns([""; 0]).row_index("row").pruning(prunes);
            let batches = read.filter(filter.clone()).read_all().ok()?;
            let rows = batches.iter().flat_map(|batch| {
                batch.to_host().unwrap()["row"].to_data().buffer::<i64>(0).to_vec()
            });
            Some(rows.collect::<Vec<_>>())
        };
        assert_eq!(rows(engine(), true), rows(cpu_engine(), false));
    }
}

// The ids of fields in parquet.thrift. Each offset is followed by its length.
const OFFSET_INDEX: i16 = 4;
const COLUMN_INDEX: i16 = 6;
const METADATA: i16 = 3;
const BLOOM_FILTER: i16 = 14;

/// A column of the first row group, and a condition on it.
fn choose(footer: &mut Fields, choice: u8) -> (&mut Fields, &'static str) {
    let conditions = ["i IN (2, 4)", "s = 'w07'", "f = 3", "d = 1"];
    let leaf = usize::from(choice) % conditions.len();
    let group = structs(footer, 4).next().unwrap();
    (structs(group, 1).nth(leaf).unwrap(), conditions[leaf])
}

/// The bytes that the field and the next one point to.
fn stored<'a>(file: &'a [u8], fields: &Fields, field: i16) -> &'a [u8] {
    let (Value::I64(start), Value::I32(length)) = (&fields[&field], &fields[&(field + 1)]) else {
        panic!("the sample has no field {field}");
    };
    &file[*start as usize..][..*length as usize]
}

/// Appends the bytes, and has the field and the next one point to them.
fn store(file: &mut Vec<u8>, fields: &mut Fields, field: i16, bytes: &[u8]) {
    fields.insert(field, Value::I64(file.len() as i64));
    fields.insert(field + 1, Value::I32(bytes.len() as i32));
    file.extend(bytes);
}

/// Pruning is the same on every device, so the slow emulator only takes some of the files.
fn read_filtered(file: &[u8], condition: &str) {
    let emulator = crc32fast::hash(file).is_multiple_of(32).then(engine);
    for engine in emulator.into_iter().chain([cpu_engine()]) {
        let read = engine.read([Input::bytes("input", file.to_vec())]).columns(["i", "s"]);
        assert_survives(read.filter(condition.parse().unwrap()));
    }
}

/// An input is a byte that picks the column, the length of its offset index, and both indexes.
struct PageIndexes;

impl Target for PageIndexes {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let (file, mut footer) = footer_of(&SAMPLE);
        let mut seed = |choice| {
            let chunk = choose(&mut footer, choice).0;
            let [offsets, bounds] =
                [OFFSET_INDEX, COLUMN_INDEX].map(|field| stored(&file, chunk, field));
            [&[choice, offsets.len() as u8], offsets, bounds].concat()
        };
        (0..4).map(&mut seed).collect()
    }

    fn check(&self, input: &[u8]) {
        let [choice, length, indexes @ ..] = input else { return };
        let Some((offsets, bounds)) = indexes.split_at_checked(usize::from(*length)) else {
            return;
        };
        let (mut file, mut footer) = footer_of(&SAMPLE);
        let (chunk, condition) = choose(&mut footer, *choice);
        store(&mut file, chunk, OFFSET_INDEX, offsets);
        store(&mut file, chunk, COLUMN_INDEX, bounds);
        read_filtered(&with_footer(&file, &footer), condition);
    }
}

/// An input is a byte that picks the column and whether the length is known, and then the filter.
struct BloomFilters;

impl Target for BloomFilters {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let (file, mut footer) = footer_of(&SAMPLE);
        let mut seed = |choice| {
            let metadata =
                choose(&mut footer, choice).0.get_mut(&METADATA).unwrap().fields().unwrap();
            [&[choice], stored(&file, metadata, BLOOM_FILTER)].concat()
        };
        (0..8).map(&mut seed).collect()
    }

    fn check(&self, input: &[u8]) {
        let [choice, filter @ ..] = input else { return };
        let (mut file, mut footer) = footer_of(&SAMPLE);
        let (chunk, condition) = choose(&mut footer, *choice);
        let metadata = chunk.get_mut(&METADATA).unwrap().fields().unwrap();
        store(&mut file, metadata, BLOOM_FILTER, filter);
        if choice & 4 > 0 {
            metadata.remove(&(BLOOM_FILTER + 1));
        }
        read_filtered(&with_footer(&file, &footer), condition);
    }
}
