//! A first pass over a footer's `FileMetaData`, which allocates next to nothing.
//!
//! The `parquet` crate recurses into a schema of any depth, and reserves memory by counts that it
//! has not checked. Neither failure could be caught, so the limits are checked here.

use std::collections::BTreeSet;

use super::limits::{MAX_COLUMNS, MAX_FOOTER_BYTES, MAX_NESTING};
use super::thrift::{Kind, Parsed, Reader, ThriftError};

/// `EncryptionAlgorithm`, with the fields of either variant.
#[derive(Debug, Clone, Default)]
#[cfg_attr(not(feature = "encryption"), allow(dead_code))]
pub struct Algorithm {
    /// `AES_GCM_CTR_V1`, whose pages are not authenticated.
    pub has_ctr_pages: bool,
    pub aad_prefix: Vec<u8>,
    pub aad_file_unique: Vec<u8>,
    /// From the field that follows the algorithm.
    pub footer_key_metadata: Option<Vec<u8>>,
}

impl Algorithm {
    pub fn read(reader: &mut Reader, kind: Kind) -> Parsed<Self> {
        let mut algorithm = Self::default();
        reader.nested(kind, |reader, variant, kind| {
            algorithm.has_ctr_pages = variant == 2;
            reader.nested(kind, |reader, id, kind| {
                match id {
                    1 => algorithm.aad_prefix = reader.binary(kind)?.to_vec(),
                    2 => algorithm.aad_file_unique = reader.binary(kind)?.to_vec(),
                    _ => reader.skip(kind)?,
                }
                Ok(())
            })
        })?;
        Ok(algorithm)
    }
}

#[derive(Debug, Default)]
pub struct FooterCheck {
    /// Of an encrypted file whose footer is plaintext.
    pub algorithm: Option<Algorithm>,
    pub encrypted_leaves: BTreeSet<usize>,
    /// The limit that the schema is over, if any.
    pub excess: Option<String>,
    /// The bytes of its schema and of its key-value metadata, which together decide its Arrow schema.
    pub schema_bytes: Vec<u8>,
}

impl FooterCheck {
    pub fn read(footer: &[u8]) -> Parsed<Self> {
        let mut check = Self::default();
        Reader::new(footer).fields(|reader, id, kind| {
            let start = footer.len() - reader.remaining();
            check.read_field(reader, id, kind)?;
            if id == 2 || id == 5 {
                check.schema_bytes.extend(&footer[start..footer.len() - reader.remaining()]);
            }
            Ok(())
        })?;
        Ok(check)
    }

    fn read_field(&mut self, reader: &mut Reader, id: i64, kind: Kind) -> Parsed<()> {
        match id {
            1 | 3 => reader.integer(kind).map(drop),
            2 => self.read_schema(reader, kind),
            4 => reader.structs(kind, |reader, _| self.read_row_group(reader)),
            8 => Algorithm::read(reader, kind).map(|algorithm| self.algorithm = Some(algorithm)),
            9 if let Some(algorithm) = &mut self.algorithm => reader
                .binary(kind)
                .map(|bytes| algorithm.footer_key_metadata = Some(bytes.to_vec())),
            _ => reader.skip(kind),
        }
    }

    fn read_schema(&mut self, reader: &mut Reader, kind: Kind) -> Parsed<()> {
        // For each group that is open, the children still to come and the length of its path.
        let mut groups = Vec::<(u32, u64)>::new();
        let (mut leaves, mut all_paths_bytes) = (0, 0);
        reader.structs(kind, |reader, _| {
            let (mut children, mut path_bytes) = (0, groups.last().map_or(0, |group| group.1));
            reader.fields(|reader, id, kind| match id {
                4 => reader.binary(kind).map(|name| path_bytes += name.len() as u64),
                5 => reader.count(kind).map(|count| children = count),
                1..=9 => reader.integer(kind).map(drop),
                _ => reader.skip(kind),
            })?;
            if self.excess.is_some() {
                return Ok(());
            }
            if let Some((left, _)) = groups.last_mut() {
                *left -= 1;
            }
            groups.push((children, path_bytes));
            leaves += usize::from(children == 0);
            all_paths_bytes += path_bytes;
            self.excess = match () {
                () if groups.len() - 1 > MAX_NESTING => {
                    Some(format!("the schema is nested more than {MAX_NESTING} deep"))
                }
                () if leaves > MAX_COLUMNS => {
                    Some(format!("the schema has more than {MAX_COLUMNS} columns"))
                }
                () if all_paths_bytes > MAX_FOOTER_BYTES => {
                    Some(format!("the columns' names add up to more than {MAX_FOOTER_BYTES} bytes"))
                }
                () => None,
            };
            while groups.pop_if(|(left, _)| *left == 0).is_some() {}
            Ok(())
        })?;
        (groups.is_empty() || self.excess.is_some()).then_some(()).ok_or(ThriftError::Invalid)
    }

    fn read_row_group(&mut self, reader: &mut Reader) -> Parsed<()> {
        const COLUMNS: i64 = 1;
        const CRYPTO_METADATA: i64 = 8;
        reader.fields(|reader, id, kind| match id {
            COLUMNS => reader.structs(kind, |reader, leaf| {
                reader.fields(|reader, id, kind| {
                    self.encrypted_leaves
                        .extend((id == CRYPTO_METADATA && leaf < MAX_COLUMNS).then_some(leaf));
                    reader.skip(kind)
                })
            }),
            _ => reader.skip(kind),
        })
    }
}
