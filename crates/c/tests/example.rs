//! Installs the library, and compiles and runs programs against it by its pkg-config file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::{Arc, LazyLock};

use pagelift::arrow::array::{
    ArrayRef, AsArray, Decimal128Array, Int32Array, ListArray, RecordBatch, StringArray,
};
use pagelift::arrow::datatypes::{Int32Type, Int64Type};
use pagelift::parquet::arrow::ArrowWriter;
use pagelift::parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use pagelift::parquet::file::properties::WriterProperties;
use pagelift::{DeviceBuffer, DeviceChoice, Engine};
use pagelift_c::decompression::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn sample() -> String {
    format!("{ROOT}/../../datasets/lineitem.parquet")
}

static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = std::env::current_exe().unwrap().with_file_name("libpagelift_c.so");
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("prefix");
    let status = Command::new(format!("{ROOT}/install")).args([&prefix, &library]).status();
    assert!(status.unwrap().success());
    prefix
});

fn pkg_config(options: &[&str]) -> Vec<String> {
    let mut command = Command::new("pkg-config");
    command.env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig")).args(options).arg("pagelift");
    let text = String::from_utf8(command.output().unwrap().stdout).unwrap();
    text.split_whitespace().map(String::from).collect()
}

fn compile(compiler: &str, language: &str, source: &str) -> PathBuf {
    let program = PREFIX.join(format!("{}-{language}", source.replace('/', "-")));
    let status = Command::new(compiler)
        .args(["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread", "-x", language])
        .arg(format!("{ROOT}/{source}"))
        .args(pkg_config(&["--cflags", "--libs"]))
        .args([&format!("-Wl,-rpath,{}/lib", PREFIX.display()), "-o"])
        .arg(&program)
        .status();
    assert!(status.unwrap().success());
    program
}

/// Writes the file that functions.c describes. It is too large to come in the request for its footer.
fn write_table(name: &str) -> String {
    let rows = 0..4000;
    let names = rows.clone().map(|row| format!("{row:040}"));
    let prices = Decimal128Array::from_iter_values(rows.clone().map(i128::from));
    let tags = rows.clone().map(|row| Some([Some(row)]));
    let columns: [(_, ArrayRef); 4] = [
        ("id", Arc::new(Int32Array::from_iter_values(rows))),
        ("name", Arc::new(StringArray::from_iter_values(names))),
        ("price", Arc::new(prices.with_precision_and_scale(7, 2).unwrap())),
        ("tags", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(tags))),
    ];
    let (table, path) = (RecordBatch::try_from_iter(columns).unwrap(), PREFIX.join(name));
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1000)).build();
    let file = File::create(&path).unwrap();
    let mut writer = ArrowWriter::try_new(file, table.schema(), Some(properties)).unwrap();
    writer.write(&table).unwrap();
    writer.close().unwrap();
    path.to_str().unwrap().into()
}

fn run(program: &Path, arguments: &[&str]) -> Output {
    // Cargo's own library path may have an older build.
    Command::new(program).env_remove("LD_LIBRARY_PATH").args(arguments).output().unwrap()
}

#[test]
fn the_example_sums_filtered_rows_and_reports_errors() {
    let (sample, mut keys) = (sample(), Vec::new());
    for batch in ParquetRecordBatchReader::try_new(File::open(&sample).unwrap(), 1024).unwrap() {
        keys.extend(
            batch.unwrap()["l_orderkey"]
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .filter(|&&key| key > 500),
        );
    }
    let expected = format!("{} rows, sum {}\n", keys.len(), keys.iter().sum::<i64>());
    for program in [compile("cc", "c", "examples/sum.c"), compile("c++", "c++", "examples/sum.c")] {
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

#[test]
fn pkg_config_knows_the_version() {
    assert_eq!(pkg_config(&["--modversion"]), [env!("CARGO_PKG_VERSION")]);
}

#[test]
fn the_engine_example_reads_each_row_that_is_not_deleted_once() {
    let (program, table) = (compile("c++", "c++", "examples/engine.cpp"), write_table("a.parquet"));
    let expected =
        format!("3997 rows, sum {}\n8 pages, ", (0..4000).sum::<i32>() - 7 - 1500 - 3999);
    for device in ["cpu", "emulator"] {
        let output = run(&program, &[device, &table, "ID", "3999", "7", "1500"]);
        let text = String::from_utf8_lossy(&output.stdout);
        let allocations = text.strip_prefix(&expected).unwrap_or_else(|| panic!("{output:?}"));
        assert_eq!(allocations == "0 allocations\n", device == "cpu");
    }
    let output = run(&program, &["cpu", &table, "id", "4000"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("row 4000 is deleted"), "{output:?}");
}

#[test]
fn the_other_functions_do_what_the_header_says() {
    let (program, table) = (compile("cc", "c", "tests/functions.c"), write_table("b.parquet"));
    for device in ["cpu", "emulator"] {
        let output = run(&program, &[device, &table]);
        assert!(output.status.success(), "{device}: {output:?}");
    }
}

/// This one is in Rust, since C cannot allocate the emulator's memory.
#[test]
fn a_batch_is_decompressed_by_the_kernels() {
    let engine = Engine::builder().device(DeviceChoice::Emulator).build().unwrap();
    let (input, output) = (engine.upload(b"\x05\x10hello").unwrap(), engine.allocate(5).unwrap());
    let at = |buffer: &DeviceBuffer| with_exposed_provenance_mut(buffer.span().address() as usize);
    let buffers =
        Buffers { input: at(&input), input_bytes: 7, output: at(&output), output_bytes: 5 };
    let (mut batch, mut bytes, mut size) = (None::<Box<Decompression>>, 0, 0);
    // SAFETY: every pointer is of a live buffer or variable, and `Option<Box>` is laid out as `Box`.
    unsafe {
        let (codec, out) = (c"snappy".as_ptr(), (&raw mut batch).cast());
        assert_eq!(pagelift_decompression_new(Some(&engine), codec, 0, &buffers, 1, out), 0);
        pagelift_decompression_scratch_bytes(batch.as_deref(), null_mut(), &mut bytes);
        let scratch = engine.allocate(bytes).unwrap();
        let mut launch = |bytes| {
            pagelift_decompression_launch(batch.as_deref_mut(), at(&scratch), bytes, null_mut())
        };
        assert_eq!((launch(1) == 0, launch(bytes) == 0), (false, true));
        assert_eq!(pagelift_decompression_wait(batch.as_deref_mut(), &mut size), 0);
    }
    assert_eq!((size, output.to_host().unwrap().as_slice()), (5, &b"hello"[..]));
}
