//! Changes footers, to stand in for writers that are not installed.

use std::path::Path;

pub use pagelift::internal::thrift_tree::{Fields, Value, structs};
use pagelift::internal::thrift_tree::{encode, parse};
use tempfile::TempPath;

use super::files::save;

// The ids of fields in parquet.thrift.
pub const SCHEMA: i16 = 2;
pub const KEY_VALUE_METADATA: i16 = 5;
pub const CREATED_BY: i16 = 6;
pub const STATISTICS: i16 = 12;

pub fn footer_of(path: &Path) -> (Vec<u8>, Fields) {
    let mut bytes = std::fs::read(path).unwrap();
    let end = bytes.len() - 8;
    let footer =
        bytes.split_off(end - u32::from_le_bytes(*bytes[end..].first_chunk().unwrap()) as usize);
    (bytes, parse(&footer).unwrap())
}

/// A copy of the file.
pub fn edit_footer(path: &Path, edit: impl FnOnce(&mut Fields)) -> TempPath {
    let (pages, mut footer) = footer_of(path);
    edit(&mut footer);
    save(&with_footer(&pages, &footer))
}

pub fn with_footer(pages: &[u8], footer: &Fields) -> Vec<u8> {
    let footer = encode(footer);
    [pages, &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

pub fn text(text: &str) -> Value {
    Value::Binary(text.into())
}

pub fn written_by(path: &Path, writer: &str) -> TempPath {
    edit_footer(path, |footer| drop(footer.insert(CREATED_BY, text(writer))))
}

/// The `ColumnMetaData` of each chunk.
pub fn chunks(footer: &mut Fields) -> impl Iterator<Item = &mut Fields> {
    let chunks = structs(footer, 4).flat_map(|group| structs(group, 1));
    chunks.map(|chunk| chunk.get_mut(&3).unwrap().fields().unwrap())
}

/// The last element of the schema.
pub fn last_leaf(footer: &mut Fields) -> &mut Fields {
    structs(footer, SCHEMA).last().unwrap()
}
