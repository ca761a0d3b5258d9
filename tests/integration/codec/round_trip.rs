//! What the reference crates compress comes back exactly.

use pagelift::Codec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::compress::{CODECS, assert_bytes, compress, decompress, decompress_with};
use crate::support::data::{KINDS, generate};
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
