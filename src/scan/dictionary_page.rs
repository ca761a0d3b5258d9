//! The dictionary page of a chunk all of whose values come from it, as evidence for pruning. One
//! that is damaged counts as absent.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;

use super::body::open_on_host;
use super::chunk::Chunk;
use super::file::{ScannedFile, first_offset};
use super::header_reader::HeaderReader;
use crate::codec::Checksums;
use crate::error::{Error, Result};

/// The host opens a page of this stored size in less time than the device takes for a chunk.
const SMALL_BYTES: u64 = 32 << 10;
/// A larger one is worth it to save a request, up to most writers' limit.
const REMOTE_BYTES: u64 = 1 << 20;
const MAX_OPENED_BYTES: u32 = 4 << 20;

#[derive(Debug)]
pub struct DictionaryPage<'a> {
    file: &'a Arc<ScannedFile>,
    row_group: usize,
    leaf: usize,
    pub file_range: Range<u64>,
}

impl<'a> DictionaryPage<'a> {
    /// `None` unless the footer says that all data pages use it, and it is worth reading.
    pub fn of(file: &'a Arc<ScannedFile>, row_group: usize, leaf: usize) -> Option<Self> {
        let chunk = file.file.metadata().row_group(row_group).column(leaf);
        let encodings = chunk.page_encoding_stats_mask()?;
        let is_all = encodings.is_only(Encoding::RLE_DICTIONARY)
            || encodings.is_only(Encoding::PLAIN_DICTIONARY);
        let file_range = first_offset(chunk)..u64::try_from(chunk.data_page_offset()).ok()?;
        let max_bytes = if file.file.source.is_remote() { REMOTE_BYTES } else { SMALL_BYTES };
        let is_usable = is_all
            && (1..=max_bytes).contains(&file_range.end.saturating_sub(file_range.start))
            && file_range.end <= file.file.footer_start
            && !file.file.encrypted_leaves.contains(&leaf);
        is_usable.then_some(Self { file, row_group, leaf, file_range })
    }

    /// Whether any entry passes, as pages store it; true if that cannot be told.
    pub fn any(&self, passes: impl Fn(&[u8]) -> bool) -> Result<bool> {
        let open = self.file.file.source.open()?;
        let mut headers = HeaderReader::new(&open, self.file_range.end);
        let chunk = Chunk::dictionary_alone(
            self.file,
            &mut headers,
            self.row_group,
            self.leaf,
            self.file_range.start,
        )?;
        let Some(page) =
            chunk.dictionary.filter(|page| page.header.uncompressed_bytes <= MAX_OPENED_BYTES)
        else {
            return Ok(true);
        };
        match open_on_host(&chunk, &page, Checksums::default()) {
            Ok(body) => Ok(entries(&body, page.header.values, chunk.metadata())
                .is_none_or(|entries| entries.into_iter().any(passes))),
            Err(Error::Damaged { .. } | Error::Unsupported { .. }) => Ok(true),
            Err(other) => Err(other),
        }
    }
}

/// `None` unless the body is exactly so many PLAIN values.
fn entries<'a>(body: &'a Bytes, count: u32, chunk: &ColumnChunkMetaData) -> Option<Vec<&'a [u8]>> {
    let (mut rest, mut entries) = (&body[..], Vec::new());
    for _ in 0..count {
        let bytes = match chunk.column_type() {
            Physical::INT32 | Physical::FLOAT => 4,
            Physical::INT64 | Physical::DOUBLE => 8,
            Physical::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length().max(1) as usize,
            Physical::BYTE_ARRAY => {
                u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize
            }
            Physical::BOOLEAN | Physical::INT96 => return None,
        };
        entries.push(rest.split_off(..bytes)?);
    }
    rest.is_empty().then_some(entries)
}
