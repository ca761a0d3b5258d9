//! The files of a read, the schema that they agree on, and the rows that are wanted.

use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;

use super::bind::BoundFile;
use super::choices::Pruning;
use super::file::ScannedFile;
use super::group::RowGroup;
use super::ipc::IpcFile;
use super::open::{File, OpenFile};
use super::projection::{Kind, Projection};
use crate::error::Result;
use crate::io::{GroupExtent, Input, map_files, map_waiting};
use crate::rows::RowSet;
use crate::schema::Binding;

/// The metadata of a chunk takes about 0.3 microseconds to free, so more is left to another thread.
const CHUNKS_FREED_IN_PLACE: usize = 4096;

/// The wanted rows of a row group or a record batch: at least one.
#[derive(Debug, Clone)]
pub struct GroupRows {
    pub file_number: usize,
    pub group: GroupExtent,
    pub rows: RowSet,
}

/// Consecutive rows of a file, by their numbers in it.
#[derive(Debug, Clone)]
pub struct FileRows {
    pub file_number: usize,
    pub rows: Range<u64>,
}

/// Where a column's values are for the rows of one file.
#[derive(Debug, Clone, Copy)]
pub enum Origin<'a> {
    /// By its place among the columns that are decoded of the file.
    Stored(usize, &'a Binding),
    /// One value for all rows, or else null.
    Constant(Option<&'a ArrayRef>),
    RowIndex,
}

/// The offset and the limit that are left for the files that have not been looked at.
#[derive(Debug, Clone, Copy)]
pub struct Paging {
    pub skip: u64,
    pub take: u64,
}

/// Some consecutive files of a read, or all. It dereferences to the read's projection.
#[derive(Debug)]
pub struct Scan {
    projection: Arc<Projection>,
    pub files: Vec<BoundFile>,
    pub groups: Vec<GroupRows>,
    /// The offset and the limit, among the rows that pass. If no rows are dropped, the groups have them.
    pub passed: Range<u64>,
    /// The row groups and the rows that metadata has shown cannot pass.
    pub pruned: (u64, u64),
    /// The host memory of the small remote files that are kept whole.
    pub kept_bytes: u64,
}

impl Deref for Scan {
    type Target = Projection;

    fn deref(&self) -> &Projection {
        &self.projection
    }
}

impl Scan {
    /// `files` are `inputs`, opened. Several are bound and pruned on the current thread pool.
    pub fn new(
        projection: Arc<Projection>,
        (inputs, files): (&[Input], Vec<OpenFile>),
        pruning: Pruning,
        Paging { skip, take }: &mut Paging,
    ) -> Result<Self> {
        let files = projection.bind(inputs, files)?;
        let mut scan = Self {
            projection,
            groups: selected_groups(inputs, &files),
            kept_bytes: files.iter().map(|own| own.file.source().kept_bytes()).sum(),
            files,
            passed: 0..u64::MAX,
            pruned: (0, 0),
        };
        if !scan.drops_rows() {
            for wanted in &mut scan.groups {
                wanted.rows = wanted.rows.page(skip, take);
            }
            scan.groups.retain(|wanted| !wanted.rows.is_empty());
            return Ok(scan);
        }
        scan.passed = *skip..skip.saturating_add(*take);
        scan.groups =
            Vec::from_iter(scan.groups.iter().filter(|own| scan.live_rows(own) > 0).cloned());
        let Some(predicate) = &scan.predicate else { return Ok(scan) };
        let by_file: Vec<_> = scan.groups.chunk_by(|a, b| a.file_number == b.file_number).collect();
        let prune = |groups: &&[GroupRows]| scan.prune(predicate, pruning, groups);
        let kept = if scan.files.iter().any(|own| own.file.source().is_slow()) {
            map_waiting(&by_file, prune)?
        } else {
            map_files(&by_file, prune).into_iter().collect::<Result<_>>()?
        };
        let (groups, rows) = (scan.groups.len(), scan.wanted_rows());
        scan.groups = kept.concat();
        scan.pruned = ((groups - scan.groups.len()) as u64, rows - scan.wanted_rows());
        Ok(scan)
    }

    /// Whether rows have to be selected from some units.
    pub fn selects_rows(&self) -> bool {
        self.drops_rows() || self.groups.iter().any(|wanted| wanted.rows.ranges().len() > 1)
    }

    /// The rows of its groups that are not deleted, before the filter.
    pub fn wanted_rows(&self) -> u64 {
        self.groups.iter().map(|wanted| self.live_rows(wanted)).fold(0, u64::saturating_add)
    }

    pub(super) fn live_rows(&self, GroupRows { file_number, group, rows }: &GroupRows) -> u64 {
        let live = rows.ranges().iter().map(|own| {
            let rows =
                group.first_row.saturating_add(own.start)..group.first_row.saturating_add(own.end);
            own.end - own.start - self.deleted_rows(&FileRows { file_number: *file_number, rows })
        });
        live.sum()
    }

    pub fn deleted_rows(&self, FileRows { file_number, rows }: &FileRows) -> u64 {
        let Some(deleted) = &self.files[*file_number].deleted else { return 0 };
        let before = |row: u64| row.checked_sub(1).map_or(0, |last| deleted.rank(last));
        before(rows.end) - before(rows.start)
    }

    /// A bit for each of these rows, set if it is among `wanted` and is not deleted.
    pub fn mask(&self, files: &[FileRows], wanted: &RowSet) -> BooleanBuffer {
        let len: u64 = files.iter().map(|file| file.rows.end - file.rows.start).sum();
        let (mut bits, mut before) = (BooleanBufferBuilder::new(len as usize), 0);
        for range in wanted.ranges() {
            bits.resize(range.start as usize);
            bits.append_n((range.end - range.start) as usize, true);
        }
        bits.resize(len as usize);
        for FileRows { file_number, rows } in files {
            if let Some(mut deleted) =
                self.files[*file_number].deleted.as_ref().map(|own| own.iter())
            {
                deleted.advance_to(rows.start);
                for row in deleted.take_while(|row| *row < rows.end) {
                    bits.set_bit((before + row - rows.start) as usize, false);
                }
            }
            before += rows.end - rows.start;
        }
        bits.finish()
    }

    /// With a filter, the most that can pass.
    pub fn total_rows(&self) -> u64 {
        self.wanted_rows().min(self.passed.end).saturating_sub(self.passed.start)
    }

    pub fn origin(&self, column: usize, file_number: usize) -> Origin<'_> {
        match &self.files[file_number].binding.columns[column] {
            Some((place, binding)) => Origin::Stored(*place, binding),
            None if self.columns[column].kind == Kind::RowIndex => Origin::RowIndex,
            None => Origin::Constant(self.constant(column, file_number)),
        }
    }

    /// The value of a column that is not read from a file.
    pub fn constant(&self, column: usize, file_number: usize) -> Option<&ArrayRef> {
        let own = self.files[file_number].constants.get(&column);
        own.or(self.columns[column].wanted.default.as_ref())
    }

    /// The columns that are decoded of a file.
    pub fn file_schema(&self, file_number: usize) -> &SchemaRef {
        &self.files[file_number].binding.schema
    }

    /// A column's place among those, if it is read from the file.
    pub fn place(&self, column: usize, file_number: usize) -> Option<usize> {
        self.files[file_number].binding.columns[column].as_ref().map(|(place, _)| *place)
    }

    /// The places of those of these columns that are read from a file.
    pub fn places(&self, columns: &[usize], file_number: usize) -> Vec<usize> {
        columns.iter().filter_map(|&column| self.place(column, file_number)).collect()
    }

    /// Whether a column is decoded from a file just as it is returned.
    pub fn is_as_decoded(&self, column: usize, file_number: usize) -> bool {
        matches!(self.origin(column, file_number), Origin::Stored(_, Binding::Same))
    }

    /// About what a row of a column takes once it has been made or cast, beside what is decoded.
    pub fn made_row_bytes(&self, column: usize, file_number: usize) -> u64 {
        let width = self.columns[column].tested().field.data_type().primitive_width().unwrap_or(8);
        if self.is_as_decoded(column, file_number) { 0 } else { width as u64 + 1 }
    }

    /// The first file of each run that shares a binding.
    pub fn distinct_files(&self) -> impl Iterator<Item = usize> + Clone {
        let is_new = |&next: &usize| {
            next == 0 || !Arc::ptr_eq(&self.files[next - 1].binding, &self.files[next].binding)
        };
        (0..self.files.len()).filter(is_new)
    }

    /// Every Parquet row group that has wanted rows.
    pub fn row_groups(&self) -> impl Iterator<Item = Arc<RowGroup>> {
        self.groups.iter().filter_map(|GroupRows { file_number, group, rows }| {
            let file = self.files[*file_number].file.as_parquet()?;
            Some(Arc::new(RowGroup::new(file, *file_number, *group, rows.clone())))
        })
    }

    pub fn ipc_files(&self) -> impl Iterator<Item = (&Arc<IpcFile>, &SchemaRef)> {
        self.files.iter().filter_map(|BoundFile { file, binding, .. }| {
            if let File::Ipc(file) = file { Some((file, &binding.schema)) } else { None }
        })
    }

    pub fn parquet_files(&self) -> impl Iterator<Item = &Arc<ScannedFile>> {
        self.files.iter().filter_map(|own| own.file.as_parquet())
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        if self.files.len().max(self.groups.len()) * self.columns.len() > CHUNKS_FREED_IN_PLACE {
            let files = std::mem::take(&mut self.files);
            // If no thread can be started, they are freed here.
            let _ = std::thread::Builder::new().spawn(move || drop(files));
        }
    }
}

fn selected_groups(inputs: &[Input], files: &[BoundFile]) -> Vec<GroupRows> {
    let mut groups = Vec::new();
    for (file_number, (input, BoundFile { file, .. })) in inputs.iter().zip(files).enumerate() {
        let mut end = 0u64;
        for &group in file.groups() {
            let start = end;
            end = end.saturating_add(group.rows);
            let rows = input.rows.as_ref().map_or_else(
                || RowSet::all(group.rows),
                |selected| {
                    selected
                        .within(start..end)
                        .map(|rows| rows.start - start..rows.end - start)
                        .collect()
                },
            );
            groups.extend((!rows.is_empty()).then_some(GroupRows { file_number, group, rows }));
        }
    }
    groups
}
