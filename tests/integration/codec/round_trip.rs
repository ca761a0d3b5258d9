//! What the reference crates compress comes back exactly.

use pagelift::Codec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::compress::{CODECS, assert_bytes, compress, decompress, decompress_with};
use crate::support::data::{KINDS, Kind, generate};
use crate::support::{cases, cpu_engine, engine, seed};

/// Small sizes, and those around the kernels' windows and tiles and the codecs' blocks.
fn awkward_size() -> impl Strategy<Value = usize> {
    let near = (select(vec![4096, 7680, 8192, 32_768, 65_536, 131_072]), 0..34usize)
        .prop_map(|(size, step)| size + step - 17);
    prop_oneof![0..70usize, 0..3000usize, near, 0..200_000usize]
}

proptest! {
    #![proptest_config(cases(120))]

    #[test]
    fn any_batch(
        codec in select(&CODECS),
        specs in prop::collection::vec((select(&KINDS), awkward_size(), 0..10u32, any::<u64>(), 0..2usize), 1..6),
    ) {
        let originals: Vec<_> = specs.iter().map(|&(kind, size, _, seed, _)| generate(kind, size, seed)).collect();
        let buffers: Vec<_> = specs.iter().zip(&originals)
            .map(|(&(_, size, effort, _, spare), bytes)| (compress(codec, effort, bytes), size + 999 * spare))
            .collect();
        for engine in [engine(), cpu_engine()] {
            for ((result, original), spec) in decompress(&engine, codec, &buffers).iter().zip(&originals).zip(&specs) {
                assert_bytes(result, original, (codec, spec));
            }
        }
    }
}

/// A lone large buffer is split over many thread blocks, in one window of cells or in several.
fn large_buffers(codec: Codec) {
    for (index, kind) in KINDS.into_iter().enumerate() {
        let original = generate(kind, 1_300_000 + index, seed());
        let buffer =
            [(compress(codec, 4 + index as u32 % 3, &original), original.len() + index % 2 * 5000)];
        let scratch = |least, best| [best, least + (best - least) * 2 / 3][index / 2 % 2];
        assert_bytes(&decompress_with(&engine(), codec, &buffer, scratch)[0], &original, kind);
    }
}

#[test]
fn large_snappy() {
    large_buffers(Codec::Snappy);
}

#[test]
fn large_lz4() {
    large_buffers(Codec::Lz4);
}

#[test]
fn large_zstd() {
    large_buffers(Codec::Zstd);
}

#[test]
fn large_gzip() {
    large_buffers(Codec::Gzip);
}

#[test]
fn large_lz4_frames() {
    large_buffers(Codec::Lz4Frame);
}

fn assert_zstd_round_trip(level: i32, original: &[u8]) {
    let buffer = [(zstd::bulk::compress(original, level).unwrap(), original.len())];
    assert_bytes(&decompress(&engine(), Codec::Zstd, &buffer)[0], original, level);
}

/// A far offset, two long lengths and three rare symbols take more than 64 bits.
#[test]
fn a_zstd_sequence_longer_than_the_window_of_bits() {
    let (far, text) = (generate(Kind::Random, 9 << 17, 1), generate(Kind::Text, 60_000, 2));
    let literals = generate(Kind::Random, 33_000, 3);
    let (before, after) = text.split_at(40_000);
    assert_zstd_round_trip(12, &[&far, before, &literals, &far[..33_000], after].concat());
}

/// With a sequence for every four bytes, the workspace only has a checkpoint for every two threads.
#[test]
fn zstd_sequences_too_dense_for_close_checkpoints() {
    let values = generate(Kind::Random, 50_001, 4).into_iter().map(|low| [low, 1, 2, 3]);
    assert_zstd_round_trip(19, &values.flatten().collect::<Vec<_>>());
    let words = generate(Kind::Random, 1 << 10, 5);
    let picks = generate(Kind::Random, 50_001, 6).into_iter();
    let picked = picks.flat_map(|pick| &words[4 * usize::from(pick)..][..4]);
    assert_zstd_round_trip(19, &picked.copied().collect::<Vec<_>>());
}
