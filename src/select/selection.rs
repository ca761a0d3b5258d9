//! Which rows to keep of which columns, and the scratch that this takes.

use super::cover::Cover;
use super::program::{Program, Tested};
use crate::array::{DeviceArray, DeviceBatch};
use crate::decode::{Unconformed, conform};
use crate::error::Result;
use crate::filter::Predicate;
use crate::scan::Scan;
use arrow::buffer::BooleanBuffer;
use pagelift_device::Stream;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// The descriptors and the padding of one column's arrays.
pub const COLUMN_BYTES: u64 = 1 << 10;

/// Which rows to keep of which columns.
#[derive(Debug)]
pub struct Selection {
    pub scan: Arc<Scan>,
    /// Those of the scan, in ascending order, each with the place of its cover.
    pub columns: Vec<(usize, usize)>,
    /// They have the same wanted rows, and there is at least one.
    pub covers: Vec<Arc<Cover>>,
    /// Whether the filter is applied too. There is then one cover, and the columns include all of
    /// the filter's.
    pub is_tested: bool,
    /// Set to the wanted rows that have passed it.
    pub passed: OnceLock<BooleanBuffer>,
}

impl Selection {
    pub(super) fn predicate(&self) -> Option<&Predicate> {
        self.scan.predicate.as_ref().filter(|_| self.is_tested)
    }

    /// Its stored columns, by their places among those that are read of its files.
    pub fn stored(&self) -> impl Iterator<Item = (usize, &Cover)> {
        self.columns.iter().filter_map(|&(column, cover)| {
            let cover = &*self.covers[cover];
            Some((self.scan.place(column, cover.files[0].file_number)?, cover))
        })
    }

    /// The columns that the read returns, with their covers.
    pub fn shown(&self) -> impl Iterator<Item = (usize, usize)> {
        self.columns.iter().copied().filter(|&(column, _)| column < self.scan.schema.fields().len())
    }

    /// Its columns by number, from those that its files store.
    pub fn conform(
        &self,
        stored: Vec<DeviceArray>,
        stream: Option<&Stream>,
    ) -> Result<BTreeMap<usize, DeviceArray>> {
        let mut stored = stored.into_iter();
        let unconformed = self.columns.iter().map(|&(column, cover)| {
            let files = &self.covers[cover].files;
            let decoded = self.scan.place(column, files[0].file_number).and_then(|_| stored.next());
            Unconformed { column, decoded, files }
        });
        let arrays = conform(&self.scan, unconformed.collect(), stream)?;
        Ok(self.columns.iter().map(|(column, _)| *column).zip(arrays).collect())
    }

    /// `arrays` are what [`Self::conform`] gave.
    pub(super) fn tested<'a>(
        &self,
        arrays: &'a BTreeMap<usize, DeviceArray>,
        column: usize,
    ) -> Tested<'a> {
        Tested::new(&arrays[&column], self.scan.columns[column].depth)
    }

    pub(super) fn batch(&self, columns: Vec<DeviceArray>, num_rows: usize) -> Result<DeviceBatch> {
        let schema = self
            .scan
            .schema
            .project(&self.shown().map(|(column, _)| column).collect::<Vec<_>>())?;
        Ok(DeviceBatch { schema: schema.into(), columns, num_rows })
    }

    /// The scratch of its masks, its filter and the columns that are made or cast.
    pub fn own_bytes(&self) -> u64 {
        let masks = self.covers.iter().map(|cover| cover.mask.len() as u64 / 2 + COLUMN_BYTES);
        let columns = self.columns.iter().map(|&(column, cover)| {
            let Cover { files, mask, .. } = &*self.covers[cover];
            COLUMN_BYTES
                + mask.len() as u64 * self.scan.made_row_bytes(column, files[0].file_number)
        });
        masks.chain(columns).sum::<u64>() + self.predicate().map_or(0, program_bytes) + COLUMN_BYTES
    }
}

/// The scratch that a filter itself takes.
pub fn program_bytes(predicate: &Predicate) -> u64 {
    Program::new(predicate).bytes()
}
