//! A source, as the `parquet` crate reads one.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::{OpenSource, Source};

/// The crate reads only page headers through a cursor.
const CURSOR_BUFFER_BYTES: usize = 512;

#[derive(Debug, Clone)]
pub struct SourceReader {
    source: Arc<Source>,
    file: Option<Arc<File>>,
    position: u64,
}

impl SourceReader {
    pub fn new(source: &Arc<Source>) -> crate::error::Result<Self> {
        Ok(Self { source: source.clone(), file: source.open()?.file, position: 0 })
    }

    fn open(&self) -> OpenSource<'_> {
        OpenSource { source: &self.source, file: self.file.clone() }
    }
}

impl Read for SourceReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.source.bytes().saturating_sub(self.position).min(into.len() as u64);
        let read = self.open().read_at(self.position, &mut into[..count as usize]);
        self.position += count;
        read.map(|()| count as usize).map_err(io::Error::other)
    }
}

impl Length for SourceReader {
    fn len(&self) -> u64 {
        self.source.bytes()
    }
}

impl ChunkReader for SourceReader {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(CURSOR_BUFFER_BYTES, Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let read = self.open().read(start..start.saturating_add(length as u64));
        read.map_err(|error| ParquetError::External(error.into()))
    }
}
