//! Copies the chosen rows of an array to output memory. The result shares nothing with it.

use arrow::datatypes::DataType;
use bytemuck::Zeroable;

use super::host::select_on_host;
use super::program::describe;
use super::workspace::{Ranked, Workspace};
use crate::abi::Ptr;
use crate::abi::arrow::SlotKind;
use crate::abi::kernel::{self, BLOCK_THREADS};
use crate::abi::select::{ItemArgs, KeyKind, SelectArgs, SelectStringsArgs};
use crate::array::{DeviceArray, DeviceBuffer};
use crate::error::{Error, Result};
use crate::filter::Domain;
use crate::reshape::place;
use crate::schema::Slots;

/// The widest load of a thread.
const VECTOR_BYTES: u64 = 16;

/// # Safety of the unsafe methods
/// `rows` is from this workspace, and has the length of the array, which outlives the workspace.
impl Workspace<'_> {
    /// Errors name `column`.
    pub unsafe fn select(
        &mut self,
        array: &DeviceArray,
        rows: Ranked,
        column: &str,
    ) -> Result<DeviceArray> {
        use DataType as T;
        let (data_type, slots) = (&array.data_type, Slots::of(&array.data_type));
        let mut chosen = DeviceArray::bare(data_type.clone(), rows.ones as usize);
        // SAFETY: the caller's promise. Each child gets a mask of its own length.
        unsafe {
            if let T::RunEndEncoded(..) = data_type {
                let on_host = select_on_host(array, &self.download_mask(rows)?)?;
                let placed = place(&on_host.to_data()?, Some(&self.mailbox.stream))?;
                return self.copy(&placed);
            }
            if let Some(validity) = &array.validity {
                let (bits, ones) = self.select_slots(validity, Slots::Bits, rows, rows)?;
                chosen.null_count = (rows.ones - self.fetch(ones)?) as usize;
                chosen.validity = (chosen.null_count > 0).then_some(bits);
            }
            if Domain::of(data_type) == Some(Domain::Bytes)
                && !matches!(data_type, T::FixedSizeBinary(_) | T::Dictionary(..))
            {
                return Ok(DeviceArray {
                    buffers: self.select_strings(array, rows, column)?,
                    ..chosen
                });
            }
            let items = match (&slots[..], Slots::child_rows(data_type)) {
                (&[Slots::Offsets(width)], _) => {
                    Some(self.choose_items(array, rows, width.into())?)
                }
                (_, Some(1)) => Some(rows),
                (_, Some(size)) => Some(self.choose_items(array, rows, size)?),
                // Keys, and the offsets of list views and dense unions, need all of a child.
                (_, None) => None,
            };
            for (buffer, slots) in array.buffers.iter().zip(slots) {
                chosen
                    .buffers
                    .push(self.select_slots(buffer, slots, rows, items.unwrap_or(rows))?.0);
            }
            for child in &array.children {
                chosen.children.push(match items {
                    Some(items) => self.select(child, items, column)?,
                    None => self.copy(child)?,
                });
            }
        }
        Ok(chosen)
    }

    unsafe fn copy(&mut self, array: &DeviceArray) -> Result<DeviceArray> {
        let mut copy = array.clone();
        // SAFETY: the new buffers have the sizes of the old.
        unsafe {
            for buffer in copy.validity.iter_mut().chain(&mut copy.buffers) {
                let from = std::mem::replace(buffer, self.output(buffer.len())?).span();
                if !from.is_empty() {
                    self.mailbox.stream.copy(
                        buffer.span().address(),
                        from.address(),
                        from.len(),
                    )?;
                }
            }
            copy.children =
                array.children.iter().map(|child| self.copy(child)).collect::<Result<_>>()?;
        }
        Ok(copy)
    }

    /// `width` is that of an offset, or else the size of each list.
    unsafe fn choose_items(
        &mut self,
        lists: &DeviceArray,
        rows: Ranked,
        width: u64,
    ) -> Result<Ranked> {
        let items = self.blank_mask(if width == 0 { 0 } else { lists.children[0].len as u64 })?;
        let args = ItemArgs {
            lists: rows.mask,
            items,
            offsets: DeviceBuffer::ptr_or_null(lists.buffers.first()),
            width,
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.launch(kernel::choose_items, items.rows, &args).and_then(|()| self.rank(items))
        }
    }

    /// For bits, also gives the place where the ones will have been counted.
    unsafe fn select_slots(
        &mut self,
        from: &DeviceBuffer,
        slots: Slots,
        rows: Ranked,
        items: Ranked,
    ) -> Result<(DeviceBuffer, Ptr<u64>)> {
        let (kind, row_bytes) = match slots {
            Slots::Bits => (SlotKind::Bit, 1),
            Slots::Bytes(width) => (SlotKind::Bytes, width),
            Slots::Offsets(width) => (SlotKind::Offset, width.into()),
        };
        let (to, unit_bytes) = (
            self.output(slots.bytes(rows.ones))?,
            1 << (row_bytes | VECTOR_BYTES).trailing_zeros(),
        );
        let args = SelectArgs {
            mask: rows.mask,
            items: items.mask,
            from: from.ptr(),
            to: to.ptr(),
            ones: if slots == Slots::Bits { self.temporary(1)? } else { Ptr::NULL },
            units: row_bytes / u64::from(unit_bytes),
            unit_bytes,
            kind,
        };
        // SAFETY: the caller's promise. Allocations are padded to whole words.
        unsafe {
            if slots == Slots::Bits {
                self.mailbox.stream.zero(args.to.0, to.len().max(1).next_multiple_of(4))?;
                self.mailbox.stream.zero(args.ones.0, size_of::<u64>() as u64)?;
            }
            self.launch(kernel::select_slots, (rows.mask.rows + 1) * args.units, &args)?;
        }
        Ok((to, args.ones))
    }

    unsafe fn select_strings(
        &mut self,
        array: &DeviceArray,
        rows: Ranked,
        column: &str,
    ) -> Result<Vec<DeviceBuffer>> {
        let (threads, from) = (rows.mask.rows + 1, describe(array, self)?);
        let blocks = threads.div_ceil(BLOCK_THREADS.into());
        let mut args = SelectStringsArgs {
            mask: rows.mask,
            from,
            block_bytes: self.temporary(blocks + 1)?,
            ..Zeroable::zeroed()
        };
        // SAFETY: the caller's promise. The outputs have the sizes that were measured.
        unsafe {
            self.launch(kernel::measure_chosen, threads, &args)?;
            let bytes = self.sum(args.block_bytes, blocks)?;
            if from.kind == KeyKind::Views && i32::try_from(bytes).is_err() {
                return Err(Error::TooLarge { column: column.into() });
            }
            let buffers = vec![
                self.output(Slots::of(&array.data_type)[0].bytes(rows.ones))?,
                self.output(bytes)?,
            ];
            (args.slots, args.data) = (buffers[0].ptr(), buffers[1].ptr());
            self.launch(kernel::select_strings, threads, &args).map(|()| buffers)
        }
    }
}
