//! The launches for a zfp stream.

use std::ops::Range;

use bytemuck::Zeroable;
use pagelift_device::abi::BLOCK_WARPS;

use super::Operation;
use crate::abi::kernel::*;
use crate::abi::{Kernel, Ptr, ZFP_SPARE_WORDS, ZFP_STAGE_WORDS, ZfpArgs};
use crate::error::Result;
use crate::format::ElementType;
use crate::format::zfp::Zfp;

const WARP_LANES: u64 = 32;

/// The compressor and the decompressor.
pub fn kernels(zfp: &Zfp) -> [Kernel<ZfpArgs>; 2] {
    match (zfp.element_type, zfp.dimensions) {
        (ElementType::F32, 1) => [zfp_pack_f32_1, zfp_unpack_f32_1],
        (ElementType::F32, 2) => [zfp_pack_f32_2, zfp_unpack_f32_2],
        (ElementType::F32, _) => [zfp_pack_f32_3, zfp_unpack_f32_3],
        (_, 1) => [zfp_pack_f64_1, zfp_unpack_f64_1],
        (_, 2) => [zfp_pack_f64_2, zfp_unpack_f64_2],
        _ => [zfp_pack_f64_3, zfp_unpack_f64_3],
    }
}

/// The addresses at which an array and its stream would start, if all of them were there.
#[derive(Debug, Clone, Copy)]
pub struct Origins {
    pub values: u64,
    pub stream: u64,
}

impl Origins {
    /// From the address of one element, and of one byte of the stream.
    pub fn new(zfp: &Zfp, (values, element): (u64, u64), (stream, byte): (u64, u64)) -> Self {
        Self {
            values: values.wrapping_sub(element * zfp.element_type.bytes()),
            stream: stream.wrapping_sub(byte),
        }
    }
}

impl Operation {
    fn zfp_args(&self, zfp: &Zfp, origins: Origins, blocks: &Range<u64>) -> ZfpArgs {
        let header: [u32; 8] = bytemuck::cast(zfp.header());
        ZfpArgs {
            values: Ptr::at(origins.values),
            stream: Ptr::at(origins.stream),
            state: self.state,
            stream_bytes: zfp.stream_bytes(),
            sizes: zfp.sizes,
            block_count: zfp.block_count(),
            first_block: blocks.start,
            end_block: blocks.end,
            header_bits: zfp.header_bits(),
            header_tail: header[zfp.header_bits() as usize / 32],
            block_bits: zfp.block_bits,
            warps: BLOCK_WARPS.min(ZFP_STAGE_WORDS / (zfp.block_bits + ZFP_SPARE_WORDS)),
            ..Zeroable::zeroed()
        }
    }

    /// Writes `zfp.bytes_of(blocks)`, from the elements of those blocks and of their lead.
    pub unsafe fn compress_zfp(
        &self,
        zfp: &Zfp,
        origins: Origins,
        blocks: &Range<u64>,
    ) -> Result<()> {
        let args = self.zfp_args(zfp, origins, blocks);
        let launched =
            (blocks.end - blocks.start).div_ceil(zfp.group_blocks() * u64::from(args.warps));
        // SAFETY: the launch covers only these blocks, whose elements and bytes `origins` holds.
        Ok(unsafe { self.launch(kernels(zfp)[0], launched, &args) }?)
    }

    /// Reads the stream from the 32-bit word in which `zfp.blocks_with(elements)` start.
    pub unsafe fn decompress_zfp(
        &self,
        zfp: &Zfp,
        origins: Origins,
        elements: &Range<u64>,
    ) -> Result<()> {
        let blocks = zfp.blocks_with(elements);
        let args = ZfpArgs {
            first_element: elements.start,
            end_element: elements.end,
            ..self.zfp_args(zfp, origins, &blocks)
        };
        let launched = (blocks.end - blocks.start).div_ceil(WARP_LANES * u64::from(args.warps));
        // SAFETY: the launch covers only the blocks of these elements, which `origins` holds.
        Ok(unsafe { self.launch(kernels(zfp)[1], launched, &args) }?)
    }
}
