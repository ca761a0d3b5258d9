//! Cuts a row group into pieces, deals them to waves that fit the scratch budget, and encodes a wave.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rayon::prelude::*;

use super::chunk::page_header;
use super::dictionaries::CheckedEntries;
use super::file::Framed;
use super::plan::Plan;
use super::scatter::Rows;
use crate::encode::{
    EncodedPage, EncodedPiece, Extent, Leaf, Piece, Scratch, compress_on_host, encode_on_device,
    encode_on_host, outgrows_dictionary,
};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// Only a chunk's first piece can build a dictionary, so a chunk that may get one stays whole up to this
/// fraction of the budget.
const PIECE_DIVISOR: u64 = 2;
/// The CRCs of a piece are shared among threads, each of which takes at least so many pages.
const PAGES_PER_THREAD: usize = 32;

/// The piece of all rows of a leaf.
fn whole_piece((number, leaf): (usize, &Arc<Leaf>), group: &[Rows]) -> Piece {
    let branch = |(batch, rows): &Rows| (leaf.branch_of(&batch.columns[leaf.column]), rows.clone());
    let sources: Vec<_> = group.iter().map(branch).collect();
    let chunk_values = Extent::likely(&sources).values;
    Piece { number, leaf: leaf.clone(), chunk_values, sources, starts_chunk: true }
}

/// What the earlier row groups of a write have shown.
#[derive(Default)]
pub struct WavePlanner {
    checked: CheckedEntries,
    /// For each leaf by its number, whether its first large chunk had too many distinct values.
    outgrown: HashMap<usize, bool>,
}

impl WavePlanner {
    /// The waves of a row group, in the order of the file.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if the batches of a dictionary array have more values than its keys can count.
    pub fn plan_waves(
        &mut self,
        engine: &Engine,
        plan: &Plan,
        group: &[Rows],
    ) -> Result<Vec<Vec<Piece>>> {
        let mut wholes =
            Vec::from_iter(plan.leaves.iter().enumerate().map(|leaf| whole_piece(leaf, group)));
        self.checked.unify_dictionaries(engine, &mut wholes)?;
        let Some((budget, wave_bytes)) = engine.scratch_limits() else {
            return Ok(wholes.into_iter().map(|whole| vec![whole]).collect());
        };
        let (mut waves, mut taken) = (Vec::<Vec<Piece>>::new(), Scratch::default());
        for whole in wholes {
            let (rows, bytes) = (whole.rows(), Scratch::default().with(&whole).bytes());
            let count = bytes.div_ceil(wave_bytes.max(1)).min(rows);
            let cut = |part| whole.slice(rows * part / count..rows * (part + 1) / count);
            let mut pieces = Vec::from_iter((0..count).map(cut));
            if count > 1
                && bytes <= budget / PIECE_DIVISOR
                && self.may_get_dictionary(engine, &pieces[0])?
            {
                pieces = vec![whole];
            }
            for piece in pieces {
                taken = taken.with(&piece);
                match waves.last_mut().filter(|_| taken.bytes() <= wave_bytes) {
                    Some(wave) => wave.push(piece),
                    None => {
                        taken = Scratch::default().with(&piece);
                        waves.push(vec![piece]);
                    }
                }
            }
        }
        Ok(waves)
    }

    /// Whether the chunk that starts with this piece may. Finding that out holds up all later waves,
    /// so a leaf's first large chunk stands for the others.
    fn may_get_dictionary(&mut self, engine: &Engine, first: &Piece) -> Result<bool> {
        if !first.leaf.settings.tries_dictionary {
            return Ok(false);
        }
        if let Entry::Vacant(entry) = self.outgrown.entry(first.number) {
            let bytes = Scratch::default().with(first).bytes();
            // SAFETY: the writer has checked the arrays' device, and the result holds no memory.
            let tried = unsafe {
                engine.with_scratch(bytes, |stream, _| outgrows_dictionary(first, stream))
            };
            entry.insert(match tried {
                Err(Error::OutOfRoom | Error::TooLarge { .. }) => true,
                tried => tried?,
            });
        }
        Ok(!self.outgrown[&first.number])
    }
}

/// Encodes a wave, and gives its pages their headers. The host's part holds no scratch.
pub fn run_wave(engine: &Engine, plan: &Plan, pieces: &[Piece]) -> Result<Vec<Framed>> {
    let encoded = match engine.scratch_limits() {
        Some((budget, _)) => {
            let mut encoded = encode_in_parts(engine, pieces, budget)?;
            for piece in &mut encoded {
                compress_on_host(
                    piece,
                    plan.leaves[piece.number].settings.compression,
                    engine.threads(),
                )?;
            }
            encoded
        }
        None => pieces.iter().map(encode_on_host).collect::<Result<_>>()?,
    };
    let header = |page: &EncodedPage| {
        page_header(page.encoding, page.entries, page.uncompressed_bytes, &page.body, plan.has_crcs)
    };
    let frame = |piece: EncodedPiece| {
        let headers = if piece.pages.len() < 2 * PAGES_PER_THREAD {
            piece.pages.iter().map(header).collect()
        } else {
            let pages = piece.pages.par_iter().with_min_len(PAGES_PER_THREAD);
            engine.threads().install(|| pages.map(header).collect())
        };
        (piece, headers)
    };
    Ok(encoded.into_iter().map(frame).collect())
}

/// Pieces that turn out too large for the budget, or for a page's 32 bits, are done in halves.
fn encode_in_parts(engine: &Engine, pieces: &[Piece], budget: u64) -> Result<Vec<EncodedPiece>> {
    let bytes = Scratch::of(pieces).bytes();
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
