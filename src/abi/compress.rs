//! The arguments of the compression kernels.

use super::Ptr;

pagelift_device::shared! {
    constants {
        /// The input that one thread block compresses by itself. No match leaves its chunk.
        COMPRESS_CHUNK_BYTES = 64 << 10;
        /// What a chunk's slot has beyond the chunk's size, for heads and for whole vectors.
        COMPRESS_SLOT_MARGIN_BYTES = 32;
        /// The workspace in which zstd and deflate list literals and sequences, for each input byte.
        COMPRESS_WORKSPACE_FACTOR = 2;
        /// The thread blocks of zstd or deflate that a multiprocessor is to run at once. A fourth
/// would leave the chunks little of the L1 cache.
        COMPRESS_BLOCKS_PER_MULTIPROCESSOR = 3;
    }
    enums {
        CompressFormat {
            Snappy,
            Lz4,
            Zstd,
            Deflate,
            Gzip,
            Zlib,
        }
    }
    structs {
        CompressBuffer {
            input: Ptr<u8>,
            output: Ptr<u8>,
            /// The slots of the buffer's chunks, of which only the last may be short.
            slots: Ptr<u8>,
            input_bytes: u32,
            /// The chunks of all earlier buffers. An empty buffer has one chunk.
            first_chunk: u32,
            /// The parts of the input's CRC-32 or Adler-32, which start at zero.
            sums: [u32; 2],
        }
        /// A match that ends a run of literals. The input's end counts as one of length 0.
        Lz4Match {
            /// The match's offset in the buffer's input.
            start: u32,
            /// The match's length, as far as a token holds it.
            length: u32,
        }
        /// What has become of a chunk.
        CompressChunk {
            /// The range of the slot that goes to the output.
            begin: u32,
            end: u32,
            /// The input that this range stands for. The rest of the chunk follows it unchanged.
            parsed: u32,
            /// The chunk's offset in the output, once it has been placed.
            offset: u32,
            /// LZ4 alone: the chunk's first match, and once it has been placed, the next after it.
            seam: Lz4Match,
        }
        CompressArgs {
            buffers: Ptr<CompressBuffer>,
            chunks: Ptr<CompressChunk>,
            /// The compressed size of each buffer.
            sizes: Ptr<u64>,
            /// zstd and deflate alone: `workspace_bytes` for each thread block.
            workspaces: Ptr<u8>,
            /// The number of chunks that those thread blocks have taken, which starts at zero.
            taken: Ptr<u32>,
            workspace_bytes: u32,
            buffer_count: u32,
            chunk_count: u32,
            format: CompressFormat,
        }
    }
}
