//! One schema for files whose own differ, and where each of its columns comes from.

use std::collections::{BTreeSet, HashMap};
use std::mem::discriminant;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};

use super::input::{Input, Partition};
use super::open::File;
use super::parallel::map_files;
use super::tree;
use crate::error::{Error, Result};

/// Where a column's values are for the rows of one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// By its place among the columns that are read of the file.
    Stored(usize),
    Missing,
    /// The integer, or the key of the text.
    Partition(Option<i64>),
    /// The number of the row in its file.
    RowIndex,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub field: FieldRef,
    /// For each file.
    pub origins: Vec<Origin>,
    /// For a partition column of text, its dictionary.
    pub texts: Vec<String>,
}

impl Column {
    /// Its place among the columns that are read of a file, if that stores it.
    pub fn place_in(&self, file_number: usize) -> Option<usize> {
        if let Origin::Stored(place) = self.origins[file_number] { Some(place) } else { None }
    }
}

/// For each file, whether it has the very columns of the one before. Most do, and comparing them in
/// parallel leaves little to do one by one.
pub fn find_repeats(files: &[File]) -> Vec<bool> {
    let pairs: Vec<_> = files.windows(2).collect();
    [vec![false], map_files(&pairs, |pair| pair[0].fields() == pair[1].fields())].concat()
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
        let mut uses = HashMap::<&str, usize>::new();
        for (place, field) in file.fields().into_iter().enumerate() {
            let occurrence = *uses.entry(field.name()).and_modify(|count| *count += 1).or_default();
            let (column, typed_by) = known.entry((field.name(), occurrence)).or_insert_with(|| {
                columns.push(Column {
                    field: field.clone(),
                    origins: vec![Origin::Missing; files.len()],
                    texts: Vec::new(),
                });
                (columns.len() - 1, file)
            });
            let column = &mut columns[*column];
            column.origins[number] = Origin::Stored(place);
            // Writers give a column of nothing but nulls the null type.
            column.field = match (column.field.data_type(), field.data_type()) {
                _ if column.field == *field => continue,
                (_, DataType::Null) => nullable(&column.field),
                (DataType::Null, _) => {
                    *typed_by = file;
                    nullable(field)
                }
                (ours, theirs) => {
                    merge(&column.field, field).ok_or_else(|| Error::SchemaMismatch {
                        first: typed_by.path().to_owned(),
                        second: file.path().to_owned(),
                        difference: format!(
                            "{:?} is {ours} in one and {theirs} in the other",
                            field.name()
                        ),
                    })?
                }
            };
        }
    }
    for column in columns.iter_mut().filter(|column| column.origins.contains(&Origin::Missing)) {
        column.field = nullable(&column.field);
    }
    Ok(columns)
}

fn nullable(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_nullable(true))
}

/// `None` unless the two have one layout. They may differ in nullability, at any depth, and in the
/// names that lists and maps give their parts.
fn merge(ours: &FieldRef, theirs: &FieldRef) -> Option<FieldRef> {
    fn merge_named(ours: &FieldRef, theirs: &FieldRef, names_count: bool) -> Option<FieldRef> {
        let (our_type, their_type) = (ours.data_type(), theirs.data_type());
        let (our_children, their_children) = (tree::children(our_type), tree::children(their_type));
        let names = |fields: &[FieldRef]| {
            fields.iter().map(|field| field.name().clone()).collect::<Vec<_>>()
        };
        let is_named = names_count && matches!(our_type, DataType::Struct(_));
        if discriminant(our_type) != discriminant(their_type)
            || our_children.len() != their_children.len()
            || (is_named && names(our_children) != names(their_children))
        {
            return None;
        }
        let is_map = matches!(our_type, DataType::Map(..));
        let children: Vec<_> = our_children
            .iter()
            .zip(their_children)
            .map(|(ours, theirs)| merge_named(ours, theirs, !is_map))
            .collect::<Option<_>>()?;
        let [merged, other] = [our_type, their_type].map(|data_type| {
            let mut children = children.iter().cloned();
            tree::with_children(data_type, |_| children.next().expect("as many as were counted"))
        });
        let field = ours.as_ref().clone().with_nullable(ours.is_nullable() || theirs.is_nullable());
        (merged == other).then(|| Arc::new(field.with_data_type(merged)))
    }
    merge_named(ours, theirs, true)
}

/// A key whose values all are integers as Rust prints them is an `Int64`, and any other is text.
/// `others` count as if more files had them.
pub fn partition_columns(inputs: &[Input], others: &[Partition]) -> Vec<Column> {
    let (mut keys, all) =
        (Vec::new(), others.iter().chain(inputs.iter().flat_map(|input| &input.partitions)));
    for (key, _) in all.clone() {
        keys.extend((!keys.contains(&key)).then_some(key));
    }
    let column = |key: &String| {
        let value_in = |input: &'_ Input| {
            input
                .partitions
                .iter()
                .rfind(|(own, _)| own == key)
                .and_then(|(_, value)| value.clone())
        };
        let values: Vec<_> = inputs.iter().map(value_in).collect();
        let known =
            all.clone().filter(|(own, _)| own == key).filter_map(|(_, value)| value.as_ref());
        let integer =
            |text: &String| text.parse::<i64>().ok().filter(|integer| integer.to_string() == *text);
        let (data_type, texts) = match known.clone().all(|text| integer(text).is_some()) {
            true => (DataType::Int64, Vec::new()),
            false => {
                let texts: BTreeSet<_> = known.cloned().collect();
                (
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)),
                    Vec::from_iter(texts),
                )
            }
        };
        let number = |text: &String| {
            texts.binary_search(text).map_or_else(|_| integer(text), |key| Some(key as i64))
        };
        let origins =
            values.iter().map(|value| Origin::Partition(value.as_ref().and_then(number))).collect();
        Column { field: Arc::new(Field::new(key, data_type, true)), origins, texts }
    };
    keys.into_iter().map(column).collect()
}
