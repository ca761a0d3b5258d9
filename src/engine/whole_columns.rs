//! One buffer for all values of each fixed-width column of a read. Units decode into ranges of it,
//! so that joining their arrays copies nothing.

use std::ops::Range;

use crate::array::{DeviceBuffer, Slabs};
use crate::error::Result;
use crate::scan::Scan;
use pagelift_device::Stream;

/// For each column of the scan, its buffer and the width of a value.
#[derive(Debug, Default)]
pub struct WholeColumns(Vec<Option<(DeviceBuffer, u64)>>);

impl WholeColumns {
    /// There are none where the rows of the units are not known beforehand.
    pub fn allocate(scan: &Scan, stream: &Stream) -> Result<Self> {
        if scan.selects_rows() || scan.groups.len() < 2 || scan.ipc_files().next().is_some() {
            return Ok(Self::default());
        }
        let (rows, mut slabs) = (scan.total_rows(), Slabs::new(stream.guard_bytes()));
        let files = Vec::from_iter(scan.distinct_files());
        let reserve = |column: usize| {
            let width = scan.columns[column].field().data_type().primitive_width()? as u64;
            // A damaged footer may declare any number of rows.
            let bytes = rows.checked_mul(width).filter(|&bytes| bytes <= i64::MAX as u64)?;
            files
                .iter()
                .all(|&file| scan.is_as_decoded(column, file))
                .then(|| (slabs.reserve(bytes), width))
        };
        let buffers = (0..scan.columns.len()).map(reserve).collect();
        stream.settle(|| slabs.allocate(stream)).map(|()| Self(buffers))
    }

    /// Where the values of these rows of the read go, by their columns' places in a file.
    pub fn ranges(
        &self,
        scan: &Scan,
        file_number: usize,
        rows: Range<u64>,
    ) -> Vec<(usize, DeviceBuffer)> {
        let range = |(column, whole): (usize, &Option<(DeviceBuffer, u64)>)| {
            let (buffer, width) = whole.as_ref()?;
            Some((
                scan.place(column, file_number)?,
                buffer.view(rows.start * width..rows.end * width),
            ))
        };
        self.0.iter().enumerate().filter_map(range).collect()
    }
}
