use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use fastrand::Rng;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use serde_json::{Value, json};

use super::{inspect, succeed, text};
use crate::program::{SAMPLE, assert_fails, json, on_device, pagelift};
use crate::support::files::{encode_ipc, named, reference, save, write};

#[test]
fn its_counts_and_its_smallest_budget_are_a_reads() {
    let report = inspect(SAMPLE.as_ref(), &[]);
    let least = report["min_scratch_bytes"].as_u64().unwrap();
    let read =
        |budget: u64| on_device(&["read", SAMPLE, "--json", "--scratch", &budget.to_string()]);
    assert_eq!(json(&read(least))["pages"], report["pages"]);
    assert_fails(&read(least - 1), 1, "is too small");

    let waves = |budget: u64| {
        inspect(SAMPLE.as_ref(), &["--scratch", &budget.to_string()])["waves"].as_u64()
    };
    assert_eq!((waves(least - 1), waves(1 << 30)), (None, Some(1)));
    assert!(waves(least) > Some(2));
    assert!(succeed(&["inspect", SAMPLE]).contains("Nothing here would slow"));
}

fn numbers(rows: usize, below: i64, properties: WriterPropertiesBuilder) -> tempfile::TempPath {
    let mut rng = Rng::with_seed(0);
    let values: ArrayRef =
        Arc::new(Int64Array::from_iter_values((0..rows).map(|_| rng.i64(0..below))));
    write(&named([("n\x1b[2J", values)]), properties.set_dictionary_enabled(false))
}

#[test]
fn page_sizes_are_exact_and_names_stay_text() {
    let file = numbers(
        2500,
        9,
        WriterProperties::builder().set_write_batch_size(1000).set_data_page_row_count_limit(1000),
    );
    let column = &inspect(&file, &[])["columns"][0];
    assert_eq!((&column["codecs"], &column["encodings"]), (&json!(["none"]), &json!(["PLAIN"])));
    // Seven of the bytes are a run of levels.
    assert_eq!(
        column["data_pages"],
        json!({"count": 3, "median_bytes": 8007, "largest_bytes": 8007})
    );
    assert_eq!(
        (&column["dictionary_pages"]["count"], &column["compression_ratio"]),
        (&json!(0), &json!(1.0))
    );
    assert!(!succeed(&["inspect", text(&file)]).contains('\x1b'));
}

#[test]
fn each_finding_has_its_cause() {
    let kinds = |path: &Path, more: &[&str]| -> Vec<Value> {
        inspect(path, more)["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| finding["kind"].clone())
            .collect()
    };
    let snappy = || WriterProperties::builder().set_compression(Compression::SNAPPY);
    let one_page =
        snappy().set_data_page_row_count_limit(usize::MAX).set_data_page_size_limit(1 << 30);
    let cases = [
        (
            "host_pages",
            numbers(1000, 9, snappy().set_compression(Compression::BROTLI(Default::default()))),
        ),
        (
            "tiny_pages",
            numbers(30_000, 9, snappy().set_write_batch_size(50).set_data_page_row_count_limit(50)),
        ),
        ("tiny_row_groups", numbers(30_000, 9, snappy().set_max_row_group_row_count(Some(100)))),
        (
            "large_pages",
            numbers(1_000_000, 9, one_page.clone().set_compression(Compression::LZ4_RAW)),
        ),
        ("useless_compression", numbers(30_000, i64::MAX, snappy())),
    ];
    for (kind, file) in cases {
        assert_eq!(kinds(&file, &[]), [kind]);
    }
    assert!(kinds(&numbers(1_000_000, 9, one_page), &[]).is_empty());
    let plain = numbers(200_000, 9, snappy());
    assert!(kinds(&plain, &[]).is_empty());
    assert_eq!(kinds(&plain, &["--scratch", "1mb"]), ["tight_budget"]);
    assert_eq!(kinds(&plain, &["--scratch", "1kb"]), ["budget_too_small"]);
}

#[test]
fn it_takes_only_parquet() {
    let rows = reference(SAMPLE.as_ref());
    assert_fails(
        &pagelift(&["inspect", text(&save(&encode_ipc(&[rows], None, true)))]),
        1,
        "Arrow IPC",
    );
    assert_fails(&pagelift(&["inspect", "README.md"]), 1, "not a Parquet file");
}
