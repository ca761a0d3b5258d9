//! The driver calls of a write grow with its waves: not with columns, partitions or codecs.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Field, Int32Type};
use pagelift::internal::batch_of;
use pagelift::write::{Output, WriteBuilder};
use pagelift::{DeviceBatch, Engine};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};

use super::support::{assert_holds, finish};
use crate::datasets::support::numbers;
use crate::read::calls::{calls, emulator, mixed};
use crate::support::files::{named, save, table, write};
use crate::support::{cpu_engine, engine};

/// The launches, the waits and the allocations of some work.
fn calls_of(engine: &Engine, work: impl FnOnce()) -> [u64; 3] {
    let before = calls(engine);
    work();
    let after = calls(engine);
    [
        after.launches - before.launches,
        after.records - before.records,
        after.allocations - before.allocations,
    ]
}

fn calls_of_write(
    table: &RecordBatch,
    change: impl FnOnce(WriteBuilder) -> WriteBuilder,
) -> [u64; 3] {
    let (engine, folder) = (emulator(256 << 20), tempfile::tempdir().unwrap());
    let write = change(engine.write(Output::folder(folder.path()), table.schema()));
    calls_of(&engine, || drop(finish(write, table)))
}

#[test]
fn six_columns_and_six_hundred_take_the_same_calls_from_the_host() {
    let [few, many] = [6, 600].map(|columns| calls_of_write(&mixed(columns, 40), |write| write));
    assert!(few[0] > 0 && few == many, "{few:?}, {many:?}");
}

#[test]
fn the_kernels_of_a_write_are_prepared_before_their_launches() {
    let table = mixed(3, 400);
    let gzip = Compression::GZIP(GzipLevel::try_new(1).unwrap());
    let zstd = Compression::ZSTD(ZstdLevel::default());
    for codec in [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::LZ4_RAW, gzip, zstd]
    {
        let (engine, path) = (emulator(64 << 20), save(&[]));
        finish(engine.write(&path, table.schema()).compression(codec), &table);
        let calls = calls(&engine);
        assert!(calls.launches > 0 && calls.unprepared_launches == 0, "{codec}: {calls:?}");
    }
}

#[test]
fn a_wave_gets_enough_scratch_the_first_time() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let texts = (0..300).map(|_| String::from_iter((0..1000).map(|_| rng.alphanumeric())));
    let columns: [ArrayRef; 3] = [
        Arc::new(StringArray::from_iter_values(texts)),
        Arc::new(Int8Array::from_iter((0..60_000).map(|row| (row % 9 > 0).then(|| rng.i8(..))))),
        Arc::new(Float64Array::from_iter_values((0..40_000).map(|_| rng.f64()))),
    ];
    let codecs = [
        Compression::SNAPPY,
        Compression::ZSTD(ZstdLevel::default()),
        Compression::GZIP(GzipLevel::try_new(1).unwrap()),
    ];
    for column in columns {
        let waits = |column: ArrayRef, codec| {
            calls_of_write(&table(vec![column], true), |write| {
                write.dictionary(false).compression(codec)
            })[1]
        };
        // So few rows fit the allowance for descriptors, and a wave that ran twice would wait more often.
        let once = waits(column.slice(0, 9), Compression::SNAPPY);
        assert_eq!(
            codecs.map(|codec| waits(column.clone(), codec)),
            [once; 3],
            "{}",
            column.data_type()
        );
    }
}

#[test]
fn the_entries_of_dictionary_arrays_are_fetched_together_and_once() {
    let categories = DictionaryArray::<Int32Type>::from_iter(["a", "b", "c"].repeat(20));
    let categories: ArrayRef = Arc::new(categories);
    let file = write(&table(vec![categories; 30], false), Default::default());
    let engine = emulator(256 << 20);
    let source = engine.read([&file]).read_all().unwrap().remove(0);
    let calls_with = |columns: usize, groups: usize| {
        let schema = Arc::new(source.schema().project(&Vec::from_iter(0..columns)).unwrap());
        // SAFETY: these are the first fields and arrays of one batch.
        let batch: DeviceBatch =
            unsafe { batch_of(schema.clone(), source.columns()[..columns].to_vec(), 60) };
        let path = save(&[]);
        let mut writer = engine.write(&path, schema).row_group_rows(60).build().unwrap();
        calls_of(&engine, || {
            (0..groups)
                .try_for_each(|_| writer.write(&batch))
                .and_then(|()| writer.finish())
                .unwrap();
        })
    };
    let [few, many] = [3, 30].map(|columns| [1, 2].map(|groups| calls_with(columns, groups)));
    assert_eq!(few[0][1], many[0][1]);
    let second_group = |[one, two]: [[u64; 3]; 2]| [two[0] - one[0], two[1] - one[1]];
    assert_eq!(second_group(few), second_group(many));
}

#[test]
fn some_rows_of_views_upload_only_their_own_strings() {
    let texts = StringViewArray::from_iter_values((0..4000).map(|row| format!("{row:01000}")));
    let item = Arc::new(Field::new_list_field(texts.data_type().clone(), false));
    let lists = FixedSizeListArray::new(item, 2, Arc::new(texts.clone()), None);
    let rows = table(vec![Arc::new(texts.slice(0, 2000)), Arc::new(lists)], false).slice(700, 10);
    let (engine, path) = (emulator(4 << 20), save(&[]));
    let mut writer = engine.write(&path, rows.schema()).build().unwrap();
    writer.write_host(&rows).unwrap();
    let bytes = calls(&engine).peak_bytes;
    assert!((30_000..40_000).contains(&bytes), "{bytes}");
    writer.finish().unwrap();
    assert_holds([&path], &rows);
}

fn with_keys(partitions: i64, rows: i64) -> RecordBatch {
    let keys = numbers(&Vec::from_iter((0..rows).map(|row| row * 7 % partitions)), "Int32");
    let others = mixed(3, rows as usize);
    let [a, b, c] = [0, 1, 2].map(|place| others.column(place).clone());
    named([("key", keys), ("a", a), ("b", b), ("c", c)])
}

#[test]
fn partitions_are_gathered_together() {
    let [two, thirty, many] = [2, 30, 500].map(|partitions| {
        let (engine, folder) = (emulator(256 << 20), tempfile::tempdir().unwrap());
        let table = with_keys(partitions, 1000);
        let write = engine.write(Output::folder(folder.path()), table.schema());
        let mut writer = write.partition_by(["key"]).build().unwrap();
        calls_of(&engine, || writer.write_host(&table).unwrap())[0]
    });
    assert!(two == thirty && many <= 2 * two, "{two}, {thirty}, {many}");
}

#[test]
fn partitions_that_take_several_rounds_keep_their_rows_in_order() {
    for (engine, partitions, rows) in [(engine(), 40, 200), (cpu_engine(), 1100, 20_000)] {
        let (folder, table) = (tempfile::tempdir().unwrap(), with_keys(partitions, rows));
        let write = engine.write(Output::folder(folder.path()), table.schema());
        let files = finish(write.partition_by(["key"]), &table).files;
        assert_eq!(files.len() as i64, partitions);
        for key in (0..partitions).step_by(13) {
            let own = folder.path().join(format!("key={key}"));
            let chosen = BooleanArray::from_iter((0..rows).map(|row| row * 7 % partitions == key));
            let expected =
                arrow::compute::filter_record_batch(&table.project(&[1, 2, 3]).unwrap(), &chosen);
            assert_holds(
                files.iter().map(|file| &file.path).filter(|path| path.starts_with(&own)),
                &expected.unwrap(),
            );
        }
    }
}
