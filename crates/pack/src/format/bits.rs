//! Bits from the lowest of the first byte upwards.

/// The lowest `count` bits set, for a count of at most 64.
pub fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

/// It drops what passes `end`.
pub struct BitWriter<'a> {
    /// Clear from `at` to `end`.
    pub bytes: &'a mut [u8],
    pub at: u64,
    pub end: u64,
}

impl BitWriter<'_> {
    /// The lowest `count` bits, of at most 64.
    pub fn put(&mut self, bits: u64, count: u32) {
        let count = u64::from(count).min(self.end - self.at);
        let placed = (u128::from(bits & low_bits(count as u32)) << (self.at % 8)).to_le_bytes();
        let touched = (self.at / 8) as usize..(self.at + count).div_ceil(8) as usize;
        self.bytes[touched].iter_mut().zip(placed).for_each(|(byte, more)| *byte |= more);
        self.at += count;
    }
}

/// What is past `end` reads as zero.
pub struct BitReader<'a> {
    pub bytes: &'a [u8],
    pub at: u64,
    /// Within the bytes.
    pub end: u64,
}

impl BitReader<'_> {
    pub fn left(&self) -> u64 {
        self.end - self.at
    }

    /// The next 64, or those that are left.
    pub fn peek(&self) -> u64 {
        let (rest, mut window) = (&self.bytes[(self.at / 8) as usize..], [0; 16]);
        match rest.first_chunk() {
            Some(whole) => window = *whole,
            None => window[..rest.len()].copy_from_slice(rest),
        }
        (u128::from_le_bytes(window) >> (self.at % 8)) as u64 & low_bits(self.left().min(64) as u32)
    }

    pub fn take(&mut self, count: u32) -> u64 {
        let bits = self.peek() & low_bits(count);
        self.at += self.left().min(count.into());
        bits
    }
}
