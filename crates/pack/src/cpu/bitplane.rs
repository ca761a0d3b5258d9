//! The twin of kernels/pack/bitplane.cu.

use super::planes::{Packing, Width, bit_width, get_array, put_array, words_of};
use crate::abi::Number;
use crate::format::container::Container;

/// Maps numbers to unsigned keys of the same order.
struct Keys {
    width: Width,
    number: Number,
    mantissa_bits: u32,
    /// 0 unless floats are rounded.
    exponent: u32,
}

impl Keys {
    fn of(container: &Container) -> Self {
        let own = container.element_type;
        Self {
            width: Width(own.bits()),
            number: own.number(),
            mantissa_bits: own.mantissa_bits(),
            exponent: container.rounding_exponent(),
        }
    }

    /// Numbers the multiples of the exponent's last place. Larger floats follow on, unchanged.
    fn quantize(&self, magnitude: u64) -> u64 {
        let own = ((magnitude >> self.mantissa_bits) as u32).clamp(1, self.exponent);
        let shift = (self.exponent - own).min(self.mantissa_bits + 2);
        (magnitude - (u64::from(own - 1) << self.mantissa_bits) + (1 << shift >> 1)) >> shift
    }

    fn dequantize(&self, steps: u64) -> u64 {
        let shift =
            (self.mantissa_bits + 1).saturating_sub(bit_width(steps)).min(self.exponent - 1);
        let magnitude =
            (steps << shift) + (u64::from(self.exponent - 1 - shift) << self.mantissa_bits);
        if steps == 0 { 0 } else { magnitude & (self.width.top_bit() - 1) }
    }

    fn key(&self, value: u64) -> u64 {
        let (top, sign) = (self.width.top_bit(), self.width.sign_mask(value));
        match self.number {
            Number::Unsigned => value,
            Number::Signed => value ^ top,
            _ if self.exponent == 0 => value ^ (top | sign),
            _ if sign == 0 => top + self.quantize(value),
            _ => top - self.quantize(value - top),
        }
    }

    fn value(&self, key: u64) -> u64 {
        let top = self.width.top_bit();
        match self.number {
            Number::Unsigned => key,
            Number::Signed => key ^ top,
            _ if self.exponent == 0 => key ^ (top | self.width.sign_mask(key ^ top)),
            _ => !key & top | self.dequantize(key.abs_diff(top)),
        }
    }
}

pub fn encode(container: &Container, raw: &[u8]) -> Vec<u8> {
    let (keys, mut words) = (Keys::of(container), Vec::new());
    let values: Vec<_> = keys.width.load(raw).into_iter().map(|value| keys.key(value)).collect();
    put_array(keys.width, &values, Packing::Fitted, &mut words);
    bytemuck::cast_slice(&words).to_vec()
}

pub fn decode(container: &Container, stored: &[u8], raw: &mut [u8]) -> Option<()> {
    let (keys, words) = (Keys::of(container), &mut &words_of(stored)?[..]);
    let values = get_array(keys.width, raw.len() / container.element_type.bytes() as usize, words)?;
    words.is_empty().then(|| keys.width.store(values.into_iter().map(|key| keys.value(key)), raw))
}
