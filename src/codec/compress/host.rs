//! Batched compression for the CPU device, by the usual libraries.

use std::io::{self, Read};

use flate2::Compression;
use flate2::bufread::{DeflateEncoder, GzEncoder, ZlibEncoder};

use crate::abi::compress::CompressFormat;

const ZSTD_LEVEL: i32 = 1;
/// The fastest level at which zlib-rs builds Huffman codes, as zlib does at level 1.
const DEFLATE_LEVEL: Compression = Compression::new(2);

/// Compresses `input` into `output`, which has the size of the codec's bound. Returns the bytes
/// written.
pub fn compress(format: CompressFormat, input: &[u8], output: &mut [u8]) -> io::Result<usize> {
    match format {
        CompressFormat::Snappy => Ok(snap::raw::Encoder::new().compress(input, output)?),
        CompressFormat::Zstd => zstd::bulk::compress_to_buffer(input, output, ZSTD_LEVEL),
        // The library wants more room than it can fill, so it gets a buffer of its own.
        CompressFormat::Lz4 => copy(&*lz4_flex::block::compress(input), output),
        // The library promises no bound as tight as ours, except for stored blocks.
        _ => deflate(format, DEFLATE_LEVEL, input, output)
            .or_else(|_| deflate(format, Compression::none(), input, output)),
    }
}

fn deflate(
    format: CompressFormat,
    level: Compression,
    input: &[u8],
    output: &mut [u8],
) -> io::Result<usize> {
    match format {
        CompressFormat::Gzip => copy(GzEncoder::new(input, level), output),
        CompressFormat::Zlib => copy(ZlibEncoder::new(input, level), output),
        _ => copy(DeflateEncoder::new(input, level), output),
    }
}

fn copy(mut compressed: impl Read, mut output: &mut [u8]) -> io::Result<usize> {
    io::copy(&mut compressed, &mut output).map(|written| written as usize)
}
