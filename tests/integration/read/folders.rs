//! Folders as they are found: with links, table logs, stored keys and files that change.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use arrow::util::display::array_value_to_string;
use pagelift::{Error, Filter, FooterCache, Literal, ReadBuilder};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tempfile::TempDir;

use crate::support::files::{encode_ipc, named, save, write};
use crate::support::nested::dictionary;
use crate::support::{cpu_engine, engines};

fn numbers(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn put(root: &Path, name: &str, table: &RecordBatch) {
    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    let properties = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
    fs::copy(write(table, properties), root.join(name)).unwrap();
}

/// File number n has one row, whose `id` is n.
fn folder(names: &[&str]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, id) in names.iter().zip(0..) {
        put(root.path(), name, &named([("id", numbers(&[id]))]));
    }
    root
}

/// The values of the first column, with nulls as nothing.
fn cells(read: ReadBuilder) -> Vec<String> {
    let columns =
        read.read_all().unwrap().into_iter().map(|batch| batch.columns()[0].to_host().unwrap());
    columns
        .flat_map(|column| {
            (0..column.len()).map(move |row| array_value_to_string(&column, row).unwrap())
        })
        .collect()
}

#[test]
fn a_link_loop_repeats_no_row_and_a_hidden_dangling_link_fails_no_read() {
    let root = folder(&["t/x/a.parquet", "t/y/b.parquet", "other/c.parquet"]);
    let links = [
        ("..", "t/x/parent"),
        ("../..", "t/x/above"),
        (".", "t/y/own"),
        ("../other", "t/z"),
        ("gone", "t/.#a.parquet"),
        ("gone", "t/x/_old"),
    ];
    for (target, link) in links {
        symlink(target, root.path().join(link)).unwrap();
    }
    let read = |name: &str| cpu_engine().read([root.path().join(name)]);
    for name in ["t", "t/**/*.parquet", "t/*/*"] {
        assert_eq!(cells(read(name)), ["0", "1", "2"], "{name}");
    }
    assert_eq!(cells(read("t/x")), ["0"]);
    symlink("gone", root.path().join("t/lost.csv")).unwrap();
    assert_eq!(cells(read("t/**/*.parquet")).len(), 3);
    assert!(matches!(read("t").build(), Err(Error::Io { .. })));
}

#[test]
fn the_folder_of_a_table_is_refused_by_its_format() {
    let root = folder(&[
        "d/_delta_log/0.json",
        "d/k=1/a.parquet",
        "i/metadata/1.metadata.json",
        "i/data/a.parquet",
        "p/metadata/a.parquet",
        "p/data/a.parquet",
    ]);
    let open = |name: &str| cpu_engine().read([root.path().join(name)]).build();
    for (name, format) in [
        ("", "Delta"),
        ("d", "Delta"),
        ("d/k=1", "Delta"),
        ("d/*/*.parquet", "Delta"),
        ("i", "Iceberg"),
        ("i/data", "Iceberg"),
    ] {
        assert!(open(name).unwrap_err().to_string().contains(format), "{name}");
    }
    for name in ["d/k=1/a.parquet", "p", "p/data"] {
        open(name).unwrap();
    }
}

#[test]
fn a_folder_gives_its_value_to_the_files_that_do_not_store_it() {
    for (data_type, [stored, other]) in [
        (DataType::Int16, ["1", "2"]),
        (DataType::Date32, ["2024-01-05", "2024-01-06"]),
        (DataType::Utf8View, ["a", "b"]),
        (dictionary(DataType::Int8, DataType::Utf8), ["a", "b"]),
    ] {
        let root = folder(&[&format!("k={other}/a"), "k=__HIVE_DEFAULT_PARTITION__/a"]);
        let key = cast(&StringArray::from(vec![stored]), &data_type).unwrap();
        put(root.path(), &format!("k={stored}/a"), &named([("k", key), ("id", numbers(&[9]))]));
        for engine in engines() {
            let read = || engine.read([root.path()]);
            let mut found = cells(read().columns(["k"]));
            found.sort();
            assert_eq!(found, ["", stored, other]);
            assert_eq!(
                read().schema().unwrap().field_with_name("k").unwrap().data_type(),
                &data_type
            );
            assert_eq!(cells(read().columns(["id"]).filter(Filter::column("k").eq(other))), ["0"]);
        }
    }
    let root = folder(&["k=banana/a"]);
    put(root.path(), "k=1/a", &named([("k", numbers(&[1]))]));
    assert!(
        cpu_engine().read([root.path()]).build().unwrap_err().to_string().contains("\"banana\"")
    );
}

#[test]
fn a_text_key_is_read_as_the_type_that_it_is_compared_with() {
    let root = folder(&[
        "m=02/day=2024-01-05/at=09%3A30%3A00/ok=false/a",
        "m=09/day=2024-01-06/at=10%3A00%3A00/ok=True/a",
        "m=10.5/day=2024-01-07/at=23%3A00%3A00/ok=true/a",
    ]);
    let date = Literal::from_array(&Date32Array::from(vec![19_728]), 0).unwrap();
    for engine in engines() {
        let read = |filter| engine.read([root.path()]).filter(filter);
        for (sql, ids) in [
            ("m >= 9", "12"),
            ("m = 2", "0"),
            ("m = '2'", ""),
            ("m NOT IN (9, '02')", "2"),
            ("day >= TIMESTAMP '2024-01-06 00:00:00'", "12"),
            ("day < DATE '2024-01-06'", "0"),
            ("\"at\" > TIME '9:45'", "12"),
            ("ok", "12"),
        ] {
            assert_eq!(cells(read(sql.parse().unwrap())).concat(), ids, "{sql}");
        }
        assert_eq!(cells(read(Filter::column("day").eq(date.clone()))), ["1"]);
        let error = read("day > 5".parse().unwrap()).build().unwrap_err().to_string();
        assert!(error.contains("\"2024-01-05\", and that is not a number"), "{error}");
    }
}

#[test]
fn a_field_that_a_file_lacks_is_null_below_parents_that_are_not() {
    let record = |names: &[&str]| {
        let fields: Vec<_> =
            names.iter().map(|name| Field::new(*name, DataType::Int64, true)).collect();
        let columns = names.iter().map(|_| numbers(&[1, 2, 3])).collect();
        Arc::new(StructArray::new(fields.into(), columns, Some(vec![true, false, true].into())))
            as ArrayRef
    };
    let file = |names: &[&str]| {
        let (items, offsets) =
            (record(names), arrow::buffer::OffsetBuffer::from_lengths([2, 0, 1]));
        let list = ListArray::new(
            Arc::new(Field::new("item", items.data_type().clone(), true)),
            offsets,
            items.clone(),
            None,
        );
        let map =
            MapArray::new_from_strings(["p", "q", "r"].into_iter(), &items, &[0, 2, 2, 3]).unwrap();
        named([("s", items), ("l", Arc::new(list) as _), ("m", Arc::new(map) as _)])
    };
    let (old, new) = (file(&["a"]), write(&file(&["b", "a"]), Default::default()));
    for old in [write(&old, Default::default()), save(&encode_ipc(&[old], None, false))] {
        for engine in engines() {
            let read = |names: &[&str]| {
                cells(engine.read([&old, &new]).columns(names.iter().copied())).join(" ")
            };
            assert_eq!(read(&["s.b"]), "{b: }  {b: } {b: 1}  {b: 3}");
            assert_eq!(read(&["l.b"]), "[{b: }, ] [] [{b: }] [{b: 1}, ] [] [{b: 3}]");
            assert_eq!(
                read(&["m.value.b"]),
                "{p: {b: }, q: } {} {r: {b: }} {p: {b: 1}, q: } {} {r: {b: 3}}"
            );
            assert_eq!(read(&["s"]), "{a: 1, b: }  {a: 3, b: } {a: 1, b: 1}  {a: 3, b: 3}");
            let filtered = engine
                .read([&old, &new])
                .columns(["s.b"])
                .filter(Filter::column("s").is_not_null());
            assert_eq!(cells(filtered), ["{b: }", "{b: }", "{b: 1}", "{b: 3}"]);
        }
    }
}

#[test]
fn another_file_of_the_same_size_and_time_is_noticed() {
    let (root, footers) = (tempfile::tempdir().unwrap(), FooterCache::new(1 << 20));
    let path = root.path().join("a");
    for (engine, is_renamed) in
        engines().iter().flat_map(|engine| [(engine, true), (engine, false)])
    {
        put(root.path(), "a", &named([("id", numbers(&[1, 2]))]));
        let read = engine.read([&path]).footers(&footers);
        let (splits, reader, before) =
            (read.splits(1).unwrap(), read.clone().build().unwrap(), path.metadata().unwrap());
        // Clocks of file systems tick every few milliseconds.
        std::thread::sleep(std::time::Duration::from_millis(20));
        put(root.path(), if is_renamed { "b" } else { "a" }, &named([("id", numbers(&[2, 1]))]));
        if is_renamed {
            fs::rename(root.path().join("b"), &path).unwrap();
        }
        File::open(&path).unwrap().set_modified(before.modified().unwrap()).unwrap();
        assert_eq!(path.metadata().unwrap().len(), before.len());
        for error in [
            reader.last().unwrap().unwrap_err(),
            engine.read_split(&splits[0]).build().unwrap_err(),
        ] {
            assert!(error.to_string().contains("changed"), "{error}");
        }
        assert_eq!(cells(read), ["2", "1"]);
    }
}
