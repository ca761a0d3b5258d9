//! A chunk's offset index, column index and bloom filter. One that is damaged counts as absent.

use std::ops::Range;

use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::footer::ParquetFile;
use crate::error::{Result, catch_panic};
use crate::format::thrift::Reader;
use crate::io::SourceReader;

/// Where the data pages of a chunk start. Each list ascends strictly, and closes with the end.
#[derive(Debug, Clone)]
pub struct PageMap {
    pub offsets: Vec<u64>,
    pub row_starts: Vec<u64>,
}

/// Those of one chunk.
#[derive(Debug, Clone, Copy)]
pub struct Indexes<'a> {
    file: &'a ParquetFile,
    pub chunk: &'a ColumnChunkMetaData,
    rows: u64,
    is_encrypted: bool,
}

impl<'a> Indexes<'a> {
    pub fn of(file: &'a ParquetFile, row_group: usize, leaf: usize) -> Self {
        let group = file.metadata().row_group(row_group);
        Self {
            file,
            chunk: group.column(leaf),
            rows: group.num_rows() as u64,
            is_encrypted: file.encrypted_leaves.contains(&leaf),
        }
    }

    fn range(&self, offset: Option<i64>, bytes: Option<i32>) -> Option<Range<u64>> {
        let start = u64::try_from(offset?).ok()?;
        let end = start + u64::try_from(bytes?).ok()?;
        (end <= self.file.footer_start && !self.is_encrypted).then_some(start..end)
    }

    pub fn offset_index_range(&self) -> Option<Range<u64>> {
        self.range(self.chunk.offset_index_offset(), self.chunk.offset_index_length())
    }

    pub fn column_index_range(&self) -> Option<Range<u64>> {
        self.range(self.chunk.column_index_offset(), self.chunk.column_index_length())
    }

    /// Older writers leave the length out.
    pub fn bloom_range(&self) -> Option<Range<u64>> {
        self.range(self.chunk.bloom_filter_offset(), self.chunk.bloom_filter_length().or(Some(0)))
    }

    /// The crate reserves memory by the counts of lists, so they are followed to their ends first.
    fn parse<T>(
        &self,
        range: Option<Range<u64>>,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(range) = range else { return Ok(None) };
        let bytes = self.file.source.open()?.read(range)?;
        let is_whole = Reader::new(&bytes).fields(|reader, _, kind| reader.skip(kind)).is_ok();
        Ok(is_whole.then(|| catch_panic(|| decode(&bytes)).ok()?).flatten())
    }

    pub fn page_map(&self) -> Result<Option<PageMap>> {
        self.parse(self.offset_index_range(), |bytes| {
            let index = decode_offset_index(bytes).ok()?;
            let (pages, last) = (index.page_locations().iter(), index.page_locations().last()?);
            let end = self.range(Some(last.offset), Some(last.compressed_page_size))?.end;
            let offsets: Vec<_> =
                pages.clone().map(|page| page.offset as u64).chain([end]).collect();
            let row_starts: Vec<_> =
                pages.map(|page| page.first_row_index as u64).chain([self.rows]).collect();
            let ascend = [&offsets, &row_starts].iter().all(|list| list.is_sorted_by(|a, b| a < b));
            (ascend && row_starts[0] == 0).then_some(PageMap { offsets, row_starts })
        })
    }

    pub fn column_index(&self) -> Result<Option<ColumnIndexMetaData>> {
        self.parse(self.column_index_range(), |bytes| {
            decode_column_index(bytes, self.chunk.column_type()).ok()
        })
    }

    pub fn bloom_filter(&self) -> Option<Sbbf> {
        let read = || {
            Sbbf::read_from_column_chunk(self.chunk, &SourceReader::new(&self.file.source).ok()?)
                .ok()?
        };
        self.bloom_range()
            .and_then(|_| catch_panic(read).ok()?)
            .filter(|bloom| bloom.num_blocks() > 0)
    }
}
