//! Any table, written with any options in any batches, reads back the same.

use arrow::array::*;
use arrow::datatypes::{DataType, TimeUnit};
use fastrand::Rng;
use pagelift::write::WriteBuilder;
use pagelift::{Checksums, Engine};
use parquet::basic::{BrotliLevel, Compression, Encoding, GzipLevel, ZstdLevel};
use proptest::prelude::*;

use super::support::{assert_holds, assert_same, with_schema};
use crate::corpus;
use crate::datasets::support::{cast, read};
use crate::support::files::{column, flat_types, reference, save, table};
use crate::support::nested::{any_type, nested_column};
use crate::support::oracle::{any_filter, keep};
use crate::support::{builder, cases, cpu_engine, engine};

fn any_options(mut write: WriteBuilder, table: &RecordBatch, rng: &mut Rng) -> WriteBuilder {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::ZSTD(ZstdLevel::default()),
        Compression::ZSTD(ZstdLevel::try_new(3).unwrap()),
        Compression::GZIP(GzipLevel::try_new(1).unwrap()),
        Compression::BROTLI(BrotliLevel::default()),
    ];
    let rows = table.num_rows().max(1) as u64;
    write = write
        .compression(rng.choice(codecs).unwrap())
        .dictionary(rng.u8(..4) > 0)
        .dictionary_bytes([40, 1000, 1 << 20][rng.usize(..3)])
        .page_bytes([300, 5000, 1 << 20][rng.usize(..3)])
        .page_rows(rng.u64(rows / 12 + 1..=2 * rows))
        .row_group_rows(rng.u64(rows / 3 + 1..=2 * rows));
    for field in table.schema_ref().fields() {
        let (name, data_type) = (field.name(), field.data_type());
        write = match rng.u8(..6) {
            0 | 1 if data_type.is_integer() => {
                write.column_encoding(name, Encoding::DELTA_BINARY_PACKED)
            }
            2 if data_type.is_primitive() => {
                write.column_encoding(name, Encoding::BYTE_STREAM_SPLIT)
            }
            3 => write.column_compression(name, rng.choice(codecs).unwrap()),
            _ => write,
        };
        if rng.bool() {
            write = write.bloom_filter(name, 0.01);
        }
    }
    write
}

/// Seconds are stored as milliseconds, so they cannot take their whole range.
fn any_flat_column(rows: usize, is_nullable: bool, rng: &mut Rng) -> ArrayRef {
    let data_type = rng.choice(flat_types()).unwrap();
    let by_way_of = match data_type {
        DataType::Timestamp(TimeUnit::Second, _) => DataType::Int64,
        DataType::Time32(TimeUnit::Second) => DataType::Int32,
        _ => return column(&data_type, rows, is_nullable, rng),
    };
    cast(&cast(&column(&DataType::UInt16, rows, is_nullable, rng), &by_way_of), &data_type)
}

fn check(table: &RecordBatch, rng: &mut Rng) {
    let tight = || builder().scratch_budget(6 << 20).build().unwrap();
    let engines: [Engine; 2] = [if rng.u8(..4) == 0 { tight() } else { engine() }, cpu_engine()];
    for engine in engines {
        let path = save(&[]);
        let mut writer =
            any_options(engine.write(&path, table.schema()), table, rng).build().unwrap();
        let mut start = 0;
        while start < table.num_rows() {
            let rows = rng.usize(..=table.num_rows()).min(table.num_rows() - start);
            writer.write_host(&table.slice(start, rows)).unwrap();
            start += rows;
        }
        writer.finish().unwrap();
        assert_holds([&path], table);
        let own = cpu_engine().read([&path]).checksums(Checksums::All);
        let whole = read(own.clone());
        assert_same(&whole, table);
        for _ in 0..if table.num_rows() > 0 { 6 } else { 0 } {
            let (filter, passes) = any_filter(&whole, rng.u32(..2), rng);
            assert_same(&read(own.clone().filter(filter)), &keep(&whole, &passes));
        }
    }
}

proptest! {
    #![proptest_config(cases(120))]

    #[test]
    fn any_flat_table(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let (most, is_nullable) = ([3, 300, 5000][rng.usize(..3)], rng.bool());
        let rows = rng.usize(..most);
        let columns = (0..rng.usize(1..5)).map(|_| any_flat_column(rows, is_nullable, rng)).collect();
        check(&table(columns, is_nullable), rng);
    }

    #[test]
    fn any_nested_table(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let (rows, is_nullable) = (rng.usize(..200), rng.bool());
        let column = |_| nested_column(&any_type(rng.u32(1..4), rng), rows, is_nullable, rng);
        let table = table((0..2).map(column).collect(), is_nullable);
        check(&table, rng);
    }
}

#[test]
fn the_corpus_survives_a_rewrite() {
    let Some(files) = corpus::files("*", "*.parquet") else { return };
    let mut rewritten = 0;
    for file in files.iter().filter(|file| !file.to_string_lossy().contains("large_string_map")) {
        let source = cpu_engine().read([file]).checksums(Checksums::Off);
        if source.clone().read_all().is_err() {
            continue;
        }
        println!("{}", file.display());
        let (table, path) = (read(source), save(&[]));
        let reader = engine().read([file]).checksums(Checksums::Off).build().unwrap();
        let mut writer = engine().write(&path, reader.schema().clone()).build().unwrap();
        for batch in reader {
            writer.write(&batch.unwrap()).unwrap();
        }
        assert_eq!(writer.finish().unwrap().host_pages, 0);
        assert_same(&with_schema(&reference(&path), table.schema_ref()), &table);
        rewritten += 1;
    }
    assert!(rewritten > 100, "{rewritten}");
}
