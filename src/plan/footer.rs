//! A file's footer, parsed by the `parquet` crate.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::int96::with_int96_unit;
use crate::error::{Error, Result, catch_panic};
use crate::source::{OpenSource, Source};

const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";
const LFS_POINTER: &[u8] = b"version https://git-lfs";
/// The footer's length, then the magic number.
const TRAILER_BYTES: u64 = 8;

#[derive(Debug)]
pub struct ParquetFile {
    pub source: Source,
    pub footer: ArrowReaderMetadata,
    /// Pages end here.
    pub footer_start: u64,
}

impl ParquetFile {
    pub fn open(path: &Path, int96_unit: Option<TimeUnit>) -> Result<Self> {
        let source = Source::new(path)?;
        let invalid = |reason: String| Error::InvalidFile { path: path.to_owned(), reason };
        let (open, size) = (source.open()?, source.bytes());
        let mut trailer = [0; TRAILER_BYTES as usize];
        if size >= MAGIC.len() as u64 + TRAILER_BYTES {
            open.read_at(size - TRAILER_BYTES, &mut trailer)?;
        }
        let [a, b, c, d, magic @ ..] = trailer;
        if magic != MAGIC {
            return Err(invalid(explain_missing_magic(&open, size, &magic)?.into()));
        }
        let footer_bytes = u64::from(u32::from_le_bytes([a, b, c, d]));
        let footer_start = (size - TRAILER_BYTES).checked_sub(footer_bytes);
        let footer_start = footer_start.ok_or_else(|| {
            invalid(format!("the footer's length, {footer_bytes} bytes, is more than the file's"))
        })?;

        let encoded = open.read(footer_start..footer_start + footer_bytes)?;
        let parsed = catch_panic(|| {
            let metadata = ParquetMetaDataReader::decode_metadata(&encoded)?;
            let footer =
                ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())?;
            match int96_unit {
                Some(unit) => with_int96_unit(&footer, unit),
                None => Ok(footer),
            }
        });
        let footer = parsed.and_then(|footer| footer.map_err(|error| error.to_string()));
        let footer =
            footer.map_err(|reason| invalid(format!("the footer is invalid: {reason}")))?;
        Ok(Self { source, footer, footer_start })
    }

    pub fn path(&self) -> &Path {
        self.source.path()
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.footer.metadata()
    }
}

fn explain_missing_magic(file: &OpenSource, size: u64, magic: &[u8]) -> Result<&'static str> {
    let start = file.read(0..size.min(LFS_POINTER.len() as u64))?;
    Ok(match () {
        () if size == 0 => "the file is empty",
        () if magic == ENCRYPTED_MAGIC => "the file is encrypted, which is not supported",
        () if start.starts_with(MAGIC) => {
            "the file is truncated: it starts as Parquet, but has no footer"
        }
        () if start == LFS_POINTER => {
            "this is a Git LFS pointer; run `git lfs pull` to get the file"
        }
        () => "this is not a Parquet file: it neither starts nor ends with \"PAR1\"",
    })
}
