//! The program, as a user runs it.

use std::fs::{self, File};

use arrow::array::AsArray;
use arrow::compute::concat_batches;
use arrow::datatypes::Decimal128Type;
use arrow::ipc::reader::StreamReader;
use parquet::basic::{Compression, Encoding};
use parquet::encryption::encrypt::FileEncryptionProperties;
use parquet::file::properties::WriterProperties;

use crate::program::{SAMPLE, assert_fails, json, on_device, pagelift};
use crate::support::files::{reference, save, write};
use crate::support::{craft, device};

#[test]
fn a_filter_keeps_rows_and_reads_fewer_pages() {
    let read = |more: &[&str]| json(&on_device(&[&["read", SAMPLE, "--json"], more].concat()));
    let filtered = read(&[
        "--filter",
        "l_quantity < 24 AND l_shipmode IN ('AIR', 'MAIL')",
        "--columns",
        "l_tax",
    ]);
    let table = reference(SAMPLE.as_ref());
    let quantities = table["l_quantity"].as_primitive::<Decimal128Type>().values().iter();
    let rows = quantities
        .zip(table["l_shipmode"].as_string_view())
        .filter(|(quantity, mode)| **quantity < 2400 && matches!(mode, Some("AIR" | "MAIL")));
    assert_eq!((&filtered["rows"], &filtered["pages"]), (&rows.count().into(), &6.into()));
    assert_eq!(read(&["--filter", "-1 > l_tax"])["pages"], 0);
    assert_eq!(
        read(&[
            "--filter",
            "n >= 10",
            "--filter",
            "n < 20",
            "--row-index",
            "n",
            "--offset",
            "7",
            "--limit",
            "5"
        ])["rows"],
        3
    );
    assert_fails(&on_device(&["read", SAMPLE, "--filter", "l_tax <"]), 2, "not valid SQL");
    assert_fails(
        &on_device(&["read", SAMPLE, "--filter", "tax < 1"]),
        1,
        "there is no column \"tax\"",
    );
}

#[test]
fn read_saves_a_stream_and_reports() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("my rows.arrows");
    let arguments = [
        "read",
        SAMPLE,
        "--columns",
        "l_comment, l_tax",
        "--scratch",
        "1mb",
        "--head",
        "2",
        "--json",
        "--output",
        out.to_str().unwrap(),
    ];
    let report = json(&on_device(&arguments));

    let expected = reference(SAMPLE.as_ref()).project(&[15, 7]).unwrap();
    let batches: Vec<_> = StreamReader::try_new(File::open(out).unwrap(), None)
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        concat_batches(&batches[0].schema(), &batches).unwrap().columns(),
        expected.columns()
    );
    assert_eq!(
        (&report["device"], &report["rows"], &report["host_pages"]),
        (&device().to_string().into(), &expected.num_rows().into(), &0.into())
    );
    assert!((1..=1 << 20).contains(&report["peak_scratch_bytes"].as_u64().unwrap()));
    assert!(
        ["file_bytes", "arrow_bytes", "seconds", "pages"]
            .iter()
            .all(|field| report[field].as_f64().unwrap() > 0.0)
    );
}

#[test]
fn head_shows_that_many_rows() {
    let output =
        on_device(&["read", SAMPLE, "--columns", "l_orderkey,l_linenumber", "--head", "3"]);
    let rows: Vec<_> = std::str::from_utf8(&output.stdout)
        .unwrap()
        .lines()
        .filter(|line| line.starts_with('|'))
        .map(|line| line.replace(' ', ""))
        .collect();
    assert_eq!(rows, ["|l_orderkey|l_linenumber|", "|1|1|", "|1|2|", "|1|3|"]);
}

#[test]
fn int96_takes_the_unit_asked_for() {
    // Five nanoseconds into the last day of the year 9999.
    let body: Vec<u8> = [5, 0, 5_373_484].into_iter().flat_map(i32::to_le_bytes).collect();
    let file = craft::file(
        "required int96 t",
        Compression::UNCOMPRESSED,
        &[craft::Page::v1(1, Encoding::PLAIN, &body)],
    );
    for device in [device().to_string().as_str(), "cpu"] {
        let read = |more: &[&str]| {
            pagelift(
                &[&["read", file.to_str().unwrap(), "--head", "1", "--device", device], more]
                    .concat(),
            )
        };
        assert_fails(&read(&[]), 1, "--int96-unit");
        for unit in ["s", "MS", "us"] {
            assert!(
                String::from_utf8_lossy(&read(&["--int96-unit", unit]).stdout)
                    .contains("9999-12-31T00:00:00")
            );
        }
    }
}

#[test]
fn choices_change_the_types_and_the_output_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out.arrows");
    let out = out.to_str().unwrap();
    let choices = [
        "--columns",
        "l_comment, l_shipmode",
        "--dictionaries",
        " l_shipmode",
        "--strings",
        "LARGE",
        "--checksums",
        "All",
    ];
    let written =
        json(&on_device(&[&["read", SAMPLE, "--json", "--output", out][..], &choices].concat()));
    let schema = StreamReader::try_new(File::open(out).unwrap(), None).unwrap().schema();
    let types: Vec<_> = schema.fields().iter().map(|field| field.data_type().to_string()).collect();
    assert_eq!(types, ["LargeUtf8", "Dictionary(Int32, LargeUtf8)"]);
    assert_eq!(json(&on_device(&["read", out, "--json"]))["rows"], written["rows"]);
    let folder = folder.path().to_str().unwrap();
    assert_eq!(
        json(&on_device(&["read", folder, "--offset", "3", "--limit", "4", "--json"]))["rows"],
        4
    );
    assert_fails(&on_device(&["read", folder, "--output", out]), 1, "one of the files being read");
    assert_fails(&pagelift(&["read", SAMPLE, "--strings", "long"]), 2, "offsets, large, views");
}

#[test]
fn keys_come_from_a_file() {
    let encryption = FileEncryptionProperties::builder(vec![0xab; 16])
        .with_column_key("l_tax", vec![0x01; 16])
        .with_aad_prefix(b"mine".into());
    let properties =
        WriterProperties::builder().with_file_encryption_properties(encryption.build().unwrap());
    let file = write(&reference(SAMPLE.as_ref()).slice(0, 7), properties);
    let keys = save(
        format!(
            r#"{{"footer": "{}", "columns": {{"l_tax": "{}"}}, "aad_prefix": "mine"}}"#,
            "AB".repeat(16),
            "01".repeat(16)
        )
        .as_bytes(),
    );
    let (file, keys) = (file.to_str().unwrap(), keys.to_str().unwrap());
    assert_eq!(json(&on_device(&["read", file, "--json", "--keys", keys]))["rows"], 7);
    assert_fails(&on_device(&["read", file]), 1, "no key was given");
    assert_fails(&on_device(&["read", file, "--keys", SAMPLE]), 1, "cannot read the keys");
}

#[test]
fn a_failed_read_leaves_the_output_alone() {
    let mut bytes = fs::read(SAMPLE).unwrap();
    bytes[4..40].fill(0xff);
    let (damaged, folder) = (save(&bytes), tempfile::tempdir().unwrap());
    let (damaged, out) = (damaged.to_str().unwrap(), folder.path().join("out.arrows"));
    fs::write(&out, "earlier").unwrap();
    assert_fails(
        &on_device(&["read", damaged, "--output", out.to_str().unwrap()]),
        1,
        "column \"l_orderkey\", page 0: the page header is invalid",
    );
    assert_eq!(
        (fs::read_to_string(&out).unwrap().as_str(), fs::read_dir(folder.path()).unwrap().count()),
        ("earlier", 1)
    );
    let link = folder.path().join("link.arrows");
    std::os::unix::fs::symlink(damaged, &link).unwrap();
    assert_fails(
        &on_device(&["read", damaged, "--output", link.to_str().unwrap()]),
        1,
        "one of the files being read",
    );
}

#[test]
fn ipc_is_not_written_under_a_parquet_name() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["x.parquet", "x.PARQUET", "x.pq"] {
        let out = folder.path().join(name);
        let output = pagelift(&["read", SAMPLE, "--output", out.to_str().unwrap()]);
        assert_fails(&output, 2, "x.arrows, or use `pagelift rewrite`");
        assert!(!out.exists());
    }
}

#[test]
fn exit_codes_tell_usage_from_failure() {
    assert_fails(&pagelift(&["read"]), 2, "FILE");
    assert_fails(
        &pagelift(&["read", SAMPLE, "--device", "tpu"]),
        2,
        "expected auto, cuda, cuda:N, cpu or emulator",
    );
    assert_fails(&pagelift(&["read", SAMPLE, "--scratch", "lots"]), 2, "256MiB");
    assert_fails(&pagelift(&["read", SAMPLE, "--device", "cuda:99"]), 1, "CUDA is not available");
    for size in ["2048", "2kb", "2KiB", "2 K"] {
        assert_fails(
            &on_device(&["read", SAMPLE, "--scratch", size]),
            1,
            "budget of 2048 bytes is too small",
        );
    }
}

#[test]
fn bench_times_every_stage() {
    let report = json(&on_device(&["bench", SAMPLE, "--json", "--runs", "1"]));
    let sizes = ["file_bytes", "page_bytes", "arrow_bytes", "codec_scratch_bytes"];
    let times = [
        "upload_seconds",
        "decompress_seconds",
        "decode_seconds",
        "read_seconds",
        "cpu_read_seconds",
    ];
    assert!(
        sizes.iter().chain(&times).all(|field| report[field].as_f64().unwrap() > 0.0),
        "{report}"
    );
    assert_eq!(report["gpu"].is_string(), crate::support::on_card());
}

#[test]
fn doctor_reports_each_part() {
    let output = pagelift(&["doctor"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success()
            && ["driver", "NVRTC", "kernel cache", "auto takes"]
                .iter()
                .all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
fn read_takes_a_schema_from_a_file() {
    use crate::support::files::{named, write};
    let keys = std::sync::Arc::new(arrow::array::Float64Array::from(vec![0.0]));
    let example = write(&named([("L_ORDERKEY", keys as _)]), Default::default());
    let (schema, filter) = (example.to_str().unwrap(), "L_ORDERKEY = 1 AND file LIKE '%lineitem%'");
    let rows = |matching| {
        let options = [
            "--schema",
            schema,
            "--match-columns",
            matching,
            "--file-name",
            "file",
            "--filter",
            filter,
        ];
        json(&on_device(&[&["read", SAMPLE, "--json"][..], &options].concat()))["rows"].clone()
    };
    assert_eq!([rows("name"), rows("case-insensitive")], [0, 6]);
}
