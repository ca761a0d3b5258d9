//! Which files, row groups and columns a read covers.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef, TimeUnit};

use super::footer::ParquetFile;
use crate::error::{Error, Result};

/// A file to read, whole or in part. Any kind of path converts into one.
#[derive(Debug, Clone)]
pub struct Input {
    path: PathBuf,
    row_groups: Option<Vec<usize>>,
}

impl Input {
    /// All of a Parquet file.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), row_groups: None }
    }

    /// Reads only these row groups, in this order.
    #[must_use]
    pub fn row_groups(mut self, row_groups: impl IntoIterator<Item = usize>) -> Self {
        self.row_groups = Some(row_groups.into_iter().collect());
        self
    }
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::file(path)
    }
}

/// Where an output column is in a file.
#[derive(Debug)]
pub struct FileColumn {
    /// Its number among the top-level fields.
    pub root: usize,
    /// Its column chunks: one, unless it is nested.
    pub leaves: Range<usize>,
}

#[derive(Debug)]
pub struct ScannedFile {
    pub file: ParquetFile,
    pub columns: Vec<FileColumn>,
    /// The index and row count of each chosen row group.
    pub row_groups: Vec<(usize, u64)>,
}

impl ScannedFile {
    /// Reads the footer, and finds the columns of these names, or all.
    pub fn open(
        input: &Input,
        names: Option<&[String]>,
        int96_unit: Option<TimeUnit>,
    ) -> Result<Self> {
        let file = ParquetFile::open(&input.path, int96_unit)?;
        let (fields, leaves) = (file.footer.schema().fields(), file.footer.parquet_schema());
        let roots: Vec<usize> = match names {
            None => (0..fields.len()).collect(),
            Some(names) => {
                names.iter().map(|name| find_column(&file, name)).collect::<Result<_>>()?
            }
        };
        let leaf_roots: Vec<usize> =
            (0..leaves.num_columns()).map(|leaf| leaves.get_column_root_idx(leaf)).collect();
        let first_leaf = |root| leaf_roots.partition_point(|&other| other < root);
        let columns: Vec<_> = roots
            .into_iter()
            .map(|root| FileColumn { root, leaves: first_leaf(root)..first_leaf(root + 1) })
            .collect();
        if columns.iter().any(|column| column.leaves.is_empty()) {
            return Err(Error::InvalidFile {
                path: input.path.clone(),
                reason: "the schema has a group with no columns".into(),
            });
        }

        let count = file.metadata().num_row_groups();
        let chosen = input.row_groups.clone().unwrap_or_else(|| (0..count).collect());
        let row_groups = chosen
            .into_iter()
            .map(|index| Ok((index, count_rows(&file, index)?)))
            .collect::<Result<_>>()?;
        Ok(Self { file, columns, row_groups })
    }

    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.columns.iter().map(|column| self.file.footer.schema().field(column.root))
    }
}

fn find_column(file: &ParquetFile, name: &str) -> Result<usize> {
    let fields = file.footer.schema().fields();
    fields.find(name).map(|(root, _)| root).ok_or_else(|| Error::UnknownColumn {
        path: file.path().to_owned(),
        column: name.to_owned(),
        available: fields.iter().map(|field| field.name().clone()).collect(),
    })
}

fn count_rows(file: &ParquetFile, index: usize) -> Result<u64> {
    let (groups, path) = (file.metadata().row_groups(), file.path());
    let missing = || {
        Error::InvalidArgument(format!(
            "{}: there is no row group {index}; it has {}",
            path.display(),
            groups.len()
        ))
    };
    let rows = groups.get(index).ok_or_else(missing)?.num_rows();
    rows.try_into().map_err(|_| Error::InvalidFile {
        path: path.to_owned(),
        reason: format!("row group {index} declares {rows} rows"),
    })
}

/// The footers of a read, and the schema that they agree on.
#[derive(Debug, Clone)]
pub struct Scan {
    pub schema: SchemaRef,
    pub files: Vec<Arc<ScannedFile>>,
}

impl Scan {
    pub fn new(files: Vec<ScannedFile>) -> Result<Self> {
        let files: Vec<_> = files.into_iter().map(Arc::new).collect();
        let first = files
            .first()
            .ok_or_else(|| Error::InvalidArgument("there are no files to read".into()))?;
        let mut fields: Vec<Field> = first.fields().cloned().collect();
        for other in &files[1..] {
            unify(&mut fields, other).map_err(|difference| Error::SchemaMismatch {
                first: first.file.path().to_owned(),
                second: other.file.path().to_owned(),
                difference,
            })?;
        }
        let metadata = first.file.footer.schema().metadata().clone();
        Ok(Self { schema: Arc::new(Schema::new_with_metadata(fields, metadata)), files })
    }

    pub fn rows(&self) -> u64 {
        self.files
            .iter()
            .flat_map(|file| &file.row_groups)
            .fold(0, |sum, (_, rows)| sum.saturating_add(*rows))
    }
}

/// A column can have nulls if it can in any file. All else must agree.
fn unify(fields: &mut [Field], other: &ScannedFile) -> Result<(), String> {
    if fields.len() != other.columns.len() {
        return Err(format!("{} columns against {}", fields.len(), other.columns.len()));
    }
    for (field, other) in fields.iter_mut().zip(other.fields()) {
        if (field.name(), field.data_type()) != (other.name(), other.data_type()) {
            return Err(format!(
                "{:?} of type {} against {:?} of type {}",
                field.name(),
                field.data_type(),
                other.name(),
                other.data_type()
            ));
        }
        field.set_nullable(field.is_nullable() || other.is_nullable());
    }
    Ok(())
}
