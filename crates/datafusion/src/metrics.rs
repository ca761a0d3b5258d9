//! pagelift's metrics, for `EXPLAIN ANALYZE`.

use std::time::Duration;

use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, Time};
use pagelift::Metrics;

type Field<T> = fn(&Metrics) -> T;

const COUNTS: [(&str, Field<u64>); 5] = [
    ("pages", |metrics| metrics.pages),
    ("host_pages", |metrics| metrics.host_pages),
    ("bytes_scanned", |metrics| metrics.bytes_read),
    ("row_groups_pruned", |metrics| metrics.row_groups_pruned),
    ("rows_pruned", |metrics| metrics.rows_pruned),
];

const TIMES: [(&str, Field<Duration>); 7] = [
    ("open_time", |metrics| metrics.open_time),
    ("plan_time", |metrics| metrics.plan_time),
    ("stage_time", |metrics| metrics.stage_time),
    ("decompress_time", |metrics| metrics.decompress_time),
    ("decode_time", |metrics| metrics.decode_time),
    ("filter_time", |metrics| metrics.filter_time),
    ("download_time", |metrics| metrics.download_time),
];

/// Those of one partition, over all of its files.
#[derive(Debug, Clone)]
pub struct ScanMetrics {
    counts: [Count; COUNTS.len()],
    times: [Time; TIMES.len()],
    /// Rows that had to be tested on the host, because their file's types differ from the table's.
    pub host_filtered_rows: Count,
}

impl ScanMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        Self {
            counts: COUNTS.map(|(name, _)| MetricBuilder::new(set).counter(name, partition)),
            times: TIMES.map(|(name, _)| MetricBuilder::new(set).subset_time(name, partition)),
            host_filtered_rows: MetricBuilder::new(set).counter("host_filtered_rows", partition),
        }
    }

    /// Adds what one reader has done between two readings.
    pub fn add(&self, before: &Metrics, now: &Metrics) {
        for (count, (_, field)) in self.counts.iter().zip(COUNTS) {
            count.add((field(now) - field(before)) as usize);
        }
        for (time, (_, field)) in self.times.iter().zip(TIMES) {
            time.add_duration(field(now) - field(before));
        }
    }
}
