//! Damaged streams give a fault or some bytes, and never affect their neighbours.

use fastrand::Rng;
use pagelift::{Codec, Fault};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::compress::{CODECS, assert_bytes, compress, decompress, decompress_one};
use crate::support::data::{KINDS, Kind, generate, mutate};
use crate::support::{cases, cpu_engine, engine, seed};

/// Where both we and the reference accept a damaged stream, we agree on its bytes.
fn check_damaged(codec: Codec, original: &[u8], input: &[u8], count: usize, rng: &mut Rng) {
    let mut buffers: Vec<_> = (0..count).map(|_| (mutate(input, rng), original.len())).collect();
    buffers.push((input.to_vec(), original.len()));
    let (ours, theirs) =
        (decompress(&engine(), codec, &buffers), decompress(&cpu_engine(), codec, &buffers));
    assert_bytes(&ours[count], original, "the intact buffer");
    for (index, pair) in ours.iter().zip(&theirs).enumerate() {
        if let (Ok(_), Ok(expected)) = pair {
            assert_bytes(pair.0, expected, (codec, index));
        }
    }
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn mutated(codec in select(&CODECS), kind in select(&KINDS), size in 1..30_000usize, effort in 0..10u32, seed: u64) {
        let original = generate(kind, size, seed);
        check_damaged(codec, &original, &compress(codec, effort, &original), 24, &mut Rng::with_seed(seed));
    }

    #[test]
    fn truncated(codec in select(&CODECS), kind in select(&KINDS), size in 1..30_000usize, effort in 0..10u32, seed: u64) {
        let (original, mut rng) = (generate(kind, size, seed), Rng::with_seed(seed));
        let input = compress(codec, effort, &original);
        let cuts = [1, input.len() - 1, rng.usize(1..input.len()), rng.usize(1..input.len())];
        for result in decompress(&engine(), codec, &cuts.map(|cut| (input[..cut].to_vec(), size))) {
            // LZ4 has no end mark, so a cut between two sequences only shows in the size.
            let is_lz4 = matches!(codec, Codec::Lz4 | Codec::Lz4Hadoop);
            prop_assert!(result.is_err() || result.is_ok_and(|bytes| is_lz4 && bytes.len() < size));
        }
    }
}

#[test]
fn mutated_while_split() {
    let (original, mut rng) = (generate(Kind::Text, 600_000, seed()), Rng::with_seed(seed()));
    for codec in [Codec::Snappy, Codec::Lz4, Codec::Zstd, Codec::Deflate] {
        check_damaged(codec, &original, &compress(codec, 4, &original), 5, &mut rng);
    }
}

#[test]
fn an_output_that_is_one_byte_short() {
    for codec in CODECS.into_iter().filter(|&codec| codec != Codec::Lz4Hadoop) {
        for size in [1, 5000, 600_000] {
            let input = compress(codec, 4, &generate(Kind::Text, size, 0));
            assert_eq!(
                decompress_one(codec, &input, size - 1),
                Err(Fault::OutputTooSmall),
                "{codec} {size}"
            );
        }
    }
}

#[test]
fn each_fault_has_its_name() {
    let cases: [(Codec, &[u8], Fault); 14] = [
        (Codec::Snappy, b"\xff\xff\xff\xff\xff\x01", Fault::BadHeader),
        (Codec::Snappy, b"\x05\x00a\x01\x02", Fault::BadOffset),
        (Codec::Snappy, b"\x05\x00a\x01\x00", Fault::BadOffset),
        (Codec::Snappy, b"\x02\x00a", Fault::SizeMismatch),
        (Codec::Snappy, b"\x05\xfc\xff\xff\xff\xff", Fault::Truncated),
        (Codec::Lz4, b"\x10a\x02\x00\x00", Fault::BadOffset),
        (Codec::Lz4, b"\xf0\xff\xff", Fault::Truncated),
        (Codec::Zstd, b"not zstd", Fault::BadHeader),
        (Codec::Zstd, b"\x28\xb5\x2f\xfd\x21\x07\x00\x01\x00\x00", Fault::NeedsDictionary),
        (Codec::Zstd, b"\x28\xb5\x2f\xfd\x20\x02\x09\x00\x00a", Fault::SizeMismatch),
        (
            Codec::Zstd,
            b"\x28\xb5\x2f\xfd\x20\x0e\x2d\x00\x00\x21a\x02\xfc\x01",
            Fault::BadCodeTable,
        ),
        (Codec::Zlib, b"\x78\x20\x00\x00\x00\x00\x03\x00", Fault::NeedsDictionary),
        (Codec::Deflate, b"\x07", Fault::BadHeader),
        (Codec::Deflate, b"\x03\x02\x00", Fault::BadOffset),
    ];
    for (codec, input, fault) in cases {
        assert_eq!(decompress_one(codec, input, 100), Err(fault), "{codec} {input:x?}");
    }
}
