//! The pages of a column chunk, found by following their headers.
//!
//! Only the headers are read here. Knowing every page's sizes before any of it is staged is what
//! lets a wave reserve exactly the scratch that it will use.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;

use super::chunk_ranges::{ChunkRanges, places_with};
use super::encryption::{ChunkCipher, NO_KEYS};
use super::file::{Leaf, ScannedFile};
use super::header_reader::HeaderReader;
use super::indexes::PageMap;
use crate::abi::fault::Fault;
use crate::error::{Error, Location, Result};
use crate::format::limits::{DEFLATE_RATIO, LZ4_RATIO, SNAPPY_RATIO, ZSTD_RATIO};
use crate::format::{PageHeader, PageKind};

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
    /// Whether it only stands for a page that an offset index has shown not to be needed.
    pub fn is_skipped(&self) -> bool {
        self.header.kind == PageKind::Other
    }

    pub fn check_fetched(&self) -> Result<()> {
        if self.is_skipped() {
            Err(Error::Internal("a page that was skipped is needed".into()))
        } else {
            Ok(())
        }
    }

    /// Those of a flat page's rows that are among `wanted` of its chunk.
    pub fn rows_among(&self, wanted: &Range<u64>) -> Range<u32> {
        let clamp =
            |row: u64| row.saturating_sub(self.first_value).min(self.header.values.into()) as u32;
        clamp(wanted.start)..clamp(wanted.end)
    }

    /// The header and all that follows it.
    pub fn file_range(&self) -> Range<u64> {
        self.offset
            ..self.offset
                + u64::from(self.header.header_bytes)
                + u64::from(self.header.compressed_bytes)
    }

    /// All that follows the header.
    pub fn stored_range(&self) -> Range<u64> {
        self.offset + u64::from(self.header.header_bytes)..self.file_range().end
    }
}

#[derive(Debug)]
pub struct Chunk {
    pub file: Arc<ScannedFile>,
    pub row_group: usize,
    pub leaf: usize,
    pub dictionary: Option<Page>,
    /// The data pages that have values; with an offset index, only a run of them.
    pub pages: Vec<Page>,
    pub values: u64,
    /// For each of the pages and for their end, the rows that start before it. In a repeated column
    /// the headers may not tell, and then it is only set once the levels have been counted.
    pub row_starts: OnceLock<Vec<u64>>,
    pub cipher: Option<ChunkCipher>,
    /// By their numbers, the pages that a reader has added to its metrics.
    counted: Mutex<Vec<bool>>,
    /// Whether its pages were found by an offset index.
    pub is_indexed: bool,
}

impl Chunk {
    fn blank(file: &Arc<ScannedFile>, row_group: usize, leaf: usize) -> Self {
        Self {
            file: file.clone(),
            row_group,
            leaf,
            dictionary: None,
            pages: Vec::new(),
            values: 0,
            row_starts: OnceLock::new(),
            cipher: None,
            counted: Mutex::default(),
            is_indexed: false,
        }
    }

    /// A chunk without its data pages. It has no dictionary unless one starts at `offset`.
    pub fn dictionary_alone(
        file: &Arc<ScannedFile>,
        headers: &mut HeaderReader,
        row_group: usize,
        leaf: usize,
        offset: u64,
    ) -> Result<Self> {
        let mut chunk = Self::blank(file, row_group, leaf);
        let _ = headers
            .read(offset)?
            .and_then(|header| chunk.add(Page { header, offset, number: 0, first_value: 0 }));
        Ok(chunk)
    }

    pub fn scan(
        file: &Arc<ScannedFile>,
        headers: &mut HeaderReader,
        row_group: usize,
        leaf: &Leaf,
        ranges: &ChunkRanges,
    ) -> Result<Self> {
        if let Some(chunk) =
            Self::blank(file, row_group, leaf.index).follow_index(headers, ranges)?
        {
            return Ok(chunk);
        }
        let mut chunk = Self::blank(file, row_group, leaf.index);
        let rows = chunk.rows();
        chunk.cipher = chunk.find_cipher()?;
        chunk.follow_headers(headers, &ranges.whole)?;
        let declared = chunk.metadata().num_values() as u64;
        if chunk.values < rows || chunk.values != if chunk.is_repeated() { declared } else { rows }
        {
            return Err(chunk.damaged(None, Fault::RowCountMismatch));
        }
        chunk.infer_row_starts(leaf, rows);
        Ok(chunk)
    }

    fn find_cipher(&self) -> Result<Option<ChunkCipher>> {
        let file = &self.file.file;
        if !file.encrypted_leaves.contains(&self.leaf) {
            return Ok(None);
        }
        let cipher = file.cipher.as_ref().ok_or_else(|| NO_KEYS.to_owned());
        cipher
            .and_then(|cipher| cipher.for_chunk(file.metadata(), self.row_group, self.leaf))
            .map(Some)
            .map_err(|reason| {
                let Location { file, column, .. } = *self.location(None);
                Error::Encrypted {
                    path: file,
                    reason: format!("column {column:?} is encrypted, and {reason}"),
                }
            })
    }

    /// `None` without an offset index, or if the headers do not bear it out.
    fn follow_index(
        mut self,
        headers: &mut HeaderReader,
        ranges: &ChunkRanges,
    ) -> Result<Option<Self>> {
        let Some((PageMap { offsets, row_starts }, places)) = &ranges.mapped else {
            return Ok(None);
        };
        let dictionary = ranges.dictionary_range();
        let first_number = usize::from(!dictionary.is_empty());
        let data_pages =
            places.clone().map(|place| (place + first_number, offsets[place]..offsets[place + 1]));
        headers.restart();
        self.values = row_starts[places.start];
        for (number, range) in
            (first_number > 0).then_some((0, dictionary)).into_iter().chain(data_pages)
        {
            let (offset, first_value) = (range.start, self.values);
            if let Some(place) =
                number.checked_sub(first_number).filter(|&place| ranges.skips(place))
            {
                let rows = row_starts[place + 1] - row_starts[place];
                let header = PageHeader::skipped(rows.min(i32::MAX as u64) as u32);
                self.pages.push(Page { header, offset, number, first_value });
                self.values += rows;
                continue;
            }
            let is_alone = number < first_number || ranges.needed.is_some();
            headers.likely_end = if is_alone { range.end } else { offsets[places.end] };
            let end = headers
                .read(offset)?
                .and_then(|header| self.add(Page { header, offset, number, first_value }));
            if end != Ok(range.end) {
                return Ok(None);
            }
        }
        let starts = &row_starts[places.start..=places.end];
        let first_values = self.pages.iter().map(|page| page.first_value).chain([self.values]);
        let agrees = self.pages.len() == places.len()
            && self.dictionary.is_some() == (first_number > 0)
            && (self.is_repeated() || first_values.eq(starts.iter().copied()));
        Ok(agrees.then(|| Self { row_starts: starts.to_vec().into(), is_indexed: true, ..self }))
    }

    fn follow_headers(&mut self, headers: &mut HeaderReader, range: &Range<u64>) -> Result<()> {
        let (metadata, mut offset) = (self.metadata(), range.start);
        let sizes = [metadata.data_page_offset(), metadata.compressed_size()];
        if metadata.dictionary_page_offset().into_iter().chain(sizes).any(i64::is_negative) {
            return Err(self.damaged(None, Fault::PageOutOfBounds));
        }
        // Some leave a header out of the chunk's length, so the count of values says where it ends.
        let declared = metadata.num_values().max(0) as u64;
        headers.restart();
        headers.likely_end = range.end;
        for number in 0.. {
            if self.values >= declared {
                break;
            }
            headers.source.source.cancellation.check()?;
            let header = match &self.cipher {
                None => headers.read(offset)?,
                Some(cipher) => {
                    headers.read_sealed(offset, cipher, self.data_page_ordinal(number))?
                }
            };
            let added = header.and_then(|header| {
                self.add(Page { header, offset, number, first_value: self.values })
            });
            offset = added.map_err(|fault| self.damaged(Some(number), fault))?;
        }
        Ok(())
    }

    /// Returns where the page ends.
    fn add(&mut self, mut page: Page) -> Result<u64, Fault> {
        if self.compression_of(&page) == Compression::UNCOMPRESSED && self.cipher.is_none() {
            // Only the stored size says where the page ends, so only that one can be relied on.
            page.header.uncompressed_bytes = page.header.compressed_bytes;
        }
        let PageHeader { kind, values, compressed_bytes, uncompressed_bytes, .. } = page.header;
        let most_bytes =
            u64::from(compressed_bytes).saturating_mul(best_ratio(self.metadata().compression()));
        match kind {
            _ if page.file_range().end > self.file.file.footer_start => {
                return Err(Fault::PageOutOfBounds);
            }
            _ if u64::from(uncompressed_bytes) > most_bytes => return Err(Fault::SizeMismatch),
            PageKind::Dictionary if self.dictionary.is_some() || !self.pages.is_empty() => {
                return Err(Fault::BadPageHeader);
            }
            // Distinct values take a bit or more each.
            PageKind::Dictionary if values.saturating_sub(1) / 8 > uncompressed_bytes => {
                return Err(Fault::MissingValues);
            }
            PageKind::Dictionary => self.dictionary = Some(page),
            _ if values == 0 => {}
            _ => {
                self.values += u64::from(values);
                self.pages.push(page);
            }
        }
        Ok(page.file_range().end)
    }

    /// Decoding checks each page against this.
    fn infer_row_starts(&self, leaf: &Leaf, rows: u64) {
        let (items, is_fixed) = leaf.fixed_items();
        let starts = if is_fixed && rows.checked_mul(items) == Some(self.values) {
            let first_values = self.pages.iter().map(|page| page.first_value);
            first_values.chain([self.values]).map(|value| value.div_ceil(items)).collect()
        } else {
            let mut starts = vec![0];
            for (index, page) in self.pages.iter().enumerate() {
                let PageKind::V2 { rows, .. } = page.header.kind else { return };
                starts.push(starts[index] + u64::from(rows));
            }
            starts
        };
        // Some old writers count values as rows.
        if starts.last() == Some(&rows) {
            self.row_starts.get_or_init(|| starts);
        }
    }

    pub fn compression_of(&self, page: &Page) -> Compression {
        match page.header.kind {
            PageKind::V2 { is_compressed: false, .. } => Compression::UNCOMPRESSED,
            _ => self.metadata().compression(),
        }
    }

    /// Those of its row group.
    pub fn rows(&self) -> u64 {
        self.file.file.metadata().row_group(self.row_group).num_rows() as u64
    }

    pub fn is_repeated(&self) -> bool {
        self.metadata().column_descr().max_rep_level() > 0
    }

    /// As encryption counts: `None` for the dictionary.
    pub fn data_page_ordinal(&self, number: usize) -> Option<usize> {
        number.checked_sub(self.metadata().dictionary_page_offset().is_some().into())
    }

    pub fn metadata(&self) -> &ColumnChunkMetaData {
        self.file.file.metadata().row_group(self.row_group).column(self.leaf)
    }

    /// True the first time that it is asked about a page.
    pub fn count_once(&self, page: &Page) -> bool {
        let mut counted = self.counted.lock();
        if counted.len() <= page.number {
            counted.resize(page.number + self.pages.len() + 1, false);
        }
        !std::mem::replace(&mut counted[page.number], true)
    }

    pub fn all_pages(&self) -> impl Iterator<Item = &Page> {
        self.dictionary.iter().chain(&self.pages).filter(|page| !page.is_skipped())
    }

    /// The places in `pages` of those that may hold a part of these rows. Without `row_starts` the
    /// rows must be all of them.
    pub fn pages_with(&self, rows: &Range<u64>) -> Range<usize> {
        let starts = self.row_starts.get();
        starts.map_or(0..self.pages.len(), |starts| places_with(starts, rows, self.is_repeated()))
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

fn best_ratio(compression: Compression) -> u64 {
    match compression {
        Compression::SNAPPY => SNAPPY_RATIO,
        Compression::LZ4 | Compression::LZ4_RAW => LZ4_RATIO,
        Compression::GZIP(_) => DEFLATE_RATIO,
        Compression::ZSTD(_) => ZSTD_RATIO,
        Compression::UNCOMPRESSED | Compression::BROTLI(_) | Compression::LZO => u64::MAX,
    }
}
