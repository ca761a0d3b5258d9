//! The scratch budget is a hard limit, and nobody waits for ever on it.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use arrow::array::{Int16Array, RecordBatch};
use arrow::datatypes::DataType;
use arrow::ipc::CompressionType;
use fastrand::Rng;
use pagelift::internal::{decode_time, free_bytes};
use pagelift::{DeviceChoice, Engine, Error, ReadBuilder};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterProperties;
use tempfile::TempPath;

use crate::support::builder;
use crate::support::craft::{self, Page, prefixed, run};
use crate::support::files::{
    UnitRows, assert_batches, assert_reads, column, encode_ipc, save, table, write,
};

fn sample() -> (RecordBatch, TempPath) {
    let (mut rng, dictionary) = (
        Rng::with_seed(3),
        DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)),
    );
    let types = [
        DataType::Int64,
        DataType::Utf8,
        DataType::Boolean,
        DataType::BinaryView,
        DataType::LargeUtf8,
        dictionary,
    ];
    let table = table(
        types.iter().map(|data_type| column(data_type, 6000, true, &mut rng)).collect(),
        true,
    );
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_max_row_group_row_count(Some(2500));
    let properties = properties
        .set_write_batch_size(100)
        .set_data_page_row_count_limit(300)
        .set_dictionary_page_size_limit(2000);
    let file = write(&table, properties);
    (table, file)
}

fn engine_with(budget: u64) -> Engine {
    builder().scratch_budget(budget).build().unwrap()
}

fn smallest_budget(file: &TempPath) -> u64 {
    match engine_with(1).read([file]).read_all() {
        Err(Error::BudgetTooSmall { needed, location, .. })
            if location.page.is_some() && location.file == **file =>
        {
            needed
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_budget_that_the_error_names_works_and_has_little_to_spare() {
    let (table, file) = sample();
    let smallest = smallest_budget(&file);
    let refused = engine_with(smallest - smallest / 100).read([&file]).read_all();
    assert!(matches!(refused, Err(Error::BudgetTooSmall { needed, .. }) if needed == smallest));
    for budget in [smallest, 3 * smallest, 20 * smallest] {
        let mut reader = engine_with(budget).read([&file]).build().unwrap();
        assert_batches(&reader.by_ref().map(Result::unwrap).collect::<Vec<_>>(), &table);
        assert!(
            (smallest - smallest / 100..=budget).contains(&reader.metrics().peak_scratch_bytes),
            "{:?}",
            reader.metrics()
        );
    }
}

#[test]
fn the_first_budget_that_is_advised_works_for_any_read() {
    let (table, parquet) = sample();
    let streams = [None, Some(CompressionType::ZSTD)]
        .map(|codec| save(&encode_ipc(std::slice::from_ref(&table), codec, true)));
    let changes: [fn(ReadBuilder) -> ReadBuilder; 4] = [
        |read| read,
        |read| read.filter("c0 > 5 OR c1 < 'k'".parse().unwrap()),
        |read| read.columns(["c3"]).row_index("row").filter("c2 AND c5 > 'b'".parse().unwrap()),
        |read| read.offset(1234).limit(3000).row_index("row"),
    ];
    for file in streams.iter().chain([&parquet]) {
        for (number, change) in changes.iter().enumerate() {
            let rows = |budget| -> pagelift::Result<usize> {
                let batches = change(engine_with(budget).read([file])).read_all()?;
                Ok(batches.iter().map(|batch| batch.num_rows()).sum())
            };
            match rows(64) {
                Err(Error::BudgetTooSmall { needed, .. }) => {
                    assert_eq!(rows(needed).unwrap(), rows(64 << 20).unwrap(), "{number}")
                }
                result => assert_eq!(result.unwrap(), rows(64 << 20).unwrap(), "{number}"),
            }
        }
    }
}

#[test]
fn two_readers_alternate_on_one_thread_at_the_smallest_budget() {
    let (table, file) = sample();
    let engine = engine_with(smallest_budget(&file));
    let reader = || engine.read([&file]).unit_rows(700).build().unwrap().map(Result::unwrap);
    let (left, right): (Vec<_>, Vec<_>) = reader().zip(reader()).unzip();
    assert_batches(&left, &table);
    assert_batches(&right, &table);
}

#[test]
fn threads_share_an_engine_and_drop_readers_early() {
    let (table, file) = sample();
    let engine = engine_with(2 * smallest_budget(&file));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                engine.read([&file]).unit_rows(500).build().unwrap().next().unwrap().unwrap();
                assert_reads(engine.read([&file]), &table);
            });
        }
    });
}

#[test]
fn batches_outlive_a_trim_and_their_engine() {
    let ((table, file), engine) = (sample(), engine_with(8 << 20));
    let batches = engine.read([&file]).read_all().unwrap();
    engine.trim().unwrap();
    assert_eq!(engine.memory_usage().unwrap().scratch_budget, 8 << 20);
    assert_reads(engine.read([&file]), &table);
    drop(engine);
    assert_batches(&batches, &table);
}

#[test]
fn running_out_of_device_memory_is_an_error() {
    let (table, file) = sample();
    assert!(matches!(
        engine_with(1 << 50).read([&file]).read_all(),
        Err(Error::OutOfMemory { .. })
    ));
    let engine = engine_with(8 << 20);
    assert!(
        matches!(engine.allocate(1 << 50), Err(Error::OutOfMemory { bytes, .. }) if bytes == 1 << 50)
    );
    assert_reads(engine.read([&file]), &table);
}

/// On an emulator of its own, which has 2 GiB that no other test takes from.
#[test]
fn reads_that_fail_or_are_dropped_leak_nothing() {
    let ((table, file), engine) = (
        sample(),
        builder().device(DeviceChoice::Emulator).scratch_budget(8 << 20).build().unwrap(),
    );
    let before = free_bytes(&engine).unwrap();

    let nulls = Page::v1(2_000_000, Encoding::PLAIN, &prefixed(&run(2_000_000, 0)));
    let too_large =
        craft::file("optional fixed_len_byte_array(2500) x", Compression::UNCOMPRESSED, &[nulls]);
    assert!(matches!(engine.read([&too_large]).read_all(), Err(Error::OutOfMemory { .. })));
    assert_eq!(free_bytes(&engine).unwrap(), before);

    engine.read([&file]).unit_rows(500).build().unwrap().next().unwrap().unwrap();
    assert_eq!(free_bytes(&engine).unwrap(), before);

    let (_, vanishing) = sample();
    let mut reader = engine.read([&file, &vanishing]).read_ahead(1).build().unwrap();
    reader.next().unwrap().unwrap();
    drop(vanishing);
    assert!(matches!(reader.last(), Some(Err(Error::Io { .. }))));
    assert_eq!(free_bytes(&engine).unwrap(), before);
    assert_reads(engine.read([&file]), &table);
}

#[test]
fn waves_that_are_timed_one_by_one_leave_room_for_each_other() {
    const BUDGET: u64 = 200_000;
    let mut rng = Rng::with_seed(5);
    // A compressed wave leases its pages first, and the rest later. The others fill the budget.
    let files = Vec::from_iter((0..60).map(|number| {
        let (codec, rows) = match number % 10 {
            0 => (Compression::SNAPPY, 8000),
            _ => (Compression::UNCOMPRESSED, rng.i16(4100..8000)),
        };
        let values = Int16Array::from_iter_values((0..rows).map(|row| row / 9));
        let properties = WriterProperties::builder().set_dictionary_enabled(false);
        write(&table(vec![Arc::new(values)], false), properties.set_compression(codec))
    }));
    let read = engine_with(BUDGET).read(&files).unit_rows(8000).read_ahead(16);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(decode_time(read)));
    let time = receiver.recv_timeout(Duration::from_secs(120)).expect("the waves wait for ever");
    assert!(time.unwrap() > Duration::ZERO);
}
