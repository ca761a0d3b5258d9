//! The files of a read, the schema that they agree on, and the rows that are wanted.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};

use super::file::ScannedFile;
use super::group::RowGroup;
use super::input::Input;
use super::ipc::IpcFile;
use super::open::{File, Request};
use super::tree;
use super::unify::{Column, partition_columns, stored_columns};
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Scan {
    pub schema: SchemaRef,
    pub columns: Vec<Column>,
    pub files: Vec<File>,
    /// For each file, the columns that are read of it. Neighbours that may share a batch share one.
    pub file_schemas: Vec<SchemaRef>,
    /// Among those of all files.
    pub rows: Range<u64>,
}

impl Scan {
    /// `files` are `inputs`, opened.
    pub fn new(inputs: &[Input], files: Vec<File>, request: &Request) -> Result<Self> {
        let first = files
            .first()
            .ok_or_else(|| Error::InvalidArgument("there are no files to read".into()))?;
        let is_stored = |name: &str| files.iter().any(|file| file.has_column(name));
        let mut partitions = partition_columns(inputs);
        partitions.retain(|column| !is_stored(column.field.name()));
        let is_partition = |name: &str| partitions.iter().any(|column| column.field.name() == name);
        let mut names = request.columns.iter().flatten().chain(&request.types.dictionaries);
        if let Some(name) = names.find(|name| !is_stored(name) && !is_partition(name)) {
            let stored = first.stored_schema().fields().iter();
            let available: Fields =
                stored.chain(partitions.iter().map(|column| &column.field)).cloned().collect();
            return Err(Error::unknown_column(first.path(), name, &available));
        }
        let mut columns = stored_columns(&files)?;
        match &request.columns {
            Some(names) => columns = in_order_of(names, columns, &partitions),
            None => columns.extend(partitions),
        }

        let fields: Fields = columns.iter().map(|column| column.field.clone()).collect();
        let schema =
            Arc::new(Schema::new_with_metadata(fields, first.stored_schema().metadata().clone()));
        let rows = files.iter().map(File::rows).fold(0, u64::saturating_add);
        let start = request.offset.min(rows);
        let rows = start..request.limit.map_or(rows, |limit| start.saturating_add(limit).min(rows));
        Ok(Self { schema, columns, file_schemas: file_schemas(&files), files, rows })
    }

    /// Every Parquet row group that has rows.
    pub fn row_groups(&self) -> impl Iterator<Item = Arc<RowGroup>> {
        self.files
            .iter()
            .enumerate()
            .filter_map(|(number, file)| Some((number, file.as_parquet()?)))
            .flat_map(|(number, file)| {
                let groups = file.row_groups.iter().filter(|(_, rows)| *rows > 0);
                groups.map(move |&(index, rows)| Arc::new(RowGroup::new(file, number, index, rows)))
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

/// Each name takes the next stored column that it names or leads into, or else a partition column.
fn in_order_of(names: &[String], mut stored: Vec<Column>, partitions: &[Column]) -> Vec<Column> {
    let mut ordered = Vec::new();
    for name in names {
        let is_named = |column: &Column| column.field.name() == name;
        let leads_into =
            |column: &Column| tree::find(std::slice::from_ref(&column.field), 0, name).is_some();
        match (partitions.iter().find(|column| is_named(column)), stored.iter().position(is_named))
        {
            (Some(partition), _) => ordered.push(partition.clone()),
            (None, named) => ordered.extend(
                named
                    .or_else(|| stored.iter().position(leads_into))
                    .map(|place| stored.remove(place)),
            ),
        }
    }
    ordered.extend(stored);
    ordered
}

fn file_schemas(files: &[File]) -> Vec<SchemaRef> {
    let mut schemas = Vec::<SchemaRef>::new();
    for fields in files.iter().map(File::fields) {
        let is_alike = |schema: &&SchemaRef| {
            let theirs = schema.fields().iter().map(|field| (field.name(), field.data_type()));
            theirs.eq(fields.iter().map(|field| (field.name(), field.data_type())))
        };
        let alike = schemas.last().filter(is_alike).cloned();
        schemas.push(alike.unwrap_or_else(|| {
            Arc::new(Schema::new(Fields::from_iter(fields.into_iter().cloned())))
        }));
    }
    schemas
}
