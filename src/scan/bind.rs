//! Binds the columns of a read to each distinct schema of its files.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use parquet::basic::Type as Physical;
use roaring::RoaringTreemap;

use super::constants::Constants;
use super::file::{FileColumn, ScannedFile};
use super::open::{File, OpenFile};
use super::projection::{Kind, Projection};
use crate::error::{Error, Result};
use crate::io::{Input, map_files};
use crate::schema::{Binder, Binding, Matcher, tree};

/// Where the columns of a read come from in some files. Only files that share one may share a unit.
#[derive(Debug)]
pub struct SchemaBinding {
    /// The columns that are decoded.
    pub schema: SchemaRef,
    /// For each column of the read, its place among those; `None` if it is not read from the files.
    pub columns: Vec<Option<(usize, Binding)>>,
}

#[derive(Debug)]
pub struct BoundFile {
    pub file: File,
    pub binding: Arc<SchemaBinding>,
    pub constants: Constants,
    /// By their numbers in the file.
    pub deleted: Option<Arc<RoaringTreemap>>,
}

/// What the files of one stored schema decode.
struct Bound {
    binding: Arc<SchemaBinding>,
    /// The place of the stored column behind each decoded one.
    roots: Vec<usize>,
    /// For Parquet files, the decoded columns.
    parquet: Arc<[FileColumn]>,
}

impl SchemaBinding {
    /// Whether a unit can take the rows of both. Their files may still differ in nullability.
    fn is_like(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|own| own.schema.fields().iter().map(|field| field.data_type()));
        self.columns == other.columns && ours.eq(theirs)
    }
}

impl Projection {
    /// `files` are `inputs`, opened. Several are bound on the current thread pool.
    pub(super) fn bind(&self, inputs: &[Input], files: Vec<OpenFile>) -> Result<Vec<BoundFile>> {
        let constants = map_files(inputs, |input| self.constants(input));
        let constants: Vec<_> = constants.into_iter().collect::<Result<_>>()?;
        let pairs: Vec<_> = files.iter().zip(&constants).collect();
        let runs: Vec<_> =
            pairs.chunk_by(|a, b| a.0.has_schema_of(b.0) && a.1.keys().eq(b.1.keys())).collect();
        let bound = map_files(&runs, |run| self.bind_schema(run[0].0, run[0].1));
        let mut bound: Vec<_> = bound.into_iter().collect::<Result<_>>()?;
        for next in 1..bound.len() {
            if bound[next].binding.is_like(&bound[next - 1].binding) {
                bound[next].binding = bound[next - 1].binding.clone();
            }
        }
        let lengths = Vec::from_iter(runs.iter().map(|run| run.len()));
        let each =
            bound.iter().zip(lengths).flat_map(|(bound, files)| std::iter::repeat_n(bound, files));
        let finish =
            |(((input, file), mut constants), bound): (((&Input, _), Constants), &Bound)| {
                let Bound { binding, roots, parquet } = bound;
                let is_lacking = |column: usize| {
                    binding.columns[column].is_none() && !constants.contains_key(&column)
                };
                constants.extend(self.folder_values(input, is_lacking)?);
                let file = match file {
                    OpenFile::Parquet(file, row_groups) => File::Parquet(Arc::new(ScannedFile {
                        file,
                        columns: parquet.clone(),
                        row_groups,
                    })),
                    OpenFile::Ipc(file) => File::Ipc(Arc::new(file.with_columns(roots.clone()))),
                };
                Ok(BoundFile {
                    file,
                    binding: binding.clone(),
                    constants,
                    deleted: input.deleted.clone(),
                })
            };
        inputs.iter().zip(files).zip(constants).zip(each).map(finish).collect()
    }

    fn bind_schema(&self, file: &OpenFile, constants: &Constants) -> Result<Bound> {
        let stored = file.schema().fields();
        let standard = file.as_parquet().map(|file| &*file.stored.standard);
        let is_int96 = |leaf: usize| {
            standard.is_some_and(|own| own.columns()[leaf].physical_type() == Physical::INT96)
        };
        let is_int96 = standard.map(|_| &is_int96 as &dyn Fn(usize) -> bool);
        let first_leaves: Vec<_> = tree::numbered(stored, 0).map(|(_, first)| first).collect();
        let (matcher, mut columns) = (Matcher::new(self.mode, stored), Vec::new());
        let (mut fields, mut roots, mut parquet) = (Vec::<FieldRef>::new(), Vec::new(), Vec::new());
        for (number, column) in self.columns.iter().enumerate() {
            let refuse = |(below, reason): (String, String)| Error::Incompatible {
                path: file.path().into(),
                column: format!("{}{below}", column.field().name()),
                reason,
            };
            let refuse_whole = |reason| refuse((String::new(), reason));
            if column.kind != Kind::Data || constants.contains_key(&number) {
                columns.push(None);
                continue;
            }
            let Some(root) = matcher.find(&column.wanted).map_err(refuse_whole)? else {
                column.wanted.check_may_be_missing().map_err(refuse_whole)?;
                columns.push(None);
                continue;
            };
            let (first, mut binder) =
                (first_leaves[root], Binder { mode: self.mode, is_int96, leaves: Vec::new() });
            let (field, binding) =
                binder.bind(&stored[root], first, &column.wanted).map_err(refuse)?;
            columns.push(Some((fields.len(), binding)));
            roots.push(root);
            parquet.extend(standard.map(|own| {
                FileColumn::new(
                    field.clone(),
                    own.get_column_root(first),
                    (root, first),
                    binder.leaves,
                )
            }));
            fields.push(if standard.is_some() { field } else { stored[root].clone() });
        }
        let schema = Arc::new(Schema::new(Fields::from(fields)));
        Ok(Bound {
            binding: Arc::new(SchemaBinding { schema, columns }),
            roots,
            parquet: parquet.into(),
        })
    }
}
