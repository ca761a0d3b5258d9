//! The launches that decompress some buffers of a batch together.

use std::iter::once;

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
            (zstd_sort, args.buffer_count.div_ceil(BLOCK_WARPS), args),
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
        let first_buffer = if takes_over { 0 } else { args.split_count };
        self.launches.push((
            whole,
            args.buffer_count - first_buffer,
            CodecArgs { first_buffer, ..args },
        ));
    }

    fn add_windows(&mut self, execute: Kernel<CodecArgs>, split: Spread, args: CodecArgs) {
        for window_begin in (0..split.cells).step_by(split.window_cells as usize) {
            let window_end = split.cells.min(window_begin + split.window_cells);
            let owner = |cell| self.places.partition_point(|place| place.first_cell <= cell) - 1;
            let (first, last) = (owner(window_begin), owner(window_end - 1));
            let first_span = self.places[first].first_span;
            let spans = self.places[last].first_span + self.places[last].span_count - first_span;
            let args = CodecArgs { window_begin, window_end, first_span, ..args };
            self.launches.push((execute, spans, args));

            let starts = self.places[first + 1..=last].iter().map(|place| place.first_cell);
            let bounds: Vec<_> = once(window_begin).chain(starts).chain(once(window_end)).collect();
            let tiles = bounds.windows(2).map(|own| (own[1] - own[0]) as u32 / RESOLVE_TILE_CELLS);
            self.add_resolving(tiles, CodecArgs { first_buffer: first as u32, ..args });
        }
    }

    /// `tiles` has those of each buffer in a window. Thread blocks take the buffers of a launch in
    /// turn, so the shorter ones leave some idle, and far shorter ones start another launch.
    fn add_resolving(&mut self, tiles: impl Iterator<Item = u32>, mut args: CodecArgs) {
        const MAX_BLOCKS_PER_TILE: u32 = 4;
        let (mut longest, mut sum) = (0, 0);
        for own in tiles {
            if (args.resolved_count + 1) * own.max(longest) > MAX_BLOCKS_PER_TILE * (sum + own) {
                self.launches.push((resolve_cells, args.resolved_count * longest, args));
                args.first_buffer += std::mem::take(&mut args.resolved_count);
                (longest, sum) = (0, 0);
            }
            args.resolved_count += 1;
            (longest, sum) = (own.max(longest), sum + own);
        }
        self.launches.push((resolve_cells, args.resolved_count * longest, args));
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

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::Round;

    #[test]
    fn short_buffers_are_resolved_apart_from_a_long_one() {
        let mut round =
            Round { describe: Zeroable::zeroed(), places: Vec::new(), launches: Vec::new() };
        round.add_resolving([5, 1000].into_iter().chain([10; 20]), Zeroable::zeroed());
        let launches = round.launches.iter();
        let launches: Vec<_> = launches
            .map(|(_, blocks, args)| (args.first_buffer, args.resolved_count, *blocks))
            .collect();
        assert_eq!(launches, [(0, 4, 4000), (4, 18, 180)]);
    }
}
