//! The page headers and the metadata of a column chunk, in the structs of parquet.thrift.

use std::collections::BTreeMap;
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, PageType};
use parquet::bloom_filter::Sbbf;

use super::statistics::{PageSummary, column_index, statistics};
use crate::encode::{EncodedPage, Leaf};
use crate::format::field_ids::{self, offset_index, page_encoding_stats, page_location};
use crate::format::thrift_tree::{self, Fields, Value};

/// Thrift's `PageHeader` of a V1 data page with values in this encoding, or else of a dictionary page.
pub fn page_header(
    encoding: Option<Encoding>,
    entries: u32,
    uncompressed_bytes: u32,
    body: &[u8],
    has_crc: bool,
) -> Vec<u8> {
    use field_ids::data_page_header::{ENCODING, LEVEL_ENCODINGS, NUM_VALUES};
    use field_ids::page_header::*;

    let (kind, values) = kind_of(encoding);
    let mut details =
        Fields::from([(NUM_VALUES, Value::I32(entries as i32)), (ENCODING, Value::I32(values))]);
    if encoding.is_some() {
        details.extend(LEVEL_ENCODINGS.map(|id| (id, Value::I32(Encoding::RLE as i32))));
    }
    let mut header = Fields::from([
        (TYPE, Value::I32(kind)),
        (UNCOMPRESSED_PAGE_SIZE, Value::I32(uncompressed_bytes as i32)),
        (COMPRESSED_PAGE_SIZE, Value::I32(body.len() as i32)),
        (encoding.map_or(DICTIONARY_PAGE_HEADER, |_| DATA_PAGE_HEADER), Value::Struct(details)),
    ]);
    header.extend(has_crc.then(|| (CRC, Value::I32(crc32fast::hash(body).cast_signed()))));
    thrift_tree::encode(&header)
}

/// The numbers of a page's `PageType` and of its `Encoding`.
fn kind_of(encoding: Option<Encoding>) -> (i32, i32) {
    match encoding {
        Some(encoding) => (PageType::DATA_PAGE as i32, encoding as i32),
        None => (PageType::DICTIONARY_PAGE as i32, Encoding::PLAIN as i32),
    }
}

/// The number of its `CompressionCodec`.
fn codec_number(compression: Compression) -> i32 {
    match compression {
        Compression::UNCOMPRESSED => 0,
        Compression::SNAPPY => 1,
        Compression::GZIP(_) => 2,
        Compression::LZO => 3,
        Compression::BROTLI(_) => 4,
        Compression::LZ4 => 5,
        Compression::ZSTD(_) => 6,
        Compression::LZ4_RAW => 7,
    }
}

/// A chunk whose pages are being written.
#[derive(Debug)]
pub struct Chunk {
    pub leaf: Arc<Leaf>,
    /// Its place among the file's leaves.
    pub number: usize,
    pub bloom: Option<Sbbf>,
    /// Where it starts in its file, and its bytes there and without compression.
    pub start: u64,
    pub stored_bytes: u64,
    pub uncompressed_bytes: u64,
    entries: i64,
    rows: i64,
    /// How many pages have each type and encoding.
    kinds: BTreeMap<(i32, i32), i32>,
    summaries: Vec<PageSummary>,
    /// Each data page's `PageLocation`, and where the first is.
    locations: Vec<Value>,
    first_data_page: Option<u64>,
}

impl Chunk {
    pub fn new(leaf: Arc<Leaf>, number: usize, start: u64) -> Self {
        Self {
            leaf,
            number,
            bloom: None,
            start,
            stored_bytes: 0,
            uncompressed_bytes: 0,
            entries: 0,
            rows: 0,
            kinds: BTreeMap::new(),
            summaries: Vec::new(),
            locations: Vec::new(),
            first_data_page: None,
        }
    }

    /// Notes a page that has been written after the others, with a header of so many bytes.
    pub fn add(&mut self, page: EncodedPage, header_bytes: usize) {
        let (offset, bytes) = (self.start + self.stored_bytes, header_bytes + page.body.len());
        self.stored_bytes += bytes as u64;
        self.uncompressed_bytes += header_bytes as u64 + u64::from(page.uncompressed_bytes);
        *self.kinds.entry(kind_of(page.encoding)).or_default() += 1;
        if page.encoding.is_some() {
            self.first_data_page.get_or_insert(offset);
            let location = [
                (page_location::OFFSET, Value::I64(offset as i64)),
                (page_location::COMPRESSED_PAGE_SIZE, Value::I32(bytes as i32)),
                (page_location::FIRST_ROW_INDEX, Value::I64(self.rows)),
            ];
            self.locations.push(Value::structure(location));
            self.entries += i64::from(page.entries);
            self.rows += i64::from(page.rows);
            self.summaries.push(page.into());
        }
    }

    /// Thrift's `ColumnIndex` and `OffsetIndex`, encoded, where it has them.
    pub fn indexes(&self) -> [Option<Vec<u8>>; 2] {
        let by_page =
            self.leaf.settings.has_statistics.then(|| column_index(&self.leaf, &self.summaries));
        let offsets =
            Fields::from([(offset_index::PAGE_LOCATIONS, Value::List(self.locations.clone()))]);
        [by_page.flatten(), Some(offsets)].map(|index| index.as_ref().map(thrift_tree::encode))
    }

    /// Thrift's `ColumnMetaData`. `bloom` is where its bloom filter starts, and its bytes.
    pub fn metadata(&self, bloom: Option<(u64, u64)>) -> Fields {
        use field_ids::column_meta_data::*;

        let (stored, settings) = (&self.leaf.stored, &self.leaf.settings);
        let mut encodings = Vec::from_iter(
            self.kinds.keys().map(|(_, encoding)| *encoding).chain([Encoding::RLE as i32]),
        );
        encodings.sort_unstable();
        encodings.dedup();
        let counts = self.kinds.iter().map(|(&(kind, encoding), &pages)| {
            Value::structure([
                (page_encoding_stats::PAGE_TYPE, Value::I32(kind)),
                (page_encoding_stats::ENCODING, Value::I32(encoding)),
                (page_encoding_stats::COUNT, Value::I32(pages)),
            ])
        });
        let names = stored.path().parts().iter().map(|name| Value::Binary(name.clone().into()));
        let first_data_page = self.first_data_page.unwrap_or(self.start);
        let mut fields = Fields::from([
            (TYPE, Value::I32(stored.physical_type() as i32)),
            (ENCODINGS, Value::List(encodings.into_iter().map(Value::I32).collect())),
            (PATH_IN_SCHEMA, Value::List(names.collect())),
            (CODEC, Value::I32(codec_number(settings.compression))),
            (NUM_VALUES, Value::I64(self.entries)),
            (TOTAL_UNCOMPRESSED_SIZE, Value::I64(self.uncompressed_bytes as i64)),
            (TOTAL_COMPRESSED_SIZE, Value::I64(self.stored_bytes as i64)),
            (DATA_PAGE_OFFSET, Value::I64(first_data_page as i64)),
            (ENCODING_STATS, Value::List(counts.collect())),
        ]);
        fields.extend(
            (first_data_page > self.start)
                .then_some((DICTIONARY_PAGE_OFFSET, Value::I64(self.start as i64))),
        );
        fields.extend(
            settings
                .has_statistics
                .then(|| (STATISTICS, Value::Struct(statistics(&self.leaf, &self.summaries)))),
        );
        if let Some((start, bytes)) = bloom {
            fields.extend([
                (BLOOM_FILTER[0], Value::I64(start as i64)),
                (BLOOM_FILTER[1], Value::I32(bytes as i32)),
            ]);
        }
        fields
    }
}
