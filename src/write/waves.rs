//! Cuts a row group into pieces, deals them to waves that fit the scratch budget, and encodes a wave.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::chunk::page_header;
use super::file::Framed;
use super::plan::Plan;
use crate::array::{DeviceArray, DeviceBatch, make_entries_distinct, splice};
use crate::encode::{EncodedPiece, Leaf, Piece, encode_on_device, encode_on_host};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// A value is copied into its piece, its page, the compressor's blocks and output, and the download.
const COPIES: u64 = 6;
/// The levels, the sums and the index of an entry, and its share of a hash table.
const ENTRY_BYTES: u64 = 32;
/// The descriptors and the padding of a piece, and the tables of a wave.
const PIECE_BYTES: u64 = 8 << 10;
const WAVE_BYTES: u64 = 64 << 10;
/// Only a chunk's first piece can build a dictionary, so one piece may take this fraction of the budget.
const PIECE_DIVISOR: u64 = 2;

/// Rows of a batch of the stored columns.
pub type Rows = (Arc<DeviceBatch>, Range<u64>);

/// The bytes and the innermost values of an array of a leaf's field. A dictionary counts as its keys.
fn extent(array: &DeviceArray) -> (u64, u64) {
    let own: u64 = array.buffers.iter().map(|buffer| buffer.len()).sum();
    let child =
        array.children.first().filter(|_| !matches!(array.data_type, DataType::Dictionary(..)));
    let (bytes, values) = child.map_or((0, 0), extent);
    (own + bytes, values.max(array.len as u64))
}

/// The same for a piece, if its rows are like the others of their arrays.
fn likely_extent(sources: &[(DeviceArray, Range<u64>)]) -> (u64, u64) {
    sources.iter().fold((0, 0), |(all_bytes, all_values), (array, rows)| {
        let (share, (bytes, values)) =
            ((rows.end - rows.start) as f64 / array.len as f64, extent(array));
        (
            all_bytes + (share * bytes as f64) as u64,
            all_values + (share * values as f64).ceil() as u64,
        )
    })
}

fn likely_scratch(piece: &Piece) -> u64 {
    let (bytes, values) = likely_extent(&piece.sources);
    COPIES * bytes + ENTRY_BYTES * values + PIECE_BYTES
}

/// The piece of all rows of a leaf.
fn whole_piece(
    engine: &Engine,
    (number, leaf): (usize, &Arc<Leaf>),
    group: &[Rows],
) -> Result<Piece> {
    let branch = |(batch, rows): &Rows| (leaf.branch_of(&batch.columns[leaf.column]), rows.clone());
    let mut sources: Vec<_> = group.iter().map(branch).collect();
    if matches!(leaf.innermost().data_type(), DataType::Dictionary(..)) {
        let stream = engine.new_stream()?;
        // A chunk has one dictionary, however it is cut.
        let parts = Vec::from_iter(sources.iter().map(|(array, rows)| (array, rows.clone())));
        let mut joined = splice(&leaf.field, &parts, stream.as_deref())?;
        let values = leaf.path.iter().fold(&mut joined, |parent, _| &mut parent.children[0]);
        if leaf.keeps_entries(&values.children[0]) {
            // pyarrow merges the equal entries of a dictionary page, and then misreads its indices.
            make_entries_distinct(values, stream.as_deref())?;
        }
        let rows = 0..joined.len as u64;
        sources = vec![(joined, rows)];
    }
    Ok(Piece {
        number,
        leaf: leaf.clone(),
        chunk_values: likely_extent(&sources).1,
        sources,
        starts_chunk: true,
    })
}

/// The waves of a row group, in the order of the file.
///
/// # Errors
/// [`Error::TooLarge`] if the batches of a dictionary array have more values than its keys can count.
pub fn plan_waves(engine: &Engine, plan: &Plan, group: &[Rows]) -> Result<Vec<Vec<Piece>>> {
    let wholes = plan.leaves.iter().enumerate().map(|leaf| whole_piece(engine, leaf, group));
    let Some((budget, wave_bytes)) = engine.scratch_limits() else {
        return wholes.map(|whole| Ok(vec![whole?])).collect();
    };
    let (mut waves, mut taken_bytes) = (Vec::<Vec<Piece>>::new(), 0);
    for whole in wholes {
        let whole = whole?;
        let (rows, bytes) = (whole.rows(), likely_scratch(&whole));
        let count = if bytes <= budget / PIECE_DIVISOR {
            1
        } else {
            bytes.div_ceil(wave_bytes.max(1)).min(rows)
        };
        for piece in
            (0..count).map(|part| whole.slice(rows * part / count..rows * (part + 1) / count))
        {
            let bytes = likely_scratch(&piece);
            taken_bytes += bytes;
            match waves.last_mut().filter(|_| taken_bytes <= wave_bytes) {
                Some(wave) => wave.push(piece),
                None => {
                    waves.push(vec![piece]);
                    taken_bytes = bytes;
                }
            }
        }
    }
    Ok(waves)
}

/// Encodes a wave, and gives its pages their headers.
pub fn run_wave(engine: &Engine, plan: &Plan, pieces: &[Piece]) -> Result<Vec<Framed>> {
    let encoded = match engine.scratch_limits() {
        Some((budget, _)) => encode_in_parts(engine, pieces, budget),
        None => pieces.iter().map(encode_on_host).collect(),
    };
    let frame = |piece: EncodedPiece| {
        let headers = piece.pages.iter().map(|page| page_header(page, plan.has_crcs)).collect();
        (piece, headers)
    };
    Ok(encoded?.into_iter().map(frame).collect())
}

/// Pieces that turn out too large for the budget, or for a page's 32 bits, are done in halves.
fn encode_in_parts(engine: &Engine, pieces: &[Piece], budget: u64) -> Result<Vec<EncodedPiece>> {
    let bytes = pieces.iter().map(likely_scratch).sum::<u64>() + WAVE_BYTES;
    // SAFETY: the writer has checked the arrays' device, and the pages come back in host memory.
    let error = match unsafe {
        engine.with_scratch(bytes, |stream, pool| encode_on_device(pieces, stream, pool))
    } {
        Err(error @ (Error::OutOfRoom | Error::TooLarge { .. })) => error,
        result => return result,
    };
    let halves = match (pieces, pieces[0].rows(), error) {
        ([_, _, ..], ..) => <[_; 2]>::from(pieces.split_at(pieces.len() / 2)).map(<[_]>::to_vec),
        (_, rows @ 2.., _) => [0..rows / 2, rows / 2..rows].map(|rows| vec![pieces[0].slice(rows)]),
        (.., Error::OutOfRoom) => {
            return Err(Error::InvalidArgument(format!(
                "a scratch budget of {budget} bytes is too small for one row of column {:?}, or for its \
                 dictionary or its bloom filter",
                pieces[0].leaf.name()
            )));
        }
        (.., error) => return Err(error),
    };
    let [front, back] = &halves;
    let mut encoded = encode_in_parts(engine, front, budget)?;
    encoded.extend(encode_in_parts(engine, back, budget)?);
    Ok(encoded)
}
