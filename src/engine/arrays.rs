//! What this repository's other crates do with arrays. It is not public API.
#![allow(missing_docs)]

use std::ops::Range;
use std::ptr::with_exposed_provenance;
use std::sync::Arc;

use arrow::array::{ArrayData, BinaryViewArray, MutableArrayData, StringViewArray};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{DataType, Field, SchemaRef};
use rayon::ThreadPool;
use rayon::prelude::*;

use super::{Engine, ReadBuilder};
use crate::abi::Ptr;
use crate::abi::fault::Fault;
use crate::array::{self, Copies, Dense};
use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer, DeviceSpan};
use crate::error::{Error, Result, catch_internal};
use crate::io::objects::Stores;
use crate::schema::tree;
use pagelift_device::{Device, HostPool, PooledStream, Stream};

impl Engine {
    /// `None` on the CPU device.
    pub(crate) fn new_stream(&self) -> Result<Option<PooledStream<'_>>> {
        self.0.pipeline.as_ref().map(|pipeline| pipeline.submitter.stream()).transpose()
    }

    /// The budget, and the part of it that a wave should aim for. `None` on the CPU device.
    pub(crate) fn scratch_limits(&self) -> Option<(u64, u64)> {
        self.0.pipeline.as_ref().map(|own| (own.submitter.budget(), own.submitter.wave_bytes()))
    }

    /// `None` on the CPU device.
    pub(crate) fn host_pool(&self) -> Option<&HostPool> {
        self.0.pipeline.as_ref().map(|pipeline| &pipeline.resources().host_pool)
    }

    pub(crate) fn threads(&self) -> &ThreadPool {
        &self.0.threads
    }

    pub(crate) fn stores(&self) -> &Stores {
        &self.0.stores
    }

    /// Runs work on a stream that allocates from a lease of about so many bytes. Work that runs out of
    /// room is run again with more, and fails with `OutOfRoom` only if the whole budget is too little.
    ///
    /// # Safety
    /// The result holds nothing that the stream has allocated from the lease.
    pub(crate) unsafe fn with_scratch<T>(
        &self,
        mut bytes: u64,
        work: impl Fn(&Stream, &HostPool) -> Result<T>,
    ) -> Result<T> {
        let no_device = || Error::Internal("the cpu device has no scratch".into());
        let resources = self.0.pipeline.as_ref().ok_or_else(no_device)?.resources();
        let (stream, budget) = (resources.streams.take()?, resources.arena.budget());
        stream.set_urgent(false);
        loop {
            let lease = resources.arena.lease(bytes.clamp(1, budget.max(1)))?;
            // SAFETY: the room is taken back, and the stream idle, before the lease ends.
            let result = unsafe {
                stream.lend(Some(lease.bump()));
                let result = catch_internal(|| work(&stream, &resources.host_pool));
                stream.lend(None);
                stream.settle(|| result)
            };
            match result {
                Err(Error::OutOfRoom) if bytes < budget => bytes = 2 * bytes.max(1),
                result => return result,
            }
        }
    }
}

/// `None` on the CPU device.
pub fn device_of(engine: &Engine) -> Option<&Arc<dyn Device>> {
    engine.kernel_device()
}

/// What a kernel has reported.
pub fn fault_of(code: u32) -> Option<Fault> {
    Fault::from_code(code)
}

/// The arrays have the field's type, and are on the engine's device.
pub fn concat(engine: &Engine, field: &Field, arrays: &[DeviceArray]) -> Result<DeviceArray> {
    let parts: Vec<_> = arrays.iter().map(|array| (array, 0..array.len as u64)).collect();
    array::splice(field, &parts, engine.new_stream()?.as_deref())
}

/// A copy of these rows on the engine's device.
pub fn place_rows(engine: &Engine, data: &ArrayData, rows: Range<usize>) -> Result<DeviceArray> {
    array::place(&copy_rows(data, rows)?, engine.new_stream()?.as_deref())
}

/// The same for all columns of a batch, in one upload.
pub(crate) fn place_columns(
    engine: &Engine,
    columns: &[ArrayData],
    rows: Range<usize>,
) -> Result<Vec<DeviceArray>> {
    let stream = engine.new_stream()?;
    engine.threads().install(|| {
        let parts = columns.par_iter().map(|data| copy_rows(data, rows.clone()));
        array::place_all(
            &parts.collect::<Result<Vec<_>>>()?,
            stream.as_deref().zip(engine.host_pool()),
        )
    })
}

/// An array that has not been sliced, as a `DeviceArray` needs.
fn copy_rows(data: &ArrayData, rows: Range<usize>) -> Result<ArrayData> {
    let mut part = MutableArrayData::try_new(vec![data], false, rows.len())?;
    part.try_extend(0, rows.start, rows.end)?;
    without_unused_data(part.freeze())
}

/// A copy of some views shares all data of their array, which each part would upload again.
fn without_unused_data(data: ArrayData) -> Result<ArrayData> {
    match data.data_type() {
        DataType::Utf8View => Ok(StringViewArray::from(data).gc().into()),
        DataType::BinaryView => Ok(BinaryViewArray::from(data).gc().into()),
        _ if data.child_data().is_empty() => Ok(data),
        _ => {
            let children = data.child_data().iter().cloned().map(without_unused_data);
            let children = children.collect::<Result<_>>()?;
            // SAFETY: each child has the type and the values that it had.
            Ok(unsafe { data.into_builder().child_data(children).build_unchecked() })
        }
    }
}

/// Gives a dictionary array a dictionary that starts with these entries, so that its keys are theirs.
pub fn recode(
    engine: &Engine,
    field: &Field,
    array: &DeviceArray,
    entries: &ArrayData,
) -> Result<DeviceArray> {
    let stream = engine.new_stream()?;
    let first =
        DeviceArray { children: vec![array::place(entries, stream.as_deref())?], ..array.clone() };
    array::splice(field, &[(&first, 0..0), (array, 0..array.len as u64)], stream.as_deref())
}

pub fn dense(engine: &Engine, name: &str, array: &DeviceArray, fill: Option<u64>) -> Result<Dense> {
    array::dense(name, array, fill, engine.new_stream()?.as_deref())
}

/// Reads everything as one table. The values of a fixed-width column lie end to end, so [`concat`]
/// copies none of them; but a batch's buffers are then only aligned for one value.
pub fn read_table(mut read: ReadBuilder) -> Result<(SchemaRef, Vec<DeviceBatch>)> {
    read.settings.is_table = true;
    let reader = read.without_waiting().build()?;
    Ok((reader.schema().clone(), reader.collect::<Result<_>>()?))
}

/// With zero, a unit has no more rows than a batch, which lets small files test the cutting of pages.
pub fn with_unit_bytes(mut read: ReadBuilder, bytes: u64) -> ReadBuilder {
    read.settings.unit_bytes = Some(bytes);
    read
}

/// Waits for all work on the engine's card, that of other libraries too.
pub fn synchronize(engine: &Engine) -> Result<()> {
    engine.kernel_device().map_or(Ok(()), |device| Ok(device.synchronize()?))
}

/// The same, for a moment that the program has not chosen; see `Device::drain`.
pub fn drain(engine: &Engine) -> Result<()> {
    engine.kernel_device().map_or(Ok(()), |device| Ok(device.drain()?))
}

/// A copy in ordinary host memory, made once all work on the card has finished.
///
/// # Safety
/// The span is memory of the engine's device.
pub unsafe fn download(engine: &Engine, span: DeviceSpan) -> Result<Buffer> {
    let mut host = MutableBuffer::from_len_zeroed(span.len() as usize);
    synchronize(engine)?;
    // SAFETY: the span is the device's, its work has just finished, and `host` has its size.
    unsafe {
        match engine.new_stream()? {
            Some(stream) => stream.download_into(host.as_slice_mut(), Ptr::at(span.address()))?,
            None if span.is_empty() => {}
            None => host
                .as_mut_ptr()
                .copy_from(with_exposed_provenance(span.address() as usize), host.len()),
        }
    }
    Ok(host.into())
}

/// The same, on the device.
///
/// # Safety
/// The span is memory of the engine's device.
pub unsafe fn copy(engine: &Engine, span: DeviceSpan) -> Result<DeviceBuffer> {
    // SAFETY: the wait has ended all work on the span.
    synchronize(engine).and_then(|()| unsafe { copy_ready(engine, span) })
}

/// # Safety
/// The span is memory of the engine's device, and no work on it is unfinished.
pub unsafe fn copy_ready(engine: &Engine, span: DeviceSpan) -> Result<DeviceBuffer> {
    match engine.new_stream()? {
        Some(stream) => {
            let mut copies = Copies::new(&stream);
            let copy = copies.join_bytes([span]);
            // SAFETY: the caller vouches for the span until this returns.
            stream.settle(|| unsafe { copies.launch(&stream) }).map(|()| copy)
        }
        // SAFETY: without a stream the device is the CPU, so the span is host memory.
        None => unsafe { download(engine, span) }.map(DeviceBuffer::from_host),
    }
}

/// Whether the engine's kernels, or on the CPU device its threads, can read the buffer.
pub fn is_on(engine: &Engine, buffer: &DeviceBuffer) -> bool {
    match (engine.kernel_device(), buffer.allocation().map(|allocation| allocation.device())) {
        (Some(own), Some(other)) => {
            Arc::ptr_eq(own, other)
                || own.ordinal().is_some_and(|card| other.ordinal() == Some(card))
        }
        (own, other) => own.is_none() && other.is_none(),
    }
}

/// Those of a `DeviceArray`'s children.
pub fn child_types(data_type: &DataType) -> Vec<DataType> {
    let fields = match data_type {
        DataType::Dictionary(_, values) => return vec![(**values).clone()],
        DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        DataType::RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::from_iter(tree::children(data_type)),
    };
    fields.into_iter().map(|field| field.data_type().clone()).collect()
}

/// # Safety
/// The parts make a valid Arrow array with this many nulls, on one device.
pub unsafe fn array_of(
    data_type: DataType,
    len: usize,
    null_count: usize,
    validity: Option<DeviceBuffer>,
    buffers: Vec<DeviceBuffer>,
    children: Vec<DeviceArray>,
) -> DeviceArray {
    DeviceArray { data_type, len, null_count, validity, buffers, children }
}

/// # Safety
/// The columns have the schema's types and this many rows, on one device.
pub unsafe fn batch_of(
    schema: SchemaRef,
    columns: Vec<DeviceArray>,
    num_rows: usize,
) -> DeviceBatch {
    DeviceBatch { schema, columns, num_rows }
}
