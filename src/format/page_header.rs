//! `PageHeader` of parquet.thrift. The `parquet` crate keeps its own parser private.

use super::thrift::{Kind, Parsed, Reader, ThriftError};

/// The values of `Encoding`.
pub mod encoding {
    pub const PLAIN: u32 = 0;
    pub const PLAIN_DICTIONARY: u32 = 2;
    pub const RLE: u32 = 3;
    pub const BIT_PACKED: u32 = 4;
    pub const DELTA_BINARY_PACKED: u32 = 5;
    pub const DELTA_LENGTH_BYTE_ARRAY: u32 = 6;
    pub const DELTA_BYTE_ARRAY: u32 = 7;
    pub const RLE_DICTIONARY: u32 = 8;
    pub const BYTE_STREAM_SPLIT: u32 = 9;
    pub const ALP: u32 = 10;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageKind {
    Dictionary,
    V1 {
        repetition_encoding: u32,
        definition_encoding: u32,
    },
    V2 {
        rows: u32,
        repetition_bytes: u32,
        definition_bytes: u32,
        is_compressed: bool,
    },
    /// An index page, or a type from the future: readers skip those.
    Other,
}

/// Every size and count is at most `i32::MAX`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PageHeader {
    pub kind: PageKind,
    pub header_bytes: u32,
    pub compressed_bytes: u32,
    pub uncompressed_bytes: u32,
    /// Nulls included.
    pub values: u32,
    pub encoding: u32,
    /// Of all that follows the header, as it is stored.
    pub crc: Option<u32>,
}

/// The integer fields 1 to 6 of a struct, and its boolean field 7.
#[derive(Debug, Default, Clone, Copy)]
struct Fields {
    counts: [Option<u32>; 7],
    flag: Option<bool>,
}

impl Fields {
    /// Reads a nested struct whose first `counts` fields are integers.
    fn read(reader: &mut Reader, kind: Kind, counts: i64) -> Parsed<Self> {
        let mut fields = Self::default();
        reader.nested(kind, |reader, id, kind| {
            match id {
                _ if (1..=counts).contains(&id) => {
                    fields.counts[id as usize] = Some(reader.count(kind)?)
                }
                7 => fields.flag = Some(kind.as_bool()?),
                _ => reader.skip(kind)?,
            }
            Ok(())
        })?;
        Ok(fields)
    }

    fn get(&self, id: usize) -> Parsed<u32> {
        self.counts[id].ok_or(ThriftError::Invalid)
    }
}

impl PageHeader {
    /// Stands for that of a page which is not read.
    pub fn skipped(values: u32) -> Self {
        Self {
            kind: PageKind::Other,
            header_bytes: 0,
            compressed_bytes: 0,
            uncompressed_bytes: 0,
            values,
            encoding: encoding::PLAIN,
            crc: None,
        }
    }

    /// Parses the header at the start of `bytes`, which are fewer than 2^31.
    pub fn parse(bytes: &[u8]) -> Parsed<Self> {
        const DATA_PAGE: u32 = 0;
        const DICTIONARY_PAGE: u32 = 2;
        const DATA_PAGE_V2: u32 = 3;

        let mut reader = Reader::new(bytes);
        let [mut page, mut v1, mut dictionary, mut v2] = [Fields::default(); 4];
        let mut crc = None;
        reader.fields(|reader, id, kind| {
            match id {
                1..=3 => page.counts[id as usize] = Some(reader.count(kind)?),
                4 => crc = Some(reader.integer(kind)? as u32),
                5 => v1 = Fields::read(reader, kind, 4)?,
                7 => dictionary = Fields::read(reader, kind, 2)?,
                8 => v2 = Fields::read(reader, kind, 6)?,
                _ => reader.skip(kind)?,
            }
            Ok(())
        })?;
        let (kind, values, encoding) = match page.get(1)? {
            DATA_PAGE => (
                PageKind::V1 { definition_encoding: v1.get(3)?, repetition_encoding: v1.get(4)? },
                v1.get(1)?,
                v1.get(2)?,
            ),
            DICTIONARY_PAGE => (PageKind::Dictionary, dictionary.get(1)?, dictionary.get(2)?),
            DATA_PAGE_V2 => {
                let is_compressed = v2.flag.unwrap_or(true);
                (
                    PageKind::V2 {
                        rows: v2.get(3)?,
                        definition_bytes: v2.get(5)?,
                        repetition_bytes: v2.get(6)?,
                        is_compressed,
                    },
                    v2.get(1)?,
                    v2.get(4)?,
                )
            }
            _ => (PageKind::Other, 0, 0),
        };
        let header_bytes = (bytes.len() - reader.remaining()) as u32;
        let header = Self {
            kind,
            header_bytes,
            uncompressed_bytes: page.get(2)?,
            compressed_bytes: page.get(3)?,
            values,
            encoding,
            crc,
        };
        if header.level_bytes() <= header.compressed_bytes.min(header.uncompressed_bytes) {
            Ok(header)
        } else {
            Err(ThriftError::Invalid)
        }
    }

    /// Whether a data page's values are indices into the dictionary.
    pub fn has_indices(&self) -> bool {
        [encoding::PLAIN_DICTIONARY, encoding::RLE_DICTIONARY].contains(&self.encoding)
    }

    /// The bytes at the start of a V2 page that are never compressed.
    pub fn level_bytes(&self) -> u32 {
        match self.kind {
            PageKind::V2 { repetition_bytes, definition_bytes, .. } => {
                repetition_bytes + definition_bytes
            }
            _ => 0,
        }
    }
}
