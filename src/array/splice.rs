//! Arrays from consecutive rows of others, of any type. A `DeviceArray` has no offset, so this also
//! slices. Any number of them take one copy, and one wait for each depth of lists.

use std::ops::Range;

use arrow::array::{Array, ArrayData, MutableArrayData, new_empty_array};
use arrow::datatypes::{DataType, Field, UnionMode};

use super::copies::{Copies, ShiftedOffsets, UNCOUNTED, count_nulls};
use super::dictionaries::{merge, remap};
use super::{DeviceArray, DeviceBuffer};
use super::{blocks, place};
use crate::abi::arrow::{Lookup, LookupArgs};
use crate::abi::kernel;
use crate::error::{Error, Result};
use crate::schema::{Slots, tree};
use pagelift_device::Stream;

/// An array, and some of its rows.
pub type Rows<'a> = (&'a DeviceArray, Range<u64>);

/// An array that is to be made.
#[derive(Debug)]
pub struct Splice<'a> {
    /// The name that errors give.
    pub column: &'a str,
    /// Whether it is a dictionary array whose order has a meaning.
    pub is_ordered: bool,
    /// There is at least one, and all have one type.
    pub sources: Vec<Rows<'a>>,
}

/// Makes one array of the field's type. `stream` is `None` on the CPU device.
pub fn splice(field: &Field, sources: &[Rows], stream: Option<&Stream>) -> Result<DeviceArray> {
    if sources.is_empty() {
        return place(&new_empty_array(field.data_type()).to_data(), stream);
    }
    Ok(splice_all(&[Splice::new(field, sources.to_vec())], stream)?.remove(0))
}

/// The results share what they can with their sources: aligned ranges of buffers, and what views and
/// keys point to. Run-end encoded arrays, and joins of list views or dense unions, pass through the
/// host.
pub fn splice_all(splices: &[Splice], stream: Option<&Stream>) -> Result<Vec<DeviceArray>> {
    let Some(stream) = stream else {
        let alone = |splice: &Splice| {
            splice.without_kernels(None).transpose().unwrap_or_else(|| splice.on_host(None))
        };
        return splices.iter().map(alone).collect();
    };
    let mut copies = Copies::new(stream);
    let mut arrays = plan_depth(splices, &mut copies, stream)?;
    stream.settle(|| {
        // SAFETY: the rows are those of valid arrays, which are borrowed until after the wait.
        unsafe { copies.launch(stream) }?;
        count_nulls(&mut arrays, stream)
    })?;
    Ok(arrays)
}

/// Plans these arrays, and then all of their children together.
fn plan_depth(
    splices: &[Splice],
    copies: &mut Copies,
    stream: &Stream,
) -> Result<Vec<DeviceArray>> {
    let finished = splices.iter().map(|splice| splice.without_kernels(Some(stream)));
    let finished: Vec<_> = finished.collect::<Result<_>>()?;
    let with_offsets = splices.iter().zip(&finished).filter_map(|(splice, finished)| {
        let width = Slots::offset_bytes(splice.data_type()).filter(|_| finished.is_none())?;
        Some(splice.sources.iter().map(move |rows| (rows, width)))
    });
    let items = item_ranges(with_offsets.flatten(), stream)?;

    let (mut items, mut below) = (&items[..], Vec::new());
    let (mut arrays, mut parents) = (Vec::with_capacity(splices.len()), Vec::new());
    for (splice, finished) in splices.iter().zip(finished) {
        let earlier_children = below.len();
        arrays.push(finished.map_or_else(|| splice.plan(&mut items, copies, &mut below), Ok)?);
        parents.extend(std::iter::repeat_n(arrays.len() - 1, below.len() - earlier_children));
    }
    if !below.is_empty() {
        for (child, parent) in plan_depth(&below, copies, stream)?.into_iter().zip(parents) {
            arrays[parent].children.push(child);
        }
    }
    Ok(arrays)
}

/// The bytes, or the children's rows, that some rows of arrays with offsets of these widths cover.
pub(super) fn item_ranges<'a>(
    sources: impl Iterator<Item = (&'a Rows<'a>, u32)>,
    stream: &Stream,
) -> Result<Vec<Range<u64>>> {
    let ends = |((array, rows), width): (&Rows, u32)| {
        let (offsets, value) = (array.buffers[0].ptr(), u64::from(width));
        [rows.start, rows.end]
            .map(|row| Lookup { offset: offsets.add((row * value) as usize), value })
    };
    let lookups: Vec<_> = sources.flat_map(ends).collect();
    if lookups.is_empty() {
        return Ok(Vec::new());
    }
    let found = stream.settle(|| {
        let args = LookupArgs {
            lookups: stream.send_temporary(&lookups, &[0u8; 0])?.0,
            count: lookups.len() as u64,
        };
        // SAFETY: there is an offset behind the last row, and the arrays outlive the wait.
        unsafe {
            stream.launch(kernel::look_up_offsets, blocks(args.count), &args)?;
            stream.fetch(args.lookups, lookups.len())
        }
    })?;
    Ok(found.chunks_exact(2).map(|ends| ends[0].value..ends[1].value).collect())
}

impl<'a> Splice<'a> {
    pub fn new(field: &'a Field, sources: Vec<Rows<'a>>) -> Self {
        Self { column: field.name(), is_ordered: field.dict_is_ordered() == Some(true), sources }
    }

    fn data_type(&self) -> &'a DataType {
        &self.sources[0].0.data_type
    }

    fn rows(&self) -> u64 {
        self.sources.iter().map(|(_, rows)| rows.end - rows.start).sum()
    }

    fn too_large(&self) -> Error {
        Error::TooLarge { column: self.column.into() }
    }

    /// Plans the join of whole arrays that have at most one child, and no dictionary. It keeps all
    /// items, so those before a source's first offset go on with the last list of the one before.
    pub fn plan_whole(&self, copies: &mut Copies) -> Result<DeviceArray> {
        if let [(only, _)] = &self.sources[..] {
            return Ok((*only).clone());
        }
        let all_items = |(source, _): &Rows| match (source.children.first(), source.buffers.last())
        {
            (Some(child), _) => 0..child.len as u64,
            (None, data) => 0..data.map_or(0, DeviceBuffer::len),
        };
        let (items, mut below): (Vec<_>, _) =
            (self.sources.iter().map(all_items).collect(), Vec::new());
        let array = self.plan(&mut &items[..], copies, &mut below)?;
        let children = below.iter().map(|child| child.plan_whole(copies)).collect::<Result<_>>()?;
        Ok(DeviceArray { children, ..array })
    }

    /// The result, if it is its source as it is, or needs the host.
    fn without_kernels(&self, stream: Option<&Stream>) -> Result<Option<DeviceArray>> {
        use DataType as T;
        let shares_children = || {
            let children = |(array, _): &Rows<'a>| &array.children;
            let first = children(&self.sources[0]);
            self.sources.iter().all(|other| {
                children(other).iter().zip(first).all(|(ours, theirs)| ours.is_clone_of(theirs))
            })
        };
        match (&self.sources[..], self.data_type()) {
            ([(array, rows)], _) if *rows == (0..array.len as u64) => Ok(Some((*array).clone())),
            (_, T::RunEndEncoded(..)) => self.on_host(stream).map(Some),
            (_, T::Dictionary(keys, _)) if stream.is_none() || !shares_children() => {
                self.with_merged_entries(keys, stream).map(Some)
            }
            ([_, _, ..], T::ListView(_) | T::LargeListView(_) | T::Union(_, UnionMode::Dense)) => {
                self.on_host(stream).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The sources are dictionary arrays.
    fn with_merged_entries(
        &self,
        key_type: &DataType,
        stream: Option<&Stream>,
    ) -> Result<DeviceArray> {
        let (key_field, arrays) = (
            Field::new(self.column, key_type.clone(), true),
            Vec::from_iter(self.sources.iter().map(|(array, _)| *array)),
        );
        let own_keys = |(array, rows): &Rows| {
            let keys = DeviceArray {
                data_type: key_type.clone(),
                children: Vec::new(),
                ..(*array).clone()
            };
            splice(&key_field, &[(&keys, rows.clone())], stream)
        };
        let (mut keys, mut entries) = (
            self.sources.iter().map(own_keys).collect::<Result<Vec<_>>>()?,
            arrays[0].children[0].clone(),
        );
        if arrays.len() > 1 {
            let (merged, places) = merge(self.column, &arrays, key_type, self.is_ordered)?;
            entries = place(&merged.to_data(), stream)?;
            keys = keys
                .iter()
                .zip(places)
                .map(|(keys, places)| remap(keys, places, stream))
                .collect::<Result<_>>()?;
        }
        let keys = splice(
            &key_field,
            &Vec::from_iter(keys.iter().map(|keys| (keys, 0..keys.len as u64))),
            stream,
        )?;
        Ok(DeviceArray { data_type: self.data_type().clone(), children: vec![entries], ..keys })
    }

    fn on_host(&self, stream: Option<&Stream>) -> Result<DeviceArray> {
        let wholes: Vec<ArrayData> =
            self.sources.iter().map(|(array, _)| array.to_trusted_data()).collect::<Result<_>>()?;
        let mut spliced =
            MutableArrayData::try_new(wholes.iter().collect(), false, self.rows() as usize)
                .map_err(|_| self.too_large())?;
        for (index, (_, rows)) in self.sources.iter().enumerate() {
            spliced
                .try_extend(index, rows.start as usize, rows.end as usize)
                .map_err(|_| self.too_large())?;
        }
        place(&spliced.freeze(), stream)
    }

    /// The array without the children that it adds to `below`. If it has offsets, it takes the item
    /// range of each source off the front of `items`.
    fn plan(
        &self,
        items: &mut &[Range<u64>],
        copies: &mut Copies,
        below: &mut Vec<Self>,
    ) -> Result<DeviceArray> {
        let (data_type, first) = (self.data_type(), self.sources[0].0);
        let mut array = DeviceArray::bare(data_type.clone(), self.rows() as usize);
        if self.sources.iter().any(|(source, _)| source.validity.is_some() && source.null_count > 0)
        {
            array.validity = Some(self.bits(|source| source.validity.as_ref(), copies));
            let whole_count = |(source, rows): &Rows| {
                (*rows == (0..source.len as u64)).then_some(source.null_count)
            };
            array.null_count =
                self.sources.iter().map(whole_count).sum::<Option<_>>().unwrap_or(UNCOUNTED);
        }
        if let Some(width) = Slots::offset_bytes(data_type) {
            let items = items.split_off(..self.sources.len()).expect("they have been looked up");
            array.buffers = Vec::with_capacity(first.buffers.len());
            array.buffers.push(self.offsets(items, width, copies)?);
            if first.children.is_empty() {
                array.buffers.push(self.bytes(1, items.iter().cloned(), copies));
            }
            self.add_children(items.iter().cloned(), below);
        } else if matches!(data_type, DataType::Utf8View | DataType::BinaryView) {
            let data =
                self.sources.iter().flat_map(|(source, _)| source.buffers[1..].iter().cloned());
            array.buffers =
                [copies.join_views(self.sources.iter().cloned())].into_iter().chain(data).collect();
        } else {
            let scaled = |per_row: u64| {
                self.sources.iter().map(move |(_, rows)| rows.start * per_row..rows.end * per_row)
            };
            let buffer = |(index, slots): (usize, Slots)| match slots {
                Slots::Bytes(width) => self.bytes(index, scaled(width), copies),
                _ => self.bits(|source| source.buffers.get(index), copies),
            };
            array.buffers = Slots::of(data_type).into_iter().enumerate().map(buffer).collect();
            match Slots::child_rows(data_type) {
                Some(per_row) => self.add_children(scaled(per_row), below),
                None => array.children = first.children.clone(),
            }
        }
        Ok(array)
    }

    /// `rows` has those of each source's children.
    fn add_children(&self, rows: impl Iterator<Item = Range<u64>> + Clone, below: &mut Vec<Self>) {
        let fields = tree::children(self.data_type());
        below.extend((0..self.sources[0].0.children.len()).map(|index| {
            Self {
                column: self.column,
                is_ordered: fields
                    .get(index)
                    .is_some_and(|field| field.dict_is_ordered() == Some(true)),
                sources: self
                    .sources
                    .iter()
                    .map(|(source, _)| &source.children[index])
                    .zip(rows.clone())
                    .collect(),
            }
        }));
    }

    /// Joins a range of buffer `index` of each source.
    fn bytes(
        &self,
        index: usize,
        ranges: impl Iterator<Item = Range<u64>> + Clone,
        copies: &mut Copies,
    ) -> DeviceBuffer {
        let ranges = self.sources.iter().map(|(source, _)| &source.buffers[index]).zip(ranges);
        DeviceBuffer::view_of_all(ranges.clone()).unwrap_or_else(|| {
            copies.join_bytes(ranges.map(|(buffer, bytes)| buffer.span().slice(bytes)))
        })
    }

    fn bits(
        &self,
        bitmap: impl Fn(&'a DeviceArray) -> Option<&'a DeviceBuffer>,
        copies: &mut Copies,
    ) -> DeviceBuffer {
        if let [(source, rows)] = &self.sources[..]
            && rows.start.is_multiple_of(8)
            && let Some(bits) = bitmap(source)
            && let Some(view) =
                DeviceBuffer::view_of_all([(bits, rows.start / 8..rows.end.div_ceil(8))])
        {
            return view;
        }
        copies.join_bits(self.sources.iter().map(|(source, rows)| (bitmap(source), rows.clone())))
    }

    fn offsets(
        &self,
        items: &[Range<u64>],
        width: u32,
        copies: &mut Copies,
    ) -> Result<DeviceBuffer> {
        if items.iter().map(|items| items.end - items.start).sum::<u64>() >> (8 * width - 1) > 0 {
            return Err(self.too_large());
        }
        let shifted =
            self.sources.iter().zip(items).scan(0u64, |before, ((source, rows), items)| {
                let shift = before.wrapping_sub(items.start);
                *before += items.end - items.start;
                Some(ShiftedOffsets { buffer: &source.buffers[0], places: rows.clone(), shift })
            });
        Ok(copies.join_offsets(shifted, width))
    }
}
