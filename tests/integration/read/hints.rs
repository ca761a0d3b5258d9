//! Logical types, and stored Arrow schemas that say too much or too little.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, IntervalMonthDayNano, Schema, TimeUnit};
use parquet::arrow::encode_arrow_schema;
use parquet::basic::Compression::UNCOMPRESSED;
use parquet::basic::Encoding::PLAIN;
use parquet::file::properties::WriterProperties;
use tempfile::TempPath;

use crate::support::craft::{Page, file, prefixed, run};
use crate::support::engines;
use crate::support::files::{assert_reads, named, write, write_as};
use crate::support::footer::{KEY_VALUE_METADATA, edit_footer, structs, text, written_by};
use crate::support::nested::dictionary;

const PYARROW: &str = "parquet-cpp-arrow version 20.0.0";

fn numbers(data_type: &DataType) -> ArrayRef {
    cast(&Int64Array::from(vec![Some(3), None, Some(1)]), data_type).unwrap()
}

#[test]
fn an_interval_keeps_its_months_and_its_unsigned_milliseconds() {
    let values: Vec<u8> =
        [14, 3, 5, 0, 0, u32::MAX].iter().flat_map(|part| part.to_le_bytes()).collect();
    let body = [prefixed(&[run(2, 1), run(1, 0)].concat()), values].concat();
    let file = file(
        "optional fixed_len_byte_array(12) x (INTERVAL)",
        UNCOMPRESSED,
        &[Page::v1(3, PLAIN, &body)],
    );
    let expected = [(14, 3, 5), (0, 0, i64::from(u32::MAX))].map(|(months, days, millis)| {
        Some(IntervalMonthDayNano::new(months, days, millis * 1_000_000))
    });
    let expected = named([(
        "x",
        Arc::new(IntervalMonthDayNanoArray::from(vec![expected[0], expected[1], None])) as _,
    )]);
    for engine in engines() {
        assert_reads(engine.read([&file]), &expected);
        assert_reads(
            engine.read([&file]).filter("x > INTERVAL 1 YEAR".parse().unwrap()),
            &expected.slice(0, 1),
        );
    }
}

#[test]
fn a_hint_never_changes_what_the_values_mean() {
    use TimeUnit::*;
    let time = |unit, zone: &str| Timestamp(unit, (!zone.is_empty()).then(|| zone.into()));
    for (stored, hint, expected) in [
        (time(Microsecond, "UTC"), time(Nanosecond, "Asia/Tokyo"), time(Microsecond, "Asia/Tokyo")),
        (
            time(Millisecond, "UTC"),
            dictionary(Int8, time(Second, "+09:00")),
            dictionary(Int8, time(Millisecond, "+09:00")),
        ),
        (time(Nanosecond, ""), time(Second, ""), time(Nanosecond, "")),
        (Decimal128(9, 2), Decimal32(9, 4), Decimal128(9, 2)),
        (Decimal128(18, 2), Decimal32(9, 2), Decimal128(18, 2)),
        (Boolean, dictionary(Int8, Boolean), Boolean),
        (Int64, Struct([Arc::new(Field::new("a", Int64, true))].into()), Int64),
    ] {
        let file = write_as(
            &named([("x", numbers(&stored))]),
            &Schema::new(vec![Field::new("x", hint, true)]),
        );
        for engine in engines() {
            let batch = engine.read([&file]).read_all().unwrap()[0].to_host().unwrap();
            assert_eq!(batch["x"].data_type(), &expected);
            assert_eq!(&cast(&batch["x"], &stored).unwrap(), &numbers(&stored));
        }
    }
}

#[test]
fn hints_are_found_by_name_and_an_extension_needs_its_own_storage() {
    let duration = Duration(TimeUnit::Second);
    let extension =
        Field::new("b", Int8, true).with_metadata([("ARROW:extension:name", "arrow.bool8")]);
    let stale = Schema::new(vec![
        Field::new("gone", Utf8, true),
        extension,
        Field::new("a", duration.clone(), true),
    ]);
    let file = write_as(&named([("a", numbers(&Int64)), ("b", numbers(&Int64))]), &stale);
    for engine in engines() {
        assert_reads(
            engine.read([&file]),
            &named([("a", numbers(&duration)), ("b", numbers(&Int64))]),
        );
    }
}

/// The dictionary page lists the values as they come.
fn ordered(values: ArrayRef, writer: &str, has_dictionary: bool) -> TempPath {
    let field = Field::new("x", dictionary(Int8, values.data_type().clone()), true)
        .with_dict_is_ordered(true);
    let column = cast(&values, field.data_type()).unwrap();
    let table = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![column]).unwrap();
    written_by(
        &write(&table, WriterProperties::builder().set_dictionary_enabled(has_dictionary)),
        writer,
    )
}

fn texts(texts: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(texts.to_vec()))
}

#[test]
fn a_dictionary_is_ordered_only_where_the_file_has_its_order() {
    let kept = ordered(texts(&["low", "high"]), PYARROW, true);
    let lost = [
        ordered(texts(&["low", "high"]), "parquet-rs version 60.0.0", true),
        ordered(texts(&["low", "high"]), PYARROW, false),
    ];
    for engine in engines() {
        let is_ordered = |files: &[&TempPath]| {
            engine.read(files).schema().unwrap().field(0).dict_is_ordered().unwrap()
        };
        assert!(
            is_ordered(&[&kept, &kept]) && !is_ordered(&[&ordered(numbers(&Int64), PYARROW, true)])
        );
        assert!(lost.iter().all(|lost| !is_ordered(&[lost]) && !is_ordered(&[&kept, lost])));
    }
}

#[test]
fn joined_batches_keep_the_order_of_their_categories() {
    let files = [&["low", "high"][..], &["low", "middle", "high"], &["high", "low"]]
        .map(|own| ordered(texts(own), PYARROW, true));
    for engine in engines() {
        let batch =
            engine.read(&files[..2]).exact_rows(5).read_all().unwrap()[0].to_host().unwrap();
        assert_eq!(batch["x"].as_any_dictionary().values(), &texts(&["low", "middle", "high"]));
        assert_eq!(
            &cast(&batch["x"], &Utf8).unwrap(),
            &texts(&["low", "high", "low", "middle", "high"])
        );
        let error = engine.read(&files).exact_rows(7).read_all().unwrap_err();
        assert!(error.to_string().contains("different orders"), "{error}");
    }
}

#[test]
fn a_dictionary_that_is_built_has_no_entry_for_null() {
    let long = "more than fits in a view";
    let values: ArrayRef =
        Arc::new(StringArray::from(vec![Some("a"), None, Some(long), Some("a")]));
    let plain = write(
        &named([("x", values.clone())]),
        WriterProperties::builder().set_dictionary_enabled(false),
    );
    for entry_type in [Utf8, LargeUtf8, Utf8View] {
        let hint = Schema::new(vec![Field::new("x", dictionary(UInt8, entry_type.clone()), true)]);
        let file = edit_footer(&plain, |footer| {
            let entry = structs(footer, KEY_VALUE_METADATA).next().unwrap();
            entry.insert(2, text(&encode_arrow_schema(&hint)));
        });
        for engine in engines() {
            let batch = engine.read([&file]).read_all().unwrap()[0].to_host().unwrap();
            assert_eq!(
                batch["x"].as_any_dictionary().values(),
                &cast(&texts(&["a", long]), &entry_type).unwrap()
            );
            assert_eq!(&cast(&batch["x"], &Utf8).unwrap(), &values);
        }
    }
}
