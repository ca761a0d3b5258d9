//! LZ4, Snappy, zstd and deflate.

use std::io::Read;
use std::iter::repeat;

use fastrand::Rng;
use flate2::read::DeflateDecoder;
use pagelift_pack::{Codec, ElementType};

use crate::support::*;

const CHUNK_BYTES: usize = 64 << 10;
const CODECS: [Codec; 4] = [Codec::Lz4, Codec::Snappy, Codec::Zstd, Codec::Deflate];

/// Literals and matches of many lengths and distances.
fn sequences(bytes: usize, rng: &mut Rng) -> Vec<u8> {
    let (mut data, longest) = (vec![rng.u8(..)], rng.u32(2..14));
    while data.len() < bytes {
        let [literals, length, distance] =
            [longest, longest, 17].map(|bits| rng.usize(..1 << bits) >> rng.u32(..=bits));
        data.extend(random_bytes(literals, rng));
        let start = data.len() - 1 - distance.min(data.len() - 1);
        (start..start + length).for_each(|at| data.push(data[at]));
    }
    data.truncate(bytes);
    data
}

#[test]
fn the_standard_libraries_read_the_devices_chunks() {
    let mut rng = rng();
    let sizes = (0..40).chain([8191, 8192, 8208, 8209, CHUNK_BYTES, CHUNK_BYTES + 1]);
    let mut inputs: Vec<_> = sizes.map(|bytes| vec![7; bytes]).collect();
    inputs.extend(
        (0..if on_card() { 300 } else { 25 })
            .map(|_| sequences(rng.usize(..2 * CHUNK_BYTES), &mut rng)),
    );
    inputs.push(
        [random_bytes(40_000, &mut rng), vec![0; 20_000], random_bytes(5000, &mut rng)].concat(),
    );
    // The emulator is slow on zstd and deflate, so there they get every fourth input.
    let codecs = |index| &CODECS[..if on_card() || index % 4 == 0 { 4 } else { 2 }];
    let cases = inputs.iter().enumerate();
    for (raw, &codec) in cases.flat_map(|(index, raw)| repeat(raw).zip(codecs(index))) {
        let (unpacked, [packed, _]) = both_ways(&builder(codec, ElementType::U8, raw), raw);
        assert!(unpacked == *raw);
        for (range, chunk) in chunk_ranges(&packed).into_iter().zip(raw.chunks(CHUNK_BYTES)) {
            let read = match codec {
                _ if range.len() == chunk.len() => packed[range].to_vec(),
                Codec::Lz4 => lz4_flex::block::decompress(&packed[range], chunk.len()).unwrap(),
                Codec::Zstd => zstd::decode_all(&packed[range]).unwrap(),
                Codec::Deflate => {
                    let mut read = Vec::new();
                    DeflateDecoder::new(&packed[range]).read_to_end(&mut read).unwrap();
                    read
                }
                _ => snap::raw::Decoder::new().decompress_vec(&packed[range]).unwrap(),
            };
            assert!(read == chunk);
        }
    }
}

#[test]
fn the_device_compresses_about_as_well_as_the_libraries() {
    let text = include_bytes!("../../../../LICENSE").to_vec();
    let mut rng = rng();
    let keys = narrowed(ElementType::I64, (0..20_000).map(|_| rng.u64(..100_000)));
    for (raw, codec) in
        [text, keys, pattern(30_000)].iter().flat_map(|raw| CODECS.map(|codec| (raw, codec)))
    {
        let mut builder = builder(codec, ElementType::U8, raw);
        if matches!(codec, Codec::Zstd | Codec::Deflate) {
            builder = builder.level(1);
        }
        let [ours, theirs] = assert_lossless(&builder, raw);
        assert!(
            ours < raw.len() && ours * 10 < theirs * 12,
            "{codec}: {ours} and {theirs} of {}",
            raw.len()
        );
    }
    let zeros = vec![0; 2 * CHUNK_BYTES];
    assert!(
        assert_lossless(&builder(Codec::Lz4, ElementType::U8, &zeros), &zeros)[0]
            < zeros.len() / 150
    );
}

#[test]
fn higher_levels_come_from_the_cpu_and_say_so() {
    let mut rng = rng();
    let raw = [pattern(20_000), random_bytes(2 * CHUNK_BYTES, &mut rng), sequences(9000, &mut rng)]
        .concat();
    for (codec, levels) in [(Codec::Zstd, [1, 19]), (Codec::Deflate, [1, 9])] {
        let [fast, small] = levels.map(|level| {
            let builder = builder(codec, ElementType::U8, &raw).level(level);
            let [on_device, on_cpu] = plans(&builder).map(|plan| plan.fallback_reason());
            assert_eq!(on_cpu, None);
            assert_eq!(
                on_device.is_some_and(|reason| reason.ends_with(&format!("level {level}"))),
                level > 1
            );
            let (unpacked, [ours, theirs]) = both_ways(&builder, &raw);
            assert!(unpacked == raw && (ours == theirs) == (level > 1), "{codec} at level {level}");
            ours.len()
        });
        assert!(small < fast && fast < raw.len());
    }
}
