//! Parquet files as they are stored, for the program's tools and DataFusion's scan. It needs no
//! device, and is not public API.
#![allow(missing_docs)]

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parquet::column::page::PageReader;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use rayon::prelude::*;

use super::ReadBuilder;
use super::cpu::check_pages;
use super::pipeline::wave_bytes;
use crate::codec::Checksums;
use crate::decode::{BatchDecoder, Job, check_schema, needs_host};
use crate::error::{Error, Result, catch_panic};
use crate::plan::{BatchPlan, Batches, Chunk, PageKind, RowGroup, Scan, Segment};
use crate::source::SourceReader;

#[derive(Debug)]
pub struct StoredScan {
    scan: Arc<Scan>,
    batch_rows: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct StoredFile<'a> {
    pub path: &'a Path,
    pub bytes: u64,
    pub metadata: &'a ParquetMetaData,
}

impl StoredScan {
    /// Reads the footers.
    pub fn open(read: &ReadBuilder) -> Result<Self> {
        let scan = read.scan()?.1;
        if let Some((file, _)) = scan.ipc_files().next() {
            return Err(file
                .source
                .invalid("this is Arrow IPC, and only Parquet has pages".into()));
        }
        Ok(Self { scan: Arc::new(scan), batch_rows: read.settings.batch_rows as u64 })
    }

    /// That of the read's batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.scan.schema
    }

    /// There is at least one.
    pub fn files(&self) -> impl Iterator<Item = StoredFile<'_>> {
        self.scan.parquet_files().map(|scanned| StoredFile {
            path: scanned.file.path(),
            bytes: scanned.file.source.bytes(),
            metadata: scanned.file.metadata(),
        })
    }

    /// Those that have rows.
    pub fn groups(&self) -> impl Iterator<Item = StoredGroup> + Send {
        self.scan.row_groups().map(StoredGroup)
    }

    /// The smallest budget that a read on a card works with.
    pub fn min_scratch_bytes(&self) -> Result<u64> {
        Ok(self.plan(0)?.into_iter().max().unwrap_or(0))
    }

    /// The waves of that read, with a budget that works.
    pub fn waves(&self, budget: u64) -> Result<u64> {
        Ok(self.plan(wave_bytes(budget))?.len() as u64)
    }

    /// The scratch of each wave.
    fn plan(&self, wave_bytes: u64) -> Result<Vec<u64>> {
        self.scan.files.iter().try_for_each(check_schema)?;
        let sizes = |plan| {
            let BatchPlan::Parquet(mut segments) = plan else { return Ok(Vec::new()) };
            let schema = &self.scan.file_schemas[segments[0].group.file_number];
            let columns: Vec<_> = (0..schema.fields().len()).collect();
            // Only a device can find the rows of some lists' pages, so such a group stays whole.
            if let [Segment { group, rows }] = &mut segments[..]
                && StoredGroup(group.clone())
                    .chunks()?
                    .iter()
                    .any(|chunk| chunk.0.row_starts.get().is_none())
            {
                if rows.start > 0 {
                    return Ok(Vec::new());
                }
                rows.end = group.rows;
            }
            segments.iter().try_for_each(|segment| segment.group.scan(&columns, true))?;
            let decoder =
                BatchDecoder::plan(schema, &columns, &segments, Checksums::default(), wave_bytes)?;
            Ok((0..decoder.wave_count()).map(|wave| decoder.scratch_bytes(wave)).collect())
        };
        let batches = Batches::new(&self.scan, self.batch_rows, u64::MAX);
        Ok(batches.par_bridge().map(sizes).collect::<Result<Vec<_>>>()?.concat())
    }
}

/// A row group. It keeps the page headers that have been asked for.
#[derive(Debug, Clone)]
pub struct StoredGroup(Arc<RowGroup>);

impl StoredGroup {
    pub fn file_number(&self) -> usize {
        self.0.file_number
    }

    /// Among those of its file.
    pub fn index(&self) -> usize {
        self.0.index
    }

    pub fn rows(&self) -> u64 {
        self.0.rows
    }

    /// In the order of the file's leaves.
    pub fn chunks(&self) -> Result<Vec<StoredChunk>> {
        let columns: Vec<_> = (0..self.0.file.columns.len()).collect();
        self.0.scan(&columns, false)?;
        let chunks = columns.iter().map(|&column| self.0.chunks(column));
        Ok(chunks.collect::<Result<Vec<_>>>()?.concat().into_iter().map(StoredChunk).collect())
    }

    /// One of its chunks' pages, for the `parquet` crate to decode. Their CRCs have been checked.
    pub fn page_reader(&self, chunk: &StoredChunk) -> Result<Box<dyn PageReader>> {
        let whole = Segment { group: self.0.clone(), rows: 0..self.rows() };
        check_pages(&chunk.0, &whole, Checksums::default())?;
        let source = Arc::new(SourceReader::new(&chunk.0.file.file.source)?);
        let pages = chunk.guard(|| {
            SerializedPageReader::new(source, chunk.metadata(), self.rows() as usize, None)
        })?;
        Ok(Box::new(pages))
    }
}

#[derive(Debug, Clone)]
pub struct StoredChunk(Arc<Chunk>);

/// Its sizes leave the header out.
#[derive(Debug, Clone, Copy)]
pub struct StoredPage {
    pub is_dictionary: bool,
    /// By its number in parquet.thrift.
    pub encoding: u32,
    pub stored_bytes: u32,
    pub bytes: u32,
}

impl StoredChunk {
    pub fn metadata(&self) -> &ColumnChunkMetaData {
        self.0.metadata()
    }

    pub fn needs_host(&self) -> bool {
        needs_host(&self.0)
    }

    pub fn pages(&self) -> impl Iterator<Item = StoredPage> {
        self.0.all_pages().map(|page| StoredPage {
            is_dictionary: page.header.kind == PageKind::Dictionary,
            encoding: page.header.encoding,
            stored_bytes: page.header.compressed_bytes,
            bytes: page.header.uncompressed_bytes,
        })
    }

    /// Runs the `parquet` crate on its pages. An error or a panic names the chunk.
    pub fn guard<T>(&self, work: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
        let result = catch_panic(work).and_then(|result| result.map_err(|error| error.to_string()));
        result.map_err(|reason| Error::Unreadable { location: self.0.location(None), reason })
    }
}
