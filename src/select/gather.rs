//! Copies the chosen rows of arrays to output memory. The results share nothing with them.
//!
//! All arrays of one depth go together: their strings and lists are measured, the host waits once
//! for the sizes, and one launch of each kind writes every buffer.

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use bytemuck::Zeroable;

use super::host::select_on_host;
use super::program::describe_all;
use super::workspace::{Ranked, Sums, Workspace};
use crate::abi::arrow::SlotKind;
use crate::abi::kernel;
use crate::abi::select::{ItemTask, KeyKind, Mask, SELECT_BLOCK_ROWS, SelectTask, StringTask};
use crate::array::{Copies, UNCOUNTED, count_nulls, place};
use crate::array::{DeviceArray, DeviceBatch, DeviceBuffer};
use crate::error::{Error, Result};
use crate::filter::Domain;
use crate::schema::Slots;
use pagelift_device::{Stream, Table};

/// The widest load of a thread.
const VECTOR_BYTES: u64 = 16;

/// An array, and the rows to keep of it.
#[derive(Debug, Clone, Copy)]
pub struct Gather<'a> {
    pub array: &'a DeviceArray,
    pub rows: Ranked,
    /// The name that errors give.
    pub column: &'a str,
}

/// What the chosen rows of an array take, apart from their slots.
#[derive(Debug, Clone, Copy)]
enum Contents {
    /// So many bytes of data.
    Strings(StringTask, u64),
    /// These rows of each child.
    Items(Ranked),
    /// All of each child: keys, and the offsets of list views and dense unions, may name any row.
    Children,
}

/// For each batch and mask of its length, its columns with only those rows. The launches do not grow
/// with their number.
///
/// # Safety
/// The stream has been lent scratch memory, and the batches are on its device.
pub unsafe fn gather_rows(
    choices: &[(&DeviceBatch, BooleanBuffer)],
    stream: &Stream,
) -> Result<Vec<Vec<DeviceArray>>> {
    assert!(
        choices.iter().all(|(batch, mask)| mask.len() == batch.num_rows),
        "a mask has a bit for each row"
    );
    // SAFETY: the masks have been checked, and the batches outlive the workspace.
    let mut arrays = unsafe {
        let workspace = Workspace::new(stream);
        let masks = workspace.upload_masks(choices.iter().map(|(_, mask)| mask))?;
        let gathers =
            choices.iter().zip(workspace.rank(&masks, None)?).flat_map(|((batch, _), rows)| {
                let columns = batch.schema.fields().iter().zip(&batch.columns);
                columns.map(move |(field, array)| Gather { array, rows, column: field.name() })
            });
        workspace.gather_all(&Vec::from_iter(gathers))?.into_iter()
    };
    Ok(choices
        .iter()
        .map(|(batch, _)| arrays.by_ref().take(batch.columns.len()).collect())
        .collect())
}

fn is_string(data_type: &DataType) -> bool {
    Domain::of(data_type) == Some(Domain::Bytes)
        && !matches!(data_type, DataType::FixedSizeBinary(_) | DataType::Dictionary(..))
}

fn blocks(rows: u64) -> u64 {
    rows.div_ceil(SELECT_BLOCK_ROWS.into())
}

/// # Safety of the unsafe methods
/// Each mask is from this workspace, and has the length of its array, which outlives the workspace.
impl Workspace<'_> {
    /// Returns once the work has finished.
    pub unsafe fn gather_all(&self, gathers: &[Gather]) -> Result<Vec<DeviceArray>> {
        // SAFETY: the gathers are the caller's.
        let mut arrays = unsafe { self.gather_depth(gathers) }?;
        self.stream.settle(|| count_nulls(&mut arrays, self.stream)).map(|()| arrays)
    }

    /// Queues the gather of these arrays, and then that of all their children together.
    unsafe fn gather_depth(&self, gathers: &[Gather]) -> Result<Vec<DeviceArray>> {
        // SAFETY: the gathers are the caller's.
        let contents = unsafe { self.measure(gathers) }?;
        let (mut copies, mut arrays) = (Copies::new(self.stream), Vec::new());
        for (gather, contents) in gathers.iter().zip(&contents) {
            arrays.push(if let DataType::RunEndEncoded(..) = gather.array.data_type {
                // SAFETY: the mask is the caller's.
                let chosen =
                    select_on_host(gather.array, &unsafe { self.download_mask(gather.rows) }?)?;
                copy(&place(&chosen.to_data()?, Some(self.stream))?, &mut copies)
            } else {
                gather.reserve(contents, &mut copies)?
            });
        }
        copies.slabs.allocate_output(self.stream)?;

        let (mut writes, mut below, mut parents) = (Writes::default(), Vec::new(), Vec::new());
        for (parent, (gather, contents)) in gathers.iter().zip(&contents).enumerate() {
            writes.add(gather, contents, &arrays[parent]);
            if let Contents::Items(rows) = *contents {
                below.extend(gather.array.children.iter().map(|array| Gather {
                    array,
                    rows,
                    ..*gather
                }));
                parents.resize(below.len(), parent);
            }
        }
        // SAFETY: the outputs have the sizes that were measured, and the stream keeps their slabs.
        // Each child has a mask of its own length.
        unsafe {
            copies.launch(self.stream)?;
            writes.slots.launch(kernel::select_slots, self.stream)?;
            writes.strings.launch(kernel::select_strings, self.stream)?;
            if !below.is_empty() {
                for (child, parent) in self.gather_depth(&below)?.into_iter().zip(parents) {
                    arrays[parent].children.push(child);
                }
            }
        }
        Ok(arrays)
    }

    /// Adds up the bytes of the chosen strings, and chooses the items of the chosen lists.
    unsafe fn measure(&self, gathers: &[Gather]) -> Result<Vec<Contents>> {
        let strings =
            gathers.iter().map(|own| own.array).filter(|array| is_string(&array.data_type));
        let mut described = describe_all(strings, self)?.into_iter();
        let (mut sums, mut strings, mut lists) =
            (Sums::default(), Table::default(), Table::default());
        // Each has the place of its size among the totals, if it is waiting for one.
        let mut contents = Vec::new();
        for &Gather { array, rows, .. } in gathers {
            let mut choose_items = |width: u64| {
                let items =
                    self.blank_mask(if width == 0 { 0 } else { array.children[0].len as u64 })?;
                let offsets = DeviceBuffer::ptr_or_null(array.buffers.first());
                lists
                    .push(ItemTask { lists: rows.mask, items, offsets, width }, blocks(items.rows));
                Ok::<_, Error>((
                    Contents::Items(Ranked { mask: items, ones: 0 }),
                    Some(sums.rank(items)),
                ))
            };
            contents.push(
                match (Slots::offset_bytes(&array.data_type), Slots::child_rows(&array.data_type)) {
                    _ if is_string(&array.data_type) => {
                        let (from, blocks) = (
                            described.next().expect("it has been described"),
                            blocks(rows.mask.rows + 1),
                        );
                        let task = StringTask {
                            mask: rows.mask,
                            from,
                            block_bytes: self.temporary(blocks + 1)?,
                            ..Zeroable::zeroed()
                        };
                        strings.push(task, blocks);
                        (Contents::Strings(task, 0), Some(sums.add_up(task.block_bytes, blocks)))
                    }
                    (Some(width), _) => choose_items(width.into())?,
                    (_, Some(1)) => (Contents::Items(rows), None),
                    (_, Some(size)) => choose_items(size)?,
                    (_, None) => (Contents::Children, None),
                },
            );
        }
        // SAFETY: the temporary arrays have just been sized, and the rest is the caller's.
        let totals = unsafe {
            lists.launch(kernel::choose_items, self.stream)?;
            strings.launch(kernel::measure_chosen, self.stream)?;
            sums.run(self.stream)?
        };
        let sized = |(contents, total): (Contents, Option<usize>)| match (
            contents,
            total.map(|place| totals[place]),
        ) {
            (Contents::Strings(task, _), Some(bytes)) => Contents::Strings(task, bytes),
            (Contents::Items(items), Some(ones)) => Contents::Items(Ranked { ones, ..items }),
            _ => contents,
        };
        Ok(contents.into_iter().map(sized).collect())
    }
}

impl Gather<'_> {
    /// The result, without the children from which rows are chosen.
    fn reserve(&self, contents: &Contents, copies: &mut Copies) -> Result<DeviceArray> {
        let (data_type, rows, slabs) = (&self.array.data_type, self.rows.ones, &mut copies.slabs);
        let mut chosen = DeviceArray::bare(data_type.clone(), rows as usize);
        if self.array.validity.is_some() {
            (chosen.validity, chosen.null_count) =
                (Some(slabs.reserve_zeroed(rows.div_ceil(8))), UNCOUNTED);
        }
        for slots in Slots::of(data_type) {
            let bytes = slots.bytes(rows);
            chosen.buffers.push(if slots == Slots::Bits {
                slabs.reserve_zeroed(bytes)
            } else {
                slabs.reserve(bytes)
            });
        }
        match *contents {
            Contents::Strings(task, bytes)
                if task.from.kind == KeyKind::Views && i32::try_from(bytes).is_err() =>
            {
                return Err(Error::TooLarge { column: self.column.into() });
            }
            Contents::Strings(_, bytes) => chosen.buffers.push(slabs.reserve(bytes)),
            Contents::Items(_) => {}
            Contents::Children => {
                chosen.children =
                    self.array.children.iter().map(|child| copy(child, copies)).collect()
            }
        }
        Ok(chosen)
    }
}

fn copy(array: &DeviceArray, copies: &mut Copies) -> DeviceArray {
    let mut copied = array.clone();
    for buffer in copied.validity.iter_mut().chain(&mut copied.buffers) {
        *buffer = copies.join_bytes([buffer.span()]);
    }
    DeviceArray {
        children: array.children.iter().map(|child| copy(child, copies)).collect(),
        ..copied
    }
}

#[derive(Debug, Default)]
struct Writes {
    slots: Table<SelectTask>,
    strings: Table<StringTask>,
}

impl Writes {
    /// `to` is what [`Gather::reserve`] gave, and has been allocated.
    fn add(&mut self, &Gather { array, rows, .. }: &Gather, contents: &Contents, to: &DeviceArray) {
        if let Some(buffers) = array.validity.as_ref().zip(to.validity.as_ref()) {
            self.add_slots(buffers, Slots::Bits, rows.mask, rows.mask);
        }
        let items = match *contents {
            Contents::Strings(task, _) => {
                let task =
                    StringTask { slots: to.buffers[0].ptr(), data: to.buffers[1].ptr(), ..task };
                return self.strings.push(task, blocks(rows.mask.rows + 1));
            }
            Contents::Items(items) => items,
            Contents::Children => rows,
        };
        for (buffers, slots) in
            array.buffers.iter().zip(&to.buffers).zip(Slots::of(&array.data_type))
        {
            self.add_slots(buffers, slots, rows.mask, items.mask);
        }
    }

    fn add_slots(
        &mut self,
        (from, to): (&DeviceBuffer, &DeviceBuffer),
        slots: Slots,
        mask: Mask,
        items: Mask,
    ) {
        let (kind, row_bytes) = match slots {
            Slots::Bits => (SlotKind::Bit, 1),
            Slots::Bytes(width) => (SlotKind::Bytes, width),
            Slots::Offsets(width) => (SlotKind::Offset, width.into()),
        };
        let unit_bytes = 1 << (row_bytes | VECTOR_BYTES).trailing_zeros();
        let units = row_bytes / u64::from(unit_bytes);
        let task =
            SelectTask { mask, items, from: from.ptr(), to: to.ptr(), units, unit_bytes, kind };
        self.slots.push(task, blocks((mask.rows + 1) * units));
    }
}
