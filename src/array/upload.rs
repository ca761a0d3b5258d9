//! Copies arrays from host memory.

use arrow::array::ArrayData;
use rayon::prelude::*;

use super::{DeviceArray, DeviceBuffer};
use crate::error::Result;
use pagelift_device::{Allocation, HostPool, Stream};

/// `data` has not been sliced. `stream` is `None` on the CPU device, where nothing is copied.
pub fn place(data: &ArrayData, stream: Option<&Stream>) -> Result<DeviceArray> {
    let mut array = DeviceArray::from_host(data);
    stream.map_or(Ok(()), |stream| move_buffers(&mut array, stream)).map(|()| array)
}

fn move_buffers(array: &mut DeviceArray, stream: &Stream) -> Result<()> {
    for buffer in buffers_of(array) {
        *buffer = DeviceBuffer::upload(&buffer.to_host()?, stream)?;
    }
    Ok(())
}

fn buffers_of(array: &mut DeviceArray) -> Vec<&mut DeviceBuffer> {
    let own = array.validity.iter_mut().chain(&mut array.buffers);
    own.chain(array.children.iter_mut().flat_map(buffers_of)).collect()
}

/// The same for many arrays, which share one allocation and one upload from pinned memory. The
/// current thread pool fills that.
pub fn place_all(
    all: &[ArrayData],
    link: Option<(&Stream, &HostPool)>,
) -> Result<Vec<DeviceArray>> {
    let mut arrays = Vec::from_iter(all.iter().map(DeviceArray::from_host));
    let Some((stream, pool)) = link else { return Ok(arrays) };
    let buffers = Vec::from_iter(arrays.iter_mut().flat_map(buffers_of));
    let stride = |buffer: &DeviceBuffer| Allocation::pad(buffer.len()) + stream.guard_bytes();
    let bytes = buffers.iter().map(|buffer| stride(buffer)).sum::<u64>();
    let (mut block, memory) = (pool.take(bytes as usize)?, stream.allocate(bytes)?);
    let image = &mut block.as_mut_slice()[..bytes as usize];

    let (mut rest, mut copies, mut ranges) = (&mut image[..], Vec::new(), Vec::new());
    for buffer in &buffers {
        let start = bytes - rest.len() as u64;
        ranges.push(start..start + Allocation::pad(buffer.len()));
        copies.push((
            rest.split_off_mut(..stride(buffer) as usize).expect("they were summed"),
            buffer.to_host()?,
        ));
    }
    copies.into_par_iter().for_each(|(to, from)| {
        let (own, padding) = to.split_at_mut(from.len());
        own.copy_from_slice(&from);
        padding.fill(0);
    });
    // SAFETY: the allocation has the image's size, and both outlive the wait.
    stream.settle(|| unsafe { stream.upload(memory.ptr(), image) })?;
    memory.subdivide(&ranges);
    let whole = DeviceBuffer::new(memory);
    for (buffer, range) in buffers.into_iter().zip(ranges) {
        *buffer = whole.view(range.start..range.start + buffer.len());
    }
    Ok(arrays)
}
