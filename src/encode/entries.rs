//! Finds the levels and the values of a wave's pieces on the device.
//!
//! Every step is one launch for all of them, and takes its memory from the workspace.

use arrow::datatypes::DataType;
use bytemuck::Zeroable;

use super::piece::{Piece, innermost};
use super::prefixes::prefix_sums;
use crate::abi::Ptr;
use crate::abi::encode::{
    LEAF_BLOCK_ITEMS, LeafTask, PathKind, PathNode, PlainForm, Refusal, ValueList,
};
use crate::abi::kernel::{self, Kernel};
use crate::array::{DeviceArray, DeviceBuffer};
use crate::error::{Error, Result};
use crate::schema::{Slots, tree};
use crate::select::{Workspace, describe_columns};
use pagelift_device::abi::Tasks;
use pagelift_device::{Parcel, Table};

/// Where the values of a piece's data pages are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// In the pages themselves.
    Values,
    /// In a dictionary that has been built of them.
    BuiltIndices,
    /// In the array's own dictionary, which has so many entries.
    OwnIndices(u32),
    /// The task is that dictionary, and has no data pages.
    Entries,
}

/// A piece, or the entries of its dictionary array, on the way to its pages.
#[derive(Debug)]
pub struct Column<'a> {
    /// The piece, and its place in the wave.
    pub piece: (usize, &'a Piece),
    pub role: Role,
    pub task: LeafTask,
    /// The bytes of all its values, if they are byte arrays.
    pub string_bytes: u32,
    nodes: Vec<PathNode>,
    has_levels: bool,
    /// The slots of its innermost array.
    slots: u32,
    /// Whether an array has nulls that its field forbids, unless they lie below a null.
    has_required_nulls: bool,
}

pub struct Wave<'a> {
    /// A dictionary's entries come just before its piece.
    pub columns: Vec<Column<'a>>,
    pub workspace: &'a Workspace<'a>,
}

impl Column<'_> {
    /// The writer cuts a piece for which this fails.
    pub fn count(&self, count: u64) -> Result<u32> {
        let too_large = |_| Error::TooLarge { column: self.piece.1.leaf.name().into() };
        i32::try_from(count).map(i32::cast_unsigned).map_err(too_large)
    }

    /// Whether its values are other than all its slots in their order. Only list views reorder them.
    fn needs_slots(&self) -> bool {
        let is_view = |node: &PathNode| node.sizes.0 != 0;
        self.has_levels && (self.task.value_count != self.slots || self.nodes.iter().any(is_view))
    }

    /// The places of its lists among its nodes, from the innermost up.
    fn lists(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).rev().filter(|&node| self.nodes[node].kind != PathKind::Struct)
    }
}

impl<'a> Wave<'a> {
    /// Returns once the entries and the values of each piece have been counted and listed.
    ///
    /// # Safety
    /// `arrays` are the pieces' stored arrays, and outlive the workspace.
    pub unsafe fn new(
        pieces: &'a [Piece],
        arrays: &[DeviceArray],
        workspace: &'a Workspace,
    ) -> Result<Self> {
        let (mut wave, mut leaves) = (Self { columns: Vec::new(), workspace }, Vec::new());
        for (piece, array) in pieces.iter().enumerate().zip(arrays) {
            let values = innermost(array);
            let kept =
                values.children.first().filter(|entries| piece.1.leaf.keeps_entries(entries));
            if let Some(entries) = kept.filter(|_| piece.1.starts_chunk) {
                wave.add(piece, Role::Entries, entries)?;
                leaves.push(entries);
            }
            wave.add(
                piece,
                kept.map_or(Role::Values, |entries| Role::OwnIndices(entries.len as u32)),
                array,
            )?;
            leaves.push(values);
        }
        let nodes: Vec<_> = wave.columns.iter().flat_map(|column| &column.nodes).copied().collect();
        let (nodes_at, mut before) = (workspace.temporary::<PathNode>(nodes.len() as u64)?, 0);
        for (column, described) in
            wave.columns.iter_mut().zip(describe_columns(&leaves, workspace)?)
        {
            (column.task.values.column, column.task.nodes) = (described, nodes_at.add(before));
            before += column.nodes.len();
        }
        // SAFETY: the nodes have just been given their place, and the caller vouches for the arrays.
        unsafe {
            workspace.stream.send(vec![Parcel::new(nodes_at, &nodes)])?;
            wave.count_entries()?;
            wave.find_entries()?;
            wave.list_values()?;
        }
        Ok(wave)
    }

    fn add(
        &mut self,
        piece: (usize, &'a Piece),
        role: Role,
        mut array: &DeviceArray,
    ) -> Result<()> {
        let (leaf, task) = (&piece.1.leaf, LeafTask::zeroed());
        let mut column = Column {
            piece,
            role,
            task,
            string_bytes: 0,
            nodes: Vec::new(),
            has_levels: false,
            slots: 0,
            has_required_nulls: false,
        };
        let (rows, mut field) = (column.count(array.len as u64)?, &leaf.field);
        for _ in leaf.path.iter().filter(|_| role != Role::Entries) {
            let (kind, width) = match (&array.data_type, Slots::of(&array.data_type).first()) {
                (&DataType::FixedSizeList(_, size), _) => (PathKind::FixedList, size as u32),
                (_, Some(&Slots::Offsets(width))) => (PathKind::List, width),
                (_, Some(&Slots::Bytes(width))) => (PathKind::List, width as u32),
                _ => (PathKind::Struct, 0),
            };
            let slots = column.count(array.len as u64)?;
            column.has_required_nulls |= array.null_count > 0 && !field.is_nullable();
            column.nodes.push(PathNode {
                validity: DeviceBuffer::ptr_or_null(array.validity.as_ref()),
                offsets: DeviceBuffer::ptr_or_null(array.buffers.first()),
                sizes: DeviceBuffer::ptr_or_null(array.buffers.get(1)),
                entries_before: self.numbers_if(kind != PathKind::Struct, slots)?,
                slots,
                kind,
                width,
                is_nullable: field.is_nullable().into(),
            });
            (array, field) = (&array.children[0], &tree::children(field.data_type())[0]);
        }
        column.slots = column.count(array.len as u64)?;
        let has_nulls = array.children.iter().chain([array]).any(|own| own.null_count > 0);
        column.has_required_nulls |= has_nulls && !field.is_nullable();
        column.has_levels = role != Role::Entries && (has_nulls || !column.nodes.is_empty());
        let (form, plain_bytes) = leaf.plain_form();
        column.task = LeafTask {
            values: ValueList { form, plain_bytes, ..Zeroable::zeroed() },
            node_count: column.nodes.len() as u32,
            is_nullable: field.is_nullable().into(),
            rows,
            entry_count: rows,
            value_count: rows,
            ..task
        };
        self.columns.push(column);
        Ok(())
    }

    /// Room for so many numbers and their total, if it is needed.
    pub fn numbers_if(&self, is_needed: bool, count: u32) -> Result<Ptr<u32>> {
        if is_needed { self.workspace.temporary(u64::from(count) + 1) } else { Ok(Ptr::NULL) }
    }

    /// The places of the columns for which this holds.
    pub fn places(&self, holds: impl Fn(&Column) -> bool) -> Vec<usize> {
        (0..self.columns.len()).filter(|&place| holds(&self.columns[place])).collect()
    }

    /// The tasks of these columns, with a thread for each of their items.
    pub fn table(&self, places: &[usize], items: impl Fn(&Column) -> u32) -> Table<LeafTask> {
        let mut table = Table::default();
        for column in places.iter().map(|&place| &self.columns[place]) {
            table.push(column.task, items(column).div_ceil(LEAF_BLOCK_ITEMS).into());
        }
        table
    }

    /// Queues a kernel for the entries of these columns. It waits only if one of them may be refused.
    ///
    /// # Safety
    /// The tasks have all arrays that the kernel uses, with room for their entries.
    unsafe fn visit_entries(
        &self,
        kernel: Kernel<Tasks<LeafTask>>,
        places: &[usize],
        may_be_refused: impl Fn(&Column) -> bool,
    ) -> Result<()> {
        let (table, stream) =
            (self.table(places, |column| column.task.entry_count), self.workspace.stream);
        if !places.iter().any(|&place| may_be_refused(&self.columns[place])) {
            // SAFETY: the caller vouches for the tasks.
            return Ok(unsafe { table.launch(kernel, stream) }.map(drop)?);
        }
        // SAFETY: the caller vouches for the tasks.
        for (&place, task) in places.iter().zip(unsafe { table.run(kernel, stream) }?) {
            let piece = self.columns[place].piece.1;
            match bytemuck::cast(task.refusal) {
                Refusal::Null => return Err(piece.refuse_null()),
                Refusal::Interval => return Err(piece.refuse_interval()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Sums an array of each of these columns, and gives each its total.
    ///
    /// # Safety
    /// The arrays are from [`Self::numbers_if`], with these counts.
    pub unsafe fn sum(
        &mut self,
        places: &[usize],
        array: impl Fn(&Column) -> (Ptr<u32>, u32),
        keep: impl Fn(&mut Column, u32),
    ) -> Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        let arrays = places.iter().map(|&place| array(&self.columns[place]));
        // SAFETY: `numbers_if` leaves room for the total, and there is a task for each array.
        let tasks = unsafe {
            self.workspace.stream.fetch(prefix_sums(arrays, self.workspace)?, places.len())
        }?;
        for (&place, task) in places.iter().zip(tasks) {
            let total = self.columns[place].count(task.total)?;
            keep(&mut self.columns[place], total);
        }
        Ok(())
    }

    unsafe fn count_entries(&mut self) -> Result<()> {
        for depth in 0.. {
            let places = self.places(|column| column.lists().nth(depth).is_some());
            if places.is_empty() {
                break;
            }
            for column in &mut self.columns {
                let counted = column.lists().nth(depth).unwrap_or(0);
                column.task.counted_node = counted as u32;
            }
            let list = |column: &Column| column.nodes[column.task.counted_node as usize];
            let sums = |column: &Column| (list(column).entries_before, list(column).slots);
            // SAFETY: each list has a number for each slot, and those below it have been summed.
            unsafe {
                self.table(&places, |column| list(column).slots)
                    .launch(kernel::count_entries, self.workspace.stream)?;
                self.sum(&places, sums, |column, total| column.task.entry_count = total)
            }?;
        }
        Ok(())
    }

    unsafe fn find_entries(&mut self) -> Result<()> {
        let places = self.places(|column| column.has_levels);
        for &place in &places {
            let entries = self.columns[place].task.entry_count;
            let arrays =
                (self.workspace.temporary(entries.into())?, self.numbers_if(true, entries)?);
            let task = &mut self.columns[place].task;
            (task.levels, task.values_before) = arrays;
        }
        let flags = |column: &Column| (column.task.values_before, column.task.entry_count);
        // SAFETY: both arrays have just been sized by the entries.
        unsafe {
            self.visit_entries(kernel::find_entries, &places, |column| column.has_required_nulls)?;
            self.sum(&places, flags, |column, total| column.task.value_count = total)
        }
    }

    unsafe fn list_values(&mut self) -> Result<()> {
        let is_string = |column: &Column| column.task.values.form == PlainForm::ByteArray;
        let is_interval = |column: &Column| column.task.values.form == PlainForm::MonthDayNano;
        let places =
            self.places(|column| column.needs_slots() || is_string(column) || is_interval(column));
        for &place in &places {
            let (column, count) = (&self.columns[place], self.columns[place].task.value_count);
            let arrays = (
                self.numbers_if(column.needs_slots(), count)?,
                self.numbers_if(is_string(column), count)?,
            );
            let task = &mut self.columns[place].task;
            (task.values.slots, task.bytes_before) = arrays;
        }
        let sizes = |column: &Column| (column.task.bytes_before, column.task.value_count);
        // SAFETY: both arrays have just been sized by the values.
        unsafe {
            self.visit_entries(kernel::list_values, &places, is_interval)?;
            self.sum(&self.places(is_string), sizes, |column, total| column.string_bytes = total)
        }
    }
}
