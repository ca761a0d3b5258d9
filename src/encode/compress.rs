//! Compresses pages: on the device where its kernels reach the codec's level, and else on the host.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::GzEncoder;
use parquet::basic::Compression;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::piece::{EncodedPage, EncodedPiece};
use crate::array::{Copies, DeviceSpan};
use crate::codec::{Codec, compress_all};
use crate::error::{Error, Result};
use pagelift_device::{HostPool, Stream};

/// `None` if the pages stay as they are on the device.
pub fn device_codec(compression: Compression) -> Option<Codec> {
    match compression {
        Compression::SNAPPY => Some(Codec::Snappy),
        Compression::LZ4_RAW => Some(Codec::Lz4),
        Compression::ZSTD(level) if level.compression_level() <= 1 => Some(Codec::Zstd),
        Compression::GZIP(level) if level.compression_level() == 1 => Some(Codec::Gzip),
        _ => None,
    }
}

/// Returns each page's body in host memory. [`compress_on_host`] is still due for some codecs.
///
/// # Safety
/// The pages are memory of the stream's device, which has been lent scratch.
pub unsafe fn compress_pages(
    pages: &[(DeviceSpan, Compression)],
    stream: &Stream,
    pool: &HostPool,
) -> Result<Vec<Bytes>> {
    let mut spans: Vec<_> = pages.iter().map(|(span, _)| *span).collect();
    for codec in [Codec::Snappy, Codec::Lz4, Codec::Zstd, Codec::Gzip] {
        let places = Vec::from_iter(
            (0..pages.len()).filter(|&place| device_codec(pages[place].1) == Some(codec)),
        );
        if places.is_empty() {
            continue;
        }
        let bound = |&place: &usize| codec.max_compressed_bytes(spans[place].len());
        // The lease keeps this memory until the wave ends.
        let mut next = stream.allocate(places.iter().map(bound).sum())?.address();
        let pairs = Vec::from_iter(places.iter().map(|place| {
            let output = DeviceSpan::new(next, bound(place));
            next += output.len();
            (spans[*place], output)
        }));
        // SAFETY: each output has just been given its bound, the caller vouches for the inputs, and
        // the sizes are on the host.
        let sizes = unsafe { stream.reusing_scratch(|| compress_all(codec, &pairs, stream)) }?;
        for ((place, (_, output)), bytes) in places.into_iter().zip(pairs).zip(sizes) {
            spans[place] = output.slice(0..bytes);
        }
    }

    let mut copies = Copies::new(stream);
    let joined = copies.join_bytes(spans.iter().copied());
    let mut block = pool.take(joined.len() as usize)?;
    // SAFETY: the spans are the caller's or the lease's, and the block has room for them all.
    stream.settle(|| unsafe {
        copies.launch(stream)?;
        Ok::<_, Error>(
            stream
                .start_download(&mut block.as_mut_slice()[..joined.len() as usize], joined.ptr())?,
        )
    })?;
    let mut rest = Bytes::from_owner(block);
    Ok(spans.iter().map(|span| rest.split_to(span.len() as usize)).collect())
}

/// Compresses the pages that the device has left as they were.
pub fn compress_on_host(
    piece: &mut EncodedPiece,
    compression: Compression,
    threads: &ThreadPool,
) -> Result<()> {
    if compression == Compression::UNCOMPRESSED || device_codec(compression).is_some() {
        return Ok(());
    }
    piece.is_from_host = true;
    let compress =
        |page: &mut EncodedPage| compressed(&page.body, compression).map(|body| page.body = body);
    threads.install(|| piece.pages.par_iter_mut().try_for_each(compress))
}

pub fn compressed(body: &[u8], compression: Compression) -> Result<Bytes> {
    compress_page(body, compression)
        .map(Bytes::from)
        .map_err(|error| Error::Internal(error.to_string()))
}

/// Compresses a page with the codec's own library.
pub fn compress_page(body: &[u8], compression: Compression) -> io::Result<Vec<u8>> {
    const BROTLI_WINDOW_BITS: u32 = 22;
    match compression {
        Compression::UNCOMPRESSED => Ok(body.to_vec()),
        Compression::SNAPPY => Ok(snap::raw::Encoder::new().compress_vec(body)?),
        Compression::LZ4_RAW => Ok(lz4_flex::block::compress(body)),
        Compression::ZSTD(level) => zstd::bulk::compress(body, level.compression_level()),
        Compression::GZIP(level) => {
            let mut encoder =
                GzEncoder::new(Vec::new(), flate2::Compression::new(level.compression_level()));
            encoder.write_all(body).and_then(|()| encoder.finish())
        }
        Compression::BROTLI(level) => {
            let mut encoder = brotli::CompressorWriter::new(
                Vec::new(),
                0,
                level.compression_level(),
                BROTLI_WINDOW_BITS,
            );
            encoder.write_all(body).map(|()| encoder.into_inner())
        }
        Compression::LZ4 | Compression::LZO => {
            Err(io::Error::other(format!("{compression} is not written")))
        }
    }
}
