//! Takes the place of `encryption` without its feature. No value of these types can exist.

use parquet::file::metadata::ParquetMetaData;

use crate::format::Algorithm;

pub const NO_KEYS: &str = "pagelift was built without `--features encryption`, so it takes no key";

#[derive(Debug, Clone)]
pub enum Keys {}

pub fn unseal_footer(_: &[u8], keys: &Keys) -> Result<(Algorithm, Vec<u8>), String> {
    match *keys {}
}

pub fn parse_footer(
    _: &[u8],
    _: bool,
    _: &Algorithm,
    keys: &Keys,
) -> Result<(ParquetMetaData, FileCipher), String> {
    match *keys {}
}

#[derive(Debug)]
pub enum FileCipher {}

impl FileCipher {
    pub fn for_chunk(
        &self,
        _: &ParquetMetaData,
        _: usize,
        _: usize,
    ) -> Result<ChunkCipher, String> {
        match *self {}
    }
}

#[derive(Debug)]
pub enum ChunkCipher {}

impl ChunkCipher {
    pub fn open_header(&self, _: Option<usize>, _: &[u8]) -> Option<Vec<u8>> {
        match *self {}
    }

    pub fn open_page(&self, _: Option<usize>, _: &[u8]) -> Option<Vec<u8>> {
        match *self {}
    }
}
