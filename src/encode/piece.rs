//! Some rows of one leaf, before and after they are encoded.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::bloom_filter::Sbbf;

use super::leaf::{Leaf, storage_type};
use crate::abi::encode::REPORTED_BOUND_BYTES;
use crate::array::{Casts, DeviceArray, Misfit, Splice, splice_all};
use crate::error::{Error, Result};
use crate::schema::value_type;
use pagelift_device::Stream;

#[derive(Debug, Clone)]
pub struct Piece {
    /// Its place among the file's leaves.
    pub number: usize,
    pub leaf: Arc<Leaf>,
    /// Arrays of the leaf's field, and their rows: at least one. Dictionary arrays share their entries
    /// with the other pieces of the chunk.
    pub sources: Vec<(DeviceArray, Range<u64>)>,
    /// Only the first piece of a chunk can write its dictionary page.
    pub starts_chunk: bool,
    /// The most distinct values that the whole chunk has.
    pub chunk_values: u64,
}

/// The start of a value as `PLAIN` has it, without any length.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bound(pub Vec<u8>);

impl Bound {
    pub fn new(plain: &[u8]) -> Self {
        Self(plain[..plain.len().min(REPORTED_BOUND_BYTES as usize)].to_vec())
    }
}

#[derive(Debug, Clone)]
pub struct EncodedPage {
    /// `None` for a dictionary page.
    pub encoding: Option<Encoding>,
    /// The values of a dictionary page, or the levels of a data page.
    pub entries: u32,
    pub rows: u32,
    /// The entries that are no value.
    pub nulls: u32,
    pub nans: u64,
    /// The least and the greatest value other than NaN, if there is one and statistics are wanted.
    pub bounds: Option<[Bound; 2]>,
    pub uncompressed_bytes: u32,
    pub body: Bytes,
}

#[derive(Debug)]
pub struct EncodedPiece {
    pub number: usize,
    pub pages: Vec<EncodedPage>,
    pub bloom: Option<Sbbf>,
    /// Whether the host has encoded or compressed the pages.
    pub is_from_host: bool,
}

impl Piece {
    pub fn rows(&self) -> u64 {
        self.sources.iter().map(|(_, rows)| rows.end - rows.start).sum()
    }

    /// The piece of these of its rows.
    pub fn slice(&self, Range { start, end }: Range<u64>) -> Self {
        let mut before = 0;
        let part = |(array, rows): &(DeviceArray, Range<u64>)| {
            let (first, len) = (before, rows.end - rows.start);
            before += len;
            let [from, to] =
                [start, end].map(|row| rows.start + row.saturating_sub(first).min(len));
            (from < to).then(|| (array.clone(), from..to))
        };
        let sources = self.sources.iter().filter_map(part).collect();
        Self {
            leaf: self.leaf.clone(),
            sources,
            starts_chunk: self.starts_chunk && start == 0,
            ..*self
        }
    }

    /// Its rows as one array.
    pub fn splice(&self) -> Splice<'_> {
        let sources = self.sources.iter().map(|(array, rows)| (array, rows.clone()));
        Splice::new(&self.leaf.field, sources.collect())
    }

    /// An empty bloom filter for its chunk, if that is to have one.
    pub(super) fn empty_bloom(&self) -> Result<Option<Sbbf>> {
        let sized = |rate| Sbbf::new_with_ndv_fpp(self.chunk_values.max(1), rate);
        let bloom = self.leaf.settings.bloom_error_rate.map(sized).transpose();
        bloom.map_err(|error| Error::InvalidArgument(error.to_string()))
    }

    pub(super) fn refuse(&self, what: &str) -> Error {
        Error::InvalidArgument(format!("column {:?} {what}", self.leaf.stored.path().string()))
    }

    pub(super) fn refuse_null(&self) -> Error {
        self.refuse("has a null, though its field cannot be null")
    }

    pub(super) fn refuse_interval(&self) -> Error {
        self.refuse(
            "has an interval that Parquet cannot hold: it takes 0 to 2^32 - 1 whole milliseconds",
        )
    }
}

/// The array inside all lists and structs of a piece. It may be a dictionary array.
pub fn innermost(array: &DeviceArray) -> &DeviceArray {
    let is_leaf = array.children.is_empty() || matches!(array.data_type, DataType::Dictionary(..));
    if is_leaf { array } else { innermost(&array.children[0]) }
}

/// One array for each piece, whose innermost values have their storage type. The types of the
/// arrays around those are left as they were. `stream` is `None` on the CPU device.
pub fn stored_arrays(pieces: &[Piece], stream: Option<&Stream>) -> Result<Vec<DeviceArray>> {
    let splices = pieces.iter().map(Piece::splice);
    let (mut arrays, mut casts) =
        (splice_all(&Vec::from_iter(splices), stream)?, Casts::new(stream));
    for (mut values, Piece { leaf, .. }) in arrays.iter_mut().zip(pieces) {
        while !values.children.is_empty() {
            values = &mut values.children[0];
        }
        let stored = storage_type(value_type(leaf.innermost().data_type()));
        if stored != values.data_type {
            *values = casts.add(leaf.name(), values.clone(), &stored)?;
        }
    }
    match casts.finish()? {
        None => Ok(arrays),
        Some(Misfit { column, value, data_type }) => Err(Error::InvalidArgument(format!(
            "column {column:?} has the value {value}, which does not fit {data_type}, as Parquet stores it"
        ))),
    }
}
