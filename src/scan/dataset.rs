//! The files of a read, the schema that they agree on, and the rows that are wanted.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};

use super::file::ScannedFile;
use super::group::RowGroup;
use super::ipc::IpcFile;
use super::open::{File, Request};
use super::projection::choose_columns;
use super::unify::{Column, find_repeats};
use crate::error::{Error, Result};
use crate::filter::Predicate;
use crate::io::{GroupExtent, Input};
use crate::io::{map_files, map_waiting};
use crate::rows::RowSet;

/// The metadata of a chunk takes about 0.3 microseconds to free, so more is left to another thread.
const CHUNKS_FREED_IN_PLACE: usize = 4096;

/// The wanted rows of a row group or a record batch: at least one.
#[derive(Debug, Clone)]
pub struct GroupRows {
    pub file_number: usize,
    pub group: GroupExtent,
    pub rows: RowSet,
}

#[derive(Debug)]
pub struct Scan {
    pub schema: SchemaRef,
    /// Those of the schema, and then those that only the filter needs.
    pub columns: Vec<Column>,
    pub files: Vec<File>,
    /// For each file, the columns that are read of it. Neighbours that may share a unit share one.
    pub file_schemas: Vec<SchemaRef>,
    pub groups: Vec<GroupRows>,
    pub predicate: Option<Predicate>,
    /// The offset and the limit, among the rows that pass. Without a filter, the groups have them.
    pub passed: Range<u64>,
    /// The row groups and the rows that metadata has shown cannot pass.
    pub pruned: (u64, u64),
    /// The host memory of the small remote files that are kept whole.
    pub kept_bytes: u64,
}

impl Scan {
    /// `files` are `inputs`, opened. Several are compared and pruned on the current thread pool.
    pub fn new(inputs: &[Input], files: Vec<File>, request: &Request) -> Result<Self> {
        let first = files
            .first()
            .ok_or_else(|| Error::InvalidArgument("there are no files to read".into()))?;
        let repeats = find_repeats(&files);
        let (columns, shown) = choose_columns(inputs, &files, &repeats, &request.choices)?;
        let fields: Fields = columns.iter().map(|column| column.field.clone()).collect();
        let texts: Vec<_> = columns.iter().map(|column| &column.texts[..]).collect();
        let predicate = request
            .choices
            .filter
            .as_ref()
            .map(|filter| Predicate::bind(filter, &fields, &texts))
            .transpose()?;
        let mut scan = Self {
            schema: Arc::new(Schema::new_with_metadata(
                &fields[..shown],
                first.stored_schema().metadata().clone(),
            )),
            columns,
            file_schemas: file_schemas(&files, &repeats),
            groups: selected_groups(inputs, &files),
            kept_bytes: files.iter().map(|file| file.source().kept_bytes()).sum(),
            files,
            predicate,
            passed: 0..u64::MAX,
            pruned: (0, 0),
        };
        let (mut skip, mut take) = (request.offset, request.limit.unwrap_or(u64::MAX));
        let Some(predicate) = &scan.predicate else {
            scan.groups
                .iter_mut()
                .for_each(|wanted| wanted.rows = wanted.rows.page(&mut skip, &mut take));
            scan.groups.retain(|wanted| !wanted.rows.is_empty());
            return Ok(scan);
        };
        let by_file: Vec<_> = scan.groups.chunk_by(|a, b| a.file_number == b.file_number).collect();
        let prune = |groups: &&[GroupRows]| scan.prune(predicate, request.choices.pruning, groups);
        let kept = if scan.files.iter().any(|file| file.source().is_slow()) {
            map_waiting(&by_file, prune)?
        } else {
            map_files(&by_file, prune).into_iter().collect::<Result<_>>()?
        };
        let (groups, rows) = (scan.groups.len(), count_rows(&scan.groups));
        scan.groups = kept.concat();
        scan.pruned = ((groups - scan.groups.len()) as u64, rows - count_rows(&scan.groups));
        scan.passed = skip..skip.saturating_add(take);
        Ok(scan)
    }

    /// Whether rows have to be selected from some units.
    pub fn selects_rows(&self) -> bool {
        self.predicate.is_some() || self.groups.iter().any(|wanted| wanted.rows.ranges().len() > 1)
    }

    /// With a filter, the most that can pass.
    pub fn total_rows(&self) -> u64 {
        count_rows(&self.groups).min(self.passed.end).saturating_sub(self.passed.start)
    }

    /// Of those of these columns that a file stores, among the ones that are read of it.
    pub fn places(&self, columns: &[usize], file_number: usize) -> Vec<usize> {
        columns.iter().filter_map(|&column| self.columns[column].place_in(file_number)).collect()
    }

    /// Every Parquet row group that has wanted rows.
    pub fn row_groups(&self) -> impl Iterator<Item = Arc<RowGroup>> {
        self.groups.iter().filter_map(|GroupRows { file_number, group, rows }| {
            let file = self.files[*file_number].as_parquet()?;
            Some(Arc::new(RowGroup::new(file, *file_number, *group, rows.clone())))
        })
    }

    pub fn ipc_files(&self) -> impl Iterator<Item = (&Arc<IpcFile>, &SchemaRef)> {
        let files = self.files.iter().zip(&self.file_schemas);
        files.filter_map(
            |(file, schema)| if let File::Ipc(file) = file { Some((file, schema)) } else { None },
        )
    }

    pub fn parquet_files(&self) -> impl Iterator<Item = &Arc<ScannedFile>> {
        self.files.iter().filter_map(File::as_parquet)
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

fn count_rows(groups: &[GroupRows]) -> u64 {
    groups.iter().map(|wanted| wanted.rows.count()).fold(0, u64::saturating_add)
}

fn selected_groups(inputs: &[Input], files: &[File]) -> Vec<GroupRows> {
    let mut groups = Vec::new();
    for (file_number, (input, file)) in inputs.iter().zip(files).enumerate() {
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

fn file_schemas(files: &[File], repeats: &[bool]) -> Vec<SchemaRef> {
    let mut schemas = Vec::<SchemaRef>::new();
    for (file, &is_repeat) in files.iter().zip(repeats) {
        let is_alike = |schema: &&SchemaRef| {
            let theirs = schema.fields().iter().map(|field| (field.name(), field.data_type()));
            is_repeat
                || theirs.eq(file.fields().iter().map(|field| (field.name(), field.data_type())))
        };
        let alike = schemas.last().filter(is_alike).cloned();
        schemas.push(alike.unwrap_or_else(|| {
            Arc::new(Schema::new(Fields::from_iter(file.fields().into_iter().cloned())))
        }));
    }
    schemas
}
