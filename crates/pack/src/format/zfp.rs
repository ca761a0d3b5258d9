//! zfp's header, and where a fixed-rate stream has each block of its array.

use std::ops::Range;

use super::ElementType;
use super::bits::{BitReader, BitWriter, low_bits};
use crate::abi::ZFP_MINUS_LEAST_EXPONENT;
use crate::error::{Error, Result, require};

pub const MAGIC: &[u8] = b"zfp";
const CODEC_VERSION: u64 = 5;
/// The sizes share these.
const SHAPE_BITS: u32 = 48;
const SHORT_HEADER_BITS: u32 = 96;
const LONG_HEADER_BITS: u32 = 148;
pub const MAX_HEADER_BYTES: usize = LONG_HEADER_BITS.div_ceil(8) as usize;
/// The short form of the mode is a block's bits less one, up to this many.
const MAX_SHORT_BLOCK_BITS: u32 = 2048;
const MODE_BITS: u32 = 12;
/// The long form's fields: the least and most bits of a block, the most planes, the least exponent.
const LONG_MODE_BITS: [u32; 4] = [15, 15, 7, 15];
const MAX_PLANES: u64 = 64;
const EXPONENT_OFFSET: u64 = 16495;
const MAX_RATE: f64 = 64.0;
/// The reference pads a stream to its own word.
const STREAM_WORD_BITS: u64 = 64;
/// By their number in the header; 0 and 1 are integers.
const TYPES: [(u64, ElementType); 2] = [(2, ElementType::F32), (3, ElementType::F64)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Zfp {
    pub element_type: ElementType,
    pub dimensions: usize,
    /// The first varies fastest. Those past the dimensions are 1.
    pub sizes: [u64; 3],
    pub block_bits: u32,
}

impl Zfp {
    pub fn new(element_type: ElementType, shape: &[u64], rate: f64) -> Result<Self> {
        require!(
            TYPES.iter().any(|(_, own)| *own == element_type),
            "zfp takes f32 and f64, not {element_type}"
        );
        require!(
            (1..=3).contains(&shape.len()),
            "zfp takes 1 to 3 dimensions, not {}",
            shape.len()
        );
        let most = 1u64 << (SHAPE_BITS / shape.len() as u32);
        require!(
            shape.iter().all(|size| (1..=most).contains(size)),
            "zfp's header takes sizes from 1 to {most} in this many dimensions, not {shape:?}"
        );
        require!(
            rate > 0.0 && rate <= MAX_RATE,
            "the rate is in bits a value, above 0 and up to {MAX_RATE}, not {rate}"
        );
        let sizes = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(1));
        let zfp = Self { element_type, dimensions: shape.len(), sizes, block_bits: 0 };
        // As in the reference, a block has at least its exponent.
        Ok(Self {
            block_bits: ((zfp.block_size() as f64 * rate).round() as u32).max(zfp.head_bits()),
            ..zfp
        })
    }

    pub fn parse(start: &[u8]) -> Result<Self> {
        let mut bits =
            BitReader { bytes: start, at: 8 * MAGIC.len() as u64, end: 8 * start.len() as u64 };
        let (version, element_type, dimensions) =
            (bits.take(8), bits.take(2), bits.take(2) as u32 + 1);
        let shape: Vec<_> =
            (0..dimensions).map(|_| bits.take(SHAPE_BITS / dimensions) + 1).collect();
        let (mode, long_mode) = (bits.take(MODE_BITS), bits.take(LONG_MODE_BITS[0]));
        let is_long = mode == low_bits(MODE_BITS);
        if bits.end < if is_long { LONG_HEADER_BITS } else { SHORT_HEADER_BITS }.into() {
            return Err(Error::Truncated);
        }
        let rate =
            (if is_long { long_mode } else { mode } + 1) as f64 / f64::from(1 << (2 * dimensions));
        let element_type = TYPES.iter().find(|(code, _)| *code == element_type);
        let zfp = element_type.and_then(|(_, own)| Self::new(*own, &shape, rate).ok());
        zfp.filter(|zfp| zfp.starts(start)).ok_or_else(|| {
            Error::BadHeader(match version {
                CODEC_VERSION => {
                    "this zfp stream is not one of floats in 1 to 3 dimensions at a fixed rate"
                        .into()
                }
                _ => format!("this zfp stream has codec version {version}, not {CODEC_VERSION}"),
            })
        })
    }

    pub fn header(&self) -> [u8; 32] {
        let mut bytes = [0; _];
        let mut bits = BitWriter { bytes: &mut bytes, at: 0, end: self.header_bits().into() };
        MAGIC.iter().for_each(|&byte| bits.put(byte.into(), 8));
        bits.put(CODEC_VERSION, 8);
        bits.put(TYPES[usize::from(self.element_type == ElementType::F64)].0, 2);
        bits.put(self.dimensions as u64 - 1, 2);
        self.sizes[..self.dimensions]
            .iter()
            .for_each(|size| bits.put(size - 1, SHAPE_BITS / self.dimensions as u32));
        let block = u64::from(self.block_bits - 1);
        bits.put(if self.block_bits > MAX_SHORT_BLOCK_BITS { u64::MAX } else { block }, MODE_BITS);
        let long_mode =
            [block, block, MAX_PLANES - 1, EXPONENT_OFFSET - u64::from(ZFP_MINUS_LEAST_EXPONENT)];
        long_mode.into_iter().zip(LONG_MODE_BITS).for_each(|(field, count)| bits.put(field, count));
        bytes
    }

    /// Whether the stream has this header.
    pub fn starts(&self, stream: &[u8]) -> bool {
        let (own, end) = (self.header(), u64::from(self.header_bits()));
        let words = |bytes| {
            let mut bits = BitReader { bytes, at: 0, end };
            [(); 3].map(|()| bits.take(64))
        };
        8 * stream.len() as u64 >= end && words(stream) == words(&own)
    }

    pub fn header_bits(&self) -> u32 {
        if self.block_bits > MAX_SHORT_BLOCK_BITS { LONG_HEADER_BITS } else { SHORT_HEADER_BITS }
    }

    pub fn block_size(&self) -> usize {
        1 << (2 * self.dimensions)
    }

    /// A flag and an exponent.
    pub fn head_bits(&self) -> u32 {
        self.element_type.bits() - self.element_type.mantissa_bits()
    }

    pub fn block_count(&self) -> u64 {
        self.sizes.iter().map(|size| size.div_ceil(4)).product()
    }

    /// Where a block starts.
    pub fn bit_of(&self, block: u64) -> u64 {
        u64::from(self.header_bits()) + block * u64::from(self.block_bits)
    }

    pub fn stream_bytes(&self) -> u64 {
        self.bit_of(self.block_count()).next_multiple_of(STREAM_WORD_BITS) / 8
    }

    /// The blocks and the elements of a slab, which is four layers along the last dimension.
    pub fn slab(&self) -> (u64, u64) {
        let layer = &self.sizes[..self.dimensions - 1];
        (layer.iter().map(|size| size.div_ceil(4)).product(), 4 * layer.iter().product::<u64>())
    }

    /// Those of the slabs that hold these elements.
    pub fn blocks_with(&self, elements: &Range<u64>) -> Range<u64> {
        let (blocks, size) = self.slab();
        if elements.is_empty() {
            0..0
        } else {
            elements.start / size * blocks..elements.end.div_ceil(size) * blocks
        }
    }

    /// Those of the slabs that hold these blocks.
    pub fn elements_with(&self, blocks: &Range<u64>) -> Range<u64> {
        let (count, size) = self.slab();
        blocks.start / count * size
            ..(blocks.end.div_ceil(count) * size).min(self.sizes.iter().product())
    }

    /// The blocks before a run of them whose bits reach into its first 32-bit word.
    pub fn lead(&self) -> u64 {
        u64::from(!self.header_bits().is_multiple_of(32))
    }

    /// A run of blocks that is coded by itself starts at a multiple of this.
    pub fn group_blocks(&self) -> u64 {
        32 - self.lead()
    }

    /// The bytes of the 32-bit words that end within such a run; for the last, all that are left.
    pub fn bytes_of(&self, blocks: &Range<u64>) -> Range<u64> {
        let word_of = |block| self.bit_of(block) / 32 * 4;
        word_of(blocks.start)..if blocks.end == self.block_count() {
            self.stream_bytes()
        } else {
            word_of(blocks.end)
        }
    }
}
