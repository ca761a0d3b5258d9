//! Driver calls grow with waves, and system calls with bytes: neither with columns, nor with batches.

use std::process::Command;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::datatypes::{Field, Int32Type, Schema};
use pagelift::internal::{StoredScan, concat, device_of, read_table};
use pagelift::{DeviceChoice, Engine, ReadBuilder};
use pagelift_device::Calls;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use crate::program::SAMPLE;
use crate::support::builder;
use crate::support::files::{assert_batches, reference, table, write};

/// Numbers, strings and lists in turn, all with nulls.
pub fn mixed(columns: usize, rows: usize) -> RecordBatch {
    let column = |number: usize| -> ArrayRef {
        let values = (0..rows).map(|row| (row % 7 != 3).then_some((row * 31 + number) % 100));
        match number % 3 {
            0 => Arc::new(Int64Array::from_iter(values.map(|value| Some(value? as i64)))),
            1 => Arc::new(StringArray::from_iter(values.map(|value| Some(value?.to_string())))),
            _ => Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                values.map(|value| Some(vec![Some(value? as i32); value? % 3])),
            )),
        }
    };
    table((0..columns).map(column).collect(), true)
}

fn snappy() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::SNAPPY)
}

/// Only the emulator counts.
pub fn emulator(budget: u64) -> Engine {
    builder().device(DeviceChoice::Emulator).scratch_budget(budget).build().unwrap()
}

pub fn calls(engine: &Engine) -> Calls {
    device_of(engine).unwrap().calls()
}

fn calls_of(read: impl Fn(&Engine) -> ReadBuilder, budget: u64) -> Calls {
    let engine = emulator(budget);
    read(&engine).read_all().unwrap();
    calls(&engine)
}

#[test]
fn ten_columns_and_two_thousand_take_the_same_calls() {
    let files = [10, 2000].map(|columns| write(&mixed(columns, 40), snappy()));
    let changes: [fn(ReadBuilder) -> ReadBuilder; 3] =
        [|read| read, |read| read.filter("c0 < 50".parse().unwrap()), |read| read.exact_rows(21)];
    for (number, change) in changes.iter().enumerate() {
        let [few, many] =
            files.each_ref().map(|file| calls_of(|engine| change(engine.read([file])), 256 << 20));
        assert_eq!((few.launches, few.records), (many.launches, many.records), "{number}");
        assert!(
            few.launches > 0 && many.allocations <= few.allocations + 2,
            "{number}: {few:?}, {many:?}"
        );
    }
}

#[test]
fn the_footer_tells_which_kernels_to_prepare() {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::GZIP(Default::default()),
        Compression::ZSTD(Default::default()),
    ];
    let texts = (0..12_000).map(|row| format!("{:050}", row * row));
    let long = table(vec![Arc::new(StringArray::from_iter_values(texts))], false);
    let plain = |codec| snappy().set_dictionary_enabled(false).set_compression(codec);
    let deltas = plain(Compression::SNAPPY)
        .set_column_encoding("c0".into(), Encoding::DELTA_BINARY_PACKED)
        .set_column_encoding("c1".into(), Encoding::DELTA_BYTE_ARRAY);
    let files = codecs.map(|codec| write(&long, plain(codec)));
    for file in files.iter().chain([&write(&mixed(3, 40), deltas)]) {
        let filtered = |engine: &Engine| {
            engine.read([file]).filter("c0 IS NOT NULL AND c0 <> '31'".parse().unwrap())
        };
        for calls in [calls_of(|own| own.read([file]), 64 << 20), calls_of(filtered, 64 << 20)] {
            assert!(calls.launches > 0 && calls.unprepared_launches == 0, "{file:?}: {calls:?}");
        }
    }
}

#[test]
fn casts_and_missing_columns_take_the_same_calls_however_many_they_are() {
    let [few, many] = [12, 600].map(|columns| {
        let file = write(&mixed(columns, 40), snappy());
        let types = ["Float64", "Utf8View", "LargeList(UInt8)"].into_iter().cycle();
        let field = |(number, own): (usize, &str)| {
            Field::new(format!("c{number}"), own.parse().unwrap(), true)
        };
        let schema = Schema::new(Vec::from_iter(types.take(2 * columns).enumerate().map(field)));
        let read = |engine: &Engine| {
            let defaulted = (columns..2 * columns).filter(|number| number % 3 < 2);
            defaulted.fold(engine.read([&file]).read_schema(schema.clone()), |read, number| {
                read.default_value(format!("c{number}"), StringArray::new_scalar("5"))
            })
        };
        calls_of(read, 256 << 20)
    });
    assert_eq!((few.launches, few.records), (many.launches, many.records));
    assert!(many.allocations <= few.allocations + 2, "{few:?}, {many:?}");
}

#[test]
fn calls_follow_the_waves_however_many_columns_they_have() {
    let per_wave = |columns: usize, rows: usize, budget: u64, sql: &str| {
        let pages = snappy().set_data_page_row_count_limit(500).set_write_batch_size(500);
        let file = write(&mixed(columns, rows), pages);
        let waves =
            StoredScan::open(&emulator(budget).read([&file])).unwrap().waves(budget).unwrap();
        assert!(waves > 2, "{waves}");
        let read = |engine: &Engine| match sql {
            "" => engine.read([&file]),
            _ => engine.read([&file]).filter(sql.parse().unwrap()),
        };
        let Calls { launches, records, allocations, .. } = calls_of(read, budget);
        [launches, records, allocations].map(|count| count / waves)
    };
    for sql in ["", "c0 < 50"] {
        let [few, many] = [per_wave(10, 20_000, 500_000, sql), per_wave(2000, 40, 1_500_000, sql)];
        assert!(
            many.iter().zip(few).all(|(&many, few)| many <= few + few / 2 + 1),
            "{sql}: {few:?}, {many:?}"
        );
    }
}

#[test]
fn small_batches_take_no_more_calls_than_larger_ones() {
    let expected = mixed(6, 3000);
    let file = write(&expected, snappy());
    for size in [ReadBuilder::batch_rows, ReadBuilder::exact_rows] {
        let [larger, small] = [1001, 11].map(|rows| {
            let engine = emulator(256 << 20);
            let batches = size(engine.read([&file]), rows).read_all().unwrap();
            let Calls { launches, records, allocations, .. } = calls(&engine);
            assert_eq!(batches.len(), 3000usize.div_ceil(rows));
            assert_batches(&batches, &expected);
            (launches, records, allocations)
        });
        assert_eq!(larger, small);
    }
}

#[test]
fn a_tables_fixed_width_columns_are_joined_without_a_copy() {
    let (engine, expected) = (emulator(256 << 20), reference(SAMPLE.as_ref()));
    let file = write(&expected, snappy().set_max_row_group_row_count(Some(1999)));
    let read = pagelift::internal::with_unit_bytes(engine.read([&file, &file]), 0).batch_rows(2000);
    let (schema, batches) = read_table(read.offset(3)).unwrap();
    assert!(batches.len() > 4);
    let twice = arrow::compute::concat_batches(&schema, [&expected, &expected]).unwrap();
    for (place, field) in schema.fields().iter().enumerate() {
        let chunks: Vec<_> = batches.iter().map(|batch| batch.columns()[place].clone()).collect();
        let (before, whole) = (calls(&engine), concat(&engine, field, &chunks).unwrap());
        assert_eq!(calls(&engine) == before, field.data_type().is_primitive(), "{field}");
        assert_eq!(*whole.to_host().unwrap(), *twice.column(place).slice(3, twice.num_rows() - 3));
    }
}

#[test]
fn the_device_never_holds_more_than_the_budget_and_the_output() {
    const BUDGET: u64 = 300_000;
    let pages = snappy().set_data_page_row_count_limit(500).set_write_batch_size(500);
    let file = write(&mixed(9, 60_000), pages);
    // Its values take many times the budget, and one row in a hundred passes.
    let engine = emulator(BUDGET);
    let batches = engine.read([&file]).filter("c0 = 1".parse().unwrap()).read_all().unwrap();
    let rows: usize = batches.iter().map(|batch| batch.num_rows()).sum();
    // Each of a batch's 24 buffers has its padding, and the emulator's gap.
    let output: u64 = batches.iter().map(|batch| batch.size_bytes() + 24 * 192).sum();
    let peak = calls(&engine).peak_bytes;
    assert!(rows > 400 && (BUDGET..=BUDGET + output).contains(&peak), "{peak}, {output}");
    assert!(output < BUDGET / 2, "{output}");
}

#[test]
fn a_small_file_takes_one_open_and_three_reads() {
    let (folder, file) = (tempfile::tempdir().unwrap(), write(&mixed(40, 2000), snappy()));
    assert!(file.metadata().unwrap().len() > 64 << 10);
    std::fs::write(folder.path().join("log.c"), include_str!("log_calls.c")).unwrap();
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-w", "log.c", "-o", "log.so", "-ldl"]).current_dir(&folder);
    assert!(compile.status().unwrap().success());
    let mut read = Command::new(env!("CARGO_BIN_EXE_pagelift"));
    read.args(["read", "--device", "emulator"])
        .arg(&file)
        .env("LD_PRELOAD", folder.path().join("log.so"));
    let output = read.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    assert_eq!((log.matches("<open>").count(), log.matches("<read>").count()), (1, 3), "{log}");
}
