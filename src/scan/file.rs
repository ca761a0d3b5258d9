//! The columns and row groups that a read takes from one Parquet file.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use parquet::basic::Repetition;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::schema::types::Type;

use super::footer::ParquetFile;
use crate::error::Result;
use crate::io::{GroupExtent, Input};
use crate::schema::tree;

/// A Parquet column.
#[derive(Debug)]
pub struct Leaf {
    /// Its number in the file.
    pub index: usize,
    /// The Arrow fields from the output column down to it.
    pub path: Vec<FieldRef>,
    /// How many of them lead to an earlier leaf too.
    pub shared: usize,
    /// For each repeated field above it, the definition level from which that has an item.
    pub item_levels: Vec<u32>,
}

impl Leaf {
    /// How many items a row has by the fixed-size lists above any other list, and whether there is
    /// no other.
    pub fn fixed_items(&self) -> (u64, bool) {
        let mut items = 1u64;
        for field in &self.path[..self.path.len() - 1] {
            match field.data_type() {
                DataType::Struct(_) => {}
                DataType::FixedSizeList(_, size) => items = items.saturating_mul(*size as u64),
                _ => return (items, false),
            }
        }
        (items, true)
    }
}

/// An output column, as one file has it.
#[derive(Debug)]
pub struct FileColumn {
    pub field: FieldRef,
    /// The place of the top-level field that it is a part of, and that field's first leaf.
    pub root: (usize, usize),
    /// One, unless it is nested.
    pub leaves: Vec<Leaf>,
}

impl FileColumn {
    /// `field` is the part of the top-level field `stored` that has these leaves.
    pub fn new(field: FieldRef, stored: &Type, root: (usize, usize), leaves: Vec<usize>) -> Self {
        let mut levels = Vec::new();
        if field.data_type().is_nested() {
            item_levels(stored, 0, &mut Vec::new(), &mut levels);
        }
        let leaves = leaves
            .into_iter()
            .zip(tree::leaf_paths(&field))
            .map(|(index, (path, shared))| Leaf {
                index,
                path,
                shared,
                item_levels: levels.get_mut(index - root.1).map(std::mem::take).unwrap_or_default(),
            })
            .collect();
        Self { field, root, leaves }
    }
}

/// Adds [`Leaf::item_levels`] for each leaf of a field, above which there are these levels.
fn item_levels(field: &Type, definition: u32, above: &mut Vec<u32>, all: &mut Vec<Vec<u32>>) {
    let repetition = field.get_basic_info().repetition();
    let (definition, depth) =
        (definition + u32::from(repetition != Repetition::REQUIRED), above.len());
    above.extend((repetition == Repetition::REPEATED).then_some(definition));
    match field {
        Type::PrimitiveType { .. } => all.push(above.clone()),
        Type::GroupType { fields, .. } => {
            for child in fields {
                item_levels(child, definition, above, all);
            }
        }
    }
    above.truncate(depth);
}

#[derive(Debug)]
pub struct ScannedFile {
    pub file: ParquetFile,
    pub columns: Arc<[FileColumn]>,
    /// Those that are chosen.
    pub row_groups: Vec<GroupExtent>,
}

impl ParquetFile {
    /// The row groups that an input chooses.
    pub fn choose_groups(&self, input: &Input) -> Result<Vec<GroupExtent>> {
        let groups = self.metadata().row_groups();
        // A row group starts with its first page, and at the latest where the footer does.
        let start = |group: &RowGroupMetaData| {
            group.columns().first().map_or(0, first_offset).min(self.footer_start)
        };
        let chosen = input
            .choose(groups.iter().map(|group| (group.num_rows().max(0) as u64, start(group))))?;
        match chosen.iter().find(|span| groups[span.index].num_rows() < 0) {
            Some(&GroupExtent { index, .. }) => Err(self
                .source
                .invalid(format!("row group {index} declares {} rows", groups[index].num_rows()))),
            None => Ok(chosen),
        }
    }
}

/// Writers have left the dictionary's offset out, or zero, when it is the first page anyway.
pub fn first_offset(chunk: &ColumnChunkMetaData) -> u64 {
    let offsets = chunk.dictionary_page_offset().into_iter().chain([chunk.data_page_offset()]);
    offsets.filter(|&offset| offset > 0).min().map_or(u64::MAX, |offset| offset as u64)
}
