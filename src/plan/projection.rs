//! Which columns a read returns, and which it only tests.

use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};

use super::choices::Choices;
use super::input::Input;
use super::open::File;
use super::partitions::{fill_from_folders, partition_columns};
use super::unify::{Column, Origin, stored_columns};
use crate::error::{Error, Result};
use crate::schema::tree;

/// The columns of a scan, and how many of them it returns. There is at least one file.
pub fn choose_columns(
    inputs: &[Input],
    files: &[File],
    repeats: &[bool],
    choices: &Choices,
) -> Result<(Vec<Column>, usize)> {
    let is_stored = |name: &str| files.iter().any(|file| file.has_column(name));
    let mut partitions = partition_columns(inputs, &choices.partitions);
    let stored_keys: Vec<_> =
        partitions.extract_if(.., |column| is_stored(column.field.name())).collect();
    let exists =
        |name: &str| is_stored(name) || partitions.iter().any(|column| column.field.name() == name);
    let mut tested = choices.filter_columns();
    tested.retain(|name| choices.row_index.as_deref() != Some(name));
    let names =
        choices.columns.iter().flatten().chain(&choices.types.dictionaries).map(String::as_str);
    if let Some(name) = names.chain(tested.iter().copied()).find(|name| !exists(name)) {
        let stored = files[0].stored_schema().fields().iter();
        let available: Fields =
            stored.chain(partitions.iter().map(|column| &column.field)).cloned().collect();
        return Err(Error::unknown_column(files[0].path(), name, &available));
    }
    if let Some(name) = choices.row_index.as_deref().filter(|name| exists(name)) {
        return Err(Error::InvalidArgument(format!(
            "the row index cannot be called {name:?}, because a column is"
        )));
    }

    let mut others = stored_columns(files, repeats)?;
    let is_key = |column: &&mut Column| {
        stored_keys.iter().any(|key| key.field.name() == column.field.name())
    };
    for column in others.iter_mut().filter(is_key) {
        fill_from_folders(column, inputs)?;
    }
    let mut columns = match &choices.columns {
        Some(names) => take_in_order(names, &mut others, &partitions),
        None => [std::mem::take(&mut others), std::mem::take(&mut partitions)].concat(),
    };
    columns.extend(choices.row_index.iter().map(|name| {
        Column::new(
            Arc::new(Field::new(name, DataType::Int64, false)),
            vec![Origin::RowIndex; files.len()],
        )
    }));
    let shown = columns.len();
    columns.extend(
        others
            .into_iter()
            .chain(partitions)
            .filter(|column| tested.contains(&column.field.name().as_str())),
    );
    Ok((columns, shown))
}

/// Each name takes the next stored column that it names or leads into, or else a partition column.
fn take_in_order(names: &[String], stored: &mut Vec<Column>, partitions: &[Column]) -> Vec<Column> {
    let mut ordered = Vec::new();
    for name in names {
        let is_named = |column: &Column| column.field.name() == name;
        let leads_into =
            |column: &Column| tree::find(slice::from_ref(&column.field), 0, name).is_some();
        match (partitions.iter().find(|column| is_named(column)), stored.iter().position(is_named))
        {
            (Some(partition), _) => ordered.push(partition.clone()),
            (None, named) => ordered.extend(
                named
                    .or_else(|| stored.iter().position(leads_into))
                    .map(|place| named_part(stored.remove(place), names)),
            ),
        }
    }
    ordered
}

/// Leaves out the fields that were only read for their parents' sake.
fn named_part(mut column: Column, names: &[String]) -> Column {
    if column.field.data_type().is_nested() {
        let found =
            names.iter().filter_map(|name| tree::find(slice::from_ref(&column.field), 0, name));
        let leaves: BTreeSet<_> = found.flat_map(|(_, leaves)| leaves).collect();
        if leaves.len() < tree::leaf_count(&column.field) {
            column.field = tree::prune(&column.field, &leaves, &mut 0).unwrap_or(column.field);
        }
    }
    column
}
