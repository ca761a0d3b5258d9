//! Cuts the rows of a scan into units, which are decoded at once. A unit's size suits the device,
//! and the reader slices it into batches of the size that suits the caller.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::dataset::{FileRows, GroupRows, Scan};
use super::group::{RowGroup, Segment};
use super::message_rows::MessageRows;
use super::open::File;
use crate::filter::Predicate;
use crate::format::limits::MAX_OUTPUT_BYTES;
use crate::io::request_bytes;
use crate::rows::RowSet;
use crate::schema::tree;

/// Two row groups of most writers. Half of it read lineitem 14% slower on an H100: a wave does not
/// span units, and its cost in driver calls is fixed.
pub const DEFAULT_BATCH_ROWS: u64 = 1 << 21;
/// Kernels count the rows of a unit in 32 bits.
const MAX_ROWS: u64 = i32::MAX as u64;
/// A unit stops taking row groups at this size of uncompressed pages.
const JOINED_BYTES: f64 = (256u64 << 20) as f64;
/// A read has at least so many units, so that the host, the link and the card work side by side;
/// unless their pages would then be smaller than this.
const MIN_UNITS: f64 = 12.0;
const MIN_JOINED_BYTES: f64 = (32u64 << 20) as f64;
/// A larger row group is cut into units of about this size.
const MAX_PAGE_BYTES: f64 = (1u64 << 30) as f64;
/// A unit stops taking IPC record batches at this stored size, since their own is not known yet.
const JOINED_MESSAGE_BYTES: u64 = 96 << 20;
/// Wanted rows with more stored bytes than this between them are read as if from two row groups.
const MAX_GAP_BYTES: f64 = (8u64 << 20) as f64;
/// One thread plans a unit's waves, so more column chunks than this are left to the next unit.
const JOINED_CHUNKS: usize = 2048;

impl From<&Segment> for FileRows {
    fn from(Segment { group, rows }: &Segment) -> Self {
        let start = group.first_row.min(i64::MAX as u64) + rows.start;
        Self { file_number: group.file_number, rows: start..start + (rows.end - rows.start) }
    }
}

impl From<&MessageRows> for FileRows {
    fn from(MessageRows { file_number, first_row, rows, .. }: &MessageRows) -> Self {
        let first = (*first_row).min(i64::MAX as u64);
        Self { file_number: *file_number, rows: first + rows.start..first + rows.end }
    }
}

/// The rows that are decoded at once: at least one. Not all of them need be wanted.
#[derive(Debug, Clone)]
pub enum Unit {
    Parquet(Vec<Segment>),
    /// If there are several, they are whole record batches of one file, and all rows are returned.
    Ipc(Vec<MessageRows>),
}

impl Unit {
    pub fn files(&self) -> Vec<FileRows> {
        match self {
            Self::Parquet(segments) => segments.iter().map(FileRows::from).collect(),
            Self::Ipc(messages) => messages.iter().map(FileRows::from).collect(),
        }
    }

    pub fn rows(&self) -> u64 {
        match self {
            Self::Parquet(segments) => segments.iter().map(Segment::len).sum(),
            Self::Ipc(messages) => messages.iter().map(MessageRows::len).sum(),
        }
    }

    /// Its column chunks, if they are all at hand: not remote, and not known to be on a disk.
    pub fn local_chunks(&self) -> Option<usize> {
        let Self::Parquet(segments) = self else { return None };
        let chunks = |Segment { group, .. }: &Segment| {
            (!group.file.file.source.is_slow()).then_some(group.file.columns.len())
        };
        segments.iter().map(chunks).sum()
    }

    /// How many such units have to be planned at once to keep the link busy.
    pub fn planners(&self) -> usize {
        /// What the link carries while one page is planned, twice over for a margin.
        const PAGE_LINK_BYTES: f64 = 150e3;
        let Self::Parquet(segments) = self else { return usize::MAX };
        let (mut pages, mut bytes) = (0.0, 1.0);
        for segment @ Segment { group, .. } in segments {
            pages += group.likely_pages() as f64 * group.file.columns.len() as f64;
            bytes += group.row_bytes.stored * segment.len() as f64;
        }
        ((pages * PAGE_LINK_BYTES / bytes) as usize).max(4)
    }

    /// One for each batch that decoding gives: IPC record batches stay apart.
    pub fn results(&self) -> Vec<Self> {
        match self {
            Self::Parquet(_) => vec![self.clone()],
            Self::Ipc(messages) => messages.chunks(1).map(|one| Self::Ipc(one.into())).collect(),
        }
    }

    /// The most bytes of remote files that it holds in host memory.
    pub fn fetched_bytes(&self) -> u64 {
        let of_segment = |segments: &[Segment]| {
            let (group, rows) = (&segments[0].group, segments[0].group.wanted.hull());
            let bytes = group.row_bytes.stored * (rows.end - rows.start) as f64;
            if group.file.file.source.is_remote() { bytes as u64 } else { 0 }
        };
        let of_message = |rows: &MessageRows| {
            if rows.file.source.is_remote() { rows.message.body_bytes() } else { 0 }
        };
        match self {
            Self::Parquet(segments) => segments
                .chunk_by(Segment::shares_group)
                .map(of_segment)
                .fold(0, u64::saturating_add),
            Self::Ipc(messages) => messages.iter().map(of_message).sum(),
        }
    }

    /// Its rows in runs that no batch of up to `max_rows` reaches across. Small row groups share one,
    /// and a large one is cut only at multiples of that.
    pub fn runs(&self, max_rows: u64) -> Vec<Range<u64>> {
        let mut runs = Vec::<Range<u64>>::new();
        for rows in self.files().iter().map(|file| file.rows.end - file.rows.start) {
            let start = runs.last().map_or(0, |last| last.end);
            match runs.last_mut().filter(|last| last.end - last.start + rows <= max_rows) {
                Some(last) => last.end += rows,
                None => {
                    let last_cut = start + (rows - 1) / max_rows * max_rows;
                    runs.extend([start..last_cut, last_cut..start + rows]);
                }
            }
        }
        runs
    }

    /// The wanted ones among its rows, counted from its first.
    pub fn wanted(&self) -> RowSet {
        let segments = match self {
            Self::Parquet(segments) => segments,
            Self::Ipc(messages) if messages.len() > 1 => return RowSet::all(self.rows()),
            Self::Ipc(messages) => {
                let MessageRows { wanted, rows, .. } = &messages[0];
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

    /// Whether rows have to be selected from it, and not just cut off its ends.
    pub fn has_gaps(&self) -> bool {
        match self {
            Self::Parquet(segments) => {
                segments.iter().any(|segment| segment.group.wanted.ranges().len() > 1)
            }
            Self::Ipc(messages) => messages[0].wanted.ranges().len() > 1,
        }
    }

    /// For a unit that turns out too large for Arrow or for the device. `None` if it cannot be cut.
    pub fn halves(&self) -> Option<[Self; 2]> {
        let segments = match self {
            Self::Parquet(segments) => segments,
            Self::Ipc(messages) if messages.len() > 1 => {
                return Some(
                    <[_; 2]>::from(messages.split_at(messages.len() / 2))
                        .map(|half| Self::Ipc(half.into())),
                );
            }
            Self::Ipc(messages) => {
                let part = &messages[0];
                let middle = part.rows.start + part.len() / 2;
                let half = |rows| Self::Ipc(vec![MessageRows { rows, ..part.clone() }]);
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

#[derive(Debug, Clone, Copy)]
pub struct UnitLimits {
    pub batch_rows: u64,
    /// A unit has more than `batch_rows` only while its pages and its output take no more than this.
    pub bytes: u64,
    /// The most that the values of a unit may take before rows are selected from them.
    pub candidate_bytes: u64,
    /// A unit stops taking row groups of remote files at this stored size.
    pub fetched_bytes: u64,
}

/// Small row groups are joined, across files too; one is only cut if it exceeds a bound by itself.
#[derive(Debug)]
pub struct Units {
    scan: Arc<Scan>,
    /// The first of the scan's that has not been looked at.
    next_group: usize,
    /// What is left of the row groups that have.
    rest: VecDeque<Segment>,
    /// What is left of an IPC record batch that has been.
    rest_of_message: Option<MessageRows>,
    limits: UnitLimits,
    total_rows: u64,
    /// The wanted rows of the row groups before `next_group`, and of all.
    earlier_rows: u64,
    group_rows: u64,
    /// A dictionary array can keep its stored dictionary only within one row group.
    joins_groups: bool,
}

impl Units {
    pub fn new(scan: &Arc<Scan>, mut limits: UnitLimits) -> Self {
        use DataType as T;
        let stored = scan.distinct_files().flat_map(|file| scan.file_schema(file).fields());
        let fields: Vec<_> = stored.flat_map(tree::leaf_paths).flat_map(|(path, _)| path).collect();
        let has_type =
            |is_it: fn(&DataType) -> bool| fields.iter().any(|field| is_it(field.data_type()));
        // Each slice of a view array would keep the data of all the unit's rows.
        if has_type(|own| {
            matches!(own, T::Utf8View | T::BinaryView | T::ListView(_) | T::LargeListView(_))
        }) {
            limits.bytes = 0;
        }
        Self {
            scan: scan.clone(),
            total_rows: scan.total_rows(),
            earlier_rows: 0,
            group_rows: scan.groups.iter().map(|own| own.rows.count()).fold(0, u64::saturating_add),
            next_group: 0,
            rest: VecDeque::new(),
            rest_of_message: None,
            limits: UnitLimits { batch_rows: limits.batch_rows.min(MAX_ROWS), ..limits },
            joins_groups: !has_type(|own| matches!(own, T::Dictionary(..))),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.next_group == self.scan.groups.len()
            && self.rest.is_empty()
            && self.rest_of_message.is_none()
    }

    /// `None` at the end, and in front of an IPC file.
    fn next_segment(&mut self) -> Option<Segment> {
        if self.rest.is_empty() {
            let GroupRows { file_number, group, rows } = self.scan.groups.get(self.next_group)?;
            let file = self.scan.files[*file_number].file.as_parquet()?;
            self.next_group += 1;
            let rows_to_end = self.group_rows - self.earlier_rows;
            self.earlier_rows = self.earlier_rows.saturating_add(rows.count());
            let segment = |wanted: RowSet| {
                let mut group = RowGroup::new(file, *file_number, *group, wanted);
                let bytes = |rows: u64| (rows as f64 * group.row_bytes.stored) as u64;
                group.request_bytes = request_bytes(bytes(self.earlier_rows), bytes(rows_to_end));
                Segment { rows: group.wanted.hull(), group: Arc::new(group) }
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

    /// The share of a unit that one row of a group takes, by the tightest bound.
    fn row_share(&self, group: &RowGroup, page_bytes: f64) -> f64 {
        let share = (group.row_bytes.pages / page_bytes)
            .max(group.row_bytes.output / MAX_OUTPUT_BYTES as f64);
        if !self.scan.drops_rows() && group.wanted.ranges().len() == 1 {
            return share;
        }
        // The filter's columns are on the device together, and nested ones one at a time if need be.
        let tested = self.scan.predicate.as_ref().map(Predicate::columns).unwrap_or_default();
        let tested = group.row_bytes(self.scan.places(&tested, group.file_number).into_iter());
        let nested = group
            .file
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| column.field.data_type().is_nested());
        let others = nested.map(|(column, _)| group.row_bytes(std::iter::once(column)));
        others
            .chain([tested])
            .map(|bytes| (bytes.pages + bytes.output).max(1.0) / self.limits.candidate_bytes as f64)
            .fold(share, f64::max)
    }

    /// The share that a row group takes of a unit of several.
    fn joined_share(&self, segment @ Segment { group, .. }: &Segment) -> f64 {
        let fetched = if group.file.file.source.is_remote() { group.row_bytes.stored } else { 0.0 };
        let read_bytes = group.row_bytes.pages * self.total_rows as f64;
        let joined_bytes = (read_bytes / MIN_UNITS).clamp(MIN_JOINED_BYTES, JOINED_BYTES);
        segment.len() as f64
            * self.row_share(group, joined_bytes).max(fetched / self.limits.fetched_bytes as f64)
    }

    /// The rows of a unit, if all were like those of this group: a whole number of batches, unless
    /// that is all of the group.
    fn max_rows(&self, group: &RowGroup) -> u64 {
        let UnitLimits { batch_rows, bytes, .. } = self.limits;
        let fitting =
            (bytes as f64 / (group.row_bytes.pages + group.row_bytes.output).max(1.0)) as u64;
        let fitting = fitting.min(MAX_ROWS);
        batch_rows.max(if fitting >= group.rows {
            fitting
        } else {
            fitting / batch_rows * batch_rows
        })
    }

    fn next_segments(&mut self) -> Option<Vec<Segment>> {
        let mut rest = self.next_segment()?;
        let max_rows = self.max_rows(&rest.group);
        let first = rest
            .take(max_rows.min(self.row_share(&rest.group, MAX_PAGE_BYTES).recip() as u64).max(1));
        if rest.len() > 0 {
            self.rest.push_front(rest);
            return Some(vec![first]);
        }
        let (mut rows, mut share) = (first.len(), self.joined_share(&first));
        // A unit of several large batches would only delay the first.
        let batch_rows = self.limits.batch_rows;
        let mut max_rows = max_rows.min(if batch_rows < DEFAULT_BATCH_ROWS / 2 {
            DEFAULT_BATCH_ROWS
        } else {
            batch_rows
        });
        let mut segments = vec![first];
        let max_segments = JOINED_CHUNKS / self.scan.columns.len().max(1);
        while self.joins_groups
            && segments.len() < max_segments
            && let Some(next) = self.next_segment()
        {
            rows += next.len();
            max_rows = max_rows.min(self.max_rows(&next.group));
            share += self.joined_share(&next);
            let [ours, theirs] = [&segments[0], &next]
                .map(|segment| &self.scan.files[segment.group.file_number].binding);
            if rows > max_rows || share > 1.0 || !Arc::ptr_eq(ours, theirs) {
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
            let GroupRows { file_number, group, rows } = self.scan.groups.get(self.next_group)?;
            let File::Ipc(file) = &self.scan.files[*file_number].file else { return None };
            self.next_group += 1;
            Some(MessageRows {
                file: file.clone(),
                file_number: *file_number,
                message: file.batches[group.index].clone(),
                first_row: group.first_row,
                rows: rows.hull(),
                wanted: Arc::new(rows.clone()),
            })
        })?;
        let mut max_rows = self.max_message_rows();
        if self.is_selected(&rest) {
            let made = |column| self.scan.made_row_bytes(column, rest.file_number);
            let row_bytes = 1 + (0..self.scan.columns.len()).map(made).sum::<u64>();
            max_rows = max_rows.min(self.limits.candidate_bytes / row_bytes).max(1);
        }
        let front = rest.take(max_rows);
        self.rest_of_message = (rest.len() > 0).then_some(rest);
        Some(front)
    }

    fn max_message_rows(&self) -> u64 {
        let UnitLimits { batch_rows, bytes, .. } = self.limits;
        if bytes == 0 { batch_rows } else { batch_rows.max(DEFAULT_BATCH_ROWS) }
    }

    fn is_selected(&self, rows: &MessageRows) -> bool {
        self.scan.predicate.is_some()
            || rows.wanted.ranges().len() > 1
            || self.scan.files[rows.file_number].deleted.is_some()
    }

    fn next_messages(&mut self) -> Option<Vec<MessageRows>> {
        let mut messages = vec![self.next_message_rows()?];
        let (mut rows, mut bytes) = (messages[0].len(), messages[0].message.body_bytes());
        let joins = messages[0].is_whole() && !self.is_selected(&messages[0]);
        while joins
            && messages.len() < JOINED_CHUNKS / self.scan.columns.len().max(1)
            && let Some(next) = self.scan.groups.get(self.next_group)
            && next.file_number == messages[0].file_number
            && next.rows.count() == next.group.rows
        {
            rows = rows.saturating_add(next.group.rows);
            bytes += messages[0].file.batches[next.group.index].body_bytes();
            if rows > self.max_message_rows()
                || bytes
                    > JOINED_MESSAGE_BYTES.min(self.limits.bytes).min(self.limits.fetched_bytes)
            {
                break;
            }
            messages.extend(self.next_message_rows());
        }
        Some(messages)
    }
}

impl Iterator for Units {
    type Item = Unit;

    fn next(&mut self) -> Option<Unit> {
        if self.rest.is_empty()
            && let Some(messages) = self.next_messages()
        {
            return Some(Unit::Ipc(messages));
        }
        self.next_segments().map(Unit::Parquet)
    }
}
