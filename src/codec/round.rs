//! The launches that decompress some buffers of a batch together.

use super::split::Spread;
use super::{Checksums, Codec};
use crate::abi::codec::{CodecArgs, DescribeArgs, Framing, RESOLVE_TILE_CELLS, SplitPlace};
use crate::abi::kernel::*;

pub fn framing(codec: Codec) -> Framing {
    match codec {
        Codec::Gzip => Framing::Gzip,
        Codec::Zlib => Framing::Zlib,
        Codec::Lz4Hadoop => Framing::Hadoop,
        _ => Framing::Raw,
    }
}

/// The kernels for whole buffers, and those that measure, stitch and execute spans.
fn kernels(codec: Codec) -> [Kernel<CodecArgs>; 4] {
    match codec {
        Codec::Snappy => [snappy_whole, snappy_measure, snappy_stitch, snappy_execute],
        Codec::Lz4 => [lz4_whole, lz4_measure, lz4_stitch, lz4_execute],
        Codec::Lz4Hadoop => [lz4_hadoop, lz4_measure, lz4_stitch, lz4_execute],
        Codec::Lz4Frame => {
            [lz4_frame_whole, lz4_frame_measure, lz4_frame_stitch, lz4_frame_execute]
        }
        Codec::Zstd => [zstd_whole, zstd_measure, zstd_stitch, zstd_execute],
        Codec::Gzip | Codec::Zlib | Codec::Deflate => {
            [deflate_whole, deflate_measure, deflate_stitch, deflate_execute]
        }
    }
}

/// Rounds run one after another, in the same scratch.
#[derive(Debug)]
pub struct Round {
    pub describe: DescribeArgs,
    pub places: Vec<SplitPlace>,
    pub launches: Vec<(Kernel<CodecArgs>, u32, CodecArgs)>,
}

impl Round {
    pub fn add_zstd_preparation(&mut self, blocks: u64, args: CodecArgs) {
        self.launches.extend([
            (zstd_list, args.buffer_count.div_ceil(BLOCK_WARPS), args),
            (zstd_prepare, blocks as u32, args),
        ]);
    }

    pub fn add_decompression(&mut self, codec: Codec, split: Spread, args: CodecArgs) {
        let [whole, measure, stitch, execute] = kernels(codec);
        self.launches.extend([(measure, args.span_count, args), (stitch, args.split_count, args)]);
        if codec == Codec::Snappy {
            self.describe.fragmented_count = args.split_count;
            self.launches.push((snappy_fragments, args.span_count, args));
        }
        if split.window_cells > 0 {
            self.add_windows(execute, split, args);
        }
        if codec == Codec::Zstd && args.verifies_frames != 0 {
            self.launches.push((zstd_verify, args.split_count, args));
        }
        // This kernel also takes over the split buffers that turn out not to suit their spans.
        let takes_over = codec == Codec::Zstd || split.window_cells == 0;
        let first_whole = if takes_over { 0 } else { args.split_count };
        self.launches.push((
            whole,
            args.buffer_count - first_whole,
            CodecArgs { first_whole, ..args },
        ));
    }

    fn add_windows(&mut self, execute: Kernel<CodecArgs>, split: Spread, args: CodecArgs) {
        let owner = |cell: u64| {
            self.places[self.places.partition_point(|place| place.first_cell <= cell) - 1]
        };
        for window_begin in (0..split.cells).step_by(split.window_cells as usize) {
            let window_end = split.cells.min(window_begin + split.window_cells);
            let (first_span, last) = (owner(window_begin).first_span, owner(window_end - 1));
            let args = CodecArgs { window_begin, window_end, first_span, ..args };
            let tiles = (window_end - window_begin) as u32 / RESOLVE_TILE_CELLS;
            self.launches.extend([
                (execute, last.first_span + last.span_count - first_span, args),
                (resolve_cells, tiles, args),
            ]);
        }
    }

    /// For the codecs that leave their checksums until all output is written.
    pub fn add_checks(&mut self, codec: Codec, checksums: Checksums, args: CodecArgs) {
        let CodecArgs { buffer_count, split_count, span_count, .. } = args;
        match (codec, checksums) {
            (Codec::Gzip | Codec::Zlib, Checksums::Standard | Checksums::All) => {
                self.launches.extend([
                    (deflate_sum, span_count + buffer_count - split_count, args),
                    (deflate_judge, buffer_count.div_ceil(BLOCK_THREADS), args),
                ])
            }

            (Codec::Lz4Frame, Checksums::All) => {
                self.launches.push((lz4_frame_verify, buffer_count.div_ceil(BLOCK_WARPS), args))
            }
            _ => {}
        }
    }
}
