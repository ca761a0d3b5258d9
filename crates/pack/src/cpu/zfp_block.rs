//! One block of zfp: the twin of kernels/pack/zfp_transform.cuh and of zfp.cu's coder.
//!
//! Integers are held in the high bits of an `i64`, where they wrap as the narrower ones do.

use crate::abi::{ZFP_MINUS_LEAST_EXPONENT, sequency};
use crate::error::{Error, Result};
use crate::format::ElementType;
use crate::format::bits::{BitReader, BitWriter, low_bits};
use crate::format::zfp::Zfp;

/// The floats' bits, with x varying fastest.
pub type Block = [u64; 64];

const NEGABINARY_MASK: u64 = 0xaaaa_aaaa_aaaa_aaaa;

pub struct BlockCoder {
    zfp: Zfp,
    float: ElementType,
    size: usize,
    order: Vec<usize>,
    /// The bits below an integer.
    unused: u32,
}

impl BlockCoder {
    pub fn new(zfp: &Zfp) -> Self {
        let float = zfp.element_type;
        Self {
            zfp: *zfp,
            float,
            size: zfp.block_size(),
            order: sequency::order(zfp.dimensions),
            unused: 64 - float.bits(),
        }
    }

    fn half(&self, value: i64) -> i64 {
        value >> self.unused >> 1 << self.unused
    }

    fn lift(&self, [mut x, mut y, mut z, mut w]: [i64; 4]) -> [i64; 4] {
        let split = |mean: &mut i64, rest: &mut i64| {
            *mean = self.half(mean.wrapping_add(*rest));
            *rest = rest.wrapping_sub(*mean);
        };
        split(&mut x, &mut w);
        split(&mut z, &mut y);
        split(&mut x, &mut z);
        split(&mut w, &mut y);
        w = w.wrapping_add(self.half(y));
        [x, y.wrapping_sub(self.half(w)), z, w]
    }

    fn unlift(&self, [mut x, mut y, mut z, mut w]: [i64; 4]) -> [i64; 4] {
        let join = |mean: &mut i64, rest: &mut i64| {
            *rest = rest.wrapping_add(*mean);
            *mean = (*mean << 1).wrapping_sub(*rest);
        };
        y = y.wrapping_add(self.half(w));
        w = w.wrapping_sub(self.half(y));
        join(&mut w, &mut y);
        join(&mut x, &mut z);
        join(&mut z, &mut y);
        join(&mut x, &mut w);
        [x, y, z, w]
    }

    fn along(&self, axis: usize, block: &mut [i64; 64], transform: impl Fn([i64; 4]) -> [i64; 4]) {
        let stride = 1 << (2 * axis);
        for line in 0..self.size / 4 {
            let places =
                [0, 1, 2, 3].map(|step| (line / stride * 4 + step) * stride + line % stride);
            let values = transform(places.map(|place| block[place]));
            places.into_iter().zip(values).for_each(|(place, value)| block[place] = value);
        }
    }

    /// The bits of 2 to this power, which may be subnormal, zero or infinite.
    fn power_of_two(&self, exponent: i32) -> u64 {
        match (exponent + self.float.bias()).min(2 * self.float.bias() + 1) {
            biased @ 1.. => (biased as u64) << self.float.mantissa_bits(),
            biased => (1u64 << self.float.mantissa_bits()).unbounded_shr((1 - biased) as u32),
        }
    }

    /// By how many bits floats with this biased exponent are shifted to be integers.
    fn shift(&self, exponent: u64) -> i32 {
        self.float.bits() as i32 - 2 - (exponent as i32 - self.float.bias())
    }

    /// From the highest. They are all there, unless they are below 2^-1074.
    fn planes(&self, exponent: u64) -> impl Iterator<Item = u32> {
        let count = exponent as i32 - self.float.bias()
            + ZFP_MINUS_LEAST_EXPONENT as i32
            + 2 * (self.zfp.dimensions as i32 + 1);
        (self.unused..64).rev().take(count as usize)
    }

    pub fn encode(&self, block: &Block, out: &mut BitWriter) -> Result<()> {
        let largest = block[..self.size]
            .iter()
            .fold(0, |most, bits| (bits & low_bits(self.float.bits() - 1)).max(most));
        // As frexp counts, for which a mantissa is below 1.
        let exponent = (largest >> self.float.mantissa_bits()) + 1;
        if exponent >> (self.zfp.head_bits() - 1) > 0 {
            return Err(Error::NotFinite);
        } else if largest == 0 {
            return Ok(());
        }
        // A decoder's scale for a lower exponent would be below the least float, and so zero.
        let exponent = exponent.max((self.float.bits() - 1 - self.float.mantissa_bits()).into());
        out.put(2 * exponent + 1, self.zfp.head_bits());
        // For tiny blocks no one float is a large enough scale.
        let (shift, mut integers) = (self.shift(exponent), [0; 64]);
        let most = shift.min(self.float.bias());
        let scales = [most, shift - most].map(|power| self.power_of_two(power));
        for (integer, &bits) in integers[..self.size].iter_mut().zip(block) {
            *integer = match self.float {
                ElementType::F32 => {
                    let [scale, rest] = scales.map(|scale| f32::from_bits(scale as u32));
                    ((f32::from_bits(bits as u32) * scale * rest) as i64) << self.unused
                }
                _ => {
                    (f64::from_bits(bits) * f64::from_bits(scales[0]) * f64::from_bits(scales[1]))
                        as i64
                }
            };
        }
        (0..self.zfp.dimensions)
            .for_each(|axis| self.along(axis, &mut integers, |line| self.lift(line)));
        let mut coefficients = [0; 64];
        for (coefficient, &place) in coefficients.iter_mut().zip(&self.order) {
            *coefficient = (integers[place] as u64).wrapping_add(NEGABINARY_MASK) ^ NEGABINARY_MASK;
        }

        let (size, mut known) = (self.size as u32, 0);
        for plane in self.planes(exponent) {
            if out.at == out.end {
                break;
            }
            let bits =
                coefficients[..self.size].iter().rfold(0, |bits, own| bits << 1 | own >> plane & 1);
            out.put(bits, known);
            let mut rest = bits.unbounded_shr(known);
            while known < size {
                out.put((rest != 0).into(), 1);
                if rest == 0 {
                    break;
                }
                // The one of the block's last coefficient goes without saying.
                let run = rest.trailing_zeros() + 1;
                known += run;
                out.put(rest, run - u32::from(known == size));
                rest = rest.unbounded_shr(run);
            }
        }
        Ok(())
    }

    pub fn decode(&self, input: &mut BitReader) -> Block {
        let head = input.take(self.zfp.head_bits());
        if head.is_multiple_of(2) {
            return [0; 64];
        }
        let (exponent, size, mut known, mut coefficients) =
            (head / 2, self.size as u32, 0, [0u64; 64]);
        for plane in self.planes(exponent) {
            if input.left() == 0 {
                break;
            }
            let mut bits = input.take(known);
            while known < size && input.take(1) == 1 {
                // Where the block's bits run out, the next coefficient is taken to be the one.
                let (run, most) =
                    (input.peek().trailing_zeros(), (size - 1 - known).min(input.left() as u32));
                input.take(most.min(run + 1));
                known += run.min(most) + 1;
                bits |= 1 << (known - 1);
            }
            coefficients[..self.size]
                .iter_mut()
                .enumerate()
                .for_each(|(rank, own)| *own |= (bits >> rank & 1) << plane);
        }
        let mut integers = [0; 64];
        for (coefficient, &place) in coefficients.iter().zip(&self.order) {
            integers[place] = (coefficient ^ NEGABINARY_MASK).wrapping_sub(NEGABINARY_MASK) as i64;
        }
        (0..self.zfp.dimensions)
            .rev()
            .for_each(|axis| self.along(axis, &mut integers, |line| self.unlift(line)));
        let (scale, mut block) = (self.power_of_two(-self.shift(exponent)), [0; 64]);
        for (bits, integer) in block[..self.size].iter_mut().zip(integers) {
            *bits = match self.float {
                ElementType::F32 => ((integer >> self.unused) as f32
                    * f32::from_bits(scale as u32))
                .to_bits()
                .into(),
                _ => (integer as f64 * f64::from_bits(scale)).to_bits(),
            };
        }
        block
    }
}
