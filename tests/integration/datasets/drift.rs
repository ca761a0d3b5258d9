//! Without a read schema, the files' schemas become one.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType;
use pagelift::{Filter, Partitioning};

use super::support::{assert_refused, cast, encode, file, numbers, read, rows};
use crate::support::engines;
use crate::support::files::named;

fn one(data_type: &str) -> ArrayRef {
    let own: DataType = data_type.parse().unwrap();
    let is_text = ["Utf8", "Binary"].iter().any(|name| data_type.contains(name));
    match &own {
        _ if is_text => cast(&StringArray::from(vec!["1"]), &own),
        _ if own.is_nested() => cast(&Int32Array::from(vec![1]), &own),
        _ => numbers(&[if own == DataType::Date64 { 86_400_000 } else { 1 }], data_type),
    }
}

#[test]
fn two_types_become_the_least_that_holds_both() {
    for (ours, theirs, both) in [
        ("Int32", "Int64", "Int64"),
        ("UInt8", "Int8", "Int16"),
        ("UInt32", "Int16", "Int64"),
        ("UInt8", "Int32", "Int32"),
        ("UInt64", "Int8", "Decimal128(20, 0)"),
        ("Int64", "Float32", "Float32"),
        ("Float16", "Float64", "Float64"),
        ("Int32", "Decimal128(5, 2)", "Decimal128(12, 2)"),
        ("Decimal32(5, 1)", "Decimal32(9, 8)", "Decimal64(12, 8)"),
        ("Decimal128(38, 0)", "Decimal128(10, 4)", "Decimal256(42, 4)"),
        ("Timestamp(ms, \"+00:00\")", "Timestamp(µs, \"UTC\")", "Timestamp(µs, \"UTC\")"),
        ("Date32", "Timestamp(s)", "Timestamp(s)"),
        ("Date32", "Date64", "Date64"),
        ("Time32(ms)", "Time64(ns)", "Time64(ns)"),
        ("Duration(s)", "Duration(ns)", "Duration(ns)"),
        ("Utf8View", "Utf8", "Utf8"),
        ("LargeUtf8", "Dictionary(Int8, Utf8)", "LargeUtf8"),
        ("Dictionary(Int16, Utf8)", "Dictionary(UInt8, LargeUtf8)", "Dictionary(Int32, LargeUtf8)"),
        ("Dictionary(Int8, UInt8)", "Dictionary(Int8, Float64)", "Dictionary(Int8, Float64)"),
        ("Utf8", "BinaryView", "Binary"),
        ("List(Int32)", "LargeList(Int64)", "LargeList(Int64)"),
        ("FixedSizeList(1 x Int32)", "ListView(UInt32)", "List(Int64)"),
    ] {
        for (engine, order) in engines().into_iter().zip([[ours, theirs], [theirs, ours]]) {
            let table = read(engine.read(order.map(|own| file(own, [("x", one(own))]))));
            let both: DataType = both.parse().unwrap();
            assert_eq!(table.column(0).data_type(), &both);
            for (row, own) in order.into_iter().enumerate() {
                let plain = if own.starts_with("Fixed") || own.starts_with("ListView") {
                    one("List(Int32)")
                } else {
                    one(own)
                };
                assert_eq!(&table.column(0).slice(row, 1), &cast(&plain, &both), "{order:?}");
            }
        }
    }
}

#[test]
fn a_conflict_names_both_files_and_the_remedy() {
    for (ours, theirs) in [
        ("Int32", "Utf8"),
        ("Decimal128(9, 2)", "Float64"),
        ("Timestamp(ms)", "Timestamp(ms, \"UTC\")"),
        ("Date32", "Int32"),
        ("Time32(s)", "Duration(s)"),
        ("List(Int32)", "Int32"),
    ] {
        let inputs = [
            file("old", [("x", one(ours)), ("y", one("Int8"))]),
            file("new", [("x", one(theirs))]),
        ];
        for engine in engines() {
            assert_refused(engine.read(inputs.clone()), &["old and new", "\"x\"", "--schema"]);
            assert_eq!(rows(engine.read(inputs.clone()).columns(["y"])), ["1", "null"]);
        }
    }
}

#[test]
fn an_integer_that_a_float_would_change_is_refused_with_its_file() {
    let integers = |name, value| file(name, [("x", numbers(&[value], "Int64"))]);
    let inputs =
        [integers("a", 1 << 60), integers("b", (1 << 53) + 1), file("c", [("x", one("Float64"))])];
    for engine in engines() {
        assert_refused(engine.read(inputs.clone()), &["b: column \"x\"", "9007199254740993"]);
        let filtered = engine.read(inputs.clone()).filter(Filter::column("x").gt(0));
        assert_refused(filtered, &["b: column \"x\"", "9007199254740993"]);
    }
}

#[test]
fn a_file_that_its_folder_rules_out_fails_no_read() {
    let root = tempfile::tempdir().unwrap();
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["a"]));
    for (folder, bytes) in [
        ("k=1", b"not Parquet".to_vec()),
        ("k=2", encode(&named([("x", one("Int32"))]))),
        ("k=3", encode(&named([("x", texts)]))),
        ("k=4", encode(&named([("x", one("Int64")), ("y", one("Int8"))]))),
    ] {
        std::fs::create_dir(root.path().join(folder)).unwrap();
        std::fs::write(root.path().join(folder).join("0"), bytes).unwrap();
    }
    for engine in engines() {
        let filtered = |text: &str| engine.read([root.path()]).filter(text.parse().unwrap());
        assert_eq!(rows(filtered("k = 2 AND x > 0")), ["1 2"]);
        assert_eq!(rows(filtered("k = 9")), [""; 0]);
        assert_refused(filtered("k = 2 OR x > 0"), &["k=1"]);
        let split = &filtered("k IN (2, 4)").splits(2).unwrap()[0];
        assert_eq!(rows(engine.read_split(split)), ["1 null 2"]);

        // Where all files open, the schema does not depend on the filter.
        let listed = engine.read(["k=2/0", "k=4/0"].map(|name| root.path().join(name)));
        let hive = listed.clone().partitioning(Partitioning::Hive);
        assert_eq!(rows(hive.filter(Filter::column("k").eq(2))), ["1 null 2"]);
        assert_eq!(rows(listed), ["1 null", "1 1"]);
        let pattern = engine.read([root.path().join("k=[2]")]);
        assert_eq!(rows(pattern.partitioning(Partitioning::None)), ["1"]);
    }
}
