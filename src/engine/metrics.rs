//! What a reader tells of its work.

use std::time::Duration;

/// What a reader has done so far, on batches that it has read ahead too.
///
/// Times are sums over threads and streams that run side by side, so they can exceed the read's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The data and dictionary pages that were read. One that several batches need counts once. In an IPC file, the buffers.
    pub pages: u64,
    /// Those of them that were decrypted, decompressed or decoded on the CPU.
    pub host_pages: u64,
    /// Their size in the files, headers included.
    pub file_bytes: u64,
    /// Their size after decompression.
    pub page_bytes: u64,
    /// The most scratch memory that the engine had lent out while this reader held a part of it.
    /// It is zero on the CPU device, which has no budget.
    pub peak_scratch_bytes: u64,
    /// All that was asked of files and stores: footers, indexes and pages, as often as it was.
    pub bytes_read: u64,
    /// The row groups in which metadata showed that no row passes the filter.
    pub row_groups_pruned: u64,
    /// Their rows, and those of the pages in which it did.
    pub rows_pruned: u64,
    /// Listing files, parsing footers and pruning.
    pub open_time: Duration,
    /// Following page headers; for remote sources, fetching the pages too.
    pub plan_time: Duration,
    /// Copying pages to pinned memory, and queueing their upload.
    pub stage_time: Duration,
    /// On the device.
    pub decompress_time: Duration,
    /// Waiting for uploads to end, and decoding. On the CPU device, also reading and decompressing.
    pub decode_time: Duration,
    /// Testing rows, and copying those that are kept.
    pub filter_time: Duration,
    /// For [`ReadBuilder::build_host_stream`](super::ReadBuilder::build_host_stream).
    pub download_time: Duration,
}
