//! Cuts the rows of a scan into batches.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::group::{RowGroup, Segment};
use super::message_rows::MessageRows;
use super::open::File;
use super::rows::RowSet;
use super::scan::{Scan, Unit};
use crate::filter::Predicate;
use crate::format::limits::MAX_OUTPUT_BYTES;
use crate::schema::tree;

/// A batch stops taking row groups at this size of uncompressed pages.
const BATCH_BYTES: f64 = (256u64 << 20) as f64;
/// A larger row group is cut into batches of about this size.
const MAX_BATCH_BYTES: f64 = (1u64 << 30) as f64;
/// Wanted rows with more stored bytes than this between them are read as if from two row groups.
const MAX_GAP_BYTES: f64 = (8u64 << 20) as f64;
/// Each batch may join this many more column chunks than the one before. The device then has work
/// while the host plans the large ones: 2,000 small files took a tenth less time on an H100.
const RAMP_CHUNKS: usize = 256;

/// What a row usually takes of a column that no file stores: a 64-bit value and its validity.
pub const MADE_ROW_BYTES: u64 = 9;

/// Consecutive rows of a file, by their numbers in it.
#[derive(Debug, Clone)]
pub struct FileRows {
    pub file_number: usize,
    pub rows: Range<u64>,
}

impl From<&Segment> for FileRows {
    fn from(Segment { group, rows }: &Segment) -> Self {
        let start = group.first_row.min(i64::MAX as u64) + rows.start;
        Self { file_number: group.file_number, rows: start..start + (rows.end - rows.start) }
    }
}

/// The rows of one batch: at least one. Not all of them need be wanted.
#[derive(Debug, Clone)]
pub enum BatchPlan {
    Parquet(Vec<Segment>),
    Ipc(MessageRows),
}

impl BatchPlan {
    pub fn files(&self) -> Vec<FileRows> {
        match self {
            Self::Parquet(segments) => segments.iter().map(FileRows::from).collect(),
            Self::Ipc(MessageRows { file_number, first_row, rows, .. }) => {
                let first = (*first_row).min(i64::MAX as u64);
                vec![FileRows {
                    file_number: *file_number,
                    rows: first + rows.start..first + rows.end,
                }]
            }
        }
    }

    /// The wanted ones among its rows, counted from its first.
    pub fn wanted(&self) -> RowSet {
        let segments = match self {
            Self::Parquet(segments) => segments,
            Self::Ipc(MessageRows { wanted, rows, .. }) => {
                return wanted
                    .within(rows.clone())
                    .map(|part| part.start - rows.start..part.end - rows.start)
                    .collect();
            }
        };
        let (mut wanted, mut before) = (Vec::new(), 0);
        for segment @ Segment { group, rows } in segments {
            let parts = group.wanted.within(rows.clone());
            wanted.extend(
                parts.map(|part| part.start - rows.start + before..part.end - rows.start + before),
            );
            before += segment.len();
        }
        wanted.into()
    }

    /// Whether rows have to be picked from it, and not just cut off its ends.
    pub fn has_gaps(&self) -> bool {
        match self {
            Self::Parquet(segments) => {
                segments.iter().any(|segment| segment.group.wanted.ranges().len() > 1)
            }
            Self::Ipc(part) => part.wanted.ranges().len() > 1,
        }
    }

    /// For a batch that turns out too large for Arrow. `None` if it cannot be cut.
    pub fn halves(&self) -> Option<[Self; 2]> {
        let segments = match self {
            Self::Parquet(segments) => segments,
            Self::Ipc(part) => {
                let middle = part.rows.start + part.len() / 2;
                let half = |rows| Self::Ipc(MessageRows { rows, ..part.clone() });
                return (part.len() > 1)
                    .then(|| [part.rows.start..middle, middle..part.rows.end].map(half));
            }
        };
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
    scan: Arc<Scan>,
    /// The first of the scan's that has not been looked at.
    next_unit: usize,
    /// What is left of the row groups that have.
    rest: VecDeque<Segment>,
    /// What is left of an IPC record batch that has been.
    rest_of_message: Option<MessageRows>,
    max_rows: u64,
    /// The most that the values of a batch may take before rows are picked from them.
    max_unsifted_bytes: f64,
    /// A dictionary array can keep its stored dictionary only within one row group.
    joins_groups: bool,
    /// The most chunks that the last batch could join.
    max_chunks: usize,
}

impl Batches {
    pub fn new(scan: &Arc<Scan>, max_rows: u64, max_unsifted_bytes: u64) -> Self {
        let stored = scan.columns.iter().filter(|column| column.texts.is_empty());
        let mut fields =
            stored.flat_map(|column| tree::leaf_paths(&column.field)).flat_map(|(path, _)| path);
        let joins_groups =
            !fields.any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
        let (scan, max_unsifted_bytes) = (scan.clone(), max_unsifted_bytes as f64);
        Self {
            scan,
            next_unit: 0,
            rest: VecDeque::new(),
            rest_of_message: None,
            max_rows,
            max_unsifted_bytes,
            joins_groups,
            max_chunks: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.next_unit == self.scan.units.len()
            && self.rest.is_empty()
            && self.rest_of_message.is_none()
    }

    /// `None` at the end, and in front of an IPC file.
    fn next_segment(&mut self) -> Option<Segment> {
        if self.rest.is_empty() {
            let Unit { file_number, group, rows } = self.scan.units.get(self.next_unit)?;
            let file = self.scan.files[*file_number].as_parquet()?;
            self.next_unit += 1;
            let segment = |wanted: RowSet| Segment {
                rows: wanted.hull(),
                group: Arc::new(RowGroup::new(file, *file_number, *group, wanted)),
            };
            let whole = segment(rows.clone());
            match rows.ranges() {
                [_] => return Some(whole),
                _ => self.rest.extend(
                    rows.clusters((MAX_GAP_BYTES / whole.group.row_bytes.stored) as u64)
                        .map(segment),
                ),
            }
        }
        self.rest.pop_front()
    }

    /// The share of a batch that one row of a group takes, by the tightest bound.
    fn row_share(&self, group: &RowGroup, page_bytes: f64) -> f64 {
        let share = (group.row_bytes.pages / page_bytes)
            .max(group.row_bytes.output / MAX_OUTPUT_BYTES as f64);
        if self.scan.predicate.is_none() && group.wanted.ranges().len() == 1 {
            return share;
        }
        // The filter's columns are on the device together, and the others one at a time if need be.
        let tested = self.scan.predicate.as_ref().map(Predicate::columns).unwrap_or_default();
        let tested = group.row_bytes(self.scan.places(&tested, group.file_number).into_iter());
        let others =
            (0..group.file.columns.len()).map(|column| group.row_bytes(std::iter::once(column)));
        others
            .chain([tested])
            .map(|bytes| (bytes.pages + bytes.output) / self.max_unsifted_bytes)
            .fold(share, f64::max)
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
            if rest.len() > 0 {
                self.rest.push_front(rest);
            }
            return Some(segments);
        }
        self.max_chunks += RAMP_CHUNKS;
        let max_segments = self.max_chunks / self.scan.columns.len().max(1);
        while segments.len() < max_segments
            && let Some(next) = self.next_segment()
        {
            rows += next.len();
            share += next.len() as f64 * self.row_share(&next.group, BATCH_BYTES);
            let [ours, theirs] = [&segments[0], &next]
                .map(|segment| &self.scan.file_schemas[segment.group.file_number]);
            if rows > self.max_rows || share > 1.0 || !Arc::ptr_eq(ours, theirs) {
                self.rest.push_front(next);
                break;
            }
            segments.push(next);
        }
        Some(segments)
    }

    /// `None` at the end, and in front of a Parquet file.
    fn next_message_rows(&mut self) -> Option<MessageRows> {
        let mut rest = self.rest_of_message.take().or_else(|| {
            let Unit { file_number, group, rows } = self.scan.units.get(self.next_unit)?;
            let File::Ipc(file) = &self.scan.files[*file_number] else { return None };
            self.next_unit += 1;
            Some(MessageRows {
                file: file.clone(),
                file_number: *file_number,
                message: file.batches[group.index].clone(),
                first_row: group.first_row,
                rows: rows.hull(),
                wanted: Arc::new(rows.clone()),
            })
        })?;
        let mut max_rows = self.max_rows;
        if self.scan.predicate.is_some() || rest.wanted.ranges().len() > 1 {
            let made = self
                .scan
                .columns
                .iter()
                .filter(|column| column.place_in(rest.file_number).is_none());
            let row_bytes = 1 + made.count() as u64 * MADE_ROW_BYTES;
            max_rows = max_rows.min(self.max_unsifted_bytes as u64 / row_bytes).max(1);
        }
        let front = rest.take(max_rows);
        self.rest_of_message = (rest.len() > 0).then_some(rest);
        Some(front)
    }
}

impl Iterator for Batches {
    type Item = BatchPlan;

    fn next(&mut self) -> Option<BatchPlan> {
        if self.rest.is_empty()
            && let Some(rows) = self.next_message_rows()
        {
            return Some(BatchPlan::Ipc(rows));
        }
        self.next_segments().map(BatchPlan::Parquet)
    }
}
