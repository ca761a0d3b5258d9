//! Batched compression. docs/compression.md describes what it writes.

mod batch;
mod host;
mod layout;

use pagelift_device::{Allocation, Bump, Stream};

pub use self::batch::{Compression, PendingCompression};
pub use self::layout::compression_workspace_bytes;
use self::layout::{Batch, Layout};
use super::Codec;
use crate::array::DeviceSpan;
use crate::error::Result;

impl Codec {
    /// The room that an output needs: no `bytes` of input compress to more, on any device.
    pub fn max_compressed_bytes(self, bytes: u64) -> u64 {
        let growth = match self {
            // Snappy's library insists on this much, although the kernels add 3 bytes to 64 KiB.
            Self::Snappy => 32 + bytes / 6,
            // A run of LZ4 literals costs a byte in 255. The other codecs' stored blocks cost less,
            // and their headers and trailers fit the constant.
            _ => 64 + bytes / 255,
        };
        bytes.saturating_add(growth)
    }
}

/// What [`compress_all`] takes from its stream for inputs of these sizes. Neither a smaller input nor
/// a missing one raises it.
pub fn compression_scratch_bytes(codec: Codec, sizes: impl Iterator<Item = u64>) -> u64 {
    Allocation::pad(Layout::new(codec, sizes).scratch_bytes())
}

/// Compresses each input into its output in a fixed number of launches, waits, and returns the
/// compressed sizes. Its temporary memory is one allocation of the stream's.
///
/// # Safety
/// The spans are memory of the stream's device until this returns. Until then nothing else uses the
/// outputs or writes to the inputs, and no output overlaps any other span.
pub unsafe fn compress_all(
    codec: Codec,
    pairs: &[(DeviceSpan, DeviceSpan)],
    stream: &Stream,
) -> Result<Vec<u64>> {
    let batch = Batch::new(codec, pairs.to_vec())?;
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let scratch = stream.allocate(batch.layout.scratch_bytes())?;
    let launches = batch.place(Bump::new(scratch.address(), scratch.bytes()));
    // SAFETY: the scratch has the layout's size and outlives the wait, `Batch::new` has checked the
    // outputs' sizes, and the caller keeps the spans valid.
    stream.settle(|| unsafe {
        stream.send(launches.parcels())?;
        launches.launch(stream)?;
        Ok(stream.fetch(launches.sizes(), pairs.len())?)
    })
}
