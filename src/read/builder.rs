//! The options of one read.

use arrow::datatypes::TimeUnit;
use rayon::prelude::*;

use super::engine::Engine;
use super::progress::Probe;
use super::reader::Reader;
use crate::array::DeviceBatch;
use crate::decode::check_schema;
use crate::error::{Error, Result};
use crate::plan::{Input, Scan, ScannedFile};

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
    columns: Option<Vec<String>>,
    int96_unit: Option<TimeUnit>,
    batch_rows: usize,
    read_ahead: usize,
    pub(super) probe: Probe,
}

impl Engine {
    /// Starts to describe a read of Parquet files, in this order. They must have the same columns.
    pub fn read(&self, inputs: impl IntoIterator<Item = impl Into<Input>>) -> ReadBuilder {
        ReadBuilder {
            engine: self.clone(),
            inputs: inputs.into_iter().map(Into::into).collect(),
            columns: None,
            int96_unit: None,
            batch_rows: DEFAULT_BATCH_ROWS,
            read_ahead: DEFAULT_READ_AHEAD,
            probe: Probe::None,
        }
    }
}

impl ReadBuilder {
    /// Reads only these top-level columns, in this order.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// The unit of INT96 timestamps, whatever schema the file stores. Without one they are
    /// nanoseconds, which only reach from the year 1677 to 2262.
    pub fn int96_unit(self, unit: TimeUnit) -> Self {
        Self { int96_unit: Some(unit), ..self }
    }

    /// The most rows in a batch; 2,097,152 by default. Small row groups are joined up to it.
    ///
    /// A page that two batches share is decompressed for each, so very small batches are slow.
    pub fn batch_rows(self, batch_rows: usize) -> Self {
        Self { batch_rows, ..self }
    }

    /// How many batches are read ahead of the one that was last returned; 8 by default. Their
    /// buffers are output, so they are not part of the scratch budget.
    pub fn read_ahead(self, read_ahead: usize) -> Self {
        Self { read_ahead, ..self }
    }

    /// Reads the footers. No page is read until the first batch is asked for.
    pub fn build(self) -> Result<Reader> {
        if self.batch_rows == 0 {
            return Err(Error::InvalidArgument("a batch must be allowed at least one row".into()));
        }
        let scan = self.scan()?;
        if self.engine.0.pipeline.is_some() {
            check_schema(&scan)?;
        }
        Ok(Reader::new(
            self.engine,
            scan,
            self.batch_rows.min(MAX_BATCH_ROWS) as u64,
            self.read_ahead,
            self.probe,
        ))
    }

    /// Reads everything, and returns the batches in order.
    pub fn read_all(self) -> Result<Vec<DeviceBatch>> {
        self.without_waiting().build()?.collect()
    }

    pub(super) fn without_waiting(self) -> Self {
        self.read_ahead(READ_ALL_AHEAD)
    }

    pub(super) fn scan(&self) -> Result<Scan> {
        let open = |input| ScannedFile::open(input, self.columns.as_deref(), self.int96_unit);
        let files = match &self.inputs[..] {
            // Waking the pool takes longer than one footer.
            [input] => vec![open(input)],
            inputs => self.engine.0.threads.install(|| inputs.par_iter().map(open).collect()),
        };
        Scan::new(files.into_iter().collect::<Result<_>>()?)
    }
}
