//! Whole batches, with a container for each buffer.

use pagelift::arrow::array::ArrayData;
use pagelift::arrow::datatypes::{DataType, SchemaRef};
use pagelift::internal::{array_of, batch_of};
use pagelift::{DeviceArray, DeviceBatch, DeviceBuffer, Engine};

use crate::error::{Error, Result, require};
use crate::format::{Codec, ElementType};
use crate::plan::Plan;

#[derive(Debug, Clone)]
pub struct PackedBuffer {
    pub plan: Plan,
    pub packed: DeviceBuffer,
}

#[derive(Debug, Clone)]
pub struct PackedArray {
    pub data_type: DataType,
    pub len: usize,
    pub null_count: usize,
    pub validity: Option<PackedBuffer>,
    pub buffers: Vec<PackedBuffer>,
    pub children: Vec<PackedArray>,
}

/// A [`DeviceBatch`] with every buffer compressed, still on its device. Nothing is lost.
#[derive(Debug, Clone)]
pub struct PackedBatch {
    pub(crate) schema: SchemaRef,
    pub(crate) num_rows: usize,
    pub(crate) columns: Vec<PackedArray>,
    /// Whether it is known to come from a valid batch.
    pub(crate) is_trusted: bool,
}

/// Of an array's first buffer, if that has numbers of up to 64 bits.
fn element_type(data_type: &DataType) -> Option<ElementType> {
    use {DataType as T, ElementType as E};
    let [signed, unsigned] = [[E::I8, E::I16, E::I32, E::I64], [E::U8, E::U16, E::U32, E::U64]];
    match data_type {
        T::Utf8 | T::Binary | T::List(_) | T::ListView(_) | T::Map(..) => Some(E::I32),
        T::LargeUtf8 | T::LargeBinary | T::LargeList(_) | T::LargeListView(_) => Some(E::I64),
        T::Dictionary(keys, _) => element_type(keys),
        T::Float16 => Some(E::F16),
        T::Float32 => Some(E::F32),
        T::Float64 => Some(E::F64),
        _ => if data_type.is_unsigned_integer() { unsigned } else { signed }
            .get(data_type.primitive_width()?.ilog2() as usize)
            .copied(),
    }
}

impl PackedBuffer {
    fn pack(
        engine: &Engine,
        buffer: &DeviceBuffer,
        codec: Codec,
        numbers: Option<ElementType>,
    ) -> Result<Self> {
        let (codec, element_type) =
            match (codec, numbers.filter(|own| buffer.len().is_multiple_of(own.bytes()))) {
                (Codec::Cascaded | Codec::Bitplane, None) => (Codec::Lz4, ElementType::U8),
                (
                    Codec::Cascaded,
                    Some(float @ (ElementType::F16 | ElementType::F32 | ElementType::F64)),
                ) => (Codec::Bitplane, float),
                (codec, numbers) => (codec, numbers.unwrap_or(ElementType::U8)),
            };
        let plan = Plan::builder(codec, element_type, [buffer.len() / element_type.bytes()])
            .build(engine)?;
        Ok(Self { packed: plan.compress_buffer(buffer)?, plan })
    }

    fn unpack(&self) -> Result<DeviceBuffer> {
        self.plan.decompress_buffer(&self.packed, ..)
    }
}

impl PackedArray {
    fn pack(engine: &Engine, array: &DeviceArray, codec: Codec) -> Result<Self> {
        let buffer = |(place, buffer)| {
            PackedBuffer::pack(
                engine,
                buffer,
                codec,
                element_type(array.data_type()).filter(|_| place == 0),
            )
        };
        Ok(Self {
            data_type: array.data_type().clone(),
            len: array.len(),
            null_count: array.null_count(),
            validity: array
                .validity()
                .map(|bits| PackedBuffer::pack(engine, bits, codec, None))
                .transpose()?,
            buffers: array.buffers().iter().enumerate().map(buffer).collect::<Result<_>>()?,
            children: array
                .children()
                .iter()
                .map(|child| Self::pack(engine, child, codec))
                .collect::<Result<_>>()?,
        })
    }

    /// # Safety
    /// It comes from a valid array, or the result is validated before any other use.
    unsafe fn unpack(&self) -> Result<DeviceArray> {
        let validity = self.validity.as_ref().map(PackedBuffer::unpack).transpose()?;
        let buffers = self.buffers.iter().map(PackedBuffer::unpack).collect::<Result<_>>()?;
        // SAFETY: the parts are a valid array's, or the whole is validated before its first use.
        unsafe {
            let children =
                self.children.iter().map(|child| child.unpack()).collect::<Result<_>>()?;
            Ok(array_of(
                self.data_type.clone(),
                self.len,
                self.null_count,
                validity,
                buffers,
                children,
            ))
        }
    }

    /// Its own, and then those of each child.
    pub fn all_buffers(&self) -> Vec<&PackedBuffer> {
        self.validity
            .iter()
            .chain(&self.buffers)
            .chain(self.children.iter().flat_map(Self::all_buffers))
            .collect()
    }
}

/// Arrow counts the nulls itself, so it does not check those that were declared.
fn nulls_agree(array: &DeviceArray, data: &ArrayData) -> bool {
    array.null_count() == if data.data_type().is_null() { data.len() } else { data.null_count() }
        && array
            .children()
            .iter()
            .zip(data.child_data())
            .all(|(child, data)| nulls_agree(child, data))
}

impl PackedBatch {
    /// With cascaded, floats get bitplane. With either of those, buffers that do not hold numbers of
    /// up to 64 bits get LZ4.
    pub fn pack(engine: &Engine, batch: &DeviceBatch, codec: Codec) -> Result<Self> {
        require!(codec != Codec::Zfp, "zfp loses information, so it does not pack batches");
        let columns = batch
            .columns()
            .iter()
            .map(|column| PackedArray::pack(engine, column, codec))
            .collect::<Result<_>>()?;
        Ok(Self {
            schema: batch.schema().clone(),
            num_rows: batch.num_rows(),
            columns,
            is_trusted: true,
        })
    }

    /// The batch, on the same device. One that came from bytes is validated first, by Arrow, through
    /// a copy on the host.
    pub fn unpack(&self) -> Result<DeviceBatch> {
        // SAFETY: it comes from a valid batch, or is validated below.
        let batch = unsafe {
            let columns =
                self.columns.iter().map(|column| column.unpack()).collect::<Result<_>>()?;
            batch_of(self.schema.clone(), columns, self.num_rows)
        };
        if !self.is_trusted {
            let host = batch.to_host()?;
            if !batch
                .columns()
                .iter()
                .zip(host.columns())
                .all(|(array, own)| nulls_agree(array, &own.to_data()))
            {
                return Err(Error::BadHeader(
                    "a packed batch declares the wrong number of nulls".into(),
                ));
            }
        }
        Ok(batch)
    }

    /// The names and types of the columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of rows.
    pub fn num_rows(&self) -> usize {
        self.num_rows
    }

    /// The size of all compressed buffers.
    pub fn size_bytes(&self) -> u64 {
        self.columns
            .iter()
            .flat_map(PackedArray::all_buffers)
            .map(|buffer| buffer.packed.len())
            .sum()
    }
}
