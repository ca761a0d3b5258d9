//! Statistics that are known to be false are not believed, and all others are.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, *};
use pagelift::{Filter, Pruning, ReadBuilder};
use tempfile::TempPath;

use crate::support::files::{named, write};
use crate::support::footer::{STATISTICS, Value, chunks, edit_footer, footer_of, written_by};
use crate::support::nested::dictionary;
use crate::support::{cpu_engine, engines};

fn file_of(values: [Option<i64>; 2], data_type: &DataType) -> TempPath {
    let values =
        cast(&cast(&Int64Array::from(values.to_vec()), &Utf8).unwrap(), data_type).unwrap();
    write(&named([("x", values)]), Default::default())
}

/// It holds a 7 and a null, and says that it holds two ones.
fn lying_file(data_type: &DataType) -> TempPath {
    let mut claimed = footer_of(&file_of([Some(1); 2], data_type)).1;
    let claimed: Value = chunks(&mut claimed).next().unwrap()[&STATISTICS].clone();
    edit_footer(&file_of([Some(7), None], data_type), |footer| {
        drop(chunks(footer).next().unwrap().insert(STATISTICS, claimed))
    })
}

fn count(read: ReadBuilder, sql: &str) -> usize {
    read.filter(sql.parse().unwrap()).read_all().unwrap().iter().map(|batch| batch.num_rows()).sum()
}

#[test]
fn each_writer_is_distrusted_for_its_own_flaws() {
    const BOUNDS: &str = "x = '7'";
    const NULLS: &str = "x IS NULL";
    let categories = dictionary(Int32, Utf8);
    for (flawed, mended, data_type, sql) in [
        ("Polars", "Polars (python) version 2.1.0 (build 0)", Float64, BOUNDS),
        ("Polars (python) version 2.0.1 (build 0)", "Polars (rust) version 2.2.0", Float32, BOUNDS),
        ("Polars", "Polars (python) version 2.0.1", Decimal128(30, 0), BOUNDS),
        ("Polars", "Polars (python) version 2.0.1", Int64, NULLS),
        (
            "parquet-cpp-arrow version 10.0.1",
            "parquet-cpp-arrow version 11.0.0",
            categories.clone(),
            BOUNDS,
        ),
        ("parquet-cpp-arrow version 10.0.1", "parquet-cpp-arrow version 11.0.0", categories, NULLS),
        (
            "parquet-cpp version 1.5.1-SNAPSHOT",
            "parquet-cpp-arrow version 4.0.0",
            Decimal128(30, 0),
            BOUNDS,
        ),
        (
            "fastparquet-python version 2026.11.0 (build 0)",
            "another",
            dictionary(Int32, Int64),
            BOUNDS,
        ),
        ("parquet-mr version 1.8.1 (build 0)", "parquet-mr version 1.10.0", Utf8, BOUNDS),
        ("parquet-mr", "parquet-mr version 1.15.2", UInt32, BOUNDS),
        ("DuckDB version v1.2.1 (build 0)", "DuckDB version v1.3.0", Float64, BOUNDS),
    ] {
        let (file, plain) = (lying_file(&data_type), lying_file(&Int64));
        for engine in engines() {
            assert_eq!(
                count(engine.read([&written_by(&file, flawed)]), sql),
                1,
                "{flawed} {data_type}"
            );
            assert_eq!(
                count(engine.read([&written_by(&file, mended)]), sql),
                0,
                "{mended} {data_type}"
            );
            assert_eq!(count(engine.read([&written_by(&plain, flawed)]), BOUNDS), 0, "{flawed}");
        }
    }
}

#[test]
fn pruning_can_be_turned_off_in_whole_or_in_part() {
    let file = lying_file(&Int64);
    for engine in engines() {
        assert_eq!(count(engine.read([&file]).pruning(false), "x = 7"), 1);
    }
    let splits = cpu_engine()
        .read([&file])
        .pruning(false)
        .filter(Filter::column("x").eq(7))
        .splits(1)
        .unwrap();
    assert_eq!(count(cpu_engine().read_split(&splits[0]), "true"), 1);

    let even: ArrayRef = Arc::new(Int64Array::from(vec![0, 2]));
    let properties =
        parquet::file::properties::WriterProperties::builder().set_bloom_filter_enabled(true);
    let (file, none) = (write(&named([("x", even)]), properties), Pruning::from(false));
    for (pruning, value, rows) in [
        (none, 9, 2),
        (Pruning { statistics: true, ..none }, 9, 0),
        (Pruning { page_index: true, ..none }, 9, 0),
        (Pruning { bloom_filters: false, dictionaries: false, ..true.into() }, 1, 2),
        (Pruning { dictionaries: true, ..none }, 1, 0),
        (Pruning { bloom_filters: true, ..none }, 1, 0),
    ] {
        let read =
            cpu_engine().read([&file]).pruning(pruning).filter(Filter::column("x").eq(value));
        assert_eq!(read.build().unwrap().total_rows(), rows, "{pruning:?}");
    }
}
