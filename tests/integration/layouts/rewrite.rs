use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, StringArray};
use arrow::datatypes::{Field, Int32Type, Schema};
use pagelift::{Error, Fault};
use parquet::arrow::encode_arrow_schema;
use parquet::basic::{ColumnOrder, Compression, Encoding};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, SortingColumn};
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;

use super::{devices, inspect, is_by_kernels, names_in, succeed, succeed_on, text};
use crate::corpus::files;
use crate::datasets::support::encode;
use crate::program::{SAMPLE, assert_fails, pagelift};
use crate::support::cpu_engine;
use crate::support::craft::{self, Page, prefixed};
use crate::support::files::{assert_reads, named, reference, save, table, write};
use crate::support::footer::{
    self, CREATED_BY, Fields, KEY_VALUE_METADATA, Value, chunks, edit_footer,
};

fn footer(path: &Path) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(path).unwrap()).unwrap()
}

#[test]
fn every_writers_rows_schema_and_metadata_are_kept() {
    let Some(files) = files("*", "*.parquet") else { return };
    assert!(copy_all(&files, "cpu", "2kb").len() > files.len() / 2);
}

#[test]
fn the_kernels_keep_them_too_and_write_most_files() {
    let Some(files) = files("*", "*.parquet") else { return };
    let reports = copy_all(&files, &devices()[1], "64kb");
    let by_kernels = reports.iter().filter(|report| is_by_kernels(report)).count();
    assert!(by_kernels > reports.len() * 2 / 3, "{by_kernels} of {}", reports.len());
}

/// Checks the copy of each file that can be read, and returns what the program said of it.
fn copy_all(files: &[PathBuf], device: &str, page_size: &str) -> Vec<String> {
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
        let report = succeed_on(
            device,
            &[
                "rewrite",
                text(input),
                text(&output),
                "--page-size",
                page_size,
                "--row-group",
                &group_rows,
                "--codec",
                "LZ4",
            ],
        );
        let after = footer(&output).file_metadata().clone();
        // The `parquet` crate refuses some footers that pagelift reads.
        if let Ok(before) =
            ParquetMetaDataReader::new().parse_and_finish(&File::open(input).unwrap())
        {
            let before = before.file_metadata();
            assert_eq!(before.schema(), after.schema(), "{input:?}");
            assert_eq!(before.key_value_metadata(), after.key_value_metadata(), "{input:?}");
        }
        let expected =
            arrow::compute::concat_batches(&batches.first()?.schema(), &batches).unwrap();
        assert_reads(cpu_engine().read([output]), &expected);
        Some(report)
    };
    let small = files.par_iter().filter(|file| !text(file).contains("large_string_map"));
    small.filter_map(|file| copy(file)).collect()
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
        let [cpu, tested] = devices();
        for (device, size) in [(&cpu, 64 << 10), (&cpu, 256 << 10), (&tested, 256 << 10)] {
            succeed_on(
                device,
                &[
                    "rewrite",
                    text(&input),
                    text(&output),
                    "--force",
                    "--page-size",
                    &size.to_string(),
                ],
            );
            let median = inspect(&output, &[])["columns"][column]["data_pages"]["median_bytes"]
                .as_f64()
                .unwrap();
            assert!(
                (0.9..1.3).contains(&(median / f64::from(size))),
                "{name}: {median} for {size} on {device}"
            );
        }
    }
}

#[test]
fn what_is_not_asked_for_is_kept() {
    for device in devices() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["1", "2"].map(|name| folder.path().join(name));
        succeed_on(
            "cpu",
            &["rewrite", SAMPLE, text(&first), "--row-group", "2.5k", "--codec", "gzip:1"],
        );
        let report = succeed_on(&device, &["rewrite", text(&first), text(&second)]);
        assert_eq!(is_by_kernels(&report), device != "cpu", "{report}");
        let groups: Vec<_> =
            footer(&second).row_groups().iter().map(|group| group.num_rows()).collect();
        assert_eq!(groups, [2500, 2500, 1005]);
        assert_eq!(inspect(&second, &[])["columns"][0]["codecs"][0], "gzip");
        succeed_on(
            &device,
            &["rewrite", text(&second), text(&second), "--row-group", "1GB", "--force"],
        );
        assert!(
            footer(&second).num_row_groups() == 1
                && reference(&second) == reference(SAMPLE.as_ref())
        );
    }
}

#[test]
fn the_kernels_keep_encodings_bloom_filters_and_the_sort_order() {
    let values: ArrayRef = Arc::new(Int32Array::from_iter_values(0..500));
    let sorting = vec![SortingColumn { column_idx: 1, descending: false, nulls_first: true }];
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_column_encoding("c0".into(), Encoding::DELTA_BINARY_PACKED)
        .set_column_bloom_filter_enabled("c1".into(), true)
        .set_sorting_columns(Some(sorting.clone()));
    let (input, output) = (write(&table(vec![values; 2], false), properties), save(&[]));
    assert!(is_by_kernels(&succeed_on(
        &devices()[1],
        &["rewrite", text(&input), text(&output), "--force"]
    )));
    let footer = footer(&output);
    let group = footer.row_group(0);
    let traits = group.columns().iter().map(|chunk| {
        (
            chunk.encodings().any(|own| own == Encoding::DELTA_BINARY_PACKED),
            chunk.bloom_filter_offset().is_some(),
        )
    });
    assert!(traits.eq([(true, false), (false, true)]));
    assert_eq!(group.sorting_columns(), Some(&sorting));
}

#[test]
fn what_the_kernels_leave_to_the_cpu_is_named() {
    let (device, output) = (&devices()[1], save(&[]));
    let input = craft::file(
        "required int96 x",
        Compression::UNCOMPRESSED,
        &[Page::v1(1, Encoding::PLAIN, &[0; 12])],
    );
    let ended = pagelift(&["rewrite", text(&input), text(&output), "--force", "--device", device]);
    assert_fails(&ended, 0, "writing on the CPU, because column \"x\"");
    assert!(ended.stdout.ends_with(b"by parquet-rs on cpu\n"));
    assert_eq!(footer(&output).file_metadata().schema(), footer(&input).file_metadata().schema());

    let report =
        succeed_on(device, &["rewrite", SAMPLE, text(&output), "--force", "--codec", "zstd:3"]);
    assert!(report.ends_with(", compressed on cpu\n"), "{report}");
}

#[test]
fn an_output_keeps_the_mode_and_the_link_of_what_it_replaces() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    fs::write(&file, "earlier").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink("file", &link).unwrap();
    succeed(&["rewrite", SAMPLE, text(&link), "--force"]);
    assert!(link.is_symlink() && reference(&file) == reference(SAMPLE.as_ref()));
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o640);
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGQUIT] {
        let folder = tempfile::tempdir().unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_pagelift"))
            .args(["generate", "lineitem", "--out", text(folder.path())])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        while names_in(folder.path()).is_empty() {
            std::thread::yield_now();
        }
        // SAFETY: the child has not been waited for, so the number is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        assert_fails(&child.wait_with_output().unwrap(), 130, "interrupted");
        assert_eq!(names_in(folder.path()), [""; 0]);
    }
}

#[test]
fn categories_keep_their_order_and_those_that_no_row_has() {
    let order = StringArray::from(vec!["low", "middle", "high", "unused"]);
    let column = DictionaryArray::new(Int32Array::from(vec![2, 0, 1]), Arc::new(order));
    let field = Field::new("x", column.data_type().clone(), false).with_dict_is_ordered(true);
    let entries: Vec<_> =
        ["low", "middle", "high", "unused"].map(|entry| prefixed(entry.as_bytes())).concat();
    let pages = [
        Page::dictionary(4, &entries),
        Page::v1(3, Encoding::RLE_DICTIONARY, &[2, 3, 0b01_00_10, 0]),
    ];
    let hint = encode_arrow_schema(&Schema::new(vec![field]));
    let input = edit_footer(
        &craft::file("required binary x (STRING)", Compression::UNCOMPRESSED, &pages),
        |footer| {
            let entry = Fields::from([(1, footer::text("ARROW:schema")), (2, footer::text(&hint))]);
            footer.insert(KEY_VALUE_METADATA, Value::List(vec![Value::Struct(entry)]));
            footer.insert(CREATED_BY, footer::text("parquet-cpp-arrow version 21.0.0"));
            chunks(footer)
                .next()
                .unwrap()
                .insert(2, Value::List(vec![Value::I32(Encoding::RLE_DICTIONARY as i32)]));
        },
    );
    for device in devices() {
        let output = save(&[]);
        let report = succeed_on(
            &device,
            &["rewrite", text(&input), text(&output), "--force", "--codec", "zstd"],
        );
        assert_eq!(is_by_kernels(&report), device != "cpu", "{report}");
        let batch = cpu_engine().read([&output]).read_all().unwrap()[0].to_host().unwrap();
        let found = batch["x"].as_dictionary::<Int32Type>();
        assert_eq!((found.keys(), found.values()), (column.keys(), column.values()));
        assert_eq!(batch.schema().field(0).dict_is_ordered(), Some(true));
    }
}

#[test]
fn a_folder_keeps_its_partitions_and_no_file_is_written_if_one_exists() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in [1]", "out"].map(|name| folder.path().join(name));
    for day in ["day=1", "day=2"] {
        fs::create_dir_all(input.join(day)).unwrap();
        fs::copy(SAMPLE, input.join(day).join("a.parquet")).unwrap();
    }
    let device = &devices()[1];
    let arguments =
        ["rewrite", text(&input), text(&output), "--codec", "snappy", "--device", device];
    assert!(succeed(&arguments).lines().all(is_by_kernels));
    let [first, second] = ["day=1", "day=2"].map(|day| output.join(day).join("a.parquet"));
    assert_eq!(footer(&second).row_group(0).column(0).compression(), Compression::SNAPPY);
    assert_eq!(reference(&first), reference(SAMPLE.as_ref()));

    fs::remove_file(&first).unwrap();
    assert_fails(&pagelift(&arguments), 1, "--force");
    assert!(!first.exists());
}

#[test]
fn a_folder_may_have_conflicting_types_but_no_summary_that_would_go_stale() {
    let folder = tempfile::tempdir().unwrap();
    let (root, day) = (text(folder.path()), folder.path().join("monday"));
    fs::create_dir(&day).unwrap();
    let other = named([("l_orderkey", Arc::new(StringArray::from(vec!["a"])) as _)]);
    fs::write(day.join("a.parquet"), encode(&other)).unwrap();
    let sample = day.join("b.parquet");
    fs::copy(SAMPLE, &sample).unwrap();
    fs::write(folder.path().join("_metadata"), "tuesday/b.parquet").unwrap();
    succeed_on("cpu", &["rewrite", root, root, "--force", "--codec", "gzip"]);

    fs::write(folder.path().join("_metadata"), "monday/b.parquet").unwrap();
    for path in [root, text(&sample)] {
        let arguments = ["rewrite", path, path, "--force", "--codec", "none", "--device", "cpu"];
        assert_fails(&pagelift(&arguments), 1, "_metadata would still describe");
    }
    assert!(matches!(footer(&sample).row_group(0).column(0).compression(), Compression::GZIP(_)));
}

#[test]
fn crcs_are_kept() {
    let Some(files) = files("apache", "datapage_v1-uncompressed-checksum.parquet") else { return };
    for device in devices() {
        let output = save(&[]);
        succeed_on(&device, &["rewrite", text(&files[0]), text(&output), "--force"]);
        let mut bytes = fs::read(&output).unwrap();
        bytes[200] ^= 1;
        let result = cpu_engine().read([&save(&bytes)]).read_all();
        assert!(matches!(result, Err(Error::Damaged { fault: Fault::PageChecksumMismatch, .. })));
    }
}

#[test]
fn floats_have_the_order_that_deployed_readers_know() {
    let folder = tempfile::tempdir().unwrap();
    succeed(&["generate", "timeseries", "--scale", "0.0001", "--out", text(folder.path())]);
    let [generated, copy] = ["timeseries.parquet", "copy"].map(|name| folder.path().join(name));
    succeed(&["rewrite", text(&generated), text(&copy)]);
    for file in [generated, copy] {
        let orders = footer(&file).file_metadata().column_orders().unwrap().clone();
        assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))));
    }
}

#[test]
fn pages_without_values_are_left_out_and_a_codec_that_is_not_written_is_named() {
    let pages = [0, 2, 0].map(|count| Page::v1(count, Encoding::PLAIN, &vec![0; 4 * count]));
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out");
    let input = craft::file("required int32 x", Compression::UNCOMPRESSED, &pages);
    succeed(&["rewrite", text(&input), text(&output)]);
    assert_eq!(reference(&output)["x"].as_primitive(), &Int32Array::from(vec![0, 0]));

    let stored = [Page::v2(1, Encoding::PLAIN, &[], &[0; 4], false)];
    let input = craft::file("required int32 x", Compression::LZO, &stored);
    assert_fails(&pagelift(&["rewrite", text(&input), text(&output), "--force"]), 1, "--codec");
    succeed(&["rewrite", text(&input), text(&output), "--force", "--codec", "snappy"]);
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
