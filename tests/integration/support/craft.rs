//! Files of one column, built byte by byte, for what the `parquet` crate will not write.

use std::sync::Arc;

use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnChunkMetaDataBuilder, FileMetaData, ParquetMetaData,
    ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use tempfile::TempPath;

use super::compress::varint;

pub fn zigzag(value: i64) -> Vec<u8> {
    varint((value << 1 ^ value >> 63) as u64)
}

/// Thrift `i32` fields, numbered from 1.
fn integers(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|&value| [vec![0x15], zigzag(value as i64)].concat()).collect()
}

#[derive(Debug, Clone)]
pub struct Page {
    page_type: usize,
    /// The id of the type's own header, and its fields.
    details: (u8, Vec<u8>),
    values: usize,
    rows: usize,
    stored: Vec<u8>,
    uncompressed_bytes: usize,
}

impl Page {
    fn new(page_type: usize, details: (u8, Vec<u8>), rows: usize, body: &[u8]) -> Self {
        Self {
            page_type,
            details,
            values: rows,
            rows,
            stored: body.to_vec(),
            uncompressed_bytes: body.len(),
        }
    }

    pub fn dictionary(entries: usize, body: &[u8]) -> Self {
        Self::new(2, (7, integers(&[entries, 0])), 0, body)
    }

    pub fn v1(rows: usize, encoding: Encoding, body: &[u8]) -> Self {
        Self::v1_with_levels(rows, encoding, Encoding::RLE as usize, body)
    }

    pub fn v1_with_levels(rows: usize, encoding: Encoding, levels: usize, body: &[u8]) -> Self {
        Self::new(0, (5, integers(&[rows, encoding as usize, levels, levels])), rows, body)
    }

    /// `values` are stored as they are given, whatever `is_compressed` says.
    pub fn v2(
        rows: usize,
        encoding: Encoding,
        levels: &[u8],
        values: &[u8],
        is_compressed: bool,
    ) -> Self {
        let fields = [
            integers(&[rows, 0, rows, encoding as usize, levels.len(), 0]),
            vec![if is_compressed { 0x11 } else { 0x12 }],
        ];
        Self::new(3, (8, fields.concat()), rows, &[levels, values].concat())
    }

    /// Any bytes in the place of a header and its page.
    pub fn raw(rows: usize, bytes: &[u8]) -> Self {
        Self::new(0, (0, Vec::new()), rows, bytes)
    }

    /// For a repeated column, in which not every value starts a row.
    pub fn starting_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    /// Replaces the stored bytes, and keeps the declared size.
    pub fn stored_as(self, stored: Vec<u8>) -> Self {
        Self { stored, ..self }
    }

    fn bytes(&self) -> Vec<u8> {
        let (id @ 1.., fields) = &self.details else { return self.stored.clone() };
        let sizes = integers(&[self.page_type, self.uncompressed_bytes, self.stored.len()]);
        [&sizes[..], &[(id - 3) << 4 | 12], fields, &[0, 0], &self.stored].concat()
    }
}

/// `column` is in the schema language, such as `optional int32 x`.
pub fn file(column: &str, compression: Compression, pages: &[Page]) -> TempPath {
    file_with(column, pages, |chunk| chunk.set_compression(compression))
}

pub fn file_with(
    column: &str,
    pages: &[Page],
    change: impl Fn(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder,
) -> TempPath {
    let end = if column.ends_with('}') { "" } else { ";" };
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(
        parse_message_type(&format!("message m {{ {column}{end} }}")).unwrap(),
    )));
    let mut bytes: Vec<u8> =
        b"PAR1".iter().copied().chain(pages.iter().flat_map(Page::bytes)).collect();
    let rows = pages.iter().map(|page| page.rows as i64).sum();
    let chunk = ColumnChunkMetaData::builder(schema.column(0))
        .set_num_values(pages.iter().map(|page| page.values as i64).sum());
    let chunk = chunk.set_data_page_offset(4).set_total_compressed_size(bytes.len() as i64 - 4);
    let chunk = change(chunk).build().unwrap();
    let group = RowGroupMetaData::builder(schema.clone())
        .set_num_rows(rows)
        .set_column_metadata(vec![chunk])
        .build()
        .unwrap();
    let metadata =
        ParquetMetaData::new(FileMetaData::new(1, rows, None, None, schema, None), vec![group]);
    ParquetMetaDataWriter::new(&mut bytes, &metadata).finish().unwrap();
    super::files::save(&bytes)
}

/// A run of one value of up to eight bits.
pub fn run(count: u64, value: u8) -> Vec<u8> {
    [varint(count << 1), vec![value]].concat()
}

/// After its length in four bytes, as V1 levels and PLAIN byte arrays are.
pub fn prefixed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}
