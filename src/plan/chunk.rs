//! The pages of a column chunk, found by following their headers.
//!
//! Only the headers are read here. Knowing every page's sizes before any of it is staged is what
//! lets a wave reserve exactly the scratch that it will use.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parquet::file::metadata::ColumnChunkMetaData;

use super::header::{PageHeader, PageKind};
use super::scan::ScannedFile;
use super::thrift::ThriftError;
use crate::abi::fault::Fault;
use crate::error::{Error, Location, Result};
use crate::source::OpenSource;

/// Enough for a header with the usual statistics.
const HEADER_READ_BYTES: u64 = 512;
/// Pages smaller than this are passed by reading several at once.
const SMALL_PAGE_BYTES: u64 = 4 << 10;
const SMALL_PAGES_READ_BYTES: u64 = 32 << 10;
/// Statistics may hold whole values; Arrow's C++ reader has the same limit.
const MAX_HEADER_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Page {
    pub header: PageHeader,
    /// Where the header starts in the file.
    pub offset: u64,
    /// Counted from 0 among all pages of the chunk.
    pub number: usize,
    /// The values of the chunk's earlier data pages.
    pub first_value: u64,
}

impl Page {
    /// The header and all that follows it.
    pub fn file_range(&self) -> Range<u64> {
        self.offset
            ..self.offset
                + u64::from(self.header.header_bytes)
                + u64::from(self.header.compressed_bytes)
    }
}

#[derive(Debug)]
pub struct Chunk {
    pub file: Arc<ScannedFile>,
    pub row_group: usize,
    pub leaf: usize,
    pub dictionary: Option<Page>,
    /// The data pages that have values.
    pub pages: Vec<Page>,
    pub values: u64,
    /// Whether a reader has added the pages to its metrics.
    pub is_counted: AtomicBool,
}

impl Chunk {
    pub fn scan(file: &Arc<ScannedFile>, row_group: usize, leaf: usize) -> Result<Self> {
        let mut chunk = Self {
            file: file.clone(),
            row_group,
            leaf,
            dictionary: None,
            pages: Vec::new(),
            values: 0,
            is_counted: false.into(),
        };
        let metadata = chunk.metadata();
        // Writers have left the dictionary's offset out, or zero, when it is the first page anyway.
        let offsets = [metadata.dictionary_page_offset().unwrap_or(0), metadata.data_page_offset()];
        if offsets.into_iter().chain([metadata.compressed_size()]).any(i64::is_negative) {
            return Err(chunk.damaged(None, Fault::PageOutOfBounds));
        }
        let mut offset = offsets
            .into_iter()
            .filter(|&offset| offset > 0)
            .min()
            .map_or(u64::MAX, |offset| offset as u64);
        // Some leave a header out of the chunk's length, so the count of values says where it ends.
        let declared = metadata.num_values().max(0) as u64;

        let mut headers = Headers {
            source: file.file.source.open()?,
            end: file.file.footer_start,
            window: Vec::new(),
            window_start: 0,
        };
        let mut read_bytes = HEADER_READ_BYTES;
        for number in 0.. {
            if chunk.values >= declared {
                break;
            }
            let header = headers
                .read(offset, read_bytes)?
                .map_err(|fault| chunk.damaged(Some(number), fault))?;
            let page = Page { header, offset, number, first_value: chunk.values };
            offset = page.file_range().end;
            read_bytes = if offset - page.offset < SMALL_PAGE_BYTES {
                SMALL_PAGES_READ_BYTES
            } else {
                HEADER_READ_BYTES
            };
            chunk.add(page).map_err(|fault| chunk.damaged(Some(number), fault))?;
        }
        Ok(chunk)
    }

    fn add(&mut self, page: Page) -> Result<(), Fault> {
        match page.header.kind {
            _ if page.file_range().end > self.file.file.footer_start => {
                return Err(Fault::PageOutOfBounds);
            }
            PageKind::Dictionary if self.dictionary.is_some() || !self.pages.is_empty() => {
                return Err(Fault::BadPageHeader);
            }
            PageKind::Dictionary => self.dictionary = Some(page),
            _ if page.header.values == 0 => {}
            _ => {
                self.values += u64::from(page.header.values);
                self.pages.push(page);
            }
        }
        Ok(())
    }

    pub fn metadata(&self) -> &ColumnChunkMetaData {
        self.file.file.metadata().row_group(self.row_group).column(self.leaf)
    }

    pub fn all_pages(&self) -> impl Iterator<Item = &Page> {
        self.dictionary.iter().chain(&self.pages)
    }

    /// The data pages that hold any of these values.
    pub fn pages_with(&self, values: &Range<u64>) -> &[Page] {
        let first = self.pages.partition_point(|page| {
            page.first_value + u64::from(page.header.values) <= values.start
        });
        &self.pages[first..self.pages.partition_point(|page| page.first_value < values.end)]
    }

    pub fn location(&self, page: Option<usize>) -> Box<Location> {
        let (file, column) =
            (self.file.file.path().to_owned(), self.metadata().column_path().string());
        Box::new(Location { file, row_group: self.row_group, column, page })
    }

    pub fn damaged(&self, page: Option<usize>, fault: Fault) -> Error {
        Error::Damaged { location: self.location(page), fault }
    }

    /// `feature` continues a sentence that starts with the column.
    pub fn unsupported(&self, feature: String) -> Error {
        let Location { file, column, .. } = *self.location(None);
        Error::Unsupported { path: file, column, feature }
    }
}

/// Reads headers through a small window of the file.
struct Headers<'a> {
    source: OpenSource<'a>,
    end: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl Headers<'_> {
    /// Offsets only go up. If the window does not hold the header, this reads `read_bytes` or more.
    fn read(&mut self, offset: u64, mut read_bytes: u64) -> Result<Result<PageHeader, Fault>> {
        let limit = self.end.saturating_sub(offset).min(MAX_HEADER_BYTES);
        loop {
            let known =
                self.window.get((offset - self.window_start) as usize..).unwrap_or_default();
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
}
