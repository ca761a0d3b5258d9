//! The format's constants, and the kernels' arguments.

use crate::abi::Ptr;

pagelift_device::shared! {
    constants {
        HEADER_BYTES = 32;
        ENTRY_BYTES = 16;
        /// From the container's start.
        CHUNK_ALIGNMENT = 16;
        /// A chunk of the codecs that take bytes.
        BYTE_CHUNK_BYTES = 64 << 10;
        /// A chunk of those that take numbers.
        TILE_ELEMENTS = 4096;
        /// The numbers whose bits make one word of a plane.
        ROW_ELEMENTS = 16;

        /// Where the fields of a segment start. The lowest plane's number comes first.
        COMMON_SHIFT = 5;
        EXTRA_BITS_SHIFT = 12;
        DELTAS_SHIFT = 15;

        MAX_PASSES = 2;
        PASS_COUNTS = MAX_PASSES + 1;
        /// The schemes with bit-packing. As many without follow.
        PACKED_SCHEMES = PASS_COUNTS * PASS_COUNTS;
        /// It is never stored, and stands for the best one on a sample.
        SAMPLED_SCHEME = 2 * PACKED_SCHEMES;
        /// A pass takes time, so it has to save one byte in this many.
        SAMPLE_WEIGHT = 32;

        /// The scratch of one block that compresses bytes: a chunk, and what its CRC covers besides.
        SLOT_BYTES = BYTE_CHUNK_BYTES + 128;
        LZ_BLOCKS_PER_MULTIPROCESSOR = 5;
        /// What a thread block of zstd or deflate has after its slot, for literals and sequences.
        WORKSPACE_BYTES = 2 * BYTE_CHUNK_BYTES;
        ENTROPY_BLOCKS_PER_MULTIPROCESSOR = 3;

        /// zfp leaves out the planes below 2 to the minus this.
        ZFP_MINUS_LEAST_EXPONENT = 1074;
        /// What a warp needs besides the words of its blocks: for their start, and to read ahead.
        ZFP_SPARE_WORDS = 8;
        /// Enough for eight warps at 1,024 bits a block.
        ZFP_STAGE_WORDS = 8 * (1024 + ZFP_SPARE_WORDS);
    }
    enums {
        Number {
            Unsigned,
            Signed,
            Float,
        }
    }
    structs {
        /// It is at the start of the scratch.
        PackState {
            /// A `Fault` code.
            fault: u32,
            chunk: u32,
            /// Those that chunks have taken in the container.
            chunk_bytes: u64,
            /// Of each packed scheme on the sample.
            costs: [u32; 12],
        }
        BeginArgs {
            container: Ptr<u8>,
            state: Ptr<PackState>,
            header: [u32; 8],
            header_bits: u32,
            writes: u32,
        }
        ChunkArgs {
            container: Ptr<u8>,
            container_bytes: u64,
            /// After the header and the index.
            chunks_start: u64,
            /// Where the first chunk is, or goes, and the bytes from there to the last one's end.
            raw: Ptr<u8>,
            raw_bytes: u64,
            state: Ptr<PackState>,
            /// The compressor's slots, or the decompressor's `Job`s.
            work: Ptr<u8>,
            first_chunk: u32,
            chunk_count: u32,
            stride: u32,
            number: Number,
            /// The biased exponent whose last place floats are rounded to; 0 to keep them.
            exponent: u32,
            scheme: u32,
        }
        JudgeArgs {
            jobs: Ptr<u8>,
            outcomes: Ptr<u8>,
            state: Ptr<PackState>,
            first_chunk: u32,
            count: u32,
        }
        CopyArgs {
            to: Ptr<u8>,
            from: Ptr<u8>,
            bytes: u64,
        }
        ZfpArgs {
            /// Where the array and the stream would start. Only the parts in use need exist.
            values: Ptr<u8>,
            stream: Ptr<u8>,
            state: Ptr<PackState>,
            stream_bytes: u64,
            sizes: [u64; 3],
            block_count: u64,
            first_block: u64,
            end_block: u64,
            first_element: u64,
            end_element: u64,
            header_bits: u32,
            /// Its bits after the last whole word.
            header_tail: u32,
            block_bits: u32,
            /// Of each thread block, as many as the stage has room for.
            warps: u32,
        }
    }
}

const _: () = assert!(PACKED_SCHEMES <= 12);
