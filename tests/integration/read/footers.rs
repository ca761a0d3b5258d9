//! Metadata that other readers take, and that the `parquet` and `arrow` crates refuse.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow::ipc::{
    FieldBuilder, MessageBuilder, MessageHeader, MetadataVersion, NullBuilder, SchemaBuilder, Type,
};
use arrow::util::display::array_value_to_string;
use base64::prelude::{BASE64_STANDARD, Engine};
use flatbuffers::FlatBufferBuilder;
use parquet::basic::Compression::UNCOMPRESSED;
use parquet::basic::Encoding::PLAIN;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::support::craft::{Page, file, prefixed, run};
use crate::support::files::{assert_reads, encode_ipc, named, save, table, write, write_as};
use crate::support::footer::*;
use crate::support::{cpu_engine, engines};

const CONVERTED_TYPE: i16 = 6;
const LOGICAL_TYPE: i16 = 10;

fn numbers() -> ArrayRef {
    Arc::new(Int32Array::from(vec![42, -7]))
}

fn logical(variant: i16, fields: Value) -> Value {
    Value::structure([(variant, fields)])
}

#[test]
fn slips_that_change_no_value_are_passed_over() {
    fn set(fields: &mut Fields, id: i16, value: Value) {
        fields.insert(id, value);
    }
    let slips: [fn(&mut Fields); _] = [
        |footer| drop(last_leaf(footer).remove(&3)),
        |footer| set(last_leaf(footer), CONVERTED_TYPE, Value::I32(99)),
        |footer| set(last_leaf(footer), LOGICAL_TYPE, logical(1, Value::structure([]))),
        |footer| set(footer, CREATED_BY, Value::Binary(vec![0xff])),
        |footer| set(footer, 7, Value::List(vec![logical(1, Value::structure([])); 3])),
        |footer| {
            set(
                footer,
                KEY_VALUE_METADATA,
                Value::List(vec![Value::structure([
                    (1, text("blob")),
                    (2, Value::Binary(vec![0x80])),
                ])]),
            )
        },
        |footer| {
            set(chunks(footer).next().unwrap(), 2, Value::List(vec![Value::I16(0), Value::I16(77)]))
        },
        |footer| {
            set(
                chunks(footer).next().unwrap(),
                15,
                Value::List(vec![Value::structure([(1, text("Dremio's own"))])]),
            )
        },
        |footer| {
            set(
                chunks(footer).next().unwrap(),
                STATISTICS,
                Value::structure([(5, text("1")), (6, text("1"))]),
            )
        },
    ];
    let expected = table(vec![numbers()], false);
    let good = write_as(&expected, &Schema::empty());
    for (number, slip) in slips.into_iter().enumerate() {
        let file = edit_footer(&good, slip);
        assert!(
            ParquetMetaDataReader::new()
                .parse_and_finish(&std::fs::File::open(&file).unwrap())
                .is_err(),
            "{number}"
        );
        for engine in engines() {
            assert_reads(engine.read([&file]).filter("c0 <> 0".parse().unwrap()), &expected);
        }
    }
}

#[test]
fn old_annotations_keep_their_meaning() {
    let decimals = |scale| {
        Arc::new(Decimal128Array::from(vec![42, -7]).with_precision_and_scale(5, scale).unwrap())
            as ArrayRef
    };
    let decimal =
        |precision| logical(5, Value::structure([(1, Value::I32(2)), (2, Value::I32(precision))]));
    let good = write_as(&named([("x", numbers())]), &Schema::empty());
    let annotated = |fields: Vec<_>| edit_footer(&good, |footer| last_leaf(footer).extend(fields));
    for (fields, expected) in [
        (vec![(CONVERTED_TYPE, Value::I32(5)), (8, Value::I32(5))], decimals(0)),
        (vec![(LOGICAL_TYPE, decimal(5))], decimals(2)),
        (vec![(LOGICAL_TYPE, logical(99, Value::structure([])))], numbers()),
    ] {
        for engine in engines() {
            assert_reads(
                engine.read([&annotated(fields.clone())]),
                &named([("x", expected.clone())]),
            );
        }
    }
    assert!(cpu_engine().read([&annotated(vec![(LOGICAL_TYPE, decimal(1))])]).build().is_err());
    let nulls =
        file("optional int32 x", UNCOMPRESSED, &[Page::v1(2, PLAIN, &prefixed(&run(2, 0)))]);
    let nulls = edit_footer(&nulls, |footer| {
        drop(last_leaf(footer).insert(CONVERTED_TYPE, Value::I32(24)))
    });
    for engine in engines() {
        assert_reads(engine.read([&nulls]), &named([("x", Arc::new(NullArray::new(2)) as _)]));
    }
}

#[test]
fn every_legacy_list_is_read_and_can_be_large() {
    let levels = |levels: [u8; 3]| prefixed(&levels.map(|level| run(1, level)).concat());
    let body = [levels([0, 2, 1]), levels([2, 2, 2]), [1i32, 2, 3].map(i32::to_le_bytes).concat()]
        .concat();
    for (column, expected) in [
        (
            "required group x (LIST) { repeated group array (LIST) { repeated int32 array; } }",
            "[[1, 2], [3]]",
        ),
        (
            "required group x (LIST) { repeated group array { repeated int32 a; } }",
            "[{a: [1, 2]}, {a: [3]}]",
        ),
        (
            "required group x (LIST) { repeated group array (MAP) { repeated group map (MAP_KEY_VALUE) { required int32 key; } } }",
            "[[1, 2], [3]]",
        ),
        ("repeated group x (LIST) { repeated int32 array; }", "[[1, 2], [3]]"),
    ] {
        let file = file(column, UNCOMPRESSED, &[Page::v1(3, PLAIN, &body).starting_rows(1)]);
        for (engine, is_large) in
            engines().iter().flat_map(|engine| [(engine, false), (engine, true)])
        {
            let batch = engine.read([&file]).large_lists(is_large).read_all().unwrap()[0]
                .to_host()
                .unwrap();
            assert_eq!(array_value_to_string(&batch["x"], 0).unwrap(), expected, "{column}");
            assert_eq!(matches!(batch["x"].data_type(), DataType::LargeList(_)), is_large);
        }
    }
}

/// Makes each `BINARY` in the bytes something that is not UTF-8.
fn spoil(mut bytes: Vec<u8>) -> Vec<u8> {
    while let Some(at) = bytes.windows(6).position(|window| window == b"BINARY") {
        bytes[at] = 0xff;
    }
    bytes
}

#[test]
fn binary_metadata_costs_only_its_own_entry() {
    let with = |entries: &[(&str, &str)]| {
        let metadata: arrow::datatypes::Metadata = entries.iter().copied().collect();
        let field = Field::new("x", DataType::Duration(TimeUnit::Second), false)
            .with_metadata(metadata.clone());
        let schema = Arc::new(Schema::new_with_metadata(vec![field], metadata));
        RecordBatch::try_new(schema, vec![Arc::new(DurationSecondArray::from(vec![1]))]).unwrap()
    };
    let (stored, expected) =
        (with(&[("BINARY", "1"), ("a", "BINARY"), ("b", "text")]), with(&[("b", "text")]));
    let parquet = edit_footer(&write(&stored, Default::default()), |footer| {
        let Some(Value::Binary(hint)) =
            structs(footer, KEY_VALUE_METADATA).last().unwrap().get_mut(&2)
        else {
            panic!()
        };
        *hint = BASE64_STANDARD.encode(spoil(BASE64_STANDARD.decode(&hint).unwrap())).into();
    });
    let ipc = [false, true]
        .map(|is_stream| save(&spoil(encode_ipc(std::slice::from_ref(&stored), None, is_stream))));
    for (engine, file) in engines()
        .iter()
        .flat_map(|engine| ipc.iter().chain([&parquet]).map(move |file| (engine, file)))
    {
        assert_reads(engine.read([file]), &expected);
        assert_eq!(engine.read([file]).schema().unwrap(), expected.schema());
    }
}

#[test]
fn ipc_fields_cannot_multiply_one_name() {
    let mut builder = FlatBufferBuilder::new();
    let name = builder.create_string(&"n".repeat(100_000));
    let null = NullBuilder::new(&mut builder).finish();
    let mut field = FieldBuilder::new(&mut builder);
    field.add_name(name);
    field.add_type_type(Type::Null);
    field.add_type_(null.as_union_value());
    let field = field.finish();
    let fields = builder.create_vector(&[field; 1000]);
    let mut schema = SchemaBuilder::new(&mut builder);
    schema.add_fields(fields);
    let schema = schema.finish();
    let mut message = MessageBuilder::new(&mut builder);
    message.add_version(MetadataVersion::V5);
    message.add_header_type(MessageHeader::Schema);
    message.add_header(schema.as_union_value());
    let message = message.finish();
    builder.finish(message, None);
    let file = save(&[&[0xff; 4][..], &prefixed(builder.finished_data())].concat());
    let error = cpu_engine().read([&file]).build().unwrap_err();
    assert!(error.to_string().contains("shared parts"), "{error}");
}
