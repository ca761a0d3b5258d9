//! The file format, and the rule that hands it the scans of DataFusion's own.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{GetExt, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::parquet::{ParquetFormat, ParquetFormatFactory};
use datafusion::datasource::physical_plan::ParquetSource;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_datasource::TableSchema;
use datafusion_datasource::file::FileSource;
use datafusion_datasource::file_compression_type::FileCompressionType;
use datafusion_datasource::file_format::{FileFormat, FileFormatFactory, FileMeta};
use datafusion_datasource::file_scan_config::FileScanConfig;
use datafusion_datasource::file_sink_config::FileSinkConfig;
use datafusion_datasource::source::DataSourceExec;
use pagelift::{Engine, FooterCache};

use crate::hooks::has_hooks;
use crate::opener::Shared;
use crate::source::PageliftSource;
use crate::statistics;

const FOOTER_CACHE_BYTES: u64 = 256 << 20;

/// Parquet, scanned by pagelift. Give it to `ListingOptions` to use it for some tables only.
#[derive(Debug, Clone)]
pub struct PageliftFormat {
    engine: Engine,
    footers: FooterCache,
    /// It does all but the scan.
    parquet: Arc<dyn FileFormat>,
}

impl PageliftFormat {
    /// With DataFusion's default options for Parquet.
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            footers: FooterCache::new(FOOTER_CACHE_BYTES),
            parquet: Arc::new(ParquetFormat::new()),
        }
    }

    /// Takes the options from DataFusion's own format.
    #[must_use]
    pub fn with_options(self, parquet: ParquetFormat) -> Self {
        Self { parquet: Arc::new(parquet), ..self }
    }

    /// Replaces each Parquet scan of a plan, unless it uses hooks into DataFusion's own reader.
    fn take_over(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        runtime: &RuntimeEnv,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replace = |node: Arc<dyn ExecutionPlan>| {
            let scan = node
                .downcast_ref::<DataSourceExec>()
                .and_then(|scan| scan.downcast_to_file_source::<ParquetSource>());
            let Some((config, theirs)) = scan.filter(|(config, source)| !has_hooks(config, source))
            else {
                return Ok(Transformed::no(node));
            };
            let shared = Shared {
                engine: self.engine.clone(),
                footers: self.footers.clone(),
                pool: runtime.memory_pool.clone(),
            };
            let ours = Arc::new(PageliftSource::new(shared, theirs));
            Ok(Transformed::yes(DataSourceExec::from_data_source(
                statistics::checked(config, runtime).with_source(ours).build(),
            ) as _))
        };
        plan.transform_up(replace).data()
    }
}

#[async_trait]
impl FileFormat for PageliftFormat {
    fn get_ext(&self) -> String {
        self.parquet.get_ext()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        self.parquet.get_ext_with_compression(compression)
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.parquet.compression_type()
    }

    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        self.parquet.infer_schema(state, store, objects).await
    }

    async fn infer_stats(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<Statistics> {
        self.parquet.infer_stats(state, store, schema, object).await
    }

    async fn infer_stats_and_ordering(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<FileMeta> {
        self.parquet.infer_stats_and_ordering(state, store, schema, object).await
    }

    async fn create_physical_plan(
        &self,
        state: &dyn Session,
        config: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.take_over(self.parquet.create_physical_plan(state, config).await?, state.runtime_env())
    }

    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        state: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.parquet.create_writer_physical_plan(input, state, config, order).await
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.parquet.file_source(schema)
    }
}

#[derive(Debug)]
pub struct Factory(pub PageliftFormat);

impl GetExt for Factory {
    fn get_ext(&self) -> String {
        self.0.get_ext()
    }
}

impl FileFormatFactory for Factory {
    fn create(
        &self,
        state: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        Ok(Arc::new(PageliftFormat {
            parquet: ParquetFormatFactory::new().create(state, options)?,
            ..self.0.clone()
        }))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(self.0.clone())
    }
}

/// It runs first, so that the other rules push their work into the new scans.
#[derive(Debug)]
pub struct TakeOverScans {
    pub format: PageliftFormat,
    pub runtime: Arc<RuntimeEnv>,
}

impl TakeOverScans {
    pub const NAME: &str = "pagelift";
}

impl PhysicalOptimizerRule for TakeOverScans {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.format.take_over(plan, &self.runtime)
    }

    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}
