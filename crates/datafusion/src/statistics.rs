//! DataFusion answers `min`, `max` and `count` from statistics alone, if it takes them to be exact.

use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::datasource::physical_plan::parquet::metadata::CachedParquetMetaData;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_datasource::PartitionedFile;
use datafusion_datasource::file_groups::FileGroup;
use datafusion_datasource::file_scan_config::{FileScanConfig, FileScanConfigBuilder};
use pagelift::internal::has_true_statistics;

/// Makes the columns' statistics estimates, unless every file is known to be from a writer whose
/// statistics are true.
pub fn checked(config: &FileScanConfig, runtime: &RuntimeEnv) -> FileScanConfigBuilder {
    let footers = runtime.cache_manager.get_file_metadata_cache();
    let is_trusted = |file: &PartitionedFile| {
        footers.get(&file.object_meta.location).is_some_and(|cached| {
            let footer = cached.file_metadata.as_any().downcast_ref::<CachedParquetMetaData>();
            footer.is_some_and(|footer| has_true_statistics(footer.parquet_metadata()))
        })
    };
    let builder = FileScanConfigBuilder::from(config.clone());
    if config.file_groups.iter().flat_map(FileGroup::iter).all(is_trusted) {
        return builder;
    }
    let group = |group: &FileGroup| {
        let file = |file: &PartitionedFile| PartitionedFile {
            statistics: file.statistics.as_deref().map(estimated).map(Arc::new),
            ..file.clone()
        };
        let files = FileGroup::new(group.iter().map(file).collect());
        match group.file_statistics(None) {
            Some(statistics) => files.with_statistics(Arc::new(estimated(statistics))),
            None => files,
        }
    };
    builder
        .with_statistics(estimated(&config.statistics()))
        .with_file_groups(config.file_groups.iter().map(group).collect())
}

/// The count of rows is no statistic, and stays exact.
fn estimated(statistics: &Statistics) -> Statistics {
    Statistics { num_rows: statistics.num_rows, ..statistics.clone().to_inexact() }
}
