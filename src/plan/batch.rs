//! Cuts the rows of a scan into batches.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::group::{RowGroup, Segment};
use super::ipc::{IpcFile, Message};
use super::limits::MAX_OUTPUT_BYTES;
use super::scan::{File, Scan};
use super::tree;

/// A batch stops taking row groups at this size of uncompressed pages.
const BATCH_BYTES: f64 = (256u64 << 20) as f64;
/// A larger row group is cut into batches of about this size.
const MAX_BATCH_BYTES: f64 = (1u64 << 30) as f64;

/// The rows of one batch: at least one.
#[derive(Debug, Clone)]
pub enum BatchPlan {
    Parquet(Vec<Segment>),
    Ipc(Arc<IpcFile>, Arc<Message>),
}

impl BatchPlan {
    /// For a batch that turns out too large for Arrow. `None` if it cannot be cut.
    pub fn halves(&self) -> Option<[Self; 2]> {
        let Self::Parquet(segments) = self else { return None };
        let rows: u64 = segments.iter().map(Segment::len).sum();
        let (mut wanted, mut halves) = (rows / 2, [Vec::new(), Vec::new()]);
        for mut segment in segments.iter().cloned() {
            let front = segment.take(wanted);
            wanted -= front.len();
            for (half, part) in
                halves.iter_mut().zip([front, segment]).filter(|(_, part)| part.len() > 0)
            {
                half.push(part);
            }
        }
        (rows > 1).then(|| halves.map(Self::Parquet))
    }
}

/// Small row groups are joined, across files too; one is only cut if it exceeds a bound by itself.
#[derive(Debug)]
pub struct Batches {
    /// Each row group or record batch that has rows, by its place among those chosen of its file.
    units: VecDeque<(File, usize)>,
    /// What is left of the row group that was last looked at.
    rest: Option<Segment>,
    max_rows: u64,
    /// A dictionary array can keep its stored dictionary only within one row group.
    joins_groups: bool,
}

impl Batches {
    pub fn new(scan: &Scan, max_rows: u64) -> Self {
        let mut units = VecDeque::new();
        for file in &scan.files {
            let rows: Vec<u64> = match file {
                File::Parquet(file) => file.row_groups.iter().map(|group| group.1).collect(),
                File::Ipc(file) => file.batches.iter().map(|batch| batch.rows).collect(),
            };
            units.extend(
                (0..rows.len()).filter(|&place| rows[place] > 0).map(|place| (file.clone(), place)),
            );
        }
        let has_dictionary = scan
            .schema
            .fields()
            .iter()
            .flat_map(tree::leaf_paths)
            .flat_map(|(path, _)| path)
            .any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
        Self { units, rest: None, max_rows, joins_groups: !has_dictionary }
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty() && self.rest.as_ref().is_none_or(|rest| rest.len() == 0)
    }

    /// `None` at the end, and in front of an IPC file.
    fn next_segment(&mut self) -> Option<Segment> {
        self.rest.take().filter(|rest| rest.len() > 0).or_else(|| {
            let (File::Parquet(file), place) = self.units.front()? else { return None };
            let (index, rows) = file.row_groups[*place];
            let group = Arc::new(RowGroup::new(file, index, rows));
            self.units.pop_front();
            Some(Segment { group, rows: 0..rows })
        })
    }

    /// The share of a batch that one row of a group takes, by the tightest bound.
    fn row_share(&self, group: &RowGroup, page_bytes: f64) -> f64 {
        (group.page_bytes_per_row / page_bytes)
            .max(group.output_bytes_per_row / MAX_OUTPUT_BYTES as f64)
    }

    fn next_segments(&mut self) -> Option<Vec<Segment>> {
        let mut rest = self.next_segment()?;
        let first = rest.take(
            self.max_rows.min(self.row_share(&rest.group, MAX_BATCH_BYTES).recip() as u64).max(1),
        );
        let (mut rows, mut share) =
            (first.len(), first.len() as f64 * self.row_share(&first.group, BATCH_BYTES));
        let mut segments = vec![first];
        if rest.len() > 0 || !self.joins_groups {
            self.rest = Some(rest);
            return Some(segments);
        }
        while let Some(next) = self.next_segment() {
            rows += next.len();
            share += next.len() as f64 * self.row_share(&next.group, BATCH_BYTES);
            if rows > self.max_rows || share > 1.0 {
                self.rest = Some(next);
                break;
            }
            segments.push(next);
        }
        Some(segments)
    }
}

impl Iterator for Batches {
    type Item = BatchPlan;

    fn next(&mut self) -> Option<BatchPlan> {
        self.next_segments().map(BatchPlan::Parquet).or_else(|| {
            let (File::Ipc(file), place) = self.units.pop_front()? else { return None };
            Some(BatchPlan::Ipc(file.clone(), file.batches[place].clone()))
        })
    }
}
