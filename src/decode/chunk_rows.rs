//! The rows that a unit takes of one column chunk.

use super::format::Format;
use crate::error::Result;
use crate::scan::{Chunk, Segment};
use std::ops::Range;
use std::sync::Arc;

/// Rows of a column chunk.
#[derive(Debug, Clone)]
pub struct ChunkRows {
    pub chunk: Arc<Chunk>,
    pub format: Format,
    pub rows: Range<u64>,
}

impl ChunkRows {
    /// Leaf number `leaf` of an output column.
    pub fn new(segment: &Segment, column: usize, leaf: usize) -> Result<Self> {
        let (file, chunk) = (&segment.group.file, &segment.group.chunks(column)?[leaf]);
        let format = Format::of_leaf(&file.file.stored.standard, &file.columns[column], leaf);
        Ok(Self {
            chunk: chunk.clone(),
            format: format.map_err(|feature| chunk.unsupported(feature))?,
            rows: segment.rows.clone(),
        })
    }

    /// The same leaf in another segment. Files of one schema share their columns, and so the format.
    pub fn in_segment(&self, segment: &Segment, column: usize, leaf: usize) -> Result<Self> {
        if !Arc::ptr_eq(&self.chunk.file.columns, &segment.group.file.columns) {
            return Self::new(segment, column, leaf);
        }
        let chunk = segment.group.chunks(column)?[leaf].clone();
        Ok(Self { chunk, format: self.format.clone(), rows: segment.rows.clone() })
    }

    pub fn places(&self) -> Range<usize> {
        self.chunk.pages_with(&self.rows)
    }
}
