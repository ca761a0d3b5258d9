//! What the benchmarks share. docs/performance.md describes their environment variables.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod awkward;
pub mod floor;
pub mod nvcomp;
pub mod nvcomp_types;

use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pagelift::internal::ResidentPages;
use pagelift::{DeviceChoice, Engine, ReadBuilder};

/// As in the program.
#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A folder of Parquet files in one codec and one layout.
pub struct Cell {
    pub name: String,
    pub files: Vec<PathBuf>,
}

impl Cell {
    /// The first file alone, then all of them.
    pub fn subsets(&self) -> impl Iterator<Item = &[PathBuf]> {
        [&self.files[..1], &self.files].into_iter().take(self.files.len().min(2))
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        folder.read_dir().expect("a folder of data").map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The folders of `PAGELIFT_BENCH_DATA`, or else the sample.
pub fn cells() -> Vec<Cell> {
    let folders = env::var_os("PAGELIFT_BENCH_DATA")
        .map_or_else(|| vec!["datasets".into()], |root| children(root.as_ref()));
    let cell = |folder: PathBuf| Cell {
        name: folder.file_name().unwrap().to_string_lossy().into_owned(),
        files: children(&folder)
            .into_iter()
            .filter(|path| path.extension().is_some_and(|end| end == "parquet"))
            .collect(),
    };
    folders
        .into_iter()
        .filter(|path| path.is_dir())
        .map(cell)
        .filter(|cell| !cell.files.is_empty())
        .collect()
}

pub fn builder() -> pagelift::EngineBuilder {
    Engine::builder().device(
        env::var("PAGELIFT_DEVICE").map_or(DeviceChoice::Cuda(0), |name| name.parse().unwrap()),
    )
}

pub fn resident_pages(engine: &Engine, files: &[PathBuf]) -> ResidentPages {
    ResidentPages::load(engine, &engine.read(files)).unwrap().pop().expect("compressed pages")
}

/// Freeing the batches is not timed.
pub fn read_time(read: &ReadBuilder) -> Duration {
    let start = Instant::now();
    let _batches = read.clone().read_all().unwrap();
    start.elapsed()
}
