//! The columns and row groups that a read takes from one Parquet file.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use parquet::basic::Repetition;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::schema::types::Type;

use super::choices::Choices;
use super::footer::ParquetFile;
use crate::error::Result;
use crate::io::{GroupExtent, Input};
use crate::schema::{Names, StoredSchema, tree};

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
    /// The part of a top-level field that has these leaves.
    fn new(whole: &FieldRef, stored: &Type, root: (usize, usize), leaves: BTreeSet<usize>) -> Self {
        let is_part = leaves.len() < tree::leaf_count(whole);
        let part = is_part.then(|| tree::prune(whole, &leaves, &mut root.1.clone())).flatten();
        let field = part.unwrap_or_else(|| whole.clone());
        let mut levels = Vec::new();
        if whole.data_type().is_nested() {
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

/// What a read takes of the files that have one stored schema.
#[derive(Debug, Clone)]
pub struct ChosenColumns {
    pub stored: SchemaRef,
    /// All fields, with the types that the read has chosen.
    pub schema: SchemaRef,
    columns: Arc<[FileColumn]>,
}

impl ChosenColumns {
    pub fn new(stored: &StoredSchema, choices: &Choices) -> Self {
        let schema = choices.types.apply_to_parquet(stored);
        let first_leaves: Vec<_> =
            tree::numbered(schema.fields(), 0).map(|(_, first)| first).collect();
        let columns = choose(schema.fields(), choices).into_iter().map(|(root, leaves)| {
            let first = first_leaves[root];
            FileColumn::new(
                &schema.fields()[root],
                stored.standard.get_column_root(first),
                (root, first),
                leaves,
            )
        });
        Self { stored: stored.arrow.clone(), columns: columns.collect(), schema }
    }
}

impl ScannedFile {
    pub fn new(file: ParquetFile, input: &Input, chosen: ChosenColumns) -> Result<Self> {
        let groups = file.metadata().row_groups();
        // A row group starts with its first page, and at the latest where the footer does.
        let start = |group: &RowGroupMetaData| {
            group.columns().first().map_or(0, first_offset).min(file.footer_start)
        };
        let row_groups = input
            .choose(groups.iter().map(|group| (group.num_rows().max(0) as u64, start(group))))?;
        if let Some(GroupExtent { index, .. }) =
            row_groups.iter().find(|span| groups[span.index].num_rows() < 0)
        {
            return Err(file.source.invalid(format!(
                "row group {index} declares {} rows",
                groups[*index].num_rows()
            )));
        }
        Ok(Self { columns: chosen.columns, row_groups, file })
    }
}

/// Writers have left the dictionary's offset out, or zero, when it is the first page anyway.
pub fn first_offset(chunk: &ColumnChunkMetaData) -> u64 {
    let offsets = chunk.dictionary_page_offset().into_iter().chain([chunk.data_page_offset()]);
    offsets.filter(|&offset| offset > 0).min().map_or(u64::MAX, |offset| offset as u64)
}

/// The top-level field and the leaves of each output column. Parts of one field make one column.
/// Those that only the filter needs come last. For a field that the file lacks, another is read
/// that has the same parents.
fn choose(fields: &[FieldRef], choices: &Choices) -> Vec<(usize, BTreeSet<usize>)> {
    let Some(names) = &choices.columns else {
        let leaves = tree::numbered(fields, 0)
            .map(|(field, first)| (first..first + tree::leaf_count(field)).collect());
        return leaves.enumerate().collect();
    };
    let (stored, mut chosen) = (Names::new(fields), Vec::<(usize, BTreeSet<usize>)>::new());
    // For each top-level field, the first output column that it has given.
    let mut places = HashMap::new();
    for (root, leaves) in names.iter().filter_map(|name| stored.find_nearest(name)) {
        let first = *places.entry(root).or_insert(chosen.len());
        match chosen.get_mut(first).filter(|_| fields[root].data_type().is_nested()) {
            Some((_, earlier)) => earlier.extend(leaves),
            None => chosen.push((root, leaves.into_iter().collect())),
        }
    }
    for (root, leaves) in choices.filter_columns().into_iter().filter_map(|name| stored.find(name))
    {
        if places.insert(root, chosen.len()).is_none() {
            chosen.push((root, leaves.into_iter().collect()));
        }
    }
    chosen
}
