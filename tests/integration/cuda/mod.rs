//! Drivers and cards that no test machine has, through stand-ins for the driver and NVRTC.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use pagelift::internal::KERNELS;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use crate::program::{SAMPLE, assert_fails};
use crate::support::files::{encode_ipc, reference, table, write};

/// A folder with the stand-ins, a kernel cache, and a file whose read needs no kernel to run.
struct Machine(TempDir);

impl Machine {
    /// The loader's path has NVRTC 12.1, and the toolkit in `CUDA_HOME` has 12.90.
    fn new() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        machine.compile(include_str!("driver.c"), "lib/libcuda.so.1", 0);
        machine.compile(include_str!("nvrtc.c"), "lib/libnvrtc.so.12", 1);
        machine.compile(include_str!("nvrtc.c"), "lib64/libnvrtc.so.12", 90);
        let numbers: ArrayRef = Arc::new(Int64Array::from(vec![12345, 67890]));
        fs::write(machine.path("a.arrow"), encode_ipc(&[table(vec![numbers], false)], None, false))
            .unwrap();
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn compile(&self, source: &str, library: &str, minor: u32) {
        fs::create_dir_all(self.path(library).parent().unwrap()).unwrap();
        fs::write(self.path("source.c"), source).unwrap();
        let arguments =
            ["-shared", "-fPIC", "-w", &format!("-DMINOR={minor}"), "source.c", "-o", library];
        assert!(
            Command::new("cc").args(arguments).current_dir(&self.0).status().unwrap().success()
        );
    }

    fn read(&self, device: &str, settings: &[(&str, &str)]) -> Output {
        self.run(&["read", "a.arrow", "--head", "2", "--device", device], settings)
    }

    fn run(&self, arguments: &[&str], settings: &[(&str, &str)]) -> Output {
        Command::new(env!("CARGO_BIN_EXE_pagelift"))
            .args(arguments)
            .current_dir(&self.0)
            .env_clear()
            .envs([
                ("LD_LIBRARY_PATH", self.path("lib")),
                ("CUDA_HOME", self.path("")),
                ("PAGELIFT_CACHE", self.path("cache")),
            ])
            .env("GOOD_CUBIN", "90")
            .envs(settings.iter().copied())
            .output()
            .unwrap()
    }

    #[track_caller]
    fn assert_reads(&self, settings: &[(&str, &str)]) {
        let output = self.read("cuda", settings);
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(text.contains("67890") && text.contains("(Stand-in)"), "{output:?}");
    }

    fn cached(&self) -> Vec<PathBuf> {
        glob::glob(&format!("{}/*/*", self.path("cache").display())).unwrap().flatten().collect()
    }
}

#[test]
fn a_code_from_a_newer_driver_is_an_error() {
    let machine = Machine::new();
    assert_fails(&machine.read("cuda", &[("FAIL_INIT", "226")]), 1, "error 226");
    assert_fails(&machine.read("auto", &[("FAIL_INIT", "226")]), 0, "using the CPU");
    assert_fails(&machine.read("cuda", &[("FAIL_ALLOC", "721")]), 1, "error 721");
}

#[test]
fn a_card_without_memory_pools_is_used() {
    Machine::new().assert_reads(&[("NO_POOLS", "1")]);
}

#[test]
fn no_call_would_end_the_capture_of_a_graph() {
    Machine::new().assert_reads(&[("CAPTURING", "1")]);
}

#[test]
fn the_newest_nvrtc_fills_a_cache_that_anyone_can_read() {
    let machine = Machine::new();
    machine.assert_reads(&[]);
    let modes: Vec<_> = machine
        .cached()
        .iter()
        .map(|path| path.metadata().unwrap().permissions().mode() & 0o777)
        .collect();
    assert!(!modes.is_empty() && modes.iter().all(|&mode| mode == 0o644), "{modes:?}");
}

#[test]
fn a_binary_that_does_not_load_leaves_the_cache() {
    let machine = Machine::new();
    machine.assert_reads(&[]);
    let filled = machine.cached().len();
    assert_fails(&machine.read("cuda", &[("GOOD_CUBIN", "91")]), 1, "cuModuleLoadData");
    assert_eq!(machine.cached().len(), filled - 1);
    machine.compile(include_str!("nvrtc.c"), "lib64/libnvrtc.so.12", 91);
    machine.assert_reads(&[("GOOD_CUBIN", "91")]);
}

#[test]
fn only_the_kernels_in_use_are_compiled_and_the_program_says_so() {
    let machine = Machine::new();
    let notices = |output: Output| {
        String::from_utf8_lossy(&output.stderr).matches("compiling kernels").count()
    };
    assert_eq!(notices(machine.read("cuda", &[])), 1);
    assert_eq!(notices(machine.read("cuda", &[])), 0);
    let has = |codec| machine.cached().iter().any(|path| path.to_str().unwrap().contains(codec));
    assert!(has("deliver_parcel") && !has("parquet-") && !has("lz-") && !has("zstd-"));

    // No kernel runs, so what this read returns means nothing.
    let (sample, file) = (reference(SAMPLE.as_ref()), WriterProperties::builder());
    let file = write(&sample.project(&[0]).unwrap(), file.set_compression(Compression::SNAPPY));
    let read = ["read", file.to_str().unwrap(), "--device", "cuda"];
    assert_eq!(notices(machine.run(&read, &[])), 1);
    assert!(has("snappy_whole") && has("write_fixed"));
    assert!(!["snappy_execute", "_strings", "_levels", "zstd-"].into_iter().any(has));
    assert_eq!(notices(machine.run(&read, &[])), 0);
}

#[test]
fn without_nvrtc_the_card_is_only_opened_once_doctor_has_filled_the_cache() {
    let (machine, no_nvrtc) = (Machine::new(), [("PAGELIFT_NVRTC", "missing.so")]);
    assert_fails(&machine.read("auto", &no_nvrtc), 0, "using the CPU");
    machine.assert_reads(&[]);
    assert_fails(&machine.read("auto", &no_nvrtc), 0, "using the CPU");
    let report = machine.run(&["doctor"], &[]);
    assert!(String::from_utf8_lossy(&report.stdout).contains("filled, in"), "{report:?}");
    assert_eq!(machine.cached().len(), KERNELS.modules.len() + KERNELS.common.len());
    machine.assert_reads(&no_nvrtc);
}

#[test]
fn of_a_full_cache_only_the_modules_in_use_are_loaded() {
    let machine = Machine::new();
    machine.run(&["doctor"], &[]);
    machine.assert_reads(&[("MAX_MODULES", "3")]);
    assert_fails(&machine.read("cuda", &[("MAX_MODULES", "1")]), 1, "cuModuleLoadData");
}

#[test]
fn an_nvrtc_that_does_not_know_the_card_leaves_auto_the_cpu() {
    let output = Machine::new().read("auto", &[("PAGELIFT_NVRTC", "lib")]);
    assert_fails(&output, 0, "using the CPU");
}
