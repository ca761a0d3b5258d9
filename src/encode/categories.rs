//! Keeps a dictionary that readers take for a list of categories. The `parquet` crate would list
//! only the values that occur, in the order in which it meets them.
#![allow(missing_docs, reason = "not public API")]

use std::collections::HashMap;

use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::column::page::Page;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::dictionary::index_bits;
use crate::format::LENGTH_BYTES;
use crate::format::runs::{Runs, width_for};

pub struct Categories {
    column: ColumnDescPtr,
    /// In their order, each as `PLAIN` stores it.
    entries: Vec<Bytes>,
    /// For each entry of the crate's own dictionary, its place among those.
    places: Vec<u32>,
}

impl Categories {
    pub fn new(column: ColumnDescPtr, entries: Vec<Bytes>) -> Self {
        Self { column, entries, places: Vec::new() }
    }

    /// The body and the entries of the page to write in place of one of the crate's, which come in order.
    pub fn restate(&mut self, theirs: &Page) -> Option<(Vec<u8>, u32)> {
        if theirs.is_data_page() {
            return Some((self.renumber(theirs)?, theirs.num_values()));
        }
        self.dictionary(theirs)
    }

    fn dictionary(&mut self, theirs: &Page) -> Option<(Vec<u8>, u32)> {
        let places: HashMap<_, _> = self.entries.iter().zip(0..).collect();
        let theirs = split_entries(&self.column, theirs)?;
        self.places =
            theirs.iter().map(|entry| places.get(entry).copied()).collect::<Option<_>>()?;
        Some((self.entries.concat(), self.entries.len() as u32))
    }

    /// The body of one of the crate's V1 data pages, with indices into that dictionary.
    fn renumber(&self, page: &Page) -> Option<Vec<u8>> {
        let (body, (_, count, rest)) = (page.buffer(), count_levels(&self.column, page)?);
        let (&old_width, indices) = rest.split_first()?;
        let width = index_bits(self.entries.len() as u32);
        let place = |index| self.places.get(index as usize).copied().unwrap_or(0);
        let indices = Runs::new(indices, old_width.into(), count.into())?.map(width, place);
        Some([&body[..body.len() - rest.len()], &[width as u8], &indices].concat())
    }
}

/// The rows and the values of a V1 data page, and its bytes after the levels.
pub fn count_levels<'a>(column: &ColumnDescriptor, page: &'a Page) -> Option<(u32, u32, &'a [u8])> {
    let (mut rest, entries) = (&page.buffer()[..], page.num_values());
    let mut count_of = |level: i16, most: i16| {
        if most == 0 {
            return Some(entries);
        }
        let levels = &cut_prefixed(&mut rest)?[LENGTH_BYTES..];
        let runs = Runs::new(levels, width_for(most as u32), entries.into())?;
        runs.count_of(level as u32, most as u32).map(|count| count as u32)
    };
    let rows = count_of(0, column.max_rep_level())?;
    let values = count_of(column.max_def_level(), column.max_def_level())?;
    Some((rows, values, rest))
}

/// Takes bytes off the front that start with their length, which they keep.
fn cut_prefixed<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
    rest.split_off(..LENGTH_BYTES + length)
}

/// Of a dictionary page that has no bytes after its entries, unless they are byte arrays.
pub fn split_entries(column: &ColumnDescriptor, page: &Page) -> Option<Vec<Bytes>> {
    let (body, count) = (page.buffer(), page.num_values() as usize);
    let (mut rest, stride) = (&body[..], body.len() / count.max(1));
    let next = |_| {
        let entry = match column.physical_type() {
            Physical::BYTE_ARRAY => cut_prefixed(&mut rest)?,
            // Some writers put a length in front of these too.
            Physical::FIXED_LEN_BYTE_ARRAY => rest
                .split_off(..stride)?
                .get(stride.checked_sub(column.type_length() as usize)?..)?,
            _ => rest.split_off(..stride)?,
        };
        Some(body.slice_ref(entry))
    };
    (0..count).map(next).collect()
}
