//! Batched compression and decompression, each into one new buffer.

use arrow::datatypes::DataType;
use pagelift::internal::synchronize;
use pagelift::{Codec, DeviceBuffer, DeviceSpan, Engine, Error, Result, StreamHandle};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::tensor::Tensor;

/// Each output starts at a multiple of this, so it can be viewed as any type.
const ALIGNMENT: u64 = 64;

#[derive(FromPyObject)]
pub enum Source {
    Host(PyBackedBytes),
    /// An address and a length.
    Device(u64, u64),
}

/// The inputs of a batch, all on the device and ready to be read.
struct Inputs {
    spans: Vec<DeviceSpan>,
    /// It holds the bytes that came from the host.
    _uploaded: DeviceBuffer,
}

impl Inputs {
    fn new<'a>(engine: &Engine, sources: impl Iterator<Item = &'a Source> + Clone) -> Result<Self> {
        let on_host = sources.clone().filter_map(|source| match source {
            Source::Host(bytes) => Some(&**bytes),
            Source::Device(..) => None,
        });
        let uploaded = engine.upload(&on_host.collect::<Vec<_>>().concat())?;
        if sources.clone().any(|source| matches!(source, Source::Device(..))) {
            // They may still be being written, on any stream.
            synchronize(engine)?;
        }
        let mut end = 0;
        let spans = sources.map(|source| match source {
            Source::Host(bytes) => {
                end += bytes.len() as u64;
                uploaded.span().slice(end - bytes.len() as u64..end)
            }
            Source::Device(address, len) => DeviceSpan::new(*address, *len),
        });
        Ok(Self { spans: spans.collect(), _uploaded: uploaded })
    }

    /// Gives each input an output of its size, one after the other from `address`.
    fn pairs(&self, sizes: &[u64], mut address: u64) -> Vec<(DeviceSpan, DeviceSpan)> {
        let pair = |(input, &size): (&DeviceSpan, &u64)| {
            let output = DeviceSpan::new(address, size);
            address = address.wrapping_add(size.checked_next_multiple_of(ALIGNMENT).unwrap_or(0));
            (*input, output)
        };
        self.spans.iter().zip(sizes).map(pair).collect()
    }
}

/// The sizes have been checked, so that their sum cannot overflow.
fn allocate_outputs(engine: &Engine, sizes: &[u64]) -> Result<DeviceBuffer> {
    engine.allocate(sizes.iter().map(|size| size.next_multiple_of(ALIGNMENT)).sum())
}

/// # Safety
/// The device buffers are memory of the engine's card until this returns.
pub unsafe fn compress(engine: &Engine, codec: Codec, buffers: &[Source]) -> Result<Vec<Tensor>> {
    let inputs = Inputs::new(engine, buffers.iter())?;
    let bounds: Vec<_> =
        inputs.spans.iter().map(|input| codec.max_compressed_bytes(input.len())).collect();
    drop(engine.compression(codec, inputs.pairs(&bounds, 0))?);
    let output = allocate_outputs(engine, &bounds)?;
    let whole = Tensor::new(engine, &output, &DataType::UInt8, &[output.len()]);
    let pairs = inputs.pairs(&bounds, output.span().address());
    let budget = engine.memory_usage()?.scratch_budget;
    // The buffers go in rounds, which are halved for as long as one exceeds the budget.
    let (mut tensors, mut count) = (Vec::with_capacity(pairs.len()), pairs.len());
    while tensors.len() < pairs.len() {
        let round = &pairs[tensors.len()..pairs.len().min(tensors.len() + count)];
        let batch = engine.compression(codec, round.iter().copied())?;
        let needed = batch.scratch_bytes();
        if needed > budget {
            if round.len() == 1 {
                return Err(Error::InvalidArgument(format!(
                    "buffer {} needs {needed} bytes of scratch, and the limit is {budget}",
                    tensors.len()
                )));
            }
            count = round.len() / 2;
            continue;
        }
        let scratch = engine.allocate(needed)?;
        // SAFETY: the caller keeps its device buffers; the others are new, and outlive the wait.
        let sizes = unsafe { batch.launch(scratch.span(), StreamHandle::DEFAULT) }?.wait()?;
        tensors.extend(
            round.iter().zip(sizes).map(|((_, to), size)| whole.sibling(to.slice(0..size))),
        );
    }
    Ok(tensors)
}

/// # Safety
/// The device buffers are memory of the engine's card until this returns.
pub unsafe fn decompress(
    engine: &Engine,
    codec: Codec,
    buffers: &[(Source, u64)],
) -> Result<Vec<Tensor>> {
    let inputs = Inputs::new(engine, buffers.iter().map(|(source, _)| source))?;
    let sizes: Vec<_> = buffers.iter().map(|(_, size)| *size).collect();
    let spans = |output: u64| inputs.pairs(&sizes, output);
    // The sizes are checked before their sum is allocated.
    drop(engine.decompression(codec, spans(0))?);
    let output = allocate_outputs(engine, &sizes)?;
    let batch = engine.decompression(codec, spans(output.span().address()))?;
    let (budget, needed) = (engine.memory_usage()?.scratch_budget, batch.min_scratch_bytes());
    if budget < needed {
        return Err(Error::InvalidArgument(format!(
            "these buffers need {needed} bytes of scratch, and the limit is {budget}"
        )));
    }
    let scratch = engine.allocate(batch.scratch_bytes().min(budget))?;
    // SAFETY: the inputs last until this returns, and the other buffers are new and outlive the
    // wait.
    let results = unsafe { batch.launch(scratch.span(), StreamHandle::DEFAULT) }?.wait()?;
    let whole = Tensor::new(engine, &output, &DataType::UInt8, &[output.len()]);
    let tensor =
        |(index, (result, (_, to))): (usize, (Result<u64, _>, (_, DeviceSpan)))| match result {
            Ok(written) => Ok(whole.sibling(to.slice(0..written))),
            Err(fault) => Err(Error::InvalidArgument(format!("buffer {index}: {fault}"))),
        };
    results.into_iter().zip(spans(output.span().address())).enumerate().map(tensor).collect()
}
