//! Batched decompression for the CPU device, by the usual libraries.

use std::cell::RefCell;
use std::io::Read;
use std::ptr::with_exposed_provenance_mut;
use std::slice;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use zstd::zstd_safe::DCtx;
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;

use super::Codec;
use crate::abi::fault::Fault;
use crate::array::DeviceSpan;

/// The bytes of an input and an output of the CPU device.
///
/// # Safety
/// For `'a`, both spans are valid host memory, nothing writes to the input, and nothing else uses
/// the output.
pub unsafe fn slices<'a>(input: DeviceSpan, output: DeviceSpan) -> (&'a [u8], &'a mut [u8]) {
    // An empty span may have any address, but a slice's is never null.
    let start = |span: DeviceSpan| {
        with_exposed_provenance_mut(if span.is_empty() { 1 } else { span.address() as usize })
    };
    // SAFETY: the caller keeps the spans valid and unshared, and neither start is null.
    unsafe {
        (
            slice::from_raw_parts(start(input), input.len() as usize),
            slice::from_raw_parts_mut(start(output), output.len() as usize),
        )
    }
}

/// Decompresses `input` into `output`, and returns the bytes written.
pub fn decompress(codec: Codec, input: &[u8], output: &mut [u8]) -> Result<usize, Fault> {
    if input.is_empty() {
        return Ok(0);
    }
    match codec {
        Codec::Snappy => {
            snap::raw::Decoder::new().decompress(input, output).map_err(|error| match error {
                snap::Error::BufferTooSmall { .. } => Fault::OutputTooSmall,
                _ => Fault::Corrupt,
            })
        }
        Codec::Lz4 => lz4(input, output),
        Codec::Lz4Hadoop => hadoop_lz4(input, output).map_or_else(|| lz4(input, output), Ok),
        Codec::Lz4Frame => read_all(lz4_flex::frame::FrameDecoder::new(input), output),
        Codec::Zstd => zstd(input, output),
        Codec::Gzip => read_all(MultiGzDecoder::new(input), output),
        Codec::Zlib => read_all(ZlibDecoder::new(input), output),
        Codec::Deflate => read_all(DeflateDecoder::new(input), output),
    }
}

fn zstd(input: &[u8], output: &mut [u8]) -> Result<usize, Fault> {
    thread_local!(static CONTEXT: RefCell<DCtx<'static>> = DCtx::create().into());
    // The library returns the negative of an error's number.
    CONTEXT.with_borrow_mut(|context| context.decompress(output, input)).map_err(|code| match code
        .wrapping_neg()
    {
        code if code == ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize => {
            Fault::OutputTooSmall
        }
        code if code == ZSTD_ErrorCode::ZSTD_error_checksum_wrong as usize => {
            Fault::ChecksumMismatch
        }
        _ => Fault::Corrupt,
    })
}

fn lz4(input: &[u8], output: &mut [u8]) -> Result<usize, Fault> {
    lz4_flex::block::decompress_into(input, output).map_err(|error| match error {
        lz4_flex::block::DecompressError::OutputTooSmall { .. } => Fault::OutputTooSmall,
        _ => Fault::Corrupt,
    })
}

/// A block is its decompressed size, then chunks that each start with their compressed size.
fn hadoop_lz4(mut input: &[u8], output: &mut [u8]) -> Option<usize> {
    let read_size = |input: &mut &[u8]| {
        Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?) as usize)
    };
    let mut written = 0;
    while !input.is_empty() {
        let block_end = written + read_size(&mut input)?;
        while written < block_end {
            let chunk_bytes = read_size(&mut input)?;
            written +=
                lz4(input.split_off(..chunk_bytes)?, output.get_mut(written..block_end)?).ok()?;
        }
    }
    Some(written)
}

fn read_all(mut decoder: impl Read, mut output: &mut [u8]) -> Result<usize, Fault> {
    match std::io::copy(&mut decoder, &mut output) {
        Ok(written) => Ok(written as usize),
        Err(error) if error.kind() == std::io::ErrorKind::WriteZero => Err(Fault::OutputTooSmall),
        Err(_) => Err(Fault::Corrupt),
    }
}
