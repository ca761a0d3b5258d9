//! Valid streams that the usual compressors do not write.

use std::io::Write;

use fastrand::Rng;
use flate2::write::DeflateEncoder;
use flate2::{Compression, GzBuilder};
use pagelift::Codec;
use zstd::stream::raw::CParameter;

use crate::support::compress::{assert_bytes, compress, decompress_one, decompress_with, varint};
use crate::support::data::{Kind, generate};
use crate::support::engine;

#[track_caller]
fn assert_gives(codec: Codec, input: &[u8], expected: &[u8]) {
    assert_bytes(&decompress_one(codec, input, expected.len()), expected, codec);
}

#[test]
fn snappy_with_every_element_form() {
    let (mut rng, mut elements, mut expected) = (Rng::with_seed(1), vec![0, 7], vec![7u8]);
    while expected.len() < 400_000 {
        let (length, form) = (rng.usize(1..=64), rng.usize(..7));
        if let length_bytes @ 1..=4 = form {
            let literals = generate(Kind::Random, length, rng.u64(..));
            elements.push((59 + length_bytes as u8) << 2);
            elements.extend(&(length as u32 - 1).to_le_bytes()[..length_bytes]);
            elements.extend(&literals);
            expected.extend(literals);
        } else {
            let offset = rng.usize(1..=expected.len());
            elements.push((length as u8 - 1) << 2 | 3);
            elements.extend((offset as u32).to_le_bytes());
            (0..length).for_each(|_| expected.push(expected[expected.len() - offset]));
        }
    }
    let buffer = [([varint(expected.len() as u64), elements].concat(), expected.len())];
    // Its fragments are not independent. The second scratch has room for spans, but not for cells.
    for spare in [u64::MAX, 4000] {
        let scratch = |least: u64, best| least.saturating_add(spare).min(best);
        assert_bytes(
            &decompress_with(&engine(), Codec::Snappy, &buffer, scratch)[0],
            &expected,
            spare,
        );
    }
}

#[test]
fn lz4_with_hundreds_of_length_bytes() {
    let text = generate(Kind::Text, 5000, 0);
    let expected =
        [&text[..], &generate(Kind::Random, 60_000, 0), &text, &[9; 300_000], &text].concat();
    assert_gives(Codec::Lz4, &compress(Codec::Lz4, 0, &expected), &expected);
}

#[test]
fn hadoop_lz4_falls_back_to_a_bare_block() {
    let expected = generate(Kind::Text, 20_000, 0);
    assert_gives(Codec::Lz4Hadoop, &compress(Codec::Lz4, 0, &expected), &expected);
}

/// Ends a block after every `block_bytes`, and declares no size.
fn zstd_stream(bytes: &[u8], block_bytes: usize, parameters: &[CParameter]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
    parameters.iter().for_each(|&parameter| encoder.set_parameter(parameter).unwrap());
    bytes
        .chunks(block_bytes)
        .for_each(|block| encoder.write_all(block).and_then(|()| encoder.flush()).unwrap());
    encoder.finish().unwrap()
}

#[test]
fn zstd_with_several_and_skippable_frames() {
    let parts =
        [Kind::Text, Kind::Runs, Kind::SortedIntegers].map(|kind| generate(kind, 300_000, 0));
    let skippable = b"\x5e\x2a\x4d\x18\x03\x00\x00\x00abc".to_vec();
    let frames = [
        skippable.clone(),
        compress(Codec::Zstd, 4, &parts[0]),
        compress(Codec::Zstd, 4, &[]),
        zstd_stream(
            &parts[1],
            50_000,
            &[CParameter::ChecksumFlag(true), CParameter::WindowLog(10)],
        ),
        compress(Codec::Zstd, 8, &parts[2]),
        skippable,
    ];
    assert_gives(Codec::Zstd, &frames.concat(), &parts.concat());
    assert_gives(
        Codec::Zstd,
        &[&frames[1][..], &frames[0], &frames[4]].concat(),
        &[&parts[0][..], &parts[2]].concat(),
    );
}

#[test]
fn zstd_with_a_large_window() {
    let start = generate(Kind::Text, 50_000, 0);
    let expected = [&start[..], &vec![0; 3 << 20], &start].concat();
    let parameters = [CParameter::WindowLog(30), CParameter::EnableLongDistanceMatching(true)];
    assert_gives(Codec::Zstd, &zstd_stream(&expected, usize::MAX, &parameters), &expected);
}

#[test]
fn zstd_with_tiny_blocks_that_reuse_tables() {
    for (block_bytes, size) in [(7, 2000), (300, 100_000), (2500, 700_000), (9000, 700_000)] {
        let expected = generate(Kind::Text, size, 0);
        assert_gives(
            Codec::Zstd,
            &zstd_stream(&expected, block_bytes, &[CParameter::CompressionLevel(12)]),
            &expected,
        );
    }
}

#[test]
fn zstd_with_rle_literals_and_tables() {
    // Four literals `a`, and two sequences of two literals and a match of 5 at repeat offset 1.
    let frame = b"\x28\xb5\x2f\xfd\x20\x0e\x45\x00\x00\x21a\x02\x54\x02\x00\x02\x01";
    assert_eq!(zstd::decode_all(&frame[..]).unwrap(), [b'a'; 14]);
    assert_gives(Codec::Zstd, frame, &[b'a'; 14]);
}

#[test]
fn gzip_with_several_members_and_optional_fields() {
    let parts = [Kind::Text, Kind::Random, Kind::Skewed].map(|kind| generate(kind, 400_000, 0));
    let builder = GzBuilder::new().filename("a name").comment("a comment").extra(vec![0; 300]);
    let mut decorated = builder.write(Vec::new(), Compression::best());
    decorated.write_all(&parts[0]).unwrap();
    let members = [
        decorated.finish().unwrap(),
        compress(Codec::Gzip, 6, &[]),
        compress(Codec::Gzip, 0, &parts[1]),
        compress(Codec::Gzip, 6, &parts[2]),
    ];
    assert_gives(Codec::Gzip, &members.concat(), &parts.concat());
}

#[test]
fn deflate_with_tiny_fixed_and_empty_stored_blocks() {
    let expected = generate(Kind::Text, 30_000, 0);
    for block_bytes in [90, 1500] {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
        expected
            .chunks(block_bytes)
            .for_each(|block| encoder.write_all(block).and_then(|()| encoder.flush()).unwrap());
        assert_gives(Codec::Deflate, &encoder.finish().unwrap(), &expected);
    }
}

#[test]
fn deflate_whose_stored_blocks_hold_deflate() {
    // The search for block starts finds true-looking headers here, and every one is wrong.
    let (text, mut encoder) =
        (generate(Kind::Text, 900_000, 0), DeflateEncoder::new(Vec::new(), Compression::default()));
    let expected = [&text[..], &compress(Codec::Deflate, 6, &text), &text].concat();
    encoder.write_all(&expected).unwrap();
    assert_gives(Codec::Deflate, &encoder.finish().unwrap(), &expected);
}
