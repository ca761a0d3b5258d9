//! Copies a batch to pinned host memory, at the speed of the link.

use std::sync::Arc;

use arrow::array::{ArrayData, RecordBatch, RecordBatchOptions, make_array};
use arrow::buffer::Buffer;
use bytes::Bytes;

use super::{DeviceArray, DeviceBatch, DeviceBuffer};
use crate::error::Result;
use pagelift_device::{Device, HostPool, Stream};

/// Arrow's recommendation.
const ALIGNMENT: usize = 64;
/// A copy of more takes so long that its thread may as well sleep.
const MAX_URGENT_BYTES: usize = 4 << 20;

impl DeviceArray {
    /// Its own buffers, and then those of each child.
    pub(crate) fn all_buffers(&self) -> Vec<&DeviceBuffer> {
        let own = self.validity.iter().chain(&self.buffers);
        own.chain(self.children.iter().flat_map(Self::all_buffers)).collect()
    }

    /// Like `to_host`, without validating it again.
    pub(crate) fn to_trusted_data(&self) -> Result<ArrayData> {
        let copies = self.all_buffers().into_iter().map(DeviceBuffer::to_host);
        Ok(self.rebuild(&mut copies.collect::<Result<Vec<_>>>()?.into_iter()))
    }

    /// `copies` gives those of `all_buffers`.
    fn rebuild(&self, copies: &mut impl Iterator<Item = Buffer>) -> ArrayData {
        let builder = ArrayData::builder(self.data_type.clone()).len(self.len);
        let builder = match self.validity.as_ref().and_then(|_| copies.next()) {
            Some(validity) => builder.null_bit_buffer(Some(validity)).null_count(self.null_count),
            None => builder,
        };
        let builder = builder.buffers(copies.take(self.buffers.len()).collect());
        let builder =
            builder.child_data(self.children.iter().map(|child| child.rebuild(copies)).collect());
        // SAFETY: a reader only returns arrays that are valid Arrow, whatever the file holds.
        unsafe { builder.build_unchecked() }
    }
}

impl DeviceBatch {
    /// `None` if it has no buffer in device memory.
    pub(crate) fn device(&self) -> Option<&Arc<dyn Device>> {
        self.columns
            .iter()
            .flat_map(DeviceArray::all_buffers)
            .find_map(|buffer| Some(buffer.allocation()?.device()))
    }

    /// See [`download_all`].
    pub(crate) fn download(&self, link: Option<(&Stream, &HostPool)>) -> Result<RecordBatch> {
        let columns = download_all(&self.columns, link)?.into_iter().map(make_array).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(self.num_rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

/// `link` is of the arrays' device. Without one, buffers are shared or copied one by one.
pub fn download_all(
    arrays: &[DeviceArray],
    link: Option<(&Stream, &HostPool)>,
) -> Result<Vec<ArrayData>> {
    let buffers: Vec<_> = arrays.iter().flat_map(DeviceArray::all_buffers).collect();
    let copies = match link.filter(|_| !buffers.is_empty()) {
        Some((stream, pool)) => copy_all(&buffers, stream, pool)?,
        None => buffers.into_iter().map(DeviceBuffer::to_host).collect::<Result<_>>()?,
    };
    let mut copies = copies.into_iter();
    Ok(arrays.iter().map(|array| array.rebuild(&mut copies)).collect())
}

fn copy_all(buffers: &[&DeviceBuffer], stream: &Stream, pool: &HostPool) -> Result<Vec<Buffer>> {
    let mut total = 0usize;
    let place = |buffer: &&DeviceBuffer| {
        let start = total.next_multiple_of(ALIGNMENT);
        total = start + buffer.len() as usize;
        start..total
    };
    let places: Vec<_> = buffers.iter().map(place).collect();
    let mut block = pool.take(total)?;
    stream.set_urgent(total <= MAX_URGENT_BYTES);
    stream.settle(|| {
        buffers.iter().zip(&places).try_for_each(|(buffer, place)| {
            // SAFETY: the place has the buffer's size, and both outlive the wait.
            unsafe { stream.start_download(&mut block.as_mut_slice()[place.clone()], buffer.ptr()) }
        })
    })?;
    let block = Bytes::from_owner(block);
    Ok(places.into_iter().map(|place| block.slice(place).into()).collect())
}
