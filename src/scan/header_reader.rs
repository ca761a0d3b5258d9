//! Reads page headers through a window of a file, which is small unless the pages are.

use std::ops::Range;

use super::encryption::ChunkCipher;
use crate::abi::fault::Fault;
use crate::error::Result;
use crate::format::PageHeader;
use crate::format::limits::MAX_HEADER_BYTES;
use crate::format::thrift::ThriftError;
use crate::io::OpenSource;

/// Enough for a header with the usual statistics.
const HEADER_READ_BYTES: u64 = 512;
/// Pages smaller than this are passed by reading several at once.
const SMALL_PAGE_BYTES: u64 = 4 << 10;
const SMALL_PAGES_READ_BYTES: u64 = 32 << 10;

pub struct HeaderReader<'a> {
    pub source: &'a OpenSource<'a>,
    end: u64,
    /// Where the pages are expected to end. Nothing further is read on a guess.
    pub likely_end: u64,
    window: Vec<u8>,
    window_start: u64,
    last_offset: Option<u64>,
}

impl<'a> HeaderReader<'a> {
    pub fn new(source: &'a OpenSource<'a>, end: u64) -> Self {
        Self {
            source,
            end,
            likely_end: end,
            window: Vec::new(),
            window_start: 0,
            last_offset: None,
        }
    }

    /// Reads a range at once, in which the next headers are expected.
    pub fn load(&mut self, range: Range<u64>) -> Result<()> {
        self.window = vec![0; range.end.min(self.end).saturating_sub(range.start) as usize];
        self.window_start = range.start.min(self.end);
        self.source.read_at(self.window_start, &mut self.window)
    }

    /// Says that another chunk's pages come next.
    pub fn restart(&mut self) {
        self.last_offset = None;
    }

    /// Offsets only go up within a chunk.
    pub fn read(&mut self, offset: u64) -> Result<Result<PageHeader, Fault>> {
        let is_small =
            self.last_offset.replace(offset).is_some_and(|last| offset - last < SMALL_PAGE_BYTES);
        let mut read_bytes = if is_small { SMALL_PAGES_READ_BYTES } else { HEADER_READ_BYTES };
        if offset < self.likely_end {
            read_bytes = read_bytes.min(self.likely_end - offset);
        }
        let limit = self.end.saturating_sub(offset).min(MAX_HEADER_BYTES);
        loop {
            let known =
                offset.checked_sub(self.window_start).and_then(|at| self.window.get(at as usize..));
            let known = known.unwrap_or_default();
            match PageHeader::parse(known) {
                Ok(header) => return Ok(Ok(header)),
                Err(ThriftError::Incomplete) if (known.len() as u64) < limit => {
                    read_bytes = read_bytes.max(4 * known.len() as u64)
                }
                Err(ThriftError::Incomplete) if limit < MAX_HEADER_BYTES => {
                    return Ok(Err(Fault::PageOutOfBounds));
                }
                Err(_) => return Ok(Err(Fault::BadPageHeader)),
            }
            self.window.resize(read_bytes.min(limit) as usize, 0);
            self.window_start = offset;
            self.source.read_at(offset, &mut self.window)?;
        }
    }

    /// A header in a module of its own, which starts with its length.
    pub fn read_sealed(
        &self,
        offset: u64,
        cipher: &ChunkCipher,
        ordinal: Option<usize>,
    ) -> Result<Result<PageHeader, Fault>> {
        let (limit, mut length) = (self.end.saturating_sub(offset).min(MAX_HEADER_BYTES), [0; 4]);
        if limit >= length.len() as u64 {
            self.source.read_at(offset, &mut length)?;
        }
        let bytes = length.len() as u64 + u64::from(u32::from_le_bytes(length));
        if bytes > limit {
            return Ok(Err(Fault::PageOutOfBounds));
        }
        let opened = cipher
            .open_header(ordinal, &self.source.read(offset..offset + bytes)?)
            .ok_or(Fault::NotAuthentic);
        let header =
            opened.and_then(|opened| PageHeader::parse(&opened).map_err(|_| Fault::BadPageHeader));
        Ok(header.map(|header| PageHeader { header_bytes: bytes as u32, ..header }))
    }
}
