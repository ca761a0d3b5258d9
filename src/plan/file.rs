//! The columns and row groups that a read takes from one Parquet file.

use std::collections::BTreeSet;

use arrow::array::RecordBatchReader;
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::footer::ParquetFile;
use super::tree;
use crate::error::Result;

/// A Parquet column.
#[derive(Debug)]
pub struct Leaf {
    /// Its number in the file.
    pub index: usize,
    /// The Arrow fields from the output column down to it.
    pub path: Vec<FieldRef>,
    /// How many of them lead to an earlier leaf too.
    pub shared: usize,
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
    /// One, unless it is nested.
    pub leaves: Vec<Leaf>,
}

impl FileColumn {
    /// The part of a top-level field that has these leaves.
    fn new(file: &ParquetFile, whole: &FieldRef, leaves: BTreeSet<usize>) -> Result<Self> {
        let mut field = whole.clone();
        if leaves.len() < tree::leaf_count(whole) {
            // The crate's own pruning, so that the CPU reader's arrays have this very type.
            let mask = ProjectionMask::leaves(file.footer.parquet_schema(), leaves.iter().copied());
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                Bytes::new(),
                file.footer.clone(),
            );
            let reader = builder
                .with_projection(mask)
                .with_row_groups(Vec::new())
                .build()
                .map_err(ArrowError::from)?;
            field = reader.schema().fields()[0].clone();
        }
        let leaves = leaves
            .into_iter()
            .zip(tree::leaf_paths(&field))
            .map(|(index, (path, shared))| Leaf { index, path, shared })
            .collect();
        Ok(Self { field, leaves })
    }
}

#[derive(Debug)]
pub struct ScannedFile {
    pub file: ParquetFile,
    pub columns: Vec<FileColumn>,
    /// The index and row count of each chosen row group.
    pub row_groups: Vec<(usize, u64)>,
}

impl ScannedFile {
    pub fn new(
        file: ParquetFile,
        names: Option<&[String]>,
        row_groups: Vec<usize>,
    ) -> Result<Self> {
        let fields = file.footer.schema().fields();
        if fields.iter().map(tree::leaf_count).sum::<usize>()
            != file.footer.parquet_schema().num_columns()
        {
            return Err(file.source.invalid("the schema has a group with no columns".into()));
        }
        let columns = choose(&file, names)
            .into_iter()
            .map(|(root, leaves)| FileColumn::new(&file, &fields[root], leaves));
        let count_rows = |index: usize| {
            let rows = file.metadata().row_group(index).num_rows();
            let invalid =
                |_| file.source.invalid(format!("row group {index} declares {rows} rows"));
            Ok((index, rows.try_into().map_err(invalid)?))
        };
        Ok(Self {
            columns: columns.collect::<Result<_>>()?,
            row_groups: row_groups.into_iter().map(count_rows).collect::<Result<_>>()?,
            file,
        })
    }
}

/// The top-level field and the leaves of each output column. Parts of one field make one column.
fn choose(file: &ParquetFile, names: Option<&[String]>) -> Vec<(usize, BTreeSet<usize>)> {
    let fields = file.footer.schema().fields();
    let Some(names) = names else {
        let leaves = tree::numbered(fields, 0)
            .map(|(field, first)| (first..first + tree::leaf_count(field)).collect());
        return leaves.enumerate().collect();
    };
    let mut chosen = Vec::<(usize, BTreeSet<usize>)>::new();
    for (root, leaves) in names.iter().filter_map(|name| tree::find(fields, 0, name)) {
        let is_nested = fields[root].data_type().is_nested();
        match chosen.iter_mut().find(|(earlier, _)| is_nested && *earlier == root) {
            Some((_, earlier)) => earlier.extend(leaves),
            None => chosen.push((root, leaves.into_iter().collect())),
        }
    }
    chosen
}
