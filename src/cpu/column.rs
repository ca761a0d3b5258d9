//! Has the `parquet` crate decode one column of one row group.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::datatypes::{
    DataType, FieldRef, Fields, TimeUnit, TimestampNanosecondType, TimestampSecondType,
};
use arrow::error::ArrowError;
use arrow::temporal_conversions::NANOSECONDS;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::convert::{convert, readable_type};
use super::pages::{Failure, Pages};
use crate::abi::fault::Fault;
use crate::codec::Checksums;
use crate::decode::stored_dictionary;
use crate::error::{Error, Result};
use crate::scan::{Chunk, FileColumn, Leaf, RowGroup};
use crate::schema::{annotated, regrouped, tree, value_type};

/// Some rows of an output column.
pub struct ColumnRows<'a> {
    group: &'a RowGroup,
    column: &'a FileColumn,
    chunks: &'a [Arc<Chunk>],
    /// They ascend, and there is at least one.
    ranges: &'a [Range<u64>],
    checksums: Checksums,
}

impl<'a> ColumnRows<'a> {
    pub fn new(
        group: &'a RowGroup,
        column: usize,
        ranges: &'a [Range<u64>],
        checksums: Checksums,
    ) -> Result<Self> {
        Ok(Self {
            group,
            column: &group.file.columns[column],
            chunks: group.chunks(column)?,
            ranges,
            checksums,
        })
    }

    fn hull(&self) -> Range<u64> {
        self.ranges[0].start..self.ranges[self.ranges.len() - 1].end
    }

    fn len(&self) -> usize {
        self.ranges.iter().map(|rows| rows.end - rows.start).sum::<u64>() as usize
    }

    pub fn read(&self) -> Result<ArrayRef> {
        let FileColumn { field, leaves, .. } = self.column;
        if field.data_type().is_null() {
            return Ok(make_array(ArrayData::new_null(&DataType::Null, self.len())));
        }
        if self.len() as u64 != self.group.rows
            && self.chunks.iter().any(|chunk| chunk.row_starts.get().is_none())
        {
            // The group's other batches wait here, and then find the work done.
            let _surveying = self.group.survey.lock();
            self.chunks.iter().try_for_each(|chunk| Pages::survey(chunk, self.checksums))?;
        }
        let readable = |(leaf, chunk): (&Leaf, &Arc<Chunk>)| {
            let data_type = leaf.path[leaf.path.len() - 1].data_type();
            let keeps_keys = matches!(data_type, DataType::Dictionary(keys, _)
                if stored_dictionary(chunk, chunk.pages_with(&self.hull()), keys).is_some());
            readable_type(data_type, keeps_keys)
        };
        let types: Vec<_> = leaves.iter().zip(self.chunks).map(readable).collect();
        let array = self.decode(&types)?;
        self.check_int96(&array, &types)?;
        convert(array, field.data_type())
            .map(make_array)
            .map_err(|error| name_overflow(error, field.name()))
    }

    /// The crate wraps nanoseconds silently. Seconds never overflow, so a second reading shows it.
    fn check_int96(&self, array: &ArrayData, types: &[DataType]) -> Result<()> {
        let coarse = |(data_type, chunk): (&DataType, &Arc<Chunk>)| match (
            data_type,
            chunk.metadata().column_type(),
        ) {
            (DataType::Timestamp(TimeUnit::Nanosecond, _), Physical::INT96) => {
                DataType::Timestamp(TimeUnit::Second, None)
            }
            _ => data_type.clone(),
        };
        let in_seconds: Vec<_> = types.iter().zip(self.chunks).map(coarse).collect();
        if in_seconds == types {
            return Ok(());
        }
        let pairs = leaf_arrays(array).into_iter().zip(leaf_arrays(&self.decode(&in_seconds)?));
        for (chunk, (fine, coarse)) in self.chunks.iter().zip(pairs) {
            if let Some(fine) = fine.as_primitive_opt::<TimestampNanosecondType>()
                && let Some(coarse) = coarse.as_primitive_opt::<TimestampSecondType>()
                && (fine.iter().flatten().zip(coarse.iter().flatten()))
                    .any(|(fine, coarse)| (fine / NANOSECONDS).abs_diff(coarse) > 1)
            {
                return Err(chunk.damaged(None, Fault::TimestampOutOfRange));
            }
        }
        Ok(())
    }

    /// With leaves of these types.
    fn decode(&self, types: &[DataType]) -> Result<ArrayData> {
        let (failure, hull, len) = (Failure::default(), self.hull(), self.len());
        let open = |chunk| Pages::new(chunk, &hull, self.checksums, &failure).map(Some);
        let pages = Mutex::new(self.chunks.iter().map(open).collect::<Result<_>>()?);
        let source = PageSource { group: self.group, pages };
        let batch = failure.guard(&self.chunks[0], || -> Result<_, ArrowError> {
            let hint = Fields::from([with_leaves(&self.column.field, &mut types.iter())]);
            let levels = parquet_to_arrow_field_levels(
                &self.schema(types)?,
                ProjectionMask::all(),
                Some(&hint),
            )?;
            let ranges = self.ranges.iter().map(|rows| rows.start as usize..rows.end as usize);
            let selection = (len as u64 != self.group.rows)
                .then(|| RowSelection::from_consecutive_ranges(ranges, hull.end as usize));
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &source, len, selection)?
                .next()
                .transpose()
        })?;
        match batch.filter(|batch| batch.num_rows() == len) {
            Some(batch) => Ok(batch.column(0).to_data()),
            None => Err(self.chunks[0].damaged(None, Fault::RowCountMismatch)),
        }
    }

    /// A Parquet schema of only this column's leaves, annotated for these types.
    fn schema(&self, types: &[DataType]) -> Result<SchemaDescriptor, ParquetError> {
        let (standard, first_leaf) = (&self.group.file.file.stored.standard, self.column.root.1);
        let mut chosen = self.column.leaves.iter().map(|leaf| leaf.index).zip(types).peekable();
        let mut numbers = first_leaf..;
        let mut leaf = |stored: &TypePtr| {
            let number = numbers.next();
            let annotate = |(_, data_type): (_, &DataType)| match value_type(data_type) {
                // Only this annotation has the crate check for UTF-8.
                text if text.is_string() => annotated(stored, ConvertedType::UTF8),
                DataType::FixedSizeBinary(_) => annotated(stored, ConvertedType::NONE),
                _ => Ok(stored.clone()),
            };
            chosen.next_if(|(index, _)| Some(*index) == number).map(annotate).transpose()
        };
        let column = with_stored_leaves(&standard.get_column_root_ptr(first_leaf), &mut leaf)?;
        let root = Type::group_type_builder("").with_fields(Vec::from_iter(column)).build()?;
        Ok(SchemaDescriptor::new(Arc::new(root)))
    }
}

/// A batch whose offsets or keys overflow is cut.
pub fn name_overflow(error: ArrowError, column: &str) -> Error {
    match error {
        ArrowError::OffsetOverflowError(_) | ArrowError::DictionaryKeyOverflowError => {
            Error::TooLarge { column: column.into() }
        }
        other => other.into(),
    }
}

fn with_leaves(field: &FieldRef, types: &mut slice::Iter<DataType>) -> FieldRef {
    let data_type = match tree::children(field.data_type()) {
        [] => types.next().expect("there is a type for each leaf").clone(),
        _ => tree::with_children(field.data_type(), |child| with_leaves(child, types)),
    };
    tree::retyped(field, data_type)
}

/// `change` replaces each leaf or drops it. A group that loses all is dropped too.
fn with_stored_leaves(
    field: &TypePtr,
    change: &mut impl FnMut(&TypePtr) -> Result<Option<TypePtr>, ParquetError>,
) -> Result<Option<TypePtr>, ParquetError> {
    if field.is_primitive() {
        return change(field);
    }
    let kept =
        field.get_fields().iter().filter_map(|child| with_stored_leaves(child, change).transpose());
    let kept: Vec<_> = kept.collect::<Result<_, _>>()?;
    Ok((!kept.is_empty()).then(|| regrouped(field, kept)))
}

fn leaf_arrays(data: &ArrayData) -> Vec<ArrayRef> {
    match tree::children(data.data_type()) {
        [] => vec![make_array(data.clone())],
        _ => data.child_data().iter().flat_map(leaf_arrays).collect(),
    }
}

/// Hands the pages of each leaf to the crate, once.
struct PageSource<'a> {
    group: &'a RowGroup,
    pages: Mutex<Vec<Option<Pages>>>,
}

impl RowGroups for PageSource<'_> {
    fn num_rows(&self) -> usize {
        self.group.rows as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        Ok(Box::new(OneChunk(self.pages.lock()[leaf].take())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.group.index)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.group.file.file.metadata()
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}
