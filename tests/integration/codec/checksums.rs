//! Each checksum is verified when it is asked for, and only then.

use std::io::Write;

use pagelift::{Checksums, Codec, Fault};

use crate::support::compress::{assert_bytes, compress, decompress_checking};
use crate::support::data::{Kind, generate};
use crate::support::engine;

/// `input` is intact. A change to any of `places` is refused from the level `least` on.
fn check(codec: Codec, input: &[u8], original: &[u8], places: &[usize], least: Checksums) {
    let changed = |&place: &usize| {
        let mut input = input.to_vec();
        input[place] ^= 4;
        input
    };
    let inputs = places.iter().map(changed).chain([input.to_vec()]);
    let buffers: Vec<_> = inputs.map(|input| (input, original.len() + 7)).collect();
    let lower = if least == Checksums::All { Checksums::Standard } else { Checksums::Off };
    for checksums in [lower, least] {
        let results = decompress_checking(&engine(), codec, checksums, &buffers, |_, best| best);
        for (index, result) in results.iter().enumerate() {
            if checksums == least && index < places.len() {
                assert_eq!(result.as_ref().err(), Some(&Fault::ChecksumMismatch), "{codec} {index}")
            } else {
                assert_bytes(result, original, (codec, checksums, index))
            }
        }
    }
}

/// Buffers for one thread block, and one that is split.
fn originals() -> [Vec<u8>; 3] {
    [3, 5001, 450_003].map(|size| generate(Kind::Text, size, 0))
}

#[test]
fn gzip_and_zlib() {
    for original in originals() {
        let (gzip, zlib) =
            (compress(Codec::Gzip, 6, &original), compress(Codec::Zlib, 6, &original));
        check(
            Codec::Gzip,
            &gzip,
            &original,
            &[gzip.len() - 8, gzip.len() - 1],
            Checksums::Standard,
        );
        check(
            Codec::Zlib,
            &zlib,
            &original,
            &[zlib.len() - 4, zlib.len() - 1],
            Checksums::Standard,
        );
    }
}

#[test]
fn every_member_of_gzip() {
    for original in originals() {
        let members: Vec<_> = original
            .chunks(original.len() / 3)
            .map(|part| compress(Codec::Gzip, 6, part))
            .collect();
        let ends = [members[0].len(), members[0].len() + members[1].len()];
        check(
            Codec::Gzip,
            &members.concat(),
            &original,
            &[ends[0] - 3, ends[1] - 6],
            Checksums::Standard,
        );
    }
}

#[test]
fn every_frame_of_zstd() {
    let frame = |part: &[u8]| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
        encoder.include_checksum(true).and_then(|()| encoder.write_all(part)).unwrap();
        encoder.finish().unwrap()
    };
    for original in originals() {
        let frames: Vec<_> = original.chunks(original.len() / 2 + 1).map(frame).collect();
        let input = frames.concat();
        check(
            Codec::Zstd,
            &input,
            &original,
            &[frames[0].len() - 1, input.len() - 4],
            Checksums::All,
        );
    }
}

#[test]
fn the_header_blocks_and_content_of_an_lz4_frame() {
    for original in originals() {
        let input = compress(Codec::Lz4Frame, 7, &original);
        check(
            Codec::Lz4Frame,
            &input,
            &original,
            &[6, input.len() - 9, input.len() - 1],
            Checksums::All,
        );
    }
}
