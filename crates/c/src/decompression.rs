//! `PageliftDecompression`: a batch of buffers of one codec.

use std::ffi::{c_char, c_int, c_void};

use pagelift::{DeviceSpan, Engine, Error, PendingDecompression, StreamHandle};

use crate::boundary::{array, free, give, not_null, report, required, text};
use crate::scan::checksums;

/// `PageliftBuffers`.
#[repr(C)]
pub struct Buffers {
    pub input: *const c_void,
    pub input_bytes: u64,
    pub output: *mut c_void,
    pub output_bytes: u64,
}

pub struct Decompression {
    batch: pagelift::Decompression,
    /// The last launch, until it has been waited for.
    pending: Option<PendingDecompression>,
}

fn span(name: &str, memory: *const c_void, bytes: u64) -> pagelift::Result<DeviceSpan> {
    if bytes > 0 {
        not_null(name, memory)?;
    }
    Ok(DeviceSpan::new(memory.expose_provenance() as u64, bytes))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_decompression_new(
    engine: Option<&Engine>,
    codec: *const c_char,
    which_checksums: c_int,
    buffers: *const Buffers,
    count: u64,
    out: *mut Box<Decompression>,
) -> c_int {
    let spans = |pair: &Buffers| {
        let input = span("an input", pair.input, pair.input_bytes)?;
        Ok((input, span("an output", pair.output, pair.output_bytes)?))
    };
    let new = || {
        let codec = unsafe { text("codec", codec) }?.parse()?;
        let buffers = unsafe { array("buffers", buffers, count) }?.iter().map(spans);
        let buffers = buffers.collect::<pagelift::Result<Vec<_>>>()?;
        let batch = required("engine", engine)?.decompression(codec, buffers)?;
        let batch = batch.checksums(checksums(which_checksums)?);
        Ok(Box::new(Decompression { batch, pending: None }))
    };
    unsafe { give(out, new) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_decompression_scratch_bytes(
    decompression: Option<&Decompression>,
    least: *mut u64,
    best: *mut u64,
) -> c_int {
    report(|| {
        let batch = &required("decompression", decompression)?.batch;
        for (out, bytes) in [(least, batch.min_scratch_bytes()), (best, batch.scratch_bytes())] {
            if !out.is_null() {
                unsafe { out.write(bytes) }
            }
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_decompression_launch(
    decompression: Option<&mut Decompression>,
    scratch: *mut c_void,
    scratch_bytes: u64,
    stream: *mut c_void,
) -> c_int {
    report(|| {
        let Decompression { batch, pending } = required("decompression", decompression)?;
        // If this launch fails, a wait must not give the results of an earlier one.
        *pending = None;
        let scratch = span("scratch", scratch, scratch_bytes)?;
        *pending = Some(unsafe { batch.launch(scratch, StreamHandle::from_raw(stream)) }?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pagelift_decompression_wait(
    decompression: Option<&mut Decompression>,
    sizes: *mut i64,
) -> c_int {
    report(|| {
        let pending =
            required("decompression", decompression)?.pending.take().ok_or_else(|| {
                Error::InvalidArgument(
                    "nothing is queued; call pagelift_decompression_launch".into(),
                )
            })?;
        let results = pending.wait()?;
        if !sizes.is_null() {
            for (index, result) in results.iter().enumerate() {
                unsafe { sizes.add(index).write(result.map_or(-1, |bytes| bytes as i64)) }
            }
        }
        let damaged = results.iter().enumerate().find_map(|(index, own)| Some((index, own.err()?)));
        damaged.map_or(Ok(()), |(index, fault)| {
            Err(Error::InvalidArgument(format!("buffer {index}: {fault}")))
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_decompression_free(decompression: Option<Box<Decompression>>) {
    free(decompression);
}
