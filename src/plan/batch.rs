//! Cuts the rows of a scan into batches.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;

use super::scan::ScannedFile;
use super::{Chunk, Scan};
use crate::error::Result;

/// A batch stops taking row groups at this size of uncompressed pages.
const BATCH_BYTES: u64 = 256 << 20;
/// A larger row group is cut into batches of about this size.
const MAX_BATCH_BYTES: u64 = 1 << 30;

/// A row group, and the chunks of it that have been scanned. The batches that it spans share it.
#[derive(Debug)]
pub struct RowGroup {
    pub file: Arc<ScannedFile>,
    pub index: usize,
    pub rows: u64,
    /// Of the chosen columns, as the footer has it.
    bytes_per_row: f64,
    /// For each output column.
    chunks: Vec<OnceLock<Arc<[Arc<Chunk>]>>>,
}

impl RowGroup {
    fn new(file: &Arc<ScannedFile>, index: usize, rows: u64) -> Self {
        let metadata = file.file.metadata().row_group(index);
        let leaves = file.columns.iter().flat_map(|column| column.leaves.clone());
        let bytes: f64 =
            leaves.map(|leaf| metadata.column(leaf).uncompressed_size().max(0) as f64).sum();
        let chunks = file.columns.iter().map(|_| OnceLock::new()).collect();
        Self { file: file.clone(), index, rows, bytes_per_row: bytes / rows as f64, chunks }
    }

    /// Every row group of a scan that has rows.
    pub fn all(scan: &Scan) -> impl Iterator<Item = Self> + use<> {
        let mut batches = Batches::new(scan, u64::MAX);
        std::iter::from_fn(move || batches.next_group())
    }

    /// The chunks of an output column: one, unless it is nested. The first call reads their
    /// headers.
    pub fn chunks(&self, column: usize) -> Result<&[Arc<Chunk>]> {
        if let Some(chunks) = self.chunks[column].get() {
            return Ok(chunks);
        }
        let leaves = self.file.columns[column].leaves.clone();
        let chunks = leaves
            .map(|leaf| Chunk::scan(&self.file, self.index, leaf).map(Arc::new))
            .collect::<Result<_>>()?;
        Ok(self.chunks[column].get_or_init(|| chunks))
    }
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

    fn bytes(&self) -> u64 {
        (self.len() as f64 * self.group.bytes_per_row) as u64
    }

    /// Takes up to `rows` off the front.
    fn take(&mut self, rows: u64) -> Self {
        let cut = self.rows.start + rows.min(self.len());
        Self { group: self.group.clone(), rows: std::mem::replace(&mut self.rows.start, cut)..cut }
    }
}

/// The rows of one batch: at least one.
#[derive(Debug, Clone, Default)]
pub struct BatchPlan {
    pub segments: Vec<Segment>,
}

impl BatchPlan {
    pub fn rows(&self) -> u64 {
        self.segments.iter().map(Segment::len).sum()
    }

    /// For a batch that turns out too large for Arrow. `None` if it is one row.
    pub fn halves(&self) -> Option<[Self; 2]> {
        let mut wanted = self.rows() / 2;
        let mut halves = [Self::default(), Self::default()];
        for mut segment in self.segments.iter().cloned() {
            let front = segment.take(wanted);
            wanted -= front.len();
            for (half, part) in
                halves.iter_mut().zip([front, segment]).filter(|(_, part)| part.len() > 0)
            {
                half.segments.push(part);
            }
        }
        (self.rows() > 1).then_some(halves)
    }
}

/// Small row groups are joined, across files too; one is only cut if it exceeds a bound by itself.
#[derive(Debug)]
pub struct Batches {
    groups: std::vec::IntoIter<(Arc<ScannedFile>, usize, u64)>,
    /// What is left of the row group that was last looked at.
    rest: Option<Segment>,
    max_rows: u64,
    /// A dictionary array can keep its stored dictionary only within one row group.
    joins_groups: bool,
}

impl Batches {
    pub fn new(scan: &Scan, max_rows: u64) -> Self {
        let groups = scan.files.iter().flat_map(|file| {
            file.row_groups.iter().map(|&(index, rows)| (file.clone(), index, rows))
        });
        let has_dictionary = scan
            .schema
            .fields()
            .iter()
            .any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
        Self {
            groups: groups.collect::<Vec<_>>().into_iter(),
            rest: None,
            max_rows,
            joins_groups: !has_dictionary,
        }
    }

    fn next_group(&mut self) -> Option<RowGroup> {
        self.groups
            .find(|(_, _, rows)| *rows > 0)
            .map(|(file, index, rows)| RowGroup::new(&file, index, rows))
    }

    fn next_segment(&mut self) -> Option<Segment> {
        let whole = |group: RowGroup| Segment { rows: 0..group.rows, group: Arc::new(group) };
        self.rest.take().filter(|rest| rest.len() > 0).or_else(|| self.next_group().map(whole))
    }
}

impl Iterator for Batches {
    type Item = BatchPlan;

    fn next(&mut self) -> Option<BatchPlan> {
        let mut rest = self.next_segment()?;
        let first = rest.take(
            self.max_rows.min((MAX_BATCH_BYTES as f64 / rest.group.bytes_per_row) as u64).max(1),
        );
        let (mut rows, mut bytes) = (first.len(), first.bytes());
        let mut segments = vec![first];
        if rest.len() > 0 || !self.joins_groups {
            self.rest = Some(rest);
            return Some(BatchPlan { segments });
        }
        while let Some(next) = self.next_segment() {
            (rows, bytes) = (rows + next.len(), bytes.saturating_add(next.bytes()));
            if rows > self.max_rows || bytes > BATCH_BYTES {
                self.rest = Some(next);
                break;
            }
            segments.push(next);
        }
        Some(BatchPlan { segments })
    }
}
