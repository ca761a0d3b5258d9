//! Batched decompression, into one new buffer.

use arrow::datatypes::DataType;
use pagelift::internal::synchronize;
use pagelift::{Codec, DeviceSpan, Engine, Error, Result, StreamHandle};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::tensor::Tensor;

/// Each output starts at a multiple of this, so it can be viewed as any type.
const ALIGNMENT: u64 = 64;

#[derive(FromPyObject)]
pub enum Compressed {
    Host(PyBackedBytes),
    /// An address and a length.
    Device(u64, u64),
}

/// # Safety
/// The device buffers are memory of the engine's card until this returns.
pub unsafe fn decompress(
    engine: &Engine,
    codec: Codec,
    buffers: &[(Compressed, u64)],
) -> Result<Vec<Tensor>> {
    let on_host = buffers.iter().filter_map(|(buffer, _)| match buffer {
        Compressed::Host(bytes) => Some(&**bytes),
        Compressed::Device(..) => None,
    });
    let uploaded = engine.upload(&on_host.collect::<Vec<_>>().concat())?;
    // The sizes are checked before their sum is allocated.
    let spans = |output: u64| {
        let (mut input, mut output) = (uploaded.span().address(), output);
        buffers.iter().map(move |(buffer, size)| {
            let from = match buffer {
                Compressed::Host(bytes) => {
                    input += bytes.len() as u64;
                    DeviceSpan::new(input - bytes.len() as u64, bytes.len() as u64)
                }
                Compressed::Device(address, len) => DeviceSpan::new(*address, *len),
            };
            let to = DeviceSpan::new(output, *size);
            output = output.wrapping_add(size.checked_next_multiple_of(ALIGNMENT).unwrap_or(0));
            (from, to)
        })
    };
    drop(engine.decompression(codec, spans(0))?);
    let output =
        engine.allocate(buffers.iter().map(|(_, size)| size.next_multiple_of(ALIGNMENT)).sum())?;
    let batch = engine.decompression(codec, spans(output.span().address()))?;
    let (budget, needed) = (engine.memory_usage()?.scratch_budget, batch.min_scratch_bytes());
    if budget < needed {
        return Err(Error::InvalidArgument(format!(
            "these buffers need {needed} bytes of scratch, and the limit is {budget}"
        )));
    }
    let scratch = engine.allocate(batch.scratch_bytes().min(budget))?;
    if buffers.iter().any(|(buffer, _)| matches!(buffer, Compressed::Device(..))) {
        // They may still be being written, on any stream.
        synchronize(engine)?;
    }
    // SAFETY: the caller's promise; the other buffers are new, and outlive the wait.
    let results = unsafe { batch.launch(scratch.span(), StreamHandle::DEFAULT) }?.wait()?;
    let whole = Tensor::new(engine, &output, &DataType::UInt8, &[output.len()]);
    let tensor =
        |(index, (result, (_, to))): (usize, (Result<u64, _>, (_, DeviceSpan)))| match result {
            Ok(written) => Ok(whole.sibling(to.slice(0..written))),
            Err(fault) => Err(Error::InvalidArgument(format!("buffer {index}: {fault}"))),
        };
    results.into_iter().zip(spans(output.span().address())).enumerate().map(tensor).collect()
}
