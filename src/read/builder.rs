//! The options of one read.

use arrow::datatypes::TimeUnit;
use rayon::prelude::*;

use super::engine::Engine;
use super::reader::{Reader, Settings};
use crate::array::DeviceBatch;
use crate::codec::Checksums;
use crate::decode::{Probe, check_schema};
use crate::error::{Error, Result};
use crate::plan::{File, Input, Request, Scan, StringLayout};

/// Two row groups of most writers. Half of it read lineitem 14% slower on an H100: a wave does not
/// span batches, and its cost in driver calls is fixed.
const DEFAULT_BATCH_ROWS: usize = 1 << 21;
/// Kernels count the rows of a batch in 32 bits.
const MAX_BATCH_ROWS: usize = i32::MAX as usize;
/// Enough to keep every stream of the pipeline busy.
const DEFAULT_READ_AHEAD: usize = 8;
/// When everything is kept anyway, this only bounds the page headers held on the host.
const READ_ALL_AHEAD: usize = 32;

/// A read that has not started, from [`Engine::read`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ReadBuilder {
    engine: Engine,
    inputs: Vec<Input>,
    request: Request,
    pub(super) settings: Settings,
}

impl Engine {
    /// Starts to describe a read of Parquet or Arrow IPC files, folders or patterns, in this order.
    ///
    /// Columns are matched by name. One that a file lacks is null in its rows.
    pub fn read(&self, inputs: impl IntoIterator<Item = impl Into<Input>>) -> ReadBuilder {
        ReadBuilder {
            engine: self.clone(),
            inputs: inputs.into_iter().map(Into::into).collect(),
            request: Request::default(),
            settings: Settings {
                batch_rows: DEFAULT_BATCH_ROWS,
                read_ahead: DEFAULT_READ_AHEAD,
                checksums: Checksums::default(),
                probe: Probe::None,
            },
        }
    }
}

impl ReadBuilder {
    /// Reads only these columns, in this order.
    ///
    /// In Parquet, a name such as `event.user.id` picks a field inside structs, lists and maps. The
    /// fields of one column stay together in it, in the file's order, and a map keeps its keys.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Passes over this many rows first.
    pub fn offset(mut self, rows: u64) -> Self {
        self.request.offset = rows;
        self
    }

    /// Stops after this many rows.
    pub fn limit(mut self, rows: u64) -> Self {
        self.request.limit = Some(rows);
        self
    }

    /// The unit of INT96 timestamps, whatever schema the file stores. Without one they are
    /// nanoseconds, which only reach from the year 1677 to 2262.
    pub fn int96_unit(mut self, unit: TimeUnit) -> Self {
        self.request.types.int96_unit = Some(unit);
        self
    }

    /// The layout of all strings and binary values, whatever schema a Parquet file stores. Only
    /// those that [`Self::dictionaries`] names are then dictionaries.
    pub fn strings(mut self, layout: StringLayout) -> Self {
        self.request.types.strings = Some(layout);
        self
    }

    /// Whether Parquet's lists become `LargeList`s, with 64-bit offsets.
    pub fn large_lists(mut self, has_large_lists: bool) -> Self {
        self.request.types.has_large_lists = has_large_lists;
        self
    }

    /// Returns these Parquet columns or fields, named as for [`Self::columns`], as dictionary
    /// arrays. Booleans, nulls and extension types stay as they are.
    pub fn dictionaries(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.types.dictionaries = names.into_iter().map(Into::into).collect();
        self
    }

    /// Which checksums to verify; [`Checksums::Standard`] by default.
    pub fn checksums(mut self, checksums: Checksums) -> Self {
        self.settings.checksums = checksums;
        self
    }

    /// The keys of encrypted files. Their pages are decrypted and decompressed on the host.
    #[cfg(feature = "encryption")]
    pub fn decryption(
        mut self,
        keys: std::sync::Arc<parquet::encryption::decrypt::FileDecryptionProperties>,
    ) -> Self {
        self.request.keys = Some(keys);
        self
    }

    /// The most rows in a batch; 2,097,152 by default. Small row groups are joined up to it.
    ///
    /// A page that two batches share is decompressed for each, so very small batches are slow.
    pub fn batch_rows(mut self, batch_rows: usize) -> Self {
        self.settings.batch_rows = batch_rows.min(MAX_BATCH_ROWS);
        self
    }

    /// How many batches are read ahead of the one that was last returned; 8 by default. Their
    /// buffers are output, so they are not part of the scratch budget.
    pub fn read_ahead(mut self, read_ahead: usize) -> Self {
        self.settings.read_ahead = read_ahead;
        self
    }

    /// Reads the footers. No page is read until the first batch is asked for.
    pub fn build(self) -> Result<Reader> {
        if self.settings.batch_rows == 0 {
            return Err(Error::InvalidArgument("a batch must be allowed at least one row".into()));
        }
        let scan = self.scan()?;
        if self.engine.0.pipeline.is_some() {
            check_schema(&scan)?;
        }
        Ok(Reader::new(self.engine, scan, self.settings))
    }

    /// Reads everything, and returns the batches in order.
    pub fn read_all(self) -> Result<Vec<DeviceBatch>> {
        self.without_waiting().build()?.collect()
    }

    pub(super) fn without_waiting(self) -> Self {
        self.read_ahead(READ_ALL_AHEAD)
    }

    pub(super) fn scan(&self) -> Result<Scan> {
        let inputs = self.inputs.iter().map(Input::expand).collect::<Result<Vec<_>>>()?.concat();
        let open = |input| File::open(input, &self.request);
        let files = match &inputs[..] {
            // Waking the pool takes longer than one footer.
            [input] => vec![open(input)],
            inputs => self.engine.0.threads.install(|| inputs.par_iter().map(open).collect()),
        };
        Scan::new(&inputs, files.into_iter().collect::<Result<_>>()?, &self.request)
    }
}
