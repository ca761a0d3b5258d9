//! The arguments of the decompression kernels.

use super::Ptr;

pagelift_device::shared! {
    constants {
        /// The largest input or output buffer. Kernels keep the top bit of a position as a flag.
        MAX_BUFFER_BYTES = i32::MAX as u32;
        /// Cells that one block of `resolve_cells` turns into bytes.
        RESOLVE_TILE_CELLS = 2048;
        /// The output after which Snappy compressors usually forget what came before.
        SNAPPY_FRAGMENT_BYTES = 64 << 10;
        /// `Block_Maximum_Size` of RFC 8878.
        ZSTD_BLOCK_BYTES = 128 << 10;
        /// The shortest match that a zstd sequence can have.
        ZSTD_MIN_MATCH_BYTES = 3;
        /// The most sequences between two saved states of a zstd block's FSE decoders.
        ZSTD_CHECKPOINT_SEQUENCES = 16;
    }
    enums {
        /// What surrounds the blocks of a codec that has several wrappings.
        Framing {
            Raw,
            Gzip,
            Zlib,
            Hadoop,
        }
        ZstdBlockKind {
            Raw,
            Rle,
            Compressed,
        }
        ZstdLiteralsKind {
            Raw,
            Rle,
            OneStream,
            FourStreams,
        }
    }
    structs {
        Outcome {
            /// A `Fault` code.
            fault: u32,
            written: u32,
        }
        /// One buffer, as the host lists it.
        Job {
            input: Ptr<u8>,
            output: Ptr<u8>,
            input_bytes: u32,
            capacity: u32,
            /// zstd alone: the room in its workspace.
            block_slots: u32,
            checkpoint_slots: u32,
        }
        /// Where a buffer starts when all split buffers are laid end to end.
        SplitPlace {
            first_cell: u64,
            first_span: u32,
            span_count: u32,
        }
        /// What the trailers of some gzip members declare: the residue of their CRCs, and their sizes.
        Members {
            residue: u32,
            bytes: u32,
        }
        /// A `Job` and its `SplitPlace`, as the kernels use them.
        CodecBuffer {
            input: Ptr<u8>,
            output: Ptr<u8>,
            outcome: Ptr<Outcome>,
            /// zstd alone: a `ZstdCursor`, `block_slots` `ZstdBlock`s, then the checkpoints.
            workspace: Ptr<u8>,
            first_cell: u64,
            input_bytes: u32,
            capacity: u32,
            first_span: u32,
            /// Zero for a buffer that one thread block decompresses whole.
            span_count: u32,
            block_slots: u32,
            checkpoint_slots: u32,
            /// False while a split Snappy buffer seems to be made of independent fragments.
            is_pending: u32,
            /// All but the last member.
            members: Members,
            /// Of the output, for its checksum.
            sums: [u32; 2],
            unused: u32,
        }
        /// A share of a split buffer, which one thread block decodes.
        Span {
            /// Where decoding starts and stops, in the codec's own unit.
            entry: u64,
            exit: u64,
            members: Members,
            output_start: u32,
            output_bytes: u32,
            fault: u32,
            unused: u32,
        }
        /// How far the frames of a zstd buffer have been listed. Positions are input offsets.
        ZstdCursor {
            /// The open frame's `Frame_Content_Size`, or all ones.
            content_bytes: u64,
            at: u32,
            in_frame: u32,
            has_checksum: u32,
            tree_at: u32,
            modes_at: [u32; 3],
            block_count: u32,
        }
        /// One zstd block, with everything it inherits from earlier blocks resolved.
        ZstdBlock {
            /// For the last block of a frame, its `Frame_Content_Size`; otherwise all ones.
            content_bytes: u64,
            kind: ZstdBlockKind,
            literals_kind: ZstdLiteralsKind,
            starts_frame: u32,
            buffer: u32,
            literals_at: u32,
            literals_end: u32,
            literal_count: u32,
            /// The offset in the output at which decoded literals wait.
            parked_at: u32,
            /// The Huffman tree description in force.
            tree_at: u32,
            /// The `Symbol_Compression_Modes` bytes that define the three FSE tables in force.
            modes_at: [u32; 3],
            own_modes_at: u32,
            end: u32,
            sequence_count: u32,
            first_checkpoint: u32,
            /// `ZSTD_CHECKPOINT_SEQUENCES`, or half as many if the workspace has the room.
            checkpoint_sequences: u32,
            unused: u32,
            /// Split buffers alone: the block's place in the output, and its repeat offsets.
            output_start: u32,
            output_bytes: u32,
            repeats: [u32; 3],
            /// Whether a `Content_Checksum` follows the block.
            has_checksum: u32,
        }
        /// A list of zstd blocks with one kind of serial work, while it is sorted by their sizes.
        ZstdList {
            /// The blocks in each class of sizes, and those that have their place.
            counts: [u32; 32],
            placed: [u32; 32],
        }
        /// A round's counters: workspace dealt out, its two lists of serial work, and groups taken.
        ZstdQueue {
            workspace_bytes: u64,
            sequences: ZstdList,
            literals: ZstdList,
            taken: u32,
            unused: u32,
        }
        /// A saved state of a block's sequence decoder.
        Checkpoint {
            bits_left: u32,
            /// Ten bits for each alphabet.
            states: u32,
        }
        DescribeArgs {
            jobs: Ptr<Job>,
            /// The round's jobs, by their index.
            order: Ptr<u32>,
            places: Ptr<SplitPlace>,
            outcomes: Ptr<Outcome>,
            workspaces: Ptr<u8>,
            queue: Ptr<ZstdQueue>,
            buffers: Ptr<CodecBuffer>,
            count: u32,
            split_count: u32,
            /// The first buffers, which are tried as Snappy fragments.
            fragmented_count: u32,
            unused: u32,
        }
        CodecArgs {
            /// Split buffers come first.
            buffers: Ptr<CodecBuffer>,
            spans: Ptr<Span>,
            /// One cell for each output byte from `window_begin` to `window_end`.
            cells: Ptr<u32>,
            window_begin: u64,
            window_end: u64,
            queue: Ptr<ZstdQueue>,
            sequence_jobs: Ptr<Ptr<ZstdBlock>>,
            literal_jobs: Ptr<Ptr<ZstdBlock>>,
            buffer_count: u32,
            split_count: u32,
            /// The span that block 0 takes.
            first_span: u32,
            framing: Framing,
            span_count: u32,
            /// The buffer that block 0 takes, in a kernel for whole buffers or for cells.
            first_buffer: u32,
            verifies_frames: u32,
            /// The buffers whose cells are resolved.
            resolved_count: u32,
        }
    }
}
