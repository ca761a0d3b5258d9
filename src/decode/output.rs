//! An Arrow array while its waves fill it.

use std::ops::Range;

use arrow::datatypes::DataType;
use parking_lot::Mutex;

use super::format::Format;
use crate::abi::Ptr;
use crate::abi::decode::Conversion;
use crate::array::{Copies, ShiftedOffsets};
use crate::array::{DeviceArray, DeviceBuffer, Slabs};
use crate::error::{Error, Result};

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
    pub data: DeviceBuffer,
}

#[derive(Debug, Default)]
struct Contents {
    validity: Option<DeviceBuffer>,
    values: Option<DeviceBuffer>,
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
    /// Where the values go, if not to a buffer of their own.
    placed: Option<DeviceBuffer>,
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
            placed: None,
            contents: Mutex::default(),
        }
    }

    /// The bytes of its values, offsets or views.
    fn slot_bytes(&self) -> u64 {
        match self.conversion {
            Conversion::Nothing => 0,
            Conversion::Bits => self.rows.div_ceil(8).into(),
            Conversion::Offsets => (u64::from(self.rows) + 1) * self.value_bytes,
            _ => u64::from(self.rows) * self.value_bytes,
        }
    }

    /// Has the values written to a buffer that exists already, if it has their size.
    pub fn place_values(&mut self, buffer: &DeviceBuffer) {
        self.placed = (buffer.len() == self.slot_bytes()).then(|| buffer.clone());
    }

    /// Reserves the buffers whose sizes follow from the rows.
    pub fn reserve(&self, slabs: &mut Slabs) {
        if self.conversion == Conversion::Nothing {
            return;
        }
        let contents = &mut *self.contents.lock();
        contents.validity =
            self.has_validity.then(|| slabs.reserve_zeroed(self.rows.div_ceil(8).into()));
        // With no rows there is no tile to write the first offset.
        let starts_zeroed = self.conversion == Conversion::Bits || self.rows == 0;
        let reserve = if starts_zeroed { Slabs::reserve_zeroed } else { Slabs::reserve };
        contents.values =
            Some(self.placed.clone().unwrap_or_else(|| reserve(slabs, self.slot_bytes())));
    }

    /// The reserved buffers have been allocated.
    pub fn destination(&self) -> Destination {
        let contents = self.contents.lock();
        Destination {
            validity: DeviceBuffer::ptr_or_null(contents.validity.as_ref()),
            values: DeviceBuffer::ptr_or_null(contents.values.as_ref()),
        }
    }

    pub fn add_nulls(&self, nulls: u64) {
        self.contents.lock().nulls += nulls;
    }

    /// Reserves the data of a piece's strings, and keeps it.
    pub fn add_strings(
        &self,
        rows: Range<u32>,
        bytes: u64,
        slabs: &mut Slabs,
    ) -> Result<DeviceBuffer> {
        self.check_addressable(bytes)?;
        let data = slabs.reserve(bytes);
        self.contents.lock().strings.push(Strings { rows, data: data.clone() });
        Ok(data)
    }

    /// Only large offsets reach past 2 GiB.
    fn check_addressable(&self, bytes: u64) -> Result<()> {
        let is_large = self.conversion == Conversion::Offsets && self.value_bytes == 8;
        if is_large || i32::try_from(bytes).is_ok() { Ok(()) } else { Err(self.too_large()) }
    }

    pub fn too_large(&self) -> Error {
        Error::TooLarge { column: self.column.clone() }
    }

    /// The array as it is once the copies have been made, which need `self` until then. All of its
    /// waves have ended.
    pub fn finish(&self, copies: &mut Copies) -> Result<DeviceArray> {
        let Contents { validity, values, strings, nulls } = &mut *self.contents.lock();
        let mut array = DeviceArray::bare(self.data_type.clone(), self.rows as usize);
        if *nulls > 0 {
            (array.null_count, array.validity) = (*nulls as usize, validity.clone());
        }
        array.buffers.extend(values.clone());
        strings.sort_by_key(|piece| piece.rows.start);
        if self.conversion == Conversion::Offsets && strings.len() != 1 {
            array.buffers.push(self.join(strings, &array.buffers[0], copies)?);
        } else {
            array.buffers.extend(strings.iter().map(|piece| piece.data.clone()));
        }
        Ok(array)
    }

    /// Copies the pieces into one buffer, and moves their offsets to match.
    fn join(
        &self,
        pieces: &[Strings],
        offsets: &DeviceBuffer,
        copies: &mut Copies,
    ) -> Result<DeviceBuffer> {
        self.check_addressable(pieces.iter().map(|piece| piece.data.len()).sum())?;
        let mut shift = 0;
        for Strings { rows, data } in pieces {
            let places = u64::from(rows.start) + 1..u64::from(rows.end) + 1;
            copies.shift_in_place(
                ShiftedOffsets { buffer: offsets, places, shift },
                self.value_bytes as u32,
            );
            shift += data.len();
        }
        Ok(copies.join_bytes(pieces.iter().map(|piece| piece.data.span())))
    }
}
