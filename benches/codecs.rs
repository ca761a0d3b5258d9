//! Each codec beside nvCOMP, on the same pages, with their outputs compared.

mod support;

use criterion::{Criterion, SamplingMode, Throughput};
use support::nvcomp::Nvcomp;

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let (engine, nvcomp) = (support::builder().build().unwrap(), Nvcomp::load());
    for cell in support::cells() {
        for files in cell.subsets() {
            let mut pages = support::resident_pages(&engine, files);
            let mut scratch = pages.allocate_scratch(&engine, u64::MAX).unwrap();
            let mut group =
                criterion.benchmark_group(format!("{}/{} files", cell.name, files.len()));
            group
                .sampling_mode(SamplingMode::Flat)
                .throughput(Throughput::BytesDecimal(pages.output_bytes()));
            let mut time = || pages.decompress_time(&engine, &mut scratch).unwrap();
            time();
            group.bench_function(format!("pagelift on {}", engine.device()), |bencher| {
                bencher.iter_custom(|runs| (0..runs).map(|_| time()).sum())
            });
            if let Some(peer) = nvcomp.as_ref().map(|nvcomp| nvcomp.prepare(&engine, &pages)) {
                peer.time();
                peer.assert_same_output();
                group.bench_function("nvCOMP", |bencher| {
                    bencher.iter_custom(|runs| (0..runs).map(|_| peer.time()).sum())
                });
            }
        }
    }
    criterion.final_summary();
}
