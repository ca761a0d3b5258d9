//! The engine's entry to batched compression.

use super::Engine;
use crate::array::DeviceSpan;
use crate::codec::{Codec, Compression};
use crate::error::Result;

impl Engine {
    /// Describes a batch of `(input, output)` buffers to compress. Spans may have any alignment, and
    /// an input may have from 0 to 2^31 - 1 bytes.
    ///
    /// ```
    /// use pagelift::{Codec, Engine, StreamHandle};
    ///
    /// let engine = Engine::new()?;
    /// let input = engine.upload(&b"again and ".repeat(1000))?;
    /// let output = engine.allocate(Codec::Zstd.max_compressed_bytes(input.len()))?;
    /// let batch = engine.compression(Codec::Zstd, [(input.span(), output.span())])?;
    /// let scratch = engine.allocate(batch.scratch_bytes())?;
    /// // SAFETY: the three buffers are distinct, and outlive the wait.
    /// let sizes = unsafe { batch.launch(scratch.span(), StreamHandle::DEFAULT) }?.wait()?;
    /// assert!(sizes[0] < 100);
    /// # Ok::<(), pagelift::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if an input is too large, if an output is below
    /// [`Codec::max_compressed_bytes`], or for [`Codec::Lz4Hadoop`] and [`Codec::Lz4Frame`].
    ///
    /// [`Error::InvalidArgument`]: crate::Error::InvalidArgument
    pub fn compression(
        &self,
        codec: Codec,
        buffers: impl IntoIterator<Item = (DeviceSpan, DeviceSpan)>,
    ) -> Result<Compression> {
        Compression::new(self.kernel_device().cloned(), codec, buffers.into_iter().collect())
    }
}
