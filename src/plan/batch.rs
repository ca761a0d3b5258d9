//! Cuts the rows of a scan into batches.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};

use super::group::{RowGroup, Segment};
use super::ipc::{IpcFile, Message};
use super::limits::MAX_OUTPUT_BYTES;
use super::open::File;
use super::scan::Scan;
use super::tree;

/// A batch stops taking row groups at this size of uncompressed pages.
const BATCH_BYTES: f64 = (256u64 << 20) as f64;
/// A larger row group is cut into batches of about this size.
const MAX_BATCH_BYTES: f64 = (1u64 << 30) as f64;

/// The rows of one batch: at least one.
#[derive(Debug, Clone)]
pub enum BatchPlan {
    Parquet(Vec<Segment>),
    /// A message is read whole, and then cut to its `rows`.
    Ipc {
        file: Arc<IpcFile>,
        file_number: usize,
        message: Arc<Message>,
        rows: Range<u64>,
    },
}

impl BatchPlan {
    /// The files by number, each with the rows that are read of it.
    pub fn files(&self) -> Vec<(usize, u64)> {
        match self {
            Self::Parquet(segments) => {
                segments.iter().map(|segment| (segment.group.file_number, segment.len())).collect()
            }
            Self::Ipc { file_number, message, .. } => vec![(*file_number, message.rows)],
        }
    }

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

/// The wanted rows of a row group or a record batch.
#[derive(Debug)]
struct Unit {
    file: File,
    file_number: usize,
    /// Among those chosen of its file.
    place: usize,
    rows: Range<u64>,
}

/// Small row groups are joined, across files too; one is only cut if it exceeds a bound by itself.
#[derive(Debug)]
pub struct Batches {
    units: VecDeque<Unit>,
    file_schemas: Vec<SchemaRef>,
    /// What is left of the row group that was last looked at.
    rest: Option<Segment>,
    max_rows: u64,
    /// A dictionary array can keep its stored dictionary only within one row group.
    joins_groups: bool,
}

impl Batches {
    pub fn new(scan: &Scan, max_rows: u64) -> Self {
        let (mut units, mut first_row) = (VecDeque::new(), 0u64);
        for (file_number, file) in scan.files.iter().enumerate() {
            let sizes: Vec<u64> = match file {
                File::Parquet(file) => file.row_groups.iter().map(|group| group.1).collect(),
                File::Ipc(file) => file.batches.iter().map(|batch| batch.rows).collect(),
            };
            for (place, size) in sizes.into_iter().enumerate() {
                let [start, end] = [scan.rows.start, scan.rows.end]
                    .map(|row| row.saturating_sub(first_row).min(size));
                units.extend((start < end).then(|| Unit {
                    file: file.clone(),
                    file_number,
                    place,
                    rows: start..end,
                }));
                first_row = first_row.saturating_add(size);
            }
        }
        let stored = scan.columns.iter().filter(|column| column.texts.is_empty());
        let mut fields =
            stored.flat_map(|column| tree::leaf_paths(&column.field)).flat_map(|(path, _)| path);
        let joins_groups =
            !fields.any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
        Self { units, file_schemas: scan.file_schemas.clone(), rest: None, max_rows, joins_groups }
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty() && self.rest.as_ref().is_none_or(|rest| rest.len() == 0)
    }

    /// `None` at the end, and in front of an IPC file.
    fn next_segment(&mut self) -> Option<Segment> {
        self.rest.take().filter(|rest| rest.len() > 0).or_else(|| {
            let Unit { file, file_number, place, rows } =
                self.units.pop_front_if(|unit| unit.file.as_parquet().is_some())?;
            let file = file.as_parquet()?;
            let (index, size) = file.row_groups[place];
            Some(Segment { group: Arc::new(RowGroup::new(file, file_number, index, size)), rows })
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
            let [ours, theirs] =
                [&segments[0], &next].map(|segment| &self.file_schemas[segment.group.file_number]);
            if rows > self.max_rows || share > 1.0 || !Arc::ptr_eq(ours, theirs) {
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
            let Unit { file: File::Ipc(file), file_number, place, rows } =
                self.units.pop_front()?
            else {
                return None;
            };
            Some(BatchPlan::Ipc { message: file.batches[place].clone(), file, file_number, rows })
        })
    }
}
