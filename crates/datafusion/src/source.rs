//! The scan as the optimiser sees it: what can be pushed into it.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::ParquetSource;
use datafusion::error::Result;
use datafusion::object_store::ObjectStore;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, apply_expression_roots};
use datafusion_datasource::TableSchema;
use datafusion_datasource::file::FileSource;
use datafusion_datasource::file_scan_config::FileScanConfig;
use datafusion_datasource::file_stream::FileOpener;
use datafusion_datasource::projection::{ProjectionOpener, SplitProjection};
use pagelift::Pruning;

use crate::filter::{Filters, translate};
use crate::metrics::ScanMetrics;
use crate::opener::{Opener, Shared};

#[derive(Clone)]
pub struct PageliftSource {
    shared: Shared,
    schema: TableSchema,
    projection: SplitProjection,
    filters: Filters,
    pruning: Pruning,
    int96_unit: Option<TimeUnit>,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl PageliftSource {
    pub fn new(shared: Shared, theirs: &ParquetSource) -> Self {
        let (schema, options) = (theirs.table_schema(), &theirs.table_parquet_options().global);
        let split = |projection| SplitProjection::new(schema.file_schema(), projection);
        Self {
            shared,
            schema: schema.clone(),
            projection: theirs
                .projection()
                .map_or_else(|| SplitProjection::unprojected(schema), split),
            filters: Filters::default(),
            pruning: Pruning {
                statistics: options.pruning,
                page_index: options.enable_page_index,
                bloom_filters: options.bloom_filter_on_read,
                dictionaries: options.pruning,
            },
            int96_unit: options.coerce_int96.map(Into::into),
            batch_size: ConfigOptions::new().execution.batch_size.into(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl FileSource for PageliftSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let mut filters = self.filters.clone();
        // A hint is for the rows that the limit lets through. Applied first, it would let in others.
        if config.limit.is_some() {
            filters.hints.clear();
        }
        let opener = Opener {
            shared: self.shared.clone(),
            store,
            schema: self.schema.file_schema().clone(),
            columns: self.projection.file_indices.clone(),
            filters,
            pruning: self.pruning,
            limit: config.limit,
            int96_unit: self.int96_unit,
            batch_size: self.batch_size,
            partitions: config.file_groups.len(),
            metrics: ScanMetrics::new(&self.metrics, partition),
        };
        ProjectionOpener::try_new(
            self.projection.clone(),
            Arc::new(opener),
            self.schema.file_schema(),
        )
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_size, ..self.clone() })
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        conjunction_opt(self.filters.all().cloned())
    }

    fn exact_filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        conjunction_opt(self.filters.exact.iter().cloned())
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "pagelift"
    }

    fn fmt_extra(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let separator = if matches!(style, DisplayFormatType::TreeRender) { "\n" } else { ", " };
        write!(f, "{separator}device={}", self.shared.engine.device())?;
        for (name, filters) in [("filter", &self.filters.exact), ("hint", &self.filters.hints)] {
            conjunction_opt(filters.iter().cloned())
                .map_or(Ok(()), |filter| write!(f, "{separator}{name}={filter}"))?;
        }
        Ok(())
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let (mut source, mut answers) = (self.clone(), Vec::new());
        for filter in filters {
            let is_exact = translate(&filter, self.schema.file_schema(), 0, &self.filters.covers)
                .is_some_and(|translated| translated.is_exact);
            answers.push(if is_exact { PushedDown::Yes } else { PushedDown::No });
            let kept = if is_exact { &mut source.filters.exact } else { &mut source.filters.hints };
            kept.extend((!kept.contains(&filter)).then_some(filter));
        }
        Ok(FilterPushdownPropagation::with_parent_pushdown_result(answers)
            .with_updated_node(Arc::new(source) as _))
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let projection = SplitProjection::new(
            self.schema.file_schema(),
            &self.projection.source.try_merge(projection)?,
        );
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(
            self.filters.all().chain(self.projection.source.iter().map(|column| &column.expr)),
            visit,
        )
    }
}
