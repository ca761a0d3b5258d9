//! Arrow arrays whose buffers are in device memory, and the making of new ones from others.

mod buffer;
mod casts;
mod constant;
mod copies;
mod dense;
mod dictionaries;
mod download;
mod fills;
mod lists;
mod masked;
mod slabs;
mod splice;
mod upload;

use arrow::array::{ArrayData, ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, SchemaRef};

pub use self::buffer::{DeviceBuffer, DeviceSpan};
pub use self::casts::{Casts, Misfit};
pub use self::copies::{Copies, ShiftedOffsets, UNCOUNTED, count_nulls};
pub use self::dense::{Dense, dense, element_type};
pub use self::dictionaries::{make_entries_distinct, merge_orders};
pub use self::download::download_all;
pub use self::fills::Fills;
pub use self::lists::{has_fixed_sizes, list_sizes, spread};
pub use self::masked::drop_masked_nulls;
pub use self::slabs::Slabs;
pub use self::splice::{Splice, splice, splice_all};
pub use self::upload::{place, place_all};
use crate::error::Result;
use pagelift_device::StreamHandle;

/// The thread blocks for one thread an item.
fn blocks(items: u64) -> u32 {
    items.div_ceil(pagelift_device::abi::BLOCK_THREADS.into()) as u32
}

/// An Arrow array in Arrow's own layout, with an offset of zero. Cloning shares the buffers.
#[derive(Debug, Clone)]
pub struct DeviceArray {
    pub(crate) data_type: DataType,
    pub(crate) len: usize,
    pub(crate) null_count: usize,
    pub(crate) validity: Option<DeviceBuffer>,
    pub(crate) buffers: Vec<DeviceBuffer>,
    pub(crate) children: Vec<DeviceArray>,
}

impl DeviceArray {
    /// Wraps an array that the CPU reader made, and has not sliced.
    pub(crate) fn from_host(data: &ArrayData) -> Self {
        assert_eq!(data.offset(), 0, "the CPU reader builds whole arrays");
        Self {
            data_type: data.data_type().clone(),
            len: data.len(),
            null_count: if data.data_type().is_null() { data.len() } else { data.null_count() },
            validity: data.nulls().map(|nulls| DeviceBuffer::from_host(nulls.inner().sliced())),
            buffers: data.buffers().iter().cloned().map(DeviceBuffer::from_host).collect(),
            children: data.child_data().iter().map(Self::from_host).collect(),
        }
    }

    /// An array with no buffers or children.
    pub(crate) fn bare(data_type: DataType, len: usize) -> Self {
        let null_count = if data_type.is_null() { len } else { 0 };
        Self {
            data_type,
            len,
            null_count,
            validity: None,
            buffers: Vec::new(),
            children: Vec::new(),
        }
    }

    /// Whether the two have the very same buffers, and so the same values.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        let spans =
            |array: &Self| Vec::from_iter(array.all_buffers().into_iter().map(DeviceBuffer::span));
        std::ptr::eq(self, other) || (self.len == other.len && spans(self) == spans(other))
    }

    /// The Arrow type, which says what the buffers and children are.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The exact number of null rows.
    pub fn null_count(&self) -> usize {
        self.null_count
    }

    /// The validity bitmap. It may be absent when there are no nulls.
    pub fn validity(&self) -> Option<&DeviceBuffer> {
        self.validity.as_ref()
    }

    /// The other buffers, in Arrow's order: for example, offsets and then data.
    pub fn buffers(&self) -> &[DeviceBuffer] {
        &self.buffers
    }

    /// Child arrays. A dictionary array has its values here, as in [`ArrayData`].
    pub fn children(&self) -> &[DeviceArray] {
        &self.children
    }

    /// The size of all buffers, those of children included.
    pub fn size_bytes(&self) -> u64 {
        let own = self.validity.iter().chain(&self.buffers).map(DeviceBuffer::len);
        own.chain(self.children.iter().map(Self::size_bytes)).sum()
    }

    /// Copies the array to host memory, where Arrow validates it.
    pub fn to_host(&self) -> Result<ArrayRef> {
        self.to_data().map(make_array)
    }

    pub(crate) fn to_data(&self) -> Result<ArrayData> {
        let buffers: Result<Vec<Buffer>> = self.buffers.iter().map(DeviceBuffer::to_host).collect();
        let children: Result<Vec<ArrayData>> = self.children.iter().map(Self::to_data).collect();
        let validity = self.validity.as_ref().map(DeviceBuffer::to_host).transpose()?;
        let builder =
            ArrayData::builder(self.data_type.clone()).len(self.len).null_bit_buffer(validity);
        Ok(builder.buffers(buffers?).child_data(children?).build()?)
    }
}

/// Consecutive rows of every column that was asked for. All work on it has finished, so it may be
/// used on any stream.
#[derive(Debug, Clone)]
pub struct DeviceBatch {
    pub(crate) schema: SchemaRef,
    pub(crate) columns: Vec<DeviceArray>,
    pub(crate) num_rows: usize,
}

impl DeviceBatch {
    /// The names and types of the columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of rows.
    pub fn num_rows(&self) -> usize {
        self.num_rows
    }

    /// The columns, in the order of the schema.
    pub fn columns(&self) -> &[DeviceArray] {
        &self.columns
    }

    /// The first column of this name.
    pub fn column_by_name(&self, name: &str) -> Option<&DeviceArray> {
        self.schema.column_with_name(name).map(|(index, _)| &self.columns[index])
    }

    /// The size of all buffers.
    pub fn size_bytes(&self) -> u64 {
        self.columns.iter().map(DeviceArray::size_bytes).sum()
    }

    /// Lets the batch be dropped while `stream` still has work on it: each buffer is then freed in
    /// that stream's order. See [`DeviceBuffer::use_on`].
    ///
    /// # Safety
    /// The stream is of the batch's card, and outlives all of its buffers.
    pub unsafe fn use_on(&self, stream: StreamHandle) {
        // SAFETY: the stream outlives all buffers of the batch, and so each of them.
        self.columns
            .iter()
            .flat_map(DeviceArray::all_buffers)
            .for_each(|buffer| unsafe { buffer.use_on(stream) });
    }

    /// Copies the batch to ordinary host memory, where Arrow validates it.
    /// [`Engine::download`](crate::Engine::download) is much faster.
    pub fn to_host(&self) -> Result<RecordBatch> {
        let columns = self.columns.iter().map(DeviceArray::to_host).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.num_rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}
