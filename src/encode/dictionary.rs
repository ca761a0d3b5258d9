//! Builds a dictionary for each piece whose distinct values are few enough, and take less room.

use super::entries::{Column, Role, Wave};
use crate::abi::encode::PlainForm;
use crate::abi::kernel;
use crate::error::Result;
use crate::format::runs::width_for;

/// A byte array has its length in front.
pub const LENGTH_BYTES: u64 = 4;

/// The bits of an index into a dictionary of so many entries. Some readers take no width of zero.
pub fn index_bits(entries: u32) -> u32 {
    width_for(entries.saturating_sub(1)).max(1)
}

impl Column<'_> {
    /// The bytes that `PLAIN` takes for so many values, of which the byte arrays have so many bytes.
    pub fn plain_bytes(&self, values: u32, string_bytes: u64) -> u64 {
        match self.task.values.form {
            PlainForm::Boolean => values.div_ceil(8).into(),
            PlainForm::ByteArray => u64::from(values) * LENGTH_BYTES + string_bytes,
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

    fn gains_from_dictionary(&self) -> bool {
        let (task, settings) = (&self.task, &self.piece.1.leaf.settings);
        let entries = self.plain_bytes(task.distinct_count, task.distinct_bytes);
        let indices = u64::from(task.value_count) * u64::from(index_bits(task.distinct_count)) / 8;
        task.distinct_count <= task.max_distinct
            && entries <= settings.dictionary_bytes
            && entries + indices < self.plain_bytes(task.value_count, self.string_bytes.into())
    }
}

impl Wave<'_> {
    /// Gives the columns that get one the role [`Role::BuiltIndices`].
    pub fn build_dictionaries(&mut self) -> Result<()> {
        let (mut places, mut table_places) = (self.places(|column| column.tries_dictionary()), 0);
        for &place in &places {
            let column = &mut self.columns[place];
            let fitting =
                column.piece.1.leaf.settings.dictionary_bytes / column.plain_bytes(1, 0).max(1);
            column.task.max_distinct = fitting.min(column.task.value_count.into()) as u32;
            column.task.table_mask = (2 * u64::from(column.task.max_distinct) + 1)
                .next_power_of_two()
                .wrapping_sub(1) as u32;
            table_places += u64::from(column.task.table_mask) + 1;
        }
        if places.is_empty() {
            return Ok(());
        }
        let tables = self.workspace.temporary::<u32>(table_places)?;
        let mut next_table = tables;
        for &place in &places {
            let indices = self.numbers_if(true, self.columns[place].task.value_count)?;
            let task = &mut self.columns[place].task;
            (task.firsts, task.indices) = (next_table, indices);
            next_table = next_table.add(task.table_mask as usize + 1);
        }
        let (stream, values) = (self.workspace.stream, |column: &Column| column.task.value_count);
        // SAFETY: the tables and the indices have just been sized, and the tables start empty.
        unsafe {
            stream.zero(tables.0, next_table.0 - tables.0)?;
            self.run(kernel::hash_values, &places, values)?;
        }
        places.retain(|&place| self.columns[place].gains_from_dictionary());
        for &place in &places {
            let own = self.columns[place].task;
            let arrays = (
                self.numbers_if(true, own.value_count)?,
                self.numbers_if(true, own.distinct_count)?,
            );
            let Column { task, role, .. } = &mut self.columns[place];
            ((task.distinct_before, task.distinct_slots), *role) = (arrays, Role::BuiltIndices);
        }
        let flags = |column: &Column| (column.task.distinct_before, column.task.value_count);
        // SAFETY: these columns' hashing did not stop, so each value has its place, and the distinct
        // ones are as many as were counted.
        unsafe {
            self.table(&places, values).launch(kernel::mark_first_values, stream)?;
            self.sum(&places, flags, |_, _| ())?;
            Ok(self.table(&places, values).launch(kernel::number_values, stream).map(drop)?)
        }
    }
}
