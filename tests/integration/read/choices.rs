//! A read chooses among the Arrow types that a column can have.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Schema};
use fastrand::Rng;
use pagelift::{Error, ReadBuilder, StringLayout};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterProperties;
use tempfile::TempPath;

use crate::support::craft::{self, Page, prefixed};
use crate::support::files::{assert_reads, flat_types, reference, table, write, write_as};
use crate::support::nested::{dictionary, field, list, nested_column, record};
use crate::support::{cpu_engine, engine, engines};

/// Columns of the `stored` types come back as the `chosen` ones, with the same values.
fn check(stored: &[DataType], chosen: &[DataType], choose: impl Fn(ReadBuilder) -> ReadBuilder) {
    let mut rng = Rng::with_seed(11);
    let columns: Vec<_> =
        stored.iter().map(|data_type| nested_column(data_type, 700, true, &mut rng)).collect();
    let expected: RecordBatch = table(
        columns.iter().zip(chosen).map(|(column, to)| cast(column, to).unwrap()).collect(),
        true,
    );
    for has_dictionaries in [true, false] {
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(has_dictionaries)
            .set_max_row_group_row_count(Some(400));
        let file = write(&table(columns.clone(), true), properties);
        [engine(), cpu_engine()]
            .iter()
            .for_each(|engine| assert_reads(choose(engine.read([&file])), &expected));
    }
}

#[test]
fn strings_take_any_layout() {
    let stored = [
        Utf8,
        BinaryView,
        LargeUtf8,
        dictionary(Int8, Utf8),
        list(Utf8View),
        dictionary(Int8, Int64),
    ];
    for (layout, text, binary) in [
        (StringLayout::Offsets, Utf8, Binary),
        (StringLayout::LargeOffsets, LargeUtf8, LargeBinary),
        (StringLayout::Views, Utf8View, BinaryView),
    ] {
        let chosen =
            [text.clone(), binary, text.clone(), text.clone(), list(text), stored[5].clone()];
        check(&stored, &chosen, |read| read.strings(layout));
    }
}

#[test]
fn lists_take_large_offsets() {
    let large = |item| LargeList(field("item", item, true));
    check(
        &[list(list(Int16)), record([("a", list(Utf8))])],
        &[large(large(Int16)), record([("a", large(Utf8))])],
        |read| read.large_lists(true),
    );
}

#[test]
fn columns_and_fields_become_dictionaries() {
    let keyed = |values| dictionary(Int32, values);
    check(
        &[Utf8View, Int64, Boolean, record([("a", Binary), ("b", Binary)]), list(Utf8), Utf8],
        &[
            keyed(Utf8),
            keyed(Int64),
            Boolean,
            record([("a", Binary), ("b", keyed(Binary))]),
            list(keyed(Utf8)),
            Utf8,
        ],
        |read| read.dictionaries(["c0", "c1", "c2", "c3.b", "c4"]),
    );
    let unknown = engine().read(["datasets/lineitem.parquet"]).dictionaries(["nope"]).build();
    assert!(matches!(unknown, Err(Error::UnknownColumn { .. })));
}

#[test]
fn every_flat_type_keeps_its_values_as_a_dictionary() {
    let mut rng = Rng::with_seed(11);
    let takes_keys = |own: &DataType| {
        own.is_primitive() || matches!(own, FixedSizeBinary(_) | Utf8 | LargeBinary)
    };
    for values in flat_types().into_iter().filter(takes_keys) {
        let shapes = |leaf: DataType| [leaf.clone(), list(record([("a", leaf), ("b", Boolean)]))];
        let columns = shapes(values.clone()).map(|own| nested_column(&own, 200, true, &mut rng));
        let file = write(
            &table(columns.to_vec(), true),
            WriterProperties::builder().set_max_row_group_row_count(Some(150)),
        );
        let expected = reference(&file);
        for engine in engines() {
            let batches = engine.read([&file]).dictionaries(["c0", "c1"]).read_all().unwrap();
            assert_eq!(batches.iter().map(|batch| batch.num_rows()).collect::<Vec<_>>(), [150, 50]);
            for (batch, first) in batches.iter().zip([0, 150]) {
                let (batch, types) =
                    (batch.to_host().unwrap(), shapes(dictionary(Int32, values.clone())));
                for ((keyed, plain), data_type) in
                    batch.columns().iter().zip(expected.columns()).zip(types)
                {
                    assert_eq!(*keyed.data_type(), data_type);
                    assert_eq!(
                        &cast(keyed, plain.data_type()).unwrap(),
                        &plain.slice(first, keyed.len())
                    );
                }
            }
        }
    }
}

#[test]
fn a_stored_dictionary_is_not_expanded() {
    let entries = [prefixed(b"unused"), prefixed(b"used")].concat();
    let pages = [Page::dictionary(2, &entries), Page::v1(5, Encoding::RLE_DICTIONARY, &[1, 10, 1])];
    let file = craft::file("required binary x (STRING)", Compression::UNCOMPRESSED, &pages);
    let batches = engine().read([&file]).dictionaries(["x"]).read_all().unwrap();
    let column = &batches[0].columns()[0];
    assert_eq!((column.len(), column.children()[0].to_host().unwrap().len()), (5, 2));
}

const VARIANT: &str = "arrow.parquet.variant";

/// Only the Parquet schema says that it is one.
fn variant_file() -> TempPath {
    let part = |name, bytes: &[u8]| {
        (field(name, Binary, false), Arc::new(BinaryArray::from(vec![bytes])) as ArrayRef)
    };
    let column = StructArray::from(vec![part("metadata", b"\x01\x00\x00"), part("value", b"\x00")]);
    let metadata = HashMap::from([("ARROW:extension:name".to_owned(), VARIANT.to_owned())]);
    let schema = Schema::new(vec![
        Field::new("x", column.data_type().clone(), false).with_metadata(metadata),
    ]);
    write_as(
        &RecordBatch::try_new(Arc::new(schema), vec![Arc::new(column)]).unwrap(),
        &Schema::empty(),
    )
}

#[test]
fn extension_types_keep_their_metadata() {
    let cases = [
        ("required fixed_len_byte_array(16) x (UUID)", vec![7; 16], "arrow.uuid"),
        ("required binary x (JSON)", prefixed(b"{}"), "arrow.json"),
        ("required binary x (GEOMETRY)", prefixed(b"\x01"), "geoarrow.wkb"),
    ];
    let file = |(column, body, name): (_, Vec<u8>, _)| {
        (
            craft::file(column, Compression::UNCOMPRESSED, &[Page::v1(1, Encoding::PLAIN, &body)]),
            name,
        )
    };
    for (file, name) in cases.into_iter().map(file).chain([(variant_file(), VARIANT)]) {
        for engine in [engine(), cpu_engine()] {
            for read in [engine.read([&file]), engine.read([&file]).strings(StringLayout::Views)] {
                let batch = read.read_all().unwrap()[0].to_host().unwrap();
                assert_eq!(batch.schema().field(0).extension_type_name(), Some(name));
            }
        }
    }
}
