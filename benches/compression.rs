//! Compresses the pages of Parquet files as one batch, in zstd and in gzip, beside nvCOMP.
//!
//!     PAGELIFT_NVCOMP=/path/to/libnvcomp.so.6 cargo bench --bench compression -- FILE...
//!
//! The files' pages are decompressed first, so any codec will do. Our time includes planning the
//! batch. nvCOMP gets its best case: its descriptors are on the device, and it is also timed on the
//! pages cut to 64 KiB, which Parquet could not store.

mod support;

use std::path::PathBuf;
use std::time::Instant;

use bytemuck::{cast_slice, pod_collect_to_vec};
use libloading::Library;
use pagelift::internal::synchronize;
use pagelift::{Codec, DeviceBuffer, DeviceSpan, Engine, StreamHandle};
use support::nvcomp_types::{Compress, MaxOutput, Options, TempSize};

const RUNS: usize = 3;
const CUT_BYTES: u64 = 64 << 10;
const ALIGNMENT: u64 = 256;
/// Each of ours, nvCOMP's name for it, and its algorithms: for gzip the default, and the next smaller.
const CODECS: [(Codec, &str, &[u64]); 2] =
    [(Codec::Zstd, "Zstd", &[0]), (Codec::Gzip, "Gzip", &[1, 2])];

struct Measured {
    seconds: f64,
    compressed_bytes: u64,
    scratch_bytes: u64,
}

/// The median after a warm-up.
fn seconds(mut run: impl FnMut()) -> f64 {
    let mut timed = |_| {
        let start = Instant::now();
        run();
        start.elapsed()
    };
    let mut times = Vec::from_iter((0..=RUNS).map(&mut timed)).split_off(1);
    times.sort();
    times[RUNS / 2].as_secs_f64()
}

/// One buffer with an aligned span of each size.
fn spans_of(engine: &Engine, sizes: &[u64]) -> (DeviceBuffer, Vec<DeviceSpan>) {
    let buffer =
        engine.allocate(sizes.iter().map(|size| size.next_multiple_of(ALIGNMENT)).sum()).unwrap();
    let cut = |next: &mut u64, size: &u64| {
        let start = std::mem::replace(next, *next + size.next_multiple_of(ALIGNMENT));
        Some(buffer.span().slice(start..start + size))
    };
    let spans = sizes.iter().scan(0, cut).collect();
    (buffer, spans)
}

/// `pages` are spans of `whole`. What was compressed is decompressed again, and compared with them.
fn ours(engine: &Engine, codec: Codec, whole: &DeviceBuffer, pages: &[DeviceSpan]) -> Measured {
    let bounds = Vec::from_iter(pages.iter().map(|page| codec.max_compressed_bytes(page.len())));
    let (_room, outputs) = spans_of(engine, &bounds);
    let batch = || engine.compression(codec, pages.iter().copied().zip(outputs.clone())).unwrap();
    let (scratch, mut sizes) = (engine.allocate(batch().scratch_bytes()).unwrap(), Vec::new());
    let seconds = seconds(|| {
        // SAFETY: the three buffers are distinct, and outlive the wait.
        sizes = unsafe { batch().launch(scratch.span(), StreamHandle::DEFAULT) }
            .unwrap()
            .wait()
            .unwrap();
    });

    let range = |page: &DeviceSpan| {
        let start = page.address() - whole.span().address();
        start..start + page.len()
    };
    let copy = engine.allocate(whole.len()).unwrap();
    let streams = outputs.iter().zip(&sizes).map(|(output, &size)| output.slice(0..size));
    let back = streams.zip(pages.iter().map(|page| copy.span().slice(range(page))));
    let back = engine.decompression(codec, back).unwrap();
    let room = engine.allocate(back.scratch_bytes()).unwrap();
    // SAFETY: as above.
    let results =
        unsafe { back.launch(room.span(), StreamHandle::DEFAULT) }.unwrap().wait().unwrap();
    let [before, after] = [whole, &copy].map(|buffer| buffer.to_host().unwrap());
    for (page, result) in pages.iter().zip(results) {
        let own = range(page).start as usize..range(page).end as usize;
        assert!(
            result == Ok(page.len()) && before[own.clone()] == after[own],
            "a {codec} page differs"
        );
    }
    Measured { seconds, compressed_bytes: sizes.iter().sum(), scratch_bytes: scratch.len() }
}

/// It fails with nvCOMP's reason if that refuses the batch.
fn theirs(
    (engine, library): (&Engine, &Library),
    name: &str,
    algorithm: u64,
    pages: &[DeviceSpan],
) -> Result<Measured, String> {
    let function = |verb| format!("nvcompBatched{name}Compress{verb}");
    let check = |status| if status == 0 { Ok(()) } else { Err(format!("status {status}")) };
    let (count, sizes) = (pages.len() as u64, Vec::from_iter(pages.iter().map(|page| page.len())));
    let (largest, options) =
        (*sizes.iter().max().unwrap(), Options([algorithm, 0, 0, 0, 0, 0, 0, 0]));
    let (mut bound, mut scratch_bytes) = (0, 0);
    // SAFETY: the types are those of nvCOMP 6.0's headers.
    let compress = unsafe {
        check(library.get::<MaxOutput>(function("GetMaxOutputChunkSize")).unwrap()(
            largest, options, &mut bound,
        ))?;
        let temp_size = library.get::<TempSize>(function("GetTempSize")).unwrap();
        check(temp_size(count, largest, options, &mut scratch_bytes, sizes.iter().sum(), 0))?;
        library.get::<Compress>(function("Async")).unwrap()
    };
    let scratch = engine.allocate(scratch_bytes).map_err(|error| error.to_string())?;
    let (_room, outputs) = spans_of(engine, &vec![bound; pages.len()]);
    let addresses = |spans: &[DeviceSpan]| Vec::from_iter(spans.iter().map(|span| span.address()));
    let arrays =
        [addresses(pages), sizes, addresses(&outputs), vec![0; pages.len()], vec![0; pages.len()]]
            .map(|items| engine.upload(cast_slice(&items)).unwrap());
    let [inputs, input_sizes, outputs, written, statuses] =
        arrays.each_ref().map(|array| array.span().address());
    let mut status = 0;
    let seconds = seconds(|| {
        let room = scratch.span().address();
        // SAFETY: the arrays have one item for each page, and all buffers outlive the wait.
        status |= unsafe {
            compress(
                inputs,
                input_sizes,
                largest,
                count,
                room,
                scratch_bytes,
                outputs,
                written,
                options,
                statuses,
                0,
            )
        };
        synchronize(engine).unwrap();
    });
    let statuses = pod_collect_to_vec::<_, i32>(&arrays[4].to_host().unwrap());
    statuses.into_iter().chain([status]).try_for_each(check)?;
    let compressed_bytes = pod_collect_to_vec::<_, u64>(&arrays[3].to_host().unwrap()).iter().sum();
    Ok(Measured { seconds, compressed_bytes, scratch_bytes })
}

fn main() {
    let mut files = Vec::from_iter(
        std::env::args().skip(1).filter(|word| word != "--bench").map(PathBuf::from),
    );
    files.extend(files.is_empty().then(|| "datasets/lineitem.parquet".into()));
    let engine = support::builder().build().unwrap();
    // SAFETY: the variable names NVIDIA's library.
    let library =
        std::env::var_os("PAGELIFT_NVCOMP").map(|path| unsafe { Library::new(path) }.unwrap());
    let mut resident = support::resident_pages(&engine, &files);
    let mut scratch = resident.allocate_scratch(&engine, u64::MAX).unwrap();
    resident.decompress_time(&engine, &mut scratch).unwrap();
    let pages = Vec::from_iter(
        resident.pages.iter().map(|(_, page)| *page).filter(|page| !page.is_empty()),
    );
    let cut = Vec::from_iter(pages.iter().flat_map(|page| {
        let starts = (0..page.len()).step_by(CUT_BYTES as usize);
        starts.map(|start| page.slice(start..page.len().min(start + CUT_BYTES)))
    }));

    let bytes = resident.output_bytes() as f64;
    println!(
        "{} pages, {:.1} MB, on {}\n",
        pages.len(),
        bytes / 1e6,
        engine.gpu_name().unwrap_or("no GPU")
    );
    println!(
        "| Codec | Compressor | GB/s | Ratio | Scratch / input | Its time / ours |\n|{}",
        "---|".repeat(6)
    );
    for (codec, name, algorithms) in CODECS {
        let own = ours(&engine, codec, &resident.output, &pages);
        let print =
            |who: &str, Measured { seconds, compressed_bytes, scratch_bytes }: &Measured| {
                println!(
                    "| {codec} | {who} | {:.1} | {:.3} | {:.2} | {:.2} |",
                    bytes / seconds / 1e9,
                    bytes / *compressed_bytes as f64,
                    *scratch_bytes as f64 / bytes,
                    seconds / own.seconds
                )
            };
        print("pagelift", &own);
        let Some(library) = &library else { continue };
        for &algorithm in algorithms {
            for (shape, inputs) in [("pages", &pages), ("64 KiB", &cut)] {
                let who = format!("nvCOMP, algorithm {algorithm}, {shape}");
                match theirs((&engine, library), name, algorithm, inputs) {
                    Ok(measured) => print(&who, &measured),
                    Err(reason) => println!("| {codec} | {who} | refused: {reason} | | | |"),
                }
            }
        }
    }
}
