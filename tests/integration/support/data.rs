//! Kinds of bytes that stress different parts of a decompressor.

use fastrand::Rng;

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Text,
    /// Chains of matches that are each eight bytes back.
    SortedIntegers,
    Random,
    /// No matches, but few distinct bytes: all Huffman.
    Skewed,
    /// Codes of nearly one length, which are slow to fall into step.
    NearlyUniform,
    Runs,
    /// Long literals between short matches.
    Mixed,
    /// Copies from far back.
    Echoes,
    /// Bytes that read as long lengths wherever a parse starts.
    HighBytes,
}

pub const KINDS: [Kind; 9] = [
    Kind::Text,
    Kind::SortedIntegers,
    Kind::Random,
    Kind::Skewed,
    Kind::NearlyUniform,
    Kind::Runs,
    Kind::Mixed,
    Kind::Echoes,
    Kind::HighBytes,
];

pub fn generate(kind: Kind, size: usize, seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let words: Vec<Vec<u8>> = (0..300)
        .map(|_| (0..rng.usize(2..11)).map(|_| rng.lowercase() as u8).chain([b' ']).collect())
        .collect();
    let (mut bytes, mut counter) = (Vec::with_capacity(size), rng.u32(..) as u64);
    while bytes.len() < size {
        let mut random = |count: usize| (0..count).map(|_| rng.u8(..)).collect::<Vec<_>>();
        match kind {
            Kind::Text => bytes.extend(&words[rng.usize(..300) * rng.usize(..300) / 300]),
            Kind::SortedIntegers => {
                counter += rng.u64(..3);
                bytes.extend(counter.to_le_bytes());
            }
            Kind::Random => bytes.extend(random(64)),
            Kind::Skewed => bytes.push(rng.u8(..) & rng.u8(..) & rng.u8(..)),
            Kind::NearlyUniform => bytes.push(rng.u8(..130)),
            Kind::Runs => {
                let (pattern, limit) = (random(8), 1 << rng.u32(1..17));
                bytes.extend(pattern[..rng.usize(1..8)].iter().cycle().take(rng.usize(1..limit)));
            }
            Kind::Mixed => {
                let (literals, limit) = (random(6000), 6000 >> rng.u32(..9));
                bytes.extend(&literals[..rng.usize(..limit)]);
                bytes.extend(words[rng.usize(..3)].repeat(rng.usize(1..40)));
            }
            Kind::Echoes => {
                bytes.extend(random(9));
                let start = rng.usize(..bytes.len());
                bytes.extend_from_within(start..bytes.len().min(start + rng.usize(..400)));
            }
            Kind::HighBytes => {
                bytes.push([0xff, 0xff, 0xff, 0xf4, 0xfc, rng.u8(..)][rng.usize(..6)])
            }
        }
    }
    bytes.truncate(size);
    bytes
}

/// Flips, overwrites, removes or inserts a few bytes, half the time near the start.
pub fn mutate(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let reach = if rng.bool() { bytes.len().min(64) } else { bytes.len() };
        let Some(at) = rng.choice(0..reach) else { break };
        match rng.u8(..6) {
            0..3 => bytes[at] ^= 1 << rng.u8(..8),
            3 => bytes[at..].iter_mut().take(rng.usize(1..9)).for_each(|byte| *byte = 0xff),
            4 => drop(bytes.remove(at)),
            _ => bytes.insert(at, rng.u8(..)),
        }
    }
    bytes
}
