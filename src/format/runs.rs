//! The RLE / bit-packing hybrid on the host, as `kernels/parquet/runs.cuh` reads it on the device.

use std::borrow::Cow;

use arrow::util::bit_chunk_iterator::UnalignedBitChunk;

use super::thrift::Reader;
use super::thrift_tree::write_varint;

/// A bit-packed run is a whole number of groups.
const GROUP_VALUES: u64 = 8;

/// Number `index` of values of up to 64 bits that fill each byte from its bottom.
pub fn packed_value(bytes: &[u8], bit_width: u32, index: u64) -> u64 {
    let (bit, mut window) = (index * u64::from(bit_width), [0; 16]);
    let rest = bytes.get((bit / 8) as usize..).unwrap_or_default();
    match rest.first_chunk() {
        Some(whole) => window = *whole,
        None => window[..rest.len()].copy_from_slice(rest),
    }
    (u128::from_le_bytes(window) >> (bit % 8) & ((1 << bit_width) - 1)) as u64
}

/// Appends one bit-packed run.
pub fn write_packed(
    values: impl Iterator<Item = u32>,
    count: u64,
    bit_width: u32,
    out: &mut Vec<u8>,
) {
    let groups = count.div_ceil(GROUP_VALUES);
    write_varint(groups << 1 | 1, out);
    let (mut pending, mut bits) = (0u64, 0);
    for value in values.chain(std::iter::repeat(0)).take((groups * GROUP_VALUES) as usize) {
        (pending, bits) = (pending | u64::from(value) << bits, bits + bit_width);
        while bits >= 8 {
            out.push(pending as u8);
            (pending, bits) = (pending >> 8, bits - 8);
        }
    }
}

/// Appends one run of one value.
pub fn write_repeated(value: u32, count: u64, bit_width: u32, out: &mut Vec<u8>) {
    write_varint(count << 1, out);
    out.extend(&value.to_le_bytes()[..bit_width.div_ceil(8) as usize]);
}

#[derive(Debug, Clone, Copy)]
enum Run<'a> {
    Repeated(u32),
    Packed(&'a [u8]),
}

/// Runs that are known to hold a number of values.
#[derive(Debug, Clone, Copy)]
pub struct Runs<'a> {
    bytes: &'a [u8],
    bit_width: u32,
    count: u64,
    /// Whether no run is empty, and the last one is whole.
    is_regular: bool,
}

impl<'a> Runs<'a> {
    /// `None` if the bytes hold fewer than `count` values, or those have more than 32 bits.
    pub fn new(bytes: &'a [u8], bit_width: u32, count: u64) -> Option<Self> {
        let mut runs = Self { bytes, bit_width, count, is_regular: true };
        runs.is_regular = (bit_width <= u32::BITS).then(|| runs.walk(|_, _| ()))??;
        Some(runs)
    }

    /// Visits each run with the number of its values that count. Says whether they are regular.
    fn walk(&self, mut visit: impl FnMut(Run<'a>, u64)) -> Option<bool> {
        // Values of no bits are all zero, and some writers leave their runs out.
        if self.bit_width == 0 {
            visit(Run::Repeated(0), self.count);
            return Some(false);
        }
        let (mut reader, mut left, mut is_regular) = (Reader::new(self.bytes), self.count, true);
        while left > 0 {
            let header = u64::from(u32::try_from(reader.varint().ok()?).ok()?);
            let (run, values) = if header % 2 == 0 {
                let value = reader.bytes(self.bit_width.div_ceil(8).into()).ok()?;
                (Run::Repeated(packed_value(value, u32::BITS, 0) as u32), header / 2)
            } else {
                // The last run need not be padded to a whole group.
                let values = header / 2 * GROUP_VALUES;
                let whole_bytes = header / 2 * u64::from(self.bit_width);
                is_regular &= whole_bytes <= reader.remaining() as u64;
                let used_bits = values.min(left) * u64::from(self.bit_width);
                (Run::Packed(reader.bytes(used_bits.div_ceil(8)).ok()?), values)
            };
            is_regular &= values > 0;
            if values > 0 {
                visit(run, values.min(left));
            }
            left -= values.min(left);
        }
        Some(is_regular)
    }

    fn unpack(&self, bytes: &'a [u8], count: u64) -> impl Iterator<Item = u32> + use<'a> {
        let bit_width = self.bit_width;
        (0..count).map(move |index| packed_value(bytes, bit_width, index) as u32)
    }

    /// The first value; zero if there is none.
    pub fn first(&self) -> u32 {
        let mut first = 0;
        Self { count: self.count.min(1), ..*self }.walk(|run, _| {
            first = match run {
                Run::Repeated(value) => value,
                Run::Packed(bytes) => packed_value(bytes, self.bit_width, 0) as u32,
            }
        });
        first
    }

    /// How many values equal `wanted`. `None` if any is above `most`, which takes all the bits.
    pub fn count_of(&self, wanted: u32, most: u32) -> Option<u64> {
        let (mut equal, mut largest) = (0, 0);
        self.walk(|run, count| match run {
            Run::Repeated(value) => {
                equal += if value == wanted { count } else { 0 };
                largest = largest.max(value);
            }
            Run::Packed(bytes) if self.bit_width == 1 => {
                let ones = UnalignedBitChunk::new(bytes, 0, count as usize).count_ones() as u64;
                equal += if wanted == 1 { ones } else { count - ones };
            }
            Run::Packed(bytes) => {
                for value in self.unpack(bytes, count) {
                    equal += u64::from(value == wanted);
                    largest = largest.max(value);
                }
            }
        });
        (largest <= most).then_some(equal)
    }

    /// The same runs in `bit_width` bits, with each value changed.
    pub fn map(&self, bit_width: u32, change: impl Fn(u32) -> u32) -> Vec<u8> {
        let mut out = Vec::new();
        self.walk(|run, count| match run {
            Run::Repeated(value) => write_repeated(change(value), count, bit_width, &mut out),
            Run::Packed(bytes) => {
                write_packed(self.unpack(bytes, count).map(&change), count, bit_width, &mut out)
            }
        });
        out
    }

    /// Their bytes, as a strict reader takes them.
    pub fn regular(&self) -> Cow<'a, [u8]> {
        if self.is_regular {
            self.bytes.into()
        } else {
            self.map(self.bit_width, |value| value).into()
        }
    }
}

/// The bits that levels or indices up to `most` are packed in.
pub fn width_for(most: u32) -> u32 {
    u32::BITS - most.leading_zeros()
}
