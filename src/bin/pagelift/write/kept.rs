//! What both writers keep of a file's layout, by its footer.

use anyhow::{Context, Result};
use pagelift::internal::field_ids::file_meta_data::KEY_VALUE_METADATA;
use pagelift::internal::thrift_tree::{self, Value};
use pagelift::internal::{StoredFile, StoredGroup};
use pagelift::parquet::basic::{Compression, Encoding};
use pagelift::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData, SortingColumn};

use crate::layout::{CodecChoice, Layout};

/// These say something about a column's values, so they are kept.
const CHOSEN_ENCODINGS: [Encoding; 5] = [
    Encoding::DELTA_BINARY_PACKED,
    Encoding::DELTA_BYTE_ARRAY,
    Encoding::DELTA_LENGTH_BYTE_ARRAY,
    Encoding::BYTE_STREAM_SPLIT,
    Encoding::ALP,
];

/// The first rows of a row group: at least one.
#[derive(Debug, Clone)]
pub struct Part {
    pub group: StoredGroup,
    pub rows: u64,
}

/// What any chunk of a leaf has.
#[derive(Debug, Clone, Copy)]
pub struct KeptColumn {
    pub encoding: Option<Encoding>,
    pub has_dictionary: bool,
    pub has_bloom_filter: bool,
}

/// Those that have rows.
pub fn filled_groups(file: &ParquetMetaData) -> impl Iterator<Item = &RowGroupMetaData> {
    file.row_groups().iter().filter(|group| group.num_rows() > 0)
}

pub fn kept_column(file: &ParquetMetaData, leaf: usize) -> KeptColumn {
    let chunks = || filled_groups(file).map(|group| group.column(leaf));
    let has = |wanted| chunks().any(|chunk| chunk.encodings().any(|own| own == wanted));
    KeptColumn {
        encoding: CHOSEN_ENCODINGS.into_iter().find(|&encoding| has(encoding)),
        has_dictionary: has(Encoding::RLE_DICTIONARY) || has(Encoding::PLAIN_DICTIONARY),
        has_bloom_filter: chunks().any(|chunk| chunk.bloom_filter_offset().is_some()),
    }
}

/// The layout's codec, or else that of a chunk.
pub fn kept_codec(layout: Layout, stored: Compression) -> Result<CodecChoice> {
    let unwritable = || format!("{stored} is not written; choose a codec with --codec");
    layout.codec.or(CodecChoice::like(stored)).with_context(unwritable)
}

/// Sorted row groups need not be sorted once they are joined.
pub fn kept_sorting(file: &ParquetMetaData, layout: Layout) -> Option<Vec<SortingColumn>> {
    let first = filled_groups(file).next()?.sorting_columns();
    let is_kept = layout.group_rows.is_none()
        && filled_groups(file).all(|group| group.sorting_columns() == first);
    first.filter(|_| is_kept).cloned()
}

/// The key-value metadata byte for byte, since the `parquet` crate holds only text.
pub fn kept_metadata(file: StoredFile) -> Result<Option<Value>> {
    let entries =
        thrift_tree::parse(&file.footer()?).and_then(|mut own| own.remove(&KEY_VALUE_METADATA));
    Ok(entries.filter(|entries| matches!(entries, Value::List(_))))
}
