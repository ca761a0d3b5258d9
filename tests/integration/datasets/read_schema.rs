//! A read schema finds its fields in each file, and fills or refuses those that are not there.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Schema};
use pagelift::{Filter, Input, MatchColumns, STORED_NAMES_KEY};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::support::{assert_refused, encode, file, numbers, read, rows, schema, structs};
use crate::support::engines;

fn int(values: &[i64]) -> ArrayRef {
    numbers(values, "Int32")
}

fn tagged(name: &str, data_type: DataType, tags: &[(&str, &str)]) -> Field {
    let metadata =
        HashMap::from_iter(tags.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    Field::new(name, data_type, true).with_metadata(metadata)
}

fn with_id(name: &str, id: &str) -> Field {
    tagged(name, DataType::Int32, &[(PARQUET_FIELD_ID_META_KEY, id)])
}

#[test]
fn field_ids_follow_renames_at_any_depth() {
    let parent = |name, fields: [Field; 2]| {
        tagged(name, DataType::Struct(fields.to_vec().into()), &[(PARQUET_FIELD_ID_META_KEY, "1")])
    };
    let fields = [with_id("a", "2"), with_id("b", "3")];
    let column = StructArray::new(fields.to_vec().into(), vec![int(&[2]), int(&[3])], None);
    let stored = Schema::new(vec![parent("old", fields), with_id("dropped", "4")]);
    let table = RecordBatch::try_new(stored.into(), vec![Arc::new(column), int(&[4])]).unwrap();
    let wanted = Schema::new(vec![
        with_id("dropped", "5"),
        parent("new", [with_id("a", "3"), with_id("b", "2")]),
    ]);
    let names = [(PARQUET_FIELD_ID_META_KEY, "9"), (STORED_NAMES_KEY, "first\nold")];
    let mapped = Schema::new(vec![tagged("new", DataType::Int32, &names)]);
    for engine in engines() {
        let by_id = |input: Input, schema: &Schema| {
            engine.read([input]).read_schema(schema.clone()).match_columns(MatchColumns::FieldId)
        };
        let numbered = Input::bytes("numbered", encode(&table));
        assert_eq!(rows(by_id(numbered.clone(), &wanted)), ["null {a: 3, b: 2}"]);
        let filtered = by_id(numbered.clone(), &wanted).filter(Filter::column("new.a").eq(3));
        assert_eq!(rows(filtered.columns(["new.b"])), ["{b: 2}"]);

        let plain = file("plain", [("old", int(&[7]))]);
        assert_refused(by_id(plain.clone(), &wanted), &["plain", "has no ids"]);
        assert_eq!(rows(by_id(plain.clone(), &mapped)), ["7"]);
        assert!(
            !read(by_id(plain, &mapped))
                .schema()
                .field(0)
                .metadata()
                .contains_key(STORED_NAMES_KEY)
        );
        // A name finds only a field without an id.
        assert_eq!(rows(by_id(numbered, &mapped)), ["null"]);
    }
}

#[test]
fn case_is_ignored_on_request() {
    let nested = structs([("Ä", int(&[3]))], &[true]);
    let input = file("a", [("id", int(&[1])), ("ID", int(&[2])), ("S", nested)]);
    for engine in engines() {
        let read_as =
            |fields: &[(&str, &str)]| engine.read([input.clone()]).read_schema(schema(fields));
        let folded =
            |fields: &[(&str, &str)]| read_as(fields).match_columns(MatchColumns::CaseInsensitive);
        let fields = [("ID", "Int64"), ("s", "Struct(\"ä\": Int64)")];
        assert_eq!(rows(read_as(&fields)), ["2 null"]);
        assert_eq!(rows(folded(&fields)), ["2 {ä: 3}"]);
        assert_refused(folded(&[("Id", "Int64")]), &["both \"id\" and \"ID\""]);
        let without_schema = engine.read([input.clone()]).match_columns(MatchColumns::FieldId);
        assert_refused(without_schema, &["read_schema"]);
    }
}

#[test]
fn missing_fields_take_their_defaults() {
    let input = file("a", [("s", structs([("a", int(&[1, 2]))], &[true, false]))]);
    let long = "longer than a view's twelve bytes";
    for (data_type, value, shown) in [
        ("Int8", "-5", "-5"),
        ("Boolean", "true", "true"),
        ("Decimal128(20, 1)", "-2.5", "-2.5"),
        ("Date32", "2024-02-29", "2024-02-29"),
        ("Utf8", "é", "é"),
        ("LargeUtf8", "", ""),
        ("Utf8View", long, long),
        ("Dictionary(Int8, Utf8)", "x", "x"),
        ("List(Int64)", "3", "[3]"),
    ] {
        let wanted = schema(&[("s", &format!("Struct(\"b\": {data_type})")), ("c", data_type)]);
        for engine in engines() {
            let read = engine.read([input.clone()]).read_schema(wanted.clone());
            assert_eq!(rows(read.clone()), ["{b: null} null", "null null"]);
            let value = StringArray::new_scalar(value);
            let read = read.default_value("s.b", value.clone()).default_value("c", value);
            let expected = [format!("{{b: {shown}}} {shown}"), format!("null {shown}")];
            assert_eq!(rows(read.clone()), expected);
            assert_eq!(
                rows(read.clone().filter(Filter::column("s.b").is_not_null())),
                expected[..1]
            );
            assert_eq!(rows(read.filter(Filter::column("s.b").is_null())), expected[1..]);
        }
    }
    let read = engines()[1].read([input]).read_schema(schema(&[("c", "Int8")]));
    assert_refused(
        read.clone().default_value("c", Int32Array::new_scalar(300)),
        &["default", "Int8"],
    );
    assert_refused(read.default_value("d", Int32Array::new_scalar(3)), &["no column \"d\""]);
}

#[test]
fn a_field_that_cannot_be_null_has_no_nulls() {
    let some: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None, Some(3)]));
    let columns = [
        ("s", structs([("a", some.clone())], &[true, false, true])),
        ("t", structs([("a", some.clone())], &[true; 3])),
    ];
    let input = file("a", [&columns[..], &[("x", some)]].concat());
    let inner = "Struct(\"a\": non-null Int64)";
    for engine in engines() {
        let read_as = |schema: Schema| engine.read([input.clone()]).read_schema(schema);
        let required = |name| Schema::new(vec![Field::new(name, DataType::Int32, false)]);
        assert_eq!(rows(read_as(schema(&[("s", inner)]))), ["{a: 1}", "null", "{a: 3}"]);
        assert_refused(read_as(schema(&[("t", inner)])), &["\"t\"", "null"]);
        assert_refused(read_as(required("x")), &["\"x\"", "null"]);
        assert_refused(read_as(required("y")), &["\"y\" is missing"]);
        let absent = schema(&[("s", "Struct(\"z\": non-null Int8)")]);
        assert_refused(read_as(absent), &["\"s.z\" is missing"]);
        assert_refused(read_as(schema(&[("s", "Struct(\"a\": Utf8)")])), &["\"s.a\" is Int32"]);
    }
}

#[test]
fn bytes_become_text_only_if_they_are_text() {
    let bytes =
        |value: &'static [u8]| file("a", [("x", Arc::new(BinaryArray::from(vec![value])) as _)]);
    for engine in engines() {
        let read_as = |input| engine.read([input]).read_schema(schema(&[("x", "Utf8View")]));
        assert_eq!(rows(read_as(bytes(b"fine"))), ["fine"]);
        assert!(read_as(bytes(b"\xff")).read_all().is_err());
    }
}

#[test]
fn a_schema_types_the_folders() {
    let root = tempfile::tempdir().unwrap();
    for folder in ["day=2024-01-05/N=01", "day=__HIVE_DEFAULT_PARTITION__/N=2"] {
        std::fs::create_dir_all(root.path().join(folder)).unwrap();
        let table = crate::support::files::named([("x", int(&[1]))]);
        std::fs::write(root.path().join(folder).join("0"), encode(&table)).unwrap();
    }
    for engine in engines() {
        let read_as =
            |fields: &[(&str, &str)]| engine.read([root.path()]).read_schema(schema(fields));
        let read = read_as(&[("n", "UInt8"), ("day", "Date32"), ("x", "Int64")])
            .match_columns(MatchColumns::CaseInsensitive);
        assert_eq!(rows(read.clone()), ["1 2024-01-05 1", "2 null 1"]);
        assert_eq!(rows(read.filter("day < '2024-02-01'".parse().unwrap())), ["1 2024-01-05 1"]);
        assert_refused(read_as(&[("day", "Int32")]), &["its folder", "2024-01-05", "Int32"]);
    }
}
