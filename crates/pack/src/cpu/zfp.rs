//! zfp's blocks, between an array and a stream.

use std::ops::Range;

use rayon::prelude::*;

use super::zfp_block::{Block, BlockCoder};
use crate::error::Result;
use crate::format::bits::{BitReader, BitWriter};
use crate::format::steps;
use crate::format::zfp::Zfp;

const GROUPS_PER_TASK: u64 = 64;
const ELEMENTS_PER_TASK: u64 = 1 << 16;

/// Each place of a block, its element, and whether that is its own. A block that passes the array's
/// edge is filled with its last values, and then its first.
fn places(zfp: &Zfp, block: u64) -> impl Iterator<Item = (usize, u64, bool)> {
    let (mut rest, mut stride) = (block, 1);
    let [x, y, z] = zfp.sizes.map(|size| {
        let (start, own_stride) = (rest % size.div_ceil(4) * 4, stride);
        (rest, stride) = (rest / size.div_ceil(4), stride * size);
        [0, 1, 2, 3].map(|step| {
            if start + step < size {
                ((start + step) * own_stride, true)
            } else {
                let repeated = if step == 3 { start } else { size - 1 };
                (repeated * own_stride, false)
            }
        })
    });
    (0..zfp.block_size()).map(move |place| {
        let (x, y, z) = (x[place % 4], y[place / 4 % 4], z[place / 16]);
        (place, x.0 + y.0 + z.0, x.1 && y.1 && z.1)
    })
}

/// Fills `output`, which is `zfp.bytes_of(blocks)`.
fn compress_blocks(
    zfp: &Zfp,
    coder: &BlockCoder,
    raw: &[u8],
    blocks: Range<u64>,
    output: &mut [u8],
) -> Result<()> {
    let (width, first) =
        (zfp.element_type.bytes() as usize, blocks.start.saturating_sub(zfp.lead()));
    let (origin, own) = (zfp.bit_of(first) / 32 * 4, zfp.bytes_of(&blocks));
    let mut bytes = vec![0; (own.end - origin) as usize + size_of::<u32>()];
    if blocks.start == 0 {
        bytes[..size_of::<u32>()]
            .copy_from_slice(&zfp.header()[origin as usize..][..size_of::<u32>()]);
    }
    for number in first..blocks.end {
        let mut block: Block = [0; _];
        for (place, element, _) in places(zfp, number) {
            block[place] = raw[element as usize * width..][..width]
                .iter()
                .rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        }
        let [at, end] = [number, number + 1].map(|block| zfp.bit_of(block) - 8 * origin);
        coder.encode(&block, &mut BitWriter { bytes: &mut bytes, at, end })?;
    }
    output.copy_from_slice(&bytes[(own.start - origin) as usize..][..output.len()]);
    Ok(())
}

/// `stream` starts with the header's whole words already.
pub fn compress(zfp: &Zfp, raw: &[u8], stream: &mut [u8]) -> Result<()> {
    let (coder, mut rest) =
        (BlockCoder::new(zfp), &mut stream[zfp.bytes_of(&(0..0)).start as usize..]);
    let cut =
        |blocks| (rest.split_off_mut(..zfp.bytes_of(&blocks).count()).unwrap_or_default(), blocks);
    let tasks: Vec<_> =
        steps(0..zfp.block_count(), GROUPS_PER_TASK * zfp.group_blocks()).map(cut).collect();
    tasks
        .into_par_iter()
        .try_for_each(|(output, blocks)| compress_blocks(zfp, &coder, raw, blocks, output))
}

/// The stream has the blocks of these elements, and `raw` their size.
pub fn decompress(zfp: &Zfp, stream: &[u8], elements: Range<u64>, mut raw: &mut [u8]) {
    let (coder, width) = (BlockCoder::new(zfp), zfp.element_type.bytes() as usize);
    // A task has whole slabs, whose elements are consecutive.
    let task_elements = ELEMENTS_PER_TASK.next_multiple_of(zfp.slab().1);
    let cut = |all: Range<u64>| {
        let own = all.start.max(elements.start)..all.end;
        (raw.split_off_mut(..own.clone().count() * width).unwrap_or_default(), own)
    };
    let tasks: Vec<_> =
        steps(elements.start / task_elements * task_elements..elements.end, task_elements)
            .map(cut)
            .collect();
    tasks.into_par_iter().for_each(|(output, own)| {
        for number in zfp.blocks_with(&own) {
            let block = coder.decode(&mut BitReader {
                bytes: stream,
                at: zfp.bit_of(number),
                end: zfp.bit_of(number + 1),
            });
            for (place, element, _) in
                places(zfp, number).filter(|(_, element, is_own)| *is_own && own.contains(element))
            {
                output[(element - own.start) as usize * width..][..width]
                    .copy_from_slice(&block[place].to_le_bytes()[..width]);
            }
        }
    });
}
