//! The upload floor: the least time in which files get from the page cache to the card at all.
//!
//! It uses none of pagelift. Each thread alternates between two pinned slots, reading into one
//! while the other uploads.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaStream, result};
use pagelift::DeviceSpan;

const THREADS: usize = 16;
pub const SLOT_SIZES: [usize; 2] = [2 << 20, 4 << 20];

struct Slot {
    /// Kept until the process ends.
    memory: &'static mut [u8],
    stream: Arc<CudaStream>,
}

pub struct Floor {
    slots: Vec<[Slot; 2]>,
}

impl Floor {
    pub fn new() -> Self {
        let (context, bytes) = (CudaContext::new(0).unwrap(), SLOT_SIZES[1]);
        let slot = |()| Slot {
            // SAFETY: the driver gives this many bytes, and they are never freed.
            memory: unsafe {
                std::slice::from_raw_parts_mut(result::malloc_host(bytes, 0).unwrap().cast(), bytes)
            },
            stream: context.new_stream().unwrap(),
        };
        Self { slots: (0..THREADS).map(|_| [(); 2].map(slot)).collect() }
    }

    /// `to` has room for all the files.
    pub fn time(&mut self, paths: &[PathBuf], slot_bytes: usize, to: DeviceSpan) -> Duration {
        let files: Vec<_> = paths.iter().map(|path| File::open(path).unwrap()).collect();
        let (mut pieces, mut at) = (Vec::new(), 0);
        for file in &files {
            let size = file.metadata().unwrap().len();
            pieces.extend((0..size).step_by(slot_bytes).map(|offset| {
                (file, offset, to.slice(at + offset..at + size.min(offset + slot_bytes as u64)))
            }));
            at += size;
        }
        let (next, start) = (AtomicUsize::new(0), Instant::now());
        let copy = |slots: &mut [Slot; 2]| {
            while let Some((file, offset, to)) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
                slots.reverse();
                let (memory, stream) =
                    (&mut slots[0].memory[..to.len() as usize], &slots[0].stream);
                stream.synchronize().unwrap();
                file.read_exact_at(memory, *offset).unwrap();
                // SAFETY: the span is device memory of this size, and the slot waits for the copy.
                unsafe { result::memcpy_htod_async(to.address(), memory, stream.cu_stream()) }
                    .unwrap();
            }
            slots.iter().for_each(|slot| slot.stream.synchronize().unwrap());
        };
        std::thread::scope(|scope| {
            self.slots.iter_mut().for_each(|slots| drop(scope.spawn(|| copy(slots))))
        });
        start.elapsed()
    }
}
