use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::TimestampMicrosecondType;

use super::{devices, is_by_kernels, names_in, succeed, succeed_on, text};
use crate::program::{SAMPLE, assert_fails, pagelift};
use crate::support::engine;
use crate::support::files::{assert_reads, reference};
use crate::write::support::assert_same;

fn generated(name: &str, more: &[&str]) -> RecordBatch {
    let folder = tempfile::tempdir().unwrap();
    succeed(
        &[&["generate", name, "--scale", "0.001", "--out", text(folder.path())], more].concat(),
    );
    let parts: Vec<_> =
        names_in(folder.path()).iter().map(|name| reference(&folder.path().join(name))).collect();
    let rows = concat_batches(&parts[0].schema(), &parts).unwrap();
    if more.is_empty() {
        assert_reads(engine().read([folder.path()]), &rows);
    }
    rows
}

#[test]
fn the_sample_is_generated_lineitem() {
    assert!(generated("LINEITEM", &["--files", "3"]) == reference(SAMPLE.as_ref()));
}

#[test]
fn the_seed_decides_the_rows_and_the_number_of_files_does_not() {
    for name in ["text", "embeddings", "events", "timeseries"] {
        let rows = generated(name, &[]);
        assert!(rows == generated(name, &["--files", "3", "--codec", "none"]), "{name}");
        assert!(rows != generated(name, &["--seed", "1"]), "{name}");
        if name == "timeseries" {
            assert!(rows["time"].as_primitive::<TimestampMicrosecondType>().values().is_sorted());
        }
    }
}

#[test]
fn the_kernels_write_the_rows_that_the_cpu_does() {
    for name in ["lineitem", "events"] {
        let [ours, theirs] = devices().map(|device| {
            let folder = tempfile::tempdir().unwrap();
            let report = succeed_on(
                &device,
                &["generate", name, "--scale", "0.0002", "--out", text(folder.path())],
            );
            assert_eq!(is_by_kernels(&report), device != "cpu", "{report}");
            reference(&folder.path().join(format!("{name}.parquet")))
        });
        assert_same(&theirs, &ours);
    }
}

#[test]
fn files_are_kept_and_names_are_listed() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["generate", "text", "--scale", "0.0001", "--out", text(folder.path())];
    succeed(&arguments);
    assert_fails(&pagelift(&arguments), 1, "--force");
    assert_fails(&pagelift(&["generate", "orders", "--out", "x"]), 2, "lineitem, text, embeddings");
}

#[test]
fn no_file_of_an_earlier_run_is_left() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("text-notes.parquet"), "mine").unwrap();
    let generate = |more: &[&str]| {
        pagelift(
            &[&["generate", "text", "--scale", "0.0001", "--out", text(folder.path())], more]
                .concat(),
        )
    };
    assert!(generate(&["--files", "3"]).status.success());
    assert_fails(&generate(&[]), 1, "--force");
    assert!(generate(&["--force"]).status.success());
    assert_eq!(names_in(folder.path()), ["text-notes.parquet", "text.parquet"]);
}
