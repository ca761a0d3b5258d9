//! Whole reads from the page cache, beside the CPU reader.

mod support;

use criterion::{Criterion, SamplingMode};
use pagelift::DeviceChoice;

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut engines = vec![
        support::builder().build().unwrap(),
        support::builder().device(DeviceChoice::Cpu).build().unwrap(),
    ];
    engines.dedup_by_key(|engine| engine.device());
    for cell in support::cells() {
        let mut group = criterion.benchmark_group(format!("read {}", cell.name));
        group.sampling_mode(SamplingMode::Flat);
        for engine in &engines {
            let read = engine.read(&cell.files);
            group.bench_function(engine.device().to_string(), |bencher| {
                bencher.iter_custom(|runs| (0..runs).map(|_| support::read_time(&read)).sum())
            });
        }
    }
    criterion.final_summary();
}
