//! Prints the tables of docs/performance.md, with few runs of each figure.
//!
//! Arguments choose tables (`codecs`, `awkward`, `reads`, `verify`, `checksums`, `scaling`), and any others
//! choose the cells whose names contain them. `--once` runs everything a single time, for a
//! profiler.

mod support;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use pagelift::internal::{ResidentPages, decode_time};
use pagelift::{Checksums, Codec, DeviceChoice, Engine};
use rayon::prelude::*;
use support::floor::{Floor, SLOT_SIZES};
use support::nvcomp::Nvcomp;
use support::{Cell, awkward, read_time};

/// A first run that takes this long is its own measurement: a warm-up would not change it.
const SLOW: Duration = Duration::from_millis(2500);

/// In seconds: of seven runs after a warm-up, or of three if they are slow.
fn median(mut run: impl FnMut() -> Duration) -> f64 {
    let mut times = vec![run()];
    if times[0] < SLOW && !std::env::args().any(|word| word == "--once") {
        times = vec![run()];
        let more = if times[0] < SLOW / 10 { 6 } else { 2 };
        times.extend((0..more).map(|_| run()));
    }
    middle(times)
}

fn middle(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

/// GB/s of output, and scratch as a share of it.
fn decompress(engine: &Engine, pages: &mut ResidentPages) -> (f64, f64) {
    let (mut scratch, bytes) =
        (pages.allocate_scratch(engine, u64::MAX).unwrap(), pages.output_bytes() as f64);
    (
        bytes / median(|| pages.decompress_time(engine, &mut scratch).unwrap()) / 1e9,
        scratch.len() as f64 / bytes,
    )
}

fn header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn codecs(engine: &Engine, cells: &[Cell]) {
    let nvcomp = Nvcomp::load();
    header(&[
        "Cell",
        "Files",
        "Pages",
        "pagelift GB/s",
        "Scratch / output",
        "nvCOMP GB/s",
        "Scratch / output",
        "Ratio",
    ]);
    for (cell, files) in
        cells.iter().flat_map(|cell| cell.subsets().map(move |files| (cell, files)))
    {
        let mut pages = support::resident_pages(engine, files);
        let ((speed, scratch), bytes) =
            (decompress(engine, &mut pages), pages.output_bytes() as f64);
        let theirs = nvcomp.as_ref().map_or("| |".into(), |nvcomp| {
            let peer = nvcomp.prepare(engine, &pages);
            let peer_speed = bytes / median(|| peer.time()) / 1e9;
            peer.assert_same_output();
            format!(
                "{peer_speed:.2} | {:.2} | {:.2}",
                peer.scratch.len() as f64 / bytes,
                speed / peer_speed
            )
        });
        println!(
            "| {} | {} | {} | {speed:.1} | {scratch:.2} | {theirs} |",
            cell.name,
            files.len(),
            pages.pages.len()
        );
    }
}

fn awkward_streams(engine: &Engine, _: &[Cell]) {
    const PAGES: usize = 1024;
    header(&["Codec", "Stream", "GB/s"]);
    for codec in [Codec::Snappy, Codec::Lz4, Codec::Zstd, Codec::Gzip] {
        for (name, stream) in awkward::streams(codec) {
            let mut pages =
                ResidentPages::repeat(engine, codec, &stream, awkward::PAGE_BYTES as u64, PAGES)
                    .unwrap();
            println!("| {codec} | {name} | {:.1} |", decompress(engine, &mut pages).0);
        }
    }
}

fn reads(engine: &Engine, cells: &[Cell]) {
    let tight = support::builder().scratch_budget(256 << 20).build().unwrap();
    let mut floor = Floor::new();
    header(&[
        "Cell",
        "File MB",
        "Floor ms",
        "Decode ms",
        "Read ms",
        "At 256 MiB",
        "Read / floor",
        "256 MiB / read",
    ]);
    for Cell { name, files } in cells {
        let room =
            engine.allocate(files.iter().map(|file| file.metadata().unwrap().len()).sum()).unwrap();
        let floors =
            SLOT_SIZES.map(|slot_bytes| median(|| floor.time(files, slot_bytes, room.span())));
        let times @ [floor, _, read, tight] = [
            floors.into_iter().fold(f64::INFINITY, f64::min),
            median(|| decode_time(engine.read(files)).unwrap()),
            median(|| read_time(&engine.read(files))),
            median(|| read_time(&tight.read(files))),
        ];
        let times = times.map(|seconds| format!("{:.2}", seconds * 1e3)).join(" | ");
        println!(
            "| {name} | {:.0} | {times} | {:.2} | {:.2} |",
            room.len() as f64 / 1e6,
            read / floor,
            tight / read
        );
    }
}

/// Times the CPU reader, and compares every value with its own, at the default budget and 64 MiB.
fn verify(engine: &Engine, cells: &[Cell]) {
    let (tight, cpu) =
        (support::builder().scratch_budget(64 << 20), Engine::builder().device(DeviceChoice::Cpu));
    let (tight, cpu) = (tight.build().unwrap(), cpu.build().unwrap());
    header(&[
        "Cell",
        "Arrow MB",
        "Read ms",
        "CPU reader ms",
        "Ratio",
        "Rows equal at both budgets",
    ]);
    for Cell { name, files } in cells {
        let [ours, theirs] = [engine, &cpu].map(|engine| median(|| read_time(&engine.read(files))));
        let expected = cpu.read(files).read_all().unwrap();
        for batches in [engine, &tight].map(|engine| engine.read(files).read_all().unwrap()) {
            assert_eq!(batches.len(), expected.len());
            let same = batches
                .par_iter()
                .zip(&expected)
                .all(|(ours, theirs)| ours.to_host().unwrap() == theirs.to_host().unwrap());
            assert!(same, "{name} differs from the CPU reader");
        }
        println!(
            "| {name} | {:.0} | {:.1} | {:.0} | {:.1} | {} |",
            expected.iter().map(|batch| batch.size_bytes()).sum::<u64>() as f64 / 1e6,
            ours * 1e3,
            theirs * 1e3,
            theirs / ours,
            expected.iter().map(|batch| batch.num_rows()).sum::<usize>()
        );
    }
}

/// The two settings take turns, so that a slow spell of the host meets both.
fn checksums(engine: &Engine, cells: &[Cell]) {
    const TURNS: usize = 15;
    header(&["Cell", "Off ms", "Standard ms", "Ratio"]);
    for Cell { name, files } in cells {
        let reads = [Checksums::Off, Checksums::Standard]
            .map(|checksums| engine.read(files).checksums(checksums));
        let turns: Vec<_> = (0..TURNS).map(|_| reads.each_ref().map(read_time)).collect();
        let [off, on] =
            [0, 1].map(|side| middle(turns.iter().map(|turn| turn[side]).collect()) * 1e3);
        println!("| {name} | {off:.1} | {on:.1} | {:.2} |", on / off);
    }
}

fn resident_megabytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1e3
}

/// The files once and ten times over, with each batch dropped as it arrives.
fn scaling(engine: &Engine, cells: &[Cell]) {
    header(&["Cell", "Copies", "Read ms", "Peak scratch MB", "Host MB afterwards"]);
    for (Cell { name, files }, copies) in cells.iter().flat_map(|cell| [(cell, 1), (cell, 10)]) {
        let files: Vec<&PathBuf> = files.iter().cycle().take(files.len() * copies).collect();
        let (mut scratch, mut host) = (0, 0.0);
        let seconds = median(|| {
            let start = Instant::now();
            let mut reader = engine.read(&files).build().unwrap();
            reader.by_ref().for_each(|batch| drop(batch.unwrap()));
            let elapsed = start.elapsed();
            (scratch, host) =
                (reader.metrics().peak_scratch_bytes.max(scratch), resident_megabytes());
            elapsed
        });
        println!(
            "| {name} | {copies} | {:.1} | {:.0} | {host:.0} |",
            seconds * 1e3,
            scratch as f64 / 1e6
        );
    }
}

fn main() {
    type Table = fn(&Engine, &[Cell]);
    let tables: [(&str, Table); 6] = [
        ("codecs", codecs),
        ("awkward", awkward_streams),
        ("reads", reads),
        ("verify", verify),
        ("checksums", checksums),
        ("scaling", scaling),
    ];
    let words = std::env::args().skip(1).filter(|word| !word.starts_with("--"));
    let (chosen, filters): (Vec<_>, Vec<_>) =
        words.partition(|word| tables.iter().any(|(name, _)| name == word));
    let mut cells = support::cells();
    cells.retain(|cell| {
        filters.is_empty() || filters.iter().any(|filter| cell.name.contains(filter))
    });

    // With a context already there, what is timed is the engine's own start.
    // SAFETY: this only looks for the driver.
    let _context = unsafe { cudarc::driver::sys::is_culib_present() }
        .then(|| cudarc::driver::CudaContext::new(0));
    let start = Instant::now();
    let engine = support::builder().build().unwrap();
    println!(
        "{} started in {:.0} ms",
        engine.gpu_name().unwrap_or("no GPU;"),
        start.elapsed().as_secs_f64() * 1e3
    );
    for (_, table) in tables
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        table(&engine, &cells);
    }
}
