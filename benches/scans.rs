//! What engines ask of a scan: a narrow filter, many small files, and few of many columns.
//!
//!     python benches/make_data.py FOLDER --scans
//!     cargo bench --bench scans -- FOLDER

mod support;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use pagelift::{DeviceChoice, Engine, Filter, FooterCache};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use support::read_time;

const TURNS: usize = 45;

/// Median milliseconds. The runs take turns, so that a slow spell of the host meets all, and in a
/// shuffled order, since each warms the caches for the next.
fn compare<const N: usize>(runs: [&dyn Fn() -> Duration; N]) -> [f64; N] {
    let mut rng = fastrand::Rng::with_seed(0);
    let turn = |_| {
        let (mut order, mut times) = (Vec::from_iter(0..N), [Duration::ZERO; N]);
        rng.shuffle(&mut order);
        order.into_iter().for_each(|run| times[run] = runs[run]());
        times
    };
    let turns: Vec<_> = (0..=TURNS).map(turn).collect();
    std::array::from_fn(|run| {
        let mut times: Vec<_> = turns[1..].iter().map(|turn| turn[run]).collect();
        times.select_nth_unstable(TURNS / 2).1.as_secs_f64() * 1e3
    })
}

fn folder_bytes(folder: &Path) -> f64 {
    folder.read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len() as f64).sum()
}

fn sorted(engine: &Engine, folder: &Path) {
    let keys = engine.read([folder]).columns(["l_orderkey"]);
    let rows = keys.clone().build().unwrap().total_rows();
    let key_at = |row| {
        keys.clone().offset(row).limit(1).read_all().unwrap()[0]
            .to_host()
            .unwrap()
            .column(0)
            .as_primitive::<Int64Type>()
            .value(0)
    };
    let read = engine.read([folder]).filter(
        Filter::column("l_orderkey").between(key_at(rows / 3), key_at(rows / 3 + rows / 100)),
    );
    let mut reader = read.clone().build().unwrap();
    let kept: usize = reader.by_ref().map(|batch| batch.unwrap().num_rows()).sum();
    let [filtered, whole] = compare([&|| read_time(&read), &|| read_time(&engine.read([folder]))]);
    println!(
        "sorted: {:.2}% of the rows took {:.2}% of the bytes and {filtered:.1} ms; all took {whole:.1} ms",
        100.0 * kept as f64 / rows as f64,
        100.0 * reader.metrics().bytes_read as f64 / folder_bytes(folder),
    );
}

fn small_files(engine: &Engine, [many, few]: [PathBuf; 2]) {
    let cached = engine.read([&many]).footers(&FooterCache::new(1 << 30));
    let [in_many, in_few, cached] = compare([
        &|| read_time(&engine.read([&many])),
        &|| read_time(&engine.read([&few])),
        &|| read_time(&cached),
    ]);
    println!(
        "small files: {} with {:.0} MB took {in_many:.1} ms, and {cached:.1} with cached footers; {} with {:.0} MB took {in_few:.1} ms; ratio {:.2}",
        many.read_dir().unwrap().count(),
        folder_bytes(&many) / 1e6,
        few.read_dir().unwrap().count(),
        folder_bytes(&few) / 1e6,
        in_many / in_few
    );
    for folder in [many, few] {
        let start = Instant::now();
        let mut reader = engine.read([folder]).read_ahead(32).build().unwrap();
        let batches: Vec<_> = reader.by_ref().map(|batch| (batch, start.elapsed())).collect();
        let (metrics, ended) = (reader.metrics(), Instant::now());
        drop(reader);
        let [first, last] = [0, batches.len() - 1].map(|place| batches[place].1);
        println!(
            "  first batch {first:.1?}, last {last:.1?}, closing {:.1?}; {metrics:.1?}",
            ended.elapsed()
        );
    }
}

fn wide(engine: &Engine, file: &Path) {
    let (columns, cpu) =
        ([0, 1000, 2000, 3000, 4999], Engine::builder().device(DeviceChoice::Cpu).build().unwrap());
    let read =
        |engine: &Engine| engine.read([file]).columns(columns.map(|column| format!("c{column}")));
    let with_the_crate = || {
        let start = Instant::now();
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(file).unwrap()).unwrap();
        let projection = ProjectionMask::leaves(builder.parquet_schema(), columns);
        let _batches: Vec<_> = builder
            .with_projection(projection)
            .with_batch_size(1 << 21)
            .build()
            .unwrap()
            .map(Result::unwrap)
            .collect();
        start.elapsed()
    };
    let footers = FooterCache::new(1 << 30);
    let [ours, on_cpu, theirs, cached, cached_on_cpu] = compare([
        &|| read_time(&read(engine)),
        &|| read_time(&read(&cpu)),
        &with_the_crate,
        &|| read_time(&read(engine).footers(&footers)),
        &|| read_time(&read(&cpu).footers(&footers)),
    ]);
    println!(
        "wide: {ours:.2} ms; the CPU device {on_cpu:.2}; the parquet crate {theirs:.2}; with a cached footer {cached:.2}, and on the CPU device {cached_on_cpu:.2}"
    );
}

fn main() {
    let folder = PathBuf::from(
        std::env::args().skip(1).find(|word| !word.starts_with("--")).expect("a folder of data"),
    );
    let engine = support::builder().build().unwrap();
    println!("{}", engine.gpu_name().unwrap_or("no GPU"));
    sorted(&engine, &folder.join("zstd-sorted"));
    small_files(&engine, ["zstd-many", "zstd-few"].map(|name| folder.join(name)));
    wide(&engine, &folder.join("zstd-wide/0.parquet"));
}
