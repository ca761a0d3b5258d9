//! The CPU reader: the `parquet` crate, one task for each column of a batch.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{SchemaRef, TimeUnit, TimestampNanosecondType, TimestampSecondType};
use arrow::error::ArrowError;
use arrow::temporal_conversions::NANOSECONDS;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as Physical;
use rayon::prelude::*;

use super::progress::Progress;
use crate::abi::fault::Fault;
use crate::array::{DeviceArray, DeviceBatch};
use crate::error::{Error, Result, catch_panic};
use crate::plan::{BatchPlan, Segment, with_int96_unit};

/// Reads a batch on the current thread pool.
pub fn read_batch(
    schema: &SchemaRef,
    batch: &BatchPlan,
    progress: &Progress,
) -> Result<DeviceBatch> {
    progress.scan_headers(batch, true)?;
    let read_column = |column: usize| {
        let parts: Vec<_> =
            batch.segments.par_iter().map(|segment| read_checked(segment, column)).collect();
        let parts: Vec<ArrayRef> = parts.into_iter().collect::<Result<_>>()?;
        let array =
            concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(|error| {
                match error {
                    ArrowError::OffsetOverflowError(_) | ArrowError::DictionaryKeyOverflowError => {
                        Error::TooLarge { column: schema.field(column).name().clone() }
                    }
                    other => other.into(),
                }
            })?;
        Ok(DeviceArray::from_host(&array.to_data()))
    };
    // Collected in two steps, so that the error is that of the first bad column.
    let columns: Vec<_> =
        (0..schema.fields().len()).into_par_iter().with_max_len(1).map(read_column).collect();
    Ok(DeviceBatch {
        schema: schema.clone(),
        columns: columns.into_iter().collect::<Result<_>>()?,
        num_rows: batch.rows() as usize,
    })
}

fn read_checked(segment: &Segment, column: usize) -> Result<ArrayRef> {
    let (footer, chunk) = (&segment.group.file.file.footer, &segment.group.chunks(column)?[0]);
    let array = read_segment(segment, column, footer)?;
    let is_int96 = chunk.metadata().column_type() == Physical::INT96;
    // The crate wraps nanoseconds silently. Seconds never overflow, so a second reading shows it.
    if let Some(nanoseconds) =
        array.as_primitive_opt::<TimestampNanosecondType>().filter(|_| is_int96)
    {
        let in_seconds = with_int96_unit(footer, TimeUnit::Second).map_err(ArrowError::from)?;
        let seconds = read_segment(segment, column, &in_seconds)?;
        let mut pairs = nanoseconds
            .iter()
            .flatten()
            .zip(seconds.as_primitive::<TimestampSecondType>().iter().flatten());
        if pairs.any(|(fine, coarse)| (fine / NANOSECONDS).abs_diff(coarse) > 1) {
            return Err(chunk.damaged(None, Fault::TimestampOutOfRange));
        }
    }
    Ok(array)
}

fn read_segment(
    segment: &Segment,
    column: usize,
    footer: &ArrowReaderMetadata,
) -> Result<ArrayRef> {
    let (group, rows) = (&segment.group, segment.len() as usize);
    let (file, chunk) = (&group.file.file, &group.chunks(column)?[0]);
    let handle = file.source.open()?.file;
    let read = || -> Result<Option<RecordBatch>, ArrowError> {
        let projection =
            ProjectionMask::roots(footer.parquet_schema(), [group.file.columns[column].root]);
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
