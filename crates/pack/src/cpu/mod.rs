//! Every codec on the CPU, with a task for each chunk.

mod bitplane;
mod cascaded;
mod planes;
pub mod zfp;
mod zfp_block;

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use flate2::write::DeflateEncoder;
use pagelift::internal::decompress_on_host;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::format::container::Container;
use crate::format::{Codec, Passes};

/// What a compressor may choose, and its header does not say.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tuning {
    pub passes: Option<Passes>,
    pub level: Option<u32>,
}

impl Tuning {
    /// With the passes that a sample of `raw` chooses, unless they were given.
    pub fn settled(self, container: &Container, raw: &[u8]) -> Self {
        let sampled =
            || (container.codec == Codec::Cascaded).then(|| cascaded::choose(container, raw));
        Self { passes: self.passes.or_else(sampled), ..self }
    }
}

/// The reader's decompressor for a codec that takes bytes.
pub fn byte_codec(codec: Codec) -> pagelift::Codec {
    match codec {
        Codec::Lz4 => pagelift::Codec::Lz4,
        Codec::Snappy => pagelift::Codec::Snappy,
        Codec::Zstd => pagelift::Codec::Zstd,
        _ => pagelift::Codec::Deflate,
    }
}

fn encode(container: &Container, tuning: Tuning, raw: &[u8]) -> io::Result<Vec<u8>> {
    match (container.codec, tuning.passes) {
        (Codec::Lz4, _) => Ok(lz4_flex::block::compress(raw)),
        (Codec::Snappy, _) => Ok(snap::raw::Encoder::new().compress_vec(raw)?),
        (Codec::Zstd, _) => zstd::bulk::compress(raw, tuning.level.unwrap_or(0) as i32),
        (Codec::Deflate, _) => {
            let level = tuning.level.map(flate2::Compression::new).unwrap_or_default();
            let mut encoder = DeflateEncoder::new(Vec::new(), level);
            encoder.write_all(raw).and_then(|()| encoder.finish())
        }
        (Codec::Cascaded, Some(passes)) => {
            Ok(cascaded::encode(container.element_type, passes, raw))
        }
        _ => Ok(bitplane::encode(container, raw)),
    }
}

/// What is stored for each chunk of `raw`. `tuning` has been settled.
pub fn compress<'a>(
    container: &Container,
    tuning: Tuning,
    raw: &'a [u8],
) -> Result<Vec<Cow<'a, [u8]>>> {
    let store = |chunk: &'a [u8]| {
        let encoded = encode(container, tuning, chunk)
            .map_err(|error| pagelift::Error::Internal(error.to_string()))?;
        Ok(if encoded.len() < chunk.len() { encoded.into() } else { chunk.into() })
    };
    raw.par_chunks(container.chunk_bytes() as usize).map(store).collect()
}

fn decode(container: &Container, stored: &[u8], raw: &mut [u8]) -> Option<()> {
    match container.codec {
        _ if stored.len() == raw.len() => raw.copy_from_slice(stored),
        Codec::Cascaded => cascaded::decode(container.element_type, stored, raw)?,
        Codec::Bitplane => bitplane::decode(container, stored, raw)?,
        codec => decompress_on_host(byte_codec(codec), stored, raw)
            .ok()
            .filter(|&bytes| bytes == raw.len())
            .map(drop)?,
    }
    Some(())
}

/// `raw` has the size of these chunks.
pub fn decompress(
    container: &Container,
    packed: &[u8],
    chunks: Range<u64>,
    raw: &mut [u8],
) -> Result<()> {
    let failure = |(place, own): (usize, &mut [u8])| {
        let chunk = chunks.start + place as u64;
        let decoded = container
            .chunk(packed, chunk)
            .and_then(|stored| decode(container, stored, own).ok_or(Error::Corrupt { chunk }));
        decoded.err()
    };
    raw.par_chunks_mut(container.chunk_bytes() as usize)
        .enumerate()
        .find_map_first(failure)
        .map_or(Ok(()), Err)
}
