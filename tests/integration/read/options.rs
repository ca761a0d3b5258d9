//! Projection, row groups, batch sizes and several files, alike on the kernels and the CPU reader.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use pagelift::{DeviceChoice, Engine, Error, Input, ReadBuilder};
use parquet::file::properties::WriterProperties;
use tempfile::TempPath;

use crate::support::files::{assert_batches, assert_reads, table, write};
use crate::support::{cpu_engine, engine};

fn numbers(rows: i64, is_nullable: bool) -> RecordBatch {
    let names = StringArray::from_iter_values((0..rows).map(|row| row.to_string()));
    table(vec![Arc::new(Int64Array::from_iter_values(0..rows)), Arc::new(names)], is_nullable)
}

fn in_groups_of_100(table: &RecordBatch) -> TempPath {
    write(table, WriterProperties::builder().set_max_row_group_row_count(Some(100)))
}

fn engines() -> [Engine; 2] {
    [engine(), cpu_engine()]
}

fn batch_sizes(read: ReadBuilder) -> Vec<usize> {
    read.read_all().unwrap().iter().map(|batch| batch.num_rows()).collect()
}

#[test]
fn columns_come_in_the_order_asked_for() {
    let table = numbers(250, false);
    let file = in_groups_of_100(&table);
    for engine in engines() {
        assert_reads(
            engine.read([&file]).columns(["c1", "c0", "c1"]),
            &table.project(&[1, 0, 1]).unwrap(),
        );
        assert_reads(
            engine.read([&file]).columns(Vec::<String>::new()),
            &table.project(&[]).unwrap(),
        );
        let error = engine.read([&file]).columns(["C0"]).build().unwrap_err();
        assert!(error.to_string().ends_with(r#"there is no column "C0"; it has ["c0", "c1"]"#));
    }
}

#[test]
fn row_groups_come_in_the_order_asked_for() {
    let table = numbers(250, false);
    let file = in_groups_of_100(&table);
    let expected =
        concat_batches(&table.schema(), &[table.slice(200, 50), table.slice(0, 100)]).unwrap();
    for engine in engines() {
        assert_reads(engine.read([Input::file(&file).row_groups([2, 0])]), &expected);
        let error = engine.read([Input::file(&file).row_groups([3])]).build().unwrap_err();
        assert!(error.to_string().ends_with("there is no row group 3; it has 3"));
    }
}

#[test]
fn batches_join_row_groups_and_files_up_to_the_bound() {
    let file = in_groups_of_100(&numbers(250, false));
    for engine in engines() {
        assert_eq!(batch_sizes(engine.read([&file, &file])), [500]);
        assert_eq!(batch_sizes(engine.read([&file, &file]).batch_rows(200)), [200, 150, 150]);
        assert_eq!(batch_sizes(engine.read([&file]).batch_rows(90)), [90, 10, 90, 60]);
        assert!(matches!(
            engine.read([&file]).batch_rows(0).build(),
            Err(Error::InvalidArgument(_))
        ));
    }
}

#[test]
fn a_batch_joins_a_bounded_number_of_chunks() {
    let table = numbers(1, false);
    let file = in_groups_of_100(&table);
    for engine in engines() {
        let read = engine.read(vec![&file; 2100]).columns([table.schema().field(0).name()]);
        assert_eq!(batch_sizes(read), [2048, 52]);
    }
}

#[test]
fn files_that_differ_in_nullability_share_a_batch() {
    let nullable = numbers(130, true);
    let files = [numbers(130, false), numbers(0, false), nullable.clone()]
        .map(|table| in_groups_of_100(&table));
    for engine in engines() {
        assert_eq!(batch_sizes(engine.read(&files)), [260]);
        assert_reads(
            engine.read(&files),
            &concat_batches(&nullable.schema(), [&nullable, &nullable]).unwrap(),
        );
    }
}

#[test]
fn metrics_count_each_page_once() {
    let table = numbers(250, false);
    let file = in_groups_of_100(&table);
    for engine in engines() {
        let mut reader = engine.read([&file]).batch_rows(30).build().unwrap();
        assert_eq!(reader.total_rows(), 250);
        assert_batches(&reader.by_ref().map(Result::unwrap).collect::<Vec<_>>(), &table);
        // A dictionary page and a data page for each of six chunks.
        let host_pages = if engine.device() == DeviceChoice::Cpu { 12 } else { 0 };
        assert_eq!((reader.metrics().pages, reader.metrics().host_pages), (12, host_pages));
    }
}

#[test]
fn a_card_that_is_not_there_is_an_error_and_auto_says_why() {
    assert!(matches!(
        Engine::builder().device(DeviceChoice::Cuda(99)).build(),
        Err(Error::Unavailable { .. })
    ));
    let auto = Engine::new().unwrap();
    assert_eq!(auto.device() == DeviceChoice::Cpu, auto.fallback_reason().is_some());
}
