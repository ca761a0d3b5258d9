//! What a filter does not read.

use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use fastrand::Rng;
use pagelift::{Engine, Input, Metrics};
use parquet::arrow::arrow_reader::{RowSelection, RowSelector};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};

use crate::support::files::{assert_reads, assert_survives, named, save, write};
use crate::support::nested::{list, nested_column};
use crate::support::{engine, engines, seed};

const ROWS: i64 = 40_000;

/// `sorted` counts up, and `mixed` has the even numbers in no order.
fn rows() -> RecordBatch {
    let column = |value: fn(i64) -> i64| {
        Arc::new(Int64Array::from_iter_values((0..ROWS).map(value))) as ArrayRef
    };
    named([("sorted", column(|row| row)), ("mixed", column(|row| row * 7919 % ROWS * 2))])
}

/// Four row groups of fifty pages.
fn layout() -> WriterPropertiesBuilder {
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(10_000))
        .set_dictionary_enabled(false);
    properties.set_data_page_row_count_limit(200).set_write_batch_size(200)
}

fn measure(engine: &Engine, file: &Path, sql: &str) -> (usize, Metrics) {
    let mut reader = engine.read([file]).filter(sql.parse().unwrap()).build().unwrap();
    (reader.by_ref().map(|batch| batch.unwrap().num_rows()).sum(), reader.metrics())
}

#[test]
fn statistics_and_the_page_index_leave_pages_unread() {
    let (indexed, plain) = (
        write(&rows(), layout()),
        write(&rows(), layout().set_statistics_enabled(EnabledStatistics::Chunk)),
    );
    for engine in engines() {
        let (rows, metrics) = measure(&engine, &indexed, "sorted BETWEEN 12000 AND 12399");
        assert_eq!(
            (rows, metrics.pages, metrics.row_groups_pruned, metrics.rows_pruned),
            (400, 4, 3, 39_600)
        );
        let (rows, metrics) = measure(&engine, &indexed, "sorted IN (5, 9000, 39999)");
        assert_eq!((rows, metrics.pages, metrics.row_groups_pruned), (3, 6, 2));
        let (rows, metrics) = measure(&engine, &indexed, "sorted < 0 OR mixed IS NULL");
        assert_eq!((rows, metrics.pages, metrics.row_groups_pruned), (0, 0, 4));
        // All of one chunk is tested, and only two pages of the other are then read.
        let (rows, metrics) = measure(&engine, &plain, "sorted BETWEEN 12000 AND 12399");
        assert_eq!((rows, metrics.pages), (400, 52));
    }
    let read = measure(&engine(), &indexed, "sorted BETWEEN 12000 AND 12399").1.bytes_read;
    // The footer comes with the last 32 KiB.
    assert!((read - (32 << 10)) * 100 < indexed.metadata().unwrap().len() * 3, "{read}");
}

#[test]
fn dictionary_pages_leave_row_groups_unread() {
    // All row groups have the same bounds. Only the third has "m", and the fourth has nulls.
    let word = |row: usize| match (row / 100, row % 100) {
        (2, 50) => Some("m"),
        (3, 50) => None,
        (_, row) => Some(["a", "z"][row % 2]),
    };
    let words: arrow::array::StringArray = (0..400).map(word).collect();
    let numbers: Int64Array = words.iter().map(|word| Some(word?.as_bytes()[0].into())).collect();
    let table = named([("word", Arc::new(words) as _), ("number", Arc::new(numbers) as _)]);
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(100));
    let whole = write(&table, properties.clone());
    let fallen_back =
        write(&table, properties.set_dictionary_page_size_limit(1).set_write_batch_size(10));
    for engine in engines() {
        for (sql, rows, pruned) in [
            ("word = 'm'", 1, 3),
            ("word IN ('b', 'c')", 0, 4),
            ("word LIKE 'm%' OR word IS NULL", 2, 2),
            ("number BETWEEN 100 AND 120", 1, 3),
            ("word <> 'm'", 398, 0),
        ] {
            let (found, metrics) = measure(&engine, &whole, sql);
            assert_eq!((found, metrics.row_groups_pruned), (rows, pruned), "{sql}");
            let (found, metrics) = measure(&engine, &fallen_back, sql);
            assert_eq!((found, metrics.row_groups_pruned), (rows, 0), "{sql}");
        }
    }
}

#[test]
fn bloom_filters_leave_row_groups_unread() {
    let (with, without) = (
        write(&rows(), layout().set_bloom_filter_enabled(true).set_bloom_filter_fpp(1e-4)),
        write(&rows(), layout()),
    );
    for engine in engines() {
        let pruned = |file, sql| {
            let (rows, metrics) = measure(&engine, file, sql);
            (rows, metrics.row_groups_pruned)
        };
        assert_eq!(pruned(&with, "mixed IN (40001, 40003)"), (0, 4));
        assert_eq!(pruned(&with, "mixed = 40002"), (1, 3));
        assert_eq!(pruned(&without, "mixed = 40002"), (1, 0));
    }
}

#[test]
fn a_selection_reads_only_its_pages_and_must_fit_the_file() {
    let file = write(&rows(), layout());
    let select = |selectors: &[RowSelector]| {
        Input::file(&file).row_groups([3, 1]).row_selection(&RowSelection::from(selectors.to_vec()))
    };
    for engine in engines() {
        let input =
            select(&[RowSelector::select(1), RowSelector::skip(9_998), RowSelector::select(2)]);
        let mut reader = engine.read([input]).row_index("row").build().unwrap();
        assert_eq!(reader.total_rows(), 3);
        let batch = reader.next().unwrap().unwrap().to_host().unwrap();
        assert_eq!(batch["row"].as_ref(), &Int64Array::from(vec![30_000, 39_999, 10_000]));
        assert_eq!((&batch["sorted"], reader.metrics().pages), (&batch["row"], 6));
        let error = engine.read([select(&[RowSelector::select(20_001)])]).build().unwrap_err();
        assert!(
            error.to_string().contains("row 20000 is selected, but there are only 20000"),
            "{error}"
        );
    }
}

#[test]
fn partitions_and_missing_columns_prune_whole_files() {
    let root = tempfile::tempdir().unwrap();
    for (folder, columns) in [
        ("year=2024/city=Oslo", [0, 1].as_slice()),
        ("year=2025/city=Rome", &[0]),
        ("year=2025/city=__HIVE_DEFAULT_PARTITION__", &[0, 1]),
    ] {
        std::fs::create_dir_all(root.path().join(folder)).unwrap();
        std::fs::copy(
            write(&rows().slice(0, 10).project(columns).unwrap(), layout()),
            root.path().join(folder).join("0"),
        )
        .unwrap();
    }
    for engine in engines() {
        for (sql, expected) in [
            ("year = 2025", (20, 1)),
            ("city > 'P' OR sorted = 3", (12, 0)),
            ("city IS NULL", (10, 2)),
            ("mixed >= 0", (20, 1)),
            ("mixed IS NULL AND city LIKE 'R%'", (10, 2)),
        ] {
            let (rows, metrics) = measure(&engine, root.path(), sql);
            assert_eq!((rows, metrics.row_groups_pruned), expected, "{sql}");
        }
    }
}

/// The bytes of a file that has all kinds of index, and where those start and end.
fn indexed_file() -> (RecordBatch, Vec<u8>, std::ops::Range<usize>) {
    let lists = nested_column(
        &list(arrow::datatypes::DataType::Utf8),
        1000,
        true,
        &mut Rng::with_seed(seed()),
    );
    let table = named([("sorted", rows().column(0).slice(0, 1000)), ("lists", lists)]);
    let bytes = std::fs::read(write(
        &table,
        layout().set_bloom_filter_enabled(true).set_bloom_filter_max_ndv(10),
    ))
    .unwrap();
    let metadata =
        ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone())).unwrap();
    let [first, last] = metadata.row_group(0).columns() else { unreachable!() };
    let range = first.bloom_filter_offset().unwrap() as usize
        ..last.offset_index_offset().unwrap() as usize
            + last.offset_index_length().unwrap() as usize;
    (table, bytes, range)
}

#[test]
fn unreadable_indexes_are_passed_over() {
    let (table, mut bytes, indexes) = indexed_file();
    for filler in [0, 0x19, 0xff] {
        bytes[indexes.clone()].fill(filler);
        for engine in engines() {
            assert_reads(
                engine
                    .read([Input::bytes("damaged", bytes.clone())])
                    .filter("sorted IN (450, 451)".parse().unwrap()),
                &table.slice(450, 2),
            );
        }
    }
}

#[test]
fn any_indexes_give_rows_or_an_error() {
    let ((_, bytes, indexes), mut rng) = (indexed_file(), Rng::with_seed(seed()));
    for _ in 0..300 {
        let mut bytes = bytes.clone();
        let end = if rng.bool() { indexes.end } else { bytes.len() };
        (0..rng.usize(1..4)).for_each(|_| bytes[rng.usize(indexes.start..end)] ^= 1 << rng.u8(..8));
        let file = save(&bytes);
        for engine in engines() {
            assert_survives(engine.read([&file]).filter("sorted IN (450, 700)".parse().unwrap()));
        }
    }
}
