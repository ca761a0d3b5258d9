//! Arrays that no file holds: a missing column's nulls, constants, and row numbers.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field};
use arrow::util::bit_util::get_bit;

use super::copies::VIEW_BYTES;
use super::fills::{Fill, Fills};
use super::upload::place;
use super::{DeviceArray, DeviceBuffer};
use crate::abi::arrow::INLINE_BYTES;
use crate::error::{Error, Result};
use crate::filter::key_at;
use crate::format::limits::MAX_OUTPUT_BYTES;
use crate::schema::{Slots, tree};

/// So many rows of one value, which is an array of one row and no dictionary. `None` is null.
pub type Run<'a> = (Option<&'a ArrayRef>, u64);

/// Rows that hold a value.
type Span<'a> = (Range<u64>, &'a ArrayData);

fn too_large(field: &Field) -> Error {
    Error::TooLarge { column: field.name().clone() }
}

impl Fills<'_> {
    /// An `Int64` array of all numbers in these ranges.
    pub fn numbers(&mut self, ranges: impl Iterator<Item = Range<u64>>) -> DeviceArray {
        let (width, mut len) = (size_of::<i64>() as u32, 0);
        let fills = Vec::from_iter(ranges.map(|Range { start, end }| {
            len += end - start;
            Fill::Integers { places: len - (end - start)..len, width, first: start, step: 1 }
        }));
        let buffers = vec![self.buffer(len * u64::from(width), fills)];
        DeviceArray { buffers, ..DeviceArray::bare(DataType::Int64, len as usize) }
    }

    /// An array of these runs. Fields below it that cannot be null still have bitmaps.
    pub fn runs(&mut self, field: &Field, runs: &[Run]) -> Result<DeviceArray> {
        let (mut len, mut values) = (0, Vec::new());
        for &(value, rows) in runs {
            len += rows;
            let value = value.filter(|value| value.logical_null_count() == 0);
            values.extend(value.map(|value| (len - rows..len, value)));
        }
        let data_type = field.data_type();
        if values.is_empty() {
            return self.nulls(field, data_type, len);
        }
        if data_type.is_nested() {
            return self.nested_runs(field, len, &values);
        }
        let mut array = DeviceArray::bare(data_type.clone(), len as usize);
        array.null_count =
            (len - values.iter().map(|(rows, _)| rows.end - rows.start).sum::<u64>()) as usize;
        if array.null_count > 0 {
            let ones = values.iter().map(|(rows, _)| Fill::Ones(rows.clone()));
            array.validity = Some(self.buffer(len.div_ceil(8), ones));
        }
        if let DataType::Dictionary(keys, _) = data_type {
            let (keys, entries) = self.keys_and_entries(field, keys, len, &values)?;
            (array.buffers, array.children) = (vec![keys], vec![entries]);
            return Ok(array);
        }
        let values: Vec<_> =
            values.into_iter().map(|(rows, value)| (rows, value.to_data())).collect();
        let spans: Vec<Span> = values.iter().map(|(rows, value)| (rows.clone(), value)).collect();
        array.buffers = match Slots::of(data_type)[0] {
            Slots::Offsets(width) => self.strings(field, width, len, &spans)?,
            Slots::Bytes(_) if matches!(data_type, DataType::Utf8View | DataType::BinaryView) => {
                self.views(len, &spans)
            }
            Slots::Bytes(width) if len.saturating_mul(width) > MAX_OUTPUT_BYTES => {
                return Err(too_large(field));
            }
            Slots::Bytes(width) => {
                let fills = spans.iter().map(|(rows, value)| repeated(rows, slot(value, width)));
                vec![self.buffer(len * width, fills)]
            }
            Slots::Bits => {
                let is_true = |(_, value): &&Span| get_bit(&value.buffers()[0], value.offset());
                let ones = spans.iter().filter(is_true).map(|(rows, _)| Fill::Ones(rows.clone()));
                vec![self.buffer(len.div_ceil(8), ones)]
            }
        };
        Ok(array)
    }

    fn nulls(&mut self, column: &Field, data_type: &DataType, len: u64) -> Result<DeviceArray> {
        use DataType as T;
        let mut zeros = |bytes: u64| {
            let fits = bytes.max(len) <= MAX_OUTPUT_BYTES;
            fits.then(|| self.buffer(bytes, [])).ok_or_else(|| too_large(column))
        };
        let validity = zeros(len.div_ceil(8))?;
        let child_types = match data_type {
            // These have no bitmap.
            T::Null | T::Union(..) | T::RunEndEncoded(..) => {
                return place(&new_null_array(data_type, len as usize).to_data(), self.stream);
            }
            T::Dictionary(_, values) => vec![&**values],
            other => tree::children(other).iter().map(|child| child.data_type()).collect(),
        };
        let has_text = matches!(data_type, T::Utf8 | T::LargeUtf8 | T::Binary | T::LargeBinary);
        let sizes = Slots::of(data_type).into_iter().map(|slots| slots.bytes(len));
        let child_len = len.saturating_mul(Slots::child_rows(data_type).unwrap_or(0));
        Ok(DeviceArray {
            null_count: len as usize,
            validity: (len > 0).then_some(validity),
            buffers: sizes.chain(has_text.then_some(0)).map(zeros).collect::<Result<_>>()?,
            children: child_types
                .into_iter()
                .map(|child| self.nulls(column, child, child_len))
                .collect::<Result<_>>()?,
            ..DeviceArray::bare(data_type.clone(), len as usize)
        })
    }

    /// Lists and structs are repeated on the host.
    fn nested_runs(
        &self,
        field: &Field,
        len: u64,
        values: &[(Range<u64>, &ArrayRef)],
    ) -> Result<DeviceArray> {
        let mut places = vec![None; len as usize];
        for ((rows, _), place) in values.iter().zip(0..) {
            places[rows.start as usize..rows.end as usize].fill(Some(place));
        }
        let all = concat(&Vec::from_iter(values.iter().map(|(_, value)| value.as_ref())))?;
        let array = take(&all, &UInt32Array::from(places), None).map_err(|_| too_large(field))?;
        place(&array.to_data(), self.stream)
    }

    /// The dictionary has only these values, in ascending order.
    fn keys_and_entries(
        &mut self,
        field: &Field,
        key_type: &DataType,
        len: u64,
        values: &[(Range<u64>, &ArrayRef)],
    ) -> Result<(DeviceBuffer, DeviceArray)> {
        let mut sorted = BTreeMap::new();
        for (rows, value) in values {
            sorted.entry(key_at(value, 0)).or_insert((*value, Vec::new())).1.push(rows.clone());
        }
        let width = key_type.primitive_width().unwrap_or_default() as u32;
        if sorted.len() as u128 > 1 << (8 * width - u32::from(key_type.is_signed_integer())) {
            return Err(too_large(field));
        }
        let keys = sorted.values().zip(0..).flat_map(|((_, spans), first)| {
            spans.iter().map(move |rows| Fill::Integers {
                places: rows.clone(),
                width,
                first,
                step: 0,
            })
        });
        let entries = Vec::from_iter(sorted.values().map(|(value, _)| (Some(*value), 1)));
        let entry_field = Field::new(field.name(), values[0].1.data_type().clone(), false);
        Ok((self.buffer(len * u64::from(width), keys), self.runs(&entry_field, &entries)?))
    }

    /// The offsets and the data.
    fn strings(
        &mut self,
        field: &Field,
        width: u32,
        len: u64,
        spans: &[Span],
    ) -> Result<Vec<DeviceBuffer>> {
        let (mut offsets, mut data, mut bytes, mut next_row) = (Vec::new(), Vec::new(), 0, 0);
        for (rows, value) in spans {
            let [start, end] = [0, 1].map(|row| match width {
                4 => value.buffer::<i32>(0)[row] as usize,
                _ => value.buffer::<i64>(0)[row] as usize,
            });
            let (pattern, first, step) =
                (&value.buffers()[1][start..end], bytes, (end - start) as u64);
            bytes += step * (rows.end - rows.start);
            offsets.push(Fill::Integers { places: next_row..rows.start, width, first, step: 0 });
            offsets.push(Fill::Integers { places: rows.clone(), width, first, step });
            data.push(Fill::Bytes { places: first..bytes, pattern });
            next_row = rows.end;
        }
        if bytes >> (8 * width - 1) > 0 || bytes > MAX_OUTPUT_BYTES {
            return Err(too_large(field));
        }
        offsets.push(Fill::Integers { places: next_row..len + 1, width, first: bytes, step: 0 });
        Ok(vec![self.buffer((len + 1) * u64::from(width), offsets), self.buffer(bytes, data)])
    }

    /// The views, and a data buffer for each value that is too long for a view.
    fn views(&mut self, len: u64, spans: &[Span]) -> Vec<DeviceBuffer> {
        let (mut views, mut data) = (Vec::new(), Vec::new());
        for (_, value) in spans {
            let mut view: [u32; 4] = bytemuck::pod_read_unaligned(slot(value, VIEW_BYTES));
            let [bytes, _, buffer, start] = view.map(|word| word as usize);
            if view[0] > INLINE_BYTES {
                (view[2], view[3]) = (data.len() as u32, 0);
                data.push(self.copy(&value.buffers()[1 + buffer][start..][..bytes]));
            }
            views.push(view);
        }
        let fills = spans
            .iter()
            .zip(&views)
            .map(|((rows, _), view)| repeated(rows, bytemuck::bytes_of(view)));
        [vec![self.buffer(len * VIEW_BYTES, fills)], data].concat()
    }
}

/// The bytes of the first value of a fixed width.
fn slot(value: &ArrayData, width: u64) -> &[u8] {
    &value.buffers()[0][value.offset() * width as usize..][..width as usize]
}

/// One value of a fixed width in each of these rows.
fn repeated<'a>(rows: &Range<u64>, value: &'a [u8]) -> Fill<'a> {
    let width = value.len() as u64;
    if width.is_power_of_two() && width <= 8 {
        let first = value.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        return Fill::Integers { places: rows.clone(), width: width as u32, first, step: 0 };
    }
    Fill::Bytes { places: rows.start * width..rows.end * width, pattern: value }
}
