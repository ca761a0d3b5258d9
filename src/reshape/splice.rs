//! One array from consecutive rows of others, of any type. A `DeviceArray` has no offset, so this
//! also slices.

use std::ops::Range;

use arrow::array::{ArrayData, MutableArrayData, new_empty_array};
use arrow::datatypes::{DataType, Field, UnionMode};
use bytemuck::Zeroable;

use super::dictionaries::merge;
use super::join::{join_bits, join_bytes};
use super::{blocks, place};
use crate::abi::Ptr;
use crate::abi::arrow::{ShiftArgs, ViewShiftArgs};
use crate::abi::kernel;
use crate::array::{DeviceArray, DeviceBuffer};
use crate::device::Stream;
use crate::error::{Error, Result};
use crate::schema::{Slots, tree};

const VIEW_BYTES: u64 = 16;

/// An array, and some of its rows.
pub type Part<'a> = (&'a DeviceArray, Range<u64>);

/// The parts have the field's type. `stream` is `None` on the CPU device.
///
/// What views and keys point to is shared where it can be. Run-end encoded arrays, and more than
/// one list view or dense union, pass through the host.
pub fn splice(field: &Field, parts: &[Part], stream: Option<&Stream>) -> Result<DeviceArray> {
    use DataType as T;
    let has_loose_children = matches!(
        field.data_type(),
        T::ListView(_) | T::LargeListView(_) | T::Union(_, UnionMode::Dense)
    );
    match (parts, field.data_type(), stream) {
        ([], data_type, _) => place(&new_empty_array(data_type).to_data(), stream),
        ([(array, rows)], ..) if *rows == (0..array.len as u64) => Ok((*array).clone()),
        (_, T::Dictionary(..), _) => merge(field, parts, stream),
        (_, T::RunEndEncoded(..), _) | (.., None) => splice_on_host(field, parts, stream),
        ([_, _, ..], ..) if has_loose_children => splice_on_host(field, parts, stream),
        (.., Some(stream)) => Splicing { field, parts, stream }.array(),
    }
}

fn splice_on_host(field: &Field, parts: &[Part], stream: Option<&Stream>) -> Result<DeviceArray> {
    let too_large = |_| Error::TooLarge { column: field.name().clone() };
    let wholes: Vec<ArrayData> =
        parts.iter().map(|(array, _)| array.to_trusted_data()).collect::<Result<_>>()?;
    let mut spliced =
        MutableArrayData::try_new(wholes.iter().collect(), false, rows(parts) as usize)
            .map_err(too_large)?;
    for (index, (_, rows)) in parts.iter().enumerate() {
        spliced.try_extend(index, rows.start as usize, rows.end as usize).map_err(too_large)?;
    }
    place(&spliced.freeze(), stream)
}

pub(super) fn rows(parts: &[Part]) -> u64 {
    parts.iter().map(|(_, rows)| rows.end - rows.start).sum()
}

/// The bytes, or the children's rows, that some rows of an array with offsets cover.
pub(super) fn items((array, rows): &Part, width: u32, stream: &Stream) -> Result<Range<u64>> {
    let mut ends = [[0; size_of::<u64>()]; 2];
    let offsets = array.buffers[0].span().address();
    // SAFETY: there is an offset after the last row, and `ends` outlives the wait.
    stream.settle(|| unsafe {
        ends.iter_mut().zip([rows.start, rows.end]).try_for_each(|(end, row)| {
            let from = Ptr::<u8>::at(offsets + row * u64::from(width));
            stream.start_download(&mut end[..width as usize], from)
        })
    })?;
    let [start, end] = ends.map(u64::from_le_bytes);
    Ok(start..end)
}

/// The parts' bitmap and null count.
pub(super) fn splice_validity(
    parts: &[Part],
    stream: &Stream,
) -> Result<(Option<DeviceBuffer>, usize)> {
    if parts.iter().all(|(array, _)| array.validity.is_none() || array.null_count == 0) {
        return Ok((None, 0));
    }
    let ones = stream.allocate(size_of::<u64>() as u64)?;
    let bitmaps = parts.iter().map(|(array, rows)| (array.validity.as_ref(), rows.clone()));
    // SAFETY: the counter outlives the wait.
    stream.settle(|| unsafe {
        stream.zero(ones.address(), ones.bytes())?;
        let bitmap = join_bits(bitmaps, ones.ptr(), stream)?;
        Ok((Some(bitmap), (rows(parts) - stream.download::<u64>(ones.ptr(), 1)?[0]) as usize))
    })
}

struct Splicing<'a> {
    field: &'a Field,
    parts: &'a [Part<'a>],
    stream: &'a Stream,
}

impl Splicing<'_> {
    fn array(&self) -> Result<DeviceArray> {
        let (data_type, first) = (self.field.data_type(), self.parts[0].0);
        let mut array = DeviceArray::bare(data_type.clone(), rows(self.parts) as usize);
        if !data_type.is_null() {
            (array.validity, array.null_count) = splice_validity(self.parts, self.stream)?;
        }
        match Slots::of(data_type)[..] {
            [Slots::Offsets(width)] => {
                let items = self.parts.iter().map(|part| items(part, width, self.stream));
                let items: Vec<_> = items.collect::<Result<_>>()?;
                array.buffers.push(self.offsets(&items, width)?);
                if first.children.is_empty() {
                    let spans = self.parts.iter().zip(&items);
                    let spans =
                        spans.map(|((part, _), bytes)| part.buffers[1].span().slice(bytes.clone()));
                    array.buffers.push(join_bytes(spans, self.stream)?);
                }
                array.children = self.children(&items)?;
            }
            _ if matches!(data_type, DataType::Utf8View | DataType::BinaryView) => {
                let shared = self.parts.iter().flat_map(|(part, _)| part.buffers[1..].to_vec());
                array.buffers = [self.views()?].into_iter().chain(shared).collect();
            }
            ref slots => {
                let buffers =
                    slots.iter().enumerate().map(|(index, &slots)| self.slots(index, slots));
                array.buffers = buffers.collect::<Result<_>>()?;
                array.children = match Slots::child_rows(data_type) {
                    Some(per_row) => {
                        let scale = |(_, rows): &Part| rows.start * per_row..rows.end * per_row;
                        self.children(&self.parts.iter().map(scale).collect::<Vec<_>>())?
                    }
                    None => first.children.clone(),
                };
            }
        }
        Ok(array)
    }

    /// `rows` has those of each part's children.
    fn children(&self, rows: &[Range<u64>]) -> Result<Vec<DeviceArray>> {
        let child = |(index, child): (usize, &DeviceArray)| {
            let parts = self.parts.iter().zip(rows);
            let parts: Vec<_> =
                parts.map(|((part, _), rows)| (&part.children[index], rows.clone())).collect();
            let own = tree::children(self.field.data_type()).get(index);
            let field = Field::new(self.field.name(), child.data_type.clone(), true)
                .with_dict_is_ordered(own.is_some_and(|own| own.dict_is_ordered() == Some(true)));
            splice(&field, &parts, Some(self.stream))
        };
        self.parts[0].0.children.iter().enumerate().map(child).collect()
    }

    fn slots(&self, index: usize, slots: Slots) -> Result<DeviceBuffer> {
        let buffers = self.parts.iter().map(|(part, rows)| (&part.buffers[index], rows.clone()));
        if slots == Slots::Bits {
            return join_bits(
                buffers.map(|(bits, rows)| (Some(bits), rows)),
                Ptr::NULL,
                self.stream,
            );
        }
        let spans = buffers.map(|(buffer, rows)| {
            buffer.span().slice(slots.bytes(rows.start)..slots.bytes(rows.end))
        });
        join_bytes(spans, self.stream)
    }

    fn offsets(&self, items: &[Range<u64>], offset_bytes: u32) -> Result<DeviceBuffer> {
        let (width, stream) = (u64::from(offset_bytes), self.stream);
        if items.iter().map(|items| items.end - items.start).sum::<u64>() >> (8 * width - 1) > 0 {
            return Err(Error::TooLarge { column: self.field.name().clone() });
        }
        let spliced = stream.allocate((rows(self.parts) + 1) * width)?;
        let (mut to, mut before) = (spliced.address(), 0u64);
        // SAFETY: the parts add up to `spliced`, and all buffers outlive the wait. A part's last
        // offset is overwritten by the first of the next, which equals it.
        stream.settle(|| unsafe {
            self.parts.iter().zip(items).try_for_each(|((part, rows), items)| {
                let args = ShiftArgs {
                    from: Ptr::at(part.buffers[0].span().address() + rows.start * width),
                    to: Ptr::at(to),
                    shift: before.wrapping_sub(items.start),
                    count: rows.end - rows.start + 1,
                    offset_bytes,
                    unused: 0,
                };
                to += (rows.end - rows.start) * width;
                before += items.end - items.start;
                stream.launch(kernel::shift_offsets, blocks(args.count), &args)
            })
        })?;
        Ok(DeviceBuffer::new(spliced))
    }

    /// Each part's data buffers follow those of the parts before.
    fn views(&self) -> Result<DeviceBuffer> {
        let views = self.slots(0, Slots::Bytes(VIEW_BYTES))?;
        let mut args = ViewShiftArgs { views: views.ptr(), ..Zeroable::zeroed() };
        // SAFETY: the parts add up to `views`, which nothing else has yet.
        self.stream.settle(|| unsafe {
            self.parts.iter().try_for_each(|(part, rows)| {
                args.count = rows.end - rows.start;
                if args.shift > 0 {
                    self.stream.launch(kernel::shift_views, blocks(args.count), &args)?;
                }
                args.views.0 += args.count * VIEW_BYTES;
                args.shift += part.buffers.len() as u64 - 1;
                Ok(())
            })
        })?;
        Ok(views)
    }
}
