//! Batches of an exact size, and arrays as tensors.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Int8Type, Int16Type};
use fastrand::Rng;
use pagelift::internal::{concat, dense};
use pagelift::{DeviceArray, Engine};
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::files::{UnitRows, assert_batches, assert_reads, flat_types, table, write};
use crate::support::nested::{any_type, dictionary, field, nested_column};
use crate::support::{cases, engines};

fn in_groups(column: ArrayRef, rows: usize) -> tempfile::TempPath {
    write(
        &table(vec![column], true),
        WriterProperties::builder().set_max_row_group_row_count(Some(rows)),
    )
}

fn check_exact_rows(column: ArrayRef, exact_rows: usize) {
    let file = in_groups(column, 70);
    for engine in engines() {
        let expected = crate::support::files::reference(&file);
        let batches = engine.read([&file]).unit_rows(70).exact_rows(exact_rows).read_all().unwrap();
        assert_reads(engine.read([&file]).batch_rows(exact_rows), &expected);
        assert_eq!(batches.len(), expected.num_rows().div_ceil(exact_rows));
        assert!(batches.iter().rev().skip(1).all(|batch| batch.num_rows() == exact_rows));
        assert_batches(&batches, &expected);
    }
}

proptest! {
    #![proptest_config(cases(30))]

    #[test]
    fn nested_columns_come_in_batches_of_any_size(depth in 1..4u32, exact_rows in select(vec![33, 101, 1000]), seed: u64) {
        let mut rng = Rng::with_seed(seed);
        check_exact_rows(nested_column(&any_type(depth, &mut rng), 300, true, &mut rng), exact_rows);
    }
}

#[test]
fn flat_columns_come_in_batches_of_any_size() {
    let mut rng = Rng::with_seed(3);
    for data_type in flat_types() {
        check_exact_rows(nested_column(&data_type, 200, true, &mut rng), 101);
    }
}

fn read_whole(engine: &Engine, column: ArrayRef) -> DeviceArray {
    let file = in_groups(column, 2);
    let batches = engine.read([&file]).unit_rows(2).read_all().unwrap();
    let chunks: Vec<_> = batches.iter().map(|batch| batch.columns()[0].clone()).collect();
    concat(engine, batches[0].schema().field(0), &chunks).unwrap()
}

#[test]
fn joined_dictionaries_have_each_value_once() {
    let words = [Some("b"), Some("a"), Some("a"), None, Some("c"), Some("b")];
    for engine in engines() {
        let whole = read_whole(&engine, Arc::new(DictionaryArray::<Int16Type>::from_iter(words)));
        assert_eq!(whole.children()[0].len(), 3);
        assert_eq!(
            *cast(&whole.to_host().unwrap(), &Utf8).unwrap(),
            StringArray::from(words.to_vec())
        );
    }
}

#[test]
fn a_batch_is_short_where_its_keys_would_overflow() {
    let words = |first: i32| {
        let words: Vec<_> = (first..first + 100).map(|word| word.to_string()).collect();
        let keyed = DictionaryArray::<Int8Type>::from_iter(words.iter().map(String::as_str));
        assert_eq!(*keyed.data_type(), dictionary(Int8, Utf8));
        in_groups(Arc::new(keyed), 100)
    };
    let files = [words(0), words(100)];
    for engine in engines() {
        let batches = engine.read(&files).exact_rows(200).read_all().unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).collect::<Vec<_>>(), [100, 100]);
    }
}

/// Its shape and bytes, or the error's message.
fn tensor(
    engine: &Engine,
    column: ArrayRef,
    fill: Option<u64>,
) -> Result<(Vec<u64>, Vec<u8>), String> {
    let dense =
        dense(engine, "x", &read_whole(engine, column), fill).map_err(|error| error.to_string())?;
    Ok((dense.shape, dense.buffer.to_host().unwrap().to_vec()))
}

#[test]
fn lists_of_one_length_are_tensors_and_nulls_take_the_fill_value() {
    let rows = [Some(vec![Some(1), None]), None, Some(vec![Some(3), Some(4)])];
    let lists = ListArray::from_iter_primitive::<Int8Type, _, _>(rows);
    let item = || field("item", Int8, true);
    for engine in engines() {
        for data_type in [List(item()), LargeList(item()), FixedSizeList(item(), 2)] {
            let column = cast(&lists, &data_type).unwrap();
            assert_eq!(
                tensor(&engine, column.clone(), Some(9)),
                Ok((vec![3, 2], vec![1, 9, 9, 9, 3, 4]))
            );
            assert!(tensor(&engine, column, None).unwrap_err().contains("has nulls"));
        }
        let ragged = ListArray::from_iter_primitive::<Int8Type, _, _>([
            Some(vec![Some(1)]),
            Some(vec![Some(1); 3]),
        ]);
        assert!(tensor(&engine, Arc::new(ragged), None).unwrap_err().contains("different lengths"));
        let flags = BooleanArray::from(vec![Some(true), None, Some(false)]);
        assert_eq!(tensor(&engine, Arc::new(flags), Some(1)), Ok((vec![3], vec![1, 1, 0])));
    }
}

#[test]
fn lists_of_lists_have_three_dimensions() {
    let mut lists = ListBuilder::new(ListBuilder::new(Int16Builder::new()));
    for row in [Some([[1], [2]]), None, Some([[3], [4]])] {
        lists.append_option(row.map(|row| row.map(|inner| Some(inner.map(Some)))));
    }
    let column: ArrayRef = Arc::new(lists.finish());
    for engine in engines() {
        let bytes = [1i16, 2, 7, 7, 3, 4].map(i16::to_le_bytes).concat();
        assert_eq!(tensor(&engine, column.clone(), Some(7)), Ok((vec![3, 2, 1], bytes)));
    }
}
