//! The options of one read.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::Datum;
use arrow::datatypes::{SchemaRef, TimeUnit};

use super::instance::Engine;
use super::opening::Opener;
use super::reader::{Reader, Settings};
use crate::array::DeviceBatch;
use crate::cancel::Cancellation;
use crate::codec::Checksums;
use crate::decode::Probe;
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::io::{FileSystem, Input, Listing, Partitioning};
use crate::scan::{FooterCache, Pruning, Request, Scan, Split};
use crate::schema::{Int96Unit, MatchColumns, ReadSchema, StringLayout, Value};
use pagelift_device::StreamHandle;

/// Enough to keep every stream of the pipeline busy.
const DEFAULT_READ_AHEAD: usize = 8;
/// When everything is kept anyway, this only bounds the page headers held on the host.
const READ_ALL_AHEAD: usize = 32;
/// Each unit that is read ahead may have a thread.
const MAX_READ_AHEAD: usize = 256;

/// A read that has not started, from [`Engine::read`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ReadBuilder {
    engine: Engine,
    inputs: Vec<Input>,
    listing: Listing,
    request: Request,
    pub(super) settings: Settings,
}

impl Engine {
    /// Starts to describe a read of Parquet or Arrow IPC files, folders, patterns or URLs, in
    /// this order.
    ///
    /// Columns are matched by name, and take a type that holds the values of all files. One that a
    /// file lacks is null in its rows. [`ReadBuilder::read_schema`] chooses otherwise.
    pub fn read(&self, inputs: impl IntoIterator<Item = impl Into<Input>>) -> ReadBuilder {
        ReadBuilder {
            engine: self.clone(),
            inputs: inputs.into_iter().map(Into::into).collect(),
            listing: Listing {
                stores: self.0.stores.clone(),
                file_system: None,
                partitioning: Partitioning::default(),
            },
            request: Request::default(),
            settings: Settings {
                batch_rows: None,
                unit_bytes: None,
                is_table: false,
                exact_rows: None,
                read_ahead: DEFAULT_READ_AHEAD,
                checksums: Checksums::default(),
                probe: Probe::None,
                stream: None,
            },
        }
    }

    /// Starts to describe the read of a split, with the columns, types and filter that it was cut
    /// with. Its batches have the schema of the whole read.
    pub fn read_split(&self, split: &Split) -> ReadBuilder {
        let (choices, inputs) = split.open();
        ReadBuilder { request: Request { choices, ..Request::default() }, ..self.read(inputs) }
    }
}

impl ReadBuilder {
    /// Reads only these columns, in this order.
    ///
    /// A name such as `event.user.id` picks a field inside structs, lists and maps. The
    /// fields of one column stay together in it, in the file's order, and a map keeps its keys.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.choices.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Reads every file as this schema, which then has all columns that the read can name, those of
    /// partition folders too. Values are cast, and one that does not fit is an error. A field that
    /// a file lacks is null, or has its [default](Self::default_value).
    ///
    /// A file that its folders, constants or bounds rule out for the filter is not opened, and the
    /// first batch does not wait for all footers. A folder's value then stands for its column even
    /// in a file that stores one.
    pub fn read_schema(mut self, schema: impl Into<SchemaRef>) -> Self {
        self.request.choices.schema = Some(ReadSchema(schema.into()));
        self
    }

    /// How the fields of the read schema are found in each file; by name by default.
    pub fn match_columns(mut self, mode: MatchColumns) -> Self {
        self.request.choices.match_columns = mode;
        self
    }

    /// The value of a field of the read schema, named as for [`Self::columns`], in the files that
    /// lack it. It is an Arrow scalar or an array of one row, and is cast to the field's type.
    pub fn default_value(mut self, name: impl Into<String>, value: impl Datum) -> Self {
        self.request.choices.defaults.push((name.into(), Value::new(value)));
        self
    }

    /// Which folders named `key=value` give partition columns; by default, those that are discovered.
    pub fn partitioning(mut self, partitioning: Partitioning) -> Self {
        self.listing.partitioning = partitioning;
        self
    }

    /// Finds every path in the caller's own file system. A split does not carry it, so its reader
    /// is given it again.
    pub fn file_system(mut self, file_system: Arc<dyn FileSystem>) -> Self {
        self.listing.file_system = Some(file_system);
        self
    }

    /// Settings for the clients of this read's URLs, by the names of `object_store`'s configuration
    /// keys, such as `aws_region`. They override the environment, and are never put in an error or
    /// a split.
    #[cfg(feature = "cloud")]
    pub fn storage_options(
        mut self,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let pairs = options.into_iter().map(|(key, value)| (key.into(), value.into()));
        self.listing.stores.options.0.extend(pairs);
        self
    }

    /// Returns only the rows for which this is true, and any earlier filter too.
    ///
    /// Statistics, bloom filters and page indexes decide what is read at all. A batch then has the
    /// rows that pass among up to [`Self::batch_rows`], and none is empty.
    pub fn filter(mut self, filter: Filter) -> Self {
        let earlier = self.request.choices.filter.take();
        self.request.choices.filter = Some(Filter::all(earlier.into_iter().chain([filter])));
        self
    }

    /// What a filter may use to leave rows unread; everything by default. `pruning(false)` tests
    /// every row, for files whose statistics are false in ways that pagelift does not know of.
    pub fn pruning(mut self, pruning: impl Into<Pruning>) -> Self {
        self.request.choices.pruning = pruning.into();
        self
    }

    /// Adds a column of this name after the others: each row's number in its file, from 0, as an `Int64`.
    pub fn row_index(mut self, name: impl Into<String>) -> Self {
        self.request.choices.row_index = Some(name.into());
        self
    }

    /// Adds a last column of this name: the path or URL of each row's file, as a dictionary array.
    pub fn file_name(mut self, name: impl Into<String>) -> Self {
        self.request.choices.file_name = Some(name.into());
        self
    }

    /// Passes over this many rows first, of those that are selected and pass the filter.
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
        self.request.choices.types.int96_unit = Some(Int96Unit(unit));
        self
    }

    /// The layout of all strings and binary values, whatever schema a Parquet file stores. Only
    /// those that [`Self::dictionaries`] names are then dictionaries.
    pub fn strings(mut self, layout: StringLayout) -> Self {
        self.request.choices.types.strings = Some(layout);
        self
    }

    /// Whether Parquet's lists become `LargeList`s, with 64-bit offsets.
    pub fn large_lists(mut self, has_large_lists: bool) -> Self {
        self.request.choices.types.has_large_lists = has_large_lists;
        self
    }

    /// Whether Parquet's decimals of up to 9 digits become `Decimal32`, and those of up to 18
    /// `Decimal64`, in place of `Decimal128`.
    pub fn narrow_decimals(mut self, has_narrow_decimals: bool) -> Self {
        self.request.choices.types.has_narrow_decimals = has_narrow_decimals;
        self
    }

    /// Returns these Parquet columns, fields or partition keys, named as for [`Self::columns`], as
    /// dictionary arrays. Booleans, nulls and extension types stay as they are.
    pub fn dictionaries(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.choices.types.dictionaries = names.into_iter().map(Into::into).collect();
        self
    }

    /// Which checksums to verify; [`Checksums::All`] by default.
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
    /// Small batches are slices of larger decoded *units*, so they cost little more than large ones.
    pub fn batch_rows(mut self, batch_rows: usize) -> Self {
        self.settings.batch_rows = Some(batch_rows.min(i32::MAX as usize) as u64);
        self
    }

    /// Gives every batch this many rows. Only the last has fewer, and any whose rows would not fit
    /// in one array.
    pub fn exact_rows(mut self, rows: usize) -> Self {
        self.settings.exact_rows = Some(rows as u64);
        self
    }

    /// How many units are read ahead of the batch that was last returned; 8 by default. A unit is
    /// one batch, or several small ones. Their buffers are output, so they are not part of the scratch budget.
    pub fn read_ahead(mut self, read_ahead: usize) -> Self {
        self.settings.read_ahead = read_ahead.min(MAX_READ_AHEAD);
        self
    }

    /// Takes footers from this cache, and adds those that it lacks.
    pub fn footers(mut self, cache: &FooterCache) -> Self {
        self.request.footers = Some(cache.clone());
        self
    }

    /// Lets another thread stop the read, also while it opens its files.
    pub fn cancellation(mut self, cancellation: &Cancellation) -> Self {
        self.request.cancellation = cancellation.clone();
        self
    }

    /// The stream on which the caller uses the batches. It may queue work on one and drop it at
    /// once, as after [`DeviceBatch::use_on`].
    ///
    /// # Safety
    /// The stream is of the engine's card, and outlives all buffers of the batches.
    pub unsafe fn stream(mut self, stream: StreamHandle) -> Self {
        self.settings.stream = Some(stream);
        self
    }

    /// Reads the footers, and the indexes that a filter can use. No page is read until the first
    /// batch is asked for. With a read schema, it only waits for the first few files.
    pub fn build(mut self) -> Result<Reader> {
        if self.settings.batch_rows == Some(0) || self.settings.exact_rows == Some(0) {
            return Err(Error::InvalidArgument("a batch must be allowed at least one row".into()));
        }
        // The reader stops its own work with this, and not that of the caller's other reads.
        self.request.cancellation = self.request.cancellation.child();
        let (start, opener) = (Instant::now(), self.list()?);
        // The columns of a table are allocated whole, which takes the rows of all files.
        let (listed, is_windowed) =
            (opener.listed.clone(), !self.settings.is_table || self.request.limit.is_some());
        let scans = opener.open(is_windowed)?;
        let reader =
            Reader::new(self.engine, listed, scans, self.settings, self.request.cancellation);
        reader.progress.times.lock().open = start.elapsed();
        Ok(reader)
    }

    /// The schema that its batches would have. It reads only footers, and with a read schema none.
    pub fn schema(&self) -> Result<SchemaRef> {
        let opener = self.list()?;
        match opener.projection()? {
            Some(projection) => Ok(projection.schema.clone()),
            None => Ok(opener.open_all()?.1.schema.clone()),
        }
    }

    /// Cuts the read into at most `count` parts of whole row groups, with about as many rows each.
    /// In order, they give the rows of the read, each once. A read of no rows has none.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if an input is not a path or a URL, or if there is an offset or a
    /// limit as well as a filter or deleted rows: no part could know where those fall.
    pub fn splits(&self, count: usize) -> Result<Vec<Split>> {
        let Request { choices, offset, limit, .. } = &self.request;
        if count == 0 {
            return Err(Error::InvalidArgument("a read cannot be cut into no splits".into()));
        }
        let has_deletions = self.inputs.iter().any(|input| input.deleted.is_some());
        if (choices.filter.is_some() || has_deletions) && (*offset > 0 || limit.is_some()) {
            return Err(Error::InvalidArgument(
                "a filtered read, or one with deleted rows, cannot be split if it has an offset or a limit".into(),
            ));
        }
        let (opener, mut choices) = (self.list()?, choices.clone());
        choices.keep_partition_types(&opener.listed);
        let (inputs, scan) = opener.open_all()?;
        scan.splits(&inputs, &choices, count)
    }

    /// Reads everything, and returns the batches in order.
    pub fn read_all(self) -> Result<Vec<DeviceBatch>> {
        self.without_waiting().build()?.collect()
    }

    pub(super) fn without_waiting(self) -> Self {
        self.read_ahead(READ_ALL_AHEAD)
    }

    pub(super) fn list(&self) -> Result<Opener> {
        Opener::list(&self.engine, &self.inputs, &self.listing, self.request.clone())
    }

    /// One scan of all its files.
    pub(super) fn scan(&self) -> Result<Scan> {
        Ok(self.list()?.open_all()?.1)
    }
}
