//! An Arrow array while its waves fill it.

use std::ops::Range;

use arrow::datatypes::DataType;
use parking_lot::Mutex;

use super::format::Format;
use super::fragments::Fragments;
use crate::abi::Ptr;
use crate::abi::arrow::ShiftArgs;
use crate::abi::decode::Conversion;
use crate::abi::kernel::{self, BLOCK_THREADS};
use crate::array::{DeviceArray, DeviceBuffer};
use crate::device::{Allocation, Stream};
use crate::error::{Error, Result};

/// What the pieces of one leaf fill.
#[derive(Debug)]
pub enum Target {
    Flat(Output),
    Nested(Fragments),
}

/// Where kernels write an array.
#[derive(Debug, Clone, Copy)]
pub struct Destination {
    pub validity: Ptr<u32>,
    pub values: Ptr<u8>,
}

impl Destination {
    pub const NOWHERE: Self = Self { validity: Ptr::NULL, values: Ptr::NULL };
}

/// The string data of one piece. Its offsets or views count from the start of `data`.
#[derive(Debug)]
pub struct Strings {
    pub rows: Range<u32>,
    pub data: Allocation,
}

#[derive(Debug, Default)]
struct Contents {
    validity: Option<Allocation>,
    values: Option<Allocation>,
    strings: Vec<Strings>,
    nulls: u64,
}

#[derive(Debug)]
pub struct Output {
    column: String,
    data_type: DataType,
    conversion: Conversion,
    value_bytes: u64,
    rows: u32,
    has_validity: bool,
    contents: Mutex<Contents>,
}

impl Output {
    pub fn new(
        column: &str,
        data_type: &DataType,
        format: &Format,
        rows: u32,
        has_validity: bool,
    ) -> Self {
        let (conversion, value_bytes) = (format.conversion, format.value_bytes.into());
        Self {
            column: column.into(),
            data_type: data_type.clone(),
            conversion,
            value_bytes,
            rows,
            has_validity,
            contents: Mutex::default(),
        }
    }

    /// Allocates the buffers if no wave has yet. When `is_shared`, other streams will use them too.
    pub fn destination(&self, stream: &Stream, is_shared: bool) -> Result<Destination> {
        let contents = &mut *self.contents.lock();
        if contents.values.is_none() && self.conversion != Conversion::Nothing {
            let bitmap_bytes = u64::from(self.rows.div_ceil(8));
            let values = stream.allocate(match self.conversion {
                Conversion::Bits => bitmap_bytes,
                Conversion::Offsets => (u64::from(self.rows) + 1) * self.value_bytes,
                _ => u64::from(self.rows) * self.value_bytes,
            })?;
            contents.validity =
                self.has_validity.then(|| stream.allocate(bitmap_bytes)).transpose()?;
            let values = &*contents.values.insert(values);
            // With no rows there is no tile to write the first offset.
            let starts_zeroed = self.conversion == Conversion::Bits || self.rows == 0;
            for buffer in contents.validity.iter().chain(starts_zeroed.then_some(values)) {
                // SAFETY: the padding is part of the allocation, which the batch keeps until its
                // end.
                unsafe { stream.zero(buffer.address(), buffer.padded_bytes()) }?;
            }
            if is_shared {
                stream.synchronize()?;
            }
        }
        let address = |buffer: &Option<Allocation>| buffer.as_ref().map_or(0, Allocation::address);
        Ok(Destination {
            validity: Ptr::at(address(&contents.validity)),
            values: Ptr::at(address(&contents.values)),
        })
    }

    pub fn add_nulls(&self, nulls: u64) {
        self.contents.lock().nulls += nulls;
    }

    /// Allocates the data of a piece's strings, and keeps it.
    pub fn add_strings(&self, rows: Range<u32>, bytes: u64, stream: &Stream) -> Result<Ptr<u8>> {
        self.check_addressable(bytes)?;
        let data = stream.allocate(bytes)?;
        let address = data.ptr();
        self.contents.lock().strings.push(Strings { rows, data });
        Ok(address)
    }

    /// Only large offsets reach past 2 GiB.
    fn check_addressable(&self, bytes: u64) -> Result<()> {
        let is_large = self.conversion == Conversion::Offsets && self.value_bytes == 8;
        if is_large || i32::try_from(bytes).is_ok() { Ok(()) } else { Err(self.too_large()) }
    }

    pub fn too_large(&self) -> Error {
        Error::TooLarge { column: self.column.clone() }
    }

    /// The finished array. All of its waves have ended.
    pub fn finish(self, stream: &Stream) -> Result<DeviceArray> {
        let offsets = self.destination(stream, true)?.values;
        let Contents { validity, values, mut strings, nulls } =
            std::mem::take(&mut *self.contents.lock());
        strings.sort_by_key(|piece| piece.rows.start);
        let data = match self.conversion {
            Conversion::Offsets if strings.len() != 1 => {
                vec![self.join(&strings, offsets, stream)?]
            }
            _ => strings.into_iter().map(|piece| piece.data).collect(),
        };
        Ok(DeviceArray {
            data_type: self.data_type,
            len: self.rows as usize,
            null_count: if self.conversion == Conversion::Nothing {
                self.rows as usize
            } else {
                nulls as usize
            },
            validity: validity.filter(|_| nulls > 0).map(DeviceBuffer::new),
            buffers: values.into_iter().chain(data).map(DeviceBuffer::new).collect(),
            children: Vec::new(),
        })
    }

    /// Copies the pieces into one buffer, and moves their offsets to match.
    fn join(&self, pieces: &[Strings], offsets: Ptr<u8>, stream: &Stream) -> Result<Allocation> {
        let total = pieces.iter().map(|piece| piece.data.bytes()).sum();
        self.check_addressable(total)?;
        let joined = stream.allocate(total)?;
        let mut shift = 0;
        stream.settle(|| {
            pieces.iter().try_for_each(|Strings { rows, data }| {
                let ends = offsets.add((rows.start as usize + 1) * self.value_bytes as usize);
                let args = ShiftArgs {
                    from: ends,
                    to: ends,
                    shift,
                    count: rows.len() as u64,
                    unused: 0,
                    offset_bytes: self.value_bytes as u32,
                };
                shift += data.bytes();
                // SAFETY: the pieces add up to `joined`, and their rows are those of the offsets.
                unsafe {
                    stream.copy(joined.address() + args.shift, data.address(), data.bytes())?;
                    stream.launch(
                        kernel::shift_offsets,
                        (args.count as u32).div_ceil(BLOCK_THREADS),
                        &args,
                    )
                }
            })
        })?;
        Ok(joined)
    }
}
