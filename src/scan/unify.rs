//! One schema for files whose own differ.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};

use super::choices::Choices;
use super::open::OpenFile;
use super::partitions::partition_keys;
use super::projection::Projection;
use crate::error::{Error, Result};
use crate::io::Input;
use crate::schema::{Names, merge, nullable, tree};

/// A column so far.
struct Merged<'a> {
    field: FieldRef,
    /// The file that gave it its type.
    typed_by: &'a Path,
    /// How many of the examples have it.
    count: usize,
}

impl Projection {
    /// That of a read without a schema, for which `files` are `inputs`, opened.
    pub fn of_files(inputs: &[Input], files: &[OpenFile], choices: &Choices) -> Result<Self> {
        let first = files
            .first()
            .ok_or_else(|| Error::InvalidArgument("there are no files to read".into()))?;
        // Most files have the very schema of the one before.
        let mut examples: Vec<_> = inputs.iter().zip(files).collect();
        examples.dedup_by(|a, b| {
            a.1.has_schema_of(b.1) && constant_fields(a.0).eq(constant_fields(b.0))
        });
        let stored: Vec<_> = examples
            .iter()
            .map(|(_, file)| LazyCell::new(|| Names::new(file.schema().fields())))
            .collect();
        let is_stored = |name: &str| stored.iter().any(|names| names.find(name).is_some());

        let (needed, mut keys) =
            (choices.needed_names(), partition_keys(inputs, &choices.partitions));
        let own_fields = examples.iter().zip(&stored).map(|((input, file), names)| {
            let fields = file.schema().fields();
            let mut fields =
                needed.as_ref().map_or_else(|| fields.to_vec(), |needed| parts(names, needed));
            fields.retain(|field| !input.constants.iter().any(|(name, _)| name == field.name()));
            fields.extend(constant_fields(input).map(Arc::new));
            (file.path(), fields)
        });
        let mut fields = Vec::new();
        for Merged { mut field, count, .. } in merge_all(own_fields)? {
            let has_folders =
                keys.extract_if(.., |key| key.field.name() == field.name()).count() > 0;
            if count < examples.len() {
                field = if has_folders { filled_from_folders(&field) } else { nullable(&field) };
            }
            fields.push(field);
        }
        keys.retain(|key| !is_stored(key.field.name()));
        fields.extend(keys.iter().map(|key| key.field.clone()));

        let names = LazyCell::new(|| Names::new(&fields));
        let unknown = |name: &str| {
            let available = first.schema().fields().iter().chain(keys.iter().map(|key| &key.field));
            Error::unknown_column(first.path(), name, &available.cloned().collect())
        };
        choices.check_names(|name| names.find(name).is_some() || is_stored(name), unknown)?;
        drop(names);
        // Partition keys and constants have not been through a file's retyping.
        let fields = choices.types.apply_dictionaries(fields.into());
        let schema = Schema::new_with_metadata(fields, first.schema().metadata().clone());
        Self::new(&schema, &keys, inputs, choices)
    }
}

pub(super) fn constant_fields(input: &Input) -> impl Iterator<Item = Field> {
    input.constants.iter().map(|(name, value)| Field::new(name, value.0.data_type().clone(), true))
}

/// The parts of a file's columns that these names need. For a field that the file lacks, another is
/// taken that has the same parents.
fn parts(names: &Names, needed: &[&str]) -> Vec<FieldRef> {
    let mut by_column = BTreeMap::<usize, BTreeSet<usize>>::new();
    for (column, leaves) in needed.iter().filter_map(|name| names.find_nearest(name)) {
        by_column.entry(column).or_default().extend(leaves);
    }
    by_column.into_iter().map(|(column, leaves)| names.part(column, &leaves)).collect()
}

/// Columns are matched by name, and come in the order of their first appearance.
fn merge_all<'a>(
    files: impl Iterator<Item = (&'a Path, Vec<FieldRef>)>,
) -> Result<Vec<Merged<'a>>> {
    let files: Vec<_> = files.collect();
    // A name can stand for several columns.
    let (mut columns, mut places) = (Vec::<Merged>::new(), HashMap::new());
    for (path, fields) in &files {
        for (name, field) in tree::distinct_names(fields).zip(fields) {
            let place = *places.entry(name).or_insert(columns.len());
            let Some(column) = columns.get_mut(place) else {
                columns.push(Merged { field: field.clone(), typed_by: path, count: 1 });
                continue;
            };
            column.count += 1;
            if tree::is_same(&column.field, field) {
                continue;
            }
            let (ours, theirs) = (column.field.data_type(), field.data_type());
            let merged = merge(&column.field, field).ok_or_else(|| Error::SchemaMismatch {
                first: column.typed_by.into(),
                second: path.into(),
                difference: format!(
                    "{:?} is {ours} in one and {theirs} in the other",
                    field.name()
                ),
            })?;
            if merged.data_type() != ours {
                column.typed_by = path;
            }
            column.field = merged;
        }
    }
    Ok(columns)
}

/// The files that store the column may have only nulls, and no type. The folders say nothing of
/// the order of categories.
fn filled_from_folders(field: &Field) -> FieldRef {
    let data_type = if field.data_type().is_null() { &DataType::Utf8 } else { field.data_type() };
    let field = field.clone().with_data_type(data_type.clone());
    Arc::new(field.with_nullable(true).with_dict_is_ordered(false))
}
