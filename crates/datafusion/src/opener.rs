//! Reads one file, or a byte range of it, for one partition.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{
    DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit,
};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::object_store::ObjectStore;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_expr_adapter::{BatchAdapter, BatchAdapterFactory};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::filter::batch_filter;
use datafusion_datasource::PartitionedFile;
use datafusion_datasource::file_stream::{FileOpenFuture, FileOpener};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use pagelift::internal::StoredScan;
use pagelift::{
    BatchStream, DeviceChoice, Engine, FooterCache, Input, Metrics, Pruning, ReadBuilder,
    StringLayout,
};

use crate::evolution::{is_alike, read_schema};
use crate::filter::{Filters, translate};
use crate::keys::keyed_columns;
use crate::metrics::ScanMetrics;
use crate::widen::{gains_from_keys, widen, widen_dictionary, widened_type};

/// A row group of most writers.
const DEVICE_BATCH_ROWS: usize = 1 << 20;
/// All partitions read at once, which keeps the card busy without more.
const READ_AHEAD: usize = 1;
/// The one that is being handed on, and the next.
const HOST_BATCHES: usize = 2;
/// A scan aims for this fraction of a limited memory pool.
const POOL_DIVISOR: usize = 8;
/// Of a value whose width is not fixed.
const GUESSED_BYTES: usize = 64;

/// What outlives a query.
#[derive(Debug, Clone)]
pub struct Shared {
    pub engine: Engine,
    pub footers: FooterCache,
    pub pool: Arc<dyn MemoryPool>,
}

#[derive(Debug, Clone)]
pub struct Opener {
    pub shared: Shared,
    pub store: Arc<dyn ObjectStore>,
    /// That of the table, without its partition columns.
    pub schema: SchemaRef,
    pub columns: Vec<usize>,
    pub filters: Filters,
    pub pruning: Pruning,
    pub limit: Option<usize>,
    pub int96_unit: Option<TimeUnit>,
    pub batch_size: usize,
    pub partitions: usize,
    pub metrics: ScanMetrics,
}

/// What a file's footer tells.
struct Probed {
    /// The read, with the types that it is to have.
    read: ReadBuilder,
    stored: SchemaRef,
    /// The columns that are worth sending over the link as keys.
    keyed: BTreeSet<String>,
    rows: u64,
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let (opener, read) = (self.clone(), self.describe(file)?);
        let open = async move {
            let prober = opener.clone();
            let probed = tokio::task::spawn_blocking(move || prober.probe(read))
                .await
                .map_err(external)?
                .map_err(external)?;
            let scan = opener.start(probed).await?;
            Ok(stream::try_unfold(scan, FileScan::next).into_stream().boxed())
        };
        Ok(open.boxed())
    }
}

impl Opener {
    fn describe(&self, file: PartitionedFile) -> Result<ReadBuilder> {
        let (Shared { engine, footers, .. }, local) = (&self.shared, LocalFileSystem::new());
        let input = if self.store.to_string() == local.to_string() {
            Input::file(local.path_to_filesystem(&file.object_meta.location)?)
        } else {
            Input::object(self.store.clone(), file.object_meta)
        };
        let input = file
            .range
            .into_iter()
            .fold(input, |input, range| input.byte_range(range.start as u64..range.end as u64));
        let read = engine
            .read([input])
            .footers(footers)
            .pruning(self.pruning)
            .strings(StringLayout::Offsets)
            .read_ahead(READ_AHEAD);
        let read = read.narrow_decimals(engine.device() != DeviceChoice::Cpu);
        Ok(self.int96_unit.into_iter().fold(read, ReadBuilder::int96_unit))
    }

    /// Reads the footer.
    fn probe(&self, read: ReadBuilder) -> pagelift::Result<Probed> {
        let stored = StoredScan::open(&read)?;
        let has_link = self.shared.engine.device() != DeviceChoice::Cpu;
        let keyed = if has_link { keyed_columns(&stored) } else { BTreeSet::new() };
        let rows = stored.groups().fold(0u64, |rows, group| rows.saturating_add(group.rows()));
        let Some(evolved) = read_schema(stored.schema(), &self.schema, &self.filters) else {
            return Ok(Probed { read, stored: stored.schema().clone(), keyed, rows });
        };
        let read = read.read_schema(evolved);
        read.schema().map(|stored| Probed { read, stored, keyed, rows })
    }

    /// Gives the read the filters that this file's types allow, and returns what is left to do.
    fn push_filters(
        &self,
        mut read: ReadBuilder,
        stored: &Schema,
        rows: u64,
    ) -> Result<(ReadBuilder, Option<Arc<dyn PhysicalExpr>>)> {
        let is_usable = |field: &&FieldRef| {
            stored
                .field_with_name(field.name())
                .is_ok_and(|own| is_alike(own.data_type(), field.data_type()))
        };
        let (alike, mut left) = (
            Schema::new(Fields::from_iter(self.schema.fields().iter().filter(is_usable).cloned())),
            Vec::new(),
        );
        for (number, predicate) in self.filters.all().enumerate() {
            let snapshot = snapshot_physical_expr(predicate.clone())?;
            let translated = translate(&snapshot, &alike, rows, &self.filters.covers);
            if number < self.filters.exact.len()
                && !translated.as_ref().is_some_and(|translated| translated.is_exact)
            {
                left.push(predicate.clone());
            }
            read = translated
                .into_iter()
                .fold(read, |read, translated| read.filter(translated.filter));
        }
        Ok((read, conjunction_opt(left)))
    }

    fn device_batch_rows(&self, schema: &Schema) -> usize {
        let MemoryLimit::Finite(limit) = self.shared.pool.memory_limit() else {
            return DEVICE_BATCH_ROWS;
        };
        let row_bytes: usize = schema
            .fields()
            .iter()
            .map(|field| field.data_type().primitive_width().unwrap_or(GUESSED_BYTES))
            .sum();
        (limit / (POOL_DIVISOR * self.partitions * HOST_BATCHES * row_bytes).max(1))
            .max(self.batch_size)
            .min(DEVICE_BATCH_ROWS)
    }

    async fn start(self, Probed { read, stored, keyed, rows }: Probed) -> Result<FileScan> {
        let (mut read, residual) = self.push_filters(read, &stored, rows)?;
        let tested = residual
            .iter()
            .flat_map(collect_columns)
            .map(|column| self.schema.index_of(column.name()));
        let mut extra = tested.collect::<Result<BTreeSet<_>, _>>()?;
        extra.retain(|column| !self.columns.contains(column));
        let needed = Arc::new(
            self.schema.project(&self.columns.iter().chain(&extra).copied().collect::<Vec<_>>())?,
        );
        let widened = needed.fields().iter().filter_map(|wanted| {
            let field = stored.field_with_name(wanted.name()).ok()?;
            Some(field.clone().with_data_type(widened_type(field.data_type(), wanted.data_type())))
        });
        let widened = Arc::new(Schema::new(widened.collect::<Fields>()));
        if let Some(limit) = self.limit.filter(|_| residual.is_none()) {
            read = read.limit(limit as u64);
        }
        let takes_keys = |field: &&FieldRef| {
            let gains = |own: &Field| gains_from_keys(own.data_type(), field.data_type());
            keyed.contains(field.name()) && stored.field_with_name(field.name()).is_ok_and(gains)
        };
        let read = read
            .dictionaries(widened.fields().iter().filter(takes_keys).map(|field| field.name()))
            .columns(widened.fields().iter().map(|field| field.name()))
            .batch_rows(self.device_batch_rows(&widened));
        Ok(FileScan {
            batches: read.build_host_stream().await.map_err(external)?,
            columns: Vec::new(),
            rest: 0..0,
            adapter: BatchAdapterFactory::new(needed.clone()).make_adapter(&widened)?,
            residual: residual
                .map(|residual| reassign_expr_columns(residual, &needed))
                .transpose()?,
            widened,
            reservation: MemoryConsumer::new("PageliftScan").register(&self.shared.pool),
            reported: Metrics::default(),
            opener: self,
        })
    }
}

struct FileScan {
    opener: Opener,
    batches: BatchStream<RecordBatch>,
    /// A batch in pinned memory, and its rows that have not been handed on.
    columns: Vec<ArrayRef>,
    rest: Range<usize>,
    widened: SchemaRef,
    /// To the table's types, with nulls for the columns that the file lacks.
    adapter: BatchAdapter,
    residual: Option<Arc<dyn PhysicalExpr>>,
    reservation: MemoryReservation,
    reported: Metrics,
}

impl FileScan {
    /// `change` gets each with its widened type.
    fn map_columns(
        &self,
        columns: &[ArrayRef],
        change: impl Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
    ) -> Result<Vec<ArrayRef>> {
        let fields = self.widened.fields();
        columns
            .iter()
            .zip(fields)
            .map(|(column, field)| change(column, field.data_type()))
            .collect()
    }

    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        if self.rest.is_empty() {
            let next = self.batches.try_next().await;
            let now = self.batches.metrics();
            self.opener.metrics.add(&std::mem::replace(&mut self.reported, now), &now);
            let Some(batch) = next.map_err(external)? else { return Ok(None) };
            self.reservation.try_resize(HOST_BATCHES * batch.get_array_memory_size())?;
            self.columns = self.map_columns(batch.columns(), widen_dictionary)?;
            self.rest = 0..batch.num_rows();
        }
        let (first, rows) = (self.rest.start, self.rest.len().min(self.opener.batch_size));
        let columns =
            self.map_columns(&self.columns, |column, to| widen(&column.slice(first, rows), to))?;
        self.rest.start += rows;
        if self.rest.is_empty() {
            // This lets go of the pinned memory.
            self.columns.clear();
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let mut batch = self.adapter.adapt_batch(&RecordBatch::try_new_with_options(
            self.widened.clone(),
            columns,
            &options,
        )?)?;
        if let Some(residual) = &self.residual {
            self.opener.metrics.host_filtered_rows.add(rows);
            batch = batch_filter(&batch, residual)?
                .project(&(0..self.opener.columns.len()).collect::<Vec<_>>())?;
        }
        Ok(Some((batch, self)))
    }
}
