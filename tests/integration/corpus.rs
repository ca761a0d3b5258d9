//! Real files from other writers, in the folder that `PAGELIFT_CORPUS` names.

use std::path::{Path, PathBuf};

use arrow::array::{AsArray, TimestampMicrosecondArray};
use arrow::datatypes::TimeUnit;
use pagelift::{Codec, Error};

use crate::support::compress::{assert_bytes, decompress_one};
use crate::support::files::{assert_reads, reference};
use crate::support::{builder, cpu_engine, engine, skip};

/// The files of a folder whose names match; `None` if there is no corpus.
fn files(folder: &str, pattern: &str) -> Option<Vec<PathBuf>> {
    let Some(root) = std::env::var_os("PAGELIFT_CORPUS") else {
        skip("PAGELIFT_CORPUS is not set");
        return None;
    };
    let folder = glob::Pattern::escape(Path::new(&root).join(folder).to_str().unwrap());
    let files: Vec<_> =
        glob::glob(&format!("{folder}/{pattern}")).unwrap().map(Result::unwrap).collect();
    assert!(!files.is_empty(), "the corpus has no {folder}/{pattern}");
    Some(files)
}

fn name(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

#[test]
fn flat_files_of_every_writer() {
    let Some(files) = files("writers", "flat_*") else { return };
    let tight = builder().scratch_budget(3 << 20).build().unwrap();
    // The `parquet` crate refuses this one, which has its own test.
    for file in files.iter().filter(|file| name(file) != "flat_duckdb_zstd_v2") {
        println!("{}", name(file));
        let expected = reference(file);
        assert_reads(engine().read([file]), &expected);
        assert_reads(tight.read([file]).batch_rows(expected.num_rows() / 2 + 1), &expected);
        assert_reads(cpu_engine().read([file]), &expected);
    }
}

#[test]
fn duckdbs_33_bit_deltas() {
    let Some(files) = files("writers", "flat_duckdb_*") else { return };
    let [v1, v2] = &files[..] else { panic!("{files:?}") };
    assert_reads(engine().read([v2]), &reference(v1));
}

#[test]
fn flat_files_of_parquet_testing() {
    let Some(files) = files("apache", "*.parquet") else { return };
    // The reference refuses these, or reads them wrongly.
    let exceptions = ["dict-page-offset-zero", "nation.dict-malformed", "int96_from_spark"];
    let mut compared = 0;
    for file in files.iter().filter(|file| !exceptions.contains(&name(file))) {
        println!("{}", name(file));
        if !matches!(engine().read([file]).build(), Err(Error::Unsupported { .. })) {
            assert_reads(engine().read([file]), &reference(file));
            compared += 1;
        }
    }
    assert!(compared > 45, "only {compared} files were compared");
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
