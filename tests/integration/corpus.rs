//! Real files from other writers, in the folder that `PAGELIFT_CORPUS` names.

use std::fs::File;
use std::path::{Path, PathBuf};

use arrow::array::{AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::compute::concat_batches;
use arrow::datatypes::TimeUnit;
use arrow::util::display::array_value_to_string;
use fastrand::Rng;
use pagelift::{Checksums, Codec, Error, Fault, ReadBuilder};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::encryption::decrypt::FileDecryptionProperties;
use rayon::prelude::*;

use crate::support::compress::{assert_bytes, decompress_one};
use crate::support::files::{
    UnitRows, assert_reads, assert_survives, reference, reference_with, save,
};
use crate::support::oracle::{any_filter, keep};
use crate::support::{builder, cpu_engine, engine, engines, needs_card, on_card, seed, skip};

/// The files of a folder whose names match; `None` if there is no corpus.
pub fn files(folder: &str, pattern: &str) -> Option<Vec<PathBuf>> {
    let Some(root) = std::env::var_os("PAGELIFT_CORPUS") else {
        skip("PAGELIFT_CORPUS is not set");
        return None;
    };
    let folder = format!("{}/{folder}", glob::Pattern::escape(root.to_str().unwrap()));
    let files: Vec<_> =
        glob::glob(&format!("{folder}/{pattern}")).unwrap().map(Result::unwrap).collect();
    assert!(!files.is_empty(), "the corpus has no {folder}/{pattern}");
    Some(files)
}

fn name(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

#[test]
fn files_of_every_writer() {
    let Some(files) = files("writers", "*.parquet") else { return };
    let tight = builder().scratch_budget(3 << 20).build().unwrap();
    // The `parquet` crate refuses this one, which has its own test.
    for file in files.iter().filter(|file| name(file) != "flat_duckdb_zstd_v2") {
        println!("{}", name(file));
        let expected = reference(file);
        assert_reads(engine().read([file]), &expected);
        assert_reads(tight.read([file]).unit_rows(expected.num_rows() / 2 + 1), &expected);
        assert_reads(cpu_engine().read([file]), &expected);
    }
}

/// Writers' statistics have many quirks, and none may lose a row.
#[test]
fn filters_on_files_of_every_writer() {
    let Some(files) = files("*", "*.parquet") else { return };
    let mut rng = Rng::with_seed(seed());
    for file in files.iter().filter(|file| !name(file).contains("large_string_map")) {
        let read = cpu_engine().read([file]).checksums(Checksums::Off);
        let Ok(batches) = read.clone().read_all() else { continue };
        let batches: Vec<_> = batches.iter().map(|batch| batch.to_host().unwrap()).collect();
        let Some(whole) =
            batches.first().map(|first| concat_batches(&first.schema(), &batches).unwrap())
        else {
            continue;
        };
        for (place, field) in whole.schema_ref().fields().iter().enumerate().take(40) {
            println!("{} {}", name(file), field.name());
            let column = whole.project(&[place]).unwrap();
            for turn in 0..if whole.num_rows() > 20_000 { 3 } else { 12 } {
                let (filter, passes) = any_filter(&column, 0, &mut rng);
                let read = if turn == 0 && (place < 3 || on_card()) {
                    engine().read([file]).checksums(Checksums::Off)
                } else {
                    read.clone()
                };
                assert_reads(read.columns([field.name()]).filter(filter), &keep(&column, &passes));
            }
        }
    }
}

#[test]
fn duckdbs_33_bit_deltas() {
    let Some(files) = files("writers", "flat_duckdb_*") else { return };
    let [v1, v2] = &files[..] else { panic!("{files:?}") };
    for engine in engines() {
        assert_reads(engine.read([v2]), &reference(v1));
    }
}

#[test]
fn files_of_parquet_testing() {
    let Some(files) = files("apache", "*.parquet") else { return };
    // Each of these has its own test.
    let exceptions = [
        "corrupt-checksum",
        "dict-page-offset-zero",
        "int96_from_spark",
        "large_string_map",
        "nation.dict-malformed",
        "repeated_no_annotation",
    ];
    for file in files.iter().filter(|file| !exceptions.iter().any(|part| name(file).contains(part)))
    {
        println!("{}", name(file));
        let expected = reference(file);
        assert_reads(engine().read([file]), &expected);
        assert_reads(cpu_engine().read([file]), &expected);
    }
}

fn only_batch(read: ReadBuilder) -> RecordBatch {
    let [batch] = &read.read_all().unwrap()[..] else { panic!("not one batch") };
    batch.to_host().unwrap()
}

/// As `pagelift read --head` shows them.
fn cells(batch: &RecordBatch, row: usize) -> Vec<String> {
    batch.columns().iter().map(|column| array_value_to_string(column, row).unwrap()).collect()
}

#[test]
fn corrupt_checksums_name_their_page_unless_they_are_off() {
    for file in files("apache", "*corrupt-checksum.parquet").into_iter().flatten() {
        for engine in [engine(), cpu_engine()] {
            let error = engine.read([&file]).read_all().unwrap_err();
            assert!(
                matches!(&error, Error::Damaged { fault: Fault::PageChecksumMismatch, location, .. } if location.page == Some(0)),
                "{error}"
            );
            assert_reads(engine.read([&file]).checksums(Checksums::Off), &reference(&file));
        }
    }
}

#[test]
fn a_footer_that_counts_no_rows() {
    let Some(files) = files("apache", "repeated_no_annotation.parquet") else { return };
    let batch = only_batch(engine().read(&files));
    assert_eq!(batch.num_rows(), 6);
    assert_eq!(cells(&batch, 2), ["3", "{phone: []}"]);
    assert_eq!(cells(&batch, 4), ["5", "{phone: [{number: 1111111111, kind: home}]}"]);
    assert_reads(cpu_engine().read(&files), &batch);
}

#[test]
fn chunk_lengths_that_leave_out_a_header() {
    let Some(files) = files("apache", "nation.dict-malformed.parquet") else { return };
    let batch = only_batch(engine().read(&files).columns(["nation_key", "name"]));
    assert_eq!(batch.num_rows(), 25);
    assert_eq!(batch.column(1).as_binary::<i32>().value(24), b"UNITED STATES");
    assert_reads(cpu_engine().read(&files), &only_batch(engine().read(&files)));
}

#[test]
fn a_footer_that_the_crate_refuses() {
    let Some(files) = files("apache", "dict-page-offset-zero.parquet") else { return };
    for engine in [engine(), cpu_engine()] {
        let batch = only_batch(engine.read(&files));
        assert_eq!((batch.num_rows(), cells(&batch, 38)), (39, vec!["1552".into()]));
    }
}

#[test]
fn a_map_with_more_than_2_gib_of_strings() {
    let Some(files) = files("apache", "large_string_map.brotli.parquet").filter(|_| needs_card())
    else {
        return;
    };
    let batches =
        builder().scratch_budget(2 << 30).build().unwrap().read(&files).read_all().unwrap();
    assert_eq!(batches.len(), 2);
    for (row, batch) in batches.iter().enumerate() {
        let expected = reference_with(&files[0], |builder| builder.with_offset(row).with_limit(1));
        assert!(batch.to_host().unwrap().columns() == expected.columns());
    }
}

#[test]
fn encrypted_files() {
    let Some(files) = files("apache", "*.encrypted") else { return };
    for file in &files {
        println!("{}", name(file));
        let mut keys = FileDecryptionProperties::builder(b"0123456789012345".into())
            .with_column_key("double_field", b"1234567890123450".into())
            .with_column_key("float_field", b"1234567890123451".into());
        if name(file).contains("aad") {
            keys = keys.with_aad_prefix(b"tester".into());
        }
        let keys = keys.build().unwrap();
        // Their INT96 timestamps are from Julian day 0 on.
        let [ours, on_cpu] = [engine(), cpu_engine()]
            .map(|engine| engine.read([file]).int96_unit(TimeUnit::Microsecond));
        assert!(matches!(ours.clone().read_all(), Err(Error::Encrypted { .. })));
        let on_cpu = on_cpu.decryption(keys.clone());
        let schema = on_cpu.clone().build().unwrap().schema().clone();
        let options = ArrowReaderOptions::new()
            .with_file_decryption_properties(keys.clone())
            .with_schema(schema);
        // The crate does not read CTR pages, but that file has the values of its GCM twin.
        let twin =
            file.with_file_name(file.file_name().unwrap().to_str().unwrap().replace("_ctr", ""));
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(
            File::open(&twin).unwrap(),
            options,
        );
        let expected =
            reader.unwrap().with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap();
        assert_reads(ours.decryption(keys), &expected);
        assert_reads(on_cpu, &expected);
    }
}

#[test]
fn mutations_leave_the_engine_usable() {
    let Some(mut files) = files("*", "*.parquet") else { return };
    let (count, largest) = if on_card() { (10_000, u64::MAX) } else { (400, 10_000) };
    files.retain(|file| {
        file.metadata().unwrap().len() <= largest && !name(file).contains("large_string_map")
    });
    let originals: Vec<_> = files.iter().map(|file| std::fs::read(file).unwrap()).collect();
    let engine = engine();
    let is_read = |case: &u64| {
        let mut rng = Rng::with_seed(seed() << 32 | case);
        let mut bytes = rng.choice(&originals).unwrap().clone();
        // Every byte keeps its place, so that most of the file is still found.
        for _ in 0..rng.usize(1..5) {
            let limit = bytes.len() >> rng.u8(..6);
            let reach = rng.usize(..limit);
            let at = if rng.u8(..4) == 0 { bytes.len() - 1 - reach } else { reach };
            bytes[at] = [rng.u8(..), bytes[at] ^ 1 << rng.u8(..8), 0xff, 0][rng.usize(..4)];
        }
        assert_survives(engine.read([&save(&bytes)]).checksums(Checksums::Off))
    };
    let read = (0..count).into_par_iter().filter(is_read).count() as u64;
    println!("{read} of {count} mutated files were read, and the others refused");
    assert!((count / 10..count * 9 / 10).contains(&read));
    let good = Path::new("datasets/lineitem.parquet");
    assert_reads(engine.read([good]), &reference(good));
}

#[test]
fn sparks_int96_beyond_the_range_of_nanoseconds() {
    let Some(files) = files("apache", "int96_from_spark.parquet") else { return };
    let micros = [
        1_704_141_296_123_456,
        1_704_070_800_000_000,
        253_402_225_200_000_000,
        1_735_599_600_000_000,
    ];
    let expected: TimestampMicrosecondArray =
        micros.map(Some).into_iter().chain([None, Some(9_089_380_393_200_000_000)]).collect();
    for engine in [engine(), cpu_engine()] {
        assert!(engine.read(&files).read_all().unwrap_err().to_string().contains("--int96-unit"));
        let batches = engine.read(&files).int96_unit(TimeUnit::Microsecond).read_all().unwrap();
        assert_eq!(batches[0].columns()[0].to_host().unwrap().as_primitive(), &expected);
    }
}

#[test]
fn unusual_zstd_frames() {
    for file in files("zstd", "*.zst").into_iter().flatten() {
        let input = std::fs::read(&file).unwrap();
        let expected = zstd::decode_all(&input[..]).unwrap();
        assert_bytes(&decompress_one(Codec::Zstd, &input, expected.len()), &expected, &file);
    }
}
