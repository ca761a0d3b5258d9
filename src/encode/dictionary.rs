//! Builds a dictionary for each piece whose distinct values are few enough, and take less room.

use std::slice;

use pagelift_device::Stream;

use super::entries::{Column, Role, Wave};
use super::leaf::Settings;
use super::piece::{Piece, stored_arrays};
use super::prefixes::prefix_sums;
use crate::abi::encode::PlainForm;
use crate::abi::kernel;
use crate::error::Result;
use crate::format::LENGTH_BYTES;
use crate::format::runs::width_for;
use crate::select::Workspace;

/// The bits of an index into a dictionary of so many entries. Some readers take no width of zero.
pub fn index_bits(entries: u32) -> u32 {
    width_for(entries.saturating_sub(1)).max(1)
}

/// The most entries that a dictionary of so many values can have, if each takes at least so many bytes.
pub fn max_distinct(settings: &Settings, entry_bytes: u64, values: u64) -> u64 {
    (settings.dictionary_bytes / entry_bytes.max(1)).min(values)
}

/// The places of a hash table that is at most half full.
pub fn table_places(max_distinct: u64) -> u64 {
    (2 * max_distinct).next_power_of_two().max(2)
}

/// Whether the first piece of a chunk has too many distinct values for a dictionary by itself.
///
/// # Safety
/// The stream has been lent scratch memory, and the piece's arrays are on its device.
pub unsafe fn outgrows_dictionary(piece: &Piece, stream: &Stream) -> Result<bool> {
    let pieces = slice::from_ref(piece);
    let arrays = stored_arrays(pieces, Some(stream))?;
    // SAFETY: the stream has scratch, and the arrays are dropped after the workspace.
    let workspace = unsafe { Workspace::new(stream) };
    // SAFETY: as above.
    let mut wave = unsafe { Wave::new(pieces, &arrays, &workspace) }?;
    wave.build_dictionaries()?;
    Ok(wave.columns.iter().any(Column::has_outgrown_dictionary))
}

impl Column<'_> {
    /// The bytes that `PLAIN` takes for so many values, of which the byte arrays have so many bytes.
    pub fn plain_bytes(&self, values: u32, string_bytes: u64) -> u64 {
        match self.task.values.form {
            PlainForm::Boolean => values.div_ceil(8).into(),
            PlainForm::ByteArray => u64::from(values) * LENGTH_BYTES as u64 + string_bytes,
            _ => u64::from(values) * u64::from(self.task.values.plain_bytes),
        }
    }

    fn tries_dictionary(&self) -> bool {
        let piece = self.piece.1;
        self.role == Role::Values
            && piece.starts_chunk
            && piece.leaf.settings.tries_dictionary
            && self.task.values.form != PlainForm::Boolean
            && self.task.value_count > 0
    }

    fn dictionary_bytes(&self) -> u64 {
        self.plain_bytes(self.task.distinct_count, self.task.distinct_bytes)
    }

    fn has_outgrown_dictionary(&self) -> bool {
        self.task.distinct_count > self.task.max_distinct
            || self.dictionary_bytes() > self.piece.1.leaf.settings.dictionary_bytes
    }

    fn gains_from_dictionary(&self) -> bool {
        let task = &self.task;
        let indices = u64::from(task.value_count) * u64::from(index_bits(task.distinct_count)) / 8;
        let plain = self.plain_bytes(task.value_count, self.string_bytes.into());
        !self.has_outgrown_dictionary() && self.dictionary_bytes() + indices < plain
    }
}

impl Wave<'_> {
    /// Gives the columns that get one the role [`Role::BuiltIndices`].
    pub fn build_dictionaries(&mut self) -> Result<()> {
        let (mut places, mut all_places) = (self.places(|column| column.tries_dictionary()), 0);
        for &place in &places {
            let column = &mut self.columns[place];
            let settings = &column.piece.1.leaf.settings;
            let most =
                max_distinct(settings, column.plain_bytes(1, 0), column.task.value_count.into());
            column.task.max_distinct = most as u32;
            column.task.max_distinct_bytes = settings.dictionary_bytes as u32;
            column.task.table_mask = (table_places(most) - 1) as u32;
            all_places += table_places(most);
        }
        if places.is_empty() {
            return Ok(());
        }
        let tables = self.workspace.temporary::<u32>(all_places)?;
        let mut next_table = tables;
        for &place in &places {
            let indices = self.numbers_if(true, self.columns[place].task.value_count)?;
            let task = &mut self.columns[place].task;
            (task.firsts, task.indices) = (next_table, indices);
            next_table = next_table.add(task.table_mask as usize + 1);
        }
        let (stream, values) = (self.workspace.stream, |column: &Column| column.task.value_count);
        let table = self.table(&places, values);
        // SAFETY: the tables and the indices have just been sized, and the tables start empty.
        let hashed = unsafe {
            stream.zero(tables.0, next_table.0 - tables.0)?;
            let args = table.send(stream)?;
            stream.launch(kernel::hash_first_values, places.len() as u32, &args)?;
            stream.launch(kernel::hash_values, table.blocks(), &args)?;
            stream.fetch(args.tasks, places.len())
        }?;
        for (&place, task) in places.iter().zip(hashed) {
            self.columns[place].task = task;
        }
        places.retain(|&place| self.columns[place].gains_from_dictionary());
        if places.is_empty() {
            return Ok(());
        }
        for &place in &places {
            let own = self.columns[place].task;
            let arrays = (
                self.numbers_if(true, own.value_count)?,
                self.numbers_if(true, own.distinct_count)?,
            );
            let Column { task, role, .. } = &mut self.columns[place];
            ((task.distinct_before, task.distinct_slots), *role) = (arrays, Role::BuiltIndices);
        }
        let table = self.table(&places, values);
        let flags = table.tasks.iter().map(|task| (task.distinct_before, task.value_count));
        // SAFETY: these columns' hashing did not stop, so each value has its place, and the distinct
        // ones are as many as were counted.
        unsafe {
            let args = table.send(stream)?;
            stream.launch(kernel::mark_first_values, table.blocks(), &args)?;
            prefix_sums(flags, self.workspace)?;
            Ok(stream.launch(kernel::number_values, table.blocks(), &args)?)
        }
    }
}
