//! Reads a unit, with one task for each column of each row group.

use arrow::array::{Array, ArrayRef, make_array};
use arrow::compute::concat;
use arrow::datatypes::Schema;
use rayon::prelude::*;

use super::column::{ColumnRows, name_overflow};
use crate::array::DeviceArray;
use crate::array::drop_masked_nulls;
use crate::codec::Checksums;
use crate::error::Result;
use crate::scan::Segment;

/// Reads these rows of each column on the current thread pool. The columns are places in `schema`,
/// which is that of the files.
pub fn read_columns(
    schema: &Schema,
    columns: &[(usize, &[Segment])],
    checksums: Checksums,
) -> Result<Vec<DeviceArray>> {
    let read_column = |(column, segments): (usize, &[Segment])| {
        // The crate may look into the pages that lie between the rows that it reads.
        let groups: Vec<_> = segments
            .chunk_by(|a, b| a.shares_group(b) && !a.group.skips_pages)
            .map(|own| {
                (&own[0].group, Vec::from_iter(own.iter().map(|segment| segment.rows.clone())))
            })
            .collect();
        let parts = groups.par_iter().map(|(group, ranges)| {
            let read = ColumnRows::new(group, column, ranges, checksums)?.read()?;
            // Arrow refuses to join structs that still have these nulls.
            let mut part = DeviceArray::from_host(&read.to_data());
            drop_masked_nulls(&mut part, None)?;
            part.to_trusted_data().map(make_array)
        });
        let parts: Vec<ArrayRef> = parts.collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
        let array = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
            .map_err(|error| name_overflow(error, schema.field(column).name()))?;
        Ok(DeviceArray::from_host(&array.to_data()))
    };
    // Collected in two steps, so that the error is that of the first bad column.
    let arrays: Vec<_> = columns.par_iter().copied().with_max_len(1).map(read_column).collect();
    arrays.into_iter().collect()
}
