//! The scratch budget to recommend, once a unit has found the present one too small.
//!
//! The page headers of local files tell exactly. Remote files are not fetched for it, so each of their
//! chunks is taken to be one page.

use std::sync::Arc;

use arrow::datatypes::DataType;
use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;

use super::opening::Scans;
use super::selecting::WAVE_DIVISOR;
use crate::codec::Checksums;
use crate::decode::ipc::{MessageDecoder, MessagePlan};
use crate::decode::largest_demand;
use crate::error::{Error, Location, Result};
use crate::filter::Predicate;
use crate::scan::ipc::ArrayPlan;
use crate::scan::{Chunk, Leaf, Page, RowGroup, Scan};
use crate::schema::{Slots, tree};
use crate::select::{COLUMN_BYTES, program_bytes};

/// A value is decoded into a part, which may be joined to others, and then spread over null lists.
const COPIES: u64 = 3;
/// More than a slot of any width that is not a fixed-size binary value's.
const SLOT_BYTES: u64 = 32;
/// More than the descriptors of a wave of one page.
const WAVE_BYTES: u64 = 16 << 10;
/// An IPC buffer needs its stored size and a fifth of its own, so this allows for a ratio of 15.
const MESSAGE_FACTOR: u64 = 4;

/// A budget that works for the whole read, as a [`Error::BudgetTooSmall`]. Other errors stay.
pub fn advise(error: Error, scans: &Scans, budget: u64, checksums: Checksums) -> Error {
    let mut largest = match error {
        Error::BudgetTooSmall { location, needed, .. } => Some((needed, location)),
        Error::OutOfRoom => None,
        other => return other,
    };
    let mut keep_larger = |demand: Option<(u64, Box<Location>)>| {
        if demand.as_ref().map(|demand| demand.0) > largest.as_ref().map(|most| most.0) {
            largest = demand;
        }
    };
    let (scan, all) = (&scans.first, scans.all());
    let selects_rows = all.clone().any(|scan| scan.selects_rows());
    // What a filter needs for one row, beside the pages.
    let (mut row_bytes, mut unseen_bytes) = (0, 0);
    for (scan, group) in
        all.clone().flat_map(|scan| scan.row_groups().map(move |group| (scan, group)))
    {
        let is_remote = group.file.file.source.is_remote();
        keep_larger(if is_remote {
            footer_demand(&group)
        } else {
            largest_demand(&group, selects_rows).ok().flatten()
        });
        row_bytes = row_bytes.max(parquet_row_bytes(scan, &group).unwrap_or(0));
    }
    for (file, schema) in all.clone().flat_map(|scan| scan.ipc_files()) {
        if file.source.is_remote() {
            let most_bytes =
                file.messages().map(|(message, _)| message.body_bytes()).max().unwrap_or(0);
            unseen_bytes = unseen_bytes
                .max(MESSAGE_FACTOR * most_bytes + WAVE_BYTES * schema.fields().len() as u64);
            continue;
        }
        let plans = file
            .messages()
            .map(|(message, dictionary)| MessagePlan::new(file, message, dictionary, schema));
        for plan in plans.flatten() {
            row_bytes = row_bytes.max(plan.columns.iter().map(ipc_row_bytes).sum());
            keep_larger(MessageDecoder::plan(vec![plan], checksums, budget).largest_demand());
        }
    }
    let (mut needed, location) = largest.unwrap_or_else(|| {
        let (file, column) = (scan.files[0].file.path().into(), scan.columns.first());
        let column = column.map(|column| column.field().name().clone()).unwrap_or_default();
        (0, Box::new(Location { file, row_group: 0, column, page: None }))
    });
    needed = needed.max(unseen_bytes);
    if selects_rows {
        let made = all
            .map(|scan| (0..scan.columns.len()).map(|column| made_row_bytes(scan, column)).sum());
        let made: u64 = made.max().unwrap_or(0);
        let room =
            row_bytes + made + scan.predicate.as_ref().map_or(0, program_bytes) + COLUMN_BYTES;
        needed = WAVE_DIVISOR * needed.max(room);
    }
    // Only its pages tell how long a list is, so one can be longer than was assumed.
    Error::BudgetTooSmall {
        location,
        budget,
        needed: if needed > budget { needed } else { 4 * budget },
    }
}

/// The most that the pages of a chunk can have.
struct PageSizes {
    bytes: u64,
    values: u64,
    entries: u64,
    entry_bytes: u64,
}

impl PageSizes {
    fn of_chunk(chunk: &Chunk) -> Self {
        let most = |size: fn(&Page) -> u32| chunk.pages.iter().map(size).max().unwrap_or(0).into();
        Self {
            bytes: most(|page| page.header.uncompressed_bytes),
            values: most(|page| page.header.values),
            entries: chunk.dictionary.map_or(0, |page| page.header.values.into()),
            entry_bytes: chunk.dictionary.map_or(0, |page| page.header.uncompressed_bytes.into()),
        }
    }

    fn of_footer(chunk: &ColumnChunkMetaData) -> Self {
        let [bytes, values] = [chunk.uncompressed_size(), chunk.num_values()]
            .map(|size| size.clamp(0, u32::MAX.into()) as u64);
        Self { bytes, values, entries: values, entry_bytes: bytes }
    }
}

fn footer_demand(group: &RowGroup) -> Option<(u64, Box<Location>)> {
    let (file, leaves) =
        (&group.file.file, group.file.columns.iter().flat_map(|column| &column.leaves));
    let demands =
        leaves.map(|leaf| file.metadata().row_group(group.index).column(leaf.index)).map(|chunk| {
            let PageSizes { bytes, values, .. } = PageSizes::of_footer(chunk);
            let value_bytes = SLOT_BYTES + chunk.column_descr().type_length().max(0) as u64;
            // The page is there as stored and decompressed, and zstd needs a fifth more.
            (WAVE_BYTES + 5 * bytes / 2 + values * value_bytes, chunk)
        });
    let (needed, chunk) = demands.max_by_key(|(bytes, _)| *bytes)?;
    let (file, column) = (file.path().into(), chunk.column_path().string());
    Some((needed, Box::new(Location { file, row_group: group.index, column, page: None })))
}

/// The filter's columns are on the device together, and the others one at a time.
fn parquet_row_bytes(scan: &Scan, group: &Arc<RowGroup>) -> Result<u64> {
    let of_column = |place: usize| {
        let (file, mut bytes) = (&group.file.file, 0u64);
        for (number, leaf) in group.file.columns[place].leaves.iter().enumerate() {
            let chunk = file.metadata().row_group(group.index).column(leaf.index);
            let pages = if file.source.is_remote() {
                PageSizes::of_footer(chunk)
            } else {
                PageSizes::of_chunk(&group.chunks(place)?[number])
            };
            bytes = bytes.saturating_add(leaf_row_bytes(leaf, chunk, group.rows, pages));
        }
        Ok(bytes)
    };
    let columns: Vec<u64> = (0..group.file.columns.len()).map(of_column).collect::<Result<_>>()?;
    let tested = scan.predicate.as_ref().map(Predicate::columns).unwrap_or_default();
    let tested = scan.places(&tested, group.file_number).into_iter().map(|place| columns[place]);
    let together = tested.fold(0, u64::saturating_add);
    Ok(columns.into_iter().fold(together, u64::max).min(u64::MAX >> 8))
}

/// A flat value lies in one page. A list is taken to fill two at most, or twice the average.
fn leaf_row_bytes(leaf: &Leaf, metadata: &ColumnChunkMetaData, rows: u64, pages: PageSizes) -> u64 {
    let PageSizes { bytes: page_bytes, values: page_values, entries, entry_bytes } = pages;
    let (mut values, mut text_bytes) = (1, entry_bytes.max(page_bytes));
    if metadata.column_descr().max_rep_level() > 0 {
        let all = metadata.num_values().max(0) as u64;
        values = (2 * (all / rows).max(page_values)).min(all).max(leaf.fixed_items().0);
        let own_bytes = (metadata.uncompressed_size().max(0) as u64 / rows).max(page_bytes);
        text_bytes = text_bytes
            .max(own_bytes.saturating_mul(2))
            .max(values.saturating_mul(entry_bytes / entries.max(1)));
    }
    if matches!(leaf.path[leaf.path.len() - 1].data_type(), DataType::Dictionary(..)) {
        values = values.saturating_add(entries);
    }
    let width = SLOT_BYTES.max(metadata.column_descr().type_length().max(0) as u64);
    let text_bytes = if metadata.column_type() == Physical::BYTE_ARRAY { text_bytes } else { 0 };
    let bytes = values.saturating_mul(width).saturating_add(text_bytes);
    bytes.saturating_mul(COPIES).saturating_add(2 * COLUMN_BYTES * leaf.path.len() as u64)
}

/// The arrays are output already, so a row needs only masks for its items, and its runs.
fn ipc_row_bytes(column: &ArrayPlan) -> u64 {
    let of_array = |array: &ArrayPlan| {
        let own = match array.field.data_type() {
            DataType::RunEndEncoded(..) => array.all_buffers().map(|buffer| buffer.bytes).sum(),
            DataType::Struct(_) => 0,
            _ => array.children.iter().map(|items| items.len / 2).fold(0, u64::saturating_add),
        };
        (2 * COLUMN_BYTES + 8 * array.buffers.len() as u64).saturating_add(own)
    };
    column.all_arrays().into_iter().map(of_array).fold(0, u64::saturating_add).min(1 << 40)
}

/// For a column that is made or cast for some file.
fn made_row_bytes(scan: &Scan, column: usize) -> u64 {
    fn null_bytes(data_type: &DataType, len: u64) -> u64 {
        let items = len.saturating_mul(Slots::child_rows(data_type).unwrap_or(0));
        let own = Slots::of(data_type).into_iter().map(|slots| slots.bytes(len));
        let children =
            tree::children(data_type).iter().map(|child| null_bytes(child.data_type(), items));
        own.chain(children).fold(COLUMN_BYTES.saturating_add(len), u64::saturating_add).min(1 << 40)
    }
    if scan.distinct_files().all(|file| scan.is_as_decoded(column, file)) {
        return 0;
    }
    let constants = (0..scan.files.len()).filter_map(|file| scan.constant(column, file));
    let constant_bytes = constants.map(|value| value.get_buffer_memory_size()).max().unwrap_or(0);
    2 * (null_bytes(scan.columns[column].field().data_type(), 1) + constant_bytes as u64)
}
