//! A row group, and its rows as batches take them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use parking_lot::Mutex;

use super::Chunk;
use super::file::{Leaf, ScannedFile};
use super::limits::MAX_OUTPUT_BYTES;
use crate::error::Result;

/// A row group, and the chunks of it that have been scanned. The batches that it spans share it.
#[derive(Debug)]
pub struct RowGroup {
    pub file: Arc<ScannedFile>,
    /// The file's, among those of the read.
    pub file_number: usize,
    pub index: usize,
    pub rows: u64,
    /// The uncompressed pages of the chosen columns, as the footer has them.
    pub(super) page_bytes_per_row: f64,
    /// Their Arrow buffers, apart from the bytes of strings.
    pub(super) output_bytes_per_row: f64,
    /// For each output column.
    chunks: Vec<OnceLock<Arc<[Arc<Chunk>]>>>,
    /// Held by the batch that finds out where the rows of repeated columns start.
    pub survey: Mutex<()>,
}

impl RowGroup {
    /// `rows` is above zero.
    pub fn new(file: &Arc<ScannedFile>, file_number: usize, index: usize, rows: u64) -> Self {
        let metadata = file.file.metadata().row_group(index);
        let (mut page_bytes, mut output_bytes) = (0.0, 0.0);
        for leaf in file.columns.iter().flat_map(|column| &column.leaves) {
            let chunk = metadata.column(leaf.index);
            page_bytes += chunk.uncompressed_size().max(0) as f64;
            output_bytes += leaf_output_bytes(leaf, rows as f64, chunk.num_values() as f64);
        }
        Self {
            file: file.clone(),
            file_number,
            index,
            rows,
            page_bytes_per_row: page_bytes / rows as f64,
            output_bytes_per_row: output_bytes / rows as f64,
            chunks: file.columns.iter().map(|_| OnceLock::new()).collect(),
            survey: Mutex::default(),
        }
    }

    /// The chunks of an output column: one, unless it is nested. The first call reads their
    /// headers.
    pub fn chunks(&self, column: usize) -> Result<&[Arc<Chunk>]> {
        if let Some(chunks) = self.chunks[column].get() {
            return Ok(chunks);
        }
        if self.output_bytes_per_row > MAX_OUTPUT_BYTES as f64 {
            let excess = format!(
                "a row of row group {} takes more than {MAX_OUTPUT_BYTES} bytes as Arrow",
                self.index
            );
            return Err(self.file.file.source.over_limit(excess));
        }
        let leaves = self.file.columns[column].leaves.iter();
        let chunks = leaves
            .map(|leaf| Chunk::scan(&self.file, self.index, leaf, self.rows).map(Arc::new))
            .collect::<Result<_>>()?;
        Ok(self.chunks[column].get_or_init(|| chunks))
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
