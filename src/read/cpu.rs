//! The CPU reader: the `parquet` crate, one task for each column of a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{
    DataType, Field, Schema, TimeUnit, TimestampNanosecondType, TimestampSecondType,
};
use arrow::error::ArrowError;
use arrow::temporal_conversions::NANOSECONDS;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as Physical;
use rayon::prelude::*;

use super::cpu_keys::{add_keys, is_refused, without_keys};
use crate::abi::fault::Fault;
use crate::array::{DeviceArray, DeviceBatch};
use crate::codec::Checksums;
use crate::decode::{Body, read_checked, value_type};
use crate::error::{Error, Result, catch_panic};
use crate::plan::{Chunk, FileColumn, Int96Unit, OutputTypes, Segment};
use crate::reshape::drop_masked_nulls;
use crate::source::SourceReader;

/// Reads a batch on the current thread pool. `columns` are places in `schema`, which is that of
/// the files.
pub fn read_batch(
    schema: &Schema,
    columns: &[usize],
    segments: &[Segment],
    checksums: Checksums,
) -> Result<DeviceBatch> {
    let read_column = |column: usize| {
        let parts: Vec<_> =
            segments.par_iter().map(|segment| read_part(segment, column, checksums)).collect();
        let parts: Vec<ArrayRef> = parts.into_iter().collect::<Result<_>>()?;
        let array = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
            .map_err(|error| name_overflow(error, schema.field(column)))?;
        let mut array = DeviceArray::from_host(&array.to_data());
        drop_masked_nulls(&mut array, None).map(|()| array)
    };
    // Collected in two steps, so that the error is that of the first bad column.
    let arrays: Vec<_> = columns.par_iter().copied().with_max_len(1).map(read_column).collect();
    Ok(DeviceBatch {
        schema: schema.project(columns)?.into(),
        columns: arrays.into_iter().collect::<Result<_>>()?,
        num_rows: segments.iter().map(Segment::len).sum::<u64>() as usize,
    })
}

/// A batch whose offsets or keys overflow is cut.
fn name_overflow(error: ArrowError, field: &Field) -> Error {
    match error {
        ArrowError::OffsetOverflowError(_) | ArrowError::DictionaryKeyOverflowError => {
            Error::TooLarge { column: field.name().clone() }
        }
        other => other.into(),
    }
}

fn read_part(segment: &Segment, column: usize, checksums: Checksums) -> Result<ArrayRef> {
    let (file, chunks) = (&segment.group.file, segment.group.chunks(column)?);
    let FileColumn { field, leaves } = &file.columns[column];
    chunks.iter().try_for_each(|chunk| check_pages(chunk, segment, checksums))?;
    let indices: Vec<_> = leaves.iter().map(|leaf| leaf.index).collect();
    let has_leaf = |test: fn(Physical, &DataType) -> bool| {
        chunks.iter().zip(leaves).any(|(chunk, leaf)| {
            test(chunk.metadata().column_type(), leaf.path[leaf.path.len() - 1].data_type())
        })
    };
    let read = |footer| match has_leaf(may_wrap) {
        true => read_with_int96(segment, chunks, indices, footer),
        false => read_segment(segment, &chunks[0], indices, footer),
    };
    if !has_leaf(is_refused) {
        return read(&file.file.footer);
    }
    let plain = read(&without_keys(&file.file.footer)?)?;
    add_keys(plain.to_data(), field.data_type())
        .map(make_array)
        .map_err(|error| name_overflow(error, field))
}

fn may_wrap(stored: Physical, data_type: &DataType) -> bool {
    stored == Physical::INT96
        && matches!(value_type(data_type), DataType::Timestamp(TimeUnit::Nanosecond, _))
}

/// What the crate would not verify, or would refuse without naming the cause.
pub fn check_pages(chunk: &Chunk, segment: &Segment, checksums: Checksums) -> Result<()> {
    if chunk.cipher.as_ref().is_some_and(|cipher| cipher.has_ctr_pages()) {
        return Err(chunk.unsupported(
            "is encrypted with AES_GCM_CTR_V1, which the cpu device does not read".into(),
        ));
    }
    // Where the rows of the pages are not known, the first batch checks them all.
    if chunk.row_starts.get().is_none() && segment.rows.start > 0 {
        return Ok(());
    }
    for page in chunk.dictionary.iter().chain(&chunk.pages[chunk.pages_with(&segment.rows)]) {
        Body::of(chunk, page)?;
        if checksums != Checksums::Off && page.header.crc.is_some() {
            read_checked(chunk, page, checksums)?;
        }
    }
    Ok(())
}

/// The crate wraps nanoseconds silently. Seconds never overflow, so a second reading shows it.
fn read_with_int96(
    segment: &Segment,
    chunks: &[Arc<Chunk>],
    leaves: Vec<usize>,
    footer: &ArrowReaderMetadata,
) -> Result<ArrayRef> {
    let types =
        OutputTypes { int96_unit: Some(Int96Unit(TimeUnit::Second)), ..OutputTypes::default() };
    let array = read_segment(segment, &chunks[0], leaves.clone(), footer)?;
    let footer = types.apply_to_footer(footer, segment.group.file.file.path())?;
    let in_seconds = read_segment(segment, &chunks[0], leaves, &footer)?;
    for (chunk, (fine, coarse)) in chunks
        .iter()
        .zip(leaf_arrays(&array.to_data())?.into_iter().zip(leaf_arrays(&in_seconds.to_data())?))
    {
        if let Some((fine, coarse)) = fine
            .as_primitive_opt::<TimestampNanosecondType>()
            .zip(coarse.as_primitive_opt::<TimestampSecondType>())
            && fine
                .iter()
                .flatten()
                .zip(coarse.iter().flatten())
                .any(|(fine, coarse)| (fine / NANOSECONDS).abs_diff(coarse) > 1)
        {
            return Err(chunk.damaged(None, Fault::TimestampOutOfRange));
        }
    }
    Ok(array)
}

/// With dictionaries expanded.
fn leaf_arrays(data: &ArrayData) -> Result<Vec<ArrayRef>> {
    match data.data_type() {
        DataType::Dictionary(_, values) => Ok(vec![cast(&make_array(data.clone()), values)?]),
        _ if data.child_data().is_empty() => Ok(vec![make_array(data.clone())]),
        _ => Ok(data.child_data().iter().map(leaf_arrays).collect::<Result<Vec<_>>>()?.concat()),
    }
}

/// `leaves` are those of one column, and errors name `chunk`.
fn read_segment(
    segment: &Segment,
    chunk: &Chunk,
    leaves: Vec<usize>,
    footer: &ArrowReaderMetadata,
) -> Result<ArrayRef> {
    let (group, rows) = (&segment.group, segment.len() as usize);
    let handle = SourceReader::new(&group.file.file.source)?;
    let read = || -> Result<Option<RecordBatch>, ArrowError> {
        let projection = ProjectionMask::leaves(footer.parquet_schema(), leaves);
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(handle, footer.clone());
        if segment.len() < group.rows {
            builder = builder.with_offset(segment.rows.start as usize).with_limit(rows);
        }
        builder
            .with_projection(projection)
            .with_row_groups(vec![group.index])
            .with_batch_size(rows)
            .build()?
            .next()
            .transpose()
    };
    match catch_panic(read).and_then(|result| result.map_err(|error| error.to_string())) {
        Ok(Some(batch)) if batch.num_rows() == rows => Ok(batch.column(0).clone()),
        Ok(_) => Err(chunk.damaged(None, Fault::RowCountMismatch)),
        // The crate has no type for offsets that overflow.
        Err(reason) if reason.contains("index overflow") => {
            Err(Error::TooLarge { column: chunk.location(None).column })
        }
        Err(reason) => Err(Error::Unreadable { location: chunk.location(None), reason }),
    }
}
