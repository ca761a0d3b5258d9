//! Arrays of unsigned numbers as bit planes: the twin of kernels/pack/planes.cuh.

use crate::abi::{COMMON_SHIFT, DELTAS_SHIFT, EXTRA_BITS_SHIFT, ROW_ELEMENTS};
use crate::format::bits::low_bits;

const ROW: usize = ROW_ELEMENTS as usize;
const LANES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    FullWidth,
    /// Offsets or deltas, whichever take fewer planes.
    Fitted,
}

/// The bits of a type. Its numbers are held in the low ones of a `u64`, and wrap.
#[derive(Debug, Clone, Copy)]
pub struct Width(pub u32);

impl Width {
    pub fn wrap(self, value: u64) -> u64 {
        value & low_bits(self.0)
    }

    pub fn top_bit(self) -> u64 {
        1 << (self.0 - 1)
    }

    /// All ones if the top bit is set.
    pub fn sign_mask(self, value: u64) -> u64 {
        self.wrap((value >> (self.0 - 1)).wrapping_neg())
    }

    pub fn load(self, raw: &[u8]) -> Vec<u64> {
        let number =
            |bytes: &[u8]| bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        raw.chunks_exact(self.0 as usize / 8).map(number).collect()
    }

    pub fn store(self, values: impl IntoIterator<Item = u64>, raw: &mut [u8]) {
        for (value, bytes) in values.into_iter().zip(raw.chunks_exact_mut(self.0 as usize / 8)) {
            bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
        }
    }

    pub fn put(self, value: u64, words: &mut Vec<u16>) {
        words.extend((0..self.0).step_by(16).map(|shift| (value >> shift) as u16));
    }

    pub fn get(self, words: &mut &[u16]) -> Option<u64> {
        let own = words.split_off(..self.0.div_ceil(16) as usize)?;
        Some(self.wrap(own.iter().rfold(0, |value, &word| value << 16 | u64::from(word))))
    }
}

/// `None` if the bytes are not whole words.
pub fn words_of(stored: &[u8]) -> Option<Vec<u16>> {
    stored.len().is_multiple_of(2).then(|| bytemuck::pod_collect_to_vec(stored))
}

pub fn bit_width(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Afterwards bit `i` of the 16 from bit `s` of word `j` is what bit `s + j` of word `i` was.
fn transpose(words: &mut [u64; ROW]) {
    for step in [8, 4, 2, 1] {
        let low = u64::MAX / ((1 << step) + 1);
        for row in (0..ROW).filter(|row| row & step == 0) {
            let swapped = (words[row] >> step ^ words[row + step]) & low;
            words[row] ^= swapped << step;
            words[row + step] ^= swapped;
        }
    }
}

/// The planes of a segment.
struct Shape {
    low: u32,
    common: u32,
    extra_bits: u32,
    widths: [u32; LANES],
}

impl Shape {
    /// Each of `bits` has all that are set in its row.
    fn fit(bits: [u64; LANES]) -> Self {
        let all = bits.iter().fold(0, |all, own| all | own);
        let (widest, low) = (bit_width(all), all.trailing_zeros().min(31).min(bit_width(all)));
        let widths = bits.map(|own| bit_width(own).max(low));
        let common = widths.into_iter().fold(widest, u32::min);
        let ragged = Self { low, common, extra_bits: bit_width((widest - common).into()), widths };
        let even = Self { low, common: widest, extra_bits: 0, widths: [widest; LANES] };
        if ragged.words() < even.words() { ragged } else { even }
    }

    fn of(residuals: &[u64]) -> Self {
        let mut rows = residuals.chunks(ROW);
        Self::fit(
            [(); LANES]
                .map(|()| rows.next().into_iter().flatten().fold(0, |all, value| all | value)),
        )
    }

    fn words(&self) -> u32 {
        2 * self.extra_bits + self.widths.iter().map(|width| width - self.low).sum::<u32>()
    }

    /// The lane and the plane of each word, in their stored order.
    fn slots(&self) -> impl Iterator<Item = (usize, usize)> {
        let common =
            (self.low..self.common).flat_map(|plane| (0..LANES).map(move |lane| (lane, plane)));
        let own = (0..LANES)
            .flat_map(|lane| (self.common..self.widths[lane]).map(move |plane| (lane, plane)));
        common.chain(own).map(|(lane, plane)| (lane, plane as usize))
    }
}

/// Returns its fields.
fn put_segment(width: Width, values: &[u64], packing: Packing, words: &mut Vec<u16>) -> u16 {
    let mut base = values.iter().copied().min().filter(|_| packing == Packing::Fitted).unwrap_or(0);
    let mut residuals: Vec<_> = values.iter().map(|value| value - base).collect();
    let (mut shape, mut are_deltas) = match packing {
        Packing::FullWidth => (Shape::of(&vec![width.wrap(u64::MAX); values.len()]), false),
        Packing::Fitted => (Shape::of(&residuals), false),
    };
    if packing == Packing::Fitted {
        let zigzag = |delta| width.wrap(delta << 1) ^ width.sign_mask(delta);
        let deltas =
            values.windows(2).map(|pair| zigzag(width.wrap(pair[1].wrapping_sub(pair[0]))));
        let deltas: Vec<_> = [0].into_iter().chain(deltas).collect();
        let other = Shape::of(&deltas);
        if other.words() < shape.words() {
            (base, residuals, shape, are_deltas) = (values[0], deltas, other, true);
        }
    }
    width.put(base, words);
    for bit in 0..shape.extra_bits {
        let mask = shape
            .widths
            .iter()
            .rfold(0, |mask, own| mask << 1 | u64::from((own - shape.common) >> bit & 1));
        Width(32).put(mask, words);
    }
    let mut rows = [[0; ROW]; LANES];
    rows.as_flattened_mut()[..residuals.len()].copy_from_slice(&residuals);
    rows.iter_mut().for_each(transpose);
    shape.slots().for_each(|(lane, plane)| {
        words.push((rows[lane][plane % ROW] >> (plane / ROW * ROW)) as u16)
    });
    (shape.low
        | shape.common << COMMON_SHIFT
        | shape.extra_bits << EXTRA_BITS_SHIFT
        | u32::from(are_deltas) << DELTAS_SHIFT) as u16
}

pub fn put_array(width: Width, values: &[u64], packing: Packing, words: &mut Vec<u16>) {
    let (segments, descriptors) = (values.chunks(ROW * LANES), words.len());
    words.resize(descriptors + 2 * segments.len(), 0);
    for (number, segment) in segments.enumerate() {
        let (start, fields) = (words.len(), put_segment(width, segment, packing, words));
        let descriptor = [(words.len() - start) as u16, fields];
        words[descriptors + 2 * number..][..2].copy_from_slice(&descriptor);
    }
}

fn get_segment(width: Width, fields: u32, mut words: &[u16]) -> Option<[[u64; ROW]; LANES]> {
    let field = |from: u32, to: u32| (fields & low_bits(to) as u32) >> from;
    let common = field(COMMON_SHIFT, EXTRA_BITS_SHIFT);
    let mut shape = Shape {
        low: field(0, COMMON_SHIFT),
        common,
        extra_bits: field(EXTRA_BITS_SHIFT, DELTAS_SHIFT),
        widths: [common; LANES],
    };
    let mut base = width.get(&mut words)?;
    for bit in 0..shape.extra_bits {
        let mask = Width(32).get(&mut words)?;
        shape
            .widths
            .iter_mut()
            .enumerate()
            .for_each(|(lane, own)| *own += (mask as u32 >> lane & 1) << bit);
    }
    if shape.low > common
        || shape.widths.iter().any(|&own| own > width.0)
        || (shape.words() - 2 * shape.extra_bits) as usize != words.len()
    {
        return None;
    }
    let (mut rows, mut words) = ([[0; ROW]; LANES], words.iter());
    shape.slots().for_each(|(lane, plane)| {
        rows[lane][plane % ROW] |= u64::from(*words.next().unwrap_or(&0)) << (plane / ROW * ROW)
    });
    rows.iter_mut().for_each(transpose);
    for value in rows.as_flattened_mut() {
        if fields >> DELTAS_SHIFT == 0 {
            *value = width.wrap(value.wrapping_add(base));
        } else {
            base = width.wrap(base.wrapping_add(*value >> 1 ^ (*value & 1).wrapping_neg()));
            *value = base;
        }
    }
    Some(rows)
}

/// `None` unless `words` starts with a well-formed array of `count` numbers.
pub fn get_array(width: Width, count: usize, words: &mut &[u16]) -> Option<Vec<u64>> {
    let mut values = Vec::with_capacity(count.next_multiple_of(ROW * LANES));
    for &[size, fields] in words.split_off(..2 * count.div_ceil(ROW * LANES))?.as_chunks().0 {
        values.extend(
            get_segment(width, fields.into(), words.split_off(..size.into())?)?.as_flattened(),
        );
    }
    values.truncate(count);
    Some(values)
}
