//! Parquet files as they are stored, for the program's tools and DataFusion's scan. It needs no
//! device, and is not public API.
#![allow(missing_docs)]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::column::page::PageReader;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use rayon::prelude::*;

use super::ReadBuilder;
use super::pipeline::wave_bytes;
use super::reader::Settings;
use crate::codec::Checksums;
use crate::cpu::{Failure, Pages};
use crate::decode::{UnitDecoder, Work, check_schema};
use crate::error::Result;
use crate::format::PageKind;
use crate::io::Source;
use crate::scan::{Chunk, RowGroup, Scan, Segment, TRAILER_BYTES, Unit, Units, needs_host};

#[derive(Debug)]
pub struct StoredScan {
    scan: Arc<Scan>,
    settings: Settings,
}

#[derive(Debug, Clone, Copy)]
pub struct StoredFile<'a> {
    pub path: &'a Path,
    pub bytes: u64,
    pub metadata: &'a ParquetMetaData,
    /// Whether its Arrow schema calls a dictionary ordered whose order it has lost.
    pub has_lost_order: bool,
    /// Whether its dictionary pages are lists of categories, though no Arrow schema says so.
    pub has_unmarked_categories: bool,
    source: &'a Source,
    footer_start: u64,
}

impl StoredFile<'_> {
    /// As it is stored, without its trailer.
    pub fn footer(&self) -> Result<Bytes> {
        self.source.open()?.read(self.footer_start..self.bytes - TRAILER_BYTES)
    }
}

impl StoredScan {
    /// Reads the footers.
    pub fn open(read: &ReadBuilder) -> Result<Self> {
        let scan = read.scan()?;
        if let Some((file, _)) = scan.ipc_files().next() {
            return Err(file
                .source
                .invalid("this is Arrow IPC, and only Parquet has pages".into()));
        }
        Ok(Self { scan: Arc::new(scan), settings: read.settings.clone() })
    }

    /// The files of a read, which need not have a schema in common.
    pub fn paths(read: &ReadBuilder) -> Result<Vec<PathBuf>> {
        Ok(read.list()?.listed.iter().map(|input| input.path.clone()).collect())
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
            has_lost_order: scanned.file.stored.has_lost_order,
            has_unmarked_categories: scanned.file.writer().has_unmarked_categories(),
            source: &scanned.file.source,
            footer_start: scanned.file.footer_start,
        })
    }

    /// Those that have rows.
    pub fn groups(&self) -> impl Iterator<Item = StoredGroup> + Send {
        self.scan.row_groups().map(StoredGroup)
    }

    /// The smallest budget that a read on a card works with.
    pub fn min_scratch_bytes(&self) -> Result<u64> {
        Ok(self.plan(0, 0)?.into_iter().max().unwrap_or(0))
    }

    /// The waves of that read, with a budget that works.
    pub fn waves(&self, budget: u64) -> Result<u64> {
        Ok(self.plan(budget, wave_bytes(budget))?.len() as u64)
    }

    /// The scratch of each wave.
    fn plan(&self, budget: u64, wave_bytes: u64) -> Result<Vec<u64>> {
        self.scan.files.iter().try_for_each(|own| check_schema(&own.file))?;
        let sizes = |plan| {
            let Unit::Parquet(mut segments) = plan else { return Ok(Vec::new()) };
            let schema = self.scan.file_schema(segments[0].group.file_number);
            let columns: Vec<_> = (0..schema.fields().len()).collect();
            // Only a device can find the rows of some lists' pages, so such a group stays whole.
            if let [Segment { group, rows }] = &mut segments[..]
                && StoredGroup(group.clone())
                    .chunks()?
                    .iter()
                    .any(|chunk| chunk.chunk.row_starts.get().is_none())
            {
                if rows.start > 0 {
                    return Ok(Vec::new());
                }
                rows.end = group.rows;
            }
            segments.iter().try_for_each(|segment| segment.group.scan(&columns, true))?;
            let decoder =
                UnitDecoder::plan_all(schema, &segments, &[], Checksums::default(), wave_bytes)?;
            Ok((0..decoder.wave_count()).map(|wave| decoder.scratch_bytes(wave)).collect())
        };
        let units = Units::new(&self.scan, self.settings.unit_limits(Some(budget), u64::MAX));
        Ok(units.par_bridge().map(sizes).collect::<Result<Vec<_>>>()?.concat())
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
        let (file, mut chunks) = (&self.0.file, Vec::new());
        for (place, column) in file.columns.iter().enumerate() {
            for (leaf, chunk) in column.leaves.iter().zip(self.0.chunks(place)?) {
                let is_ordered = leaf.path[leaf.path.len() - 1].dict_is_ordered();
                chunks.push(StoredChunk {
                    chunk: chunk.clone(),
                    has_categories: is_ordered.is_some()
                        || file.file.writer().has_unmarked_categories(),
                    is_ordered: is_ordered == Some(true),
                    failure: Failure::default(),
                });
            }
        }
        Ok(chunks)
    }
}

#[derive(Debug, Clone)]
pub struct StoredChunk {
    chunk: Arc<Chunk>,
    /// Whether readers take its dictionary for a list of categories.
    pub has_categories: bool,
    pub is_ordered: bool,
    failure: Failure,
}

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
        self.chunk.metadata()
    }

    pub fn has_crcs(&self) -> bool {
        self.chunk.all_pages().any(|page| page.header.crc.is_some())
    }

    /// Whether it has a dictionary, which all its data pages use.
    pub fn has_only_indices(&self) -> bool {
        self.chunk.dictionary.is_some()
            && self.chunk.pages.iter().all(|page| page.header.has_indices())
    }

    pub fn needs_host(&self) -> bool {
        needs_host(&self.chunk)
    }

    pub fn pages(&self) -> impl Iterator<Item = StoredPage> {
        self.chunk.all_pages().map(|page| StoredPage {
            is_dictionary: page.header.kind == PageKind::Dictionary,
            encoding: page.header.encoding,
            stored_bytes: page.header.compressed_bytes,
            bytes: page.header.uncompressed_bytes,
        })
    }

    /// Its pages, checked, for the `parquet` crate to decode.
    pub fn page_reader(&self) -> Result<Box<dyn PageReader>> {
        let rows = 0..self.chunk.rows();
        Ok(Box::new(Pages::new(&self.chunk, &rows, Checksums::default(), &self.failure)?))
    }

    /// Runs the `parquet` crate on its pages. An error or a panic names the chunk.
    pub fn guard<T>(&self, work: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
        self.failure.guard(&self.chunk, work)
    }
}
