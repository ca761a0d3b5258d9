//! A row group, and its rows as units take them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use parking_lot::Mutex;

use super::chunk::Chunk;
use super::chunk_ranges::ChunkRanges;
use super::file::{Leaf, ScannedFile};
use super::header_reader::HeaderReader;
use super::indexes::Indexes;
use crate::error::Result;
use crate::format::limits::MAX_OUTPUT_BYTES;
use crate::io::GroupExtent;
use crate::io::{Fetched, MAX_GAP_BYTES, MAX_REQUEST_BYTES};
use crate::rows::RowSet;

/// The headers of a row group of up to this size come from one read of it.
const SMALL_GROUP_BYTES: u64 = 1 << 20;
/// So do those of neighbouring chunks of this average size: copying it takes as long as two reads.
const SMALL_CHUNK_BYTES: u64 = 8 << 10;

/// What one row takes of some columns, as the footer has it.
#[derive(Debug, Clone, Copy, Default)]
pub struct RowBytes {
    pub stored: f64,
    /// After decompression.
    pub pages: f64,
    /// As Arrow, apart from the bytes of strings.
    pub output: f64,
}

/// A row group, and the chunks of it that have been scanned. The units that it spans share it.
#[derive(Debug)]
pub struct RowGroup {
    pub file: Arc<ScannedFile>,
    /// The file's, among those of the read.
    pub file_number: usize,
    pub index: usize,
    pub rows: u64,
    /// The rows of the file before it.
    pub first_row: u64,
    /// A chunk may lack the pages before the first of these, and after the last.
    pub wanted: RowSet,
    /// Whether a chunk may also lack those between them that have none.
    pub skips_pages: bool,
    /// Of all chosen columns.
    pub(super) row_bytes: RowBytes,
    /// For each output column.
    chunks: Vec<OnceLock<Arc<[Arc<Chunk>]>>>,
    /// The bytes of a remote file's chunks.
    holds: Mutex<Vec<Fetched>>,
    /// The size of the requests for them.
    pub(super) request_bytes: u64,
    /// Held by the unit that finds out where the rows of repeated columns start.
    pub survey: Mutex<()>,
}

impl RowGroup {
    /// At least one row is wanted.
    pub fn new(
        file: &Arc<ScannedFile>,
        file_number: usize,
        span: GroupExtent,
        wanted: RowSet,
    ) -> Self {
        let mut group = Self {
            file: file.clone(),
            file_number,
            index: span.index,
            rows: span.rows,
            first_row: span.first_row,
            wanted,
            skips_pages: false,
            row_bytes: RowBytes::default(),
            chunks: file.columns.iter().map(|_| OnceLock::new()).collect(),
            holds: Mutex::default(),
            request_bytes: MAX_REQUEST_BYTES,
            survey: Mutex::default(),
        };
        group.row_bytes = group.row_bytes(0..file.columns.len());
        group
    }

    pub fn row_bytes(&self, columns: impl Iterator<Item = usize>) -> RowBytes {
        let (metadata, rows) = (self.file.file.metadata().row_group(self.index), self.rows as f64);
        let mut sum = RowBytes::default();
        for leaf in columns.flat_map(|column| &self.file.columns[column].leaves) {
            let chunk = metadata.column(leaf.index);
            sum.stored += chunk.compressed_size().max(0) as f64 / rows;
            sum.pages += chunk.uncompressed_size().max(0) as f64 / rows;
            sum.output += leaf_output_bytes(leaf, rows, chunk.num_values() as f64) / rows;
        }
        sum
    }

    /// A row group that fetches only the pages of these rows, if the file is remote, the columns have
    /// offset indexes, and enough lies between the rows; or else this one.
    pub fn skipping_pages(
        self: &Arc<Self>,
        columns: &[usize],
        wanted: impl Iterator<Item = Range<u64>>,
    ) -> Arc<Self> {
        if !self.file.file.source.is_remote()
            || self.indexes(columns).any(|indexes| indexes.offset_index_range().is_none())
        {
            return self.clone();
        }
        let max_gap =
            (MAX_GAP_BYTES as f64 / self.row_bytes(columns.iter().copied()).stored) as u64;
        let wanted: RowSet = wanted.collect();
        let (ours, theirs) = (wanted.hull(), self.wanted.hull());
        if (ours.start - theirs.start).max(theirs.end - ours.end) <= max_gap
            && wanted.clusters(max_gap).count() == 1
        {
            return self.clone();
        }
        let span = GroupExtent { index: self.index, rows: self.rows, first_row: self.first_row };
        Arc::new(Self {
            skips_pages: true,
            request_bytes: self.request_bytes,
            ..Self::new(&self.file, self.file_number, span, wanted)
        })
    }

    fn indexes(&self, columns: &[usize]) -> impl Iterator<Item = Indexes<'_>> + Clone {
        let leaves = columns.iter().flat_map(|&column| &self.file.columns[column].leaves);
        leaves.map(|leaf| Indexes::of(&self.file.file, self.index, leaf.index))
    }

    fn is_small(&self) -> bool {
        self.row_bytes.stored * self.rows as f64 <= SMALL_GROUP_BYTES as f64
    }

    /// A guess at the pages of one column, from the limits that most writers have.
    pub fn likely_pages(&self) -> u64 {
        const PAGE_ROWS: f64 = 20_000.0;
        const PAGE_BYTES: f64 = (1 << 20) as f64;
        let per_row = (self.row_bytes.pages / self.file.columns.len().max(1) as f64 / PAGE_BYTES)
            .max(1.0 / PAGE_ROWS);
        ((per_row * self.rows as f64) as u64).saturating_add(2)
    }

    /// How many columns one call of [`Self::scan`] should take, to find about so many pages.
    pub fn columns_per_scan(&self, pages: u64) -> usize {
        if self.is_small() { usize::MAX } else { pages.div_ceil(self.likely_pages()) as usize }
    }

    /// Has the disk start on these columns, unless they have been scanned or an index will lead past
    /// most of them.
    pub fn prefetch(&self, columns: &[usize]) -> Result<()> {
        let is_mostly_wanted = self.wanted.hull().end - self.wanted.hull().start > self.rows / 2;
        let columns: Vec<_> =
            columns.iter().copied().filter(|&column| self.chunks[column].get().is_none()).collect();
        let chunks = self
            .indexes(&columns)
            .filter(|indexes| is_mostly_wanted || indexes.offset_index_range().is_none());
        self.file
            .file
            .source
            .prefetch(chunks.map(|indexes| ChunkRanges::new(indexes.chunk, None, 0..0).whole))
    }

    /// The chunks of an output column: one, unless it is nested. It is scanned if it has not been.
    pub fn chunks(&self, column: usize) -> Result<&[Arc<Chunk>]> {
        if self.chunks[column].get().is_none() {
            self.scan(&[column], true)?;
        }
        Ok(self.chunks[column].get().expect("it has been scanned"))
    }

    /// Reads the page headers of these output columns; of a remote file, their pages too. If it
    /// `may_use_index`, an offset index leads straight to the wanted rows.
    pub fn scan(&self, columns: &[usize], may_use_index: bool) -> Result<()> {
        let (file, source) = (&self.file, &self.file.file.source);
        if self.row_bytes.output > MAX_OUTPUT_BYTES as f64 {
            return Err(source.over_limit(format!(
                "a row of row group {} takes more than {MAX_OUTPUT_BYTES} bytes as Arrow",
                self.index
            )));
        }
        // Another unit may be fetching the same bytes.
        let mut holds = source.is_remote().then(|| self.holds.lock());
        let columns: Vec<_> =
            columns.iter().copied().filter(|&column| self.chunks[column].get().is_none()).collect();
        let indexes = self.indexes(&columns);
        // In a list, the index also tells where rows start, which a unit may need to cut it.
        let is_helped = |indexes: &Indexes| {
            may_use_index
                && (self.wanted.hull() != (0..self.rows)
                    || self.skips_pages
                    || (indexes.chunk.column_descr().max_rep_level() > 0 && !self.is_small()))
        };
        let _indexes = source.hold(
            indexes.clone().filter(is_helped).filter_map(|indexes| indexes.offset_index_range()),
        )?;
        let ranges = |indexes: Indexes| {
            let map = if is_helped(&indexes) { indexes.page_map()? } else { None };
            Ok(ChunkRanges::new(indexes.chunk, map, self.wanted.hull()))
        };
        let mut leaf_ranges: Vec<_> = indexes.map(ranges).collect::<Result<_>>()?;
        let mut rest = &mut leaf_ranges[..];
        let own = |&column: &usize| {
            rest.split_off_mut(..file.columns[column].leaves.len()).expect("each leaf has one")
        };
        let mut by_column: Vec<_> = columns.iter().map(own).collect();
        for leaves in by_column.iter_mut().filter(|_| self.skips_pages) {
            ChunkRanges::skip_pages(leaves, &self.wanted);
        }
        let ranges =
            || by_column.iter().flat_map(|leaves| leaves.iter()).flat_map(ChunkRanges::file_ranges);
        let open = source.open()?;
        let mut headers = HeaderReader::new(&open, file.file.footer_start);
        if let Some(holds) = &mut holds {
            holds.push(source.hold_in_requests(ranges(), self.request_bytes)?);
        } else if let Some(window) = source.is_file().then(|| self.window(ranges())).flatten() {
            headers.load(window)?;
        }
        for (&column, leaf_ranges) in columns.iter().zip(by_column) {
            let chunks = self.scan_column(column, leaf_ranges, &mut headers)?;
            self.chunks[column].get_or_init(|| chunks);
        }
        Ok(())
    }

    /// One range for all of these, if that is quicker to read than their headers one by one.
    fn window(&self, ranges: impl Iterator<Item = Range<u64>>) -> Option<Range<u64>> {
        let (mut hull, mut count, mut bytes) = (None::<Range<u64>>, 0, 0u64);
        for Range { start, end } in ranges {
            hull = Some(hull.map_or(start..end, |hull| hull.start.min(start)..hull.end.max(end)));
            (count, bytes) = (count + 1, bytes.saturating_add(end - start));
        }
        let most_bytes = if self.is_small() { bytes.saturating_mul(2) } else { 0 };
        hull.filter(|hull| {
            hull.end - hull.start
                <= most_bytes.max(count * SMALL_CHUNK_BYTES).min(2 * SMALL_GROUP_BYTES)
        })
    }

    fn scan_column(
        &self,
        column: usize,
        leaf_ranges: &mut [ChunkRanges],
        headers: &mut HeaderReader,
    ) -> Result<Arc<[Arc<Chunk>]>> {
        let scan = |(leaf, ranges)| {
            Chunk::scan(&self.file, headers, self.index, leaf, ranges).map(Arc::new)
        };
        let chunks: Arc<[_]> = self.file.columns[column]
            .leaves
            .iter()
            .zip(&*leaf_ranges)
            .map(scan)
            .collect::<Result<_>>()?;
        if leaf_ranges[0].needed.is_none() || chunks.iter().all(|chunk| chunk.is_indexed) {
            return Ok(chunks);
        }
        // An index is false, and the skipping relied on all of them.
        for ranges in &mut *leaf_ranges {
            ranges.needed = None;
        }
        self.scan_column(column, leaf_ranges, headers)
    }
}

fn leaf_output_bytes(leaf: &Leaf, rows: f64, values: f64) -> f64 {
    /// A view, which is also more than an offset or a key.
    const OTHER_BYTES: usize = 16;
    let width = match leaf.path[leaf.path.len() - 1].data_type() {
        DataType::FixedSizeBinary(width) => *width as usize,
        DataType::Null | DataType::Boolean => 1,
        other => other.primitive_width().unwrap_or(OTHER_BYTES),
    };
    // A null fixed-size list is one value in a page, but has all of its items in Arrow.
    values.max(rows * leaf.fixed_items().0 as f64) * width as f64
}

/// Consecutive rows of one row group.
#[derive(Debug, Clone)]
pub struct Segment {
    pub group: Arc<RowGroup>,
    pub rows: Range<u64>,
}

impl Segment {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    pub fn shares_group(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.group, &other.group)
    }

    pub fn is_whole(&self) -> bool {
        self.len() == self.group.rows
    }

    /// Takes up to `rows` off the front.
    pub(super) fn take(&mut self, rows: u64) -> Self {
        let cut = self.rows.start + rows.min(self.len());
        Self { group: self.group.clone(), rows: std::mem::replace(&mut self.rows.start, cut)..cut }
    }
}
