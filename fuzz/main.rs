//! Fuzz targets for libFuzzer. `fuzz/run` builds this with coverage, and runs one of them.
#![no_main]

mod codecs;
#[path = "../tests/integration/codec/compressing.rs"]
mod compressing;
mod compressors;
mod containers;
mod files;
mod pages;
mod pruning;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/integration/support/mod.rs"]
mod support;

use std::env;
use std::path::Path;
use std::sync::LazyLock;

/// Any input is a case, and a panic is a finding.
trait Target: Sync {
    /// Valid inputs to start from.
    fn seeds(&self) -> Vec<Vec<u8>>;
    fn check(&self, input: &[u8]);

    /// The seeds as whole files, where they are parts of one.
    fn files(&self) -> Vec<Vec<u8>> {
        self.seeds()
    }
}

static TARGET: LazyLock<&dyn Target> = LazyLock::new(|| {
    let all: Vec<_> = [
        codecs::TARGETS,
        compressors::TARGETS,
        pages::TARGETS,
        files::TARGETS,
        pruning::TARGETS,
        containers::TARGETS,
    ]
    .concat();
    let (name, names) =
        (env::var("PAGELIFT_FUZZ").unwrap_or_default(), all.iter().map(|target| target.0));
    let found = all.iter().find(|target| target.0 == name);
    found.unwrap_or_else(|| panic!("the targets are {:?}", names.collect::<Vec<_>>())).1
});

fn start() {
    // libFuzzer's hook aborts on any panic, also on those of dependencies that pagelift catches.
    drop(std::panic::take_hook());
    let folder = env::var_os("PAGELIFT_FUZZ_CORPUS").expect("a folder for the inputs");
    for (number, seed) in TARGET.seeds().into_iter().enumerate() {
        std::fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| TARGET.check(input));
