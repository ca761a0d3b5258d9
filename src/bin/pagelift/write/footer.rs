//! Makes a footer of the `parquet` crate one that deployed readers take.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use pagelift::internal::field_ids::column_chunk::{COLUMN_INDEX, META_DATA};
use pagelift::internal::field_ids::column_meta_data::{NUM_VALUES, STATISTICS, TYPE};
use pagelift::internal::field_ids::file_meta_data::{KEY_VALUE_METADATA, ROW_GROUPS};
use pagelift::internal::field_ids::row_group::COLUMNS;
use pagelift::internal::field_ids::statistics::{NAN_COUNT, NULL_COUNT};
use pagelift::internal::thrift_tree::{self, Fields, Value, structs};
use pagelift::write::declare_type_orders;

const INT96: i64 = 3;
/// The footer's length, then the magic number.
const TRAILER_BYTES: u64 = 8;

/// Changes the footer of a complete file. Any `entries` replace its key-value metadata.
pub fn finish_footer(file: &File, entries: Option<Value>) -> Result<()> {
    let (end, mut length) = (file.metadata()?.len() - TRAILER_BYTES, [0; 4]);
    file.read_exact_at(&mut length, end)?;
    let mut encoded = vec![0; u32::from_le_bytes(length) as usize];
    let start = end - encoded.len() as u64;
    file.read_exact_at(&mut encoded, start)?;

    let mut footer =
        thrift_tree::parse(&encoded).context("the footer that was written is invalid")?;
    declare_type_orders(&mut footer);
    for chunk in structs(&mut footer, ROW_GROUPS).flat_map(|group| structs(group, COLUMNS)) {
        keep_type_ordered_bounds(chunk);
    }
    footer.extend(entries.map(|entries| (KEY_VALUE_METADATA, entries)));

    let mut encoded = thrift_tree::encode(&footer);
    encoded.extend(u32::try_from(encoded.len())?.to_le_bytes());
    encoded.extend(b"PAR1");
    file.write_all_at(&encoded, start)?;
    Ok(file.set_len(start + encoded.len() as u64)?)
}

/// In the order of their type, INT96 values have no bounds, and NaN is never one. The crate only
/// makes it one where there is nothing else.
fn keep_type_ordered_bounds(chunk: &mut Fields) -> Option<()> {
    let integer = |fields: &Fields, id| fields.get(&id).and_then(Value::integer).unwrap_or(0);
    let metadata = chunk.get_mut(&META_DATA)?.fields()?;
    let (is_int96, values) = (integer(metadata, TYPE) == INT96, integer(metadata, NUM_VALUES));
    let statistics = metadata.get_mut(&STATISTICS)?.fields()?;
    let nans = integer(statistics, NAN_COUNT);
    if is_int96 || (nans > 0 && nans + integer(statistics, NULL_COUNT) == values) {
        statistics.retain(|id, _| [NULL_COUNT, NAN_COUNT].contains(id));
    }
    // A column index must have bounds for every page with values.
    if is_int96 || nans > 0 {
        chunk.retain(|id, _| !COLUMN_INDEX.contains(id));
    }
    Some(())
}
