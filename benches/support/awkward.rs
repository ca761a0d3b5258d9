//! Valid streams that a decompressor tuned for ordinary data may be very slow on.

use std::io::Write;

use fastrand::Rng;
use flate2::write::GzEncoder;
use pagelift::Codec;

pub const PAGE_BYTES: usize = 1 << 20;
/// A page then has some two thousand blocks.
const TINY_BLOCK_BYTES: usize = 512;

fn compress(codec: Codec, bytes: &[u8], block_bytes: usize) -> Vec<u8> {
    let feed = |encoder: &mut dyn Write| {
        bytes
            .chunks(block_bytes)
            .try_for_each(|block| encoder.write_all(block).and_then(|()| encoder.flush()))
            .unwrap()
    };
    let mut out = Vec::new();
    match codec {
        Codec::Snappy => out = snap::raw::Encoder::new().compress_vec(bytes).unwrap(),
        Codec::Lz4 => out = lz4_flex::block::compress(bytes),
        Codec::Zstd => feed(&mut zstd::Encoder::new(&mut out, 3).unwrap().auto_finish()),
        _ => feed(&mut GzEncoder::new(&mut out, Default::default())),
    }
    out
}

fn page(mut extend: impl FnMut(&mut Vec<u8>, &mut Rng)) -> Vec<u8> {
    let (mut bytes, mut rng) = (Vec::new(), Rng::with_seed(0));
    while bytes.len() < PAGE_BYTES {
        extend(&mut bytes, &mut rng);
    }
    bytes.truncate(PAGE_BYTES);
    bytes
}

/// Eight literals, then copies of eight bytes that each have a four-byte offset.
fn snappy_with_long_offsets() -> Vec<u8> {
    let (mut stream, mut rng) = (b"\x80\x80\x40\x1cliterals".to_vec(), Rng::with_seed(0));
    for position in (8..PAGE_BYTES as u32).step_by(8) {
        stream.push(7 << 2 | 3);
        stream.extend(rng.u32(1..=position).to_le_bytes());
    }
    stream
}

/// Each stream's name and bytes. All decompress to [`PAGE_BYTES`].
pub fn streams(codec: Codec) -> Vec<(&'static str, Vec<u8>)> {
    let runs = page(|bytes, rng| bytes.extend(vec![rng.u8(..); rng.usize(..200_000)]));
    let mixed = page(|bytes, rng| {
        bytes.extend((0..rng.usize(100..5000)).map(|_| rng.u8(..)));
        (0..rng.usize(1..300)).for_each(|_| bytes.extend([rng.u8(..), 1, 2, 3, 4, 5]));
    });
    let words = page(|bytes, rng| bytes.extend(format!("word{} ", rng.u32(..200)).bytes()));
    let mut streams = vec![
        ("long runs", compress(codec, &runs, PAGE_BYTES)),
        ("long literals, short matches", compress(codec, &mixed, PAGE_BYTES)),
    ];
    match codec {
        Codec::Snappy => streams.push(("4-byte offsets", snappy_with_long_offsets())),
        Codec::Lz4 => {}
        _ => streams.push(("512-byte blocks", compress(codec, &words, TINY_BLOCK_BYTES))),
    }
    streams
}
