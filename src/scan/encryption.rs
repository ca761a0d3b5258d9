//! Parquet's modular encryption. The `parquet` crate finds the keys and reads the metadata; it
//! keeps its page decryption private, so the pages' modules are opened here.
//!
//! Errors are the reason in an `Error::Encrypted`.

use std::sync::Arc;

use aes::cipher::{KeyIvInit, StreamCipher};
use bytes::Bytes;
use ctr::Ctr32BE;
use parquet::encryption::decrypt::FileDecryptionProperties;
use parquet::file::column_crypto_metadata::ColumnCryptoMetaData;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::error::catch_panic;
use crate::format::Algorithm;
use crate::format::thrift::Reader;

pub const NO_KEYS: &str = "no key was given: use `--keys` or `ReadBuilder::decryption`";
/// Every module starts with its length.
const LENGTH_BYTES: usize = 4;

pub type Keys = Arc<FileDecryptionProperties>;

fn file_aad(algorithm: &Algorithm, keys: &Keys) -> Vec<u8> {
    [&keys.aad_prefix().unwrap_or(&algorithm.aad_prefix)[..], &algorithm.aad_file_unique].concat()
}

fn open_gcm(key: &[u8], aad: &[u8], module: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = module.get(LENGTH_BYTES..)?.split_first_chunk::<NONCE_LEN>()?;
    let key =
        UnboundKey::new(if key.len() == 16 { &AES_128_GCM } else { &AES_256_GCM }, key).ok()?;
    let (nonce, mut text) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
    let bytes = LessSafeKey::new(key).open_in_place(nonce, Aad::from(aad), &mut text).ok()?.len();
    text.truncate(bytes);
    Some(text)
}

fn open_ctr(key: &[u8], module: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = module.get(LENGTH_BYTES..)?.split_at_checked(NONCE_LEN)?;
    let (counter, mut text) = ([nonce, &1u32.to_be_bytes()].concat(), sealed.to_vec());
    match key.len() {
        16 => {
            Ctr32BE::<aes::Aes128>::new_from_slices(key, &counter).ok()?.apply_keystream(&mut text)
        }
        _ => {
            Ctr32BE::<aes::Aes256>::new_from_slices(key, &counter).ok()?.apply_keystream(&mut text)
        }
    }
    Some(text)
}

/// `stored` is a `FileCryptoMetaData`, then the footer's module.
pub fn unseal_footer(stored: &[u8], keys: &Keys) -> Result<(Algorithm, Vec<u8>), String> {
    const FOOTER_MODULE: u8 = 0;
    let (mut reader, mut algorithm) = (Reader::new(stored), Algorithm::default());
    reader
        .fields(|reader, id, kind| match id {
            1 => Algorithm::read(reader, kind).map(|read| algorithm = read),
            2 => {
                reader.binary(kind).map(|read| algorithm.footer_key_metadata = Some(read.to_vec()))
            }
            _ => reader.skip(kind),
        })
        .map_err(|_| "the footer's FileCryptoMetaData is invalid")?;
    let key = keys
        .footer_key(algorithm.footer_key_metadata.as_deref())
        .map_err(|error| error.to_string())?;
    let aad = [file_aad(&algorithm, keys), vec![FOOTER_MODULE]].concat();
    let footer = open_gcm(&key, &aad, &stored[stored.len() - reader.remaining()..]);
    Ok((
        algorithm,
        footer.ok_or(
            "the footer key or the AAD prefix is wrong or missing, or the footer is damaged",
        )?,
    ))
}

/// `encoded` is the footer as stored, with its trailer.
pub fn parse_footer(
    encoded: &[u8],
    is_sealed: bool,
    algorithm: &Algorithm,
    keys: &Keys,
) -> Result<(ParquetMetaData, FileCipher), String> {
    // The crate only takes AES_GCM_V1, but the metadata of both algorithms is the same. In front of
    // a sealed footer the second byte names the algorithm, and nothing signs it.
    const GCM_VARIANT: u8 = 0x1c;
    let mut encoded = encoded.to_vec();
    if is_sealed && algorithm.has_ctr_pages {
        encoded[1] = GCM_VARIANT;
    }
    let reader = ParquetMetaDataReader::new().with_decryption_properties(Some(keys.clone()));
    let metadata = catch_panic(|| reader.parse_and_finish(&Bytes::from(encoded)))?
        .map_err(|error| error.to_string())?;
    let cipher = FileCipher {
        keys: keys.clone(),
        aad: file_aad(algorithm, keys),
        has_ctr_pages: algorithm.has_ctr_pages,
        footer_key_metadata: algorithm.footer_key_metadata.clone(),
    };
    Ok((metadata, cipher))
}

#[derive(Debug)]
pub struct FileCipher {
    keys: Keys,
    aad: Vec<u8>,
    has_ctr_pages: bool,
    footer_key_metadata: Option<Vec<u8>>,
}

impl FileCipher {
    pub fn for_chunk(
        &self,
        metadata: &ParquetMetaData,
        row_group: usize,
        leaf: usize,
    ) -> Result<ChunkCipher, String> {
        let group = metadata.row_group(row_group);
        let key = match group.column(leaf).crypto_metadata() {
            Some(ColumnCryptoMetaData::ENCRYPTION_WITH_COLUMN_KEY(column)) => self
                .keys
                .column_key(&column.path_in_schema.join("."), column.key_metadata.as_deref()),
            _ => self.keys.footer_key(self.footer_key_metadata.as_deref()),
        };
        let ordinal = group.ordinal().map_or(row_group as u16, |ordinal| ordinal as u16);
        Ok(ChunkCipher {
            key: key.map_err(|error| format!("its key is missing: {error}"))?.into_owned(),
            file_aad: self.aad.clone(),
            ordinals: [ordinal.to_le_bytes(), (leaf as u16).to_le_bytes()].concat(),
            has_ctr_pages: self.has_ctr_pages,
        })
    }
}

/// Opens the modules of one column chunk. A `page` is a data page's ordinal, or `None` for the
/// dictionary. The result is `None` if the key is wrong or the module is damaged.
pub struct ChunkCipher {
    key: Vec<u8>,
    file_aad: Vec<u8>,
    ordinals: Vec<u8>,
    has_ctr_pages: bool,
}

impl ChunkCipher {
    pub fn open_header(&self, page: Option<usize>, module: &[u8]) -> Option<Vec<u8>> {
        const DATA_PAGE_HEADER: u8 = 4;
        open_gcm(&self.key, &self.aad(DATA_PAGE_HEADER, page), module)
    }

    pub fn open_page(&self, page: Option<usize>, module: &[u8]) -> Option<Vec<u8>> {
        const DATA_PAGE: u8 = 2;
        if self.has_ctr_pages {
            open_ctr(&self.key, module)
        } else {
            open_gcm(&self.key, &self.aad(DATA_PAGE, page), module)
        }
    }

    /// A dictionary's module type follows that of a data page.
    fn aad(&self, module_type: u8, page: Option<usize>) -> Vec<u8> {
        let mut aad =
            [&self.file_aad, &[module_type + u8::from(page.is_none())][..], &self.ordinals]
                .concat();
        aad.extend(page.into_iter().flat_map(|ordinal| (ordinal as u16).to_le_bytes()));
        aad
    }
}

/// Keeps the key out of logs.
impl std::fmt::Debug for ChunkCipher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ChunkCipher").finish_non_exhaustive()
    }
}
