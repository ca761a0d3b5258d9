//! `PageliftReader`: a read under way, with its metrics.

use std::ffi::c_int;
use std::time::Duration;

use pagelift::arrow::ffi::FFI_ArrowSchema;
use pagelift::ffi::ArrowDeviceArray;
use pagelift::{Engine, Error};

use crate::boundary::{catch, check_size, fail, free, give, not_null, required};
use crate::scan::Scan;

pub struct Reader {
    engine: Engine,
    batches: pagelift::Reader,
    /// The read's error is kept, so that a later call does not take the read for complete.
    failure: Option<Error>,
}

/// `PageliftMetrics`.
#[repr(C)]
pub struct Metrics {
    pages: u64,
    host_pages: u64,
    file_bytes: u64,
    page_bytes: u64,
    peak_scratch_bytes: u64,
    bytes_read: u64,
    row_groups_pruned: u64,
    rows_pruned: u64,
    open_nanos: u64,
    plan_nanos: u64,
    stage_nanos: u64,
    decompress_nanos: u64,
    decode_nanos: u64,
    filter_nanos: u64,
}

impl From<pagelift::Metrics> for Metrics {
    fn from(metrics: pagelift::Metrics) -> Self {
        let nanos = |time: Duration| time.as_nanos() as u64;
        Self {
            pages: metrics.pages,
            host_pages: metrics.host_pages,
            file_bytes: metrics.file_bytes,
            page_bytes: metrics.page_bytes,
            peak_scratch_bytes: metrics.peak_scratch_bytes,
            bytes_read: metrics.bytes_read,
            row_groups_pruned: metrics.row_groups_pruned,
            rows_pruned: metrics.rows_pruned,
            open_nanos: nanos(metrics.open_time),
            plan_nanos: nanos(metrics.plan_time),
            stage_nanos: nanos(metrics.stage_time),
            decompress_nanos: nanos(metrics.decompress_time),
            decode_nanos: nanos(metrics.decode_time),
            filter_nanos: nanos(metrics.filter_time),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_reader_open(scan: Option<&Scan>, out: *mut Box<Reader>) -> c_int {
    let open = || {
        let Scan { engine, read } = required("scan", scan)?.clone();
        Ok(Box::new(Reader { engine, batches: read.build()?, failure: None }))
    };
    unsafe { give(out, open) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_reader_schema(
    reader: Option<&Reader>,
    out: *mut FFI_ArrowSchema,
) -> c_int {
    unsafe { give(out, || Ok(required("reader", reader)?.batches.schema().as_ref().try_into()?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_reader_next(
    reader: Option<&mut Reader>,
    out: *mut ArrowDeviceArray,
) -> c_int {
    let Reader { engine, batches, failure } =
        match not_null("out", out).and(required("reader", reader)) {
            Ok(reader) => reader,
            Err(error) => return fail(&error),
        };
    if failure.is_none() {
        let next = || {
            match batches.next().transpose()? {
                Some(batch) => unsafe { out.write(engine.export_batch(&batch)) },
                // An array of zeros counts as released, which marks the end.
                None => unsafe { out.write_bytes(0, 1) },
            }
            Ok(())
        };
        *failure = catch(next).err();
    }
    failure.as_ref().map_or(0, fail)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_reader_metrics(
    reader: Option<&Reader>,
    out: *mut Metrics,
    out_bytes: u64,
) -> c_int {
    let metrics = || {
        check_size::<Metrics>("PageliftMetrics", out_bytes)?;
        Ok(required("reader", reader)?.batches.metrics().into())
    };
    unsafe { give(out, metrics) }
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_reader_close(reader: Option<Box<Reader>>) {
    free(reader);
}
