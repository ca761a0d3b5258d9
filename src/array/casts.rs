//! Gives arrays of numbers or times other types. The casts are planned one by one, and on a card
//! made in one launch.

use arrow::array::make_array;
use arrow::buffer::MutableBuffer;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;

use super::{DeviceArray, DeviceBuffer, Slabs};
use crate::abi::cast::{CAST_BLOCK_VALUES, CastTask, NumberCast};
use crate::abi::kernel;
use crate::error::{Error, Result};
use crate::schema::cast_on_host;
use pagelift_device::{Stream, Table};

/// A value that its new type cannot hold.
#[derive(Debug)]
pub struct Misfit {
    pub column: String,
    pub value: String,
    pub data_type: String,
}

#[derive(Debug)]
struct Planned<'a> {
    column: &'a str,
    from: DeviceArray,
    to: DeviceArray,
    cast: NumberCast,
}

/// The arrays that it returns may only be used once [`Self::finish`] has found that all values fit.
#[derive(Debug)]
pub struct Casts<'a> {
    /// `None` on the CPU device.
    stream: Option<&'a Stream>,
    slabs: Slabs,
    planned: Vec<Planned<'a>>,
    /// The place of a cast, and its row whose value does not fit.
    misfit: Option<(usize, usize)>,
}

impl<'a> Casts<'a> {
    pub fn new(stream: Option<&'a Stream>) -> Self {
        let slabs = Slabs::new(stream.map_or(0, Stream::guard_bytes));
        Self { stream, slabs, planned: Vec::new(), misfit: None }
    }

    /// `column` is the name that errors give.
    pub fn add(
        &mut self,
        column: &'a str,
        from: DeviceArray,
        to: &DataType,
    ) -> Result<DeviceArray> {
        let cast = NumberCast::between(&from.data_type, to)
            .ok_or_else(|| Error::Internal(format!("{} has been bound to {to}", from.data_type)))?;
        if i32::try_from(from.len).is_err() {
            return Err(Error::TooLarge { column: column.into() });
        }
        let bytes = from.len * cast.to.bytes as usize;
        let values = if self.stream.is_some() {
            self.slabs.reserve(bytes as u64)
        } else {
            let values = cast_on_host(&from.to_trusted_data()?, cast).unwrap_or_else(|row| {
                self.misfit.get_or_insert((self.planned.len(), row));
                MutableBuffer::from_len_zeroed(bytes)
            });
            DeviceBuffer::from_host(values.into())
        };
        let to = DeviceArray { data_type: to.clone(), buffers: vec![values], ..from.clone() };
        self.planned.push(Planned { column, from, to: to.clone(), cast });
        Ok(to)
    }

    /// Makes the casts, and waits for them if there are any.
    pub fn finish(mut self) -> Result<Option<Misfit>> {
        if let Some(stream) = self.stream.filter(|_| !self.planned.is_empty()) {
            self.misfit = stream.settle(|| self.run(stream))?;
        }
        let Some((place, row)) = self.misfit else { return Ok(None) };
        let Planned { column, from, to, .. } = self.planned.swap_remove(place);
        let value = array_value_to_string(&make_array(from.to_trusted_data()?), row);
        let value = value.unwrap_or_else(|_| "beyond the calendar".into());
        Ok(Some(Misfit { column: column.into(), value, data_type: to.data_type.to_string() }))
    }

    fn run(&mut self, stream: &Stream) -> Result<Option<(usize, usize)>> {
        self.slabs.allocate(stream)?;
        let mut table = Table::default();
        for Planned { from, to, cast, .. } in &self.planned {
            let task = CastTask {
                from: from.buffers[0].ptr(),
                validity: DeviceBuffer::ptr_or_null(from.validity.as_ref()),
                to: to.buffers[0].ptr(),
                count: from.len as u32,
                misfit: from.len as u32,
                cast: *cast,
            };
            table.push(task, task.count.div_ceil(CAST_BLOCK_VALUES).into());
        }
        // SAFETY: `add` has sized each result by its source, and `self` keeps both until the wait.
        let tasks = unsafe { table.run(kernel::cast_numbers, stream) }?;
        let mut tasks = tasks.into_iter().enumerate();
        Ok(tasks
            .find(|(_, task)| task.misfit < task.count)
            .map(|(place, task)| (place, task.misfit as usize)))
    }
}
