//! nvCOMP's batched decompression, as a peer. It is loaded from `PAGELIFT_NVCOMP`, never linked.
//!
//! It gets its best case: aligned pages, largest first, its descriptors already on the device, and
//! the smaller of its two scratch estimates allocated ahead.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use cudarc::driver::CudaContext;
use libloading::Library;
use pagelift::internal::ResidentPages;
use pagelift::{Codec, DeviceBuffer, DeviceSpan, Engine};

use super::nvcomp_types::{Address, Decompress, Options, TempSize};

type MeasureScratch = unsafe extern "C" fn(
    Address,
    Address,
    u64,
    u64,
    *mut u64,
    u64,
    Options,
    Address,
    Address,
) -> i32;

pub struct Nvcomp {
    library: Library,
    context: std::sync::Arc<CudaContext>,
}

impl Nvcomp {
    pub fn load() -> Option<Self> {
        // SAFETY: the variable names NVIDIA's library.
        let library =
            unsafe { Library::new(std::env::var_os("PAGELIFT_NVCOMP")?) }.expect("PAGELIFT_NVCOMP");
        Some(Self { library, context: CudaContext::new(0).unwrap() })
    }

    /// # Safety
    /// `T` is the function's type in nvCOMP 6.0's headers.
    unsafe fn function<T: Copy>(&self, codec: Codec, verb: &str) -> T {
        let name = match codec {
            Codec::Snappy => "Snappy",
            Codec::Lz4 => "LZ4",
            Codec::Zstd => "Zstd",
            Codec::Gzip => "Gzip",
            other => panic!("nvCOMP is not compared on {other}"),
        };
        // SAFETY: each caller names `T` after the header's declaration of this verb.
        *unsafe { self.library.get(format!("nvcompBatched{name}Decompress{verb}")) }.unwrap()
    }

    /// Sets up the same pages, with an output of their own.
    pub fn prepare<'a>(&'a self, engine: &Engine, resident: &'a ResidentPages) -> PeerBatch<'a> {
        let output = engine.allocate(resident.output.len()).unwrap();
        let mut pages = resident.pages.clone();
        pages.sort_by_key(|(_, output)| Reverse(output.len()));
        let array = |item: &dyn Fn(&(DeviceSpan, DeviceSpan)) -> u64| {
            engine
                .upload(bytemuck::cast_slice(&pages.iter().map(item).collect::<Vec<_>>()))
                .unwrap()
        };
        let moved = |span: DeviceSpan| {
            span.address() - resident.output.span().address() + output.span().address()
        };
        let arrays = [
            array(&|page| page.0.address()),
            array(&|page| page.0.len()),
            array(&|page| page.1.len()),
            array(&|_| 0),
            array(&|page| moved(page.1)),
            array(&|_| 0),
        ];

        let [inputs, input_sizes, .., statuses] =
            arrays.each_ref().map(|array| array.span().address());
        let (count, largest, total) =
            (pages.len() as u64, pages[0].1.len(), resident.output_bytes());
        let (mut estimated, mut measured, options) = (0, 0, Options::default());
        // SAFETY: the arrays have one item for each page.
        unsafe {
            assert_eq!(
                self.function::<TempSize>(resident.codec, "GetTempSize")(
                    count,
                    largest,
                    options,
                    &mut estimated,
                    total,
                    0
                ),
                0
            );
            let measure = self.function::<MeasureScratch>(resident.codec, "GetTempSizeSync");
            assert_eq!(
                measure(
                    inputs,
                    input_sizes,
                    count,
                    largest,
                    &mut measured,
                    total,
                    options,
                    statuses,
                    0
                ),
                0
            );
        }
        let scratch = engine.allocate(estimated.min(measured)).unwrap();
        PeerBatch { nvcomp: self, resident, arrays, output, scratch }
    }
}

pub struct PeerBatch<'a> {
    nvcomp: &'a Nvcomp,
    resident: &'a ResidentPages,
    /// Inputs, their sizes, capacities, sizes written, outputs and statuses.
    arrays: [DeviceBuffer; 6],
    output: DeviceBuffer,
    pub scratch: DeviceBuffer,
}

impl PeerBatch<'_> {
    pub fn time(&self) -> Duration {
        let [inputs, input_sizes, capacities, written, outputs, statuses] =
            self.arrays.each_ref().map(|array| array.span().address());
        let (count, scratch) = (self.resident.pages.len() as u64, self.scratch.span());
        // SAFETY: the type is that of the header.
        let decompress =
            unsafe { self.nvcomp.function::<Decompress>(self.resident.codec, "Async") };
        let start = Instant::now();
        // SAFETY: all buffers outlive the wait below.
        let status = unsafe {
            decompress(
                inputs,
                input_sizes,
                capacities,
                written,
                count,
                scratch.address(),
                scratch.len(),
                outputs,
                Options::default(),
                statuses,
                0,
            )
        };
        self.nvcomp.context.synchronize().unwrap();
        assert_eq!(status, 0);
        start.elapsed()
    }

    /// Compares every byte of every page, after both libraries have run.
    pub fn assert_same_output(&self) {
        const CHUNK_BYTES: u64 = 16 << 20;
        let (mut ours, mut theirs) =
            (vec![0u8; CHUNK_BYTES as usize], vec![0u8; CHUNK_BYTES as usize]);
        let (base, size) = (self.resident.output.span().address(), self.output.len());
        for start in (0..size).step_by(CHUNK_BYTES as usize) {
            let end = size.min(start + CHUNK_BYTES);
            for (host, device) in [(&mut ours, &self.resident.output), (&mut theirs, &self.output)]
            {
                // SAFETY: the range is inside both buffers.
                unsafe {
                    cudarc::driver::result::memcpy_dtoh_sync(
                        &mut host[..(end - start) as usize],
                        device.span().address() + start,
                    )
                }
                .unwrap();
            }
            for (index, (_, page)) in self.resident.pages.iter().enumerate() {
                let inside = |address: u64| ((address - base).clamp(start, end) - start) as usize;
                let range = inside(page.address())..inside(page.address() + page.len());
                assert!(ours[range.clone()] == theirs[range], "page {index} differs from nvCOMP's");
            }
        }
    }
}
