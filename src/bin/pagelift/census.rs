//! What the page headers of a scan say about each column.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use pagelift::internal::{StoredChunk, StoredGroup, StoredScan};
use rayon::prelude::*;
use serde::Serialize;

use crate::layout::codec_name;

/// By their numbers in parquet.thrift.
const ENCODINGS: [&str; 11] = [
    "PLAIN",
    "GROUP_VAR_INT",
    "PLAIN_DICTIONARY",
    "RLE",
    "BIT_PACKED",
    "DELTA_BINARY_PACKED",
    "DELTA_LENGTH_BYTE_ARRAY",
    "DELTA_BYTE_ARRAY",
    "RLE_DICTIONARY",
    "BYTE_STREAM_SPLIT",
    "ALP",
];

/// Of pages before compression. All are 0 if there are none.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct PageSizes {
    pub count: u64,
    pub median_bytes: u32,
    pub largest_bytes: u32,
}

impl PageSizes {
    fn of(sizes: &mut [u32]) -> Self {
        sizes.sort_unstable();
        let at = |place| sizes.get(place).copied().unwrap_or(0);
        Self {
            count: sizes.len() as u64,
            median_bytes: at(sizes.len() / 2),
            largest_bytes: at(sizes.len().wrapping_sub(1)),
        }
    }
}

/// A leaf, over all files.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Column {
    pub name: String,
    pub codecs: BTreeSet<&'static str>,
    /// Of its data pages' values.
    pub encodings: BTreeSet<&'static str>,
    pub pages: u64,
    pub host_pages: u64,
    pub data_pages: PageSizes,
    pub dictionary_pages: PageSizes,
    pub stored_bytes: u64,
    pub page_bytes: u64,
    pub compression_ratio: f64,
    /// Of the data pages, and of the dictionaries.
    #[serde(skip)]
    sizes: [Vec<u32>; 2],
}

impl Column {
    pub fn page_sizes(&self) -> impl Iterator<Item = u32> {
        self.sizes.iter().flatten().copied()
    }

    fn of(chunk: &StoredChunk) -> Self {
        let metadata = chunk.metadata();
        let mut column = Self {
            name: metadata.column_path().string(),
            codecs: [codec_name(metadata.compression())].into(),
            ..Self::default()
        };
        for page in chunk.pages() {
            column.pages += 1;
            column.host_pages += u64::from(chunk.needs_host());
            column.stored_bytes += u64::from(page.stored_bytes);
            column.page_bytes += u64::from(page.bytes);
            column.sizes[usize::from(page.is_dictionary)].push(page.bytes);
            if !page.is_dictionary {
                column
                    .encodings
                    .insert(ENCODINGS.get(page.encoding as usize).unwrap_or(&"unknown"));
            }
        }
        column
    }

    fn add(&mut self, other: Self) {
        self.codecs.extend(other.codecs);
        self.encodings.extend(other.encodings);
        self.pages += other.pages;
        self.host_pages += other.host_pages;
        self.stored_bytes += other.stored_bytes;
        self.page_bytes += other.page_bytes;
        self.sizes.iter_mut().zip(other.sizes).for_each(|(own, more)| own.extend(more));
    }

    fn finish(&mut self) {
        [self.data_pages, self.dictionary_pages] =
            self.sizes.each_mut().map(|sizes| PageSizes::of(sizes));
        self.compression_ratio = self.page_bytes as f64 / self.stored_bytes.max(1) as f64;
    }
}

#[derive(Debug, Default)]
pub struct Census {
    pub columns: Vec<Column>,
    pub rows: u64,
    pub row_groups: u64,
    pub chunks: u64,
    pub min_scratch_bytes: u64,
}

impl Census {
    pub fn take(scan: &StoredScan) -> Result<Self> {
        let count = |group: StoredGroup| -> pagelift::Result<_> {
            let columns: Vec<_> = group.chunks()?.iter().map(Column::of).collect();
            Ok((columns, group.rows()))
        };
        let (mut census, mut places) = (Self::default(), HashMap::new());
        for counted in
            scan.groups().collect::<Vec<_>>().into_par_iter().map(count).collect::<Vec<_>>()
        {
            let (columns, rows) = counted?;
            census.rows = census.rows.saturating_add(rows);
            census.row_groups += 1;
            census.chunks += columns.len() as u64;
            for column in columns {
                match *places.entry(column.name.clone()).or_insert(census.columns.len()) {
                    place if place < census.columns.len() => census.columns[place].add(column),
                    _ => census.columns.push(column),
                }
            }
        }
        census.columns.iter_mut().for_each(Column::finish);
        Ok(Self { min_scratch_bytes: scan.min_scratch_bytes()?, ..census })
    }

    pub fn sum(&self, measure: impl Fn(&Column) -> u64) -> u64 {
        self.columns.iter().map(measure).sum()
    }

    /// Of data and dictionary pages.
    /// Half of all bytes are in pages of at most this size.
    pub fn typical_page_bytes(&self) -> u32 {
        let (mut sizes, mut below): (Vec<_>, _) =
            (self.columns.iter().flat_map(Column::page_sizes).collect(), 0);
        sizes.sort_unstable();
        let half = self.sum(|column| column.page_bytes).div_ceil(2);
        let reaches_half = |size: &u32| {
            below += u64::from(*size);
            below >= half
        };
        sizes.into_iter().find(reaches_half).unwrap_or(0)
    }
}
