//! Checks on the device what the buffers of a message hold.

use arrow::datatypes::DataType;
use arrow::util::bit_util::get_bit;
use bytemuck::Zeroable;

use super::MessagePlan;
use crate::abi::Ptr;
use crate::abi::arrow::{ArrayCheck, CHECK_ROWS, Extent, Rule, ValidateArgs};
use crate::abi::fault::Fault;
use crate::abi::kernel::{self, BLOCK_WARPS};
use crate::array::{DeviceArray, DeviceBuffer};
use crate::error::Result;
use crate::scan::ipc::ArrayPlan;
use crate::schema::{Slots, tree};
use pagelift_device::{Arena, Bump, Parcel, Stream};

const UNION_TYPE_IDS: usize = i8::MAX as usize + 1;

/// The place of a message, and that of a column in it.
type Column = (usize, usize);

#[derive(Debug, Default)]
struct Checks {
    /// Their extents count from address zero.
    list: Vec<ArrayCheck>,
    /// For each, its column and the array's declared nulls.
    owners: Vec<(Column, u64)>,
    extents: Vec<Extent>,
    tiles: u32,
}

impl Checks {
    fn push(&mut self, column: Column, array: &DeviceArray, check: ArrayCheck) {
        if check.rows > 0 {
            self.list.push(ArrayCheck { first_tile: self.tiles, ..check });
            self.owners.push((column, array.null_count as u64));
            self.tiles += check.rows.div_ceil(CHECK_ROWS.into()) as u32;
        }
    }

    /// Adds those of an array and its children. False if it is invalid on the face of it.
    fn add(&mut self, column: Column, array: &DeviceArray) -> bool {
        use DataType as T;
        let width = match Slots::of(&array.data_type).first() {
            Some(Slots::Offsets(width)) => *width,
            Some(Slots::Bytes(width)) => *width as u32,
            _ => 0,
        };
        let base = ArrayCheck {
            validity: DeviceBuffer::ptr_or_null(array.validity.as_ref()),
            values: DeviceBuffer::ptr_or_null(array.buffers.first()),
            other: DeviceBuffer::ptr_or_null(array.buffers.get(1)),
            extents: Ptr::NULL.add(self.extents.len()),
            rows: array.len as u64,
            width,
            is_utf8: array.data_type.is_string().into(),
            ..Zeroable::zeroed()
        };
        // Kernels load integers as unsigned, so a limit must keep out the negative ones.
        let below_sign = |limit: u64| limit.min(u64::MAX >> (65 - 8 * width.clamp(1, 8)));
        let items = array.children.first().map_or(0, |child| child.len as u64);
        let rule = match &array.data_type {
            T::Utf8 | T::LargeUtf8 | T::Binary | T::LargeBinary => {
                Some((Rule::Offsets, below_sign(array.buffers[1].len())))
            }
            T::List(_) | T::LargeList(_) | T::Map(..) => Some((Rule::Offsets, below_sign(items))),
            T::ListView(_) | T::LargeListView(_) => Some((Rule::ListViews, below_sign(items))),
            T::Dictionary(keys, _) if keys.is_signed_integer() => {
                Some((Rule::Keys, items.min(below_sign(u64::MAX) + 1)))
            }
            T::Dictionary(..) => Some((Rule::Keys, items)),
            T::Utf8View | T::BinaryView => {
                self.extents.extend(
                    array.buffers[1..]
                        .iter()
                        .map(|data| Extent { data: data.ptr(), size: data.len() }),
                );
                Some((Rule::Views, array.buffers.len() as u64 - 1))
            }
            T::Union(fields, _) => {
                let child_of =
                    |id: i8| fields.iter().zip(&array.children).find(|((own, _), _)| *own == id);
                let extent = |id| {
                    child_of(id).map_or(Zeroable::zeroed(), |(_, child)| Extent {
                        data: base.values,
                        size: child.len.min(i32::MAX as usize) as u64,
                    })
                };
                self.extents.extend((0..=i8::MAX).map(extent));
                Some((Rule::Union, UNION_TYPE_IDS as u64))
            }
            T::RunEndEncoded(..) => {
                let ends = &array.children[0];
                if ends.null_count > 0 || (ends.is_empty() && !array.is_empty()) {
                    return false;
                }
                let (values, width) =
                    (ends.buffers[0].ptr(), Slots::of(&ends.data_type)[0].bytes(1) as u32);
                self.push(
                    column,
                    array,
                    ArrayCheck {
                        rule: Rule::RunEnds,
                        values,
                        width,
                        rows: items,
                        limit: base.rows,
                        ..base
                    },
                );
                None
            }
            _ => None,
        };
        for (rule, limit) in
            rule.into_iter().chain(array.validity.as_ref().map(|_| (Rule::Nulls, 0)))
        {
            self.push(column, array, ArrayCheck { rule, limit, ..base });
        }
        // A dictionary was checked when it was loaded.
        matches!(array.data_type, T::Dictionary(..))
            || array.children.iter().all(|child| self.add(column, child))
    }
}

/// Whether fields that cannot be null are so only where the array around them is. Few such fields
/// have a bitmap at all, so those are compared on the host.
fn nulls_are_masked(array: &DeviceArray) -> Result<bool> {
    let per_row = Slots::child_rows(&array.data_type);
    for (child, field) in array.children.iter().zip(tree::children(&array.data_type)) {
        if let Some(own) = child.validity.as_ref().filter(|_| !field.is_nullable()) {
            let Some((around, per_row)) = array.validity.as_ref().zip(per_row) else {
                return Ok(false);
            };
            let (own, around) = (own.to_host()?, around.to_host()?);
            if (0..child.len)
                .any(|row| !get_bit(&own, row) && get_bit(&around, row / per_row as usize))
            {
                return Ok(false);
            }
        }
    }
    array.children.iter().try_fold(true, |all, child| Ok(all && nulls_are_masked(child)?))
}

fn scratch_bytes(checks: usize, extents: usize) -> u64 {
    Bump::size_of::<ArrayCheck>(checks as u64) + Bump::size_of::<Extent>(extents as u64)
}

/// An array has up to two checks.
pub fn most_scratch_bytes(plan: &MessagePlan) -> u64 {
    let arrays: Vec<_> = plan.columns.iter().flat_map(ArrayPlan::all_arrays).collect();
    let extents = |array: &&ArrayPlan| match array.field.data_type() {
        DataType::Union(..) => UNION_TYPE_IDS,
        _ => array.buffers.len(),
    };
    scratch_bytes(2 * arrays.len(), arrays.iter().map(extents).sum())
}

/// `columns` has the arrays of each message. The budget has room for the `most_scratch_bytes` of any
/// one. Raises `peak` to the arena's use.
pub fn validate(
    plans: &[MessagePlan],
    columns: &[Vec<DeviceArray>],
    stream: &Stream,
    arena: &Arena,
    peak: &mut u64,
) -> Result<()> {
    if plans.len() > 1 && plans.iter().map(most_scratch_bytes).sum::<u64>() > arena.budget() {
        let mut halves = plans.chunks(plans.len() / 2).zip(columns.chunks(plans.len() / 2));
        return halves
            .try_for_each(|(plans, columns)| validate(plans, columns, stream, arena, peak));
    }
    let mut checks = Checks::default();
    for (message, (plan, arrays)) in plans.iter().zip(columns).enumerate() {
        for (column, (array, stored)) in arrays.iter().zip(&plan.columns).enumerate() {
            let is_wrongly_null = array.validity.is_some() && !stored.field.is_nullable();
            if is_wrongly_null || !checks.add((message, column), array) || !nulls_are_masked(array)?
            {
                return Err(plan.damaged(column, Fault::BadArray));
            }
        }
    }
    let Checks { mut list, owners, extents, tiles } = checks;
    if list.is_empty() {
        return Ok(());
    }
    let (check_count, lease) =
        (list.len() as u64, arena.lease(scratch_bytes(list.len(), extents.len()))?);
    *peak = lease.arena_bytes_in_use.max(*peak);
    let mut scratch = lease.bump();
    let (checks, extents_at) = (scratch.take(check_count), scratch.take(extents.len() as u64));
    list.iter_mut().for_each(|check| check.extents.0 += extents_at.0);
    let args = ValidateArgs { checks, check_count: check_count as u32, tile_count: tiles };
    // SAFETY: the lease and the arrays outlive the wait.
    let checked = stream.settle(|| unsafe {
        stream.send(vec![Parcel::new(checks, &list), Parcel::new(extents_at, &extents)])?;
        stream.launch(kernel::validate_arrays, tiles.div_ceil(BLOCK_WARPS), &args)?;
        stream.fetch(checks, list.len())
    })?;
    for (check, ((message, column), nulls)) in checked.into_iter().zip(owners) {
        let is_miscounted = check.rule == Rule::Nulls && check.total != nulls;
        if let Some(fault) =
            Fault::from_code(check.fault).or(is_miscounted.then_some(Fault::BadArray))
        {
            return Err(plans[message].damaged(column, fault));
        }
    }
    Ok(())
}
