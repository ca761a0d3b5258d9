//! The bytes of a page, and who decompresses them.

use std::io::Read;
use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Compression;

use super::chunk::{Chunk, Page};
use crate::abi::fault::Fault;
use crate::codec::{Checksums, Codec, decompress_on_host};
use crate::error::Result;

/// The part of a page that may be compressed.
#[derive(Debug, Clone)]
pub struct Body {
    /// `None` if it reaches the device uncompressed.
    pub codec: Option<Codec>,
    pub file_range: Range<u64>,
    /// After decompression.
    pub bytes: u32,
    /// Whether it is staged from [`open_on_host`], and not from the file.
    pub is_host: bool,
}

impl Body {
    pub fn of(chunk: &Chunk, page: &Page) -> Result<Self> {
        page.check_fetched()?;
        let (header, is_host) = (&page.header, needs_host(chunk));
        let codec = codec_of(chunk, page)?.filter(|_| !is_host);
        let stored_bytes = header.compressed_bytes - header.level_bytes();
        let bytes = if codec.is_some() || is_host {
            header.uncompressed_bytes - header.level_bytes()
        } else {
            stored_bytes
        };
        let end = page.file_range().end;
        // Writers disagree on how to compress nothing.
        Ok(Self {
            codec: codec.filter(|_| bytes > 0),
            file_range: end - u64::from(stored_bytes)..end,
            bytes,
            is_host,
        })
    }
}

/// Whether the chunk's pages are decrypted or decompressed on the host.
pub fn needs_host(chunk: &Chunk) -> bool {
    chunk.cipher.is_some() || matches!(chunk.metadata().compression(), Compression::BROTLI(_))
}

fn codec_of(chunk: &Chunk, page: &Page) -> Result<Option<Codec>> {
    Ok(match chunk.compression_of(page) {
        Compression::UNCOMPRESSED | Compression::BROTLI(_) => None,
        Compression::SNAPPY => Some(Codec::Snappy),
        Compression::GZIP(_) => Some(Codec::Gzip),
        Compression::LZ4 => Some(Codec::Lz4Hadoop),
        Compression::LZ4_RAW => Some(Codec::Lz4),
        Compression::ZSTD(_) => Some(Codec::Zstd),
        Compression::LZO => {
            return Err(chunk.unsupported("is compressed with LZO, which is not supported".into()));
        }
    })
}

/// Reads all that follows a page's header, and compares it with its CRC if it has one.
fn read_checked(chunk: &Chunk, page: &Page, checksums: Checksums) -> Result<Bytes> {
    page.check_fetched()?;
    let stored = chunk.file.file.source.open()?.read(page.stored_range())?;
    match page.header.crc {
        Some(crc) if checksums != Checksums::Off && crc32fast::hash(&stored) != crc => {
            Err(chunk.damaged(Some(page.number), Fault::PageChecksumMismatch))
        }
        _ => Ok(stored),
    }
}

/// A page's V2 levels and its body, decrypted and decompressed.
pub fn open_on_host(chunk: &Chunk, page: &Page, checksums: Checksums) -> Result<Bytes> {
    let damaged = |fault| chunk.damaged(Some(page.number), fault);
    let mut stored = read_checked(chunk, page, checksums)?;
    if let Some(cipher) = &chunk.cipher {
        let opened = cipher.open_page(chunk.data_page_ordinal(page.number), &stored);
        stored = opened.ok_or_else(|| damaged(Fault::NotAuthentic))?.into();
    }
    let (levels, input) = stored
        .split_at_checked(page.header.level_bytes() as usize)
        .ok_or_else(|| damaged(Fault::BadLevels))?;
    let (mut opened, size) = (levels.to_vec(), page.header.uncompressed_bytes as usize);
    match (codec_of(chunk, page)?, chunk.compression_of(page)) {
        _ if size == levels.len() => {}
        (Some(codec), _) => {
            // Unlike `resize`, this touches no page that the data does not reach.
            opened = vec![0; size];
            opened[..levels.len()].copy_from_slice(levels);
            let written =
                decompress_on_host(codec, input, &mut opened[levels.len()..]).map_err(damaged)?;
            opened.truncate(levels.len() + written);
        }
        (None, Compression::BROTLI(_)) => {
            const INPUT_BUFFER_BYTES: usize = 64 << 10;
            let mut decoder = brotli::Decompressor::new(input, INPUT_BUFFER_BYTES)
                .take((size - levels.len()) as u64 + 1);
            decoder.read_to_end(&mut opened).map_err(|_| damaged(Fault::Corrupt))?;
        }
        (None, _) if stored.len() == size => return Ok(stored),
        (None, _) => opened.extend(input),
    }
    if opened.len() == size { Ok(opened.into()) } else { Err(damaged(Fault::SizeMismatch)) }
}
