//! Which columns a read returns, and which it only tests.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};

use super::choices::Choices;
use super::open::File;
use super::partitions::{fill_from_folders, partition_columns};
use super::unify::{Column, Origin, stored_columns};
use crate::error::{Error, Result};
use crate::io::Input;
use crate::schema::{Names, tree};

/// The columns of a scan, and how many of them it returns. There is at least one file.
pub fn choose_columns(
    inputs: &[Input],
    files: &[File],
    repeats: &[bool],
    choices: &Choices,
) -> Result<(Vec<Column>, usize)> {
    let stored: Vec<_> = files
        .iter()
        .map(|file| LazyCell::new(|| Names::new(file.stored_schema().fields())))
        .collect();
    let is_stored = |name: &str| stored.iter().any(|names| names.find(name).is_some());
    let mut partitions = partition_columns(inputs, &choices.partitions);
    let stored_keys: Vec<_> =
        partitions.extract_if(.., |column| is_stored(column.field.name())).collect();
    let exists =
        |name: &str| partitions.iter().any(|column| column.field.name() == name) || is_stored(name);
    let mut tested = BTreeSet::from_iter(choices.filter_columns());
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
    let fields: Vec<_> = stored.iter().map(|column| column.field.clone()).collect();
    let (index, mut named_leaves) = (Names::new(&fields), vec![BTreeSet::new(); fields.len()]);
    for (place, leaves) in names.iter().flat_map(|name| index.find_all(name)) {
        named_leaves[place].extend(leaves);
    }
    let (mut left, mut ordered): (Vec<_>, _) = (stored.drain(..).map(Some).collect(), Vec::new());
    for name in names {
        if let Some(partition) = partitions.iter().find(|column| column.field.name() == name) {
            ordered.push(partition.clone());
        } else if let Some((place, mut column)) =
            index.find_all(name).find_map(|(place, _)| Some((place, left[place].take()?)))
        {
            // Some fields may only have been read for their parents' sake.
            let (all, named) = (index.leaves(place), &named_leaves[place]);
            if named.len() < all.len() {
                column.field =
                    tree::prune(&column.field, named, &mut { all.start }).unwrap_or(column.field);
            }
            ordered.push(column);
        }
    }
    stored.extend(left.into_iter().flatten());
    ordered
}
