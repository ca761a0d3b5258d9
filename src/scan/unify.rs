//! One schema for files whose own differ, and where each of its columns comes from.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;

use super::open::File;
use crate::error::{Error, Result};
use crate::io::map_files;
use crate::schema::{merge, nullable, tree};

/// Where a column's values are for the rows of one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// By its place among the columns that are read of the file.
    Stored(usize),
    Missing,
    /// The integer, or the key of the text.
    Partition(Option<i64>),
    /// A folder's value for a column that other files store, by its place in `constants`.
    Constant(usize),
    /// The number of the row in its file.
    RowIndex,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub field: FieldRef,
    /// For each file.
    pub origins: Vec<Origin>,
    /// For a partition column of text, all of its values in ascending order.
    pub texts: Vec<String>,
    pub constants: Option<ArrayRef>,
}

impl Column {
    pub fn new(field: FieldRef, origins: Vec<Origin>) -> Self {
        Self { field, origins, texts: Vec::new(), constants: None }
    }

    /// Its place among the columns that are read of a file, if that stores it.
    pub fn place_in(&self, file_number: usize) -> Option<usize> {
        if let Origin::Stored(place) = self.origins[file_number] { Some(place) } else { None }
    }
}

/// For each file, whether it has the very columns of the one before. Most do, and comparing them in
/// parallel leaves little to do one by one.
pub fn find_repeats(files: &[File]) -> Vec<bool> {
    let pairs: Vec<_> = files.windows(2).collect();
    let is_repeat = |pair: &&[File]| {
        if pair[0].shares_columns(&pair[1]) {
            return true;
        }
        let (ours, theirs) = (pair[0].fields(), pair[1].fields());
        ours.len() == theirs.len()
            && ours.iter().zip(theirs).all(|(ours, theirs)| tree::is_same(ours, theirs))
    };
    [vec![false], map_files(&pairs, is_repeat)].concat()
}

/// Columns are matched by name, and come in the order of their first appearance.
pub fn stored_columns(files: &[File], repeats: &[bool]) -> Result<Vec<Column>> {
    let mut columns = Vec::<Column>::new();
    // A name can stand for several columns. Each has its place, and the file that gave its type.
    let mut known = HashMap::<(&str, usize), (usize, &File)>::new();
    for (number, file) in files.iter().enumerate() {
        if repeats[number] {
            columns
                .iter_mut()
                .for_each(|column| column.origins[number] = column.origins[number - 1]);
            continue;
        }
        let fields = file.fields();
        for (place, name) in tree::distinct_names(fields.iter().copied()).enumerate() {
            let field = fields[place];
            let (column, typed_by) = known.entry(name).or_insert_with(|| {
                columns.push(Column::new(field.clone(), vec![Origin::Missing; files.len()]));
                (columns.len() - 1, file)
            });
            let column = &mut columns[*column];
            column.origins[number] = Origin::Stored(place);
            if tree::is_same(&column.field, field) {
                continue;
            }
            let (ours, theirs) = (column.field.data_type(), field.data_type());
            if ours.is_null() {
                *typed_by = file;
            }
            column.field = merge(&column.field, field).ok_or_else(|| Error::SchemaMismatch {
                first: typed_by.path().to_owned(),
                second: file.path().to_owned(),
                difference: format!(
                    "{:?} is {ours} in one and {theirs} in the other",
                    field.name()
                ),
            })?;
        }
    }
    for column in columns.iter_mut().filter(|column| column.origins.contains(&Origin::Missing)) {
        column.field = nullable(&column.field);
    }
    Ok(columns)
}
