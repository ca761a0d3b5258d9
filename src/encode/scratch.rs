//! The scratch that a wave is likely to take. One that takes more is run again, so this errs high.

use std::ops::Range;

use arrow::datatypes::DataType;

use super::compress::device_codec;
use super::dictionary::{max_distinct, table_places};
use super::piece::Piece;
use crate::abi::encode::PlainForm;
use crate::array::DeviceArray;
use crate::codec::{Codec, compression_workspace_bytes};

/// The levels of an entry, the values before it, and the slot of its value.
const LEVEL_BYTES: u64 = 10;
/// The index of a value, and the distinct values before it.
const INDEX_BYTES: u64 = 8;
/// A sum, a slot, or a place of a hash table.
const NUMBER_BYTES: u64 = 4;
/// The descriptors and the padding of a piece, of a page, and of a wave.
const PIECE_BYTES: u64 = 8 << 10;
const PAGE_BYTES: u64 = 2 << 10;
const WAVE_BYTES: u64 = 64 << 10;

/// What some rows of a leaf's field hold. A dictionary counts as its keys.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    /// As Arrow.
    pub bytes: u64,
    /// The innermost values, or the rows if those are more.
    pub values: u64,
}

impl Extent {
    fn of(array: &DeviceArray) -> Self {
        let own: u64 = array.buffers.iter().map(|buffer| buffer.len()).sum();
        let is_dictionary = matches!(array.data_type, DataType::Dictionary(..));
        let child =
            array.children.first().filter(|_| !is_dictionary).map(Self::of).unwrap_or_default();
        Self { bytes: own + child.bytes, values: child.values.max(array.len as u64) }
    }

    /// It takes the rows to be like the others of their arrays.
    pub fn likely(sources: &[(DeviceArray, Range<u64>)]) -> Self {
        sources.iter().fold(Self::default(), |all, (array, rows)| {
            let (share, own) = ((rows.end - rows.start) as f64 / array.len as f64, Self::of(array));
            Self {
                bytes: all.bytes + (share * own.bytes as f64) as u64,
                values: all.values + (share * own.values as f64).ceil() as u64,
            }
        })
    }
}

/// The scratch of some pieces that share a wave. Compression reuses that of encoding.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scratch {
    /// The pages' bodies, which both steps need, and all descriptors.
    lasting_bytes: u64,
    encoding_bytes: u64,
    compression_bytes: u64,
    /// The bytes of the pages whose codec lists their sequences in workspaces, which all share.
    listed_bytes: u64,
}

impl Scratch {
    pub fn of(pieces: &[Piece]) -> Self {
        pieces.iter().fold(Self::default(), Self::with)
    }

    pub fn with(self, piece: &Piece) -> Self {
        let (leaf, Extent { bytes, values }) = (&piece.leaf, Extent::likely(&piece.sources));
        let (settings, (form, width), rows) = (&leaf.settings, leaf.plain_form(), piece.rows());
        let has_levels =
            !leaf.path.is_empty() || piece.sources.iter().any(|(array, _)| array.null_count > 0);
        let is_string = form == PlainForm::ByteArray;
        // Levels take up to a byte for each entry, and the headers of runs far less.
        let body_bytes =
            bytes.max(values * u64::from(width)) + values / if has_levels { 1 } else { 4 };
        let pages = body_bytes / settings.page_bytes + rows / settings.page_rows;
        let codec = device_codec(settings.compression);
        let most = max_distinct(
            settings,
            u64::from(width).max(u64::from(is_string) * NUMBER_BYTES),
            values,
        );
        let encoding = [
            // The rows may be copied together.
            bytes,
            u64::from(has_levels)
                * (LEVEL_BYTES * values + NUMBER_BYTES * rows * leaf.path.len() as u64),
            u64::from(is_string) * NUMBER_BYTES * values,
            u64::from(settings.tries_dictionary && piece.starts_chunk)
                * (INDEX_BYTES * values + NUMBER_BYTES * (table_places(most) + most)),
            settings.bloom_error_rate.map_or(0, |_| NUMBER_BYTES * piece.chunk_values),
        ];
        // The compressor has outputs and slots. The pages are then joined in the place of the slots.
        let compression =
            body_bytes + codec.map_or(0, |codec| codec.max_compressed_bytes(body_bytes));
        let lasting = body_bytes + PIECE_BYTES + PAGE_BYTES * pages.min(rows);
        let is_listed = matches!(codec, Some(Codec::Zstd | Codec::Gzip));
        Self {
            lasting_bytes: self.lasting_bytes + lasting,
            encoding_bytes: self.encoding_bytes + encoding.iter().sum::<u64>(),
            compression_bytes: self.compression_bytes + compression,
            // Even a small page takes a workspace that suits the largest.
            listed_bytes: self.listed_bytes + u64::from(is_listed) * 3 * body_bytes,
        }
    }

    pub fn bytes(self) -> u64 {
        let compression = self.compression_bytes + compression_workspace_bytes(self.listed_bytes);
        WAVE_BYTES + self.lasting_bytes + self.encoding_bytes.max(compression)
    }
}
