//! An array as a tensor: numbers in C order, with no nulls, offsets or packed bits.

use arrow::array::AsArray;
use arrow::array::make_array;
use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, Field, UInt64Type};
use arrow::util::bit_util::get_bit;
use bytemuck::Zeroable;

use super::splice::{item_ranges, splice};
use super::{DeviceArray, DeviceBuffer};
use super::{blocks, has_fixed_sizes};
use crate::abi::arrow::DenseArgs;
use crate::abi::kernel;
use crate::error::{Error, Result};
use crate::format::limits::MAX_OUTPUT_BYTES;
use pagelift_device::Stream;

/// A boolean takes a byte.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Dense {
    pub buffer: DeviceBuffer,
    pub element: DataType,
    pub shape: Vec<u64>,
}

/// The type of a tensor's elements, if arrays of this type can be one.
pub fn element_type(data_type: &DataType) -> Option<DataType> {
    use DataType as T;
    match data_type {
        T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) => {
            element_type(item.data_type())
        }
        T::FixedSizeBinary(_) => Some(T::UInt8),
        T::Interval(_) => None,
        _ if data_type.is_decimal() => None,
        _ => (data_type.is_primitive() || *data_type == T::Boolean).then(|| data_type.clone()),
    }
}

fn element_bytes(element: &DataType) -> u64 {
    element.primitive_width().unwrap_or(1) as u64
}

/// The buffer is the array's own, unless it has booleans or nulls. A null becomes the low bytes of
/// `fill`, and a null list a row of them. `stream` is `None` on the CPU device.
pub fn dense(
    column: &str,
    array: &DeviceArray,
    fill: Option<u64>,
    stream: Option<&Stream>,
) -> Result<Dense> {
    let refuse = |why: &str| Error::InvalidArgument(format!("column {column:?} {why}"));
    let element = element_type(&array.data_type).ok_or_else(|| {
        refuse(&format!("has the type {}, which is no tensor's", array.data_type))
    })?;
    if array.null_count > 0 && fill.is_none() {
        return Err(refuse("has nulls, which a tensor cannot hold; give a fill value"));
    }
    let (rows, mut offsets) = (array.len as u64, None);
    let lists = |size: u64, items| {
        let child = &array.children[0];
        let field = Field::new(column, child.data_type.clone(), true);
        let inner = dense(column, &splice(&field, &[(child, items)], stream)?, fill, stream)?;
        Ok::<_, Error>((inner.buffer, [&[rows, size], &inner.shape[1..]].concat()))
    };
    let (buffer, shape) = match array.data_type {
        DataType::FixedSizeList(_, size) => lists(size as u64, 0..rows * size as u64)?,
        DataType::List(_) | DataType::LargeList(_) => {
            let width = if matches!(array.data_type, DataType::List(_)) { 4 } else { 8 };
            let (size, items) = common_size(array, width, stream)?
                .ok_or_else(|| refuse("has lists of different lengths"))?;
            offsets = Some((&array.buffers[0], width));
            lists(size, items)?
        }
        DataType::FixedSizeBinary(size) => (array.buffers[0].clone(), vec![rows, size as u64]),
        _ => (array.buffers[0].clone(), vec![rows]),
    };
    let (is_packed, mut tensor) =
        (array.data_type == DataType::Boolean, Dense { buffer, element, shape });
    if is_packed || array.null_count > 0 {
        let per_row = tensor.shape[1..].iter().fold(1, |all, &size| size.saturating_mul(all));
        let args = DenseArgs {
            count: rows.saturating_mul(per_row),
            per_row,
            per_item: tensor.shape.iter().skip(2).product(),
            fill: fill.unwrap_or(0),
            width: element_bytes(&tensor.element) as u32,
            offset_bytes: offsets.map_or(0, |(_, width)| width),
            is_packed: is_packed.into(),
            ..Zeroable::zeroed()
        };
        if args.count > MAX_OUTPUT_BYTES {
            return Err(Error::TooLarge { column: column.into() });
        }
        let inputs = [Some(&tensor.buffer), array.validity.as_ref(), offsets.map(|(own, _)| own)];
        tensor.buffer = match stream {
            Some(stream) => fill_on_device(args, inputs, stream),
            None => fill_on_host(&args, inputs),
        }?;
    }
    Ok(tensor)
}

/// If all valid lists have one size, and the others no items: that size, and the child's rows.
fn common_size(
    lists: &DeviceArray,
    width: u32,
    stream: Option<&Stream>,
) -> Result<Option<(u64, std::ops::Range<u64>)>> {
    let (rows, valid) = (lists.len as u64, (lists.len - lists.null_count) as u64);
    let size_of = |items: &std::ops::Range<u64>| (items.end - items.start) / valid.max(1);
    let Some(stream) = stream else {
        let offsets = lists.buffers[0].to_host()?;
        let items = load(&offsets, width, 0)..load(&offsets, width, rows);
        let sizes = cast(&length(&make_array(lists.to_trusted_data()?))?, &DataType::UInt64)?;
        let size = size_of(&items);
        let fits = sizes.as_primitive::<UInt64Type>().iter().flatten().all(|own| own == size);
        return Ok((fits && size * valid == items.end - items.start).then_some((size, items)));
    };
    let items = item_ranges([(&(lists, 0..rows), width)].into_iter(), stream)?.remove(0);
    let Ok(size) = u32::try_from(size_of(&items)) else { return Ok(None) };
    let fits = has_fixed_sizes(&lists.buffers[0], width, lists.validity.as_ref(), size, stream)?;
    Ok(fits.then_some((size.into(), items)))
}

fn load(integers: &[u8], width: u32, index: u64) -> u64 {
    let (mut bytes, width) = ([0; size_of::<u64>()], width as usize);
    bytes[..width].copy_from_slice(&integers[index as usize * width..][..width]);
    u64::from_le_bytes(bytes)
}

/// The elements, the bitmap and the offsets.
type Inputs<'a> = [Option<&'a DeviceBuffer>; 3];

fn fill_on_device(
    args: DenseArgs,
    [from, validity, offsets]: Inputs,
    stream: &Stream,
) -> Result<DeviceBuffer> {
    let to = stream.allocate(args.count * u64::from(args.width))?;
    let args = DenseArgs {
        from: DeviceBuffer::ptr_or_null(from),
        validity: DeviceBuffer::ptr_or_null(validity),
        offsets: DeviceBuffer::ptr_or_null(offsets),
        to: to.ptr(),
        ..args
    };
    // SAFETY: each valid row has `per_row` elements in `from`, and all buffers outlive the wait.
    stream.settle(|| unsafe { stream.launch(kernel::fill_nulls, blocks(args.count), &args) })?;
    Ok(DeviceBuffer::new(to))
}

fn fill_on_host(args: &DenseArgs, inputs: Inputs) -> Result<DeviceBuffer> {
    let [from, validity, offsets] =
        inputs.map(|input| input.map(DeviceBuffer::to_host).transpose());
    let (from, validity, offsets) = (from?.unwrap_or_default(), validity?, offsets?);
    let mut to = arrow::buffer::MutableBuffer::new((args.count * u64::from(args.width)) as usize);
    for element in 0..args.count {
        let row = element / args.per_row;
        let origin = offsets.as_ref().map_or(element, |offsets| {
            let [first, own] = [0, row].map(|row| load(offsets, args.offset_bytes, row));
            (own - first) * args.per_item + element % args.per_row
        });
        let value = match validity.as_ref().is_none_or(|bits| get_bit(bits, row as usize)) {
            false => args.fill,
            true if args.is_packed != 0 => get_bit(&from, origin as usize).into(),
            true => load(&from, args.width, origin),
        };
        to.extend_from_slice(&value.to_le_bytes()[..args.width as usize]);
    }
    Ok(DeviceBuffer::from_host(to.into()))
}
