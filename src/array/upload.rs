//! Copies an array from host memory.

use arrow::array::ArrayData;

use super::{DeviceArray, DeviceBuffer};
use crate::error::Result;
use pagelift_device::Stream;

/// `data` has not been sliced. `stream` is `None` on the CPU device, where nothing is copied.
pub fn place(data: &ArrayData, stream: Option<&Stream>) -> Result<DeviceArray> {
    let mut array = DeviceArray::from_host(data);
    stream.map_or(Ok(()), |stream| move_buffers(&mut array, stream)).map(|()| array)
}

fn move_buffers(array: &mut DeviceArray, stream: &Stream) -> Result<()> {
    for buffer in array.validity.iter_mut().chain(&mut array.buffers) {
        *buffer = DeviceBuffer::upload(&buffer.to_host()?, stream)?;
    }
    array.children.iter_mut().try_for_each(|child| move_buffers(child, stream))
}
