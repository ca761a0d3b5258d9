//! Lays a batch out in its scratch, and launches its kernels.

use pagelift_device::{Bump, Parcel, Stream};

use crate::abi::codec::MAX_BUFFER_BYTES;
use crate::abi::compress::{
    COMPRESS_BLOCKS_PER_MULTIPROCESSOR, COMPRESS_CHUNK_BYTES, COMPRESS_SLOT_MARGIN_BYTES,
    COMPRESS_WORKSPACE_FACTOR, CompressArgs, CompressBuffer, CompressChunk, CompressFormat,
};
use crate::abi::{Ptr, kernel};
use crate::array::DeviceSpan;
use crate::codec::Codec;
use crate::error::{Error, Result};

const CHUNK_BYTES: u64 = COMPRESS_CHUNK_BYTES as u64;
/// The thread blocks of zstd or deflate that the 132 multiprocessors of an H100 run at once. It is a
/// constant so that the scratch does not depend on the card.
const MAX_WORKSPACES: u64 = 132 * COMPRESS_BLOCKS_PER_MULTIPROCESSOR as u64;

fn chunk_count(input_bytes: u64) -> u64 {
    input_bytes.div_ceil(CHUNK_BYTES).max(1)
}

fn slot_bytes(input_bytes: u64) -> u64 {
    let margins = chunk_count(input_bytes) * u64::from(COMPRESS_SLOT_MARGIN_BYTES);
    Bump::size_of::<u8>(input_bytes + margins)
}

/// The workspaces that zstd or deflate take for so many bytes of whole chunks.
pub fn compression_workspace_bytes(input_bytes: u64) -> u64 {
    input_bytes.min(MAX_WORKSPACES * CHUNK_BYTES) * u64::from(COMPRESS_WORKSPACE_FACTOR)
}

/// The sizes of the arrays in a batch's scratch.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layout {
    buffers: u64,
    chunks: u64,
    slot_bytes: u64,
    workspaces: u64,
    workspace_bytes: u64,
}

impl Layout {
    pub fn new(codec: Codec, sizes: impl Iterator<Item = u64>) -> Self {
        let (mut layout, mut largest_chunk) = (Self::default(), 0);
        for bytes in sizes {
            layout.buffers += 1;
            layout.chunks += chunk_count(bytes);
            layout.slot_bytes += slot_bytes(bytes);
            largest_chunk = bytes.clamp(largest_chunk, CHUNK_BYTES);
        }
        if !matches!(codec, Codec::Snappy | Codec::Lz4) {
            layout.workspaces = layout.chunks.min(MAX_WORKSPACES);
            layout.workspace_bytes =
                Bump::size_of::<u8>(largest_chunk * u64::from(COMPRESS_WORKSPACE_FACTOR));
        }
        layout
    }

    /// The scratch that [`Batch::place`] uses up, if it starts at an aligned address.
    pub fn scratch_bytes(&self) -> u64 {
        Bump::size_of::<u64>(self.buffers)
            + Bump::size_of::<CompressBuffer>(self.buffers)
            + Bump::size_of::<u32>(1)
            + Bump::size_of::<CompressChunk>(self.chunks)
            + self.workspaces * self.workspace_bytes
            + self.slot_bytes
    }
}

/// Inputs that a codec can compress, with outputs that are large enough.
#[derive(Debug)]
pub struct Batch {
    pub format: CompressFormat,
    pub pairs: Vec<(DeviceSpan, DeviceSpan)>,
    pub layout: Layout,
}

impl Batch {
    pub fn new(codec: Codec, pairs: Vec<(DeviceSpan, DeviceSpan)>) -> Result<Self> {
        let format = match codec {
            Codec::Snappy => CompressFormat::Snappy,
            Codec::Lz4 => CompressFormat::Lz4,
            Codec::Zstd => CompressFormat::Zstd,
            Codec::Gzip => CompressFormat::Gzip,
            Codec::Zlib => CompressFormat::Zlib,
            Codec::Deflate => CompressFormat::Deflate,
            Codec::Lz4Hadoop | Codec::Lz4Frame => {
                return Err(Error::InvalidArgument(format!(
                    "{codec} can only be decompressed; compress to snappy, lz4, zstd, gzip, zlib \
                     or deflate"
                )));
            }
        };
        for (index, (input, output)) in pairs.iter().enumerate() {
            let (bytes, bound) = (input.len(), codec.max_compressed_bytes(input.len()));
            if bytes > MAX_BUFFER_BYTES.into() {
                return Err(Error::InvalidArgument(format!(
                    "buffer {index} has {bytes} bytes, and the limit for one is {MAX_BUFFER_BYTES}"
                )));
            }
            if output.len() < bound {
                return Err(Error::InvalidArgument(format!(
                    "the output of buffer {index} needs room for {bound} bytes, and has {}",
                    output.len()
                )));
            }
        }
        let layout = Layout::new(codec, pairs.iter().map(|(input, _)| input.len()));
        Ok(Self { format, pairs, layout })
    }

    /// `scratch` has the layout's size.
    pub fn place(&self, mut scratch: Bump) -> Launches {
        let layout = self.layout;
        let args = CompressArgs {
            sizes: scratch.take(layout.buffers),
            buffers: scratch.take(layout.buffers),
            taken: scratch.take(1),
            chunks: scratch.take(layout.chunks),
            workspaces: scratch.take(layout.workspaces * layout.workspace_bytes),
            workspace_bytes: layout.workspace_bytes as u32,
            buffer_count: layout.buffers as u32,
            chunk_count: layout.chunks as u32,
            format: self.format,
        };
        let (mut buffers, mut first_chunk) = (Vec::with_capacity(self.pairs.len()), 0);
        for (input, output) in &self.pairs {
            buffers.push(CompressBuffer {
                input: Ptr::at(input.address()),
                output: Ptr::at(output.address()),
                slots: scratch.take(slot_bytes(input.len())),
                input_bytes: input.len() as u32,
                first_chunk,
                sums: [0; 2],
            });
            first_chunk += chunk_count(input.len()) as u32;
        }
        Launches { args, buffers, workspaces: layout.workspaces as u32 }
    }
}

/// A batch that has its place in some scratch.
#[derive(Debug)]
pub struct Launches {
    args: CompressArgs,
    buffers: Vec<CompressBuffer>,
    workspaces: u32,
}

impl Launches {
    /// What has to be on the device before [`Self::launch`].
    pub fn parcels(&self) -> Vec<Parcel<'_>> {
        vec![Parcel::new(self.args.buffers, &self.buffers), Parcel::new(self.args.taken, &[0])]
    }

    /// Where the kernels leave each buffer's compressed size.
    pub fn sizes(&self) -> Ptr<u64> {
        self.args.sizes
    }

    /// # Safety
    /// The parcels have been queued, and the scratch and the batch's spans stay valid until the
    /// stream's next wait.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        let CompressArgs { format, buffer_count, chunk_count, .. } = self.args;
        let compress = match format {
            CompressFormat::Snappy => (kernel::snappy_compress, chunk_count),
            CompressFormat::Lz4 => (kernel::lz4_compress, chunk_count),
            CompressFormat::Zstd => (kernel::zstd_compress, self.workspaces),
            _ => (kernel::deflate_compress, self.workspaces),
        };
        let has_checksum = matches!(format, CompressFormat::Gzip | CompressFormat::Zlib);
        for (kernel, blocks) in [
            compress,
            (kernel::compress_sum, if has_checksum { chunk_count } else { 0 }),
            (kernel::compress_place, buffer_count),
            (kernel::compress_gather, chunk_count),
        ] {
            // SAFETY: `Batch::new` has checked each output against the bound, `Batch::place` has
            // sized the arrays, and the caller keeps both valid.
            unsafe { stream.launch(kernel, blocks, &self.args) }?;
        }
        Ok(())
    }
}
