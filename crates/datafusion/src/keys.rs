//! Finds the columns that can cross the link as the keys of their stored dictionaries.

use std::collections::BTreeSet;

use pagelift::internal::StoredScan;
use pagelift::parquet::basic::Encoding;
use pagelift::parquet::file::metadata::ColumnChunkMetaData;

/// A dictionary crosses too, and is widened whole, however few rows pass the filter.
const MIN_ROWS_PER_DICTIONARY_BYTE: u64 = 8;
/// A batch with dictionaries ends with its row group, so smaller ones would cost more launches.
const MIN_GROUP_ROWS: u64 = 1 << 18;

/// The top-level columns of a read of one file that have a small dictionary, and no other values.
pub fn keyed_columns(scan: &StoredScan) -> BTreeSet<String> {
    let (groups, rows): (Vec<_>, Vec<_>) =
        scan.groups().map(|group| (group.index(), group.rows())).unzip();
    let rows = rows.into_iter().fold(0, u64::saturating_add);
    let joins_groups = rows / MIN_GROUP_ROWS + 1 < groups.len() as u64;
    let Some(file) = scan.files().next().filter(|_| !joins_groups) else {
        return BTreeSet::new();
    };
    let is_keyed = |leaf: usize| {
        let bytes = groups.iter().try_fold(0u64, |sum, &group| {
            sum.checked_add(dictionary_bytes(file.metadata.row_group(group).column(leaf))?)
        });
        bytes.is_some_and(|bytes| bytes <= rows / MIN_ROWS_PER_DICTIONARY_BYTE)
    };
    let leaves = file.metadata.file_metadata().schema_descr().columns().iter().enumerate();
    let keyed = leaves.filter(|(leaf, column)| column.path().parts().len() == 1 && is_keyed(*leaf));
    keyed.map(|(_, column)| column.name().to_owned()).collect()
}

/// `None` unless the footer says that all pages use it. If that is untrue, the read is only slower.
fn dictionary_bytes(chunk: &ColumnChunkMetaData) -> Option<u64> {
    let encodings = chunk.page_encoding_stats_mask()?;
    let is_indexed = encodings.is_only(Encoding::RLE_DICTIONARY)
        || encodings.is_only(Encoding::PLAIN_DICTIONARY);
    let bytes = chunk.data_page_offset().checked_sub(chunk.dictionary_page_offset()?)?;
    u64::try_from(bytes).ok().filter(|_| is_indexed)
}

#[cfg(test)]
mod tests {
    use pagelift::{DeviceChoice, Engine};

    use super::*;

    #[test]
    fn only_columns_with_few_values_are_keyed() {
        let engine = Engine::builder().device(DeviceChoice::Cpu).build().unwrap();
        let keyed = keyed_columns(
            &StoredScan::open(&engine.read(["../../datasets/lineitem.parquet"])).unwrap(),
        );
        assert!(keyed.contains("l_shipmode") && keyed.contains("l_discount"), "{keyed:?}");
        assert!(!keyed.contains("l_comment") && !keyed.contains("l_extendedprice"), "{keyed:?}");
    }
}
