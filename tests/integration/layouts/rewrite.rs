use std::fs::{self, File};
use std::path::Path;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use rayon::prelude::*;

use super::{inspect, names_in, succeed, text};
use crate::corpus::files;
use crate::program::{SAMPLE, assert_fails, pagelift};
use crate::support::cpu_engine;
use crate::support::files::{assert_reads, reference, save};

fn footer(path: &Path) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(path).unwrap()).unwrap()
}

#[test]
fn every_writers_rows_schema_and_metadata_are_kept() {
    let Some(files) = files("*", "*.parquet") else { return };
    let copy = |input: &Path| {
        let batches = cpu_engine().read([input]).read_all().ok()?;
        let batches: Vec<_> = batches.iter().map(|batch| batch.to_host().unwrap()).collect();
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("a copy.parquet");
        if text(input).contains("unknown-logical-type") {
            assert_fails(&pagelift(&["rewrite", text(input), text(&output)]), 1, "too new");
            return None;
        }
        let group_rows =
            (batches.iter().map(|batch| batch.num_rows()).sum::<usize>() / 3 + 1).to_string();
        succeed(&[
            "rewrite",
            text(input),
            text(&output),
            "--page-size",
            "2kb",
            "--row-group",
            &group_rows,
            "--codec",
            "LZ4",
        ]);
        let [before, after] = [input, &output].map(|path| footer(path).file_metadata().clone());
        assert_eq!(before.schema(), after.schema(), "{input:?}");
        assert_eq!(before.key_value_metadata(), after.key_value_metadata(), "{input:?}");
        let expected =
            arrow::compute::concat_batches(&batches.first()?.schema(), &batches).unwrap();
        assert_reads(cpu_engine().read([output]), &expected);
        Some(())
    };
    let small = files.par_iter().filter(|file| !text(file).contains("large_string_map"));
    assert!(small.filter_map(|file| copy(file)).count() > files.len() / 2);
}

#[test]
fn the_page_size_takes_effect() {
    let folder = tempfile::tempdir().unwrap();
    // The first has more than 20,000 rows in a large page, and the second fewer than 1,024 in any.
    for (name, scale, column) in
        [("timeseries", "0.01", 3), ("text", "0.004", 1), ("embeddings", "0.004", 1)]
    {
        succeed(&["generate", name, "--scale", scale, "--out", text(folder.path())]);
        let (input, output) =
            (folder.path().join(format!("{name}.parquet")), folder.path().join("out"));
        for size in [64 << 10, 256 << 10] {
            succeed(&[
                "rewrite",
                text(&input),
                text(&output),
                "--force",
                "--page-size",
                &size.to_string(),
            ]);
            let median = inspect(&output, &[])["columns"][column]["data_pages"]["median_bytes"]
                .as_f64()
                .unwrap();
            assert!(
                (0.9..1.3).contains(&(median / f64::from(size))),
                "{name}: {median} for {size}"
            );
        }
    }
}

#[test]
fn what_is_not_asked_for_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["1", "2"].map(|name| folder.path().join(name));
    succeed(&["rewrite", SAMPLE, text(&first), "--row-group", "2.5k", "--codec", "gzip:1"]);
    succeed(&["rewrite", text(&first), text(&second)]);
    let groups: Vec<_> =
        footer(&second).row_groups().iter().map(|group| group.num_rows()).collect();
    assert_eq!(groups, [2500, 2500, 1005]);
    assert_eq!(inspect(&second, &[])["columns"][0]["codecs"][0], "gzip");
    succeed(&["rewrite", text(&second), text(&second), "--row-group", "1GB", "--force"]);
    assert!(
        footer(&second).num_row_groups() == 1 && reference(&second) == reference(SAMPLE.as_ref())
    );
}

#[test]
fn the_output_is_whole_or_absent() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out");
    let mut bytes = fs::read(SAMPLE).unwrap();
    let start = footer(SAMPLE.as_ref()).row_group(0).column(15).byte_range().0 as usize;
    bytes[start + 40..start + 4000].fill(0xff);
    let damaged = save(&bytes);
    assert_fails(&pagelift(&["rewrite", text(&damaged), text(&output)]), 1, "l_comment");
    assert!(names_in(folder.path()).is_empty());

    fs::write(&output, "mine").unwrap();
    assert_fails(&pagelift(&["rewrite", SAMPLE, text(&output)]), 1, "--force");
    assert_fails(&pagelift(&["rewrite", text(&damaged), text(&output), "--force"]), 1, "l_comment");
    assert_eq!(
        (fs::read_to_string(&output).unwrap(), names_in(folder.path())),
        ("mine".into(), vec!["out".into()])
    );
}

#[test]
fn a_bad_size_codec_or_level_lists_what_is_accepted() {
    const CODECS: &str = "none, snappy, lz4, zstd[:1-22], gzip[:0-9], brotli[:0-11]";
    let cases = [
        ("--page-size", "big", "from 256 B to 1 GiB"),
        ("--page-size", "0", "from 256 B to 1 GiB"),
        ("--page-size", "4GB", "from 256 B to 1 GiB"),
        ("--row-group", "many", "250k or 1M"),
        ("--codec", "lzma", CODECS),
        ("--codec", "zstd:99", CODECS),
        ("--codec", "snappy:3", CODECS),
    ];
    for (option, value, accepted) in cases {
        assert_fails(&pagelift(&["rewrite", SAMPLE, "out", option, value]), 2, accepted);
        assert_fails(
            &pagelift(&["sweep", SAMPLE, "--out", "out", &format!("{option}s"), value]),
            2,
            accepted,
        );
    }
}
