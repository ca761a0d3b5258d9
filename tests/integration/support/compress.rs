//! The reference compressors, and one call of the batched decompressor.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use pagelift::{Checksums, Codec, Engine, Fault, StreamHandle};

pub const CODECS: [Codec; 8] = [
    Codec::Snappy,
    Codec::Lz4,
    Codec::Lz4Hadoop,
    Codec::Zstd,
    Codec::Gzip,
    Codec::Zlib,
    Codec::Deflate,
    Codec::Lz4Frame,
];

/// `effort` is from 0 to 9, and picks a level where the codec has them.
pub fn compress(codec: Codec, effort: u32, bytes: &[u8]) -> Vec<u8> {
    let (mut out, level) = (Vec::new(), Compression::new(effort));
    match codec {
        Codec::Snappy => out = snap::raw::Encoder::new().compress_vec(bytes).unwrap(),
        Codec::Lz4 => out = lz4_flex::block::compress(bytes),
        Codec::Lz4Hadoop => {
            for block in bytes.chunks(100_000) {
                out.extend((block.len() as u32).to_be_bytes());
                for chunk in block.chunks(30_000).map(lz4_flex::block::compress) {
                    out.extend((chunk.len() as u32).to_be_bytes().into_iter().chain(chunk));
                }
            }
        }
        Codec::Lz4Frame => {
            let frame = FrameInfo::new()
                .block_size(if effort < 8 { BlockSize::Max64KB } else { BlockSize::Max1MB })
                .block_mode([BlockMode::Linked, BlockMode::Independent][effort as usize % 2])
                .block_checksums(effort % 3 == 1)
                .content_checksum(effort > 2)
                .content_size(effort.is_multiple_of(4).then_some(bytes.len() as u64));
            let mut encoder = FrameEncoder::with_frame_info(frame, out);
            encoder.write_all(bytes).unwrap();
            out = encoder.finish().unwrap();
        }
        Codec::Zstd => {
            out = zstd::bulk::compress(bytes, [-7, -1, 1, 2, 3, 5, 9, 13, 17, 22][effort as usize])
                .unwrap()
        }
        Codec::Gzip => GzEncoder::new(&mut out, level).write_all(bytes).unwrap(),
        Codec::Zlib => ZlibEncoder::new(&mut out, level).write_all(bytes).unwrap(),
        Codec::Deflate => DeflateEncoder::new(&mut out, level).write_all(bytes).unwrap(),
        other => panic!("no compressor for {other}"),
    }
    out
}

pub type Decompressed = Result<Vec<u8>, Fault>;

/// Decompresses `(input, capacity)` pairs with the scratch that `pick(least, best)` chooses.
/// Buffers get every alignment, and the bytes around the outputs and the scratch must come back
/// untouched.
pub fn decompress_with(
    engine: &Engine,
    codec: Codec,
    buffers: &[(Vec<u8>, usize)],
    pick: impl Fn(u64, u64) -> u64,
) -> Vec<Decompressed> {
    decompress_checking(engine, codec, Checksums::All, buffers, pick)
}

pub fn decompress_checking(
    engine: &Engine,
    codec: Codec,
    checksums: Checksums,
    buffers: &[(Vec<u8>, usize)],
    pick: impl Fn(u64, u64) -> u64,
) -> Vec<Decompressed> {
    const GUARD: u8 = 0x5a;
    // Each input ends where its allocation ends, so that the emulator sees a read past it.
    let inputs: Vec<_> = buffers
        .iter()
        .map(|(input, _)| {
            let skew = input.len().next_multiple_of(64) - input.len();
            let memory = engine.upload(&[&vec![GUARD; skew], &input[..]].concat()).unwrap();
            (memory.span().slice(skew as u64..memory.len()), memory)
        })
        .collect();
    let mut end = 0;
    let mut place = |index: usize, bytes: u64| {
        end += 33 + index as u64 % 32 + bytes;
        end - bytes..end
    };
    let mut ranges: Vec<_> = buffers
        .iter()
        .enumerate()
        .map(|(index, (_, capacity))| place(index, *capacity as u64))
        .collect();
    let output = engine.upload(&vec![GUARD; place(0, 0).end as usize]).unwrap();
    let spans = inputs
        .iter()
        .zip(&ranges)
        .map(|((input, _), range)| (*input, output.span().slice(range.clone())));

    let batch = engine.decompression(codec, spans).unwrap().checksums(checksums);
    let scratch_bytes = pick(batch.min_scratch_bytes(), batch.scratch_bytes());
    let scratch = engine.upload(&vec![GUARD; scratch_bytes as usize + 2]).unwrap();
    // SAFETY: the spans are distinct, and their buffers outlive the wait.
    let results =
        unsafe { batch.launch(scratch.span().slice(1..scratch_bytes + 1), StreamHandle::DEFAULT) }
            .unwrap()
            .wait()
            .unwrap();

    let (output, scratch) = (output.to_host().unwrap(), scratch.to_host().unwrap());
    assert_eq!([scratch[0], scratch[scratch.len() - 1]], [GUARD; 2], "a write outside the scratch");
    let bytes = |start: u64, end: u64| &output[start as usize..end as usize];
    let decompressed = results
        .iter()
        .zip(&ranges)
        .map(|(result, range)| result.map(|size| bytes(range.start, range.start + size).to_vec()))
        .collect();
    ranges.insert(0, 0..0);
    ranges.push(output.len() as u64..0);
    assert!(
        ranges
            .windows(2)
            .all(|pair| bytes(pair[0].end, pair[1].start).iter().all(|&byte| byte == GUARD)),
        "a write outside the outputs"
    );
    decompressed
}

pub fn decompress(
    engine: &Engine,
    codec: Codec,
    buffers: &[(Vec<u8>, usize)],
) -> Vec<Decompressed> {
    decompress_with(engine, codec, buffers, |_, best| best)
}

pub fn decompress_one(codec: Codec, input: &[u8], capacity: usize) -> Decompressed {
    decompress(&super::engine(), codec, &[(input.to_vec(), capacity)]).remove(0)
}

/// Does not print megabytes on failure.
#[track_caller]
pub fn assert_bytes(actual: &Decompressed, expected: &[u8], what: impl std::fmt::Debug) {
    let actual = actual.as_ref().unwrap_or_else(|fault| panic!("{what:?}: {fault}"));
    let difference = actual.iter().zip(expected).position(|(a, b)| a != b);
    assert_eq!((difference, actual.len()), (None, expected.len()), "{what:?}");
}

pub fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
