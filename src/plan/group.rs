//! A row group, and its rows as batches take them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use parking_lot::Mutex;

use super::chunk::Chunk;
use super::excerpt::Excerpt;
use super::file::{Leaf, ScannedFile};
use super::indexes::Indexes;
use super::input::GroupSpan;
use super::rows::RowSet;
use crate::error::Result;
use crate::format::limits::MAX_OUTPUT_BYTES;
use crate::source::Hold;

/// What one row takes of some columns, as the footer has it.
#[derive(Debug, Clone, Copy, Default)]
pub struct RowBytes {
    pub stored: f64,
    /// After decompression.
    pub pages: f64,
    /// As Arrow, apart from the bytes of strings.
    pub output: f64,
}

/// A row group, and the chunks of it that have been scanned. The batches that it spans share it.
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
    /// Of all chosen columns.
    pub(super) row_bytes: RowBytes,
    /// For each output column.
    chunks: Vec<OnceLock<Arc<[Arc<Chunk>]>>>,
    /// The bytes of a remote file's chunks.
    holds: Mutex<Vec<Hold>>,
    /// Held by the batch that finds out where the rows of repeated columns start.
    pub survey: Mutex<()>,
}

impl RowGroup {
    /// At least one row is wanted.
    pub fn new(
        file: &Arc<ScannedFile>,
        file_number: usize,
        span: GroupSpan,
        wanted: RowSet,
    ) -> Self {
        let mut group = Self {
            file: file.clone(),
            file_number,
            index: span.index,
            rows: span.rows,
            first_row: span.first_row,
            wanted,
            row_bytes: RowBytes::default(),
            chunks: file.columns.iter().map(|_| OnceLock::new()).collect(),
            holds: Mutex::default(),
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

    /// The chunks of an output column: one, unless it is nested. It is scanned if it has not been.
    pub fn chunks(&self, column: usize) -> Result<&[Arc<Chunk>]> {
        if self.chunks[column].get().is_none() {
            self.scan(&[column], true)?;
        }
        Ok(self.chunks[column].get().expect("it has been scanned"))
    }

    /// Reads the page headers of these output columns; of a remote file, their pages too. If it
    /// `may_excerpt`, an offset index leads straight to the wanted rows.
    pub fn scan(&self, columns: &[usize], may_excerpt: bool) -> Result<()> {
        let (file, source) = (&self.file, &self.file.file.source);
        if self.row_bytes.output > MAX_OUTPUT_BYTES as f64 {
            return Err(source.over_limit(format!(
                "a row of row group {} takes more than {MAX_OUTPUT_BYTES} bytes as Arrow",
                self.index
            )));
        }
        // Another batch may be fetching the same bytes.
        let mut holds = source.is_remote().then(|| self.holds.lock());
        let columns: Vec<_> =
            columns.iter().filter(|&&column| self.chunks[column].get().is_none()).collect();
        let leaves = columns.iter().flat_map(|&&column| &file.columns[column].leaves);
        let indexes = leaves.map(|leaf| Indexes::of(&file.file, self.index, leaf.index));
        // In a list, the index also tells where rows start, which a batch may need to cut it.
        let is_helped = |indexes: &Indexes| {
            may_excerpt
                && (self.wanted.hull() != (0..self.rows)
                    || indexes.chunk.column_descr().max_rep_level() > 0)
        };
        let _indexes = source.hold(
            indexes.clone().filter(is_helped).filter_map(|indexes| indexes.offset_index_range()),
        )?;
        let excerpt = |indexes: Indexes| {
            let map = if is_helped(&indexes) { indexes.page_map()? } else { None };
            Ok(Excerpt::new(indexes.chunk, map, self.wanted.hull()))
        };
        let excerpts: Vec<_> = indexes.map(excerpt).collect::<Result<_>>()?;
        if let Some(holds) = &mut holds {
            holds.push(source.hold(excerpts.iter().flat_map(Excerpt::file_ranges))?);
        }
        let (open, mut excerpts) = (source.open()?, excerpts.iter());
        for &column in columns {
            let scan =
                |(leaf, excerpt)| Chunk::scan(file, &open, self.index, leaf, excerpt).map(Arc::new);
            let chunks = file.columns[column]
                .leaves
                .iter()
                .zip(&mut excerpts)
                .map(scan)
                .collect::<Result<_>>()?;
            self.chunks[column].get_or_init(|| chunks);
        }
        Ok(())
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

    pub fn is_whole(&self) -> bool {
        self.len() == self.group.rows
    }

    /// Takes up to `rows` off the front.
    pub(super) fn take(&mut self, rows: u64) -> Self {
        let cut = self.rows.start + rows.min(self.len());
        Self { group: self.group.clone(), rows: std::mem::replace(&mut self.rows.start, cut)..cut }
    }
}
