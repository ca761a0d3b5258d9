//! Folders, patterns and partitions; files whose schemas differ; and ranges of rows.

use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat, concat_batches};
use arrow::datatypes::DataType::*;
use arrow::datatypes::Int32Type;
use fastrand::Rng;
use pagelift::Error;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use crate::support::files::{assert_reads, encode_ipc, named, save, table, write};
use crate::support::nested::{any_type, dictionary, field, list, nested_column};
use crate::support::{engine, engines, seed};

fn numbers(range: std::ops::Range<i32>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(range))
}

/// File number n has the rows 2n and 2n + 1 of a column `x`.
fn folder(names: &[&str]) -> TempDir {
    let root = tempfile::Builder::new().prefix(".a root=1").tempdir().unwrap();
    for (name, first) in names.iter().zip((0..).step_by(2)) {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::copy(write(&named([("x", numbers(first..first + 2))]), Default::default()), path)
            .unwrap();
    }
    root
}

#[test]
fn folders_and_patterns_pass_over_what_is_not_data() {
    let root = folder(&[
        "a.parquet",
        "b/c.parquet",
        "b/d",
        "_temporary/e.parquet",
        "b/.f.parquet",
        ".git/g.parquet",
    ]);
    std::fs::write(root.path().join("_SUCCESS"), "").unwrap();
    for engine in engines() {
        let read = |name: &str| engine.read([root.path().join(name)]);
        for (name, rows) in [
            ("", 0..6),
            ("b", 2..6),
            ("*", 0..6),
            ("**/*", 0..6),
            ("**/*.parquet", 0..4),
            ("_temporary", 6..8),
        ] {
            assert_reads(read(name), &named([("x", numbers(rows))]));
        }
        assert!(
            read("*.csv")
                .build()
                .unwrap_err()
                .to_string()
                .ends_with("no data file matches the pattern")
        );
    }
    assert_eq!(
        engine().read([Path::new("./datasets/*.parquet")]).build().unwrap().schema().fields().len(),
        16
    );
}

#[test]
fn hive_folders_become_columns() {
    let root = folder(&[
        "year=-1/_city=S%C3%A3o%20Paulo/zip=007/0",
        "year=2024/_city=__HIVE_DEFAULT_PARTITION__/x=9/0",
        "year=2024/_city=a=b/zip=8/0",
    ]);
    let text = |values: [Option<&str>; 3]| {
        Arc::new(
            values.into_iter().flat_map(|value| [value; 2]).collect::<DictionaryArray<Int32Type>>(),
        ) as ArrayRef
    };
    let expected = named([
        ("x", numbers(0..6)),
        ("year", Arc::new(Int64Array::from(vec![-1, -1, 2024, 2024, 2024, 2024]))),
        ("_city", text([Some("São Paulo"), None, Some("a=b")])),
        ("zip", text([Some("007"), None, Some("8")])),
    ]);
    for engine in engines() {
        let read = engine.read([root.path()]);
        assert_eq!(read.clone().read_all().unwrap().len(), 1);
        assert_reads(read.clone().batch_rows(1), &expected);
        assert_reads(engine.read([root.path().join("*/*")]), &expected);
        assert_reads(
            read.clone().columns(["zip", "x", "year"]),
            &expected.project(&[3, 0, 1]).unwrap(),
        );
        assert_reads(
            read.clone().columns(["_city"]).offset(1).limit(4),
            &expected.project(&[2]).unwrap().slice(1, 4),
        );
        assert!(
            read.columns(["month"])
                .build()
                .unwrap_err()
                .to_string()
                .ends_with(r#"["x", "year", "_city", "zip"]"#)
        );
    }
}

#[test]
fn missing_columns_are_null_and_order_does_not_matter() {
    let mut rng = Rng::with_seed(seed());
    for depth in (0..3).cycle().take(30) {
        let extra = nested_column(&any_type(depth, &mut rng), 40, true, &mut rng);
        let tables = [
            named([("x", numbers(0..30))]),
            named([("y", extra.clone()), ("x", numbers(30..70))]),
            named([("x", numbers(70..75)), ("y", new_null_array(&Null, 5))]),
        ];
        let files = tables.map(|table| write(&table, Default::default()));
        let padded = concat(&[
            &new_null_array(extra.data_type(), 30),
            &extra,
            &new_null_array(extra.data_type(), 5),
        ])
        .unwrap();
        let expected = named([("x", numbers(0..75)), ("y", padded)]);
        for engine in engines() {
            assert_reads(engine.read(&files), &expected);
            assert_reads(
                engine.read(&files).columns(["y", "x"]),
                &expected.project(&[1, 0]).unwrap(),
            );
        }
    }
}

#[test]
fn lists_agree_whatever_their_items_are_called() {
    let required =
        nested_column(&List(field("element", Int32, false)), 50, false, &mut Rng::with_seed(1));
    let optional = cast(&required, &list(Int32)).unwrap();
    let files = [&optional, &required]
        .map(|column| write(&table(vec![column.clone()], false), Default::default()));
    for engine in engines() {
        assert_reads(
            engine.read(&files),
            &table(vec![concat(&[&optional, &optional]).unwrap()], false),
        );
    }
}

#[test]
fn a_real_conflict_names_both_files() {
    for conflicting in [Utf8, list(Int32), dictionary(Int8, Date32)] {
        let files = [Null, Int32, conflicting].map(|data_type| {
            write(&named([("x", new_null_array(&data_type, 1))]), Default::default())
        });
        let error = engine().read(&files).build().unwrap_err();
        assert!(
            matches!(&error, Error::SchemaMismatch { first, second, .. } if *first == *files[1] && *second == *files[2]),
            "{error}"
        );
    }
}

#[test]
fn offset_and_limit_read_only_their_pages() {
    let rows = table(
        vec![numbers(0..900), nested_column(&list(Utf8), 900, true, &mut Rng::with_seed(2))],
        true,
    );
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(400));
    let files = [
        write(&rows, properties),
        save(&encode_ipc(&[rows.slice(0, 500), rows.slice(500, 400)], None, true)),
    ];
    let all = concat_batches(&rows.schema(), [&rows; 2]).unwrap();
    for engine in engines() {
        for (offset, limit, expected) in [
            (0, 0, 0),
            (399, 2, 2),
            (850, 600, 600),
            (1000, 7, 7),
            (1799, u64::MAX, 1),
            (5000, 1, 0),
        ] {
            let read = engine.read(&files).offset(offset).limit(limit).batch_rows(250);
            assert_eq!(read.clone().build().unwrap().total_rows(), expected);
            assert_reads(read, &all.slice(offset.min(1800) as usize, expected as usize));
        }
        let mut reader = engine.read(&files).columns(["c0"]).offset(410).limit(5).build().unwrap();
        assert_eq!((reader.by_ref().count(), reader.metrics().pages), (1, 2));
    }
}
