//! Compiles the C example against the library, as C and as C++, and runs it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use pagelift::arrow::array::AsArray;
use pagelift::arrow::datatypes::Int64Type;
use pagelift::parquet::arrow::arrow_reader::ParquetRecordBatchReader;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn sample() -> String {
    format!("{ROOT}/../../datasets/lineitem.parquet")
}

fn compile(compiler: &str, language: &str) -> PathBuf {
    let library = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("sum-{language}"));
    let status = Command::new(compiler)
        .args(["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-x", language])
        .args([format!("{ROOT}/examples/sum.c"), format!("-I{ROOT}/include")])
        .args([format!("-L{}", library.display()), format!("-Wl,-rpath,{}", library.display())])
        .args(["-lpagelift_c", "-o"])
        .arg(&program)
        .status();
    assert!(status.unwrap().success());
    program
}

fn run(program: &Path, arguments: &[&str]) -> Output {
    Command::new(program).args(arguments).output().unwrap()
}

#[test]
fn the_example_sums_filtered_rows_and_reports_errors() {
    let (sample, mut keys) = (sample(), Vec::new());
    for batch in
        ParquetRecordBatchReader::try_new(std::fs::File::open(&sample).unwrap(), 1024).unwrap()
    {
        keys.extend(
            batch.unwrap()["l_orderkey"]
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .filter(|&&key| key > 500),
        );
    }
    let expected = format!("{} rows, sum {}\n", keys.len(), keys.iter().sum::<i64>());
    for program in [compile("cc", "c"), compile("c++", "c++")] {
        for device in ["cpu", "emulator"] {
            let output = run(&program, &[device, &sample, "l_orderkey", "l_orderkey > 500"]);
            assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{output:?}");
        }
        for (arguments, cause) in [
            (["abacus", &sample, "l_orderkey", "true"], "unknown device"),
            (["cpu", "missing.parquet", "l_orderkey", "true"], "No such file"),
            (["cpu", &sample, "l_nothing", "true"], "no column \"l_nothing\""),
            (["cpu", &sample, "l_orderkey", "l_orderkey >"], "not valid SQL"),
        ] {
            let output = run(&program, &arguments);
            assert_eq!(output.status.code(), Some(1));
            assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
        }
    }
}
