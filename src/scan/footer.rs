//! A Parquet file's footer, parsed by the `parquet` crate.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{Field, SchemaRef};
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use parquet::schema::types::SchemaDescPtr;

use super::encryption::{self, FileCipher, Keys};
use crate::error::{Error, Result, catch_panic};
use crate::format::limits::MAX_FOOTER_BYTES;
use crate::format::{FooterCheck, Writer, repair_footer};
use crate::io::{OpenSource, Source};
use crate::schema::{StoredSchema, stored_schema};

pub const MAGIC: &[u8] = b"PAR1";
pub const ENCRYPTED_MAGIC: &[u8] = b"PARE";
/// The footer's length, then the magic number.
pub const TRAILER_BYTES: u64 = 8;

/// A footer, with the types that it stores.
#[derive(Debug, Clone)]
pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    pub stored: StoredSchema,
    start: u64,
    pub encrypted_leaves: BTreeSet<usize>,
}

#[derive(Debug)]
pub struct ParquetFile {
    pub source: Arc<Source>,
    metadata: Arc<ParquetMetaData>,
    pub stored: StoredSchema,
    /// With the types that the read has chosen.
    pub schema: SchemaRef,
    /// Pages end here.
    pub footer_start: u64,
    pub encrypted_leaves: BTreeSet<usize>,
    /// `None` unless the file is encrypted and the read has keys.
    pub cipher: Option<FileCipher>,
}

/// The schema that a read has last worked out. Most files have that of the one before, and sharing
/// it halves the work on a small file's footer.
#[derive(Debug, Default)]
pub struct LastSchema(Mutex<Option<Arc<KnownSchema>>>);

#[derive(Debug)]
struct KnownSchema {
    bytes: Vec<u8>,
    parquet: SchemaDescPtr,
    stored: StoredSchema,
}

impl LastSchema {
    fn find(&self, check: &FooterCheck) -> Option<Arc<KnownSchema>> {
        let last = self.0.lock().clone();
        last.filter(|known| known.bytes == check.schema_bytes)
    }

    fn stored(
        &self,
        metadata: &ParquetMetaData,
        check: &FooterCheck,
    ) -> parquet::errors::Result<StoredSchema> {
        if let Some(known) = self.find(check) {
            return Ok(known.stored.clone());
        }
        let stored = stored_schema(metadata)?;
        // Whether categories keep their order depends on a file's writer and pages too.
        let is_ordered = |field: &&Field| field.dict_is_ordered() == Some(true);
        if !stored.has_lost_order && !stored.arrow.flattened_fields().iter().any(is_ordered) {
            let (bytes, parquet) =
                (check.schema_bytes.clone(), metadata.file_metadata().schema_descr_ptr());
            *self.0.lock() = Some(Arc::new(KnownSchema { bytes, parquet, stored: stored.clone() }));
        }
        Ok(stored)
    }
}

impl Footer {
    /// `tail` is the end of the file, and has a trailer with one of the magic numbers.
    pub fn read(
        open: &OpenSource,
        tail: &Bytes,
        keys: Option<&Keys>,
        last: &LastSchema,
    ) -> Result<(Self, Option<FileCipher>)> {
        let trailer: [u8; TRAILER_BYTES as usize] = *tail.last_chunk().expect("it has a trailer");
        let ([a, b, c, d, magic @ ..], source, size) = (trailer, open.source, open.source.bytes());
        let footer_bytes = u64::from(u32::from_le_bytes([a, b, c, d]));
        let footer_start = (size - TRAILER_BYTES).checked_sub(footer_bytes).ok_or_else(|| {
            source.invalid(format!(
                "the footer's length, {footer_bytes} bytes, is more than the file's"
            ))
        })?;
        if footer_bytes > MAX_FOOTER_BYTES {
            return Err(
                source.over_limit(format!("the footer has more than {MAX_FOOTER_BYTES} bytes"))
            );
        }
        let encoded = match tail.len().checked_sub((size - footer_start) as usize) {
            Some(start) => tail.slice(start..),
            None => open.read(footer_start..size)?,
        };
        let (metadata, check, cipher) =
            parse(source, &encoded, magic == ENCRYPTED_MAGIC, keys, last)?;
        let stored = guarded(source, || last.stored(&metadata, &check))?;
        Ok((
            Self {
                metadata: Arc::new(metadata),
                stored,
                start: footer_start,
                encrypted_leaves: check.encrypted_leaves,
            },
            cipher,
        ))
    }
}

impl ParquetFile {
    pub fn new(
        source: Source,
        (footer, cipher): (Footer, Option<FileCipher>),
        schema: SchemaRef,
    ) -> Self {
        Self {
            source: Arc::new(source),
            schema,
            metadata: footer.metadata,
            stored: footer.stored,
            footer_start: footer.start,
            encrypted_leaves: footer.encrypted_leaves,
            cipher,
        }
    }

    pub fn path(&self) -> &Path {
        self.source.path()
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer::new(self.metadata.file_metadata().created_by())
    }
}

/// `encoded` ends with the trailer.
fn parse(
    source: &Source,
    encoded: &Bytes,
    is_sealed: bool,
    keys: Option<&Keys>,
    last: &LastSchema,
) -> Result<(ParquetMetaData, FooterCheck, Option<FileCipher>)> {
    let stored = &encoded[..encoded.len() - TRAILER_BYTES as usize];
    let encrypted = |reason| Error::Encrypted { path: source.path().to_owned(), reason };
    let unsealed = match (is_sealed, keys) {
        (false, _) => None,
        (true, None) => {
            return Err(encrypted(format!("the footer is encrypted, and {}", encryption::NO_KEYS)));
        }
        (true, Some(keys)) => Some(encryption::unseal_footer(stored, keys).map_err(encrypted)?),
    };
    let check = check(source, unsealed.as_ref().map_or(stored, |(_, footer)| footer));
    let algorithm =
        unsealed.map(|(algorithm, _)| algorithm).or_else(|| check.as_ref().ok()?.algorithm.clone());
    if let Some((algorithm, keys)) = algorithm.as_ref().zip(keys) {
        let check = check?;
        let (metadata, cipher) =
            encryption::parse_footer(encoded, is_sealed, algorithm, keys).map_err(encrypted)?;
        return Ok((metadata, check, Some(cipher)));
    }
    let decode = |footer: &[u8], check: Result<FooterCheck>| {
        let check = check?;
        let options = last
            .find(&check)
            .map(|known| ParquetMetaDataOptions::new().with_schema(known.parquet.clone()));
        let decode =
            || ParquetMetaDataReader::decode_metadata_with_options(footer, options.as_ref());
        Ok((guarded(source, decode)?, check, None))
    };
    match decode(stored, check) {
        Err(refusal @ Error::InvalidFile { .. }) => {
            let repaired = repair_footer(stored).ok_or(refusal)?;
            decode(&repaired, self::check(source, &repaired))
        }
        other => other,
    }
}

/// Checks the limits, which must come before the crate sees the bytes.
fn check(source: &Source, footer: &[u8]) -> Result<FooterCheck> {
    let mut check = FooterCheck::read(footer).map_err(|_| {
        source.invalid("the footer is invalid: it is not Thrift's FileMetaData".into())
    })?;
    check.excess.take().map_or(Ok(check), |excess| Err(source.over_limit(excess)))
}

fn guarded<T>(source: &Source, parse: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    let parsed = catch_panic(parse).and_then(|result| result.map_err(|error| error.to_string()));
    parsed.map_err(|reason| source.invalid(format!("the footer is invalid: {reason}")))
}
